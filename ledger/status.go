package ledger

import (
	"cmp"
	"slices"

	"hop/internal/redact"
	"hop/internal/usererr"
)

// Status is the public status of an attempt. DeriveStatus computes it.
type Status string

// The public statuses.
const (
	StatusWorking     Status = "working"
	StatusWaiting     Status = "waiting" // for a prompt, or the answer to a dialog
	StatusChecking    Status = "checking"
	StatusQueued      Status = "queued"
	StatusNeedsReview Status = "needs_review"
	StatusBlocked     Status = "blocked" // by a conflict, a failed check or the user's checkout

	StatusLanded    Status = "landed"
	StatusUnchanged Status = "unchanged" // the agent exited with nothing to land
	StatusRejected  Status = "rejected"
	StatusFailed    Status = "failed"
	StatusCancelled Status = "cancelled"
	StatusLost      Status = "lost" // the supervisor died
)

var unfinishedStatuses = []Status{StatusWorking, StatusWaiting, StatusChecking, StatusQueued, StatusNeedsReview, StatusBlocked}

// IsFinished reports whether the attempt makes no more progress and needs no
// action from the user.
func (s Status) IsFinished() bool { return !slices.Contains(unfinishedStatuses, s) }

// IsLanding reports whether a landing of the attempt is in progress.
func (s Status) IsLanding() bool { return s == StatusQueued || s == StatusChecking }

// IsOpen reports whether the attempt has neither a proposal in progress or
// under review, nor a final status.
func (s Status) IsOpen() bool { return s == StatusWorking || s == StatusWaiting }

// Activity is what an attempt's agent is doing.
type Activity string

// The activities. An attempt with no activity on record is idle.
const (
	ActivityIdle          Activity = "idle"
	ActivityRunning       Activity = "running"
	ActivityAwaitingInput Activity = "awaiting_input" // a dialog is open during a turn
)

// IsInTurn reports whether the agent has a turn that has not ended.
func (a Activity) IsInTurn() bool { return a == ActivityRunning || a == ActivityAwaitingInput }

// LandingStatus is the stage that an attempt's newest proposal has reached.
type LandingStatus string

// The landing statuses. Each but the first is also a public status.
const (
	LandingNone        LandingStatus = ""
	LandingQueued                    = LandingStatus(StatusQueued)
	LandingChecking                  = LandingStatus(StatusChecking)
	LandingNeedsReview               = LandingStatus(StatusNeedsReview)
	LandingBlocked                   = LandingStatus(StatusBlocked)
	LandingLanded                    = LandingStatus(StatusLanded)
	LandingRejected                  = LandingStatus(StatusRejected)
)

// Termination is how an attempt's agent stopped.
type Termination string

// The terminations. The last three are also public statuses.
const (
	TerminationNone      Termination = ""
	TerminationExited    Termination = "exited"
	TerminationFailed                = Termination(StatusFailed)
	TerminationCancelled             = Termination(StatusCancelled)
	TerminationLost                  = Termination(StatusLost)
)

// IsAbnormal reports whether the agent failed, was cancelled or was lost.
func (t Termination) IsAbnormal() bool { return t != TerminationNone && t != TerminationExited }

// StatusField is the newest value of one of an attempt's three status fields.
type StatusField[V ~string] struct {
	Value  V            `json:"value"`
	Reason redact.Text  `json:"reason"`
	Code   usererr.Code `json:"code"` // of the error that caused Value, if any
	Seq    int64        `json:"seq"`  // of the event that wrote the field
}

// StatusFields holds the stored inputs of DeriveStatus. Each field has one
// writer, and event sequence numbers decide which fields are current.
type StatusFields struct {
	Activity    StatusField[Activity]      `json:"activity"`
	Landing     StatusField[LandingStatus] `json:"landing"`
	Termination StatusField[Termination]   `json:"termination"`

	// WorkSeq is the newest activity event that began work or replaced the
	// workspace's files. It supersedes every earlier landing and termination.
	WorkSeq int64 `json:"work_seq"`
	// ReclaimedEditsSeq is the newest event of the workspace being reclaimed
	// with edits that were made after a landing.
	ReclaimedEditsSeq int64 `json:"reclaimed_edits_seq"`
}

// CurrentLanding returns the landing field, or its zero value if superseded.
func (f StatusFields) CurrentLanding() StatusField[LandingStatus] {
	if f.Landing.Seq < f.WorkSeq {
		return StatusField[LandingStatus]{}
	}
	return f.Landing
}

// CurrentTermination returns the termination field, or its zero value if later
// work or a later landing superseded it.
func (f StatusFields) CurrentTermination() StatusField[Termination] {
	if f.Termination.Seq < max(f.WorkSeq, f.Landing.Seq) {
		return StatusField[Termination]{}
	}
	return f.Termination
}

// GraphFacts holds the inputs of DeriveStatus that come from the state graph.
type GraphFacts struct {
	HasChanges    bool // the head's tree differs from the base's
	HasAcceptance bool
	HeadOutcome   Outcome
}

// The status reasons for work that no turn has proposed.
const (
	InterruptedTurnReason = "its turn was interrupted"
	QuestionReason        = "its agent asked a question"
	invalidHeadReason     = "its agent left an unfinished Git operation, or HEAD on other work"
	UndeclaredReason      = "its agent did not declare it done"
)

// isAtTurnEnd reports whether the head is the checkpoint that ended a turn.
func (f GraphFacts) isAtTurnEnd() bool {
	return f.HeadOutcome == NoChanges || f.HeadOutcome == Interrupted || f.HeadOutcome == Question
}

// DeriveStatus returns the public status of an attempt and the reason for it.
func DeriveStatus(fields StatusFields, facts GraphFacts) (Status, redact.Text) {
	landing, termination := fields.CurrentLanding(), fields.CurrentTermination()
	hasExited := termination.Value == TerminationExited
	switch {
	case termination.Value.IsAbnormal():
		return Status(termination.Value), termination.Reason
	case landing.Value == LandingLanded && fields.ReclaimedEditsSeq > landing.Seq:
		return StatusNeedsReview, redact.String("files changed after the landing")
	case landing.Value != LandingNone:
		return Status(landing.Value), landing.Reason
	case hasExited && facts.HasChanges:
		reasons := map[Outcome]string{Interrupted: InterruptedTurnReason, Question: QuestionReason, InvalidHead: invalidHeadReason}
		return StatusNeedsReview, redact.String(cmp.Or(reasons[facts.HeadOutcome], "its agent exited without finishing it"))
	case hasExited && facts.HasAcceptance:
		return StatusLanded, termination.Reason
	case hasExited:
		return StatusUnchanged, termination.Reason
	case fields.Activity.Value == ActivityRunning:
		return StatusWorking, redact.Text{}
	case !fields.Activity.Value.IsInTurn() && facts.isAtTurnEnd() && facts.HasAcceptance && !facts.HasChanges:
		return StatusLanded, redact.Text{}
	}
	return StatusWaiting, fields.Activity.Reason
}

// SetActivity writes an attempt's activity; capture.RecordActivity is its only
// caller. An activity that is in a turn, or any with supersedes set, supersedes
// the landing and the termination.
func (tx *Tx) SetActivity(id AttemptID, field StatusField[Activity], supersedes bool) error {
	return tx.updateStatus(id, func(fields *StatusFields, seq int64) patch {
		field.Seq = seq
		if fields.Activity = field; supersedes || field.Value.IsInTurn() {
			fields.WorkSeq = seq
		}
		return patch{"activity": field, "work_seq": fields.WorkSeq}
	})
}

// SetLandingStatus writes an attempt's landing status; land.recordLandingStatus
// is its only caller.
func (tx *Tx) SetLandingStatus(id AttemptID, field StatusField[LandingStatus]) error {
	return tx.updateStatus(id, func(fields *StatusFields, seq int64) patch {
		field.Seq = seq
		fields.Landing = field
		return patch{"landing": field}
	})
}

// SetTermination writes an attempt's termination; capture.RecordTermination is
// its only caller.
func (tx *Tx) SetTermination(id AttemptID, field StatusField[Termination]) error {
	return tx.updateStatus(id, func(fields *StatusFields, seq int64) patch {
		field.Seq = seq
		fields.Termination = field
		return patch{"termination": field}
	})
}

// RecordReclaimedEdits records that an attempt's workspace was reclaimed with
// edits that were made after its landing.
func (tx *Tx) RecordReclaimedEdits(id AttemptID) error {
	return tx.updateStatus(id, func(fields *StatusFields, seq int64) patch {
		fields.ReclaimedEditsSeq = seq
		return patch{"reclaimed_edits_seq": seq}
	})
}

// updateStatus appends one event with the fields that update changed and the
// status that they derive, which is stored so that queries can filter by it.
func (tx *Tx) updateStatus(id AttemptID, update func(fields *StatusFields, seq int64) patch) error {
	attempt, err := tx.LoadAttempt(id)
	if err != nil {
		return err
	}
	seq, err := tx.queryFirst[int64](`SELECT max(seq) + 1 FROM events`)
	if err != nil {
		return err
	}
	changed := update(&attempt.Fields, seq)
	// The graph matters only where the fields alone give one of these statuses.
	status, reason := DeriveStatus(attempt.Fields, GraphFacts{})
	if status == StatusUnchanged || status == StatusWaiting {
		facts, err := tx.LoadGraphFacts(attempt)
		if err != nil {
			return err
		}
		status, reason = DeriveStatus(attempt.Fields, facts)
	}
	if status.IsFinished() {
		if err := tx.deleteClaimsAndMemos(id); err != nil {
			return err
		}
	}
	changed["status"], changed["reason"] = status, reason
	return tx.patchAttempt(id, StatusChanged, changed)
}

// LoadGraphFacts reads what the state graph says about an attempt's work.
func (r Reader) LoadGraphFacts(attempt Attempt) (GraphFacts, error) {
	head, err := r.LoadState(attempt.Head)
	if err != nil {
		return GraphFacts{}, err
	}
	base, err := r.LoadState(attempt.Base)
	if err != nil {
		return GraphFacts{}, err
	}
	accepted, err := r.FindLatestState(attempt.ID, Accepted)
	return GraphFacts{
		HasChanges:    head.Roots.Tree != base.Roots.Tree,
		HasAcceptance: accepted.ID != "",
		HeadOutcome:   head.Outcome,
	}, err
}
