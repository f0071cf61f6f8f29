package main

import (
	"cmp"
	"strings"

	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/supervise"
)

type runCmd struct {
	launchFlags
	Agent  []string `placeholder:"NAME" sep:"none" help:"The agent that receives TEXT. Repeat the flag to race several. Its own arguments go after --."`
	Prompt string   `placeholder:"TEXT" help:"A description of COMMAND's task."`
	Text   string   `arg:"" help:"The prompt for --agent."`
	Args   []string `arg:"" optional:"" name:"command" help:"After --, any command, or the agent's own arguments."`

	commands [][]string // one for each attempt
}

func (runCmd) Help() string {
	return `Returns as soon as the prompt is recorded.

Examples:

	hop run --agent codex "Add password reset emails"
	hop run --agent claude "Fix the flaky test" -- --permission-mode acceptEdits
	hop run --agent claude --agent codex "Speed up the parser"
	hop run --timeout 10m --prompt "Regenerate the client" -- make generate`
}

// readInput divides the positional arguments between c.Prompt and c.commands.
func (c *runCmd) readInput(a *app) (err error) {
	if c.Text == "" && c.Prompt == "" {
		return errEmptyPrompt
	}
	words, args := a.splitAtSeparator(c.Text, c.Args)
	if cmp.Or(c.Agent...) == "" {
		if len(words)+len(args) == 0 || len(words) > 0 && supervise.RequireProgram(words[0]) != nil {
			return usererr.New(usererr.Usage, "no agent or command was given").WithHint("pass --agent NAME, or put a command after --")
		}
		c.commands = [][]string{append(words, args...)}
		return supervise.RequireProgram(c.commands[0][0])
	}
	if len(words) == 0 && c.Prompt == "" { // a prompt that starts with a dash
		words, args = args[:1], args[1:]
	}
	c.Prompt = strings.TrimSpace(c.Prompt + " " + strings.Join(words, " "))
	for _, agent := range c.Agent {
		command := control.BuildAgentCommand(agent, args, c.Prompt)
		c.commands, err = append(c.commands, command), cmp.Or(err, supervise.RequireProgram(command[0]))
	}
	return cmp.Or(validatePrompt(c.Prompt), err)
}

func (c runCmd) Run(a *app, p *project.Project, executables supervise.Executables) error {
	cancelNotice := a.scheduleProgressNotice("preparing a workspace, then starting the agent")
	defer cancelNotice()
	specs := mapSlice(c.commands, func(command []string) supervise.Spec { return c.buildSpec(executables, command, c.Prompt) })
	if len(specs) == 1 {
		return a.renderStarted(control.StartBackground(p, specs[0]))
	}
	receipts, err := control.StartRace(a.ctx, p, specs)
	if err != nil {
		return err
	}
	a.printNotices(receipts[0].Notes)
	return a.render(struct {
		supervise.PromptReceipt
		Attempts []supervise.PromptReceipt `json:"attempts"`
	}{receipts[0], receipts}, nil, func() {
		for i, receipt := range receipts {
			a.printf("%s (%s) is working on %s.", receipt.Attempt.Short(), c.Agent[i], receipt.Task.Short())
		}
		a.printf("None lands automatically. Follow them with `hop wait %[1]s`, then `hop compare %[1]s`.", receipts[0].Task.Short())
	})
}

// renderStarted calls setStartedResult if err is nil, and returns err.
func (a *app) renderStarted(receipt supervise.PromptReceipt, err error) error {
	if err == nil {
		a.setStartedResult(receipt)
	}
	return err
}

// setStartedResult reports an agent that is now working in the background.
func (a *app) setStartedResult(receipt supervise.PromptReceipt) {
	a.printNotices(receipt.Notes)
	a.setResult(receipt, func() {
		a.printf("%s is working on %s (%s).", receipt.Attempt.Short(), receipt.Task.Short(), receipt.State.Short())
		a.printf("Follow it with `hop attach %[1]s` or `hop wait %[1]s`.", receipt.Attempt.Short())
	})
}

// superviseCmd is the background process that `hop run` starts.
type superviseCmd struct{}

func (superviseCmd) Run(a *app, p *project.Project) error {
	return supervise.RunBackground(a.ctx, p, a.stdin, a.stdout)
}
