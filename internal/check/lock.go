package check

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"hop/internal/poll"
	"hop/internal/project"
	"hop/internal/queue"
)

// checkLock is the right to run a check. All of a project's checks share one
// kernel lock, which a check that must run alone acquires exclusively.
type checkLock struct {
	lock          *flock.Flock
	tokenPath     string // has the token of the last check to start, and every check's heartbeat
	token         string
	foundOthers   bool // other checks were running when this one started
	stopHeartbeat func()
}

// acquireCheckLock waits until a check may run: beside others or, if isExclusive,
// when no other runs or can start. Waiters first pass a second lock one at a time,
// so that a stream of short checks cannot starve an exclusive one.
func acquireCheckLock(ctx context.Context, p *project.Project, isExclusive bool, stallTimeout time.Duration) (*checkLock, error) {
	entryLock, err := p.NewFlock("turnstile")
	if err != nil {
		return nil, err
	}
	l := &checkLock{tokenPath: filepath.Join(p.Dir, "locks", "last-check"), token: rand.Text()}
	if l.lock, err = p.NewFlock("checks"); err != nil {
		return nil, err
	}
	if err := l.waitForLock(ctx, entryLock.TryLock, stallTimeout); err != nil {
		return nil, err
	}
	defer entryLock.Unlock()
	tryLock := l.lock.TryLock
	if !isExclusive {
		isFree, err := l.lock.TryLock()
		if err != nil {
			return nil, err
		}
		l.lock.Unlock()
		l.foundOthers, tryLock = !isFree, l.lock.TryRLock
	}
	if err := l.waitForLock(ctx, tryLock, stallTimeout); err != nil {
		return nil, err
	}
	if err := os.WriteFile(l.tokenPath, []byte(l.token), 0o600); err != nil {
		l.lock.Unlock()
		return nil, err
	}
	l.stopHeartbeat = queue.StartHeartbeat(l.tokenPath)
	return l, nil
}

// waitForLock calls tryLock until it succeeds. It returns without the lock once no
// check has had a heartbeat for stallTimeout.
func (l *checkLock) waitForLock(ctx context.Context, tryLock func() (bool, error), stallTimeout time.Duration) error {
	lastHeartbeat := time.Now()
	return poll.Until(ctx, project.LockPollInterval, func() (bool, error) {
		if isLocked, err := tryLock(); isLocked || err != nil {
			return true, err
		}
		if info, err := os.Stat(l.tokenPath); err == nil && info.ModTime().After(lastHeartbeat) {
			lastHeartbeat = info.ModTime()
		}
		return time.Since(lastHeartbeat) >= stallTimeout, nil
	})
}

// hasRunConcurrently reports whether another check has run since the lock was acquired.
func (l *checkLock) hasRunConcurrently() bool {
	lastToken, _ := os.ReadFile(l.tokenPath)
	return l.foundOthers || string(lastToken) != l.token
}

func (l *checkLock) release() {
	l.stopHeartbeat()
	l.lock.Unlock()
}
