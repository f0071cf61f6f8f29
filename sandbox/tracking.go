package sandbox

import (
	"cmp"
	"context"
	"path"
	"slices"

	"hop/internal/git"
)

// restoreTracking makes a snapshot equal move.To after the index was reset to move.Head, which
// undid any `git rm --cached` and `git add --force`. changes are those from move.From to move.To.
func (b *Sandbox) restoreTracking(ctx context.Context, move MoveRequest, changes []git.Change) error {
	reader := b.Repo.NewReader() // most moves never start its process
	defer reader.Stop()
	unlanded, err := b.slot.pool.repo.ListChanges(ctx, move.Head, move.To)
	if err != nil {
		return err
	}
	staged, err := b.selectChangesToStage(ctx, reader.NewSeparateRepositoryFinder(move.Head), unlanded)
	if err != nil {
		return err
	}
	if err := b.Repo.StageChanges(ctx, staged); err != nil {
		return err
	}
	copies, err := b.findUntrackedCopies(ctx, reader, move.To, slices.Concat(changes, unlanded))
	if err != nil {
		return err
	}
	return b.Repo.WriteAnchor(git.Anchor{Commit: move.Head, UntrackedCopies: copies})
}

// selectChangesToStage returns the changes that a snapshot cannot find on disk: the deletion of a
// file that still exists, and the creation of one that is ignored or in a separate repository.
func (b *Sandbox) selectChangesToStage(ctx context.Context, repositories *git.SeparateRepositoryFinder, changes []git.Change) (staged []git.Change, err error) {
	var created []git.Change
	for _, change := range changes {
		if change.Kind == git.Deleted && b.Repo.HasFile(change.Path) {
			staged = append(staged, change)
		} else if change.Kind == git.Created && change.New.Mode != git.ModeSubmodule {
			created = append(created, change)
		}
	}
	ignores := b.Repo.NewIgnoreMatcher()
	defer ignores.Stop()
	isIgnored, err := ignores.Match(ctx, git.ListChangedPaths(created))
	if err != nil {
		return nil, err
	}
	for i, change := range created {
		isSeparate, err := repositories.Contains(ctx, path.Dir(change.Path))
		if err != nil {
			return nil, err
		}
		if isIgnored[i] || isSeparate {
			staged = append(staged, change)
		}
	}
	return staged, nil
}

// findUntrackedCopies lists the files on disk that the tree to lacks, and that changes delete or
// the previous anchor had.
func (b *Sandbox) findUntrackedCopies(ctx context.Context, reader *git.Reader, to git.Hash, changes []git.Change) (copies []string, err error) {
	previous, err := b.Repo.ReadAnchor()
	if err != nil {
		return nil, err
	}
	sincePrevious, err := b.slot.pool.repo.ListChanges(ctx, cmp.Or(previous.Commit, to), to)
	if err != nil {
		return nil, err
	}
	deleted := slices.DeleteFunc(slices.Concat(changes, sincePrevious), func(change git.Change) bool { return change.Kind != git.Deleted })
	candidates := slices.Concat(previous.UntrackedCopies, git.ListChangedPaths(deleted))
	slices.Sort(candidates)
	for _, name := range slices.DeleteFunc(slices.Compact(candidates), func(name string) bool { return !b.Repo.HasFile(name) }) {
		if entry, err := reader.FindEntry(ctx, to, name); err != nil {
			return nil, err
		} else if entry.Hash == "" {
			copies = append(copies, name)
		}
	}
	return copies, nil
}

// listUntrackedCopies lists the files that the last Move left on disk although they are untracked.
func (b *Sandbox) listUntrackedCopies() ([]string, error) {
	anchor, err := b.Repo.ReadAnchor()
	return slices.DeleteFunc(anchor.UntrackedCopies, b.isMissing), err
}
