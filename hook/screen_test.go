package hook_test

import (
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"charm.land/cvt"
	"github.com/creack/pty"

	"hop/hook"
	"hop/test/clients"
	"hop/test/model"
)

// clientScreen is the terminal of a running client.
type clientScreen struct {
	fixture  *clientFixture
	keyboard io.Writer
	mu       sync.Mutex
	emulator *cvt.Emulator
}

// startInTerminal runs the client interactively until the test ends.
func (f *clientFixture) startInTerminal(socket, prompt string) *clientScreen {
	f.Helper()
	launch := f.newLaunch(socket, prompt)
	launch.Args = append(launch.Args[:1], f.client.InteractiveArgs...)
	prepared, err := f.harness.Prepare(launch)
	must(f, err)
	cmd := exec.Command(prepared.Args[0], prepared.Args[1:]...)
	cmd.Dir, cmd.Env = launch.Dir, prepared.Env
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
	must(f, err)
	screen := &clientScreen{fixture: f, keyboard: terminal, emulator: cvt.NewEmulator(120, 40)}
	var replyGroup, outputGroup sync.WaitGroup
	replyGroup.Go(func() { // clients wait for replies to their terminal queries
		_, _ = io.Copy(terminal, screen.emulator)
		_, _ = io.Copy(io.Discard, screen.emulator)
	})
	outputGroup.Go(func() { _, _ = io.Copy(screen, terminal) })
	f.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = terminal.Close()
		outputGroup.Wait()
		_ = screen.emulator.InputPipe().(io.Closer).Close()
		replyGroup.Wait()
		_ = cmd.Wait()
	})
	return screen
}

func (s *clientScreen) Write(output []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.emulator.Write(output)
}

func (s *clientScreen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.emulator.String()
}

// waitForText waits until the screen contains one of texts.
func (s *clientScreen) waitForText(texts ...string) {
	s.fixture.Helper()
	if !waitUntil(func() bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(s.String(), text) })
	}) {
		s.fixture.Fatalf("none of %q appeared:\n%s", texts, s)
	}
}

// waitUntil polls condition, and reports whether it became true before the timeout.
func waitUntil(condition func() bool) bool {
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if condition() {
			return true
		}
	}
	return false
}

func TestRealScreenHandlesPromptContinueAndNotice(t *testing.T) {
	forEachClient(t, func(f *clientFixture) {
		var hasContinued atomic.Bool
		s := startSupervisor(f.T, func(e hook.Event) hook.Reply {
			switch {
			case e.Kind != hook.Stop:
				return hook.Reply{}
			case !hasContinued.Swap(true):
				return hook.Reply{Continue: "a check failed"}
			default:
				return hook.Reply{Notice: "hop: landed"}
			}
		})
		f.model.AddSteps("a check failed", model.WriteFile("fix.txt", "fixed\n"), model.EndTurn("Fixed"))
		f.client.ApproveHooks(f.root, f.hookProgram)
		last := "Fixed"
		if f.harness.ShowsNotice {
			last = "hop: landed"
		}
		f.startInTerminal(s.socket, "-a job").waitForText(last)
		f.assertFilesExist(f.workspace, "fix.txt")
		if prompts := s.listPrompts(); prompts[0] != "user: -a job" || (len(prompts) == 2) != f.reportsContinueAsPrompt() {
			f.Errorf("prompts are %q", prompts)
		}
	})
}

func TestRealScreenStillAsksForTrust(t *testing.T) {
	forEachClient(t, func(f *clientFixture) {
		if f.harness.Name == "opencode" {
			f.Skip("it has no such question")
		}
		f.client = clients.New(f.T, f.harness.Name, f.model)
		f.startInTerminal(startSupervisor(f.T, replyEmpty).socket, "").waitForText(f.harness.DialogTexts...)
	})
}
