package proposals

import (
	"crypto/rand"
	"strings"
	"testing"

	"hop/internal/branch"
	"hop/internal/check"
	"hop/internal/land"
	"hop/internal/usererr"
	"hop/ledger"
)

const commitAsUser = `(cd "$ROOT" && add user && git commit -qm "Add user"); `

func (f *fixture) requireLanding(summary string) land.Outcome {
	f.t.Helper()
	outcome, err := f.landTurn(summary)
	if outcome.Kind != land.Accepted {
		f.t.Fatalf("the outcome is %q: %v, %v", outcome.Kind, outcome.Err(), err)
	}
	return outcome
}

func (f *fixture) expectOutput(script, expected string) {
	f.t.Helper()
	if actual := f.mustRun(f.Dir, script); actual != expected {
		f.t.Errorf("%s printed\n%s\nexpected\n%s", script, actual, expected)
	}
}

func (f *fixture) expectFiles(revision, expected string) {
	f.t.Helper()
	f.expectOutput("git ls-tree --name-only "+revision+" | xargs", expected)
}

func TestReadingHistoryLandsNothing(t *testing.T) {
	t.Parallel()
	for script, expected := range map[string]string{
		"git checkout -q HEAD~2":                                                           "only checked out",
		"git checkout -q HEAD~2; add a; git commit -qm A":                                  "only checked out",
		"git reset -q --hard HEAD~1":                                                       "only checked out",
		"git checkout -q --detach feature":                                                 "only checked out",
		"git checkout -q --detach old; git merge -q main":                                  "only checked out",
		"git merge -q feature; git reset -q --hard main; git checkout -q --detach feature": "only checked out",
		"git checkout -q --detach old; git rebase -q main; add a":                          "only checked out",
		"git rebase -q main old; git switch -q --detach":                                   "only checked out",
		"add a; git commit -qm A; git switch -qc repro HEAD~1; add log":                    "on repro, which is not the task's branch",
		`(cd "$ROOT"; git switch -qc mine; git switch -q main); git switch -q mine; add a`: "on mine, which is not the task's branch",
		"git switch -q feature; add a":                                                     "on feature, which is not the task's branch",
		"git switch -qc look HEAD~2":                                                       "on look, which is not the task's branch",
		"git switch -q --orphan empty":                                                     "on empty, which is not the task's branch",
		"git bisect start HEAD HEAD~3":                                                     "git bisect reset",
		"git merge -q --no-commit --no-ff feature":                                         "git merge --abort",
		"add a; git commit -qm A; ! git rebase -x false HEAD~1":                            "git rebase --abort",
		"echo 1 >>shared; git commit -qam A; ! git cherry-pick old":                        "git cherry-pick --abort",
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			before := f.RunGit("rev-parse", "main")
			f.runInWorkspace(script)
			if _, err := f.landTurn("Do it"); err == nil || !strings.Contains(usererr.Describe(err), expected) {
				t.Fatalf("the error is %v, expected %q", err, expected)
			}
			if prompt := f.refreshWorkspace(); !strings.Contains(prompt, expected) {
				t.Errorf("the repair prompt is %q", prompt)
			}
			f.reclaimWorkspace()
			if _, err := land.ResolveProposal(t.Context(), f.project, ledger.Ref{Attempt: f.loadAttempt().ID}, land.Manifest{}); err == nil {
				t.Error("the files were proposed once the workspace was reclaimed")
			}
			f.expectOutput("git rev-parse main", before)
		})
	}
}

func TestTheHintLeadsBackToTheAgentsOwnCommits(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runInWorkspace("add a; git commit -qm 'Add a'; git checkout -q HEAD~3")
	_, err := f.landTurn("")
	f.runInWorkspace(strings.Split(usererr.From(err).Hint, "`")[1])
	f.requireLanding("")
	f.expectFiles("main", "a m1 m2 m3 shared")
}

func TestChangesMadeWithGitLand(t *testing.T) {
	t.Parallel()
	for _, testCase := range []struct{ script, files, log string }{
		{"git checkout -q HEAD~2; git checkout -q -; add a", "a m1 m2 m3 shared", "Do it"},
		{"add a; git commit -qm Draft; add b; git commit -q --amend -m 'Add a and b'", "a b m1 m2 m3 shared", "Add a and b"},
		{"add a; git commit -q --amend --no-edit", "a m1 m2 m3 shared", "Do it"},
		{"add debug; git commit -qm Debug; git revert --no-edit HEAD; add a; git commit -qm 'Add a'", "a m1 m2 m3 shared", "Add a"},
		{"add a; git commit -qm Pushed; git update-ref refs/remotes/origin/main HEAD; add b", "a b m1 m2 m3 shared", "Do it|Pushed"},
		{"git revert --no-commit HEAD~1", "m1 m2 shared", "Do it"},
		{"git cherry-pick feature~1", "f1 m1 m2 m3 shared", "Add f1"},
		{"git merge -q --squash feature", "f1 f2 m2 m3 shared", "Do it"},
		{"git merge -q feature", "f1 f2 m2 m3 shared", "Add f2|Add f1"},
		{"git merge -q feature; add a", "a f1 f2 m2 m3 shared", "Do it|Add f2|Add f1"},
		{"git merge -q --no-ff feature", "f1 f2 m2 m3 shared", "Merge branch 'feature'|Add f2|Add f1"},
		{"git merge -q -s ours feature", "m1 m2 m3 shared", "Merge branch 'feature'|Add f2|Add f1"},
		{"git merge -q feature; " + commitAsUser, "f1 f2 m2 m3 shared user", "Do it|Add f2|Add f1|Add user"},
		{"add a; git commit -qm 'Add a'; " + commitAsUser + "git merge -q main", "a m1 m2 m3 shared user", "Do it|Add user"},
		{"add a; git commit -qm 'Add a'; " + commitAsUser + "git rebase -q main; echo edited >user", "a m1 m2 m3 shared user", "Do it|Add user"},
		{commitAsUser + `git merge -q main; add a; cd "$ROOT"; git rm -q user; git commit -qm "Delete user"`, "a m1 m2 m3 shared", "Do it|Delete user|Add user"},
	} {
		t.Run(testCase.script, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			start := f.RunGit("rev-parse", "main")
			f.runInWorkspace(testCase.script)
			f.requireLanding("Do it")
			f.expectFiles("main", testCase.files)
			f.expectOutput("git log --topo-order --format=%s "+start+"..main | paste -sd '|'; git status --short", testCase.log)
		})
	}
}

func TestAMergeAndItsMessageSurviveARefreshAndAReclaim(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runInWorkspace("git merge -q --no-ff -m 'Merge the feature' -m 'Reviewed-by: Ada <ada@example.com>' feature; git branch -qD feature; " + commitAsUser)
	f.refreshWorkspace()
	f.reclaimWorkspace()
	f.RunGit("-c", "gc.reflogExpireUnreachable=now", "gc", "--quiet", "--prune=now")
	f.reopenSession()
	f.requireLanding("")
	f.expectOutput("git log -1 --format='%s %(trailers:key=Reviewed-by,separator=)' main; git log -1 --format=%s main^2", "Merge the feature Reviewed-by: Ada <ada@example.com>\nAdd f2")
}

func TestADiscardedMergeAddsNoAncestor(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runInWorkspace("git merge -q --no-ff feature; " + commitAsUser)
	f.refreshWorkspace()
	f.runInWorkspace("git reset -q --hard; git clean -qfd; add f1")
	f.requireLanding("Add a")
	if f.isAncestor("feature", "main") {
		t.Error("feature is an ancestor of main, which lacks its changes")
	}
}

func TestATagEndsOnTheTargetOrTheLandingWaits(t *testing.T) {
	t.Parallel()
	const release = "add version; git commit -qm Release; git tag -am Release v1; "
	for script, expectedLog := range map[string]string{
		release:                "Release",
		release + "add a":      "Do it|Release",
		release + commitAsUser: "Release|Release|Add user",
		release + "git commit -q --amend -m Reworded": "",
		release + "git reset -q --soft HEAD~1":        "",
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			start := f.RunGit("rev-parse", "main")
			f.runInWorkspace(script)
			outcome, err := f.landTurn("Do it")
			f.requireNoError(err)
			f.expectOutput("git log --topo-order --format=%s "+start+"..main | paste -sd '|'", expectedLog)
			if expectedLog == "" && (outcome.Kind != land.NeedsReview || !strings.Contains(outcome.Cause.Message, "the tag v1")) {
				t.Errorf("the outcome is %q: %v", outcome.Kind, outcome.Err())
			} else if expectedLog != "" && !f.isAncestor("v1", "main") {
				t.Error("v1 is not an ancestor of main")
			}
		})
	}
}

func TestABranchThatTheAgentCreatesBecomesTheTarget(t *testing.T) {
	t.Parallel()
	for _, testCase := range []struct{ script, files, log, filesAfterUndo string }{
		{"git switch -qc topic; add a", "a m1 m2 m3 shared", "Do it", "m1 m2 m3 shared"},
		{"git switch -qc topic; add a; git commit -qm 'Add a'", "a m1 m2 m3 shared", "Add a", "m1 m2 m3 shared"},
		{"add a; git commit -qm 'Add a'; git switch -qc topic; echo edited >a", "a m1 m2 m3 shared", "Do it|Add a", "m1 m2 m3 shared"},
		{"git switch -qc topic HEAD~3; add a; git commit -qm 'Add a'", "a m1 shared", "Add a", "m1 shared"},
	} {
		t.Run(testCase.script, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			start := f.RunGit("rev-parse", "main")
			f.runInWorkspace(testCase.script)
			outcome := f.requireLanding("Do it")
			f.expectFiles("topic", testCase.files)
			f.expectOutput("git log --format=%s main..topic | paste -sd '|'; git rev-parse main", testCase.log+"\n"+start)
			if len(outcome.Findings.Changes) != 1 {
				t.Errorf("the checks ran for the changes %v", outcome.Findings.Changes)
			}

			f.recordPrompt()
			f.runInWorkspace("add later")
			f.requireLanding("Add later")
			f.expectOutput("git switch -q topic; git log -1 --format=%s; git rev-parse main", "Add later\n"+start)

			f.undoTask(outcome)
			f.expectOutput("git ls-files | grep -v later | xargs", testCase.filesAfterUndo)
		})
	}
}

func TestAnotherSessionsCommitsInTheSameWorkspaceAreNotTheAgents(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.RunGit("config", "core.logAllRefUpdates", "false")
	f.runInWorkspace("git switch -qc topic; add a; git commit -qm 'Add a'")
	f.requireLanding("")
	workspace := f.recorder.Sandbox.Dir
	f.reclaimWorkspace()
	if f.beginSession(); f.recorder.Sandbox.Dir != workspace {
		t.Fatal("the workspace was not reused")
	}
	f.runInWorkspace("git checkout -q --detach topic")
	if _, err := f.landTurn("Read topic"); err == nil {
		t.Error("the checkout was proposed")
	}
	f.runInWorkspace("git checkout -q --detach main; add b; git commit -qm 'Add b'")
	f.requireLanding("")
	f.expectFiles("main", "b m1 m2 m3 shared")
}

func TestTheLandedMessageKeepsWhatTheCommitsSay(t *testing.T) {
	t.Parallel()
	const first = `add a; git commit -qm "Add a" -m "It was missing." -m "Fixes #12
Signed-off-by: Dev <dev@example.com>
Note: folded
 over two lines"; `
	for script, expected := range map[string]string{
		first: "Add a\n\nIt was missing.\n\nFixes #12\n\nSigned-off-by: Dev <dev@example.com>\nNote: folded\n over two lines",
		first + `add b; git commit -qm "Add b" --author "Ada <ada@example.com>" -m "Signed-off-by: Dev <dev@example.com>
Hop-Task: T_OTHER"; add c; git commit -q --fixup HEAD`: "Do it\n\nAdd a\n\nIt was missing.\n\nFixes #12\n\nAdd b\n\n" +
			"Signed-off-by: Dev <dev@example.com>\nNote: folded\n over two lines\nCo-authored-by: Ada <ada@example.com>",
		`add a; git commit -qm "Try a"; git rm -qf a; add b`: "Do it\n\nTry a",
	} {
		t.Run(expected, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.runInWorkspace(script)
			task := f.requireLanding("Do it").Accepted.Task
			f.expectOutput("git log -1 --format=%B | grep -v ^Hop-", expected)
			f.expectOutput("git log -1 --format='%(trailers:key=Hop-Task,valueonly)'", string(task))
		})
	}
}

func (f *fixture) undoTask(outcome land.Outcome) {
	f.t.Helper()
	revert, err := land.RevertTask(f.t.Context(), f.project, outcome.Accepted.Task, outcome.Accepted.Branch)
	f.requireNoError(err)
	_, err = revert.Land(f.t.Context(), ledger.ByUser, check.Observer{})
	f.requireNoError(err)
}

func TestUndoKeepsWhatTheAgentOnlyPulled(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"rebase", "merge"} {
		f := newFixture(t)
		f.runInWorkspace("git update-ref refs/remotes/origin/main feature; add a; git commit -qm A; git " + command + " -q origin/main")
		f.undoTask(f.requireLanding("Do it"))
		f.expectFiles("main", "f1 f2 m2 m3 shared")
	}
}

func TestWorkOnTheAgentsBranchLandsWholeOnAnotherTarget(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runInWorkspace("git switch -qc topic; add a; git commit -qm 'Add a'; add b")
	proposal, err := land.ProposeChanges(t.Context(), f.recorder, land.Manifest{})
	f.requireNoError(err)
	f.requireNoError(branch.Retarget(t.Context(), f.project, f.loadAttempt(), "main"))
	outcome, err := land.AcceptProposal(t.Context(), land.Request{Project: f.project, Proposal: proposal, By: ledger.ByUser, UpdatesCheckout: true})
	f.requireNoError(err)
	f.expectFiles("main", "a b m1 m2 m3 shared")
	f.undoTask(outcome)
	f.expectFiles("main", "m1 m2 m3 shared")
}

func TestABranchWithNoWorkIsNotYetTheTarget(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runInWorkspace("git switch -qc scratch")
	_, err := f.landTurn("Create a branch")
	f.requireNoError(err)
	f.runInWorkspace("git switch -q --detach; git branch -qd scratch; add a")
	f.requireLanding("Add a")
	f.expectFiles("main", "a m1 m2 m3 shared")
}

func TestASecretInATaggedCommitsHistoryNeedsApproval(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runInWorkspace("echo token=ghp_" + rand.Text() + "aB3dE6gH9j >key; git add key; git commit -qm Key; git rm -q key; add a; git commit -qm A; git tag v1")
	if outcome, err := f.landTurn("Release"); outcome.Kind != land.NeedsReview || !strings.Contains(outcome.Cause.Message, "has a secret") {
		t.Errorf("the outcome is %q: %v, %v", outcome.Kind, outcome.Err(), err)
	}
}

func TestAnAmendedCommitsOutdatedSubjectGivesWayToTheSummary(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.runInWorkspace("add paypal; git commit -qm 'Add PayPal'")
	f.recordPrompt()
	f.runInWorkspace("git rm -q paypal; add stripe; git commit -q --amend --no-edit")
	f.requireLanding("Add Stripe")
	f.expectOutput("git log -1 --format=%s", "Add Stripe")
}
