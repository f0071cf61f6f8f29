package ledger

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/oklog/ulid/v2"

	"hop/internal/usererr"
)

// An id is a prefix for its kind, an underscore and a ULID.
type (
	// StateID identifies a state, independently of its content.
	StateID string
	// TaskID identifies a task.
	TaskID string
	// AttemptID identifies one agent's work on a task.
	AttemptID string
	// SessionID identifies one agent conversation.
	SessionID string
)

const (
	// shortLength is the length of the ULID suffix in an abbreviated id. A prefix
	// would not do: it encodes the time, so recent ids share it.
	shortLength = 6
	// minAbbreviationLength is the shortest accepted abbreviation, and the length of the indexed suffix.
	minAbbreviationLength = 3
)

func newID(prefix string) string {
	return prefix + "_" + ulid.MustNew(ulid.Now(), rand.Reader).String()
}

// NewStateID generates an id before its state exists, for a commit that must name it.
func NewStateID(kind Kind) StateID { return StateID(newID(idPrefixes[kind])) }

// Is reports whether id belongs to a state of this kind.
func (id StateID) Is(kind Kind) bool { return strings.HasPrefix(string(id), idPrefixes[kind]+"_") }

// NewTaskID generates an id for a new task.
func NewTaskID() TaskID { return TaskID(newID("T")) }

// NewAttemptID generates an id for a new attempt.
func NewAttemptID() AttemptID { return AttemptID(newID("AT")) }

// NewSessionID generates an id for a new session.
func NewSessionID() SessionID { return SessionID(newID("S")) }

func shortenID[ID ~string](id ID) string {
	prefix, suffix, ok := strings.Cut(string(id), "_")
	if !ok {
		return prefix
	}
	return prefix + "_" + suffix[max(0, len(suffix)-shortLength):]
}

// Short returns the abbreviated id.
func (id StateID) Short() string { return shortenID(id) }

// Short returns the abbreviated id.
func (id TaskID) Short() string { return shortenID(id) }

// Short returns the abbreviated id.
func (id AttemptID) Short() string { return shortenID(id) }

// Ref is a resolved id. Exactly one field is set.
type Ref struct {
	State   StateID
	Attempt AttemptID
	Task    TaskID
}

// Resolve finds the state, attempt or task that input names: a full id, or an
// unambiguous prefix or suffix of its ULID, in any case, with or without the id prefix.
func (r Reader) Resolve(input string) (Ref, error) {
	prefix, part, ok := strings.Cut(strings.ToUpper(strings.TrimSpace(input)), "_")
	if !ok {
		prefix, part = "", prefix
	}
	var ids []string
	if len(part) >= minAbbreviationLength {
		var err error
		if ids, err = r.listMatchingIDs(prefix, part); err != nil {
			return Ref{}, err
		}
	}
	switch {
	case len(ids) == 0:
		return Ref{}, usererr.New(usererr.NotFound, "no state, attempt or task matches %q", input).
			WithHint("`hop log` lists them; type at least the last %d characters of an id", minAbbreviationLength)
	case len(ids) > 1:
		return Ref{}, usererr.New(usererr.Ambiguous, "%q matches several ids: %s", input, strings.Join(ids, ", ")).
			WithHint("type more characters of the id")
	case strings.HasPrefix(ids[0], "T_"):
		return Ref{Task: TaskID(ids[0])}, nil
	case strings.HasPrefix(ids[0], "AT_"):
		return Ref{Attempt: AttemptID(ids[0])}, nil
	}
	return Ref{State: StateID(ids[0])}, nil
}

// listMatchingIDs returns up to 8 ids per id prefix whose ULID starts or ends with part.
func (r Reader) listMatchingIDs(prefix, part string) ([]string, error) {
	prefixes := []string{prefix}
	if prefix == "" {
		prefixes = slices.AppendSeq([]string{"T", "AT"}, maps.Values(idPrefixes))
	}
	var ids []string
	for _, prefix := range prefixes {
		query := `
			SELECT id FROM states WHERE id >= ?1 || ?2 AND id < ?1 || ?2 || '~' UNION
			SELECT id FROM states WHERE substr(id, -3) = substr(?2, -3) AND substr(id, -length(?2)) = ?2 AND instr(id, ?1) = 1
			LIMIT 8`
		switch prefix {
		case "AT":
			query = `SELECT id FROM attempts WHERE instr(id, ?1 || ?2) = 1 OR substr(id, -length(?2)) = ?2 LIMIT 8`
		case "T":
			query = `
				SELECT DISTINCT view ->> 'task' FROM attempts INDEXED BY attempts_by_task
				WHERE instr(view ->> 'task', ?1 || ?2) = 1 OR substr(view ->> 'task', -length(?2)) = ?2 LIMIT 8`
		}
		matches, err := r.queryAll[string](query, prefix+"_", part)
		if err != nil {
			return nil, err
		}
		ids = append(ids, matches...)
	}
	return ids, nil
}

// ResolveAttempt returns the attempt that ref refers to. For a task, that is the
// newest attempt, unless it was rejected and another has landed.
func (r Reader) ResolveAttempt(ref Ref) (Attempt, error) {
	switch {
	case ref.Task != "":
		attempts, err := r.ListTaskAttempts(ref.Task)
		if err != nil {
			return Attempt{}, err
		}
		newest := attempts[len(attempts)-1]
		if i := slices.IndexFunc(attempts, func(a Attempt) bool { return a.Status == StatusLanded }); i >= 0 && newest.Status == StatusRejected {
			return attempts[i], nil
		}
		return newest, nil
	case ref.State != "":
		state, err := r.LoadState(ref.State)
		if err != nil {
			return Attempt{}, err
		}
		if state.Attempt == "" {
			return Attempt{}, usererr.New(usererr.NotFound, "%s belongs to no attempt", state.ID.Short()).
				WithHint("name a task or an attempt; `hop log` lists them")
		}
		return r.LoadAttempt(state.Attempt)
	}
	return r.LoadAttempt(ref.Attempt)
}

// ResolveState returns ref.State, or else the head of the attempt that ref refers to.
func (r Reader) ResolveState(ref Ref) (State, error) {
	if ref.State != "" {
		return r.LoadState(ref.State)
	}
	attempt, err := r.ResolveAttempt(ref)
	if err != nil {
		return State{}, err
	}
	return r.LoadState(attempt.Head)
}
