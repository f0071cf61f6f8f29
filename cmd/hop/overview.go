package main

import (
	"slices"

	"github.com/alecthomas/kong"

	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/internal/view"
	"hop/ledger"
)

// overviewCmd is `hop` with no command.
type overviewCmd struct{}

// suggestion is a command that the user might run next.
type suggestion struct {
	Command string `json:"command"`
	Reason  string `json:"why"`
}

func (overviewCmd) Run(a *app, command *kong.Context) error {
	p, err := a.loadProject(project.Open)
	if usererr.Is(err, usererr.NotFound) && !a.isJSON {
		command.Path = command.Path[:1] // print the help of hop, not of its default command
		return command.PrintUsage(false)
	} else if err != nil {
		return err
	}
	board, err := control.ReadBoard(a.ctx, p)
	suggestions := listSuggestions(board)
	if approvalErr := control.VerifyPolicy(a.ctx, p, ""); usererr.Is(approvalErr, usererr.NeedsApproval) {
		suggestions = slices.Insert(suggestions, 0, suggestion{"hop trust", "nothing starts or lands until you approve hop.toml"})
	}
	return a.render(struct {
		view.Board
		Next []suggestion `json:"next"`
	}{board, suggestions}, err, func() {
		r, rows := boardRenderer{a.printer, board}, []row{newHeaderRow("NEXT")}
		for _, next := range suggestions {
			rows = append(rows, row{bold.apply(next.Command), next.Reason})
		}
		a.printTruncated(joinSections(r.renderSummary(), r.renderAttempts(""), a.renderTable("", rows))...)
	})
}

func listSuggestions(board view.Board) (suggestions []suggestion) {
	for _, attempt := range board.Attempts {
		if next := suggestCommand(attempt); next.Command != "" && !slices.Contains(suggestions, next) {
			suggestions = append(suggestions, next)
		}
	}
	switch {
	case len(board.Collisions) > 0:
		suggestions = append(suggestions, suggestion{"hop board", "see the collisions"})
	case slices.ContainsFunc(board.Attempts, isLive):
		suggestions = append(suggestions, suggestion{"hop board", "watch the attempts"})
	default:
		suggestions = append(suggestions, suggestion{"hop exec claude", "start an agent in this terminal"}, suggestion{"hop log", "list earlier tasks"})
	}
	return append(suggestions, suggestion{"hop --help", "list the commands"})
}

func suggestCommand(a view.BoardAttempt) suggestion {
	switch id := a.ID.Short(); {
	case a.Status == ledger.StatusNeedsReview && a.CompetingAttemptCount > 0:
		return suggestion{"hop compare " + a.Task.Short(), "choose among its attempts"}
	case a.Status == ledger.StatusNeedsReview:
		return suggestion{"hop diff " + id, "review it, then hop land or hop reject"}
	case a.Status == ledger.StatusBlocked:
		return suggestion{"hop wait " + id, "see what blocks it, and how to fix that"}
	case a.Status == ledger.StatusWaiting && a.IsAttachable:
		return suggestion{"hop attach " + id, "its agent is waiting for you"}
	case a.Status == ledger.StatusWaiting && !a.IsSupervised && len(a.Files) > 0:
		return suggestion{"hop land " + id, "land its work so far"}
	case a.Status == ledger.StatusFailed && !a.HasSession: // an undo, which `hop resume` and `hop retry` reject
		return suggestion{"hop show " + a.Task.Short(), "see why the undo failed"}
	case a.Status == ledger.StatusLost, a.Status == ledger.StatusFailed:
		return suggestion{"hop resume " + id, "continue it; hop retry starts a new attempt"}
	}
	return suggestion{}
}
