package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"hop/internal/proc"
)

var projectFiles = files{"a": "a", "dir/b": "b", "dir/c": "c", ".gitignore": "node_modules/\nbuild/\n*.log\n"}

// leftoverScripts create the states that an agent or a check may leave a workspace in.
var leftoverScripts = map[string]string{
	"edits":                          "printf A >a; rm dir/b; chmod +x dir/c; echo >new; mkdir -p empty/er; echo >dir/x.log",
	"staged":                         "echo >new; git add new; git rm -q a",
	"hidden edits":                   "git update-index --skip-worktree a; git update-index --assume-unchanged dir/b; echo A >a; echo B >dir/b",
	"a branch":                       "git switch -qc topic; echo A >a; git commit -qam Topic",
	"a stopped rebase":               "echo A >a; git commit -qam One; git rebase -q --exec false HEAD~ 2>/dev/null || true",
	"a stale lock":                   `echo A >a; touch "$(git rev-parse --git-path index.lock)"`,
	"a file replaced by a directory": "rm dir/c; mkdir dir/c; echo >dir/c/junk",
	"read-only":                      "mkdir -p build/deep; echo >build/deep/x; echo B >dir/b; chmod a-w build/deep build dir",
	"external symlinks":              `rm -r dir; ln -s "$HOME/../project/dir" dir; ln -s "$HOME/../project" build`,
}

func TestReusedSlotsMatchTheirCommit(t *testing.T) {
	t.Parallel()
	for name, script := range leftoverScripts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, projectFiles)
			attempt, check := f.acquire(), f.acquireCheck()
			f.runShell(attempt.Dir, script)
			f.runShell(check.Dir, strings.ReplaceAll(script, "topic", "other"))
			branches := f.RunGit("for-each-ref", "refs/heads/topic", "refs/heads/other")
			f.recycle(attempt)
			check.Release()
			requireExistence(t, false, "/", attempt.TempDir, attempt.CacheDir, attempt.StateDir, check.TempDir)
			f.RunGit("rm", "--quiet", "dir/c")
			f.CommitFiles("Next", files{"next/d": "d"})
			for old, sandbox := range map[*Sandbox]*Sandbox{attempt: f.acquire(), check: f.acquireCheck()} {
				requireEqual(t, sandbox.Name, old.Name)
				f.requireCleanCheckout(sandbox)
				requireEqual(t, f.runShell(sandbox.Dir, "cat a dir/b; find . -name .git -o -print | sort | xargs"), "ab. ./.gitignore ./a ./dir ./dir/b ./next ./next/d")
				requireExistence(t, false, sandbox.Repo.GitDir, "rebase-merge")
			}
			requireEqual(t, f.RunGit("status", "--porcelain"), "")
			requireEqual(t, f.RunGit("for-each-ref", "refs/heads/topic", "refs/heads/other"), branches)
		})
	}
}

func TestReuseDoesNotRewriteUnchangedFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	for _, next := range []func() *Sandbox{f.acquire, f.acquireCheck} {
		sandbox := next()
		// While the file is open, a replacement cannot reuse its inode.
		file, err := os.Open(filepath.Join(sandbox.Dir, "dir/b"))
		requireNoError(t, err)
		before, err := file.Stat()
		requireNoError(t, err)
		f.recycle(sandbox)
		f.CommitFiles("Next", files{"a": sandbox.Name})
		requireEqual(t, os.SameFile(before, next().Repo.StatPath("dir/b")), true)
		requireNoError(t, file.Close())
	}
}

func TestRecycleKeepsOnlyPathsInWorkspaceKeep(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	f.policy.Workspace.PreservedPatterns = []string{"node_modules", "build/cache/", "notes"}
	sandbox := f.acquire()
	f.runShell(sandbox.Dir, `mkdir -p node_modules dir/node_modules build/cache build/out
		touch node_modules/x dir/node_modules/x build/cache/x build/out/x run.log notes`)
	disposable, err := sandbox.ListDisposablePaths(t.Context())
	requireNoError(t, err)
	requireElements(t, disposable, "build/out/", "run.log")
	f.recycle(sandbox)
	sandbox = f.acquire()
	f.requireCleanCheckout(sandbox, "build/", "dir/node_modules/", "node_modules/")
	requireExistence(t, true, sandbox.Dir, "build/cache/x")
	requireExistence(t, false, sandbox.Dir, "build/out")
}

func TestEditsInIdleSlotAreKept(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"echo late >a", "echo late >new", "echo late >a; git commit -qam Late"} {
		f := newFixture(t, projectFiles)
		old := f.acquire()
		f.recycle(old)
		f.runShell(old.Dir, script)
		f.policy.Workspace.IdleTimeout = 1
		requireElements(t, f.trimPool())
		sandbox := f.acquire()
		requireNote(t, sandbox, old.Dir, "kept until you delete it")
		requireContains(t, f.runShell(old.Dir, "cat a new 2>&1 || true"), "late")
		requireNoError(t, os.RemoveAll(old.Dir))
		requireElements(t, f.trimPool(), "partially created or removed")
	}
}

func TestFileThatIsDirtyAfterCheckoutDoesNotPreventReuse(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"dos.txt": "a\r\n"})
	f.runShell(f.Dir, "echo '*.txt text eol=lf' >.gitattributes; git add .gitattributes; git commit -qm Attributes")
	old := f.acquire()
	f.runShell(old.Dir, "echo edited >dos.txt")
	f.recycle(old)
	requireEqual(t, f.acquire().Dir, old.Dir)
}

func TestFilesDeletedFromIdleSlotAreRestored(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	old := f.acquire()
	f.recycle(old)
	f.runShell(old.Dir, "rm -r dir .git")
	sandbox := f.acquire()
	requireEqual(t, sandbox.Dir, old.Dir)
	f.requireCleanCheckout(sandbox)
}

func TestPoolSizeAndIdleLimitsAreEnforced(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	f.policy.Workspace.PoolSize, f.policy.Workspace.PreservedPatterns = 1, []string{"build"}
	sandboxes := []*Sandbox{f.acquire(), f.acquire(), f.acquire()}
	for _, sandbox := range sandboxes {
		f.runShell(sandbox.Dir, "mkdir -p build/deep; head -c 50000 /dev/zero >build/deep/x; chmod a-w build/deep build")
		f.recycle(sandbox)
	}
	f.acquireCheck().Release()
	requireExistence(t, false, "/", sandboxes[1].Dir, sandboxes[2].Dir)
	requireElements(t, f.trimPool())

	f.policy.Workspace.IdleTimeout = 1
	planned, err := f.pool.Trim(t.Context(), true)
	requireNoError(t, err)
	slots, err := f.pool.ListSlots()
	requireNoError(t, err)
	requireEqual(t, len(planned), 2)
	requireEqual(t, planned[1].Path, sandboxes[0].Dir)
	requireEqual(t, planned[1].Bytes > 50000 && planned[1].Bytes == slots[1].MeasureSize(), true)
	requireEqual(t, len(f.trimPool()), 2)
	requireEqual(t, f.runShell(f.pool.Dir(), "find . | sort | xargs"), ". ./.slots ./.slots/pool.lock")
	requireEqual(t, f.runShell(f.home.leaseDir(), "ls"), "lock")
	requireEqual(t, strings.Count(f.RunGit("worktree", "list"), "\n"), 0)
}

func TestDirectoriesAreKeptWhileExcludedProcessIsAlive(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	f.policy.Workspace.PoolSize = 0
	sandbox := f.acquire()
	daemon := exec.CommandContext(t.Context(), "sleep", "600")
	requireNoError(t, daemon.Start())
	id, err := proc.Identify(daemon.Process.Pid)
	requireNoError(t, err)
	f.recycle(sandbox, id)
	requireElements(t, f.trimPool())
	next := f.acquire()
	requireEqual(t, next.Dir == sandbox.Dir || next.Ports.overlaps(sandbox.Ports), false)

	resumed := f.acquireWith(Request{PreferredSlot: sandbox.Name})
	requireEqual(t, resumed.TempDir, sandbox.TempDir)
	f.recycle(resumed)
	requireExistence(t, true, "/", sandbox.Dir, sandbox.TempDir, sandbox.CacheDir)

	requireNoError(t, daemon.Process.Kill())
	requireError(t, daemon.Wait())
	requireElements(t, f.trimPool(), "the pool is full")
	requireExistence(t, false, "/", sandbox.Dir, sandbox.TempDir, sandbox.CacheDir)
}

func TestCheckSlotIsFreeOnceUnlocked(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	first, second := f.acquireCheck(), f.acquireCheck()
	requireEqual(t, first.Dir == second.Dir || first.Ports.overlaps(second.Ports), false)
	first.slot.unlock()
	second.slot.unlock()
	requireEqual(t, f.acquire().Name, "project-1")
	requireEqual(t, f.acquireCheck().Dir, second.Dir)
	requireElements(t, f.trimPool(), "its process has ended")
	requireExistence(t, false, "/", first.TempDir, second.TempDir)
}

// newSubmoduleFixture returns a fixture with the submodule lib, which has the submodule inner.
func newSubmoduleFixture(t *testing.T) *fixture {
	f := newFixture(t, projectFiles)
	f.runShell(f.Home, `for name in inner lib; do git init -q $name; echo $name >$name/file; git -C $name add .; git -C $name commit -qm Start; done
		cd lib; git submodule -q add "$HOME/inner"; git commit -qm Nest
		cd ../../project; git submodule -q add "$HOME/lib"; git submodule -q update --init --recursive; git commit -qm Lib
		rm -rf "$HOME/lib" "$HOME/inner"`)
	return f
}

func TestSubmodulesAreClonedFromTheRoot(t *testing.T) {
	t.Parallel()
	f := newSubmoduleFixture(t)
	config := f.ReadFile(".git/config")
	sandbox := f.acquire()
	f.requireCleanCheckout(sandbox)
	requireEqual(t, f.runShell(sandbox.Dir, "cat lib/inner/file; git -C lib remote get-url origin"), "inner\n"+f.Home+"/lib")
	check := f.acquireCheck()
	f.runShell(check.Dir, "echo junk >lib/junk; echo junk >lib/inner/file")
	check.Release()

	old := f.ResolveHash("HEAD")
	f.runShell(f.Dir, "cd lib; git switch -q --detach; echo newer >file; git commit -qam Newer; cd ..; git commit -qam Bump")
	f.moveRoot()
	sandbox.Release()
	sandbox, err := f.pool.Open(sandbox.Name)
	requireNoError(t, err)
	requireNoError(t, sandbox.Move(t.Context(), MoveRequest{From: old, To: f.ResolveHash("HEAD"), Head: f.ResolveHash("HEAD")}))
	check = f.acquireCheck()
	for _, sandbox := range []*Sandbox{sandbox, check} {
		f.requireCleanCheckout(sandbox)
		requireEqual(t, f.repoOf(sandbox).ReadFile("lib/file"), "newer\n")
	}
	requireEqual(t, f.ReadFile(".git/config"), config)

	f.recycle(sandbox)
	check.Release()
	f.runShell(f.Dir, "git rm -q lib; git commit -qm Drop")
	requireExistence(t, false, f.acquire().Dir, "lib")
	requireExistence(t, false, f.acquireCheck().Dir, "lib")
}

func TestEmptySubmoduleIsReported(t *testing.T) {
	t.Parallel()
	f := newSubmoduleFixture(t)
	f.RunGit("submodule", "--quiet", "deinit", "lib")
	sandbox := f.acquire()
	requireNote(t, sandbox, `submodule "lib" is empty`)
	f.repoOf(sandbox).WriteFile("lib/unseen", "work")
	requireEqual(t, errors.Is(sandbox.Recycle(t.Context(), nil), ErrUnpushedWork), true)
}

func TestUnpushedSubmoduleWorkPreventsRecycle(t *testing.T) {
	t.Parallel()
	f := newSubmoduleFixture(t)
	sandbox := f.acquire()
	for _, step := range []struct{ action, path, undo string }{
		{"echo more >>lib/inner/file", "lib", "git -C lib/inner checkout -q ."},
		{"git init -q clone; git -C clone commit -q --allow-empty -m Mine", "clone", "rm -rf clone"},
		{"cd lib; echo more >>file; git stash -q", "lib", "git -C lib stash drop -q"},
		{"cd lib; echo more >>file; git commit -qam Mine", "lib", fmt.Sprintf("git -C lib push -q %s/lib HEAD:refs/heads/saved", f.Dir)},
	} {
		f.runShell(sandbox.Dir, step.action)
		err := sandbox.Recycle(t.Context(), nil)
		requireEqual(t, errors.Is(err, ErrUnpushedWork), true)
		requireContains(t, err.Error(), step.path+" in "+sandbox.Dir)
		f.runShell(sandbox.Dir, step.undo)
	}
	f.recycle(sandbox)
	f.requireCleanCheckout(f.acquire())
}
