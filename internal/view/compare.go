package view

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"hop/internal/git"
	"hop/internal/impact"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/ledger"
)

// Comparison is the results of a task's attempts.
type Comparison struct {
	Task     ledger.TaskID `json:"task"`
	Title    redact.Text   `json:"title"`
	Attempts []Candidate   `json:"attempts"` // oldest first
	Paths    []string      `json:"paths"`    // changed by any attempt
}

// Candidate is one attempt's result, as it was last recorded.
type Candidate struct {
	ID          ledger.AttemptID `json:"id"`
	Agent       string           `json:"agent"`
	Status      ledger.Status    `json:"status"`
	State       ledger.StateID   `json:"state"`
	Tree        git.Hash         `json:"tree"`
	Summary     redact.Text      `json:"summary"`
	PromptCount int              `json:"prompts"`
	Seconds     float64          `json:"seconds"` // the sum of the times from each prompt to its last effect

	Files        []CandidateFile `json:"files"`
	AddedLines   int             `json:"lines_added"`
	RemovedLines int             `json:"lines_removed"`
	// Evidence has the newest run of each check on Tree.
	Evidence []ledger.Evidence `json:"evidence"`

	Stale          bool               `json:"stale"`
	Collisions     []ledger.Collision `json:"collisions"`
	ProtectedPaths []string           `json:"protected"` // changed paths that need the user's approval
	Risk           ledger.Risk        `json:"risk"`      // set if Tree was proposed
}

// CandidateFile is one attempt's change to a file.
type CandidateFile struct {
	git.Change
	AddedLines   int      `json:"lines_added"`
	RemovedLines int      `json:"lines_removed"`
	Blob         git.Hash `json:"blob"` // equal for attempts that produced the same content
}

// CompareAttempts compares the attempts at task.
func CompareAttempts(ctx context.Context, p *project.Project, task ledger.TaskID) (Comparison, error) {
	attempts, attemptsErr := p.Ledger.ListTaskAttempts(task)
	title, titleErr := p.Ledger.LoadTitle(task)
	if attemptsErr != nil {
		return Comparison{}, attemptsErr
	}
	approvedPolicy, policyErr := p.LoadTargetPolicy(attempts[0].Branch)
	report, reportErr := impact.Analyze(ctx, p)
	if err := cmp.Or(titleErr, policyErr, reportErr); err != nil {
		return Comparison{}, err
	}
	c := Comparison{Task: task, Title: title, Paths: []string{}}
	for _, attempt := range attempts {
		candidate, err := readCandidate(ctx, p, attempt)
		if err != nil {
			return c, err
		}
		candidate.Stale, candidate.Collisions = report.FindAttempt(attempt.ID).Stale, report.ListCollisions(attempt.ID)
		for _, file := range candidate.Files {
			c.Paths = append(c.Paths, file.Path)
			candidate.ProtectedPaths = append(candidate.ProtectedPaths, approvedPolicy.FilterProtectedPaths(git.ListChangedPaths([]git.Change{file.Change}))...)
		}
		c.Attempts = append(c.Attempts, candidate)
	}
	slices.Sort(c.Paths)
	c.Paths = slices.Compact(c.Paths)
	return c, nil
}

func readCandidate(ctx context.Context, p *project.Project, attempt ledger.Attempt) (Candidate, error) {
	c := Candidate{ID: attempt.ID, Agent: attempt.Agent, Status: attempt.Status, Files: []CandidateFile{}, Evidence: []ledger.Evidence{}, ProtectedPaths: []string{}}
	states, statesErr := p.Ledger.ListStates(attempt.ID)
	from, to := attempt.Base, attempt.Head
	var lastSubmitted ledger.State // a proposal or an accepted state
	for i, state := range states {
		switch {
		case state.Kind == ledger.Accepted && attempt.Status == ledger.StatusLanded:
			from, to, lastSubmitted = state.Parent(ledger.CanonicalParent), state.ID, state
		case state.Kind == ledger.Proposal:
			lastSubmitted = state
		case state.Kind == ledger.Prompt && state.Delivery.Origin.IsUser():
			c.PromptCount++
			continue // the agent was idle before this prompt
		}
		if i > 0 && slices.Contains([]ledger.Kind{ledger.Prompt, ledger.Checkpoint, ledger.Proposal, ledger.Failed}, state.Kind) {
			c.Seconds += state.CreatedAt.Sub(states[i-1].CreatedAt).Seconds()
		}
	}
	base, baseErr := p.Ledger.LoadState(from)
	result, resultErr := p.Ledger.LoadState(to)
	if err := errors.Join(statesErr, baseErr, resultErr); err != nil {
		return c, err
	}
	c.State, c.Tree = result.ID, result.Roots.Tree
	err := errors.Join(c.readChanges(ctx, p.Root, base.Roots.Tree), c.readFindings(p.Ledger.Reader, lastSubmitted))
	return c, err
}

func (c *Candidate) readChanges(ctx context.Context, repo *git.Repo, base git.Hash) error {
	changes, err := repo.ListChangesWithRenames(ctx, base, c.Tree)
	if err != nil {
		return err
	}
	addedLines, removedLines := map[string]int{}, map[string]int{}
	err = repo.VisitDeltas(ctx, base, c.Tree, func(delta git.FileDelta) {
		addedLines[delta.Path], removedLines[delta.Path] = strings.Count(delta.AddedText, "\n"), delta.RemovedLineCount
	})
	for _, change := range changes {
		file := CandidateFile{Change: change, AddedLines: addedLines[change.Path], RemovedLines: removedLines[change.Path], Blob: change.New.Hash}
		c.Files, c.AddedLines, c.RemovedLines = append(c.Files, file), c.AddedLines+file.AddedLines, c.RemovedLines+file.RemovedLines
	}
	return err
}

// readFindings sets Evidence and, if lastSubmitted has c.Tree, Summary and Risk.
func (c *Candidate) readFindings(r ledger.Reader, lastSubmitted ledger.State) error {
	runs, err := r.ListTreeEvidence(c.Tree)
	for _, run := range runs {
		c.Evidence = append(slices.DeleteFunc(c.Evidence, func(earlier ledger.Evidence) bool { return earlier.Name == run.Name }), run)
	}
	if err != nil || lastSubmitted.Roots.Tree != c.Tree {
		return err
	}
	findings, findingsErr := r.LoadFindings(lastSubmitted)
	summary, summaryErr := r.LoadExcerpt(lastSubmitted.ID)
	c.Summary, c.Risk = summary, findings.Risk
	return errors.Join(findingsErr, summaryErr)
}
