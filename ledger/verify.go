package ledger

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"

	"hop/internal/git"
)

// Audit is the result of Verify.
type Audit struct {
	StateCount int
	// Inconsistencies describes the records that contradict their digests or each other.
	Inconsistencies []string
	// StaleViews names the sessions and attempts whose rows differ from their
	// merged events. RebuildViews repairs them.
	StaleViews []string
	// Commits and Trees map each referenced Git object to the first state that references it.
	Commits, Trees map[git.Hash]StateID
}

// Verify checks a snapshot of the whole ledger without blocking writers.
// Corruption of the database file itself is returned as an error.
func (l *Ledger) Verify(ctx context.Context) (Audit, error) {
	// A connection that has searched would check the search index against its stale cache.
	reopened, err := openDatabase(l.path, l.keys.dir)
	if err != nil {
		return Audit{}, err
	}
	defer reopened.Close()
	snapshot, err := reopened.db.BeginTx(ctx, nil)
	if err != nil {
		return Audit{}, l.translateError(err)
	}
	defer snapshot.Rollback()
	v := &verifier{Reader: Reader{&statementCache{preparer: snapshot}, l.keys}, stateDigests: map[StateID]Digest{}, validRoots: map[Digest]bool{"": true}}
	v.Commits, v.Trees = map[git.Hash]StateID{}, map[git.Hash]StateID{}
	integrity, err := v.queryFirst[string](`PRAGMA integrity_check(1)`)
	if err == nil && integrity != "ok" {
		return Audit{}, newDamagedError(l.path, errors.New(strings.Join(strings.Fields(integrity), " ")))
	}
	for _, verify := range []func() error{v.verifyRoots, v.verifyStates, v.verifyHeads, v.verifyViews} {
		if err == nil {
			err = verify()
		}
	}
	return v.Audit, l.translateError(err)
}

type verifier struct {
	Reader
	Audit
	stateDigests map[StateID]Digest
	validRoots   map[Digest]bool
}

func (v *verifier) addInconsistency(format string, args ...any) {
	v.Inconsistencies = append(v.Inconsistencies, fmt.Sprintf(format, args...))
}

func (v *verifier) verifyRoots() error {
	erasedRoots, err := v.loadErasedRoots()
	if err != nil {
		return err
	}
	var digest Digest
	var body []byte
	return v.scanRows(`SELECT digest, body FROM roots`, nil, []any{&digest, &body}, func() error {
		v.validRoots[digest] = computeDigest(body) == cmp.Or(erasedRoots[digest], digest)
		return nil
	})
}

func (v *verifier) verifyStates() error {
	var row State
	var manifest []byte
	columns := []any{&row.ID, &row.Kind, &row.Attempt, &row.Digest, &manifest}
	return v.scanRows(`SELECT id, kind, attempt, digest, manifest FROM states ORDER BY seq`, nil, columns, func() error {
		v.StateCount++
		v.stateDigests[row.ID] = row.Digest
		var s State
		if computeDigest(manifest) != row.Digest || json.Unmarshal(manifest, &s, jsonOptions) != nil || s.ID != row.ID || s.Kind != row.Kind || s.Attempt != row.Attempt {
			v.addInconsistency("%s does not match its digest", row.ID.Short())
			return nil
		}
		v.Commits[s.Commit] = cmp.Or(v.Commits[s.Commit], s.ID)
		v.Trees[s.Roots.Tree] = cmp.Or(v.Trees[s.Roots.Tree], s.ID)
		return v.verifyReferences(s)
	})
}

// verifyReferences checks the roots, the text and the parents of s. It skips a
// text that was erased or whose key is missing.
func (v *verifier) verifyReferences(s State) error {
	for _, root := range []Digest{s.Roots.Knowledge, s.Roots.Policy, s.Roots.Conversation, s.Roots.Context, s.Roots.Evidence} {
		if !v.validRoots[root] {
			v.addInconsistency("%s has a root that is missing or altered", s.ID.Short())
		}
	}
	if s.TextDigest != "" {
		text, err := v.loadStoredText(string(s.ID), noLengthLimit)
		if err != nil || text.form != formErased && text.form != formEncrypted && text.digest() != s.TextDigest {
			v.addInconsistency("the text of %s is missing or altered", s.ID.Short())
		}
	}
	for _, edge := range s.Parents {
		hasEdge, err := v.queryFirst[bool](`SELECT true FROM parents WHERE parent = ? AND role = ? AND state = ?`, edge.State, edge.Role, s.ID)
		switch {
		case err != nil:
			return err
		case v.stateDigests[edge.State] != edge.Digest:
			v.addInconsistency("%s has the parent %s, which is missing or altered", s.ID.Short(), edge.State.Short())
		case !hasEdge:
			v.addInconsistency("the edge from %s to %s is missing", s.ID.Short(), edge.State.Short())
		}
	}
	return nil
}

func (v *verifier) verifyHeads() error {
	danglingHeads, err := v.queryAll[string](`
		SELECT name FROM heads WHERE state NOT IN (SELECT id FROM states) UNION ALL
		SELECT 'attempt/' || id FROM attempts WHERE NOT EXISTS (SELECT 1 FROM heads WHERE name = 'attempt/' || id)`)
	for _, name := range danglingHeads {
		v.addInconsistency("the head %s points to no state", name)
	}
	return err
}

func (v *verifier) verifyViews() error {
	staleRows, err := v.listStaleViews()
	for _, row := range staleRows {
		v.StaleViews = append(v.StaleViews, shortenID(row.id))
	}
	return err
}

// viewRow is a row of the sessions or attempts table, computed from its events.
type viewRow struct {
	table, id, view string
	seq, updated    int64
}

// listStaleViews returns the correct value of each row that is missing or differs, oldest first.
func (r Reader) listStaleViews() (staleRows []*viewRow, err error) {
	const query = `SELECT iif(patches GLOB 'S_*', 'sessions', 'attempts'), patches, data, seq, at FROM events
		WHERE patches GLOB 'S_*' OR patches GLOB 'AT_*' ORDER BY seq`
	var event viewRow
	var rows []*viewRow
	rowsByID := map[string]*viewRow{}
	err = r.scanRows(query, nil, []any{&event.table, &event.id, &event.view, &event.seq, &event.updated}, func() (err error) {
		if row := rowsByID[event.id]; row != nil {
			row.updated = event.updated
			row.view, err = r.queryFirst[string](`SELECT json_patch(?, ?)`, row.view, event.view)
			return err
		}
		rowsByID[event.id] = new(event)
		rows = append(rows, rowsByID[event.id])
		return nil
	})
	for _, row := range rows {
		storedView, err := r.queryFirst[string](`SELECT view FROM `+row.table+` WHERE id = ?`, row.id)
		if err != nil {
			return nil, err
		}
		if storedView != row.view {
			staleRows = append(staleRows, row)
		}
	}
	return staleRows, err
}

// RebuildViews recomputes the stale rows of the sessions and attempts tables from their events.
func (tx *Tx) RebuildViews() error {
	staleRows, err := tx.listStaleViews()
	for _, row := range staleRows {
		err = errors.Join(err, tx.exec(`INSERT INTO `+row.table+` (seq, id, updated, view) VALUES (?1, ?2, ?3, ?4)
			ON CONFLICT (id) DO UPDATE SET updated = ?3, view = ?4`, row.seq, row.id, row.updated, row.view))
	}
	return err
}
