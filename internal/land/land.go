// Package land takes work from a workspace to the user's branch.
//
// ProposeChanges freezes it. AcceptProposal evaluates the policy, queues it, merges
// it onto the accepted head, checks exactly that tree, and accepts it. Sync delivers
// accepted work to the user's checkout. RefreshWorkspace returns work that did not
// land to its agent, and RevertTask reverts work that did.
package land

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"hop/internal/branch"
	"hop/internal/check"
	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/internal/queue"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// Request asks for a proposal to be accepted.
type Request struct {
	Project  *project.Project
	Proposal Proposal
	By       ledger.Decider
	Observer check.Observer
	// UpdatesCheckout also delivers the accepted state to the branch and its
	// checkout. Otherwise only the accepted head moves.
	UpdatesCheckout bool
	// IsProvisional stops a landing that would be accepted, with the outcome Verified. A
	// later landing of the same tree reuses its checks.
	IsProvisional bool
}

// AcceptProposal decides a proposal and records the decision. Whatever prevents
// the acceptance is the Outcome's Cause, and the proposal can be landed again. The
// error is for a ledger that cannot be read or written.
func AcceptProposal(ctx context.Context, request Request) (Outcome, error) {
	return decideCandidate(ctx, request, request.Proposal.State)
}

// landing is the progress of one Request.
type landing struct {
	Request
	candidate ledger.State // the proposal or, if its acceptance was displaced, the replay of that
	attempt   ledger.Attempt
	history   rejectionHistory // when the landing began

	policy           *policy.Policy
	commitSettings   git.CommitSettings
	evaluatedChanges []git.Change // by the policy
	decision         ledger.Decision

	entry        *queue.Entry // nil outside the queue
	status       ledger.LandingStatus
	merges       map[[3]git.Hash]git.MergeResult
	checkResults map[[2]git.Hash]checkResult
}

// checkResult is what checking a queueMerge found.
type checkResult struct {
	tree       git.Hash       // the merge's, with what the pre-commit hook staged
	acceptedID ledger.StateID // which message names
	message    string         // after the hooks; "" if they were skipped because no commit was needed
	changes    []git.Change
	runs       []ledger.Evidence
	objection  string // set if the proposal passes only because it has weakened the checks
}

func decideCandidate(ctx context.Context, request Request, candidate ledger.State) (outcome Outcome, err error) {
	l := &landing{
		Request: request, candidate: candidate, decision: ledger.Decision{By: request.By, Reasons: []redact.Text{}},
		merges: map[[3]git.Hash]git.MergeResult{}, checkResults: map[[2]git.Hash]checkResult{},
	}
	l.Project = request.Project.WithLockObserver(func(message string) {
		if request.Project.OnLockWait != nil {
			request.Project.OnLockWait(message)
		}
		if l.entry != nil {
			_ = l.reportStatus(ctx, ledger.LandingQueued, message) // the decision reports a failing ledger
		}
	})
	if l.attempt, err = l.Project.Ledger.LoadAttempt(candidate.Attempt); err != nil {
		return Outcome{}, err
	}
	if l.history, err = loadRejectionHistory(l.Project.Ledger.Reader, candidate); err != nil {
		return Outcome{}, err
	}
	defer l.dequeue() // after the decision is recorded, or recovery would find the attempt abandoned
	outcome, err = l.decide(ctx)
	switch {
	case outcome.Accepted.ID != "":
		outcome.targetNotice = branch.DescribeOtherCheckout(ctx, l.Project, l.attempt.Branch)
		return outcome, nil
	case ctx.Err() != nil:
		outcome = newOutcome(Interrupted, usererr.Failed, interruptedReason)
	case outcome.Kind == Verified:
		return outcome, l.reportStatus(ctx, ledger.LandingNone, "")
	case usererr.Is(err, usererr.NeedsApproval): // of a changed hop.toml
		outcome = Outcome{Kind: NeedsReview, Cause: usererr.From(err)}
	case errors.Is(err, project.ErrMissingTarget):
		cause := usererr.From(err)
		outcome = Outcome{Kind: Blocked, Cause: cause.WithHint("%s", strings.Replace(cause.Hint, " ID ", " "+l.attempt.ID.Short()+" ", 1))}
	case err != nil:
		outcome = Outcome{Kind: Blocked, Cause: usererr.From(err)}
	}
	return l.recordNotAccepted(context.WithoutCancel(ctx), outcome)
}

// decide runs the landing to its outcome. Like each step, it returns an error for
// a cause that is not in the work. A step's zero Outcome means that the landing
// continues, with the queue merged again.
func (l *landing) decide(ctx context.Context) (outcome Outcome, err error) {
	if _, err := l.followTarget(ctx); err != nil {
		return Outcome{}, err
	}
	if outcome, err = l.findEarlierAcceptance(ctx); outcome.Kind == "" && err == nil {
		outcome, err = l.validateCandidate(ctx)
	}
	for outcome.Kind == "" && err == nil {
		if l.entry == nil {
			err = l.enqueue(ctx)
			continue
		}
		merge, isSuperseded, mergeErr := l.mergeQueue(ctx)
		if isChanged, err := l.followTarget(ctx); err != nil {
			return Outcome{}, err
		} else if isChanged {
			l.dequeue()
			return l.decide(ctx)
		}
		result, isChecked := l.checkResults[merge.key()]
		failure := check.FindFailure(result.runs)
		l.decision.Onto = merge.head.ID
		switch {
		case mergeErr != nil:
			err = mergeErr
		case isSuperseded:
			l.dequeue()
			outcome, err = l.findEarlierAcceptance(ctx)
		case merge.Tree != "" && merge.IsClean() && !isChecked:
			outcome, err = l.checkMerge(ctx, merge, l.newRunner())
		case len(merge.ahead) > 0:
			outcome, err = l.waitInQueue(ctx, merge)
		case !merge.IsClean():
			l.decision.Conflicts = merge.Conflicts
			outcome = l.newConflictOutcome(merge)
		case failure.RanConcurrently: // other checks may have starved it or taken its port
			runner := l.newRunner()
			runner.IsExclusive = true
			outcome, err = l.checkMerge(ctx, merge, runner)
		case failure.ID != "":
			outcome = l.newCheckFailure(result.runs)
		case result.objection != "":
			l.decision.Reasons = append(l.decision.Reasons, redact.String(result.objection))
			outcome = l.newNeedsReview([]string{result.objection})
		default:
			outcome, err = l.acceptMerge(ctx, merge, result)
		}
	}
	return outcome, err
}

// followTarget reloads the name of the attempt's target, and reports whether it changed.
func (l *landing) followTarget(ctx context.Context) (isChanged bool, err error) {
	target, err := branch.LoadTarget(ctx, l.Project, l.attempt.ID)
	if isChanged = err == nil && target != l.attempt.Branch; isChanged {
		l.attempt.Branch = target
		clear(l.checkResults) // another target may have other checks
	}
	return isChanged, err
}

// findEarlierAcceptance returns the outcome of a candidate that is accepted already.
func (l *landing) findEarlierAcceptance(ctx context.Context) (Outcome, error) {
	accepted, err := findAcceptance(l.Project.Ledger.Reader, l.candidate.ID)
	if err != nil || accepted.ID == "" {
		return Outcome{}, err
	}
	recorded, err := LoadProposal(l.Project, accepted)
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{Kind: AlreadyAccepted, Accepted: accepted, Summary: recorded.Summary, Findings: recorded.Findings}
	if l.UpdatesCheckout {
		if _, err := Sync(ctx, l.Project, l.attempt.Branch, l.Observer); err != nil {
			outcome.Cause = usererr.From(err)
		}
	}
	if unreplayed, err := findFailedReplay(l.Project.Ledger.Reader, accepted); err != nil || unreplayed.ID != "" {
		return newOutcome(Conflict, usererr.Conflict, "%s was accepted, but %s moved before it was delivered, and it no longer applies", unreplayed.ID.Short(), unreplayed.Branch), err
	}
	return outcome, nil
}

// enqueue replays any displaced work, which the proposal may build on, and then
// adds the candidate to the queue.
func (l *landing) enqueue(ctx context.Context) (err error) {
	if l.candidate.Kind != ledger.Replay {
		failures, err := replayDisplaced(ctx, l.Project, l.attempt.Branch, l.Observer)
		for _, failure := range failures {
			l.Observer.ReportStep("earlier work no longer applies: %s", usererr.Describe(failure))
		}
		if err != nil {
			return err
		}
	}
	if l.entry, err = queue.Enqueue(l.Project, l.attempt.Branch, l.candidate.ID); err != nil {
		return fmt.Errorf("add %s to the queue: %w", l.candidate.ID.Short(), err)
	}
	return nil
}

func (l *landing) dequeue() {
	if l.entry != nil {
		l.entry.Remove()
	}
	l.entry, l.status = nil, ledger.LandingNone
}

func (l *landing) waitInQueue(ctx context.Context, merge queueMerge) (Outcome, error) {
	l.Observer.ReportStep("queued behind %d", len(merge.ahead))
	if outcome, err := l.enterStatus(ctx, ledger.LandingQueued); outcome.Kind != "" || err != nil {
		return outcome, err
	}
	_, err := l.waitForQueueChange(ctx, merge) // the next step reports a stop
	return Outcome{}, err
}
