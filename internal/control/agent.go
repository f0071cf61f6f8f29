package control

import (
	"context"
	"io"
	"strings"

	"hop/capture"
	"hop/internal/impact"
	"hop/internal/land"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise"
)

// BeginResult is a recorded prompt with the project briefing for its agent.
type BeginResult struct {
	supervise.PromptReceipt
	Briefing string `json:"briefing"`
}

// BeginWithBriefing is Begin, and also loads the briefing. The prompt is recorded by then,
// so a failure to load it only goes to notify.
func BeginWithBriefing(ctx context.Context, p *project.Project, request capture.BeginRequest, text string, setupOutput io.Writer, notify func(string)) (result BeginResult, err error) {
	if result.PromptReceipt, err = Begin(ctx, p, request, text, setupOutput); err != nil {
		return BeginResult{}, err
	}
	attempt, err := p.Ledger.LoadAttempt(result.Attempt)
	if err == nil {
		result.Briefing, err = supervise.LoadProjectBriefing(ctx, p, attempt.Branch)
	}
	if err != nil {
		notify(usererr.Describe(err))
	}
	return result, nil
}

// BuildAttemptEnv returns the current environment variables of attempt's agent.
func BuildAttemptEnv(p *project.Project, attempt ledger.Attempt, hopPath string) (map[string]string, error) {
	r, err := capture.OpenAttempt(p, attempt)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	variables := map[string]string{}
	for _, entry := range supervise.BuildAgentEnv(nil, r.Sandbox, attempt, hopPath) {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables, nil
}

// RecordCheckpoint records attempt's workspace and, unless it is nil, manifest as a note.
func RecordCheckpoint(ctx context.Context, p *project.Project, attempt ledger.Attempt, manifest *land.Manifest) (ledger.State, error) {
	_, state, err := capture.RecordCurrentState(ctx, p, ledger.Ref{Attempt: attempt.ID})
	if err != nil || manifest == nil {
		return state, err
	}
	return land.RecordManifest(ctx, p, attempt, state, *manifest)
}

// TakeCollisionWarning returns the warning that attempt's agent has not received yet. It
// counts as delivered only if attempt is the current attempt of session.
func TakeCollisionWarning(ctx context.Context, p *project.Project, attempt ledger.AttemptID, session ledger.SessionID) (warning string, err error) {
	current, _ := p.Ledger.LoadCurrentAttempt(session) // there is none outside a workspace
	analyzer := impact.NewAnalyzer(p)
	defer analyzer.Close()
	err = analyzer.WarnAgent(ctx, impact.WarningRecipient{Attempt: attempt, SendWarning: func(text string) bool {
		warning = text
		return current.ID == attempt
	}})
	return warning, err
}
