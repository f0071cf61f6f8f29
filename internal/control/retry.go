package control

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"hop/capture"
	"hop/hook"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise"
)

// maxReplayTurns bounds a replay, because harnesses stop obeying a hook that keeps a
// turn going. Later prompts are delivered together with the last.
const maxReplayTurns = 6

// RetryRequest describes another attempt at a task.
type RetryRequest struct {
	Ref         ledger.Ref // the task, or the attempt whose prompts to replay
	From        string     // if set, the id of the state whose files to begin with
	Agent       string     // if set, replaces the earlier attempt's
	AgentArgs   []string
	Spec        supervise.Spec // the launch options
	SetupOutput io.Writer
}

// Retry starts another attempt at a task with the user's earlier prompts, and makes
// all of the task's attempts wait for review. If Hop cannot start the agent,
// isStarted is false and the attempt only has its workspace.
func Retry(ctx context.Context, p *project.Project, request RetryRequest) (receipt supervise.PromptReceipt, isStarted bool, err error) {
	earlier, from, err := resolveRetry(p.Ledger.Reader, request)
	if err != nil {
		return receipt, false, err
	}
	prompts, err := listReplayPrompts(p.Ledger.Reader, earlier, from)
	if err != nil {
		return receipt, false, err
	}
	spec := request.Spec
	spec.Prompt, spec.Task, spec.From, spec.Review = strings.Join(prompts, "\n\n"), earlier.Task, from.ID, true
	hasRedaction := strings.Contains(spec.Prompt, "[REDACTED:")
	switch spec.Command, err = buildRetryCommand(p, request, earlier, spec.Prompt); {
	case errors.Is(err, ErrNoCommand):
		begin := capture.BeginRequest{Agent: earlier.Agent, Task: spec.Task, From: spec.From, Review: true, WithChanges: spec.WithChanges}
		receipt, err = beginSession(ctx, p, begin, capture.PromptInput{Text: spec.Prompt, Origin: ledger.FromUser, Capture: ledger.BySkill}, request.SetupOutput)
		receipt.Notes = append(receipt.Notes, "Hop did not start that agent, so give it the prompt yourself, or name one with --agent")
	case err == nil:
		if _, hasHooks := hook.Lookup(spec.Command[0]); hasHooks {
			last := min(len(prompts), maxReplayTurns) - 1
			prompts[last] = strings.Join(prompts[last:], "\n\n")
			spec.Prompt, spec.FollowUps = prompts[0], prompts[1:last+1]
		}
		receipt, err = StartBackground(p, spec)
		isStarted = true
	}
	if err != nil {
		return supervise.PromptReceipt{}, false, err
	}
	if hasRedaction {
		receipt.Notes = append(receipt.Notes, "a secret was removed from these prompts when they were recorded, so the agent gets a marker in its place")
	}
	return receipt, isStarted, requireTaskReview(ctx, p, earlier.Task)
}

// resolveRetry returns the attempt to replay, and the state to begin with or the zero
// State. Of a task it takes the newest attempt with the most user prompts, since a
// replay that ended early has only some.
func resolveRetry(r ledger.Reader, request RetryRequest) (attempt ledger.Attempt, from ledger.State, err error) {
	if request.From != "" {
		ref, err := r.Resolve(request.From)
		if err == nil {
			from, err = r.ResolveState(ref)
		}
		if err != nil {
			return attempt, from, err
		}
	}
	if request.Ref.Task == "" {
		attempt, err = r.ResolveAttempt(request.Ref)
		return attempt, from, err
	}
	candidates, err := r.ListTaskAttempts(request.Ref.Task)
	maxCount := 0
	for _, candidate := range candidates {
		prompts, err := listUserPrompts(r, candidate)
		if err != nil {
			return attempt, from, err
		}
		if len(prompts) >= maxCount {
			attempt, maxCount = candidate, len(prompts)
		}
	}
	return attempt, from, err
}

func listUserPrompts(r ledger.Reader, attempt ledger.Attempt) ([]ledger.State, error) {
	states, err := r.ListStatesOfKind(attempt.ID, ledger.Prompt)
	return slices.DeleteFunc(states, func(state ledger.State) bool { return !state.Delivery.Origin.IsUser() }), err
}

// listReplayPrompts returns the texts of attempt's user prompts. If from is one of its
// states, they start there or, if none follows, at the last one before.
func listReplayPrompts(r ledger.Reader, attempt ledger.Attempt, from ledger.State) (prompts []string, err error) {
	states, err := listUserPrompts(r, attempt)
	if err != nil {
		return nil, err
	}
	answeredCount := 0
	for _, state := range states {
		text, err := r.LoadText(state.ID)
		if err != nil {
			return nil, err
		} else if text.IsZero() {
			continue
		}
		if prompts = append(prompts, text.String()); from.Attempt == attempt.ID && state.Seq < from.Seq {
			answeredCount++
		}
	}
	const hint = "start a new task with `hop run --agent NAME TEXT`"
	if len(prompts) == 0 {
		return nil, usererr.New(usererr.NotFound, "%s has no user prompt to replay", attempt.ID.Short()).WithHint(hint)
	}
	if prompts = prompts[min(answeredCount, len(prompts)-1):]; slices.ContainsFunc(prompts, ledger.IsUnavailable) {
		return nil, usererr.New(usererr.NotFound, "a prompt of %s was erased, or its key is missing, so it cannot be replayed", attempt.ID.Short()).WithHint(hint)
	}
	return prompts, nil
}

// buildRetryCommand returns the command for request's agent, or else for earlier's.
func buildRetryCommand(p *project.Project, request RetryRequest, earlier ledger.Attempt, prompt string) ([]string, error) {
	if request.Agent != "" {
		command := BuildAgentCommand(request.Agent, request.AgentArgs, prompt)
		return command, supervise.RequireProgram(command[0])
	}
	session, err := RequireSession(p, earlier)
	if err != nil {
		return nil, err
	}
	command, err := findSessionCommand(session)
	return append(command, request.AgentArgs...), err
}

// requireTaskReview makes every unfinished attempt at task wait for the user's choice.
func requireTaskReview(ctx context.Context, p *project.Project, task ledger.TaskID) error {
	return p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		attempts, err := tx.ListTaskAttempts(task)
		for _, attempt := range attempts {
			if !attempt.Status.IsFinished() && !attempt.Review {
				err = errors.Join(err, tx.RequireReview(attempt.ID))
			}
		}
		return err
	})
}
