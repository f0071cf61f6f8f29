package snapshot

import (
	"cmp"
	"context"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"hop/internal/git"
	"hop/internal/pathname"
	"hop/internal/usererr"
)

// treeUpdate reads a set of paths from disk and updates the state next to match them.
type treeUpdate struct {
	*Snapshotter
	next        *state
	storedTree  git.Hash              // an earlier snapshot, whose objects exist
	cachedFiles map[string]fileRecord // the file records of that snapshot

	writer       *git.ObjectWriter // set by writeTree
	edits        treeEdit
	files        []*candidateFile
	isDir        map[string]bool // whether a path and all of its ancestors are directories
	repositories *git.SeparateRepositoryFinder
}

// candidateFile is a file that the snapshot includes unless it exceeds a total limit.
type candidateFile struct {
	path string
	fileRecord
}

// dirEntry is a path that exists on disk.
type dirEntry struct {
	path  string
	isDir bool
}

func (t *Snapshotter) newTreeUpdate(next *state, storedTree git.Hash, cachedFiles map[string]fileRecord) *treeUpdate {
	return &treeUpdate{
		Snapshotter: t, next: next, storedTree: cmp.Or(storedTree, next.Base.Tree), cachedFiles: cachedFiles,
		isDir: map[string]bool{"": true}, repositories: t.reader.NewSeparateRepositoryFinder(next.Base.Tree),
	}
}

func (t *Snapshotter) absolutePath(path string) string { return t.repo.Dir + "/" + path }

// removePaths removes paths from the tree. It returns those that exist on disk and have no ancestor
// in paths, for collectFiles to add again.
func (p *treeUpdate) removePaths(paths pathSet) ([]dirEntry, error) {
	var items []dirEntry
	for path := range paths {
		if paths.matches(parentDir(path)) {
			continue
		}
		p.edits.set(path, git.Entry{})
		metadata, err := p.statPath(path)
		if err != nil {
			return nil, err
		}
		if metadata != (fileMetadata{}) {
			items = append(items, dirEntry{path, metadata.hasType(unix.S_IFDIR)})
		}
	}
	return items, nil
}

// statPath returns the metadata of path, or the zero value if it is absent or under a symbolic
// link.
func (p *treeUpdate) statPath(path string) (fileMetadata, error) {
	dir := parentDir(path)
	if _, known := p.isDir[dir]; !known {
		parentMetadata, err := p.statPath(dir)
		if err != nil {
			return fileMetadata{}, err
		}
		p.isDir[dir] = parentMetadata.hasType(unix.S_IFDIR)
	}
	if !p.isDir[dir] {
		return fileMetadata{}, nil
	}
	metadata, err := lstat(p.absolutePath(path))
	if err != nil && !isNotExist(err) {
		return metadata, wrapReadError(err)
	}
	return metadata, nil
}

func wrapReadError(err error) error {
	return usererr.New(usererr.Failed, "%w", err).WithHint("make the path readable, or add it to .gitignore")
}

// filterIgnored returns the items that are tracked in base, or are neither excluded nor ignored. It
// queries Git for an untracked path unless isKnownUnignored, which may be nil, returns true.
func (t *Snapshotter) filterIgnored(ctx context.Context, base git.Hash, items []dirEntry, isKnownUnignored func(string) bool) ([]dirEntry, error) {
	var included, unchecked []dirEntry
	var paths []string
	for _, entry := range items {
		indexed, err := t.reader.FindEntry(ctx, base, entry.path)
		switch {
		case err != nil:
			return nil, err
		case indexed.Hash != "" && (entry.isDir || indexed.Mode != git.ModeTree):
			included = append(included, entry)
		case t.excludedPaths.matches(entry.path):
		case isKnownUnignored != nil && isKnownUnignored(entry.path):
			included = append(included, entry)
		default:
			unchecked, paths = append(unchecked, entry), append(paths, entry.path)
		}
	}
	ignored, err := t.ignores.Match(ctx, paths)
	if err != nil {
		return nil, err
	}
	for i, entry := range unchecked {
		if !ignored[i] {
			included = append(included, entry)
		}
	}
	return included, nil
}

// listDirectory returns the entries of dir other than .git.
func (t *Snapshotter) listDirectory(dir string) ([]dirEntry, error) {
	entries, err := os.ReadDir(t.absolutePath(dir))
	if err != nil && !isNotExist(err) {
		return nil, wrapReadError(err)
	}
	items := make([]dirEntry, 0, len(entries))
	for _, entry := range entries {
		name := entry.Name()
		if t.addConfig.Precompose {
			name = pathname.Precompose(name)
		}
		if name != ".git" {
			items = append(items, dirEntry{joinPath(dir, name), entry.IsDir()})
		}
	}
	return items, nil
}

// collectFiles removes paths from the tree, and adds the files at and under them to p.files. It
// traverses breadth-first, so that it can query Git for many paths at once. isKnownUnignored is
// passed to filterIgnored for the members of paths.
func (p *treeUpdate) collectFiles(ctx context.Context, paths pathSet, isKnownUnignored func(string) bool) error {
	level, err := p.removePaths(paths)
	if err != nil {
		return err
	}
	for len(level) > 0 {
		included, err := p.filterIgnored(ctx, p.next.Base.Tree, level, isKnownUnignored)
		if err != nil {
			return err
		}
		level, isKnownUnignored = nil, nil
		for _, entry := range included {
			children, err := p.collectEntry(ctx, entry)
			if err = cmp.Or(err, context.Cause(ctx)); err != nil {
				return err
			}
			level = append(level, children...)
		}
	}
	return nil
}

// collectEntry collects a file or submodule. For a directory it returns the children to traverse.
func (p *treeUpdate) collectEntry(ctx context.Context, entry dirEntry) ([]dirEntry, error) {
	indexed, err := p.reader.FindEntry(ctx, p.next.Base.Tree, entry.path)
	if err != nil {
		return nil, err
	}
	if indexed.Mode == git.ModeTree {
		indexed = git.Entry{}
	}
	if entry.isDir && p.next.submodules[entry.path] {
		return p.collectSubmodule(ctx, entry.path, indexed)
	}
	dir := entry.path
	if !entry.isDir {
		dir = parentDir(dir)
	}
	if isSeparate, err := p.repositories.Contains(ctx, dir); isSeparate || err != nil {
		return nil, err
	}
	if !entry.isDir {
		return nil, p.collectFile(entry.path, indexed)
	}
	return p.listDirectory(entry.path)
}

func (p *treeUpdate) collectFile(path string, indexed git.Entry) error {
	metadata, err := p.statPath(path)
	switch isLink := metadata.hasType(unix.S_IFLNK); {
	case !isLink && !metadata.hasType(unix.S_IFREG): // Git cannot store sockets, FIFOs or devices
	case indexed.Hash == "" && (isMountPoint(path, metadata) || p.next.untracking.paths[path]):
	case indexed.Hash == "" && p.addConfig.Protection.IsReserved(path, isLink):
		p.next.omitted[path] = InvalidName
	case indexed.Hash == "" && exceedsLimit(metadata.Size, p.limits.FileSize):
		p.next.omitted[path] = OverFileSizeLimit
	default:
		p.files = append(p.files, &candidateFile{path, fileRecord{Stamp: metadata, Indexed: indexed}})
	}
	return err
}

// collectSubmodule records the HEAD commit of a declared submodule at path. For any other directory
// but a separate repository it returns the children, which are recorded as ordinary files.
func (p *treeUpdate) collectSubmodule(ctx context.Context, path string, indexed git.Entry) ([]dirEntry, error) {
	content, err := p.listDirectory(path)
	if err != nil {
		return nil, err
	}
	if indexed.Mode != git.ModeSubmodule {
		indexed = git.Entry{}
	}
	if !p.next.declaredSubmodules[path] && len(content) > 0 {
		if isSeparate, err := p.repositories.Contains(ctx, path); !isSeparate {
			return content, err
		}
		return nil, p.keepCommittedGitlink(ctx, path)
	}
	nested, err := p.repo.OpenNestedRepo(ctx, path)
	if err != nil {
		return nil, err
	}
	if nested == nil && indexed.Hash == "" {
		return content, nil
	}
	dirty := len(content) > 0
	if nested != nil && p.next.declaredSubmodules[path] {
		var head git.Hash
		if head, dirty, err = nested.ReadWorktreeStatus(ctx); err != nil {
			return nil, err
		}
		if head != "" {
			indexed = git.Entry{Mode: git.ModeSubmodule, Hash: head}
		}
	}
	p.edits.set(path, indexed)
	if dirty {
		p.next.omitted[path] = InSubmodule
	}
	return nil, nil
}

// keepCommittedGitlink records the gitlink that the anchor or, without one, HEAD has at path. Any
// other gitlink with no entry in .gitmodules is the result of `git add` on a nested repository.
func (p *treeUpdate) keepCommittedGitlink(ctx context.Context, path string) error {
	commit, err := p.reader.Resolve(ctx, cmp.Or(string(p.next.untracking.anchor), "HEAD"))
	if err != nil {
		return err
	}
	entry, err := p.reader.FindEntry(ctx, commit, path)
	if entry.Mode == git.ModeSubmodule {
		p.edits.set(path, entry)
	}
	return err
}

// writeTree writes the blobs of p.files and their ancestor trees, and sets p.next.Tree.
func (p *treeUpdate) writeTree(ctx context.Context) error {
	p.writer = p.repo.NewObjectWriter(p.stateDir)
	defer p.writer.Close()
	// In sorted order, Git reads each directory's attributes only once.
	slices.SortFunc(p.files, func(a, b *candidateFile) int { return cmp.Compare(a.path, b.path) })
	if err := p.hashFiles(ctx); err != nil {
		return err
	}
	for _, f := range p.files {
		if f.Entry.Hash != "" {
			p.edits.set(f.path, f.Entry)
			p.next.Files[f.path] = f.fileRecord
		}
	}
	tree, err := p.applyEdits(ctx, p.next.Tree, p.storedTree, p.edits.children)
	if tree == "" && err == nil {
		tree = p.repo.EmptyTree()
		err = p.writer.Add(tree, git.TreeObject, nil)
	}
	if err != nil {
		return err
	}
	loose, err := p.writer.Flush(ctx)
	if err != nil {
		return err
	}
	p.recordUnsyncedObjects(loose)
	p.next.Tree = tree
	return nil
}
