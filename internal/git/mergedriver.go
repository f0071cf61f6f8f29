package git

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// verifyDriverMerge returns the text merge of commits, with the entry of driverMerge at each path
// where that has the changes of both sides. driverMerge is zero if Git could not run a driver.
func (r *Repo) verifyDriverMerge(ctx context.Context, commits mergeCommits, driverMerge MergeResult) (MergeResult, error) {
	textMerge, err := r.mergeWithAttribute(ctx, commits, "merge")
	if err != nil || driverMerge.Tree == "" || driverMerge.Tree == textMerge.Tree {
		return textMerge.MergeResult, err
	}
	// With -merge, every file that both sides changed conflicts, so Git lists its three versions
	// under the path that it has after renames.
	binaryMerge, err := r.mergeWithAttribute(ctx, commits, "-merge")
	if err != nil {
		return MergeResult{}, err
	}
	trees := r.NewTreeReader(driverMerge.Tree)
	defer trees.Close()
	changes, err := trees.reader.ListChanges(ctx, textMerge.Tree, driverMerge.Tree)
	if err != nil {
		return MergeResult{}, err
	}
	merged, entries := textMerge.MergeResult, map[string]Entry{}
	for _, change := range changes {
		stages := binaryMerge.stages[change.Path]
		var contents [5]string
		for i, blob := range []Hash{stages[0], stages[1], stages[2], change.Old.Hash, change.New.Hash} {
			if contents[i], err = trees.ReadBlob(ctx, blob); err != nil {
				return MergeResult{}, err
			}
		}
		file := fileMerge{base: contents[0], ours: contents[1], theirs: contents[2], textResult: contents[3], driverResult: contents[4]}
		file.hasTextConflict, file.hasDriverConflict = slices.Contains(textMerge.Conflicted, change.Path), slices.Contains(driverMerge.Conflicted, change.Path)
		if change.Kind == Changed && stages[1] != "" && stages[2] != "" && file.isDriverResultUsable() {
			entries[change.Path] = change.New
			merged = merged.withConflictsOf(driverMerge, change.Path)
		}
	}
	merged.Tree, err = r.EditTree(ctx, textMerge.Tree, entries)
	return merged, err
}

// withConflictsOf returns m with the conflicts that other has at path, in place of its own.
func (m MergeResult) withConflictsOf(other MergeResult, path string) MergeResult {
	m.Conflicted = slices.DeleteFunc(slices.Clone(m.Conflicted), func(name string) bool { return name == path })
	m.Conflicts = slices.DeleteFunc(slices.Clone(m.Conflicts), func(conflict Conflict) bool { return slices.Contains(conflict.Paths, path) })
	if slices.Contains(other.Conflicted, path) {
		m.Conflicted = append(m.Conflicted, path)
	}
	for _, conflict := range other.Conflicts {
		if slices.Contains(conflict.Paths, path) {
			m.Conflicts = append(m.Conflicts, conflict)
		}
	}
	return m
}

// mergeWithAttribute merges commits as if every path had attribute. Only info/attributes overrides
// all other sources, so Git gets a temporary common directory with its own copy of that file.
func (r *Repo) mergeWithAttribute(ctx context.Context, commits mergeCommits, attribute string) (mergeOutput, error) {
	dir, err := os.MkdirTemp(r.OrFallback().GitDir, tempCheckoutPrefix)
	if err != nil {
		return mergeOutput{}, err
	}
	defer os.RemoveAll(dir)
	attributes, _ := os.ReadFile(filepath.Join(r.CommonDir, "info", "attributes")) // Git also ignores an unreadable file
	err = errors.Join(os.Mkdir(filepath.Join(dir, "info"), 0o700), writeLine(filepath.Join(dir, "info", "attributes"), string(attributes)+"\n* "+attribute))
	for _, name := range []string{"config", "objects", "refs", "packed-refs", "reftable", "shallow"} {
		err = errors.Join(err, os.Symlink(filepath.Join(r.CommonDir, name), filepath.Join(dir, name)))
	}
	if err != nil {
		return mergeOutput{}, err
	}
	return r.runMergeTree(ctx, commits, invocation{env: []string{"GIT_COMMON_DIR=" + dir}})
}

// fileMerge is the contents of a file that both sides changed.
type fileMerge struct {
	base, ours, theirs                 string
	textResult, driverResult           string
	hasTextConflict, hasDriverConflict bool
}

// isDriverResultUsable reports whether f.driverResult has the changes of both sides, or marks a
// conflict that the text merge did not find.
//
// A driver may reformat and reorder a file, so the test compares how often each token occurs. It
// rejects what it cannot verify, such as a side that changed only whitespace.
func (f fileMerge) isDriverResultUsable() bool {
	if f.hasDriverConflict {
		return !f.hasTextConflict && strings.Contains("\n"+f.driverResult, "\n<<<<<<<")
	}
	if f.driverResult == f.ours || f.driverResult == f.theirs {
		// One side is a correct result only if it contains the other's changes line for line.
		return f.hasTextConflict && f.hasBothChanges(splitLines, true)
	}
	// Words verify two edits of one field. Unrelated edits often add the same word, so equal
	// changes of a word's count are never taken for one change.
	return f.hasBothChanges(splitFields, f.hasTextConflict) || f.hasBothChanges(splitWords, false)
}

// hasBothChanges reports whether, for each token whose count a side changed, the count in
// f.driverResult has changed by the sum for both sides. If mayOverlap is true, the sides may have
// made the same change, which then counts once.
func (f fileMerge) hasBothChanges(split func(string) []string, mayOverlap bool) bool {
	baseTokens := split(f.base)
	ours, theirs, result := diffCounts(baseTokens, split(f.ours)), diffCounts(baseTokens, split(f.theirs)), diffCounts(baseTokens, split(f.driverResult))
	for _, side := range []map[string]int{ours, theirs} {
		for token := range side {
			low, high := ours[token]+theirs[token], ours[token]+theirs[token]
			switch {
			case mayOverlap && ours[token] > 0 && theirs[token] > 0:
				low = max(ours[token], theirs[token])
			case mayOverlap && ours[token] < 0 && theirs[token] < 0:
				high = min(ours[token], theirs[token])
			}
			if result[token] < low || result[token] > high {
				return false
			}
		}
	}
	return len(ours) > 0 && len(theirs) > 0
}

// diffCounts maps each token to its count in after minus its count in before, unless that is 0.
func diffCounts(before, after []string) map[string]int {
	counts := map[string]int{}
	for _, token := range before {
		counts[token]--
	}
	for _, token := range after {
		counts[token]++
	}
	maps.DeleteFunc(counts, func(_ string, count int) bool { return count == 0 })
	return counts
}

func splitLines(text string) []string { return strings.SplitAfter(text, "\n") }

// fieldNormalizer removes what a formatter may change, and ends a line after each field.
var fieldNormalizer = strings.NewReplacer(" ", "", "\t", "", "\r", "", `"`, "", "'", "", ",", "\n", "{", "\n", "}", "\n", "[", "\n", "]", "\n")

// splitFields splits text at newlines, commas and brackets, so that a key stays with its value.
func splitFields(text string) []string {
	return strings.FieldsFunc(fieldNormalizer.Replace(text), func(r rune) bool { return r == '\n' })
}

func splitWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"',:;(){}[]`, r) })
}
