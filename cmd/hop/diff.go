package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"hop/internal/control"
	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

type diffCmd struct {
	target
	Other []string `complete:"id" arg:"" optional:"" help:"A second state to compare it with, and after -- the paths to show."`
	Stat  bool     `help:"List the files, with their counts of added and removed lines."`

	paths []string
}

func (diffCmd) Help() string {
	return `For a task, an attempt or a proposal, shows its own work, without what others landed
in the meantime. For a prompt, shows what it and its subagents changed, and for a
checkpoint, what one tool call did. Piped output is a patch of the text files that
"git apply" accepts.

Examples:

	hop diff T_4K9 --stat
	hop diff P_7QD -- src/auth
	hop diff C_2MX R_8HT`
}

func (c *diffCmd) readInput(a *app) error {
	ids, paths := a.splitAtSeparator(c.ID, c.Other)
	if len(ids) > 2 {
		return usererr.New(usererr.Usage, "`hop diff` takes one or two ids but was given %d", len(ids)).WithHint("paths go after --")
	}
	c.ID, c.Other, c.paths = cmp.Or(ids...), ids[min(1, len(ids)):], paths
	return nil
}

func (c diffCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	paths := make([]string, len(c.paths))
	for i, argument := range c.paths {
		path, err := a.resolveRepoPath(p.Subdir, argument)
		if err != nil {
			return err
		}
		paths[i] = cmp.Or(path, ".")
	}
	diff, findings, err := control.ReadDiff(a.ctx, p, ref, cmp.Or(c.Other...), paths)
	return a.renderPaged(p.Root, diff, err, func() {
		switch {
		case c.Stat:
			a.printDiffStat(diff.Files)
		case !isTerminal(a.stdout):
			_, _ = io.WriteString(a.output, diff.Patch)
		default:
			a.printPatch(diff.Patch)
			a.printReportedFindings(findings) // facts also need review, and no patch contains them
		}
	})
}

func (w *printer) printDiffStat(files []git.FileStat) {
	var rows []row
	var added, removed int
	for _, file := range files {
		counts := row{green.apply(fmt.Sprint("+", file.Added)), red.apply(fmt.Sprint("-", file.Removed))}
		if file.Binary {
			counts = row{faint.apply("binary")}
		}
		rows, added, removed = append(rows, append(formatChangeRow(file.Change), counts...)), added+file.Added, removed+file.Removed
	}
	w.printTable("", rows)
	w.printLine("%s changed, +%s -%s", formatCount(len(files), "file"), added, removed)
}

// printPatch prints patch for a terminal, in Git's colors.
func (w *printer) printPatch(patch string) {
	isInHunk := false
	for line := range strings.Lines(patch) {
		style := map[byte]textStyle{'+': green, '-': red}[line[0]]
		switch {
		case strings.HasPrefix(line, "@@"):
			style, isInHunk = cyan, true
		case strings.HasPrefix(line, "diff "), !isInHunk:
			style, isInHunk = bold, false
		}
		fmt.Fprintln(w.output, w.colorize(style, redact.SanitizeText(strings.TrimSuffix(line, "\n"))))
	}
}
