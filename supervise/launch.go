package supervise

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hop/capture"
	"hop/hook"
	"hop/internal/proc"
	"hop/internal/redact"
	"hop/ledger"
	"hop/sandbox"
	"hop/supervise/session"
)

// runAgent is the StartAgent effect. It returns when the agent's whole process tree
// has stopped, which the end of ctx brings about.
func (s *supervisor) runAgent(ctx context.Context, prompt string) (exited session.AgentExited) {
	select {
	case <-s.ready: // a relaunch
	default:
		exited.Err = s.prepareSession(ctx)
	}
	if exited.Err == nil && s.spec.isAdopted() {
		exited.Err = s.serveAdoptedAgent(ctx)
	} else if exited.Err == nil {
		exited.Exit, exited.Err = s.runProcess(ctx, prompt)
	}
	if ctx.Err() != nil && errors.Is(exited.Err, ctx.Err()) {
		exited.Err = nil // the stop's cause is the reason
	}
	return exited
}

// prepareSession records the supervisor and the launch prompt, and runs set-up.
func (s *supervisor) prepareSession(ctx context.Context) (err error) {
	if s.record.Process, err = proc.IdentifySelf(); err != nil {
		return err
	}
	if err := s.recordSupervisor(ctx); err != nil {
		return err
	}
	if err := s.recordLaunchPrompt(ctx); err != nil {
		return err
	}
	s.onRecorded()
	err = s.recorder.RunSetup(ctx, cmp.Or(s.setupOutput, io.Writer(s.log)))
	for _, note := range s.recorder.Sandbox.Notes {
		s.notifyUser(note)
	}
	if s.checkout.reset(); err == nil {
		s.workerGroup.Go(func() { s.recorder.StartWatching(s.workerContext) })
		s.workerGroup.Go(func() { s.collisions.run(s.workerContext, s.loop.State) })
	}
	return err
}

func (s *supervisor) recordSupervisor(ctx context.Context) error {
	return s.project.Ledger.Write(ctx, func(tx *ledger.Tx) error { return tx.SetSupervisor(s.recorder.Session.ID, s.record) })
}

// recordLaunchPrompt records the prompt that the agent starts with, which for a
// program with no hooks may be its command line.
func (s *supervisor) recordLaunchPrompt(ctx context.Context) error {
	input := capture.PromptInput{Text: s.spec.Prompt, Origin: cmp.Or(s.spec.Origin, ledger.FromUser), Capture: ledger.ByLaunch}
	if input.Text == "" && s.harness == nil && !s.spec.isAdopted() {
		input.Text = redact.Command(s.spec.Command).String()
	}
	if input.Text != "" {
		result := s.recordPrompt(ctx, session.RecordPrompt{Input: input, Route: session.ViaLaunch})
		s.loop.post(result)
		return result.Err
	}
	// An attempt that ended without landing, and is resumed, waits for the user again.
	attempt, err := s.recorder.LoadAttempt()
	if err != nil || !attempt.Status.IsFinished() || attempt.Status == ledger.StatusLanded {
		return err
	}
	return s.recorder.SetActivity(ctx, capture.ActivityChange{Activity: ledger.ActivityIdle, Supersedes: true})
}

// markReady lets the socket's requests through to the event loop.
func (s *supervisor) markReady() {
	select {
	case <-s.ready:
	default:
		close(s.ready)
	}
}

// buildProcessSpec prepares one launch for attempt, with the harness's hooks in it.
func (s *supervisor) buildProcessSpec(attempt ledger.Attempt, prompt string) (_ proc.Spec, prepared hook.PreparedLaunch, err error) {
	workspace, subdir := s.recorder.Sandbox, s.recorder.Session.Subdir
	dir := filepath.Join(workspace.Dir, subdir)
	if err := os.MkdirAll(dir, 0o777); err != nil { // the user may be in a directory that Git does not track
		return proc.Spec{}, prepared, err
	}
	prepared.Args = slices.Clone(s.spec.Command)
	prepared.Env = append(BuildAgentEnv(s.project.Env, workspace, attempt, s.spec.Executables.Hop), "PWD="+dir, hook.SocketVariable+"="+s.record.Socket)
	if s.isBackground {
		prepared.Env = append(prepared.Env, "TERM=xterm-256color")
	}
	if program := prepared.Args[0]; strings.Contains(program, "/") && !filepath.IsAbs(program) {
		// A script that is not committed exists only in the user's checkout.
		if _, err := os.Stat(filepath.Join(dir, program)); err != nil {
			prepared.Args[0] = filepath.Join(s.project.Root.Dir, subdir, program)
		}
	}
	if s.harness != nil {
		launch := s.newHookLaunch(prepared.Args, prepared.Env, dir, prompt)
		launch.TempDir, launch.Resume = workspace.TempDir, s.loop.State().Conversation.ID
		if prepared, err = s.harness.Prepare(launch); err != nil {
			return proc.Spec{}, prepared, err
		}
	}
	spec := proc.Spec{Argv: prepared.Args, Env: prepared.Env, Dir: dir, ExcludedPrograms: s.recorder.Policy.Processes.ExcludedPrograms}
	if s.spec.Confine {
		spec.WritablePaths = slices.Concat(workspace.PrepareWritablePaths(), prepared.WritablePaths, []string{filepath.Join(s.project.Root.CommonDir, "objects")})
	}
	return spec, prepared, nil
}

// BuildAgentEnv returns base with the variables of attempt's agent.
func BuildAgentEnv(base []string, workspace *sandbox.Sandbox, attempt ledger.Attempt, hopPath string) []string {
	env := slices.DeleteFunc(workspace.BuildEnv(base), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"HOP_TASK_ID", "HOP_ATTEMPT_ID", "HOP_STATE_ID", "HOP_BIN", hook.SocketVariable}, name)
	})
	env = append(env, "HOP_TASK_ID="+string(attempt.Task), "HOP_ATTEMPT_ID="+string(attempt.ID), "HOP_BIN="+hopPath)
	if attempt.Prompt != "" {
		env = append(env, "HOP_STATE_ID="+string(attempt.Prompt))
	}
	return env
}
