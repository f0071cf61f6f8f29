package main

import (
	"encoding/json"

	"hop/internal/impact"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

type progressCmd struct {
	attemptFlag
	SummaryFile string `placeholder:"FILE" help:"Read the summary from a file, or - for standard input."`
	Summary     string `arg:"" optional:"" help:"The status of the work."`
}

func (progressCmd) Help() string {
	return `The summary appears on the board, and in the warning to any agent that collides with this
one. A file contains plain text, or JSON such as {"summary": "…"}. Keep it outside the
workspace, or it lands with the work.

Examples:

	hop progress "Schema done; writing the handlers"
	hop progress --summary-file "$TMPDIR/progress.json"`
}

func (c *progressCmd) readInput(a *app) error {
	if (c.Summary == "") == (c.SummaryFile == "") {
		return usererr.New(usererr.Usage, "pass the summary either as an argument or with --summary-file").WithHint("see `hop progress --help`")
	} else if c.SummaryFile == "" {
		return nil
	}
	content, err := a.readFile(c.SummaryFile)
	var object struct{ Summary *string }
	if c.Summary = string(content); json.Unmarshal(content, &object) == nil && object.Summary != nil {
		c.Summary = *object.Summary
	}
	return err
}

func (c progressCmd) Run(a *app, p *project.Project, attempt ledger.Attempt) error {
	summary, err := impact.ReportProgress(a.ctx, p, attempt.ID, c.Summary)
	return a.renderWithWarning(p, attempt.ID, map[string]any{"attempt": attempt.ID, "summary": summary}, err, func() {
		a.printf("Recorded the progress of %s.", attempt.ID.Short())
	})
}
