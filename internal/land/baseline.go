package land

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"hop/internal/check"
	"hop/internal/gate"
	"hop/internal/git"
	"hop/internal/redact"
	"hop/ledger"
)

// maxBaselineReasons is how many of a baseline's reasons an objection names.
const maxBaselineReasons = 3

// buildBaseline finds what result, on top of the tree onto, may weaken of the checks. The
// user's own landing has no baseline, since it approves that too.
func (l *landing) buildBaseline(ctx context.Context, onto git.Hash, result checkResult) (gate.Baseline, error) {
	if l.By == ledger.ByUser || l.candidate.Kind == ledger.Replay || len(l.policy.Checks) == 0 {
		return gate.Baseline{}, nil
	}
	from, fromErr := l.findCheckedTree(onto)
	runs, runsErr := l.Project.Ledger.ListAttemptEvidence(l.attempt.ID)
	if err := cmp.Or(fromErr, runsErr); err != nil {
		return gate.Baseline{}, err
	}
	request := gate.Request{
		From: from, To: result.tree, Changes: result.changes, Commands: []string{l.policy.Workspace.SetupCommand},
		HasFailedCheck: check.FindFailure(runs).ID != "",
	}
	for _, spec := range l.policy.Checks {
		request.Commands = append(request.Commands, spec.Command)
	}
	return gate.BuildBaseline(ctx, l.Project.Root, request)
}

// judgeBaseline runs the checks that target has passed on baseline too. It returns the
// objection to a proposal that passes only with its own version of them, or "".
func (l *landing) judgeBaseline(ctx context.Context, runner check.Runner, target check.Target, baseline gate.Baseline) (objection string, err error) {
	if len(baseline.Disabled) > 0 || baseline.Tree == "" {
		return strings.Join(baseline.Disabled, "; "), nil
	}
	specs := l.listChecks(target.ChangedPaths)
	for i := range specs {
		specs[i].Name += " (as on " + l.attempt.Branch + ")"
	}
	target.Tree = baseline.Tree
	runs, err := runner.RunAll(ctx, target, specs)
	if check.FindFailure(runs).RanConcurrently && err == nil {
		runner.IsExclusive = true
		runs, err = runner.RunAll(ctx, target, specs)
	}
	if failure := check.DescribeFailure(runs); err == nil && failure != nil {
		reasons := baseline.Reasons
		if omittedCount := len(reasons) - maxBaselineReasons; omittedCount > 0 {
			reasons = append(slices.Clip(reasons[:maxBaselineReasons]), fmt.Sprintf("it makes %d more such changes", omittedCount))
		}
		return redact.SanitizeLine(strings.Join(reasons, ", ")+", and without that "+failure.Message, 0), nil
	}
	return "", err
}
