package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"hop/internal/usererr"
)

// Git's locks are files, which remain after Git is killed. A Git process that Hop started may also
// keep running after Hop dies. These functions handle both cases, only for locks that such a
// process must have created.

// staleLockAge is the age after which the owner of such a lock is assumed to be dead.
const staleLockAge = 2 * time.Second

// waitForLockRelease waits until the file lock is removed, and removes it after staleLockAge.
func waitForLockRelease(lock string) {
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		info, err := os.Lstat(lock)
		if err != nil {
			return
		}
		if max(time.Since(info.ModTime()), time.Since(start)) > staleLockAge {
			os.Remove(lock)
			return
		}
	}
}

// clearHopRefLock waits for the lock of ref, if it is under hopRefPrefix. A kernel lock serializes
// Hop's writers of such a ref, so the only other possible owner is `git pack-refs`.
func (r *Repo) clearHopRefLock(ref string) {
	if strings.HasPrefix(ref, hopRefPrefix) {
		waitForLockRelease(filepath.Join(r.CommonDir, ref+".lock"))
	}
}

// waitForTempIndexLocks waits for Git processes that a dead Hop process left writing files.
func (r *Repo) waitForTempIndexLocks() {
	for _, lock := range globPaths(r.GitDir, tempIndexPrefix+"*.lock", tempCheckoutPrefix+"*/*.lock") {
		waitForLockRelease(lock)
	}
}

// ClearFastForwardLocks clears the locks of an interrupted update of branch to the commit to. A
// lock belongs to that update only if its content is empty or a prefix of to.
func (r *Repo) ClearFastForwardLocks(branch string, to Hash) {
	r.waitForTempIndexLocks()
	for _, lock := range []string{filepath.Join(r.CommonDir, BranchRef(branch)+".lock"), filepath.Join(r.GitDir, "HEAD.lock")} {
		if pending, err := os.ReadFile(lock); err == nil && strings.HasPrefix(string(to)+"\n", string(pending)) {
			waitForLockRelease(lock)
		}
	}
}

// ClearDetachLocks clears the locks of an interrupted WriteFiles or DetachHead in a workspace.
func (r *Repo) ClearDetachLocks() {
	r.waitForTempIndexLocks()
	for _, name := range []string{"index", "HEAD", "ORIG_HEAD"} {
		waitForLockRelease(filepath.Join(r.GitDir, name+".lock"))
	}
}

const (
	// indexLockTarget is the target of the symbolic link that Hop creates as index.lock. Git treats
	// any file of that name as a lock, and the link distinguishes Hop's lock from others.
	indexLockTarget = "held-by-hop"
	// indexLockTimeout is longer than an editor's background `git status` takes.
	indexLockTimeout = 3 * time.Second
)

func (r *Repo) lockIndex(ctx context.Context) error {
	lock := filepath.Join(r.GitDir, "index.lock")
	for deadline := time.Now().Add(indexLockTimeout); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		err := os.Symlink(indexLockTarget, lock)
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		if time.Now().After(deadline) {
			return usererr.New(usererr.RootBlocked, "another Git process holds %s", lock).
				WithHint("let it finish or, if none is running, remove that file")
		}
	}
	return context.Cause(ctx)
}

// IsIndexLockedByHop reports whether index.lock exists and Hop created it.
func (r *Repo) IsIndexLockedByHop() bool {
	target, _ := os.Readlink(filepath.Join(r.GitDir, "index.lock"))
	return target == indexLockTarget
}

// UnlockIndex removes index.lock, if Hop created it, and the temporary indexes written under that
// lock. The caller must exclude other Hop processes.
func (r *Repo) UnlockIndex() {
	if !r.IsIndexLockedByHop() {
		return
	}
	r.waitForTempIndexLocks()
	for _, path := range globPaths(r.GitDir, tempIndexPrefix+"*") {
		os.RemoveAll(path)
	}
	os.Remove(filepath.Join(r.GitDir, "index.lock"))
}
