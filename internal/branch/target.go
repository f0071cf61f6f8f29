package branch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// LoadTarget returns the name that the target of the attempt with this id has now. It follows a
// rename, and Jujutsu's detaching HEAD from the branch that the attempt began on.
func LoadTarget(ctx context.Context, p *project.Project, id ledger.AttemptID) (string, error) {
	if _, err := p.FollowRenames(ctx); err != nil {
		return "", err
	}
	attempt, err := p.Ledger.LoadAttempt(id)
	if err != nil {
		return "", err
	}
	successor, err := p.FindJujutsuSuccessor(ctx, attempt.Branch)
	if err != nil || successor == "" {
		return attempt.Branch, err
	}
	// A target that the agent or the user chose was never the checked-out branch.
	if chosen, err := p.Ledger.FindLatestEvent[struct{}](id, ledger.AttemptRetargeted); err != nil || chosen.Seq != 0 {
		return attempt.Branch, err
	}
	return successor, Retarget(ctx, p, attempt, successor)
}

// Retarget makes target the target of attempt. Its accepted work that has not reached the former
// target is replayed on the new one.
func Retarget(ctx context.Context, p *project.Project, attempt ledger.Attempt, target string) error {
	if _, err := LoadAcceptedHead(ctx, p, target); err != nil || target == attempt.Branch {
		return err
	}
	return p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		undelivered, undeliveredErr := tx.ListUndelivered(attempt.Branch)
		displaced, displacedErr := tx.ListDisplaced(attempt.Branch)
		tip, tipErr := tx.LoadHead(ledger.TipHead(attempt.Branch))
		err := errors.Join(undeliveredErr, displacedErr, tipErr, tx.SetBranch(attempt.ID, target))
		if slices.ContainsFunc(undelivered, func(state ledger.State) bool { return state.Attempt == attempt.ID }) {
			// The other attempts' states build on this one's, so they are replayed without it.
			displaced, err = append(displaced, undelivered...), errors.Join(err, tx.SetHead(ledger.AcceptedHead(attempt.Branch), tip.ID))
		}
		for _, state := range displaced {
			if state.Branch = attempt.Branch; state.Attempt == attempt.ID {
				state.Branch = target
			}
			err = errors.Join(err, tx.MarkDisplaced(state))
		}
		return err
	})
}

// SelectTarget returns the target for another attempt at task, as InheritTarget does. For a task
// with no attempt yet, it is what the user has checked out.
func SelectTarget(ctx context.Context, p *project.Project, task ledger.TaskID) (target, notice string, err error) {
	attempts, err := p.Ledger.ListTaskAttempts(task)
	if usererr.Is(err, usererr.NotFound) {
		target, err = p.ReadCurrentTarget(ctx)
		return target, "", err
	} else if err != nil {
		return "", "", err
	}
	return InheritTarget(ctx, p, attempts[0].ID)
}

// InheritTarget returns the target for work that follows up on attempt: attempt's own, unless that
// is gone, in which case it is what the user has checked out. A branch is gone once it is deleted,
// and a detached HEAD once the user has left it for a target that has its commits. notice is ""
// only if the target is both attempt's own and checked out.
func InheritTarget(ctx context.Context, p *project.Project, attempt ledger.AttemptID) (target, notice string, err error) {
	if target, err = LoadTarget(ctx, p, attempt); err != nil {
		return "", "", err
	}
	if tip, err := p.ResolveTarget(ctx, target); err != nil || tip != "" {
		return target, DescribeOtherCheckout(ctx, p, target), err
	}
	current, err := p.ReadCurrentTarget(ctx)
	if err != nil {
		return "", "", err
	}
	if project.IsDetachedTarget(target) {
		if isMerged, err := containsTip(ctx, p, current, target); !isMerged {
			return target, DescribeOtherCheckout(ctx, p, target), err
		}
	}
	return current, DescribeReplacement(target, current), nil
}

// containsTip reports whether the last recorded tip of former is in the history of target.
func containsTip(ctx context.Context, p *project.Project, target, former string) (bool, error) {
	formerTip, err := p.Ledger.LoadHead(ledger.TipHead(former))
	if err != nil {
		return false, err
	}
	tip, err := p.ResolveTarget(ctx, target)
	if err != nil || tip == "" {
		return false, err
	}
	return p.Root.IsAncestor(ctx, formerTip.Commit, tip)
}

// DescribeReplacement returns the notice for work that starts on target because former is gone.
func DescribeReplacement(former, target string) string {
	if project.IsDetachedTarget(former) {
		return fmt.Sprintf("%s is no longer checked out, so this work is for %s", former, target)
	}
	return fmt.Sprintf("the branch %s no longer exists, so this work is for %s", former, target)
}

// DescribeOtherCheckout returns a notice if the user's checkout is not on target, and otherwise "".
func DescribeOtherCheckout(ctx context.Context, p *project.Project, target string) string {
	head, err := p.Root.ReadHead(ctx)
	if err != nil || head.Branch == target || p.IsTargetCheckedOut(ctx, target) {
		return ""
	}
	if head.Branch == "" {
		head.Branch = "a detached HEAD at " + head.Commit.Short()
	}
	return fmt.Sprintf("this work is for %s, but your checkout is on %s, which it does not change", target, head.Branch)
}
