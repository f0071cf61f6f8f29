package project

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"hop/internal/poll"
)

const (
	// LockPollInterval is how often a waiter retries a lock. A blocking flock
	// would return sooner, but nothing could cancel it.
	LockPollInterval = 2 * time.Millisecond
	// lockNoticeDelay is how long a wait for a lock lasts before it is reported.
	lockNoticeDelay = 2 * time.Second
)

// NewFlock returns the project's kernel lock with this name, not yet acquired.
func (p *Project) NewFlock(name string) (*flock.Flock, error) {
	dir := filepath.Join(p.Dir, "locks")
	return flock.New(filepath.Join(dir, name)), os.MkdirAll(dir, 0o700)
}

// Lock acquires the project's lock with this name and returns its release function.
func (p *Project) Lock(ctx context.Context, name string) (unlock func(), err error) {
	lock, err := p.NewFlock(name)
	if err == nil {
		err = p.AcquireFlock(ctx, lock)
	}
	if err != nil {
		return nil, err
	}
	return func() { lock.Unlock() }, nil
}

// LockTransient is Lock for a name that is unique to one session or conversation.
// The release function deletes the lock file, so that such files do not accumulate.
func (p *Project) LockTransient(ctx context.Context, name string) (unlock func(), err error) {
	lock, err := p.NewFlock(name)
	for err == nil {
		if err = p.AcquireFlock(ctx, lock); err != nil {
			break
		}
		// The previous holder may have deleted the file that this process locked.
		locked, _ := lock.Stat()
		if current, err := os.Stat(lock.Path()); err == nil && os.SameFile(locked, current) {
			return func() {
				os.Remove(lock.Path())
				lock.Unlock()
			}, nil
		}
		lock.Unlock()
	}
	return nil, err
}

// AcquireFlock acquires lock and writes this process's pid to the lock file. If
// the wait exceeds lockNoticeDelay, it passes the holder's pid to OnLockWait.
func (p *Project) AcquireFlock(ctx context.Context, lock *flock.Flock) error {
	noticeTime, isReported := time.Now().Add(lockNoticeDelay), p.OnLockWait == nil
	err := poll.Until(ctx, LockPollInterval, func() (bool, error) {
		if err := context.Cause(ctx); err != nil {
			return false, err
		}
		isLocked, err := lock.TryLock()
		if !isLocked && !isReported && time.Now().After(noticeTime) {
			isReported = true
			p.OnLockWait(fmt.Sprintf("waiting for process %s, which holds the lock %s; if that process is suspended, resume it with `fg` or terminate it",
				cmp.Or(readHolderPID(lock), "of unknown pid"), lock.Path()))
		}
		return isLocked, err
	})
	if err != nil {
		return fmt.Errorf("acquire the lock %s: %w", lock.Path(), err)
	}
	if pid := strconv.Itoa(os.Getpid()); readHolderPID(lock) != pid {
		_ = os.WriteFile(lock.Path(), []byte(pid), 0o600) // only the notice depends on it
	}
	return nil
}

func readHolderPID(lock *flock.Flock) string {
	pid, _ := os.ReadFile(lock.Path())
	return string(pid)
}

// WithLockObserver returns a view of p that reports long lock waits to onLockWait.
// Only p itself may be closed.
func (p *Project) WithLockObserver(onLockWait func(message string)) *Project {
	observed := *p
	observed.OnLockWait = onLockWait
	return &observed
}
