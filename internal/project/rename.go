package project

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"hop/internal/git"
	"hop/internal/policy"
	"hop/ledger"
)

// FollowRenames moves what Hop stores under a branch's name to the name that `git branch -m` has
// given it since the last call, and returns the new names by old name. It runs Git only if a branch
// has been created, deleted or renamed.
func (p *Project) FollowRenames(ctx context.Context) (newNames map[string]string, err error) {
	versionPath, version := filepath.Join(p.Dir, "branch-names"), p.Root.ReadBranchNamesVersion()
	lastVersion, readErr := os.ReadFile(versionPath)
	if version != "" && version == string(lastVersion) {
		return nil, nil
	}
	renames, err := p.Root.ListBranchRenames(ctx)
	if err == nil {
		renames, err = filterNewRenames(p.Ledger.Reader, renames)
	}
	if err == nil && len(renames) > 0 {
		newNames, err = p.applyRenames(ctx, readErr != nil)
	}
	if err != nil {
		return nil, fmt.Errorf("follow renamed branches: %w", err)
	}
	if readErr != nil || version != string(lastVersion) {
		_ = os.WriteFile(versionPath, []byte(version), 0o600) // otherwise the next call reads the reflogs again
	}
	return newNames, nil
}

// filterNewRenames removes the renames that the ledger has recorded.
func filterNewRenames(r ledger.Reader, renames []git.BranchRename) ([]git.BranchRename, error) {
	if len(renames) == 0 {
		return nil, nil
	}
	events, err := r.ListEventsAfter[ledger.Renaming](ledger.BranchesRenamed, 0)
	for _, event := range events {
		renames = slices.DeleteFunc(renames, func(rename git.BranchRename) bool { return slices.Contains(event.Data.Records, rename.ID) })
	}
	return renames, err
}

// applyRenames records the new renames. At the first scan of a project they may be older than what
// the ledger has under the old name, so a name that is in use again then keeps its records.
func (p *Project) applyRenames(ctx context.Context, isFirstScan bool) (map[string]string, error) {
	unlock, err := p.Lock(ctx, "rename")
	if err != nil {
		return nil, err
	}
	defer unlock()
	renames, err := p.Root.ListBranchRenames(ctx)
	if err == nil {
		renames, err = filterNewRenames(p.Ledger.Reader, renames)
	}
	if err != nil || len(renames) == 0 {
		return nil, err
	}
	renaming, err := p.planRenaming(renames)
	if err != nil {
		return nil, err
	}
	for oldName, newName := range renaming.NewNames {
		if tip, _ := p.ResolveTarget(ctx, oldName); oldName == newName || isFirstScan && tip != "" {
			delete(renaming.NewNames, oldName)
		}
	}
	// The approvals move first: if the ledger's write fails, a second move finds nothing to move.
	if err := p.updateApprovals(ctx, func(approvals *policy.Approvals) { approvals.RenameTargets(renaming.NewNames) }); err != nil {
		return nil, err
	}
	return renaming.NewNames, p.Ledger.Write(ctx, func(tx *ledger.Tx) error { return tx.RenameBranches(renaming) })
}

// planRenaming maps the name that each branch had before renames to its name now.
func (p *Project) planRenaming(renames []git.BranchRename) (ledger.Renaming, error) {
	renaming := ledger.Renaming{NewNames: map[string]string{}}
	var known, unknown []git.BranchRename
	isListed := map[string]bool{}
	for _, rename := range renames {
		if renaming.Records = append(renaming.Records, rename.ID); isListed[rename.Name] {
			continue
		}
		isListed[rename.Name] = true
		tip, err := p.Ledger.LoadHead(ledger.TipHead(rename.OldName))
		if err != nil {
			return renaming, err
		}
		if slices.Contains(rename.History, tip.Commit) {
			known = append(known, rename)
		} else {
			unknown = append(unknown, rename)
		}
	}
	// Several branches may have had one name in turn. Hop's records are about the one that had the
	// recorded tip or, failing that, the one that had the name first.
	for _, group := range [][]git.BranchRename{known, unknown} {
		slices.SortStableFunc(group, func(a, b git.BranchRename) int {
			return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(len(b.History), len(a.History)))
		})
		for _, rename := range group {
			renaming.NewNames[rename.OldName] = cmp.Or(renaming.NewNames[rename.OldName], rename.Name)
		}
	}
	return renaming, nil
}
