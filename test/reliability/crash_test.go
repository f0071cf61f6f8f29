package reliability

import (
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"hop/internal/shellquote"
	"hop/test/fault"
	"hop/test/hoptest"
)

var (
	stepsPerScenario = flag.Int("steps", 1, "number of steps of each scenario at which to inject each fault; 0 for every step")
	killCount        = flag.Int("kills", len(scenarios), "number of kills at a random time")
)

// runSampledSteps runs test for a sample of the step numbers from 1 to count, selected by
// the test's name and -seed. To select a step with -run, also pass -steps=0.
func runSampledSteps(t *testing.T, count int, test func(t *testing.T, n int)) {
	indexes := rand.New(rand.NewPCG(*seed, uint64(crc32.ChecksumIEEE([]byte(t.Name()))))).Perm(count)
	if *stepsPerScenario > 0 {
		indexes = indexes[:min(*stepsPerScenario, count)]
	}
	for _, n := range indexes {
		t.Run(fmt.Sprint(n+1), func(t *testing.T) {
			t.Parallel()
			test(t, n+1)
		})
	}
}

// A faultInjector chooses the action for the selected step, where first is true, and for
// every later step.
type faultInjector func(hop *os.Process, operation fault.Operation, first bool) fault.Action

var faultInjectors = map[string]faultInjector{
	// Hop's Git commands and its agent keep running, concurrently with the next command.
	"kill hop": func(hop *os.Process, _ fault.Operation, _ bool) fault.Action {
		_ = hop.Kill() // fails after the first call, because the process has exited
		return fault.Proceed
	},
	"kill all": func(hop *os.Process, _ fault.Operation, _ bool) fault.Action {
		_ = hop.Kill()
		return fault.Kill
	},
	"full disk": func(_ *os.Process, operation fault.Operation, _ bool) fault.Action {
		if operation.AllocatesSpace {
			return syscall.ENOSPC
		}
		return fault.Proceed
	},
	"one error": func(_ *os.Process, _ fault.Operation, first bool) fault.Action {
		if first {
			return syscall.EIO
		}
		return fault.Proceed
	},
}

// runWithFault runs hop with args and injects a fault at step n, or none if n is 0. It
// returns the number of steps, and a function that asserts that all processes exit.
func (f *fixture) runWithFault(args []string, n int, injectFault faultInjector) (count int, finalCheck func()) {
	cmd := f.newCommandUnderTest(args)
	var mu sync.Mutex
	var previous fault.Operation
	var repeatCount int
	exited, err := fault.Start(cmd, func(operation fault.Operation) fault.Action {
		mu.Lock()
		defer mu.Unlock()
		if operation.Path == f.outputPath {
			return fault.Proceed
		}
		// Consecutive writes to one file, such as a transaction's pages, count as at most two steps.
		if repeatCount++; operation.Path == "" || operation != previous {
			previous, repeatCount = operation, 0
		}
		if repeatCount < 2 {
			if count++; count == n {
				f.t.Logf("injected the fault at step %d: %s", n, operation)
				return injectFault(cmd.Process, operation, true)
			}
		}
		if count < n || n == 0 {
			return fault.Proceed
		}
		return injectFault(cmd.Process, operation, false)
	})
	if errors.Is(err, errors.ErrUnsupported) {
		f.t.Skip("this system has no seccomp user notification")
	}
	f.requireNoError(err)
	if err := cmd.Wait(); n == 0 {
		f.requireNoError(err)
	}
	mu.Lock()
	defer mu.Unlock()
	return count, func() {
		select {
		case <-exited:
		case <-time.After(hoptest.WaitTimeout):
			f.t.Error("a descendant of hop is still running")
		}
	}
}

func TestNoDataIsLostAtAnyWrite(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, s.policy)
			args, _ := s.prepare(f)
			count, _ := f.runWithFault(args, 0, nil)
			t.Logf("%d steps", count)
			for name, injectFault := range faultInjectors {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					runSampledSteps(t, count, func(t *testing.T, n int) {
						s.runWithInjector(t, func(f *fixture, args []string) func() {
							_, finalCheck := f.runWithFault(args, n, injectFault)
							return finalCheck
						})
					})
				})
			}
		})
	}
}

// failingGitScript wraps Git. It numbers its calls, and fails call number $FAIL.
const failingGitScript = `#!/bin/sh
set -C
n=1
until true 2>/dev/null >"$CALLS/$n"; do n=$((n + 1)); done
if [ $n = "$FAIL" ]; then echo "fatal: injected failure: $*" >&2; exit 128; fi
exec %s "$@"
`

// runWithFailingGit runs hop with args and fails its Git call number n. It returns the
// number of Git calls.
func (f *fixture) runWithFailingGit(shimDir string, args []string, n int) int {
	callsDir := f.t.TempDir()
	cmd := f.newCommandUnderTest(args)
	cmd.Env = append(cmd.Environ(), "PATH="+shimDir+":"+hoptest.BinDir+":/usr/bin:/bin", "CALLS="+callsDir, fmt.Sprint("FAIL=", n))
	if err := cmd.Run(); n == 0 {
		f.requireNoError(err)
	}
	callFiles, err := os.ReadDir(callsDir)
	f.requireNoError(err)
	return len(callFiles)
}

func TestNoDataIsLostWhenAnyGitCallFails(t *testing.T) {
	// Write the script before any parallel test forks: a child that inherited the open file
	// would cause ETXTBSY.
	shimDir := t.TempDir()
	script := fmt.Sprintf(failingGitScript, shellquote.Quote(filepath.Join(hoptest.BinDir, "git")))
	if err := os.WriteFile(filepath.Join(shimDir, "git"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Parallel()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, s.policy)
			args, _ := s.prepare(f)
			count := f.runWithFailingGit(shimDir, args, 0)
			t.Logf("%d calls", count)
			runSampledSteps(t, count, func(t *testing.T, n int) {
				s.runWithInjector(t, func(f *fixture, args []string) func() {
					f.runWithFailingGit(shimDir, args, n)
					return nil
				})
			})
		})
	}
}

// killAfterDelay runs cmd and, after delay, kills it or, with killsGroup, its process group.
// It returns the command's duration and whether it was killed.
func killAfterDelay(f *fixture, cmd *exec.Cmd, delay time.Duration, killsGroup bool) (time.Duration, bool) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	f.requireNoError(cmd.Start())
	start := time.Now()
	timer := time.AfterFunc(delay, func() {
		if killsGroup && cmd.Process.Signal(syscall.SIGSTOP) == nil { // a stopped process cannot exit, so its group id is not reused
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
		_ = cmd.Process.Kill()
	})
	defer timer.Stop()
	_ = cmd.Wait()
	return time.Since(start), !cmd.ProcessState.Exited()
}

func TestNoDataIsLostAtARandomKill(t *testing.T) {
	t.Parallel()
	var durations sync.Map // scenario name → duration of its last complete run
	for n := range *killCount {
		s := scenarios[n%len(scenarios)]
		t.Run(fmt.Sprint(s.name, "/", n), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(*seed, uint64(n)))
			// If the command exits before the kill, its duration limits the next delay.
			for killed := false; !killed && !t.Failed(); {
				s.runWithInjector(t, func(f *fixture, args []string) func() {
					delay := hoptest.WaitTimeout
					if duration, isKnown := durations.Load(s.name); isKnown {
						delay = time.Duration(random.Int64N(int64(duration.(time.Duration))))
					}
					var duration time.Duration
					if duration, killed = killAfterDelay(f, f.newCommandUnderTest(args), delay, random.IntN(2) == 0); !killed {
						durations.Store(s.name, duration)
					}
					return nil
				})
			}
		})
	}
}
