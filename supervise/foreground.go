package supervise

import (
	"context"
	"io"

	"golang.org/x/term"

	"hop/internal/project"
	"hop/wrap"
)

// RunForeground runs an agent on the user's terminal, to its end. printNotice shows
// Hop's own messages, and onRecorded is called once the agent has a workspace.
func RunForeground(ctx context.Context, p *project.Project, spec Spec, terminal wrap.Terminal, printNotice func(string), onRecorded func()) (SessionResult, error) {
	var checkOutput io.Writer
	if term.IsTerminal(int(terminal.Err.Fd())) {
		checkOutput = terminal.Err
	}
	return newSupervisor(p, spec, launcher{
		openConsole: func(options wrap.Options) (console, error) { return wrap.NewForeground(terminal, options) },
		printNotice: printNotice, setupOutput: terminal.Err, checkOutput: checkOutput, onRecorded: onRecorded, onStarted: func() {},
	}).run(ctx)
}
