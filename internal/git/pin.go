package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// refLockConfig allows for other processes that hold a ref's lock during an fsync, which can exceed
// the default timeout.
var refLockConfig = []string{"core.filesRefLockTimeout=3000", "reftable.lockTimeout=3000"}

// PinTree writes an unsigned commit with Hop's identity and pins it with label. It syncs the commit
// and the loose members of objects first. The caller must ensure that tree and parents exist.
func (r *Repo) PinTree(ctx context.Context, label, message string, tree Hash, parents, objects []Hash) (Hash, error) {
	commit, err := r.writeCommit(newHopIdentity(), message, tree, parents)
	if err != nil {
		return "", err
	}
	if err := r.SyncObjects(append(slices.Clip(objects), commit)); err != nil {
		return "", err
	}
	return commit, r.PinCommits(ctx, label, commit)
}

// WriteMessageRef durably updates ref to a commit that has message and no files or parents, so that
// pushing ref publishes only message.
func (r *Repo) WriteMessageRef(ctx context.Context, ref, message string) error {
	commit, err := r.writeEmptyCommit(newHopIdentity(), message)
	if err != nil {
		return err
	}
	if err := r.SyncObjects([]Hash{commit, r.EmptyTree()}); err != nil {
		return err
	}
	r.clearHopRefLock(ref)
	if err := r.run(ctx, invocation{args: []string{"update-ref", "--no-deref", ref, string(commit)}, config: refLockConfig}); err != nil {
		return err
	}
	return r.syncRefDirectories(ref)
}

// syncRefDirectories syncs the parent directories of refs, which Git does not do after an update.
func (r *Repo) syncRefDirectories(refs ...string) error {
	dirs := []string{r.CommonDir, r.CommonDir + "/reftable"}
	for _, ref := range refs {
		for dir := path.Dir(ref); dir != "."; dir = path.Dir(dir) {
			dirs = append(dirs, r.CommonDir+"/"+dir)
		}
	}
	return syncPaths(dirs)
}

func newHopIdentity() string { return fmt.Sprintf("Hop <hop@localhost> %d +0000", time.Now().Unix()) }

// writeEmptyCommit writes a root commit of the empty tree, and does not sync it.
func (r *Repo) writeEmptyCommit(identity, message string) (Hash, error) {
	if err := r.WriteLooseObject(r.EmptyTree(), TreeObject, nil); err != nil {
		return "", err
	}
	return r.writeCommit(identity, message, r.EmptyTree(), nil)
}

// WriteTempCommit writes a commit that no ref or record will reference, and does not sync it.
func (r *Repo) WriteTempCommit(tree Hash, parents ...Hash) (Hash, error) {
	return r.writeCommit(newHopIdentity(), "hop: scratch", tree, parents)
}

// writeCommit writes an unsigned commit with identity as author and committer, and does not sync it.
func (r *Repo) writeCommit(identity, message string, tree Hash, parents []Hash) (Hash, error) {
	data := fmt.Appendf(nil, "tree %s\n", tree)
	for i, parent := range parents {
		if !slices.Contains(parents[:i], parent) {
			data = fmt.Appendf(data, "parent %s\n", parent)
		}
	}
	data = fmt.Appendf(data, "author %s\ncommitter %[1]s\n\n%s\n", identity, message)
	commit := r.HashObject(CommitObject, data)
	return commit, r.WriteLooseObject(commit, CommitObject, data)
}

// SyncObjects syncs the loose members of objects. Git itself syncs the packs that it writes.
func (r *Repo) SyncObjects(objects []Hash) error {
	paths := []string{r.CommonDir + "/objects"}
	for _, hash := range objects {
		file := r.looseObjectPath(hash)
		if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
			paths = append(paths, file, path.Dir(file))
		}
	}
	slices.Sort(paths)
	return syncPaths(slices.Compact(paths))
}

// syncPaths syncs those of paths that exist, concurrently so that they share disk flushes. paths[0]
// must exist.
func syncPaths(paths []string) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, name := range paths {
		group.Go(func() error {
			return syncPath(name, func(file *os.File) error { return syscall.Fsync(int(file.Fd())) })
		})
	}
	if err := group.Wait(); err != nil || runtime.GOOS != "darwin" {
		return err
	}
	// On macOS, fsync does not flush the disk's cache. File.Sync flushes all of it, which is slow
	// and is needed only once.
	return syncPath(paths[0], (*os.File).Sync)
}

func syncPath(name string, flush func(*os.File) error) error {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	// EINVAL means that the file system cannot sync a directory.
	if err := flush(file); err != nil && !errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("sync %s: %w", name, err)
	}
	return nil
}
