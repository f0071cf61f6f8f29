package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// LineRange is an inclusive range of 1-based line numbers.
type LineRange struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// Hunk is a range of lines that one commit introduced.
type Hunk struct {
	LineRange        // in the blamed version of the file
	Path      string // the file's path in the commit
	Offset    int    // the line number in the commit minus the line number in LineRange
}

// BlamedCommit is a commit and the hunks that it introduced.
type BlamedCommit struct {
	Commit    Hash // "" for uncommitted lines
	Author    string
	Subject   string
	Committed time.Time
	Hunks     []Hunk
}

// BlameRequest selects the lines that Blame attributes to commits.
type BlameRequest struct {
	Path   string
	Commit Hash        // the version of Path to blame, or "" for the working tree
	Ranges []LineRange // empty for the whole file
	// Parents overrides the parents of its keys. A commit with no parents is blamed for all older
	// lines.
	Parents map[Hash][]Hash

	options, config []string
}

// Blame attributes lines to commits, following renames. The newest commit is first.
func (r *Repo) Blame(ctx context.Context, request BlameRequest) ([]BlamedCommit, error) {
	args := append([]string{"blame", "--incremental", "--no-textconv", "--encoding=UTF-8"}, request.options...)
	for _, lines := range request.Ranges {
		args = append(args, fmt.Sprintf("-L%d,%d", lines.First, lines.Last))
	}
	c := invocation{config: request.config}
	if len(request.Parents) > 0 {
		var grafts strings.Builder
		for commit, parents := range request.Parents {
			grafts.WriteString(string(commit))
			for _, parent := range parents {
				grafts.WriteString(" " + string(parent))
			}
			grafts.WriteString("\n")
		}
		args = append(args, "--no-ignore-revs-file", "-S", "/dev/stdin")
		c.stdin, c.config = strings.NewReader(grafts.String()), append(c.config, "core.commitGraph=false")
	}
	if request.Commit != "" {
		args, c.indexPath = append(args, string(request.Commit)), r.missingIndexPath()
	}
	c.args = slices.Concat(args, []string{"--", request.Path})
	out, err := r.runOutput(ctx, c)
	if hasExitCode(err, 128) && c.stdin == nil { // a global blame.ignoreRevsFile may name a file that this repository lacks
		c.args = slices.Concat(args, []string{"--no-ignore-revs-file", "--", request.Path})
		out, err = r.runOutput(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	return parseBlame(string(out))
}

// parseBlame parses the output of `git blame --incremental`. Each hunk is a line with the hash and
// line numbers, the commit's headers on its first occurrence, and a filename line.
func parseBlame(out string) (blamed []BlamedCommit, err error) {
	indexByCommit := map[Hash]int{}
	var current *BlamedCommit
	var hunk Hunk
	for line := range strings.Lines(out) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		switch {
		case current == nil:
			var originalLine, finalLine, count int
			if _, err := fmt.Sscan(value, &originalLine, &finalLine, &count); err != nil {
				return nil, fmt.Errorf("unexpected blame record %q", line)
			}
			commit := Hash(key)
			if strings.Trim(key, "0") == "" {
				commit = ""
			}
			if _, seen := indexByCommit[commit]; !seen {
				indexByCommit[commit], blamed = len(blamed), append(blamed, BlamedCommit{Commit: commit})
			}
			current, hunk = &blamed[indexByCommit[commit]], Hunk{LineRange: LineRange{finalLine, finalLine + count - 1}, Offset: originalLine - finalLine}
		case key == "author":
			current.Author = value
		case key == "summary":
			current.Subject = value
		case key == "committer-time":
			seconds, _ := strconv.ParseInt(value, 10, 64)
			current.Committed = time.Unix(seconds, 0).UTC()
		case key == "filename":
			hunk.Path = parsePatchPath(value)
			current.Hunks, current = append(current.Hunks, hunk), nil
		}
	}
	return blamed, nil
}

// WriteOverlayCommit writes a temporary child commit of parent whose tree contains only path, as it
// is in the working tree.
func (r *Repo) WriteOverlayCommit(ctx context.Context, parent Hash, path string) (Hash, error) {
	dir, err := os.MkdirTemp("", "hop-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	index := r.NewIndex(filepath.Join(dir, "index"))
	addErr := index.runOnPaths(ctx, []string{path}, "update-index", "--add")
	tree, err := index.WriteTree(ctx)
	if err := errors.Join(addErr, err); err != nil {
		return "", err
	}
	return r.WriteTempCommit(tree, parent)
}

// ErrNoSymbol means that no definition's first line contains the symbol.
var ErrNoSymbol = errors.New("no such symbol")

// driverExtensions maps a diff driver to its file extensions. All but hop-script are built into
// Git, which applies a driver only if an attribute selects it.
var driverExtensions = map[string][]string{
	"ada": {".adb", ".ads"}, "bash": {".sh", ".bash", ".zsh"}, "cpp": {".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp"},
	"csharp": {".cs"}, "css": {".css", ".scss"}, "elixir": {".ex", ".exs"}, "fortran": {".f90", ".f95"}, "golang": {".go"},
	"html": {".html"}, "java": {".java"}, "kotlin": {".kt", ".kts"}, "markdown": {".md"}, "objc": {".m", ".mm"},
	"pascal": {".pas"}, "perl": {".pl", ".pm"}, "php": {".php"}, "python": {".py", ".pyi"}, "ruby": {".rb"},
	"rust": {".rs"}, "scheme": {".scm", ".rkt"}, "tex": {".tex"},
	"hop-script": {".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"},
}

// scriptFuncnameConfig matches the top-level definitions and methods of JavaScript and TypeScript.
const scriptFuncnameConfig = `diff.hop-script.xfuncname=` +
	`!^[[:blank:]]*(if|for|while|switch|catch|with|return|await)[^[:alnum:]_$]` + "\n" +
	`^((export|async|declare|abstract|function|class|interface|type|enum|namespace|const|let|var)[[:blank:]*].*)$` + "\n" +
	`^[[:blank:]]+(([a-z]+[[:blank:]]+)*[*#]?[[:alpha:]_$][[:alnum:]_$]*(<.*>)?\([^"'()]*\)[^;=]*\{.*)$`

// BlameSymbol is Blame for the definition of symbol, which may be qualified, as in Server.Start.
// lines is the content of request.Path. The diff driver identifies the first line of a definition,
// which extends to the start of the next one.
func (r *Repo) BlameSymbol(ctx context.Context, request BlameRequest, lines []string, symbol string) ([]BlamedCommit, error) {
	driver, err := r.findDefaultDriver(ctx, request.Path)
	if err != nil {
		return nil, err
	}
	if driver != "" {
		attributes, err := os.CreateTemp("", "hop-attributes-")
		if err != nil {
			return nil, err
		}
		defer os.Remove(attributes.Name())
		_, err = attributes.WriteString("*" + path.Ext(request.Path) + " diff=" + driver + "\n")
		if err := errors.Join(err, attributes.Close()); err != nil {
			return nil, err
		}
		request.config = []string{"core.attributesFile=" + attributes.Name(), scriptFuncnameConfig}
	}
	for _, pattern := range buildDefinitionPatterns(lines, symbol) {
		request.options = []string{"-L:" + pattern}
		blamed, err := r.Blame(ctx, request)
		if !hasExitCode(err, 128) {
			return blamed, err
		}
	}
	// Git exits with 128 both for a pattern with no match and for a file that it cannot blame.
	request.options = []string{"-L1,1"}
	if _, err := r.Blame(ctx, request); err != nil && len(lines) > 0 {
		return nil, err
	}
	return nil, ErrNoSymbol
}

// findDefaultDriver returns the diff driver for the extension of file, or "" if there is none or
// the file already has a diff attribute.
func (r *Repo) findDefaultDriver(ctx context.Context, file string) (string, error) {
	for driver, extensions := range driverExtensions {
		if slices.Contains(extensions, path.Ext(file)) {
			out, err := r.runOutput(ctx, invocation{args: []string{"check-attr", "-z", "diff", "--", file}, indexPath: r.missingIndexPath()})
			if !strings.HasSuffix(string(out), "\x00unspecified\x00") {
				driver = ""
			}
			return driver, err
		}
	}
	return "", nil
}

// basicRegexpEscaper escapes text for the POSIX basic regular expression of `-L :PATTERN`, which an
// unescaped colon would end.
var basicRegexpEscaper = strings.NewReplacer(`\`, `\\`, `.`, `\.`, `[`, `\[`, `*`, `\*`, `^`, `\^`, `$`, `\$`, `:`, `\:`)

// buildDefinitionPatterns returns patterns for the first line of symbol's definition, the most
// specific first. Git uses the first definition that matches, which with a general pattern may be a
// function that only mentions the name.
func buildDefinitionPatterns(lines []string, symbol string) (patterns []string) {
	parts := strings.FieldsFunc(strings.ToValidUTF8(symbol, "?"), func(r rune) bool { return r == '.' || r == ':' || r == '#' })
	if len(parts) == 0 {
		return nil
	}
	name := parts[len(parts)-1]
	definition := regexp.MustCompile(`\b(func|function|fn|fun|defp?|sub|class|type|struct|interface|enum|trait|module|const|let|var)\b[\s*]*(\(.*?\)\s*)?` +
		regexp.QuoteMeta(name) + `(\W|$)`)
	lineIndex := slices.IndexFunc(lines, func(line string) bool {
		return strings.Contains(line, name) && definition.MatchString(line)
	})
	if len(parts) > 1 {
		qualifier := regexp.MustCompile(`(^|\W)` + regexp.QuoteMeta(parts[len(parts)-2]) + `(\W|$)`)
		if !slices.ContainsFunc(lines, qualifier.MatchString) {
			return nil
		}
		if qualifiedIndex := slices.IndexFunc(lines, func(line string) bool { return qualifier.MatchString(line) && definition.MatchString(line) }); qualifiedIndex >= 0 {
			lineIndex = qualifiedIndex
		}
	}
	const maxPatternLength = 200 // enough of a line to distinguish it from others
	if lineIndex >= 0 {
		line := strings.TrimRight(lines[lineIndex], "\r")
		patterns = append(patterns, "^"+basicRegexpEscaper.Replace(strings.ToValidUTF8(line[:min(len(line), maxPatternLength)], "")))
	}
	return append(patterns, `^\(.*[^A-Za-z0-9_]\)\{0,1\}`+basicRegexpEscaper.Replace(name)+`\([^A-Za-z0-9_].*\)\{0,1\}$`)
}
