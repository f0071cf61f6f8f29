package wrap

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"hop/internal/usererr"
)

// backgroundFixture is a program that runs in a Background.
type backgroundFixture struct {
	*Background
	t      *testing.T
	exited chan struct{}
}

func startBackground(t *testing.T, options Options, argv []string, env ...string) backgroundFixture {
	f := backgroundFixture{must(NewBackground(Size{}, addDefaultHandlers(options))), t, make(chan struct{})}
	tree := startProgram(t, f.Files(), argv, env...)
	go func() {
		defer close(f.exited)
		_ = f.Run(t.Context(), tree)
	}()
	t.Cleanup(func() {
		<-f.exited
		must(0, f.Close())
	})
	return f
}

func (f backgroundFixture) waitForScreenText(expected string) {
	f.t.Helper()
	waitForText(f.t, f.Screen, expected)
}

func (f backgroundFixture) connect() net.Conn {
	client, server := net.Pipe()
	go func() { _ = f.Serve(server) }()
	return client
}

// attach returns the client's terminal, and a channel for the result of Attach.
func (f backgroundFixture) attach(conn net.Conn) (*testTerminal, <-chan string) {
	tty := newTestTerminal(f.t)
	tty.startRecording()
	result, done := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(done)
		reason, err := Attach(f.t.Context(), conn, tty.terminal())
		if err != nil {
			reason = DetachReason(err.Error())
		}
		result <- string(reason)
	}()
	f.t.Cleanup(func() { <-done })
	return tty, result
}

func (tty *testTerminal) emulateScreen() *screen {
	s := newScreen(convertWinsize(getWinsize(tty.pty.master)))
	s.discardReplies()
	s.write([]byte(tty.output.String()))
	return s
}

func assertDetachReason(t *testing.T, result <-chan string, expected DetachReason) {
	t.Helper()
	if actual := <-result; !strings.HasPrefix(actual, string(expected)) {
		t.Errorf("actual %q, expected %q", actual, expected)
	}
}

func TestBackgroundEmulatesAndLogsOutput(t *testing.T) {
	t.Parallel()
	var log syncBuffer
	f := startBackground(t, Options{OutputLog: &log}, buildShellArgv(`stty size; kill -STOP $$; printf 'wait...\r\033[K\033[1mTrust?\033[m\033]0;✳ title\007'`))
	<-f.exited
	must(0, f.Close())
	if actual := strings.TrimSpace(f.Screen()); actual != "40 120\nTrust?" || !strings.Contains(log.String(), "wait...\r") {
		t.Errorf("screen %q, log %q", actual, log.String())
	}
	if err := f.Paste(t.Context(), "late"); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("a late paste: %v", err)
	}
}

func TestEitherEmulatorOrClientRepliesToAQuery(t *testing.T) {
	t.Parallel()
	f := startBackground(t, Options{}, buildHelperArgv("quote", "ab\x1b[6n", "R"))
	f.waitForScreenText(`received "\x1b[1;3R"`)
	tty, result := f.attach(f.connect())
	tty.waitForOutput("received")
	must(f.relay.pty.slave.WriteString("\x1b[6n"))
	tty.waitForOutput("\x1b[6n")
	tty.sendKeys("\x1b[9;9R")
	f.waitForScreenText(`received "\x1b[9;9R"`)
	tty.sendKeys("\x1c")
	assertDetachReason(t, result, Detached)
	if strings.Count(f.Screen(), "received") != 2 {
		t.Errorf("actual %q", f.Screen())
	}
}

func TestUnreadRepliesDoNotBlockOutput(t *testing.T) {
	t.Parallel()
	f := startBackground(t, Options{}, buildShellArgv(`stty raw -echo; yes "$QUERY" | tr -d '\n' | head -c 120000; printf finished`), "QUERY=\x1b[c")
	f.waitForScreenText("finished")
}

func TestAttachRepaintsRelaysAndRestores(t *testing.T) {
	t.Parallel()
	f := startBackground(t, Options{}, buildHelperArgv("quote", agentModes+"\x1b[3;5H\x1b[31m日本\x1b[m ", "\r"))
	f.waitForScreenText("ready")
	for i, detach := range []string{"\x1c", "\x1b[92;5u", "\x1b[92;69:1u", "\x1b[27;5;92~"} {
		tty, result := f.attach(f.connect())
		tty.waitForOutput("\x1b[31m日本")
		waitForText(t, tty.listActiveModes, "\x1b[>1u\x1b[?1049h\x1b[>5u\x1b[?2004h\x1b[?1000h\x1b[?1006h\x1b[?25l\x1b[>4;2m")
		tty.sendKeys(fmt.Sprint("line", i, "\r"))
		tty.waitForOutput(fmt.Sprintf("received \"line%d\\r\"\r\n", i))
		if actual := tty.emulateScreen().emulator.String(); actual != f.Screen() {
			t.Errorf("the user sees %q, not %q", actual, f.Screen())
		}
		tty.sendKeys("last\r" + detach + "lost")
		assertDetachReason(t, result, Detached)
		tty.assertRestored()
		waitUntil(t, func() bool { return strings.Count(f.Screen(), `"last\r"`) == i+1 }, f.Screen)
	}
}

func TestAttachingResizesAndKeepsTheLastLines(t *testing.T) {
	t.Parallel()
	f := startBackground(t, Options{}, buildShellArgv(`seq 1000 1100; read line; stty size; exit`))
	f.waitForScreenText("1100")
	tty, result := f.attach(f.connect())
	tty.waitForOutput("1000")
	tty.waitForOutput("1100")
	tty.sendKeys("\r")
	assertDetachReason(t, result, Exited)
	tty.waitForOutput("24 80")
	f.waitForScreenText("1100\n\n24 80")
	tty.assertRestored()

	late, result := f.attach(f.connect())
	assertDetachReason(t, result, Exited)
	late.waitForOutput("24 80")
}

func TestNewClientReplacesTheAttachedClient(t *testing.T) {
	t.Parallel()
	f := startBackground(t, Options{}, buildHelperArgv("quote", agentModes, "\r"))
	first, result := f.attach(f.connect())
	first.waitForOutput("ready")
	conn := f.connect()
	second, secondResult := f.attach(conn)
	assertDetachReason(t, result, Replaced)
	first.assertRestored()
	second.waitForOutput("ready")
	must(0, conn.Close())
	assertDetachReason(t, secondResult, "lost the connection")
	second.assertRestored()
}

func TestAStalledClientIsSkippedAndThenRepainted(t *testing.T) {
	t.Parallel()
	// The output is a title, which is cheap to emulate.
	f := startBackground(t, Options{}, buildShellArgv(`read line; printf '\033]0;'; head -c 3000000 /dev/zero; printf '\007finished'; read line`))
	conn := f.connect()
	defer conn.Close()
	encoder, decoder := gob.NewEncoder(conn), gob.NewDecoder(conn)
	must(0, errors.Join(encoder.Encode(message{Size: &Size{1 << 40, -1}}), encoder.Encode(message{Data: []byte("\r")})))
	f.waitForScreenText("finished")
	for {
		var m message
		must(0, decoder.Decode(&m))
		if strings.Contains(string(m.Data), "finished") {
			if !m.Repaint {
				t.Error("the client was sent the backlog")
			}
			return
		}
	}
}

func TestDetachWorksWhileTheProgramIsNotReading(t *testing.T) {
	t.Parallel()
	f := startBackground(t, Options{}, buildShellArgv(`stty raw -echo; printf ready; sleep 1001`))
	tty, result := f.attach(f.connect())
	tty.waitForOutput("ready")
	tty.sendKeys(strings.Repeat("x", 200_000) + "\x1c")
	assertDetachReason(t, result, Detached)
}

func TestAttachAndServeRejectInvalidPeers(t *testing.T) {
	t.Parallel()
	f := startBackground(t, Options{}, buildShellArgv("cat"))
	if _, err := Attach(t.Context(), f.connect(), Terminal{}); !usererr.Is(err, usererr.Usage) {
		t.Errorf("without a terminal: %v", err)
	}
	client, server := net.Pipe()
	go func() { _, _ = client.Write([]byte("\x02no")) }()
	if err := f.Serve(server); err == nil {
		t.Error("Serve accepted an invalid first message")
	}
}

func TestPasteEscapesControlCharacters(t *testing.T) {
	t.Parallel()
	for prelude, expected := range map[string]string{
		"\x1b[?2004h": `received "\x1b[200~a\nb\t␛[201~␃�\x1b[201~\r"`,
		"":            `received "a b ␛[201~␃�\r"`,
	} {
		f := startBackground(t, Options{OnLine: func(Line) error { return errors.New("not for pastes") }}, buildHelperArgv("quote", prelude, "\r"))
		f.waitForScreenText("ready")
		must(0, f.Paste(t.Context(), "a\r\nb\t\x1b[201~\x03\u009b"))
		f.waitForScreenText(expected)
	}
}

func TestPasteHandlesLongLinesTimeoutAndExit(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 1<<20)
	if err := startBackground(t, Options{}, buildShellArgv("cat")).Paste(t.Context(), long); !usererr.Is(err, usererr.OverLimit) {
		t.Errorf("over the canonical line limit: %v", err)
	}
	f := startBackground(t, Options{}, buildShellArgv(`stty raw -echo; printf ready; sleep 1001`))
	f.waitForScreenText("ready")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := f.Paste(ctx, long); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("to a program that does not read: %v", err)
	}
	f = startBackground(t, Options{}, buildShellArgv(`stty raw -echo; printf ready; dd bs=1 count=1`))
	f.waitForScreenText("ready")
	if err := f.Paste(t.Context(), "unread"); err != nil && !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("to a program that exits part of the way through: %v", err)
	}
}
