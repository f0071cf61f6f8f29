package ledger

import (
	"encoding/json/v2"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"hop/internal/git"
)

// TaskFilter selects the tasks that have an attempt that matches every field that is set.
type TaskFilter struct {
	Agent        string
	Status       Status
	Path         string    // a file that the attempt changed, or a directory that contains one
	Since, Until time.Time // the attempt was in progress at some time between them
	StateSeqs    []int64   // unless nil, the attempt has a state with one of these Seqs
}

// ListTasks returns the tasks that have states and match filter, newest first. A
// negative limit means no limit.
func (r Reader) ListTasks(filter TaskFilter, limit int) ([]TaskID, error) {
	conditions, args := []string{`EXISTS (SELECT 1 FROM states WHERE attempt = attempts.id)`}, []any{}
	addCondition := func(isSet bool, condition string, values ...any) {
		if isSet {
			conditions, args = append(conditions, condition), append(args, values...)
		}
	}
	addCondition(filter.StateSeqs != nil, `id IN (SELECT attempt FROM states WHERE seq IN (SELECT value FROM json_each(?)))`, jsonText{filter.StateSeqs})
	addCondition(filter.Agent != "", `view ->> 'agent' = ? COLLATE NOCASE`, filter.Agent)
	addCondition(filter.Status != "", `view ->> 'status' = ?`, filter.Status)
	addCondition(!filter.Since.IsZero(), `updated / 1000000 >= ?`, filter.Since.UnixMilli())
	addCondition(!filter.Until.IsZero(), `unixepoch(view ->> 'created_at', 'subsec') * 1000 <= ?`, filter.Until.UnixMilli())
	file, directory := encodePathMember(filter.Path), strings.TrimSuffix(encodePathMember(filter.Path+"/"), `"`)
	addCondition(filter.Path != "", `(
		EXISTS (SELECT 1 FROM events INDEXED BY events_by_attempt WHERE attempt = attempts.id AND kind = ? AND (instr(data, ?) OR instr(data, ?))) OR
		EXISTS (SELECT 1 FROM states INDEXED BY states_by_attempt JOIN roots ON roots.digest = manifest ->> '$.roots.evidence'
			WHERE attempt = attempts.id AND kind = 'proposal' AND (instr(body, ?) OR instr(body, ?))))`,
		FilesChanged, file, directory, file, directory)
	return r.queryAll[TaskID](`SELECT DISTINCT view ->> 'task' FROM attempts NOT INDEXED
		WHERE `+strings.Join(conditions, " AND ")+` ORDER BY seq DESC LIMIT ?`, append(args, limit)...)
}

// encodePathMember returns the stored JSON member for the Path of a git.Change. A
// substring search for it needs no parsing, and is exact because quotes in strings are escaped.
func encodePathMember(path string) string {
	quoted, _ := json.Marshal(path, jsonOptions) // every string can be encoded
	return `"path":` + string(quoted)
}

// ListMilestones returns an attempt's states, oldest first, except checkpoints with no Outcome.
func (r Reader) ListMilestones(attempt AttemptID) ([]State, error) {
	return r.queryAll[State](selectStates+`WHERE attempt = ? AND (kind != 'checkpoint' OR instr(manifest, '"outcome":')) ORDER BY seq`, attempt)
}

// ListSubgraphStates returns the states of attempts and the first parent of each, oldest first.
func (r Reader) ListSubgraphStates(attempts []Attempt) ([]State, error) {
	return r.queryAll[State](`
		WITH own AS (SELECT id, manifest ->> '$.parents[0].state' AS parent FROM states WHERE attempt IN (SELECT value ->> 'id' FROM json_each(?)))
		`+selectStates+`WHERE id IN (SELECT id FROM own UNION SELECT parent FROM own) ORDER BY seq`, jsonText{attempts})
}

// FindSeqBeforeRecentAttempts returns the Seq of the last state before the newest
// attemptCount attempts, or 0 if there are no older attempts.
func (r Reader) FindSeqBeforeRecentAttempts(attemptCount int) (int64, error) {
	return r.queryFirst[int64](`
		SELECT coalesce(min(seq) - 1, 0) FROM states INDEXED BY states_by_attempt
		WHERE attempt IN (SELECT id FROM attempts ORDER BY seq DESC LIMIT ?1)
		AND EXISTS (SELECT 1 FROM attempts LIMIT 1 OFFSET ?1)`, attemptCount)
}

const (
	// ofTask restricts selectStates to the attempts of a task.
	ofTask = `INDEXED BY states_by_attempt WHERE attempt IN (SELECT id FROM attempts WHERE view ->> 'task' = ?) `
	// isCurrentAcceptance matches the accepted states that no replay has replaced.
	isCurrentAcceptance = `kind = 'accepted' AND NOT EXISTS (
		SELECT 1 FROM parents JOIN states AS derived ON derived.id = parents.state
		WHERE parent = states.id AND role = 'source' AND derived.kind = 'replay') `
	// acceptedAtCommit restricts selectStates to the accepted states with commit ?1.
	acceptedAtCommit = `INDEXED BY accepted_by_commit WHERE kind = 'accepted' AND manifest ->> 'commit' = ?1 `
)

// FindFirstPrompt returns the id of a task's oldest prompt, or "".
func (r Reader) FindFirstPrompt(task TaskID) (StateID, error) {
	return r.queryFirst[StateID](`SELECT id FROM states `+ofTask+`AND kind = 'prompt' ORDER BY seq LIMIT 1`, task)
}

// ListAcceptances returns an attempt's accepted states that no replay has replaced, oldest first.
func (r Reader) ListAcceptances(attempt AttemptID) ([]State, error) {
	return r.queryAll[State](selectStates+`INDEXED BY states_by_attempt WHERE attempt = ? AND `+isCurrentAcceptance+`ORDER BY seq`, attempt)
}

// FindLastAcceptance returns a task's newest accepted state that no replay has replaced, or the zero State.
func (r Reader) FindLastAcceptance(task TaskID) (State, error) {
	return r.queryFirst[State](selectStates+ofTask+`AND `+isCurrentAcceptance+`ORDER BY seq DESC LIMIT 1`, task)
}

// FindFirstAcceptedByCommit returns the oldest accepted state with commit, or the zero State.
func (r Reader) FindFirstAcceptedByCommit(commit git.Hash) (State, error) {
	return r.queryFirst[State](selectStates+acceptedAtCommit+`ORDER BY seq LIMIT 1`, commit)
}

// FindLastAcceptedByCommit returns the newest accepted state with commit, on the
// branch that had commit first, or the zero State.
func (r Reader) FindLastAcceptedByCommit(commit git.Hash) (State, error) {
	return r.queryFirst[State](selectStates+acceptedAtCommit+`
		AND manifest ->> 'branch' = (SELECT manifest ->> 'branch' FROM states `+acceptedAtCommit+`ORDER BY seq LIMIT 1)
		ORDER BY seq DESC LIMIT 1`, commit)
}

// ListAcceptedBefore returns those of the last stateCount accepted states before
// cutoff that changed the file at path, newest first.
func (r Reader) ListAcceptedBefore(cutoff time.Time, stateCount int, path string) ([]State, error) {
	var upperBound ulid.ULID
	if err := upperBound.SetTime(ulid.Timestamp(cutoff)); err != nil {
		return nil, nil //nolint:nilerr // no state has a time outside the range of a ULID
	}
	return r.queryAll[State](selectStates+`JOIN roots ON roots.digest = manifest ->> '$.roots.evidence'
		WHERE states.seq IN (SELECT seq FROM states WHERE id > 'A_' AND id < 'A_' || ? ORDER BY id DESC LIMIT ?)
		AND instr(body, ?) ORDER BY seq DESC`, upperBound.String(), stateCount, encodePathMember(path))
}

// ListAllStatesOfKind returns every state of one kind, oldest first.
func (r Reader) ListAllStatesOfKind(kind Kind) ([]State, error) {
	return r.queryAll[State](selectStates+`WHERE kind = ? ORDER BY seq`, kind)
}

// ListCausingPrompts returns the prompts under which attempt changed path or deleted any
// file, since a deletion may be half of a rename. A change that no prompt caused gives "".
func (r Reader) ListCausingPrompts(attempt AttemptID, path string) ([]StateID, error) {
	return r.queryAll[StateID](`
		SELECT DISTINCT coalesce((SELECT value ->> 'state' FROM json_each(manifest, '$.parents') WHERE value ->> 'role' = ?1), '')
		FROM events INDEXED BY events_by_attempt JOIN states ON states.id = events.state
		WHERE events.attempt = ?2 AND events.kind = ?3 AND (instr(data, ?4) OR instr(data, '"change":"deleted"'))`,
		CausedBy, attempt, FilesChanged, encodePathMember(path))
}

// ListFirstStateTimes returns the creation time of each attempt's first state of one kind.
func (r Reader) ListFirstStateTimes(kind Kind) (times map[AttemptID]time.Time, err error) {
	const query = `SELECT json_group_object(attempt, manifest ->> 'created_at') FROM states
		WHERE seq IN (SELECT min(seq) FROM states INDEXED BY states_by_attempt WHERE kind = ? GROUP BY attempt)`
	err = r.scanRows(query, []any{kind}, []any{jsonText{&times}}, func() error { return nil })
	return times, err
}
