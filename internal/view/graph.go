// Package view runs the read-only queries behind the commands that show history,
// live attempts and the origin of code. It records no state and no event.
//
// Each query returns one value, which a command prints as text or as JSON. Its
// slices are never nil.
package view

import (
	"errors"
	"strings"
	"time"

	"hop/internal/git"
	"hop/internal/redact"
	"hop/ledger"
)

// The limits of ReadRecentGraph.
const (
	maxRecentAttempts = 10
	maxRecentStates   = 400
)

// readEach returns a non-nil slice with the result of read for each input, or the first error.
func readEach[In, Out any](r ledger.Reader, inputs []In, read func(ledger.Reader, In) (Out, error)) (results []Out, err error) {
	results = make([]Out, len(inputs))
	for i, input := range inputs {
		if results[i], err = read(r, input); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// Node is a state, with the fields that describe it in one line.
type Node struct {
	ID        ledger.StateID   `json:"id"`
	Kind      ledger.Kind      `json:"kind"`
	Tree      git.Hash         `json:"tree"`
	Commit    git.Hash         `json:"commit"`
	Branch    string           `json:"branch,omitempty"`
	Task      ledger.TaskID    `json:"task"`
	Attempt   ledger.AttemptID `json:"attempt"`
	CreatedAt time.Time        `json:"created_at"`
	Parents   []ledger.Parent  `json:"parents"` // without digests
	Outcome   ledger.Outcome   `json:"outcome,omitempty"`
	Tool      *ledger.ToolCall `json:"tool,omitzero"`
	Title     string           `json:"title"`           // the excerpt of its text, on one line
	Prompt    *string          `json:"prompt,omitzero"` // a prompt's full text, after readPrompt; printed even if empty
	*ledger.Delivery
}

// Parent returns the first parent with this role, or "".
func (n Node) Parent(role ledger.Role) ledger.StateID {
	return ledger.State{Parents: n.Parents}.Parent(role)
}

// newNode returns the node of s without its Title.
func newNode(s ledger.State) Node {
	node := Node{
		ID: s.ID, Kind: s.Kind, Tree: s.Roots.Tree, Commit: s.Commit, Branch: s.Branch, Task: s.Task, Attempt: s.Attempt,
		CreatedAt: s.CreatedAt, Parents: make([]ledger.Parent, len(s.Parents)), Outcome: s.Outcome, Tool: s.Tool, Delivery: s.Delivery,
	}
	for i, parent := range s.Parents {
		node.Parents[i] = ledger.Parent{Role: parent.Role, State: parent.State}
	}
	return node
}

func readNode(r ledger.Reader, s ledger.State) (Node, error) {
	node := newNode(s)
	if s.TextDigest == "" {
		return node, nil
	}
	excerpt, err := r.LoadExcerpt(s.ID)
	node.Title = redact.SanitizeLine(excerpt.String(), 0)
	return node, err
}

// readPrompt sets the Prompt of a prompt's node, which can be megabytes long.
func (n *Node) readPrompt(r ledger.Reader) error {
	if n.Kind != ledger.Prompt {
		return nil
	}
	text, err := r.LoadText(n.ID)
	n.Prompt = new(text.String())
	return err
}

// readPromptNode returns the node of a prompt with its full text, which it loads only once.
func readPromptNode(r ledger.Reader, id ledger.StateID) (Node, error) {
	prompt, stateErr := r.LoadState(id)
	text, textErr := r.LoadText(id)
	node, excerpt := newNode(prompt), text.String()[:min(len(text.String()), ledger.ExcerptLength)]
	node.Prompt, node.Title = new(text.String()), redact.SanitizeLine(strings.ToValidUTF8(excerpt, ""), 0)
	return node, errors.Join(stateErr, textErr)
}

// Graph is the state graph or a subgraph of it.
type Graph struct {
	States       []Node `json:"states"`  // oldest first
	OmittedCount int64  `json:"omitted"` // earlier states that ReadRecentGraph left out
}

// ReadFullGraph returns every state.
func ReadFullGraph(r ledger.Reader) (Graph, error) { return readGraphAfter(r, 0) }

// ReadRecentGraph returns the states since the newest few attempts began. Its
// cost does not depend on the size of the ledger.
func ReadRecentGraph(r ledger.Reader) (Graph, error) {
	stateCount, countErr := r.CountStates()
	seq, seqErr := r.FindSeqBeforeRecentAttempts(maxRecentAttempts)
	if err := errors.Join(countErr, seqErr); err != nil {
		return Graph{}, err
	}
	return readGraphAfter(r, max(seq, stateCount-maxRecentStates))
}

func readGraphAfter(r ledger.Reader, seq int64) (Graph, error) {
	states, listErr := r.ListStatesAfter(seq)
	nodes, err := readEach(r, states, readNode)
	return Graph{States: nodes, OmittedCount: seq}, errors.Join(listErr, err)
}

// ReadSubgraph returns the states of the attempts that ref refers to, and their first parents.
func ReadSubgraph(r ledger.Reader, ref ledger.Ref) (Graph, error) {
	attempts, err := resolveAttempts(r, ref)
	if err != nil {
		return Graph{}, err
	}
	states, listErr := r.ListSubgraphStates(attempts)
	nodes, err := readEach(r, states, readNode)
	return Graph{States: nodes}, errors.Join(listErr, err)
}

// resolveAttempts returns all attempts of a task, or the one attempt of any other ref.
func resolveAttempts(r ledger.Reader, ref ledger.Ref) ([]ledger.Attempt, error) {
	if ref.Task != "" {
		return r.ListTaskAttempts(ref.Task)
	}
	attempt, err := r.ResolveAttempt(ref)
	return []ledger.Attempt{attempt}, err
}

// ReadPrompts loads the full text of each prompt.
func (g Graph) ReadPrompts(r ledger.Reader) error {
	for i := range g.States {
		if err := g.States[i].readPrompt(r); err != nil {
			return err
		}
	}
	return nil
}
