package knowledge

import (
	"errors"
	"maps"
	"slices"

	"hop/internal/redact"
	"hop/ledger"
)

// BuildRevertAmendment returns an amendment that reverts the fact changes of acceptances, given
// oldest first. Its Reverts is empty if none of those changes is still in effect at head.
func BuildRevertAmendment(r ledger.Reader, head ledger.State, acceptances []ledger.State, reason string) (ledger.Amendment, error) {
	amendment := ledger.Amendment{ID: ledger.NewFactID(), Reason: redact.String(reason)}
	for _, accepted := range acceptances {
		accepted, err := findOriginalAcceptance(r, accepted)
		if err != nil {
			return amendment, err
		}
		changes, err := r.ListFactChanges(accepted)
		if err != nil {
			return amendment, err
		}
		if len(changes) == 0 {
			continue
		}
		changes, latest, err := loadChangesSince(r, head.Roots.Knowledge, accepted.ID)
		if err != nil {
			return amendment, err
		}
		if slices.ContainsFunc(changes, func(change ledger.FactChange) bool { return isRevertible(change, latest) }) {
			amendment.Reverts = append(amendment.Reverts, accepted.ID)
		}
	}
	return amendment, nil
}

// RevertDisplacedFacts reverts the facts of accepted work that was displaced by a branch move
// and could not be replayed. It proposes them again, in case the agent repairs the work.
func RevertDisplacedFacts(tx *ledger.Tx, displaced ledger.State) error {
	head, err := tx.LoadHead(ledger.AcceptedHead(displaced.Branch))
	if err != nil {
		return err
	}
	task := displaced.Task.Short()
	amendment, err := BuildRevertAmendment(tx.Reader, head, []ledger.State{displaced}, task+" could not be replayed on the branch")
	if err != nil || len(amendment.Reverts) == 0 {
		return err
	}
	if _, err := acceptAmendment(tx, head, amendment, redact.String("Revert the facts of "+task)); err != nil {
		return err
	}
	attempt, err := tx.LoadAttempt(displaced.Attempt)
	if err != nil {
		return err
	}
	findings, err := tx.LoadFindings(displaced)
	for _, amendment := range findings.Amendments {
		err = errors.Join(err, tx.ProposeAmendment(attempt, amendment))
	}
	return err
}

// findOriginalAcceptance follows replays back to the acceptance that applied the amendments.
func findOriginalAcceptance(r ledger.Reader, accepted ledger.State) (ledger.State, error) {
	for {
		candidate, err := r.LoadState(accepted.Parent(ledger.ProposalParent))
		if err != nil || candidate.Kind != ledger.Replay {
			return accepted, err
		}
		if accepted, err = r.LoadState(candidate.Parent(ledger.Source)); err != nil {
			return accepted, err
		}
	}
}

// loadChangesSince returns the changes that accepted made in the history of root, and the
// latest version of every fact that changed in that revision or later, or of all if accepted is "".
func loadChangesSince(r ledger.Reader, root ledger.Digest, accepted ledger.StateID) ([]ledger.FactChange, map[ledger.FactID]ledger.Fact, error) {
	latest := map[ledger.FactID]ledger.Fact{}
	for revision, err := range r.IterateRevisions(root) {
		if err != nil {
			return nil, nil, err
		}
		for _, change := range slices.Backward(revision.Changes) {
			if _, hasLaterVersion := latest[change.After.ID]; !hasLaterVersion {
				latest[change.After.ID] = change.After
			}
		}
		if revision.State == accepted {
			return revision.Changes, latest, nil
		}
	}
	return nil, latest, nil
}

// isRevertible reports whether any part of change is still in effect.
func isRevertible(change ledger.FactChange, latest map[ledger.FactID]ledger.Fact) bool {
	changed, current := change.After, latest[change.After.ID]
	switch {
	case current.Status == ledger.FactExpired:
		return false
	case changed.Status == ledger.FactAccepted:
		// A fact superseded since then counts, because undoing its successor would reactivate it.
		return current.Status != ledger.FactInvalidated && (current.Status == ledger.FactAccepted || change.Before.ID == "")
	case latest[changed.SupersededBy].Status == ledger.FactSuperseded && change.Before.Status == ledger.FactAccepted:
		return false // its successor has been superseded too
	}
	return current.Status == changed.Status && current.ValidUntil == changed.ValidUntil
}

// revertAcceptance restores each fact that accepted changed to its previous version, and
// invalidates the facts that it added.
func (builder *revisionBuilder) revertAcceptance(accepted ledger.StateID, reason redact.Text) error {
	changes, latest, err := loadChangesSince(builder.tx.Reader, builder.root, accepted)
	if err != nil {
		return err
	}
	maps.Copy(latest, builder.facts)
	builder.facts = latest
	changes = slices.DeleteFunc(changes, func(change ledger.FactChange) bool { return !isRevertible(change, latest) })
	for _, change := range slices.Backward(changes) {
		switch fact := change.Before; {
		case fact.ID == "":
			builder.retireFact(builder.facts[change.After.ID], ledger.FactInvalidated, reason)
		case fact.Status == ledger.FactAccepted:
			fact.ValidFrom = builder.state
			builder.setFact(fact)
		default:
			builder.setFact(fact)
		}
	}
	return nil
}
