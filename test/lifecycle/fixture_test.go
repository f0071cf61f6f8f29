// Package lifecycle tests, through the binaries, what happens when events overlap:
// a cancel during a landing, a hook that gives up, a kill during a move.
package lifecycle

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"hop/internal/proc"
	"hop/test/hoptest"
)

func TestMain(m *testing.M) { hoptest.Main(m.Run) }

// shellPrelude lets scripts synchronise through files in $FLAGS.
const shellPrelude = `#!/bin/sh
wait_for() { until test -e "$FLAGS/$1"; do sleep 0.02; done; }
write_flag() { echo "$2" >"$FLAGS/.$1" && mv "$FLAGS/.$1" "$FLAGS/$1"; }
`

// blockingCheck is a policy whose check runs until the flag "pass" exists.
const blockingCheck = "[[check]]\nname = \"slow\"\nrun = 'touch $FLAGS/checking; until test -e $FLAGS/pass; do sleep 0.02; done'\n"

type fixture struct {
	*hoptest.Fixture
	t     *testing.T
	flags string // a directory that checks may write to, and that is on the PATH
}

func newFixture(t *testing.T, files map[string]string) *fixture {
	t.Parallel()
	f := &fixture{Fixture: hoptest.New(t, files), t: t}
	f.flags = filepath.Join(f.Home, ".cache")
	f.requireNoError(os.MkdirAll(f.flags, 0o700))
	f.Env = append(f.Env, "FLAGS="+f.flags, "PATH="+f.flags+":"+hoptest.BinDir+":/usr/bin:/bin")
	return f
}

func (f *fixture) requireNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// writeProgram puts a shell script on the PATH, and returns its name.
func (f *fixture) writeProgram(name, script string) string {
	f.t.Helper()
	// A child writes it, since a descriptor that a parallel test's fork inherits makes it busy.
	cmd := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, filepath.Join(f.flags, name))
	if !strings.HasPrefix(script, "#!") {
		script = shellPrelude + script
	}
	cmd.Stdin = strings.NewReader(script)
	f.requireNoError(cmd.Run())
	return name
}

func (f *fixture) setFlag(name string) {
	f.t.Helper()
	f.requireNoError(os.WriteFile(filepath.Join(f.flags, name), nil, 0o600))
}

// waitForFlag returns the content of a flag, once it exists.
func (f *fixture) waitForFlag(name string) string {
	f.t.Helper()
	var content []byte
	f.MustWaitUntil("the flag "+name, func() bool {
		var err error
		content, err = os.ReadFile(filepath.Join(f.flags, name))
		return err == nil
	})
	return strings.TrimSpace(string(content))
}

// waitForExit returns when the process whose pid is in the flag has exited.
func (f *fixture) waitForExit(flag string) {
	f.t.Helper()
	pid, err := strconv.Atoi(f.waitForFlag(flag))
	f.requireNoError(err)
	process, _ := proc.Identify(pid) // the zero ID if it has exited already
	f.MustWaitUntil("the exit of "+flag, func() bool { return !process.IsAlive() })
}

// runAgent starts script in the background, and returns its attempt.
func (f *fixture) runAgent(script string) string {
	f.t.Helper()
	return hoptest.RunJSON[hoptest.JSONOutput](f.Fixture, "run", "--prompt", "Work", "--", f.writeProgram("agent", script)).Attempt
}

func (f *fixture) loadStatus(attempt string) string {
	f.t.Helper()
	type task struct{ Attempts []struct{ ID, Status string } }
	for _, shown := range hoptest.RunJSON[task](f.Fixture, "show", attempt).Attempts {
		if shown.ID == attempt {
			return shown.Status
		}
	}
	return ""
}

func (f *fixture) expectExit(code int, args ...string) hoptest.CommandResult {
	f.t.Helper()
	result := f.RunCommand(f.Command(args...))
	if result.ExitCode != code {
		f.t.Fatalf("hop %s: expected exit code %d: %+v", args, code, result)
	}
	return result
}

func (f *fixture) expectCommitCount(expected int) {
	f.t.Helper()
	if actual := f.RunGit("rev-list", "--count", "main"); actual != fmt.Sprint(expected) {
		f.t.Errorf("main has %s commits, expected %d", actual, expected)
	}
}

// newInstalledHook returns the command that an installed hook runs for one event.
func (f *fixture) newInstalledHook(harness, conversation, event, fields string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(hoptest.BinDir, "hop-hook"), harness, "--installed=project")
	cmd.Dir, cmd.Env = f.Dir, f.Env
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"session_id":%q,"cwd":%q,"hook_event_name":%q,%s}`, conversation, f.Dir, event, fields))
	return cmd
}
