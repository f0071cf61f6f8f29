package main

import (
	"strings"

	"hop/internal/control"
	"hop/internal/project"
	"hop/ledger"
	"hop/wrap"
)

type attachCmd struct{ target }

func (attachCmd) Help() string {
	return `Ctrl-\ detaches, and the agent keeps running.

Example:

	hop attach T_4K9`
}

func (attachCmd) Run(a *app, p *project.Project, attempt ledger.Attempt) error {
	reason, err := control.Attach(a.ctx, p, attempt, a.terminal())
	return a.render(map[string]any{"attempt": attempt.ID, "ending": reason}, err, func() {
		a.printNotice(map[wrap.DetachReason]string{
			wrap.Detached: "detached from " + attempt.ID.Short() + ", which continues",
			wrap.Exited:   "the agent has exited; `hop wait " + attempt.ID.Short() + "` shows the outcome",
			wrap.Replaced: "another terminal has attached to " + attempt.ID.Short(),
		}[reason])
	})
}

type logsCmd struct {
	target
	Follow bool `short:"f" help:"Continue until the attempt has an outcome."`
}

func (logsCmd) Help() string {
	return `For a full-screen agent, shows its prompts, tool calls and answers. For any other
background program, shows its output. Secrets are redacted, and only the last
4 to 8 MB are kept.

Example:

	hop logs -f T_4K9`
}

func (c logsCmd) Run(a *app, p *project.Project, attempt ledger.Attempt) error {
	if !a.isJSON {
		return control.ReadLog(a.ctx, p, attempt, c.Follow, a.stdout)
	}
	var log strings.Builder
	err := control.ReadLog(a.ctx, p, attempt, c.Follow, &log)
	a.setResult(map[string]any{"attempt": attempt.ID, "log": log.String()}, nil)
	return err
}
