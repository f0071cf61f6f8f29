package control

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"hop/hook"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise"
)

// StartBackground starts a supervisor that outlives this process, and returns when
// spec's prompt is recorded. The spec goes through a pipe, so that the prompt
// reaches no disk and no process list.
func StartBackground(p *project.Project, spec supervise.Spec) (supervise.PromptReceipt, error) {
	var input bytes.Buffer
	if err := gob.NewEncoder(&input).Encode(spec); err != nil {
		return supervise.PromptReceipt{}, err
	}
	cmd := exec.Command(spec.Executables.Hop, "supervise")
	cmd.Dir, cmd.Env, cmd.Stdin = filepath.Join(p.Root.Dir, p.Subdir), p.Env, &input
	if p.WorkspaceSession != "" {
		cmd.Dir = p.Root.Dir
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return supervise.PromptReceipt{}, fmt.Errorf("start a supervisor: %w", err)
	}
	receipt, err := readResponse(output)
	go func() { _ = cmd.Wait() }() // reaps it, if this process lives that long
	if errors.Is(err, errUnreachable) {
		err = usererr.New(usererr.Failed, "start the agent: %w", err).WithHint("run `hop doctor`")
	}
	return receipt, err
}

// StartRace starts one attempt at a new task for each of specs; none lands by itself.
// If one cannot start, it cancels those that did.
func StartRace(ctx context.Context, p *project.Project, specs []supervise.Spec) ([]supervise.PromptReceipt, error) {
	var receipts []supervise.PromptReceipt
	task := ledger.NewTaskID()
	for _, spec := range specs {
		spec.Task, spec.Review = task, true
		receipt, err := StartBackground(p, spec)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("the race was cancelled, because %s did not start: %w", spec.Command[0], err), cancelStarted(ctx, p, receipts))
		}
		receipts = append(receipts, receipt)
	}
	return receipts, nil
}

func cancelStarted(ctx context.Context, p *project.Project, receipts []supervise.PromptReceipt) (err error) {
	for _, receipt := range receipts {
		attempt, stopErr := p.Ledger.LoadAttempt(receipt.Attempt)
		if stopErr == nil {
			_, stopErr = stopAttempt(ctx, p, attempt, supervise.StopRequest{})
		}
		err = errors.Join(err, stopErr)
	}
	return err
}

// Adopt starts a supervisor for a conversation that Hop did not launch, in the
// conversation's own session if it has had one.
func Adopt(ctx context.Context, p *project.Project, executables supervise.Executables, harness, conversation string) error {
	// Two registrations of a hook may call this at once for one conversation.
	unlock, err := p.LockTransient(ctx, hook.ConversationKey(harness, conversation))
	if err != nil {
		return err
	}
	defer unlock()
	session, err := p.Ledger.FindSessionByConversation(conversation)
	if err == nil && session.Supervisor == nil {
		_, err = StartBackground(p, supervise.Spec{Harness: harness, Conversation: conversation, Resume: session.ID, Executables: executables})
	}
	return err
}

// BuildAgentCommand returns the command for an agent's name. A program that Hop has
// no hooks for gets prompt as its last argument.
func BuildAgentCommand(agent string, args []string, prompt string) []string {
	harness, ok := hook.Lookup(agent)
	if !ok {
		return slices.Concat([]string{agent}, args, []string{prompt})
	}
	if agent == harness.Name {
		i := slices.IndexFunc(harness.Programs, func(program string) bool { return supervise.RequireProgram(program) == nil })
		agent = harness.Programs[max(i, 0)]
	}
	return append([]string{agent}, args...)
}

// findSessionCommand returns the command that starts session's agent again.
func findSessionCommand(session ledger.Session) (command []string, err error) {
	for _, argument := range session.Command {
		command = append(command, argument.String())
	}
	if harness, ok := hook.Lookup(session.Agent); ok && command == nil && session.Conversation != "" {
		command = []string{harness.Programs[0]}
	}
	if command == nil {
		return nil, usererr.New(usererr.Unsupported, "%w", ErrNoCommand)
	}
	return command, supervise.RequireProgram(command[0])
}

// BuildResumeSpec returns the spec that resumes the agent of an unsupervised session.
func BuildResumeSpec(session ledger.Session, executables supervise.Executables) (supervise.Spec, error) {
	if session.Supervisor != nil {
		return supervise.Spec{}, supervise.ErrStillRunning
	}
	command, err := findSessionCommand(session)
	return supervise.Spec{Command: command, Resume: session.ID, Executables: executables}, err
}
