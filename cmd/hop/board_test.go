package main

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"hop/ledger"
	"hop/test/hoptest"
)

func TestLiveBoardUpdatesAndRunsCommands(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, nil)
	shell := openShell(t, f)
	shell.sendKeys("GIT_PAGER=cat hop board\n", "No live attempts")
	attempt := f.BeginAttempt("Greet", map[string]string{"greeting.txt": "good morning\n"})
	f.RunHop("state", "checkpoint", attempt.Attempt)
	shell.expectOutput("greeting.txt")
	// Wait for the board to be redrawn before each key, or the child command would read it.
	shell.sendKeys("d", "good morning", "Press Enter")
	shell.sendKeys("\n", "quit")
	shell.sendKeys("cnly", "landed", "Press Enter")
	if actual := f.ReadFile("greeting.txt"); actual != "good morning\n" {
		t.Errorf("after the landing, the file contains %q", actual)
	}
	shell.sendKeys("\n", "undo")
	shell.sendKeys("uy", "Press Enter")
	if files := f.RunGit("ls-files"); files != "" {
		t.Errorf("after the undo, the branch has %q", files)
	}
	shell.sendKeys("\n", "quit")
	shell.sendKeys("q", "ready$ ")
}

func TestControlSequencesAreRemovedFromOutput(t *testing.T) {
	t.Parallel()
	const controlSequences = "\x1b]0;title\a\x1b[2J\u202e"
	f := hoptest.New(t, nil)
	var last hoptest.JSONOutput
	for _, content := range []string{"one", "two"} {
		last = f.BeginAttempt("Prompt"+controlSequences, map[string]string{"name" + controlSequences: content})
		f.RunHop("state", "checkpoint", last.Attempt)
	}
	for _, args := range [][]string{{"progress", "--attempt", last.Attempt, "Status" + controlSequences}, {"board"}, {"compare", last.Task}, {}} {
		if out := f.RunHop(args...); strings.ContainsAny(out, "\x1b\a\u202e") || !strings.Contains(out, "Prompt") {
			t.Errorf("hop %q printed %q", args, out)
		}
	}
}

func TestConcurrentCommandsGrantOneClaimAndRecordEachCollisionOnce(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, map[string]string{"hop.toml": "[claims]\nexclusive = [\"name:database\"]\n"})
	var attempts []hoptest.JSONOutput
	for _, content := range []string{"one", "two", "three"} {
		attempts = append(attempts, f.BeginAttempt("Write", map[string]string{"shared.txt": content}))
	}
	statuses := make([]int, len(attempts))
	var commands sync.WaitGroup
	for i, attempt := range attempts {
		commands.Go(func() {
			statuses[i] = f.RunCommand(f.Command("claim", "add", "name:database", "--attempt", attempt.Attempt)).ExitCode
			f.RunHop("state", "checkpoint", attempt.Attempt)
			f.RunHop("board")
		})
	}
	commands.Wait()
	if slices.Sort(statuses); !slices.Equal(statuses, []int{0, 3, 3}) {
		t.Errorf("the claim commands exited with %v, expected 0, 3 and 3", statuses)
	}
	f.RunHop("board")
	events, err := f.OpenProject().Ledger.ListEventsAfter[ledger.Collision](ledger.CollisionFound, 0)
	if err != nil || len(events) != 3 {
		t.Errorf("the events are %+v (%v), expected one for each of three pairs", events, err)
	}
}
