package git

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Head is what a working tree has checked out. During a rebase or a bisection, it is what the
// working tree returns to afterwards.
type Head struct {
	Branch      string // "" if detached
	Commit      Hash   // set only if detached
	IsSuspended bool   // a rebase or a bisection has moved HEAD elsewhere
}

func isFullHash(text string) bool {
	_, err := hex.DecodeString(text)
	return err == nil && len(text) >= 40
}

// ReadHead returns what the working tree has checked out.
func (r *Repo) ReadHead(ctx context.Context) (head Head, err error) {
	r = r.OrFallback()
	if head.Branch, err = r.ReadCurrentBranch(ctx); err != nil || head.Branch != "" {
		return head, err
	}
	for _, file := range []string{"BISECT_START", "rebase-merge/head-name", "rebase-merge/orig-head", "rebase-apply/head-name", "rebase-apply/orig-head"} {
		switch origin, _ := readLine(filepath.Join(r.GitDir, file)); {
		case isFullHash(origin):
			return Head{Commit: Hash(origin), IsSuspended: true}, nil
		case origin != "" && origin != "detached HEAD":
			return Head{Branch: strings.TrimPrefix(origin, BranchRef("")), IsSuspended: true}, nil
		}
	}
	if content, _ := readLine(filepath.Join(r.GitDir, "HEAD")); isFullHash(content) {
		return Head{Commit: Hash(content)}, nil
	}
	head.Commit, err = r.Resolve(ctx, "HEAD")
	return head, err
}

// WorktreeID returns the name of a linked working tree's Git directory, or "" for the main one.
func (r *Repo) WorktreeID() string {
	if r.GitDir == r.CommonDir {
		return ""
	}
	return filepath.Base(r.GitDir)
}

// FindWorktreeByID returns the working tree whose WorktreeID is id, or nil if it does not exist.
func (r *Repo) FindWorktreeByID(id string) *Repo {
	dotGit, gitDir := r.CommonDir, r.CommonDir
	switch {
	case id == r.WorktreeID() && (id == "" || r.exists()):
		return r
	case id != "":
		gitDir = filepath.Join(r.CommonDir, "worktrees", id)
		if dotGit, _ = readLine(filepath.Join(gitDir, "gitdir")); !filepath.IsAbs(dotGit) {
			dotGit = filepath.Join(gitDir, dotGit)
		}
	}
	if other := r.AtWorktree(filepath.Dir(dotGit), gitDir); filepath.Base(dotGit) == ".git" && other.exists() {
		return other
	}
	return nil
}

func (r *Repo) exists() bool {
	_, err := os.Lstat(filepath.Join(r.Dir, ".git"))
	return err == nil
}

// EnableFallback makes a linked working tree run Git in the main one once it has been removed or
// moved. A bare repository has no main working tree, so its Git directory serves as one.
func (r *Repo) EnableFallback() {
	if r.WorktreeID() == "" {
		return
	}
	if r.fallback = r.FindWorktreeByID(""); r.fallback == nil {
		r.fallback = r.AtWorktree(r.CommonDir, r.CommonDir)
	}
}

// OrFallback returns r or, if its working tree no longer exists, the one that EnableFallback chose.
func (r *Repo) OrFallback() *Repo {
	if r.fallback == nil || r.exists() {
		return r
	}
	return r.fallback
}

// IsBare reports whether r is the fallback of a repository that has no main working tree.
func (r *Repo) IsBare() bool { return r.Dir == r.GitDir }

// ReadLockReason returns the reason for which a linked working tree is locked, or "".
func (r *Repo) ReadLockReason() string {
	reason, _ := readLine(filepath.Join(r.GitDir, "locked"))
	return reason
}

// ListRecentBranches returns up to limit local branches, the most recently committed to first.
func (r *Repo) ListRecentBranches(ctx context.Context, limit int) ([]string, error) {
	out, err := r.runText(ctx, "for-each-ref", "--sort=-committerdate", "--count="+strconv.Itoa(limit), "--format=%(refname:lstrip=2)", BranchRef(""))
	return strings.Fields(out), err
}

// CountCommits returns the number of commits that are reachable from tip and not from base.
func (r *Repo) CountCommits(ctx context.Context, base, tip Hash) (int, error) {
	out, err := r.runText(ctx, "rev-list", "--count", "--ignore-missing", string(tip), "^"+string(base), "--")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(out)
}

// ListCommitsChanging returns the commits that are reachable from tip and not from base, and that
// change one of paths, oldest first.
func (r *Repo) ListCommitsChanging(ctx context.Context, base, tip Hash, paths []string) ([]Commit, error) {
	args := []string{"rev-list", "--reverse", string(tip), "^" + string(base), "--"}
	out, err := r.runText(ctx, append(args, paths[:min(len(paths), maxPathspecs)]...)...)
	var hashes []Hash
	for hash := range strings.FieldsSeq(out) {
		hashes = append(hashes, Hash(hash))
	}
	if err != nil {
		return nil, err
	}
	return r.ReadCommits(ctx, hashes[:min(len(hashes), maxChangingCommits)])
}

// maxChangingCommits is the most commits that ListCommitsChanging returns.
const maxChangingCommits = 1000

// ReadCommittedFile returns the content of the file at path in commit. It follows symbolic links
// within the commit's tree.
func (r *Repo) ReadCommittedFile(ctx context.Context, commit Hash, path string) ([]byte, error) {
	out, err := r.runOutput(ctx, invocation{
		args: []string{"cat-file", "--batch=%(objecttype)", "--follow-symlinks"}, stdin: strings.NewReader(string(commit) + ":" + path + "\n"),
	})
	content, isBlob := bytes.CutPrefix(out, []byte("blob\n"))
	if err == nil && !isBlob {
		err = fmt.Errorf("%s is not a regular file in commit %s, or a symlink to one", path, commit.Short())
	}
	return bytes.TrimSuffix(content, []byte("\n")), err
}
