package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"hop/internal/proc"
	"hop/ledger"
	"hop/test/hoptest"
)

// runDevServer runs when the test binary is started with the argument "serve". It listens on
// the port $SERVE and writes its pid to pidFile.
func runDevServer(pidFile string) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Getenv("SERVE"))
	if err != nil || os.WriteFile(pidFile, fmt.Append(nil, os.Getpid()), 0o600) != nil {
		os.Exit(1)
	}
	defer listener.Close()
	time.Sleep(10 * time.Minute)
}

func init() {
	if len(os.Args) == 3 && os.Args[1] == "serve" {
		runDevServer(os.Args[2])
		os.Exit(0)
	}
}

func findTestBinary(t *testing.T) string {
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// waitForProcess waits until pidFile contains a pid, and returns that process.
func waitForProcess(f *hoptest.Fixture, pidFile string) (id proc.ID) {
	f.MustWaitUntil(pidFile, func() bool {
		text, _ := os.ReadFile(pidFile)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err == nil {
			id, err = proc.Identify(pid)
		}
		return err == nil
	})
	return id
}

// Not parallel: each fixture has separate port leases, and this test binds its ports.
func TestTenAgentsGetDistinctDirectoriesAndPortsAndLeaveNoProcesses(t *testing.T) {
	f := hoptest.New(t, nil)
	script := `echo $0 > edit.txt; echo $PWD $TMPDIR $HOP_CACHE $PORT > $TMPDIR/resources
		(sh -c 'echo $$ > $TMPDIR/detached; trap "" HUP; exec sleep 600' &)
		mv $TMPDIR/resources $HOME/resources$0; SERVE=$PORT $1 serve $TMPDIR/server`
	attempts := make([]hoptest.JSONOutput, 10)
	var commands sync.WaitGroup
	for i := range attempts {
		commands.Go(func() {
			attempts[i] = hoptest.RunJSON[hoptest.JSONOutput](f, "run", "--", "sh", "-c", script, fmt.Sprint(i), findTestBinary(t))
		})
	}
	commands.Wait()
	distinctResources := map[string]bool{}
	var processes []proc.ID
	for i, attempt := range attempts {
		file := filepath.Join(f.Home, fmt.Sprint("resources", i))
		f.MustWaitUntil(file, fileExists(file))
		text, _ := os.ReadFile(file)
		resources := strings.Fields(string(text))
		for _, resource := range resources {
			distinctResources[resource] = true
		}
		server := waitForProcess(f, filepath.Join(resources[1], "server"))
		processes = append(processes, server, waitForProcess(f, filepath.Join(resources[1], "detached")))
		f.MustWaitUntil("the port to be recorded as an effect", func() bool {
			ports := hoptest.RunJSON[struct{ Ports []struct{ Port, PID int } }](f, "effects", attempt.Attempt).Ports
			return len(ports) == 1 && fmt.Sprint(ports[0].Port) == resources[3] && ports[0].PID == server.PID
		})
	}
	if len(distinctResources) != 4*len(attempts) {
		t.Errorf("workspaces, temporary directories, caches and ports are not all distinct: %v", distinctResources)
	}
	for _, attempt := range attempts {
		commands.Go(func() { f.RunHop("cancel", attempt.Attempt) })
	}
	commands.Wait()
	for _, process := range processes {
		if process.IsAlive() {
			t.Errorf("process %d is still running", process.PID)
			_ = process.Signal(syscall.SIGKILL)
		}
	}
	l := f.OpenProject().Ledger
	for i, attempt := range attempts {
		head, err := l.ResolveState(ledger.Ref{Attempt: ledger.AttemptID(attempt.Attempt)})
		if err != nil || head.Kind != ledger.Cancelled || f.RunGit("show", string(head.Roots.Tree)+":edit.txt") != fmt.Sprint(i) {
			t.Errorf("attempt %d ended in %+v (%v)", i, head, err)
		}
	}
}

func TestCheckThatUsesAnOutOfRangePortLaterRunsExclusively(t *testing.T) {
	t.Parallel()
	var port int
	for port = 9000; ; port++ { // below both Hop's ranges and the kernel's
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			listener.Close()
			break
		}
	}
	// The server runs long enough to be sampled, while barrierScript keeps another check running.
	f, logDirectory := newQueueFixture(t, fmt.Sprintf("SERVE=%d %s serve $LOGS/server & until test -e $LOGS/server; do sleep 0.02; done; rm $LOGS/server; sleep 2", port, findTestBinary(t)))
	attempt := f.BeginAttempt("Work", map[string]string{"a.txt": ""})
	var commands sync.WaitGroup
	commands.Go(func() { f.RunHop("check", attempt.Attempt, "--", barrierScript) })
	f.MustWaitUntil("the other check", fileExists(filepath.Join(logDirectory, "saw a.txt")))
	commands.Go(func() { f.RunHop("land", attempt.Attempt) })
	l := f.OpenProject().Ledger
	listRuns := func() []ledger.Evidence {
		runs, _ := l.ListAttemptEvidence(ledger.AttemptID(attempt.Attempt))
		return runs
	}
	f.MustWaitUntil("the first run", func() bool { return len(listRuns()) == 1 })
	touchFile(t, filepath.Join(logDirectory, "go"))
	commands.Wait()
	if actual := listRuns(); len(actual) != 3 || !actual[0].RanConcurrently || len(actual[0].OutOfRangePorts) != 1 || actual[2].Name != "test" || actual[2].RanConcurrently {
		t.Errorf("the runs were %+v", actual)
	}
}

func TestPromptIsBlockedIfItCannotBeRecorded(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, nil)
	cmd := f.Command("exec", "sh", "-c", `send-hook-event start; touch $HOME/started; until test -e $HOME/go; do sleep 0.02; done
		send-hook-event prompt 'Never delivered' > $HOME/reply; send-hook-event after ls > $HOME/tool`)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	f.MustWaitUntil("the agent", fileExists(filepath.Join(f.Home, "started")))
	// Another process holds the ledger's write lock for as long as the prompt waits.
	_ = f.OpenProject().Ledger.Write(t.Context(), func(*ledger.Tx) error {
		touchFile(t, filepath.Join(f.Home, "go"))
		f.MustWaitUntil("the reply", fileExists(filepath.Join(f.Home, "tool")))
		return exec.ErrNotFound
	})
	_ = cmd.Wait()
	reply, _ := os.ReadFile(filepath.Join(f.Home, "reply"))
	if !strings.Contains(string(reply), `"block"`) || !strings.Contains(string(reply), "locked") || strings.Contains(string(reply), "Never delivered") {
		t.Errorf("the reply was %s", reply)
	}
}
