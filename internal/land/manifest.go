package land

import (
	"context"
	"strings"

	"hop/internal/knowledge"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/ledger"
)

// Manifest is an agent's structured description of its work.
type Manifest struct {
	Summary     string // the commit's subject
	Description string // the commit's body
	// Statements, unless nil, replace those of an earlier manifest.
	Statements []knowledge.Statement
	Commands   []ledger.ReportedCommand
}

func (m Manifest) isEmpty() bool {
	return m.formatMessage() == "" && m.Statements == nil && m.Commands == nil
}

func (m Manifest) formatMessage() string {
	return strings.TrimSpace(m.Summary + "\n\n" + m.Description)
}

// proposeFacts adds the manifest's statements, about the files of head, to attempt's work.
func (m Manifest) proposeFacts(ctx context.Context, p *project.Project, attempt ledger.Attempt, head ledger.State) error {
	if m.Statements == nil {
		return nil
	}
	paths := knowledge.PathContext{Tree: head.Roots.Tree, RootDirectory: p.Root.Dir}
	if attempt.Session != "" {
		session, err := p.Ledger.LoadSession(attempt.Session)
		if err != nil {
			return err
		}
		paths.RootDirectory = session.Workspace
	}
	return knowledge.ProposeManifest(ctx, p, attempt, paths, m.Statements)
}

// RecordManifest records a manifest about unfinished work, as a checkpoint after
// head. Its facts wait for attempt's proposal.
func RecordManifest(ctx context.Context, p *project.Project, attempt ledger.Attempt, head ledger.State, manifest Manifest) (checkpoint ledger.State, err error) {
	if err := manifest.proposeFacts(ctx, p, attempt, head); err != nil {
		return checkpoint, err
	}
	err = p.Ledger.Write(ctx, func(tx *ledger.Tx) (err error) {
		if attempt, err = tx.LoadAttempt(attempt.ID); err != nil {
			return err
		}
		checkpoint = ledger.State{
			Kind: ledger.Checkpoint, Outcome: ledger.Noted, Omitted: head.Omitted,
			Parents: []ledger.Parent{{Role: ledger.CausedBy, State: attempt.Prompt}},
		}
		if len(manifest.Commands) > 0 {
			if checkpoint.Roots.Evidence, err = tx.PutRoot(map[string]any{"reported_commands": manifest.Commands}); err != nil {
				return err
			}
		}
		checkpoint, err = tx.ExtendAttempt(attempt, checkpoint, redact.String(manifest.formatMessage()))
		return err
	})
	return checkpoint, err
}
