package reliability

import (
	"path/filepath"
	"strings"
	"testing"

	"hop/test/hoptest"
)

// scenario is an operation into which faults are injected.
type scenario struct {
	name   string
	policy string
	// prepare returns the arguments of the command under test, and a function with the user's
	// next commands, which must succeed without a retry and complete the operation.
	prepare func(*fixture) (args []string, finish func())
}

const policyWithCheck = "[[check]]\nname = \"lines\"\nrun = \"test -s lines\"\n"

// agentEditsScript modifies, deletes and adds files, and replaces one with a directory.
const agentEditsScript = `sed s/^1$/one/ lines > new; mv new lines; rm obsolete grows; mkdir grows; echo inner > grows/inner; echo added > added`

// The checkout before and after agentEditsScript's changes land on userCommitScript's
// commit.
var (
	filesBeforeLanding = map[string]string{"lines": "1\n2\n3\n4\n5\n6\n7\n8\nnine\n", "theirs": "new\n", "obsolete": "obsolete\n", "grows": "a file\n", "added": ""}
	filesAfterLanding  = map[string]string{"lines": "one\n2\n3\n4\n5\n6\n7\n8\nnine\n", "theirs": "new\n", "obsolete": "", "grows/inner": "inner\n", "added": "added\n"}
)

const userCommitScript = `sed s/^9$/nine/ lines > new; mv new lines; echo new > theirs; git commit -qm Mine lines theirs`

// beginDivergedAttempt opens an attempt and edits its workspace, then commits to the branch.
func (f *fixture) beginDivergedAttempt() hoptest.JSONOutput {
	attempt := f.BeginAttempt("Do the work", nil)
	f.runShell(attempt.Workspace, agentEditsScript)
	f.runShell(f.Dir, userCommitScript)
	return attempt
}

// landAndVerify lands an attempt from beginDivergedAttempt, and verifies that the branch has
// its changes in exactly one commit.
func (f *fixture) landAndVerify(attempt hoptest.JSONOutput) {
	f.t.Helper()
	f.RunHop("land", attempt.Attempt)
	f.assertFiles(filesAfterLanding)
	f.assertGitStatusUnchanged()
	if count := f.RunGit("rev-list", "--count", "HEAD"); count != "3" {
		f.t.Errorf("the branch has %s commits, expected 3", count)
	}
}

// assertNewAttemptLands verifies that a new workspace is complete: landing it changes only
// the added file.
func (f *fixture) assertNewAttemptLands() {
	attempt := f.BeginAttempt("Try again", map[string]string{"added": "added\n"})
	f.RunHop("land", attempt.Attempt)
	if changed := f.RunGit("show", "--format=", "--name-only"); changed != "added" {
		f.t.Errorf("a new attempt changed %q, expected only the added file", changed)
	}
	f.assertGitStatusUnchanged()
}

// twoTurnAgentScript simulates a harness for two turns, and prints each file that it writes.
const twoTurnAgentScript = `
	send-hook-event start
	for turn in first second; do
		send-hook-event prompt "Write the $turn file"
		send-hook-event before write; echo $turn > $turn; echo wrote $turn; send-hook-event after write
		send-hook-event finish
	done`

var scenarios = []scenario{
	{"first use", "", func(f *fixture) ([]string, func()) {
		return []string{"begin", "--json", "Start"}, f.assertNewAttemptLands
	}},
	{"recycled workspace", "", func(f *fixture) ([]string, func()) {
		f.RunHop("exec", "true")
		f.runShell(f.Dir, userCommitScript)
		return []string{"begin", "--json", "--with-changes", "Start"}, f.assertNewAttemptLands
	}},
	{"prompt", "", func(f *fixture) ([]string, func()) {
		attempt := hoptest.RunJSON[hoptest.JSONOutput](f.Fixture, "begin", "--session", "talk", "Do the work")
		f.runShell(attempt.Workspace, agentEditsScript)
		f.runShell(f.Dir, userCommitScript)
		return []string{"begin", "--json", "--session", "talk", "Go on"}, func() { f.landAndVerify(attempt) }
	}},
	{"checkpoint", "", func(f *fixture) ([]string, func()) {
		attempt := f.beginDivergedAttempt()
		return []string{"state", "checkpoint", attempt.Attempt}, func() { f.landAndVerify(attempt) }
	}},
	{"refresh", "", func(f *fixture) ([]string, func()) {
		attempt := f.beginDivergedAttempt()
		return []string{"refresh", attempt.Attempt}, func() { f.landAndVerify(attempt) }
	}},
	{"landing", policyWithCheck, func(f *fixture) ([]string, func()) {
		attempt := f.beginDivergedAttempt()
		f.RunHop("propose", attempt.Attempt)
		return []string{"land", attempt.Attempt}, func() { f.landAndVerify(attempt) }
	}},
	{"landing of files", "[land]\nroot = \"files\"\n", func(f *fixture) ([]string, func()) {
		attempt := f.beginDivergedAttempt()
		f.RunHop("propose", attempt.Attempt)
		return []string{"land", attempt.Attempt}, func() {
			f.RunHop("land", attempt.Attempt)
			f.assertFiles(filesAfterLanding)
		}
	}},
	{"undo", "", func(f *fixture) ([]string, func()) {
		attempt := f.beginDivergedAttempt()
		f.RunHop("land", attempt.Attempt)
		return []string{"undo", attempt.Task}, func() {
			if result := f.RunCommand(f.Command("undo", attempt.Task)); result.ExitCode != 0 && !strings.Contains(result.Stderr, "left to undo") {
				f.t.Errorf("hop undo: %+v", result)
			}
			f.assertFiles(filesBeforeLanding)
			f.assertGitStatusUnchanged()
		}
	}},
	{"gc", "[workspace]\npool = 1\n", func(f *fixture) ([]string, func()) {
		other, attempt := f.BeginAttempt("Do nothing", nil), f.beginDivergedAttempt()
		f.RunHop("cancel", other.Attempt)
		f.RunHop("cancel", attempt.Attempt)
		f.runShell(attempt.Workspace, "echo late > late")
		return []string{"gc"}, func() {
			f.RunHop("gc")
			f.landAndVerify(attempt)
			f.assertFiles(map[string]string{"late": "late\n"})
		}
	}},
	{"session", "", func(f *fixture) ([]string, func()) {
		f.RunHop("exec", "true")
		return []string{"exec", "--prompt", "Play", "sh", "-ec", twoTurnAgentScript}, func() {
			f.RunHop("sync")
			sessions, err := f.OpenProject().Ledger.ListRecentSessions(1)
			f.requireNoError(err)
			attempt, err := f.OpenProject().Ledger.LoadCurrentAttempt(sessions[0].ID)
			f.requireNoError(err)
			f.RunCommand(f.Command("land", string(attempt.ID))) // fails if no changes remain to land
			for _, turn := range []string{"first", "second"} {
				if strings.Contains(f.readOutput(), "wrote "+turn) {
					f.assertFiles(map[string]string{turn: turn + "\n"})
				}
			}
			f.assertGitStatusUnchanged()
		}
	}},
	{"encryption", "", func(f *fixture) ([]string, func()) {
		attempt := f.BeginAttempt("Find the quokka", nil)
		f.WriteFile("hop.toml", "[records]\nencrypt = true\n")
		return []string{"trust"}, func() {
			f.RunHop("trust")
			f.assertTextNotStored("quokka")
			if !strings.Contains(f.RunHop("graph", "--json", attempt.Task), "Find the quokka") {
				f.t.Error("hop graph does not show the decrypted prompt")
			}
		}
	}},
	{"forget", "", func(f *fixture) ([]string, func()) {
		task := hoptest.RunJSON[hoptest.JSONOutput](f.Fixture, "exec", "--prompt", "Find the quokka", "true").Task
		return []string{"forget", task}, func() {
			f.RunHop("forget", task)
			f.assertTextNotStored("quokka")
		}
	}},
}

func (f *fixture) assertTextNotStored(word string) {
	f.t.Helper()
	f.runShell(filepath.Join(f.CommonDir, "hop"), "! grep -ra "+word+" .")
}

// runWithInjector runs the scenario in a new fixture. injectFault runs the command under
// test with a fault, and may return an assertion to run at the end.
func (s scenario) runWithInjector(t *testing.T, injectFault func(f *fixture, args []string) (finalCheck func())) {
	f := newFixture(t, s.policy)
	args, finish := s.prepare(f)
	finalCheck := injectFault(f, args)
	f.assertFiles(uncommittedFiles)
	finish()
	f.assertPromptsRecorded(f.readOutput())
	if finalCheck != nil {
		finalCheck()
	}
	f.assertInvariants()
}
