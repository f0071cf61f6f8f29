package view

import (
	"fmt"
	"testing"

	"hop/internal/redact"
	"hop/ledger"
)

// newTestLedger returns a ledger with one accepted state, and taskCount tasks of promptCount prompts each.
func newTestLedger(t *testing.T, taskCount, promptCount int) *ledger.Ledger {
	t.Helper()
	dir := t.TempDir()
	if err := ledger.Create(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
	l, err := ledger.Open(t.Context(), dir, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	err = l.Write(t.Context(), func(tx *ledger.Tx) error {
		start, err := tx.AppendState(ledger.State{Kind: ledger.Accepted}, redact.Text{})
		for task := 0; err == nil && task < taskCount; task++ {
			var attempt ledger.Attempt
			attempt, err = tx.OpenAttempt(ledger.Attempt{ID: ledger.NewAttemptID(), Task: ledger.NewTaskID(), Start: start.ID})
			for i := 0; err == nil && i < promptCount; i++ {
				var prompt ledger.State
				prompt, err = tx.ExtendAttempt(attempt, ledger.State{Kind: ledger.Prompt, Delivery: &ledger.Delivery{}}, redact.String(fmt.Sprintf("task%d step%d", task, i)))
				attempt.Head = prompt.ID
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestRecentGraphIsBounded(t *testing.T) {
	t.Parallel()
	for _, testCase := range []struct{ taskCount, promptCount, expectedStateCount int }{
		{maxRecentAttempts, 2, 2*maxRecentAttempts + 1}, {maxRecentAttempts + 3, 2, 2 * maxRecentAttempts}, {1, maxRecentStates + 5, maxRecentStates},
	} {
		graph, err := ReadRecentGraph(newTestLedger(t, testCase.taskCount, testCase.promptCount).Reader)
		if err != nil {
			t.Fatal(err)
		}
		omittedCount := 1 + testCase.taskCount*testCase.promptCount - testCase.expectedStateCount
		if len(graph.States) != testCase.expectedStateCount || graph.OmittedCount != int64(omittedCount) {
			t.Errorf("%+v: %d states are shown and %d omitted", testCase, len(graph.States), graph.OmittedCount)
		}
	}
}

func TestConcurrentSearchesIndexEveryPrompt(t *testing.T) {
	t.Parallel()
	l := newTestLedger(t, 3, 250)
	for task := range 3 {
		t.Run(fmt.Sprint(task), func(t *testing.T) {
			t.Parallel()
			log, err := ReadLog(t.Context(), l, LogQuery{Search: fmt.Sprintf("step249 task%d", task)})
			if err != nil || len(log.Tasks) != 1 {
				t.Fatalf("actual %d tasks, expected 1; %v", len(log.Tasks), err)
			}
			if steps := log.Tasks[0].Attempts[0].Steps; !steps[249].Matched || steps[248].Matched {
				t.Error("the wrong prompts are marked")
			}
		})
	}
}
