package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/internal/view"
	"hop/ledger"
	"hop/sandbox"
)

type whyCmd struct {
	Location string `arg:"" name:"path" help:"PATH, PATH:LINE, PATH:FIRST-LAST or PATH:SYMBOL."`
}

func (whyCmd) Help() string {
	return `Shows the prompt, attempt, checks and decision that produced each line, or that the line
was written outside Hop. It follows renames, rebases and squashes. In a clone that has no
ledger, it uses commit trailers and any fetched receipts.

Examples:

	hop why src/auth/reset.ts:42
	hop why auth/reset.go:SendReset`
}

func (c whyCmd) Run(a *app) error {
	repo, l, err := a.openWorkingTree()
	if err != nil {
		return err
	}
	query, err := parseLocation(c.Location, a.dir)
	if err != nil {
		return err
	}
	subdir, err := filepath.Rel(repo.Dir, sandbox.ResolveSymlinks(a.dir))
	if err != nil {
		return err
	}
	if query.Path, err = a.resolveRepoPath(subdir, query.Path); err != nil {
		return err
	}
	blame, err := view.BlameLines(a.ctx, repo, l, query)
	return a.renderPaged(repo, blame, err, func() { a.printBlame(blame) })
}

// openWorkingTree returns the working tree that the command runs in, which may be a
// workspace, and the ledger if there is one.
func (a *app) openWorkingTree() (repo *git.Repo, l *ledger.Ledger, err error) {
	switch p, err := a.loadProject(project.Open); {
	case err == nil && p.WorkspaceSession == "":
		return p.Root, p.Ledger, nil
	case err == nil:
		l = p.Ledger
	case !errors.Is(err, project.ErrNoProject):
		return nil, nil, err
	}
	repo, err = git.Discover(a.ctx, a.dir, a.env)
	return repo, l, err
}

var lineRangePattern = regexp.MustCompile(`^(\d+)(?:[-,](\d+)|:\d+:?|:)?$`) // compilers add a column

// parseLocation splits location at the colon after the file name, which may itself contain one.
func parseLocation(location, dir string) (view.BlameQuery, error) {
	path, suffix, _ := strings.Cut(location, ":")
	for i := len(location); i > len(path); i = strings.LastIndex(location[:i], ":") {
		name := location[:i]
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		if _, err := os.Lstat(name); err == nil {
			path, suffix = location[:i], strings.TrimPrefix(location[i:], ":")
		}
	}
	match := lineRangePattern.FindStringSubmatch(suffix)
	if match == nil {
		return view.BlameQuery{Path: path, Symbol: suffix}, nil
	}
	first, _ := strconv.Atoi(match[1])
	last, _ := strconv.Atoi(cmp.Or(match[2], match[1]))
	if first < 1 || last < first {
		return view.BlameQuery{}, usererr.New(usererr.Usage, "%s is not a valid line range", suffix).WithHint("lines are numbered from 1, as in %s:10-20", path)
	}
	return view.BlameQuery{Path: path, Lines: &git.LineRange{First: first, Last: last}}, nil
}

func (w *printer) printBlame(blame view.BlameResult) {
	const maxQuotedLines = 3
	if len(blame.Attributions) == 0 {
		w.printLine("%s is empty.", blame.Path)
		return
	}
	w.printLine("%s  %s", bold.apply(blame.Path), view.FormatLineRanges(blame.Lines))
	quoted := blame.Text
	if len(quoted) > maxQuotedLines {
		quoted = slices.Concat(quoted[:maxQuotedLines], []string{"…"})
	}
	for _, line := range quoted {
		w.printLine("%s", faint.apply("│ "+strings.ReplaceAll(line, "\t", "    ")))
	}
	for _, attribution := range blame.Attributions {
		w.printAttribution(blame, attribution)
	}
	if slices.ContainsFunc(blame.Attributions, func(a view.Attribution) bool { return a.Source == view.FromTrailers }) {
		w.printLine("\n%s", faint.apply("Receipts have the checks and decisions, if they were pushed:"))
		w.printLine("%s", faint.apply("git fetch origin '"+ledger.ReceiptRefPrefix+"*:"+ledger.ReceiptRefPrefix+"*'"))
	}
}

func (w *printer) printAttribution(blame view.BlameResult, a view.Attribution) {
	lines := textIf(len(blame.Attributions) > 1, view.FormatLineRanges(a.Lines...))
	formerPath := textIf(a.Path != blame.Path, "then in "+a.Path)
	switch {
	case a.Source == view.Uncommitted:
		w.printLine("\n%s  %s", yellow.apply("not committed yet"), faint.apply(lines))
	case a.IsUserEdit:
		w.printLine("\n%s  %s", yellow.apply("written by the user"), faint.apply(joinDetails(formerPath, lines)))
		w.printLine("  uncommitted edits that %s started with, and landed as %s", a.Task.Short(), a.Commit.Short())
	case a.Source == view.FromGit:
		w.printLine("\n%s  %s", yellow.apply(a.Commit.Short()), a.Summary)
		w.printLine("  written outside Hop by %s  %s", a.Author, faint.apply(joinDetails(formatAge(a.At), formerPath, lines)))
	default:
		commit := cmp.Or(textIf(a.Rewritten, "rewritten as "), "commit ") + a.Commit.Short()
		w.printLine("\n%s  %s", bold.apply(a.Task.Short()), a.Summary)
		w.printLine("  %s", faint.apply(joinDetails(a.Agent, a.Attempt.Short(), formatAge(a.At), commit, formerPath, lines)))
		w.printProvenance(a)
	}
}

// printProvenance prints the prompts, the checks and the decision of an attribution.
func (w *printer) printProvenance(a view.Attribution) {
	if a.FirstPrompt != nil && (len(a.Prompts) == 0 || a.Prompts[0].ID != a.FirstPrompt.ID) {
		w.printStateLine("  ", *a.FirstPrompt, "started the task")
	}
	for _, prompt := range a.Prompts {
		w.printLine("  %s  %s", formatStateID(prompt.ID, prompt.Kind), faint.apply(joinDetails("wrote "+view.FormatLineRanges(prompt.Lines...), describeOrigin(prompt.Node))))
		w.printIndented("    ", truncatePrompt(prompt.Text()))
	}
	if a.Source != view.FromLedger {
		w.printLine("  %s", faint.apply("from its "+string(a.Source)+"; prompts stay in the repository where the task ran"))
	}
	w.printTable("  ", mapSlice(a.Evidence, formatCheckRow))
	if a.Decision != nil {
		w.printDecisions(*a.Decision)
	}
}

// truncatePrompt shortens a long prompt. `hop show` prints all of it.
func truncatePrompt(text string) string {
	const maxLines, maxBytes = 12, 1200
	lines := strings.SplitAfterN(text[:min(len(text), maxBytes)], "\n", maxLines+1)
	prefix := strings.ToValidUTF8(strings.Join(lines[:min(len(lines), maxLines)], ""), "")
	if len(prefix) < len(text) {
		return prefix + "…"
	}
	return text
}
