package capture

import (
	"cmp"
	"context"
	"errors"
	"time"

	"hop/internal/project"
	"hop/ledger"
	"hop/sandbox"
)

// Sweep selects the sandboxes to reclaim. It never selects a locked sandbox, and
// always selects one that has been idle for workspace.idle.
type Sweep struct {
	// FinishedRetention is how long a sandbox stays after its attempt has landed
	// or exited unchanged.
	FinishedRetention time.Duration
	// IncludeTerminated also selects every other finished attempt.
	IncludeTerminated bool
	DryRun            bool
}

// SweptWorkspace is a workspace that a Sweep selected.
type SweptWorkspace struct {
	Attempt    ledger.AttemptID `json:"attempt"`
	Workspace  string           `json:"workspace"`
	Bytes      int64            `json:"bytes"`
	Ignored    []string         `json:"ignored"`        // files that no state holds, and that are deleted with it
	KeptReason string           `json:"kept,omitempty"` // set if it could not be reclaimed
}

// Run records and reclaims the selected sandboxes.
func (s Sweep) Run(ctx context.Context, p *project.Project) ([]SweptWorkspace, error) {
	sessions, err := p.Ledger.ListSessionsWithSandbox()
	if err != nil {
		return nil, err
	}
	approvedPolicy, err := p.LoadApprovedPolicy()
	if err != nil {
		return nil, err
	}
	idleTimeout, swept := approvedPolicy.Workspace.IdleTimeout.Duration(), []SweptWorkspace{}
	for _, session := range sessions {
		attempt, err := p.Ledger.LoadCurrentAttempt(session.ID)
		if err != nil {
			return swept, err
		}
		head, err := p.Ledger.LoadState(attempt.Head)
		if err != nil {
			return swept, err
		}
		idleTime := min(time.Since(session.UpdatedAt), time.Since(attempt.UpdatedAt), time.Since(head.CreatedAt))
		hasSucceeded := attempt.Status == ledger.StatusLanded || attempt.Status == ledger.StatusUnchanged
		isSelected := idleTimeout > 0 && idleTime > idleTimeout || hasSucceeded && idleTime >= s.FinishedRetention || s.IncludeTerminated && attempt.Status.IsFinished()
		if session.Supervisor != nil || !isSelected {
			continue
		}
		entry := SweptWorkspace{Attempt: attempt.ID, Workspace: session.Workspace, Ignored: []string{}}
		switch err := s.reclaimSession(ctx, p, session, head, &entry); {
		case errors.Is(err, sandbox.ErrWorkspaceBusy):
			continue
		case err != nil:
			entry.KeptReason = err.Error()
		}
		swept = append(swept, entry)
	}
	return swept, nil
}

func (s Sweep) reclaimSession(ctx context.Context, p *project.Project, session ledger.Session, head ledger.State, entry *SweptWorkspace) error {
	r, err := Open(p, session)
	switch isMissing := errors.Is(err, ErrReclaimed); {
	case isMissing && s.DryRun:
		return nil
	case isMissing:
		return p.Ledger.Write(ctx, func(tx *ledger.Tx) error { return tx.SetReclaimed(session.ID) })
	case err != nil:
		return err
	}
	defer r.Close()
	if err := r.Sandbox.Lock(); err != nil {
		return err
	}
	if slot, ok := p.Pool(r.Policy).FindSlotByPath(r.Sandbox.Dir); ok {
		entry.Bytes = slot.MeasureSize()
	}
	var ignored []string
	if s.DryRun {
		ignored, err = r.Sandbox.ListDisposablePaths(ctx)
		err = cmp.Or(err, r.validateNoOmissions(head))
	} else {
		ignored, err = r.ReclaimSandbox(ctx)
	}
	entry.Ignored = append(entry.Ignored, ignored...)
	return err
}
