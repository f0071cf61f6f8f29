package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"hop/ledger"
	"hop/test/clients"
	"hop/test/model"
)

var workspacePathPattern = regexp.MustCompile(`Your workspace is (\S+?)\.\s`)

// chooseWorkspaceSteps calls steps with the workspace path that Hop sent to the model.
func (f *fixture) chooseWorkspaceSteps(steps func(dir string) []model.Step) model.Step {
	return model.ChooseSteps(func(r model.Request) []model.Step {
		match := workspacePathPattern.FindStringSubmatch(r.Text)
		if match == nil {
			f.Error("the request contains no workspace path")
			return nil
		}
		return steps(match[1])
	})
}

func (f *fixture) installUserHooks() {
	f.RunHop("hooks", "install", f.clientName, "--user")
	f.client.ApproveHooks(f.Dir, hopHookPath())
	if f.clientName == "copilot" { // it has no setting that allows writes to the workspaces
		f.client.HeadlessArgs = append([]string{"--allow-all-paths"}, f.client.HeadlessArgs...)
		f.client.InteractiveArgs = append(f.client.InteractiveArgs, "--allow-all-paths")
	}
}

func TestInstalledHooksRecordAClientThatHopDidNotLaunch(t *testing.T) {
	runForEachClient(t, clients.Names(), func(f *fixture) {
		f.RunHop("hooks", "install", f.clientName)
		f.installUserHooks()
		f.assertRecordedBeforeDelivery("first-job")
		f.model.AddSteps("first-job", model.WriteFile(f.Dir+"/outside.txt", "no\n"), f.chooseWorkspaceSteps(func(dir string) []model.Step {
			return []model.Step{model.WriteFile(dir+"/a.txt", "a\n"), model.RunShell("cd " + dir + " && " + hopPath() + " state checkpoint")}
		}), model.EndTurn("I wrote the file.")) // a one-shot run needs no summary line
		f.requireSuccess(f.newUnwrappedCommand(f.buildHeadlessArgs("first-job")...))
		f.waitForLanding("Add a.txt")
		f.assertPrompts("user by hook: first-job")
		f.assertBranchFiles("a.txt")
		if !f.model.HasReceived("has the workspace's current files") {
			f.Error("the model did not receive the output of hop state checkpoint")
		}
	})
}

func TestInstalledHooksLandSuccessiveInteractiveTasks(t *testing.T) {
	runForEachClient(t, clients.Names(), func(f *fixture) {
		f.installUserHooks()
		newShellStep := func(command string) model.Step {
			return f.chooseWorkspaceSteps(func(dir string) []model.Step { return []model.Step{model.RunShell("cd " + dir + " && " + command)} })
		}
		f.model.AddSteps("first job", newShellStep(breakBuildCommand), model.EndTurn("Summary: One"))
		f.model.AddSteps(checkFailureTrigger, newShellStep("mv broken a.txt"), model.EndTurn("Summary: Fix the build"))
		f.model.AddSteps("second job", newShellStep("touch b.txt"), model.EndTurn("That is a start."))
		f.model.AddSteps("finish it", newShellStep("touch c.txt"), model.EndTurn("Summary: Two"))
		if f.clientName == "gemini" { // the manual step of its installation
			trustRules := fmt.Sprintf(`{%q:"TRUST_FOLDER",%q:"TRUST_FOLDER"}`, f.Dir, filepath.Join(f.Home, ".local/share/hop/workspaces"))
			f.assertNoError(os.WriteFile(filepath.Join(f.Home, ".gemini", "trustedFolders.json"), []byte(trustRules), 0o600))
		}
		term := f.startOnTerminal(f.newUnwrappedCommand(f.buildInteractiveArgs()...))
		term.waitForText(readyTexts[f.clientName])
		term.submitLine("first job")
		term.waitForText("hop: landed")
		term.submitLine("second job")
		f.waitForOutcome(ledger.Unfinished)
		f.assertSubjects("One")
		term.submitLine("finish it")
		f.waitForLanding("Two")
		f.assertSubjects("One", "Two")
		f.assertPrompts("user by hook: first job", "hop by hook", "user by hook: second job", "user by hook: finish it")
		f.assertBranchFiles("a.txt", "b.txt", "c.txt")
	})
}
