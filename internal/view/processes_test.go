package view

import (
	"testing"

	"hop/internal/proc"
	"hop/ledger"
)

func TestOnlyRunningExcludedProcessesAreListed(t *testing.T) {
	t.Parallel()
	l := newTestLedger(t, 0, 0)
	alive, err := proc.IdentifySelf()
	if err != nil {
		t.Fatal(err)
	}
	dead := alive
	dead.Start--
	attempt := ledger.Attempt{ID: ledger.NewAttemptID(), Session: ledger.NewSessionID()}
	err = l.Write(t.Context(), func(tx *ledger.Tx) error {
		if err := tx.OpenSession(ledger.Session{ID: attempt.Session, Reclaimed: true}); err != nil {
			return err
		}
		if _, err := tx.OpenAttempt(attempt); err != nil {
			return err
		}
		return tx.SetUnsupervised(attempt.Session, []proc.ID{dead, alive})
	})
	if err != nil {
		t.Fatal(err)
	}
	live, err := ListLiveProcesses(l.Reader)
	if err != nil || len(live) != 1 || !live[0].IsExcluded || live[0].PID != alive.PID || live[0].Attempt != attempt.ID || live[0].MemoryBytes == 0 {
		t.Errorf("actual %+v, expected only the running process; %v", live, err)
	}
}
