package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"hop/ledger"
	"hop/test/hoptest"
)

// shellTerminal is a terminal that runs an interactive shell with job control.
type shellTerminal struct {
	t   *testing.T
	tty *os.File

	mu     sync.Mutex
	unread string
}

func openShell(t *testing.T, f *hoptest.Fixture) *shellTerminal {
	cmd := exec.Command("sh", "-i")
	cmd.Dir, cmd.Env = f.Dir, append([]string{"PS1=ready$ "}, f.Env...)
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100})
	if err != nil {
		t.Fatal(err)
	}
	s := &shellTerminal{t: t, tty: tty}
	go func() { _, _ = io.Copy(s, tty) }()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		tty.Close()
	})
	s.expectOutput("ready$ ")
	return s
}

func (s *shellTerminal) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread += string(p)
	return len(p), nil
}

// expectOutput waits for each text in turn, and consumes the output up to it.
func (s *shellTerminal) expectOutput(texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		var seen string
		if !hoptest.WaitUntil(func() bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			_, rest, found := strings.Cut(s.unread, text)
			if seen = s.unread; found {
				s.unread = rest
			}
			return found
		}) {
			s.t.Fatalf("expected %q in %q", text, seen)
		}
	}
}

// sendKeys types keys, then waits for texts.
func (s *shellTerminal) sendKeys(keys string, texts ...string) {
	s.t.Helper()
	if _, err := s.tty.WriteString(keys); err != nil {
		s.t.Fatal(err)
	}
	s.expectOutput(texts...)
}

const reportSizeScript = `printf '%s\n' "up on $(stty size)"; while read line; do echo "read $line on $(stty size)"; done; touch done.txt`

func TestWrappedProgramSuspendsResizesAndLands(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, map[string]string{"report": reportSizeScript})
	s := openShell(t, f)
	s.sendKeys("before=$(stty -g); hop exec sh report\n", "up on 30 100")
	s.sendKeys("\x1a", "Stopped", "ready$ ")
	s.sendKeys("test $before = $(stty -g) && echo re''stored\n", "restored", "ready$ ")
	if err := pty.Setsize(s.tty, &pty.Winsize{Rows: 20, Cols: 70}); err != nil {
		t.Fatal(err)
	}
	s.sendKeys("fg\n", "hop exec sh report")
	s.sendKeys("again\n", "read again on 20 70")
	s.sendKeys("\x04", "hop: landed", "ready$ ")
	f.ReadFile("done.txt")
}

func TestOneShotRunShowsLiveOutputOfCheckWithoutTerminal(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, map[string]string{
		"hop.toml": "[[check]]\nname = 'test'\nrun = 'sh check'\n",
		"check":    `cat; (: </dev/tty) 2>/dev/null || echo "no terminal, CI=$CI"; until test -e "$HOME/continue"; do sleep 0.02; done`,
	})
	s := openShell(t, f)
	s.sendKeys("hop exec touch new\n", "no terminal, CI=true")
	if err := os.WriteFile(filepath.Join(f.Home, "continue"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s.expectOutput("test passed")
}

func TestTerminalIsRestoredWhenTheAgentIsKilled(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, map[string]string{"crash": `stty raw -echo; printf '\033[?1049h\033[?1000h\033[?25l'; kill -9 $$`})
	s := openShell(t, f)
	s.sendKeys("before=$(stty -g); hop exec sh crash; echo status $?\n", "\x1b[?25l", "\x1b[?1049l", "status 137", "ready$ ")
	s.sendKeys("test $before = $(stty -g) && echo re''stored\n", "restored")
}

func TestClosingTheTerminalStopsTheAgentAndKeepsItsWork(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, nil)
	cmd := f.Command("exec", "sh", "-c", `touch work.txt; trap "" HUP; sleep 600 & echo $! > $HOME/child; wait`)
	tty, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	child := waitForProcess(f, filepath.Join(f.Home, "child"))
	tty.Close()
	_ = cmd.Wait()
	l := f.OpenProject().Ledger
	sessions, _ := l.ListRecentSessions(1)
	attempt, _ := l.LoadCurrentAttempt(sessions[0].ID)
	head, _ := l.LoadState(attempt.Head)
	if child.IsAlive() || attempt.Status != ledger.StatusCancelled || f.RunGit("ls-tree", "--name-only", string(head.Roots.Tree)) != "work.txt" {
		t.Errorf("child alive: %v; attempt: %+v", child.IsAlive(), attempt)
	}
}

func TestAttachShowsTheLiveScreenAndDetaches(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, map[string]string{"report": reportSizeScript})
	attempt := hoptest.RunJSON[hoptest.JSONOutput](f, "run", "--", "sh", "report").Attempt
	s := openShell(t, f)
	s.sendKeys("hop attach "+attempt+"\n", "up on ")
	s.sendKeys("hello\r", "read hello on 30 100")
	s.sendKeys("\x1c", "detached", "ready$ ")
	s.sendKeys("hop attach "+attempt+"\n", "read hello")
	s.sendKeys("\x04", "the agent has exited")
	f.RunHop("wait", attempt)
	f.ReadFile("done.txt")
}

func TestFirstLaunchOffersChecksAndChangedPolicyAsksForApproval(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, map[string]string{"go.mod": "module example\n"})
	s := openShell(t, f)
	s.sendKeys("hop exec true\n", "go test", "[Y/n]")
	s.sendKeys("\n", "no changes", "ready$ ")
	f.WriteFile("hop.toml", f.ReadFile("hop.toml")+"\n[[check]]\nname = \"more\"\nrun = \"make lint\"\n")
	s.sendKeys("hop exec true; echo status $?\n", "make lint", "[y/N]")
	s.sendKeys("\n", "status 6", "ready$ ")
	s.sendKeys("hop exec true; echo status $?\n", "[y/N]")
	s.sendKeys("y\n", "status 0")
}
