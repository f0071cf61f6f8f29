package ledger

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hop/internal/redact"
	"hop/internal/usererr"
)

// applyWrites returns the fields after a sequence of writes, each named by its value.
// "restore" is an idle activity that supersedes, and "reclaim" has late edits.
func applyWrites(writes string) (fields StatusFields) {
	for i, write := range strings.Fields(writes) {
		switch seq := int64(i + 1); write {
		case "idle", "running", "awaiting_input":
			if fields.Activity = (StatusField[Activity]{Value: Activity(write), Seq: seq}); write != "idle" {
				fields.WorkSeq = seq
			}
		case "restore":
			fields.Activity, fields.WorkSeq = StatusField[Activity]{Value: ActivityIdle, Seq: seq}, seq
		case "reclaim":
			fields.ReclaimedEditsSeq = seq
		case "exited", "failed", "cancelled", "lost":
			fields.Termination = StatusField[Termination]{Value: Termination(write), Seq: seq}
		default:
			fields.Landing = StatusField[LandingStatus]{Value: LandingStatus(write), Seq: seq}
		}
	}
	return fields
}

func TestDeriveStatus(t *testing.T) {
	t.Parallel()
	changed := GraphFacts{HasChanges: true}
	allLanded := GraphFacts{HasAcceptance: true, HeadOutcome: NoChanges}
	editedAfterLanding := GraphFacts{HasAcceptance: true, HeadOutcome: NoChanges, HasChanges: true}
	for _, testCase := range []struct {
		writes   string
		facts    GraphFacts
		expected Status
	}{
		{"", GraphFacts{}, StatusWaiting},
		{"running", changed, StatusWorking},
		{"running awaiting_input", allLanded, StatusWaiting},
		{"running idle", changed, StatusWaiting},
		{"running needs_review queued", changed, StatusQueued},
		{"running checking", changed, StatusChecking},
		{"running landed idle", allLanded, StatusLanded},
		{"running landed running", allLanded, StatusWorking},
		{"running landed running idle", allLanded, StatusLanded},
		{"running landed running idle", editedAfterLanding, StatusWaiting},
		{"running landed restore", GraphFacts{HasAcceptance: true}, StatusWaiting},
		{"running rejected awaiting_input", changed, StatusWaiting},
		{"running blocked running", changed, StatusWorking},
		{"running blocked failed idle", changed, StatusFailed},
		{"running blocked failed running", changed, StatusWorking},
		{"running checking cancelled", changed, StatusCancelled},
		{"running cancelled needs_review", changed, StatusNeedsReview},
		{"running lost restore", changed, StatusWaiting},
		{"running exited", changed, StatusNeedsReview},
		{"running exited", allLanded, StatusLanded},
		{"running exited", GraphFacts{}, StatusUnchanged},
		{"running blocked exited", changed, StatusBlocked},
		{"running landed exited", editedAfterLanding, StatusLanded},
		{"running landed exited reclaim", editedAfterLanding, StatusNeedsReview},
		{"running landed exited reclaim landed", allLanded, StatusLanded},
	} {
		if actual, _ := DeriveStatus(applyWrites(testCase.writes), testCase.facts); actual != testCase.expected {
			t.Errorf("%q with %+v gives %s, expected %s", testCase.writes, testCase.facts, actual, testCase.expected)
		}
	}
}

// openFormat returns a new ledger in an older format, with one accepted state.
func openFormat(t *testing.T, version int) (l *Ledger, base State) {
	t.Helper()
	path := filepath.Join(t.TempDir(), FileName)
	err := os.WriteFile(path, nil, 0o600)
	if err == nil {
		l, err = openDatabase(path, t.TempDir())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	if err := l.migrateTo(t.Context(), version); err != nil {
		t.Fatal(err)
	}
	mustWriteStatus(t, l, func(tx *Tx) (err error) {
		base, err = tx.AppendState(State{Kind: Accepted, Commit: "commit", Roots: Roots{Tree: "tree"}}, redact.Text{})
		return err
	})
	return l, base
}

func mustWriteStatus(t *testing.T, l *Ledger, change func(*Tx) error) {
	t.Helper()
	if err := l.Write(t.Context(), change); err != nil {
		t.Fatal(err)
	}
}

func TestTheFieldsOfAMigratedAttemptDeriveItsOldStatus(t *testing.T) {
	t.Parallel()
	l, base := openFormat(t, 1)
	ids := map[Status]AttemptID{}
	for _, status := range append([]Status{StatusLanded, StatusUnchanged, StatusRejected, StatusFailed, StatusCancelled, StatusLost}, unfinishedStatuses...) {
		ids[status] = NewAttemptID()
		mustWriteStatus(t, l, func(tx *Tx) error {
			_, err := tx.OpenAttempt(Attempt{ID: ids[status], Start: base.ID, Base: base.ID})
			if err == nil && status == StatusBlocked {
				err = tx.RecordEvent(Decided, ids[status], "", Decision{Code: usererr.Conflict})
			}
			if err != nil {
				return err
			}
			return tx.patchAttempt(ids[status], StatusChanged, patch{"status": status, "reason": "a reason"})
		})
	}
	if err := l.upgradeFormat(t.Context()); err != nil {
		t.Fatal(err)
	}
	for expected, id := range ids {
		attempt, err := l.LoadAttempt(id)
		actual, reason := DeriveStatus(attempt.Fields, GraphFacts{})
		if err != nil || attempt.Status != expected || actual != expected || reason.IsZero() && expected != StatusWorking {
			t.Errorf("%s derives %s (%s), and is stored as %s; %v", expected, actual, reason, attempt.Status, err)
		}
		if code := attempt.Fields.Landing.Code; (code == usererr.Conflict) != (expected == StatusBlocked) || !attempt.UpdatedAt.Equal(attempt.CreatedAt) {
			t.Errorf("%s has the code %q, and was updated at %s", expected, code, attempt.UpdatedAt)
		}
	}
	if audit, err := l.Verify(t.Context()); err != nil || len(audit.StaleViews) > 0 {
		t.Errorf("the events do not rebuild the rows: %v, %v", audit.StaleViews, err)
	}
}

func TestTheBaseAtAStateDoesNotDependOnTheClock(t *testing.T) {
	t.Parallel()
	l, base := openFormat(t, currentFormat)
	var before, after State
	mustWriteStatus(t, l, func(tx *Tx) error {
		attempt, err := tx.OpenAttempt(Attempt{ID: NewAttemptID(), Start: base.ID, Base: base.ID, Anchor: base.ID})
		if err == nil {
			before, err = tx.ExtendAttempt(attempt, State{Kind: Checkpoint}, redact.Text{})
		}
		if tx.now = tx.now.Add(-time.Hour); err == nil {
			err = tx.SetBase(attempt.ID, "A_NEW", "A_NEW")
		}
		if tx.now, attempt.Head = tx.now.Add(-time.Hour), before.ID; err == nil {
			after, err = tx.ExtendAttempt(attempt, State{Kind: Checkpoint}, redact.Text{})
		}
		return err
	})
	for state, expected := range map[StateID]StateID{before.ID: base.ID, after.ID: "A_NEW"} {
		if actual, _, err := l.FindBaseAt(state); actual != expected || err != nil {
			t.Errorf("the base at %s is %s, expected %s; %v", state, actual, expected, err)
		}
	}
}
