package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"hop/internal/git"
	"hop/internal/usererr"
)

func TestWorkspaceIsOutsideTheRootAndSurvivesCleanAndGC(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"sha1", "sha256"} {
		f := newFixture(t, files{"a": "a"}, "--object-format="+format)
		requireNoError(t, f.pool.CreateWorkspacesLink())
		requireNoError(t, f.pool.CreateWorkspacesLink())
		sandbox := f.acquire()
		f.requireCleanCheckout(sandbox)
		requireEqual(t, sandbox.Name, "project-1")
		requireEqual(t, isWithin(f.Dir, sandbox.Dir), false)
		requireEqual(t, f.ReadFile(".hop/workspaces/project-1/a"), "a")
		requireEqual(t, f.RunGit("status", "--porcelain"), "")
		found, ok := f.pool.FindSlotByPath(filepath.Join(f.Dir, ".hop/workspaces/project-1/new/file"))
		requireEqual(t, ok && found.Owner == "session" && found.IsLocked, true)
		_, ok = f.pool.FindSlotByPath(f.Dir)
		requireEqual(t, ok, false)

		f.repoOf(sandbox).CommitFiles("Unlanded", files{"b": "b"})
		requireNoError(t, os.Remove(filepath.Join(sandbox.Dir, ".git")))
		f.runShell(f.Dir, "git clean -xffdq; git worktree prune; git gc -q --prune=now")
		_, err := f.pool.Open(sandbox.Name)
		requireNoError(t, err)
		requireEqual(t, f.repoOf(sandbox).RunGit("show", "HEAD:b"), "b")
	}
}

func TestWorkspaceDirSettingMovesNewSlots(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	first, idle := f.acquire(), f.acquire()
	f.recycle(idle)
	requireNoError(t, os.Symlink(f.Dir, filepath.Join(f.Home, "alias")))
	for _, children := range []string{"work", "~/alias/work"} {
		f.policy.Workspace.Dir = children
		_, err := f.pool.Acquire(t.Context(), Request{Owner: "session", Commit: f.ResolveHash("HEAD")})
		requireContains(t, requireError(t, err), "inside the checkout")
	}
	requireExistence(t, false, f.Dir, "work")

	f.policy.Workspace.Dir = "~/elsewhere"
	requireEqual(t, isWithin(filepath.Join(f.Home, "elsewhere"), f.acquire().Dir), true)
	requireElements(t, f.trimPool(), "outside workspace.dir")
	opened, err := f.pool.Open(first.Name)
	requireNoError(t, err)
	requireEqual(t, opened.Dir, first.Dir)
}

func TestOwnershipPersistsAfterRelease(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	f.policy.Workspace.IdleTimeout, f.policy.Workspace.PoolSize = 1, 0
	sandbox := f.acquire()
	other, err := f.pool.Open(sandbox.Name)
	requireNoError(t, err)
	requireEqual(t, f.isLocked(other), true)
	requireEqual(t, errors.Is(other.Lock(), ErrWorkspaceBusy), true)
	requireEqual(t, errors.Is(other.Recycle(t.Context(), nil), ErrWorkspaceBusy), true)

	sandbox.Release()
	requireEqual(t, f.isLocked(other), false)
	requireElements(t, f.trimPool())
	requireEqual(t, f.acquire().Name, "project-2")
	f.recycle(other)
	requireEqual(t, errors.Is(sandbox.Lock(), ErrWorkspaceMissing), true)
	for _, name := range []string{sandbox.Name, "../..", ""} {
		_, err = f.pool.Open(name)
		requireEqual(t, errors.Is(err, ErrWorkspaceMissing), true)
	}
}

func TestUnreadableSlotCountsAsInUse(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	f.policy.Workspace.IdleTimeout = 1
	unreadableLock, corruptRecord := f.acquire(), f.acquire()
	f.recycle(unreadableLock)
	f.recycle(corruptRecord)
	requireNoError(t, os.Remove(unreadableLock.slot.metadataPath("hold")))
	requireNoError(t, os.Symlink("hold", unreadableLock.slot.metadataPath("hold")))
	requireNoError(t, os.WriteFile(corruptRecord.slot.metadataPath(recordFile), []byte("{"), 0o600))
	requireEqual(t, f.isLocked(unreadableLock), true)
	requireElements(t, f.trimPool())
	requireEqual(t, f.acquire().Name, "project-3")
}

func TestOpenRepairsLinks(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(*fixture, *Sandbox){
		"link deleted":   func(f *fixture, sandbox *Sandbox) { f.runShell(sandbox.Dir, "rm .git") },
		"record deleted": func(f *fixture, _ *Sandbox) { f.runShell(f.Dir, "rm -r .git/worktrees") },
		"root renamed":   func(f *fixture, _ *Sandbox) { f.moveRoot() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, files{"a": "a"})
			sandbox := f.acquire()
			f.repoOf(sandbox).WriteFile("a", "edited")
			damage(f, sandbox)
			opened, err := f.pool.Open(sandbox.Name)
			requireNoError(t, err)
			requireEqual(t, f.repoOf(opened).RunGit("rev-parse", "--show-toplevel", "--git-common-dir"), sandbox.Dir+"\n"+f.CommonDir)
			requireEqual(t, f.repoOf(opened).RunGit("status", "--porcelain"), "M a")
			requireContains(t, f.RunGit("worktree", "list"), sandbox.Dir, "locked")
		})
	}
}

func TestCopiedRepositoryDoesNotUseTheOriginalSlots(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	sandbox := f.acquire()
	f.recycle(sandbox)
	f.runShell(f.Home, "cp -R ../project .")
	repo, err := git.Discover(t.Context(), filepath.Join(f.Home, "project"), f.Env)
	requireNoError(t, err)
	f.pool = NewPool(f.home, repo, "project", f.policy, f.Env)
	requireEqual(t, f.acquire().Name, "project-2")
	requireEqual(t, git.ReadLinkedGitDir(sandbox.Dir), sandbox.Repo.GitDir)
}

func TestLinkedWorktreeAsRootIsNeverRemoved(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	f.policy.Workspace.PoolSize = 0
	userWorktree := filepath.Join(f.Home, "project-1")
	f.RunGit("worktree", "add", "--quiet", userWorktree)
	f.recycle(f.acquire())
	repo, err := git.Discover(t.Context(), userWorktree, f.Env)
	requireNoError(t, err)
	f.Repo = f.WithWorktree(repo)
	f.reopenPool()
	f.CommitFiles("On the other branch", files{"b": "b"})
	sandbox := f.acquire()
	f.requireCleanCheckout(sandbox)
	f.recycle(sandbox)
	requireEqual(t, strings.Count(f.RunGit("worktree", "list"), "\n"), 1)
}

func TestResumeGetsTheSamePath(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	first, second := f.acquire(), f.acquire()
	f.recycle(first)
	f.recycle(second)
	latest := f.acquire()
	requireEqual(t, latest.Dir, second.Dir)
	requireEqual(t, f.acquireWith(Request{ReservedSlots: []string{first.Name, "project-3"}}).Name, "project-4")

	f.policy.Workspace.PoolSize = 0
	requireElements(t, f.trimPool(), "the pool is full")
	resumed := f.acquireWith(Request{PreferredSlot: first.Name})
	requireEqual(t, resumed.Dir, first.Dir)
	requireNote(t, f.acquireWith(Request{PreferredSlot: first.Name}), "is unavailable")

	resumed.Release()
	requireNoError(t, os.RemoveAll(resumed.Dir))
	again := f.acquireWith(Request{PreferredSlot: first.Name})
	requireEqual(t, again.Dir, first.Dir)
	f.requireCleanCheckout(again)
}

func TestConcurrentAcquireRecycleAndTrim(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	f.policy.Workspace.PoolSize = 0
	var group sync.WaitGroup
	errs, sandboxes, head := make([]error, 13), make([]*Sandbox, 10), f.ResolveHash("HEAD")
	for i, sandbox := range []*Sandbox{f.acquire(), f.acquire()} {
		group.Go(func() { errs[10+i] = sandbox.Recycle(t.Context(), nil) })
	}
	for i := range sandboxes {
		group.Go(func() {
			sandboxes[i], errs[i] = f.pool.Acquire(t.Context(), Request{Owner: fmt.Sprint(i), Commit: head})
		})
	}
	group.Go(func() { _, errs[12] = f.pool.Trim(t.Context(), false) })
	group.Wait()
	requireNoError(t, errors.Join(errs...))
	for i, sandbox := range sandboxes {
		f.requireCleanCheckout(sandbox)
		requireExistence(t, true, "/", sandbox.TempDir, sandbox.CacheDir)
		for _, other := range sandboxes[:i] {
			requireEqual(t, sandbox.Dir == other.Dir || sandbox.TempDir == other.TempDir || sandbox.CacheDir == other.CacheDir || sandbox.Ports.overlaps(other.Ports), false)
		}
		sandbox.Release()
	}
}

func TestHooksDoNotRunAndConfigIsUnchanged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a", ".gitignore": ".husky\n"})
	head := f.ResolveHash("HEAD")
	f.RunGit("config", "core.hooksPath", ".husky")
	f.runShell(f.Dir, `mkdir .husky; for hook in post-checkout post-index-change reference-transaction; do
		printf '#!/bin/sh\ntouch "$HOME/fired"; exit 1\n' >.husky/$hook; chmod +x .husky/$hook; done`)
	config := f.ReadFile(".git/config")
	sandbox := f.acquire()
	requireNote(t, sandbox, `hooks in ".husky" are missing`)
	f.runShell(f.Dir, "cp -R .husky "+sandbox.Dir)
	requireNoError(t, sandbox.Move(t.Context(), MoveRequest{From: head, To: head, Head: head}))
	f.recycle(sandbox)
	requireExistence(t, false, f.Home, "fired")
	requireEqual(t, f.ReadFile(".git/config"), config)
}

func TestFailedCheckoutRemovesTheSlot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{".gitattributes": "*.big filter=big\n", "z.big": "pointer"})
	f.RunGit("config", "filter.big.smudge", "no-such-filter")
	optional := f.acquireCheck()
	requireNote(t, optional, "no-such-filter")
	requireNoError(t, optional.slot.remove())

	f.RunGit("config", "filter.big.required", "true")
	_, err := f.pool.Acquire(t.Context(), Request{Owner: "session", Commit: f.ResolveHash("HEAD")})
	requireContains(t, requireError(t, err), "no-such-filter", "z.big")
	requireContains(t, usererr.From(err).Hint, "install")
	slots, err := f.pool.ListSlots()
	requireNoError(t, err)
	requireEqual(t, len(slots), 0)
	requireExistence(t, false, f.pool.Dir(), "project-1")
	requireEqual(t, strings.Count(f.RunGit("worktree", "list"), "\n"), 0)
}

func TestIncompleteSlotIsNeverOpened(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	crash := func() *Sandbox {
		sandbox := f.acquire()
		sandbox.slot.Ready = false
		requireNoError(t, sandbox.slot.save())
		f.runShell(sandbox.Dir, `rm a; touch "$(git rev-parse --git-path index.lock)"`)
		_, err := f.pool.Open(sandbox.Name)
		requireEqual(t, errors.Is(err, ErrWorkspaceMissing), true)
		requireElements(t, f.trimPool())
		sandbox.Release()
		return sandbox
	}
	crashed := crash()
	requireElements(t, f.trimPool(), "partially created or removed")
	requireExistence(t, false, "/", crashed.Dir, crashed.TempDir, crashed.Repo.GitDir)

	crashed = crash()
	sandbox := f.acquire()
	requireEqual(t, sandbox.Dir, crashed.Dir)
	f.requireCleanCheckout(sandbox)
	requireExistence(t, false, crashed.TempDir, "")
}

func TestSkipLFSChecksOutPointers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, nil)
	// A fake filter that honors the same variable, so that the test does not need Git LFS.
	f.RunGit("config", "filter.lfs.clean", "sed s/content/pointer/")
	f.RunGit("config", "filter.lfs.smudge", `if [ -n "$GIT_LFS_SKIP_SMUDGE" ]; then cat; else sed s/pointer/content/; fi`)
	f.CommitFiles("Add a model", files{".gitattributes": "*.bin filter=lfs\n", "model.bin": "content\n"})
	sandbox := f.acquire()
	requireEqual(t, f.repoOf(sandbox).ReadFile("model.bin"), "content\n")
	f.recycle(sandbox)
	f.policy.Workspace.SkipLFS = true
	f.reopenPool()
	requireEqual(t, f.repoOf(f.acquire()).ReadFile("model.bin"), "pointer\n")
}

func TestSparsePatternsMatchTheRoot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a/one": "1", "b/two": "2"})
	f.RunGit("sparse-checkout", "set", "a")
	for _, script := range []string{"mkdir b; echo edited >b/two; echo >b/new", "git sparse-checkout disable", "true"} {
		sandbox := f.acquire()
		f.requireCleanCheckout(sandbox)
		requireExistence(t, true, sandbox.Dir, "a/one")
		requireExistence(t, false, sandbox.Dir, "b")
		f.runShell(sandbox.Dir, script)
		f.recycle(sandbox)
	}
	f.RunGit("sparse-checkout", "add", "b")
	requireExistence(t, true, f.acquire().Dir, "b/two")
}

// installFailingGit makes the nth Git command fail, where n is the content of counterFile.
func installFailingGit(t *testing.T, f *fixture) (counterFile string) {
	program, err := exec.LookPath("git")
	requireNoError(t, err)
	bin := t.TempDir()
	counterFile = filepath.Join(bin, "countdown")
	script := fmt.Sprintf(`#!/bin/sh
set -C; i=1; until true 2>/dev/null >"%[1]s.$i"; do i=$((i+1)); done
read -r n <%[1]s; if [ "$i" = "$n" ]; then echo injected >&2; exit 128; fi
exec %s "$@"
`, counterFile, program)
	requireNoError(t, os.WriteFile(filepath.Join(bin, "git"), []byte(script), 0o755))
	requireNoError(t, os.WriteFile(counterFile, nil, 0o600))
	path := os.Getenv("PATH")
	t.Setenv("PATH", bin)
	repo, err := git.Discover(t.Context(), f.Dir, f.Env)
	requireNoError(t, err)
	t.Setenv("PATH", path)
	f.pool = NewPool(f.home, repo, "project", f.policy, f.Env)
	return counterFile
}

func TestFailureOfAnyGitCommandLeavesNoOwnedSlot(t *testing.T) {
	f := newFixture(t, files{"a": "a", ".gitignore": ".env\n", includeFile: ".env\n"})
	f.WriteFile(".env", "secret")
	f.policy.Workspace.PoolSize = 1
	counterFile, head := installFailingGit(t, f), f.ResolveHash("HEAD")
	for n, reached := 1, true; reached; n++ {
		f.runShell(f.Dir, fmt.Sprintf("rm -rf %[1]s.*; echo %d >%[1]s", counterFile, n))
		for range 2 {
			sandbox, err := f.pool.Acquire(t.Context(), Request{Owner: "session", Commit: head})
			if err != nil {
				requireContains(t, err.Error(), "injected")
				continue
			}
			f.requireCleanCheckout(sandbox, ".env")
			f.repoOf(sandbox).WriteFile("a", "work")
			if err := sandbox.Recycle(t.Context(), nil); err != nil {
				requireEqual(t, f.repoOf(sandbox).ReadFile("a"), "work")
				f.recycle(sandbox)
			}
		}
		reached = exists(fmt.Sprint(counterFile, ".", n))
		f.runShell(f.Dir, "echo >"+counterFile)
		slots, err := f.pool.loadSlots()
		requireNoError(t, err)
		for _, s := range slots {
			requireEqual(t, s.Owner == "session", false)
			requireNoError(t, s.remove())
		}
	}
}
