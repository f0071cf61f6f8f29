package main

import (
	"cmp"
	"fmt"

	"hop/internal/project"
	"hop/internal/view"
)

type statsCmd struct {
	Since timeFlag `placeholder:"TIME" help:"Only tasks that started after this time: 7d, today or a date."`
}

func (statsCmd) Help() string {
	return `Computed from this project's ledger. Nothing is sent anywhere.`
}

func (c statsCmd) Run(a *app, p *project.Project) error {
	stats, err := view.ReadStats(p.Ledger.Reader, c.Since.Time)
	formatPercentiles := func(s view.Percentiles) string {
		return cmp.Or(textIf(stats.AcceptedCount > 0, "median "+formatSeconds(s.Median)+", 90% within "+formatSeconds(s.P90)), "none yet")
	}
	formatProportion := func(s view.Proportion) string {
		return cmp.Or(textIf(s.Total > 0, fmt.Sprintf("%d of %d (%.0f%%)", s.Count, s.Total, 100*s.Ratio)), "none yet")
	}
	return a.render(stats, err, func() {
		a.printTable("", []row{
			{faint.apply("Tasks"), fmt.Sprintf("%d, of which %d landed", stats.TaskCount, stats.AcceptedCount)},
			{faint.apply("Prompt to landing"), formatPercentiles(stats.TimeToLand)},
			{faint.apply("Proposal to landing"), formatPercentiles(stats.LandingTime)},
			{faint.apply("Landed with no manual step"), formatProportion(stats.AutomaticLandings)},
			{faint.apply("Collisions found"), fmt.Sprintf("%d before submission, %d after", stats.Collisions.BeforeProposal, stats.Collisions.AfterProposal)},
			{faint.apply("Refreshes that landed"), formatProportion(stats.Refreshes)},
			{faint.apply("Landed tasks undone"), formatProportion(stats.Undos)},
		})
	})
}
