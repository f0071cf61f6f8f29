// Package queue orders the landings on a branch.
//
// The queue is a directory of locked files, and has no daemon: each landing runs in
// its own process and reads the entries ahead of it. The queue gives order and lets
// checks overlap. Safety rests on the accepted head's compare-and-swap instead.
package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"hop/internal/git"
	"hop/internal/poll"
	"hop/internal/project"
	"hop/ledger"
)

const (
	heartbeatInterval = time.Second
	// StallTimeout is how long a file may lack a heartbeat before waiters skip its
	// owner, so that a suspended process blocks nobody.
	StallTimeout = 15 * time.Second
)

// Entry is a position in a branch's queue: a locked file whose name has a sequence
// number and the proposal. The entry disappears when its process dies.
type Entry struct {
	path          string
	lock          *flock.Flock
	stopHeartbeat func()
}

func queueDirectory(p *project.Project, branch string) string {
	return filepath.Join(p.Dir, "queue", url.PathEscape(branch))
}

// Enqueue adds proposal to the end of branch's queue.
func Enqueue(p *project.Project, branch string, proposal ledger.StateID) (*Entry, error) {
	directory := queueDirectory(p, branch)
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, err
	}
	// The file gets its name only once it is locked, or a reader would delete it.
	suffix := rand.Text() + "-" + string(proposal)
	entry := &Entry{lock: flock.New(filepath.Join(directory, "."+suffix))}
	if err := entry.lock.Lock(); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(directory)
	var lastSeq uint64
	for _, file := range files {
		digits, _, _ := strings.Cut(file.Name(), ".")
		seq, _ := strconv.ParseUint(digits, 10, 64) // 0 for a file with no number yet
		lastSeq = max(lastSeq, seq)
	}
	if entry.path = filepath.Join(directory, fmt.Sprintf("%012d.%s", lastSeq+1, suffix)); err == nil {
		err = os.Rename(entry.lock.Path(), entry.path)
	}
	if err != nil {
		entry.lock.Unlock()
		return nil, err
	}
	entry.stopHeartbeat = StartHeartbeat(entry.path)
	return entry, nil
}

// Remove takes the entry out of its queue.
func (e *Entry) Remove() {
	e.stopHeartbeat()
	os.Remove(e.path)
	e.lock.Unlock()
}

// ListAhead lists, from the front, the proposals before e whose processes are running.
func (e *Entry) ListAhead() ([]ledger.StateID, error) {
	return listEntries(filepath.Dir(e.path), filepath.Base(e.path), StallTimeout)
}

// PublishRewrite tells the entries behind e that a commit hook turned the merged tree
// from into the tree to, so that they merge onto what will land.
func (e *Entry) PublishRewrite(from, to git.Hash) error {
	file, err := os.OpenFile(e.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, from, to)
	return errors.Join(err, file.Close())
}

// ReadRewritesAhead returns what the entries before e have published, keyed by the merged tree.
// It skips what it cannot read, which costs only a repeated check.
func (e *Entry) ReadRewritesAhead() map[git.Hash]git.Hash {
	rewrites := map[git.Hash]git.Hash{}
	directory, name := filepath.Split(e.path)
	files, _ := os.ReadDir(directory)
	for _, file := range files {
		if file.Name() >= name {
			break
		}
		content, _ := os.ReadFile(filepath.Join(directory, file.Name()))
		for line := range strings.Lines(string(content)) {
			if trees := strings.Fields(line); len(trees) == 2 && len(trees[0]) == len(trees[1]) {
				rewrites[git.Hash(trees[0])] = git.Hash(trees[1])
			}
		}
	}
	return rewrites
}

// List lists, from the front, all proposals in branch's queue.
func List(p *project.Project, branch string) ([]ledger.StateID, error) {
	return listEntries(queueDirectory(p, branch), "~", math.MaxInt64)
}

// listEntries lists the entries that sort before endName and had a heartbeat within
// stallTimeout. It deletes those whose process has died.
func listEntries(directory, endName string, stallTimeout time.Duration) ([]ledger.StateID, error) {
	files, err := os.ReadDir(directory)
	if err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	var proposals []ledger.StateID
	for _, file := range files {
		name := file.Name()
		if name[0] == '.' || name >= endName {
			continue
		}
		probe := flock.New(filepath.Join(directory, name), flock.SetFlag(os.O_RDONLY))
		if isAbandoned, _ := probe.TryRLock(); isAbandoned {
			os.Remove(probe.Path())
			probe.Unlock()
		} else if info, err := file.Info(); err == nil && time.Since(info.ModTime()) < stallTimeout {
			_, proposal, _ := strings.Cut(name, "-")
			proposals = append(proposals, ledger.StateID(proposal))
		}
	}
	return proposals, nil
}

// StartHeartbeat updates the modification time of path every second, until stop is called.
func StartHeartbeat(path string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	worker.Go(func() {
		for poll.Sleep(ctx, heartbeatInterval) == nil {
			_ = os.Chtimes(path, time.Time{}, time.Now()) // at worst, waiters skip this process
		}
	})
	return func() {
		cancel()
		worker.Wait()
	}
}
