package ledger

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"hop/internal/git"
	"hop/internal/redact"
)

// FactID identifies a fact across all its status changes.
type FactID string

// NewFactID generates an id for a new fact.
func NewFactID() FactID { return FactID(newID("K")) }

// Short returns the abbreviated id.
func (id FactID) Short() string { return shortenID(id) }

// FactType is the category of a fact.
type FactType string

// FactStatus is the stage of a fact's lifecycle.
type FactStatus string

// The statuses of a fact. Only an accepted fact is in effect.
const (
	FactProposed    FactStatus = "proposed"
	FactAccepted    FactStatus = "accepted"
	FactSuperseded  FactStatus = "superseded"
	FactInvalidated FactStatus = "invalidated"
	FactExpired     FactStatus = "expired"
)

// Fact is an assertion about the project, with a type and a source.
type Fact struct {
	ID         FactID      `json:"id"`
	Type       FactType    `json:"type"`
	Text       redact.Text `json:"text"`
	Locations  []Location  `json:"locations"`
	Confidence float64     `json:"confidence,omitzero"`
	Expires    time.Time   `json:"expires,omitzero"`
	Supersedes FactID      `json:"supersedes,omitempty"`
	Source     Provenance  `json:"source"`

	Status       FactStatus  `json:"status"`
	ValidFrom    StateID     `json:"valid_from,omitempty"`
	ValidUntil   StateID     `json:"valid_until,omitempty"`
	SupersededBy FactID      `json:"superseded_by,omitempty"`
	Reason       redact.Text `json:"reason,omitzero"` // why it was invalidated

	digest Digest
}

func (f *Fact) columns() []any { return []any{&f.digest, jsonText{f}} }

// Provenance records who stated a fact, and in which task, attempt and turn.
type Provenance struct {
	By       Decider   `json:"by"`
	Agent    string    `json:"agent,omitempty"`
	Task     TaskID    `json:"task,omitempty"`
	Attempt  AttemptID `json:"attempt,omitempty"`
	Prompt   StateID   `json:"prompt,omitempty"`
	Proposal StateID   `json:"proposal,omitempty"`
}

// Location is code that supports a fact: a directory, a file, or part of a file.
type Location struct {
	Path   string   `json:"path"`
	First  int      `json:"first_line,omitzero"`
	Last   int      `json:"last_line,omitzero"`
	Symbol string   `json:"symbol,omitempty"`
	Object git.Hash `json:"object"` // the object at Path when the fact was stated
}

// String formats the location in command-line syntax.
func (l Location) String() string {
	switch {
	case l.Symbol != "":
		return l.Path + ":" + l.Symbol
	case l.First == 0:
		return l.Path
	case l.First == l.Last:
		return fmt.Sprintf("%s:%d", l.Path, l.First)
	}
	return fmt.Sprintf("%s:%d-%d", l.Path, l.First, l.Last)
}

// knowledgeRoot is the value of Roots.Knowledge. Reading the accepted facts never
// reads the log, so its cost depends on their number and not on the project's age.
type knowledgeRoot struct {
	Facts []Digest `json:"facts"`
	Log   Digest   `json:"log"` // the newest Revision
}

// Revision is the changes that one accepted state made to the facts.
type Revision struct {
	State    StateID      `json:"state"`
	Changes  []FactChange `json:"changes"`
	Previous Digest       `json:"previous,omitempty"`
}

// FactChange is one fact's change of status. A new fact has no Before.
type FactChange struct {
	Before Fact `json:"before,omitzero"`
	After  Fact `json:"after"`
}

// ListFacts returns the accepted facts of a knowledge root, oldest first.
func (r Reader) ListFacts(root Digest) ([]Fact, error) {
	return r.queryAll[Fact](`
		SELECT fact.digest, fact.body FROM roots AS root CROSS JOIN json_each(root.body, '$.facts') AS entry CROSS JOIN roots AS fact
		WHERE root.digest = ? AND fact.digest = entry.value ORDER BY entry.key`, root)
}

// IterateRevisions yields the revisions that led to a knowledge root, newest first.
func (r Reader) IterateRevisions(root Digest) iter.Seq2[Revision, error] {
	return func(yield func(Revision, error) bool) {
		var knowledge knowledgeRoot
		if err := r.LoadRoot(root, &knowledge); err != nil {
			yield(Revision{}, err)
			return
		}
		for next := knowledge.Log; next != ""; {
			var revision Revision
			if err := r.LoadRoot(next, &revision); !yield(revision, err) || err != nil {
				return
			}
			next = revision.Previous
		}
	}
}

// ListFactChanges returns the changes that an accepted state itself made.
func (r Reader) ListFactChanges(accepted State) ([]FactChange, error) {
	for revision, err := range r.IterateRevisions(accepted.Roots.Knowledge) {
		if err != nil || revision.State == accepted.ID {
			return revision.Changes, err
		}
		break
	}
	return nil, nil
}

// AppendRevision applies the changes of accepted to root, and returns the new knowledge root.
func (tx *Tx) AppendRevision(root Digest, accepted StateID, changes []FactChange) (Digest, error) {
	if len(changes) == 0 {
		return root, nil
	}
	var knowledge knowledgeRoot
	if err := tx.LoadRoot(root, &knowledge); err != nil {
		return "", err
	}
	facts, err := tx.ListFacts(root)
	if err != nil {
		return "", err
	}
	for _, change := range changes {
		fact := change.After
		facts = slices.DeleteFunc(facts, func(f Fact) bool { return f.ID == fact.ID })
		if fact.Status != FactAccepted {
			continue
		}
		if fact.digest, err = tx.PutRoot(fact); err != nil {
			return "", err
		}
		facts = append(facts, fact)
	}
	knowledge.Facts = make([]Digest, len(facts))
	for i, fact := range facts {
		knowledge.Facts[i] = fact.digest
	}
	if knowledge.Log, err = tx.PutRoot(Revision{State: accepted, Changes: changes, Previous: knowledge.Log}); err != nil {
		return "", err
	}
	return tx.PutRoot(knowledge)
}

// HasKnowledge reports whether any branch has ever had a fact.
func (r Reader) HasKnowledge() (bool, error) {
	return r.queryFirst[bool](`
		SELECT true FROM heads CROSS JOIN states ON states.id = heads.state
		WHERE name >= ?1 AND name < ?1 || x'ff' AND manifest ->> '$.roots.knowledge' IS NOT NULL LIMIT 1`, AcceptedHead(""))
}
