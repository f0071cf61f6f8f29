package git

import (
	"context"
	"fmt"
	"slices"

	"hop/internal/pathname"
)

// The kinds of Conflict that ListPathConflicts returns.
const (
	reservedPathConflict  = "reserved path"
	pathCollisionConflict = "path collision"
)

// IsPathConflict reports whether c came from ListPathConflicts.
func (c Conflict) IsPathConflict() bool {
	return c.Kind == reservedPathConflict || c.Kind == pathCollisionConflict
}

// ListPathConflicts lists the paths that the tree to adds to the tree from, and that `git add`
// refuses or that differ from another path of to only in case or Unicode normalisation. It reads
// only the directories that differ, and their aliases.
func (r *Repo) ListPathConflicts(ctx context.Context, from, to Hash) ([]Conflict, error) {
	finder := pathConflictFinder{repo: r, reader: r.sharedReader}
	if finder.reader == nil {
		finder.reader = r.NewReader()
		defer finder.reader.Stop()
	}
	err := finder.visitDirectory(ctx, from, namedEntry{"", Entry{ModeTree, to}}, nil)
	return finder.conflicts, err
}

type pathConflictFinder struct {
	repo      *Repo
	reader    *Reader
	config    *AddConfig // read only if a path is reserved under some configuration
	conflicts []Conflict
}

// namedEntry is a tree's entry with its full path.
type namedEntry struct {
	path string
	Entry
}

func (dir namedEntry) newChild(entry TreeEntry) namedEntry {
	if dir.path == "" {
		return namedEntry{entry.Name, entry.Entry()}
	}
	return namedEntry{dir.path + "/" + entry.Name, entry.Entry()}
}

// visitDirectory compares dir with from, its earlier tree. aliases are the other directories whose
// paths fold to that of dir, which the earlier tree already had.
func (f *pathConflictFinder) visitDirectory(ctx context.Context, from Hash, dir namedEntry, aliases []namedEntry) error {
	before, err := f.reader.ReadTree(ctx, from)
	if err != nil {
		return err
	}
	after, err := f.reader.ReadTree(ctx, dir.Hash)
	if err != nil {
		return err
	}
	// Each key is the folded name of a changed entry, and its value is all entries with that key.
	var changed []TreeEntry
	groups := map[string][]namedEntry{}
	for _, entry := range after {
		if i, isFound := slices.BinarySearchFunc(before, entry, TreeEntry.Compare); !isFound || before[i] != entry {
			changed, groups[pathname.Fold(entry.Name)] = append(changed, entry), nil
		}
	}
	for _, parent := range append([]namedEntry{dir}, aliases...) {
		tree, err := f.reader.ReadTree(ctx, parent.Subtree())
		if err != nil {
			return err
		}
		for _, entry := range tree {
			key := pathname.Fold(entry.Name)
			if group, isChanged := groups[key]; isChanged {
				groups[key] = append(group, parent.newChild(entry))
			}
		}
	}
	for _, entry := range changed {
		child := dir.newChild(entry)
		others := slices.DeleteFunc(slices.Clone(groups[pathname.Fold(entry.Name)]), func(other namedEntry) bool { return other == child })
		if err := f.visitEntry(ctx, before.Find(entry.Name), child, others, len(aliases) > 0); err != nil {
			return err
		}
	}
	return nil
}

// visitEntry checks a changed entry, whose earlier value is before, against the aliases of its path.
func (f *pathConflictFinder) visitEntry(ctx context.Context, before Entry, entry namedEntry, aliases []namedEntry, parentHasAliases bool) (err error) {
	isNew, isSymlink := before.Hash == "", entry.Mode == ModeSymlink
	if (isNew || isSymlink && before.Mode != ModeSymlink) && (pathname.Protection{HFS: true, NTFS: true}).IsReserved(entry.path, isSymlink) {
		if f.config == nil {
			if f.config, err = f.repo.ReadAddConfig(ctx); err != nil {
				return err
			}
		}
		if f.config.Protection.IsReserved(entry.path, isSymlink) {
			f.addConflict(reservedPathConflict, entry, "Git refuses the path %+q, which a file system may treat as .git or as a symbolic link named .gitmodules", entry.path)
			return nil
		}
	}
	for _, alias := range aliases {
		// Where the parents already collide, two directories add no collision of their own.
		if isNew && (!parentHasAliases || entry.Mode != ModeTree || alias.Mode != ModeTree) {
			f.addConflict(pathCollisionConflict, entry, "%+q differs from %+q only in case or Unicode normalisation, so some file systems cannot store both", entry.path, alias.path)
			return nil
		}
	}
	if entry.Mode != ModeTree {
		return nil
	}
	return f.visitDirectory(ctx, before.Subtree(), entry, aliases)
}

func (f *pathConflictFinder) addConflict(kind string, entry namedEntry, format string, args ...any) {
	f.conflicts = append(f.conflicts, Conflict{Kind: kind, Paths: []string{entry.path}, Message: fmt.Sprintf(format, args...)})
}
