package supervise

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"hop/capture"
	"hop/internal/check"
	"hop/internal/git"
	"hop/internal/land"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise/session"
)

// landWorkspace performs a StartLanding. It runs in the supervisor and not in the hook,
// because harnesses kill a running hook on Esc.
func (s *supervisor) landWorkspace(ctx context.Context, effect session.StartLanding) session.LandingFinished {
	request := s.loop.State().Job.Request
	attempt, err := s.recorder.LoadAttempt()
	if err != nil {
		return session.LandingFinished{Err: err}
	}
	checkoutNotices := make(chan []string, 1)
	go func() { checkoutNotices <- s.checkout.reportChanges(ctx) }()
	var turn land.TurnProposal
	if effect.Proposal == "" {
		turn, err = land.ProposeTurn(ctx, s.recorder, effect.Declared)
	} else {
		turn.Proposal, err = land.ResolveProposal(ctx, s.project, ledger.Ref{State: effect.Proposal}, land.Manifest{})
	}
	notices := <-checkoutNotices

	var result session.LandingFinished
	switch hasProposal := turn.State.ID != ""; {
	case ctx.Err() != nil && !hasProposal:
		result.Err = usererr.New(usererr.Failed, "the landing was interrupted; nothing was landed").WithHint("hop land %s", attempt.ID.Short())
		notices = nil
	case err != nil:
		result.Err = errors.Join(err, land.RecordBlocked(ctx, s.project, attempt.Session, attempt.Prompt, err))
		if usererr.Is(err, usererr.Conflict) {
			result.Result, result.RepairPrompt = session.Repairable, land.DescribeUnproposedWork(usererr.From(err))+land.RepairNextStep
		}
	case hasProposal:
		result = s.landProposal(ctx, turn.Proposal, attempt, effect.IsProvisional)
	case turn.Hold != land.NoHold:
		result = describeHold(turn, attempt)
	default:
		result = session.LandingFinished{Result: session.NoChanges, Notices: []string{s.describeNoChanges()}, CheckoutChanges: strings.Join(notices, "; ")}
	}
	result.Notices, result.Prompt, result.IsConnected = slices.Concat(result.Notices, notices), attempt.Prompt, isConnected(request)
	return result
}

func describeHold(turn land.TurnProposal, attempt ledger.Attempt) session.LandingFinished {
	switch turn.Hold {
	case land.HoldProposed:
		return session.LandingFinished{Result: session.AlreadyProposed, Notices: []string{
			fmt.Sprintf("no new changes; %s is still %s", attempt.ID.Short(), attempt.Fields.Landing.Value),
		}}
	case land.HoldInterrupted:
		return session.LandingFinished{
			Result: session.Held, HoldReason: "it has the edits of an interrupted turn, and this turn changed no file",
			FailureDetails: "The workspace still has the uncommitted edits of a turn that the user interrupted. ",
		}
	case land.HoldInvalidHead:
		return session.LandingFinished{Result: session.InvalidHead, HoldReason: turn.HeadProblem.Message, FailureDetails: land.DescribeUnproposedWork(turn.HeadProblem)}
	}
	return session.LandingFinished{Result: session.Undeclared}
}

func (s *supervisor) describeNoChanges() string {
	attempt, _ := s.recorder.LoadAttempt() // recording the turn's end reports a failing ledger
	if head, _ := s.project.Ledger.LoadState(attempt.Head); len(head.Omitted) > 0 {
		return "nothing was landed, and the snapshot omitted " + git.FormatPaths(capture.ListOmittedPaths(head))
	}
	return "no changes in the workspace, so nothing to land"
}

func (s *supervisor) landProposal(ctx context.Context, proposal land.Proposal, attempt ledger.Attempt, isProvisional bool) session.LandingFinished {
	outcome, err := land.AcceptProposal(ctx, land.Request{
		Project: s.project, Proposal: proposal, By: ledger.ByPolicy, Observer: check.Observer{OnStep: s.reportProgress, Output: checkOutputWriter{s}}, UpdatesCheckout: true,
		IsProvisional: isProvisional,
	})
	result := session.LandingFinished{Proposal: proposal.State.ID, Accepted: outcome.Accepted, Err: errors.Join(err, outcome.Err())}
	switch {
	case outcome.Accepted.ID != "":
		if result.Result = session.Accepted; result.Err == nil {
			result.Notices = []string{outcome.DescribeAcceptance()}
		}
	case outcome.Kind == land.Verified && err == nil:
		result.Result, result.Notices = session.Verified, []string{check.DescribePasses(outcome.Findings.Evidence) + "; the work lands unless another stop hook continues the turn"}
	case outcome.Kind == land.Rejected:
		result.Notices, result.Err = []string{outcome.Cause.Message}, nil
	case outcome.Kind == land.NeedsReview && (attempt.Review || !s.recorder.Policy.Land.Auto):
		result.Notices, result.Err = []string{fmt.Sprintf("%[1]s is ready for review: `hop diff %[1]s` shows it and `hop land %[1]s` lands it", proposal.State.ID.Short())}, nil
	case outcome.IsRepairable():
		// Both texts only add detail to Err, so a failure to load them is ignored.
		result.Result = session.Repairable
		result.FailureDetails, _ = land.DescribeLastFailure(s.project, attempt.ID)
		if failed := check.FindFailure(outcome.Decision.Evidence); failed.ID != "" {
			result.CheckOutput, _ = land.LoadOutputExcerpt(s.project, failed)
		}
	}
	return result
}

// checkOutputWriter copies the redacted output of checks to the session's log and, unless an
// interactive agent is drawing on it, to the user's terminal.
type checkOutputWriter struct{ supervisor *supervisor }

func (w checkOutputWriter) Write(data []byte) (int, error) {
	s := w.supervisor
	if s.checkOutput != nil && (s.process.Load() == nil || s.loop.State().Agent.IsHeadless) {
		// The terminal may be in raw mode. A failed write must not fail the check.
		_, _ = io.WriteString(s.checkOutput, strings.ReplaceAll(redact.SanitizeText(string(data)), "\n", "\r\n"))
	}
	return s.log.Write(data)
}

// refreshWorkspace refreshes the workspace for a repair after expectedPrompt or, if
// that is "", for `hop refresh`.
func (s *supervisor) refreshWorkspace(ctx context.Context, expectedPrompt ledger.StateID) session.WorkspaceMoved {
	request := land.RefreshRequest{ExpectedPrompt: expectedPrompt}
	if expectedPrompt == "" {
		attempt, err := s.recorder.LoadAttempt()
		if err != nil {
			return session.WorkspaceMoved{Err: err}
		}
		request = land.RefreshRequest{ExpectedPrompt: attempt.Prompt, RequireIdle: true}
	}
	repairPrompt, err := land.RefreshWorkspace(ctx, s.recorder, request)
	if err != nil && expectedPrompt != "" && ctx.Err() == nil {
		err = errors.Join(err, land.RecordBlocked(ctx, s.project, s.recorder.Session.ID, expectedPrompt, err))
	}
	return session.WorkspaceMoved{RepairPrompt: repairPrompt, Err: err}
}
