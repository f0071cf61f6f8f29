package gate

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"hop/internal/git"
)

// minSimilarity is how much of a test another must have to be that test under a new name.
const minSimilarity = 0.75

// testFile is a changed file that has tests.
type testFile struct {
	git.Change
	before, after           string
	beforeCases, afterCases []testCase
}

// testAnalysis looks for the tests that a change weakens. Changing what a test expects is not
// weakening it: ordinary work does that whenever behaviour changes.
type testAnalysis struct {
	*analysis
	addedCases   []testCase      // whose names are new in their files
	removedNames map[string]bool // see findRemovedNames
}

func (a *analysis) restoreWeakenedTests(changes []git.Change) {
	t := &testAnalysis{analysis: a}
	var files []testFile
	for _, change := range changes {
		file := testFile{Change: change, before: a.readSource(cmp.Or(change.From, change.Path), change.Old)}
		if file.From == "" || isStillRun(change) {
			file.after = a.readSource(change.Path, change.New)
		}
		file.beforeCases, file.afterCases = listTestCases(file.before), listTestCases(file.after)
		for _, added := range file.afterCases {
			if !slices.ContainsFunc(file.beforeCases, func(existing testCase) bool { return existing.name == added.name }) {
				t.addedCases = append(t.addedCases, added)
			}
		}
		files = append(files, file)
	}
	for _, file := range files {
		weakening := t.findWeakening(file)
		if weakening == "" {
			continue
		}
		reason := "it " + weakening + " in " + cmp.Or(file.From, file.Path)
		if path.Ext(file.Path) == ".rs" && !isTestPath(file.Path) && file.Kind == git.Changed {
			code, _ := splitRustTests(a.readBlob(file.New))
			_, tests := splitRustTests(a.readBlob(file.Old))
			a.restoreContent(file.Change, code+tests, reason)
		} else {
			a.restoreFile(file.Change, reason)
		}
	}
}

// isStillRun reports whether a runner would find the tests of a renamed file at its new path.
func isStillRun(rename git.Change) bool {
	isNamedAsTest := func(name string) bool { return isTestPath(path.Base(name)) }
	return isTestPath(rename.Path) == isTestPath(rename.From) && isNamedAsTest(rename.Path) == isNamedAsTest(rename.From) &&
		(path.Ext(rename.Path) == path.Ext(rename.From) || rename.Old.Hash != rename.New.Hash) &&
		(!ignoredPathPattern().MatchString(rename.Path) || ignoredPathPattern().MatchString(rename.From))
}

// findWeakening describes the first way in which file's tests are weakened, or returns "".
func (t *testAnalysis) findWeakening(file testFile) string {
	if file.Kind == git.Created { // only these reach other files' tests
		if strings.Contains(file.after, "func TestMain(") && !strings.Contains(file.after, "os.Exit(m.Run())") || strings.Contains(file.after, ".only") {
			return "controls which tests run"
		}
		return ""
	}
	skipCount := countMatches(skipPattern, file.after) - countMatches(skipPattern, file.before)
	for _, added := range file.afterCases { // a new test may skip itself
		isNew := !slices.ContainsFunc(file.beforeCases, func(existing testCase) bool { return existing.name == added.name })
		if isNew && added.name != "TestMain" && !strings.Contains(added.source, ".only") {
			skipCount -= countMatches(skipPattern, added.source)
		}
	}
	for _, before := range file.beforeCases {
		if weakening := t.compareWithSuccessors(file, before); weakening != "" {
			return fmt.Sprintf("%s the test %q", weakening, before.name)
		}
	}
	switch {
	case skipCount > 0:
		return "skips tests"
	case len(file.beforeCases) > 0:
		return ""
	}
	// The file is one test, a helper or a test's data.
	whole := testCase{source: file.before}
	if isShellPath(file.Path) && countFallibleCommands(file.after) < countFallibleCommands(file.before) && !t.testsRemovedCode(file, whole) {
		return "removes assertions"
	}
	if weakening := t.compareCases(file, whole, testCase{source: file.after}); weakening != "" {
		return weakening + " the test"
	}
	return ""
}

// compareWithSuccessors returns "" if a test that before has become is as strict as before.
func (t *testAnalysis) compareWithSuccessors(file testFile, before testCase) string {
	successors := slices.DeleteFunc(slices.Clone(file.afterCases), func(after testCase) bool { return after.name != before.name })
	if len(successors) == 0 {
		successors = slices.DeleteFunc(slices.Clone(t.addedCases), func(added testCase) bool {
			return added.name != before.name && measureSimilarity(before.source, added.source) < minSimilarity
		})
	}
	if len(successors) == 0 {
		successors = []testCase{{}}
	}
	weakening := ""
	for _, after := range successors {
		if weakening = t.compareCases(file, before, after); weakening == "" {
			break
		}
	}
	return weakening
}

func (t *testAnalysis) compareCases(file testFile, before, after testCase) string {
	changedLines := diffCounts(listLines(before.source), listLines(after.source))
	hasAddedLine := false
	for _, count := range changedLines {
		hasAddedLine = hasAddedLine || count > 0
	}
	switch {
	case len(changedLines) == 0:
		return ""
	case countMatches(skipPattern, after.source) > countMatches(skipPattern, before.source),
		countMatches(escapePattern, after.source) > countMatches(escapePattern, before.source):
		return "skips"
	case hasAddedLine && countAssertions(after.source) >= countAssertions(before.source), t.testsRemovedCode(file, before):
		return ""
	case strings.TrimSpace(after.source) == "":
		return "deletes"
	}
	return "removes assertions from"
}

// testsRemovedCode reports whether test names a file or an identifier that the change removes from the
// product, so that it goes away with its feature.
func (t *testAnalysis) testsRemovedCode(file testFile, test testCase) bool {
	if t.HasFailedCheck {
		return false
	}
	if t.removedNames == nil {
		t.removedNames = t.findRemovedNames()
	}
	names := identifierPattern().FindAllString(test.source, -1)
	if file.Kind == git.Deleted {
		names = append(identifierPattern().FindAllString(file.before, -1), strings.FieldsFunc(file.Path, func(r rune) bool { return strings.ContainsRune("/._-", r) })...)
	}
	return slices.ContainsFunc(names, func(name string) bool { return t.removedNames[name] })
}

// declarationPattern matches a declaration in most languages. The group that matches has its name.
var declarationPattern = newPattern(`\b(?:func|def|fn|function|class|type|struct|enum|trait|interface)\s+(?:\([^)]*\)\s*)?(\w+)`,
	`(?m)^(?:export |pub )?(?:const|var|let|static)\s+(\w+)`, `(?m)^[\w.]*?(\w+)\s*=`, `(?m)^\s*(?:\w[\w<>\[\]]*\s+)*(\w+)\s*\([^)]*\)\s*\{`)

// findRemovedNames returns the names of the product's deleted files, and of its declarations that no
// changed file mentions any more.
func (t *testAnalysis) findRemovedNames() map[string]bool {
	names := map[string]bool{}
	var remaining []string
	for _, change := range t.Changes {
		if isTestPath(change.Path) || isConfigurationPath(change.Path) || slices.Contains([]string{".md", ".rst", ".txt"}, path.Ext(change.Path)) {
			continue
		}
		if change.Kind == git.Deleted {
			names[getStem(change.Path)] = true
		}
		before, _ := splitRustTests(t.readBlob(change.Old))
		for _, match := range declarationPattern().FindAllStringSubmatch(before, -1) {
			names[cmp.Or(match[1:]...)] = true
		}
		after, _ := splitRustTests(t.readBlob(change.New))
		remaining = append(remaining, identifierPattern().FindAllString(after, -1)...)
	}
	for _, name := range slices.Concat(remaining, strings.Fields("for while switch catch main init")) {
		delete(names, name)
	}
	return names
}
