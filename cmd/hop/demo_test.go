package main

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"hop/internal/demo"
	"hop/internal/git"
	"hop/internal/knowledge"
	"hop/internal/view"
	"hop/ledger"
	"hop/test/hoptest"
)

// newDemoCommand prepares the demo with only hop and Git on PATH, and returns the
// directory that is both HOME and TMPDIR.
func newDemoCommand(t *testing.T, args ...string) (*exec.Cmd, string) {
	home := t.TempDir()
	cmd := exec.Command(filepath.Join(hoptest.BinDir, "hop"), append([]string{"demo"}, args...)...)
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "TMPDIR=" + home, "PATH=" + hoptest.BinDir, "CLAUDECODE=1"}
	return cmd, home
}

func decodeJSON[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatalf("%v\n%s", err, data)
	}
	return value
}

func TestDemoStepsHaveTheExpectedOutcomes(t *testing.T) {
	t.Parallel()
	cmd, _ := newDemoCommand(t, "--json", "--keep")
	out, err := cmd.Output()
	report := decodeJSON[struct {
		Steps []struct{ Outcome json.RawMessage }
		Kept  demo.KeptRepository
	}](t, out)
	if err != nil || len(report.Steps) != 8 {
		t.Fatalf("%v\n%s", err, out)
	}
	getOutcome := func(step int) []byte { return report.Steps[step-1].Outcome }
	assertStep := func(step int, condition bool) {
		t.Helper()
		if !condition {
			t.Errorf("step %d: %s", step, getOutcome(step))
		}
	}
	runInRepository := func(program string, args ...string) string {
		t.Helper()
		cmd := exec.Command(filepath.Join(hoptest.BinDir, program), args...)
		cmd.Dir, cmd.Env = report.Kept.Repository, hoptest.NewEnv(report.Kept.Home)
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v", cmd, err)
		}
		return strings.TrimSpace(string(out))
	}
	type acceptance struct {
		State    ledger.StateID
		Evidence []ledger.Evidence
	}
	// assertLanded asserts that step's check passed on exactly the tree of commit.
	assertLanded := func(step int, commit, subject string) acceptance {
		t.Helper()
		a := decodeJSON[acceptance](t, getOutcome(step))
		assertStep(step, len(a.Evidence) == 1 && a.Evidence[0].Passed() && string(a.Evidence[0].Tree) == runInRepository("git", "rev-parse", commit+"^{tree}"))
		assertStep(step, runInRepository("git", "log", "-1", "--format=%s", commit) == subject)
		return a
	}
	findRow := func(board view.Board, id ledger.AttemptID) view.BoardAttempt {
		return board.Attempts[slices.IndexFunc(board.Attempts, func(a view.BoardAttempt) bool { return a.ID == id })]
	}

	tasks := decodeJSON[struct{ Auth, Settings ledger.Attempt }](t, getOutcome(1))
	assertStep(1, tasks.Auth.Task != tasks.Settings.Task && tasks.Auth.Base != "" && tasks.Auth.Base == tasks.Settings.Base)

	board := decodeJSON[view.Board](t, getOutcome(2))
	auth, settings := findRow(board, tasks.Auth.ID), findRow(board, tasks.Settings.ID)
	assertStep(2, !auth.Stale && auth.Claims[0].Selector.String() == "component:auth" && slices.Equal(git.ListChangedPaths(auth.Files), []string{"auth/reset.js"}))
	assertStep(2, settings.Claims[0].Selector.String() == "component:account" && len(settings.Files) == 2)
	assertStep(2, len(board.Collisions) == 1 && board.Collisions[0].Kind == ledger.BehavioralCollision)

	first := assertLanded(3, "main~2", "Let accounts have several emails")

	board = decodeJSON[view.Board](t, getOutcome(4))
	assertStep(4, findRow(board, tasks.Auth.ID).Stale && findRow(board, tasks.Settings.ID).Status == ledger.StatusLanded)

	refresh := decodeJSON[struct{ Verdict, Base, Packet string }](t, getOutcome(5))
	assertStep(5, refresh.Verdict == "check_failed" && refresh.Base == string(first.State) && strings.Contains(refresh.Packet, "does not export emailOf"))

	second := assertLanded(6, "main~1", "Add password reset emails")
	assertStep(6, strings.Contains(runInRepository("git", "show", "main~1:auth/reset.js"), "primaryEmail(user)"))

	why := decodeJSON[struct {
		Changes []struct {
			Task, Attempt, Accepted string
			Prompts, Evidence       []json.RawMessage
		}
	}](t, getOutcome(7)).Changes[0]
	assertStep(7, why.Task == string(tasks.Auth.Task) && why.Attempt == string(tasks.Auth.ID) && why.Accepted == string(second.State))
	assertStep(7, len(why.Evidence) == 1 && strings.Contains(string(why.Prompts[0]), "Add password reset emails"))

	assertLanded(8, "main", `Revert "Add password reset emails"`)
	assertStep(8, runInRepository("git", "diff", "main~2", "main") == "" && runInRepository("git", "status", "--porcelain") == "")
	facts := decodeJSON[struct{ Facts []knowledge.Fact }](t, []byte(runInRepository("hop", "fact", "list", "--json"))).Facts
	assertStep(8, len(facts) == 1 && facts[0].Source.Task == tasks.Settings.Task)
}

func TestDemoFitsEightyColumnsAndRemovesItsFiles(t *testing.T) {
	t.Parallel()
	cmd, home := newDemoCommand(t)
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "8/8") {
		t.Fatalf("%v\n%s", err, out)
	}
	for line := range strings.Lines(string(out)) {
		if ansi.StringWidth(line) > 80 || strings.Contains(line, "\x1b") {
			t.Errorf("the line is too wide or has an escape sequence: %q", line)
		}
	}
	if remaining, _ := os.ReadDir(home); len(remaining) > 0 {
		t.Errorf("the demo did not remove %v", remaining)
	}
}

func TestInterruptedDemoRemovesItsFiles(t *testing.T) {
	t.Parallel()
	cmd, home := newDemoCommand(t)
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.Contains(lines.Text(), "2/8") { // both agents are running
			_ = cmd.Process.Signal(os.Interrupt)
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("the demo ended with %v, expected exit status 1", err)
	}
	if remaining, _ := os.ReadDir(home); len(remaining) > 0 {
		t.Errorf("the demo did not remove %v", remaining)
	}
}
