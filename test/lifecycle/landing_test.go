package lifecycle

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"hop/test/hoptest"
)

const finishTurn = "send-hook-event prompt Work; echo new >file; send-hook-event stop 'Summary: Work'"

func TestCancelStopsALandingThatOutlivedItsAgent(t *testing.T) {
	f := newFixture(t, map[string]string{"hop.toml": blockingCheck})
	attempt := f.runAgent("write_flag agent-pid $$; (" + finishTurn + ") & wait_for checking")
	f.waitForExit("agent-pid")
	f.RunHop("cancel", attempt)
	f.setFlag("pass")
	if result := f.expectExit(1, "wait", attempt); !strings.Contains(result.Stderr, "cancelled") {
		t.Errorf("%+v", result)
	}
	f.expectCommitCount(1)
}

func TestCtrlCStopsALanding(t *testing.T) {
	for name, script := range map[string]string{
		"of an agent that it kills":      finishTurn,
		"of an agent that reads the key": "stty raw; " + finishTurn,
		"after the program's exit":       "echo new >file",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, map[string]string{"hop.toml": blockingCheck})
			cmd := f.Command("exec", "--prompt", "Work", "--", f.writeProgram("agent", script))
			terminal, err := pty.Start(cmd)
			f.requireNoError(err)
			defer terminal.Close()
			f.waitForFlag("checking")
			_, err = terminal.WriteString("\x03")
			f.requireNoError(err)
			output, _ := io.ReadAll(terminal) // it ends with EIO
			if cmd.Wait() == nil {
				t.Errorf("hop exec succeeded: %s", output)
			}
			f.expectCommitCount(1)
			f.setFlag("pass")
			f.RunHop("land", hoptest.RunJSON[struct{ Attempts []struct{ ID string } }](f.Fixture, "board").Attempts[0].ID)
			f.expectCommitCount(2)
		})
	}
}

func TestAnInterruptionAfterALandingInMidTurnKeepsTheStatus(t *testing.T) {
	for name, laterEvents := range map[string]string{"at once": "", "after a tool call": "send-hook-event shell true;"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, nil)
			attempt := f.runAgent("send-hook-event prompt Work; touch file $FLAGS/edited; wait_for landed;" + laterEvents +
				"send-hook-event StopFailure; touch $FLAGS/interrupted; wait_for never")
			f.waitForFlag("edited")
			f.RunHop("land", attempt)
			f.setFlag("landed")
			f.waitForFlag("interrupted")
			if output := f.RunHop("wait", attempt); !strings.Contains(output, "landed") {
				t.Errorf("hop wait printed %q", output)
			}
		})
	}
}

func TestALandingBehindASuspendedProcessNamesIt(t *testing.T) {
	f := newFixture(t, nil)
	first, second := f.BeginAttempt("One", map[string]string{"one": ""}), f.BeginAttempt("Two", map[string]string{"two": ""})
	f.RunHop("accept", first.Attempt)
	realGit := filepath.Join(hoptest.BinDir, "git")
	f.writeProgram("git", `if test -L .git/index.lock && mkdir $FLAGS/once 2>/dev/null; then kill -STOP $PPID; touch $FLAGS/suspended; fi; exec `+realGit+` "$@"`)
	holder := f.Command("sync")
	f.requireNoError(holder.Start())
	defer func() { _ = holder.Process.Kill() }()
	f.waitForFlag("suspended")

	stderr, err := os.Create(filepath.Join(f.flags, "stderr"))
	f.requireNoError(err)
	defer stderr.Close()
	waiter := f.Command("land", second.Attempt)
	waiter.Stderr = stderr
	f.requireNoError(waiter.Start())
	expected := "waiting for process " + strconv.Itoa(holder.Process.Pid)
	f.MustWaitUntil("the holder's pid, in the output and on the board", func() bool {
		return strings.Contains(f.waitForFlag("stderr"), expected) && strings.Contains(f.RunHop("board", "--json"), expected)
	})
	f.requireNoError(holder.Process.Signal(syscall.SIGCONT))
	f.requireNoError(holder.Wait())
	f.requireNoError(waiter.Wait())
	f.expectCommitCount(3)
}

func TestARestoreThatIsKilledIsFinishedBeforeAnythingLands(t *testing.T) {
	f := newFixture(t, map[string]string{".gitattributes": "data filter=slow\n", "data": "original\n"})
	f.RunGit("config", "filter.slow.smudge", "exec "+f.writeProgram("smudge", "if rm $FLAGS/block 2>/dev/null; then touch $FLAGS/blocked; wait_for never; fi; cat"))
	attempt := f.BeginAttempt("Work", map[string]string{"data": "changed\n", "other": ""})
	checkpoint := hoptest.RunJSON[hoptest.JSONOutput](f.Fixture, "state", "checkpoint", attempt.Attempt)
	f.requireNoError(os.WriteFile(filepath.Join(attempt.Workspace, "data"), []byte("changed again\n"), 0o600))
	f.setFlag("block")
	restore := f.Command("restore", checkpoint.State)
	restore.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	f.requireNoError(restore.Start())
	f.waitForFlag("blocked")
	killSession(f, restore)
	f.RunHop("land", attempt.Attempt)
	if actual := f.RunGit("show", "main:data"); actual != "changed" {
		t.Errorf("main has %q", actual)
	}
}

// killSession kills cmd, which leads a session, and every process in that session.
func killSession(f *fixture, cmd *exec.Cmd) {
	f.t.Helper()
	f.requireNoError(cmd.Process.Signal(syscall.SIGSTOP))
	output, err := exec.Command("ps", "-A", "-o", "pid=").Output()
	f.requireNoError(err)
	for field := range strings.FieldsSeq(string(output)) {
		pid, _ := strconv.Atoi(field)
		if session, err := unix.Getsid(pid); err == nil && session == cmd.Process.Pid {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may just have exited
		}
	}
	_ = cmd.Wait()
}

func TestACommandWithASecondIDDoesNothing(t *testing.T) {
	f := newFixture(t, nil)
	first, second := f.BeginAttempt("One", map[string]string{"one": ""}), f.BeginAttempt("Two", map[string]string{"two": ""})
	f.RunHop("land", first.Attempt)
	f.RunHop("land", second.Attempt)
	for _, args := range [][]string{
		{"undo", first.Task, second.Task}, {"undo", first.Task, "--", second.Task}, {"undo", "--agent", "true", first.Task, second.Task},
		{"resume", first.Task, second.Task}, {"retry", first.Task, second.Task},
	} {
		f.expectExit(2, args...)
	}
	f.expectCommitCount(3)
}

func TestAnotherAgentCannotRefreshAnUnsupervisedAgentInMidTurn(t *testing.T) {
	f := newFixture(t, nil)
	attempt := f.BeginAttempt("Work", map[string]string{"mine": ""})
	f.CommitFiles("Theirs", map[string]string{"theirs": ""})
	f.Env = append(f.Env, "CLAUDECODE=1")
	f.expectExit(1, "refresh", attempt.Attempt)
	if _, err := os.Stat(filepath.Join(attempt.Workspace, "theirs")); err == nil {
		t.Error("the workspace was refreshed")
	}
	f.RunHop("propose", attempt.Attempt)
	f.RunHop("refresh", attempt.Attempt)
	_, err := os.Stat(filepath.Join(attempt.Workspace, "theirs"))
	f.requireNoError(err)
}
