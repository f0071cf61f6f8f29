package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

// privateIndexConfig keeps an index unsplit, and makes Git stat the files instead of trusting
// assume-unchanged bits or a file system monitor.
var privateIndexConfig = []string{
	"core.splitIndex=false", "core.ignoreStat=false", "core.fsmonitor=false", "core.safecrlf=false", "index.skipHash=true",
}

// Index is an index file for a working tree.
type Index struct {
	repo   *Repo
	path   string   // "" for the working tree's own index
	config []string // for each command that uses the index
}

// NewIndex returns the private index at path, which need not exist. Its methods never lock or
// modify the working tree's own index.
func (r *Repo) NewIndex(path string) Index { return Index{r, path, privateIndexConfig} }

func (x Index) newInvocation(args ...string) invocation {
	return invocation{args: args, indexPath: x.path, config: x.config}
}

// runOnPaths runs a command that reads paths from its standard input, unless there are none.
func (x Index) runOnPaths(ctx context.Context, paths []string, args ...string) error {
	if len(paths) == 0 {
		return nil
	}
	c := x.newInvocation(append(args, "-z", "--stdin")...)
	c.stdin = joinRecords(paths, 0)
	return x.repo.run(ctx, c)
}

// IndexEntry is one entry of an index.
type IndexEntry struct {
	Path string
	Entry
	Stage           int // 0, or the merge stage of a conflicted path
	AssumeUnchanged bool
	SkipWorktree    bool
}

// VisitEntries calls visit for each entry in order, and keeps only one in memory.
func (x Index) VisitEntries(ctx context.Context, visit func(IndexEntry)) error {
	c := x.newInvocation("ls-files", "-z", "--stage", "-v", "--sparse")
	c.env = []string{"GIT_FLUSH=0"}
	return x.repo.visitRecords(ctx, c, 0, func(record string) {
		// A record is "T MODE HASH STAGE\tPATH", where the tag T and STAGE are one character each.
		header, path, _ := strings.Cut(record[:len(record)-1], "\t")
		visit(IndexEntry{
			Path: path, Entry: Entry{Mode(header[2:8]), Hash(header[9 : len(header)-2])}, Stage: int(header[len(header)-1] - '0'),
			AssumeUnchanged: header[0] >= 'a', SkipWorktree: header[0] == 'S' || header[0] == 's',
		})
	})
}

// SetEntries replaces all stages of each path in entries with a stage 0 entry that has no flags or
// file metadata, so Git must compare it with its file by content.
func (x Index) SetEntries(ctx context.Context, entries map[string]Entry) error {
	if len(entries) == 0 {
		return nil
	}
	var records []string
	for _, path := range slices.Sorted(maps.Keys(entries)) { // Git inserts sorted entries fastest
		entry := cmp.Or(entries[path], Entry{absentMode, x.repo.EmptyTree()}) // a removal needs any valid hash
		records = append(records, fmt.Sprintf("%s %s\t%s", entry.Mode, entry.Hash, path))
	}
	c := x.newInvocation("update-index", "-z", "--index-info")
	c.stdin = joinRecords(records, 0)
	return x.repo.run(ctx, c)
}

// WriteTree writes the index as a tree, which omits intent-to-add entries.
func (x Index) WriteTree(ctx context.Context) (Hash, error) {
	return x.repo.runHash(ctx, x.newInvocation("write-tree"))
}

// EditTree returns tree with entries set. The zero Entry removes its path.
func (r *Repo) EditTree(ctx context.Context, tree Hash, entries map[string]Entry) (Hash, error) {
	if len(entries) == 0 {
		return tree, nil
	}
	dir, err := os.MkdirTemp(r.OrFallback().GitDir, tempCheckoutPrefix)
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	index := Index{r, dir + "/index", slices.Concat(privateIndexConfig, []string{"core.sparseCheckout=false", "index.sparse=false"})}
	if err := r.run(ctx, index.newInvocation("read-tree", string(tree))); err != nil {
		return "", err
	}
	if err := index.SetEntries(ctx, entries); err != nil {
		return "", err
	}
	return r.runHash(ctx, index.newInvocation("write-tree", "--missing-ok"))
}

// AddPaths stages paths as `git add --force` does, without syncing their blobs. A filter that
// cannot run is an error, even if it is not required.
func (x Index) AddPaths(ctx context.Context, config *AddConfig, paths []string) error {
	x.config = slices.Concat(x.config, []string{"core.sparseCheckout=false", "core.fsync=-loose-object"})
	for _, filter := range config.filters {
		x.config = append(x.config, "filter."+filter+".required=true")
	}
	return x.runOnPaths(ctx, paths, "update-index", "--add", "--remove", "--replace")
}

// LimitModTime sets the index's modification time to limit if it is later. Git compares by content
// only the files that are not older than the index, so each rewrite of the index could otherwise
// hide an edit made just before it.
func (x Index) LimitModTime(limit time.Time) error {
	info, err := os.Stat(x.path)
	if errors.Is(err, os.ErrNotExist) || err == nil && !info.ModTime().After(limit) {
		return nil
	}
	return os.Chtimes(x.path, time.Time{}, limit)
}
