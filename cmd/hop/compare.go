package main

import (
	"fmt"
	"slices"

	"hop/internal/check"
	"hop/internal/control"
	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/view"
	"hop/ledger"
)

type compareCmd struct {
	target
	Check bool `help:"First run the policy's checks on each attempt that has not landed."`
}

func (compareCmd) Help() string {
	return `Shows the changes, checks, time and risk of each attempt at a task. Landing one
rejects the others, and deletes none of their work.

Examples:

	hop compare T_4K9 --check
	hop diff AT_7Q2 AT_9XC      # from one result to the other`
}

func (c compareCmd) Run(a *app, p *project.Project, attempt ledger.Attempt) error {
	if c.Check {
		if err := a.offerApproval(p, attempt.ID); err != nil {
			return err
		}
		a.cancelOnSignal()
	}
	comparison, err := control.CompareAttempts(a.ctx, p, attempt.Task, c.Check, a.printNotice)
	return a.renderPaged(p.Root, comparison, err, func() { a.printComparison(comparison) })
}

func (w *printer) printComparison(comparison view.Comparison) {
	var rows []row
	addRow := func(name any, formatCell func(view.Candidate) any) {
		rows = append(rows, append(row{name}, mapSlice(comparison.Attempts, formatCell)...))
	}
	addRow("", func(c view.Candidate) any { return bold.apply(c.ID.Short()) })
	addRow(faint.apply("agent"), func(c view.Candidate) any { return c.Agent })
	addRow(faint.apply("status"), func(c view.Candidate) any { return formatStatus(c.Status) })
	addRow(faint.apply("summary"), func(c view.Candidate) any { return c.Summary })
	addRow(faint.apply("time"), func(c view.Candidate) any {
		return joinDetails(formatSeconds(c.Seconds), formatCount(c.PromptCount, "prompt"))
	})
	addRow(faint.apply("checks"), formatChecksCell)
	addRow(faint.apply("risk"), formatRiskCell)
	addRow(faint.apply("changes"), func(c view.Candidate) any {
		return fmt.Sprintf("+%d -%d in %s", c.AddedLines, c.RemovedLines, formatCount(len(c.Files), "file"))
	})
	if len(comparison.Paths) > 0 {
		rows = append(rows, row{})
	}
	for _, path := range comparison.Paths {
		firstWithBlob := map[git.Hash]ledger.AttemptID{}
		addRow(path, func(c view.Candidate) any { return formatFileCell(c, path, firstWithBlob) })
	}
	w.printLine("%s  %s", bold.apply(comparison.Task.Short()), comparison.Title)
	w.printLine("")
	w.printTable("", rows)
	if slices.ContainsFunc(comparison.Attempts, func(c view.Candidate) bool { return !c.Status.IsFinished() && len(c.Evidence) == 0 }) {
		w.printLine("\n%s", faint.apply("--check runs the checks, hop diff ID shows one, and hop land ID lands it."))
	}
}

// formatFileCell describes c's change to path. firstWithBlob maps each earlier result for
// path to the first attempt that produced it, and gains c's.
func formatFileCell(c view.Candidate, path string, firstWithBlob map[git.Hash]ledger.AttemptID) any {
	i := slices.IndexFunc(c.Files, func(f view.CandidateFile) bool { return f.Path == path })
	if i < 0 {
		return faint.apply("·")
	}
	file := c.Files[i]
	if earlier, ok := firstWithBlob[file.Blob]; ok {
		return faint.apply("as in " + earlier.Short())
	}
	firstWithBlob[file.Blob] = c.ID
	return fmt.Sprintf("+%d -%d %s", file.AddedLines, file.RemovedLines, file.Kind)
}

func formatChecksCell(c view.Candidate) any {
	if i := slices.IndexFunc(c.Evidence, func(run ledger.Evidence) bool { return !run.Passed() }); i >= 0 {
		return red.apply(c.Evidence[i].Name + " failed")
	} else if len(c.Evidence) == 0 {
		return faint.apply("none run")
	}
	return green.apply(check.DescribePasses(c.Evidence))
}

func formatRiskCell(c view.Candidate) any {
	risks := []string{
		textIf(len(c.Risk.Secrets) > 0, "adds a secret"),
		textIf(len(c.Risk.Markers) > 0, "conflict markers"),
		textIf(len(c.Risk.EscapingLinks) > 0, "escaping link"),
		textIf(len(c.ProtectedPaths) > 0, "protected paths"),
	}
	for _, collision := range c.Collisions {
		if risk := string(collision.Kind) + " collision"; !slices.Contains(risks, risk) {
			risks = append(risks, risk)
		}
	}
	if text := joinNonEmpty(", ", append(risks, textIf(c.Stale, "stale"))...); text != "" {
		return yellow.apply(text)
	}
	return faint.apply("none seen")
}
