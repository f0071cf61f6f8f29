package snapshot

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"hop/internal/git"
	"hop/internal/usererr"
)

// baseline is the content of the working tree's index. A snapshot is Tree plus the modified files.
type baseline struct {
	Key      string // a digest of the index version and AddConfig, which names the private index
	Tree     git.Hash
	Gitlinks []string
	Unmerged []string
	Partial  bool // some entries are marked skip-worktree
}

// worktreeIndex is one version of the working tree's own index. Git replaces that file and never
// modifies it, so the open file does not change.
type worktreeIndex struct {
	file    *os.File // nil if there is no index
	modTime time.Time
	key     string
}

func (t *Snapshotter) openIndex() (worktreeIndex, error) {
	var index worktreeIndex
	var st unix.Stat_t
	var checksum [32]byte
	path := t.repo.GitDir + "/index"
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		index.file = os.NewFile(uintptr(fd), path)
		if err = unix.Fstat(fd, &st); err == nil {
			// Two versions written in one clock tick can have the same inode and size.
			_, err = unix.Pread(fd, checksum[:], max(st.Size-int64(len(checksum)), 0))
		}
	}
	if err != nil && !isNotExist(err) {
		index.file.Close()
		return index, fmt.Errorf("read %s: %w", path, err)
	}
	version := sha256.Sum256(fmt.Append(nil, st.Ino, st.Size, st.Mtim.Nano(), checksum[:], t.addConfig.Digest))
	index.modTime, index.key = time.Unix(st.Mtim.Unix()), fmt.Sprintf("%x", version[:12])
	return index, nil
}

// copyIndex copies index to the private index, and returns its baseline.
func (t *Snapshotter) copyIndex(ctx context.Context, index worktreeIndex) (baseline, error) {
	// The copy is renamed to its final path only when it is complete.
	tempIndex := t.indexPath(rand.Text())
	defer os.Remove(tempIndex)
	if index.file == nil {
		if err := t.requireNoCommittedFiles(ctx); err != nil {
			return baseline{}, err
		}
		index.modTime = time.Now()
	} else if err := git.CopyOpenFile(index.file, tempIndex); err != nil {
		return baseline{}, err
	}
	base, err := t.readBaseline(ctx, t.repo.NewIndex(tempIndex))
	if err != nil {
		return baseline{}, err
	}
	base.Key = index.key
	if err := t.repo.NewIndex(tempIndex).LimitModTime(index.modTime); err != nil {
		return baseline{}, err
	}
	if err := os.Rename(tempIndex, t.indexPath(base.Key)); err != nil && !isNotExist(err) {
		return baseline{}, err
	}
	_, err = t.freshenTree(ctx, base.Tree)
	return base, err
}

// requireNoCommittedFiles fails if HEAD has files. Without an index, their checkout is incomplete.
func (t *Snapshotter) requireNoCommittedFiles(ctx context.Context) error {
	if _, err := os.Stat(t.repo.GitDir + "/HEAD"); err != nil {
		return usererr.New(usererr.Damaged, "its Git directory is missing (%w)", err).WithHint("hop doctor")
	}
	head, err := t.reader.Resolve(ctx, "HEAD")
	if err != nil {
		return err
	}
	committed, err := t.reader.ReadTree(ctx, head)
	if len(committed) > 0 {
		return usererr.New(usererr.Damaged, "it has no index, so its checkout may not have finished").
			WithHint("if none of its files is missing, run `git reset` in it")
	}
	return err
}

// readBaseline reads index, after it replaces the assume-unchanged, unmerged and intent-to-add
// entries with plain ones. Those would hide a modified file or be omitted from the tree.
func (t *Snapshotter) readBaseline(ctx context.Context, index git.Index) (base baseline, err error) {
	// Most indexes have no such entry, so write the tree while the entries are listed.
	var writeTree errgroup.Group
	writeTree.Go(func() (err error) {
		base.Tree, err = index.WriteTree(ctx)
		return err
	})
	plainEntries, emptyEntries := map[string]git.Entry{}, map[string]git.Entry{}
	emptyBlob := t.repo.HashObject(git.BlobObject, nil)
	listErr := index.VisitEntries(ctx, func(e git.IndexEntry) {
		switch {
		case e.Stage > 0:
			base.Unmerged = append(base.Unmerged, e.Path)
			if _, seen := plainEntries[e.Path]; !seen || e.Stage == 2 { // prefer "ours", as `git add` does
				plainEntries[e.Path] = e.Entry
			}
		case e.SkipWorktree:
			base.Partial = true
			return
		case e.AssumeUnchanged:
			plainEntries[e.Path] = e.Entry
		case e.Hash == emptyBlob:
			emptyEntries[e.Path] = e.Entry
		}
		if e.Mode == git.ModeSubmodule {
			base.Gitlinks = append(base.Gitlinks, e.Path)
		}
	})
	if err = writeTree.Wait(); listErr != nil || err != nil && len(base.Unmerged) == 0 {
		return base, errors.Join(listErr, err)
	}
	base.Unmerged = slices.Compact(base.Unmerged)
	// An intent-to-add entry is listed as an empty file, but is not in the tree.
	for path, entry := range emptyEntries {
		if inTree, err := t.reader.FindEntry(ctx, base.Tree, path); err != nil {
			return base, err
		} else if inTree != entry {
			plainEntries[path] = entry
		}
	}
	if len(plainEntries) == 0 {
		return base, nil
	}
	if err := index.SetEntries(ctx, plainEntries); err != nil {
		return base, err
	}
	base.Tree, err = index.WriteTree(ctx)
	return base, err
}
