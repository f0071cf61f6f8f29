// Package check runs checks and commit hooks on immutable trees, each in a clean
// workspace, and stores the results as evidence.
package check

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// maxOutputBytes is how much of a check's output is stored: its start and its end.
const maxOutputBytes = 1 << 20

// runnerVersion is part of the environment's digest. Incrementing it prevents the reuse of passes
// that were recorded under weaker isolation.
const runnerVersion = 2

// Observer receives the progress of checks and landings. Either field may be nil.
type Observer struct {
	OnStep func(description string)
	Output io.Writer // what checks print, redacted
}

// ReportStep formats a description for OnStep.
func (o Observer) ReportStep(format string, args ...any) {
	if o.OnStep != nil {
		o.OnStep(fmt.Sprintf(format, args...))
	}
}

// Spec is a check of the policy, or one of Git's commit hooks.
type Spec struct {
	policy.Check
	isCommitHook bool // the result also depends on Target.Parent
}

// Target is a tree to check.
type Target struct {
	Tree         git.Hash
	Parent       git.Hash // the commit that it would follow
	ChangedPaths []string
}

// Runner runs checks for one attempt.
type Runner struct {
	Project     *project.Project
	Policy      *policy.Policy
	Attempt     ledger.AttemptID
	Observer    Observer
	IsExclusive bool // no other check may run meanwhile
}

// ListRequired lists the checks that approvedPolicy requires for changedPaths.
func ListRequired(approvedPolicy *policy.Policy, changedPaths []string) (specs []Spec) {
	for _, check := range approvedPolicy.Checks {
		if check.IsRequired(changedPaths) {
			specs = append(specs, Spec{Check: check})
		}
	}
	return specs
}

// RunAll runs specs on target in order, and stops after the first that fails. A
// failed check is evidence, not an error.
func (r Runner) RunAll(ctx context.Context, target Target, specs []Spec) ([]ledger.Evidence, error) {
	runs := []ledger.Evidence{}
	for _, spec := range specs {
		run, err := r.runOrReuse(ctx, target, spec)
		if err != nil {
			return runs, fmt.Errorf("check %s: %w", spec.Name, err)
		}
		if runs = append(runs, run); !run.Passed() {
			break
		}
	}
	return runs, nil
}

// runOrReuse returns evidence for spec. It reuses a pass but never a failure, whose
// cause may lie outside the tree.
func (r Runner) runOrReuse(ctx context.Context, target Target, spec Spec) (ledger.Evidence, error) {
	l := r.Project.Ledger
	run := ledger.Evidence{
		Attempt: r.Attempt, Name: spec.Name, Command: redact.String(spec.Command), Tree: target.Tree, Environment: r.digestEnvironment(target, spec),
	}
	previous, err := l.FindLatestEvidence(run.Tree, run.Command, run.Environment)
	if err != nil {
		return run, err
	}
	if previous.ID != "" && previous.Passed() && !mayHavePortConflict(previous) {
		return previous, nil
	}
	usesFixedPorts, err := l.HasUsedOutOfRangePorts(run.Command)
	if err != nil {
		return run, err
	}
	r.IsExclusive = r.IsExclusive || usesFixedPorts
	output := redact.NewOutputBuffer(maxOutputBytes)
	if err := r.runInWorkspace(ctx, target, spec, &run, output); err != nil {
		return run, err
	}
	err = l.Write(ctx, func(tx *ledger.Tx) (err error) {
		run, err = tx.AddEvidence(run, output.Text())
		return err
	})
	if err == nil && mayHavePortConflict(run) {
		return r.runOrReuse(ctx, target, spec) // exclusively, now that its ports are on record
	}
	return run, err
}

// mayHavePortConflict reports whether run may have reached another check's server.
func mayHavePortConflict(run ledger.Evidence) bool {
	return run.RanConcurrently && len(run.OutOfRangePorts) > 0
}

// volatileVariables matches the variables that differ between one user's shells or
// agents without affecting a result, and those that a sandbox replaces.
var volatileVariables = regexp.MustCompile(`^(_|PWD|OLDPWD|SHLVL|TMPDIR|PORT|COLUMNS|LINES|WINDOWID|COLORTERM|(HOP_|TERM|TMUX|SSH_|CLAUDE|CODEX_|GEMINI_|COPILOT_|OPENCODE|CURSOR_)\w*)=`)

// digestEnvironment digests every input of a result other than the tree and the
// command. Values are redacted first, so that the digest is no hash of a secret.
func (r Runner) digestEnvironment(target Target, spec Spec) ledger.Digest {
	variables := slices.DeleteFunc(slices.Sorted(slices.Values(r.Project.Env)), volatileVariables.MatchString)
	inputs := fmt.Sprintln(runnerVersion, runtime.GOOS, runtime.GOARCH, r.Policy.Workspace, r.Policy.Confine, spec.Timeout) + strings.Join(variables, "\n")
	if spec.isCommitHook {
		inputs += "\n" + string(target.Parent)
	}
	return ledger.Digest(fmt.Sprintf("%x", sha256.Sum256([]byte(redact.String(inputs).String()))))
}

// RunOnState runs a shell command on state's tree or, if command is "", the checks
// that the policy requires for attempt's changes.
func RunOnState(ctx context.Context, p *project.Project, attempt ledger.Attempt, state ledger.State, command string, observer Observer) ([]ledger.Evidence, error) {
	approvedPolicy, err := p.RequireApprovedPolicy(ctx, attempt.Branch)
	if err != nil {
		return nil, err
	}
	anchor, err := p.Ledger.LoadState(attempt.Anchor)
	if err != nil {
		return nil, err
	}
	changes, err := p.Root.ListChanges(ctx, anchor.Roots.Tree, state.Roots.Tree)
	if err != nil {
		return nil, err
	}
	target := Target{Tree: state.Roots.Tree, Parent: anchor.Commit, ChangedPaths: git.ListChangedPaths(changes)}
	specs := ListRequired(approvedPolicy, target.ChangedPaths)
	if command != "" {
		specs = []Spec{{Name: "command", Command: command}}
	}
	return Runner{Project: p, Policy: approvedPolicy, Attempt: attempt.ID, Observer: observer}.RunAll(ctx, target, specs)
}

// FindFailure returns the run that did not pass, or the zero Evidence.
func FindFailure(runs []ledger.Evidence) ledger.Evidence {
	if i := slices.IndexFunc(runs, func(run ledger.Evidence) bool { return !run.Passed() }); i >= 0 {
		return runs[i]
	}
	return ledger.Evidence{}
}

// DescribeFailure returns the error for the run that did not pass, or nil.
func DescribeFailure(runs []ledger.Evidence) *usererr.Error {
	switch failed := FindFailure(runs); {
	case failed.ID == "":
		return nil
	case failed.TimedOut:
		return usererr.New(usererr.CheckFailed, "the check %s timed out", failed.Name)
	default:
		return usererr.New(usererr.CheckFailed, "the check %s failed (exit %d)", failed.Name, failed.ExitCode)
	}
}

// DescribePasses summarises runs that all passed.
func DescribePasses(runs []ledger.Evidence) string {
	if len(runs) == 0 {
		return "no checks ran"
	}
	names := make([]string, len(runs))
	for i, run := range runs {
		names[i] = run.Name
	}
	return strings.Join(names, ", ") + " passed"
}
