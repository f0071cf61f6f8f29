package sandbox

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/proc"
	"hop/test/gittest"
)

func TestMain(m *testing.M) {
	proc.Main()
	m.Run()
}

type files = map[string]string

// fixture is a repository and its pool. Changes to policy take effect immediately.
type fixture struct {
	*gittest.Repo
	t      testing.TB
	home   Home
	policy *policy.Policy
	pool   *Pool
}

func newFixture(t testing.TB, committed files, initArgs ...string) *fixture {
	t.Helper()
	f := &fixture{Repo: gittest.New(t, committed, initArgs...), t: t, policy: policy.Default()}
	var err error
	f.home, err = ResolveHome(f.Env)
	requireNoError(t, err)
	f.reopenPool()
	t.Cleanup(func() {
		restoreDirPermissions(f.home.Data)
		requireNoError(t, f.home.withLeases(func(leases []lease) error {
			for _, l := range leases {
				requireNoError(t, l.remove())
			}
			return nil
		}))
	})
	return f
}

// reopenPool creates a new Pool, as a later command would.
func (f *fixture) reopenPool() { f.pool = NewPool(f.home, f.Repo.Repo, "project", f.policy, f.Env) }

func (f *fixture) acquire() *Sandbox { return f.acquireWith(Request{}) }

func (f *fixture) acquireWith(request Request) *Sandbox {
	f.t.Helper()
	request.Owner, request.Commit = "session", f.ResolveHash("HEAD")
	sandbox, err := f.pool.Acquire(f.t.Context(), request)
	requireNoError(f.t, err)
	f.t.Cleanup(sandbox.Release)
	return sandbox
}

func (f *fixture) acquireCheck() *Sandbox {
	f.t.Helper()
	sandbox, err := f.pool.AcquireCheck(f.t.Context(), f.ResolveHash("HEAD"))
	requireNoError(f.t, err)
	f.t.Cleanup(sandbox.Release)
	return sandbox
}

func (f *fixture) recycle(sandbox *Sandbox, excludedProcesses ...proc.ID) {
	f.t.Helper()
	requireNoError(f.t, sandbox.Recycle(f.t.Context(), excludedProcesses))
}

// trimPool runs Trim and returns the reason for each removal.
func (f *fixture) trimPool() []string {
	f.t.Helper()
	trimmed, err := f.pool.Trim(f.t.Context(), false)
	requireNoError(f.t, err)
	var reasons []string
	for _, item := range trimmed {
		reasons = append(reasons, item.Reason)
	}
	return reasons
}

func (f *fixture) isLocked(sandbox *Sandbox) bool {
	f.t.Helper()
	found, ok := f.pool.FindSlotByPath(sandbox.Dir)
	requireEqual(f.t, ok, true)
	return found.IsLocked
}

func (f *fixture) repoOf(sandbox *Sandbox) *gittest.Repo { return f.WithWorktree(sandbox.Repo) }

// runShell runs script in dir without confinement, as an agent or the user would.
func (f *fixture) runShell(dir, script string) string {
	f.t.Helper()
	cmd := exec.CommandContext(f.t.Context(), "/bin/sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, f.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// runInSandbox returns the output and status of Sandbox.Run.
func (f *fixture) runInSandbox(sandbox *Sandbox, command string) (string, int) {
	f.t.Helper()
	var output bytes.Buffer
	result, err := sandbox.Run(f.t.Context(), command, &output)
	requireNoError(f.t, err)
	return strings.TrimSpace(output.String()), result.Exit.Status()
}

// writeTree returns the tree that `git add --all` produces for the workspace.
func (f *fixture) writeTree(sandbox *Sandbox) git.Hash {
	f.t.Helper()
	return git.Hash(f.runShell(sandbox.Dir, `index=$(git rev-parse --git-path index); cp -p "$index" "$index.test"
		export GIT_INDEX_FILE="$index.test"; git add --all --sparse 2>/dev/null; git write-tree`))
}

// requireCleanCheckout requires the workspace to equal the root's HEAD, detached, plus ignored.
func (f *fixture) requireCleanCheckout(sandbox *Sandbox, ignored ...string) {
	f.t.Helper()
	expected := strings.Join(append([]string{"## HEAD (no branch)"}, ignored...), "\n!! ")
	requireEqual(f.t, f.repoOf(sandbox).RunGit("status", "--porcelain", "--branch", "--ignored=matching"), expected)
	requireEqual(f.t, f.repoOf(sandbox).ResolveHash("HEAD"), f.ResolveHash("HEAD"))
}

// moveRoot renames the user's checkout.
func (f *fixture) moveRoot() {
	f.t.Helper()
	requireNoError(f.t, os.Rename(f.Dir, f.Dir+"-renamed"))
	repo, err := git.Discover(f.t.Context(), f.Dir+"-renamed", f.Env)
	requireNoError(f.t, err)
	f.Repo = f.WithWorktree(repo)
	f.reopenPool()
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireEqual[T comparable](t testing.TB, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Fatalf("actual %v, expected %v", actual, expected)
	}
}

func requireElements(t testing.TB, actual []string, expected ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(actual)), slices.Sorted(slices.Values(expected))) {
		t.Fatalf("actual %q, expected %q", actual, expected)
	}
}

func requireContains(t testing.TB, actual string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(actual, part) {
			t.Fatalf("%q does not contain %q", actual, part)
		}
	}
}

func requireNote(t testing.TB, sandbox *Sandbox, parts ...string) {
	t.Helper()
	requireContains(t, strings.Join(sandbox.Notes, "\n"), parts...)
}

func requireExistence(t testing.TB, present bool, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		if path := filepath.Join(dir, name); exists(path) != present {
			t.Fatalf("exists(%s) is %v, expected %v", path, !present, present)
		}
	}
}

func requireError(t testing.TB, err error) string {
	t.Helper()
	if err == nil {
		t.Fatal("expected an error")
	}
	return err.Error()
}
