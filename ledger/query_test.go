package ledger

import (
	"errors"
	"slices"
	"testing"

	"hop/internal/git"
	"hop/internal/proc"
	"hop/internal/redact"
)

func TestViewPatchesStoreNullsAndEmptyValues(t *testing.T) {
	t.Parallel()
	l, id := openLedger(t, t.TempDir()), SessionID("S_1")
	const commonFields = `{"id":"S_1","agent":"","root":"","slot":"","workspace":"","reclaimed":false`
	for _, step := range []struct {
		name         string
		change       func(*Tx) error
		expectedView string
	}{
		{"false and empty fields", func(tx *Tx) error { return tx.OpenSession(Session{ID: id}) }, commonFields + `}`},
		{
			"null deletes the supervisor",
			func(tx *Tx) error {
				return errors.Join(tx.SetSupervisor(id, Supervisor{}), tx.SetUnsupervised(id, []proc.ID{{PID: 1}}))
			},
			commonFields + `,"spared":[{"boot":"","pid":1,"start":0}]}`,
		},
		{"a nil slice deletes the excluded processes", func(tx *Tx) error { return tx.SetUnsupervised(id, nil) }, commonFields + `}`},
	} {
		requireNoError(t, l.Write(t.Context(), step.change))
		if actual, err := l.queryFirst[string](`SELECT view FROM sessions`); actual != step.expectedView {
			t.Errorf("%s: actual %s (%v), expected %s", step.name, actual, err, step.expectedView)
		}
	}
}

func TestPathFilterMatchesEscapedPaths(t *testing.T) {
	t.Parallel()
	const directory = "a<b>&\"c\"\\\u2028é\xff"
	l := openLedger(t, t.TempDir())
	attempt := beginAttempt(t, l)
	requireNoError(t, l.Write(t.Context(), func(tx *Tx) error {
		checkpoint, err := tx.ExtendAttempt(attempt, State{Kind: Checkpoint}, redact.Text{})
		return errors.Join(err, tx.RecordEvent(FilesChanged, attempt.ID, checkpoint.ID, []git.Change{{Path: directory + "/file"}}))
	}))
	for path, expected := range map[string]bool{directory: true, directory + "/file": true, directory + "/fil": false, "a": false} {
		if tasks, err := l.ListTasks(TaskFilter{Path: path}, -1); err != nil || slices.Contains(tasks, attempt.Task) != expected {
			t.Errorf("%q matches %v (%v), expected a match: %t", path, tasks, err, expected)
		}
	}
}
