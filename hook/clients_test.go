package hook_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hop/hook"
	"hop/internal/usererr"
	"hop/test/clients"
	"hop/test/model"
)

// clientFixture is a real client in a project, with the scripted model.
type clientFixture struct {
	*testing.T
	harness         *hook.Harness
	client          *clients.Client
	model           *model.Server
	root, workspace string
	hookProgram     string
	stateDir        string
}

func newClientFixture(t *testing.T, name string) *clientFixture {
	t.Parallel()
	f := &clientFixture{T: t, harness: lookupHarness(t, name), model: model.Start(t), hookProgram: createHookProgram(t), stateDir: t.TempDir()}
	f.root, f.workspace = createCheckout(t)
	f.client = clients.New(t, name, f.model, f.root)
	return f
}

func forEachClient(t *testing.T, test func(*clientFixture)) {
	t.Parallel()
	for _, name := range clients.Names() {
		t.Run(name, func(t *testing.T) { test(newClientFixture(t, name)) })
	}
}

// reportsContinueAsPrompt reports whether the client sends Reply.Continue to its prompt hook.
func (f *clientFixture) reportsContinueAsPrompt() bool {
	return f.harness.Name != "claude" && f.harness.Name != "codex"
}

// newLaunch describes a headless run that reports to socket.
func (f *clientFixture) newLaunch(socket, prompt string) hook.Launch {
	return hook.Launch{
		Args: append([]string{f.client.Program}, f.client.HeadlessArgs...), Prompt: prompt,
		Env: append(slices.Clone(f.client.Env), hook.SocketVariable+"="+socket),
		Dir: f.workspace, Root: f.root, HookCommand: []string{f.hookProgram}, StateDir: f.stateDir, TempDir: f.TempDir(),
	}
}

func (f *clientFixture) prepareLaunch(launch hook.Launch) hook.PreparedLaunch {
	f.Helper()
	f.client.ApproveHooks(f.root, f.hookProgram)
	preflight, err := f.harness.Preflight(f.Context(), launch)
	must(f, err)
	prepared, err := f.harness.Prepare(launch)
	must(f, err)
	if len(preflight.Warnings) > 0 || !prepared.Headless {
		f.Fatalf("warnings %q, headless %v", preflight.Warnings, prepared.Headless)
	}
	return prepared
}

// runClient ignores the exit status, which differs between clients.
func (f *clientFixture) runClient(dir string, args, env []string) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, env, time.Second
	out, err := cmd.CombinedOutput()
	f.Logf("%s ended with %v:\n%s", f.harness.Name, err, out)
	must(f, ctx.Err())
}

func (f *clientFixture) prepareAndRun(launch hook.Launch) {
	f.Helper()
	prepared := f.prepareLaunch(launch)
	f.runClient(launch.Dir, prepared.Args, prepared.Env)
}

func (f *clientFixture) assertFilesExist(dir string, names ...string) {
	f.Helper()
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			f.Error(err)
		}
	}
}

func (f *clientFixture) assertModelReceived(texts ...string) {
	f.Helper()
	for _, text := range texts {
		if !f.model.HasReceived(text) {
			f.Errorf("%q did not reach the model", text)
		}
	}
}

func (f *clientFixture) assertPrompts(s *fakeSupervisor, expected ...string) {
	f.Helper()
	if actual := s.listPrompts(); !slices.Equal(actual, expected) {
		f.Errorf("prompts are %q, expected %q", actual, expected)
	}
}

func TestRealClientCompletesATurnAndResumes(t *testing.T) {
	forEachClient(t, func(f *clientFixture) {
		const prompt, delegated, continuePrompt = `--first  job, "quoted" 007`, "the helper's job", "a check failed"
		denied := filepath.Join(f.workspace, "denied.txt")
		var hasContinued atomic.Bool
		s := startSupervisor(f.T, func(e hook.Event) hook.Reply {
			switch {
			case e.Kind == hook.SessionStart:
				return hook.Reply{Context: "context at the start"}
			case e.Kind == hook.PromptSubmit:
				return hook.Reply{Context: "context for the prompt", Notice: "recorded"}
			case e.Kind == hook.ToolStart && slices.Contains(e.Tool.Writes, denied):
				return hook.Reply{Block: "not that file"}
			case e.Kind == hook.ToolEnd:
				return hook.Reply{Context: "context after a tool"}
			case e.Kind == hook.Stop && !hasContinued.Swap(true):
				return hook.Reply{Continue: continuePrompt, Notice: "continuing"}
			}
			return hook.Reply{}
		})
		f.model.OnRequest(func(r model.Request) {
			if len(s.listPrompts()) == 0 || r.Trigger == delegated && !slices.Contains(s.listPrompts(), "subagent: "+delegated) {
				f.Errorf("a request for %q came before its prompt was recorded", r.Trigger)
			}
		})
		f.model.AddSteps("first", model.WriteFile("a.txt", "a\n"), model.WriteFile(denied, "no\n"), model.RunShell("echo b > b.txt"),
			model.StartSubagent(delegated), model.EndTurn("Summary: first try"))
		f.model.AddSteps(delegated, model.WriteFile("c.txt", "c\n"))
		f.model.AddSteps(continuePrompt, model.WriteFile("d.txt", "d\n"))
		f.model.AddSteps("second", model.WriteFile("e.txt", "e\n"))

		launch := f.newLaunch(s.socket, prompt)
		launch.Env = append(launch.Env, "GITHUB_SHA=0") // makes Gemini CLI strip Hop's variables
		f.prepareAndRun(launch)

		f.assertFilesExist(f.workspace, "a.txt", "b.txt", "c.txt")
		f.assertModelReceived(prompt, "context at the start", "context for the prompt", "context after a tool", "not that file")
		if _, err := os.Stat(denied); err == nil {
			f.Error("a denied write was made")
		}
		prompts, last := []string{"user: " + prompt, "subagent: " + delegated}, hook.SessionEnd
		if f.harness.HeadlessSupportsContinue {
			f.assertFilesExist(f.workspace, "d.txt")
			if last = hook.Stop; f.reportsContinueAsPrompt() {
				prompts = append(prompts, "user: "+continuePrompt)
			}
		}
		f.assertPrompts(s, prompts...)
		if ends := s.listEvents(last); len(ends) == 0 || !strings.Contains(ends[0].Message, "Summary: first try") {
			f.Errorf("the final message is missing from %+v", ends)
		}
		if !slices.ContainsFunc(s.listEvents(hook.ToolEnd), func(e hook.Event) bool { return e.Tool.Command == "echo b > b.txt" }) {
			f.Error("the shell command was not reported")
		}
		if starts, stops := len(s.listEvents(hook.SubagentStart)), len(s.listEvents(hook.SubagentStop)); starts != stops || starts == 0 && !f.harness.ReportsRunningSubagents {
			f.Errorf("%d subagents started and %d stopped", starts, stops)
		}

		launch.Args = append(launch.Args, "the old prompt")
		launch.Prompt, launch.Resume = "second job", s.listEvents()[0].Conversation
		f.prepareAndRun(launch)

		f.assertFilesExist(f.workspace, "e.txt")
		f.assertPrompts(s, append(prompts, "user: second job")...)
		if requests := f.model.Requests(); !strings.Contains(requests[len(requests)-1].Text, "Summary: first try") {
			f.Error("the resumed conversation lacks its history")
		}
		for _, e := range s.listEvents() {
			if e.Conversation != launch.Resume || e.Cwd != f.workspace {
				f.Errorf("%s is from %s in %s", e.Kind, e.Conversation, e.Cwd)
			}
		}
	})
}

func TestRealClientSendsNoUnrecordedPrompt(t *testing.T) {
	forEachClient(t, func(f *clientFixture) {
		s := startSupervisor(f.T, func(hook.Event) hook.Reply { return hook.Reply{Block: "the disk is full"} })
		prepared := f.prepareLaunch(f.newLaunch(s.socket, "blocked"))
		f.runClient(f.workspace, prepared.Args, prepared.Env)
		f.assertPrompts(s, "user: blocked")

		must(f, os.Remove(f.hookProgram))
		f.runClient(f.workspace, prepared.Args, prepared.Env)
		if n := len(f.model.Requests()); n > 0 {
			f.Errorf("%d requests reached the model", n)
		}
	})
}

func TestRealClientWithInstalledHooksReportsEachEventOnce(t *testing.T) {
	forEachClient(t, func(f *clientFixture) {
		s := startSupervisor(f.T, replyEmpty)
		writeFile(f.T, filepath.Join(f.root, ".git", "hop", "socket"), s.socket)
		for _, scope := range []hook.Scope{hook.User, hook.Project} {
			target := hook.InstallTarget{Scope: scope, Root: f.root, Home: f.client.Home, HookCommand: []string{f.hookProgram}, WorkspacesDir: filepath.Dir(f.workspace)}
			_, err := f.harness.Install(target)
			must(f, err)
			if f.harness.Name == "copilot" { // which runs Claude Code's hooks as well
				_, err = lookupHarness(f, "claude").Install(target)
				must(f, err)
			}
		}
		f.client.ApproveHooks(f.root, f.hookProgram)
		f.model.AddSteps("unwrapped", model.PrependText("Shall I write it?"), model.WriteFile(filepath.Join(f.workspace, "a.txt"), "a\n"), model.EndTurn("Summary: Add a"))

		f.runClient(f.root, slices.Concat([]string{f.client.Program}, f.client.HeadlessArgs, []string{"unwrapped"}), f.client.Env)
		f.assertPrompts(s, "user: unwrapped")
		if starts, stops := s.listEvents(hook.ToolStart), s.listEvents(hook.Stop); len(starts) != 1 || len(stops) != 1 {
			f.Errorf("%d tool calls and %d stops, expected one of each", len(starts), len(stops))
		} else if stops[0].Message != "Summary: Add a" || f.harness.HasOtherStopHooks(f.newStopHookQuery(stops[0])) {
			f.Errorf("the last message is %q, or Hop's own hooks count as other stop hooks", stops[0].Message)
		}
		if f.harness.Name != "copilot" { // which asks the user
			f.assertFilesExist(f.workspace, "a.txt")
		}

		f.prepareAndRun(f.newLaunch(s.socket, "wrapped"))
		f.assertPrompts(s, "user: unwrapped", "user: wrapped")
	})
}

func TestRealClientReportsNoStopAfterAnAPIError(t *testing.T) {
	forEachClient(t, func(f *clientFixture) {
		s := startSupervisor(f.T, replyEmpty)
		f.model.AddSteps("failing job", model.FailRequests())
		f.prepareAndRun(f.newLaunch(s.socket, "failing job"))
		f.assertModelReceived("failing job")
		if stops := s.listEvents(hook.Stop); len(stops) > 0 {
			f.Errorf("actual %+v", stops)
		}
	})
}

func TestRealClientRunsTheUsersHooksToo(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"claude": {"--settings", `{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"touch mine"}]}]}}`},
		"codex":  {"--dangerously-bypass-hook-trust", "-c", `hooks.Stop=[{hooks=[{type="command",command="touch mine"}]}]`},
	} {
		t.Run(name, func(t *testing.T) {
			f, s := newClientFixture(t, name), startSupervisor(t, replyEmpty)
			launch := f.newLaunch(s.socket, "a job")
			launch.Args = append(launch.Args, flags...)
			f.prepareAndRun(launch)
			f.assertFilesExist(f.workspace, "mine")
			if len(s.listEvents(hook.Stop)) != 1 {
				t.Error("Hop's own hook did not run")
			}
		})
	}
}

func TestRealCodexFailsPreflightUntilHooksAreApproved(t *testing.T) {
	f := newClientFixture(t, "codex")
	launch := f.newLaunch("unused", "a job")
	if _, err := f.harness.Preflight(t.Context(), launch); !usererr.Is(err, usererr.NeedsApproval) {
		t.Errorf("a headless run returned %v", err)
	}
	launch.Args = launch.Args[:1]
	if preflight, err := f.harness.Preflight(t.Context(), launch); err != nil || len(preflight.Warnings) != 1 {
		t.Errorf("an interactive run returned %q, %v", preflight.Warnings, err)
	}
	f.client.ApproveHooks(f.root, f.hookProgram)
	config := filepath.Join(f.client.Home, ".codex", "config.toml")
	writeFile(t, config, strings.Replace(readFile(t, config), "features = {", "features = { hooks = false,", 1))
	if _, err := f.harness.Preflight(t.Context(), launch); !usererr.Is(err, usererr.Unsupported) {
		t.Errorf("with hooks disabled: actual %v", err)
	}
}
