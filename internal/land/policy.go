package land

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"hop/capture"
	"hop/internal/branch"
	"hop/internal/git"
	"hop/internal/impact"
	"hop/internal/policy"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// validateCandidate loads the policy, and decides what needs no place in the queue.
func (l *landing) validateCandidate(ctx context.Context) (_ Outcome, err error) {
	if _, err := branch.LoadAcceptedHead(ctx, l.Project, l.attempt.Branch); err != nil { // a deleted target has no policy either
		return Outcome{}, err
	}
	if l.policy, err = l.Project.RequireApprovedPolicy(ctx, l.attempt.Branch); err != nil {
		return Outcome{}, err
	}
	if l.commitSettings, err = l.readCommitSettings(ctx); err != nil || l.candidate.Kind == ledger.Replay {
		return Outcome{}, err
	}
	if paths, err := l.listUnresolvedPaths(); err != nil || len(paths) > 0 {
		return newOutcome(Conflict, usererr.Conflict, "%s still has conflict markers in %s", l.candidate.ID.Short(), git.FormatPaths(paths)), err
	}
	base, err := findMergeBase(l.Project.Ledger.Reader, l.candidate)
	findings := l.Proposal.Findings
	if err == nil && base.ID != l.candidate.Parent(ledger.MergeBase) {
		findings, err = analyzeChanges(ctx, l.Project, l.attempt.Branch, base.Roots.Tree, l.candidate.Roots.Tree)
	}
	if err != nil {
		return Outcome{}, err
	}
	return l.evaluatePolicy(ctx, base.Roots.Tree, l.candidate.Roots.Tree, findings)
}

// listUnresolvedPaths lists the proposal's files that still have a refresh's conflict
// markers. Markers of any other origin are an objection, which the user can overrule.
func (l *landing) listUnresolvedPaths() ([]string, error) {
	paths := l.Proposal.Findings.Risk.Markers
	if l.By == ledger.ByUser {
		paths = l.Proposal.Findings.Risk.Unresolved
	}
	if len(paths) == 0 {
		return nil, nil
	}
	refreshes, err := l.Project.Ledger.ListEvents[refreshEvent](l.attempt.ID, ledger.AttemptRefreshed)
	if !slices.ContainsFunc(refreshes, func(event ledger.Event[refreshEvent]) bool { return len(event.Data.Conflicts) > 0 }) {
		return nil, err
	}
	return paths, nil
}

// evaluatePolicy stores the policy's objections to the change between two trees in
// the decision. It returns NeedsReview if there is one and the user is not the decider.
func (l *landing) evaluatePolicy(ctx context.Context, from, to git.Hash, findings ledger.Findings) (Outcome, error) {
	violations, err := impact.FindClaimViolations(ctx, l.Project, l.policy, l.attempt.Task, from, to)
	if err != nil {
		return Outcome{}, err
	}
	objections := append(listObjections(l.policy, l.attempt, Proposal{State: l.candidate, Findings: findings}), violations...)
	for _, objection := range l.Proposal.Findings.History.Objections {
		objections = append(objections, objection.String())
	}
	if l.history.rejectionCount > 0 {
		objections = append(objections, "the same files were rejected before")
	}
	l.evaluatedChanges, l.decision.Reasons = findings.Changes, []redact.Text{}
	for _, objection := range objections {
		l.decision.Reasons = append(l.decision.Reasons, redact.String(objection))
	}
	if len(objections) == 0 || l.By == ledger.ByUser {
		return Outcome{}, nil
	}
	return l.newNeedsReview(objections), nil
}

func (l *landing) newNeedsReview(objections []string) Outcome {
	id := l.candidate.ID.Short()
	cause := usererr.New(usererr.NeedsApproval, "%s needs the user's approval: %s", id, strings.Join(objections, "; ")).
		WithHint("see it with `hop diff %[1]s`, then run `hop land %[1]s` in your own checkout", id)
	return Outcome{Kind: NeedsReview, Cause: cause}
}

// reevaluatePolicy evaluates a merge that changes paths which the policy has not
// evaluated, as when the merge has followed a rename, or that a hook has changed.
func (l *landing) reevaluatePolicy(ctx context.Context, merge queueMerge, result checkResult) (Outcome, error) {
	if l.candidate.Kind == ledger.Replay {
		return l.validateReplayHookChanges(ctx, merge.Tree, result.tree)
	}
	evaluatedPaths := git.ListChangedPaths(l.evaluatedChanges)
	slices.Sort(evaluatedPaths)
	hasNewPath := slices.ContainsFunc(git.ListChangedPaths(result.changes), func(path string) bool {
		_, isEvaluated := slices.BinarySearch(evaluatedPaths, path)
		return !isEvaluated
	})
	if !hasNewPath && result.tree == merge.Tree {
		return Outcome{}, nil
	}
	findings, err := analyzeChanges(ctx, l.Project, l.attempt.Branch, merge.onto, result.tree)
	if err != nil {
		return Outcome{}, err
	}
	return l.evaluatePolicy(ctx, merge.onto, result.tree, findings)
}

// validateReplayHookChanges fails a replay in which the pre-commit hook changed a protected path that
// the original acceptance did not. A replay cannot wait for review, so the work returns to its attempt.
func (l *landing) validateReplayHookChanges(ctx context.Context, merged, staged git.Hash) (Outcome, error) {
	if merged == staged {
		return Outcome{}, nil
	}
	changes, err := l.Project.Root.ListChanges(ctx, merged, staged)
	acceptedPaths := git.ListChangedPaths(l.Proposal.Findings.Changes)
	paths := slices.DeleteFunc(l.policy.FilterProtectedPaths(git.ListChangedPaths(changes)), func(path string) bool { return slices.Contains(acceptedPaths, path) })
	if err != nil || len(paths) == 0 {
		return Outcome{}, err
	}
	return newOutcome(CheckFailed, usererr.CheckFailed, "the pre-commit hook now changes the protected %s, which needs the user's approval", git.FormatPaths(paths)), nil
}

// reviewRequired is the one objection that is not about the work.
const reviewRequired = "review is required"

// listObjections lists why proposal needs the user's approval, if it does.
func listObjections(approvedPolicy *policy.Policy, attempt ledger.Attempt, proposal Proposal) (objections []string) {
	objectToPaths := func(format string, paths []string) {
		if len(paths) > 0 {
			objections = append(objections, fmt.Sprintf(format, git.FormatPaths(paths)))
		}
	}
	objectToCount := func(format string, count, limit int) {
		if limit > 0 && count > limit {
			objections = append(objections, fmt.Sprintf(format, count, limit))
		}
	}
	changes, risk, limits := proposal.Findings.Changes, proposal.Findings.Risk, approvedPolicy.Risk
	deletedCount := 0
	for _, change := range changes {
		if change.Kind == git.Deleted {
			deletedCount++
		}
	}
	if attempt.Review || !approvedPolicy.Land.Auto || approvedPolicy.Land.RequireApproval {
		objections = append(objections, reviewRequired)
	}
	objectToPaths("it changes the protected %s", approvedPolicy.FilterProtectedPaths(git.ListChangedPaths(changes)))
	objectToCount("it changes %d files, over risk.max_files = %d", len(changes), limits.MaxFiles)
	objectToCount("it changes %d lines, over risk.max_lines = %d", risk.AddedLines+risk.RemovedLines, limits.MaxLines)
	objectToCount("it deletes %d files, over risk.max_deleted_files = %d", deletedCount, limits.MaxDeletedFiles)
	objectToPaths("it adds a secret to %s", risk.Secrets)
	objectToPaths("it adds conflict markers to %s", risk.Markers)
	objectToPaths("it adds a link that leaves the tree, %s", risk.EscapingLinks)
	objectToPaths("it lacks %s, which the snapshot omitted", capture.ListOmittedPaths(proposal.State))
	return objections
}
