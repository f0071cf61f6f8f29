package proc

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	Main()
	if len(os.Args) > 2 && os.Args[1] == "helper" {
		runHelperProgram(os.Args[2], os.Args[3:])
		syscall.Exit(0)
	}
	// Under nohup, the programs under test must not inherit ignored signals.
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	os.Exit(m.Run())
}

// runHelperProgram implements the test programs that a shell script cannot.
func runHelperProgram(role string, args []string) {
	switch role {
	case "detach": // start args in a new session and leave it an orphan
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stdout, cmd.SysProcAttr = os.Stdout, &syscall.SysProcAttr{Setsid: true}
		must(0, cmd.Start())
	case "listen":
		listener := must(net.Listen("tcp", args[0]))
		fmt.Println(listener.Addr().(*net.TCPAddr).Port)
		_, _ = listener.Accept()
	case "ignore-sigterm":
		signal.Ignore(syscall.SIGTERM, syscall.SIGHUP)
		must(0, os.WriteFile("ignore-sigterm", nil, 0o600))
		time.Sleep(time.Hour)
	case "idle":
		time.Sleep(time.Hour)
	case "rename":
		must(0, os.Rename(args[0], args[1]))
	case "start": // start a script and print its Record
		tree := must(Start(Spec{Argv: []string{"sh", "-c", args[0]}, Env: os.Environ(), noSubreaper: args[1] == "true"}))
		must(0, json.NewEncoder(os.Stdout).Encode(tree.Record()))
		time.Sleep(time.Hour)
	case "terminate":
		var record Record
		must(0, json.NewDecoder(os.Stdin).Decode(&record))
		must(FindTree(record).Terminate(context.Background(), 0))
		must(0, os.WriteFile("terminated", nil, 0o600))
	case "run":
		must(Run(context.Background(), Spec{Argv: []string{"sh", "-c", args[0]}, Env: os.Environ()}, os.Stdout))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newScriptSpec describes a shell script in a temporary directory. $HELPER is the test binary.
func newScriptSpec(t testing.TB, text string) Spec {
	dir := t.TempDir()
	return Spec{
		Argv: []string{"sh", "-c", text}, Dir: dir,
		Env: []string{"PATH=/usr/bin:/bin", "HOME=" + dir, "HELPER=" + must(os.Executable())},
	}
}

func startTree(t testing.TB, spec Spec) *Tree {
	t.Helper()
	tree, err := Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	terminateAtCleanup(t, tree)
	return tree
}

func terminateAtCleanup(t testing.TB, tree *Tree) {
	t.Cleanup(func() {
		excluded, _ := tree.Terminate(context.Background(), 0)
		killAll(excluded)
	})
}

func killAll(processes []Process) {
	for _, p := range processes {
		_ = p.Signal(syscall.SIGKILL)
	}
}

// runInBothModes runs test with and without a subreaper.
func runInBothModes(t *testing.T, test func(t *testing.T, noSubreaper bool)) {
	t.Parallel()
	for name, noSubreaper := range map[string]bool{"subreaper": false, "inferred": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, noSubreaper)
		})
	}
}

func waitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", description)
		}
	}
}

func waitForFile(t testing.TB, dir, name string) {
	t.Helper()
	waitUntil(t, name, func() bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	})
}

// waitForCommands samples tree until each suffix matches the end of a command line.
func waitForCommands(t testing.TB, tree *Tree, suffixes ...string) (members []Process) {
	t.Helper()
	waitUntil(t, fmt.Sprint(suffixes), func() bool {
		all := must(tree.Sample())
		members = nil
		for _, suffix := range suffixes {
			if i := slices.IndexFunc(all, func(p Process) bool { return hasCommandSuffix(p, suffix) }); i >= 0 {
				members = append(members, all[i])
			}
		}
		return len(members) == len(suffixes)
	})
	return members
}

func hasCommandSuffix(p Process, suffix string) bool {
	return p.Argv[0] != "sh" && !slices.Contains(p.Argv, "detach") && strings.HasSuffix(strings.Join(p.Argv, " "), suffix)
}

func assertExited(t testing.TB, processes ...Process) {
	t.Helper()
	for _, p := range processes {
		if p.IsAlive() {
			t.Errorf("%q is still running", p.Argv)
			_ = p.Signal(syscall.SIGKILL)
		}
	}
}
