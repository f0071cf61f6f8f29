package snapshot

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hop/internal/git"
)

var errWatchLimit = errors.New("the inotify watch limit was reached")

// watcher tracks the paths that changed since the last drainEvents. The kernel queues an event
// before the write that caused it returns, so an empty queue proves that no earlier write is
// pending. The watcher therefore needs no goroutine and no barrier.
type watcher struct {
	queue       eventQueue
	watchLimit  int              // the maximum number of watched directories
	dirs        map[int32]string // the path of each watch descriptor
	ignoredDirs pathSet          // ignored or separate repositories, whose subdirectories are not watched
	staleDirs   pathSet          // added or removed, so their watches are out of date
	needsReset  bool             // events were lost or the patterns changed
}

// event is a change to name in a watched directory, or to the directory itself.
type event struct {
	watch int32
	name  string
	kind  eventKind
}

type eventKind int

const (
	fileChanged        eventKind = iota
	dirAddedOrRemoved            // a subdirectory was created, removed or renamed
	dirMetadataChanged           // a directory's permissions or timestamps changed
	watchEnded                   // the watched directory was moved or removed
	eventsLost
)

// newWatcher returns a watcher for root, or nil if its file system's events are unreliable.
func newWatcher(root string) *watcher {
	watchLimit := readWatchLimit(root)
	if watchLimit == 0 {
		return nil
	}
	return &watcher{watchLimit: watchLimit, staleDirs: pathSet{}, needsReset: true}
}

// invalidate forces a scan and a rebuild of all watches. w may be nil.
func (w *watcher) invalidate() {
	if w != nil {
		w.needsReset = true
	}
}

func (t *Snapshotter) stopWatching() {
	if t.watcher != nil {
		t.watcher.queue.close()
	}
	t.watcher = nil
	t.watching.Store(false)
}

// drainEvents reads the queued events and returns the paths that changed.
func (t *Snapshotter) drainEvents() pathSet {
	w, changed := t.watcher, pathSet{}
	err := w.queue.read(func(e event) {
		dir, known := w.dirs[e.watch]
		path := joinPath(dir, e.name)
		switch {
		case e.kind == eventsLost, e.kind == watchEnded && known && dir == "":
			w.needsReset = true
		case !known, e.kind == watchEnded:
		case strings.HasSuffix("/"+dir, "/.git"):
			changed[parentDir(dir)] = true
			if !t.state.declaredSubmodules[parentDir(dir)] { // it may have become a separate repository
				w.staleDirs[parentDir(dir)] = true
			}
		case e.name == ".git":
			if dir != "" && e.kind != dirMetadataChanged {
				changed[dir], w.staleDirs[dir] = true, true
			}
		case dir != "" && e.kind != dirMetadataChanged && git.IsBareRepositoryEntry(e.name):
			changed[dir], w.staleDirs[dir] = true, true
		case e.name == ".gitignore", e.name == ".gitattributes", path == ".gitmodules":
			w.needsReset = true
		case e.kind == dirMetadataChanged:
			if err := unix.Access(t.absolutePath(path), unix.R_OK|unix.X_OK); err != nil && !isNotExist(err) && !w.ignoredDirs[path] {
				w.needsReset = true
			}
		case e.kind == dirAddedOrRemoved:
			changed[path], w.staleDirs[path] = true, true
		default:
			changed[path] = true
		}
	})
	w.needsReset = w.needsReset || err != nil
	return changed
}

// prepareWatches updates the watches for the state next, and reports whether they are complete.
func (t *Snapshotter) prepareWatches(ctx context.Context, next *state) bool {
	w := t.watcher
	if w == nil {
		return false
	}
	// In these configurations, only Git can map the path of an event to its index entry.
	if t.addConfig.Sparse || next.Base.Partial || t.addConfig.IgnoreCase {
		w.queue.close()
		w.needsReset = true
		t.watching.Store(false)
		return false
	}
	w.needsReset = w.needsReset || !maps.Equal(next.submodules, t.state.submodules)
	t.markTrackedIgnoredDirs(ctx, next.Base.Tree)
	t.ignores.Start()
	return t.updateWatches(ctx, next) == nil
}

// markTrackedIgnoredDirs marks as stale each ignored directory in which base tracks a file, so that
// it gets a watch.
func (t *Snapshotter) markTrackedIgnoredDirs(ctx context.Context, base git.Hash) {
	for dir := range t.watcher.ignoredDirs {
		if indexed, err := t.reader.FindEntry(ctx, base, dir); err != nil || indexed.Hash != "" {
			t.watcher.staleDirs[dir] = true
		}
	}
}

// updateWatches replaces the stale watches. If it reaches the watch limit it stops watching
// permanently. After any other failure, the next call rebuilds all watches.
func (t *Snapshotter) updateWatches(ctx context.Context, s *state) error {
	w := t.watcher
	roots, err := t.removeStaleWatches()
	if err == nil && len(roots) > 0 {
		err = t.watchDirs(ctx, s, roots)
	}
	w.staleDirs, w.needsReset = pathSet{}, err != nil
	t.watching.Store(err == nil)
	if errors.Is(err, errWatchLimit) {
		t.stopWatching()
	}
	return err
}

// removeStaleWatches removes the out-of-date watches, and returns the directories to watch again.
func (t *Snapshotter) removeStaleWatches() ([]dirEntry, error) {
	w := t.watcher
	if w.needsReset {
		// Removing each watch would queue an IN_IGNORED event for it, and could overflow the queue.
		w.dirs, w.ignoredDirs = map[int32]string{}, pathSet{}
		return []dirEntry{{"", true}}, w.queue.reopen()
	}
	if len(w.staleDirs) == 0 {
		return nil, nil
	}
	for watch, dir := range w.dirs {
		if w.staleDirs.matches(dir) {
			w.queue.remove(watch)
			delete(w.dirs, watch)
		}
	}
	maps.DeleteFunc(w.ignoredDirs, func(dir string, _ bool) bool { return w.staleDirs.matches(dir) })
	var roots []dirEntry
	for dir := range w.staleDirs {
		if metadata, _ := lstat(t.absolutePath(dir)); metadata.hasType(unix.S_IFDIR) && !w.staleDirs.matches(parentDir(dir)) {
			roots = append(roots, dirEntry{dir, true})
		}
	}
	return roots, nil
}

// watchDirs watches the directories at and under dirs that can contain a file of the snapshot. It
// watches each before listing it, so that no change is missed.
func (t *Snapshotter) watchDirs(ctx context.Context, s *state, dirs []dirEntry) error {
	w, repositories := t.watcher, t.reader.NewSeparateRepositoryFinder(s.Base.Tree)
	for len(dirs) > 0 {
		for _, dir := range dirs {
			w.ignoredDirs[dir.path] = true
		}
		included, err := t.filterIgnored(ctx, s.Base.Tree, dirs, func(path string) bool { return path == "" })
		if err != nil {
			return err
		}
		dirs = nil
		for _, dir := range included {
			delete(w.ignoredDirs, dir.path)
			err := w.add(t.absolutePath(dir.path), dir.path)
			if err == nil && dir.path != "" {
				err = t.watchGitDir(ctx, s, dir.path)
			}
			if err == nil && !s.declaredSubmodules.matches(dir.path) {
				var isSeparate bool
				if isSeparate, err = repositories.Contains(ctx, dir.path); isSeparate {
					w.ignoredDirs[dir.path] = true
					continue
				}
			}
			children, listErr := t.listDirectory(dir.path)
			if err := cmp.Or(err, listErr, context.Cause(ctx)); err != nil {
				return err
			}
			dirs = append(dirs, slices.DeleteFunc(children, func(entry dirEntry) bool { return !entry.isDir })...)
		}
	}
	return nil
}

// watchGitDir watches the Git directory of the submodule or nested repository at dir, if there is
// one, because a commit changes none of its files.
func (t *Snapshotter) watchGitDir(ctx context.Context, s *state, dir string) error {
	gitDir := t.absolutePath(dir + "/.git")
	if s.declaredSubmodules[dir] {
		nested, err := t.repo.OpenNestedRepo(ctx, dir)
		if nested == nil {
			return err
		}
		gitDir = nested.GitDir
	} else if metadata, _ := lstat(gitDir); !metadata.hasType(unix.S_IFDIR) {
		return nil
	}
	return t.watcher.add(gitDir, dir+"/.git")
}

// add watches the directory absolutePath, whose events are reported under path.
func (w *watcher) add(absolutePath, path string) error {
	if len(w.dirs) >= w.watchLimit {
		return errWatchLimit
	}
	watch, err := w.queue.add(absolutePath)
	if err == nil {
		w.dirs[watch] = path
	}
	if isNotExist(err) {
		return nil // its parent directory gets an event for the removal
	}
	return err
}
