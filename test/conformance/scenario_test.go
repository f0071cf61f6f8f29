package conformance

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	"hop/ledger"
	"hop/test/clients"
	"hop/test/model"
)

func (f *fixture) openLedgerDatabase() *sql.DB {
	db, err := sql.Open("sqlite", "file:"+filepath.Join(f.project.Dir, ledger.FileName)+"?_pragma=busy_timeout(60000)")
	f.assertNoError(err)
	return db
}

// failPromptWrites makes the ledger fail to record any prompt until the returned
// function is called, as a full disk would.
func (f *fixture) failPromptWrites() (restoreLedger func()) {
	execute := func(statement string) {
		db := f.openLedgerDatabase()
		defer db.Close()
		_, err := db.Exec(statement)
		f.assertNoError(err)
	}
	execute(`CREATE TRIGGER full BEFORE INSERT ON states WHEN new.kind = 'prompt' BEGIN SELECT raise(ABORT, 'the disk is full'); END`)
	return func() { execute(`DROP TRIGGER full`) }
}

func TestEveryClientIsRecordedCheckedAndLanded(t *testing.T) {
	runForEachClient(t, clients.Names(), func(f *fixture) {
		const blockedPrompt, prompt, subagentPrompt = "unrecordable", "add-a-greeting", "write the helper's file"
		restoreLedger := f.failPromptWrites()
		result := f.RunCommand(f.newExecCommand(f.buildHeadlessArgs(blockedPrompt)...))
		if result.ExitCode == 0 || !strings.Contains(result.Stderr, "the disk is full") || f.model.HasReceived(blockedPrompt) {
			f.Errorf("a prompt that could not be recorded returned %+v; the model received it: %v", result, f.model.HasReceived(blockedPrompt))
		}
		restoreLedger()

		f.assertRecordedBeforeDelivery(prompt)
		f.model.AddSteps(prompt, model.WriteFile("a.txt", "a\n"), model.WriteFile(filepath.Join(f.Dir, "outside.txt"), "no\n"),
			model.StartSubagent(subagentPrompt), model.RunShell(breakBuildCommand), model.EndTurn("Summary: Add a greeting"))
		f.model.AddSteps(subagentPrompt, model.ChooseSteps(func(model.Request) []model.Step {
			if prompts := f.listPrompts(); len(prompts) != 2 {
				f.Errorf("the prompts are %q when the subagent starts, expected two", prompts)
			}
			return []model.Step{model.WriteFile("b.txt", "b\n")}
		}))
		f.model.AddSteps(checkFailureTrigger, model.RunShell("mv broken c.txt"), model.EndTurn("Fixed"))
		output := f.requireSuccess(f.newExecCommand(f.buildHeadlessArgs(prompt)...))

		f.assertPrompts("user by hook: "+prompt, "subagent by hook: "+subagentPrompt, "hop by hook")
		f.assertBranchFiles("a.txt", "b.txt", "c.txt")
		attempt, message := f.loadCurrentAttempt(), f.RunGit("log", "-1", "--format=%B")
		for _, expected := range []string{"Add a greeting\n", "Hop-State: A_", "Hop-Proposal: R_", "Hop-Task: " + string(attempt.Task), "Hop-Attempt: " + string(attempt.ID)} {
			if !strings.Contains(message, expected) {
				f.Errorf("the commit lacks %q:\n%s", expected, message)
			}
		}
		if attempt.Status != ledger.StatusLanded || !strings.Contains(output, "hop: landed") {
			f.Errorf("the attempt's status is %s, expected landed; output:\n%s", attempt.Status, output)
		}
		if !f.model.HasReceived("Hop denied this write") && f.clientName != "gemini" { // Gemini CLI rejects such a write itself
			f.Error("the model did not receive the write guard's denial")
		}
		var commands []string
		for _, state := range f.listStates(ledger.Checkpoint) {
			text, _ := f.project.Ledger.LoadText(state.ID)
			commands = append(commands, text.String())
		}
		if !strings.Contains(strings.Join(commands, "\n"), breakBuildCommand) {
			f.Errorf("no checkpoint records the shell command: %q", commands)
		}
	})
}

func TestEveryClientRunsInTheBackgroundAndResumes(t *testing.T) {
	runForEachClient(t, clients.Names(), func(f *fixture) {
		f.assertRecordedBeforeDelivery("first job", "second job", "third job")
		f.model.AddSteps("first job", model.WriteFile("a.txt", "a\n"), model.RunShell(breakBuildCommand), model.EndTurn("Summary: One"))
		f.model.AddSteps(checkFailureTrigger, model.RunShell("rm broken"), model.EndTurn("Summary: One"))
		f.model.AddSteps("second job", model.WriteFile("b.txt", "b\n"), model.EndTurn("Summary: Two"))
		f.model.AddSteps("third job", model.WriteFile("c.txt", "c\n"), model.EndTurn("Summary: Three"))

		first := f.startInBackground("first job")
		f.waitForLanding("One")
		f.RunHop("prompt", first.Attempt, "second job")
		f.waitForLanding("Two")
		f.RunHop("cancel", string(f.loadCurrentAttempt().ID))
		f.RunHop("prompt", string(f.loadCurrentAttempt().ID), "third job")
		f.waitForLanding("Three")

		f.assertPrompts("user by launch: first job", "hop by hook", "user by launch: second job", "user by launch: third job")
		f.assertBranchFiles("a.txt", "b.txt", "c.txt")
		if tasks := strings.Fields(f.RunGit("log", "--format=%(trailers:key=Hop-Task,valueonly)")); len(tasks) != 3 || tasks[0] == tasks[1] || tasks[1] == tasks[2] {
			f.Errorf("the commits' tasks are %q, expected three different ones", tasks)
		}
		for _, r := range f.model.Requests() {
			if r.Trigger == "third job" && !strings.Contains(r.Text, "Summary: Two") {
				f.Error("the resumed conversation lacks its earlier messages")
			}
		}
	})
}
