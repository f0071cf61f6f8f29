package ledger

import (
	"encoding/json/v2"
	"time"

	"hop/internal/git"
	"hop/internal/redact"
	"hop/internal/usererr"
)

// Findings is the evidence root of a proposal or an accepted state: what was
// known about it when it was created.
type Findings struct {
	Body       redact.Text  `json:"body,omitzero"` // the commit message after its subject
	Changes    []git.Change `json:"changes"`
	Components []string     `json:"components,omitempty"`
	Risk       Risk         `json:"risk"`
	Evidence   []Evidence   `json:"evidence"`

	History    GitHistory        `json:"git_history,omitzero"`
	Amendments []Amendment       `json:"amendments,omitempty"`
	Commands   []ReportedCommand `json:"reported_commands,omitempty"`
}

// ReportedCommand is a command that an agent says it ran. It is not evidence, and
// no decision depends on it.
type ReportedCommand struct {
	Command  redact.Text `json:"command"`
	ExitCode *int        `json:"exit_code,omitzero"`
}

// Risk holds the signals that the policy evaluates.
type Risk struct {
	AddedLines    int      `json:"lines_added"`
	RemovedLines  int      `json:"lines_removed"`
	Secrets       []string `json:"secrets,omitempty"`          // paths whose added lines contain a secret
	Markers       []string `json:"conflict_markers,omitempty"` // paths whose added lines contain a conflict marker
	EscapingLinks []string `json:"escaping_links,omitempty"`   // new symbolic links that point outside the tree

	Unresolved []string `json:"unresolved,omitempty"` // the paths in Markers whose markers Hop's own merge wrote
}

// LoadFindings returns the findings of a proposal or an accepted state.
func (r Reader) LoadFindings(s State) (Findings, error) {
	findings := Findings{Changes: []git.Change{}, Evidence: []Evidence{}}
	err := r.LoadRoot(s.Roots.Evidence, &findings)
	return findings, err
}

// Decided is the event whose data is a Decision. Its state is the proposal.
const Decided EventKind = "landing.decided"

// AttemptRefreshed is the event of updating a stale attempt so that it can land.
const AttemptRefreshed EventKind = "attempt.refreshed"

// Verdict is the result of a decision on a proposal.
type Verdict string

// The verdicts.
const (
	VerdictAccepted      Verdict = "accepted"
	VerdictConflict      Verdict = "conflict"
	VerdictCheckFailed   Verdict = "check_failed"
	VerdictNeedsApproval Verdict = "needs_approval"
	VerdictBlocked       Verdict = "blocked" // by the user's checkout, or by an error that the agent did not cause
	VerdictRejected      Verdict = "rejected"
)

// Decision is a verdict with its reasons.
type Decision struct {
	Verdict   Verdict        `json:"verdict"`
	Code      usererr.Code   `json:"code,omitempty"` // of the error, if the proposal was not accepted
	By        Decider        `json:"by"`
	Reasons   []redact.Text  `json:"reasons"`
	Onto      StateID        `json:"onto,omitempty"` // the accepted head at the time
	Accepted  StateID        `json:"accepted,omitempty"`
	Conflicts []git.Conflict `json:"conflicts,omitempty"`
	Evidence  []Evidence     `json:"evidence,omitempty"`
}

// Decider identifies who requested a landing.
type Decider string

// The deciders. Only the user can approve a proposal that needs approval.
const (
	ByPolicy Decider = "policy" // automatically, at the end of a turn
	ByAgent  Decider = "agent"
	ByUser   Decider = "person"
)

// MarkDisplaced records an accepted state that must be replayed on s.Branch.
func (tx *Tx) MarkDisplaced(s State) error {
	return tx.exec(`INSERT OR REPLACE INTO displaced (state, branch) VALUES (?, ?)`, s.ID, s.Branch)
}

// ClearDisplaced records that a displaced state needs no further replay.
func (tx *Tx) ClearDisplaced(id StateID) error {
	return tx.exec(`DELETE FROM displaced WHERE state = ?`, id)
}

// ListDisplaced returns the states that must be replayed on branch, oldest first.
// Their Branch is branch, whichever one they were accepted on.
func (r Reader) ListDisplaced(branch string) ([]State, error) {
	states, err := r.queryAll[State](selectStates+`WHERE id IN (SELECT state FROM displaced WHERE branch = ?) ORDER BY seq`, branch)
	for i := range states {
		states[i].Branch = branch
	}
	return states, err
}

// ReceiptRefPrefix is the name of a receipt's ref without the accepted state's id.
const ReceiptRefPrefix = "refs/hop/receipts/"

// Receipt is the shareable record of an acceptance. It is the body of a commit
// under refs/hop/receipts, and contains no prompts or check output.
type Receipt struct {
	Accepted  StateID     `json:"accepted"`
	Proposal  StateID     `json:"proposal"`
	Task      TaskID      `json:"task"`
	Attempt   AttemptID   `json:"attempt"`
	Agent     string      `json:"agent"`
	Summary   redact.Text `json:"summary"`
	Commit    git.Hash    `json:"commit"`
	Tree      git.Hash    `json:"tree"`
	Policy    string      `json:"policy"`
	DecidedBy Decider     `json:"decided_by"`
	Verdict   string      `json:"verdict"`
	Evidence  []Evidence  `json:"evidence"`
	At        time.Time   `json:"at"`
}

// ParseReceipt decodes the body of a receipt's commit, and reports whether it is well-formed.
func ParseReceipt(body string) (receipt Receipt, ok bool) {
	err := json.Unmarshal([]byte(body), &receipt, jsonOptions)
	return receipt, err == nil
}
