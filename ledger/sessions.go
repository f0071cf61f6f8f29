package ledger

import (
	"time"

	"hop/internal/proc"
	"hop/internal/redact"
)

// Session is one agent conversation, with one sandbox and one current attempt. It
// is a view of the session's events.
type Session struct {
	ID           SessionID     `json:"id"`
	Agent        string        `json:"agent"`
	Command      []redact.Text `json:"-"`                      // the agent's argv, unless it is unavailable; only LoadSession sets it
	Conversation string        `json:"conversation,omitempty"` // the harness's id for it
	Root         string        `json:"root"`                   // the checkout that it was started in
	LogicalRoot  string        `json:"logical_root,omitempty"` // Root as the user reached it, if through a symbolic link
	Subdir       string        `json:"subdir,omitempty"`
	Review       bool          `json:"review,omitzero"`  // its proposals need the user's approval
	Confine      bool          `json:"confine,omitzero"` // its agent may write only to its sandbox

	Slot      string `json:"slot"`
	Workspace string `json:"workspace"` // the slot's working tree
	Reclaimed bool   `json:"reclaimed"` // the slot was returned to the pool

	Supervisor        *Supervisor `json:"supervisor,omitzero"` // nil while none runs
	ExcludedProcesses []proc.ID   `json:"spared,omitempty"`    // shared daemons that may still use its directories
	UpdatedAt         time.Time   `json:"-"`
}

// Supervisor records how to connect to the process that runs a session, and how
// to find its descendants if it dies.
type Supervisor struct {
	Process    proc.ID      `json:"process"`
	Socket     string       `json:"socket"`
	Background bool         `json:"background"`
	IsHeadless bool         `json:"headless"` // the agent exits after its turn, and the session with it
	Tree       *proc.Record `json:"tree"`
}

// The events from which sessions derive.
const (
	SessionOpened          EventKind = "session.opened"
	SessionSupervised      EventKind = "session.supervised"
	SessionConversationSet EventKind = "session.identified"
	SessionSlotAssigned    EventKind = "session.housed"
	SessionReclaimed       EventKind = "session.reclaimed"
)

// OpenSession records a new session.
func (tx *Tx) OpenSession(s Session) error {
	// The arguments may contain a prompt, so they are a private text and not event data.
	if _, err := tx.insertText(string(s.ID), "", formClear, joinTexts(s.Command)); err != nil {
		return err
	}
	return tx.patchView("sessions", string(s.ID), SessionOpened, "", s)
}

func (tx *Tx) patchSession(id SessionID, kind EventKind, fields patch) error {
	fields["id"] = id
	return tx.patchView("sessions", string(id), kind, "", fields)
}

// SetSupervisor records a session's supervisor.
func (tx *Tx) SetSupervisor(id SessionID, supervisor Supervisor) error {
	return tx.patchSession(id, SessionSupervised, patch{"supervisor": supervisor})
}

// SetUnsupervised records that a session has no supervisor, and which of its
// processes were left running.
func (tx *Tx) SetUnsupervised(id SessionID, excludedProcesses []proc.ID) error {
	return tx.patchSession(id, SessionSupervised, patch{"supervisor": nil, "spared": excludedProcesses})
}

// SetConversation records the harness's id for a session.
func (tx *Tx) SetConversation(id SessionID, conversation string) error {
	return tx.patchSession(id, SessionConversationSet, patch{"conversation": conversation})
}

// SetSlot records the sandbox that a reclaimed session has acquired.
func (tx *Tx) SetSlot(id SessionID, slot, workspace string) error {
	return tx.patchSession(id, SessionSlotAssigned, patch{"slot": slot, "workspace": workspace, "reclaimed": false})
}

// SetReclaimed records that a session's sandbox is available to other sessions.
func (tx *Tx) SetReclaimed(id SessionID) error {
	return tx.patchSession(id, SessionReclaimed, patch{"reclaimed": true})
}

const selectSessions = `SELECT view, updated FROM sessions `

func (s *Session) columns() []any { return []any{jsonText{s}, unixNanoTime{&s.UpdatedAt}} }

// LoadSession returns one session.
func (r Reader) LoadSession(id SessionID) (Session, error) {
	s, err := r.queryByID[Session]("session", id, selectSessions+`WHERE id = ?`)
	if err != nil {
		return s, err
	}
	command, err := r.loadText(string(id), noLengthLimit)
	s.Command = splitTexts(command)
	return s, err
}

// FindSessionByConversation returns the newest session with this conversation id, or the zero Session.
func (r Reader) FindSessionByConversation(conversation string) (Session, error) {
	return r.queryFirst[Session](selectSessions+`WHERE view ->> 'conversation' = ? ORDER BY seq DESC LIMIT 1`, conversation)
}

// ListSessionsWithSandbox returns the sessions that have a sandbox, oldest first.
func (r Reader) ListSessionsWithSandbox() ([]Session, error) {
	return r.queryAll[Session](selectSessions + `INDEXED BY sessions_with_slot
		WHERE view ->> 'slot' != '' AND NOT view ->> 'reclaimed' ORDER BY seq`)
}

// ListSessionsWithProcesses returns the sessions that have a supervisor or excluded processes, oldest first.
func (r Reader) ListSessionsWithProcesses() ([]Session, error) {
	return r.queryAll[Session](selectSessions + `WHERE coalesce(view ->> 'supervisor', view ->> 'spared') IS NOT NULL ORDER BY seq`)
}

// ListResumableSlots returns the slots of recent conversations that were reclaimed with
// work that had not landed. A harness may find a conversation only by its workspace path.
func (r Reader) ListResumableSlots() ([]string, error) {
	return r.queryAll[string](`
		SELECT slot FROM (
			SELECT id, view ->> 'slot' AS slot, view ->> 'reclaimed' AS reclaimed, view ->> 'conversation' AS conversation
			FROM sessions ORDER BY seq DESC LIMIT 32
		) AS recent
		WHERE reclaimed AND conversation != '' AND (
			SELECT view ->> 'status' FROM attempts WHERE view ->> 'session' = +recent.id ORDER BY seq DESC LIMIT 1
		) NOT IN (?, ?, ?)`, StatusLanded, StatusUnchanged, StatusRejected)
}

// ListRecentSessions returns up to limit sessions, newest first.
func (r Reader) ListRecentSessions(limit int) ([]Session, error) {
	return r.queryAll[Session](selectSessions+`ORDER BY seq DESC LIMIT ?`, limit)
}

// FindActiveSession returns the session whose current attempt is attempt, or the
// zero Session if attempt has no session or that has begun another attempt.
func (r Reader) FindActiveSession(attempt Attempt) (Session, error) {
	if attempt.Session == "" {
		return Session{}, nil
	}
	if current, err := r.LoadCurrentAttempt(attempt.Session); err != nil || current.ID != attempt.ID {
		return Session{}, err
	}
	return r.LoadSession(attempt.Session)
}
