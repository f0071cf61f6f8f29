package main

import (
	"errors"

	"hop/internal/control"
	"hop/internal/project"
	"hop/ledger"
	"hop/supervise"
)

type resumeCmd struct {
	target
	FilesOnly bool     `help:"Recreate the workspace, and start no agent."`
	Args      []string `arg:"" optional:"" help:"More arguments for the agent, after --."`
}

func (resumeCmd) Help() string {
	return `Runs the agent in this terminal again, in its earlier conversation. A reclaimed
workspace is recreated from the last state. To resume in the background,
send a follow-up with "hop prompt".

Examples:

	hop resume T_4K9
	hop resume T_4K9 -- --permission-mode acceptEdits`
}

func (c *resumeCmd) readInput(a *app) (err error) {
	c.ID, c.Args, err = a.splitID("resume", c.ID, c.Args)
	return err
}

func (c resumeCmd) Run(a *app, p *project.Project, attempt ledger.Attempt, executables supervise.Executables) error {
	session, err := control.RequireSession(p, attempt)
	if err != nil {
		return err
	} else if err := a.offerApproval(p, attempt.ID); err != nil {
		return err
	}
	spec, err := control.BuildResumeSpec(session, executables)
	if c.FilesOnly || errors.Is(err, control.ErrNoCommand) {
		receipt, err := control.RecreateWorkspace(a.ctx, p, attempt, sanitizingWriter{a.stderr})
		if a.printNotices(receipt.Notes); receipt.Workspace != "" {
			a.setResult(receipt, func() { a.printf("The files of %s are in %s.", attempt.ID.Short(), receipt.Workspace) })
		}
		return err
	} else if err != nil {
		return err
	}
	spec.Command = append(spec.Command, c.Args...)
	return a.runForeground(p, spec)
}
