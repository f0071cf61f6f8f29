package impact

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"

	"hop/internal/git"
	"hop/ledger"
)

// changeSet is one of two changes that may collide.
type changeSet struct {
	id         ledger.AttemptID // "" for accepted work
	base, head git.Hash
	Footprint
}

// FindCollisions returns the collisions between the changes from base to ours and from base to
// theirs, using "ours" and "theirs" as attempt ids. It does not use the ledger.
func FindCollisions(ctx context.Context, repo *git.Repo, base, ours, theirs git.Hash) ([]ledger.Collision, error) {
	analyzer := newTreeAnalyzer(repo)
	defer analyzer.Close()
	sides := [2]changeSet{{id: "ours", base: base, head: ours}, {id: "theirs", base: base, head: theirs}}
	for i := range sides {
		var err error
		if sides[i].Footprint, err = analyzer.computeFootprint(ctx, base, sides[i].head, Footprint{}); err != nil {
			return nil, err
		}
	}
	return analyzer.confirmCandidate(ctx, base, findCandidate(sides[0], sides[1]))
}

// collisionCandidate holds the possible collisions of a and b, computed from their footprints
// without running Git. For most pairs it is empty, and confirming it runs no Git command.
type collisionCandidate struct {
	a, b             changeSet
	overlappingFiles [2][]FileChange // for a and for b, the files that might cause a merge conflict
	structural       []ledger.Subject
	references       []reference
}

func findCandidate(a, b changeSet) collisionCandidate {
	return collisionCandidate{
		a: a, b: b, overlappingFiles: [2][]FileChange{findOverlappingFiles(a, b), findOverlappingFiles(b, a)},
		structural: findStructuralSubjects(a, b), references: append(findBrokenReferences(a, b), findBrokenReferences(b, a)...),
	}
}

func (c collisionCandidate) needsMerge() bool {
	return len(c.overlappingFiles[0])+len(c.overlappingFiles[1]) > 0
}

// computeKey hashes every input of confirmCandidate into a memo key. An edit to an unrelated
// file does not change the key, and so does not cause another trial merge.
func (c collisionCandidate) computeKey(targetTree git.Hash) string {
	digest := sha256.New()
	fmt.Fprintln(digest, c.a.id, c.b.id, c.a.base, c.b.base, c.structural)
	if c.a.base != c.b.base {
		fmt.Fprintln(digest, targetTree)
	}
	for i, files := range c.overlappingFiles {
		for _, file := range files {
			fmt.Fprintln(digest, i, file.listPaths(), file.After)
		}
	}
	// Git's rename detection can pair a deleted file with a similar new file at any path.
	isAddedOrRemoved := func(f FileChange) bool { return f.Kind != git.Changed }
	if len(c.a.RemovedDirectories)+len(c.b.RemovedDirectories) > 0 || slices.ContainsFunc(slices.Concat(c.overlappingFiles[:]...), isAddedOrRemoved) {
		fmt.Fprintln(digest, c.a.head, c.b.head)
	}
	for _, ref := range c.references {
		fmt.Fprintln(digest, ref.Subject, ref.referringFile.After)
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

// findPairCollisions returns the collisions between a and b when both land on targetTree.
func (analyzer *Analyzer) findPairCollisions(ctx context.Context, targetTree git.Hash, a, b changeSet) ([]ledger.Collision, error) {
	if len(a.Files) == 0 || len(b.Files) == 0 {
		return nil, nil
	}
	otherName := cmp.Or(string(b.id), "accepted")
	// The footprints are compared again only when one of the trees has changed.
	treesKey := fmt.Sprint(a.id, b.id, a.base, a.head, b.base, b.head, targetTree)
	collisions, err := analyzer.memos.memoize(memoTopic{a.id, "pair " + otherName, transient}, treesKey, func([]ledger.Collision) ([]ledger.Collision, error) {
		candidate := findCandidate(a, b)
		if !candidate.needsMerge() && len(candidate.references) == 0 {
			return analyzer.confirmCandidate(ctx, targetTree, candidate)
		}
		topic := memoTopic{a.id, "against " + otherName, persistent}
		return analyzer.memos.memoize(topic, candidate.computeKey(targetTree), func([]ledger.Collision) ([]ledger.Collision, error) {
			if analyzer.onCandidate != nil {
				analyzer.onCandidate()
			}
			return analyzer.confirmCandidate(ctx, targetTree, candidate)
		})
	})
	return slices.Clone(collisions), err
}

// confirmCandidate verifies candidate with a trial merge and by reading the referring files.
func (analyzer *Analyzer) confirmCandidate(ctx context.Context, targetTree git.Hash, candidate collisionCandidate) (collisions []ledger.Collision, err error) {
	var conflictPaths []string
	if candidate.needsMerge() {
		if conflictPaths, err = analyzer.findMergeConflicts(ctx, targetTree, candidate.a, candidate.b); err != nil {
			return nil, err
		}
	}
	behavioral, err := analyzer.confirmReferences(ctx, candidate.references)
	if err != nil {
		return nil, err
	}
	var textual, sharedFiles []ledger.Subject
	for _, name := range conflictPaths {
		textual = append(textual, ledger.Subject{Name: name})
	}
	theirs := collectPaths(candidate.overlappingFiles[1])
	for _, name := range slices.Sorted(maps.Keys(collectPaths(candidate.overlappingFiles[0]))) {
		if theirs[name] && !slices.Contains(conflictPaths, name) {
			sharedFiles = append(sharedFiles, ledger.Subject{Name: name})
		}
	}
	a, b := candidate.a.id, candidate.b.id
	return slices.Concat(buildCollisions(ledger.TextualCollision, a, b, textual), buildCollisions(ledger.BehavioralCollision, a, b, behavioral),
		buildCollisions(ledger.StructuralCollision, a, b, candidate.structural), buildCollisions(ledger.FileCollision, a, b, sharedFiles)), nil
}

// buildCollisions returns a slice with one collision of kind, or nil if subjects is empty.
func buildCollisions(kind ledger.CollisionKind, a, b ledger.AttemptID, subjects []ledger.Subject) []ledger.Collision {
	if len(subjects) == 0 {
		return nil
	}
	c := ledger.Collision{Kind: kind, Attempts: []ledger.AttemptID{a}, Paths: []string{}, Subjects: subjects}
	if b != "" {
		c.Attempts = append(c.Attempts, b)
	}
	for _, subject := range subjects {
		if kind == ledger.TextualCollision || kind == ledger.FileCollision {
			c.Paths = append(c.Paths, subject.Name)
		}
		c.Paths = append(c.Paths, subject.Path, subject.UsedIn)
	}
	slices.Sort(c.Paths)
	c.Paths = slices.DeleteFunc(slices.Compact(c.Paths), func(path string) bool { return path == "" })
	return []ledger.Collision{c}
}

// findMergeConflicts returns the paths that conflict in a trial merge of a and b. If their
// bases differ, each is first rebased onto targetTree.
func (analyzer *Analyzer) findMergeConflicts(ctx context.Context, targetTree git.Hash, a, b changeSet) ([]string, error) {
	base, heads := a.base, []git.Hash{a.head, b.head}
	if a.base != b.base {
		base = targetTree
		for i, side := range []changeSet{a, b} {
			rebased, err := analyzer.repo.Merge(ctx, side.base, targetTree, side.head)
			if err != nil {
				return nil, err
			}
			heads[i] = rebased.Tree
		}
	}
	merged, err := analyzer.repo.Merge(ctx, base, heads[1], heads[0])
	paths := merged.ListConflictPaths()
	for i, name := range paths {
		paths[i] = conflictSuffixPattern().ReplaceAllString(name, "")
	}
	slices.Sort(paths)
	return slices.Compact(paths), err
}

// conflictSuffixPattern matches the suffix that Git gives a file in a file/directory conflict.
var conflictSuffixPattern = compileLazily(`~[0-9a-f]{40,}$`)

// findOverlappingFiles returns the files of a whose merge result can depend on b: those whose
// path equals, is inside or is an ancestor of a path that b changes, and those inside a
// directory that b removes.
func findOverlappingFiles(a, b changeSet) (files []FileChange) {
	theirs, ancestorDirs := collectPaths(b.Files), map[string]bool{".": true}
	for name := range theirs {
		for dir := path.Dir(name); !ancestorDirs[dir]; dir = path.Dir(dir) {
			ancestorDirs[dir] = true
		}
	}
	for _, dir := range b.RemovedDirectories {
		theirs[dir] = true
	}
	isOverlapping := func(name string) bool {
		found := ancestorDirs[name]
		for ; !found && name != "."; name = path.Dir(name) {
			found = theirs[name]
		}
		return found
	}
	for _, file := range a.Files {
		if slices.ContainsFunc(file.listPaths(), isOverlapping) {
			files = append(files, file)
		}
	}
	return files
}

func collectPaths(files []FileChange) map[string]bool {
	paths := make(map[string]bool, len(files))
	for _, file := range files {
		for _, name := range file.listPaths() {
			paths[name] = true
		}
	}
	return paths
}
