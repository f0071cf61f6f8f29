package land

import (
	"context"
	"errors"
	"slices"
	"time"

	"hop/capture"
	"hop/internal/branch"
	"hop/internal/check"
	"hop/internal/git"
	"hop/internal/knowledge"
	"hop/internal/redact"
	"hop/ledger"
)

// acceptMerge commits a merge that passed its checks, and accepts it. It returns the
// zero Outcome if the accepted head or the branch moved first.
func (l *landing) acceptMerge(ctx context.Context, merge queueMerge, result checkResult) (Outcome, error) {
	if result.message == "" { // the merge needed no commit when its hooks ran
		if needsCommit, err := l.needsCommit(ctx, merge.head, result.tree); needsCommit || err != nil {
			delete(l.checkResults, merge.key())
			return Outcome{}, err
		}
	}
	if outcome, err := l.reevaluatePolicy(ctx, merge, result); outcome.Kind != "" || err != nil {
		return outcome, err
	}
	outcome := Outcome{
		Kind: Accepted, Summary: l.Proposal.Summary, Findings: l.Proposal.Findings, updatesCheckout: l.UpdatesCheckout,
		Overruled: slices.DeleteFunc(slices.Clone(l.decision.Reasons), func(reason redact.Text) bool { return reason.String() == reviewRequired }),
		Accepted: ledger.State{
			ID: result.acceptedID, Kind: ledger.Accepted, Branch: l.attempt.Branch, Task: l.attempt.Task, Attempt: l.attempt.ID,
			Parents:   []ledger.Parent{merge.head.AsParent(ledger.CanonicalParent), l.candidate.AsParent(ledger.ProposalParent)},
			Roots:     ledger.Roots{Tree: result.tree, Conversation: l.candidate.Roots.Conversation, Context: l.candidate.Roots.Context},
			IndexOnly: l.candidate.IndexOnly,
		},
	}
	outcome.Findings.Changes, outcome.Findings.Evidence = append([]git.Change{}, result.changes...), result.runs
	if l.IsProvisional {
		return Outcome{Kind: Verified, Findings: outcome.Findings}, nil
	}
	var err error
	if outcome.Accepted.Commit, err = l.commitResult(ctx, merge.head, result); err != nil {
		return Outcome{}, err
	}
	outcome, err = l.publishAcceptance(ctx, outcome)
	if branch.IsMoved(err) {
		return Outcome{}, nil
	}
	if outcome.Kind == Accepted {
		// The acceptance stands without its briefing, which the next reader writes.
		outcome.Facts, _ = knowledge.ApplyAcceptance(ctx, l.Project, outcome.Accepted, git.ListChangedPaths(result.changes))
	}
	return outcome, err
}

// publishAcceptance verifies that the checkout can move, then writes the receipt,
// the ledger and the checkout, in that order. Until the ledger's transaction, the
// end of ctx prevents the acceptance; after it, nothing does.
func (l *landing) publishAcceptance(ctx context.Context, outcome Outcome) (Outcome, error) {
	unlock, err := branch.LockRoot(ctx, l.Project)
	if err != nil {
		return Outcome{}, err
	}
	defer unlock()
	writeCtx := context.WithoutCancel(ctx) // a killed Git would leave its lock files
	var delivery *branch.Delivery
	if l.UpdatesCheckout {
		if delivery, err = branch.PrepareDelivery(writeCtx, l.Project, l.policy, outcome.Accepted); err != nil {
			return Outcome{}, err
		}
		defer delivery.Close()
	}
	if err = branch.WriteReceipt(writeCtx, l.Project, l.newReceipt(outcome)); err == nil {
		err = l.Project.Ledger.Write(writeCtx, func(tx *ledger.Tx) error {
			if stopped, err := l.findUserStop(tx.Reader); stopped.Kind != "" || err != nil || ctx.Err() != nil {
				outcome = stopped
				return errors.Join(err, ctx.Err())
			}
			return l.recordAcceptance(tx, &outcome)
		})
	}
	_ = branch.DeleteOrphanReceipt(writeCtx, l.Project) // or the next command does
	if err != nil {
		return Outcome{}, err
	}
	if outcome.Kind == Accepted && delivery != nil {
		if err := delivery.Apply(ctx); err != nil {
			outcome.Cause = branch.NewDeliveryError(outcome.Accepted, err)
		}
	}
	return outcome, nil
}

func (l *landing) newReceipt(outcome Outcome) ledger.Receipt {
	accepted, runs := outcome.Accepted, outcome.Findings.Evidence
	return ledger.Receipt{
		Accepted: accepted.ID, Proposal: l.Proposal.State.ID, Task: accepted.Task, Attempt: accepted.Attempt, Agent: l.attempt.Agent,
		Summary: l.Proposal.Summary, Commit: accepted.Commit, Tree: accepted.Roots.Tree, Policy: l.policy.Digest(),
		DecidedBy: l.By, Verdict: check.DescribePasses(runs), Evidence: runs, At: time.Now().UTC(),
	}
}

// recordAcceptance is the one transaction of an acceptance. It completes outcome.
func (l *landing) recordAcceptance(tx *ledger.Tx, outcome *Outcome) (err error) {
	accepted, decision := outcome.Accepted, l.decision
	if accepted.Roots.Policy, err = capture.PutPolicyRoot(tx, l.policy); err != nil {
		return err
	}
	if accepted.Roots.Evidence, err = tx.PutRoot(outcome.Findings); err != nil {
		return err
	}
	if accepted.Roots.Knowledge, err = knowledge.ApplyAmendments(tx, accepted, outcome.Findings.Amendments); err != nil {
		return err
	}
	if accepted, err = tx.AppendState(accepted, outcome.Summary); err != nil {
		return err
	}
	if err := tx.MoveHead(ledger.AcceptedHead(accepted.Branch), accepted.Parent(ledger.CanonicalParent), accepted.ID); err != nil {
		return err
	}
	decision.Verdict, decision.Accepted, decision.Evidence = ledger.VerdictAccepted, accepted.ID, outcome.Findings.Evidence
	decision.Reasons = []redact.Text{redact.String("it merges cleanly; " + check.DescribePasses(decision.Evidence))}
	for _, objection := range l.decision.Reasons {
		decision.Reasons = append(decision.Reasons, redact.String("the user approved it, although "+objection.String()))
	}
	outcome.Accepted, outcome.Decision = accepted, decision
	err = errors.Join(tx.RecordEvent(ledger.Decided, accepted.Attempt, l.candidate.ID, decision),
		recordLandingStatus(tx, accepted.Attempt, l.candidate, landingField{Value: ledger.LandingLanded}))
	if err == nil && l.UpdatesCheckout {
		err = tx.SetHead(ledger.PendingDeliveryHead(accepted.Branch), accepted.ID)
	}
	if err != nil {
		return err
	}
	if l.candidate.Kind == ledger.Replay {
		return tx.ClearDisplaced(l.candidate.Parent(ledger.Source))
	}
	return errors.Join(l.advanceBase(tx), recordLandedIfNothingRemains(tx, l.attempt.ID), rejectCompetingAttempts(tx, l.attempt))
}

// advanceBase makes the accepted proposal the attempt's base, unless the workspace
// has moved to another base since the proposal was frozen.
func (l *landing) advanceBase(tx *ledger.Tx) error {
	attempt, err := tx.LoadAttempt(l.attempt.ID)
	if err != nil {
		return err
	}
	base, err := findMergeBase(tx.Reader, l.candidate)
	if err != nil || attempt.Base != base.ID {
		return err
	}
	if l.Proposal.Findings.History.Head != "" {
		err = tx.SaveGitHistory(attempt.ID, ledger.GitHistory{})
	}
	return errors.Join(err, tx.SetBase(attempt.ID, l.candidate.ID, attempt.Anchor))
}
