package conformance

import (
	"strings"
	"testing"

	"hop/ledger"
	"hop/test/clients"
	"hop/test/model"
)

const (
	// isDoneTrigger occurs in the prompt with which Hop asks an agent whether it is done.
	isDoneTrigger = "your last message has no summary line"
	question      = "Should it use Redis or SQLite?"
)

// assertNeedsUser verifies that `hop wait` exits with 6 and prints expected, and that nothing
// has been checked or has landed.
func (f *fixture) assertNeedsUser(expected string) {
	f.Helper()
	result := f.RunCommand(f.Command("wait", string(f.loadCurrentAttempt().ID)))
	if result.ExitCode != 6 || !strings.Contains(result.Stderr, expected) {
		f.Errorf("hop wait returned %+v, expected exit code 6 and %q", result, expected)
	}
	f.assertSubjects()
	f.assertOnlyLandedTreesWereChecked()
}

func TestBackgroundAgentLandsOnlyWhenItDeclaresItsWorkDone(t *testing.T) {
	runForEachClient(t, clients.Names(), func(f *fixture) {
		f.model.AddSteps("first job", model.WriteFile("a.txt", "a\n"), model.EndTurn(question))
		f.model.AddSteps("second job", model.WriteFile("b.txt", "b\n"), model.EndTurn("That is a start."))
		f.model.AddSteps("third job", model.WriteFile("c.txt", "c\n"), model.EndTurn("That is all."))
		f.model.AddSteps(isDoneTrigger, model.EndTurn("More remains."), model.EndTurn("Summary: Add three files"))

		started := f.startInBackground("first job")
		f.waitForOutcome(ledger.Question)
		f.assertNeedsUser(question)
		f.RunHop("prompt", started.Attempt, "second job")
		f.assertNeedsUser(ledger.UndeclaredReason)
		f.RunHop("prompt", started.Attempt, "third job")
		f.waitForLanding("Add three files")

		f.assertPrompts("user by launch: first job", "user by launch: second job", "hop by hook", "user by launch: third job", "hop by hook")
		f.assertSubjects("Add three files")
		f.assertOnlyLandedTreesWereChecked()
		f.assertBranchFiles("a.txt", "b.txt", "c.txt")
	})
}

func TestOneShotRunLandsUnlessItAsksAQuestion(t *testing.T) {
	runForEachClient(t, clients.Names(), func(f *fixture) {
		f.model.AddSteps("first-job", model.WriteFile("a.txt", "stub\n"), model.EndTurn(question))
		f.model.AddSteps("the-answer", model.RunShell("echo sqlite > a.txt"), model.EndTurn("It uses SQLite."))

		if result := f.RunCommand(f.newExecCommand(f.buildHeadlessArgs("first-job")...)); result.ExitCode != 6 {
			f.Errorf("a question returned %+v, expected exit code 6", result)
		}
		f.assertNeedsUser(question)
		f.RunHop("prompt", string(f.loadCurrentAttempt().ID), "the-answer")
		f.waitForLanding("Add a.txt")

		f.assertSubjects("Add a.txt")
		f.assertCommitChanges("HEAD", "a.txt", "+sqlite")
		if f.model.HasReceived(isDoneTrigger) {
			f.Error("a one-shot run was asked whether it is done")
		}
	})
}

// stopHookScript continues the turn while the file "draft" exists. Its delay lets Hop's hook finish
// first, in the clients that run both concurrently.
const stopHookScript = `cat >/dev/null; sleep 1
test ! -e draft || echo '{"decision":"block","reason":"the draft remains"}'
`

// commitStopHook adds stopHookScript to the project's settings for the client.
func (f *fixture) commitStopHook() {
	path, event := ".claude/settings.json", "Stop" // which Copilot CLI reads too
	switch f.clientName {
	case "codex":
		path = ".codex/hooks.json"
	case "gemini":
		path, event = ".gemini/settings.json", "AfterAgent"
	}
	f.CommitFiles("Add a stop hook", map[string]string{
		"stop.sh": stopHookScript, path: `{"hooks":{"` + event + `":[{"hooks":[{"type":"command","command":"sh stop.sh"}]}]}}`,
	})
	f.client.ApproveHooks(f.Dir, hopHookPath())
}

func TestOnlyTheResultAfterAProjectStopHookLands(t *testing.T) {
	t.Parallel()
	for mode, prepareClient := range map[string]func(*fixture) (sendPrompt func(string)){
		"interactive": func(f *fixture) func(string) { return f.startInteractiveClient().submitLine },
		"one-shot": func(f *fixture) func(string) {
			return func(prompt string) { f.requireSuccess(f.newExecCommand(f.buildHeadlessArgs(prompt)...)) }
		},
	} {
		t.Run(mode, func(t *testing.T) {
			runForEachClient(t, []string{"claude", "codex", "gemini", "copilot"}, func(f *fixture) {
				f.commitStopHook()
				f.model.AddSteps("first job", model.WriteFile("draft", "a\n"), model.EndTurn("Summary: Add a draft"))
				f.model.AddSteps("the draft remains", model.RunShell("mv draft a.txt"), model.EndTurn("Summary: One"))
				f.model.AddSteps("second job", model.WriteFile("b.txt", "b\n"), model.EndTurn("Summary: Two"))
				sendPrompt := prepareClient(f)

				sendPrompt("first job")
				f.waitForLanding("One")
				sendPrompt("second job")
				f.waitForLanding("Two")

				f.assertSubjects("One", "Two")
				f.assertCommitChanges("HEAD~1", "a.txt", "+a")
				f.assertCommitChanges("HEAD", "b.txt", "+b")
			})
		})
	}
}

func TestGeminiTurnThatLoopDetectionAbortsDoesNotLand(t *testing.T) {
	f := newFixture(t, "gemini")
	repetitiveMessage := model.EndTurn(strings.Repeat("I will try that again, because it may work the next time. ", 100))
	f.model.AddSteps("a job", model.WriteFile("half.txt", "half\n"), repetitiveMessage, repetitiveMessage)
	f.RunCommand(f.newExecCommand(f.buildHeadlessArgs("a job")...))
	f.waitForOutcome(ledger.Interrupted)
	f.waitForStatus(ledger.StatusNeedsReview)
	f.assertSubjects()
}
