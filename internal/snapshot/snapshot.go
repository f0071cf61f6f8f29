// Package snapshot writes the files of a working tree as a Git tree, in time proportional to the
// changes.
//
// A snapshot is the result of `git add -A && git write-tree` on a copy of the working tree's index,
// except that:
//
//   - a nested repository with no entry in .gitmodules is excluded if it is a separate one, and is
//     otherwise recorded as ordinary files (see git.Repo.IsSeparateRepository);
//   - in a workspace, a file that `git rm --cached` untracked is not added again (untracked.go);
//   - assume-unchanged and core.ignoreStat have no effect;
//   - untracked files are subject to Config.ExcludedPaths and Config.Limits.
//
// The index, HEAD and the files are never modified. An unreadable path is an error, and is never
// treated as unchanged.
//
// The changed paths come from `git status` on a private index (scan.go) or from inotify events
// (watch.go, incremental.go). In both cases a treeUpdate collects the files at those paths
// (update.go), and writes their blobs and ancestor trees (objects.go).
package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"hop/internal/git"
	"hop/internal/usererr"
)

// Config configures a Snapshotter.
type Config struct {
	Repo          *git.Repo // the working tree
	StateDir      string    // a private directory outside the working tree; processes may share it
	ExcludedPaths []string  // relative to the working tree; excluded unless tracked
	Limits        Limits
}

// Snapshot is the content of a working tree at one moment.
type Snapshot struct {
	Tree     git.Hash
	Omitted  []Omission // changes on disk that are not in Tree, sorted by path
	Unmerged []string   // paths with unresolved conflicts; Tree has their content on disk
}

// Omission is a path that a snapshot omitted. A path that ends in a slash means all untracked files
// in that directory.
type Omission struct {
	Path   string `json:"path"`
	Reason Reason `json:"reason"`
}

// Reason tells the user why a path was omitted.
type Reason string

// The values of Reason. State manifests contain them, so changing one changes digests.
const (
	OverFileSizeLimit Reason = "over the size limit for one file"
	OverTotalLimit    Reason = "over the limit for all new files"
	InSubmodule       Reason = "uncommitted work inside a submodule"
	InvalidName       Reason = "a name that Git refuses"
)

// Snapshotter creates snapshots of one working tree. It is safe for concurrent use.
type Snapshotter struct {
	repo          *git.Repo
	stateDir      string
	excludedPaths pathSet
	limits        Limits

	reader   *git.Reader
	ignores  *git.IgnoreMatcher
	watching atomic.Bool

	// stateLock is a mutex whose acquisition can be cancelled. It guards the fields of this group.
	stateLock         *semaphore.Weighted
	rootInode         uint64 // the inode of the working tree's root directory
	addConfig         *git.AddConfig
	addConfigMetadata []fileMetadata // of addConfig.SourceFiles
	attributes        *git.AttributeReader
	state             *state
	watcher           *watcher // nil while not watching
	isStateCurrent    bool     // state and the watcher's unread events cover every change
	useMonitor        bool     // CreateSnapshot may use Git's file system monitor
	ownsMonitor       bool     // the monitor was not running before, so Close stops it
	closed            bool

	pinMu           sync.Mutex
	pinnedTree      git.Hash          // the tree of the last Pin
	unsyncedObjects map[git.Hash]bool // the objects written before the first Pin
}

// New returns a Snapshotter for config. It does not access the disk.
func New(config Config) *Snapshotter {
	return &Snapshotter{
		repo: config.Repo, stateDir: config.StateDir, excludedPaths: newPathSet(config.ExcludedPaths), limits: config.Limits,
		reader: config.Repo.NewReader(), ignores: config.Repo.NewIgnoreMatcher(),
		stateLock: semaphore.NewWeighted(1), state: &state{}, unsyncedObjects: map[git.Hash]bool{},
	}
}

// Close waits for a snapshot in progress, stops watching, and stops the processes that t started.
func (t *Snapshotter) Close() {
	_ = t.stateLock.Acquire(context.Background(), 1) // fails only if the context ends
	defer t.stateLock.Release(1)
	t.closed = true
	t.stopWatching()
	t.stopProcesses()
	if t.ownsMonitor {
		_ = t.repo.StopMonitor(context.Background()) // it may never have started
	}
	t.useMonitor, t.ownsMonitor = false, false
}

func (t *Snapshotter) stopProcesses() {
	t.reader.Stop()
	t.resetPatternReaders()
}

// resetPatternReaders makes the next query reload the ignore and attribute files.
func (t *Snapshotter) resetPatternReaders() {
	t.ignores.Stop()
	if t.attributes != nil {
		t.attributes.Stop()
	}
}

// StartWatching adds file system watches, so that CreateSnapshot takes time proportional to the
// changes since the last one. ctx limits only this call. CreateSnapshot still scans on systems
// other than Linux, on a network mount, in a sparse checkout, and if watching would need more than
// a quarter of the user's inotify watches.
func (t *Snapshotter) StartWatching(ctx context.Context) {
	if t.stateLock.Acquire(ctx, 1) != nil {
		return
	}
	defer t.stateLock.Release(1)
	if t.closed || t.watcher != nil {
		return
	}
	t.watcher = newWatcher(t.repo.Dir)
	if runtime.GOOS != "linux" && !t.useMonitor {
		t.enableMonitor(ctx)
	}
	_ = t.updateState(ctx, true) // the next snapshot reports the same error
}

// enableMonitor lets CreateSnapshot use Git's file system monitor, if Git supports one.
func (t *Snapshotter) enableMonitor(ctx context.Context) {
	available, running := t.repo.ReadMonitorStatus(ctx)
	t.useMonitor, t.ownsMonitor = available, available && !running
}

// IsWatching reports whether the watches are active.
func (t *Snapshotter) IsWatching() bool { return t.watching.Load() }

// CreateSnapshot returns the current content of the working tree, using the watcher's events if
// they are complete. Any Git command can read the tree, but only Pin makes it durable.
//
// The watcher misses writes through a memory mapping that is still open, and through a hard link
// outside the working tree. CreateFullSnapshot does not.
func (t *Snapshotter) CreateSnapshot(ctx context.Context) (Snapshot, error) {
	return t.createSnapshot(ctx, true)
}

// CreateFullSnapshot is CreateSnapshot with a scan of every file.
func (t *Snapshotter) CreateFullSnapshot(ctx context.Context) (Snapshot, error) {
	return t.createSnapshot(ctx, false)
}

func (t *Snapshotter) createSnapshot(ctx context.Context, useEvents bool) (Snapshot, error) {
	err := t.stateLock.Acquire(ctx, 1)
	if err == nil {
		defer t.stateLock.Release(1)
		err = t.updateState(ctx, useEvents)
	}
	if err != nil {
		return Snapshot{}, fmt.Errorf("snapshot %s: %w", t.repo.Dir, cmp.Or(context.Cause(ctx), err))
	}
	snapshot := Snapshot{Tree: t.state.Tree, Unmerged: slices.Clone(t.state.Base.Unmerged)}
	for _, path := range slices.Sorted(maps.Keys(t.state.omitted)) {
		snapshot.Omitted = append(snapshot.Omitted, Omission{path, t.state.omitted[path]})
	}
	return snapshot, nil
}

// ListChanges is git.Reader.ListChangesWithExactRenames, with the trees of recent snapshots cached.
func (t *Snapshotter) ListChanges(ctx context.Context, from, to git.Hash) ([]git.Change, error) {
	return t.reader.ListChangesWithExactRenames(ctx, from, to)
}

// Resolve returns the hash of the object that revision names, or "" if there is none. It does not
// wait for a snapshot in progress.
func (t *Snapshotter) Resolve(ctx context.Context, revision string) (git.Hash, error) {
	return t.reader.Resolve(ctx, revision)
}

// updateState updates t.state, incrementally if useEvents is true and that is possible.
func (t *Snapshotter) updateState(ctx context.Context, useEvents bool) error {
	wasCurrent := t.isStateCurrent
	t.isStateCurrent = false
	if err := t.validateWorktree(); err != nil {
		return err
	}
	if err := t.loadAddConfig(ctx); err != nil {
		return err
	}
	if t.watcher != nil {
		changed := t.drainEvents()
		// If the incremental update fails, the scan either succeeds or reports the cause.
		if useEvents && wasCurrent && t.updateIncrementally(ctx, changed) == nil {
			t.isStateCurrent = true
			return nil
		}
	}
	return t.scan(ctx, useEvents && t.useMonitor)
}

// validateWorktree fails if the working tree or its .git is missing. A snapshot would otherwise
// record every file as deleted.
func (t *Snapshotter) validateWorktree() error {
	root, err := lstat(t.repo.Dir)
	if err == nil {
		_, err = os.Lstat(t.repo.Dir + "/.git")
	}
	if err != nil {
		return usererr.New(usererr.Damaged, "the working tree or its .git is missing (%w)", err).WithHint("hop doctor")
	}
	if t.rootInode != 0 && t.rootInode != root.Inode {
		t.stopProcesses() // their working directory is the replaced one
		t.watcher.invalidate()
	}
	t.rootInode = root.Inode
	return nil
}
