package capture

import (
	"context"
	"errors"

	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// ReclaimSandbox records the workspace, returns the sandbox to the pool, and lists
// the ignored files that this deleted. It fails, changing nothing, if the workspace
// has any other unrecorded file. The caller has locked the sandbox, and only the
// session's excluded processes may still use it.
func (r *Recorder) ReclaimSandbox(ctx context.Context) (deletedPaths []string, err error) {
	err = r.withLock(ctx, func(cursor *attemptCursor) error {
		if _, err := r.recordSnapshot(ctx, cursor, r.snapshotter.CreateFullSnapshot, CheckpointCause{}); err != nil {
			return err
		}
		if err := r.validateNoOmissions(cursor.head); err != nil {
			return err
		}
		if deletedPaths, err = r.Sandbox.ListDisposablePaths(ctx); err != nil {
			return err
		}
		if err := r.saveGitHistoryForReclaim(ctx, cursor); err != nil {
			return err
		}
		r.snapshotter.Close()
		if err := r.Sandbox.Recycle(ctx, r.Session.ExcludedProcesses); err != nil {
			return err
		}
		return r.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
			facts, err := tx.LoadGraphFacts(cursor.Attempt)
			if err == nil && cursor.Status == ledger.StatusLanded && facts.HasChanges {
				err = tx.RecordReclaimedEdits(cursor.ID)
			}
			return errors.Join(err, tx.SetReclaimed(r.Session.ID))
		})
	})
	return deletedPaths, err
}

func (r *Recorder) validateNoOmissions(head ledger.State) error {
	if len(head.Omitted) == 0 {
		return nil
	}
	return usererr.New(usererr.OverLimit, "%s is kept, because no state holds %s", r.Sandbox.Dir, git.FormatPaths(ListOmittedPaths(head))).
		WithHint("move or delete them, then run `hop gc`")
}

// Reopen returns a session's recorder, with the sandbox locked. It recreates a
// reclaimed sandbox from the last state, at its old path unless another session
// has that path now.
func Reopen(ctx context.Context, p *project.Project, id ledger.SessionID) (*Recorder, error) {
	unlock, err := p.LockTransient(ctx, "reopen-"+string(id))
	if err != nil {
		return nil, err
	}
	defer unlock()
	session, err := p.Ledger.LoadSession(id)
	if err != nil {
		return nil, err
	}
	r, err := Open(p, session)
	if errors.Is(err, ErrReclaimed) {
		return reacquireSandbox(ctx, p, session)
	} else if err != nil {
		return nil, err
	}
	if err := r.Sandbox.Lock(); err != nil {
		return nil, err
	}
	return r, nil
}

func reacquireSandbox(ctx context.Context, p *project.Project, session ledger.Session) (*Recorder, error) {
	attempt, err := p.Ledger.LoadCurrentAttempt(session.ID)
	if err != nil {
		return nil, err
	}
	approvedPolicy, err := RequireFollowUpPolicy(ctx, p, attempt)
	if err != nil {
		return nil, err
	}
	acquired, err := acquireSandbox(ctx, p, approvedPolicy, attempt, session.Slot)
	if err != nil {
		return nil, err
	}
	if acquired.Dir != session.Workspace {
		acquired.Notes = append(acquired.Notes, "another session has "+session.Workspace+" now, so this one continues in "+acquired.Dir)
	}
	session.Slot, session.Workspace, session.Reclaimed = acquired.Name, acquired.Dir, false
	if err := p.Ledger.Write(ctx, func(tx *ledger.Tx) error { return tx.SetSlot(session.ID, acquired.Name, acquired.Dir) }); err != nil {
		return nil, errors.Join(err, acquired.Recycle(context.WithoutCancel(ctx), nil))
	}
	return newRecorder(p, session, acquired, approvedPolicy), nil
}
