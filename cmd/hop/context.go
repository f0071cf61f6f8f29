package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hop/internal/control"
	"hop/internal/git"
	"hop/internal/impact"
	"hop/internal/knowledge"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/view"
	"hop/ledger"
)

type contextCmd struct {
	ID string `arg:"" optional:"" target:"filter" help:"A task, attempt or state. In a workspace, defaults to its attempt."`
}

func (contextCmd) Help() string {
	return `Prints the briefing, then the live state: the current task, the other attempts with
their claims and files, collisions, and what has landed since this attempt's base.
Outside a workspace and with no id, it describes the checked-out branch.`
}

func (contextCmd) Run(a *app, p *project.Project, attempt ledger.Attempt) error {
	result, err := control.ReadContext(a.ctx, p, attempt, a.session)
	return a.render(result, err, func() { a.printContext(result) })
}

// printContext prints Markdown for a model to read, so it truncates no line to the terminal's width.
func (w *printer) printContext(c view.Context) {
	w.printf("%s", strings.TrimSpace(cmp.Or(c.Briefing, "# Project briefing\n\nThis branch has no active facts. `hop fact add TEXT` records one.")))
	w.printf("\n# Now, on %s at %s", c.Branch, c.Accepted.Short())
	var current ledger.AttemptID
	if c.Current != nil {
		current = c.Current.ID
		w.printMarkdownList("Your task", []string{describeAttempt(*c.Current, c)})
	}
	w.printMarkdownList("Your facts, which become active when it is accepted", mapSlice(c.ProposedFacts, func(fact knowledge.Fact) string {
		return fmt.Sprintf("%s (%s, %s)", fact.Text, fact.ID.Short(), fact.Type)
	}))
	w.printMarkdownList("Other attempts", mapSlice(c.OtherAttempts, func(other view.AttemptSummary) string { return describeAttempt(other, c) }))
	w.printMarkdownList("Collisions", mapSlice(c.Collisions, func(collision ledger.Collision) string {
		return redact.SanitizeLine(impact.DescribeCollision(collision, current), 0)
	}))
	landed := mapSlice(c.Landed, func(landing view.LandingSummary) string {
		return fmt.Sprintf("%s (%s)", redact.SanitizeLine(landing.Summary.String(), 100), cmp.Or(landing.Task.Short(), "by the user"))
	})
	if c.HasMoreLanded {
		landed = slices.Insert(landed, 0, "earlier ones, which `hop log` shows")
	}
	w.printMarkdownList("Landed since your base", landed)
	if len(c.OtherAttempts) == 0 {
		w.printf("\nNo other attempt is live.")
	}
}

func (w *printer) printMarkdownList(title string, items []string) {
	if len(items) > 0 {
		w.printf("\n## %s\n\n- %s", title, strings.Join(items, "\n- "))
	}
}

func describeAttempt(attempt view.AttemptSummary, c view.Context) string {
	var claims []string
	for _, claim := range c.Claims {
		if claim.Attempt == attempt.ID {
			claims = append(claims, fmt.Sprintf("%s (%s)", claim.Selector, claim.Mode))
		}
	}
	status := attempt.Agent + ", " + formatEnum(attempt.Status) + textIf(attempt.Stale, ", stale") + textIf(attempt.Branch != c.Branch, ", on "+attempt.Branch)
	return joinNonEmpty("\n  - ",
		fmt.Sprintf("%s of %s (%s): %s", attempt.ID.Short(), attempt.Task.Short(), status, cmp.Or(redact.SanitizeLine(attempt.Title.String(), 200), "no prompt yet")),
		textIf(!attempt.Progress.IsZero(), "progress: "+redact.SanitizeLine(attempt.Progress.String(), 200)),
		textIf(len(claims) > 0, "claims: "+redact.SanitizeLine(strings.Join(claims, ", "), 0)),
		textIf(len(attempt.Files) > 0, "changed: "+redact.SanitizeLine(git.FormatPaths(attempt.Files), 0)))
}
