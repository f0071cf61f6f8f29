package git

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"math/bits"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// In a colocated repository, Jujutsu keeps HEAD at the first parent of its working-copy commit, and
// that commit's changes appear to Git as uncommitted.

// IsJujutsu reports whether the working tree is also a Jujutsu workspace.
func (r *Repo) IsJujutsu() bool {
	_, err := os.Stat(filepath.Join(r.Dir, ".jj", "repo"))
	return err == nil
}

// HasRewriteOf reports whether tip's history has a commit with the Jujutsu change id of commit, as
// it does after `jj squash`, `jj describe` or `jj rebase`.
func (r *Repo) HasRewriteOf(ctx context.Context, commit, tip Hash) (bool, error) {
	raw, err := r.runText(ctx, "cat-file", "commit", string(commit))
	if err != nil {
		return false, err
	}
	headers, _, _ := strings.Cut(raw, "\n\n")
	_, changeID, hasHeader := strings.Cut(headers, "\nchange-id ")
	if changeID, _, _ = strings.Cut(changeID, "\n"); !hasHeader {
		changeID = deriveChangeID(commit)
	}
	// This format indents the message, so only a header can match.
	out, err := r.runText(ctx, "rev-list", "--header", "--max-count=1000", string(tip), "^"+string(commit), "--")
	return strings.Contains(out, "\nchange-id "+changeID+"\n"), err
}

// deriveChangeID returns the change id that Jujutsu gives a commit with no change-id header: the
// last 128 bits of its hash in reverse order, written with the digits z to k.
func deriveChangeID(commit Hash) string {
	hash, _ := hex.DecodeString(string(commit))
	var id []byte
	for _, b := range slices.Backward(hash[max(0, len(hash)-16):]) {
		b = bits.Reverse8(b)
		id = append(id, 'z'-b>>4, 'z'-b&0xf)
	}
	return string(id)
}

// JujutsuChange is a working-copy commit that has content, a description, a bookmark or a child.
// When Git moves HEAD, Jujutsu leaves such a commit behind and starts another.
type JujutsuChange struct {
	repo    *Repo
	id      string
	parents []string
}

// FindJujutsuChange returns the working-copy commit whose first parent is head. It returns nil if
// Jujutsu would discard that commit, or if jj cannot be run. It modifies nothing.
func (r *Repo) FindJujutsuChange(ctx context.Context, head Hash) *JujutsuChange {
	if !r.IsJujutsu() {
		return nil
	}
	out, err := r.runJujutsu(ctx, "--ignore-working-copy", "log", "--no-graph",
		"-r", `@ ~ ((empty() & description(exact:"") & visible_heads()) ~ bookmarks() ~ merges())`,
		"-T", `change_id ++ " " ++ parents.map(|parent| parent.commit_id()).join(" ")`)
	fields := strings.Fields(out)
	if err != nil || len(fields) < 2 || Hash(fields[1]) != head {
		return nil
	}
	return &JujutsuChange{repo: r, id: fields[0], parents: fields[1:]}
}

// RebaseOnto makes c the working-copy commit again after HEAD and the files have moved to head. It
// keeps its change id, description, bookmarks and descendants. No file is written. The index must
// not be locked.
func (c *JujutsuChange) RebaseOnto(ctx context.Context, head Hash) error {
	// This command imports HEAD, and records the files in a new working-copy commit.
	replacement, err := c.repo.runJujutsu(ctx, "log", "--no-graph", "-r", "@", "-T", "change_id")
	if err != nil || replacement == c.id {
		return err
	}
	rebase := []string{"rebase", "-s", c.id, "-d", string(head)}
	for _, parent := range c.parents[1:] {
		rebase = append(rebase, "-d", parent)
	}
	for _, args := range [][]string{rebase, {"restore", "--from", replacement, "--into", c.id}, {"edit", c.id}} {
		if _, err := c.repo.runJujutsu(ctx, append([]string{"--ignore-working-copy"}, args...)...); err != nil {
			return err
		}
	}
	// `jj edit` has abandoned the replacement already if it was empty.
	_, err = c.repo.runJujutsu(ctx, "--ignore-working-copy", "abandon", "present("+replacement+")")
	return err
}

// jujutsuTimeout bounds one jj command, which may wait for a lock or a signing key.
const jujutsuTimeout = time.Minute

func (r *Repo) runJujutsu(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, jujutsuTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "jj", append([]string{"--no-pager", "--color=never", "--quiet"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = r.Dir, r.env, &stderr, jujutsuTimeout
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("jj %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}
