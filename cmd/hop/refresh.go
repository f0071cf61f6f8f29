package main

import (
	"hop/internal/control"
	"hop/internal/project"
	"hop/ledger"
	"hop/supervise"
)

type refreshCmd struct{ target }

func (refreshCmd) Help() string {
	return `Merges the accepted head into the workspace. If that conflicts, or a check has failed,
the agent receives a repair prompt with its task, what has landed since, and what to fix.
If Hop cannot resume the agent, it prints the repair prompt.

Example:

	hop refresh R_7K2`
}

func (refreshCmd) Run(a *app, p *project.Project, attempt ledger.Attempt, executables supervise.Executables) error {
	result, err := control.Refresh(a.ctx, p, attempt, a.identifyCaller(p), executables)
	return a.render(result, err, func() {
		switch {
		case result.RepairPrompt != "":
			a.printf("In %s:\n\n%s", result.Workspace, result.RepairPrompt)
		case result.State == "":
			a.printf("%[1]s is up to date, with nothing to fix. Land it with `hop land %[1]s`.", attempt.ID.Short())
		default:
			a.setStartedResult(result.PromptReceipt)
		}
	})
}
