package capture

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"testing"

	"hop/internal/git"
	"hop/ledger"
	"hop/test/ledgertest"
)

// writeWithCursor runs change on an attempt in one transaction, and returns its cursor.
func writeWithCursor(f *ledgertest.Fixture, id ledger.AttemptID, change func(*ledger.Tx, *attemptCursor) error) *attemptCursor {
	cursor := &attemptCursor{Attempt: f.MustLoadAttempt(id)}
	f.MustWrite(func(tx *ledger.Tx) (err error) {
		if cursor.head, err = tx.LoadState(cursor.Head); err != nil {
			return err
		}
		return change(tx, cursor)
	})
	return cursor
}

func TestTheStatusAfterATurnsEnd(t *testing.T) {
	t.Parallel()
	interrupted, noChanges := TurnResult{Outcome: ledger.Interrupted}, TurnResult{Outcome: ledger.NoChanges}
	exited := TurnResult{Termination: ledger.TerminationExited}
	for name, testCase := range map[string]struct {
		earlier  string // what happened in mid-turn
		tree     git.Hash
		result   TurnResult
		expected string // the status, the activity and the head's kind
	}{
		"interrupted":                          {"", "edited", interrupted, "waiting idle checkpoint"},
		"interrupted after a landing":          {"landed", "", interrupted, "landed idle checkpoint"},
		"interrupted after a landing and work": {"landed and continued", "", interrupted, "landed idle checkpoint"},
		"interrupted with edits since":         {"landed", "edited", interrupted, "waiting idle checkpoint"},
		"no changes":                           {"", "", noChanges, "waiting idle checkpoint"},
		"no changes since a landing":           {"landed and continued", "", noChanges, "landed idle checkpoint"},
		"no changes since a reverted proposal": {"proposed", "", noChanges, "waiting idle checkpoint"},
		"no changes as the program exits":      {"", "", TurnResult{Outcome: ledger.NoChanges, KeepsActivity: true}, "working running checkpoint"},
		"idle after a proposal":                {"proposed", "", TurnResult{}, "needs_review idle prompt"},
		"exited":                               {"", "", exited, "unchanged idle prompt"},
		"exited in mid-turn":                   {"", "edited", TurnResult{Termination: ledger.TerminationExited, Outcome: ledger.Interrupted}, "needs_review idle checkpoint"},
		"failed":                               {"proposed", "", NewFailure(errors.New("no retry is left")), "failed idle failed"},
		"cancelled":                            {"", "edited", NewCancellation("by the user"), "cancelled idle cancelled"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := ledgertest.New(t)
			id := f.StartAttempt(ledger.NewTaskID())
			if testCase.earlier == "proposed" {
				f.MustWrite(func(tx *ledger.Tx) error {
					return tx.SetLandingStatus(id, ledger.StatusField[ledger.LandingStatus]{Value: ledger.LandingNeedsReview})
				})
			} else if testCase.earlier != "" {
				f.Accept(f.Append(id, ledger.Proposal, "work"))
			}
			if testCase.earlier == "landed and continued" {
				f.MustWrite(func(tx *ledger.Tx) error {
					return RecordActivity(tx, id, ActivityChange{Activity: ledger.ActivityRunning})
				})
			}
			cursor := writeWithCursor(f, id, func(tx *ledger.Tx, cursor *attemptCursor) error {
				pinned := newUnchangedSnapshot(cursor.head)
				if testCase.tree != "" {
					pinned.tree = testCase.tree
				}
				return cursor.appendEnd(tx, pinned, nil, testCase.result)
			})
			attempt := f.MustLoadAttempt(id)
			if actual := fmt.Sprint(attempt.Status, " ", attempt.Fields.Activity.Value, " ", cursor.head.Kind); actual != testCase.expected {
				t.Errorf("%q, expected %q", actual, testCase.expected)
			}
		})
	}
}

func TestTheNextTaskInheritsOnlyEditsThatFollowedTheLanding(t *testing.T) {
	t.Parallel()
	for mergedTree, expectedKind := range map[git.Hash]ledger.Kind{"work": ledger.Accepted, "work and later edits": ledger.Replay} {
		f := ledgertest.New(t)
		id := f.StartAttempt(ledger.NewTaskID())
		accepted := f.Accept(f.Append(id, ledger.Proposal, "work"))
		next := writeWithCursor(f, id, func(tx *ledger.Tx, cursor *attemptCursor) error {
			return cursor.openNextTask(tx, "main", &workspaceMove{Merge: git.MergeResult{Tree: mergedTree}, Anchor: accepted.ID, anchorState: accepted})
		})
		stored, previous := f.MustLoadAttempt(next.ID), f.MustLoadAttempt(id)
		if stored.Task == previous.Task || stored.Base != accepted.ID || next.head.Kind != expectedKind || next.head.Roots.Tree != mergedTree || previous.Status != ledger.StatusLanded {
			t.Errorf("with the tree %q, the next attempt is %+v, after one that is %s", mergedTree, stored, previous.Status)
		}
	}
}

func TestARestoreTakesTheBaseBackAndSupersedesTheLanding(t *testing.T) {
	t.Parallel()
	f := ledgertest.New(t)
	id := f.StartAttempt(ledger.NewTaskID())
	source := f.Append(id, ledger.Checkpoint, "early")
	f.Accept(f.Append(id, ledger.Proposal, "work"))
	cursor := writeWithCursor(f, id, func(tx *ledger.Tx, cursor *attemptCursor) error {
		return cursor.recordMove(tx, &workspaceMove{Anchor: f.Base.ID, RestoredState: source.ID, RestoredBase: f.Base.ID})
	})
	if attempt := f.MustLoadAttempt(id); attempt.Status != ledger.StatusWaiting || attempt.Base != f.Base.ID || cursor.head.Roots.Tree != "early" || cursor.Status != attempt.Status {
		t.Errorf("the attempt is %+v, with the tree %s", attempt, cursor.head.Roots.Tree)
	}
}

func TestNoFileMovesUnderAWorkingAgent(t *testing.T) {
	t.Parallel()
	supervised, unsupervised := &Recorder{Session: ledger.Session{Supervisor: &ledger.Supervisor{}}}, &Recorder{}
	idleOnly := MoveRequest{Kind: Refresh, ExpectedPrompt: "P_1", RequireIdle: true}
	for name, testCase := range map[string]struct {
		recorder  *Recorder
		status    ledger.Status
		activity  ledger.Activity
		request   MoveRequest
		isAllowed bool
	}{
		"idle":                                {supervised, ledger.StatusBlocked, ledger.ActivityIdle, idleOnly, true},
		"a later prompt":                      {supervised, ledger.StatusBlocked, ledger.ActivityIdle, MoveRequest{ExpectedPrompt: "P_0"}, false},
		"at a dialog":                         {supervised, ledger.StatusWaiting, ledger.ActivityAwaitingInput, idleOnly, false},
		"working past its own proposal":       {supervised, ledger.StatusNeedsReview, ledger.ActivityRunning, idleOnly, false},
		"at the agent's own request":          {supervised, ledger.StatusWorking, ledger.ActivityRunning, MoveRequest{ExpectedPrompt: "P_1"}, true},
		"a restore during a landing":          {supervised, ledger.StatusChecking, ledger.ActivityIdle, MoveRequest{Kind: Restore, ExpectedPrompt: "P_1"}, false},
		"unsupervised and working":            {unsupervised, ledger.StatusWorking, ledger.ActivityRunning, idleOnly, false},
		"unsupervised, after its own landing": {unsupervised, ledger.StatusBlocked, ledger.ActivityRunning, idleOnly, true},
	} {
		attempt := ledger.Attempt{ID: "AT_1", Prompt: "P_1", Status: testCase.status}
		attempt.Fields.Activity.Value = testCase.activity
		if err := testCase.recorder.validateMove(attempt, testCase.request); (err == nil) != testCase.isAllowed {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAJournalIsReplayedOnlyUntilItsMoveIsCommitted(t *testing.T) {
	t.Parallel()
	var move workspaceMove
	const format1 = `{"Attempt":"AT_1","Base":"A_1","From":"old","Merged":{"Tree":"new","Conflicted":null,"Conflicts":null},"Onto":"A_2","Commit":"c"}`
	if err := json.Unmarshal([]byte(format1), &move, json.RejectUnknownMembers(true)); err != nil {
		t.Fatal(err)
	}
	baseOnly := move
	baseOnly.Merge.Tree = "old"
	for name, testCase := range map[string]struct {
		move     workspaceMove
		attempt  ledger.Attempt
		tree     git.Hash
		expected bool
	}{
		"interrupted":                     {move, ledger.Attempt{ID: "AT_1", Base: "A_1"}, "old", true},
		"interrupted, and since accepted": {move, ledger.Attempt{ID: "AT_1", Base: "R_1"}, "old", true},
		"committed":                       {move, ledger.Attempt{ID: "AT_1", Base: "A_2"}, "new", false},
		"committed as the next task":      {move, ledger.Attempt{ID: "AT_2", Base: "A_1"}, "old", false},
		"no file changes, interrupted":    {baseOnly, ledger.Attempt{ID: "AT_1", Base: "A_1"}, "old", true},
		"no file changes, committed":      {baseOnly, ledger.Attempt{ID: "AT_1", Base: "A_2"}, "old", false},
	} {
		cursor := &attemptCursor{Attempt: testCase.attempt, head: ledger.State{Roots: ledger.Roots{Tree: testCase.tree}}}
		if actual := testCase.move.isUncommitted(cursor); actual != testCase.expected {
			t.Errorf("%s: isUncommitted = %t", name, actual)
		}
	}
}
