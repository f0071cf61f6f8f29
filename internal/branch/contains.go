package branch

import (
	"context"
	"slices"
	"strings"

	"hop/internal/git"
	"hop/internal/project"
	"hop/ledger"
)

// maxCompared bounds both the commits and the later states that HasChanges compares.
const maxCompared = 20

// HasChanges reports whether the history of tip has the changes of accepted: its commit, a rebased
// or cherry-picked copy, or a squash that includes it. later lists the accepted states after it
// that changed the same paths, since a squash may have only their version of its lines.
func HasChanges(ctx context.Context, p *project.Project, tip git.Hash, accepted ledger.State, later []ledger.State) (bool, error) {
	if isAncestor, err := p.Root.IsAncestor(ctx, accepted.Commit, tip); err != nil || isAncestor {
		return isAncestor, err
	}
	parent, err := p.Ledger.LoadState(accepted.Parent(ledger.CanonicalParent))
	if err != nil {
		return false, err
	}
	changes, err := p.Root.ListChanges(ctx, parent.Roots.Tree, accepted.Roots.Tree)
	if err != nil || len(changes) == 0 {
		return false, err
	}
	paths := git.ListChangedPaths(changes)
	commits, err := p.Root.ListCommitsChanging(ctx, accepted.Commit, tip, paths)
	if err != nil {
		return false, err
	}
	// A copy keeps the trailers, even if its conflicts were resolved by hand.
	if slices.ContainsFunc(commits, func(commit git.Commit) bool {
		return strings.Contains(commit.Message, "Hop-State: "+string(accepted.ID))
	}) {
		return true, nil
	}
	if len(commits) > maxCompared { // a squash is usually near the fork or near the tip
		commits = slices.Delete(commits, maxCompared/2, len(commits)-maxCompared/2)
	}
	versions := append([]ledger.State{accepted}, later[max(0, len(later)-maxCompared):]...)
	for _, version := range versions {
		for _, commit := range commits {
			if isApplied, err := isAppliedTo(ctx, p, commit.Tree, parent.Roots.Tree, version.Roots.Tree, paths); err != nil || isApplied {
				return isApplied, err
			}
		}
	}
	return false, nil
}

// isAppliedTo reports whether the trees from and to differ in paths, and tree has that difference.
func isAppliedTo(ctx context.Context, p *project.Project, tree, from, to git.Hash, paths []string) (bool, error) {
	includesPath := func(changed []string) bool {
		return slices.ContainsFunc(changed, func(path string) bool { return slices.Contains(paths, path) })
	}
	changes, err := p.Root.ListChanges(ctx, from, to)
	if err != nil || !includesPath(git.ListChangedPaths(changes)) {
		return false, err
	}
	merged, err := p.Root.Merge(ctx, from, tree, to)
	if err != nil || includesPath(merged.ListConflictPaths()) {
		return false, err
	}
	changes, err = p.Root.ListChanges(ctx, tree, merged.Tree)
	return err == nil && !includesPath(git.ListChangedPaths(changes)), err
}
