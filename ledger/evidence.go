package ledger

import (
	"time"

	"hop/internal/git"
	"hop/internal/redact"
)

// EvidenceID identifies one run of one check.
type EvidenceID string

// Evidence is the result of one check on one tree. It applies to no other tree.
type Evidence struct {
	ID              EvidenceID  `json:"id"`
	Attempt         AttemptID   `json:"attempt,omitempty"`
	Name            string      `json:"name"`
	Command         redact.Text `json:"command"`
	Tree            git.Hash    `json:"tree"`
	Environment     Digest      `json:"environment"`
	ExitCode        int         `json:"exit_code"`
	TimedOut        bool        `json:"timed_out,omitzero"`
	OutOfRangePorts []int       `json:"stray_ports,omitempty"` // listening ports outside the check's range
	RanConcurrently bool        `json:"crowded,omitzero"`      // other checks ran at the same time
	StartedAt       time.Time   `json:"started_at"`
	Seconds         float64     `json:"seconds"`
}

func (e *Evidence) columns() []any { return []any{jsonText{e}} }

// Passed reports whether the check succeeded.
func (e Evidence) Passed() bool { return e.ExitCode == 0 && !e.TimedOut }

// AddEvidence stores a run and its output, and returns it with its id.
func (tx *Tx) AddEvidence(e Evidence, output redact.Text) (Evidence, error) {
	e.ID = EvidenceID(newID("E"))
	if _, err := tx.insertText(string(e.ID), e.Attempt, formClear, output); err != nil {
		return Evidence{}, err
	}
	return e, tx.exec(`INSERT INTO evidence (id, attempt, tree, command, environment, record) VALUES (?, ?, ?, ?, ?, ?)`,
		e.ID, e.Attempt, e.Tree, e.Command.String(), e.Environment, jsonText{e})
}

// FindLatestEvidence returns the newest run of a command on a tree in an
// environment, or the zero Evidence.
func (r Reader) FindLatestEvidence(tree git.Hash, command redact.Text, environment Digest) (Evidence, error) {
	return r.queryFirst[Evidence](`SELECT record FROM evidence WHERE tree = ? AND command = ? AND environment = ? ORDER BY seq DESC LIMIT 1`,
		tree, command.String(), environment)
}

// ListAttemptEvidence returns an attempt's runs, oldest first.
func (r Reader) ListAttemptEvidence(attempt AttemptID) ([]Evidence, error) {
	return r.queryAll[Evidence](`SELECT record FROM evidence WHERE attempt = ? ORDER BY seq`, attempt)
}

// ListTreeEvidence returns the runs of all attempts on tree, oldest first.
func (r Reader) ListTreeEvidence(tree git.Hash) ([]Evidence, error) {
	return r.queryAll[Evidence](`SELECT record FROM evidence WHERE tree = ? ORDER BY seq`, tree)
}

// LoadCheckOutput returns the output of a run.
func (r Reader) LoadCheckOutput(id EvidenceID) (redact.Text, error) {
	return r.loadText(string(id), noLengthLimit)
}

// HasUsedOutOfRangePorts reports whether command ever listened on a port outside its range.
func (r Reader) HasUsedOutOfRangePorts(command redact.Text) (bool, error) {
	return r.queryFirst[bool](`SELECT true FROM evidence WHERE command = ? AND record ->> 'stray_ports' IS NOT NULL LIMIT 1`, command.String())
}
