package snapshot

import (
	"context"
	"slices"

	"hop/internal/git"
)

// untracking is the files that stay out of a workspace's snapshots because they were untracked, and
// the inputs of that decision.
type untracking struct {
	paths pathSet

	anchor         git.Hash     // "" outside a workspace
	anchorMetadata fileMetadata // of git.Repo.AnchorPath
	removedPaths   pathSet      // the anchor's files that the index lacks, and their ancestors
	head           git.Hash     // "" unless the decision depends on it
}

// FindIndexOnlyPaths is git.Reader.FindIndexOnlyPaths, with the trees of recent snapshots cached.
func (t *Snapshotter) FindIndexOnlyPaths(ctx context.Context, from, to git.Hash) (git.IndexOnlyPaths, error) {
	return t.reader.FindIndexOnlyPaths(ctx, from, to)
}

// findUntracking finds the untracked files of a workspace whose index has the tree indexed.
func (t *Snapshotter) findUntracking(ctx context.Context, indexed git.Hash) (untracking, error) {
	u := untracking{anchorMetadata: stat(t.repo.AnchorPath()), removedPaths: pathSet{}}
	anchor, err := t.repo.ReadAnchor()
	if err != nil || anchor.Commit == "" {
		return u, err
	}
	u.anchor, u.paths = anchor.Commit, newPathSet(anchor.UntrackedCopies)
	staged, err := t.reader.ListChanges(ctx, anchor.Commit, indexed)
	// An empty index is the first step of rebuilding it, as in `git rm -r --cached . && git add .`.
	if err != nil || indexed == t.repo.EmptyTree() && len(staged) > 1 {
		return u, err
	}
	untracked := t.selectUntrackedFiles(staged, u.anchorMetadata.Modified)
	for _, change := range staged {
		for path := change.Path; change.Kind == git.Deleted && path != ""; path = parentDir(path) {
			u.removedPaths[path] = true
		}
	}
	if len(untracked) == 0 {
		return u, nil
	}
	// `git reset` to an older commit also removes files from the index and leaves them on disk.
	if u.head, err = t.reader.Resolve(ctx, "HEAD"); err != nil || u.head == "" {
		return u, err
	}
	if u.head != anchor.Commit {
		if isDescendant, err := t.repo.IsAncestor(ctx, anchor.Commit, u.head); !isDescendant {
			return u, err
		}
	}
	for _, path := range untracked {
		u.paths[path] = true
	}
	return u, nil
}

// selectUntrackedFiles returns the deletions in staged that leave the original file on disk. After
// `git rm` or `git mv`, a file at the old path is a new one. anchorTime is when the anchor's files
// were complete, in Unix nanoseconds.
func (t *Snapshotter) selectUntrackedFiles(staged []git.Change, anchorTime int64) (paths []string) {
	addedPaths := map[git.Hash][]string{}
	for _, change := range staged {
		if change.Kind == git.Created {
			addedPaths[change.New.Hash] = append(addedPaths[change.New.Hash], change.Path)
		}
	}
	for _, change := range staged {
		if change.Kind != git.Deleted || !t.repo.HasFile(change.Path) {
			continue
		}
		var isOriginal bool
		copies := addedPaths[change.Old.Hash]
		if birthTime := readBirthTime(t.absolutePath(change.Path)); birthTime > 0 && birthTime <= anchorTime {
			// A staged copy that is missing was renamed with `git mv`, and back without Git.
			isOriginal = !slices.ContainsFunc(copies, func(path string) bool { return !t.repo.HasFile(path) })
		} else {
			isOriginal = len(copies) == 0 && t.repo.IsChangeApplied(git.Change{Path: change.Path, New: change.Old})
		}
		if isOriginal {
			paths = append(paths, change.Path)
		}
	}
	return paths
}

// isUntrackingCurrent reports whether t.state.untracking holds after the paths in changed have
// changed, provided that the index has not.
func (t *Snapshotter) isUntrackingCurrent(ctx context.Context, changed pathSet) bool {
	u := t.state.untracking
	for path := range changed {
		if u.removedPaths[path] {
			return false
		}
	}
	if u.head != "" {
		if head, _ := t.reader.Resolve(ctx, "HEAD"); head != u.head {
			return false
		}
	}
	return stat(t.repo.AnchorPath()) == u.anchorMetadata
}
