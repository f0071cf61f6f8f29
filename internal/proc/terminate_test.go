package proc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// escapingScript starts an orphan, a process in a new session and one that ignores SIGTERM.
const escapingScript = `(sleep 1001 &); "$HELPER" helper detach sleep 1002; "$HELPER" helper ignore-sigterm & `

var escapingCommands = []string{"sleep 1001", "sleep 1002", "ignore-sigterm"}

func TestTerminateKillsEveryDescendant(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noSubreaper bool) {
		for _, last := range []string{"wait", "exit", "kill -STOP $$", "kill -STOP $PPID"} {
			spec := newScriptSpec(t, escapingScript+last)
			spec.noSubreaper = noSubreaper
			tree := startTree(t, spec)
			waitForFile(t, spec.Dir, "ignore-sigterm")
			// Sample through another Tree, so that Terminate cannot rely on earlier samples.
			all := waitForCommands(t, FindTree(tree.Record()), escapingCommands...)
			if excluded := must(tree.Terminate(t.Context(), 50*time.Millisecond)); len(excluded) > 0 {
				t.Errorf("%s: excluded %v", last, excluded)
			}
			assertExited(t, all...)
			waitUntil(t, "the reaper to exit", func() bool { return !tree.Record().Reaper.IsAlive() })
		}
	})
}

func TestTerminateLetsTheSIGTERMHandlerRun(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noSubreaper bool) {
		spec := newScriptSpec(t, `trap 'sleep 0.1 && exit 3' TERM; kill -STOP $$; sleep 1001`)
		spec.noSubreaper = noSubreaper
		tree := startTree(t, spec)
		<-tree.Stopped()
		must(tree.Terminate(t.Context(), time.Hour))
		if actual := tree.WaitForExit(); actual.Code != 3 {
			t.Errorf("actual %v", actual)
		}
	})
}

func TestTerminateSendsSIGKILLWhenContextIsDone(t *testing.T) {
	t.Parallel()
	spec := newScriptSpec(t, `exec "$HELPER" helper ignore-sigterm`)
	tree := startTree(t, spec)
	waitForFile(t, spec.Dir, "ignore-sigterm")
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	must(tree.Terminate(ctx, time.Hour))
	if actual := tree.WaitForExit(); actual.Signal != syscall.SIGKILL {
		t.Errorf("actual %v", actual)
	}
}

func TestTerminateKillsProcessesForkedConcurrently(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noSubreaper bool) {
		spec := newScriptSpec(t, `for i in 1 2 3; do (n=0; while [ $((n+=1)) -lt 100 ]; do sleep 1001 & done; wait) & done; wait`)
		r, w, _ := os.Pipe()
		defer r.Close()
		spec.noSubreaper, spec.Stdout = noSubreaper, w
		tree := startTree(t, spec)
		must(0, w.Close())
		waitForCommands(t, tree, "sleep 1001")
		must(tree.Terminate(t.Context(), 0))
		must(0, r.SetReadDeadline(time.Now().Add(time.Minute)))
		if _, err := r.Read(make([]byte, 1)); os.IsTimeout(err) {
			t.Error("a process still holds the pipe")
		}
	})
}

func TestTerminateExcludesDetachedSharedDaemons(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noSubreaper bool) {
		spec := newScriptSpec(t, `ln -s "$HELPER" ssh-agent; ln -s /bin/sh pool
			"$HELPER" helper detach ./ssh-agent helper idle shared
			"$HELPER" helper detach ./pool -c 'sleep 1001; exit'
			"$HELPER" helper detach "$HELPER" helper idle org.gradle.launcher.daemon.bootstrap.GradleDaemon
			"$HELPER" helper detach "$HELPER" helper idle mentions tmux
			./ssh-agent helper idle attached; exit`)
		spec.noSubreaper, spec.ExcludedPrograms = noSubreaper, []string{"pool"}
		tree := startTree(t, spec)
		all := waitForCommands(t, tree, "idle shared", "sleep 1001", "GradleDaemon", "mentions tmux", "idle attached")
		excluded := must(tree.Terminate(t.Context(), time.Minute))
		assertExited(t, all[3:]...)
		if len(excluded) != 4 || !all[0].IsAlive() || !all[1].IsAlive() || !all[2].IsAlive() {
			t.Errorf("excluded %v", excluded)
		}
		// Another process can determine whether the tree's directories are still in use.
		recovered := FindTree(tree.Record())
		if remaining := must(recovered.Sample()); len(remaining) != 4 {
			t.Errorf("found %v", remaining)
		}
		killAll(excluded)
		waitUntil(t, "an empty tree", func() bool { return len(must(recovered.Sample())) == 0 })
	})
}

func TestMarkerAloneLeavesOwnershipUnverified(t *testing.T) {
	t.Parallel()
	spec := newScriptSpec(t, `cd /; "$HELPER" helper detach sleep 1001`)
	spec.noSubreaper = true
	tree := startTree(t, spec)
	<-tree.Done()
	marked := waitForCommands(t, tree, "sleep 1001")[0]
	excluded := must(tree.Terminate(t.Context(), 0))
	if len(excluded) != 1 || excluded[0].ID != marked.ID || !excluded[0].OwnershipUnverified || !marked.IsAlive() {
		t.Errorf("excluded %v", excluded)
	}
}

func TestSampledDescendantStaysAMemberAfterReparenting(t *testing.T) {
	t.Parallel()
	spec := newScriptSpec(t, `cd /; env -i sleep 1001 & wait`)
	spec.noSubreaper = true
	tree := startTree(t, spec)
	orphan := waitForCommands(t, tree, "sleep 1001")[0]
	must(0, tree.Signal(syscall.SIGKILL))
	<-tree.Done()
	must(tree.Terminate(t.Context(), 0))
	assertExited(t, orphan)
}

// startHelperProgram runs the test binary as a helper program, with the Dir and Env of spec.
func startHelperProgram(t *testing.T, spec Spec, args ...string) (*exec.Cmd, *json.Decoder) {
	cmd := exec.Command(must(os.Executable()), append([]string{"helper"}, args...)...)
	cmd.Dir, cmd.Env = spec.Dir, spec.Env
	out := must(cmd.StdoutPipe())
	must(0, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd, json.NewDecoder(out)
}

func TestFindTreeAfterSupervisorIsKilled(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noSubreaper bool) {
		supervisor, out := startHelperProgram(t, newScriptSpec(t, ""), "start", escapingScript+"wait", fmt.Sprint(noSubreaper))
		var record Record
		must(0, out.Decode(&record))
		terminateAtCleanup(t, FindTree(record))
		all := waitForCommands(t, FindTree(record), escapingCommands...)
		must(0, supervisor.Process.Kill())
		_ = supervisor.Wait()
		if !record.Program.IsAlive() {
			t.Error("the program died with its supervisor")
		}
		must(FindTree(record).Terminate(t.Context(), 0))
		assertExited(t, all...)
		waitUntil(t, "the reaper to exit", func() bool { return !record.Reaper.IsAlive() })
	})
}

func TestTerminateExcludesTheCaller(t *testing.T) {
	t.Parallel()
	spec := newScriptSpec(t, `"$HELPER" helper terminate; exit`)
	r, w, _ := os.Pipe()
	spec.Stdin = r
	tree := startTree(t, spec)
	must(0, errors.Join(json.NewEncoder(w).Encode(tree.Record()), w.Close(), r.Close()))
	waitForFile(t, spec.Dir, "terminated")
	if actual := tree.WaitForExit(); actual.Signal != syscall.SIGKILL {
		t.Errorf("actual %v", actual)
	}
}

func TestTerminateAfterReaperIsKilled(t *testing.T) {
	t.Parallel()
	tree := startTree(t, newScriptSpec(t, escapingScript+"wait"))
	all := waitForCommands(t, FindTree(tree.Record()), escapingCommands...)
	must(0, tree.Record().Reaper.Signal(syscall.SIGKILL))
	<-tree.Done()
	must(tree.Terminate(t.Context(), 0))
	assertExited(t, all...)
}

func BenchmarkTerminateHundredProcesses(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		spec := newScriptSpec(b, `n=0; while [ $((n+=1)) -lt 100 ]; do sleep 1001 & done; wait`)
		tree := must(Start(spec))
		waitUntil(b, "100 processes", func() bool {
			all := must(tree.Sample())
			return len(all) == 100 && hasCommandSuffix(all[99], "sleep 1001")
		})
		b.StartTimer()
		must(tree.Terminate(b.Context(), time.Minute))
	}
}
