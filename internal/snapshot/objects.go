package snapshot

import (
	"bytes"
	"context"
	"crypto/rand"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"hop/internal/git"
)

// Limits for hashing in process: the file size and the concurrency. Git streams larger files.
const maxInMemorySize, maxHashWorkers = 2 << 20, 4

// hashFiles sets the Entry of each of p.files and writes its blob. A deleted file gets a zero
// Entry.
func (p *treeUpdate) hashFiles(ctx context.Context) error {
	paths := make([]string, len(p.files))
	for i, f := range p.files {
		paths[i] = f.path
	}
	conversions, err := p.attributes.ReadConversions(ctx, paths)
	if err != nil {
		return err
	}
	needsGit := make([]bool, len(p.files))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxHashWorkers))
	for i, f := range p.files {
		group.Go(func() (err error) {
			if err = context.Cause(groupCtx); err == nil {
				needsGit[i], err = p.hashFile(ctx, f, conversions[i])
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	gitFiles := map[string]*candidateFile{}
	for i, f := range p.files {
		if needsGit[i] {
			gitFiles[f.path] = f
		}
	}
	return p.hashWithGit(ctx, gitFiles)
}

// hashFile sets f.Entry if the blob is certain to equal the file's bytes, and otherwise returns
// true.
func (p *treeUpdate) hashFile(ctx context.Context, f *candidateFile, conversion git.Conversion) (needsGit bool, err error) {
	stored, err := p.reader.FindEntry(ctx, p.storedTree, f.path)
	if err != nil {
		return false, err
	}
	f.Attributes, f.Settled, f.Entry = conversion.Attributes, f.Stamp.isTimestampStable(time.Now()), stored
	if f.Settled && f.fileRecord == p.cachedFiles[f.path] {
		return false, nil
	}
	f.Entry = git.Entry{}
	mode := p.selectMode(f)
	isLink := f.Stamp.hasType(unix.S_IFLNK)
	if !isLink && (conversion.ConvertsContent || f.Stamp.Size > maxInMemorySize) {
		return true, nil
	}
	content, err := readContent(p.absolutePath(f.path), f.Stamp)
	if isNotExist(err) {
		return false, nil
	}
	if err != nil {
		return false, wrapReadError(err)
	}
	if !isLink && conversion.ConvertsLineEndings && bytes.IndexByte(content, '\r') >= 0 {
		return true, nil
	}
	f.Entry = git.Entry{Mode: mode, Hash: p.repo.HashObject(git.BlobObject, content)}
	if f.Entry.Hash == stored.Hash || f.Entry.Hash == f.Indexed.Hash {
		return false, nil
	}
	return false, p.writer.Add(f.Entry.Hash, git.BlobObject, content)
}

// selectMode returns the mode of f. Like Git, it uses the indexed mode if the file system cannot
// store executable bits or symbolic links.
func (p *treeUpdate) selectMode(f *candidateFile) git.Mode {
	switch {
	case f.Stamp.hasType(unix.S_IFLNK), !p.addConfig.Symlinks && f.Indexed.Mode == git.ModeSymlink:
		return git.ModeSymlink
	case p.addConfig.FileMode && f.Stamp.Mode&0o100 != 0, !p.addConfig.FileMode && f.Indexed.Mode == git.ModeExecutable:
		return git.ModeExecutable
	}
	return git.ModeFile
}

func readContent(path string, metadata fileMetadata) ([]byte, error) {
	if metadata.hasType(unix.S_IFLNK) {
		target, err := os.Readlink(path)
		return []byte(target), err
	}
	// Since the lstat, the file may have been replaced with a symbolic link or a FIFO.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content := bytes.NewBuffer(make([]byte, 0, metadata.Size+bytes.MinRead))
	_, err = content.ReadFrom(file)
	return content.Bytes(), err
}

// hashWithGit stages files in a temporary index that contains only their old entries. `git
// hash-object` is not enough, because line ending conversion depends on the indexed blob.
func (p *treeUpdate) hashWithGit(ctx context.Context, files map[string]*candidateFile) error {
	if len(files) == 0 {
		return nil
	}
	indexedEntries := map[string]git.Entry{}
	for path, f := range files {
		if f.Indexed.Hash != "" && f.Indexed.Mode != git.ModeSubmodule {
			indexedEntries[path] = f.Indexed
		}
		if err := p.addSparseAttributes(ctx, indexedEntries, path); err != nil {
			return err
		}
	}
	tempIndex := p.indexPath(rand.Text())
	defer os.Remove(tempIndex)
	index := p.repo.NewIndex(tempIndex)
	if err := index.SetEntries(ctx, indexedEntries); err != nil {
		return err
	}
	if err := index.AddPaths(ctx, p.addConfig, slices.Sorted(maps.Keys(files))); err != nil {
		return err
	}
	var blobs []git.Hash
	err := index.VisitEntries(ctx, func(e git.IndexEntry) {
		if f := files[e.Path]; f != nil {
			f.Entry, blobs = e.Entry, append(blobs, e.Hash)
		}
	})
	p.recordUnsyncedObjects(blobs)
	return err
}

// addSparseAttributes adds to entries the .gitattributes files in the ancestors of path, which a
// sparse checkout may have only in its index.
func (p *treeUpdate) addSparseAttributes(ctx context.Context, entries map[string]git.Entry, path string) error {
	for p.addConfig.Sparse && path != "" {
		path = parentDir(path)
		name := joinPath(path, ".gitattributes")
		entry, err := p.reader.FindEntry(ctx, p.next.Base.Tree, name)
		if err != nil {
			return err
		}
		if entry.Mode == git.ModeFile {
			entries[name] = entry
		}
	}
	return nil
}

// treeEdit is the changes to one path and its descendants.
type treeEdit struct {
	replace  bool      // discard the existing entry
	entry    git.Entry // the new file entry, which overrides children
	children map[string]*treeEdit
}

// set replaces the entry at path with entry, or removes it if entry is zero.
func (e *treeEdit) set(path string, entry git.Entry) {
	for name := range strings.SplitSeq(path, "/") {
		if e.children == nil {
			e.children = map[string]*treeEdit{}
		}
		if e.children[name] == nil {
			e.children[name] = &treeEdit{}
		}
		e = e.children[name]
	}
	e.replace, e.entry = true, entry
}

// applyEdits applies edits to the tree from and returns the new tree, or "" if it is empty. It does
// not write a subtree that equals the one at the same path in stored.
func (p *treeUpdate) applyEdits(ctx context.Context, from, stored git.Hash, edits map[string]*treeEdit) (git.Hash, error) {
	if len(edits) == 0 {
		return from, nil
	}
	old, err := p.reader.ReadTree(ctx, from)
	if err != nil {
		return "", err
	}
	storedTree, err := p.reader.ReadTree(ctx, stored)
	if err != nil {
		return "", err
	}
	tree := append(make(git.Tree, 0, len(old)+len(edits)), old...)
	tree = slices.DeleteFunc(tree, func(entry git.TreeEntry) bool { return edits[entry.Name] != nil })
	for name, e := range edits {
		entry := e.entry
		if entry.Hash == "" {
			var start git.Hash
			if !e.replace {
				start = old.Find(name).Subtree()
			}
			entry.Mode = git.ModeTree
			if entry.Hash, err = p.applyEdits(ctx, start, storedTree.Find(name).Subtree(), e.children); err != nil {
				return "", err
			}
			// An edit under a file that adds no entry leaves the file unchanged.
			if previous := old.Find(name); entry.Hash == "" && !e.replace && previous.Mode != git.ModeTree {
				entry = previous
			}
		}
		if entry.Hash != "" {
			tree = append(tree, entry.WithName(strings.Clone(name)))
		}
	}
	if len(tree) == 0 {
		return "", nil
	}
	slices.SortFunc(tree, git.TreeEntry.Compare)
	data := tree.Encode()
	hash := p.repo.HashObject(git.TreeObject, data)
	if hash == from || hash == stored {
		return hash, nil
	}
	p.reader.CacheTree(hash, tree)
	return hash, p.writer.Add(hash, git.TreeObject, data)
}
