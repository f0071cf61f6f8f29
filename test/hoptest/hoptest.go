// Package hoptest runs the built binaries as a user would, in a temporary repository and
// home directory.
package hoptest

import (
	"context"
	_ "embed"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"hop/internal/proc"
	"hop/internal/project"
	"hop/ledger"
	"hop/test/gittest"
)

// BinDir is the directory that contains hop, hop-hook, git and send-hook-event.
var BinDir string

//go:embed send-hook-event.sh
var sendHookEventScript []byte

// binDirVariable passes BinDir to a test binary that re-executes itself.
const binDirVariable = "HOP_TEST_BIN"

// Main builds the binaries, runs the tests and exits. Call it from TestMain.
func Main(run func() int) {
	proc.Main()
	if BinDir = os.Getenv(binDirVariable); BinDir != "" {
		os.Exit(run())
	}
	err := buildBinaries()
	exitCode := 1
	if err == nil {
		exitCode = run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	os.RemoveAll(BinDir)
	os.Exit(exitCode)
}

func buildBinaries() (err error) {
	if BinDir, err = os.MkdirTemp("", "hop-bin-"); err != nil {
		return err
	}
	args := append([]string{"build", "-buildvcs=false", "-o", BinDir}, buildFlags...)
	if output, err := exec.Command("go", append(args, "hop/cmd/hop", "hop/cmd/hop-hook")...).CombinedOutput(); err != nil {
		return fmt.Errorf("build the binaries: %w\n%s", err, output)
	}
	git, err := exec.LookPath("git")
	return errors.Join(err, os.Symlink(git, filepath.Join(BinDir, "git")), os.WriteFile(filepath.Join(BinDir, "send-hook-event"), sendHookEventScript, 0o755), os.Setenv(binDirVariable, BinDir))
}

// NewEnv returns the complete environment of a test's user. Its PATH contains no agent.
func NewEnv(home string) []string {
	return []string{
		"HOME=" + home, "PATH=" + BinDir + ":/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1", "LC_ALL=C", "TERM=xterm-256color",
		"GORACE=atexit_sleep_ms=0 halt_on_error=1",
	}
}

// Fixture is a repository in which to run Hop.
type Fixture struct {
	*gittest.Repo
	t testing.TB
}

// New creates a repository whose first commit contains files, and approves its hop.toml, if
// any. The test's cleanup kills every process that Hop starts in it.
func New(t testing.TB, files map[string]string) *Fixture {
	t.Helper()
	f := &Fixture{Repo: gittest.New(t, files), t: t}
	f.Env = NewEnv(f.Home)
	t.Cleanup(func() { CleanUpProject(f.Dir, f.Env) })
	if _, ok := files["hop.toml"]; ok {
		f.RunHop("trust")
	}
	return f
}

// Command returns a command that runs hop with args in the checkout.
func (f *Fixture) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(BinDir, "hop"), args...)
	cmd.Dir, cmd.Env = f.Dir, f.Env
	return cmd
}

// CommandResult is the output and exit code of a command.
type CommandResult struct {
	Stdout, Stderr string
	ExitCode       int
}

// RunCommand runs cmd and returns its result. A non-zero exit code does not fail the test.
func (f *Fixture) RunCommand(cmd *exec.Cmd) CommandResult {
	f.t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		f.t.Errorf("%s: %v", cmd, err)
	}
	return CommandResult{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

// RunHop runs hop, which must succeed, and returns its output.
func (f *Fixture) RunHop(args ...string) string {
	f.t.Helper()
	result := f.RunCommand(f.Command(args...))
	if result.ExitCode != 0 {
		f.t.Fatalf("hop %s: exit code %d\n%s%s", strings.Join(args, " "), result.ExitCode, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// JSONOutput has the fields that the JSON output of most commands shares.
type JSONOutput struct{ State, Tree, Task, Attempt, Workspace, Status string }

// RunJSON runs hop with --json, which must succeed, and decodes its output into a T.
func RunJSON[T any](f *Fixture, args ...string) (value T) {
	f.t.Helper()
	output := f.RunHop(append([]string{"--json"}, args...)...)
	if err := json.Unmarshal([]byte(output), &value, json.MatchCaseInsensitiveNames(true)); err != nil {
		f.t.Fatalf("hop %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return value
}

// BeginAttempt opens an attempt and writes files in its workspace.
func (f *Fixture) BeginAttempt(prompt string, files map[string]string) JSONOutput {
	f.t.Helper()
	attempt := RunJSON[JSONOutput](f, "begin", prompt)
	for path, content := range files {
		f.WithWorktree(f.AtWorktree(attempt.Workspace, "")).WriteFile(path, content)
	}
	return attempt
}

// OpenProject opens the project, so that a test can query its ledger.
func (f *Fixture) OpenProject() *project.Project {
	f.t.Helper()
	p, err := project.Open(context.Background(), f.Dir, f.Env)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { p.Close() })
	return p
}

// WaitTimeout limits a wait for a condition. It is long to allow for a loaded machine.
const WaitTimeout = 90 * time.Second

// WaitUntil polls condition, and reports whether it became true within WaitTimeout.
func WaitUntil(condition func() bool) bool {
	for deadline := time.Now().Add(WaitTimeout); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if condition() {
			return true
		}
	}
	return false
}

// MustWaitUntil fails the test unless condition becomes true within WaitTimeout.
func (f *Fixture) MustWaitUntil(description string, condition func() bool) {
	f.t.Helper()
	if !WaitUntil(condition) {
		f.t.Fatalf("timed out after %s waiting for %s", WaitTimeout, description)
	}
}

// CleanUpProject kills the supervisors and agents of the project in dir, and deletes its
// sandboxes' temp dirs, which are outside the test's directory.
func CleanUpProject(dir string, env []string) {
	ctx := context.Background()
	p, err := project.Open(ctx, dir, env)
	if err != nil {
		return
	}
	defer p.Close()
	sessions, _ := p.Ledger.ListRecentSessions(1000)
	for _, session := range sessions {
		for _, excluded := range session.ExcludedProcesses {
			_ = excluded.Signal(syscall.SIGKILL)
		}
		if supervisor := session.Supervisor; supervisor != nil {
			_ = supervisor.Process.Signal(syscall.SIGKILL)
			WaitUntil(func() bool { return !supervisor.Process.IsAlive() })
			if supervisor.Tree != nil {
				_, _ = proc.FindTree(*supervisor.Tree).Terminate(ctx, 0)
			}
		}
	}
	// A supervisor that has recorded its exit may still be reclaiming its workspace.
	events, _ := p.Ledger.ListEventsAfter[ledger.Session](ledger.SessionSupervised, 0)
	for _, event := range events {
		if supervisor := event.Data.Supervisor; supervisor != nil && supervisor.Background {
			WaitUntil(func() bool { return !supervisor.Process.IsAlive() })
		}
	}
	approvedPolicy, err := p.LoadApprovedPolicy()
	if err != nil {
		return
	}
	slots, _ := p.Pool(approvedPolicy).ListSlots()
	for _, slot := range slots {
		if sandbox, err := p.Pool(approvedPolicy).Open(slot.Name); err == nil && sandbox.TempDir != "" {
			os.RemoveAll(sandbox.TempDir)
		}
	}
}
