package main

import (
	"cmp"
	"io"
	"strings"

	"hop/capture"
	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/usererr"
)

type beginCmd struct {
	Agent       string `default:"unnamed" placeholder:"NAME" help:"The agent's name."`
	Session     string `placeholder:"ID" help:"The conversation id, so that follow-ups continue its attempt. Defaults to CODEX_THREAD_ID."`
	Heredoc     bool   `help:"Read the prompt from standard input."`
	Review      bool   `help:"Only the user may land the result."`
	WithChanges bool   `help:"Include the user's uncommitted edits in the work."`
	Text        string `arg:"" optional:"" help:"The prompt, verbatim."`
}

func (beginCmd) Help() string {
	return `For an agent that Hop did not launch and that has no hooks. It works in the workspace
that this command prints, and runs "hop land" there when it is done.

Example:

	hop begin --agent codex --heredoc <<'PROMPT'
	Add password reset emails
	PROMPT`
}

func (c *beginCmd) readInput(a *app) error {
	if c.Heredoc == (c.Text != "") {
		return usererr.New(usererr.Usage, "pass the prompt either as an argument or with --heredoc").WithHint("see `hop begin --help`")
	}
	if c.Heredoc {
		text, err := io.ReadAll(io.LimitReader(a.input, capture.MaxPromptBytes+2))
		if err != nil {
			return err
		}
		c.Text = strings.TrimSuffix(string(text), "\n")
	}
	return validatePrompt(c.Text)
}

func (c beginCmd) Run(a *app, p *project.Project) error {
	a.cancelOnSignal()
	request := capture.BeginRequest{Agent: c.Agent, Conversation: cmp.Or(c.Session, a.conversationID()), Review: c.Review, WithChanges: c.WithChanges}
	result, err := control.BeginWithBriefing(a.ctx, p, request, c.Text, sanitizingWriter{a.stderr}, a.printNotice)
	a.printNotices(result.Notes)
	return a.render(result, err, func() {
		a.printf("Recorded %s, in attempt %s of task %s.", result.State.Short(), result.Attempt.Short(), result.Task.Short())
		a.printf("Work only in %s, and run `hop land` there when done.", result.Workspace)
		if result.Briefing != "" {
			a.printf("\n%s", strings.TrimSpace(result.Briefing))
		}
	})
}
