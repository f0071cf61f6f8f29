package land

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"hop/internal/branch"
	"hop/internal/check"
	"hop/internal/knowledge"
	"hop/internal/project"
	"hop/ledger"
)

// Sync delivers the accepted head of branchName to its checkout, and returns that
// head. It first replays accepted work that a move of the branch displaced.
func Sync(ctx context.Context, p *project.Project, branchName string, observer check.Observer) (ledger.State, error) {
	for {
		failures, err := replayDisplaced(ctx, p, branchName, observer)
		if err != nil {
			return ledger.State{}, err
		}
		if head, err := branch.DeliverAcceptedHead(ctx, p, branchName); !branch.IsMoved(err) {
			return head, errors.Join(append([]error{err}, failures...)...)
		}
	}
}

// replayDisplaced accepts again, on the branch's new tip and through the same checks,
// the accepted work that had not been delivered when the user moved the branch. Work
// that no longer applies is left blocked, and its cause is among failures.
func replayDisplaced(ctx context.Context, p *project.Project, branchName string, observer check.Observer) (failures []error, err error) {
	tip, err := p.Ledger.LoadHead(ledger.TipHead(branchName))
	if err != nil {
		return nil, err
	}
	head, err := p.Ledger.LoadHead(ledger.AcceptedHead(branchName))
	if err == nil && tip.ID != head.ID { // only then can a move displace anything
		_, err = branch.LoadAcceptedHead(ctx, p, branchName)
	}
	if err != nil {
		return nil, err
	}
	if displaced, err := p.Ledger.ListDisplaced(branchName); err != nil || len(displaced) == 0 {
		return nil, err
	}
	unlock, err := p.Lock(ctx, "replay")
	if err != nil {
		return nil, err
	}
	defer unlock()
	for {
		displaced, err := branch.ListDisplaced(ctx, p, branchName)
		if err != nil || len(displaced) == 0 {
			return failures, err
		}
		outcome, err := replayState(ctx, p, displaced[0], observer)
		if err == nil && outcome.IsRepairable() {
			failures = append(failures, outcome.Cause.WithHint("hop refresh %s", displaced[0].Attempt.Short()))
		} else if err = cmp.Or(err, outcome.Err()); err != nil {
			return failures, err
		}
	}
}

// replayState accepts a displaced state again or, if it no longer applies, returns
// its changes to its attempt.
func replayState(ctx context.Context, p *project.Project, displaced ledger.State, observer check.Observer) (Outcome, error) {
	proposal, err := LoadProposal(p, displaced)
	// The displaced state may itself be the result of replays.
	for err == nil && proposal.State.Kind != ledger.Proposal {
		proposal.State, err = p.Ledger.LoadState(cmp.Or(proposal.State.Parent(ledger.ProposalParent), proposal.State.Parent(ledger.Source)))
	}
	if err != nil {
		return Outcome{}, err
	}
	observer.ReportStep("replaying %s on the new tip of %s", displaced.ID.Short(), displaced.Branch)
	var candidate ledger.State
	err = p.Ledger.Write(ctx, func(tx *ledger.Tx) (err error) {
		candidate, err = tx.AppendState(ledger.State{
			Kind: ledger.Replay, Branch: displaced.Branch, Task: displaced.Task, Attempt: displaced.Attempt,
			Roots: ledger.Roots{Evidence: displaced.Roots.Evidence},
			Parents: []ledger.Parent{
				displaced.AsParent(ledger.Source),
				{Role: ledger.MergeBase, State: displaced.Parent(ledger.CanonicalParent)},
				{Role: ledger.CausedBy, State: proposal.State.Parent(ledger.CausedBy)},
			},
		}, proposal.Summary)
		return err
	})
	if err != nil {
		return Outcome{}, err
	}
	outcome, err := decideCandidate(ctx, Request{Project: p, Proposal: proposal, By: ledger.ByPolicy, Observer: observer}, candidate)
	if !outcome.IsRepairable() {
		return outcome, err
	}
	return outcome, p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		return errors.Join(rewindBase(tx, displaced, proposal.State), knowledge.RevertDisplacedFacts(tx, displaced), tx.ClearDisplaced(displaced.ID))
	})
}

// rewindBase moves an attempt's base to before work that could not be replayed, so
// that the work counts as its changes again and a refresh keeps it.
func rewindBase(tx *ledger.Tx, displaced, proposal ledger.State) error {
	attempt, err := tx.LoadAttempt(displaced.Attempt)
	switch {
	case err != nil:
		return err
	case attempt.Base == displaced.ID:
		parent := displaced.Parent(ledger.CanonicalParent)
		return tx.SetBase(attempt.ID, parent, parent)
	case attempt.Base == proposal.ID:
		return tx.SetBase(attempt.ID, proposal.Parent(ledger.MergeBase), attempt.Anchor)
	}
	return nil
}

// findFailedReplay follows accepted through its replays, and returns the displaced
// state whose last replay was not accepted, or the zero State.
func findFailedReplay(r ledger.Reader, accepted ledger.State) (ledger.State, error) {
	derived, err := r.ListChildren(accepted.ID, ledger.Source)
	replays := slices.DeleteFunc(derived, func(state ledger.State) bool { return state.Kind != ledger.Replay })
	if len(replays) == 0 {
		return ledger.State{}, err
	}
	reaccepted, err := findAcceptance(r, replays[len(replays)-1].ID)
	if err != nil || reaccepted.ID == "" {
		return accepted, err
	}
	return findFailedReplay(r, reaccepted)
}
