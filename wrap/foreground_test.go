package wrap

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestForegroundDeliversAllOutputAndTheExitStatus(t *testing.T) {
	t.Parallel()
	tty := newTestTerminal(t)
	tty.startRecording()
	const runs = 200
	for range runs {
		f := must(NewForeground(tty.terminal(), addDefaultHandlers(Options{})))
		tree := startProgram(t, f.Files(), buildShellArgv("printf marker; exit 7"))
		must(0, errors.Join(f.Run(t.Context(), tree), f.Close()))
		if tree.WaitForExit().Code != 7 {
			t.Fatal(tree.WaitForExit())
		}
	}
	tty.drain()
	if actual := tty.output.String(); actual != strings.Repeat("marker", runs) {
		t.Errorf("actual %q", actual)
	}
}

func TestASlowTerminalGetsEveryByte(t *testing.T) {
	t.Parallel()
	tty := newTestTerminal(t)
	tty.readDelay = time.Millisecond
	if actual := tty.assertExitStatus(tty.runProgram(buildWrappedArgv(buildShellArgv("head -c 1000000 /dev/zero; exit 7"))), 7); len(actual) != 1000000 {
		t.Errorf("actual %d bytes", len(actual))
	}
}

func TestSurvivingChildDoesNotDelayExit(t *testing.T) {
	t.Parallel()
	for _, survivor := range []string{"sleep 1001", "yes"} {
		tty := newTestTerminal(t)
		tty.assertExitStatus(tty.runProgram(buildWrappedArgv(buildShellArgv("trap '' HUP; "+survivor+" & sleep 0.05; exit 3"))), 3)
		tty.assertRestored()
	}
}

func TestPTYMirrorsTerminalSettingsAndSize(t *testing.T) {
	t.Parallel()
	tty := newTestTerminal(t)
	settings := must(getTermios(tty.pty.slave))
	settings.Cc[unix.VERASE] = '#'
	must(0, setTermios(tty.pty.slave, settings))
	tree := tty.runProgram(buildWrappedArgv(buildShellArgv(`trap 'stty size' WINCH; stty size </dev/tty >&2; read line; echo "<$line>"; while :; do sleep 0.02; done`)))
	tty.waitForOutput("24 80\r\n")
	tty.sendKeys("ab#c\r")
	tty.waitForOutput("<ac>")
	tty.pty.resize(Size{100, 30}.toWinsize())
	tty.waitForOutput("30 100\r\n")
	tty.sendKeys("\x03")
	tty.assertExitStatus(tree, 130)
	if after := must(getTermios(tty.pty.slave)); *after != *settings {
		t.Errorf("settings %+v became %+v", settings, after)
	}
}

func TestQueriesAndRepliesAreRelayed(t *testing.T) {
	t.Parallel()
	tty := newTestTerminal(t)
	tty.runProgram(append(buildHelperArgv("observe"), buildHelperArgv("quote", "\x1b]11;?\a", "\a")...))
	tty.waitForOutput("\x1b]11;?\aready")
	tty.sendKeys("\x1b]11;rgb:0/0/0\a")
	tty.waitForOutput(`received "\x1b]11;rgb:0/0/0\a"`)
}

func TestLargePasteIsRelayedUnchanged(t *testing.T) {
	t.Parallel()
	paste := "\x1b[200~" + strings.Repeat("é0123456789\x03\r\x1a", 70_000) + "\x1b[201~"
	for _, role := range []string{"wrap", "observe"} {
		tty := newTestTerminal(t)
		tree := tty.runProgram(append(buildHelperArgv(role), buildHelperArgv("digest", fmt.Sprint(len(paste)))...))
		tty.waitForOutput("ready")
		tty.sendKeys(paste)
		if !strings.HasSuffix(tty.assertExitStatus(tree, 0), fmt.Sprintf("%x", sha256.Sum256([]byte(paste)))) {
			t.Errorf("%s: the paste was altered", role)
		}
	}
}

func TestTerminalIsRestoredOnEveryExitPath(t *testing.T) {
	t.Parallel()
	const program = `stty raw; printf '%sready' "$MODES"; `
	for name, c := range map[string]struct {
		role, script, keys, env string
		signal                  syscall.Signal
		status                  int
	}{
		"program killed":  {role: "wrap", script: program + "kill -KILL $$", status: 137},
		"mid-sequence":    {role: "wrap", script: program + `printf '\033]0;tit'`},
		"terminated":      {role: "wrap", script: program + "exec sleep 1001", signal: syscall.SIGTERM, status: 143},
		"SIGTERM ignored": {role: "wrap", script: "trap '' TERM;" + program + "cat", env: "1", signal: syscall.SIGTERM, status: 143},
		"panic":           {role: "panic", script: program + "cat", keys: "x\r", status: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tty := newTestTerminal(t)
			tree := tty.runProgram(append(buildHelperArgv(c.role), buildShellArgv(c.script)...), "MODES="+agentModes, "SHORT_GRACE_PERIOD="+c.env)
			tty.waitForOutput(agentModes + "ready")
			tty.sendKeys(c.keys)
			if c.signal != 0 {
				must(0, tree.Signal(c.signal))
			}
			tty.assertExitStatus(tree, c.status)
			tty.assertRestored()
		})
	}
}

func TestHangupTerminatesAProgramThatIgnoresSIGHUP(t *testing.T) {
	t.Parallel()
	tty := newTestTerminal(t)
	tree := tty.runProgram(buildWrappedArgv(buildShellArgv("trap '' HUP; echo ready; sleep 1001")), "SHORT_GRACE_PERIOD=1")
	tty.waitForOutput("ready")
	must(0, tty.pty.master.Close())
	if actual := tree.WaitForExit(); actual.Code != 129 {
		t.Errorf("actual %v", actual)
	}
}

func TestSuspendAndResumeUnderAShell(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]string{"Ctrl-Z": "", "SIGTSTP": "kill -TSTP $$", "SIGSTOP": "kill -STOP $$"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tty := newTestTerminal(t)
			tty.runProgram([]string{"sh", "-i"}, "PS1=shell$ ", "MODES="+agentModes,
				`JOB=printf '%sready' "$MODES"; `+stop+"\nread line; stty size; exit 5")
			tty.waitForOutput("shell$")
			tty.sendKeys(`"$HELPER" helper wrap sh -c "$JOB"` + "\r")
			tty.waitForOutput("ready")
			if stop == "" {
				tty.sendKeys("\x1a")
			}
			tty.waitForOutput("Stopped")
			if activeModes := tty.listActiveModes(); activeModes != "" {
				t.Errorf("modes still set while stopped: %q", activeModes)
			}
			tty.sendKeys("echo $((6*7))\r")
			tty.waitForOutput("42\r\n")
			tty.pty.resize(Size{90, 33}.toWinsize())
			tty.sendKeys("fg; echo status $?\r")
			waitForText(t, tty.listActiveModes, "\x1b[?1049h\x1b[>5u")
			tty.waitForRawMode(true)
			tty.sendKeys("\r")
			tty.waitForOutput("33 90")
			tty.waitForOutput("status 5")
		})
	}
}

func TestSuspendedProgramContinuesWithoutJobControl(t *testing.T) {
	t.Parallel()
	tty := newTestTerminal(t)
	cmd := exec.Command(buildHelperArgv()[0], "helper", "wrap", "/bin/sh", "-c", "kill -TSTP $$; echo continued")
	cmd.Stdin, cmd.Stdout, cmd.Env = tty.pty.slave, tty.pty.slave, []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	tty.startRecording()
	must(0, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	tty.waitForOutput("continued")
}

func TestBackgroundJobDoesNotReadShellInput(t *testing.T) {
	t.Parallel()
	tty := newTestTerminal(t)
	tty.runProgram([]string{"sh", "-i"}, "PS1=shell$ ", `JOB=echo ready; read line; echo "<$line>"`)
	tty.waitForOutput("shell$")
	tty.sendKeys(`"$HELPER" helper wrap sh -c "$JOB" &` + "\r")
	tty.waitForOutput("ready")
	tty.sendKeys("echo $((6*7))\r")
	tty.waitForOutput("42\r\n")
	tty.sendKeys("fg\rtyped\r")
	tty.waitForOutput("<typed>")
}

func TestPipesArePassedThroughUnchanged(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(buildHelperArgv()[0], "helper", "wrap", "/bin/sh", "-c", `/bin/cat; printf '%s\n' "$1$2" >&2; kill -KILL $$`, "sh", "--help", agentModes)
	cmd.Stdin, cmd.Env = strings.NewReader("a\r\x03\n"), []string{}
	out, _ := cmd.CombinedOutput()
	if expected := "a\r\x03\n--help" + agentModes + "\n"; string(out) != expected || cmd.ProcessState.ExitCode() != 137 {
		t.Errorf("%v: actual %q", cmd.ProcessState, out)
	}
}

func TestRedirectionsArePreserved(t *testing.T) {
	t.Parallel()
	for redirect, expected := range map[string]string{"": "012", "</dev/null": "12", ">/dev/null": "02", "2>/dev/null": "01"} {
		tty := newTestTerminal(t)
		tree := tty.runProgram(buildShellArgv(`exec "$HELPER" helper wrap sh -c 'for n in 0 1 2; do [ -t $n ] && t=$t$n; done; printf $t >/dev/tty' ` + redirect))
		if actual := tty.assertExitStatus(tree, 0); actual != expected {
			t.Errorf("with %q: actual %q, expected %q", redirect, actual, expected)
		}
	}
}

func TestRedirectedInputGetsOneSIGINTAndRestoresTheTerminal(t *testing.T) {
	t.Parallel()
	tty := newTestTerminal(t)
	tree := tty.runProgram(buildShellArgv(`exec "$HELPER" helper wrap sh -c "$JOB" </dev/null`), "MODES="+agentModes, `JOB=trap 'echo interrupted' INT
		trap 'stty raw </dev/tty; printf %s "$MODES"; kill -KILL $$' USR1; echo ready; while :; do sleep 0.02; done`)
	tty.waitForOutput("ready")
	tty.sendKeys("\x03")
	tty.waitForOutput("interrupted")
	must(0, tree.Signal(syscall.SIGUSR1))
	if actual := tty.assertExitStatus(tree, 137); strings.Count(actual, "interrupted") != 1 {
		t.Errorf("actual %q", actual)
	}
	tty.assertRestored()
}

func TestBlockedOutputLogDoesNotBlockOutput(t *testing.T) {
	t.Parallel()
	tty := newTestTerminal(t)
	tty.startRecording()
	logReader, logWriter := io.Pipe()
	f := must(NewForeground(tty.terminal(), addDefaultHandlers(Options{OutputLog: logWriter})))
	must(0, f.Run(t.Context(), startProgram(t, f.Files(), buildShellArgv("head -c 10000000 /dev/zero; printf last"))))
	tty.waitForOutput("last")
	go func() { _ = logWriter.CloseWithError(f.Close()) }()
	if log := string(must(io.ReadAll(logReader))); !strings.Contains(log, "were not logged") || !strings.HasSuffix(log, "last") {
		t.Errorf("the log of %d bytes lacks the dropped-bytes line or the last output", len(log))
	}
}

func TestForegroundCaptureAndPaste(t *testing.T) {
	t.Parallel()
	tty := newTestTerminal(t)
	tty.runProgram(append(buildHelperArgv("capture"), "cat"))
	tty.waitForRawMode(true)
	tty.sendKeys("hello\r")
	tty.waitForOutput("hop: rejected {Text:hello Exact:true Hidden:false}")

	tty = newTestTerminal(t)
	tty.startRecording()
	f := must(NewForeground(tty.terminal(), addDefaultHandlers(Options{})))
	defer f.Close()
	tree := startProgram(t, f.Files(), buildShellArgv(`read line; echo "<$line>"`))
	must(0, errors.Join(f.Paste(t.Context(), "typed"), f.Run(t.Context(), tree)))
	tty.waitForOutput("<typed>")
}

func TestABlockedReadEndsAfterAResize(t *testing.T) {
	t.Parallel()
	p := must(openPTY())
	p.resize(Size{80, 24}.toWinsize())
	p.readLineDiscipline()
	read := make(chan error)
	go func() {
		_, err := p.master.Read(make([]byte, 1))
		read <- err
	}()
	must(0, p.master.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	if err := <-read; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("actual %v", err)
	}
	must(0, p.close())
}

// benchmarkEachWrapper runs script directly and under each wrapper.
func benchmarkEachWrapper(b *testing.B, script string, run func(b *testing.B, argv []string)) {
	b.Run("direct", func(b *testing.B) { run(b, buildShellArgv(script)) })
	b.Run("wrapped", func(b *testing.B) { run(b, buildWrappedArgv(buildShellArgv(script))) })
	b.Run("observed", func(b *testing.B) { run(b, append(buildHelperArgv("observe"), buildShellArgv(script)...)) })
	b.Run("script", func(b *testing.B) {
		if exec.Command("script", "--version").Run() != nil {
			b.Skip("util-linux script is not installed")
		}
		run(b, []string{"script", "-qc", script, os.DevNull})
	})
}

func BenchmarkEcho(b *testing.B) {
	benchmarkEachWrapper(b, "stty raw -echo; printf R; cat", func(b *testing.B, argv []string) {
		tty := newTestTerminal(b)
		startProgram(b, tty.files(), argv)
		one := make([]byte, 1)
		must(tty.pty.master.Read(one))
		var times []time.Duration
		for b.Loop() {
			startTime := time.Now()
			tty.sendKeys("x")
			must(tty.pty.master.Read(one))
			times = append(times, time.Since(startTime))
		}
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2].Microseconds()), "p50-µs")
		b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), "p99-µs")
	})
}

func BenchmarkBulkOutput(b *testing.B) {
	line := "\x1b[32mok\x1b[0m  a line of a build's log, of about the usual length for one"
	benchmarkEachWrapper(b, "yes \""+line+"\"", func(b *testing.B, argv []string) {
		tty := newTestTerminal(b)
		startProgram(b, tty.files(), argv)
		buf := make([]byte, 1<<20)
		must(io.ReadFull(tty.pty.master, buf))
		b.SetBytes(int64(len(buf)))
		for b.Loop() {
			must(io.ReadFull(tty.pty.master, buf))
		}
	})
}
