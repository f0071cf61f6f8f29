package wrap

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/term"

	"hop/internal/proc"
)

// agentModes sets the terminal modes of a typical full-screen agent.
const agentModes = "\x1b[>1u\x1b[?1049h\x1b[?2004h\x1b[?1000;1006h\x1b[?25l\x1b[>5u\x1b[>4;2m"

func TestMain(m *testing.M) {
	proc.Main()
	if len(os.Args) > 2 && os.Args[1] == "helper" {
		syscall.Exit(runHelperProgram(os.Args[2], os.Args[3:]))
	}
	// Under nohup, the programs under test must not inherit ignored signals.
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	os.Exit(m.Run())
}

// runHelperProgram implements Hop's wrapper, and the test programs that a shell script cannot.
func runHelperProgram(role string, args []string) int {
	stdio := Terminal{os.Stdin, os.Stdout, os.Stderr}
	switch role {
	case "wrap":
		return wrapProgram(stdio, Options{}, args)
	case "observe":
		return wrapProgram(stdio, Options{OutputLog: io.Discard}, args)
	case "panic":
		return wrapProgram(stdio, Options{OnLine: func(Line) error { panic("on purpose") }}, args)
	case "capture":
		return wrapProgram(stdio, Options{OnLine: func(l Line) error { return fmt.Errorf("rejected %+v", l) }}, args)
	case "digest": // echo args[0] bytes of raw input, then print their SHA-256
		must(term.MakeRaw(0))
		fmt.Print("ready")
		hash := sha256.New()
		must(io.CopyN(io.MultiWriter(hash, os.Stdout), os.Stdin, int64(must(strconv.Atoi(args[0])))))
		fmt.Printf("%x", hash.Sum(nil))
	case "quote": // print args[0], then quote each chunk of raw input that ends with args[1]
		must(term.MakeRaw(0))
		fmt.Print(args[0], "ready\r\n")
		for in := bufio.NewReader(os.Stdin); ; {
			fmt.Printf("received %q\r\n", must(in.ReadString(args[1][0])))
		}
	case "readline":
		must(term.MakeRaw(0))
		for editor := term.NewTerminal(struct {
			io.Reader
			io.Writer
		}{os.Stdin, os.Stdout}, "prompt> "); ; {
			if must(editor.ReadLine()) == "login" {
				must(editor.ReadPassword("password: "))
			}
		}
	}
	return 0
}

// addDefaultHandlers returns options with handlers that accept every line and ignore every key.
func addDefaultHandlers(options Options) Options {
	if options.OnLine == nil {
		options.OnLine = func(Line) error { return nil }
	}
	options.OnKey = func(string) {}
	return options
}

func wrapProgram(t Terminal, options Options, argv []string) int {
	f := must(NewForeground(t, addDefaultHandlers(options)))
	defer f.Close()
	if os.Getenv("SHORT_GRACE_PERIOD") != "" {
		f.gracePeriod = 10 * time.Millisecond
	}
	tree := must(proc.Start(newSpec(f.Files(), "", os.Environ(), argv)))
	err := f.Run(context.Background(), tree)
	must(tree.Terminate(context.Background(), 0))
	if signalErr, ok := errors.AsType[*SignalError](err); ok {
		return 128 + int(signalErr.Signal)
	}
	return must(tree.WaitForExit(), err).Status()
}

func newSpec(f Files, dir string, env, argv []string) proc.Spec {
	return proc.Spec{Argv: argv, Dir: dir, Env: env, Stdin: f.Stdin, Stdout: f.Stdout, Stderr: f.Stderr, Terminal: f.Terminal}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func buildHelperArgv(args ...string) []string {
	return append([]string{must(os.Executable()), "helper"}, args...)
}

func buildShellArgv(script string) []string { return []string{"sh", "-c", script} }

func buildWrappedArgv(argv []string) []string { return append(buildHelperArgv("wrap"), argv...) }

// startProgram starts argv in a temporary directory. $HELPER is the test binary.
func startProgram(t testing.TB, files Files, argv []string, env ...string) *proc.Tree {
	dir := t.TempDir()
	env = append(env, "PATH=/usr/bin:/bin", "HOME="+dir, "TERM=xterm-256color", "HELPER="+must(os.Executable()))
	tree := must(proc.Start(newSpec(files, dir, env, argv)))
	t.Cleanup(func() { must(tree.Terminate(context.Background(), 0)) })
	return tree
}

func waitUntil(t testing.TB, condition func() bool, describeFailure func() string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal(describeFailure())
		}
	}
}

// syncBuffer is a buffer that is safe for concurrent use.
type syncBuffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (s *syncBuffer) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.data.Write(p)
}

func (s *syncBuffer) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.data.String()
}

func waitForText(t testing.TB, text func() string, expected string) {
	t.Helper()
	waitUntil(t, func() bool { return strings.Contains(text(), expected) }, func() string {
		actual := text()
		return fmt.Sprintf("no %q in %q", expected, actual[max(0, len(actual)-2000):])
	})
}

// testTerminal simulates the user's 80 by 24 terminal.
type testTerminal struct {
	t         testing.TB
	pty       pseudoTerminal
	output    syncBuffer
	drain     func()
	readDelay time.Duration // set before runProgram
}

func newTestTerminal(t testing.TB) *testTerminal {
	tty := &testTerminal{t: t, pty: must(openPTY())}
	tty.pty.resize(Size{80, 24}.toWinsize())
	t.Cleanup(func() { _ = tty.pty.close() })
	return tty
}

func (tty *testTerminal) terminal() Terminal {
	return Terminal{tty.pty.slave, tty.pty.slave, tty.pty.slave}
}

func (tty *testTerminal) files() Files {
	return Files{tty.pty.slave, tty.pty.slave, tty.pty.slave, true}
}

func (tty *testTerminal) startRecording() {
	tty.drain = tty.pty.startReading(func(p []byte) {
		time.Sleep(tty.readDelay)
		_, _ = tty.output.Write(p)
	})
	tty.t.Cleanup(tty.drain)
}

func (tty *testTerminal) runProgram(argv []string, env ...string) *proc.Tree {
	tty.startRecording()
	return startProgram(tty.t, tty.files(), argv, env...)
}

func (tty *testTerminal) sendKeys(keys string) { must(tty.pty.master.WriteString(keys)) }

func (tty *testTerminal) waitForOutput(expected string) {
	tty.t.Helper()
	waitForText(tty.t, tty.output.String, expected)
}

// assertExitStatus waits for the program to exit, and returns all its output.
func (tty *testTerminal) assertExitStatus(tree *proc.Tree, status int) string {
	tty.t.Helper()
	exit := tree.WaitForExit()
	tty.drain()
	if exit.Status() != status {
		tty.t.Errorf("actual %v, expected status %d, after %q", exit, status, tty.output.String())
	}
	return tty.output.String()
}

func (tty *testTerminal) waitForRawMode(raw bool) {
	tty.t.Helper()
	waitUntil(tty.t, func() bool { return tty.pty.readLineDiscipline() == lineDiscipline{canonical: !raw, echo: !raw} },
		func() string { return fmt.Sprintf("raw mode is not %v after %q", raw, tty.output.String()) })
}

// listActiveModes returns the sequences of the non-default modes that the output has left set.
func (tty *testTerminal) listActiveModes() string {
	var m modeTracker
	m.parseOutput([]byte(tty.output.String()))
	return m.buildRestoreSequence("", "")
}

func (tty *testTerminal) assertRestored() {
	tty.t.Helper()
	tty.waitForRawMode(false)
	waitUntil(tty.t, func() bool { return tty.listActiveModes() == "" }, func() string { return fmt.Sprintf("modes still set: %q", tty.listActiveModes()) })
}
