package check

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"hop/internal/environ"
	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/queue"
	"hop/internal/redact"
	"hop/ledger"
	"hop/sandbox"
)

// HookRequest is a commit to pass through the repository's commit hooks.
type HookRequest struct {
	git.StagedCommit
	Settings     git.CommitSettings
	ChangedPaths []string
	// ExistingTree, unless "", needs no new commit. The hooks for the message do not run on it.
	ExistingTree git.Hash
}

// HookResult is what `git commit` would have committed, if all of Runs passed.
type HookResult struct {
	Tree    git.Hash // what pre-commit left staged
	Message string   // "" if the tree is HookRequest.ExistingTree
	Runs    []ledger.Evidence
}

// RunCommitHooks runs the commit hooks in order, as `git commit -m` does, and stops after the first
// that fails. They share a check workspace and a private repository. Their evidence is never reused,
// because it also depends on the hooks' files, the refs and Git's configuration.
func (r Runner) RunCommitHooks(ctx context.Context, request HookRequest) (HookResult, error) {
	for _, event := range request.Settings.ListHooks() {
		usesFixedPorts, err := r.Project.Ledger.HasUsedOutOfRangePorts(describeHookCommand(event))
		if err != nil {
			return HookResult{}, err
		}
		r.IsExclusive = r.IsExclusive || usesFixedPorts
	}
	hooks := hookSequence{Runner: r, request: request, result: HookResult{Tree: request.Tree, Message: request.Message}}
	if err := hooks.runAll(ctx); err != nil {
		return HookResult{}, err
	}
	if !r.IsExclusive && slices.ContainsFunc(hooks.result.Runs, mayHavePortConflict) {
		return r.RunCommitHooks(ctx, request) // exclusively, now that its ports are on record
	}
	return hooks.result, nil
}

func describeHookCommand(event string) redact.Text { return redact.String("git hook run " + event) }

// hookSequence is the progress of one HookRequest.
type hookSequence struct {
	Runner
	request   HookRequest
	result    HookResult
	workspace *sandbox.Sandbox
	repo      *git.PrivateRepo // nil until set-up has passed
}

func (h *hookSequence) runAll(ctx context.Context) (err error) {
	lock, err := acquireCheckLock(ctx, h.Project, h.IsExclusive, queue.StallTimeout)
	if err != nil {
		return err
	}
	defer lock.release()
	if h.workspace, err = h.acquireWorkspace(ctx, h.target()); err != nil {
		return err
	}
	defer h.workspace.Release()
	defer func() {
		if h.repo != nil {
			_ = h.repo.Close() // or the next check rebuilds the workspace
		}
	}()
	for _, event := range h.request.Settings.ListHooks() {
		if event != git.PreCommitHook && h.result.Tree == h.request.ExistingTree {
			h.result.Message = ""
			break
		}
		run, err := h.recordHook(ctx, event, lock)
		if err != nil {
			return fmt.Errorf("check %s: %w", event, err)
		}
		if h.result.Runs = append(h.result.Runs, run); !run.Passed() {
			break
		}
	}
	return nil
}

func (h *hookSequence) target() Target {
	return Target{Tree: h.request.Tree, Parent: h.request.Parents[0], ChangedPaths: h.request.ChangedPaths}
}

// recordHook runs the hook for event, and stores its evidence.
func (h *hookSequence) recordHook(ctx context.Context, event string, lock *checkLock) (ledger.Evidence, error) {
	h.Observer.ReportStep("checking: %s", event)
	run := ledger.Evidence{
		Attempt: h.Attempt, Name: event, Command: describeHookCommand(event), StartedAt: time.Now().UTC(),
		Environment: h.digestEnvironment(h.target(), Spec{isCommitHook: true}),
	}
	stored := redact.NewOutputBuffer(maxOutputBytes)
	var output io.Writer = stored
	if h.Observer.Output != nil {
		liveOutput := redact.NewWriter(h.Observer.Output)
		defer liveOutput.Close()
		output = io.MultiWriter(stored, liveOutput)
	}
	if err := h.runHook(ctx, &run, output); err != nil {
		return run, err
	}
	run.Tree, run.Seconds, run.RanConcurrently = h.result.Tree, time.Since(run.StartedAt).Seconds(), lock.hasRunConcurrently()
	err := h.Project.Ledger.Write(ctx, func(tx *ledger.Tx) (err error) {
		run, err = tx.AddEvidence(run, stored.Text())
		return err
	})
	return run, err
}

// runHook runs the hook that run names, fills in run, and updates the result's tree or message.
func (h *hookSequence) runHook(ctx context.Context, run *ledger.Evidence, output io.Writer) (err error) {
	if h.repo == nil {
		if err := h.runSetup(ctx, h.workspace, h.target(), run, output); err != nil || !run.Passed() {
			return err
		}
		if h.repo, err = h.workspace.Repo.NewPrivateRepo(ctx, h.request.Settings, h.request.StagedCommit); err != nil {
			return err
		}
	}
	command := h.repo.FormatHookCommand(run.Name)
	if environ.Get(h.Project.Env, "CI") == "" {
		command = "unset CI; " + command // many hooks skip their work in CI
	}
	if err := runCommand(ctx, h.workspace, policy.Check{Command: command}, run, output); err != nil {
		return err
	}
	switch {
	case run.Name == git.PreCommitHook:
		return h.readStagedTree(ctx, run, output)
	case run.Passed():
		return h.readMessage(run, output)
	}
	return nil
}

// readStagedTree takes the result's tree from a pre-commit hook that passed. For one that failed,
// it adds the hook's edits to output, because the agent's workspace does not have them.
func (h *hookSequence) readStagedTree(ctx context.Context, run *ledger.Evidence, output io.Writer) error {
	if !run.Passed() {
		if patch, _ := h.repo.ReadUnstagedPatch(ctx); len(patch) > 0 {
			fmt.Fprintf(output, "\nhop: the hook made these changes in a temporary copy, so apply them to the workspace:\n%s", patch)
		}
		return nil
	}
	tree, err := h.repo.ImportStagedTree(ctx)
	if err != nil {
		return fmt.Errorf("read what the hook staged: %w", err)
	}
	h.result.Tree = tree
	return nil
}

// readMessage takes the result's message from a hook that passed. Like Git, it fails the commit if
// the last hook leaves an empty message.
func (h *hookSequence) readMessage(run *ledger.Evidence, output io.Writer) error {
	message, err := h.repo.ReadMessage()
	if err != nil {
		return fmt.Errorf("read the commit message: %w", err)
	}
	h.result.Message = h.request.Settings.CleanMessage(redact.String(message).String())
	if events := h.request.Settings.ListHooks(); h.result.Message == "" && slices.Index(events, run.Name) == len(events)-1 {
		run.ExitCode = 1
		fmt.Fprintln(output, "hop: the hook left an empty commit message")
	}
	return nil
}
