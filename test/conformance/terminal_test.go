package conformance

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"charm.land/cvt"
	"github.com/creack/pty"

	"hop/test/hoptest"
)

// terminal is an emulated terminal on which a command runs.
type terminal struct {
	f      *fixture
	cmd    *exec.Cmd
	master *os.File
	exited chan struct{}

	mu     sync.Mutex
	screen *cvt.Emulator
}

func (f *fixture) startOnTerminal(cmd *exec.Cmd) *terminal {
	f.Helper()
	const rows, cols = 50, 160
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: rows, Cols: cols})
	if err != nil {
		f.Fatal(err)
	}
	term := &terminal{f: f, cmd: cmd, master: master, exited: make(chan struct{}), screen: cvt.NewEmulator(cols, rows)}
	go func() {
		_ = cmd.Wait()
		close(term.exited)
	}()
	go func() { // clients block until their terminal queries are answered
		_, _ = io.Copy(master, term.screen)
		_, _ = io.Copy(io.Discard, term.screen)
	}()
	go func() {
		_, _ = io.Copy(term, master)
		_ = term.screen.InputPipe().(io.Closer).Close()
	}()
	f.Cleanup(func() {
		if f.Failed() {
			f.Logf("the screen:\n%s\nprompts: %q", strings.TrimSpace(term.String()), f.listPrompts())
		}
		select {
		case <-term.exited:
		default:
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			<-term.exited
		}
		_ = master.Close()
	})
	return term
}

// windowTitlePattern matches the escape sequence that sets a window title. The emulator
// would terminate it at a character such as ✳, and print the remainder.
var windowTitlePattern = regexp.MustCompile("\x1b\\][012];[^\a\x1b]*\a")

func (term *terminal) Write(p []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	_, err := term.screen.Write(windowTitlePattern.ReplaceAll(p, nil))
	return len(p), err
}

func (term *terminal) String() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.String()
}

func (term *terminal) hasText(text string) bool { return strings.Contains(term.String(), text) }

func (term *terminal) waitForText(text string) {
	term.f.Helper()
	term.f.MustWaitUntil(text+" on the screen", func() bool { return term.hasText(text) })
}

const (
	enterKey  = "\r"
	escapeKey = "\x1b"
	detachKey = "\x1c"
)

func (term *terminal) pressKeys(keys string) {
	_, err := term.master.WriteString(keys)
	term.f.assertNoError(err)
}

// keystrokeDelay simulates the time between a user's keystrokes. Clients treat an earlier
// Enter as part of a paste, and a dialog ignores it.
const keystrokeDelay = 400 * time.Millisecond

// submitLine types a line and presses Enter.
func (term *terminal) submitLine(line string) {
	term.f.Helper()
	term.pressKeys(line[:1]) // a leading ! or / switches the input mode
	time.Sleep(keystrokeDelay / 4)
	term.pressKeys(line[1:])
	term.waitForText(line[1:])
	time.Sleep(keystrokeDelay)
	term.pressKeys(enterKey)
}

// answerDialog presses keys until dialog closes, because a new dialog may ignore input.
func (term *terminal) answerDialog(dialog, keys string) {
	term.f.Helper()
	term.waitForText(dialog)
	var lastPressTime time.Time
	term.f.MustWaitUntil("the dialog to close", func() bool {
		open := term.hasText(dialog)
		if open && time.Since(lastPressTime) > 5*keystrokeDelay {
			time.Sleep(keystrokeDelay)
			term.pressKeys(keys)
			lastPressTime = time.Now()
		}
		return !open
	})
}

// assertExitsSuccessfully waits for the command to exit, and verifies that its exit code is
// 0.
func (term *terminal) assertExitsSuccessfully() {
	term.f.Helper()
	select {
	case <-term.exited:
		if actual := term.cmd.ProcessState.ExitCode(); actual != 0 {
			term.f.Errorf("the exit code is %d, expected 0", actual)
		}
	case <-time.After(hoptest.WaitTimeout):
		term.f.Fatal("timed out waiting for the command to exit")
	}
}
