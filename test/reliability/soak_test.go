package reliability

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"hop/internal/project"
	"hop/ledger"
	"hop/test/hoptest"
)

var (
	agentCount   = flag.Int("agents", 4, "number of concurrent agents in the soak test")
	soakDuration = flag.Duration("soak", 0, "how long the soak test keeps starting sessions")
)

// serverArgument makes the test binary simulate a development server.
const serverArgument = "serve-on-port"

func runServerIfRequested() {
	if len(os.Args) == 2 && os.Args[1] == serverArgument {
		if listener, err := net.Listen("tcp", "127.0.0.1:"+os.Getenv("PORT")); err == nil {
			_, _ = listener.Accept()
		}
		os.Exit(0)
	}
}

// soakAgentScript runs turns while the shell condition $3 is true. It also starts a server
// and a process that ignores SIGTERM, and stops neither. It logs Hop's replies and its own
// actions to ~/notes/$1.
const soakAgentScript = `
	exec >>~/notes/$1
	("$2" ` + serverArgument + ` &)
	(trap '' TERM; sleep 3600 &)
	send-hook-event start
	turn=0
	while turn=$((turn + 1)); eval "$3"; do
		send-hook-event prompt "Write file $turn"
		send-hook-event before write; mkdir -p work; echo $1-$turn > work/$1-$turn; echo "wrote $1-$turn"; send-hook-event after write
		send-hook-event stop "Summary: Add $1-$turn"
		echo "ended $turn"
	done`

type soakFixture struct {
	*fixture
	project *project.Project
	// inheritedPipe is the write end of a pipe that every descendant inherits, so the read end
	// reaches EOF when all have exited.
	inheritedPipe *os.File

	mu     sync.Mutex
	counts map[string]int
}

func (s *soakFixture) incrementCount(description string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[description]++
}

// runHopAllowingError runs hop, which may fail only with a message that matches
// allowedErrorPattern.
func (s *soakFixture) runHopAllowingError(allowedErrorPattern string, args ...string) hoptest.CommandResult {
	cmd := s.Command(args...)
	cmd.ExtraFiles = append(make([]*os.File, 30), s.inheritedPipe) // above the descriptors that Hop assigns
	result := s.RunCommand(cmd)
	if result.ExitCode != 0 && (allowedErrorPattern == "" || !regexp.MustCompile(allowedErrorPattern).MatchString(result.Stderr)) {
		s.t.Errorf("hop %s: %+v", strings.Join(args, " "), result)
	}
	return result
}

func (s *soakFixture) startAgent(name, condition string) (started hoptest.JSONOutput) {
	self, _ := os.Executable()
	output := s.runHopAllowingError("", "run", "--json", "--prompt", "Work as "+name, "--", "sh", "-c", soakAgentScript, "agent", name, self, condition).Stdout
	_ = json.Unmarshal([]byte(output), &started) // runHopAllowingError has reported any failure
	s.incrementCount("sessions")
	return started
}

func (s *soakFixture) readAgentLog(name string) string {
	notes, _ := os.ReadFile(filepath.Join(s.Home, "notes", name)) // the agent may not have started
	return string(notes)
}

func (s *soakFixture) loadSupervisor(attempt string) *ledger.Supervisor {
	found, _ := s.project.Ledger.LoadAttempt(ledger.AttemptID(attempt))
	session, _ := s.project.Ledger.LoadSession(found.Session)
	return session.Supervisor
}

// waitUntil adds the soak's duration to the timeout, because every step queues behind
// others.
func (s *soakFixture) waitUntil(description string, condition func() bool) {
	for deadline := time.Now().Add(*soakDuration + hoptest.WaitTimeout); !condition() && !s.t.Failed(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Errorf("timed out waiting for %s", description)
		}
	}
}

// runSession runs one agent and lands its remaining changes. termination selects how it
// ends: 1 is hop cancel, 2 is hop kill, 3 kills its supervisor, and any other value lets it
// exit.
func (s *soakFixture) runSession(name string, termination int) {
	started := s.startAgent(name, "test $turn -le 2")
	if started.Attempt == "" {
		return
	}
	first, _ := s.project.Ledger.LoadAttempt(ledger.AttemptID(started.Attempt))
	loadCurrentAttemptID := func() string {
		attempt, _ := s.project.Ledger.LoadCurrentAttempt(first.Session)
		return string(attempt.ID)
	}
	s.waitUntil(name+" to write", func() bool { return strings.Contains(s.readAgentLog(name), "wrote") })
	switch supervisor := s.loadSupervisor(started.Attempt); {
	case termination == 1:
		s.runHopAllowingError("ended already", "cancel", loadCurrentAttemptID())
		s.incrementCount("cancels")
	case termination == 2:
		s.runHopAllowingError("ended already", "kill", loadCurrentAttemptID())
		s.incrementCount("kills")
	case termination == 3 && supervisor != nil:
		_ = supervisor.Process.Signal(syscall.SIGKILL) // it may have exited
		s.waitUntil(name+"'s supervisor to exit", func() bool { return !supervisor.Process.IsAlive() })
		s.runHopAllowingError(".", "wait", loadCurrentAttemptID())
		s.incrementCount("supervisors killed")
	}
	s.waitUntil(name+" to end", func() bool { return s.loadSupervisor(started.Attempt) == nil })
	s.runHopAllowingError("no changes", "land", loadCurrentAttemptID())
}

// runLongSession runs one session until done is cancelled. It returns its supervisor's
// number of open descriptors after two turns and at the end.
func (s *soakFixture) runLongSession(done context.Context) (earlyCount, lateCount int) {
	started := s.startAgent("long-session", "test ! -e ~/stop-turns || { echo idle; until test -e ~/exit; do sleep 0.1; done; false; }")
	countDescriptors := func(after string) int {
		s.waitUntil("the long session to log "+after, func() bool { return strings.Contains(s.readAgentLog("long-session"), after) })
		if s.t.Failed() {
			return 0
		}
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.loadSupervisor(started.Attempt).Process.PID)) // empty on macOS
		return len(open)
	}
	earlyCount = countDescriptors("ended 2")
	<-done.Done()
	s.runShell(s.Home, "touch stop-turns")
	lateCount = countDescriptors("idle")
	s.runShell(s.Home, "touch exit")
	s.waitUntil("the long session to end", func() bool { return s.loadSupervisor(started.Attempt) == nil })
	return earlyCount, lateCount
}

// simulateUser commits and runs hop gc until done is cancelled, and returns the committed
// files.
func (s *soakFixture) simulateUser(done context.Context) map[string]string {
	files := map[string]string{}
	for done.Err() == nil || len(files) == 0 {
		name := fmt.Sprint("user-", len(files))
		files[name] = name + "\n"
		s.waitUntil("the user's commit", func() bool { // retried, because a landing locks the index briefly
			cmd := exec.Command("sh", "-ec", "echo $0 > $0; git add $0; git commit -qm $0 $0", name)
			cmd.Dir, cmd.Env = s.Dir, s.Env
			return s.RunCommand(cmd).ExitCode == 0
		})
		s.incrementCount("user commits")
		if len(files)%10 == 1 {
			s.runHopAllowingError("", "gc")
			s.runHopAllowingError("", "doctor")
		}
		select {
		case <-done.Done():
		case <-time.After(2 * time.Second):
		}
	}
	return files
}

func TestManyAgentsLoseNoDataAndLeakNoResources(t *testing.T) {
	t.Parallel()
	s := &soakFixture{fixture: newFixture(t, policyWithCheck+"[processes]\ngrace = \"200ms\"\n"), counts: map[string]int{}}
	s.project = s.OpenProject()
	s.runShell(s.Home, "mkdir notes")
	pipeReader, pipeWriter, err := os.Pipe()
	s.requireNoError(err)
	defer pipeReader.Close()
	s.inheritedPipe = pipeWriter

	done, finish := context.WithCancel(t.Context())
	var workers, others sync.WaitGroup
	var files map[string]string
	var earlyCount, lateCount int
	others.Go(func() { files = s.simulateUser(done) })
	others.Go(func() { earlyCount, lateCount = s.runLongSession(done) })
	deadline := time.Now().Add(*soakDuration)
	for worker := range *agentCount {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(*seed, uint64(worker)))
			s.runSession(fmt.Sprint(worker, "-0"), worker%4)
			for n := 1; time.Now().Before(deadline) && !t.Failed(); n++ {
				s.runSession(fmt.Sprint(worker, "-", n), random.IntN(8))
			}
		})
	}
	workers.Wait()
	finish()
	others.Wait()

	s.requireNoError(pipeWriter.Close())
	s.requireNoError(pipeReader.SetReadDeadline(time.Now().Add(hoptest.WaitTimeout)))
	if _, err := io.Copy(io.Discard, pipeReader); err != nil {
		t.Errorf("a descendant of hop is still running: %v", err)
	}
	if lateCount > earlyCount+16 { // the ledger's connection pool may have grown
		t.Errorf("a supervisor's descriptors grew from %d to %d", earlyCount, lateCount)
	}
	s.assertNothingLostOrLeaked(files)
	t.Logf("%v; %s commits; descriptors %d, then %d", s.counts, s.RunGit("rev-list", "--count", "HEAD"), earlyCount, lateCount)
}

// assertNothingLostOrLeaked verifies that every logged prompt and file exists, and that no
// port lease remains.
func (s *soakFixture) assertNothingLostOrLeaked(files map[string]string) {
	names, err := os.ReadDir(filepath.Join(s.Home, "notes"))
	s.requireNoError(err)
	var notes strings.Builder
	for _, name := range names {
		notes.WriteString(s.readAgentLog(name.Name()))
	}
	for _, match := range regexp.MustCompile(`wrote (\S+)\n`).FindAllStringSubmatch(notes.String(), -1) {
		files["work/"+match[1]] = match[1] + "\n"
	}
	s.counts["prompts"], s.counts["files"] = s.assertPromptsRecorded(notes.String()), len(files)
	s.assertFiles(files)
	s.assertGitStatusUnchanged()
	s.assertInvariants()
	if leases, _ := filepath.Glob(filepath.Join(s.Home, ".local/state/hop/ports/*-*")); len(leases) > 0 {
		s.t.Errorf("ports are still leased: %q", leases)
	}
}
