package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"hop/internal/git"
	"hop/internal/usererr"
)

// inspectForReuse inspects a locked slot that has no owner, and returns its working tree and
// whether the files are known to match s.Commit. repo is nil if the slot must be rebuilt. The error
// is errUnownedEdits if the slot may contain unrecorded changes.
func (s *slot) inspectForReuse(ctx context.Context) (repo *git.Repo, matchesCommit bool, err error) {
	if !s.Ready || !isDir(s.dir()) {
		return nil, false, nil
	}
	if repo, err = s.repairWorktree(ctx); err == nil && !s.isCheck() {
		matchesCommit, err = s.verifyUnmodified(ctx, repo)
	}
	switch {
	case err == nil:
	case s.isCheck() || ctx.Err() != nil:
		return nil, false, context.Cause(ctx)
	default:
		// If the inspection fails, assume that there are changes, so that nothing is deleted.
		return nil, false, fmt.Errorf("%s %w (%w)", s.dir(), errUnownedEdits, err)
	}
	if digest, err := s.computeConfigDigest(repo); err != nil || digest != s.ConfigDigest {
		return nil, false, err
	}
	return repo, matchesCommit, nil
}

// verifyUnmodified reports whether the slot is exactly as Recycle left it. It fails if there are
// new changes that a reset would lose, as from a terminal or editor that was left open.
func (s *slot) verifyUnmodified(ctx context.Context, repo *git.Repo) (bool, error) {
	if err := repo.RestoreHiddenHead(ctx, s.Commit); err != nil {
		return false, err
	}
	status, err := repo.ReadWorktreeChanges(ctx)
	if err != nil {
		return false, err
	}
	if status.Head != s.Commit {
		return false, errors.New("HEAD has moved")
	}
	modified := slices.DeleteFunc(status.Modified, func(name string) bool { return s.DirtyAfterCheckout[name] == readModTime(repo, name) })
	paths, err := listUnpushedSubmodules(ctx, s.pool.repo, repo)
	if paths = slices.Concat(paths, modified, excludePaths(s.provisionedPaths(), status.Untracked)); len(paths) > 0 {
		return false, errors.New(git.FormatPaths(paths))
	}
	return len(status.Missing) == 0 && !status.IsOnBranch, err
}

// readModTime returns the modification time of name in Unix nanoseconds, or -1 if it is missing.
func readModTime(repo *git.Repo, name string) int64 {
	if info := repo.StatPath(name); info != nil {
		return info.ModTime().UnixNano()
	}
	return -1
}

// switchCommit updates a reused workspace from the commit from to the slot's commit. If
// matchesCommit is true, it tries to update only the paths that differ.
func (b *Sandbox) switchCommit(ctx context.Context, from git.Hash, matchesCommit bool) error {
	// Git does not delete the files of a removed submodule.
	if !matchesCommit || b.Repo.StatPath(".gitmodules") != nil {
		return b.resetFiles(ctx)
	}
	if from != b.slot.Commit && b.Repo.AdvanceCheckout(ctx, from, b.slot.Commit) != nil {
		return b.resetFiles(ctx)
	}
	return b.Repo.SaveIndex()
}

// checkOutFiles resets the tracked files to the slot's commit.
func (b *Sandbox) checkOutFiles(ctx context.Context) error {
	warnings, err := b.Repo.Checkout(ctx, b.slot.Commit)
	if _, failed := errors.AsType[*git.Error](err); failed {
		return usererr.New(usererr.Failed, "%w", err).
			WithHint("if Git names a filter, install its program; if Git LFS cannot download, workspace.skip_lfs = true in hop.toml leaves pointers")
	}
	if err != nil {
		return err
	}
	if warnings != "" {
		b.addNote("Git warned while it wrote the workspace: %q", warnings)
	}
	return errors.Join(b.Repo.ClearOperationState(), b.Repo.SaveIndex())
}

// resetFiles resets the workspace to the slot's commit, and keeps only what workspace.keep matches.
func (b *Sandbox) resetFiles(ctx context.Context) error {
	if err := b.Repo.RestoreIndex(); err != nil {
		return err
	}
	hadSubmodules, noteCount := b.Repo.StatPath(".gitmodules") != nil, len(b.Notes)
	// The listing runs concurrently with the checkout, so it may include files that the checkout
	// adds. It is usually empty. Otherwise removeUntracked lists its paths again.
	var untracked []string
	var listing errgroup.Group
	listing.Go(func() (err error) {
		untracked, err = b.Repo.ListUntrackedPaths(ctx)
		return err
	})
	err := cmp.Or(b.checkOutFiles(ctx), listing.Wait())
	untracked = slices.DeleteFunc(untracked, b.slot.pool.keepPatterns().matches)
	switch {
	case err != nil:
	case hadSubmodules || len(b.Notes) > noteCount: // the checkout may have left files that are now untracked
		err = b.removeUntracked(ctx, b.Repo)
	case len(untracked) > 0:
		err = b.removeUntracked(ctx, b.Repo, untracked...)
	}
	b.slot.IncludedPaths = slices.DeleteFunc(b.slot.IncludedPaths, b.isMissing)
	b.pruneSetupRecord()
	return err
}

func (b *Sandbox) isMissing(name string) bool { return b.Repo.StatPath(path.Clean(name)) == nil }

// removeUntracked deletes the untracked paths of repo that workspace.keep does not match. repo is
// the workspace or a submodule. If paths is not empty, it may skip others.
func (b *Sandbox) removeUntracked(ctx context.Context, repo *git.Repo, paths ...string) error {
	untracked, err := repo.ListUntrackedPaths(ctx, paths...)
	if err != nil {
		return err
	}
	for _, name := range untracked {
		pathsToDelete, err := b.listPathsToDelete(b.slot.pool.keepPatterns(), b.workspacePath(repo, name))
		if err != nil {
			return err
		}
		for _, name := range pathsToDelete {
			if err := b.removePath(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// removePath deletes name and the ancestor directories that become empty.
func (b *Sandbox) removePath(name string) error {
	dir := filepath.Join(b.Dir, name)
	if err := removeAll(dir); err != nil {
		return err
	}
	for dir = filepath.Dir(dir); dir != b.Dir && os.Remove(dir) == nil; {
		dir = filepath.Dir(dir)
	}
	return nil
}

// workspacePath converts name from relative to repo, a submodule, to relative to the workspace.
func (b *Sandbox) workspacePath(repo *git.Repo, name string) string {
	return strings.TrimPrefix(repo.Dir+"/"+name, b.Dir+"/")
}

// listPathsToDelete returns the parts of the untracked path name that keep does not match.
func (b *Sandbox) listPathsToDelete(keep patterns, name string) ([]string, error) {
	if keep.matches(name) {
		return nil, nil
	}
	if !keep.mayMatchInside(name) {
		return []string{name}, nil
	}
	children, err := listChildren(b.Dir, name)
	if errors.Is(err, fs.ErrPermission) {
		return []string{name}, nil
	}
	var pathsToDelete []string
	for _, child := range children {
		nested, err := b.listPathsToDelete(keep, child)
		if err != nil {
			return nil, err
		}
		pathsToDelete = append(pathsToDelete, nested...)
	}
	if err == nil && slices.Equal(pathsToDelete, children) {
		return []string{name}, nil
	}
	return pathsToDelete, err
}
