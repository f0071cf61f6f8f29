package ledger

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/v2"
	"fmt"
	"slices"

	"hop/internal/redact"
)

func computeDigest(parts ...[]byte) Digest {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(part)
	}
	return Digest(hex.EncodeToString(hash.Sum(nil)))
}

// AppendState adds s and its text to the graph, and returns s with all fields set.
// Parents with no State are dropped. The tree, the commit and every root except
// the evidence default to those of the first parent. No head moves.
func (tx *Tx) AppendState(s State, text redact.Text) (State, error) {
	if s.ID == "" {
		s.ID = NewStateID(s.Kind)
	}
	s.CreatedAt, s.Redactions = tx.now, text.CountMarkers()
	err := tx.linkParents(&s)
	if err != nil {
		return State{}, fmt.Errorf("append %s: %w", s.ID, err)
	}
	form, textAttempt := formClear, s.Attempt
	if s.Kind == Accepted || s.Kind == Proposal || s.Kind == Replay { // the text is a commit's subject
		form, textAttempt = formPublic, ""
	}
	if s.TextDigest, err = tx.insertText(string(s.ID), textAttempt, form, text); err != nil {
		return State{}, err
	}
	if s.Kind == Prompt {
		if s.Roots.Conversation, err = tx.PutRoot(conversationNode{s.Roots.Conversation, s.ID, s.TextDigest}); err != nil {
			return State{}, err
		}
	}
	manifest, err := json.Marshal(s, jsonOptions)
	if err != nil {
		return State{}, err
	}
	s.Digest = computeDigest(manifest)
	s.Seq, err = tx.queryFirst[int64](`INSERT INTO states (id, kind, task, attempt, digest, manifest) VALUES (?, ?, ?, ?, ?, ?) RETURNING seq`,
		s.ID, s.Kind, s.Task, s.Attempt, s.Digest, string(manifest))
	return s, err
}

// conversationNode is a conversation root: the head of a linked list of prompts, newest first.
type conversationNode struct {
	Previous Digest  `json:"previous,omitempty"`
	Prompt   StateID `json:"prompt"`
	Text     Digest  `json:"text,omitempty"`
}

// linkParents stores the edges of s, and sets their digests and the inherited roots.
func (tx *Tx) linkParents(s *State) error {
	s.Parents = slices.DeleteFunc(append([]Parent{}, s.Parents...), func(p Parent) bool { return p.State == "" })
	for i, edge := range s.Parents {
		if i == 0 || edge.Digest == "" {
			parent, err := tx.LoadState(edge.State)
			if err != nil {
				return err
			}
			s.Parents[i].Digest = parent.Digest
			if i == 0 {
				s.inheritRoots(parent)
			}
		}
		if err := tx.exec(`INSERT INTO parents (parent, role, state) VALUES (?, ?, ?)`, edge.State, edge.Role, s.ID); err != nil {
			return err
		}
	}
	return nil
}

func (s *State) inheritRoots(parent State) {
	s.Commit = cmp.Or(s.Commit, parent.Commit)
	// An accepted state is the base of the states that follow it, except for its own replay.
	if s.Roots.Tree == "" && (parent.Kind != Accepted || s.Kind == Replay) {
		s.IndexOnly = parent.IndexOnly
	}
	s.Roots.Tree = cmp.Or(s.Roots.Tree, parent.Roots.Tree)
	s.Roots.Knowledge = cmp.Or(s.Roots.Knowledge, parent.Roots.Knowledge)
	s.Roots.Policy = cmp.Or(s.Roots.Policy, parent.Roots.Policy)
	s.Roots.Conversation = cmp.Or(s.Roots.Conversation, parent.Roots.Conversation)
	s.Roots.Context = cmp.Or(s.Roots.Context, parent.Roots.Context)
}

// ExtendAttempt appends s as a child of attempt's head, and moves the head to it.
func (tx *Tx) ExtendAttempt(attempt Attempt, s State, text redact.Text) (State, error) {
	s.Task, s.Attempt, s.Roots.Context = attempt.Task, attempt.ID, attempt.Context
	s.Parents = append([]Parent{{Role: RunParent, State: attempt.Head}}, s.Parents...)
	s, err := tx.AppendState(s, text)
	if err != nil {
		return State{}, err
	}
	return s, tx.MoveAttempt(attempt.ID, attempt.Head, s.ID)
}

// PutRoot stores value as content-addressed JSON and returns its digest. Free
// text in it must be redact.Text.
func (tx *Tx) PutRoot(value any) (Digest, error) {
	body, err := json.Marshal(value, jsonOptions)
	if err != nil {
		return "", err
	}
	digest := computeDigest(body)
	return digest, tx.exec(`INSERT OR IGNORE INTO roots (digest, body) VALUES (?, ?)`, digest, string(body))
}

// LoadRoot decodes the root with digest into value. An empty digest leaves value unchanged.
func (r Reader) LoadRoot(digest Digest, value any) error {
	if digest == "" {
		return nil
	}
	body, err := r.queryByID[[]byte]("root", digest, `SELECT body FROM roots WHERE digest = ?`)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, value, jsonOptions)
}

const (
	selectStates       = `SELECT states.seq, states.digest, states.manifest FROM states `
	selectStatesOfKind = selectStates + `INDEXED BY states_by_attempt WHERE attempt = ? AND kind = ? `
)

func (s *State) columns() []any { return []any{&s.Seq, &s.Digest, jsonText{s}} }

// LoadState returns one state.
func (r Reader) LoadState(id StateID) (State, error) {
	return r.queryByID[State]("state", id, selectStates+`WHERE id = ?`)
}

// CountStates returns the number of states. None is ever deleted, so that is
// also the highest Seq.
func (r Reader) CountStates() (int64, error) {
	return r.queryFirst[int64](`SELECT coalesce(max(seq), 0) FROM states`)
}

// ListStatesAfter returns the states whose Seq exceeds seq, oldest first.
func (r Reader) ListStatesAfter(seq int64) ([]State, error) {
	return r.queryAll[State](selectStates+`WHERE seq > ? ORDER BY seq`, seq)
}

// ListStates returns an attempt's states, oldest first.
func (r Reader) ListStates(attempt AttemptID) ([]State, error) {
	return r.queryAll[State](selectStates+`WHERE attempt = ? ORDER BY seq`, attempt)
}

// ListStatesOfKind returns an attempt's states of one kind, oldest first.
func (r Reader) ListStatesOfKind(attempt AttemptID, kind Kind) ([]State, error) {
	return r.queryAll[State](selectStatesOfKind+`ORDER BY seq`, attempt, kind)
}

// FindLatestState returns an attempt's newest state of one kind, or the zero State.
func (r Reader) FindLatestState(attempt AttemptID, kind Kind) (State, error) {
	return r.queryFirst[State](selectStatesOfKind+`ORDER BY seq DESC LIMIT 1`, attempt, kind)
}

// ListChildren returns the states that have parent in this role, oldest first.
func (r Reader) ListChildren(parent StateID, role Role) ([]State, error) {
	return r.queryAll[State](selectStates+`JOIN parents ON parents.state = states.id WHERE parent = ? AND role = ? ORDER BY seq`, parent, role)
}

// ListTurnBoundaries returns an attempt's prompts, proposals and interruptions, oldest first.
func (r Reader) ListTurnBoundaries(attempt AttemptID) ([]State, error) {
	return r.queryAll[State](selectStates+`WHERE attempt = ? AND (kind IN (?, ?, ?, ?) OR manifest ->> 'outcome' = ?) ORDER BY seq`,
		attempt, Prompt, Proposal, Failed, Cancelled, Interrupted)
}

// LoadQuestion returns the question that ended an attempt's newest turn, or the zero Text.
func (r Reader) LoadQuestion(attempt Attempt) (redact.Text, error) {
	if attempt.Status != StatusWaiting && attempt.Status != StatusNeedsReview || attempt.Fields.Activity.Value.IsInTurn() {
		return redact.Text{}, nil
	}
	asked, err := r.queryFirst[State](selectStatesOfKind+`AND seq > (SELECT seq FROM states WHERE id = ?)
		AND manifest ->> 'outcome' = ? ORDER BY seq DESC LIMIT 1`, attempt.ID, Checkpoint, attempt.Prompt, Question)
	if err != nil || asked.ID == "" {
		return redact.Text{}, err
	}
	return r.LoadText(asked.ID)
}
