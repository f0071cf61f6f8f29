package main

import (
	"strings"

	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise"
)

type promptCmd struct {
	ID   string   `arg:"" target:"" help:"A task, attempt or state."`
	Text []string `arg:"" help:"The follow-up prompt."`
}

func (promptCmd) Help() string {
	return `After a landing, the follow-up starts a new task in the same conversation, and
for the same branch, whatever you have checked out since.

Example:

	hop prompt T_4K9 "Use Resend, not SendGrid"`
}

func (c promptCmd) readInput(*app) error { return validatePrompt(strings.Join(c.Text, " ")) }

func (c promptCmd) Run(a *app, p *project.Project, attempt ledger.Attempt, executables supervise.Executables) error {
	return a.renderStarted(control.SendPrompt(a.ctx, p, attempt, strings.Join(c.Text, " "), executables))
}

var errEmptyPrompt = usererr.New(usererr.Usage, "the prompt is empty").WithHint("describe the agent's task")

func validatePrompt(text string) error {
	if strings.TrimSpace(text) == "" {
		return errEmptyPrompt
	}
	return nil
}
