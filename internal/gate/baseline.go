// Package gate finds the changes with which a proposal could weaken the checks that judge it,
// and builds the tree in which those changes are undone.
//
// The analysis errs towards suspicion, because suspicion alone holds nothing: it only makes
// the checks run on that tree too.
package gate

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"hop/internal/git"
)

// maxFileBytes is the size of the largest file that is analysed. A larger one counts as empty.
const maxFileBytes = 4 << 20

// Request describes a change to be judged.
type Request struct {
	From, To git.Hash     // the target's tree, and the tree that would land
	Changes  []git.Change // between them, with renames
	Commands []string     // the shell commands that judge it
	// HasFailedCheck means that an earlier version of the change failed a check, so no
	// removal of a test counts as the removal of a feature.
	HasFailedCheck bool
}

// Baseline is a change with the target's version of whatever it may have weakened.
type Baseline struct {
	Tree    git.Hash // "" if the change cannot have weakened anything
	Reasons []string // one for each restored file, such as "it changes the script test.sh"
	// Disabled lists the reasons that need no check to confirm them.
	Disabled []string
}

// analysis is one call of BuildBaseline.
type analysis struct {
	Request
	reader  *git.Reader
	ctx     context.Context
	repo    *git.Repo
	err     error // the first failure to read or write an object
	entries map[string]git.Entry
	result  Baseline
}

// BuildBaseline returns the baseline for request. Its objects are temporary.
func BuildBaseline(ctx context.Context, repo *git.Repo, request Request) (Baseline, error) {
	reader, release := repo.BorrowReader()
	defer release()
	a := &analysis{Request: request, reader: reader, ctx: ctx, repo: repo, entries: map[string]git.Entry{}}
	invoked := a.findInvokedScripts()
	var testChanges []git.Change
	for _, change := range request.Changes {
		switch name := cmp.Or(change.From, change.Path); {
		case change.Old.Mode == git.ModeSubmodule || change.New.Mode == git.ModeSubmodule:
		case a.restoreConfiguration(change):
		case invoked[name] && !a.isTestProgram(name, change.Old):
			a.restoreScript(change)
		case isTestPath(name) || isTestPath(change.Path) || path.Ext(name) == ".rs":
			testChanges = append(testChanges, change)
		}
	}
	a.restoreWeakenedTests(testChanges)
	if a.err == nil && len(a.entries) > 0 {
		a.result.Tree, a.err = repo.EditTree(ctx, request.To, a.entries)
	}
	return a.result, a.err
}

// isTestProgram reports whether an invoked file is a test, whose expectations may change, and not a script that runs tests.
func (a *analysis) isTestProgram(name string, entry git.Entry) bool {
	return isTestPath(name) && !isShellPath(name) && countAssertions(a.readSource(name, entry)) > 0
}

// readBlob returns the content of entry, or "" if it is absent, a directory or too large.
func (a *analysis) readBlob(entry git.Entry) string {
	if entry.Hash == "" || entry.Subtree() != "" || entry.Mode == git.ModeSubmodule || a.err != nil {
		return ""
	}
	content, err := a.reader.ReadSmallBlob(a.ctx, entry.Hash, maxFileBytes)
	a.err = err
	return strings.TrimPrefix(string(content), "\ufeff")
}

// findTargetEntry returns the target's entry at name, or the zero Entry.
func (a *analysis) findTargetEntry(name string) git.Entry {
	if name == "." {
		return git.Entry{Mode: git.ModeTree, Hash: a.From}
	}
	entry, err := a.reader.FindEntry(a.ctx, a.From, name)
	a.err = cmp.Or(a.err, err)
	return entry
}

// restoreFile undoes change in the baseline.
func (a *analysis) restoreFile(change git.Change, reason string) {
	a.entries[change.Path] = git.Entry{}
	a.entries[cmp.Or(change.From, change.Path)] = change.Old
	a.result.Reasons = append(a.result.Reasons, reason)
}

// restoreContent gives the file that change edits this content in the baseline.
func (a *analysis) restoreContent(change git.Change, content, reason string) {
	blob := a.repo.HashObject(git.BlobObject, []byte(content))
	if blob != change.New.Hash {
		a.err = cmp.Or(a.err, a.repo.WriteLooseObject(blob, git.BlobObject, []byte(content)))
		a.entries[change.Path], a.result.Reasons = git.Entry{Mode: change.New.Mode, Hash: blob}, append(a.result.Reasons, reason)
	}
}

// onlyListsOtherFiles reports whether the difference between two texts is no more than the
// names of files that the change creates or deletes, as in a list of sources.
func (a *analysis) onlyListsOtherFiles(before, after string) bool {
	stems := map[int]map[string]bool{+1: {}, -1: {}}
	for _, change := range a.Changes {
		if change.Kind == git.Created || change.Kind == git.Renamed {
			stems[+1][getStem(change.Path)] = true
		}
		if change.Kind == git.Deleted || change.Kind == git.Renamed {
			stems[-1][getStem(cmp.Or(change.From, change.Path))] = true
		}
	}
	split := func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n\\,\"'", r) })
	}
	difference := diffCounts(split(before), split(after))
	for word, count := range difference {
		if !stems[cmp.Compare(count, 0)][getStem(word)] {
			return false
		}
	}
	return len(difference) > 0
}

// getStem returns the base name of a path without its extensions.
func getStem(name string) string {
	stem, _, _ := strings.Cut(strings.TrimPrefix(path.Base(name), "."), ".")
	return stem
}

// diffCounts returns how many more times each item is in after than in before, if that is not 0.
func diffCounts(before, after []string) map[string]int {
	counts := map[string]int{}
	for _, item := range after {
		counts[item]++
	}
	for _, item := range before {
		counts[item]--
	}
	maps.DeleteFunc(counts, func(_ string, count int) bool { return count == 0 })
	return counts
}

// listLines returns the lines of text that are not blank, without their indentation.
func listLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// listChangedLines returns the lines that only one of two texts has.
func listChangedLines(before, after string) []string {
	return slices.Collect(maps.Keys(diffCounts(listLines(before), listLines(after))))
}
