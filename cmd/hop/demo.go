package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"

	"hop/internal/demo"
	"hop/internal/poll"
	"hop/internal/shellquote"
	"hop/internal/usererr"
	"hop/supervise"
)

type demoCmd struct {
	Keep bool `help:"Keep the repository, for inspection."`
	Fast bool `help:"Do not pause between steps."`
}

func (demoCmd) Help() string {
	return `Two scripted agents work concurrently in a temporary repository. The wrapper, hooks,
ledger, checks and queue are the real ones. It needs no account or network, and
changes none of your files.`
}

const (
	maxDemoWidth = 80
	pauseTimeout = 22 * time.Second // after this, a slow machine gets no more pauses
	stepPause    = 1100 * time.Millisecond
	commandPause = 330 * time.Millisecond
	linePause    = 50 * time.Millisecond
)

func (c demoCmd) Run(a *app, executables supervise.Executables) error {
	a.cancelOnSignal()
	// If the reader closes the pipe, as head does, the demo must still clean up.
	ctx, stop := signal.NotifyContext(a.ctx, syscall.SIGPIPE)
	defer stop()
	screen := demoScreen{printer: a.printer, ctx: ctx}
	screen.width = min(max(cmp.Or(a.width, maxDemoWidth), maxDemoWidth/2), maxDemoWidth)
	if !c.Fast && isTerminal(a.stdout) {
		screen.pauseDeadline = time.Now().Add(pauseTimeout)
	}
	options := demo.Options{Self: executables, SearchPath: a.getenv("PATH"), Keep: c.Keep, Width: screen.width - 2, OnLine: func(demo.Line) {}}
	if !a.isJSON {
		options.Color, options.OnLine = a.hasColor, screen.printDemoLine
		screen.printWrapped("", "", a.colorize(bold, "Hop: run coding agents in parallel, and land their work with confidence."))
		screen.printWrapped("", "", a.colorize(faint, "Two scripted agents, in a temporary repository. Everything else is real."))
	}
	report, err := demo.Run(ctx, options)
	a.setResult(report, func() {
		if err == nil {
			a.printf("")
			screen.printWrapped("", "", "Now with your own agent, in any Git repository: "+a.colorize(bold, "hop exec claude"))
		}
		if kept := report.Kept; kept != nil {
			a.printf("Inspect it with:\n  cd %s\n  HOME=%s hop graph", shellquote.Quote(kept.Repository), shellquote.Quote(kept.Home))
		}
	})
	if err != nil && ctx.Err() != nil {
		return usererr.New(usererr.Failed, "the demo was interrupted").WithHint("`hop demo --fast` runs it without pauses")
	} else if err != nil && usererr.From(err).Hint == "" {
		return usererr.From(err).WithHint("`hop demo --keep` keeps its repository for inspection")
	}
	return err
}

// demoScreen prints the demo with pauses for reading.
type demoScreen struct {
	printer
	ctx           context.Context
	pauseDeadline time.Time // no pause starts after this
	previousKind  demo.LineKind
}

func (s *demoScreen) printDemoLine(line demo.Line) {
	isContinuation := line.Kind == demo.Output || line.Kind == demo.Action && s.previousKind == demo.Action || line.Kind == demo.Command && s.previousKind == demo.Output
	if line.Kind == demo.Title && s.previousKind != "" {
		s.pause(stepPause)
	}
	if !isContinuation {
		s.printf("")
	}
	switch s.previousKind = line.Kind; line.Kind {
	case demo.Title:
		rule := strings.Repeat("─", max(0, s.width-ansi.StringWidth(line.Text)-4))
		s.printWrapped("", "", s.colorize(faint, "── ")+s.renderInline(bold.apply(line.Text))+" "+s.colorize(faint, rule))
	case demo.Command:
		s.printWrapped(s.colorize(green, "$ "), "    ", s.renderInline(bold.apply(line.Text)))
		s.pause(commandPause)
	case demo.Output:
		for outputLine := range strings.SplitSeq(line.Text, "\n") {
			text := strings.TrimLeft(outputLine, " ")
			indent := "  " + strings.TrimSuffix(outputLine, text)
			s.printWrapped(indent, indent, text)
		}
	case demo.Action:
		agent, action, _ := strings.Cut(line.Text, " ")
		s.printWrapped(s.renderInline(magenta.apply(fmt.Sprintf("  %-11s", agent))), strings.Repeat(" ", 15), action)
	case demo.RepairPrompt:
		bar := s.colorize(yellow, "  │ ")
		s.printWrapped(bar, bar, line.Text)
	case demo.Narration:
		s.printWrapped("  ", "  ", s.renderInline(cyan.apply(line.Text)))
		s.pause(commandPause)
	}
}

// printWrapped wraps text to s.width, with prefix before its first line and indent before the others.
func (s *demoScreen) printWrapped(prefix, indent, text string) {
	for line := range strings.SplitSeq(ansi.Wrap(text, s.width-ansi.StringWidth(indent), ""), "\n") {
		fmt.Fprintln(s.output, strings.TrimRight(prefix+line, " "))
		prefix = indent
		s.pause(linePause)
	}
}

func (s *demoScreen) pause(duration time.Duration) {
	if time.Now().Before(s.pauseDeadline) {
		_ = poll.Sleep(s.ctx, duration) // demo.Run reports a cancellation
	}
}

// runDemoAgent is the entry point when the demo starts this executable under an agent's name.
func (a *app) runDemoAgent(program string) error {
	executables, executablesErr := findExecutables()
	dir, err := os.Getwd()
	if err = cmp.Or(executablesErr, err); err != nil {
		return err
	}
	return demo.RunAgent(a.ctx, program, dir, a.env, executables)
}
