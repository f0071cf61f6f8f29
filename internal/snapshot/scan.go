package snapshot

import (
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"time"

	"hop/internal/git"
)

// errAttributesChanged means that the private index marks files as unmodified that were compared
// under different attributes.
var errAttributesChanged = errors.New("the attributes changed")

// scan replaces t.state with one built from the paths that `git status` reports.
func (t *Snapshotter) scan(ctx context.Context, useMonitor bool) error {
	unlock, err := t.lockStateDir(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	index, err := t.openIndex()
	if err != nil {
		return err
	}
	defer index.file.Close()
	t.removeStaleIndexes(index.key)

	last, reusable, err := t.loadLastState(ctx, index.key)
	if err != nil {
		return err
	}
	// If the private index is out of date, or corrupt after a crash, scan with a new copy.
	if !reusable || t.scanFrom(ctx, last.Base, last, useMonitor) != nil {
		base, err := t.copyIndex(ctx, index)
		if err != nil {
			return err
		}
		last.Base = baseline{}
		if err := t.scanFrom(ctx, base, last, useMonitor); err != nil {
			return err
		}
	}
	if t.state.Base.Key == last.Base.Key && t.state.Tree == last.Tree && maps.Equal(t.state.Files, last.Files) {
		return nil
	}
	return t.saveCache()
}

// loadLastState returns the last valid state of this or another process, and whether its private
// index has key and can be reused.
func (t *Snapshotter) loadLastState(ctx context.Context, key string) (last state, reusable bool, err error) {
	last = *t.state
	if last.Base.Key != key {
		if cached := t.loadCache(); cached.Base.Key == key || last.Tree == "" {
			last = *cached
		}
	}
	if last.Tree == "" || last.Rules != t.addConfig.Digest {
		return state{}, false, nil
	}
	if exists, err := t.freshenTree(ctx, last.Tree); !exists {
		return state{}, false, err
	}
	if _, err := os.Stat(t.indexPath(key)); err != nil || last.Base.Key != key {
		return last, false, nil
	}
	reusable, err = t.freshenTree(ctx, last.Base.Tree)
	return last, reusable, err
}

// scanFrom scans against base, reuses the hashes in last, and replaces t.state if it succeeds.
func (t *Snapshotter) scanFrom(ctx context.Context, base baseline, last state, useMonitor bool) error {
	next := &state{Base: base, Rules: t.addConfig.Digest, Tree: base.Tree, Files: map[string]fileRecord{}, omitted: map[string]Reason{}}
	if err := t.findSubmodules(ctx, next); err != nil {
		return err
	}
	// Without a watcher, the patterns may have changed since they were last read.
	t.resetPatternReaders()
	t.attributes = t.repo.NewAttributeReader(t.addConfig, t.indexPath(base.Key))
	// Add the watches before the scan, so that one of the two sees every change.
	watched := t.prepareWatches(ctx, next)
	modifiedPaths, err := t.listModifiedPaths(ctx, base, useMonitor)
	if err != nil {
		return err
	}
	if next.untracking, err = t.findUntracking(ctx, base.Tree); err != nil {
		return err
	}
	p := t.newTreeUpdate(next, last.Tree, last.Files)
	// Git has applied the ignore patterns to modifiedPaths, and has not listed the submodules.
	paths := newPathSet(modifiedPaths)
	maps.Copy(paths, next.submodules)
	if err := p.collectFiles(ctx, paths, func(path string) bool { return !next.submodules[path] }); err != nil {
		return err
	}
	if next.isOverLimit = p.exceedsTotalLimits(); next.isOverLimit {
		p.omitExcessFiles()
	}
	if err := p.writeTree(ctx); err != nil {
		return err
	}
	if last.Base.Key == base.Key && !maps.Equal(listModifiedAttributeFiles(&last), listModifiedAttributeFiles(next)) {
		return errAttributesChanged
	}
	t.state, t.isStateCurrent = next, watched
	return nil
}

func (t *Snapshotter) listModifiedPaths(ctx context.Context, base baseline, useMonitor bool) ([]string, error) {
	started := time.Now()
	// These processes start while Git scans.
	t.attributes.Start()
	t.reader.Start()
	index := t.repo.NewIndex(t.indexPath(base.Key))
	paths, err := index.ListModifiedPaths(ctx, t.addConfig, useMonitor)
	if err != nil {
		// The untracked cache may now record an unreadable directory as empty.
		os.Remove(t.indexPath(base.Key))
		return nil, err
	}
	return paths, index.LimitModTime(started.Add(-timestampResolution))
}

// findSubmodules sets s.submodules to the paths that may be recorded as a gitlink.
func (t *Snapshotter) findSubmodules(ctx context.Context, s *state) error {
	declared, err := t.repo.ListDeclaredSubmodules(ctx)
	if err != nil {
		return err
	}
	s.declaredSubmodules, s.submodules = newPathSet(declared), newPathSet(s.Base.Gitlinks)
	for path := range s.declaredSubmodules {
		if !filepath.IsLocal(path) || path == "." || t.addConfig.Protection.IsReserved(path, false) {
			continue
		}
		entry, err := t.reader.FindEntry(ctx, s.Base.Tree, path)
		if err != nil {
			return err
		}
		if entry.Mode != git.ModeTree {
			s.submodules[path] = true
		}
	}
	return nil
}

// listModifiedAttributeFiles returns the blobs of the .gitattributes files that differ from the
// index.
func listModifiedAttributeFiles(s *state) map[string]git.Hash {
	files := map[string]git.Hash{}
	for name, file := range s.Files {
		if path.Base(name) == ".gitattributes" && file.Entry.Hash != file.Indexed.Hash {
			files[name] = file.Entry.Hash
		}
	}
	return files
}
