package conformance

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"hop/hook"
	"hop/ledger"
	"hop/test/model"
)

// readyTexts has the text that each client shows when it is ready for a prompt.
var readyTexts = map[string]string{
	"claude": "shift+tab to cycle", "codex": "GPT-6.1-Sol default", "gemini": "Type your message", "copilot": "? help", "opencode": "Ask anything",
}

// startInteractiveClient starts the interactive client with `hop exec`.
func (f *fixture) startInteractiveClient() *terminal {
	f.Helper()
	term := f.startOnTerminal(f.newExecCommand(f.buildInteractiveArgs()...))
	term.waitForText(readyTexts[f.clientName])
	if harness, _ := hook.Lookup(f.clientName); harness.SessionStartsAtLaunch { // an earlier line would be captured from the terminal, not by a hook
		f.MustWaitUntil("the session start hook", func() bool { return f.loadNewestSession().Conversation != "" })
	}
	return term
}

// newBlockingCommand returns a shell command that blocks, and a function that makes it exit.
func (f *fixture) newBlockingCommand() (command string, unblock func()) {
	path := filepath.Join(f.TempDir(), "open")
	return "until test -e " + path + "; do sleep 0.1; done", func() { f.assertNoError(os.WriteFile(path, nil, 0o600)) }
}

func (f *fixture) waitForWorkspaceFile(name string) {
	f.Helper()
	f.MustWaitUntil(name+" in the workspace", func() bool {
		_, err := os.Stat(filepath.Join(f.loadNewestSession().Workspace, name))
		return err == nil
	})
}

func TestInteractiveClientLandsSuccessiveTasks(t *testing.T) {
	runForEachClient(t, []string{"claude", "codex"}, func(f *fixture) {
		const subagentPrompt = "the helper's job"
		f.assertRecordedBeforeDelivery("first job", "second job", "third job")
		f.model.AddSteps("first job", model.RunShell(breakBuildCommand), model.StartSubagent(subagentPrompt), model.EndTurn("Summary: One"))
		f.model.AddSteps(subagentPrompt, model.WriteFile("a.txt", "a\n"))
		f.model.AddSteps(isDoneTrigger, model.EndTurn("Summary: One")) // after Claude Code's turn for the subagent's result
		f.model.AddSteps(checkFailureTrigger, model.RunShell("rm broken"), model.EndTurn("Summary: Fix the build"))
		f.model.AddSteps("second job", model.WriteFile("b.txt", "b\n"), model.EndTurn("Summary: Two"))
		f.model.AddSteps("third job", model.WriteFile("c.txt", "c\n"), model.EndTurn("Summary: Three"))
		term := f.startInteractiveClient()

		term.submitLine("first job")
		term.waitForText("hop: landed")
		first := f.loadCurrentAttempt()
		f.assertBranchFiles("a.txt")
		term.submitLine("second job")
		f.waitForLanding("Two")
		if second := f.loadCurrentAttempt(); second.Task == first.Task || second.Session != first.Session {
			f.Errorf("the second prompt's attempt is %+v, expected a new task in the same session", second)
		}

		term.submitLine("/clear")
		f.MustWaitUntil("a clear screen", func() bool { return !term.hasText("second job") })
		term.submitLine("third job")
		f.waitForLanding("Three")

		restoreLedger := f.failPromptWrites()
		term.submitLine("unrecordable")
		term.waitForText("the disk is full")
		restoreLedger()
		if f.model.HasReceived("unrecordable") {
			f.Error("a prompt that could not be recorded reached the model")
		}
		prompts := strings.Join(f.listPrompts(), "; ")
		for _, expected := range []string{"user by hook: first job", "subagent by hook: " + subagentPrompt, "hop by hook", "user by hook: third job"} {
			if !strings.Contains(prompts, expected) || strings.Contains(prompts, "by gap") {
				f.Errorf("expected %q and no gap prompt in %s", expected, prompts)
			}
		}
		f.assertBranchFiles("a.txt", "b.txt", "c.txt")
	})
}

func TestInterruptedTurnWaitsAndDoesNotLand(t *testing.T) {
	interruptKeys := map[string]string{"claude": escapeKey, "codex": escapeKey, "gemini": escapeKey, "copilot": "\x03"}
	runForEachClient(t, []string{"claude", "codex", "gemini", "copilot"}, func(f *fixture) {
		blocked := make(chan struct{})
		f.model.AddSteps("first job", model.WriteFile("half.txt", "half\n"),
			newCallbackStep(func() { close(blocked) }), model.WaitForChannel(make(chan struct{})))
		f.model.AddSteps("second job", model.WriteFile("rest.txt", "rest\n"), model.EndTurn("Summary: Finish"))
		term := f.startInteractiveClient()
		term.submitLine("first job")
		f.waitForClose(blocked)
		f.waitForStatus(ledger.StatusWorking)

		term.pressKeys(interruptKeys[f.clientName])
		f.waitForStatus(ledger.StatusWaiting)
		if head, _ := f.project.Ledger.LoadState(f.loadCurrentAttempt().Head); head.Outcome != ledger.Interrupted {
			f.Errorf("the attempt's head is %+v, expected the outcome interrupted", head)
		}
		f.assertBranchFiles()

		term.submitLine("second job")
		f.waitForLanding("Finish")
		f.assertBranchFiles("half.txt", "rest.txt")
		if prompts := f.listPrompts(); len(prompts) != 2 || !strings.HasPrefix(prompts[1], "user by hook") {
			f.Errorf("the prompts are %q, expected two, the second by hook", prompts)
		}
	})
}

func TestTurnThatEndsInAnAPIErrorDoesNotLand(t *testing.T) {
	runForEachClient(t, []string{"claude", "codex", "gemini", "copilot"}, func(f *fixture) {
		f.model.AddSteps("failing job", model.WriteFile("half.txt", "half\n"), model.FailRequests())
		f.startInBackground("failing job")
		f.MustWaitUntil("the turn's end", func() bool { return strings.Contains(f.loadCurrentAttempt().Reason.String(), "interrupted") })
		f.assertBranchFiles()
	})
}

func TestStatusFollowsAPermissionDialog(t *testing.T) {
	dialogs := map[string]struct {
		args   []string
		dialog string
	}{
		"claude":  {[]string{"claude", "--permission-mode=default", "a job"}, "Do you want to proceed"},
		"copilot": {[]string{"copilot", "-i", "a job"}, "Do you want to run this command"},
	}
	runForEachClient(t, []string{"claude", "copilot"}, func(f *fixture) {
		f.CommitFiles("Add a script", map[string]string{"build.sh": "touch built; until test -e done; do sleep 0.1; done\n"})
		f.model.AddSteps("a job", model.RunShell("sh build.sh"), model.EndTurn("Summary: Build"))
		term := f.startOnTerminal(f.newExecCommand(dialogs[f.clientName].args...))
		term.waitForText(dialogs[f.clientName].dialog)
		f.waitForStatus(ledger.StatusWaiting)
		if result := f.RunCommand(f.Command("prompt", string(f.loadCurrentAttempt().ID), "yes")); result.ExitCode != 6 {
			f.Errorf("hop prompt during a dialog returned %+v, expected exit code 6", result)
		}

		term.answerDialog(dialogs[f.clientName].dialog, enterKey)
		f.waitForStatus(ledger.StatusWorking) // although no hook has run since the dialog opened
		f.assertNoError(os.WriteFile(filepath.Join(f.loadNewestSession().Workspace, "done"), nil, 0o600))
		f.waitForLanding("Build")
	})
}

func TestClaudeSupportsJobControlAndTerminalInput(t *testing.T) {
	f := newFixture(t, "claude")
	blockingCommand, unblock := f.newBlockingCommand()
	f.assertRecordedBeforeDelivery("by-hand", "a side question", "and one more")
	f.model.AddSteps("touch by-hand", model.EndTurn("Summary: Add by-hand"))
	f.model.AddSteps("long job", model.RunShell("touch started; "+blockingCommand), model.EndTurn("Summary: Long"))
	f.model.AddSteps("and one more", model.EndTurn("Summary: Long"))
	shell := exec.Command("bash", "--norc")
	shell.Dir, shell.Env = f.Dir, append([]string{"PS1=ready> "}, f.Env...)
	term := f.startOnTerminal(shell)
	term.pressKeys("hop exec " + strings.Join(f.buildInteractiveArgs(), " ") + enterKey)
	term.waitForText(readyTexts["claude"])
	f.MustWaitUntil("the session start hook", func() bool { return f.loadNewestSession().Conversation != "" })

	term.pressKeys("\x1a")
	term.waitForText("Stopped")
	term.pressKeys("fg" + enterKey)
	term.waitForText(readyTexts["claude"])

	term.submitLine("!touch by-hand")
	f.waitForLanding("Add by-hand")
	term.submitLine("/btw a side question")
	term.answerDialog("to close", escapeKey)

	term.submitLine("long job")
	f.waitForWorkspaceFile("started")
	term.submitLine("and one more")
	f.MustWaitUntil("the queued prompt", func() bool { return len(f.listPrompts()) == 4 })
	unblock()
	f.waitForLanding("Long")
	f.assertPrompts("user by terminal: !touch by-hand", "user by terminal: /btw a side question", "user by hook: long job", "queued by hook: and one more")

	term.submitLine("/exit")
	f.MustWaitUntil("the session's end", func() bool { return f.loadNewestSession().Supervisor == nil })
	f.MustWaitUntil("the shell", func() bool { return strings.HasSuffix(strings.TrimSpace(term.String()), "ready>") })
	term.pressKeys("exit" + enterKey)
	term.assertExitsSuccessfully()
}

func TestShellCommandIsRecordedFromTheTerminal(t *testing.T) {
	runForEachClient(t, []string{"codex", "gemini", "copilot", "opencode"}, func(f *fixture) {
		f.model.AddSteps("a greeting", model.EndTurn("At your service"))
		term := f.startInteractiveClient()
		term.submitLine("a greeting") // during startup, clients queue a prompt but not a shell command
		term.waitForText("At your service")
		f.RunHop("wait", string(f.loadCurrentAttempt().ID))
		term.submitLine("!touch by-hand")
		f.waitForWorkspaceFile("by-hand")
		f.assertPrompts("user by hook: a greeting", "user by terminal: !touch by-hand")
	})
}

func TestCopilotMidTurnInputIsRecordedFromTheTerminal(t *testing.T) {
	f := newFixture(t, "copilot")
	f.CommitFiles("Add a script", map[string]string{"build.sh": "touch started; until test -e done; do sleep 0.1; done\n"})
	f.assertRecordedBeforeDelivery("change course")
	f.model.AddSteps("long job", model.RunShell("sh build.sh"))
	f.model.AddSteps("change course", model.EndTurn("Summary: Steered"))
	term := f.startInteractiveClient()
	term.submitLine("long job")
	f.waitForWorkspaceFile("started")
	term.submitLine("change course")
	f.MustWaitUntil("the mid-turn prompt", func() bool { return len(f.listPrompts()) == 2 })
	f.assertNoError(os.WriteFile(filepath.Join(f.loadNewestSession().Workspace, "done"), nil, 0o600))
	f.waitForLanding("Steered")
	f.assertPrompts("user by hook: long job", "queued by terminal: change course")
}

func TestClaudeIsAttachedToCancelledAndResumed(t *testing.T) {
	t.Parallel()
	f := newFixtureWithoutClient(t, map[string]string{"hop.toml": policyWithCheck}).withClient("claude") // it trusts no directory
	f.model.AddSteps("first job", model.RunShell("touch half.txt; perl -e 'sleep 600'"))
	f.model.AddSteps("second job", model.WriteFile("rest.txt", "rest\n"), model.EndTurn("Summary: Finish"))
	started := f.startInBackground("first job")
	f.waitForStatus(ledger.StatusWaiting)

	term := f.startOnTerminal(f.Command("attach", started.Attempt))
	term.answerDialog("Trust this repository", "\x1b[B"+enterKey)
	f.waitForWorkspaceFile("half.txt")
	f.waitForStatus(ledger.StatusWorking)
	term.waitForText("first job")
	term.pressKeys(detachKey)
	term.assertExitsSuccessfully()

	f.RunHop("cancel", started.Attempt)
	f.waitForStatus(ledger.StatusCancelled)
	f.assertBranchFiles()
	f.RunHop("gc")

	term = f.startOnTerminal(f.Command("resume", started.Attempt))
	term.waitForText("first job")
	term.waitForText(readyTexts["claude"])
	term.submitLine("second job")
	f.waitForLanding("Finish")
	f.assertBranchFiles("half.txt", "rest.txt")
	if prompts := f.listPrompts(); len(prompts) != 2 || prompts[0] != "user by launch: first job" {
		t.Errorf("the prompts are %q, expected two, the first by launch", prompts)
	}
	term.submitLine("/exit")
	term.assertExitsSuccessfully()
}
