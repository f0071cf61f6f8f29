package main

import (
	"hop/internal/control"
	"hop/internal/project"
	"hop/ledger"
	"hop/supervise"
)

type cancelCmd struct{ target }

func (cancelCmd) Help() string {
	return `Sends SIGTERM to every process that the agent started, and SIGKILL to those that remain
after processes.grace. Shared daemons such as tmux and ssh-agent keep running.

Example:

	hop cancel T_4K9`
}

func (cancelCmd) Run(a *app, p *project.Project, attempt ledger.Attempt) error {
	return a.renderStopped(control.Stop(a.ctx, p, attempt, supervise.StopRequest{}))
}

type killCmd struct{ target }

func (killCmd) Run(a *app, p *project.Project, attempt ledger.Attempt) error {
	return a.renderStopped(control.Stop(a.ctx, p, attempt, supervise.StopRequest{Force: true}))
}

func (a *app) renderStopped(attempt ledger.Attempt, err error) error {
	return a.render(newAttemptResult(attempt), err, func() {
		a.printf("Stopped %[1]s (%s). Its work is recorded, and `hop resume %[1]s` continues it.", attempt.ID.Short(), attempt.Status)
	})
}
