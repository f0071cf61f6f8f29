package conformance

import (
	"strings"
	"testing"

	"hop/test/model"
)

func TestConversationResumesAfterItsWorkspaceWasReused(t *testing.T) {
	resumeArgs := map[string][]string{"claude": {"--continue"}, "gemini": {"--resume", "latest"}}
	runForEachClient(t, []string{"claude", "gemini"}, func(f *fixture) {
		f.model.AddSteps("first job", model.WriteFile("a.txt", "a\n"), model.EndTurn("Summary: One"))
		f.model.AddSteps("second job", model.WriteFile("b.txt", "b\n"), model.EndTurn("Summary: Two"))
		f.requireSuccess(f.newExecCommand(f.buildHeadlessArgs("first job")...))
		first := f.loadCurrentAttempt()
		session, err := f.project.Ledger.LoadSession(first.Session)
		f.assertNoError(err)
		if otherAttempt := f.BeginAttempt("another task", nil); otherAttempt.Workspace != session.Workspace {
			f.Fatalf("%s was not reused", session.Workspace)
		}

		f.requireSuccess(f.newExecCommand(append(f.buildHeadlessArgs("second job"), resumeArgs[f.clientName]...)...))
		f.assertBranchFiles("a.txt", "b.txt")
		second, err := f.project.Ledger.LoadCurrentAttempt(first.Session)
		f.assertNoError(err)
		if requests := f.model.Requests(); second.ID == first.ID || !strings.Contains(requests[len(requests)-1].Text, "Summary: One") {
			f.Error("the conversation did not continue in its original session")
		}
	})
}
