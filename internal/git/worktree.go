package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// AddWorktree registers dir as a detached working tree with no files or index, and with r's sparse
// patterns. It is locked against pruning, with label as the reason. Git fails if this call overlaps
// another or a removal, so callers must serialize them.
func (r *Repo) AddWorktree(ctx context.Context, dir, label string, commit Hash) error {
	return r.run(ctx, invocation{
		args: []string{"worktree", "add", "--quiet", "--no-checkout", "--detach", "--lock", "--reason=" + label, "--", dir, string(commit)},
		// Relative paths would add an extension to the repository's configuration.
		config: []string{"worktree.useRelativePaths=false", noSyncConfig},
	})
}

// idleHeadIdentity is constant, so that all idle working trees share one commit.
const idleHeadIdentity = "Hop <hop@localhost> 0 +0000"

func (r *Repo) writeIdleCommit() (Hash, error) {
	return r.writeEmptyCommit(idleHeadIdentity, "hop: idle workspace")
}

// HideHead detaches HEAD at an empty commit, and changes neither the index nor the files.
// `git log --all` and `git bundle --all` include the HEAD of every working tree, which may be a
// snapshot or a commit that the user has since amended.
func (r *Repo) HideHead(ctx context.Context) error {
	commit, err := r.writeIdleCommit()
	if err == nil {
		err = r.SyncObjects([]Hash{commit, r.EmptyTree()})
	}
	if err != nil {
		return err
	}
	return r.setHead(ctx, commit)
}

// RestoreHiddenHead sets HEAD to commit, if it is as HideHead left it.
func (r *Repo) RestoreHiddenHead(ctx context.Context, commit Hash) error {
	idleCommit, err := r.writeIdleCommit()
	if err != nil {
		return err
	}
	// Git exits with 128 if HEAD has another value, which the caller's next inspection reports.
	return ignoreExitCode(r.run(ctx, invocation{args: []string{"update-ref", "--no-deref", "HEAD", string(commit), string(idleCommit)}, config: checkoutConfig}), 128)
}

// FindWorktree returns the working tree that was registered with label or at dir, or nil. It reads
// only the common Git directory, and nothing in dir.
func (r *Repo) FindWorktree(dir, label string) (*Repo, error) {
	records := filepath.Join(r.CommonDir, "worktrees")
	entries, err := os.ReadDir(records)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		// Git names the Git directory after the working tree, with a numeric suffix if necessary.
		if !strings.HasPrefix(entry.Name(), filepath.Base(dir)) {
			continue
		}
		gitDir := filepath.Join(records, entry.Name())
		for name, expected := range map[string]string{"locked": label, "gitdir": filepath.Join(dir, ".git")} {
			actual, err := readLine(filepath.Join(gitDir, name))
			if err != nil {
				return nil, err
			}
			if actual == expected {
				return r.AtWorktree(dir, gitDir), nil
			}
		}
	}
	return nil, nil
}

// ReadLinkedGitDir returns the Git directory that the file dir/.git names, or "" if there is none.
func ReadLinkedGitDir(dir string) string {
	link, _ := readLine(filepath.Join(dir, ".git"))
	if gitDir, ok := strings.CutPrefix(link, "gitdir: "); ok {
		return gitDir
	}
	return ""
}

// RepairWorktreeLinks makes a linked working tree and its Git directory reference each other, and
// locks the working tree with label. It writes only incorrect files. `git worktree repair` would
// also rewrite the links of the user's own working trees.
func (r *Repo) RepairWorktreeLinks(label string) error {
	dotGit := filepath.Join(r.Dir, ".git")
	return errors.Join(
		writeLine(dotGit, "gitdir: "+r.GitDir),
		writeLine(filepath.Join(r.GitDir, "gitdir"), dotGit),
		writeLine(filepath.Join(r.GitDir, "commondir"), "../.."),
		writeLine(filepath.Join(r.GitDir, "locked"), label),
	)
}

// ReadWorktreeConfig returns this working tree's own configuration and sparse patterns, as an
// opaque value for comparison.
func (r *Repo) ReadWorktreeConfig() (string, error) {
	patterns, err := readLine(filepath.Join(r.GitDir, "info", "sparse-checkout"))
	if err != nil {
		return "", err
	}
	config, err := readLine(filepath.Join(r.GitDir, "config.worktree"))
	return patterns + "\x00" + config, err
}

// ListDeletedWorktrees maps the lock reason of each deleted working tree to its Git directory.
func (r *Repo) ListDeletedWorktrees() map[string]string {
	labels := map[string]string{}
	for _, gitDir := range globPaths(r.CommonDir, "worktrees/*") {
		label, _ := readLine(filepath.Join(gitDir, "locked"))
		dotGit, err := readLine(filepath.Join(gitDir, "gitdir"))
		if _, missing := os.Lstat(filepath.Dir(dotGit)); err == nil && (dotGit == "" || os.IsNotExist(missing)) {
			labels[label] = gitDir
		}
	}
	return labels
}
