package reliability

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"hop/ledger"
	"hop/test/fault"
	"hop/test/hoptest"
)

func (f *fixture) ledgerPath() string { return filepath.Join(f.CommonDir, "hop", ledger.FileName) }

// assertCommandResult runs hop, and verifies its exit code and that its stderr contains
// expectedMessage.
func (f *fixture) assertCommandResult(expectedExitCode int, expectedMessage string, args ...string) {
	f.t.Helper()
	if result := f.RunCommand(f.Command(args...)); result.ExitCode != expectedExitCode || !strings.Contains(result.Stderr, expectedMessage) {
		f.t.Errorf("hop %s: %+v, expected exit code %d and %q", args[0], result, expectedExitCode, expectedMessage)
	}
}

func TestLockedLedgerBlocksAPromptWithAHint(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	f.RunHop("run", "--", "sh", "-c", `send-hook-event start; touch ~/started; until test -e ~/locked; do sleep 0.05; done
		send-hook-event prompt Lost >~/new 2>&1; echo $? >>~/new; mv ~/new ~/reply; sleep 600`)
	newExistsCondition := func(name string) func() bool {
		return func() bool { _, err := os.Stat(filepath.Join(f.Home, name)); return err == nil }
	}
	f.MustWaitUntil("the agent to start", newExistsCondition("started"))
	db, err := sql.Open("sqlite", f.ledgerPath()+"?_pragma=busy_timeout(60000)&_txlock=immediate")
	f.requireNoError(err)
	defer db.Close()
	otherTransaction, err := db.Begin()
	f.requireNoError(err)
	f.runShell(f.Home, "touch locked")
	f.MustWaitUntil("the reply", newExistsCondition("reply"))
	f.RunHop("graph") // readers never wait
	f.requireNoError(otherTransaction.Rollback())
	if reply := f.ReadFile("../home/reply"); !strings.Contains(reply, "blocked this prompt") || !strings.Contains(reply, "close any program") {
		t.Errorf("the hook reply is %q, expected a blocked prompt and a hint", reply)
	}
	f.assertNewAttemptLands()
}

func TestReadOnlyLedgerRejectsPromptsAndLandings(t *testing.T) {
	t.Parallel()
	if os.Geteuid() == 0 {
		t.Skip("root ignores file permissions")
	}
	f := newFixture(t, "")
	attempt := f.beginDivergedAttempt()
	f.requireNoError(os.Chmod(f.ledgerPath(), 0o400))
	f.assertCommandResult(1, "writable by your user", "begin", "Another")
	f.assertCommandResult(1, "writable by your user", "land", attempt.Attempt)
	f.assertFiles(filesBeforeLanding)
	f.runShell(filepath.Dir(f.ledgerPath()), "chmod u+w ledger.db*")
	f.landAndVerify(attempt)
	f.assertInvariants()
}

func TestRecordedWorkSurvivesWorkspaceDeletion(t *testing.T) {
	t.Parallel()
	for name, deletion := range map[string]string{"workspace": `rm -rf "$PWD"`, "data directory": "rm -rf ~/.local/share", "link": "rm .git"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "")
			attempt := f.beginDivergedAttempt()
			f.RunHop("state", "checkpoint", attempt.Attempt)
			f.runShell(attempt.Workspace, deletion)
			f.RunHop("resume", "--files-only", attempt.Attempt)
			f.landAndVerify(attempt)
			f.assertInvariants()
		})
	}
}

func TestWorkspaceDeletedDuringATurnLandsNoDeletions(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	result := f.RunCommand(f.Command("exec", "sh", "-c", `rm -rf "$PWD"`))
	if result.ExitCode == 0 || f.RunGit("rev-list", "--count", "HEAD") != "1" {
		t.Errorf("expected an error and no new commit, actual result: %+v", result)
	}
	if report := f.RunHop("doctor"); !strings.Contains(report, "hop resume") {
		t.Errorf("hop doctor printed %q, expected a hint to resume", report)
	}
	f.assertNewAttemptLands()
}

func TestMovedRepositoryKeepsItsAttempts(t *testing.T) {
	t.Parallel()
	f := newFixture(t, policyWithCheck)
	attempt := f.beginDivergedAttempt()
	newDir := f.Dir + " moved?#%"
	f.requireNoError(os.Rename(f.Dir, newDir))
	f.Dir, f.GitDir, f.CommonDir = newDir, newDir+"/.git", newDir+"/.git"
	t.Cleanup(func() { hoptest.CleanUpProject(newDir, f.Env) })
	f.landAndVerify(attempt)
	f.assertInvariants()
}

// killBeforeWriting runs hop with args, and kills it and its Git processes after they have
// deleted file and before they write its new content.
func (f *fixture) killBeforeWriting(file string, args ...string) {
	cmd, hasReachedFile := f.newCommandUnderTest(args), false
	exited, err := fault.Start(cmd, func(operation fault.Operation) fault.Action {
		if hasReachedFile = hasReachedFile || operation.Path == file; hasReachedFile {
			_ = cmd.Process.Signal(syscall.SIGKILL)
			return fault.Kill
		}
		return fault.Proceed
	})
	if errors.Is(err, errors.ErrUnsupported) {
		f.t.Skip("this system has no seccomp user notification")
	}
	f.requireNoError(err)
	if cmd.Wait() == nil {
		f.t.Fatalf("hop %s never wrote %s", args[0], file)
	}
	<-exited
}

func TestInterruptedLandingPreservesLaterEditsAndWarnsOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	attempt := f.beginDivergedAttempt()
	f.killBeforeWriting(filepath.Join(f.Dir, "grows/inner"), "land", attempt.Attempt)
	f.WriteFile("lines", "my own\n")
	f.assertCommandResult(0, "accepted, but updating the checkout", "graph")
	if result := f.RunCommand(f.Command("graph")); result.Stderr != "" {
		t.Errorf("the next command printed %q, expected no warning", result.Stderr)
	}
	f.assertFiles(map[string]string{"lines": "my own\n"})
	f.requireNoError(os.Remove(filepath.Join(f.Dir, "lines")))
	f.assertCommandResult(5, "lines", "sync") // the user made this deletion
	f.runShell(f.Dir, "git checkout lines; rm grows/inner")
	f.landAndVerify(attempt)
	f.assertInvariants()
}

func TestPartiallyWrittenFileIsNotTreatedAsAnEdit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	large := strings.Repeat("0123456789abcde\n", 1024)
	attempt := f.BeginAttempt("Grow it", map[string]string{"lines": large})
	f.killBeforeWriting(filepath.Join(f.Dir, "lines"), "land", attempt.Attempt)
	f.WriteFile("lines", large[:4096])
	f.RunHop("graph")
	f.assertFiles(map[string]string{"lines": large})
	f.assertGitStatusUnchanged()
}

func TestInterruptedRefreshIsNotRecordedAsAgentWork(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	attempt := f.beginDivergedAttempt()
	f.killBeforeWriting(filepath.Join(attempt.Workspace, "lines"), "refresh", attempt.Attempt)
	f.landAndVerify(attempt)
	f.assertInvariants()
}

func TestReceiptWithoutAnAcceptedStateIsDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	attempt := f.beginDivergedAttempt()
	f.RunHop("propose", attempt.Attempt)
	listReceipts := func() []string {
		paths, _ := filepath.Glob(filepath.Join(f.CommonDir, "refs/hop/receipts/A_*[^k]"))
		return paths
	}
	f.runWithFault([]string{"accept", attempt.Attempt}, 1, func(hop *os.Process, _ fault.Operation, _ bool) fault.Action {
		if len(listReceipts()) > 0 {
			return faultInjectors["kill all"](hop, fault.Operation{}, false)
		}
		return fault.Proceed
	})
	if len(listReceipts()) != 1 {
		t.Fatal("the landing was not killed after it wrote its receipt")
	}
	if f.RunHop("graph"); len(listReceipts()) != 0 {
		t.Error("recovery did not delete the receipt")
	}
	f.landAndVerify(attempt)
}
