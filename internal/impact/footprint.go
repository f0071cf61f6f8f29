package impact

import (
	"bytes"
	"cmp"
	"context"
	"path"
	"slices"

	"hop/internal/git"
)

// Files over these limits are compared by path only, which still finds file and textual collisions.
const (
	maxAnalyzedFiles = 1000    // per footprint
	maxAnalyzedBytes = 1 << 20 // per file
)

// Footprint lists the files and resources that differ between two trees. Memos store its JSON.
type Footprint struct {
	Files []FileChange `json:"files"`
	// RemovedDirectories lists the deleted directories, which a Git merge may treat as renamed.
	RemovedDirectories []string `json:"vacated,omitempty"`
}

// FileChange describes the change to one file.
type FileChange struct {
	git.Change
	Before git.Entry `json:"before,omitzero"`
	After  git.Entry `json:"after,omitzero"`

	Generated bool `json:"generated,omitzero"`
	// ChangedResources maps the selector of each changed symbol, dependency, table or route to a
	// digest of its new definition, or to "" if it was removed.
	ChangedResources map[string]string `json:"touched,omitempty"`
	BreakingChanges  []BreakingChange  `json:"breaks,omitempty"`
	// AddedSymbols maps each symbol that is new in the file to its signatures.
	AddedSymbols map[string]string `json:"declares,omitempty"`
	// AddedReferences is a space-separated list of the identifiers in the added lines. A qualified
	// identifier has a leading dot.
	AddedReferences string `json:"uses,omitempty"`
}

// BreakingChange is a change to a symbol that requires its references to be updated.
type BreakingChange struct {
	Symbol    string `json:"symbol"`
	Change    string `json:"change"` // symbolRemoved, symbolMoved or signatureChanged
	Signature string `json:"signature,omitempty"`
	Private   bool   `json:"private,omitzero"`
}

// The values of BreakingChange.Change. They are stored, and follow a symbol's name in messages.
const (
	symbolRemoved    = "is removed or renamed"
	symbolMoved      = "is moved"
	signatureChanged = "is given a new signature"
)

// Changes returns the git.Change of each file. The slice is never nil.
func (f Footprint) Changes() []git.Change {
	changes := make([]git.Change, len(f.Files))
	for i, file := range f.Files {
		changes[i] = file.Change
	}
	return changes
}

// listPaths returns the file's path, preceded by its old path if it was renamed.
func (f FileChange) listPaths() []string { return git.ListChangedPaths([]git.Change{f.Change}) }

// oldPath returns the file's path before the change.
func (f FileChange) oldPath() string { return cmp.Or(f.From, f.Path) }

// computeFootprint compares oldTree with newTree, reusing the unchanged entries of previous.
func (analyzer *Analyzer) computeFootprint(ctx context.Context, oldTree, newTree git.Hash, previous Footprint) (f Footprint, err error) {
	changes, err := analyzer.objects.ListChangesWithExactRenames(ctx, oldTree, newTree)
	if err != nil {
		return f, err
	}
	previousFiles := map[string]FileChange{}
	for _, file := range previous.Files[:min(len(previous.Files), maxAnalyzedFiles)] {
		previousFiles[file.Path] = file
	}
	for i, change := range changes {
		file, ok := previousFiles[change.Path]
		if !ok || file.From != change.From || file.Before != change.Old || file.After != change.New {
			file = FileChange{Change: change, Before: change.Old, After: change.New}
			if i < maxAnalyzedFiles {
				if err := analyzer.analyzeFile(ctx, &file); err != nil {
					return f, err
				}
			}
		}
		f.Files = append(f.Files, file)
	}
	f.RemovedDirectories, err = analyzer.listRemovedDirectories(ctx, newTree, changes)
	return f, err
}

func (analyzer *Analyzer) analyzeFile(ctx context.Context, file *FileChange) error {
	before, wasText, err := analyzer.readText(ctx, file.Before)
	if err != nil {
		return err
	}
	after, isText, err := analyzer.readText(ctx, file.After)
	if !wasText || !isText {
		before, after = "", ""
	}
	file.analyzeContent(before, after)
	return err
}

// readText returns the content of entry. ok is false if entry is not a regular file, is binary,
// or exceeds maxAnalyzedBytes. An absent file is treated as empty text.
func (analyzer *Analyzer) readText(ctx context.Context, entry git.Entry) (text string, ok bool, err error) {
	if entry.Mode != git.ModeFile && entry.Mode != git.ModeExecutable {
		return "", entry.Mode == "", nil
	}
	data, err := analyzer.objects.ReadSmallBlob(ctx, entry.Hash, maxAnalyzedBytes)
	if data == nil || bytes.IndexByte(data, 0) >= 0 {
		return "", false, err
	}
	return string(data), true, err
}

func (analyzer *Analyzer) listRemovedDirectories(ctx context.Context, tree git.Hash, changes []git.Change) (removedDirs []string, err error) {
	seen := map[string]bool{".": true}
	for _, change := range changes {
		if change.Kind != git.Deleted && change.Kind != git.Renamed {
			continue
		}
		for dir := path.Dir(FileChange{Change: change}.oldPath()); !seen[dir]; dir = path.Dir(dir) {
			seen[dir] = true
			entry, err := analyzer.objects.FindEntry(ctx, tree, dir)
			if err != nil {
				return nil, err
			}
			if entry.Mode != git.ModeTree {
				removedDirs = append(removedDirs, dir)
			}
		}
	}
	slices.Sort(removedDirs)
	return removedDirs, nil
}
