package snapshot

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"hop/test/gittest"
)

func TestCommonEditsNeedNoScan(t *testing.T) {
	t.Parallel()
	skipWithoutWatcher(t)
	f := newFixture(t, map[string]string{"src/a": "1", ".gitignore": "out/\n"})
	for _, change := range []func(){
		func() {},
		func() { f.WriteFile("src/a", "2") },
		func() {
			f.WriteFile("src/a.tmp", "3")
			requireNoError(t, os.Rename(f.path("src/a.tmp"), f.path("src/a")))
		},
		func() {
			f.WriteFile("new/deep/er/b", "1")
			f.WriteFile("new/.gitignore", "c\n")
			f.WriteFile("new/c", "1")
		},
		func() { requireNoError(t, os.Rename(f.path("new"), f.path("src/moved"))) },
		func() { f.WriteFile("src/moved/deep/er/b", "2"); f.WriteFile("src/moved/c", "2") },
		func() { requireNoError(t, os.Rename(f.path("src/moved"), f.path("out"))) },
		func() { overflowEventQueue(t, f.path("out")) },
		func() { f.WriteFile("src/moved/c", "no longer ignored") },
		func() { f.RunGit("add", "--all") },
		func() { f.RunGit("add", "--force", "out/c") },
		func() { f.WriteFile("out/c", "3") },
		func() { f.RunGit("reset") },
		func() { f.RunGit("config", "branch.other.remote", "origin") },
		func() { requireNoError(t, errors.Join(os.RemoveAll(f.path("src")), os.Symlink("out", f.path("src")))) },
	} {
		f.requireNoScan(change)
	}
}

func TestIgnoredDirectoriesAreNotWatched(t *testing.T) {
	t.Parallel()
	skipWithoutWatcher(t)
	repo := gittest.New(t, map[string]string{".gitignore": "node_modules/\n", "src/a": "1"})
	repo.WriteFile("node_modules/a/b/c", "1")
	f := newFixtureForRepo(t, repo, Config{})
	f.WriteFile("src/node_modules/a/b", "1")
	f.createSnapshot()
	if dirs := f.watching.watcher.dirs; len(dirs) != 2 || !f.watching.IsWatching() {
		t.Errorf("the watched directories are %v, expected 2", dirs)
	}
}

func TestQueueOverflowLosesNoChanges(t *testing.T) {
	t.Parallel()
	skipWithoutWatcher(t)
	f := newFixture(t, map[string]string{"a": "1"})
	overflowEventQueue(t, f.Dir)
	f.WriteFile("unseen/b", "1")
	f.requireFiles(f.createSnapshot(), "a", "unseen/b")
	f.requireNoScan(func() { f.WriteFile("unseen/b", "2") })
}

func TestExceedingWatchLimitFallsBackToScans(t *testing.T) {
	t.Parallel()
	skipWithoutWatcher(t)
	f := newFixture(t, nil)
	f.watching.watcher.watchLimit = 3
	for i := range 5 {
		f.WriteFile(fmt.Sprint(i, "/a"), "1")
	}
	f.createVerifiedSnapshot()
	if f.watching.IsWatching() {
		t.Error("still watching")
	}
	f.WriteFile("4/a", "2")
	f.createVerifiedSnapshot()
}

func TestEditUpdatesAllHardLinks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "1", "outer": "1"})
	requireNoError(t, errors.Join(os.Link(f.path("a"), f.path("b")), os.Link(f.path("outer"), f.Home+"/link")))
	f.createSnapshot()
	f.WriteFile("b", "22")
	f.requireContent(f.createSnapshot(), "a", "22")

	f.WriteFile("../home/link", "22")
	snapshot, err := f.watching.CreateFullSnapshot(t.Context())
	requireNoError(t, err)
	f.requireContent(snapshot, "outer", "22")
}

func TestReplacedWorktreeIsWatchedAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "1"})
	requireNoError(t, errors.Join(os.Rename(f.Dir, f.Dir+".old"), os.Mkdir(f.Dir, 0o755), os.Rename(f.Dir+".old/.git", f.GitDir)))
	f.WriteFile("b", "1")
	f.requireFiles(f.createSnapshot(), "b")
	f.WriteFile("c", "1")
	f.requireFiles(f.createSnapshot(), "b", "c")
}

func TestGitMonitorIsUsedWithoutWatcher(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, map[string]string{"dir/a": "1"})
	if available, _ := repo.ReadMonitorStatus(t.Context()); !available {
		t.Skip("this Git has no file system monitor")
	}
	f := &fixture{Repo: repo, t: t, watching: newTestSnapshotter(t, repo, Config{}), scanner: newTestSnapshotter(t, repo, Config{})}
	f.watching.enableMonitor(t.Context())
	for i := range 5 {
		f.WriteFile("dir/a", fmt.Sprint(i))
		f.WriteFile(fmt.Sprint("dir/", i, "/new"), "1")
		f.createVerifiedSnapshot()
	}
	_, during := repo.ReadMonitorStatus(t.Context())
	f.watching.Close()
	if _, after := repo.ReadMonitorStatus(t.Context()); !during || after {
		t.Errorf("the monitor ran: %t before Close, %t after", during, after)
	}
}
