package main

import (
	"errors"
	"time"

	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/view"
)

type boardCmd struct {
	Once bool `help:"Print the board and exit, as when the output is piped."`
}

func (boardCmd) Help() string {
	return `Attempts that need you come first. A collision is only a warning: merges and checks
decide what lands.

Keys:

	↑ ↓ or k j   select an attempt
	d or Enter   show its diff
	a            attach to its agent
	l, c, u      land it, cancel it, or undo its task; confirm with y
	q            quit`
}

func (c boardCmd) Run(a *app) error {
	if !c.Once && !a.isJSON && isTerminal(a.stdin) && isTerminal(a.stdout) && a.getenv("TERM") != "dumb" {
		return a.runLiveBoard()
	}
	board := view.NewBoard(time.Now())
	p, err := a.loadProject(project.Open)
	if err == nil {
		board, err = control.ReadBoard(a.ctx, p)
	} else if errors.Is(err, project.ErrNoProject) {
		err = nil
	}
	return a.render(board, err, func() {
		r := boardRenderer{a.printer, board}
		a.printTruncated(joinSections(r.renderSummary(), r.renderAttempts(""), r.renderCollisions(""), r.renderFootprints())...)
	})
}
