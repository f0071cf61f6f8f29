package ledger

import (
	"time"

	"hop/internal/git"
	"hop/internal/redact"
)

// Kind is the type of a state.
type Kind string

// The kinds of state, each followed by the meaning of its text.
const (
	Accepted   Kind = "accepted"   // a revision of a branch; its subject
	Prompt     Kind = "prompt"     // an instruction, before any of its effects; the instruction
	Checkpoint Kind = "checkpoint" // a workspace's progress; the command that produced it
	Proposal   Kind = "proposal"   // an immutable result; its summary
	Failed     Kind = "failed"     // an attempt that did not succeed; the reason
	Cancelled  Kind = "cancelled"  // an attempt that was stopped; the reason
	Replay     Kind = "replay"     // work applied to another base
	Resolution Kind = "resolution" // work after its conflicts were resolved
	Revert     Kind = "revert"     // the reverse of an acceptance
	Restore    Kind = "restore"    // a return to an earlier state's files
)

var idPrefixes = map[Kind]string{
	Accepted: "A", Prompt: "P", Checkpoint: "C", Proposal: "R", Failed: "F", Cancelled: "X",
	Replay: "RP", Resolution: "RS", Revert: "RV", Restore: "RT",
}

// Role is the relation of a parent to its child.
type Role string

// The roles of parent edges.
const (
	RunParent       Role = "run_parent"       // the previous state in the same attempt
	CanonicalAnchor Role = "canonical_anchor" // the accepted head when a prompt was submitted
	CanonicalParent Role = "canonical_parent" // the previous accepted state
	ProposalParent  Role = "proposal_parent"  // the proposal that was accepted
	CausedBy        Role = "caused_by"        // the prompt that caused this state
	MergeBase       Role = "merge_base"       // the state that this one's changes are measured from
	Committed       Role = "committed"        // the accepted state that has the commits which a proposal's agent made on its branch
	Source          Role = "source"           // the state that was restored, reverted or replayed
)

// Digest is a SHA-256, in hexadecimal.
type Digest string

// Parent is an edge of the graph. Its digest makes the graph a Merkle graph.
type Parent struct {
	Role   Role    `json:"role"`
	State  StateID `json:"state"`
	Digest Digest  `json:"digest,omitempty"`
}

// Roots are the content addresses of everything that a state represents.
type Roots struct {
	Tree         git.Hash `json:"project_tree"`
	Knowledge    Digest   `json:"knowledge,omitempty"`
	Policy       Digest   `json:"policy,omitempty"`
	Conversation Digest   `json:"conversation,omitempty"`
	Context      Digest   `json:"execution_context,omitempty"`
	Evidence     Digest   `json:"evidence,omitempty"`
}

// Origin identifies who wrote a prompt.
type Origin string

// The origins of a prompt.
const (
	FromUser         Origin = "user"
	FromQueue        Origin = "queued"       // the user, while the agent was running
	FromAgent        Origin = "subagent"     // an agent, for its subagent
	FromNotification Origin = "notification" // the harness, when background work ended
	FromHop          Origin = "hop"          // Hop, reporting a conflict or a failed check
)

// IsUser reports whether the user wrote the prompt.
func (o Origin) IsUser() bool { return o == FromUser || o == FromQueue }

// Capture is the mechanism that recorded a prompt.
type Capture string

// The capture mechanisms.
const (
	ByHook     Capture = "hook"
	ByLaunch   Capture = "launch"
	ByTerminal Capture = "terminal"
	BySkill    Capture = "skill"
	ByGap      Capture = "gap" // only its effects were observed
)

// Delivery describes how a prompt was submitted.
type Delivery struct {
	Origin      Origin        `json:"origin"`
	Capture     Capture       `json:"capture"`
	Recipient   string        `json:"recipient,omitempty"`
	Hidden      bool          `json:"hidden,omitzero"` // the harness or terminal did not show the text
	Attachments []redact.Text `json:"attachments,omitempty"`
}

// ToolCall identifies the tool call that a checkpoint follows.
type ToolCall struct {
	Name string `json:"name"`
	ID   string `json:"id,omitempty"`
}

// Omission is a path whose content a state's tree lacks.
type Omission struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Outcome is the reason why a state ends a turn, an attempt or a lineage.
type Outcome string

// The outcomes that are shared between packages.
const (
	NoChanges   Outcome = "no_changes"   // a turn ended with nothing to propose
	Question    Outcome = "question"     // a turn ended with a question, which is the state's text
	Unfinished  Outcome = "unfinished"   // a turn ended with changes that were not declared done
	InvalidHead Outcome = "invalid_head" // a turn ended with files that are not the agent's change
	Interrupted Outcome = "interrupted"  // a turn was interrupted
	Adopted     Outcome = "adopted"      // the branch moved without Hop
	UserEdits   Outcome = "carried"      // the user's uncommitted edits, copied to the workspace
	Conflicted  Outcome = "conflicted"   // a replay left conflicts for the agent
	Noted       Outcome = "noted"        // the state records text and changes no file
)

// State is one immutable node of the graph. Its JSON is its manifest.
type State struct {
	ID        StateID   `json:"id"`
	Kind      Kind      `json:"kind"`
	Parents   []Parent  `json:"parents"`
	Roots     Roots     `json:"roots"`
	Commit    git.Hash  `json:"commit"` // contains the tree; on an accepted state, the branch's commit
	Branch    string    `json:"branch,omitempty"`
	Task      TaskID    `json:"task,omitempty"`
	Attempt   AttemptID `json:"attempt,omitempty"`
	CreatedAt time.Time `json:"created_at"`

	Delivery      *Delivery      `json:"delivery,omitzero"`
	Tool          *ToolCall      `json:"tool,omitzero"`
	Outcome       Outcome        `json:"outcome,omitempty"`
	Omitted       []Omission     `json:"omitted,omitempty"`
	SnapshotError redact.Text    `json:"snapshot_error,omitzero"` // why the snapshot failed; the tree is then the last known one
	TextDigest    Digest         `json:"text_digest,omitempty"`
	Redactions    map[string]int `json:"redactions,omitempty"`

	// IndexOnly selects the files that the change from the base untracks or, in an undo, tracks again.
	IndexOnly git.IndexOnlyPaths `json:"index_only,omitempty"`

	Seq    int64  `json:"-"` // its sequence number among all states
	Digest Digest `json:"-"`
}

// Parent returns the first parent with this role, or "".
func (s State) Parent(role Role) StateID {
	for _, parent := range s.Parents {
		if parent.Role == role {
			return parent.State
		}
	}
	return ""
}

// AsParent returns an edge to s.
func (s State) AsParent(role Role) Parent { return Parent{Role: role, State: s.ID, Digest: s.Digest} }
