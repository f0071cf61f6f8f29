package land

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"hop/internal/check"
	"hop/internal/gate"
	"hop/internal/git"
	"hop/ledger"
)

func (l *landing) newRunner() check.Runner {
	return check.Runner{Project: l.Project, Policy: l.policy, Attempt: l.attempt.ID, Observer: l.Observer}
}

func (l *landing) newCheckFailure(runs []ledger.Evidence) Outcome {
	l.decision.Evidence = runs
	return Outcome{Kind: CheckFailed, Cause: check.DescribeFailure(runs)}
}

// checkMerge runs the commit hooks on merge, and then the checks on the tree that they
// leave. It stores the result in checkResults unless a change of the queue cancelled them.
func (l *landing) checkMerge(ctx context.Context, merge queueMerge, runner check.Runner) (_ Outcome, err error) {
	result := checkResult{tree: merge.Tree, acceptedID: ledger.NewStateID(ledger.Accepted), runs: []ledger.Evidence{}}
	result.message = l.commitSettings.CleanMessage(formatCommitMessage(result.acceptedID, l.Proposal))
	if result.changes, err = l.listMergedChanges(ctx, merge.onto, merge.Tree); err != nil {
		return Outcome{}, err
	}
	if len(l.commitSettings.ListHooks()) > 0 || len(l.policy.Checks) > 0 && len(result.changes) > 0 {
		if outcome, err := l.enterStatus(ctx, ledger.LandingChecking); outcome.Kind != "" || err != nil {
			return outcome, err
		}
		checkCtx, stopWatching := l.cancelWhenStale(ctx, merge)
		err = l.runHooksAndChecks(checkCtx, merge, runner, &result)
		if isStale := stopWatching(); err != nil && isStale {
			return Outcome{}, nil
		}
	}
	if err == nil {
		l.checkResults[merge.key()] = result
	}
	return Outcome{}, err
}

// listMergedChanges lists the changes that must pass the checks if tree follows onto.
func (l *landing) listMergedChanges(ctx context.Context, onto, tree git.Hash) ([]git.Change, error) {
	base, baseErr := l.Project.Ledger.LoadState(l.candidate.Parent(ledger.MergeBase))
	from, fromErr := l.findCheckedTree(onto)
	if err := cmp.Or(baseErr, fromErr); err != nil || base.Roots.Tree == from && l.candidate.Roots.Tree == tree {
		return l.Proposal.Findings.Changes, err
	}
	return l.Project.Root.ListChangesWithRenames(ctx, from, tree)
}

// findCheckedTree returns onto or, if that has the agent's own unchecked commits, the tree before them.
func (l *landing) findCheckedTree(onto git.Hash) (git.Hash, error) {
	if l.candidate.Parent(ledger.Committed) == "" {
		return onto, nil
	}
	base, err := l.Project.Ledger.LoadState(l.candidate.Parent(ledger.MergeBase))
	return base.Roots.Tree, err
}

// runHooksAndChecks completes result, and stops after the first hook or check that fails.
func (l *landing) runHooksAndChecks(ctx context.Context, merge queueMerge, runner check.Runner, result *checkResult) (err error) {
	target := check.Target{Tree: merge.Tree, Parent: merge.head.Commit, ChangedPaths: git.ListChangedPaths(result.changes)}
	if merge.onto != merge.head.Roots.Tree {
		if target.Parent, err = l.Project.Root.WriteTempCommit(merge.onto, merge.head.Commit); err != nil {
			return err
		}
	}
	if len(l.commitSettings.ListHooks()) > 0 {
		if err := l.runCommitHooks(ctx, runner, target, merge.onto, result); err != nil || check.FindFailure(result.runs).ID != "" {
			return err
		}
	}
	if result.tree != merge.Tree {
		_ = l.entry.PublishRewrite(merge.Tree, result.tree) // or those behind check again after this one lands
		if result.changes, err = l.listMergedChanges(ctx, merge.onto, result.tree); err != nil {
			return err
		}
		target.Tree, target.ChangedPaths = result.tree, git.ListChangedPaths(result.changes)
	}
	var baseline gate.Baseline
	var group errgroup.Group
	group.Go(func() (err error) {
		baseline, err = l.buildBaseline(ctx, merge.onto, *result)
		return err
	})
	runs, err := runner.RunAll(ctx, target, l.listChecks(target.ChangedPaths))
	err = cmp.Or(err, group.Wait())
	if result.runs = append(result.runs, runs...); err == nil && check.FindFailure(runs).ID == "" {
		result.objection, err = l.judgeBaseline(ctx, runner, target, baseline)
	}
	return err
}

// listChecks lists the policy's checks that a change to changedPaths must pass.
func (l *landing) listChecks(changedPaths []string) []check.Spec {
	if len(changedPaths) == 0 {
		return nil
	}
	return check.ListRequired(l.policy, changedPaths)
}
