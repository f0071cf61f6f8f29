package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
)

// A pin is an entry in the reflog of pinLogRef, a ref that does not exist. `git gc` keeps the
// commits of every reflog, whereas push, clone, bundle and `git log --all` read only refs and the
// HEADs of worktrees.
const (
	pinLogRef = hopRefPrefix + "pins"
	// pinTimestamp is Git's TIME_MAX. An entry expires if it is older than the cutoff, and the cutoff
	// of `git reflog expire --expire=now` is TIME_MAX. No Git command accepts this timestamp as input,
	// so Hop writes the entries itself.
	pinTimestamp uint64 = math.MaxUint64
	// pinMessagePrefix starts the message of an entry. The commit and the label follow it.
	pinMessagePrefix = "hop pin "
	// maxPinLabelLength keeps an entry within one reftable block.
	maxPinLabelLength = 255
)

// pin is a commit that `git gc` must keep, with a label that names its owner.
type pin struct {
	commit Hash
	label  string
}

func (p pin) formatMessage() string {
	return fmt.Sprintf("%s%s %s\n", pinMessagePrefix, p.commit, p.label)
}

// PinCommits durably protects commits from `git gc`, without making them reachable from a ref. The
// caller must ensure that they exist and are synced.
func (r *Repo) PinCommits(ctx context.Context, label string, commits ...Hash) error {
	var pins []pin
	for _, commit := range commits {
		pins = append(pins, pin{commit, label})
	}
	return r.appendPins(ctx, pins)
}

func (r *Repo) appendPins(ctx context.Context, pins []pin) error {
	for _, p := range pins {
		if !isFullHash(string(p.commit)) || len(p.label) > maxPinLabelLength || strings.ContainsAny(p.label, "\n\x00") {
			return fmt.Errorf("invalid pin: commit %q, label %q", p.commit, p.label)
		}
	}
	if len(pins) == 0 {
		return nil
	}
	if r.usesReftable() {
		return r.appendReftablePins(ctx, pins)
	}
	var entries []byte
	for _, p := range pins {
		entries = fmt.Appendf(entries, "%s %s Hop <hop@localhost> %d +0000\t%s", strings.Repeat("0", len(p.commit)), p.commit, pinTimestamp, p.formatMessage())
	}
	for {
		if isAppended, err := r.appendToPinLog(entries); isAppended || err != nil {
			return err
		}
	}
}

func (r *Repo) pinLogPath() string { return filepath.Join(r.CommonDir, "logs", pinLogRef) }

// appendToPinLog appends entries in one write, without a lock, and syncs them. It returns false if
// `git reflog expire` replaced the file meanwhile, possibly with a copy that lacks entries.
func (r *Repo) appendToPinLog(entries []byte) (isAppended bool, err error) {
	path := r.pinLogPath()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return false, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return false, err
	}
	defer file.Close()
	opened, err := file.Stat()
	if err != nil {
		return false, err
	}
	// A crash may have left a partial line, which Git skips once it is terminated.
	lastByte := []byte{0}
	if _, err := file.ReadAt(lastByte, opened.Size()-1); err == nil && lastByte[0] != '\n' {
		entries = append([]byte{'\n'}, entries...)
	}
	if _, err := file.Write(entries); err != nil {
		return false, err
	}
	// Git locks the log before it reads it, so an expiry that starts after this wait sees entries.
	waitForLockRelease(path + ".lock")
	if current, err := os.Stat(path); err != nil || !os.SameFile(opened, current) {
		return false, nil //nolint:nilerr // the retry creates the file or reports the error
	}
	paths := []string{path, filepath.Dir(path)}
	if opened.Size() == 0 {
		paths = append(paths, r.CommonDir+"/logs/refs", r.CommonDir+"/logs", r.CommonDir)
	}
	return true, syncPaths(paths)
}

// listPinnedCommits returns the commit of each pin.
func (r *Repo) listPinnedCommits(ctx context.Context) (commits []Hash, err error) {
	var entries []byte
	if r.usesReftable() {
		// No other command prints the reflog of a ref that does not exist.
		entries, err = r.runOutput(ctx, invocation{
			args:   []string{"reflog", "expire", "--all", "--single-worktree", "--dry-run", "--verbose", "--expire=never", "--expire-unreachable=never"},
			config: refLockConfig,
		})
	} else if entries, err = os.ReadFile(r.pinLogPath()); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for entry := range bytes.Lines(entries) {
		_, message, _ := strings.Cut(string(entry), pinMessagePrefix)
		if commit, _, hasLabel := strings.Cut(message, " "); hasLabel && isFullHash(commit) {
			commits = append(commits, Hash(commit))
		}
	}
	return commits, err
}

// listPinExclusions returns a revision argument for each pin that excludes the commits it reaches.
func (r *Repo) listPinExclusions(ctx context.Context) ([]Hash, error) {
	commits, err := r.listPinnedCommits(ctx)
	for i := range commits {
		commits[i] = "^" + commits[i]
	}
	return commits, err
}

// ListUnpinnedTips returns the smallest subset of commits that reaches every member that no pin
// reaches.
func (r *Repo) ListUnpinnedTips(ctx context.Context, commits []Hash) (tips []Hash, err error) {
	exclusions, err := r.listPinExclusions(ctx)
	if err != nil {
		return nil, err
	}
	out, err := r.runOutput(ctx, invocation{args: []string{"rev-list", "--ignore-missing", "--topo-order", "--parents", "--stdin"}, stdin: joinRecords(append(exclusions, commits...), '\n')})
	reached := map[string]bool{}
	for line := range strings.Lines(string(out)) {
		hashes := strings.Fields(line)
		if !reached[hashes[0]] {
			tips = append(tips, Hash(hashes[0]))
		}
		for _, parent := range hashes[1:] {
			reached[parent] = true
		}
	}
	return tips, err
}

// CheckPinnedObjects fails if an object that only pins or Hop's refs reach is missing.
func (r *Repo) CheckPinnedObjects(ctx context.Context) error {
	commits, err := r.listPinnedCommits(ctx)
	if err != nil {
		return err
	}
	// A partial clone legitimately omits promisor objects.
	return r.run(ctx, invocation{
		args:  []string{"rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin", "--glob=" + hopRefPrefix + "*", "--not", "--branches", "--remotes"},
		stdin: joinRecords(commits, '\n'),
	})
}
