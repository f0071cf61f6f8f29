package control

import (
	"cmp"
	"context"
	"io"

	"hop/internal/land"
	"hop/internal/poll"
	"hop/internal/project"
	"hop/internal/sessionlog"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise"
)

// Wait returns the attempts that ids stand for, once each one's turn has an outcome.
// onChange receives each new status on the way, and onComplete each outcome.
func Wait(ctx context.Context, p *project.Project, ids []string, caller Caller, onChange, onComplete func(ledger.Attempt)) (firstFailure error) {
	var attempts []ledger.Attempt
	for _, id := range ids {
		ref, err := p.Ledger.Resolve(id)
		if err != nil {
			return err
		}
		resolved, err := ResolveAttempts(p, ref)
		if err != nil {
			return err
		}
		attempts = append(attempts, resolved...)
	}
	for _, attempt := range attempts {
		if caller.isAgentOf(attempt) && p.WorkspaceSession == attempt.Session && attempt.Status == ledger.StatusWorking {
			return usererr.New(usererr.Usage, "the agent of %s would wait for itself", attempt.ID.Short()).WithHint("end your turn, or run `hop land`")
		}
	}
	for _, attempt := range attempts {
		var reported ledger.Attempt
		err := poll.Until(ctx, poll.Interval, func() (isComplete bool, err error) {
			attempt, isComplete, err = pollAttempt(ctx, p, attempt)
			if err == nil && !isComplete && (attempt.Status != reported.Status || attempt.Reason != reported.Reason) {
				reported = attempt
				onChange(attempt)
			}
			return isComplete, err
		})
		if err != nil {
			return err
		}
		onComplete(attempt)
		firstFailure = cmp.Or(firstFailure, describeFailure(p, attempt))
	}
	return firstFailure
}

// isDecided reports whether status changes only by a command or a prompt.
func isDecided(status ledger.Status) bool { return !status.IsOpen() && !status.IsLanding() }

// pollAttempt reloads attempt, and reports whether nothing more happens to it by itself.
func pollAttempt(ctx context.Context, p *project.Project, attempt ledger.Attempt) (_ ledger.Attempt, isComplete bool, err error) {
	// The session is read first, since its end and the final status are one transaction.
	session, err := p.Ledger.FindActiveSession(attempt)
	if err == nil {
		attempt, err = p.Ledger.LoadAttempt(attempt.ID)
	}
	switch supervisor := session.Supervisor; {
	case err != nil:
		return attempt, false, err
	case supervisor == nil && isDecided(attempt.Status):
		return attempt, true, nil
	case supervisor == nil:
		return attempt, false, land.RecoverAbandonedLandings(ctx, p)
	case !supervisor.Process.IsAlive():
		return attempt, false, Recover(ctx, p)
	case attempt.Status.IsLanding():
		return attempt, false, land.RecoverAbandonedLandings(ctx, p)
	default:
		return attempt, attempt.Prompt != "" && !attempt.Fields.Activity.Value.IsInTurn() && !supervisor.IsHeadless, nil
	}
}

// describeFailure returns nil for an attempt that landed or had nothing to land, and
// otherwise the error that says why it did not.
func describeFailure(p *project.Project, attempt ledger.Attempt) error {
	head, err := p.Ledger.LoadState(attempt.Head)
	status := attempt.Status
	if err != nil || status == ledger.StatusLanded || status == ledger.StatusUnchanged || status == ledger.StatusWaiting && head.Outcome == ledger.NoChanges {
		return err
	}
	code := attempt.Fields.CurrentLanding().Code
	if termination := attempt.Fields.CurrentTermination(); termination.Value.IsAbnormal() {
		code = termination.Code
	}
	id, hint := attempt.ID.Short(), supervise.FormatResumeHint(attempt)
	switch question, err := p.Ledger.LoadQuestion(attempt); {
	case err != nil:
		return err
	case !question.IsZero():
		return usererr.New(usererr.NeedsApproval, "%s waits for an answer: %s", id, question).WithHint("hop prompt %s TEXT", id)
	case status == ledger.StatusWaiting && head.Outcome == ledger.Unfinished:
		code, hint = usererr.NeedsApproval, "`hop prompt "+id+" TEXT` continues it, and `hop land "+id+"` lands it as it is"
	case head.Outcome == ledger.InvalidHead && !status.IsFinished():
		code, hint = usererr.NeedsApproval, "`hop prompt "+id+" TEXT` continues it"
	case status == ledger.StatusNeedsReview:
		code, hint = usererr.NeedsApproval, "see it with `hop diff "+id+"`, then run `hop land "+id+"`"
	case code == usererr.Conflict || code == usererr.CheckFailed:
		hint = "hop refresh " + id
	case status == ledger.StatusBlocked:
		hint = "fix that error, then run `hop land " + id + "`"
	}
	message := id + ": " + string(status)
	if !attempt.Reason.IsZero() {
		message += ": " + attempt.Reason.String()
	}
	return usererr.New(cmp.Or(code, usererr.Failed), "%s", message).WithHint("%s", hint)
}

// ReadLog writes the log of attempt's session to output and, with follow, continues
// until Wait would return.
func ReadLog(ctx context.Context, p *project.Project, attempt ledger.Attempt, follow bool, output io.Writer) error {
	session, err := RequireSession(p, attempt)
	if err != nil {
		return err
	}
	return sessionlog.Read(ctx, p, session.ID, func() bool {
		if !follow {
			return false
		}
		_, isComplete, err := pollAttempt(ctx, p, attempt)
		return !isComplete && err == nil
	}, output)
}
