package land

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"hop/internal/project"
	"hop/internal/queue"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

type landingField = ledger.StatusField[ledger.LandingStatus]

// recordLandingStatus is the only writer of an attempt's landing status. Given a
// proposal, it writes nothing if the attempt has since had another prompt or
// proposed other files.
func recordLandingStatus(tx *ledger.Tx, id ledger.AttemptID, proposal ledger.State, field landingField) error {
	if proposal.ID != "" {
		attempt, err := tx.LoadAttempt(id)
		newest := proposal
		if err == nil && proposal.Kind == ledger.Proposal {
			newest, err = tx.FindLatestState(id, ledger.Proposal)
		}
		if err != nil || newest.Roots.Tree != proposal.Roots.Tree || newest.Parent(ledger.CausedBy) != attempt.Prompt {
			return err
		}
	}
	return tx.SetLandingStatus(id, field)
}

// recordLandedIfNothingRemains covers the acceptance of a proposal that later turns left unchanged.
func recordLandedIfNothingRemains(tx *ledger.Tx, id ledger.AttemptID) error {
	attempt, err := tx.LoadAttempt(id)
	if err != nil || attempt.Status == ledger.StatusLanded || attempt.Fields.Activity.Value.IsInTurn() {
		return err
	}
	if facts, err := tx.LoadGraphFacts(attempt); err != nil || facts.HasChanges {
		return err
	}
	return recordLandingStatus(tx, id, ledger.State{}, landingField{Value: ledger.LandingLanded})
}

// restoreLandingStatus makes the landing status that attempt's newest prompt superseded current again.
func restoreLandingStatus(tx *ledger.Tx, attempt ledger.Attempt) error {
	if current, err := tx.LoadAttempt(attempt.ID); err != nil || current.Prompt != attempt.Prompt || current.Fields.Landing != attempt.Fields.Landing {
		return err
	}
	return recordLandingStatus(tx, attempt.ID, ledger.State{}, attempt.Fields.Landing)
}

// enterStatus records that the landing is queued or checking. It returns an outcome
// if the user has rejected or cancelled the landing.
func (l *landing) enterStatus(ctx context.Context, status ledger.LandingStatus) (Outcome, error) {
	if l.status != status {
		if err := l.reportStatus(ctx, status, ""); err != nil {
			return Outcome{}, err
		}
	}
	return l.findUserStop(l.Project.Ledger.Reader)
}

// reportStatus records status, unless the user has rejected or cancelled the landing.
func (l *landing) reportStatus(ctx context.Context, status ledger.LandingStatus, reason string) error {
	l.status = status
	return l.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		if stopped, err := l.findUserStop(tx.Reader); stopped.Kind != "" || err != nil {
			return err
		}
		return recordLandingStatus(tx, l.attempt.ID, l.candidate, landingField{Value: status, Reason: redact.String(reason)})
	})
}

// recordNotAccepted records the decision and the status for outcome, and returns
// it with the next step in its Cause.
func (l *landing) recordNotAccepted(ctx context.Context, outcome Outcome) (Outcome, error) {
	id, cause := l.candidate.ID.Short(), outcome.Cause
	field := landingField{Value: ledger.LandingBlocked, Reason: redact.String(cause.Message), Code: cause.Code}
	l.decision.Verdict, l.decision.Code = ledger.VerdictBlocked, cause.Code
	outcome.Cause = usererr.New(cause.Code, "%w; nothing was landed", cause).WithHint("%s, then run `hop land %s`", cmp.Or(cause.Hint, "fix that error"), id)
	switch outcome.Kind {
	case Conflict:
		l.decision.Verdict, outcome.Cause.Hint = ledger.VerdictConflict, "hop refresh "+id
	case CheckFailed:
		l.decision.Verdict = ledger.VerdictCheckFailed
		outcome.Cause.Hint = fmt.Sprintf("`hop state inspect %[1]s` has its output, and `hop refresh %[1]s` sends it to the agent", id)
	case NeedsReview:
		l.decision.Verdict, field.Value, outcome.Cause = ledger.VerdictNeedsApproval, ledger.LandingNeedsReview, cause
	case Interrupted:
		field.Value, outcome.Cause.Hint = ledger.LandingNeedsReview, "hop land "+id
	}
	if outcome.Kind != NeedsReview || len(l.decision.Reasons) == 0 {
		l.decision.Reasons = []redact.Text{field.Reason}
	}
	outcome.Decision = l.decision
	err := l.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		if stopped, err := l.findUserStop(tx.Reader); stopped.Kind != "" || err != nil {
			outcome = stopped // the user's decision is on record, and stands
			return err
		}
		if field.Value == ledger.LandingNeedsReview {
			winner, err := findRaceWinner(tx.Reader, l.attempt)
			if err != nil {
				return err
			}
			if winner != "" {
				field = newRaceLoss(winner)
				outcome.Kind, outcome.Cause = Rejected, usererr.New(cause.Code, "%s was not landed, because %s", id, field.Reason).WithHint("`hop land %s` lands it anyway", id)
			}
		}
		return errors.Join(tx.RecordEvent(ledger.Decided, l.attempt.ID, l.candidate.ID, l.decision), recordLandingStatus(tx, l.attempt.ID, l.candidate, field))
	})
	if err != nil {
		return Outcome{}, fmt.Errorf("%w; and the decision could not be recorded: %w", cause, err)
	}
	return outcome, nil
}

// rejectionHistory is how often the user has rejected or cancelled a proposal.
type rejectionHistory struct {
	rejectionCount   int            // of its tree, in any proposal of its attempt
	lastCancellation ledger.StateID // of its attempt
}

func loadRejectionHistory(r ledger.Reader, proposal ledger.State) (history rejectionHistory, err error) {
	decisions, err := r.ListEvents[ledger.Decision](proposal.Attempt, ledger.Decided)
	if err != nil {
		return history, err
	}
	for _, decision := range decisions {
		if decision.Data.Verdict != ledger.VerdictRejected {
			continue
		}
		rejected, err := r.LoadState(decision.State)
		if err != nil {
			return history, err
		}
		if rejected.Roots.Tree == proposal.Roots.Tree {
			history.rejectionCount++
		}
	}
	cancelled, err := r.FindLatestState(proposal.Attempt, ledger.Cancelled)
	history.lastCancellation = cancelled.ID
	return history, err
}

// findUserStop returns the outcome of a landing that the user has rejected or
// cancelled since it began, or the zero Outcome.
func (l *landing) findUserStop(r ledger.Reader) (Outcome, error) {
	current, err := loadRejectionHistory(r, l.candidate)
	if err != nil || current == l.history || l.candidate.Kind != ledger.Proposal {
		return Outcome{}, err
	}
	kind, id := Cancelled, l.candidate.ID.Short()
	if current.rejectionCount > l.history.rejectionCount {
		kind = Rejected
	}
	cause := usererr.New(usererr.Failed, "%s was %s while it was being landed; nothing was landed", id, kind).WithHint("`hop land %s` lands it anyway", id)
	return Outcome{Kind: kind, Cause: cause}, nil
}

// RejectProposal records a rejection. It deletes nothing, and the user can still
// land the proposal.
func RejectProposal(ctx context.Context, p *project.Project, proposal ledger.State, by ledger.Decider, reason string) error {
	return p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		if accepted, err := findAcceptance(tx.Reader, proposal.ID); err != nil {
			return err
		} else if accepted.ID != "" {
			return usererr.New(usererr.Failed, "%s has been accepted as %s", proposal.ID.Short(), accepted.ID.Short()).
				WithHint("revert it with `hop undo %s`", proposal.Task.Short())
		}
		field := landingField{Value: ledger.LandingRejected, Reason: redact.String(cmp.Or(reason, "no reason was given"))}
		decision := ledger.Decision{Verdict: ledger.VerdictRejected, By: by, Reasons: []redact.Text{field.Reason}}
		return errors.Join(tx.RecordEvent(ledger.Decided, proposal.Attempt, proposal.ID, decision),
			recordLandingStatus(tx, proposal.Attempt, proposal, field), tx.ExcludeAmendments(proposal))
	})
}

// RecordBlocked blocks a session's attempt because proposing or refreshing its work
// failed with cause, unless its newest prompt is no longer expectedPrompt.
func RecordBlocked(ctx context.Context, p *project.Project, session ledger.SessionID, expectedPrompt ledger.StateID, cause error) error {
	return p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		attempt, err := tx.LoadCurrentAttempt(session)
		if err != nil || attempt.Prompt != expectedPrompt {
			return err
		}
		field := landingField{Value: ledger.LandingBlocked, Reason: redact.String(cause.Error()), Code: usererr.From(cause).Code}
		return recordLandingStatus(tx, attempt.ID, ledger.State{}, field)
	})
}

// RecoverAbandonedLandings corrects the status of attempts whose landing process
// died in the queue.
func RecoverAbandonedLandings(ctx context.Context, p *project.Project) error {
	attempts, err := p.Ledger.ListUnfinishedAttempts()
	if err != nil {
		return err
	}
	for _, attempt := range slices.DeleteFunc(attempts, func(a ledger.Attempt) bool { return !a.Status.IsLanding() }) {
		proposals, err := queue.List(p, attempt.Branch)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(proposals, func(id ledger.StateID) bool {
			proposal, err := p.Ledger.LoadState(id)
			return err != nil || proposal.Attempt == attempt.ID
		}) {
			continue
		}
		err = p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
			if current, err := tx.LoadAttempt(attempt.ID); err != nil || current.Status != attempt.Status || current.Fields.Landing.Seq != attempt.Fields.Landing.Seq {
				return err
			}
			return recordLandingStatus(tx, attempt.ID, ledger.State{}, landingField{Value: ledger.LandingNeedsReview, Reason: redact.String(interruptedReason)})
		})
		if err != nil {
			return err
		}
	}
	return nil
}
