package view

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"hop/internal/branch"
	"hop/internal/git"
	"hop/internal/impact"
	"hop/internal/knowledge"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/ledger"
)

// maxLandedCount limits Context.Landed to the newest landings.
const maxLandedCount = 20

// Context is the project's facts for a branch, and the concurrent work that the
// briefing omits.
type Context struct {
	Branch   string           `json:"branch"`
	Accepted ledger.StateID   `json:"accepted"` // the branch's accepted head
	Briefing string           `json:"briefing"`
	Facts    []knowledge.Fact `json:"facts"`

	Current       *AttemptSummary    `json:"current"` // nil outside an attempt
	ProposedFacts []knowledge.Fact   `json:"proposed_facts"`
	OtherAttempts []AttemptSummary   `json:"attempts"`
	Claims        []impact.Claim     `json:"claims"`
	Collisions    []ledger.Collision `json:"collisions"` // in an attempt, only its own
	// Landed is what was accepted since the current attempt's base, oldest first.
	Landed        []LandingSummary `json:"landed"`
	HasMoreLanded bool             `json:"more_landed"` // Landed omits earlier landings
}

// AttemptSummary describes an attempt to the agents of other attempts.
type AttemptSummary struct {
	ID       ledger.AttemptID `json:"id"`
	Task     ledger.TaskID    `json:"task"`
	Agent    string           `json:"agent"`
	Branch   string           `json:"branch"`
	Status   ledger.Status    `json:"status"`
	Stale    bool             `json:"stale"`
	Base     ledger.StateID   `json:"base"`
	Head     ledger.StateID   `json:"head"`
	Title    redact.Text      `json:"title"`
	Progress redact.Text      `json:"progress"`
	Files    []string         `json:"files"`
}

// LandingSummary describes an accepted state.
type LandingSummary struct {
	State   ledger.StateID `json:"state"`
	Task    ledger.TaskID  `json:"task,omitempty"` // "" for the user's own commit or fact
	Commit  git.Hash       `json:"commit"`
	Summary redact.Text    `json:"summary"`
}

// ReadContext returns the context of the attempt current or, if that is the zero
// Attempt, of the branch alone.
func ReadContext(ctx context.Context, p *project.Project, branchName string, current ledger.Attempt) (c Context, err error) {
	c = Context{Branch: branchName, Claims: []impact.Claim{}, Landed: []LandingSummary{}}
	var report impact.Report
	var analysis errgroup.Group
	analysis.Go(func() (err error) {
		report, err = impact.Analyze(ctx, p)
		return err
	})
	head, err := branch.LoadAcceptedHead(ctx, p, branchName)
	if err == nil {
		c.Facts, err = knowledge.RefreshBriefing(ctx, p, head)
	}
	if err := cmp.Or(err, analysis.Wait()); err != nil {
		return c, err
	}
	c.Accepted, c.Briefing, c.Collisions = head.ID, knowledge.RenderBriefing(c.Facts), report.Collisions
	var others []impact.AttemptImpact
	for _, attempt := range report.Attempts {
		if c.Claims = append(c.Claims, attempt.Claims...); attempt.ID != current.ID {
			others = append(others, attempt)
		}
	}
	r := p.Ledger.Reader
	if c.OtherAttempts, err = readEach(r, others, readAttemptSummary); err != nil {
		return c, err
	}
	if c.ProposedFacts, err = knowledge.ListProposedFacts(r, current); err != nil || current.ID == "" {
		return c, err
	}
	currentImpact := report.FindAttempt(current.ID)
	currentImpact.Attempt = current // the report omits finished attempts
	summary, summaryErr := readAttemptSummary(r, currentImpact)
	c.Current, c.Collisions = &summary, report.ListCollisions(current.ID)
	lineage, lineageErr := r.ListRecentLineage(current.Anchor, head, maxLandedCount+1)
	if c.HasMoreLanded = len(lineage) > maxLandedCount; c.HasMoreLanded {
		lineage = lineage[1:]
	}
	c.Landed, err = readEach(r, lineage, readLandingSummary)
	return c, errors.Join(summaryErr, lineageErr, err)
}

func readAttemptSummary(r ledger.Reader, a impact.AttemptImpact) (AttemptSummary, error) {
	title, titleErr := r.LoadTitle(a.Task)
	progress, progressErr := impact.ReadProgress(r, a.ID)
	return AttemptSummary{
		ID: a.ID, Task: a.Task, Agent: a.Agent, Branch: a.Branch, Status: a.Status, Stale: a.Stale,
		Base: a.Anchor, Head: a.Head, Title: title, Progress: progress, Files: git.ListChangedPaths(a.Footprint.Changes()),
	}, errors.Join(titleErr, progressErr)
}

func readLandingSummary(r ledger.Reader, accepted ledger.State) (LandingSummary, error) {
	summary, err := r.LoadExcerpt(accepted.ID)
	return LandingSummary{State: accepted.ID, Task: accepted.Task, Commit: accepted.Commit, Summary: summary}, err
}
