package sandbox

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"hop/internal/git"
)

// listNestedRepositories lists the directories of the untracked repositories that an agent may have
// created, including the separate repositories among the ignored paths that Recycle deletes.
func (b *Sandbox) listNestedRepositories(ctx context.Context) ([]string, error) {
	added, err := b.Repo.ListUnignoredPaths(ctx)
	if err != nil {
		return nil, err
	}
	disposable, err := b.ListDisposablePaths(ctx)
	if err != nil {
		return nil, err
	}
	dirs := slices.Collect(maps.Keys(b.Repo.ListNestedWorktrees()))
	for _, name := range excludePaths(b.ProvisionedPaths, added) {
		if strings.HasSuffix(name, "/") {
			dirs, disposable = append(dirs, path.Clean(name)), append(disposable, name)
		} else if path.Base(name) == "HEAD" && b.Repo.IsBareRepository(path.Dir(name)) {
			dirs = append(dirs, path.Dir(name))
		}
	}
	for _, name := range disposable {
		found, err := b.findSeparateRepositories(ctx, name)
		if err != nil {
			return nil, err
		}
		dirs = append(dirs, found...)
	}
	return dirs, nil
}

// findSeparateRepositories lists the separate repositories with a working tree at and under name.
func (b *Sandbox) findSeparateRepositories(ctx context.Context, name string) (dirs []string, err error) {
	err = filepath.WalkDir(filepath.Join(b.Dir, name), func(file string, entry fs.DirEntry, readErr error) error {
		if readErr != nil || entry.Name() != ".git" {
			return context.Cause(ctx) // an unreadable directory is no repository that Git could use
		}
		dir := strings.TrimPrefix(filepath.Dir(file), b.Dir+"/")
		isSeparate, err := b.Repo.IsSeparateRepository(ctx, dir)
		if isSeparate {
			dirs = append(dirs, dir)
		}
		if err == nil && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
	return dirs, err
}

// unregisterNestedWorktrees removes the repository's linked worktrees inside the workspace, which
// have no unshared work. Git would otherwise keep their branches checked out.
func (b *Sandbox) unregisterNestedWorktrees() {
	for dir, gitDir := range b.Repo.ListNestedWorktrees() {
		// After a failure, `git worktree prune` removes the record.
		if b.Repo.StatPath(dir) == nil || b.removePath(dir) == nil {
			_ = b.slot.pool.withWorktreesLock(func() error { return removeAll(gitDir) })
		}
	}
}

// ListNestedRepositoryWrites lists the files that changes create at or inside a separate
// repository, whose own files are not in the workspace's tree from.
func (b *Sandbox) ListNestedRepositoryWrites(ctx context.Context, from git.Hash, changes []git.Change) (paths []string, err error) {
	reader := b.Repo.NewReader()
	defer reader.Stop()
	repositories := reader.NewSeparateRepositoryFinder(from)
	var submodules []string // Move updates these, unless they have unpushed work
	for _, change := range changes {
		if change.Old.Mode == git.ModeSubmodule || change.New.Mode == git.ModeSubmodule {
			submodules = append(submodules, change.Path)
		}
	}
	for _, change := range changes {
		if change.Kind != git.Created || slices.ContainsFunc(submodules, func(dir string) bool { return isWithin(dir, change.Path) }) {
			continue
		}
		isSeparate, err := repositories.Contains(ctx, change.Path)
		if err != nil {
			return nil, err
		}
		if isSeparate {
			paths = append(paths, change.Path)
		}
	}
	return paths, nil
}
