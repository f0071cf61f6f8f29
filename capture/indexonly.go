package capture

import (
	"cmp"
	"context"
	"slices"

	"hop/internal/git"
	"hop/ledger"
)

// findIndexOnlyPaths returns the files of the attempt's base that pinned lacks although they are on
// disk, because the agent untracked them and did not delete them.
func (r *Recorder) findIndexOnlyPaths(ctx context.Context, cursor *attemptCursor, pinned pinnedSnapshot) (git.IndexOnlyPaths, error) {
	isUntracking := func(change git.Change) bool {
		return (change.Kind == git.Deleted || change.Kind == git.Renamed) && r.Sandbox.Repo.HasFile(cmp.Or(change.From, change.Path))
	}
	if len(cursor.head.IndexOnly) == 0 && !slices.ContainsFunc(pinned.changes, isUntracking) {
		return nil, nil
	}
	base, err := r.Project.Ledger.LoadState(cursor.Base)
	if err != nil {
		return nil, err
	}
	if pinned.tree == base.Roots.Tree && len(pinned.changes) == 0 {
		return cursor.head.IndexOnly, nil // its acceptance is no reason for another checkpoint
	}
	paths, err := r.snapshotter.FindIndexOnlyPaths(ctx, base.Roots.Tree, pinned.tree)
	if err != nil {
		return nil, err
	}
	// An attempt that finishes an undo tracks the files of its revert again.
	start, err := r.Project.Ledger.LoadState(cursor.Start)
	if start.Kind == ledger.Revert {
		paths = slices.Concat(start.IndexOnly, paths)
	}
	return paths, err
}
