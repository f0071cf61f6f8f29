package capture

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"hop/internal/git"
	"hop/ledger"
)

// saveGitHistory makes history durable, before the workspace's HEAD stops showing it.
func (r *Recorder) saveGitHistory(ctx context.Context, cursor *attemptCursor, history ledger.GitHistory) error {
	if saved, err := r.Project.Ledger.LoadGitHistory(cursor.ID); err != nil || reflect.DeepEqual(saved, history) {
		return err
	}
	tips := slices.DeleteFunc([]git.Hash{history.Head, history.InvalidHead}, func(commit git.Hash) bool { return commit == "" })
	if _, err := r.pinTree(ctx, cursor, cursor.head.Roots.Tree, tips...); err != nil {
		return err
	}
	return r.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error { return tx.SaveGitHistory(cursor.ID, history) })
}

// saveGitHistoryForReclaim is saveGitHistory for a workspace that is about to be recycled.
func (r *Recorder) saveGitHistoryForReclaim(ctx context.Context, cursor *attemptCursor) error {
	work, err := r.followHead(ctx, cursor)
	if err == nil && work.HeadProblem != nil {
		if work.History.InvalidHead = work.commit; work.commit == "" { // an unborn branch
			work.History.InvalidHead, err = r.Project.Root.WriteTempCommit(cursor.head.Roots.Tree)
		}
	}
	if err != nil {
		return err
	}
	return r.saveGitHistory(ctx, cursor, work.History)
}

// loadGitHistory returns the saved history without the parts whose changes the agent has since
// discarded, as `git reset --hard` does once they are uncommitted. A merged branch that became
// an ancestor without its changes could never be merged again.
func (r *Recorder) loadGitHistory(ctx context.Context, cursor *attemptCursor, anchor git.Hash) (ledger.GitHistory, error) {
	saved, err := r.Project.Ledger.LoadGitHistory(cursor.ID)
	if err != nil || saved.Head == "" {
		return saved, err
	}
	current, currentErr := r.Project.Root.ListChanges(ctx, anchor, cursor.head.Roots.Tree)
	committed, committedErr := r.listChangesSinceFork(ctx, anchor, saved.Head)
	if err := cmp.Or(currentErr, committedErr); err != nil || len(committed) > 0 && len(selectCommonPaths(committed, current)) == 0 {
		return ledger.GitHistory{InvalidHead: saved.InvalidHead}, err
	}
	var ancestors []git.Hash
	for _, ancestor := range saved.Ancestors {
		merged, err := r.listChangesSinceFork(ctx, anchor, ancestor)
		if err != nil {
			return saved, err
		}
		if isLost, err := r.hasLostChange(ctx, anchor, selectCommonPaths(merged, committed), current); err != nil {
			return saved, err
		} else if !isLost {
			ancestors = append(ancestors, ancestor)
		}
	}
	saved.Ancestors = ancestors
	return saved, nil
}

// listChangesSinceFork lists what tip has changed since it diverged from anchor.
func (r *Recorder) listChangesSinceFork(ctx context.Context, anchor, tip git.Hash) ([]git.Change, error) {
	root := r.Project.Root
	fork, err := root.FindMergeBase(ctx, anchor, tip)
	if err != nil {
		return nil, err
	}
	return root.ListChanges(ctx, cmp.Or(fork, root.EmptyTree()), tip)
}

// hasLostChange reports whether current lacks all of the merged changes, or any that did not conflict with anchor.
func (r *Recorder) hasLostChange(ctx context.Context, anchor git.Hash, merged, current []git.Change) (bool, error) {
	kept := selectCommonPaths(merged, current)
	for _, change := range merged {
		if len(kept) == 0 {
			return true, nil
		} else if slices.Contains(kept, change) {
			continue
		}
		if blob, err := r.Project.Root.Resolve(ctx, string(anchor)+":"+change.Path); err != nil || blob == change.Old.Hash {
			return true, err
		}
	}
	return false, nil
}

// selectCommonPaths returns those of changes whose paths others has too.
func selectCommonPaths(changes, others []git.Change) []git.Change {
	isInOthers := map[string]bool{}
	for _, change := range others {
		isInOthers[change.Path] = true
	}
	return slices.DeleteFunc(slices.Clone(changes), func(change git.Change) bool { return !isInOthers[change.Path] })
}
