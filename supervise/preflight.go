package supervise

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"hop/capture"
	"hop/hook"
	"hop/internal/proc"
	"hop/internal/usererr"
	"hop/ledger"
)

// RequireProgram returns an error for a program that cannot be started. It accepts
// any relative path, which means the workspace's copy.
func RequireProgram(program string) error {
	if _, err := exec.LookPath(program); err != nil && !errors.Is(err, exec.ErrDot) {
		return usererr.New(usererr.NotFound, "cannot run %s: %w", program, errors.Unwrap(err)).WithHint("install it, or give its full path")
	}
	return nil
}

// ErrStillRunning is the error for resuming a session that has a supervisor.
var ErrStillRunning = usererr.New(usererr.Failed, "that agent is still running").WithHint("`hop attach` shows it, and `hop prompt` sends it a follow-up")

// validateLaunch identifies the spec's harness, and rejects a launch that cannot
// work before a session is created or reopened for it.
func (s *supervisor) validateLaunch(ctx context.Context) error {
	if s.spec.isAdopted() {
		s.harness, _ = hook.Lookup(s.spec.Harness)
		return nil
	}
	if err := RequireProgram(s.spec.Command[0]); err != nil {
		return err
	}
	if s.spec.Confine && !proc.CanConfine() {
		return usererr.New(usererr.Unsupported, "--confine needs Landlock, which this system lacks").WithHint("run without it, or on Linux 5.19 or newer")
	}
	if s.harness, _ = hook.Lookup(s.spec.Command[0]); s.harness == nil {
		return nil
	}
	if err := s.resolveResumeFlag(); err != nil {
		return err
	}
	// The workspace will have the checkout's settings and share its trust.
	launch := s.newHookLaunch(s.spec.Command, s.project.Env, filepath.Join(s.project.Root.Dir, s.project.Subdir), s.spec.Prompt)
	if s.spec.Resume != "" {
		resumed, err := s.project.Ledger.LoadSession(s.spec.Resume)
		if err != nil {
			return err
		}
		launch.Resume, launch.Confined = resumed.Conversation, launch.Confined || resumed.Confine
	}
	prepared, err := s.harness.Preflight(ctx, launch)
	for _, warning := range prepared.Warnings {
		s.printNotice(warning)
	}
	if prepared.Headless && !s.harness.HeadlessReportsPrompt {
		s.spec.Prompt = prepared.Prompt
	}
	return err
}

func (s *supervisor) newHookLaunch(args, env []string, dir, prompt string) hook.Launch {
	return hook.Launch{
		Args: args, Env: env, Dir: dir, Root: s.project.Root.Dir, Cwd: filepath.Join(s.project.Root.Dir, s.project.Subdir),
		HookCommand: s.spec.Executables.HookCommand, StateDir: filepath.Join(s.project.Home.State, "harnesses"),
		Prompt: prompt, Confined: s.spec.Confine,
	}
}

// maxResumableSessions is how many of the newest sessions --continue considers.
const maxResumableSessions = 200

// resolveResumeFlag turns a harness's own --continue or --resume into a resume of
// that conversation's session. The harness would search whichever workspace it was
// given, which may hold another session's conversation and lacks this one's files.
func (s *supervisor) resolveResumeFlag() error {
	request, ok := s.harness.ParseResumeRequest(s.spec.Command)
	if !ok || s.spec.Resume != "" || s.spec.Task != "" {
		return nil
	}
	candidates, err := s.project.Ledger.ListRecentSessions(maxResumableSessions)
	if request.Conversation != "" && err == nil {
		candidates = make([]ledger.Session, 1)
		candidates[0], err = s.project.Ledger.FindSessionByConversation(request.Conversation)
	}
	candidates = slices.DeleteFunc(candidates, func(candidate ledger.Session) bool {
		return candidate.Agent != s.harness.Name || candidate.Conversation == "" ||
			request.Conversation == "" && (candidate.Supervisor != nil || candidate.Root != s.project.Root.Dir)
	})
	if err != nil || len(candidates) == 0 {
		return err
	}
	newest := slices.MaxFunc(candidates, func(a, b ledger.Session) int { return a.UpdatedAt.Compare(b.UpdatedAt) })
	switch {
	case newest.Supervisor != nil:
		return ErrStillRunning
	case s.spec.WithChanges:
		return usererr.New(usererr.Usage, "that conversation continues with its own files, so --with-changes cannot copy yours").
			WithHint("commit them first, or start a new conversation")
	}
	s.spec.Resume, s.spec.Prompt = newest.ID, cmp.Or(s.spec.Prompt, request.Prompt)
	return nil
}

// buildBeginRequest describes the new session. Its command line omits the prompt,
// which has a state of its own that can be erased.
func (s *supervisor) buildBeginRequest() capture.BeginRequest {
	spec, command := s.spec, s.spec.Command
	request := capture.BeginRequest{
		Agent: spec.Harness, Conversation: spec.Conversation,
		Review: spec.Review, Confine: spec.Confine, WithChanges: spec.WithChanges, Task: spec.Task, From: spec.From,
	}
	switch {
	case spec.isAdopted():
	case s.harness != nil:
		request.Agent, request.Command, request.Version = s.harness.Name, s.harness.StripConversationArgs(command), s.readHarnessVersion()
	case len(command) > 1 && command[len(command)-1] == spec.Prompt:
		request.Agent, request.Command = filepath.Base(command[0]), command[:len(command)-1]
	default:
		request.Agent, request.Command = filepath.Base(command[0]), command
	}
	return request
}

// versionTimeout is how long a launch waits for a harness's version, which some take
// seconds to print. The result is cached until the program changes.
const versionTimeout = 100 * time.Millisecond

// readHarnessVersion returns the version if it arrives within versionTimeout, and
// otherwise records it later. A harness with no version still runs.
func (s *supervisor) readHarnessVersion() string {
	ctx, launch, result := s.workerContext, s.newHookLaunch(s.spec.Command, s.project.Env, "", ""), make(chan string, 1)
	s.workerGroup.Go(func() {
		version, _ := s.harness.ReadVersion(ctx, launch)
		result <- version
	})
	select {
	case version := <-result:
		return version
	case <-time.After(versionTimeout):
	}
	s.workerGroup.Go(func() {
		version := <-result
		select {
		case <-s.ready:
			_ = s.recorder.RecordHarnessVersion(ctx, version) // the session may just have ended
		case <-ctx.Done():
		}
	})
	return ""
}
