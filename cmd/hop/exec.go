package main

import (
	"os/exec"
	"syscall"

	"hop/hook"
	"hop/internal/control"
	"hop/internal/land"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise"
)

// launchFlags are shared by the commands that start an agent.
type launchFlags struct {
	Review      bool            `help:"Stop at the proposal, for you to land."`
	WithChanges bool            `help:"Include your uncommitted edits in the work."`
	Confine     bool            `help:"Let the agent write only to its workspace, temporary directory and caches (Linux)."`
	Timeout     policy.Duration `placeholder:"30m" help:"Fail the attempt after this long."`
	Memory      policy.Size     `placeholder:"4GB" help:"Fail the attempt if its processes use more than this."`
}

func (f launchFlags) buildSpec(executables supervise.Executables, command []string, prompt string) supervise.Spec {
	return supervise.Spec{
		Command: command, Prompt: prompt, Executables: executables,
		Review: f.Review, WithChanges: f.WithChanges, Confine: f.Confine, Timeout: f.Timeout.Duration(), MemoryLimit: f.Memory.Bytes(),
	}
}

type execCmd struct {
	launchFlags
	Prompt  string   `placeholder:"TEXT" help:"The first prompt. For a program with no hooks, a description of its task."`
	Command []string `arg:"" passthrough:"partial" name:"agent" help:"The agent, or any program, and its own arguments."`
}

func (execCmd) Help() string {
	return `The agent works in its own workspace, with the same interface as without Hop. When
it ends a turn with a "Summary:" line, its work is checked and committed to your
branch. A one-shot run lands unless it asks a question, and a program with no
hooks lands if it exits with 0.

Examples:

	hop exec claude
	hop exec --review claude -p "Upgrade the linter"
	hop exec --prompt "Format everything" -- gofmt -w .`
}

// readInput does not return for a command such as `claude --version`, which starts no
// conversation to record: that command replaces this process.
func (c *execCmd) readInput(a *app) error {
	if c.Command[0] == "--" {
		c.Command = c.Command[1:]
	}
	if len(c.Command) == 0 {
		return usererr.New(usererr.Usage, "no program follows --").WithHint("see `hop exec --help`")
	}
	err := supervise.RequireProgram(c.Command[0])
	if harness, ok := hook.Lookup(c.Command[0]); err == nil && ok && harness.IsPassthrough(c.Command) {
		program, _ := exec.LookPath(c.Command[0])
		return syscall.Exec(program, c.Command, a.env)
	}
	return err
}

func (c execCmd) Run(a *app, p *project.Project, executables supervise.Executables) error {
	return a.runForeground(p, c.buildSpec(executables, c.Command, c.Prompt))
}

// runForeground runs an agent in this terminal. Its exit status takes precedence over the landing's.
func (a *app) runForeground(p *project.Project, spec supervise.Spec) error {
	cancelNotice := a.scheduleProgressNotice("preparing a workspace")
	result, err := supervise.RunForeground(a.ctx, p, spec, a.terminal(), a.printNotice, cancelNotice)
	cancelNotice()
	if result.Attempt.ID != "" {
		a.setResult(newAttemptResult(result.Attempt), nil)
	}
	switch {
	case err != nil:
		return err
	case result.ExitStatus == 0:
		if isLandingTried, err := a.offerLanding(p, result.Attempt); isLandingTried || err != nil {
			return err
		}
		a.printResumeHint(p, result.Attempt)
		return result.LandingErr
	case result.LandingErr != nil:
		a.printNotice(usererr.Describe(result.LandingErr))
	}
	return childExitError(result.ExitStatus)
}

// offerLanding lands what attempt's agent left, if the user agrees. Their answer declares the
// work done, but approves nothing that the policy objects to, which they have not seen.
func (a *app) offerLanding(p *project.Project, attempt ledger.Attempt) (isLandingTried bool, err error) {
	dialog := a.newDialog()
	dialog.Confirm = func(question string, defaultAnswer bool) (bool, error) {
		defer a.cancelOnSignal()
		return a.askYesNo(question, defaultAnswer)
	}
	outcome, err := control.OfferLanding(a.ctx, land.Request{Project: p, By: ledger.ByPolicy, Observer: a.newObserver(), UpdatesCheckout: true}, attempt, dialog)
	a.setLandingResult(outcome)
	return outcome.Kind != "", err
}

// printResumeHint corrects a harness's exit message, whose resume command would run outside
// Hop and the workspace.
func (a *app) printResumeHint(p *project.Project, attempt ledger.Attempt) {
	if session, err := p.Ledger.LoadSession(attempt.Session); err == nil && session.Conversation != "" && attempt.Prompt != "" && attempt.Status.IsFinished() && a.canAsk(p) {
		a.printNotice("`hop resume " + attempt.ID.Short() + "` continues this conversation")
	}
}
