package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"hop/internal/knowledge"
	"hop/test/hoptest"
)

func TestParallelLandingsNeverConflictOverTheBriefing(t *testing.T) {
	t.Parallel()
	const agentCount = 5
	f := hoptest.New(t, map[string]string{"README": "hello\n"})
	old := hoptest.RunJSON[knowledge.StatementResult](f, "fact", "add", "Outdated.").Fact
	var tasks []string
	for i := range agentCount {
		attempt := f.BeginAttempt("Work", map[string]string{fmt.Sprint("file", i): "text\n"})
		for _, args := range [][]string{{"add", fmt.Sprint("Fact ", i)}, {"supersede", string(old.ID), "Shared."}} {
			cmd := f.Command(append([]string{"fact"}, args...)...)
			cmd.Dir = attempt.Workspace
			if result := f.RunCommand(cmd); result.ExitCode != 0 {
				t.Fatal(result)
			}
		}
		tasks = append(tasks, attempt.Task)
	}
	var landings sync.WaitGroup
	for _, task := range tasks {
		landings.Go(func() {
			if result := f.RunCommand(f.Command("land", task)); result.ExitCode != 0 {
				t.Error(result)
			}
		})
	}
	landings.Wait()
	briefing, err := os.ReadFile(filepath.Join(f.Dir, knowledge.BriefingPath))
	if err != nil {
		t.Fatal(err)
	}
	for text, expected := range map[string]int{"- Fact ": agentCount, "- Shared.": 1, "Outdated": 0} {
		if actual := strings.Count(string(briefing), text); actual != expected {
			t.Errorf("%q occurs %d times, expected %d:\n%s", text, actual, expected, briefing)
		}
	}
}
