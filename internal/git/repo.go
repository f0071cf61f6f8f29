package git

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"hop/internal/usererr"
)

// The oldest version of Git that has `merge-tree --write-tree`.
const minMajorVersion, minMinorVersion = 2, 38

// Repo is one working tree of a repository. Its paths are absolute and free of
// symbolic links.
type Repo struct {
	Dir          string // the root directory of the working tree
	GitDir       string // this working tree's own Git directory
	CommonDir    string // the Git directory that all working trees share
	ObjectFormat string // "sha1" or "sha256"

	program      string
	env          []string
	sharedReader *Reader // nil unless EnableSharedReader was called
	fallback     *Repo   // nil unless EnableFallback was called
}

// Discover returns the working tree that contains dir. Git runs with
// RemoveRepositoryVariables(env).
func Discover(ctx context.Context, dir string, env []string) (*Repo, error) {
	r, err := newUnboundRepo(dir, env)
	if err != nil {
		return nil, err
	}
	out, err := r.runText(ctx, "rev-parse", "--path-format=absolute",
		"--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-object-format")
	fields := strings.Split(out, "\n")
	if err == nil && len(fields) == 4 {
		r.Dir, r.GitDir, r.CommonDir, r.ObjectFormat = fields[0], fields[1], fields[2], fields[3]
		return r, nil
	}
	if versionErr := r.CheckVersion(ctx); versionErr != nil {
		return nil, versionErr
	}
	if err == nil {
		return nil, usererr.New(usererr.Unsupported, "the path of the repository at %q contains a newline", dir).
			WithHint("rename the directory")
	}
	return nil, usererr.New(usererr.NotFound, "%s is not in a Git working tree (%w)", dir, err).
		WithHint("change to a repository, or create one with `git init` and a first commit")
}

// newUnboundRepo returns a Repo that runs Git in dir without --git-dir, so Git discovers the
// repository.
func newUnboundRepo(dir string, env []string) (*Repo, error) {
	program, err := exec.LookPath("git")
	if err != nil {
		return nil, usererr.New(usererr.NotFound, "git is not on PATH").
			WithHint("install Git %d.%d or newer", minMajorVersion, minMinorVersion)
	}
	return &Repo{Dir: dir, program: program, env: RemoveRepositoryVariables(env)}, nil
}

// AtWorktree returns a copy of r for the working tree at dir and gitDir. It does not access the
// disk.
func (r *Repo) AtWorktree(dir, gitDir string) *Repo {
	other := *r
	other.Dir, other.GitDir, other.sharedReader, other.fallback = dir, gitDir, nil, nil
	return &other
}

// CheckVersion fails if Git is older than the minimum version.
func (r *Repo) CheckVersion(ctx context.Context) error {
	out, err := r.runText(ctx, "version")
	if err != nil {
		return err
	}
	var major, minor int
	if _, err := fmt.Sscanf(out, "git version %d.%d", &major, &minor); err != nil {
		return fmt.Errorf("read Git's version from %q: %w", out, err)
	}
	if major < minMajorVersion || major == minMajorVersion && minor < minMinorVersion {
		return usererr.New(usererr.Unsupported, "%s is too old", out).
			WithHint("install Git %d.%d or newer", minMajorVersion, minMinorVersion)
	}
	return nil
}

var repositoryVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_IMPLICIT_WORK_TREE",
	"GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
}

// RemoveRepositoryVariables returns env without the variables that select a repository or change
// how pathspecs are parsed. Git sets them for its hooks and aliases.
func RemoveRepositoryVariables(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(repositoryVariables, name)
	})
}

// ReadConfig returns the effective value of key, or "" if it is not set.
func (r *Repo) ReadConfig(ctx context.Context, key string) (string, error) {
	// With hooks disabled, Git would report Hop's override as the value of core.hooksPath.
	out, err := r.runOutput(ctx, invocation{args: []string{"config", "--get", key}, enableHooks: true})
	return strings.TrimSuffix(string(out), "\n"), ignoreExitCode(err, 1)
}

// Init creates a repository in dir and commits the files in dir to the branch main with message.
func Init(ctx context.Context, dir string, env []string, message string) (*Repo, error) {
	r, err := newUnboundRepo(dir, env)
	if err != nil {
		return nil, err
	}
	if err := r.CheckVersion(ctx); err != nil {
		return nil, err
	}
	for _, args := range [][]string{{"init", "--initial-branch=main"}, {"add", "--all"}, {"commit", "--message", message}} {
		if err := r.runArgs(ctx, args...); err != nil {
			return nil, err
		}
	}
	return Discover(ctx, dir, env)
}

// WithEnv returns a copy of r that adds entries to Git's environment.
func (r *Repo) WithEnv(entries ...string) *Repo {
	other := *r
	other.env = slices.Concat(r.env, entries)
	return &other
}

// ReadPagerCommand returns the shell command of Git's pager, or "" if paging is disabled.
func (r *Repo) ReadPagerCommand(ctx context.Context) (string, error) {
	cmd := r.newCommand(ctx, invocation{args: []string{"var", "GIT_PAGER"}})
	// With --no-pager, the result is always "cat".
	cmd.Args = slices.DeleteFunc(cmd.Args, func(arg string) bool { return arg == "--no-pager" })
	out, err := cmd.Output()
	if pager := string(bytes.TrimSpace(out)); pager != "cat" {
		return pager, err
	}
	return "", err
}
