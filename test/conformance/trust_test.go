package conformance

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hop/test/model"
)

func TestCodexRequiresOneHookReview(t *testing.T) {
	f := newFixture(t, "codex")
	config := filepath.Join(f.Home, ".codex", "config.toml")
	approved, err := os.ReadFile(config)
	f.assertNoError(err)
	unapproved, _, _ := strings.Cut(string(approved), "\n[hooks.state")
	f.assertNoError(os.WriteFile(config, []byte(unapproved), 0o600))
	f.model.AddSteps("a job", model.WriteFile("a.txt", "a\n"), model.EndTurn("Summary: One"))

	if result := f.RunCommand(f.newExecCommand(f.buildHeadlessArgs("a job")...)); result.ExitCode != 6 || f.loadCurrentAttempt().ID != "" || f.model.HasReceived("a job") {
		t.Fatalf("unapproved hooks returned %+v and the attempt %q, expected exit code 6 and no attempt", result, f.loadCurrentAttempt().ID)
	}
	term := f.startOnTerminal(f.newExecCommand(f.buildInteractiveArgs()...))
	term.answerDialog("Hooks need review", "2"+enterKey)
	term.waitForText(readyTexts["codex"])
	term.submitLine("/quit")
	term.assertExitsSuccessfully()

	f.requireSuccess(f.newExecCommand(f.buildHeadlessArgs("a job")...))
	f.assertBranchFiles("a.txt")
}

// A nested Gemini CLI, started by the agent, inherits Hop's hooks.
func TestNestedClientDoesNotEndTheOuterTurn(t *testing.T) {
	f := newFixture(t, "gemini")
	// Gemini CLI's shell tool removes variables whose names look like API keys.
	nested := slices.Concat([]string{"GEMINI_API_KEY=none"}, f.buildHeadlessArgs("inner-job"))
	f.CommitFiles("Add a script", map[string]string{"nested.sh": strings.Join(nested, " ")})
	f.model.AddSteps("inner-job", model.WriteFile("inner.txt", "a\n"), model.EndTurn("Summary: Inner"))
	f.model.AddSteps("outer job", model.RunShell("sh nested.sh"), newCallbackStep(func() { f.assertBranchFiles("nested.sh") }), model.EndTurn("Summary: Outer"))
	f.requireSuccess(f.newExecCommand(f.buildHeadlessArgs("outer job")...))
	f.assertPrompts("user by hook: outer job", "subagent by hook: inner-job")
	if subject := f.RunGit("log", "-1", "--format=%s"); subject != "Outer" {
		t.Errorf("the newest commit is %q, expected Outer", subject)
	}
	f.assertBranchFiles("inner.txt", "nested.sh")
}
