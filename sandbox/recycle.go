package sandbox

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"hop/internal/git"
	"hop/internal/proc"
	"hop/internal/usererr"
)

// ListDisposablePaths lists the ignored paths and the copies of untracked files that Recycle would
// delete, except for the output of workspace.setup and included files that still equal the root's.
// A directory ends in a slash.
func (b *Sandbox) ListDisposablePaths(ctx context.Context) ([]string, error) {
	ignored, err := b.Repo.ListIgnoredPaths(ctx)
	if err != nil {
		return nil, err
	}
	copies, err := b.listUntrackedCopies()
	if err != nil {
		return nil, err
	}
	ignored = append(ignored, excludePaths(ignored, copies)...)
	if b.slot.Setup != nil {
		ignored = excludePaths(b.slot.Setup.IgnoredOutputs, ignored)
	}
	retained := b.slot.pool.keepPatterns()
	for _, name := range b.slot.IncludedPaths {
		if !b.differsFromRoot(name) {
			retained = append(retained, pattern{glob: globEscaper.Replace(name)})
		}
	}
	var disposable []string
	for _, name := range ignored {
		pathsToDelete, err := b.listPathsToDelete(retained, name)
		if err != nil {
			return nil, err
		}
		disposable = append(disposable, pathsToDelete...)
	}
	return disposable, nil
}

// differsFromRoot compares the included file name with its source, by size and modification time.
func (b *Sandbox) differsFromRoot(name string) bool {
	source, err := os.Stat(filepath.Join(b.slot.pool.repo.Dir, name))
	copied := b.Repo.StatPath(name)
	return err != nil || copied == nil || !copied.IsDir() && (copied.Size() != source.Size() || !copied.ModTime().Equal(source.ModTime()))
}

// Recycle releases the slot's ownership and lock, and deletes everything in the workspace that is
// neither committed nor in workspace.keep. The slot returns to the pool, or is removed if the pool
// is full. While any of excludedProcesses is alive, the slot keeps its directories and ports and
// gets no other owner.
//
// It changes nothing if the error is ErrWorkspaceBusy, ErrWorkspaceMissing or ErrUnpushedWork.
func (b *Sandbox) Recycle(ctx context.Context, excludedProcesses []proc.ID) error {
	if b.slot.isCheck() || b.Owner == "" {
		b.slot.addExcludedProcesses(excludedProcesses...)
		b.Release()
		return nil
	}
	wasLocked := b.slot.lock != nil
	if err := b.Lock(); err != nil {
		return err
	}
	s := b.slot
	if err := b.requireNoUnpushedWork(ctx); err != nil {
		if !wasLocked {
			s.unlock()
		}
		return err
	}
	defer s.unlock()
	s.addExcludedProcesses(excludedProcesses...)
	hasCapacity, err := s.pool.hasCapacity()
	if err != nil {
		return err
	}
	s.Ready, b.Owner = false, ""
	if err := s.save(); err != nil {
		return err
	}
	b.unregisterNestedWorktrees()
	// A slot that cannot be prepared for reuse is removed. Its work is already recorded.
	s.Ready = (hasCapacity || s.hasLiveProcesses()) && isDir(b.Dir) && b.prepareForReuse(ctx) == nil
	if !s.Ready && !s.hasLiveProcesses() {
		return s.remove()
	}
	s.LastUsed = time.Now()
	return s.releaseOwnership()
}

func (b *Sandbox) requireNoUnpushedWork(ctx context.Context) error {
	if !exists(b.Dir) {
		return nil
	}
	paths, err := b.ListUnpushedRepositories(ctx)
	if len(paths) == 0 {
		return err
	}
	return usererr.New(usererr.Conflict, "%s in %s %w; the workspace was kept", git.FormatPaths(paths), b.Dir, ErrUnpushedWork).
		WithHint("commit and push that work, or delete its directory")
}

// isDeleted reports whether the workspace was deleted, as opposed to being on an unmounted disk.
func (s *slot) isDeleted() bool { return !exists(s.dir()) && exists(s.baseDir()) }

func (p *Pool) hasCapacity() (bool, error) {
	slots, err := p.loadSlots()
	idle := slices.DeleteFunc(slots, func(s *slot) bool { return !s.Ready || s.Owner != "" || s.isCheck() || s.hasLiveProcesses() })
	return len(idle) < p.policy.Workspace.PoolSize, err
}

// prepareForReuse does in advance what the next Acquire would have to do. It checks out the root's
// HEAD, which is the commit most likely to be requested.
func (b *Sandbox) prepareForReuse(ctx context.Context) error {
	s := b.slot
	head, err := s.pool.repo.Resolve(ctx, "HEAD")
	if err != nil {
		return err
	}
	if s.Setup != nil && !b.hasSameSetupInputs(ctx) {
		s.Setup.Command = "" // the kept output may be for inputs that never landed
	}
	s.Commit = cmp.Or(head, s.Commit)
	if err := b.resetFiles(ctx); err != nil {
		return err
	}
	status, err := b.Repo.ReadWorktreeChanges(ctx)
	s.DirtyAfterCheckout = map[string]int64{}
	for _, name := range status.Modified {
		s.DirtyAfterCheckout[name] = readModTime(b.Repo, name)
	}
	// workspace.keep applies only to ignored files. Any other file would be recorded as the next
	// attempt's change.
	for _, name := range excludePaths(s.provisionedPaths(), status.Untracked) {
		err = errors.Join(err, b.removePath(name))
	}
	if err != nil {
		return err
	}
	if err := b.populateSubmodules(ctx, s.pool.repo, b.Repo); err != nil {
		return err
	}
	return b.hideHead(ctx)
}

// hideHead hides the HEAD of an idle workspace, and pins the commit that the next Acquire restores.
func (b *Sandbox) hideHead(ctx context.Context) error {
	if err := b.Repo.PinCommits(ctx, "pool", b.slot.Commit); err != nil {
		return err
	}
	return b.Repo.HideHead(ctx)
}
