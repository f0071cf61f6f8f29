package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// HeadName names a mutable pointer to a state.
type HeadName string

// AcceptedHead is a branch's newest accepted state.
func AcceptedHead(branch string) HeadName { return HeadName("accepted/" + branch) }

// TipHead is the accepted state whose commit Hop last saw at the branch's tip.
// It is behind AcceptedHead while accepted work has not reached the branch.
func TipHead(branch string) HeadName { return HeadName("tip/" + branch) }

// FilesHead is the accepted state whose files Hop last wrote to the user's
// checkout without moving the branch.
func FilesHead(branch string) HeadName { return HeadName("files/" + branch) }

// FormerFilesHead is the value of FilesHead when the user moved the branch. Until
// Hop next writes the checkout, some of its files may still be that state's.
func FormerFilesHead(branch string) HeadName { return HeadName("former-files/" + branch) }

// PendingDeliveryHead is the accepted state that is being written to the user's
// checkout. It exists only from a landing's acceptance until its end, so one that
// remains afterwards is the journal of an interrupted landing.
func PendingDeliveryHead(branch string) HeadName { return HeadName("owed/" + branch) }

// listHeads returns the states at the heads whose names start with prefix, newest first.
func (r Reader) listHeads(prefix HeadName) (states []State, err error) {
	names, err := r.queryAll[string](`SELECT name FROM heads JOIN states ON states.id = heads.state
		WHERE name >= ?1 AND name < ?1 || x'ff' ORDER BY seq DESC`, prefix)
	for _, name := range names {
		if state, err := r.LoadHead(HeadName(name)); err != nil {
			return nil, err
		} else if state.ID != "" { // another process may have deleted the head
			states = append(states, state)
		}
	}
	return states, err
}

// ListPendingDeliveries returns the state at every PendingDeliveryHead.
func (r Reader) ListPendingDeliveries() ([]State, error) {
	return r.listHeads(PendingDeliveryHead(""))
}

// ListFilesHeads returns the state at every FilesHead.
func (r Reader) ListFilesHeads() ([]State, error) {
	return r.listHeads(FilesHead(""))
}

// ListUndeliveredBranches returns the branches with accepted work that is neither
// in the user's checkout nor pending delivery.
func (r Reader) ListUndeliveredBranches() ([]string, error) {
	return r.queryAll[string](`
		SELECT branch FROM (SELECT substr(name, length(?1) + 1) AS branch, state AS head FROM heads WHERE name >= ?1 AND name < ?1 || x'ff')
		WHERE head NOT IN (SELECT state FROM heads WHERE name IN (?2 || branch, ?3 || branch, ?4 || branch))
		UNION SELECT branch FROM displaced`, AcceptedHead(""), TipHead(""), FilesHead(""), PendingDeliveryHead(""))
}

// ErrHeadMoved means that another process moved a head first.
var ErrHeadMoved = errors.New("the head has moved")

// LoadHead returns the state at a head, or the zero State if there is no such head.
// For a branch's head, the state's Branch is that branch's current name.
func (r Reader) LoadHead(name HeadName) (State, error) {
	state, err := r.queryFirst[State](selectStates+`JOIN heads ON heads.state = states.id WHERE name = ?`, name)
	if kind, branch, _ := strings.Cut(string(name), "/"); kind != "attempt" && state.Branch != "" {
		state.Branch = branch
	}
	return state, err
}

// MoveHead moves a head if it is still at from, or creates it if from is "".
func (tx *Tx) MoveHead(name HeadName, from, to StateID) error {
	query := `UPDATE heads SET state = ?3 WHERE name = ?1 AND state = ?2`
	if from == "" {
		query = `INSERT OR IGNORE INTO heads (name, state) VALUES (?1, ?3)`
	}
	if isMoved, err := tx.changeRows(query, name, from, to); !isMoved {
		return fmt.Errorf("move %s: %w", name, cmp.Or(err, ErrHeadMoved))
	}
	return nil
}

// SetHead sets a head unconditionally, or deletes it if to is "". A lock must guard the head.
func (tx *Tx) SetHead(name HeadName, to StateID) error {
	if to == "" {
		return tx.exec(`DELETE FROM heads WHERE name = ?`, name)
	}
	return tx.exec(`INSERT OR REPLACE INTO heads (name, state) VALUES (?, ?)`, name, to)
}

// ListLineage returns the accepted states after since, up to and including head,
// oldest first. Its cost is proportional to their number.
func (r Reader) ListLineage(since StateID, head State) ([]State, error) {
	return r.ListRecentLineage(since, head, -1)
}

// ListRecentLineage returns the last limit states of ListLineage, or all if limit is negative.
func (r Reader) ListRecentLineage(since StateID, head State, limit int) ([]State, error) {
	return r.queryAll[State](`
		WITH RECURSIVE lineage(id) AS (
			SELECT ?2 WHERE ?2 NOT IN (?1, '') UNION ALL
			SELECT manifest ->> '$.parents[0].state' FROM lineage JOIN states USING (id)
			WHERE manifest ->> '$.parents[0].state' != ?1 LIMIT ?3
		) `+selectStates+`JOIN lineage USING (id) ORDER BY seq`, since, head.ID, limit)
}
