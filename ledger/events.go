package ledger

import "time"

// EventKind identifies a kind of event, and therefore the type of its data.
type EventKind string

// Event is one entry of the append-only audit log.
type Event[T any] struct {
	Seq     int64
	At      time.Time
	Kind    EventKind
	Attempt AttemptID
	State   StateID
	Data    T
}

const (
	insertEvent         = `INSERT INTO events (at, kind, attempt, state, data, patches) VALUES (?, ?, ?, ?, ?, ?)`
	selectEvents        = `SELECT seq, at, kind, attempt, state, data FROM events `
	selectAttemptEvents = selectEvents + `INDEXED BY events_by_attempt WHERE attempt = ? AND kind = ? `
)

func (e *Event[T]) columns() []any {
	return []any{&e.Seq, unixNanoTime{&e.At}, &e.Kind, &e.Attempt, &e.State, jsonText{&e.Data}}
}

// RecordEvent appends an event about attempt and state, either of which may be "".
// data is stored as JSON, and free text in it must be redact.Text.
func (tx *Tx) RecordEvent(kind EventKind, attempt AttemptID, state StateID, data any) error {
	return tx.exec(insertEvent, tx.now.UnixNano(), kind, attempt, state, jsonText{data}, "")
}

// ListEvents returns an attempt's events of one kind, oldest first.
func (r Reader) ListEvents[T any](attempt AttemptID, kind EventKind) ([]Event[T], error) {
	return r.queryAll[Event[T]](selectAttemptEvents+`ORDER BY seq`, attempt, kind)
}

// ListStateEvents returns an attempt's events of one kind about state, oldest first.
func (r Reader) ListStateEvents[T any](attempt AttemptID, kind EventKind, state StateID) ([]Event[T], error) {
	return r.queryAll[Event[T]](selectAttemptEvents+`AND state = ? ORDER BY seq`, attempt, kind, state)
}

// FindLatestEvent returns an attempt's newest event of one kind, or the zero Event.
func (r Reader) FindLatestEvent[T any](attempt AttemptID, kind EventKind) (Event[T], error) {
	return r.queryFirst[Event[T]](selectAttemptEvents+`ORDER BY seq DESC LIMIT 1`, attempt, kind)
}

// ListEventsAfter returns all events of one kind whose Seq exceeds seq, oldest first.
func (r Reader) ListEventsAfter[T any](kind EventKind, seq int64) ([]Event[T], error) {
	return r.queryAll[Event[T]](selectEvents+`WHERE kind = ? AND seq > ? ORDER BY seq`, kind, seq)
}

// patch is a JSON merge patch: the fields of a view row that an event sets.
type patch map[string]any

// patchView appends an event and merges its data into row id of table. Views have
// no other writer, so they can be rebuilt from the events alone.
func (tx *Tx) patchView(table, id string, kind EventKind, attempt AttemptID, data any) error {
	if err := tx.exec(insertEvent, tx.now.UnixNano(), kind, attempt, "", jsonText{data}, id); err != nil {
		return err
	}
	// A row has the seq of its first event, so a rebuild preserves the row order.
	return tx.exec(`INSERT INTO ` + table + ` (seq, id, updated, view) SELECT seq, patches, at, data FROM events WHERE seq = last_insert_rowid()
		ON CONFLICT (id) DO UPDATE SET updated = excluded.updated, view = json_patch(view, excluded.view)`)
}
