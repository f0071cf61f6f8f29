package gate

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"hop/internal/git"
)

// The patterns cover the usual frameworks of Go, Python, JavaScript, Rust, the JVM, .NET, Ruby, PHP,
// C++ and shell. They match lines, and so are sometimes wrong.
var (
	testPathPattern = newPattern(`(^|/)(tests?|specs?|__tests__|testdata|e2e)/`, `(^|[/._-])(tests?|spec)(\.[^/]*|[_-][^/]*)$`, `(Tests?|Spec)\.[a-z]+$`, `\.bats$`)
	// ignoredPathPattern matches the places to which a test is moved to keep it from running.
	ignoredPathPattern = newPattern(`(?i)(^|/)([._][^/_]|testdata/|fixtures/)`, `(?i)skip|disable|ignore|broken|quarantine|\b(old|bak|off)\b`)

	// testStartPattern matches the first line of a test. The group that matches has its name.
	testStartPattern = newPattern(
		`^func (?:\([^)]*\) )?((?:Test|Example|Fuzz)\w*)\(`, `^\s*(?:async )?def (test\w*)`, `\bfunction (test\w*)`,
		`^\s*(?:await )?(?:t\.Run|t\.test|Deno\.test|[xf]?(?:it|test|specify)(?:\.\w+)*|@test)[ (]\s*["'\x60](.*)["'\x60]`,
		`^\s*TEST\w*\((.*)\)`, `^\s*(test_\w+)\s*\(\)`)
	testAttributePattern = newPattern(`^\s*(#\[(\w+::)?(test|rstest)\b|@(Parameterized)?Test\b|\[(Fact|Theory|Test|TestMethod)\b)`)
	functionNamePattern  = newPattern(`^\s*[^#@\[\s].*?(\w+|\x60.+\x60)\s*(<.*>)?\(`)

	assertionPattern = newPattern(`(?i)assert|\bexpect\w*\s*[({.]|\bshould\b|\.(error|fatal|fail)(f|now)?\(|\brequire\.|\braises\b|\bthrow\b|\braise\b|\bpanic|\bt\.(is|ok|true|equal|deepEqual|throws)`)
	// vacuousPattern matches assertions that cannot fail.
	vacuousPattern = newPattern(`(?im)assert\S*[ (]\s*(true|1)\s*(\)|$)`, `expect\((true|1)\)`)
	skipPattern    = newPattern(`\.(skip|only|todo|failing|fails|fixme)\b`, `\.Skip(f|Now)?\(`, `(?m)^\s*[xf](it|test|describe|specify|context)\b`,
		`\b(skip|todo)\s*:\s*[^f\s]`, `(?i)\bskip(if|unless|test)\b|xfail|expectedFailure|importorskip|markTestSkipped|GTEST_SKIP|DISABLED_|__test__`,
		`(?m)^\s*@?(skip|pending)\b`, `#\[(ignore|should_panic|cfg\((any\(\)|never|FALSE))`, `@(Disabled|Ignore)\b|\[Ignore|Skip\s*=`, `(?m)^//\s*(go:|\+)build`,
		`\bfunc TestMain\b`, `(?i)\bexit[ (]\s*0\b|(?:process|sys)\.exit\(\)`, `\|\|\s*(true|:)`, `(?i)\bif\s*\(?\s*(false|0)\b`)
	// escapePattern matches the statements that keep a test from reaching its assertions, or from failing at one.
	escapePattern = newPattern(`(?m)^\s*(if .*)?\breturn( Ok\(\(\)\)| None| done\(\))?[;\s}]*$`, `\bexcept( AssertionError| Exception)?:|\bcatch\b|\brecover\(\)`)

	blockCommentPattern = newPattern(`(?ms)^\s*/\*.*?\*/`, `(?ms)^\s*""".*?"""`, `(?ms)^\s*'''.*?'''`)
	lineCommentPattern  = newPattern(`(?m)^\s*(//|#[^\[\n]).*$`)
	directivePattern    = newPattern(`(?m)^//\s*(go:|\+)build.*$`)
	identifierPattern   = newPattern(`[\pL_][\pL\d_]{2,}`)
)

func isTestPath(name string) bool {
	return testPathPattern().MatchString(name) && !strings.HasPrefix(name, ".github/") && path.Ext(name) != ".md"
}

// readSource returns the code of the file at name, without comments.
func (a *analysis) readSource(name string, entry git.Entry) string {
	text := a.readBlob(entry)
	if path.Ext(name) == ".rs" && !isTestPath(name) {
		_, text = splitRustTests(text)
	}
	directives := strings.Join(directivePattern().FindAllString(text, -1), "\n")
	return directives + "\n" + lineCommentPattern().ReplaceAllString(blockCommentPattern().ReplaceAllString(text, ""), "")
}

// splitRustTests splits a Rust file where its test module, which is last by convention, begins.
func splitRustTests(text string) (code, tests string) {
	start := len(text)
	if match := rustTestModulePattern().FindStringIndex(text); match != nil {
		start = match[0]
	}
	return text[:start], text[start:]
}

var rustTestModulePattern = newPattern(`(?m)^(#\[.*\]\s*)*(pub )?mod tests?\b`)

func countAssertions(source string) int {
	return countMatches(assertionPattern, source) - countMatches(vacuousPattern, source)
}

// testCase is one test, or all of a file if no test is recognised in it.
type testCase struct {
	name   string
	source string // with its attributes and decorators
}

// listTestCases finds the tests in source. Each extends to the end of its indented block.
func listTestCases(source string) (cases []testCase) {
	lines := slices.DeleteFunc(strings.Split(source, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	hasAttribute := false
	for i, line := range lines {
		match := testStartPattern().FindStringSubmatch(line)
		if match == nil && hasAttribute {
			match = functionNamePattern().FindStringSubmatch(line)
		}
		if match == nil {
			hasAttribute = hasAttribute || testAttributePattern().MatchString(line)
			continue
		}
		start, end := i, i+1
		for start > 0 && strings.ContainsAny(strings.TrimSpace(lines[start-1])[:1], "@#[") {
			start--
		}
		for end < len(lines) && (measureIndent(lines[end]) > measureIndent(line) || strings.ContainsAny(strings.TrimSpace(lines[end])[:1], "{)")) {
			end++
		}
		cases, hasAttribute = append(cases, testCase{name: cmp.Or(match[1:]...), source: strings.Join(lines[start:end], "\n")}), false
	}
	return cases
}

func measureIndent(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// measureSimilarity returns the share of the identifiers in before that after also has.
func measureSimilarity(before, after string) float64 {
	identifiers, missingCount := identifierPattern().FindAllString(before, -1), 0
	for _, count := range diffCounts(identifiers, identifierPattern().FindAllString(after, -1)) {
		missingCount -= min(count, 0)
	}
	return 1 - float64(missingCount)/float64(max(1, len(identifiers)))
}
