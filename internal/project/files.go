package project

import (
	"context"

	"hop/internal/git"
	"hop/internal/usererr"
	"hop/ledger"
)

// RequireFiles fails if a Git object of state is missing. Its cost is proportional
// to the size of the state's tree.
func RequireFiles(ctx context.Context, repo *git.Repo, state ledger.State) error {
	isComplete, err := repo.HasTree(ctx, state.Roots.Tree)
	if err != nil || isComplete {
		return err
	}
	return usererr.New(usererr.Damaged, "Git no longer has all the files of %s (tree %s); its record in the ledger is intact", state.ID.Short(), state.Roots.Tree.Short()).
		WithHint("`hop doctor` lists the affected states")
}
