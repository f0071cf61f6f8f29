package conformance

import (
	"strings"
	"testing"

	"hop/ledger"
	"hop/test/model"
)

// newCallbackStep returns a step that calls callback while the agent waits for the model.
func newCallbackStep(callback func()) model.Step {
	return model.ChooseSteps(func(model.Request) []model.Step { callback(); return nil })
}

// landConcurrently pauses the slow agent before its final message, lands the fast agent's
// work, and then lets the slow agent finish.
func landConcurrently(slow, fast *fixture, slowSteps, fastSteps []model.Step) {
	slow.Helper()
	edited, fastLanded := make(chan struct{}), make(chan struct{})
	slow.model.AddSteps("slow job", append(slowSteps, newCallbackStep(func() { close(edited) }), model.WaitForChannel(fastLanded), model.EndTurn("Summary: Slow"))...)
	slow.model.AddSteps("quick job", append(fastSteps, model.EndTurn("Summary: Quick"))...)
	started := slow.startInBackground("slow job")
	slow.waitForClose(edited)
	fast.requireSuccess(fast.newExecCommand(fast.buildHeadlessArgs("quick job")...))
	close(fastLanded)
	if result := slow.RunCommand(slow.Command("wait", started.Attempt)); result.ExitCode != 0 {
		slow.Fatalf("hop wait returned %+v\n%s", result, slow.RunHop("logs", started.Attempt))
	}
	if subjects := slow.RunGit("log", "--format=%s"); subjects != "Slow\nQuick\nStart" {
		slow.Errorf("expected the commits Slow, Quick and Start, actual:\n%s", subjects)
	}
}

func TestClaudeAndCodexConflictAndBothLand(t *testing.T) {
	t.Parallel()
	base := newFixtureWithoutClient(t, map[string]string{"hop.toml": policyWithCheck, "greeting.txt": "hello\n"})
	claude, codex := base.withClient("claude", base.Dir), base.withClient("codex", base.Dir)
	base.model.AddSteps("These conflict", model.RunShell("grep '<<<<<<<' greeting.txt && echo hello from both > greeting.txt"), model.EndTurn("Summary: Resolve the conflict"))
	landConcurrently(codex, claude,
		[]model.Step{model.RunShell("echo hello from codex > greeting.txt")},
		[]model.Step{model.RunShell("echo hello from claude > greeting.txt")})
	if actual := base.ReadFile("greeting.txt"); actual != "hello from both\n" || len(base.listStates(ledger.Resolution)) != 1 {
		t.Errorf("greeting.txt contains %q after %d resolutions, expected the merged text after 1", actual, len(base.listStates(ledger.Resolution)))
	}
	base.assertBranchFiles("greeting.txt")
}

func TestWorkThatFailsWhenMergedIsFixedBeforeItLands(t *testing.T) {
	t.Parallel()
	base := newFixtureWithoutClient(t, map[string]string{
		"hop.toml": "[[check]]\nname = 'run'\nrun = 'for f in use*.sh; do sh -e $f || exit 1; done'\n",
		"lib.sh":   "greet() { echo hello; }\n", "use1.sh": ". ./lib.sh; greet\n",
	})
	f := base.withClient("claude", base.Dir)
	f.model.AddSteps("greet: not found", newCallbackStep(func() {
		if files := f.RunGit("ls-tree", "--name-only", "HEAD"); strings.Contains(files, "use2.sh") {
			t.Error("the merged tree reached the branch although its check failed")
		}
	}), model.RunShell("sed -i s/greet/welcome/ use2.sh"), model.EndTurn("Summary: Fix the build"))
	landConcurrently(f, f,
		[]model.Step{model.WriteFile("use2.sh", ". ./lib.sh; greet\n")},
		[]model.Step{model.RunShell("sed -i s/greet/welcome/ lib.sh use1.sh")})
	if actual := f.ReadFile("use2.sh"); !strings.Contains(actual, "welcome") {
		t.Errorf("use2.sh contains %q, expected a call to welcome", actual)
	}
}
