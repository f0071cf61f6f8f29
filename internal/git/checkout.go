package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"hop/internal/usererr"
)

// noSyncConfig disables fsync, for writes that need not be durable.
const noSyncConfig = "core.fsync=none"

// checkoutConfig makes Git write files in parallel, and write an unsplit index that marks an entry
// as up to date only after a stat of its file.
var checkoutConfig = []string{
	noSyncConfig, fmt.Sprint("checkout.workers=", min(runtime.NumCPU(), 8)),
	"checkout.thresholdForParallelism=2000", // with fewer files, workers cost more than they save
	"core.splitIndex=false", "core.fsmonitor=false", "core.ignoreStat=false",
	"core.checkStat=default", "core.trustctime=true", "submodule.recurse=false",
}

// Checkout detaches HEAD at commit and resets the index and the tracked files to it, discarding
// changes. It returns Git's warnings, such as the failure of an optional filter.
func (r *Repo) Checkout(ctx context.Context, commit Hash) (warnings string, err error) {
	stderr, err := r.execute(ctx, invocation{args: []string{"checkout", "--quiet", "--force", "--detach", string(commit), "--"}, config: checkoutConfig}, nil)
	return strings.TrimSpace(stderr), err
}

// AdvanceCheckout is Checkout of to, for a working tree that is known to match from, its HEAD. It
// accesses only the paths that differ.
func (r *Repo) AdvanceCheckout(ctx context.Context, from, to Hash) error {
	if err := r.run(ctx, invocation{args: []string{"read-tree", "-m", "-u", string(from), string(to)}, config: checkoutConfig}); err != nil {
		return err
	}
	return r.setHead(ctx, to)
}

func (r *Repo) setHead(ctx context.Context, commit Hash) error {
	return r.run(ctx, invocation{args: []string{"update-ref", "--no-deref", "HEAD", string(commit)}, config: checkoutConfig})
}

// DetachHead sets HEAD and the index to commit and ends any merge or rebase. It modifies no file
// and no branch.
func (r *Repo) DetachHead(ctx context.Context, commit Hash) error {
	if err := r.setHead(ctx, commit); err != nil {
		return err
	}
	if err := r.run(ctx, invocation{args: []string{"reset", "--quiet", "--mixed", string(commit), "--"}, config: checkoutConfig}); err != nil {
		return err
	}
	return r.ClearOperationState()
}

// ClearOperationState deletes the state of an unfinished rebase, am, cherry-pick sequence or
// bisection, which `git checkout` and `git reset` both keep.
func (r *Repo) ClearOperationState() (err error) {
	for _, path := range globPaths(r.GitDir, "sequencer", "REBASE_HEAD", "rebase-*", "BISECT_*", "refs/bisect") {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// savedIndexFile is the file in the Git directory that SaveIndex writes.
const savedIndexFile = "hop-saved-index"

// SaveIndex saves the index for RestoreIndex. Git replaces an index and never modifies it, so a
// hard link is a copy. It also keeps the modification time, which identifies racily clean entries.
func (r *Repo) SaveIndex() error {
	return replaceWithHardLink(filepath.Join(r.GitDir, "index"), filepath.Join(r.GitDir, savedIndexFile))
}

// RestoreIndex restores the saved index, so that entries staged or marked skip-worktree since then
// hide no file from Checkout. It deletes the locks of the index and HEAD as stale, so no Git
// command may be running in the working tree.
func (r *Repo) RestoreIndex() error {
	return errors.Join(
		os.RemoveAll(filepath.Join(r.GitDir, "index.lock")),
		os.RemoveAll(filepath.Join(r.GitDir, "HEAD.lock")),
		replaceWithHardLink(filepath.Join(r.GitDir, savedIndexFile), filepath.Join(r.GitDir, "index")),
	)
}

// replaceWithHardLink replaces to with a hard link to from. If linking fails, to is left absent,
// which only makes the next checkout write every file.
func replaceWithHardLink(from, to string) error {
	if err := os.Remove(to); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = os.Link(from, to)
	return nil
}

// WriteFiles updates files that match the tree f.From to the tree f.To, except for those of
// f.IndexOnly. See WriteChanges.
func (r *Repo) WriteFiles(ctx context.Context, f FastForward) error {
	changes, _, err := r.partitionChanges(ctx, f)
	if err != nil {
		return err
	}
	return r.WriteChanges(ctx, changes)
}

// WriteChanges applies changes to the files. It modifies no other path, and not HEAD or the index.
// It applies Git's filters, follows no symbolic link, and does not create paths that a sparse
// checkout excludes. It can be repeated after a crash.
//
// It overwrites any file or symbolic link at those paths or their ancestors, so the caller must
// first verify that none is the user's. If a directory that must become a file contains other
// files, it fails before any write.
func (r *Repo) WriteChanges(ctx context.Context, changes []Change) error {
	if err := r.requireReplaceableDirectories(changes); err != nil {
		return err
	}
	var writes []Change
	var present []string
	for _, change := range changes {
		if change.Kind == Deleted {
			if err := r.removeFile(change); err != nil {
				return err
			}
			continue
		}
		writes = append(writes, change)
		if r.StatPath(change.Path) != nil {
			present = append(present, change.Path)
		}
	}
	return r.writeEntries(ctx, writes, present)
}

// UpdateSparseIndex makes Git see tree at the paths that a sparse checkout excludes. The index must
// be at head, and written is the changes of the preceding WriteChanges. Git treats an absent file as
// unchanged if it is marked skip-worktree, and otherwise as deleted.
func (r *Repo) UpdateSparseIndex(ctx context.Context, head, tree Hash, written []Change) error {
	if !r.hasSparsePatterns() {
		return nil
	}
	changes, err := r.ListChanges(ctx, head, tree)
	if err != nil {
		return err
	}
	var writes []Change
	var unskippedPaths, skippedPaths []string
	for _, change := range changes {
		if change.Kind != Deleted && r.StatPath(change.Path) == nil {
			writes = append(writes, change)
		}
		if change.Kind != Created {
			unskippedPaths = append(unskippedPaths, change.Path)
		}
	}
	if err := r.writeEntries(ctx, writes, ListChangedPaths(writes)); err != nil {
		return err
	}
	for _, change := range written {
		if change.Kind != Deleted && r.StatPath(change.Path) == nil {
			skippedPaths = append(skippedPaths, change.Path)
		}
	}
	index := Index{repo: r, config: checkoutConfig}
	if err := index.runOnPaths(ctx, unskippedPaths, "update-index", "--no-skip-worktree"); err != nil {
		return err
	}
	return index.runOnPaths(ctx, skippedPaths, "update-index", "--skip-worktree")
}

// StatPath returns the metadata of name in the working tree, or nil if it is absent or one of its
// ancestors is a symbolic link.
func (r *Repo) StatPath(name string) fs.FileInfo {
	if parent := path.Dir(name); parent != "." {
		if info := r.StatPath(parent); info == nil || !info.IsDir() {
			return nil
		}
	}
	info, _ := os.Lstat(filepath.Join(r.Dir, name))
	return info
}

func (r *Repo) hasSparsePatterns() bool {
	_, err := os.Stat(filepath.Join(r.GitDir, "info", "sparse-checkout"))
	return err == nil
}

// requireReplaceableDirectories fails if changes replace a directory with a file and do not delete
// all files in it. Git would delete those files silently.
func (r *Repo) requireReplaceableDirectories(changes []Change) error {
	deleted := map[string]bool{}
	for _, change := range changes {
		deleted[change.Path] = change.Kind == Deleted
	}
	for _, change := range changes {
		if change.Kind == Deleted || change.New.Mode == ModeSubmodule {
			continue
		}
		if info := r.StatPath(change.Path); info == nil || !info.IsDir() {
			continue
		}
		if name, err := r.findFile(change.Path, func(name string) bool { return !deleted[name] }); err != nil {
			return err
		} else if name != "" {
			return usererr.New(usererr.RootBlocked, "%q would be deleted to write the file %q; no file was changed", name, change.Path).
				WithHint("move it out of %s", r.Dir)
		}
	}
	return nil
}

// findFile returns the first file under dir that satisfies predicate, or "". Paths are relative to
// the working tree.
func (r *Repo) findFile(dir string, predicate func(name string) bool) (found string, err error) {
	err = filepath.WalkDir(filepath.Join(r.Dir, dir), func(file string, entry fs.DirEntry, err error) error {
		if name := strings.TrimPrefix(file, r.Dir+"/"); err == nil && !entry.IsDir() && predicate(name) {
			found = name
			return fs.SkipAll
		}
		return err
	})
	return found, err
}

// removeFile removes change.Path and the ancestor directories that become empty.
func (r *Repo) removeFile(change Change) error {
	if !filepath.IsLocal(change.Path) || slices.Contains(strings.Split(strings.ToLower(change.Path), "/"), ".git") {
		return fmt.Errorf("a tree contains the invalid path %q", change.Path)
	}
	if info := r.StatPath(change.Path); info != nil && !info.IsDir() {
		if err := os.Remove(filepath.Join(r.Dir, change.Path)); err != nil {
			return err
		}
	}
	// A directory at this path is a submodule, or was written by an interrupted call. Like its
	// ancestors, it is removed only if it is empty.
	for name := change.Path; name != "."; name = path.Dir(name) {
		if info := r.StatPath(name); info != nil && (!info.IsDir() || os.Remove(filepath.Join(r.Dir, name)) != nil) {
			break
		}
	}
	return nil
}

// writeEntries checks out a tree of only the new entries, in time proportional to len(changes). It
// writes forcedPaths even if a sparse checkout excludes them.
func (r *Repo) writeEntries(ctx context.Context, changes []Change, forcedPaths []string) error {
	if len(changes) == 0 {
		return nil
	}
	tempDir, err := os.MkdirTemp(r.GitDir, tempCheckoutPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(tempDir)
	entries := map[string]Entry{}
	for _, change := range changes {
		entries[change.Path] = change.New
	}
	config := append([]string{"index.sparse=false"}, checkoutConfig...)
	staged, written := Index{r, filepath.Join(tempDir, "staged"), config}, Index{r, filepath.Join(tempDir, "written"), config}
	if err := staged.SetEntries(ctx, entries); err != nil {
		return err
	}
	tree, err := r.runHash(ctx, staged.newInvocation("write-tree", "--missing-ok"))
	if err != nil {
		return err
	}
	// Unlike checkout-index, read-tree applies the sparse patterns and the .gitattributes files
	// that it is about to write.
	if err := r.run(ctx, written.newInvocation("read-tree", "--reset", "-u", string(tree))); err != nil || !r.hasSparsePatterns() {
		return err
	}
	return written.runOnPaths(ctx, forcedPaths, "checkout-index", "--force", "--ignore-skip-worktree-bits")
}
