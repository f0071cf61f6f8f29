package main

import (
	"strings"

	"hop/internal/check"
	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/shellquote"
	"hop/internal/usererr"
	"hop/ledger"
)

type checkCmd struct {
	target
	Command []string `arg:"" optional:"" help:"After --, a command to run instead of the policy's checks."`
}

func (checkCmd) Help() string {
	return `Runs on a snapshot in a separate workspace, so the agent can continue editing. A
pass is reused for the same tree, command and environment, also by a landing.

Examples:

	hop check
	hop check T_4K9 -- go test -race ./auth`
}

func (c *checkCmd) readInput(a *app) error {
	ids, command := a.splitAtSeparator(c.ID, c.Command)
	if c.ID, c.Command = strings.Join(ids, " "), command; len(ids) > 1 {
		return usererr.New(usererr.Usage, "a command goes after --").WithHint("hop check -- %s", c.ID)
	}
	if len(command) > 1 { // a single word is already a shell command
		c.Command = mapSlice(command, shellquote.Quote)
	}
	return nil
}

func (c checkCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	if err := a.offerRefApproval(p, ref); err != nil {
		return err
	}
	a.cancelOnSignal()
	state, runs, err := control.RunChecks(a.ctx, p, ref, strings.Join(c.Command, " "), a.newObserver())
	if runs != nil {
		a.setResult(struct {
			stateResult
			Evidence []control.CheckRun `json:"evidence"`
		}{newStateResult(state), runs}, nil)
	}
	if err == nil && !a.isJSON {
		evidence := mapSlice(runs, func(run control.CheckRun) ledger.Evidence { return run.Evidence })
		a.printf("%s (tree %s): %s", state.ID.Short(), state.Roots.Tree.Short(), check.DescribePasses(evidence))
	}
	return err
}
