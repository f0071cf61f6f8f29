package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"hop/internal/usererr"
)

// FastForward describes an update of the user's checkout from commit From to its descendant To.
type FastForward struct {
	Branch   string // "" for a detached HEAD
	From, To Hash
	// RecordedTrees are trees that To is based on: the user's recorded edits, or files that Hop
	// wrote earlier. A file that still equals its entry in one of them may be overwritten.
	RecordedTrees []Hash
	IndexOnly     IndexOnlyPaths
	// IsResuming means that an earlier update was interrupted, so a missing or partially written
	// file is not a change by the user.
	IsResuming bool
}

func (f FastForward) ref() string {
	if f.Branch == "" {
		return "HEAD"
	}
	return BranchRef(f.Branch)
}

// ErrBranchMoved means that a branch, or the HEAD that had it checked out, has changed since the
// caller read it.
var ErrBranchMoved = errors.New("the branch has moved")

// FindBranchCheckout returns the working tree that has branch checked out, or nil. It fails if
// branch is being rebased or bisected, because Git would later reset it.
func (r *Repo) FindBranchCheckout(ctx context.Context, branch string) (*Repo, error) {
	if current, err := r.ReadCurrentBranch(ctx); err != nil || current == branch && !r.IsBare() {
		return r, err
	}
	for _, gitDir := range append(globPaths(r.CommonDir, "worktrees/*"), r.CommonDir) {
		for _, file := range []string{"rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"} {
			name, _ := os.ReadFile(filepath.Join(gitDir, file))
			if strings.TrimPrefix(strings.TrimSpace(string(name)), BranchRef("")) == branch {
				return nil, usererr.New(usererr.RootBlocked, "branch %s has a rebase or bisection in progress", branch).
					WithHint("finish or abort it")
			}
		}
	}
	dir, err := r.runText(ctx, "for-each-ref", "--format=%(worktreepath)", BranchRef(branch))
	if err != nil || dir == "" {
		return nil, err
	}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil // a worktree that was deleted but not pruned
	}
	return Discover(ctx, dir, r.env)
}

// MoveBranch updates f.Branch to f.To if it is still at f.From. It modifies no file or index.
func (r *Repo) MoveBranch(ctx context.Context, f FastForward) error {
	err := r.runArgs(ctx, "update-ref", "-m", "hop: land", f.ref(), string(f.To), string(f.From))
	if err != nil {
		if tip, resolveErr := r.Resolve(ctx, f.ref()); resolveErr == nil && tip != f.From {
			return ErrBranchMoved
		}
	}
	return err
}

// PreparedFastForward is a validated FastForward. It holds the index lock, so the user cannot
// commit or switch branches until Close.
type PreparedFastForward struct {
	repo    *Repo
	request FastForward
}

// PrepareFastForward locks the index and verifies that f can update the branch, the index and the
// files. The caller must exclude other Hop processes, and close the result.
func (r *Repo) PrepareFastForward(ctx context.Context, f FastForward) (*PreparedFastForward, error) {
	if err := r.lockIndex(ctx); err != nil {
		return nil, err
	}
	prepared := &PreparedFastForward{repo: r, request: f}
	if err := prepared.validate(ctx); err != nil {
		prepared.Close()
		return nil, err
	}
	return prepared, nil
}

// RequireNoOperationInProgress fails if a merge, rebase, am, cherry-pick or revert is unfinished.
func (r *Repo) RequireNoOperationInProgress() error {
	if operation := r.FindOperation(Bisection); operation.Name != "" {
		return usererr.New(usererr.RootBlocked, "%s has a %s in progress", r.Dir, operation.Name).WithHint("finish or abort it")
	}
	return nil
}

func (f *PreparedFastForward) validate(ctx context.Context) error {
	r := f.repo
	if err := r.RequireNoOperationInProgress(); err != nil {
		return err
	}
	branch, err := r.ReadCurrentBranch(ctx)
	if err != nil {
		return err
	}
	tip, err := r.Resolve(ctx, f.request.ref())
	if err != nil {
		return err
	}
	if branch != f.request.Branch || tip != f.request.From {
		return ErrBranchMoved
	}
	_, err = r.validateFilesAndIndex(ctx, f.request)
	return err
}

// Apply updates the files, then the index, then the branch, as `git merge` does. If it fails
// partway, the same FastForward with IsResuming set completes the update.
func (f *PreparedFastForward) Apply(ctx context.Context) error {
	r := f.repo
	index, tempIndex := filepath.Join(r.GitDir, "index"), filepath.Join(r.GitDir, fmt.Sprint(tempIndexPrefix, os.Getpid()))
	// Git replaces an index and never modifies it, so a hard link is enough where it is supported.
	if os.Link(index, tempIndex) != nil {
		if err := CopyFile(index, tempIndex); err != nil {
			return err
		}
	}
	from, err := f.applyIndexOnlyChanges(ctx, tempIndex)
	if err != nil {
		return err
	}
	// With -m, Git checks each file again just before it writes. It compares timestamps, so it also
	// rejects files whose content is correct.
	if f.readTree(ctx, tempIndex, "-m", from) != nil {
		if err := f.overwriteFiles(ctx, tempIndex, from); err != nil {
			return err
		}
	}
	if err := os.Rename(tempIndex, index); err != nil {
		return err
	}
	return r.MoveBranch(ctx, f.request)
}

// applyIndexOnlyChanges applies the changes that write no file to tempIndex, and returns the From
// of the request with those changes, so that `git read-tree` skips their paths.
func (f *PreparedFastForward) applyIndexOnlyChanges(ctx context.Context, tempIndex string) (Hash, error) {
	if len(f.request.IndexOnly) == 0 {
		return f.request.From, nil
	}
	_, changes, err := f.repo.partitionChanges(ctx, f.request)
	if err != nil {
		return "", err
	}
	entries := collectNewEntries(changes)
	if err := f.openIndex(tempIndex).SetEntries(ctx, entries); err != nil {
		return "", err
	}
	return f.repo.EditTree(ctx, f.request.From, entries)
}

func (f *PreparedFastForward) openIndex(path string) Index {
	return Index{f.repo, path, []string{"core.splitIndex=false", "core.ignoreStat=false"}}
}

// overwriteFiles validates the files by content and then overwrites them.
func (f *PreparedFastForward) overwriteFiles(ctx context.Context, tempIndex string, from Hash) error {
	staged, err := f.repo.validateFilesAndIndex(ctx, f.request)
	if err != nil {
		return err
	}
	if err := f.openIndex(tempIndex).setOldEntries(ctx, staged); err != nil {
		return err
	}
	return f.readTree(ctx, tempIndex, "--reset", from)
}

func (f *PreparedFastForward) readTree(ctx context.Context, index, modeFlag string, from Hash) error {
	return f.repo.run(ctx, invocation{
		args:      []string{"read-tree", modeFlag, "-u", "--no-recurse-submodules", string(from), string(f.request.To)},
		indexPath: index,
	})
}

// Close releases the index lock.
func (f *PreparedFastForward) Close() { f.repo.UnlockIndex() }
