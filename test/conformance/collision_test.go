package conformance

import (
	"strings"
	"testing"

	"hop/test/clients"
	"hop/test/model"
)

func TestCollisionWarningIsInTheRequestAfterTheEdit(t *testing.T) {
	runForEachClient(t, clients.Names(), func(f *fixture) {
		const prompt, warning = "write-the-notice", "the edits to notice.txt do not merge"
		other := f.BeginAttempt("Announce the release", map[string]string{"notice.txt": "theirs\n"})
		f.RunHop("state", "checkpoint", other.Attempt)
		assertWarningCount := func(expectedCount int, next model.Step) model.Step {
			return model.ChooseSteps(func(r model.Request) []model.Step {
				if actual := strings.Count(r.Text, warning); actual != expectedCount || expectedCount > 0 && !strings.Contains(r.Text, "Announce the release") {
					f.Errorf("the request has the warning %d times, expected %d; it ends with:\n%s", actual, expectedCount, r.Text[max(0, len(r.Text)-800):])
				}
				return []model.Step{next}
			})
		}
		f.model.AddSteps(prompt, model.WriteFile("apart.txt", "mine\n"), assertWarningCount(0, model.WriteFile("notice.txt", "mine\n")),
			assertWarningCount(1, model.RunShell("echo more >> notice.txt")), assertWarningCount(1, model.EndTurn("Summary: Write the notice")))
		f.requireSuccess(f.newExecCommand(f.buildHeadlessArgs(prompt)...))
		f.assertBranchFiles("apart.txt", "notice.txt")
	})
}

func TestRetrySendsOnePromptPerTurn(t *testing.T) {
	runForEachClient(t, []string{"claude", "codex"}, func(f *fixture) {
		const first, second = "write-the-parser", "now-add-its-test"
		task := f.BeginAttempt(first, nil)
		f.RunHop("prompt", task.Attempt, second)
		f.model.AddSteps(first, model.WriteFile("parser.txt", "parser\n"), model.EndTurn("Done"))
		f.model.AddSteps(second, model.WriteFile("test.txt", "test\n"), model.EndTurn("Summary: Add the parser"))
		f.RunHop(append([]string{"retry", task.Task, "--agent", f.clientName, "--"}, f.client.InteractiveArgs...)...)
		f.waitForStatus("needs_review")
		f.RunHop("land", string(f.loadCurrentAttempt().ID))
		f.assertBranchFiles("parser.txt", "test.txt")
	})
}
