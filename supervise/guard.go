package supervise

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"hop/capture"
	"hop/internal/git"
	"hop/ledger"
	"hop/sandbox"
)

// findWriteDenial returns why a file tool of r's agent may not write one of paths,
// or "". It guards against mistakes only: a shell command can write anywhere.
func findWriteDenial(r *capture.Recorder, paths []string) string {
	for _, path := range paths {
		path = sandbox.ResolveSymlinks(path)
		if strings.HasPrefix(path, r.Sandbox.Dir+"/") {
			continue
		}
		owner := "the user's own checkout"
		relativePath, isInside := strings.CutPrefix(path, r.Project.Root.Dir+"/")
		if mainCheckout, isLinked := r.Project.MainCheckout(); !isInside && isLinked {
			relativePath, isInside = strings.CutPrefix(path, mainCheckout+"/")
		}
		if !isInside {
			slot, isFound := r.Project.Pool(r.Policy).FindSlotByPath(path)
			owner = "another attempt's workspace"
			if relativePath, isInside = strings.CutPrefix(path, slot.Dir+"/"); !isFound || !isInside {
				continue
			}
		}
		return fmt.Sprintf("Hop denied this write: %s is in %s. Use your own copy, %s", path, owner, filepath.Join(r.Sandbox.Dir, relativePath))
	}
	return ""
}

// checkoutWatcher detects what findWriteDenial cannot prevent: changes to the user's
// checkout, and to the stash that all worktrees share. One landing at a time uses it.
type checkoutWatcher struct {
	recorder *capture.Recorder
	since    time.Time
}

// fileClockTick is how far the coarse clock of file times may lag.
const fileClockTick = 4 * time.Millisecond

func (w *checkoutWatcher) reset() { w.since = time.Now().Add(-fileClockTick) }

// hasChangedSince reports whether the inode of path, or of its nearest existing
// ancestor, changed after since.
func hasChangedSince(path string, since time.Time) bool {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return filepath.Dir(path) != path && hasChangedSince(filepath.Dir(path), since)
	}
	return time.Unix(stat.Ctim.Unix()).After(since)
}

// reportChanges records what changed in the checkout since the last report, and
// returns notices about it. Hop cannot tell who made those changes, and keeps them.
func (w *checkoutWatcher) reportChanges(ctx context.Context) (notices []string) {
	p, since := w.recorder.Project, w.since
	w.reset()
	paths, err := p.Root.ListUncommittedPaths(ctx)
	if err != nil {
		return []string{"could not see whether your checkout changed: " + err.Error()}
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return !hasChangedSince(filepath.Join(p.Root.Dir, path), since) })
	if attempt, err := w.recorder.LoadAttempt(); err == nil && len(paths) > 0 {
		if paths = w.removeLandedPaths(ctx, attempt, paths); len(paths) > 0 {
			notices = append(notices, "your own checkout changed meanwhile, and was left as it is: "+git.FormatPaths(paths))
			_ = p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
				return tx.RecordEvent(ledger.RootChanged, attempt.ID, attempt.Prompt, paths)
			}) // the notice suffices
		}
	}
	stashLog := filepath.Join(p.Root.CommonDir, "logs", "refs", "stash")
	if _, err := os.Lstat(stashLog); err == nil && hasChangedSince(stashLog, since) {
		if attempts, _ := p.Ledger.ListUnfinishedAttempts(); len(attempts) > 1 {
			notices = append(notices, "the stash changed, and every attempt shares it: look at `git stash list` before a pop")
		}
	}
	return notices
}

// removeLandedPaths removes the paths that look uncommitted because Hop wrote them:
// during a delivery, or with land.root = "files".
func (w *checkoutWatcher) removeLandedPaths(ctx context.Context, attempt ledger.Attempt, paths []string) []string {
	p := w.recorder.Project
	start, _ := p.Ledger.LoadState(attempt.Anchor)
	head, _ := p.Ledger.LoadHead(ledger.AcceptedHead(attempt.Branch))
	if files, _ := p.Ledger.LoadHead(ledger.FilesHead(attempt.Branch)); files.ID != "" {
		start, _ = p.Ledger.LoadHead(ledger.TipHead(attempt.Branch))
	}
	landed, _ := p.Root.ListChanges(ctx, start.Roots.Tree, head.Roots.Tree)
	return slices.DeleteFunc(paths, func(path string) bool {
		return slices.ContainsFunc(landed, func(change git.Change) bool { return change.Path == path })
	})
}
