package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"hop/internal/control"
	"hop/internal/environ"
	"hop/internal/project"
	"hop/ledger"
	"hop/supervise"
	"hop/wrap"
)

// app is the process state that commands share.
type app struct {
	printer
	ctx                   context.Context
	args                  []string
	dir                   string
	env                   []string
	stdin, stdout, stderr *os.File
	input                 io.Reader                 // stdin, or the input sent with a proxied command
	proxied               *supervise.ProxiedCommand // set if a supervisor runs the command for its agent

	isJSON      bool
	noPager     bool
	jsonObjects []any // --json prints their members as one object

	project *project.Project // nil until it is opened
	session ledger.SessionID // the session that this process acts for, set with project
}

func (a *app) getenv(name string) string { return environ.Get(a.env, name) }

func (a *app) terminal() wrap.Terminal {
	return wrap.Terminal{In: a.stdin, Out: a.stdout, Err: a.stderr}
}

// cancelOnSignal makes Ctrl-C cancel a.ctx, so that the command can stop its checks and
// release its locks. A second Ctrl-C terminates the process.
func (a *app) cancelOnSignal() {
	ctx, stop := signal.NotifyContext(a.ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	a.ctx = ctx
}

// conversationID returns the id that a harness passes to its agent's shell commands.
func (a *app) conversationID() string {
	return cmp.Or(a.getenv("CODEX_THREAD_ID"), a.getenv("CLAUDE_CODE_SESSION_ID"))
}

func (a *app) findSession(p *project.Project) (ledger.SessionID, error) {
	return control.FindCallerSession(p, ledger.AttemptID(a.getenv("HOP_ATTEMPT_ID")), a.conversationID())
}

// agentVariables are set by Hop or by a harness for the commands that an agent or a check runs.
var agentVariables = []string{
	"HOP_WORKSPACE", "HOP_ATTEMPT_ID", "CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI", "COPILOT_CLI", "OPENCODE", "CURSOR_AGENT",
}

func (a *app) hasAgentEnv() bool {
	return a.proxied != nil || slices.ContainsFunc(agentVariables, func(name string) bool { return a.getenv(name) != "" })
}

// identifyDecider returns whether the user or an agent ran this command.
func (a *app) identifyDecider(p *project.Project) ledger.Decider {
	if a.hasAgentEnv() || p.WorkspaceSession != "" && !isTerminal(a.stdin) || control.IsInAgentTree(p) {
		return ledger.ByAgent
	}
	return ledger.ByUser
}

func (a *app) identifyCaller(p *project.Project) control.Caller {
	return control.Caller{Session: a.session, Decider: a.identifyDecider(p), IsInteractive: isTerminal(a.stdin)}
}
