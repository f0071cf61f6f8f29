package view

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"hop/internal/git"
	"hop/internal/impact"
	"hop/internal/project"
	"hop/internal/queue"
	"hop/internal/redact"
	"hop/ledger"
)

// Recently finished attempts stay on the board, so that the user can inspect or undo them.
const (
	maxFinishedAge   = 24 * time.Hour
	maxFinishedCount = 5
)

// Board is the current attempts, their collisions and the landing queue.
type Board struct {
	// Attempts has first those that need the user, then the other unfinished
	// ones, then the recently finished ones.
	Attempts   []BoardAttempt     `json:"attempts"`
	Collisions []ledger.Collision `json:"collisions"`
	Queue      []ledger.AttemptID `json:"queue"` // being landed, in queue order
	At         time.Time          `json:"at"`
}

// BoardAttempt is one attempt on the board.
type BoardAttempt struct {
	ID     ledger.AttemptID `json:"id"`
	Task   ledger.TaskID    `json:"task"`
	Status ledger.Status    `json:"status"`
	Stale  bool             `json:"stale"`

	Agent                 string      `json:"agent"`
	Branch                string      `json:"branch"`
	NeedsUser             bool        `json:"needs_user"`
	Reason                redact.Text `json:"reason"`
	Question              redact.Text `json:"question"`    // that ended its newest turn
	Title                 redact.Text `json:"title"`       // the excerpt of the task's first prompt
	LastPrompt            redact.Text `json:"last_prompt"` // the excerpt of the attempt's last prompt
	Progress              redact.Text `json:"progress"`    // as reported by the agent
	CompetingAttemptCount int         `json:"rivals"`      // other unfinished attempts at its task

	Claims         []impact.Claim `json:"claims"`
	Files          []git.Change   `json:"files"`
	UnclaimedPaths []string       `json:"undeclared"`

	Workspace    string    `json:"workspace,omitempty"`
	HasSession   bool      `json:"-"` // false for an undo, which no agent works on
	IsSupervised bool      `json:"running"`
	IsAttachable bool      `json:"background"` // it runs in the background
	Ports        []int     `json:"ports"`      // listening TCP ports
	MemoryBytes  int64     `json:"memory"`
	CreatedAt    time.Time `json:"created_at"`
	UpdatedAt    time.Time `json:"updated_at"`
}

// NewBoard returns an empty board.
func NewBoard(now time.Time) Board {
	return Board{Attempts: []BoardAttempt{}, Collisions: []ledger.Collision{}, Queue: []ledger.AttemptID{}, At: now.UTC()}
}

// ReadBoard returns the board at now. analyzer must belong to p.
func ReadBoard(ctx context.Context, p *project.Project, analyzer *impact.Analyzer, now time.Time) (Board, error) {
	board, r := NewBoard(now), p.Ledger.Reader
	sessions, sessionsErr := r.ListSessionsWithSandbox()
	var processes []LiveProcess
	var sampler errgroup.Group
	sampler.Go(func() (err error) {
		processes, err = ListLiveProcesses(r)
		return err
	})
	report, reportErr := analyzer.Analyze(ctx)
	finished, finishedErr := listRecentlyFinished(r, report, now)
	if err := errors.Join(sessionsErr, reportErr, finishedErr, sampler.Wait()); err != nil {
		return board, err
	}
	for _, attempt := range append(report.Attempts, finished...) {
		row, err := readBoardAttempt(r, report, attempt)
		if err != nil {
			return board, err
		}
		if i := slices.IndexFunc(sessions, func(s ledger.Session) bool { return s.ID == attempt.Session }); i >= 0 {
			row.setSession(sessions[i], processes)
			sessions = slices.Delete(sessions, i, i+1) // later rows of this session are its earlier attempts
		}
		board.Attempts = append(board.Attempts, row)
	}
	slices.SortStableFunc(board.Attempts, func(a, b BoardAttempt) int { return cmp.Compare(a.sortKey(), b.sortKey()) })
	board.Collisions = report.Collisions
	err := board.readQueue(p, report)
	return board, err
}

func (a BoardAttempt) sortKey() int {
	switch {
	case a.NeedsUser:
		return 0
	case !a.Status.IsFinished():
		return 1
	}
	return 2
}

func listRecentlyFinished(r ledger.Reader, report impact.Report, now time.Time) (finished []impact.AttemptImpact, err error) {
	recent, err := r.ListRecentAttempts(now.Add(-maxFinishedAge), maxFinishedCount+len(report.Attempts))
	for _, attempt := range recent {
		if attempt.Status.IsFinished() && report.FindAttempt(attempt.ID).ID == "" && len(finished) < maxFinishedCount {
			finished = append(finished, impact.AttemptImpact{Attempt: attempt, Claims: []impact.Claim{}, UnclaimedPaths: []string{}})
		}
	}
	return finished, err
}

func readBoardAttempt(r ledger.Reader, report impact.Report, a impact.AttemptImpact) (BoardAttempt, error) {
	title, titleErr := r.LoadTitle(a.Task)
	lastPrompt, promptErr := r.LoadExcerpt(a.Prompt)
	progress, progressErr := impact.ReadProgress(r, a.ID)
	question, questionErr := r.LoadQuestion(a.Attempt)
	row := BoardAttempt{
		ID: a.ID, Task: a.Task, Status: a.Status, Stale: a.Stale, Agent: a.Agent, Branch: a.Branch, Reason: a.Reason, HasSession: a.Session != "",
		NeedsUser: a.Status == ledger.StatusWaiting || a.Status == ledger.StatusNeedsReview || a.Status == ledger.StatusBlocked,
		Claims:    a.Claims, Files: a.Footprint.Changes(), UnclaimedPaths: a.UnclaimedPaths, Ports: []int{},
		Question: question, Title: title, LastPrompt: lastPrompt, Progress: progress, CreatedAt: a.CreatedAt, UpdatedAt: a.UpdatedAt,
	}
	for _, other := range report.Attempts {
		if other.Task == a.Task && other.ID != a.ID {
			row.CompetingAttemptCount++
		}
	}
	if err := errors.Join(titleErr, promptErr, progressErr, questionErr); err != nil || a.Status != ledger.StatusLanded {
		return row, err
	}
	accepted, acceptedErr := r.FindLatestState(a.ID, ledger.Accepted)
	findings, findingsErr := r.LoadFindings(accepted)
	row.Files = findings.Changes
	return row, errors.Join(acceptedErr, findingsErr)
}

func (a *BoardAttempt) setSession(session ledger.Session, processes []LiveProcess) {
	a.Workspace, a.IsSupervised = session.Workspace, session.Supervisor != nil
	a.IsAttachable = a.IsSupervised && session.Supervisor.Background && session.Supervisor.Tree != nil
	for _, process := range processes {
		if process.Attempt == a.ID {
			a.MemoryBytes, a.Ports = a.MemoryBytes+process.MemoryBytes, append(a.Ports, process.Ports...)
		}
	}
	slices.Sort(a.Ports)
	a.Ports = slices.Compact(a.Ports)
}

// readQueue appends the landing queue of each branch that has an attempt in report.
func (b *Board) readQueue(p *project.Project, report impact.Report) error {
	seenBranches := map[string]bool{}
	for _, attempt := range report.Attempts {
		if seenBranches[attempt.Branch] {
			continue
		}
		seenBranches[attempt.Branch] = true
		ids, listErr := queue.List(p, attempt.Branch)
		proposals, loadErr := readEach(p.Ledger.Reader, ids, ledger.Reader.LoadState)
		if err := errors.Join(listErr, loadErr); err != nil {
			return err
		}
		for _, proposal := range proposals {
			b.Queue = append(b.Queue, proposal.Attempt)
		}
	}
	return nil
}
