package land

import (
	"cmp"
	"context"
	"slices"

	"hop/capture"
	"hop/internal/declaration"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// Hold is why a turn that left changes proposes nothing.
type Hold int

// The holds.
const (
	NoHold          Hold = iota
	HoldUndeclared       // the agent did not declare the work done
	HoldProposed         // the same, but the files are still those of an earlier proposal
	HoldInterrupted      // they include an interrupted turn's edits, and this turn changed no file
	HoldInvalidHead      // the agent did not declare the work done, and they are not its change
)

// TurnProposal is what the end of a turn proposes. With neither a Hold nor a proposal,
// there are no changes.
type TurnProposal struct {
	Proposal
	Hold        Hold
	HeadProblem *usererr.Error // with HoldInvalidHead
}

// ProposeTurn records the workspace at the end of a turn, and proposes it if declared says
// that the work is done.
func ProposeTurn(ctx context.Context, r *capture.Recorder, declared declaration.Declaration) (turn TurnProposal, err error) {
	work, err := r.RecordWork(ctx)
	if err != nil {
		return turn, err
	}
	switch turn.Hold, err = findHold(r.Project.Ledger.Reader, work, declared.Kind); {
	case err != nil:
	case turn.Hold == NoHold:
		turn.Proposal, err = proposeWork(ctx, r, work, Manifest{}, declared.Summary)
	case turn.Hold == HoldInvalidHead:
		turn.HeadProblem = work.HeadProblem
	case turn.Hold == HoldProposed:
		err = r.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error { return restoreLandingStatus(tx, work.Attempt) })
	}
	return turn, err
}

func findHold(r ledger.Reader, work capture.Work, kind declaration.Kind) (Hold, error) {
	if kind != declaration.Done && work.HeadProblem != nil {
		return HoldInvalidHead, nil
	}
	attempt := work.Attempt
	base, err := r.LoadState(attempt.Base)
	if err != nil || work.Head.Roots.Tree == base.Roots.Tree && len(work.History.Ancestors) == 0 {
		return NoHold, err // facts need no declaration
	}
	if kind == declaration.Done {
		if isHeld, err := hasOnlyInterruptedEdits(r, work); err != nil || !isHeld {
			return NoHold, err
		}
		return HoldInterrupted, nil
	}
	last, err := r.FindLatestState(attempt.ID, ledger.Proposal)
	switch {
	case kind == declaration.Question || last.Roots.Tree != work.Head.Roots.Tree || last.Parent(ledger.MergeBase) != attempt.Base:
		return HoldUndeclared, err
	case last.Parent(ledger.CausedBy) == attempt.Prompt: // `hop propose` declared it in this turn
		return NoHold, nil
	case slices.Contains([]ledger.LandingStatus{ledger.LandingNeedsReview, ledger.LandingBlocked, ledger.LandingRejected}, attempt.Fields.Landing.Value):
		return HoldProposed, nil
	}
	return HoldUndeclared, nil
}

// hasOnlyInterruptedEdits reports whether a turn that changed files has been interrupted since
// the last proposal, and the user's newest turn has changed none.
func hasOnlyInterruptedEdits(r ledger.Reader, work capture.Work) (bool, error) {
	states, err := r.ListTurnBoundaries(work.Attempt.ID)
	var previous ledger.State
	hasInterruptedEdits := false
	for _, state := range states {
		switch state.Kind {
		case ledger.Prompt:
			if state.Delivery.Origin != ledger.FromUser {
				continue
			}
		case ledger.Proposal:
			hasInterruptedEdits = false
		default:
			hasInterruptedEdits = hasInterruptedEdits || previous.ID != "" && state.Roots.Tree != previous.Roots.Tree
		}
		previous = state
	}
	return hasInterruptedEdits && work.Head.Roots.Tree == previous.Roots.Tree, err
}

// hasLaterTurnChangedFiles reports whether a turn that began after proposal has left other files,
// or still may. Otherwise any difference from proposal is the user's edit.
func hasLaterTurnChangedFiles(r ledger.Reader, attempt ledger.Attempt, proposal ledger.State) (bool, error) {
	if hasLaterTurn := proposal.Parent(ledger.CausedBy) != attempt.Prompt; !hasLaterTurn || attempt.Fields.Activity.Value.IsInTurn() {
		return hasLaterTurn, nil
	}
	states, err := r.ListStates(attempt.ID)
	return slices.ContainsFunc(states, func(state ledger.State) bool {
		endsTurn := state.Outcome != "" && state.Outcome != ledger.Noted || state.Kind == ledger.Failed || state.Kind == ledger.Cancelled
		return state.Seq > proposal.Seq && endsTurn && state.Roots.Tree != proposal.Roots.Tree
	}), err
}

// IncludeReviewEdits returns the proposal to land in place of proposal: a new one if that is
// under review and the user has edited the workspace since.
func IncludeReviewEdits(ctx context.Context, p *project.Project, proposal Proposal) (Proposal, error) {
	l, named := p.Ledger, proposal.State
	attempt, attemptErr := l.LoadAttempt(named.Attempt)
	last, lastErr := l.FindLatestState(named.Attempt, ledger.Proposal)
	accepted, acceptedErr := findAcceptance(l.Reader, named.ID)
	hasChanged, changeErr := hasLaterTurnChangedFiles(l.Reader, attempt, named)
	isAgentWorking := attempt.Status.IsOpen() && attempt.Fields.Activity.Value.IsInTurn()
	if err := cmp.Or(attemptErr, lastErr, acceptedErr, changeErr); err != nil || last.ID != named.ID || accepted.ID != "" || hasChanged || isAgentWorking {
		return proposal, err
	}
	_, head, err := capture.RecordCurrentState(ctx, p, ledger.Ref{Attempt: attempt.ID})
	if err != nil || head.Roots.Tree == named.Roots.Tree || named.Parent(ledger.MergeBase) != attempt.Base {
		return proposal, err
	}
	return ResolveProposal(ctx, p, ledger.Ref{Attempt: attempt.ID}, Manifest{})
}
