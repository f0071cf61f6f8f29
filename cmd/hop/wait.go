package main

import (
	"hop/internal/control"
	"hop/internal/project"
	"hop/ledger"
)

type waitCmd struct {
	IDs []string `arg:"" name:"id" help:"Tasks, attempts or states."`
}

func (waitCmd) Help() string {
	return `Exits with 0 if each one landed or had nothing to land. Otherwise it exits with the
first failure's code: 1 failed, cancelled or lost, 3 conflict, 4 check failed, 5 your
checkout cannot be updated, 6 it waits for your answer or your approval.

Example:

	hop wait T_4K9 T_7QD && git push`
}

func (c waitCmd) Run(a *app, p *project.Project) error {
	onChange := func(attempt ledger.Attempt) {
		switch id, reason := attempt.ID.Short(), attempt.Reason.String(); {
		case reason != "" && attempt.Status == ledger.StatusWaiting && attempt.Fields.Activity.Value.IsInTurn():
			a.printNotice(id + " is waiting for you: " + reason + "; `hop attach " + id + "` shows it")
		case reason != "" && attempt.Status.IsLanding():
			a.printNotice(id + " is " + reason)
		}
	}
	var results []attemptResult
	return control.Wait(a.ctx, p, c.IDs, a.identifyCaller(p), onChange, func(attempt ledger.Attempt) {
		if attempt.Status == ledger.StatusUnchanged && !attempt.Reason.IsZero() {
			a.printNotice(attempt.ID.Short() + " changed nothing in its workspace, but " + attempt.Reason.String())
		}
		results = append(results, newAttemptResult(attempt))
		a.setResult(map[string]any{"attempts": results}, func() { a.printf("%s %s", attempt.ID.Short(), attempt.Status) })
	})
}
