package conformance

import (
	"strings"
	"testing"

	"hop/ledger"
	"hop/test/model"
)

// assertOnlyLandedTreesWereChecked verifies that the check ran once for each landed commit, and
// on no other tree.
func (f *fixture) assertOnlyLandedTreesWereChecked() {
	f.Helper()
	db := f.openLedgerDatabase()
	defer db.Close()
	var actual string
	f.assertNoError(db.QueryRow(`SELECT coalesce(group_concat(tree, char(10) ORDER BY seq), '') FROM evidence`).Scan(&actual))
	if expected := f.RunGit("log", "--reverse", "--format=%T", "--grep=^Hop-State:"); actual != expected {
		f.Errorf("the checked trees are %q, expected %q", actual, expected)
	}
}

// assertCommitChanges verifies the paths that revision changes, and the lines that it adds or removes.
func (f *fixture) assertCommitChanges(revision string, expected ...string) {
	f.Helper()
	var actual []string
	for line := range strings.SplitSeq(f.RunGit("show", "--format=", "--unified=0", revision), "\n") {
		if path, isHeader := strings.CutPrefix(line, "diff --git a/"); isHeader {
			actual = append(actual, strings.Fields(path)[0])
		} else if strings.IndexAny(line, "+-") == 0 && !strings.HasPrefix(line, "+++") && !strings.HasPrefix(line, "---") {
			actual = append(actual, line)
		}
	}
	if strings.Join(actual, "\n") != strings.Join(expected, "\n") {
		f.Errorf("%s changes %q, expected %q", revision, actual, expected)
	}
}

func TestTenTurnConversationLandsOneCommitPerFinishedTask(t *testing.T) {
	f := newFixture(t, "claude")
	const notice = "recorded but not landed"
	var subjects []string
	term := f.startInteractiveClient()
	assertLandings := func() {
		t.Helper()
		f.assertSubjects(subjects...)
		f.assertOnlyLandedTreesWereChecked()
	}
	runHeldTurn := func(prompt string, expected ledger.Outcome, steps ...model.Step) {
		t.Helper()
		promptCount := len(f.listPrompts())
		f.model.AddSteps(prompt, steps...)
		term.submitLine(prompt)
		f.MustWaitUntil("the prompt", func() bool { return len(f.listPrompts()) > promptCount })
		f.waitForOutcome(expected)
		assertLandings()
	}
	runFinishedTurn := func(prompt, subject string, step model.Step) {
		t.Helper()
		f.model.AddSteps(prompt, step, model.EndTurn("That works now.\n\n**Summary:** "+subject))
		term.submitLine(prompt)
		f.waitForLanding(subject)
		subjects = append(subjects, subject)
		assertLandings()
	}

	runHeldTurn("add a cache", ledger.Question, model.WriteFile("cache.sh", "store=TODO\n"), model.EndTurn("I wrote a stub. Should it use Redis or SQLite?"))
	runHeldTurn("take SQLite", ledger.Question, model.RunShell("sed -i s/TODO/sqlite/ cache.sh"), model.EndTurn("How long should entries live?"))
	if term.hasText(notice) {
		t.Error("a question shows the notice of an unfinished turn")
	}
	runFinishedTurn("one hour", "Add a SQLite cache", model.RunShell("echo ttl=60 >> cache.sh"))

	runHeldTurn("entries expire early", ledger.Unfinished, model.RunShell(`echo 'echo DEBUG $ttl' >> cache.sh`), model.EndTurn("I added a debug print."))
	term.waitForText(notice)
	runHeldTurn("it prints 60", ledger.Unfinished, model.RunShell("sed -i s/60/3600/ cache.sh"), model.EndTurn("The unit is seconds. I changed the value."))
	runFinishedTurn("good, clean up", "Keep cache entries for an hour", model.RunShell("sed -i /DEBUG/d cache.sh"))

	f.model.AddSteps("rename the variables", model.RunShell("sed -i s/store/backend/ cache.sh; touch rename.tmp; perl -e 'sleep 600'"))
	term.submitLine("rename the variables")
	f.waitForWorkspaceFile("rename.tmp")
	term.pressKeys(escapeKey)
	f.waitForOutcome(ledger.Interrupted)
	// A summary line in a turn that changes no file does not land the interrupted edits.
	runHeldTurn("explain the cache", ledger.Unfinished, model.EndTurn("It stores entries in SQLite.\n\nSummary: Explain the cache"))
	runFinishedTurn("revert that and write docs", "Document the cache", model.RunShell("git checkout cache.sh; rm rename.tmp; echo It has a cache. >> README"))

	runHeldTurn("start a changelog", ledger.Unfinished, model.WriteFile("CHANGELOG", "Added a cache.\n"), model.EndTurn("Here is a first entry."))
	term.submitLine("/exit")
	term.waitForText("Land its changes to CHANGELOG on main now? [y/N]")
	assertLandings()
	term.pressKeys("y" + enterKey)
	term.assertExitsSuccessfully()

	subjects = append(subjects, "Add CHANGELOG")
	assertLandings()
	f.assertCommitChanges("HEAD~3", "cache.sh", "+store=sqlite", "+ttl=60")
	f.assertCommitChanges("HEAD~2", "cache.sh", "-ttl=60", "+ttl=3600")
	f.assertCommitChanges("HEAD~1", "README", "+It has a cache.")
	f.assertCommitChanges("HEAD", "CHANGELOG", "+Added a cache.")
	f.assertBranchFiles("CHANGELOG", "README", "cache.sh")
	if prompts := f.listPrompts(); len(prompts) != 10 {
		t.Errorf("the prompts are %q, expected only the user's ten", prompts)
	}
}
