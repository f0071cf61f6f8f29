package snapshot

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"hop/internal/git"
)

var errScanRequired = errors.New("a full scan is required")

// maxIndexChanges is the most paths that may change together with the index in an incremental
// update. Above it a scan is faster, because Git need not read files that it has just checked out.
const maxIndexChanges = 200

// updateIncrementally updates t.state for the paths in changed. If it fails, t.state is invalid
// until the next scan.
func (t *Snapshotter) updateIncrementally(ctx context.Context, changed pathSet) error {
	s := t.state
	index, err := t.openIndex()
	if err != nil {
		return err
	}
	defer index.file.Close()
	if exists, _ := t.freshenTree(ctx, s.Tree); !exists || t.watcher.needsReset {
		return errScanRequired
	}
	isUntrackingCurrent := index.key == s.Base.Key && t.isUntrackingCurrent(ctx, changed)
	if len(changed) == 0 && isUntrackingCurrent {
		return nil
	}
	if exists, _ := t.freshenTree(ctx, s.Base.Tree); !exists {
		return errScanRequired
	}
	unlock, err := t.lockStateDir(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if index.key != s.Base.Key {
		if err := t.switchBaseline(ctx, index, changed); err != nil {
			return err
		}
	}
	if !isUntrackingCurrent {
		current, err := t.findUntracking(ctx, s.Base.Tree)
		if err != nil || !maps.Equal(current.paths, s.untracking.paths) {
			return errScanRequired
		}
		s.untracking = current
	}

	dirs := maps.Clone(t.watcher.staleDirs)
	if err := t.updateWatches(ctx, s); err != nil {
		return err
	}
	for path := range changed {
		if submodule := s.submodules.findAncestor(path); submodule != "" {
			changed[submodule], dirs[submodule] = true, true
		}
	}
	p := t.newTreeUpdate(s, s.Tree, s.removeRecords(changed, dirs))
	if err := p.collectChangedPaths(ctx, changed); err != nil {
		return err
	}
	return p.writeTree(ctx)
}

// switchBaseline bases t.state on a new version of the index, which `git add` and even `git status`
// write, and adds the paths whose entries differ to changed.
func (t *Snapshotter) switchBaseline(ctx context.Context, index worktreeIndex, changed pathSet) error {
	s := t.state
	if s.isOverLimit || len(changed) > maxIndexChanges {
		return errScanRequired
	}
	t.removeStaleIndexes(index.key)
	base, err := t.copyIndex(ctx, index)
	if err != nil {
		return err
	}
	previous := s.Base
	s.Base = base // a fallback scan can reuse the copy
	onlyFiles, changesTracking := true, false
	err = t.reader.Diff(ctx, "", previous.Tree, base.Tree, func(path string, before, after git.Entry) {
		if (before.Mode == git.ModeTree) != (after.Mode == git.ModeTree) {
			// A separate repository's files are included only while one of them is tracked.
			changesTracking = changesTracking || t.repo.StatPath(path+"/.git") != nil || t.repo.IsBareRepository(path)
		}
		if before.Mode != git.ModeTree && after.Mode != git.ModeTree {
			changed[path] = true
			metadata, _ := lstat(t.absolutePath(path))
			onlyFiles = onlyFiles && !metadata.hasType(unix.S_IFDIR)
		}
	})
	if err != nil || !onlyFiles || changesTracking || base.Partial || len(changed) > maxIndexChanges || !slices.Equal(previous.Gitlinks, base.Gitlinks) {
		return errScanRequired
	}
	t.markTrackedIgnoredDirs(ctx, base.Tree)
	return nil
}

// removeRecords removes the records and omissions of paths and of everything under dirs, and
// returns the removed records.
func (s *state) removeRecords(paths, dirs pathSet) map[string]fileRecord {
	dropped := map[string]fileRecord{}
	drop := func(path string) {
		if r, ok := s.Files[path]; ok {
			dropped[path] = r
		}
		delete(s.Files, path)
		delete(s.omitted, path)
	}
	for path := range paths {
		drop(path)
	}
	if len(dirs) > 0 {
		for _, path := range slices.AppendSeq(slices.Collect(maps.Keys(s.Files)), maps.Keys(s.omitted)) {
			if dirs.matches(path) {
				drop(path)
			}
		}
	}
	return dropped
}

// collectChangedPaths collects the files at the paths in changed. It returns errScanRequired if
// their change can affect other paths.
func (p *treeUpdate) collectChangedPaths(ctx context.Context, changed pathSet) error {
	if err := p.collectFiles(ctx, changed, nil); err != nil {
		return err
	}
	// Which files are within the total limits depends on all untracked files.
	trackedCount := 0
	for _, f := range p.files {
		if f.Stamp.Linked {
			return errScanRequired // its other hard links got no event
		}
		if changed[f.path] && !f.isUntracked() {
			trackedCount++
		}
	}
	if p.exceedsTotalLimits() || p.next.isOverLimit && trackedCount < len(changed) {
		return errScanRequired
	}
	return nil
}
