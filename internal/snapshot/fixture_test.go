package snapshot

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"hop/internal/git"
	"hop/test/gittest"
)

// fixture is a working tree with two Snapshotters: one that watches if possible, and one that
// scans.
type fixture struct {
	*gittest.Repo
	t                 testing.TB
	watching, scanner *Snapshotter
}

func newFixture(t testing.TB, files map[string]string, initArgs ...string) *fixture {
	t.Helper()
	return newFixtureForRepo(t, gittest.New(t, files, initArgs...), Config{})
}

func newFixtureForRepo(t testing.TB, repo *gittest.Repo, config Config) *fixture {
	t.Helper()
	f := &fixture{Repo: repo, t: t, watching: newTestSnapshotter(t, repo, config), scanner: newTestSnapshotter(t, repo, config)}
	f.watching.StartWatching(t.Context())
	return f
}

func newTestSnapshotter(t testing.TB, repo *gittest.Repo, config Config) *Snapshotter {
	config.Repo = repo.Repo
	if config.StateDir == "" {
		config.StateDir = t.TempDir()
	}
	snapshotter := New(config)
	t.Cleanup(snapshotter.Close)
	return snapshotter
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) path(name string) string { return filepath.Join(f.Dir, name) }

// writeTreeWithGit returns the tree that `git add --all` and `git write-tree` produce.
func (f *fixture) writeTreeWithGit() git.Hash {
	f.t.Helper()
	worktreeIndex, err := os.Open(f.GitDir + "/index")
	requireNoError(f.t, err)
	defer worktreeIndex.Close()
	index := filepath.Join(f.Home, "index")
	requireNoError(f.t, git.CopyOpenFile(worktreeIndex, index))
	defer os.Remove(index)
	// With a separate object directory, Git cannot supply an object that a Snapshotter failed to
	// write.
	store := filepath.Join(f.Home, "objects")
	requireNoError(f.t, os.MkdirAll(store, 0o755))
	other := f.WithWorktree(f.Repo.Repo)
	other.Env = append(slices.Clip(f.Env), "GIT_INDEX_FILE="+index,
		"GIT_OBJECT_DIRECTORY="+store, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+f.CommonDir+"/objects")
	other.RunGit("add", "--all")
	return git.Hash(other.RunGit("write-tree"))
}

// createSnapshot returns the snapshot, and requires both Snapshotters to produce the same one.
func (f *fixture) createSnapshot() Snapshot {
	f.t.Helper()
	watched, err := f.watching.CreateSnapshot(f.t.Context())
	requireNoError(f.t, err)
	scanned, err := f.scanner.CreateFullSnapshot(f.t.Context())
	requireNoError(f.t, err)
	if fmt.Sprint(watched) != fmt.Sprint(scanned) {
		f.t.Fatalf("the watcher returned %v and the scan returned %v:\n%s", watched, scanned, f.RunGit("diff-tree", "-r", string(watched.Tree), string(scanned.Tree)))
	}
	return watched
}

// createVerifiedSnapshot is createSnapshot that also requires the tree of writeTreeWithGit.
func (f *fixture) createVerifiedSnapshot() Snapshot {
	f.t.Helper()
	snapshot := f.createSnapshot()
	if expected := f.writeTreeWithGit(); snapshot.Tree != expected {
		f.t.Fatalf("the tree is %s, expected %s as written by Git; it contains:\n%s", snapshot.Tree, expected, f.RunGit("ls-tree", "-r", string(snapshot.Tree)))
	}
	f.RunGit("rev-list", "--objects", "--quiet", string(snapshot.Tree))
	return snapshot
}

// requireSnapshotError requires both Snapshotters to fail twice with an error that contains cause.
func (f *fixture) requireSnapshotError(cause string) {
	f.t.Helper()
	for _, snapshotter := range []*Snapshotter{f.watching, f.scanner, f.watching, f.scanner} {
		if snapshot, err := snapshotter.CreateSnapshot(f.t.Context()); err == nil || !strings.Contains(err.Error(), cause) {
			f.t.Fatalf("CreateSnapshot returned %v, %v; expected an error that contains %q", snapshot, err, cause)
		}
	}
}

func (f *fixture) requireFiles(snapshot Snapshot, expected ...string) {
	f.t.Helper()
	actual := strings.FieldsFunc(f.RunGit("ls-tree", "-r", "-z", "--name-only", string(snapshot.Tree)), func(r rune) bool { return r == 0 })
	if !slices.Equal(actual, expected) {
		f.t.Fatalf("the snapshot contains %q, expected %q", actual, expected)
	}
}

func (f *fixture) requireOmitted(snapshot Snapshot, expected ...Omission) {
	f.t.Helper()
	if !slices.Equal(snapshot.Omitted, expected) {
		f.t.Fatalf("omitted %v, expected %v", snapshot.Omitted, expected)
	}
}

func (f *fixture) requireContent(snapshot Snapshot, path, expected string) {
	f.t.Helper()
	if actual := f.ResolveHash(string(snapshot.Tree) + ":" + path); actual != f.HashObject(git.BlobObject, []byte(expected)) {
		f.t.Fatalf("%s contains %q, expected %q", path, f.RunGit("cat-file", "blob", string(actual)), expected)
	}
}

// requireNoScan requires the snapshot after change to be an incremental update.
func (f *fixture) requireNoScan(change func()) {
	f.t.Helper()
	f.createSnapshot()
	before := f.watching.state // only a scan replaces it
	change()
	f.createVerifiedSnapshot()
	if f.watching.state != before {
		f.t.Fatal("the Snapshotter scanned, expected an incremental update")
	}
}

func skipWithoutWatcher(t testing.TB) {
	if runtime.GOOS != "linux" || readWatchLimit(os.TempDir()) == 0 {
		t.Skip("no watcher on this system")
	}
}

// waitForStableTimestamp waits until isTimestampStable is true for path.
func (f *fixture) waitForStableTimestamp(path string) {
	for !stat(f.path(path)).isTimestampStable(time.Now()) {
		time.Sleep(5 * time.Millisecond)
	}
}

// overflowEventQueue causes more events than the kernel queues, on two files in dir.
func overflowEventQueue(t testing.TB, dir string) {
	limit := 16384
	if text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events"); err == nil {
		_, err = fmt.Sscan(string(text), &limit)
		requireNoError(t, err)
	}
	var files [2]*os.File // the kernel merges identical consecutive events
	for i := range files {
		var err error
		files[i], err = os.CreateTemp(dir, "burst")
		requireNoError(t, err)
		defer os.Remove(files[i].Name())
		defer files[i].Close()
	}
	for i := range limit + 1 {
		_, err := files[i%2].WriteAt([]byte{1}, 0)
		requireNoError(t, err)
	}
}
