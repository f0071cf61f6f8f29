package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"hop/internal/queue"
	"hop/ledger"
	"hop/test/hoptest"
)

// newQueueFixture returns a fixture whose check runs script and then logs the tree that passed.
// The check may write to the returned directory, which is its $LOGS.
func newQueueFixture(t *testing.T, script string) (*hoptest.Fixture, string) {
	f := hoptest.New(t, map[string]string{"hop.toml": fmt.Sprintf(
		"[[check]]\nname = \"test\"\nrun = '''\nset -e\n%s\ngit rev-parse HEAD^{tree} >> $LOGS/passed\n'''\n", script)})
	logDirectory := filepath.Join(f.Home, ".cache")
	if err := os.MkdirAll(logDirectory, 0o700); err != nil {
		t.Fatal(err)
	}
	f.Env = append(f.Env, "LOGS="+logDirectory)
	return f, logDirectory
}

// requireCheckedLinearHistory fails unless main is a linear history of count landings, each
// of which passed the check on its own tree.
func requireCheckedLinearHistory(t *testing.T, f *hoptest.Fixture, logDirectory string, count int) {
	t.Helper()
	passed, _ := os.ReadFile(filepath.Join(logDirectory, "passed"))
	commits := strings.Split(f.RunGit("log", "--format=%T %P", "--grep=^Hop-State: "), "\n")
	if len(commits) != count {
		t.Errorf("%d commits, expected %d", len(commits), count)
	}
	for _, commit := range commits {
		if fields := strings.Fields(commit); len(fields) != 2 || !strings.Contains(string(passed), fields[0]) {
			t.Errorf("the commit with tree and parents %q is a merge, or was not checked", commit)
		}
	}
	if status := f.RunGit("status", "--porcelain"); status != "" {
		t.Errorf("the checkout is not clean:\n%s", status)
	}
}

// landInOrder starts each landing after the previous one is in the queue. It returns
// a function that waits for their exit statuses.
func landInOrder(t *testing.T, f *hoptest.Fixture, attempts ...hoptest.JSONOutput) func() []int {
	p := f.OpenProject()
	statuses := make([]int, len(attempts))
	var landings sync.WaitGroup
	t.Cleanup(landings.Wait)
	for i, attempt := range attempts {
		landings.Go(func() { statuses[i] = f.RunCommand(f.Command("land", attempt.Attempt)).ExitCode })
		f.MustWaitUntil("the proposal to be queued", func() bool {
			proposals, _ := queue.List(p, "main")
			return len(proposals) == i+1
		})
	}
	return func() []int {
		landings.Wait()
		return statuses
	}
}

func fileExists(path string) func() bool {
	return func() bool {
		_, err := os.Stat(path)
		return err == nil
	}
}

func touchFile(t *testing.T, path string) {
	t.Helper()
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestTwentyConcurrentLandingsMakeTwentyCheckedCommits(t *testing.T) {
	t.Parallel()
	f, logDirectory := newQueueFixture(t, "true")
	var attempts []hoptest.JSONOutput
	for i := range 20 {
		attempts = append(attempts, f.BeginAttempt("Add a file", map[string]string{fmt.Sprint("file", i): fmt.Sprint(i)}))
	}
	var landings sync.WaitGroup
	for _, attempt := range attempts {
		landings.Go(func() {
			if result := f.RunCommand(f.Command("land", attempt.Attempt)); result.ExitCode != 0 {
				t.Errorf("exit %d: %s", result.ExitCode, result.Stderr)
			}
		})
	}
	landings.Wait()
	requireCheckedLinearHistory(t, f, logDirectory, 20)
	for i := range attempts {
		if actual := f.ReadFile(fmt.Sprint("file", i)); actual != fmt.Sprint(i) {
			t.Errorf("file%d contains %q", i, actual)
		}
	}
}

// barrierScript makes a check record which files it sees, and wait for $LOGS/go.
const barrierScript = `touch "$LOGS/saw $(echo *.txt)"; until test -e $LOGS/go; do sleep 0.02; done`

func TestChecksRunInParallelAndAFailureDropsOnlyItsOwnProposal(t *testing.T) {
	t.Parallel()
	f, logDirectory := newQueueFixture(t, barrierScript+"\ntest ! -e b.txt")
	var attempts []hoptest.JSONOutput
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		attempts = append(attempts, f.BeginAttempt("Add "+name, map[string]string{name + ".txt": name}))
	}
	waitForStatuses := landInOrder(t, f, attempts...)
	for _, files := range []string{"a.txt", "a.txt b.txt", "a.txt b.txt c.txt", "a.txt b.txt c.txt d.txt"} {
		f.MustWaitUntil("a check of "+files, fileExists(filepath.Join(logDirectory, "saw "+files)))
	}
	p := f.OpenProject()
	f.MustWaitUntil("the fifth to be queued", func() bool {
		fifth, _ := p.Ledger.LoadAttempt(ledger.AttemptID(attempts[4].Attempt))
		return fifth.Status == ledger.StatusQueued
	})
	touchFile(t, filepath.Join(logDirectory, "go"))
	if statuses := waitForStatuses(); !slices.Equal(statuses, []int{0, 4, 0, 0, 0}) {
		t.Errorf("statuses are %v", statuses)
	}
	requireCheckedLinearHistory(t, f, logDirectory, 4)
	if order := f.RunGit("log", "--reverse", "--format=%s"); order != "Start\nAdd a.txt\nAdd c.txt\nAdd d.txt\nAdd e.txt" {
		t.Errorf("landed in the order:\n%s", order)
	}
}

func TestCheckThatFailsInParallelIsRerunExclusively(t *testing.T) {
	t.Parallel()
	// Each check fails the first time, which is while the other runs.
	f, logDirectory := newQueueFixture(t, `mark="$LOGS/saw $(echo *.txt)"; if test ! -e "$mark"; then `+barrierScript+"; exit 1; fi")
	waitForStatuses := landInOrder(t, f, f.BeginAttempt("One", map[string]string{"a.txt": ""}), f.BeginAttempt("Two", map[string]string{"b.txt": ""}))
	f.MustWaitUntil("the first check", fileExists(filepath.Join(logDirectory, "saw a.txt")))
	f.MustWaitUntil("the second check", fileExists(filepath.Join(logDirectory, "saw a.txt b.txt")))
	touchFile(t, filepath.Join(logDirectory, "go"))
	if statuses := waitForStatuses(); !slices.Equal(statuses, []int{0, 0}) {
		t.Errorf("statuses are %v", statuses)
	}
	requireCheckedLinearHistory(t, f, logDirectory, 2)
}

func TestKilledLandingDoesNotBlockTheQueue(t *testing.T) {
	t.Parallel()
	f, logDirectory := newQueueFixture(t, "if test -e a.txt; then "+barrierScript+"; fi")
	first, second := f.BeginAttempt("One", map[string]string{"a.txt": ""}), f.BeginAttempt("Two", map[string]string{"b.txt": ""})
	killedLanding := f.Command("land", first.Attempt)
	if err := killedLanding.Start(); err != nil {
		t.Fatal(err)
	}
	f.MustWaitUntil("its check", fileExists(filepath.Join(logDirectory, "saw a.txt")))
	_ = killedLanding.Process.Kill()
	_ = killedLanding.Wait()
	f.RunHop("land", second.Attempt)
	if result := f.RunCommand(f.Command("wait", first.Attempt)); result.ExitCode != 6 || !strings.Contains(result.Stderr, "interrupted") {
		t.Errorf("the killed landing's attempt: %+v", result)
	}
	touchFile(t, filepath.Join(logDirectory, "go"))
	f.RunHop("land", first.Attempt)
	requireCheckedLinearHistory(t, f, logDirectory, 2)
}

func TestRejectionStopsARunningLandingAndLaterOnesOfTheSameTree(t *testing.T) {
	t.Parallel()
	f, logDirectory := newQueueFixture(t, barrierScript)
	attempt := f.BeginAttempt("One", map[string]string{"a.txt": ""})
	waitForStatuses := landInOrder(t, f, attempt)
	f.MustWaitUntil("its check", fileExists(filepath.Join(logDirectory, "saw a.txt")))
	f.RunHop("reject", attempt.Attempt)
	touchFile(t, filepath.Join(logDirectory, "go"))
	if statuses := waitForStatuses(); statuses[0] != 1 {
		t.Errorf("the landing exited with %d", statuses[0])
	}
	f.RunHop("prompt", attempt.Attempt, "Why did you do that?")
	agentLanding := f.Command("land")
	agentLanding.Dir = attempt.Workspace
	if result := f.RunCommand(agentLanding); result.ExitCode != 6 || !strings.Contains(result.Stderr, "rejected") {
		t.Errorf("the agent's landing: %+v", result)
	}
	if count := f.RunGit("rev-list", "--count", "HEAD"); count != "1" {
		t.Errorf("main has %s commits", count)
	}
}
