package main

import (
	"cmp"

	"hop/internal/control"
	"hop/internal/project"
	"hop/ledger"
	"hop/supervise"
)

type retryCmd struct {
	launchFlags
	Agent string   `placeholder:"NAME" help:"Use this agent instead of the attempt's. Its own arguments go after --."`
	From  string   `complete:"id" placeholder:"STATE" help:"Start from this state's files instead of the current head."`
	ID    string   `arg:"" optional:"" target:"" help:"A task or an attempt. Defaults to that of --from, or the workspace's."`
	Args  []string `arg:"" optional:"" help:"The agent's own arguments, after --."`
}

func (retryCmd) Help() string {
	return `Starts another attempt at a task, in the background, with the user's prompts from
the earlier one. After that, none of the task's attempts lands automatically:
"hop compare" compares them, and "hop land" lands one.

Examples:

	hop retry T_4K9
	hop retry T_4K9 --agent codex
	hop retry --from C_7Q2`
}

func (c *retryCmd) readInput(a *app) error {
	id, args, err := a.splitID("retry", c.ID, c.Args)
	c.ID, c.Args = cmp.Or(id, c.From), args
	return err
}

func (c retryCmd) Run(a *app, p *project.Project, ref ledger.Ref, executables supervise.Executables) error {
	if err := a.offerRefApproval(p, ref); err != nil {
		return err
	}
	receipt, isStarted, err := control.Retry(a.ctx, p, control.RetryRequest{
		Ref: ref, From: c.From, Agent: c.Agent, AgentArgs: c.Args, Spec: c.buildSpec(executables, nil, ""), SetupOutput: sanitizingWriter{a.stderr},
	})
	if isStarted {
		a.setStartedResult(receipt)
	} else if a.printNotices(receipt.Notes); receipt.Attempt != "" {
		a.setResult(receipt, func() {
			a.printf("%s of %s is ready in %s.", receipt.Attempt.Short(), receipt.Task.Short(), receipt.Workspace)
		})
	}
	return err
}
