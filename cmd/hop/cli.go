package main

import (
	"slices"

	"github.com/alecthomas/kong"
)

const rootHelp = `Hop records each prompt, gives each agent its own workspace, and commits a
turn's work to your branch once your checks pass on it.

	hop demo                          run a demo, with no agent or account
	hop exec claude                   run an agent in this repository
	hop run --agent codex "Fix it"    run another in the background
	hop                               show the current status`

var commandGroups = []kong.Group{
	{Key: "start", Title: "Start:"},
	{Key: "control", Title: "Control:"},
	{Key: "land", Title: "Land:"},
	{Key: "inspect", Title: "Inspect:"},
	{Key: "agents", Title: "For agents:"},
	{Key: "maintenance", Title: "Maintenance:"},
}

// cli is the command-line grammar. provideProject reads the project tag.
type cli struct {
	JSON    bool `help:"Print one JSON object."`
	NoPager bool `help:"Do not page long output."`

	Demo  demoCmd  `cmd:"" group:"start" help:"Watch two scripted agents land and undo work, in a temporary repository."`
	Init  initCmd  `cmd:"" group:"start" project:"create" help:"Write a hop.toml with the checks that Hop detects."`
	Trust trustCmd `cmd:"" group:"start" project:"create" help:"Approve the current hop.toml."`
	Exec  execCmd  `cmd:"" group:"start" project:"launch" help:"Run an agent in this terminal, and land each turn."`
	Run   runCmd   `cmd:"" group:"start" project:"launch" help:"Run an agent in the background."`
	Begin beginCmd `cmd:"" group:"start" project:"launch" help:"Record a prompt and get a workspace, as an agent's first action."`

	Prompt  promptCmd  `cmd:"" group:"control" help:"Send a follow-up prompt, resuming the agent if necessary."`
	Attach  attachCmd  `cmd:"" group:"control" help:"Show a background agent's screen."`
	Logs    logsCmd    `cmd:"" group:"control" help:"Show an agent's output or activity."`
	Wait    waitCmd    `cmd:"" group:"control" help:"Wait for attempts, and exit with their outcome."`
	Cancel  cancelCmd  `cmd:"" group:"control" help:"Stop an agent and its child processes, keeping its work."`
	Kill    killCmd    `cmd:"" group:"control" help:"Cancel with no grace period."`
	Resume  resumeCmd  `cmd:"" group:"control" help:"Resume a conversation and recreate its workspace."`
	Restore restoreCmd `cmd:"" group:"control" help:"Return a workspace to an earlier state."`
	Retry   retryCmd   `cmd:"" group:"control" help:"Start another attempt at a task, with the same prompts."`

	Check   checkCmd   `cmd:"" group:"land" help:"Run checks on a snapshot, and record the evidence."`
	Propose proposeCmd `cmd:"" group:"land" help:"Record an attempt's files as a proposal."`
	Land    landCmd    `cmd:"" group:"land" help:"Merge, check and commit a proposal to its branch."`
	Accept  acceptCmd  `cmd:"" group:"land" help:"Accept a proposal without updating your checkout."`
	Sync    syncCmd    `cmd:"" group:"land" help:"Update your checkout to the accepted work."`
	Reject  rejectCmd  `cmd:"" group:"land" help:"Reject a proposal. Nothing is deleted."`
	Refresh refreshCmd `cmd:"" group:"land" help:"Update an attempt to the accepted work, and have its agent fix it."`
	Undo    undoCmd    `cmd:"" group:"land" help:"Revert one task, keeping all later work."`

	Board   boardCmd   `cmd:"" group:"inspect" help:"Show live attempts, which ones need you, and their collisions."`
	Compare compareCmd `cmd:"" group:"inspect" help:"Compare a task's attempts side by side."`
	Ps      psCmd      `cmd:"" group:"inspect" help:"Show every agent's live processes."`
	Effects effectsCmd `cmd:"" group:"inspect" help:"List the file changes, processes and ports of each prompt."`
	Graph   graphCmd   `cmd:"" group:"inspect" help:"Draw the states as a tree, or for Mermaid or Graphviz."`
	Log     logCmd     `cmd:"" group:"inspect" help:"List or search prompts, by task."`
	Show    showCmd    `cmd:"" group:"inspect" help:"Show a task's prompts, files, checks and decisions."`
	Diff    diffCmd    `cmd:"" group:"inspect" help:"Show what a task, a prompt or a state changed."`
	Why     whyCmd     `cmd:"" group:"inspect" help:"Show the prompt, checks and decision that produced a line."`
	Stats   statsCmd   `cmd:"" group:"inspect" help:"Show landing statistics."`

	Context  contextCmd  `cmd:"" group:"agents" help:"Show the project's facts, your task, and the other attempts."`
	State    stateCmd    `cmd:"" group:"agents" help:"Show, inspect or record a state."`
	Task     taskCmd     `cmd:"" group:"agents" help:"Inspect a task."`
	Fact     factCmd     `cmd:"" group:"agents" help:"Add, list, supersede or invalidate facts about the project."`
	Claim    claimCmd    `cmd:"" group:"agents" help:"Tell other agents what you are about to read or change."`
	Progress progressCmd `cmd:"" group:"agents" help:"Record your own status, for the board and other agents."`
	Env      envCmd      `cmd:"" group:"agents" help:"Print an attempt's environment variables, for eval."`

	Hooks      hooksCmd      `cmd:"" group:"maintenance" help:"Manage Hop's hooks in an agent's settings, for editors and apps."`
	Skill      skillCmd      `cmd:"" group:"maintenance" help:"Install instructions for an agent that has no hooks."`
	Doctor     doctorCmd     `cmd:"" group:"maintenance" help:"Verify Hop's records, and repair them where possible."`
	GC         gcCmd         `cmd:"" name:"gc" group:"maintenance" help:"Free the disk space that finished work uses."`
	Forget     forgetCmd     `cmd:"" group:"maintenance" help:"Permanently erase the text of a prompt or a task."`
	Completion completionCmd `cmd:"" group:"maintenance" help:"Print the completion script for a shell."`
	Version    versionCmd    `cmd:"" group:"maintenance" help:"Print Hop's version."`

	// These have a group because Kong prints a heading for ungrouped commands, even if all are hidden.
	Complete   completeCmd   `cmd:"" group:"maintenance" hidden:""`
	Overview   overviewCmd   `cmd:"" group:"maintenance" hidden:"" default:"1"`
	Supervise  superviseCmd  `cmd:"" group:"maintenance" hidden:""`
	RunProxied runProxiedCmd `cmd:"" group:"maintenance" hidden:""`
	Adopt      adoptCmd      `cmd:"" group:"maintenance" hidden:""`
}

func newParser(root *cli, options ...kong.Option) *kong.Kong {
	parser := kong.Must(root, append(options,
		kong.Name("hop"),
		kong.Description("Prompt-native version control for coding agents."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, FlagsLast: true, WrapUpperBound: 100}),
		kong.ExplicitGroups(commandGroups),
	)...)
	parser.Model.Detail = rootHelp
	for _, flag := range parser.Model.Flags { // a group lists them after a command's own flags
		flag.Group = &kong.Group{Key: "global", Title: "Global flags:"}
	}
	return parser
}

// expandAliases rewrites `hop help [COMMAND]` and `hop --version`, which users try first.
func expandAliases(args []string) []string {
	switch {
	case len(args) > 0 && args[0] == "help":
		return slices.Concat(args[1:], []string{"--help"})
	case len(args) > 0 && args[0] == "--version":
		return slices.Concat([]string{"version"}, args[1:])
	}
	return args
}
