package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"hop/internal/git"
)

// TrimmedItem is a path that a Trim method removed, or would remove in a dry run.
type TrimmedItem struct {
	Path       string `json:"path"`
	Bytes      int64  `json:"bytes"`
	Reason     string `json:"reason"`
	KeptReason string `json:"kept,omitempty"` // why it was not removed
}

// Trim removes the idle slots that exceed the pool's size or age limit, incomplete slots, and
// unused leases and temporary directories. It keeps every slot that has an owner, a lock or edits.
// If dryRun is true, it removes nothing.
func (p *Pool) Trim(ctx context.Context, dryRun bool) ([]TrimmedItem, error) {
	slots, err := p.loadSlots()
	if err != nil {
		return nil, err
	}
	var trimmed []TrimmedItem
	capacity := map[bool]int{false: p.policy.Workspace.PoolSize, true: p.policy.Land.MaxParallelChecks}
	for _, listed := range slots {
		s := p.lockSlotIf(listed.name, (*slot).isIdle)
		if s == nil {
			continue
		}
		reason := s.findRemovalReason(capacity[s.isCheck()])
		if reason == "" {
			capacity[s.isCheck()]--
		}
		removed, trimErr := s.trim(ctx, reason, dryRun)
		s.unlock()
		trimmed = append(trimmed, removed...)
		if trimErr != nil {
			err = errors.Join(err, fmt.Errorf("trim workspace %s: %w", s.name, trimErr))
		}
	}
	leases, trimErr := p.home.trimLeases(dryRun)
	return append(trimmed, leases...), errors.Join(err, trimErr)
}

// lockSlotIf locks and returns the slot name if it is unlocked and satisfies predicate, or returns
// nil.
func (p *Pool) lockSlotIf(name string, predicate func(*slot) bool) (locked *slot) {
	_ = p.withPoolLock(func() error { // a slot that cannot be locked counts as in use
		s, err := p.loadSlot(name)
		if err == nil && predicate(s) && s.tryLock() == nil {
			locked = s
		}
		return err
	})
	return locked
}

// isIdle reports whether the slot has no owner or process that needs it.
func (s *slot) isIdle() bool {
	return !s.hasLiveProcesses() && (!s.isOwned() || s.Owner == OwnerUnknown && s.isDeleted())
}

// findRemovalReason returns why an idle slot should be removed, or "". capacity is the number of
// idle slots that the pool can still keep.
func (s *slot) findRemovalReason(capacity int) string {
	idleTimeout := s.pool.policy.Workspace.IdleTimeout
	switch {
	case !s.Ready || !isDir(s.dir()):
		return "partially created or removed"
	case s.BaseDir != s.pool.configuredBaseDir():
		return "outside workspace.dir"
	case time.Since(s.LastUsed) > idleTimeout.Duration():
		return "idle for over " + idleTimeout.String()
	case capacity <= 0:
		return "the pool is full"
	default:
		return ""
	}
}

// trim removes a locked, idle slot if reason is not empty. Otherwise it releases the resources that
// an exited check or excluded process left.
func (s *slot) trim(ctx context.Context, reason string, dryRun bool) ([]TrimmedItem, error) {
	if reason == "" {
		if s.TempDir == "" {
			return nil, nil
		}
		trimmed := []TrimmedItem{{Path: s.TempDir, Bytes: MeasureSize(s.TempDir, s.dataPath("cache")), Reason: "its process has ended"}}
		if dryRun {
			return trimmed, nil
		}
		return trimmed, s.releaseOwnership()
	}
	item, err := s.removeUnlessEdited(ctx, reason, dryRun)
	if err != nil || item.KeptReason != "" {
		return nil, err
	}
	return []TrimmedItem{item}, nil
}

// removeUnlessEdited removes a locked slot. If the slot may contain edits, it sets KeptReason
// instead.
func (s *slot) removeUnlessEdited(ctx context.Context, reason string, dryRun bool) (item TrimmedItem, err error) {
	item = TrimmedItem{Path: s.dir(), Bytes: MeasureSize(s.dirs()...), Reason: reason}
	var repo *git.Repo
	if !s.isCheck() {
		repo, _, err = s.inspectForReuse(ctx)
	}
	switch {
	case errors.Is(err, errUnownedEdits):
		item.KeptReason = err.Error()
		return item, nil
	case dryRun && repo != nil: // the inspection has restored HEAD
		return item, s.newSandbox(repo).hideHead(ctx)
	case err != nil || dryRun:
		return item, err
	}
	return item, s.remove()
}

// trimLeases removes the stale leases of all of the user's projects.
func (h Home) trimLeases(dryRun bool) (trimmed []TrimmedItem, err error) {
	err = h.withLeases(func(leases []lease) (err error) {
		for _, l := range leases {
			if !l.isStale() {
				continue
			}
			trimmed = append(trimmed, TrimmedItem{Path: cmp.Or(l.TempDir, l.path), Bytes: MeasureSize(l.TempDir), Reason: "stale lease of ports " + l.ports.String()})
			if !dryRun {
				err = errors.Join(err, l.remove())
			}
		}
		return err
	})
	return trimmed, err
}

// TrimOrphans removes the slots whose owner is not valid, as when Hop dies between creating a
// workspace and recording its session. It calls isOwnerValid again with the slot locked, when its
// creator has finished or died. A slot that may contain edits is kept, and is listed with a
// KeptReason. If dryRun is true, it removes nothing.
func (p *Pool) TrimOrphans(ctx context.Context, isOwnerValid func(name, owner string) (bool, error), dryRun bool) ([]TrimmedItem, error) {
	slots, err := p.loadSlots()
	if err != nil {
		return nil, err
	}
	var trimmed []TrimmedItem
	for _, listed := range slots {
		if isValid, err := isOwnerValid(listed.name, listed.Owner); err != nil {
			return trimmed, err
		} else if isValid {
			continue // locking it would block its own session
		}
		s := p.lockSlotIf(listed.name, func(s *slot) bool { return s.isOwned() && !s.hasLiveProcesses() && exists(s.baseDir()) })
		if s == nil {
			continue
		}
		isValid, err := isOwnerValid(s.name, s.Owner)
		if err == nil && !isValid {
			var orphan TrimmedItem
			orphan, err = s.removeUnlessEdited(ctx, "owned by no session", dryRun)
			trimmed = append(trimmed, orphan)
		}
		s.unlock()
		if err != nil {
			return trimmed, err
		}
	}
	return trimmed, nil
}

// TrimWorktreeRecords removes the Git directories of workspaces that were deleted together with
// their slots. They are locked, so Git never prunes them.
func (p *Pool) TrimWorktreeRecords(dryRun bool) (trimmed []TrimmedItem, err error) {
	err = p.withWorktreesLock(func() (err error) {
		for label, gitDir := range p.repo.ListDeletedWorktrees() {
			name, isPoolWorktree := strings.CutPrefix(label, (&slot{pool: p}).worktreeLabel())
			if _, loadErr := p.loadSlot(name); !isPoolWorktree || loadErr == nil {
				continue
			}
			trimmed = append(trimmed, TrimmedItem{Path: gitDir, Bytes: MeasureSize(gitDir), Reason: "its workspace was deleted"})
			if !dryRun {
				err = errors.Join(err, removeAll(gitDir))
			}
		}
		return err
	})
	return trimmed, err
}
