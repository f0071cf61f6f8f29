package supervise

import (
	"cmp"
	"context"
	"errors"
	"time"

	"hop/capture"
	"hop/internal/git"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise/session"
)

// finishedRetention is how long the workspace of a landed attempt stays when Hop
// cannot tell whether its agent is still using it.
const finishedRetention = time.Hour

// SessionResult is how a supervised session ended.
type SessionResult struct {
	Attempt    ledger.Attempt
	ExitStatus int   // the agent's, as a shell reports it
	LandingErr error // why the last turn did not land, or nil
}

// FormatResumeHint says how to continue an attempt that did not land.
func FormatResumeHint(attempt ledger.Attempt) string {
	return "its work is recorded: `hop resume " + attempt.ID.Short() + "` continues it, and `hop land " + attempt.ID.Short() + "` lands it as it is"
}

// finishSession records the termination of a stopped session, and releases what it
// no longer needs.
func (s *supervisor) finishSession(ctx context.Context, state session.State) (SessionResult, error) {
	r := s.recorder
	_, snapshotErr := r.RecordFullCheckpoint(ctx)
	before, err := r.LoadAttempt()
	if err != nil {
		return SessionResult{}, cmp.Or(state.Agent.Err, err)
	}
	termination := state.ChooseTermination(before, snapshotErr)
	if err = r.EndSession(ctx, termination); errors.Is(err, capture.ErrReclaimed) {
		err = capture.EndWithoutWorkspace(ctx, s.project.Ledger, r.Session, before, termination, err)
	}
	attempt, loadErr := r.LoadAttempt()
	switch id, hint := attempt.ID.Short(), FormatResumeHint(attempt); {
	case !before.Status.IsOpen() || state.Agent.Err != nil || state.IsAborted():
	case attempt.Status == ledger.StatusFailed && state.Agent.Exit.Status() != 0:
		s.notifyUser(id + " failed: " + attempt.Reason.String() + "; " + hint)
	case attempt.Status == ledger.StatusNeedsReview && state.Turn.Err == nil:
		s.notifyUser(id + " was not landed, because " + attempt.Reason.String() + "; " + hint)
	}
	if err = errors.Join(err, snapshotErr, loadErr); err == nil {
		s.releaseWorkspace(ctx, attempt)
		s.collectGarbage(ctx)
	}
	result := SessionResult{Attempt: attempt, ExitStatus: state.Agent.Exit.Status(), LandingErr: state.Turn.Err}
	if fields := before.Fields; before.Status == ledger.StatusLanded && !fields.Activity.Value.IsInTurn() && fields.Landing.Seq > fields.Activity.Seq {
		result.LandingErr = nil // `hop land` has since landed what the turn could not
	}
	if state.IsAborted() {
		result.LandingErr = usererr.New(usererr.Failed, "%s ended: %s", attempt.ID.Short(), state.StopCause.Reason).WithHint("%s", FormatResumeHint(attempt))
	}
	return result, cmp.Or(state.Agent.Err, err)
}

// releaseWorkspace returns the sandbox to the pool if nothing in it waits to land.
func (s *supervisor) releaseWorkspace(ctx context.Context, attempt ledger.Attempt) {
	switch facts, err := s.project.Ledger.LoadGraphFacts(attempt); {
	case err != nil || !attempt.Status.IsFinished():
	case !facts.HasChanges:
		if deletedPaths, err := s.recorder.ReclaimSandbox(ctx); err != nil {
			s.notifyUser(err.Error())
		} else if len(deletedPaths) > 0 {
			s.notifyUser("ignored files were deleted with the workspace: " + git.FormatPaths(deletedPaths))
		}
	case attempt.Status == ledger.StatusLanded:
		s.notifyUser("files changed after the landing; `hop land " + attempt.ID.Short() + "` lands them")
	}
}

// collectGarbage reclaims expired workspaces and records. `hop gc` reports what fails here.
func (s *supervisor) collectGarbage(ctx context.Context) {
	_, _ = capture.Sweep{FinishedRetention: finishedRetention}.Run(ctx, s.project)
	_, _ = s.project.Pool(s.recorder.Policy).Trim(ctx, false)
	// Retention follows the current policy, not the one at launch.
	if approvedPolicy, err := s.project.LoadApprovedPolicy(); err == nil {
		if expired, err := s.project.SelectExpiredRecords(approvedPolicy); err == nil {
			_ = s.project.EraseExpiredRecords(ctx, expired)
		}
	}
}
