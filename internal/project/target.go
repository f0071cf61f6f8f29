package project

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hop/internal/git"
	"hop/internal/usererr"
	"hop/ledger"
)

// A target is what a task lands on. Its name is that of a branch or, for a detached HEAD,
// identifies one line of history in one worktree: "HEAD detached from 1a2b3c4d", followed
// by " in WORKTREE" for a linked worktree. No branch's name contains a space.

const detachedPrefix = "HEAD detached from "

// maxDetachedTargets is how many of a worktree's detached targets are tested against its HEAD.
const maxDetachedTargets = 5

// IsDetachedTarget reports whether target is a detached HEAD, and not a branch.
func IsDetachedTarget(target string) bool { return strings.HasPrefix(target, detachedPrefix) }

func parseWorktreeID(detachedTarget string) string {
	_, id, _ := strings.Cut(detachedTarget, " in ")
	return id
}

// ReadCurrentTarget returns the target that the user's checkout is on. During a rebase or a
// bisection, that is the one it returns to.
func (p *Project) ReadCurrentTarget(ctx context.Context) (string, error) {
	if _, err := p.FollowRenames(ctx); err != nil {
		return "", err
	}
	checkout := p.Root.OrFallback()
	head, err := checkout.ReadHead(ctx)
	if err != nil || head.Branch != "" {
		return head.Branch, err
	}
	return p.findDetachedTarget(ctx, checkout, head.Commit)
}

// findDetachedTarget returns the known target that commit continues in checkout, or an unused name.
func (p *Project) findDetachedTarget(ctx context.Context, checkout *git.Repo, commit git.Hash) (string, error) {
	tips, err := p.Ledger.ListTips(detachedPrefix)
	if err != nil {
		return "", err
	}
	tips = slices.DeleteFunc(tips, func(tip ledger.State) bool { return parseWorktreeID(tip.Branch) != checkout.WorktreeID() })
	if i := slices.IndexFunc(tips, func(tip ledger.State) bool { return tip.Commit == commit }); i >= 0 {
		return tips[i].Branch, nil
	}
	for _, tip := range tips[:min(len(tips), maxDetachedTargets)] {
		if isContinued, err := continuesHistory(ctx, checkout, tip.Commit, commit); err != nil || isContinued {
			return tip.Branch, err
		}
	}
	for number := 1; ; number++ {
		name := detachedPrefix + commit.Short()
		if number > 1 {
			name += fmt.Sprintf(" (%d)", number)
		}
		if id := checkout.WorktreeID(); id != "" {
			name += " in " + id
		}
		if !slices.ContainsFunc(tips, func(tip ledger.State) bool { return tip.Branch == name }) {
			return name, nil
		}
	}
}

// continuesHistory reports whether head, the detached HEAD of checkout, is on the line of history
// that was at tip: it descends from tip, or resulted from rewriting it.
func continuesHistory(ctx context.Context, checkout *git.Repo, tip, head git.Hash) (bool, error) {
	if tip == head {
		return true, nil
	}
	if isAncestor, err := checkout.IsAncestor(ctx, tip, head); err != nil || isAncestor {
		return isAncestor, err
	}
	if checkout.IsJujutsu() { // whose reflog entries do not distinguish a rewrite from a checkout
		return checkout.HasRewriteOf(ctx, tip, head)
	}
	commits, _, err := checkout.ListCommitsSinceCheckout(ctx)
	if err != nil || len(commits) == 0 || slices.Contains(commits, tip) {
		return len(commits) > 0, err
	}
	return checkout.IsAncestor(ctx, tip, commits[len(commits)-1])
}

// ResolveTarget returns the commit that target is at. It returns "" for a branch that does not
// exist, and for a detached HEAD that its worktree has left.
func (p *Project) ResolveTarget(ctx context.Context, target string) (git.Hash, error) {
	if !IsDetachedTarget(target) {
		return p.Root.Resolve(ctx, git.BranchRef(target))
	}
	_, head, err := p.readDetachedTarget(ctx, target)
	return head.Commit, err
}

// readDetachedTarget returns the worktree that is on a detached target, and its HEAD, or nil.
func (p *Project) readDetachedTarget(ctx context.Context, target string) (*git.Repo, git.Head, error) {
	checkout := p.Root.FindWorktreeByID(parseWorktreeID(target))
	if checkout == nil {
		return nil, git.Head{}, nil
	}
	// The ledger is read first, because a landing moves HEAD before it records the new tip.
	tip, err := p.Ledger.LoadHead(ledger.TipHead(target))
	if err != nil {
		return nil, git.Head{}, err
	}
	head, err := checkout.ReadHead(ctx)
	isOnTarget := err == nil && head.Branch == ""
	if isOnTarget && tip.ID != "" {
		isOnTarget, err = continuesHistory(ctx, checkout, tip.Commit, head.Commit)
	}
	if !isOnTarget {
		return nil, git.Head{}, err
	}
	return checkout, head, nil
}

// FindTargetCheckout returns the worktree that has target checked out, or nil for a branch that is
// in none. The error has the code RootBlocked during a rebase or a bisection of target, and for a
// detached HEAD that its worktree has left.
func (p *Project) FindTargetCheckout(ctx context.Context, target string) (*git.Repo, error) {
	if !IsDetachedTarget(target) {
		return p.Root.OrFallback().FindBranchCheckout(ctx, target)
	}
	checkout, head, err := p.readDetachedTarget(ctx, target)
	switch {
	case err != nil:
		return nil, err
	case checkout == nil:
		return nil, NewMissingTargetError(target)
	case head.IsSuspended:
		return nil, usererr.New(usererr.RootBlocked, "%s has a rebase or bisection in progress", checkout.Dir).WithHint("finish or abort it")
	}
	return checkout, nil
}

// IsTargetCheckedOut reports whether the files of the user's checkout are those of target.
func (p *Project) IsTargetCheckedOut(ctx context.Context, target string) bool {
	root := p.Root.OrFallback()
	if !IsDetachedTarget(target) {
		current, _ := root.ReadCurrentBranch(ctx)
		return current == target && !root.IsBare()
	}
	checkout, _ := p.FindTargetCheckout(ctx, target)
	return checkout != nil && checkout.Dir == root.Dir
}

// ErrMissingTarget is wrapped by the error for a target for which ResolveTarget returns "".
var ErrMissingTarget = errors.New("no longer exists")

// NewMissingTargetError describes such a target. Its hint has ID in place of the attempt's id.
func NewMissingTargetError(target string) *usererr.Error {
	const hint = "`hop land ID --here` lands the work on what you have checked out"
	if IsDetachedTarget(target) {
		return usererr.New(usererr.RootBlocked, "%s %w, because its worktree has left that line of history", target, ErrMissingTarget).
			WithHint("check it out again, or " + hint)
	}
	return usererr.New(usererr.RootBlocked, "the branch %s %w", target, ErrMissingTarget).WithHint(hint)
}

// FindJujutsuSuccessor returns the detached target that continues branchName in the user's checkout,
// or "". Jujutsu detaches HEAD from a branch at the first command that moves it, such as `jj new`.
func (p *Project) FindJujutsuSuccessor(ctx context.Context, branchName string) (string, error) {
	checkout := p.Root.OrFallback()
	if IsDetachedTarget(branchName) || !checkout.IsJujutsu() {
		return "", nil
	}
	head, err := checkout.ReadHead(ctx)
	if err != nil || head.Branch != "" || head.IsSuspended {
		return "", err
	}
	if _, checkedOut, err := checkout.ListCommitsSinceCheckout(ctx); err != nil || checkedOut != "" && checkedOut != branchName {
		return "", err
	}
	if other, err := checkout.FindBranchCheckout(ctx, branchName); err != nil || other != nil {
		return "", err
	}
	tip, err := p.Ledger.LoadHead(ledger.TipHead(branchName))
	if err != nil || tip.ID == "" {
		return "", err
	}
	if isContinued, err := continuesHistory(ctx, checkout, tip.Commit, head.Commit); !isContinued {
		return "", err
	}
	return p.findDetachedTarget(ctx, checkout, head.Commit)
}
