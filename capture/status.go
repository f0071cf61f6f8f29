package capture

import (
	"cmp"
	"context"

	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// ActivityChange is a new value for an attempt's activity.
type ActivityChange struct {
	Activity ledger.Activity
	Reason   string
	// Supersedes makes an idle activity supersede the attempt's landing status
	// and termination, as an activity in a turn always does.
	Supersedes bool
}

// RecordActivity is the only writer of an attempt's activity.
func RecordActivity(tx *ledger.Tx, attempt ledger.AttemptID, change ActivityChange) error {
	return tx.SetActivity(attempt, ledger.StatusField[ledger.Activity]{Value: change.Activity, Reason: redact.String(change.Reason)}, change.Supersedes)
}

// RecordTermination is the only writer of an attempt's termination.
func RecordTermination(tx *ledger.Tx, attempt ledger.AttemptID, result TurnResult) error {
	return tx.SetTermination(attempt, ledger.StatusField[ledger.Termination]{Value: result.Termination, Reason: redact.String(result.Reason), Code: result.Code})
}

// SetActivity records the activity of the session's attempt. It waits for any
// workspace move, so the files are stable by the time that the agent continues.
func (r *Recorder) SetActivity(ctx context.Context, change ActivityChange) error {
	return r.withLock(ctx, func(cursor *attemptCursor) error {
		if change.Activity == ledger.ActivityRunning && cursor.Status == ledger.StatusWorking {
			return nil
		}
		return r.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error { return RecordActivity(tx, cursor.ID, change) })
	})
}

// TurnResult is how a turn or a session ended, other than with a proposal.
type TurnResult struct {
	Outcome     ledger.Outcome // if set, a checkpoint with this outcome ends the turn
	Termination ledger.Termination
	Reason      string
	Question    string       // with the outcome ledger.Question
	Code        usererr.Code // of the error that caused an abnormal Termination
	// KeepsActivity leaves the activity to a later EndSession. Otherwise it becomes idle.
	KeepsActivity bool
}

// NewFailure returns the result of an attempt that failed with cause.
func NewFailure(cause error) TurnResult {
	return TurnResult{Termination: ledger.TerminationFailed, Reason: cause.Error()}
}

// NewCancellation returns the result of an attempt that was cancelled.
func NewCancellation(reason string) TurnResult {
	return TurnResult{Termination: ledger.TerminationCancelled, Reason: reason}
}

// stateKind returns the kind of state that records the result, or "" for none.
func (t TurnResult) stateKind() ledger.Kind {
	switch {
	case t.Termination == ledger.TerminationCancelled:
		return ledger.Cancelled
	case t.Termination.IsAbnormal():
		return ledger.Failed
	case t.Outcome != "":
		return ledger.Checkpoint
	}
	return ""
}

// followsScan reports whether a full scan of the workspace has just found the result.
func (t TurnResult) followsScan() bool { return t.Outcome != "" && t.Outcome != ledger.Interrupted }

// EndTurn records result in one transaction. A result that has a state is
// preceded by a checkpoint; if that snapshot fails, the state says so.
func (r *Recorder) EndTurn(ctx context.Context, result TurnResult) error {
	return r.recordEnd(ctx, result, func(*ledger.Tx) error { return nil })
}

// EndSession is EndTurn, and records in the same transaction that the session
// has no supervisor.
func (r *Recorder) EndSession(ctx context.Context, result TurnResult) error {
	return r.recordEnd(ctx, result, func(tx *ledger.Tx) error { return clearSupervisor(tx, r.Session) })
}

func (r *Recorder) recordEnd(ctx context.Context, result TurnResult, recordMore func(*ledger.Tx) error) error {
	return r.withLock(ctx, func(cursor *attemptCursor) error {
		pinned, snapshotErr := newUnchangedSnapshot(cursor.head), error(nil)
		if result.followsScan() {
			pinned, snapshotErr = r.createPinnedSnapshot(ctx, cursor, r.snapshotter.CreateSnapshot)
		} else if result.stateKind() != "" {
			pinned, snapshotErr = r.createPinnedSnapshot(ctx, cursor, r.snapshotter.CreateFullSnapshot)
		}
		return r.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
			if err := cursor.appendEnd(tx, pinned, snapshotErr, result); err != nil {
				return err
			}
			return recordMore(tx)
		})
	})
}

// EndWithoutWorkspace is EndSession for an attempt whose workspace cannot be
// opened because of cause. session is the zero Session if it has none.
func EndWithoutWorkspace(ctx context.Context, l *ledger.Ledger, session ledger.Session, attempt ledger.Attempt, result TurnResult, cause error) error {
	return l.Write(ctx, func(tx *ledger.Tx) error {
		head, err := tx.LoadState(attempt.Head)
		if err != nil {
			return err
		}
		cursor := &attemptCursor{Attempt: attempt, head: head}
		if err := cursor.appendEnd(tx, newUnchangedSnapshot(head), cause, result); err != nil {
			return err
		}
		return clearSupervisor(tx, session)
	})
}

func clearSupervisor(tx *ledger.Tx, session ledger.Session) error {
	if session.ID == "" {
		return nil
	}
	return tx.SetUnsupervised(session.ID, session.ExcludedProcesses)
}

func (c *attemptCursor) appendEnd(tx *ledger.Tx, pinned pinnedSnapshot, snapshotErr error, result TurnResult) error {
	// A landing in mid-turn does not cover the edits that followed it.
	idle := ActivityChange{Activity: ledger.ActivityIdle, Reason: result.Reason, Supersedes: pinned.tree != c.head.Roots.Tree}
	if kind := result.stateKind(); kind != "" {
		if err := c.appendCheckpoint(tx, pinned, CheckpointCause{}); err != nil {
			return err
		}
		err := c.appendState(tx, ledger.State{
			Kind: kind, Outcome: result.Outcome, Omitted: pinned.omitted, SnapshotError: redactError(snapshotErr),
			Parents: []ledger.Parent{{Role: ledger.CausedBy, State: c.Prompt}},
		}, redact.String(cmp.Or(result.Question, result.Reason)))
		if err != nil {
			return err
		}
	}
	// Nor does a proposal await a decision once the agent has changed or reverted it.
	if result.followsScan() {
		facts, err := tx.LoadGraphFacts(c.Attempt)
		if err != nil {
			return err
		}
		idle.Supersedes = idle.Supersedes || facts.HasChanges || c.Status != ledger.StatusLanded
	}
	if result.KeepsActivity {
		idle.Activity = c.Fields.Activity.Value
	}
	if idle.Supersedes || idle.Activity != c.Fields.Activity.Value {
		if err := RecordActivity(tx, c.ID, idle); err != nil {
			return err
		}
	}
	if result.Termination == ledger.TerminationNone {
		return nil
	}
	return RecordTermination(tx, c.ID, result)
}
