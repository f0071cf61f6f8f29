package git

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/renameio/v2"
)

// IndexOnlyPaths selects the files that a change untracks, or tracks again. Deleting or creating
// such a path in a tree leaves an existing file on disk as it is. A member also selects its
// descendants, and is quoted if JSON could not store it.
type IndexOnlyPaths []string

func quotePath(name string) string {
	if !utf8.ValidString(name) || strings.HasPrefix(name, `"`) {
		return strconv.Quote(name)
	}
	return name
}

// NewMatcher returns a function that reports whether p selects a path.
func (p IndexOnlyPaths) NewMatcher() func(name string) bool {
	isMember := map[string]bool{}
	for _, member := range p {
		isMember[member] = true
	}
	return func(name string) bool {
		for len(p) > 0 && name != "." {
			if isMember[quotePath(name)] {
				return true
			}
			name = path.Dir(name)
		}
		return false
	}
}

// HasFile reports whether name exists in the working tree and is not a directory.
func (r *Repo) HasFile(name string) bool {
	info := r.StatPath(name)
	return info != nil && !info.IsDir()
}

// FindIndexOnlyPaths returns the files that the tree from has and the tree to lacks, but that are
// still on disk. If that is true of all files in a directory, it returns the directory.
func (r *Reader) FindIndexOnlyPaths(ctx context.Context, from, to Hash) (paths IndexOnlyPaths, err error) {
	changes, err := r.ListChanges(ctx, from, to)
	if err != nil {
		return nil, err
	}
	isCreated := map[string]bool{}
	for _, change := range changes {
		if change.Kind == Created {
			isCreated[strings.ToLower(change.Path)] = true
		}
	}
	var files []string
	hasDeletion := map[string]bool{}
	for _, change := range changes {
		switch {
		case change.Kind != Deleted:
		// On a case-insensitive file system, the old name of a case-only rename still exists.
		case r.repo.HasFile(change.Path) && !isCreated[strings.ToLower(change.Path)]:
			files = append(files, change.Path)
		default:
			for dir := path.Dir(change.Path); dir != "."; dir = path.Dir(dir) {
				hasDeletion[dir] = true
			}
		}
	}
	for _, name := range files {
		for dir := path.Dir(name); dir != "." && !hasDeletion[dir]; dir = path.Dir(dir) {
			if entry, err := r.FindEntry(ctx, to, dir); err != nil {
				return nil, err
			} else if entry.Hash != "" {
				break
			}
			name = dir
		}
		paths = append(paths, quotePath(name))
	}
	return slices.Compact(paths), nil
}

// partitionChanges splits the changes of f into those that write or delete a file, and those that
// leave the disk as it is.
func (r *Repo) partitionChanges(ctx context.Context, f FastForward) (fileChanges, indexOnlyChanges []Change, err error) {
	changes, err := r.ListChanges(ctx, f.From, f.To)
	isSelected := f.IndexOnly.NewMatcher()
	for _, change := range changes {
		isIndexOnly := change.Kind != Changed && isSelected(change.Path)
		if isIndexOnly && change.Kind == Created {
			info := r.StatPath(change.Path)
			isIndexOnly = info != nil && !info.IsDir() && (!f.IsResuming || !r.isPartiallyWritten(ctx, change, info))
		}
		if isIndexOnly {
			indexOnlyChanges = append(indexOnlyChanges, change)
		} else {
			fileChanges = append(fileChanges, change)
		}
	}
	return fileChanges, indexOnlyChanges, err
}

// collectNewEntries returns the argument of Index.SetEntries that applies changes.
func collectNewEntries(changes []Change) map[string]Entry {
	entries := map[string]Entry{}
	for _, change := range changes {
		entries[change.Path] = cmp.Or(change.New, Entry{absentMode, change.Old.Hash})
	}
	return entries
}

// StageChanges applies changes to the working tree's own index, and to no file.
func (r *Repo) StageChanges(ctx context.Context, changes []Change) error {
	return Index{repo: r, config: checkoutConfig}.SetEntries(ctx, collectNewEntries(changes))
}

// Anchor describes a workspace as Hop last set its HEAD and index.
type Anchor struct {
	Commit Hash
	// UntrackedCopies are files that stayed on disk when they were untracked. They are not new
	// files unless they are staged.
	UntrackedCopies []string
}

// AnchorPath returns the file that stores the Anchor, as NUL-terminated records.
func (r *Repo) AnchorPath() string { return filepath.Join(r.GitDir, "hop-anchor") }

// WriteAnchor replaces the working tree's Anchor atomically.
func (r *Repo) WriteAnchor(anchor Anchor) error {
	content := []byte(strings.Join(append([]string{string(anchor.Commit)}, anchor.UntrackedCopies...), "\x00") + "\x00")
	if len(anchor.UntrackedCopies) > 0 {
		return renameio.WriteFile(r.AnchorPath(), content, 0o666, renameio.WithTempDir(r.GitDir))
	}
	// A lost anchor without copies only keeps files tracked, so it is not worth a sync.
	tempPath := r.AnchorPath() + ".new"
	if err := os.WriteFile(tempPath, content, 0o666); err != nil {
		return err
	}
	return os.Rename(tempPath, r.AnchorPath())
}

// ReadAnchor returns the working tree's Anchor, which is zero outside a workspace.
func (r *Repo) ReadAnchor() (Anchor, error) {
	content, err := readLine(r.AnchorPath())
	records := splitNUL([]byte(content))
	if len(records) == 0 {
		return Anchor{}, err
	}
	return Anchor{Hash(records[0]), records[1:]}, err
}
