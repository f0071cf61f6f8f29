package ledger

import (
	"errors"
	"time"

	"hop/internal/redact"
)

// The events of concurrent attempts.
const (
	ClaimAdded    EventKind = "claim.added"    // has a Claim
	ClaimReleased EventKind = "claim.released" // has a Claim
	// CollisionFound has a Collision as first detected. There is one event per
	// kind and pair of sides, and its attempt is Attempts[0].
	CollisionFound EventKind = "collision.found"
	// AgentWarned has a []string: the keys of the warnings that an agent was sent.
	AgentWarned EventKind = "collision.told"
	// ProgressReported has an agent's progress summary as its text.
	ProgressReported EventKind = "attempt.progress"
)

// ClaimMode is the access that an attempt intends to a resource.
type ClaimMode string

// The modes of a claim.
const (
	ClaimRead  ClaimMode = "read"
	ClaimWrite ClaimMode = "write"
)

// Claim is an attempt's lease on a resource.
type Claim struct {
	Attempt   AttemptID   `json:"attempt"`
	Selector  redact.Text `json:"selector"`
	Mode      ClaimMode   `json:"mode"`
	ExpiresAt time.Time   `json:"expires_at"`
}

// CollisionKind is the way in which two sets of changes overlap.
type CollisionKind string

// The kinds of collision.
const (
	ClaimCollision      CollisionKind = "claim"      // a claim overlaps a claim or an edit
	FileCollision       CollisionKind = "file"       // the same file, which still merges
	TextualCollision    CollisionKind = "textual"    // a test merge conflicts
	StructuralCollision CollisionKind = "structural" // the same symbol, dependency, migration number or generated file
	BehavioralCollision CollisionKind = "behavioral" // one side breaks something that the other's added lines use
)

// Collision is all overlaps of one kind between two sides.
type Collision struct {
	Kind CollisionKind `json:"kind"`
	// Attempts has two ids, the older first, or one that collides with Accepted.
	Attempts []AttemptID `json:"attempts"`
	Accepted StateID     `json:"accepted,omitempty"`
	Paths    []string    `json:"paths"`
	Subjects []Subject   `json:"subjects"`
}

// Subject is one resource that a collision involves.
type Subject struct {
	Name string `json:"name"`           // a path, or a selector such as symbol:Login
	Path string `json:"path,omitempty"` // its file, if Name is not a path
	// In a behavioral collision, By is the side that changed the resource ("" for
	// accepted work), Change describes how, and UsedIn is where the other side uses it.
	// In a claim collision, By claims it, and Change is set if the other edits it.
	By     AttemptID `json:"by,omitempty"`
	Change string    `json:"change,omitempty"`
	UsedIn string    `json:"used_in,omitempty"`
}

// PutClaim adds a claim, or renews the attempt's claim on the same selector.
func (tx *Tx) PutClaim(c Claim) error {
	return errors.Join(tx.RecordEvent(ClaimAdded, c.Attempt, "", c),
		tx.exec(`INSERT OR REPLACE INTO claims (attempt, selector, mode, expires) VALUES (?, ?, ?, ?)`,
			c.Attempt, c.Selector.String(), c.Mode, c.ExpiresAt.UnixNano()))
}

// DeleteClaim releases a claim before it expires.
func (tx *Tx) DeleteClaim(c Claim) error {
	return errors.Join(tx.RecordEvent(ClaimReleased, c.Attempt, "", c),
		tx.exec(`DELETE FROM claims WHERE attempt = ? AND selector = ?`, c.Attempt, c.Selector.String()))
}

// ListClaims returns the claims that have not expired at now.
func (r Reader) ListClaims(now time.Time) ([]Claim, error) {
	const query = `SELECT attempt, selector, mode, expires FROM claims WHERE expires > ? ORDER BY attempt, selector`
	claims, claim, selector := []Claim{}, Claim{}, ""
	err := r.scanRows(query, []any{now.UnixNano()}, []any{&claim.Attempt, &selector, &claim.Mode, unixNanoTime{&claim.ExpiresAt}}, func() error {
		claim.Selector = redact.WrapStored(selector)
		claims = append(claims, claim)
		return nil
	})
	return claims, err
}

// PutMemo caches value until attempt finishes or caches another value for topic.
func (tx *Tx) PutMemo(attempt AttemptID, topic, key string, value []byte) error {
	if a, err := tx.LoadAttempt(attempt); err != nil || a.Status.IsFinished() {
		return err
	}
	return tx.exec(`INSERT OR REPLACE INTO memos (attempt, topic, key, value) VALUES (?, ?, ?, ?)`, attempt, topic, key, string(value))
}

// FindMemo returns the value that any attempt cached under key, or nil.
func (r Reader) FindMemo(key string) ([]byte, error) {
	return r.queryFirst[[]byte](`SELECT value FROM memos WHERE key = ?`, key)
}

// FindLastMemo returns an attempt's cached value for topic, under any key, or nil.
func (r Reader) FindLastMemo(attempt AttemptID, topic string) ([]byte, error) {
	return r.queryFirst[[]byte](`SELECT value FROM memos WHERE attempt = ? AND topic = ?`, attempt, topic)
}

// deleteClaimsAndMemos deletes the rows that only an unfinished attempt has.
func (tx *Tx) deleteClaimsAndMemos(id AttemptID) error {
	return errors.Join(tx.exec(`DELETE FROM claims WHERE attempt = ?`, id), tx.exec(`DELETE FROM memos WHERE attempt = ?`, id))
}
