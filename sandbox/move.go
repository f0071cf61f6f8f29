package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"hop/internal/git"
)

// MoveRequest describes an update of a workspace that is in use.
type MoveRequest struct {
	From git.Hash // the tree of the current files, including untracked ones
	To   git.Hash // the tree of the files after the move
	Head git.Hash // the commit for HEAD and the index
	// IndexOnly selects the files that stay on disk, untracked, if To lacks them.
	IndexOnly git.IndexOnlyPaths
}

// Move rewrites the paths that differ between move.From and move.To, detaches HEAD and resets the
// index at move.Head, and ends any merge or rebase. It updates no branch. Like `git checkout`, it
// overwrites ignored files. It can be repeated after a crash.
func (b *Sandbox) Move(ctx context.Context, move MoveRequest) error {
	changes, err := b.Repo.ListChanges(ctx, move.From, move.To)
	if err != nil {
		return err
	}
	for _, change := range changes {
		if err := b.clearDirectory(ctx, change); err != nil {
			return fmt.Errorf("clear the directory %q: %w", change.Path, err)
		}
	}
	isIndexOnly := move.IndexOnly.NewMatcher()
	writes := slices.DeleteFunc(slices.Clone(changes), func(change git.Change) bool { return change.Kind == git.Deleted && isIndexOnly(change.Path) })
	if err := b.Repo.WriteChanges(ctx, writes); err != nil {
		return err
	}
	if err := b.Repo.DetachHead(ctx, move.Head); err != nil {
		return err
	}
	if err := b.Repo.ClearHeadMoves(ctx); err != nil {
		return err
	}
	if err := b.Repo.UpdateSparseIndex(ctx, move.Head, move.To, changes); err != nil {
		return err
	}
	if err := b.restoreTracking(ctx, move, changes); err != nil {
		return err
	}
	for _, change := range changes {
		if change.New.Mode == git.ModeSubmodule {
			if err := b.updateSubmodule(ctx, change); err != nil {
				return fmt.Errorf("update submodule %q: %w", change.Path, err)
			}
		}
	}
	b.slot.Commit = move.Head
	return b.slot.save()
}

// clearDirectory removes a submodule that change deletes, or the ignored files in a directory that
// change replaces with a file.
func (b *Sandbox) clearDirectory(ctx context.Context, change git.Change) error {
	info := b.Repo.StatPath(change.Path)
	switch {
	case info == nil || !info.IsDir() || change.New.Mode == git.ModeSubmodule:
		return nil
	case change.Old.Mode == git.ModeSubmodule:
		return b.updateSubmodule(ctx, change)
	case change.Kind == git.Deleted:
		return nil
	}
	ignored, err := b.Repo.ListIgnoredPaths(ctx)
	if err != nil {
		return err
	}
	for _, name := range ignored {
		if isWithin(change.Path, name) {
			if err := removeAll(filepath.Join(b.Dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}
