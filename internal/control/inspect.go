package control

import (
	"context"
	"errors"
	"time"

	"hop/capture"
	"hop/internal/check"
	"hop/internal/impact"
	"hop/internal/poll"
	"hop/internal/project"
	"hop/internal/view"
	"hop/ledger"
)

// ReadBoard reads the board once.
func ReadBoard(ctx context.Context, p *project.Project) (view.Board, error) {
	analyzer := impact.NewAnalyzer(p)
	defer analyzer.Close()
	return view.ReadBoard(ctx, p, analyzer, time.Now())
}

// WatchBoard runs recovery and reads the board at an interval until ctx ends. onUpdate
// receives the last board that could be read, and the errors of the latest pass.
func WatchBoard(ctx context.Context, p *project.Project, onUpdate func(view.Board, error)) {
	const refreshInterval = 250 * time.Millisecond
	analyzer := impact.NewAnalyzer(p)
	defer analyzer.Close()
	var lastBoard view.Board
	for ctx.Err() == nil {
		recoveryErr := Recover(ctx, p)
		board, err := view.ReadBoard(ctx, p, analyzer, time.Now())
		if err == nil {
			lastBoard = board
		}
		onUpdate(lastBoard, errors.Join(err, recoveryErr))
		_ = poll.Sleep(ctx, refreshInterval) // the loop condition tests ctx
	}
}

// ReadContext returns the context of attempt or, given the zero Attempt, that of session.
func ReadContext(ctx context.Context, p *project.Project, attempt ledger.Attempt, session ledger.SessionID) (_ view.Context, err error) {
	branchName := attempt.Branch
	if attempt.ID == "" {
		if branchName, attempt, err = resolveBranch(ctx, p, session); err != nil {
			return view.Context{}, err
		}
	}
	return view.ReadContext(ctx, p, branchName, attempt)
}

// CompareAttempts records the workspace of each attempt at task that has not landed, runs
// the policy's checks on it if runsChecks is set, and compares the results.
func CompareAttempts(ctx context.Context, p *project.Project, task ledger.TaskID, runsChecks bool, notify func(string)) (view.Comparison, error) {
	attempts, err := p.Ledger.ListTaskAttempts(task)
	if err != nil {
		return view.Comparison{}, err
	}
	for _, attempt := range attempts {
		if attempt.Status == ledger.StatusLanded {
			continue
		}
		attempt, state, err := capture.RecordCurrentState(ctx, p, ledger.Ref{Attempt: attempt.ID})
		if err == nil && runsChecks {
			_, err = check.RunOnState(ctx, p, attempt, state, "", check.Observer{OnStep: func(step string) { notify(attempt.ID.Short() + ": " + step) }})
		}
		if err != nil {
			return view.Comparison{}, err
		}
	}
	return view.CompareAttempts(ctx, p, task)
}

// ReadDiff returns the work of ref with its findings or, if otherID is not "", the difference
// from ref to that id. paths, if not empty, limits it.
func ReadDiff(ctx context.Context, p *project.Project, ref ledger.Ref, otherID string, paths []string) (diff view.Diff, findings ledger.Findings, err error) {
	state, err := loadDiffState(ctx, p, ref)
	if err != nil {
		return diff, findings, err
	}
	ranges := []view.StateRange{{From: state}}
	if otherID != "" {
		if ref, err = p.Ledger.Resolve(otherID); err == nil {
			ranges[0].To, err = loadDiffState(ctx, p, ref)
		}
	} else if ranges, err = view.ListStateRanges(p.Ledger.Reader, ref); err == nil && len(ranges) > 0 {
		findings, err = p.Ledger.LoadFindings(ranges[len(ranges)-1].To)
	}
	if err == nil {
		diff, err = view.ReadDiff(ctx, p, ranges, paths)
	}
	return diff, findings, err
}

// loadDiffState returns ref's state. It first records a live workspace, so that a diff shows the current files.
func loadDiffState(ctx context.Context, p *project.Project, ref ledger.Ref) (ledger.State, error) {
	if ref.State != "" { // it may belong to no attempt
		return p.Ledger.LoadState(ref.State)
	}
	_, state, err := capture.RecordCurrentState(ctx, p, ref)
	return state, err
}
