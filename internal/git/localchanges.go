package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"hop/internal/usererr"
)

// absentMode is the mode of an unmerged index entry in a raw diff. Setting it removes an entry.
const absentMode Mode = "000000"

// localChangeDetector finds the user's changes that a FastForward would overwrite. Git's own check
// is not enough, because it silently overwrites ignored files.
type localChangeDetector struct {
	repo             *Repo
	changes          map[string]Change // those that write or delete a file
	indexOnlyChanges map[string]Change
	recordedEntries  map[string][]Entry // the entries of its RecordedTrees that differ from its From
	blockedPaths     map[string]bool
}

// RequireNoLocalChanges fails if writing the files of f would overwrite a change by the user.
func (r *Repo) RequireNoLocalChanges(ctx context.Context, f FastForward) error {
	d, err := r.detectLocalChanges(ctx, f)
	if err != nil {
		return err
	}
	return d.err()
}

// validateFilesAndIndex is RequireNoLocalChanges that also validates the index. It returns the
// changes of f whose paths have a staged entry that may be replaced.
func (r *Repo) validateFilesAndIndex(ctx context.Context, f FastForward) (stagedChanges []Change, err error) {
	var d *localChangeDetector
	var staged []Change
	var group errgroup.Group
	group.Go(func() (err error) {
		d, err = r.detectLocalChanges(ctx, f)
		return err
	})
	group.Go(func() error {
		records, err := r.runRecords(ctx, invocation{args: []string{"diff-index", "--cached", "-z", "--raw", "--no-renames", "--ignore-submodules=none", string(f.From)}})
		if err == nil {
			staged, err = parseRawDiff(records)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, entry := range staged {
		change, isChanged := d.changes[entry.Path]
		indexOnlyChange, isIndexOnly := d.indexOnlyChanges[entry.Path]
		switch {
		case isIndexOnly && entry.New.Mode != absentMode:
			// Replacing the staged entry loses nothing if the file has the same content.
			if !d.isReplaceable(indexOnlyChange, entry.New) && !r.matchesEntry(entry.Path, entry.New) {
				d.blockedPaths[entry.Path] = true
			}
		case entry.New.Mode == absentMode, isChanged && !d.isReplaceable(change, entry.New):
			d.blockedPaths[entry.Path] = true
		case isChanged:
			stagedChanges = append(stagedChanges, change)
		}
	}
	return stagedChanges, d.err()
}

func (r *Repo) detectLocalChanges(ctx context.Context, f FastForward) (*localChangeDetector, error) {
	d := &localChangeDetector{repo: r, changes: map[string]Change{}, indexOnlyChanges: map[string]Change{}, recordedEntries: map[string][]Entry{}, blockedPaths: map[string]bool{}}
	changes, indexOnlyChanges, err := r.partitionChanges(ctx, f)
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		d.changes[change.Path] = change
	}
	for _, change := range indexOnlyChanges {
		d.indexOnlyChanges[change.Path] = change
	}
	for _, tree := range f.RecordedTrees {
		edits, err := r.ListChanges(ctx, f.From, tree)
		if err != nil {
			return nil, err
		}
		for _, edit := range edits {
			d.recordedEntries[edit.Path] = append(d.recordedEntries[edit.Path], edit.New)
		}
	}
	var present, missing []Change
	for _, change := range changes {
		info, err := d.lstat(change.Path)
		switch {
		case err != nil:
			return nil, err
		case info == nil && !d.isReplaceable(change, Entry{}) && !f.IsResuming:
			missing = append(missing, change)
		case info == nil, f.IsResuming && r.isPartiallyWritten(ctx, change, info):
		case info.IsDir():
			if err := d.checkDirectory(change); err != nil {
				return nil, err
			}
		case !d.isCaseOnlyRename(change, info):
			present = append(present, change)
		}
	}
	return d, errors.Join(d.checkFiles(ctx, present), d.checkMissingFiles(ctx, missing))
}

// isPartiallyWritten reports whether the file at change.Path contains a prefix of its new content,
// so that overwriting it loses no data.
func (r *Repo) isPartiallyWritten(ctx context.Context, change Change, info fs.FileInfo) bool {
	if !info.Mode().IsRegular() || info.Size() == 0 {
		return info.Mode().IsRegular()
	}
	// An interrupted write ends at a multiple of Git's buffer size or the disk's block size.
	if info.Size()%512 != 0 || change.Kind == Deleted {
		return false
	}
	content, err := os.ReadFile(filepath.Join(r.Dir, change.Path))
	newContent, readErr := r.ReadBlob(ctx, change.New.Hash)
	return err == nil && readErr == nil && bytes.HasPrefix(newContent, content)
}

// isReplaceable reports whether change may overwrite the entry actual.
func (d *localChangeDetector) isReplaceable(change Change, actual Entry) bool {
	return actual == change.Old || actual == change.New || slices.Contains(d.recordedEntries[change.Path], actual)
}

// lstat returns the metadata of name, or nil if it is absent, and follows no symbolic link. If an
// ancestor is not a directory and is not in d.changes, the ancestor is marked blocked.
func (d *localChangeDetector) lstat(name string) (fs.FileInfo, error) {
	if dir := path.Dir(name); dir != "." {
		info, err := d.lstat(dir)
		if info == nil || err != nil {
			return nil, err
		}
		if !info.IsDir() {
			if _, isChanged := d.changes[dir]; !isChanged {
				d.blockedPaths[dir] = true
			}
			return nil, nil
		}
	}
	info, err := os.Lstat(filepath.Join(d.repo.Dir, name))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return info, err
}

// isCaseOnlyRename reports whether actual, the file at the path that change creates, is a file that
// d.changes deletes. That happens on a case-insensitive file system.
func (d *localChangeDetector) isCaseOnlyRename(change Change, actual fs.FileInfo) bool {
	if change.Kind != Created {
		return false
	}
	for name, other := range d.changes {
		if other.Kind == Deleted && strings.EqualFold(name, change.Path) {
			info, err := os.Lstat(filepath.Join(d.repo.Dir, name))
			return err == nil && os.SameFile(info, actual)
		}
	}
	return false
}

// checkDirectory checks a directory that is at change.Path in place of a file. It marks as blocked
// the first file in it that is not in d.changes.
func (d *localChangeDetector) checkDirectory(change Change) error {
	if change.New.Mode == ModeSubmodule || change.Old.Mode == ModeSubmodule && change.Kind == Deleted {
		return nil // Git does not modify a submodule's directory
	}
	name, err := d.repo.findFile(change.Path, func(name string) bool { return d.changes[name].Kind == "" })
	if name != "" {
		d.blockedPaths[name] = true
	}
	return err
}

// checkFiles marks as blocked the files whose entry, as `git add` computes it, is not replaceable.
func (d *localChangeDetector) checkFiles(ctx context.Context, changes []Change) error {
	changes = slices.DeleteFunc(changes, func(change Change) bool { return d.repo.matchesEntry(change.Path, change.Old) })
	if len(changes) == 0 {
		return nil
	}
	dir, err := os.MkdirTemp(d.repo.GitDir, tempIndexPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	index := d.repo.NewIndex(filepath.Join(dir, "index"))
	if err := index.setOldEntries(ctx, changes); err != nil {
		return err
	}
	if err := index.runOnPaths(ctx, ListChangedPaths(changes), "update-index", "--add", "--replace", "--info-only"); err != nil {
		return err
	}
	return index.VisitEntries(ctx, func(actual IndexEntry) {
		if !d.isReplaceable(d.changes[actual.Path], actual.Entry) {
			d.blockedPaths[actual.Path] = true
		}
	})
}

// checkMissingFiles marks the missing files of changes as blocked, because the user deleted them,
// unless a sparse checkout excludes them.
func (d *localChangeDetector) checkMissingFiles(ctx context.Context, changes []Change) error {
	if len(changes) == 0 {
		return nil
	}
	for _, change := range changes {
		d.blockedPaths[change.Path] = true
	}
	records, err := d.repo.runRecords(ctx, invocation{args: []string{"ls-files", "-t", "-z"}})
	for _, record := range records {
		if name, skipped := strings.CutPrefix(record, "S "); skipped && slices.ContainsFunc(changes, func(c Change) bool { return c.Path == name }) {
			delete(d.blockedPaths, name)
		}
	}
	return err
}

// setOldEntries sets the path of each of changes to its Old entry.
func (x Index) setOldEntries(ctx context.Context, changes []Change) error {
	entries := map[string]Entry{}
	for _, change := range changes {
		entries[change.Path] = cmp.Or(change.Old, Entry{absentMode, change.New.Hash})
	}
	return x.SetEntries(ctx, entries)
}

func (d *localChangeDetector) err() error {
	if len(d.blockedPaths) == 0 {
		return nil
	}
	return usererr.New(usererr.RootBlocked, "your uncommitted changes in %s would be overwritten: %s", d.repo.Dir, FormatPaths(slices.Sorted(maps.Keys(d.blockedPaths)))).
		WithHint("commit, move or discard them")
}

// IsChangeApplied reports whether change.Path on disk is byte for byte the result of change.
func (r *Repo) IsChangeApplied(change Change) bool {
	return change.Kind == Deleted && r.StatPath(change.Path) == nil || r.matchesEntry(change.Path, change.New)
}

// maxInProcessHashSize is the largest file that is cheaper to hash here than with a Git process.
const maxInProcessHashSize = 4 << 20

// matchesEntry reports whether name is a regular file with exactly the mode and content of entry.
func (r *Repo) matchesEntry(name string, entry Entry) bool {
	info := r.StatPath(name)
	if info == nil || !info.Mode().IsRegular() || info.Size() > maxInProcessHashSize {
		return false
	}
	mode := ModeFile
	if info.Mode()&0o100 != 0 {
		mode = ModeExecutable
	}
	content, err := os.ReadFile(filepath.Join(r.Dir, name))
	return err == nil && entry == Entry{mode, r.HashObject(BlobObject, content)}
}
