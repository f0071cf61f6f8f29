package ledger

import (
	"time"

	"hop/internal/redact"
)

// Attempt is one agent's work on a task. It is a view of the attempt's events.
type Attempt struct {
	ID      AttemptID `json:"id"`
	Task    TaskID    `json:"task"`
	Session SessionID `json:"session,omitempty"` // "" when no agent was involved, as in an undo
	Branch  string    `json:"branch"`
	Agent   string    `json:"agent"`
	Context Digest    `json:"context,omitempty"` // the root that holds its ExecutionContext
	Review  bool      `json:"review,omitzero"`   // its proposals need the user's approval

	Start StateID `json:"start"` // the initial head
	// Base is the state that changes are measured from: initially an accepted
	// state, and after an acceptance the accepted proposal, until the workspace
	// has moved to the new accepted head.
	Base StateID `json:"base"`
	// Anchor is the newest accepted state whose changes the workspace contains.
	Anchor    StateID `json:"anchor"`
	UserEdits StateID `json:"carried,omitempty"` // the user's uncommitted edits, if it began with them
	Prompt    StateID `json:"prompt,omitempty"`  // the main agent's newest prompt

	Status    Status       `json:"status"` // derived from Fields
	Reason    redact.Text  `json:"reason,omitzero"`
	Fields    StatusFields `json:"-"`
	CreatedAt time.Time    `json:"created_at"`

	Head      StateID   `json:"head,omitempty"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
}

// ExecutionContext describes the agent and the platform that an attempt ran on.
type ExecutionContext struct {
	Agent       string      `json:"agent"`
	Version     redact.Text `json:"harness_version,omitzero"`
	Platform    string      `json:"platform"`
	Fingerprint Digest      `json:"environment_fingerprint"` // of the variables' names, never their values
}

// The events from which attempts derive.
const (
	AttemptOpened         EventKind = "attempt.opened"
	AttemptPrompted       EventKind = "attempt.prompted"
	AttemptRebased        EventKind = "attempt.rebased"
	AttemptRetargeted     EventKind = "attempt.retargeted"
	AttemptReviewRequired EventKind = "attempt.held"
	AttemptContextChanged EventKind = "attempt.described"
	StatusChanged         EventKind = "attempt.status"
)

func (tx *Tx) patchAttempt(id AttemptID, kind EventKind, data any) error {
	return tx.patchView("attempts", string(id), kind, id, data)
}

// OpenAttempt records a new attempt, with its head at a.Start, and returns it.
func (tx *Tx) OpenAttempt(a Attempt) (Attempt, error) {
	a.Status, a.CreatedAt = StatusWaiting, tx.now
	if err := tx.patchAttempt(a.ID, AttemptOpened, a); err != nil {
		return Attempt{}, err
	}
	a.Head, a.UpdatedAt = a.Start, tx.now
	return a, tx.MoveAttempt(a.ID, "", a.Start)
}

// MoveAttempt is MoveHead for the head of attempt id.
func (tx *Tx) MoveAttempt(id AttemptID, from, to StateID) error {
	return tx.MoveHead(HeadName("attempt/"+id), from, to)
}

// SetPrompt records the prompt that an attempt's main agent now works on.
func (tx *Tx) SetPrompt(id AttemptID, prompt StateID) error {
	return tx.patchAttempt(id, AttemptPrompted, patch{"prompt": prompt})
}

// SetBase records an attempt's new Base and Anchor.
func (tx *Tx) SetBase(id AttemptID, base, anchor StateID) error {
	lastStateSeq, err := tx.CountStates()
	if err != nil {
		return err
	}
	return tx.patchAttempt(id, AttemptRebased, patch{"base": base, "anchor": anchor, "last_state_seq": lastStateSeq})
}

// SetBranch records the branch that an attempt now lands on.
func (tx *Tx) SetBranch(id AttemptID, branch string) error {
	return tx.patchAttempt(id, AttemptRetargeted, patch{"branch": branch})
}

// LoadMergeBase returns the state from which an attempt's files are merged onto its branch.
// That is its base or, if the agent has committed on the branch itself, its anchor.
func (r Reader) LoadMergeBase(attempt Attempt) (State, error) {
	base, err := r.LoadState(attempt.Base)
	if err != nil || base.Kind != Accepted || attempt.Anchor == attempt.Base {
		return base, err
	}
	if anchor, err := r.LoadState(attempt.Anchor); err != nil || anchor.Branch == attempt.Branch {
		return anchor, err
	}
	return base, nil // the attempt has left the branch that has those commits
}

// SetContext records an attempt's new ExecutionContext.
func (tx *Tx) SetContext(id AttemptID, context Digest) error {
	return tx.patchAttempt(id, AttemptContextChanged, patch{"context": context})
}

// RequireReview makes an attempt's later proposals need the user's approval.
func (tx *Tx) RequireReview(id AttemptID) error {
	return tx.patchAttempt(id, AttemptReviewRequired, patch{"review": true})
}

const selectAttempts = `SELECT view, updated, (SELECT state FROM heads WHERE name = 'attempt/' || attempts.id) FROM attempts `

func (a *Attempt) columns() []any {
	type view struct {
		*Attempt
		*StatusFields
	}
	return []any{jsonText{&view{a, &a.Fields}}, unixNanoTime{&a.UpdatedAt}, &a.Head}
}

// LoadAttempt returns one attempt.
func (r Reader) LoadAttempt(id AttemptID) (Attempt, error) {
	return r.queryByID[Attempt]("attempt", id, selectAttempts+`WHERE id = ?`)
}

// LoadCurrentAttempt returns the newest attempt of session.
func (r Reader) LoadCurrentAttempt(session SessionID) (Attempt, error) {
	return r.queryByID[Attempt]("attempt of session", session, selectAttempts+`WHERE view ->> 'session' = ? ORDER BY seq DESC LIMIT 1`)
}

// ListTaskAttempts returns a task's attempts, oldest first. There is at least one.
func (r Reader) ListTaskAttempts(task TaskID) ([]Attempt, error) {
	attempts, err := r.queryAll[Attempt](selectAttempts+`WHERE view ->> 'task' = ? ORDER BY seq`, task)
	if err == nil && len(attempts) == 0 {
		err = newNotFoundError("task", task)
	}
	return attempts, err
}

// ListAttempts returns every attempt, oldest first.
func (r Reader) ListAttempts() ([]Attempt, error) {
	return r.queryAll[Attempt](selectAttempts + `ORDER BY seq`)
}

// ListNewestAttempts returns up to limit attempts, newest first.
func (r Reader) ListNewestAttempts(limit int) ([]Attempt, error) {
	return r.queryAll[Attempt](selectAttempts+`ORDER BY seq DESC LIMIT ?`, limit)
}

// ListRecentAttempts returns up to limit of the newest few hundred attempts that
// were updated after since, most recently updated first.
func (r Reader) ListRecentAttempts(since time.Time, limit int) ([]Attempt, error) {
	return r.queryAll[Attempt](selectAttempts+`WHERE seq > (SELECT max(seq) FROM attempts) - 300 AND updated > ?
		ORDER BY updated DESC LIMIT ?`, since.UnixNano(), limit)
}

// ListUnfinishedAttempts returns the attempts that are not finished, oldest first.
func (r Reader) ListUnfinishedAttempts() ([]Attempt, error) {
	return r.queryAll[Attempt](selectAttempts+`INDEXED BY attempts_by_status
		WHERE view ->> 'status' IN (SELECT value FROM json_each(?)) ORDER BY seq`, jsonText{unfinishedStatuses})
}

// FindBaseAt returns the Base and Anchor that an attempt had at its state id. For
// an accepted state, both are id.
func (r Reader) FindBaseAt(id StateID) (base, anchor StateID, err error) {
	state, err := r.LoadState(id)
	if err != nil || state.Kind == Accepted {
		return id, id, err
	}
	type baseChange struct {
		Base         StateID `json:"base"`
		Anchor       StateID `json:"anchor"`
		LastStateSeq int64   `json:"last_state_seq"` // the change applies to later states; 0 in format 1
	}
	opened, err := r.FindLatestEvent[baseChange](state.Attempt, AttemptOpened)
	if err != nil {
		return "", "", err
	}
	changes, err := r.ListEvents[baseChange](state.Attempt, AttemptRebased)
	current := opened.Data
	for _, change := range changes {
		if seq := change.Data.LastStateSeq; seq > 0 && seq < state.Seq || seq == 0 && !change.At.After(state.CreatedAt) {
			current = change.Data
		}
	}
	return current.Base, current.Anchor, err
}
