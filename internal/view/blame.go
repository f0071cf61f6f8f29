package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"hop/internal/git"
	"hop/internal/shellquote"
	"hop/internal/usererr"
	"hop/ledger"
)

// BlameQuery selects a file of a working tree, or a part of it, for BlameLines.
type BlameQuery struct {
	Path   string         // relative to the root of the working tree
	Lines  *git.LineRange // at most one of Lines and Symbol is set
	Symbol string
}

// BlameResult is the origin of some lines.
type BlameResult struct {
	Path         string        `json:"path"`
	Lines        git.LineRange `json:"lines"`
	Text         []string      `json:"text"`    // the lines, unless they are the whole file
	Attributions []Attribution `json:"changes"` // newest first
}

// Source is where the information in an Attribution comes from.
type Source string

// The sources.
const (
	FromLedger   Source = "ledger"
	FromReceipt  Source = "receipt"  // everything except the prompts
	FromTrailers Source = "trailers" // only the ids
	FromGit      Source = "git"      // the commit was made without Hop
	Uncommitted  Source = "uncommitted"
)

// Attribution is one acceptance, or one commit made without Hop, and the lines that it added.
type Attribution struct {
	Source  Source          `json:"source"`
	Lines   []git.LineRange `json:"lines"`
	Path    string          `json:"path"` // the file's path in Commit
	Commit  git.Hash        `json:"commit"`
	Author  string          `json:"author"`
	Summary string          `json:"summary"`
	At      time.Time       `json:"at,omitzero"`
	// Rewritten means that Commit is not the one that landed: it was rebased,
	// squashed, amended or cherry-picked.
	Rewritten bool `json:"rewritten,omitzero"`
	// IsUserEdit means that the lines were the user's uncommitted edits, which
	// landed with the task that began with them.
	IsUserEdit bool `json:"carried,omitzero"`

	Task        ledger.TaskID    `json:"task"`
	Attempt     ledger.AttemptID `json:"attempt"`
	Accepted    ledger.StateID   `json:"accepted"`
	Proposal    ledger.StateID   `json:"proposal,omitempty"`
	Agent       string           `json:"agent,omitempty"`
	FirstPrompt *Node            `json:"intent,omitzero"` // the task's first prompt
	Prompts     []PromptLines    `json:"prompts"`         // those that caused the lines, oldest first
	Evidence    []CheckRun       `json:"evidence"`
	Decision    *Decision        `json:"decision,omitzero"`
}

// PromptLines is a prompt, with the lines that it caused.
type PromptLines struct {
	Node
	Lines []git.LineRange `json:"lines"`
}

// BlameLines attributes the lines that query selects in the working tree repo. If l is
// nil, as in a fresh clone, it uses only trailers and receipts.
func BlameLines(ctx context.Context, repo *git.Repo, l *ledger.Ledger, query BlameQuery) (BlameResult, error) {
	b := &blamer{repo: repo, ledger: l}
	text, err := b.readLines(ctx, query.Path)
	if err != nil {
		return BlameResult{}, err
	}
	result := BlameResult{Path: query.Path, Lines: git.LineRange{First: 1, Last: len(text)}, Text: []string{}}
	blamed, err := b.runGitBlame(ctx, query, text)
	if err != nil {
		return BlameResult{}, err
	}
	if query.Lines != nil || query.Symbol != "" {
		result.Lines = findBlamedRange(blamed)
		if query.Symbol != "" {
			blamedRange := result.Lines
			if result.Lines.Last = findDefinitionEnd(text, blamedRange); result.Lines.Last > blamedRange.Last {
				return BlameLines(ctx, repo, l, BlameQuery{Path: query.Path, Lines: &result.Lines})
			}
		}
		result.Text = text[result.Lines.First-1 : min(result.Lines.Last, len(text))]
	}
	result.Attributions, err = b.attributeLines(ctx, blamed, result.Lines)
	return result, err
}

// blamer runs one BlameQuery.
type blamer struct {
	repo   *git.Repo
	ledger *ledger.Ledger // may be nil
}

// readLines returns a file's lines as Git stores them: for a symbolic link, its target.
func (b *blamer) readLines(ctx context.Context, path string) ([]string, error) {
	absolutePath := filepath.Join(b.repo.Dir, path)
	var content string
	info, err := os.Lstat(absolutePath)
	switch {
	case errors.Is(err, fs.ErrPermission):
	case err != nil:
		return nil, b.newMissingFileError(ctx, path)
	case info.Mode().IsRegular():
		var data []byte
		data, err = os.ReadFile(absolutePath)
		content = string(data)
	case info.Mode()&fs.ModeSymlink != 0:
		content, err = os.Readlink(absolutePath)
	default:
		path = cmp.Or(path, ".")
		return nil, usererr.New(usererr.Invalid, "%s is not a file", path).WithHint("`hop log --path %s` lists the tasks that changed it", shellquote.Quote(path))
	}
	if content == "" {
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(content, "\n"), "\n"), err
}

func (b *blamer) newMissingFileError(ctx context.Context, path string) error {
	blob, err := b.repo.Resolve(ctx, "HEAD:"+path)
	if err != nil {
		return err
	}
	if blob != "" {
		return usererr.New(usererr.NotFound, "%s is deleted in your checkout", path).WithHint("`git restore --source=HEAD %s` restores it", shellquote.Quote(path))
	}
	lastCommit, err := b.repo.FindLastCommit(ctx, path)
	if err != nil {
		return err
	}
	if lastCommit.Hash == "" {
		return usererr.New(usererr.NotFound, "there is no file %s", path).WithHint("`git ls-files` lists the tracked files")
	}
	notFoundErr := usererr.New(usererr.NotFound, "%s was deleted or moved by %s (%s)", path, lastCommit.Hash.Short(), lastCommit.Subject())
	if receipts := parseTrailers(lastCommit.Message); len(receipts) > 0 && b.ledger != nil {
		return notFoundErr.WithHint("`hop show %s` shows the task that did so", receipts[0].Task.Short())
	}
	return notFoundErr.WithHint("git show %s", lastCommit.Hash.Short())
}

func (b *blamer) runGitBlame(ctx context.Context, query BlameQuery, text []string) (blamed []git.BlamedCommit, err error) {
	if query.Lines != nil && query.Lines.First > len(text) {
		return nil, usererr.New(usererr.NotFound, "%s has no line %d", query.Path, query.Lines.First).WithHint("its last line is %d", len(text))
	}
	request := git.BlameRequest{Path: query.Path}
	if request.Commit, err = b.writeOverlayCommit(ctx, query.Path); err != nil {
		return nil, err
	}
	if query.Lines != nil {
		request.Ranges = []git.LineRange{{First: query.Lines.First, Last: min(query.Lines.Last, len(text))}}
	}
	if query.Symbol != "" {
		blamed, err = b.repo.BlameSymbol(ctx, request, text, query.Symbol)
	} else {
		blamed, err = b.repo.Blame(ctx, request)
	}
	switch {
	case errors.Is(err, git.ErrNoSymbol):
		return nil, usererr.New(usererr.NotFound, "%s defines no function or type named %s", query.Path, query.Symbol).
			WithHint("name its lines instead, as in %s:10-20", query.Path)
	case err != nil:
		if blob, resolveErr := b.repo.Resolve(ctx, "HEAD:"+query.Path); resolveErr == nil && blob == "" {
			return nil, usererr.New(usererr.NotFound, "%s is not tracked by Git, so it has no history", query.Path).
				WithHint("`hop log --path %s` lists any task that has changed it", shellquote.Quote(query.Path))
		}
	case len(blamed) > 0 && blamed[0].Commit == request.Commit:
		blamed[0].Commit = ""
	}
	return blamed, err
}

// writeOverlayCommit returns "" unless accepted work is in the checkout's files but
// not on its branch. Then it returns a commit of the file at path on top of that work.
func (b *blamer) writeOverlayCommit(ctx context.Context, path string) (git.Hash, error) {
	if b.ledger == nil {
		return "", nil
	}
	filesHeads, err := b.ledger.ListFilesHeads()
	for _, state := range filesHeads {
		tip, tipErr := b.ledger.LoadHead(ledger.TipHead(state.Branch))
		head, headErr := b.repo.Resolve(ctx, "HEAD")
		if err := errors.Join(tipErr, headErr); err != nil {
			return "", err
		}
		if head == tip.Commit && head != state.Commit {
			return b.repo.WriteOverlayCommit(ctx, state.Commit, path)
		}
	}
	return "", err
}

func findBlamedRange(blamed []git.BlamedCommit) git.LineRange {
	bounds := blamed[0].Hunks[0].LineRange
	for _, commit := range blamed {
		for _, hunk := range commit.Hunks {
			bounds = git.LineRange{First: min(bounds.First, hunk.First), Last: max(bounds.Last, hunk.Last)}
		}
	}
	return bounds
}

var (
	commentOrBlankPattern = regexp.MustCompile(`^\s*(//|/\*|\*( |/|$)|#|@|--|$)`)
	blockEndPattern       = regexp.MustCompile(`^\s*([})\]]|end\b)`)
)

// findDefinitionEnd returns the last line of a definition, given the lines up to the
// next definition. The next one may be nested, like a method in a class; otherwise
// its leading comment is excluded.
func findDefinitionEnd(text []string, lines git.LineRange) int {
	indentWidth := func(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
	baseIndent, last := indentWidth(text[lines.First-1]), min(lines.Last, len(text))
	if last < len(text) && indentWidth(text[last]) > baseIndent {
		for last < len(text) && (indentWidth(text[last]) > baseIndent || commentOrBlankPattern.MatchString(text[last])) {
			last++
		}
		if last < len(text) && blockEndPattern.MatchString(text[last]) {
			last++
		}
	}
	for last > lines.First && commentOrBlankPattern.MatchString(text[last-1]) {
		last--
	}
	return last
}

// lineMapping relates a line's number in the working tree to its path and number in a commit.
type lineMapping struct {
	currentNumber, commitNumber int
	path                        string
}

func listLineMappings(hunks []git.Hunk, within git.LineRange) (lines []lineMapping) {
	for _, hunk := range hunks {
		for number := max(hunk.First, within.First); number <= min(hunk.Last, within.Last); number++ {
			lines = append(lines, lineMapping{number, number + hunk.Offset, hunk.Path})
		}
	}
	return lines
}

func listCurrentRanges(lines []lineMapping) []git.LineRange {
	numbers := make([]int, len(lines))
	for i, line := range lines {
		numbers[i] = line.currentNumber
	}
	return groupIntoRanges(numbers)
}

func groupIntoRanges(numbers []int) (ranges []git.LineRange) {
	for _, number := range slices.Sorted(slices.Values(numbers)) {
		if last := len(ranges) - 1; last >= 0 && ranges[last].Last >= number-1 {
			ranges[last].Last = number
		} else {
			ranges = append(ranges, git.LineRange{First: number, Last: number})
		}
	}
	return ranges
}

// FormatLineRanges formats ranges as in "line 3" or "lines 3-9, 12".
func FormatLineRanges(ranges ...git.LineRange) string {
	if len(ranges) == 1 && ranges[0].First == ranges[0].Last {
		return fmt.Sprint("line ", ranges[0].First)
	}
	parts := make([]string, len(ranges))
	for i, lineRange := range ranges {
		if parts[i] = fmt.Sprint(lineRange.First); lineRange.Last != lineRange.First {
			parts[i] += fmt.Sprint("-", lineRange.Last)
		}
	}
	return "lines " + strings.Join(parts, ", ")
}
