package control

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"hop/capture"
	"hop/internal/branch"
	"hop/internal/land"
	"hop/internal/proc"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/sandbox"
	"hop/supervise"
)

const (
	// stopTimeout is how long, past the grace period, a supervisor has to finish. It
	// may be suspended.
	stopTimeout = 10 * time.Second
	// orphanGracePeriod is short because the command that recovers is kept waiting.
	orphanGracePeriod = time.Second
)

// Stop terminates attempt's processes and any landing, records the work so far, and
// returns the attempt as it then is.
func Stop(ctx context.Context, p *project.Project, attempt ledger.Attempt, request supervise.StopRequest) (ledger.Attempt, error) {
	id, previous := attempt.ID.Short(), attempt.Fields.Landing
	if isStopped, err := stopAttempt(ctx, p, attempt, request); err != nil {
		return attempt, err
	} else if !isStopped {
		return attempt, usererr.New(usererr.Failed, "%s has ended already (%s), and nothing of it is running", id, attempt.Status).
			WithHint("`hop show %s` shows its result", attempt.Task.Short())
	}
	attempt, err := p.Ledger.LoadAttempt(attempt.ID)
	if landing := attempt.Fields.Landing; err == nil && landing.Value == ledger.LandingLanded && landing.Seq != previous.Seq {
		err = usererr.New(usererr.Failed, "%s is stopped, but its work landed before that", id).WithHint("revert it with `hop undo %s`", attempt.Task.Short())
	}
	return attempt, err
}

// stopAttempt is Stop, and reports whether there was anything to stop.
func stopAttempt(ctx context.Context, p *project.Project, attempt ledger.Attempt, request supervise.StopRequest) (isStopped bool, err error) {
	session, err := p.Ledger.FindActiveSession(attempt)
	if err != nil || session.Supervisor == nil && attempt.Status.IsFinished() {
		return false, err
	}
	if session.ID == "" {
		return true, capture.EndWithoutWorkspace(ctx, p.Ledger, session, attempt, request.Cause(), nil)
	}
	approvedPolicy, err := p.LoadTargetPolicy(attempt.Branch)
	if err != nil {
		return false, err
	}
	gracePeriod := approvedPolicy.Processes.GracePeriod.Duration()
	if request.Force {
		gracePeriod = 0
	}
	if supervisor := session.Supervisor; supervisor != nil {
		callCtx, cancel := context.WithTimeout(ctx, gracePeriod+stopTimeout)
		defer cancel()
		if _, err := callSupervisor(callCtx, supervisor, supervise.Request{Stop: &request}); err == nil {
			return true, nil
		}
		// A supervisor that has closed its socket is recording its end.
		if waitForExit(callCtx, supervisor.Process) != nil && ctx.Err() == nil {
			_ = supervisor.Process.Signal(syscall.SIGKILL) // it may just have exited
		}
		if err := waitForExit(ctx, supervisor.Process); err != nil {
			return false, err
		}
	}
	return true, recoverSession(ctx, p, session.ID, gracePeriod, request.Cause())
}

// Recover cleans up after dead Hop processes: it terminates their orphans, records
// their files, marks their attempts lost and finishes their landings. It also follows
// renamed branches. With nothing to do, it costs three queries.
func Recover(ctx context.Context, p *project.Project) error {
	sessions, err := p.Ledger.ListSessionsWithSandbox()
	if err != nil {
		return err
	}
	for _, session := range sessions {
		if session.Supervisor == nil || session.Supervisor.Process.IsAlive() {
			continue
		}
		lost := capture.TurnResult{Termination: ledger.TerminationLost, Reason: "its supervisor died"}
		if sessionErr := recoverSession(ctx, p, session.ID, orphanGracePeriod, lost); sessionErr != nil {
			err = errors.Join(err, fmt.Errorf("recover %s: %w", session.Workspace, sessionErr))
		}
	}
	_, renameErr := p.FollowRenames(ctx)
	return errors.Join(err, renameErr, branch.FinishInterruptedLandings(ctx, p), land.RecoverAbandonedLandings(ctx, p))
}

// recoverSession ends a session that has no supervisor to do so. Its attempt gets
// result, unless it has a status that outranks that.
func recoverSession(ctx context.Context, p *project.Project, id ledger.SessionID, gracePeriod time.Duration, result capture.TurnResult) error {
	unlock, err := p.Lock(ctx, "bury")
	if err != nil {
		return err
	}
	defer unlock()
	session, err := p.Ledger.LoadSession(id)
	isLoss := result.Termination == ledger.TerminationLost
	if err != nil || isLoss && session.Supervisor == nil { // another process has recovered it
		return err
	}
	r, openErr := capture.Open(p, session)
	if openErr == nil {
		defer r.Close()
		// The sandbox's lock decides, because a supervisor in another pid namespace looks dead.
		if err := r.Sandbox.Lock(); errors.Is(err, sandbox.ErrWorkspaceBusy) {
			return nil
		} else if err != nil {
			return err
		}
	}
	if session.Supervisor != nil && session.Supervisor.Tree != nil {
		excluded, err := proc.FindTree(*session.Supervisor.Tree).Terminate(ctx, gracePeriod)
		if err != nil {
			return err
		}
		for _, process := range excluded {
			session.ExcludedProcesses = append(session.ExcludedProcesses, process.ID)
		}
	}
	attempt, err := p.Ledger.LoadCurrentAttempt(id)
	if err != nil {
		return err
	}
	if attempt.Status.IsFinished() || isLoss && isDecided(attempt.Status) {
		if result = (capture.TurnResult{}); openErr == nil {
			_, _ = r.RecordFullCheckpoint(ctx) // the workspace stays until a snapshot succeeds
		}
	}
	if openErr != nil {
		return capture.EndWithoutWorkspace(ctx, p.Ledger, session, attempt, result, openErr)
	}
	r.Session = session
	return r.EndSession(ctx, result)
}
