package land

import (
	"cmp"
	"context"
	"slices"

	"hop/internal/check"
	"hop/internal/git"
	"hop/internal/project"
	"hop/ledger"
)

// planParents returns the parents of the commit that lands history on head: head, or the
// descendant of it that the work continues from, and then the other commits that must
// become ancestors.
func planParents(ctx context.Context, repo *git.Repo, head git.Hash, history ledger.GitHistory) ([]git.Hash, error) {
	if len(history.Ancestors) == 0 {
		return []git.Hash{head}, nil
	}
	tips, err := repo.ListIndependentCommits(ctx, append([]git.Hash{head}, history.Ancestors...))
	if err != nil {
		return nil, err
	}
	first := head
	if slices.Contains(tips, history.FirstParent) {
		if isDescendant, err := repo.IsAncestor(ctx, head, history.FirstParent); err != nil {
			return nil, err
		} else if isDescendant {
			first = history.FirstParent
		}
	}
	return append([]git.Hash{first}, slices.DeleteFunc(tips, func(tip git.Hash) bool { return tip == first })...), nil
}

// commitPlan is how a proposal attaches to a commit of its target.
type commitPlan struct {
	parents []git.Hash
	// existingTree is the tree of the only parent, which needs no new commit. It is "" for a merge.
	existingTree git.Hash
}

// planCommit plans the proposal's commit on head, whose tree is headTree.
func (l *landing) planCommit(ctx context.Context, head, headTree git.Hash) (commitPlan, error) {
	parents, err := planParents(ctx, l.Project.Root, head, l.Proposal.Findings.History)
	if err != nil || len(parents) > 1 {
		return commitPlan{parents: parents}, err
	}
	parent := git.Commit{Tree: headTree}
	if parents[0] != head {
		parent, err = l.Project.Root.ReadCommit(ctx, parents[0])
	}
	return commitPlan{parents: parents, existingTree: parent.Tree}, err
}

// needsCommit reports whether landing tree on head creates a commit.
func (l *landing) needsCommit(ctx context.Context, head ledger.State, tree git.Hash) (bool, error) {
	plan, err := l.planCommit(ctx, head.Commit, head.Roots.Tree)
	return plan.existingTree != tree, err
}

// commitResult returns the commit that lands result on head. It creates none if one
// already has the tree and the ancestors.
func (l *landing) commitResult(ctx context.Context, head ledger.State, result checkResult) (git.Hash, error) {
	plan, err := l.planCommit(ctx, head.Commit, head.Roots.Tree)
	if err != nil {
		return "", err
	}
	if plan.existingTree == result.tree {
		return plan.parents[0], nil
	}
	return l.Project.Root.CommitAsUser(ctx, l.commitSettings, result.tree, plan.parents, result.message)
}

// readCommitSettings reads the settings of the user's own `git commit` on the target.
func (l *landing) readCommitSettings(ctx context.Context) (git.CommitSettings, error) {
	checkout, branchName := l.Project.Root, l.attempt.Branch
	if project.IsDetachedTarget(branchName) {
		detached, _ := l.Project.FindTargetCheckout(ctx, branchName) // delivery reports one that is unusable
		checkout, branchName = cmp.Or(detached, checkout), ""
	}
	// This process may run elsewhere than the user's shell did, as in a workspace.
	if l.attempt.Session != "" {
		session, err := l.Project.Ledger.LoadSession(l.attempt.Session)
		if err != nil {
			return git.CommitSettings{}, err
		}
		if session.LogicalRoot != "" {
			checkout = checkout.OrFallback().WithEnv("PWD=" + session.LogicalRoot)
		}
	}
	return checkout.ReadCommitSettings(ctx, branchName)
}

// runCommitHooks passes the tree and the message of result through the repository's commit
// hooks. target is the merge that they start from, and onto is the tree of its parent.
func (l *landing) runCommitHooks(ctx context.Context, runner check.Runner, target check.Target, onto git.Hash, result *checkResult) error {
	plan, err := l.planCommit(ctx, target.Parent, onto)
	if err != nil {
		return err
	}
	if len(plan.parents) == 1 {
		if plan.existingTree == target.Tree && onto == target.Tree {
			result.message = ""
			return nil
		}
		plan.parents[0] = target.Parent // so that pre-commit also sees the agent's commits that land as they are
	}
	hooks, err := runner.RunCommitHooks(ctx, check.HookRequest{
		Tree: target.Tree, Parents: plan.parents, Message: result.message,
		Settings: l.commitSettings, ChangedPaths: target.ChangedPaths, ExistingTree: plan.existingTree,
	})
	result.tree, result.message, result.runs = hooks.Tree, hooks.Message, append(result.runs, hooks.Runs...)
	return err
}

// isMessageHook reports whether the check with this name judges the commit message.
func isMessageHook(name string) bool {
	return name == git.PrepareCommitMessageHook || name == git.CommitMessageHook
}
