package git

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// IsSeparateRepository reports whether the directory dir in the working tree is a repository whose
// files belong to another history: a linked worktree, a bare repository, a clone, or one with
// several commits. A repository with no remote and at most one commit is what a scaffolding tool
// leaves around new source files, and is not separate.
func (r *Repo) IsSeparateRepository(ctx context.Context, dir string) (bool, error) {
	root := filepath.Join(r.Dir, dir)
	info, err := os.Lstat(root + "/.git")
	switch {
	case err != nil:
		return r.IsBareRepository(dir), nil
	case !info.IsDir():
		return info.Mode().IsRegular() && ReadLinkedGitDir(root) != "", nil
	}
	if _, err := os.Lstat(root + "/.git/shallow"); err == nil {
		return true, nil
	}
	nested := r.AtWorktree(root, root+"/.git")
	commits, err := nested.listCommits(ctx, "--max-count=2", "--all")
	if err == nil && len(commits) < 2 {
		err = nested.runArgs(ctx, "config", "--local", "--get-regexp", `^remote\..*\.fetch$`)
	}
	if _, hasExited := errors.AsType[*Error](err); hasExited {
		return false, nil // it has no remote, or is not a valid repository
	}
	return err == nil, err
}

// IsBareRepositoryEntry reports whether name is one of the entries by which IsBareRepository
// recognizes a directory.
func IsBareRepositoryEntry(name string) bool {
	return name == "HEAD" || name == "objects" || name == "refs"
}

// IsBareRepository reports whether the directory dir in the working tree is a Git directory.
func (r *Repo) IsBareRepository(dir string) bool {
	for _, name := range []string{"HEAD", "objects", "refs"} {
		if info, err := os.Lstat(filepath.Join(r.Dir, dir, name)); err != nil || info.IsDir() == (name == "HEAD") {
			return false
		}
	}
	return true
}

// ListBareRepositoryTips lists the commits that the refs of the bare repository at dir name.
func (r *Repo) ListBareRepositoryTips(ctx context.Context, dir string) ([]Hash, error) {
	gitDir := filepath.Join(r.Dir, dir)
	return r.AtWorktree(gitDir, gitDir).listCommits(ctx, "--no-walk", "--all")
}

// SeparateRepositoryFinder finds the separate repositories among the directories that a tree lacks.
// It caches its results, and is not safe for concurrent use.
type SeparateRepositoryFinder struct {
	reader     *Reader
	tree       Hash
	isSeparate map[string]bool
}

// NewSeparateRepositoryFinder returns a finder for r's working tree, whose tracked files are tree.
func (r *Reader) NewSeparateRepositoryFinder(tree Hash) *SeparateRepositoryFinder {
	return &SeparateRepositoryFinder{r, tree, map[string]bool{"": false, ".": false}}
}

// Contains reports whether dir or one of its ancestors is a separate repository.
func (f *SeparateRepositoryFinder) Contains(ctx context.Context, dir string) (bool, error) {
	isSeparate, isCached := f.isSeparate[dir]
	if isCached {
		return isSeparate, nil
	}
	entry, err := f.reader.FindEntry(ctx, f.tree, dir)
	if err == nil && entry.Mode != ModeTree {
		if isSeparate, err = f.Contains(ctx, path.Dir(dir)); err == nil && !isSeparate {
			isSeparate, err = f.reader.repo.IsSeparateRepository(ctx, dir)
		}
	}
	if err == nil {
		f.isSeparate[dir] = isSeparate
	}
	return isSeparate, err
}

// ListNestedWorktrees maps the relative path of each linked worktree of the repository that is
// registered inside this working tree to its Git directory.
func (r *Repo) ListNestedWorktrees() map[string]string {
	gitDirs := map[string]string{}
	for _, gitDir := range globPaths(r.CommonDir, "worktrees/*") {
		dotGit, _ := readLine(filepath.Join(gitDir, "gitdir"))
		if dir, isNested := strings.CutPrefix(filepath.Dir(r.expandPath(dotGit, gitDir)), r.Dir+"/"); isNested && dotGit != "" {
			gitDirs[dir] = gitDir
		}
	}
	return gitDirs
}

// HasUnsharedWork reports whether removing this linked worktree would lose uncommitted changes, or
// commits that no ref or pin of the repository reaches.
func (r *Repo) HasUnsharedWork(ctx context.Context) (bool, error) {
	head, isDirty, err := r.ReadWorktreeStatus(ctx)
	if err != nil || isDirty || head == "" {
		return isDirty, err
	}
	commits, err := r.listCommits(ctx, "--max-count=1", string(head), "--not", "--branches", "--tags", "--remotes")
	if err == nil && len(commits) > 0 {
		commits, err = r.ListUnpinnedTips(ctx, []Hash{head})
	}
	return len(commits) > 0, err
}
