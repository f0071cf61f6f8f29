package git

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
)

// ObjectType is the type of an object.
type ObjectType string

// The object types that Hop writes.
const (
	BlobObject   ObjectType = "blob"
	TreeObject   ObjectType = "tree"
	CommitObject ObjectType = "commit"
)

// Reader reads objects and refs using one long-lived process, which sees later ref updates and new
// objects. It caches the trees that it reads, and is safe for concurrent use.
type Reader struct {
	batchProcess
	trees treeCache
}

// BorrowReader returns the shared Reader or, if there is none, a new one that release stops.
func (r *Repo) BorrowReader() (reader *Reader, release func()) {
	if r.sharedReader != nil {
		return r.sharedReader, func() {}
	}
	reader = r.NewReader()
	return reader, reader.Stop
}

// NewReader returns a Reader for the repository.
func (r *Repo) NewReader() *Reader {
	return &Reader{repo: r, invocation: invocation{
		args: []string{"cat-file", "--batch-command"},
		// With the default limits, the process's memory grows with every pack that it reads.
		config: []string{"core.deltaBaseCacheLimit=8m", "core.packedGitWindowSize=4m", "core.packedGitLimit=32m"},
	}}
}

// Resolve is Repo.Resolve, except that it returns "" if revision names a missing object.
func (r *Reader) Resolve(ctx context.Context, revision string) (Hash, error) {
	if revision == "" || strings.ContainsAny(revision, "\r\n\x00") {
		return r.repo.parseRevision(ctx, revision)
	}
	response, err := r.requestObject(ctx, "info", revision)
	return response.hash, err
}

// ReadType returns the type of the object whose full name is hash, or "" if there is none.
func (r *Reader) ReadType(ctx context.Context, hash Hash) (ObjectType, error) {
	response, err := r.requestObject(ctx, "info", string(hash))
	if response.hash != hash {
		return "", err
	}
	return response.kind, err
}

// ReadTree reads the tree named hash or, if hash is a commit, its tree. If hash is "", the tree has
// no entries.
func (r *Reader) ReadTree(ctx context.Context, hash Hash) (Tree, error) {
	if tree, isCached := r.trees.get(hash); isCached || hash == "" {
		return tree, nil
	}
	tree, err := r.requestTree(ctx, hash)
	if err == nil {
		r.CacheTree(hash, tree)
	}
	return tree, err
}

// CacheTree makes ReadTree return tree for hash. The object need not be written yet.
func (r *Reader) CacheTree(hash Hash, tree Tree) { r.trees.add(hash, tree) }

func (r *Reader) requestTree(ctx context.Context, hash Hash) (Tree, error) {
	// Peel a commit here, because Git never frees the objects that it reads to peel "^{tree}".
	response, err := r.requestObject(ctx, "contents", string(hash))
	switch {
	case err != nil:
		return nil, err
	case response.kind == CommitObject:
		first, _, _ := strings.Cut(string(response.data), "\n")
		return r.requestTree(ctx, Hash(strings.TrimPrefix(first, "tree ")))
	case response.kind != TreeObject:
		return nil, fmt.Errorf("the repository has no tree %s", hash)
	}
	tree, err := parseTree(string(response.data), len(response.hash)/2)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", hash, err)
	}
	return tree, nil
}

// objectResponse is the response of `git cat-file` to an info or contents command.
type objectResponse struct {
	object // data is nil for info
	hash   Hash
	size   int
}

// requestObject sends command ("info" or "contents") for revision. The response is zero if revision
// is missing or ambiguous.
func (r *Reader) requestObject(ctx context.Context, command, revision string) (response objectResponse, err error) {
	if revision == "" || strings.Contains(revision, "\n") {
		return objectResponse{}, nil
	}
	err = r.exchange(ctx, func(in io.Writer, out *bufio.Reader) error {
		if _, err := io.WriteString(in, command+" "+revision+"\n"); err != nil {
			return err
		}
		line, err := out.ReadString('\n')
		if err != nil || strings.HasSuffix(line, " missing\n") || strings.HasSuffix(line, " ambiguous\n") {
			return err
		}
		if _, err := fmt.Sscan(line, &response.hash, &response.kind, &response.size); err != nil || command == "info" {
			return err
		}
		data := make([]byte, response.size+1) // a newline follows the content
		_, err = io.ReadFull(out, data)
		response.data = data[:response.size]
		return err
	})
	return response, err
}

// ReadSmallBlob returns the content of blob, or nil if it has more than limit bytes.
func (r *Reader) ReadSmallBlob(ctx context.Context, blob Hash, limit int) ([]byte, error) {
	header, err := r.requestObject(ctx, "info", string(blob))
	switch {
	case err != nil:
		return nil, fmt.Errorf("read blob %s: %w", blob.Short(), err)
	case header.kind != BlobObject:
		return nil, fmt.Errorf("the repository has no blob %s", blob)
	case header.size > limit:
		return nil, nil
	}
	response, err := r.requestObject(ctx, "contents", string(blob))
	return response.data, err
}

// ReadBlob returns the content of blob.
func (r *Repo) ReadBlob(ctx context.Context, blob Hash) ([]byte, error) {
	return r.runOutput(ctx, invocation{args: []string{"cat-file", "blob", string(blob)}})
}

// maxGenerationEntries limits each generation of a treeCache. An entry takes about 100 bytes.
const maxGenerationEntries = 40_000

// treeCache caches trees in two generations. When the young generation is full, it replaces the old
// one. It is safe for concurrent use.
type treeCache struct {
	mu              sync.Mutex
	young, old      map[Hash]Tree
	youngEntryCount int // the number of tree entries in young
}

func (c *treeCache) get(hash Hash) (Tree, bool) {
	c.mu.Lock()
	tree, isYoung := c.young[hash]
	oldTree, isOld := c.old[hash]
	c.mu.Unlock()
	if !isYoung && isOld {
		c.add(hash, oldTree)
		return oldTree, true
	}
	return tree, isYoung
}

func (c *treeCache) add(hash Hash, tree Tree) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.young == nil || c.youngEntryCount > maxGenerationEntries {
		c.old, c.young, c.youngEntryCount = c.young, map[Hash]Tree{}, 0
	}
	if _, ok := c.young[hash]; !ok {
		c.young[hash] = tree
		c.youngEntryCount += len(tree) + 1
	}
}

// FindEntry returns the entry at path in the tree root, or the zero Entry.
func (r *Reader) FindEntry(ctx context.Context, root Hash, path string) (Entry, error) {
	entry := Entry{Mode: ModeTree, Hash: root}
	for name := range strings.SplitSeq(path, "/") {
		tree, err := r.ReadTree(ctx, entry.Subtree())
		if err != nil {
			return Entry{}, err
		}
		entry = tree.Find(name)
	}
	return entry, nil
}

// Diff calls visit for each entry that differs between from and to, including subtrees. A file that
// became a directory causes two calls. Each path has the prefix dir, which is "" or ends in a
// slash.
func (r *Reader) Diff(ctx context.Context, dir string, from, to Hash, visit func(path string, before, after Entry)) error {
	if from == to {
		return nil
	}
	left, err := r.ReadTree(ctx, from)
	if err != nil {
		return err
	}
	right, err := r.ReadTree(ctx, to)
	for err == nil && len(left)+len(right) > 0 {
		order := len(right) - len(left) // selects the other side if one is empty
		if len(left) > 0 && len(right) > 0 {
			if left[0] == right[0] {
				left, right = left[1:], right[1:]
				continue
			}
			order = left[0].Compare(right[0])
		}
		var name string
		var before, after Entry
		if order <= 0 {
			name, before, left = left[0].Name, left[0].Entry(), left[1:]
		}
		if order >= 0 {
			name, after, right = right[0].Name, right[0].Entry(), right[1:]
		}
		visit(dir+name, before, after)
		err = r.Diff(ctx, dir+name+"/", before.Subtree(), after.Subtree(), visit)
	}
	return err
}

// ListChanges lists the files that differ between from and to, which are trees or commits, in Git's
// order. It reads only the subtrees that differ. A rename is a deletion and a creation.
func (r *Reader) ListChanges(ctx context.Context, from, to Hash) ([]Change, error) {
	var changes []Change
	err := r.Diff(ctx, "", from, to, func(path string, before, after Entry) {
		change := Change{Path: path, Kind: Changed, Old: before, New: after}
		switch {
		case before.Mode == ModeTree || after.Mode == ModeTree:
			return
		case before.Hash == "":
			change.Kind = Created
		case after.Hash == "":
			change.Kind = Deleted
		}
		changes = append(changes, change)
	})
	if err != nil {
		return nil, fmt.Errorf("compare %s with %s: %w", from.Short(), to.Short(), err)
	}
	return changes, nil
}

// ListChangesWithExactRenames is ListChanges, except that a deletion and a creation of the same
// content are a rename. It first pairs files with the same base name.
func (r *Reader) ListChangesWithExactRenames(ctx context.Context, from, to Hash) ([]Change, error) {
	changes, err := r.ListChanges(ctx, from, to)
	type renameKey struct {
		hash Hash
		link bool
		name string
	}
	for _, name := range []func(string) string{path.Base, func(string) string { return "" }} {
		deleted := map[renameKey][]*Change{}
		for i, change := range changes {
			if change.Kind == Deleted {
				key := renameKey{change.Old.Hash, change.Old.Mode == ModeSymlink, name(change.Path)}
				deleted[key] = append(deleted[key], &changes[i])
			}
		}
		for i, change := range changes {
			key := renameKey{change.New.Hash, change.New.Mode == ModeSymlink, name(change.Path)}
			if sources := deleted[key]; change.Kind == Created && len(sources) > 0 {
				changes[i].Kind, changes[i].From, changes[i].Old = Renamed, sources[0].Path, sources[0].Old
				*sources[0], deleted[key] = Change{}, sources[1:]
			}
		}
	}
	return slices.DeleteFunc(changes, func(change Change) bool { return change.Kind == "" }), err
}

// EnableSharedReader makes Resolve and ListChanges share one process, started on first use, until
// stop is called. Otherwise each call starts its own.
func (r *Repo) EnableSharedReader() (stop func()) {
	r.sharedReader = r.NewReader()
	return r.sharedReader.Stop
}

// TreeReader looks up paths in one tree. It starts Git on first use.
type TreeReader struct {
	reader *Reader
	root   Hash
}

// NewTreeReader returns a TreeReader for tree. The caller must close it.
func (r *Repo) NewTreeReader(tree Hash) *TreeReader {
	return &TreeReader{reader: r.NewReader(), root: tree}
}

// Close stops the Git process, if it was started.
func (t *TreeReader) Close() { t.reader.Stop() }

// FindEntry returns the entry at path, which must be clean and relative.
func (t *TreeReader) FindEntry(ctx context.Context, path string) (Entry, error) {
	if path == "." {
		return Entry{ModeTree, t.root}, nil
	}
	return t.reader.FindEntry(ctx, t.root, path)
}

// ReadBlob returns the content of blob, which may be in any tree, or "" if it does not exist.
func (t *TreeReader) ReadBlob(ctx context.Context, blob Hash) (string, error) {
	response, err := t.reader.requestObject(ctx, "contents", string(blob))
	if response.kind != BlobObject {
		return "", err
	}
	return string(response.data), err
}
