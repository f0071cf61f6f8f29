package conformance

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"hop/internal/proc"
	"hop/test/clients"
	"hop/test/model"
)

// hopCommandsScript fails unless it runs in a sandbox, and then runs an agent's hop
// commands.
const hopCommandsScript = `set -e
if touch "$HOP_ROOT/outside"; then exit 1; fi
hop() { "$HOP_BIN" "$@"; }
echo a > a.txt
hop context; hop env; hop state checkpoint; hop state inspect; hop task inspect
hop claim add file:a.txt; hop progress halfway; hop fact add --at a.txt "It holds one letter."
hop check; hop check -- true || test $? = 6
hop propose --summary "Proposed from inside"
hop land
`

func (f *fixture) assertHopCommandsSucceeded(output string) {
	f.Helper()
	if subject := f.RunGit("log", "-1", "--format=%s"); subject != "Proposed from inside" || !strings.Contains(f.RunHop("fact"), "one letter") {
		requests := f.model.Requests()
		_, result, _ := strings.Cut(requests[len(requests)-1].Text, "sh hop-commands.sh")
		f.Errorf("the newest commit is %q, expected the script's proposal and its fact; output:\n%s\n%s", subject, output, result[:min(len(result), 4000)])
	}
}

func TestHopWorksInsideAClientsOwnSandbox(t *testing.T) {
	runForEachClient(t, []string{"claude", "codex"}, func(f *fixture) {
		command := f.buildHeadlessArgs("a job")
		if f.clientName == "claude" {
			for _, program := range []string{"bwrap", "socat"} {
				if _, err := exec.LookPath(program); err != nil {
					f.Skipf("Claude Code's sandbox needs %s", program)
				}
			}
			command = append(command, "--settings", `{"sandbox": {"enabled": true, "allowUnsandboxedCommands": false}}`)
		}
		f.CommitFiles("Add a script", map[string]string{"hop-commands.sh": hopCommandsScript})
		f.model.AddSteps("a job", model.RunShell("sh hop-commands.sh"), model.EndTurn("Done"))
		f.assertHopCommandsSucceeded(f.requireSuccess(f.newExecCommand(command...)))
		f.assertBranchFiles("a.txt", "hop-commands.sh")
	})
}

func TestBeginInASandboxWithoutASupervisorPrintsAHint(t *testing.T) {
	f := newFixture(t, "codex")
	f.model.AddSteps("a job", model.RunShell(hopPath()+" begin --agent codex 'the words'"))
	f.requireSuccess(f.newUnwrappedCommand(f.buildHeadlessArgs("a job")...))
	if !f.model.HasReceived("ask to run this command outside the sandbox") {
		t.Error("the model did not receive the hint to run outside the sandbox")
	}
}

func TestEveryClientWorksConfined(t *testing.T) {
	if !proc.CanConfine() {
		t.Skip("this system has no Landlock")
	}
	runForEachClient(t, clients.Names(), func(f *fixture) {
		command := f.buildHeadlessArgs("a job")
		if i := slices.Index(command, "--sandbox=workspace-write"); i >= 0 { // Codex's sandbox cannot start inside Hop's
			if result := f.RunCommand(f.newExecCommand(append([]string{"--confine"}, command...)...)); !strings.Contains(result.Stderr, "cannot start its own sandbox") {
				f.Errorf("nested sandboxes returned %+v, expected an error that explains them", result)
			}
			command[i] = "--sandbox=danger-full-access"
		}
		f.CommitFiles("Add a script", map[string]string{"hop-commands.sh": "set -e; touch b.txt; git add b.txt; git commit -m Commit\n" + hopCommandsScript})
		f.model.AddSteps("a job", model.RunShell("sh hop-commands.sh"), model.EndTurn("All is done"))
		f.assertHopCommandsSucceeded(f.requireSuccess(f.newExecCommand(append([]string{"--confine"}, command...)...)))

		// Verify that the confined client saved its conversation, and is still confined when
		// resumed.
		f.model.AddSteps("once more", model.RunShell(`touch "$HOP_ROOT/outside" c.txt`), model.EndTurn("Summary: Again"))
		f.RunHop("prompt", string(f.loadCurrentAttempt().ID), "once more")
		f.waitForLanding("Again")
		f.assertBranchFiles("a.txt", "b.txt", "c.txt", "hop-commands.sh")
		if requests := f.model.Requests(); !strings.Contains(requests[len(requests)-1].Text, "All is done") {
			f.Error("the resumed conversation lacks its earlier messages")
		}
	})
}
