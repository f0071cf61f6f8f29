// Package gittest creates temporary repositories that ignore the machine's Git
// configuration.
package gittest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"hop/internal/git"
)

// Repo is a repository on the branch main, with a private home directory.
type Repo struct {
	*git.Repo
	Home string
	Env  []string

	t testing.TB
}

// New creates a repository whose first commit contains files, keyed by path. initArgs are
// passed to `git init`.
func New(t testing.TB, files map[string]string, initArgs ...string) *Repo {
	t.Helper()
	tempDir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	program, err := exec.LookPath("git")
	if err != nil {
		t.Fatal(err)
	}
	r := &Repo{Repo: &git.Repo{Dir: tempDir}, Home: filepath.Join(tempDir, "home"), t: t}
	r.Env = []string{"HOME=" + r.Home, "PATH=" + filepath.Dir(program) + ":/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1", "LC_ALL=C"}
	r.WriteFile("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n")
	r.RunGit(append([]string{"init", "--quiet", "project"}, initArgs...)...)
	if r.Repo, err = git.Discover(t.Context(), filepath.Join(tempDir, "project"), r.Env); err != nil {
		t.Fatal(err)
	}
	r.CommitFiles("Start", files)
	return r
}

// WithWorktree returns helpers for another working tree of the same repository.
func (r *Repo) WithWorktree(other *git.Repo) *Repo {
	return &Repo{Repo: other, Home: r.Home, Env: r.Env, t: r.t}
}

// RunGit runs Git in the working tree and returns its trimmed output.
func (r *Repo) RunGit(args ...string) string {
	r.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(r.t.Context(), "git", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = r.Dir, r.Env, &stderr
	output, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s%s", strings.Join(args, " "), err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// WriteFile writes a file in the working tree, and creates its parent directories.
func (r *Repo) WriteFile(path, content string) {
	r.t.Helper()
	path = filepath.Join(r.Dir, path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		r.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		r.t.Fatal(err)
	}
}

// ReadFile returns the content of a file in the working tree.
func (r *Repo) ReadFile(path string) string {
	r.t.Helper()
	content, err := os.ReadFile(filepath.Join(r.Dir, path))
	if err != nil {
		r.t.Fatal(err)
	}
	return string(content)
}

// CommitFiles writes files and commits everything in the working tree.
func (r *Repo) CommitFiles(message string, files map[string]string) git.Hash {
	r.t.Helper()
	for path, content := range files {
		r.WriteFile(path, content)
	}
	r.RunGit("add", "--all")
	r.RunGit("commit", "--quiet", "--allow-empty", "--message", message)
	return r.ResolveHash("HEAD")
}

// ResolveHash returns the hash of the object that revision names.
func (r *Repo) ResolveHash(revision string) git.Hash {
	r.t.Helper()
	return git.Hash(r.RunGit("rev-parse", "--verify", revision))
}
