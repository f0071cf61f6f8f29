package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/snapshot"
	"hop/ledger"
)

// PinLabel returns the label of the pins of an attempt's snapshots.
func PinLabel(attempt ledger.AttemptID) string { return "attempts/" + string(attempt) }

// CheckpointCause is what caused a checkpoint. Its zero value means the attempt's
// newest prompt.
type CheckpointCause struct {
	Tool    *ledger.ToolCall
	Command string
	Prompt  ledger.StateID // a subagent's prompt
}

// CheckpointResult is an attempt after a snapshot.
type CheckpointResult struct {
	Attempt ledger.Attempt
	Head    ledger.State
	Changes []git.Change // that this snapshot recorded
}

// RecordCheckpoint records the workspace if it has changed. It relies on the
// watcher, if one is running.
func (r *Recorder) RecordCheckpoint(ctx context.Context, cause CheckpointCause) (CheckpointResult, error) {
	return r.lockAndRecord(ctx, r.snapshotter.CreateSnapshot, cause)
}

// RecordFullCheckpoint is RecordCheckpoint with a full scan, for decisions that
// must not depend on the watcher.
func (r *Recorder) RecordFullCheckpoint(ctx context.Context) (CheckpointResult, error) {
	return r.lockAndRecord(ctx, r.snapshotter.CreateFullSnapshot, CheckpointCause{})
}

// HasUnrecordedChanges reports whether the workspace differs from the attempt's
// head. It records nothing.
func (r *Recorder) HasUnrecordedChanges(ctx context.Context) (hasChanges bool, err error) {
	err = r.withLock(ctx, func(cursor *attemptCursor) error {
		current, err := r.snapshotter.CreateFullSnapshot(ctx)
		hasChanges = current.Tree != cursor.head.Roots.Tree
		return err
	})
	return hasChanges, err
}

type snapshotFunc func(context.Context) (snapshot.Snapshot, error)

func (r *Recorder) lockAndRecord(ctx context.Context, createSnapshot snapshotFunc, cause CheckpointCause) (result CheckpointResult, err error) {
	err = r.withLock(ctx, func(cursor *attemptCursor) error {
		pinned, err := r.recordSnapshot(ctx, cursor, createSnapshot, cause)
		result = CheckpointResult{Attempt: cursor.Attempt, Head: cursor.head, Changes: pinned.changes}
		return err
	})
	return result, err
}

// recordSnapshot snapshots the workspace and appends a checkpoint if it changed.
func (r *Recorder) recordSnapshot(ctx context.Context, cursor *attemptCursor, createSnapshot snapshotFunc, cause CheckpointCause) (pinnedSnapshot, error) {
	pinned, err := r.createPinnedSnapshot(ctx, cursor, createSnapshot)
	if err != nil || !pinned.differsFrom(cursor.head) {
		return pinned, err
	}
	return pinned, r.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error { return cursor.appendCheckpoint(tx, pinned, cause) })
}

// pinnedSnapshot is the workspace's content, durable in Git but not yet in the ledger.
type pinnedSnapshot struct {
	tree      git.Hash
	commit    git.Hash
	changes   []git.Change // since the attempt's head
	omitted   []ledger.Omission
	unmerged  []string
	indexOnly git.IndexOnlyPaths
}

// newUnchangedSnapshot returns the snapshot of a workspace that equals head.
func newUnchangedSnapshot(head ledger.State) pinnedSnapshot {
	return pinnedSnapshot{tree: head.Roots.Tree, commit: head.Commit, omitted: head.Omitted, indexOnly: head.IndexOnly}
}

func (s pinnedSnapshot) differsFrom(head ledger.State) bool {
	return s.tree != head.Roots.Tree || !slices.Equal(s.omitted, head.Omitted) || !slices.Equal(s.indexOnly, head.IndexOnly)
}

// createPinnedSnapshot snapshots the workspace and pins any change. With an
// error, it returns the snapshot of the head.
func (r *Recorder) createPinnedSnapshot(ctx context.Context, cursor *attemptCursor, createSnapshot snapshotFunc) (pinnedSnapshot, error) {
	head := cursor.head
	if cursor.incompleteMoveError != nil {
		return newUnchangedSnapshot(head), cursor.incompleteMoveError
	}
	current, err := createSnapshot(ctx)
	if err != nil {
		return newUnchangedSnapshot(head), fmt.Errorf("snapshot %s: %w", r.Sandbox.Dir, err)
	}
	pinned := pinnedSnapshot{tree: current.Tree, commit: head.Commit, unmerged: current.Unmerged}
	for _, omission := range current.Omitted {
		pinned.omitted = append(pinned.omitted, ledger.Omission{Path: omission.Path, Reason: string(omission.Reason)})
	}
	if pinned.tree != head.Roots.Tree {
		if pinned.commit, err = r.pinTree(ctx, cursor, pinned.tree); err == nil {
			pinned.changes, err = r.snapshotter.ListChanges(ctx, head.Roots.Tree, pinned.tree)
		}
	}
	if err == nil {
		pinned.indexOnly, err = r.findIndexOnlyPaths(ctx, cursor, pinned)
	}
	if err != nil {
		return newUnchangedSnapshot(head), err
	}
	return pinned, nil
}

// pinTree makes tree durable, in a commit that keeps the attempt's head, and
// otherCommits, reachable.
func (r *Recorder) pinTree(ctx context.Context, cursor *attemptCursor, tree git.Hash, otherCommits ...git.Hash) (git.Hash, error) {
	parents := append([]git.Hash{cursor.head.Commit}, otherCommits...)
	commit, err := r.snapshotter.Pin(ctx, PinLabel(cursor.ID), tree, parents...)
	if err != nil {
		return "", fmt.Errorf("pin tree %s: %w", tree.Short(), err)
	}
	return commit, nil
}

// appendCheckpoint appends pinned to the attempt if it differs from the head.
func (c *attemptCursor) appendCheckpoint(tx *ledger.Tx, pinned pinnedSnapshot, cause CheckpointCause) error {
	if !pinned.differsFrom(c.head) {
		return nil
	}
	err := c.appendState(tx, ledger.State{
		Kind:    ledger.Checkpoint,
		Parents: []ledger.Parent{{Role: ledger.CausedBy, State: cmp.Or(cause.Prompt, c.Prompt)}},
		Roots:   ledger.Roots{Tree: pinned.tree}, Commit: pinned.commit, Omitted: pinned.omitted, IndexOnly: pinned.indexOnly, Tool: cause.Tool,
	}, redact.String(cause.Command))
	if err != nil || len(pinned.changes) == 0 {
		return err
	}
	return tx.RecordEvent(ledger.FilesChanged, c.ID, c.Head, pinned.changes)
}

// ListOmittedPaths lists the paths whose content is missing from state's tree.
func ListOmittedPaths(state ledger.State) []string {
	paths := make([]string, len(state.Omitted))
	for i, omission := range state.Omitted {
		paths[i] = omission.Path
	}
	return paths
}

// redactError returns err's message, or the zero Text for nil.
func redactError(err error) redact.Text {
	if err == nil {
		return redact.Text{}
	}
	return redact.String(err.Error())
}

// RecordCurrentState returns the state that ref stands for. For a task or an attempt
// that has a workspace, it first records that workspace.
func RecordCurrentState(ctx context.Context, p *project.Project, ref ledger.Ref) (ledger.Attempt, ledger.State, error) {
	attempt, err := p.Ledger.ResolveAttempt(ref)
	if err != nil {
		return attempt, ledger.State{}, err
	}
	if ref.State == "" {
		var recorded CheckpointResult
		r, err := OpenAttempt(p, attempt)
		if err == nil {
			defer r.Close()
			recorded, err = r.RecordFullCheckpoint(ctx)
		}
		if !errors.Is(err, ErrReclaimed) { // which can also happen during the wait for its lock
			return recorded.Attempt, recorded.Head, err
		}
	}
	state, err := p.Ledger.ResolveState(ref)
	return attempt, state, err
}
