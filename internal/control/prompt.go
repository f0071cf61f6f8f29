package control

import (
	"context"
	"errors"
	"io"
	"slices"

	"hop/capture"
	"hop/internal/branch"
	"hop/internal/project"
	"hop/ledger"
	"hop/supervise"
)

// Begin records the prompt of an agent that calls Hop itself, and so has no
// supervisor. A conversation that Hop knows continues in its own session.
func Begin(ctx context.Context, p *project.Project, request capture.BeginRequest, text string, setupOutput io.Writer) (supervise.PromptReceipt, error) {
	input := capture.PromptInput{Text: text, Origin: ledger.FromUser, Capture: ledger.BySkill}
	session := p.WorkspaceSession
	if request.Conversation != "" && session == "" {
		known, err := p.Ledger.FindSessionByConversation(request.Conversation)
		if err != nil {
			return supervise.PromptReceipt{}, err
		}
		session = known.ID
	}
	if session != "" {
		return continueSession(ctx, p, session, input, setupOutput)
	}
	return beginSession(ctx, p, request, input, setupOutput)
}

func beginSession(ctx context.Context, p *project.Project, request capture.BeginRequest, input capture.PromptInput, setupOutput io.Writer) (supervise.PromptReceipt, error) {
	if err := input.Validate(); err != nil {
		return supervise.PromptReceipt{}, err
	}
	r, err := capture.Begin(ctx, p, request)
	if err != nil {
		return supervise.PromptReceipt{}, err
	}
	defer r.Close()
	return recordPromptAndSetUp(ctx, r, input, setupOutput)
}

// continueSession records a prompt in an existing session, and recreates its workspace
// if need be. A supervisor whose agent is working has recorded the prompt already.
func continueSession(ctx context.Context, p *project.Project, id ledger.SessionID, input capture.PromptInput, setupOutput io.Writer) (supervise.PromptReceipt, error) {
	session, err := p.Ledger.LoadSession(id)
	if err != nil {
		return supervise.PromptReceipt{}, err
	}
	if session.Supervisor == nil {
		r, err := capture.Reopen(ctx, p, id)
		if err != nil {
			return supervise.PromptReceipt{}, err
		}
		defer r.Close()
		return recordPromptAndSetUp(ctx, r, input, setupOutput)
	}
	if attempt, err := p.Ledger.LoadCurrentAttempt(id); err != nil || attempt.Prompt != "" && attempt.Status == ledger.StatusWorking {
		return supervise.NewPromptReceipt(attempt, session.Workspace), err
	}
	r, err := capture.Open(p, session)
	if err != nil {
		return supervise.PromptReceipt{}, err
	}
	defer r.Close()
	recorded, err := r.RecordPrompt(ctx, input)
	return supervise.NewPromptReceipt(recorded.Attempt, r.Sandbox.Dir), err
}

func recordPromptAndSetUp(ctx context.Context, r *capture.Recorder, input capture.PromptInput, setupOutput io.Writer) (supervise.PromptReceipt, error) {
	recorded, err := r.RecordPrompt(ctx, input)
	if err != nil {
		return supervise.PromptReceipt{}, err
	}
	if err := r.RunSetup(ctx, setupOutput); err != nil {
		return supervise.PromptReceipt{}, errors.Join(err, r.EndTurn(context.WithoutCancel(ctx), capture.NewFailure(err)))
	}
	receipt := supervise.NewPromptReceipt(recorded.Attempt, r.Sandbox.Dir)
	receipt.Notes = appendNote(r.Sandbox.Notes, recorded.TargetNotice)
	return receipt, nil
}

// SendPrompt records a follow-up and delivers it, to a resumed agent if none runs.
// If Hop cannot start the agent, the prompt is only recorded, and a note says so.
func SendPrompt(ctx context.Context, p *project.Project, attempt ledger.Attempt, text string, executables supervise.Executables) (supervise.PromptReceipt, error) {
	receipt, err := deliverPrompt(ctx, p, attempt, text, executables)
	if err != nil {
		return receipt, err
	}
	prompted, err := p.Ledger.LoadAttempt(receipt.Attempt)
	if err != nil {
		return receipt, err
	}
	notice := branch.DescribeOtherCheckout(ctx, p, prompted.Branch)
	if tip, err := p.ResolveTarget(ctx, attempt.Branch); err == nil && tip == "" && prompted.Branch != attempt.Branch {
		notice = branch.DescribeReplacement(attempt.Branch, prompted.Branch)
	}
	receipt.Notes = appendNote(receipt.Notes, notice)
	return receipt, nil
}

// appendNote appends note, unless it is "" or already in notes.
func appendNote(notes []string, note string) []string {
	if note == "" || slices.Contains(notes, note) {
		return notes
	}
	return append(notes, note)
}

func deliverPrompt(ctx context.Context, p *project.Project, attempt ledger.Attempt, text string, executables supervise.Executables) (supervise.PromptReceipt, error) {
	session, receipt, err := callIfSupervised(ctx, p, attempt, supervise.Request{Prompt: text})
	if !errors.Is(err, errUnreachable) {
		return receipt, err
	}
	spec, err := BuildResumeSpec(session, executables)
	if errors.Is(err, ErrNoCommand) {
		receipt, err := continueSession(ctx, p, session.ID, capture.PromptInput{Text: text, Origin: ledger.FromUser, Capture: ledger.ByLaunch}, io.Discard)
		receipt.Notes = append(receipt.Notes, "Hop did not start this agent, so give it the prompt yourself")
		return receipt, err
	} else if err != nil {
		return receipt, err
	}
	spec.Prompt = text
	return StartBackground(p, spec)
}

// RecreateWorkspace recreates attempt's workspace if it was reclaimed, runs set-up
// there, and starts no agent. The receipt is valid if only set-up failed.
func RecreateWorkspace(ctx context.Context, p *project.Project, attempt ledger.Attempt, setupOutput io.Writer) (supervise.PromptReceipt, error) {
	r, err := capture.Reopen(ctx, p, attempt.Session)
	if err != nil {
		return supervise.PromptReceipt{}, err
	}
	defer r.Close()
	err = r.RunSetup(ctx, setupOutput)
	return supervise.PromptReceipt{State: attempt.Head, Task: attempt.Task, Attempt: attempt.ID, Workspace: r.Sandbox.Dir, Notes: r.Sandbox.Notes}, err
}
