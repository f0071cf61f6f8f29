package ledger

import (
	"errors"

	"hop/internal/redact"
)

// Amendment is a proposed change to the facts. One of Fact, Invalidates and Reverts is set.
type Amendment struct {
	ID          FactID      `json:"id"` // Fact.ID, if Fact is set
	Fact        *Fact       `json:"fact,omitzero"`
	Invalidates FactID      `json:"invalidates,omitempty"`
	Reverts     []StateID   `json:"reverts,omitempty"` // accepted states whose revisions are reverted, oldest first
	Reason      redact.Text `json:"reason,omitzero"`
	InManifest  bool        `json:"in_manifest,omitzero"`
}

func (a *Amendment) columns() []any { return []any{jsonText{a}} }

// The events of a pending amendment.
const (
	AmendmentProposed  EventKind = "knowledge.proposed"
	AmendmentWithdrawn EventKind = "knowledge.withdrawn"
)

// ProposeAmendment adds a pending amendment to attempt or, if it has Reverts, to attempt's task.
func (tx *Tx) ProposeAmendment(attempt Attempt, amendment Amendment) error {
	owner := string(attempt.ID)
	if len(amendment.Reverts) > 0 {
		owner = string(attempt.Task)
	}
	return errors.Join(
		tx.RecordEvent(AmendmentProposed, attempt.ID, attempt.Head, amendment),
		tx.exec(`INSERT OR REPLACE INTO amendments (id, owner, record) VALUES (?, ?, ?)`, amendment.ID, owner, jsonText{amendment}))
}

// ListAmendments returns the pending amendments of attempt and its task, oldest first.
func (r Reader) ListAmendments(attempt Attempt) ([]Amendment, error) {
	return r.queryAll[Amendment](`SELECT record FROM amendments WHERE owner IN (?, ?) AND owner != '' ORDER BY seq`, attempt.ID, attempt.Task)
}

// ConsumeAmendment deletes a pending amendment and reports whether it existed.
func (tx *Tx) ConsumeAmendment(id FactID) (bool, error) {
	return tx.changeRows(`DELETE FROM amendments WHERE id = ?`, id)
}

// WithdrawAmendment deletes a pending amendment of attempt and records the withdrawal.
func (tx *Tx) WithdrawAmendment(attempt Attempt, id FactID) error {
	if wasPending, err := tx.ConsumeAmendment(id); !wasPending {
		return err
	}
	return tx.RecordEvent(AmendmentWithdrawn, attempt.ID, attempt.Head, patch{"id": id})
}

// ExcludeAmendments excludes a rejected proposal's amendments from later proposals.
func (tx *Tx) ExcludeAmendments(proposal State) error {
	findings, err := tx.LoadFindings(proposal)
	for _, amendment := range findings.Amendments {
		err = errors.Join(err, tx.exec(`UPDATE amendments SET owner = '' WHERE id = ? AND owner = ?`, amendment.ID, proposal.Attempt))
	}
	return err
}

// TransferAmendments moves an attempt's pending amendments to its successor.
func (tx *Tx) TransferAmendments(from, to AttemptID) error {
	return tx.exec(`UPDATE amendments SET owner = ? WHERE owner = ?`, to, from)
}
