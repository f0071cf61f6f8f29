package git

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ReflogEntry is one update of a ref.
type ReflogEntry struct {
	Ref     string
	Commit  Hash // the ref's value after the update
	Time    int64
	Message string
}

// readReflogs returns the entries of the refs that selection names, newest first for each ref.
func (r *Repo) readReflogs(ctx context.Context, selection ...string) (entries []ReflogEntry, err error) {
	args := []string{"log", "--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gD %gs"}
	out, err := r.runText(ctx, slices.Concat(args, selection, []string{"--"})...)
	for line := range strings.Lines(out) {
		commit, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		selector, message, _ := strings.Cut(rest, " ")
		ref, date, _ := strings.Cut(strings.TrimSuffix(selector, "}"), "@{")
		seconds, _ := strconv.ParseInt(date, 10, 64)
		entries = append(entries, ReflogEntry{Ref: ref, Commit: Hash(commit), Time: seconds, Message: message})
	}
	return entries, err
}

// maxHeadReflogEntries bounds the search for the last checkout.
const maxHeadReflogEntries = 1000

// ListCommitsSinceCheckout returns the values that HEAD has had since the last `git checkout` or
// `git switch`, newest first, and the branch or revision which that command named, if any.
func (r *Repo) ListCommitsSinceCheckout(ctx context.Context) (commits []Hash, checkedOut string, err error) {
	entries, err := r.readReflogs(ctx, fmt.Sprint("--max-count=", maxHeadReflogEntries), "HEAD")
	for _, entry := range entries {
		commits = append(commits, entry.Commit)
		if move, isCheckout := strings.CutPrefix(entry.Message, "checkout: moving from "); isCheckout {
			_, checkedOut, _ = strings.Cut(move, " to ")
			break
		}
	}
	return commits, checkedOut, err
}

// ListCommitsSinceCreation returns the values that branch has had, or nil if its reflog does not
// reach back to its creation.
func (r *Repo) ListCommitsSinceCreation(ctx context.Context, branch string) (commits []Hash, err error) {
	entries, err := r.readReflogs(ctx, BranchRef(branch))
	if len(entries) == 0 || !strings.HasPrefix(entries[len(entries)-1].Message, "branch: Created from ") {
		return nil, err
	}
	for _, entry := range entries {
		commits = append(commits, entry.Commit)
	}
	return commits, err
}

// BranchRename is a reflog's record that a branch had another name.
type BranchRename struct {
	ID      string // unique in the branch's reflog, and unchanged by later renames
	OldName string
	Name    string // the branch's name now
	Time    int64
	History []Hash // the values that the branch had up to the rename
}

// renamePattern matches Git's message, and that of libgit2, which is in lower case.
var renamePattern = regexp.MustCompile(`^[Bb]ranch: (renamed|copied) refs/heads/(\S+) to refs/heads/\S+$`)

// ListBranchRenames returns the renames of all existing branches, oldest first for each branch.
func (r *Repo) ListBranchRenames(ctx context.Context) (renames []BranchRename, err error) {
	entries, err := r.readReflogs(ctx, "--branches")
	history, counts := map[string][]Hash{}, map[ReflogEntry]int{}
	for _, entry := range slices.Backward(entries) {
		name := strings.TrimPrefix(entry.Ref, BranchRef(""))
		history[name] = append(history[name], entry.Commit)
		switch match := renamePattern.FindStringSubmatch(entry.Message); {
		case match == nil:
		case match[1] == "copied": // the earlier entries are those of the copy's source
			renames = slices.DeleteFunc(renames, func(rename BranchRename) bool { return rename.Name == name })
		default:
			counts[entry]++
			id := fmt.Sprint(entry.Commit, " ", entry.Time, " ", counts[entry], " ", entry.Message)
			renames = append(renames, BranchRename{ID: id, OldName: match[2], Name: name, Time: entry.Time, History: history[name]})
		}
	}
	return renames, err
}

// timestampGranularity is the coarsest resolution of a supported file system's timestamps.
const timestampGranularity = 2 * time.Second

// ReadBranchNamesVersion returns a value that changes when a branch is renamed, without running
// Git. It returns "" if the last change is so recent that another could have the same timestamp.
func (r *Repo) ReadBranchNamesVersion() string {
	newest := time.Unix(0, 0)
	observe := func(info fs.FileInfo, err error) {
		if err == nil && info.ModTime().After(newest) {
			newest = info.ModTime()
		}
	}
	observe(os.Stat(filepath.Join(r.CommonDir, "reftable")))
	// A rename moves the branch's reflog, which modifies a directory. An append does not.
	_ = filepath.WalkDir(filepath.Join(r.CommonDir, "logs", "refs", "heads"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			observe(entry.Info())
		}
		return nil
	})
	if time.Since(newest).Abs() < timestampGranularity {
		return ""
	}
	return strconv.FormatInt(newest.UnixNano(), 10)
}
