// Package capture records prompts and file changes as states, and moves a
// workspace's files to another state.
//
// A Recorder belongs to one session. Several processes may have one for the same
// session, such as its supervisor and a `hop` command that its agent runs. A
// file lock serialises their snapshots and moves, and is never held during a
// check or a landing.
package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"

	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/snapshot"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/sandbox"
)

// Recorder records one session's work. It is safe for concurrent use.
type Recorder struct {
	Project *project.Project
	Session ledger.Session // as loaded when the Recorder was created
	Sandbox *sandbox.Sandbox
	Policy  *policy.Policy

	snapshotter  *snapshot.Snapshotter
	isSetupStale atomic.Bool // a move changed a file that workspace.setup reads
	isPristine   atomic.Bool // the sandbox is new, and nothing has run in it

	mu       sync.Mutex // serialises this process's users of fileLock
	fileLock *flock.Flock
}

// ErrReclaimed is wrapped by the error for a session that has no sandbox.
var ErrReclaimed = errors.New("the attempt's workspace no longer exists, but its recorded work does")

var errReclaimedWithHint = usererr.New(usererr.NotFound, "%w", ErrReclaimed).WithHint("`hop resume ID` recreates the workspace")

// Open returns the recorder of a session that still has its sandbox. It does
// not lock the sandbox.
func Open(p *project.Project, session ledger.Session) (*Recorder, error) {
	if session.Reclaimed {
		return nil, errReclaimedWithHint
	}
	attempt, err := p.Ledger.LoadCurrentAttempt(session.ID)
	if err != nil {
		return nil, err
	}
	approvedPolicy, err := p.LoadTargetPolicy(attempt.Branch)
	if err != nil {
		return nil, err
	}
	opened, err := p.Pool(approvedPolicy).Open(session.Slot)
	if errors.Is(err, sandbox.ErrWorkspaceMissing) || err == nil && opened.Owner != string(session.ID) {
		return nil, errReclaimedWithHint
	} else if err != nil {
		return nil, fmt.Errorf("open workspace %s: %w", session.Workspace, err)
	}
	return newRecorder(p, session, opened, approvedPolicy), nil
}

// OpenAttempt is Open for the session that works on attempt. The error wraps
// ErrReclaimed if attempt has no session, or its session has begun another.
func OpenAttempt(p *project.Project, attempt ledger.Attempt) (*Recorder, error) {
	session, err := p.Ledger.FindActiveSession(attempt)
	if err != nil {
		return nil, err
	}
	if session.ID == "" {
		return nil, errReclaimedWithHint
	}
	return Open(p, session)
}

func newRecorder(p *project.Project, session ledger.Session, acquired *sandbox.Sandbox, approvedPolicy *policy.Policy) *Recorder {
	r := &Recorder{Project: p, Session: session, Sandbox: acquired, Policy: approvedPolicy}
	r.fileLock = flock.New(filepath.Join(acquired.StateDir, "record.lock"))
	r.snapshotter = r.newSnapshotter(acquired.Repo, acquired.StateDir, acquired.ProvisionedPaths)
	return r
}

func (r *Recorder) newSnapshotter(repo *git.Repo, stateDir string, excludedPaths []string) *snapshot.Snapshotter {
	limits := r.Policy.Snapshot
	return snapshot.New(snapshot.Config{
		Repo: repo, StateDir: stateDir, ExcludedPaths: excludedPaths,
		Limits: snapshot.Limits{FileSize: limits.MaxFileSize.Bytes(), TotalSize: limits.MaxTotalSize.Bytes(), FileCount: limits.MaxFiles},
	})
}

// RunSetup runs workspace.setup if its inputs have changed, and excludes the files
// that it creates from later snapshots. Nothing else may use r meanwhile.
func (r *Recorder) RunSetup(ctx context.Context, output io.Writer) error {
	r.isPristine.Store(false)
	hasRun, err := r.Sandbox.RunSetup(ctx, output)
	if hasRun || err != nil {
		r.snapshotter.Close()
		r.snapshotter = r.newSnapshotter(r.Sandbox.Repo, r.Sandbox.StateDir, r.Sandbox.ProvisionedPaths)
	}
	return err
}

// StartWatching makes the cost of later snapshots proportional to the change. It
// scans the workspace once, so it suits only a process that takes many snapshots.
func (r *Recorder) StartWatching(ctx context.Context) {
	if r.Policy.Snapshot.Watch {
		r.snapshotter.StartWatching(ctx)
		// That scan is the process's largest allocation, and an idle process never collects.
		debug.FreeOSMemory()
	}
}

// IsWatching reports whether RecordCheckpoint avoids a scan of the workspace.
func (r *Recorder) IsWatching() bool { return r.snapshotter.IsWatching() }

// Close stops the recorder's child processes and unlocks the sandbox, which
// remains assigned to the session.
func (r *Recorder) Close() {
	r.snapshotter.Close()
	r.Sandbox.Release()
}

// LoadAttempt returns the attempt that the session works on.
func (r *Recorder) LoadAttempt() (ledger.Attempt, error) {
	return r.Project.Ledger.LoadCurrentAttempt(r.Session.ID)
}

// attemptCursor is an attempt with its head state. While the recorder is locked,
// the head's tree is the last recorded content of the workspace.
type attemptCursor struct {
	ledger.Attempt
	head ledger.State
	// incompleteMoveError is set if a move could not be finished. The files are
	// then partly moved, and must not be recorded as the agent's work.
	incompleteMoveError error
	targetNotice        string // see RecordedPrompt
}

// withLock calls operation with the recorder locked, after finishing any
// interrupted workspace move.
func (r *Recorder) withLock(ctx context.Context, operation func(*attemptCursor) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Deleting a workspace deletes the lock's directory too. What can still be
	// recorded then needs no snapshot, and so no lock.
	if err := r.Project.AcquireFlock(ctx, r.fileLock); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer r.fileLock.Unlock()
	if r.Sandbox.IsReclaimed() { // during the wait, so the files may be another session's
		return errReclaimedWithHint
	}
	attempt, err := r.LoadAttempt()
	if err != nil {
		return err
	}
	head, err := r.Project.Ledger.LoadState(attempt.Head)
	if err != nil {
		return err
	}
	cursor := &attemptCursor{Attempt: attempt, head: head}
	cursor.incompleteMoveError = r.finishInterruptedMove(ctx, cursor)
	return operation(cursor)
}

// appendState appends state to the attempt. It reloads the attempt because a
// proposal, which keeps the tree, is appended without the recorder's lock.
func (c *attemptCursor) appendState(tx *ledger.Tx, state ledger.State, text redact.Text) (err error) {
	if c.Attempt, err = tx.LoadAttempt(c.ID); err != nil {
		return err
	}
	c.head, err = tx.ExtendAttempt(c.Attempt, state, text)
	c.Head = c.head.ID
	return err
}
