package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// HeadMoveKind is the way in which a command moved HEAD.
type HeadMoveKind int

// The kinds of move.
const (
	HeadCommitted     HeadMoveKind = iota // to a commit that the command created
	HeadAmended                           // the same, in place of the previous commit
	HeadCheckedOut                        // by checkout, switch, reset, bisect or an abort
	HeadFastForwarded                     // by merge or pull
	HeadRebased                           // by a rebase or cherry-pick, to a commit that existed
	HeadRebasedBranch                     // to the rebased tip of a branch, which is now checked out
)

// HeadMove is an entry of HEAD's reflog.
type HeadMove struct {
	Kind HeadMoveKind
	To   Hash
}

// ListHeadMoves returns the moves of HEAD since ClearHeadMoves, oldest first.
func (r *Repo) ListHeadMoves(ctx context.Context) ([]HeadMove, error) {
	entries, err := r.readReflogs(ctx, "HEAD")
	var moves []HeadMove
	for _, entry := range slices.Backward(entries) {
		moves = append(moves, HeadMove{Kind: classifyHeadMove(entry.Message), To: entry.Commit})
	}
	return moves, err
}

// classifyHeadMove classifies a reflog message, which Git does not translate. The message
// is an action such as "pull --rebase (pick)", a colon, and a detail or a commit's subject.
func classifyHeadMove(message string) HeadMoveKind {
	action, detail, _ := strings.Cut(message, ": ")
	command, _, _ := strings.Cut(action, " ")
	switch {
	case action == "commit (amend)":
		return HeadAmended
	case strings.HasSuffix(action, "(abort)"):
		return HeadCheckedOut
	case strings.HasSuffix(action, "(start)"), strings.HasSuffix(action, "(reset)"), command != "commit" && detail == "fast-forward":
		return HeadRebased
	case strings.HasSuffix(action, "(finish)"):
		return HeadRebasedBranch
	case (command == "merge" || command == "pull") && strings.HasPrefix(detail, "Fast-forward"):
		return HeadFastForwarded
	case slices.Contains([]string{"commit", "merge", "pull", "rebase", "cherry-pick", "revert", "am"}, command) && detail != "":
		return HeadCommitted
	}
	return HeadCheckedOut
}

// maxRecentCheckouts is how many of HEAD's moves HasCheckedOutSince reads.
const maxRecentCheckouts = 1000

// HasCheckedOutSince reports whether this working tree has switched to branch since a time.
func (r *Repo) HasCheckedOutSince(ctx context.Context, branch string, since time.Time) (bool, error) {
	entries, err := r.readReflogs(ctx, fmt.Sprint("--max-count=", maxRecentCheckouts), "HEAD")
	return slices.ContainsFunc(entries, func(entry ReflogEntry) bool {
		return entry.Time >= since.Unix() && strings.HasPrefix(entry.Message, "checkout: ") && strings.HasSuffix(entry.Message, " to "+branch)
	}), err
}

// ClearHeadMoves empties HEAD's reflog. Git appends to a reflog that exists, whatever
// core.logAllRefUpdates says.
func (r *Repo) ClearHeadMoves(ctx context.Context) error {
	if _, err := os.Stat(filepath.Join(r.GitDir, "reftable")); err == nil {
		return r.runArgs(ctx, "reflog", "expire", "--expire=all", "HEAD")
	}
	if err := os.MkdirAll(filepath.Join(r.GitDir, "logs"), 0o777); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.GitDir, "logs", "HEAD"), nil, 0o666)
}

// HasHeadStayedAt reports whether HEAD is known, without a Git process, to have been
// detached at commit since ClearHeadMoves.
func (r *Repo) HasHeadStayedAt(commit Hash) bool {
	head, _ := os.ReadFile(filepath.Join(r.GitDir, "HEAD"))
	reflog, err := os.Stat(filepath.Join(r.GitDir, "logs", "HEAD"))
	return string(head) == string(commit)+"\n" && err == nil && reflog.Size() == 0
}

// Operation is a Git command that can stop before it has finished.
type Operation struct {
	Name         string
	AbortCommand string
	stateFile    string
}

// The operations that only some callers of FindOperation care about.
var (
	Bisection = Operation{"bisection", "git bisect reset", "BISECT_LOG"}
	Revert    = Operation{"revert", "git revert --abort", "REVERT_HEAD"}
)

// FindOperation returns the operation in progress, unless that is ignored, or the zero Operation.
func (r *Repo) FindOperation(ignored Operation) Operation {
	for _, operation := range [...]Operation{
		{"rebase", "git rebase --abort", "rebase-merge"},
		{"`git am`", "git am --abort", "rebase-apply/applying"},
		{"rebase", "git rebase --abort", "rebase-apply"},
		{"merge", "git merge --abort", "MERGE_HEAD"},
		{"cherry-pick", "git cherry-pick --abort", "CHERRY_PICK_HEAD"},
		Revert,
		{"cherry-pick or revert", "git cherry-pick --abort", "sequencer"},
		Bisection,
	} {
		if _, err := os.Lstat(filepath.Join(r.GitDir, operation.stateFile)); err == nil && operation != ignored {
			return operation
		}
	}
	return Operation{}
}
