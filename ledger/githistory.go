package ledger

import (
	"hop/internal/git"
	"hop/internal/redact"
)

// GitHistory is what an agent did with Git that its files do not show.
type GitHistory struct {
	Head    git.Hash   `json:"head,omitempty"`    // of the workspace, if it reaches any of the commits below
	Commits []git.Hash `json:"commits,omitempty"` // the agent's own, oldest first; their messages land
	// Ancestors must be ancestors of the landed commit: the tips of the branches that
	// the agent merged, and the commits that it tagged or pushed.
	Ancestors []git.Hash `json:"ancestors,omitempty"`
	// FirstParent is the one of Ancestors that the work continues from, if any.
	FirstParent git.Hash      `json:"first_parent,omitempty"`
	Pulled      []git.Hash    `json:"pulled,omitempty"`     // those of Ancestors that the target's upstream had
	Objections  []redact.Text `json:"objections,omitempty"` // why it needs the user's approval

	// InvalidHead is where HEAD was, if the workspace was reclaimed when its files were
	// not the agent's change.
	InvalidHead git.Hash `json:"invalid_head,omitempty"`
}

// GitHistorySaved is the event that holds the GitHistory which an attempt's workspace no
// longer shows, because Hop has reset its HEAD or reclaimed it.
const GitHistorySaved EventKind = "attempt.git_history"

// LoadGitHistory returns the GitHistory that was last saved for an attempt.
func (r Reader) LoadGitHistory(id AttemptID) (GitHistory, error) {
	event, err := r.FindLatestEvent[GitHistory](id, GitHistorySaved)
	return event.Data, err
}

// SaveGitHistory replaces an attempt's saved GitHistory.
func (tx *Tx) SaveGitHistory(id AttemptID, history GitHistory) error {
	return tx.RecordEvent(GitHistorySaved, id, "", history)
}
