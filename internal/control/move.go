package control

import (
	"context"
	"errors"
	"io"
	"slices"

	"hop/capture"
	"hop/hook"
	"hop/internal/land"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise"
)

// RefreshResult is an attempt that has been moved to the accepted head.
type RefreshResult struct {
	supervise.PromptReceipt // its State is "" if there is nothing to fix
	// RepairPrompt is set if Hop could not deliver it.
	RepairPrompt string `json:"packet,omitempty"`
}

// Refresh moves attempt's workspace to the accepted head and tells its agent what to
// fix, resuming the agent if need be.
func Refresh(ctx context.Context, p *project.Project, attempt ledger.Attempt, caller Caller, executables supervise.Executables) (result RefreshResult, err error) {
	if attempt.Status == ledger.StatusLanded {
		return result, usererr.New(usererr.Failed, "%s has landed, so there is nothing to refresh", attempt.ID.Short()).
			WithHint("`hop prompt %s TEXT` gives its agent a new task", attempt.ID.Short())
	}
	if active, err := p.Ledger.FindActiveSession(attempt); err == nil && attempt.Session != "" && active.ID == "" {
		return result, usererr.New(usererr.Failed, "the agent of %s has begun another task", attempt.ID.Short()).
			WithHint("`hop retry %s` does this one again on the tip of its branch", attempt.Task.Short())
	}
	session, receipt, err := callIfSupervised(ctx, p, attempt, supervise.Request{Refresh: true})
	if !errors.Is(err, errUnreachable) {
		return RefreshResult{PromptReceipt: receipt}, err
	}
	r, err := capture.Reopen(ctx, p, session.ID)
	if err != nil {
		return result, err
	}
	_, hasHooks := hook.Lookup(session.Agent)
	isResumable := hasHooks && len(session.Command) > 0
	repairPrompt, err := land.RefreshWorkspace(ctx, r, land.RefreshRequest{
		ExpectedPrompt: attempt.Prompt, RequireIdle: caller.mustWaitForIdle(attempt, session), IsUnsupervised: !isResumable,
	})
	r.Close()
	switch {
	case err != nil || repairPrompt == "":
		result.PromptReceipt = supervise.PromptReceipt{Task: attempt.Task, Attempt: attempt.ID, Workspace: r.Sandbox.Dir}
	case isResumable:
		var spec supervise.Spec
		if spec, err = BuildResumeSpec(session, executables); err == nil {
			spec.Prompt, spec.Origin = repairPrompt, ledger.FromHop
			result.PromptReceipt, err = StartBackground(p, spec)
		}
	default:
		result.RepairPrompt = repairPrompt
		result.PromptReceipt, err = continueSession(ctx, p, session.ID, capture.PromptInput{Text: repairPrompt, Origin: ledger.FromHop, Capture: ledger.BySkill}, io.Discard)
	}
	return result, err
}

// RestoreResult is a workspace that has been given a state's files.
type RestoreResult struct {
	capture.MoveResult
	Workspace string
	Notes     []string
}

// Restore gives source's files to the workspace of the attempt that the id into
// stands for or, if into is "", to the caller's or else source's own.
func Restore(ctx context.Context, p *project.Project, source ledger.State, into string, caller Caller) (RestoreResult, error) {
	attempt, err := resolveRestoreTarget(p, source, into, caller)
	if err != nil {
		return RestoreResult{}, err
	}
	r, err := capture.OpenAttempt(p, attempt)
	if active, _ := p.Ledger.FindActiveSession(attempt); errors.Is(err, capture.ErrReclaimed) && active.ID != "" {
		r, err = capture.Reopen(ctx, p, active.ID)
	}
	if err != nil {
		return RestoreResult{}, err
	}
	defer r.Close()
	moved, err := r.MoveWorkspace(ctx, capture.MoveRequest{
		Kind: capture.Restore, Target: source, ExpectedPrompt: attempt.Prompt, RequireIdle: caller.mustWaitForIdle(attempt, r.Session),
	})
	if err != nil {
		return RestoreResult{}, err
	}
	result := RestoreResult{MoveResult: moved, Workspace: r.Sandbox.Dir}
	for _, omission := range source.Omitted {
		result.Notes = append(result.Notes, source.ID.Short()+" did not hold "+omission.Path+": "+omission.Reason)
	}
	landed, _ := p.Ledger.ListAcceptances(source.Attempt) // the restore stands without this note
	if slices.ContainsFunc(landed, func(accepted ledger.State) bool { return accepted.Seq > source.Seq }) {
		result.Notes = append(result.Notes, "what has landed stays on the branch; `hop undo "+source.Task.Short()+"` reverts it")
	}
	return result, nil
}

func resolveRestoreTarget(p *project.Project, source ledger.State, into string, caller Caller) (ledger.Attempt, error) {
	switch {
	case into != "":
		ref, err := p.Ledger.Resolve(into)
		if err != nil {
			return ledger.Attempt{}, err
		}
		return p.Ledger.ResolveAttempt(ref)
	case caller.Session != "":
		return p.Ledger.LoadCurrentAttempt(caller.Session)
	case source.Attempt == "":
		return ledger.Attempt{}, usererr.New(usererr.Usage, "%s belongs to no attempt", source.ID.Short()).
			WithHint("name the one to restore it in: hop restore %s --into ID", source.ID.Short())
	}
	attempt, err := p.Ledger.LoadAttempt(source.Attempt)
	if err != nil || attempt.Session == "" {
		return attempt, err
	}
	current, err := p.Ledger.LoadCurrentAttempt(attempt.Session)
	if err == nil && current.ID != attempt.ID {
		err = usererr.New(usererr.Failed, "the workspace of %s now holds the task %s", source.ID.Short(), current.Task.Short()).
			WithHint("to replace that task's files: hop restore %s --into %s", source.ID.Short(), current.ID.Short())
	}
	return attempt, err
}
