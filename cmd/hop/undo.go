package main

import (
	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise"
)

type undoCmd struct {
	ID    string   `arg:"" target:"" help:"The task, or any of its attempts or states."`
	Agent string   `placeholder:"NAME" help:"If later work depends on the task, have this agent resolve that in the background."`
	Args  []string `arg:"" optional:"" help:"The agent's own arguments, after --."`
}

func (undoCmd) Help() string {
	return `Lands the revert of the task on the current branch, with the same checks. That
branch must have the task's changes, which a merge, squash, rebase or cherry-pick
may have brought. History is not rewritten. The undo is also a task, so it can be
undone.

Examples:

	hop undo T_4K9
	hop undo T_4K9 --agent claude`
}

func (c *undoCmd) readInput(a *app) (err error) {
	if c.ID, c.Args, err = a.splitID("undo", c.ID, c.Args); c.ID == "" && len(c.Args) > 0 {
		c.ID, c.Args = c.Args[0], c.Args[1:]
	}
	if err == nil && len(c.Args) > 0 && c.Agent == "" {
		err = usererr.New(usererr.Usage, "`hop undo` takes one id, and other arguments only with --agent, so nothing was done").WithHint("see `hop undo --help`")
	}
	return err
}

func (c undoCmd) Run(a *app, p *project.Project, attempt ledger.Attempt, executables supervise.Executables) error {
	if err := a.offerApproval(p, ""); err != nil {
		return err
	}
	a.cancelOnSignal()
	outcome, receipt, err := control.Undo(a.ctx, p, control.UndoRequest{
		Task: attempt.Task, By: a.identifyDecider(p), Observer: a.newObserver(), Agent: c.Agent, AgentArgs: c.Args, Executables: executables,
	})
	if a.setLandingResult(outcome); receipt.Attempt != "" {
		a.setStartedResult(receipt)
	}
	return err
}
