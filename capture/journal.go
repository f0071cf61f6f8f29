package capture

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/sandbox"
)

// journalPath returns the file that describes a move while its files change. Git
// deletes a file before it writes the new one, so without the journal a snapshot
// after a crash would record missing and truncated files as the agent's work.
func (r *Recorder) journalPath() string { return filepath.Join(r.Sandbox.StateDir, "relocation.json") }

func (r *Recorder) writeJournal(move *workspaceMove) error {
	data, err := json.Marshal(move, jsontext.AllowInvalidUTF8(true)) // a conflict's path may be any bytes
	if err != nil {
		return err
	}
	return renameio.WriteFile(r.journalPath(), data, 0o600, renameio.WithTempDir(r.Sandbox.StateDir))
}

// applyMove moves the files of a journalled move, commits it with record, and
// deletes the journal. It updates cursor only if the transaction commits.
func (r *Recorder) applyMove(ctx context.Context, cursor *attemptCursor, move *workspaceMove, record moveRecorder) error {
	if err := r.Sandbox.Move(ctx, sandbox.MoveRequest{From: move.PreviousTree, To: move.Merge.Tree, Head: move.anchorState.Commit, IndexOnly: move.IndexOnly}); err != nil {
		return fmt.Errorf("move the files of %s to tree %s: %w", r.Sandbox.Dir, move.Merge.Tree.Short(), err)
	}
	isSetupInput := func(change git.Change) bool { return policy.MatchGlobs(r.Policy.Workspace.SetupInputs, change.Path) }
	if move.RestoredState == "" && r.Policy.Workspace.SetupCommand != "" && slices.ContainsFunc(move.changes, isSetupInput) {
		r.isSetupStale.Store(true)
	}
	moved := *cursor
	if err := r.Project.Ledger.Write(context.WithoutCancel(ctx), func(tx *ledger.Tx) error { return record(&moved, tx, move) }); err != nil {
		return err
	}
	*cursor = moved
	_ = os.Remove(r.journalPath()) // finishInterruptedMove recognises a committed move
	return nil
}

// finishInterruptedMove completes the move in the journal, if there is one. If
// one of its files has been edited since, every file stays as it is.
func (r *Recorder) finishInterruptedMove(ctx context.Context, cursor *attemptCursor) error {
	data, err := os.ReadFile(r.journalPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// Format 1 could leave a truncated journal, before any file had moved.
	move := new(workspaceMove)
	if err == nil && json.Unmarshal(data, move) == nil && move.isUncommitted(cursor) {
		err = r.resumeMove(ctx, cursor, move)
	}
	if err != nil && !usererr.Is(err, usererr.RootBlocked) {
		return fmt.Errorf("finish moving the files of %s: %w", r.Sandbox.Dir, err)
	}
	return os.RemoveAll(r.journalPath())
}

// isUncommitted reports whether the ledger still has the attempt as it was before
// the move. The head's tree decides where it can, because an acceptance changes
// the base without the recorder's lock.
func (m *workspaceMove) isUncommitted(cursor *attemptCursor) bool {
	return m.Attempt == cursor.ID && m.PreviousTree == cursor.head.Roots.Tree && (m.PreviousTree != m.Merge.Tree || m.PreviousBase == cursor.Base)
}

func (r *Recorder) resumeMove(ctx context.Context, cursor *attemptCursor, move *workspaceMove) error {
	if err := r.loadMoveDetails(ctx, move); err != nil {
		return err
	}
	r.Sandbox.Repo.ClearDetachLocks()
	if err := r.Sandbox.Repo.RequireNoLocalChanges(ctx, git.FastForward{From: move.PreviousTree, To: move.Merge.Tree, IsResuming: true}); err != nil {
		return err
	}
	return r.applyMove(ctx, cursor, move, (*attemptCursor).recordMove)
}
