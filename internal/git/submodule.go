package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// Submodule is a gitlink in the index: a path and a commit of another repository.
type Submodule struct {
	Path   string
	Commit Hash
}

// ListSubmodules lists the submodules in the index, except those that a sparse checkout excludes.
func (r *Repo) ListSubmodules(ctx context.Context) (submodules []Submodule, err error) {
	err = Index{repo: r, config: checkoutConfig}.VisitEntries(ctx, func(e IndexEntry) {
		if e.Mode == ModeSubmodule && e.Stage == 0 && !e.SkipWorktree {
			submodules = append(submodules, Submodule{Path: e.Path, Commit: e.Hash})
		}
	})
	return submodules, err
}

// OpenNestedRepo returns the repository whose root directory is path in r's working tree, or nil if
// that directory has no .git.
func (r *Repo) OpenNestedRepo(ctx context.Context, path string) (*Repo, error) {
	dir := filepath.Join(r.Dir, path)
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return nil, nil
	}
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err != nil {
		return nil, nil
	}
	// Without the ceiling directory, Git would discover r if the nested .git is corrupt.
	return Discover(ctx, dir, r.WithEnv("GIT_CEILING_DIRECTORIES="+filepath.Dir(dir)).env)
}

// CloneShared clones source into the empty directory path, without a checkout. The clone uses the
// objects of source as an alternate, and has the same origin URL.
func (r *Repo) CloneShared(ctx context.Context, source *Repo, path string) (*Repo, error) {
	dir := filepath.Join(r.Dir, path)
	unbound := r.AtWorktree(r.Dir, "")
	if err := unbound.run(ctx, invocation{
		args:   []string{"clone", "--quiet", "--shared", "--no-checkout", "--no-reject-shallow", "--origin=origin", "--", source.CommonDir, dir},
		config: []string{"protocol.file.allow=always", noSyncConfig},
	}); err != nil {
		return nil, err
	}
	clone := r.AtWorktree(dir, filepath.Join(dir, ".git"))
	clone.CommonDir, clone.ObjectFormat = clone.GitDir, source.ObjectFormat
	origin, err := source.ReadConfig(ctx, "remote.origin.url")
	if err == nil && origin != "" {
		err = clone.runArgs(ctx, "config", "--", "remote.origin.url", origin)
	}
	return clone, err
}

// SetAlternate makes the current object directory of source the only alternate of r.
func (r *Repo) SetAlternate(source *Repo) error {
	return writeLine(filepath.Join(r.CommonDir, "objects", "info", "alternates"), filepath.Join(source.CommonDir, "objects"))
}

// ListUnpushedCommits lists the commits that are reachable from HEAD, a branch or the stash, and
// not from a remote-tracking branch. The boundary commits of a shallow clone came from its remote.
func (r *Repo) ListUnpushedCommits(ctx context.Context) ([]Hash, error) {
	shallow, err := readLine(filepath.Join(r.CommonDir, "shallow"))
	if err != nil {
		return nil, err
	}
	return r.listCommits(ctx, append([]string{"--ignore-missing", "HEAD", "--branches", "refs/stash", "--not", "--remotes"}, strings.Fields(shallow)...)...)
}

// ListDeclaredSubmodules lists the paths in the working tree's .gitmodules file.
func (r *Repo) ListDeclaredSubmodules(ctx context.Context) ([]string, error) {
	if _, err := os.Lstat(r.Dir + "/.gitmodules"); errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	records, err := r.runRecords(ctx, invocation{args: []string{"config", "-z", "--file", ".gitmodules", "--list"}})
	var paths []string
	for _, record := range records {
		if key, path, _ := strings.Cut(record, "\n"); strings.HasPrefix(key, "submodule.") && strings.HasSuffix(key, ".path") {
			paths = append(paths, path)
		}
	}
	return paths, err
}
