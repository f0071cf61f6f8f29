package land

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"hop/capture"
	"hop/internal/project"
	"hop/internal/queue"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/test/ledgertest"
)

// newLanding returns the landing of a new attempt's proposal, which has not been decided.
func newLanding(t *testing.T, f *ledgertest.Fixture, task ledger.TaskID) *landing {
	id := f.StartAttempt(task)
	proposal := f.Append(id, ledger.Proposal, "work")
	f.MustWrite(func(tx *ledger.Tx) error {
		return recordLandingStatus(tx, id, proposal, landingField{Value: ledger.LandingChecking})
	})
	return &landing{Project: &project.Project{Ledger: f.Ledger, Dir: t.TempDir()}, candidate: proposal, attempt: f.MustLoadAttempt(id)}
}

func TestEachOutcomeHasItsStatusVerdictAndNextStep(t *testing.T) {
	t.Parallel()
	for _, testCase := range []struct {
		kind     OutcomeKind
		code     usererr.Code
		expected string // the status, the verdict and the hint
	}{
		{Conflict, usererr.Conflict, "blocked conflict hop refresh R_"},
		{CheckFailed, usererr.CheckFailed, "blocked check_failed `hop state inspect R_"},
		{Blocked, usererr.RootBlocked, "blocked blocked fix that error, then run `hop land R_"},
		{NeedsReview, usererr.NeedsApproval, "needs_review needs_approval "},
		{Interrupted, usererr.Failed, "needs_review blocked hop land R_"},
	} {
		f := ledgertest.New(t)
		l := newLanding(t, f, ledger.NewTaskID())
		outcome, err := l.recordNotAccepted(t.Context(), newOutcome(testCase.kind, testCase.code, "the cause"))
		decided, _ := f.FindLatestEvent[ledger.Decision](l.attempt.ID, ledger.Decided)
		attempt := f.MustLoadAttempt(l.attempt.ID)
		actual := fmt.Sprint(attempt.Status, " ", decided.Data.Verdict, " ", outcome.Cause.Hint)
		if err != nil || outcome.Kind != testCase.kind || !strings.HasPrefix(actual, testCase.expected) || attempt.Fields.Landing.Code != testCase.code {
			t.Errorf("%s: %q with the code %s, expected %q; %v", testCase.kind, actual, attempt.Fields.Landing.Code, testCase.expected, err)
		}
	}
}

func TestAnOutcomeDoesNotOverwriteWhatHappenedDuringItsLanding(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct {
		interfere      func(*ledgertest.Fixture, *landing) error
		expectedKind   OutcomeKind
		expectedStatus ledger.Status
	}{
		"a later prompt": {func(f *ledgertest.Fixture, l *landing) error {
			f.AppendPrompt(l.attempt.ID)
			return nil
		}, Interrupted, ledger.StatusWorking},
		"a later proposal of other files": {func(f *ledgertest.Fixture, l *landing) error {
			f.Append(l.attempt.ID, ledger.Proposal, "other")
			return nil
		}, Interrupted, ledger.StatusChecking},
		"a rejection": {func(_ *ledgertest.Fixture, l *landing) error {
			return RejectProposal(t.Context(), l.Project, l.candidate, ledger.ByUser, "")
		}, Rejected, ledger.StatusRejected},
		"a cancellation": {func(f *ledgertest.Fixture, l *landing) error {
			return capture.EndWithoutWorkspace(t.Context(), f.Ledger, ledger.Session{}, l.attempt, capture.NewCancellation("by the user"), nil)
		}, Cancelled, ledger.StatusCancelled},
		"a competing attempt's acceptance": {func(f *ledgertest.Fixture, l *landing) error {
			f.Accept(f.Append(f.StartAttempt(l.attempt.Task), ledger.Proposal, "other"))
			return nil
		}, Rejected, ledger.StatusRejected},
	} {
		f := ledgertest.New(t)
		l := newLanding(t, f, ledger.NewTaskID())
		interfereErr := testCase.interfere(f, l)
		outcome, err := l.recordNotAccepted(t.Context(), newOutcome(Interrupted, usererr.Failed, interruptedReason))
		if actual := f.MustLoadAttempt(l.attempt.ID).Status; errors.Join(interfereErr, err) != nil || outcome.Kind != testCase.expectedKind || actual != testCase.expectedStatus {
			t.Errorf("%s: the outcome is %s and the status %s; %v, %v", name, outcome.Kind, actual, interfereErr, err)
		}
	}
}

func TestARaceRejectsOnlyTheAttemptsThatAwaitADecision(t *testing.T) {
	t.Parallel()
	f, task := ledgertest.New(t), ledger.NewTaskID()
	winner, checking, underReview := newLanding(t, f, task).attempt, newLanding(t, f, task).attempt.ID, f.StartAttempt(task)
	working, atDialog, idle, otherTask := f.StartAttempt(task), f.StartAttempt(task), f.StartAttempt(task), f.StartAttempt(ledger.NewTaskID())
	f.MustWrite(func(tx *ledger.Tx) error {
		return errors.Join(
			recordLandingStatus(tx, underReview, ledger.State{}, landingField{Value: ledger.LandingNeedsReview}),
			capture.RecordActivity(tx, atDialog, capture.ActivityChange{Activity: ledger.ActivityAwaitingInput}),
			capture.RecordActivity(tx, idle, capture.ActivityChange{Activity: ledger.ActivityIdle}),
			capture.RecordActivity(tx, otherTask, capture.ActivityChange{Activity: ledger.ActivityIdle}),
			rejectCompetingAttempts(tx, winner))
	})
	var actual []ledger.Status
	for _, id := range []ledger.AttemptID{checking, underReview, working, atDialog, idle, otherTask} {
		actual = append(actual, f.MustLoadAttempt(id).Status)
	}
	if expected := "[checking rejected working waiting rejected waiting]"; fmt.Sprint(actual) != expected {
		t.Errorf("the statuses are %v, expected %s", actual, expected)
	}
}

func TestOnlyALandingWithNoQueueEntryIsRecovered(t *testing.T) {
	t.Parallel()
	f := ledgertest.New(t)
	alive, dead := newLanding(t, f, ledger.NewTaskID()), newLanding(t, f, ledger.NewTaskID())
	entry, err := queue.Enqueue(alive.Project, "main", alive.candidate.ID)
	if err != nil {
		t.Fatal(err)
	}
	defer entry.Remove()
	err = RecoverAbandonedLandings(t.Context(), alive.Project)
	if first, second := f.MustLoadAttempt(alive.attempt.ID).Status, f.MustLoadAttempt(dead.attempt.ID).Status; err != nil || first != ledger.StatusChecking || second != ledger.StatusNeedsReview {
		t.Errorf("the statuses are %s and %s; %v", first, second, err)
	}
}

func TestAProposalIsMeasuredFromAnEarlierOneThatWasAcceptedAfterIt(t *testing.T) {
	t.Parallel()
	f := ledgertest.New(t)
	id := f.StartAttempt(ledger.NewTaskID())
	earlier, later := f.Append(id, ledger.Proposal, "one"), f.Append(id, ledger.Proposal, "one and two")
	if base, err := findMergeBase(f.Reader, later); base.ID != f.Base.ID {
		t.Errorf("before the acceptance the base is %s; %v", base.ID, err)
	}
	f.Accept(earlier)
	if base, err := findMergeBase(f.Reader, later); base.ID != earlier.ID {
		t.Errorf("after the acceptance the base is %s; %v", base.ID, err)
	}
}
