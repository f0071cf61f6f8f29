package policy

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"hop/internal/usererr"
)

// Approval is a policy that the user approved. It holds the canonical text, not its digest, so
// that Describe can show changes.
type Approval struct {
	Exists bool   `json:"exists"` // false if the user approved running without a policy file
	Text   string `json:"policy"`
	Seq    int    `json:"seq,omitzero"` // orders a project's approvals; an inherited one keeps its number

	// Target is where the user approved it, and Commit is that target's tip at the time.
	Target string `json:"target,omitzero"`
	Commit string `json:"commit,omitzero"`
	// CommittedBlob is the hop.toml that the target had committed, or "". The approved file may have
	// been an uncommitted change to it.
	CommittedBlob string `json:"committed,omitzero"`
}

// NewApproval returns an approval of p.
func NewApproval(p *Policy) Approval { return Approval{Exists: p.Exists, Text: string(p.Canonical())} }

// IsZero reports whether a is no approval.
func (a Approval) IsZero() bool { return a == Approval{} }

// Policy returns the approved policy, or the defaults for the zero Approval.
func (a Approval) Policy() *Policy {
	p, err := Parse([]byte(a.Text))
	if err != nil { // LoadApprovals rejects such a text
		p = Default()
	}
	p.Exists = a.Exists
	return p
}

// DescribeMismatch returns why p needs approval, as a predicate of the file's name. It returns ""
// if p is the approved policy, or if there is no policy file and none was approved.
func (a Approval) DescribeMismatch(p *Policy) string {
	switch {
	case p.Exists && !a.Exists:
		return "is new and needs your approval"
	case !p.Exists && a.Exists:
		return "was removed, and continuing without it needs your approval"
	case a.Exists && a.Text != string(p.Canonical()) && a.Policy().Digest() != p.Digest():
		return "has changed and needs your approval again"
	}
	return ""
}

// Approvals is the user's approvals for one project. Its file is outside every repository, so an
// approval cannot arrive through a clone or a commit.
type Approvals struct {
	Latest Approval `json:",embed"` // all that version 0.1.0 stored

	Targets map[string]Approval `json:"targets,omitempty"` // the one in effect, by target
	// Untracked holds, by worktree id, the last approval of a hop.toml that was not committed.
	Untracked map[string]Approval `json:"untracked,omitempty"`
}

// LoadApprovals reads the approvals at path, which need not exist. The result is usable, and empty,
// after an error.
func LoadApprovals(path string) (*Approvals, error) {
	newEmpty := func() *Approvals { return &Approvals{Targets: map[string]Approval{}, Untracked: map[string]Approval{}} }
	approvals := newEmpty()
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return approvals, nil
	}
	if err != nil {
		return approvals, fmt.Errorf("read the approval of %s: %w", FileName, err)
	}
	if err = json.Unmarshal(data, approvals); err == nil {
		err = approvals.validate()
	}
	if err != nil {
		return newEmpty(), usererr.New(usererr.NeedsApproval, "the approval in %s is corrupt or was written by a newer version of Hop: %w", path, err).
			WithHint("delete that file, then run hop trust")
	}
	return approvals, nil
}

func (a *Approvals) validate() error {
	if a.Targets == nil || a.Untracked == nil {
		return errors.New("a list of approvals is null")
	}
	texts := map[string]bool{a.Latest.Text: true}
	for _, approvals := range []map[string]Approval{a.Targets, a.Untracked} {
		for _, approval := range approvals {
			texts[approval.Text] = true
		}
	}
	for text := range texts {
		if _, err := Parse([]byte(text)); err != nil {
			return err
		}
	}
	return nil
}

// Save atomically replaces the file at path.
func (a *Approvals) Save(path string) error {
	data, err := json.Marshal(a, jsontext.EscapeForHTML(true), jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err == nil {
		err = renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	}
	if err != nil {
		return fmt.Errorf("record the approval of %s: %w", FileName, err)
	}
	return nil
}

// RenameTargets moves approvals to the new names of their targets, which are keyed by old name.
func (a *Approvals) RenameTargets(newNames map[string]string) {
	before := maps.Clone(a.Targets)
	for oldName := range newNames {
		delete(a.Targets, oldName)
	}
	for oldName, newName := range newNames {
		if approval, exists := before[oldName]; exists {
			a.Targets[newName] = approval
		}
	}
	for id, approval := range a.Untracked {
		if newName, isRenamed := newNames[approval.Target]; isRenamed {
			approval.Target = newName
			a.Untracked[id] = approval
		}
	}
}
