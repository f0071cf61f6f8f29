package view

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"hop/internal/git"
	"hop/internal/redact"
	"hop/ledger"
)

// Inspection is everything that the ledger records about one state.
type Inspection struct {
	Node
	Digest    ledger.Digest    `json:"digest"`
	Manifest  ledger.State     `json:"manifest"`
	Text      redact.Text      `json:"text"`             // its meaning depends on Kind
	Command   redact.Text      `json:"command,omitzero"` // a checkpoint's
	Summary   redact.Text      `json:"summary,omitzero"` // a proposal's or an accepted state's
	Files     []git.Change     `json:"files"`
	Findings  *ledger.Findings `json:"findings,omitzero"`
	Decisions []Decision       `json:"decisions"`
	Evidence  []CheckRun       `json:"evidence"`
}

// Decision is a recorded decision on a proposal.
type Decision struct {
	ledger.Decision
	Proposal ledger.StateID `json:"proposal"`
	At       time.Time      `json:"at"`
}

// CheckRun is a check's evidence, evaluated against one state's tree.
type CheckRun struct {
	ledger.Evidence
	Passed bool        `json:"passed"`
	Stale  bool        `json:"stale"` // it ran on a different tree
	Output redact.Text `json:"output,omitzero"`
}

// newCheckRuns evaluates evidence against tree, and returns it oldest first without duplicates.
func newCheckRuns(tree git.Hash, evidence []ledger.Evidence) []CheckRun {
	runs := []CheckRun{}
	for _, e := range evidence {
		if !slices.ContainsFunc(runs, func(run CheckRun) bool { return run.ID == e.ID }) {
			runs = append(runs, CheckRun{Evidence: e, Passed: e.Passed(), Stale: e.Tree != tree})
		}
	}
	slices.SortStableFunc(runs, func(a, b CheckRun) int { return a.StartedAt.Compare(b.StartedAt) })
	return runs
}

// InspectState reads everything that the ledger records about state. It does not run Git.
func InspectState(r ledger.Reader, state ledger.State) (Inspection, error) {
	node, nodeErr := readNode(r, state)
	text, textErr := r.LoadText(state.ID)
	decisions, decisionsErr := listDecisions(r, state)
	inspection := Inspection{Node: node, Digest: state.Digest, Manifest: state, Text: text, Decisions: decisions}
	switch state.Kind {
	case ledger.Prompt:
		inspection.Prompt = new(text.String())
	case ledger.Checkpoint:
		inspection.Command = text
	case ledger.Proposal, ledger.Accepted:
		inspection.Summary = text
	}
	err := errors.Join(nodeErr, textErr, decisionsErr, inspection.readFiles(r), inspection.readEvidence(r))
	return inspection, err
}

// listDecisions returns the decisions on a proposal, or on the proposal of an
// accepted state, oldest first.
func listDecisions(r ledger.Reader, state ledger.State) ([]Decision, error) {
	events, err := r.ListStateEvents[ledger.Decision](state.Attempt, ledger.Decided, cmp.Or(state.Parent(ledger.ProposalParent), state.ID))
	decisions := make([]Decision, len(events))
	for i, event := range events {
		decisions[i] = Decision{event.Data, event.State, event.At}
	}
	return decisions, err
}

func (in *Inspection) readFiles(r ledger.Reader) error {
	if in.Manifest.Roots.Evidence != "" {
		findings, err := r.LoadFindings(in.Manifest)
		in.Findings, in.Files = &findings, findings.Changes
		return err
	}
	events, err := r.ListStateEvents[[]git.Change](in.Attempt, ledger.FilesChanged, in.ID)
	in.Files = []git.Change{}
	for _, event := range events {
		in.Files = append(in.Files, event.Data...)
	}
	return err
}

// readEvidence reads the runs on the state's tree and those in its findings and
// decisions. For a proposal, it also reads the attempt's earlier runs.
func (in *Inspection) readEvidence(r ledger.Reader) error {
	evidence, err := r.ListAttemptEvidence(in.Attempt)
	evidence = slices.DeleteFunc(evidence, func(e ledger.Evidence) bool {
		return e.Tree != in.Tree && (in.Kind != ledger.Proposal || e.StartedAt.After(in.CreatedAt))
	})
	if in.Findings != nil {
		evidence = append(evidence, in.Findings.Evidence...)
	}
	for _, decision := range in.Decisions {
		evidence = append(evidence, decision.Evidence...)
	}
	in.Evidence = newCheckRuns(in.Tree, evidence)
	for i := 0; err == nil && i < len(in.Evidence); i++ {
		in.Evidence[i].Output, err = r.LoadCheckOutput(in.Evidence[i].ID)
	}
	return err
}
