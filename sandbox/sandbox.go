// Package sandbox manages the workspaces in which agents and checks run.
//
// A project has a pool of slots outside its checkout. A slot is a detached working tree at a fixed
// path, with a cache directory and, while it is in use, a temporary directory and a port range.
//
// A slot's owner is stored on disk. Ownership lasts until Recycle, whether or not any process is
// alive, and a slot with an owner is never reused or removed. A slot's lock is a kernel lock, which
// shows that a process is using it. Slots for checks have a lock and no persistent owner.
//
// The package does not use the ledger. Callers must record the work before they call Recycle.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/gofrs/flock"

	"hop/internal/git"
	"hop/internal/usererr"
)

// Sentinel errors for errors.Is. Each is returned wrapped in a *usererr.Error.
var (
	ErrWorkspaceMissing = errors.New("no longer exists")
	ErrWorkspaceBusy    = errors.New("is in use")
	ErrUnpushedWork     = errors.New("contains uncommitted or unpushed work")
)

// Sandbox is a slot that is in use. Methods that modify it are not safe for concurrent use.
type Sandbox struct {
	Name     string
	Owner    string // empty for an idle slot
	Dir      string // the workspace, with symbolic links resolved
	TempDir  string
	CacheDir string
	StateDir string // private, outside Dir, and emptied when ownership ends
	Ports    PortRange
	Repo     *git.Repo

	// ProvisionedPaths lists the files and directories, relative to Dir, that Hop or
	// workspace.setup created. They are not the agent's changes.
	ProvisionedPaths []string
	// Notes are messages for the user, added by Acquire, RunSetup and Move.
	Notes []string

	slot          *slot
	isUnused      bool         // from Acquire until RunSetup, so no agent has written to the kept paths
	previousSetup *setupRecord // the record that RunSetup replaced
}

// newSandbox returns the Sandbox for s, whose working tree is repo.
func (s *slot) newSandbox(repo *git.Repo) *Sandbox {
	sandbox := &Sandbox{Name: s.name, Dir: repo.Dir, CacheDir: s.dataPath("cache"), StateDir: s.dataPath("state"), Repo: repo, slot: s}
	sandbox.copyRecordFields()
	return sandbox
}

// copyRecordFields copies the slot's record into the exported fields.
func (b *Sandbox) copyRecordFields() {
	b.Owner, b.TempDir, b.Ports, b.ProvisionedPaths = b.slot.Owner, b.slot.TempDir, b.slot.Ports, b.slot.provisionedPaths()
}

func (b *Sandbox) addNote(format string, args ...any) {
	b.Notes = append(b.Notes, fmt.Sprintf(format, args...))
}

// Open returns the existing slot name without locking it, and repairs its links to the repository
// and its temporary directory. If the slot or its workspace no longer exists, the error is
// ErrWorkspaceMissing. Names are reused, so callers must verify Owner.
func (p *Pool) Open(name string) (*Sandbox, error) {
	s, err := p.loadSlot(name)
	if err != nil {
		return nil, err
	}
	if !s.Ready || !isDir(s.dir()) || s.belongsToOtherRepo() {
		return nil, s.newMissingError()
	}
	// The repair is short and local, so it is not cancellable.
	repo, err := s.repairWorktree(context.Background())
	if err != nil {
		return nil, fmt.Errorf("repair workspace %s: %w", name, err)
	}
	if s.Owner != "" {
		if err := s.allocateResources(); err != nil {
			return nil, err
		}
	}
	return s.newSandbox(repo), nil
}

// Lock marks the sandbox as in use until Release, Recycle or the exit of this process. The error is
// ErrWorkspaceBusy if it is already locked elsewhere, and ErrWorkspaceMissing if its owner has
// changed since Open.
func (b *Sandbox) Lock() error {
	if b.slot.lock != nil {
		return nil
	}
	return b.slot.pool.withPoolLock(func() error {
		current, err := b.slot.pool.loadSlot(b.Name)
		if err != nil {
			return err
		}
		if !current.Ready || current.Owner != b.Owner {
			return current.newMissingError()
		}
		if err := current.tryLock(); err != nil {
			return err
		}
		b.slot = current
		b.copyRecordFields()
		return nil
	})
}

// IsReclaimed reports whether the sandbox's ownership has ended since Open, which Lock prevents.
// Ownership ends before any file is deleted.
func (b *Sandbox) IsReclaimed() bool {
	if b.slot.lock != nil {
		return false
	}
	current, err := b.slot.pool.loadSlot(b.Name)
	return err != nil || !current.Ready || b.Owner == "" || current.Owner != b.Owner
}

// Release unlocks the sandbox. An attempt keeps its ownership, files, temporary directory and
// ports. A check's slot returns to the pool with its files unchanged.
func (b *Sandbox) Release() {
	if b.slot.lock != nil && b.slot.isCheck() {
		_ = b.Repo.HideHead(context.Background()) // the next check's Release retries
		_ = b.slot.releaseOwnership()             // the next AcquireCheck or Trim retries
	}
	b.slot.unlock()
}

// tryLock locks the slot. The caller must hold the pool lock, as callers of isLocked do, so that a
// test of the slot lock is never mistaken for a holder.
func (s *slot) tryLock() error {
	lock := flock.New(s.metadataPath("hold"))
	isAcquired, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("lock workspace %s: %w", s.name, err)
	}
	if !isAcquired {
		return usererr.New(usererr.Conflict, "workspace %s %w", s.name, ErrWorkspaceBusy).
			WithHint("run `hop ps` to see which session is using it")
	}
	s.lock = lock
	return nil
}

// isLocked tests the slot lock, and returns true if that fails. The caller must hold the pool lock.
func (s *slot) isLocked() bool {
	if s.lock != nil {
		return true
	}
	if _, err := os.Lstat(s.metadataPath("")); os.IsNotExist(err) {
		return false
	}
	if s.tryLock() != nil {
		return true
	}
	s.unlock()
	return false
}

func (s *slot) unlock() {
	if s.lock != nil {
		_ = s.lock.Unlock() // fails only if the file is already closed
		s.lock = nil
	}
}
