package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"hop/internal/policy"
	"hop/internal/proc"
	"hop/internal/queue"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/sandbox"
)

const (
	// defaultTimeout bounds a commit hook, or a command that the policy does not name.
	defaultTimeout = 30 * time.Minute
	// firstEphemeralPort starts the range from which the kernel assigns a port to a
	// listener that requests port 0. Such a listener cannot collide.
	firstEphemeralPort = 32768
)

var errTimedOut = errors.New("timed out")

// runInWorkspace runs set-up and then spec on target, and fills in run.
func (r Runner) runInWorkspace(ctx context.Context, target Target, spec Spec, run *ledger.Evidence, output io.Writer) error {
	lock, err := acquireCheckLock(ctx, r.Project, r.IsExclusive, queue.StallTimeout)
	if err != nil {
		return err
	}
	defer lock.release()
	r.Observer.ReportStep("checking: %s", spec.Name)
	if r.Observer.Output != nil {
		liveOutput := redact.NewWriter(r.Observer.Output)
		defer liveOutput.Close()
		output = io.MultiWriter(output, liveOutput)
	}
	run.StartedAt = time.Now().UTC()
	defer func() {
		run.Seconds, run.RanConcurrently = time.Since(run.StartedAt).Seconds(), lock.hasRunConcurrently()
	}()

	workspace, err := r.acquireWorkspace(ctx, target)
	if err != nil {
		return err
	}
	defer workspace.Release()
	if err := r.runSetup(ctx, workspace, target, run, output); err != nil || !run.Passed() {
		return err
	}
	// No fresh clone has the output of a command that the policy does not run.
	if !slices.ContainsFunc(r.Policy.Checks, func(check policy.Check) bool { return check.Command == spec.Command }) {
		if err := workspace.InvalidateOutput(); err != nil {
			return err
		}
	}
	return runCommand(ctx, workspace, spec.Check, run, output)
}

// runSetup runs workspace.setup. A failure that target may have caused fails run, and is no error.
func (r Runner) runSetup(ctx context.Context, workspace *sandbox.Sandbox, target Target, run *ledger.Evidence, output io.Writer) error {
	if _, err := workspace.RunSetup(ctx, output); err != nil {
		if ctx.Err() != nil || !slices.ContainsFunc(target.ChangedPaths, workspace.IsSetupInput) {
			return err
		}
		run.ExitCode = 1 // the change touches what set-up reads, so it is the likely cause
		fmt.Fprintf(output, "\n%v\n", err)
	}
	return nil
}

// acquireWorkspace returns a workspace that holds exactly target's tree.
func (r Runner) acquireWorkspace(ctx context.Context, target Target) (*sandbox.Sandbox, error) {
	commit, err := r.Project.Root.WriteTempCommit(target.Tree, target.Parent)
	if err != nil {
		return nil, err
	}
	return r.Project.Pool(r.Policy).AcquireCheck(ctx, commit)
}

func runCommand(ctx context.Context, workspace *sandbox.Sandbox, check policy.Check, run *ledger.Evidence, output io.Writer) error {
	timeout := cmp.Or(check.Timeout.Duration(), defaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimedOut)
	defer cancel()
	tail := redact.NewOutputBuffer(16 << 10)
	result, err := workspace.RunCheck(ctx, check.Command, io.MultiWriter(output, tail))
	run.ExitCode, run.TimedOut = result.Exit.Status(), errors.Is(err, errTimedOut)
	for _, port := range result.Ports {
		if !workspace.Ports.Contains(port) && port < firstEphemeralPort {
			run.OutOfRangePorts = append(run.OutOfRangePorts, port)
		}
	}
	switch {
	case run.TimedOut:
		fmt.Fprintf(output, "\nhop: stopped after %s, its time limit\n", timeout)
	case err != nil:
		return err
	case run.ExitCode == proc.NotFoundStatus:
		// Output goes in the hint only: the message becomes a status reason, which cannot be erased.
		text := strings.TrimSpace(tail.Text().String())
		return usererr.New(usererr.NotFound, "a command of `%s` does not exist", run.Command).
			WithHint("it printed %q; install it, or correct hop.toml and run `hop trust`", text[strings.LastIndexByte(text, '\n')+1:])
	case run.ExitCode != 0:
		if denial := workspace.ExplainDenial(tail.Text().String()); denial != "" {
			fmt.Fprintf(output, "\nhop: %s\n", denial)
		}
	}
	return nil
}
