package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestSampleListsLongLivedProcessesWhileOthersExit(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noSubreaper bool) {
		spec := newScriptSpec(t, `for i in 1 2 3 4 5 6 7 8; do (sleep 0.0$i &); (sleep 1001 &); done; while :; do (true &); done`)
		spec.noSubreaper = noSubreaper
		tree := startTree(t, spec)
		count := func() int {
			return len(slices.DeleteFunc(must(tree.Sample()), func(p Process) bool { return !hasCommandSuffix(p, "sleep 1001") }))
		}
		waitUntil(t, "all to start", func() bool { return count() == 8 })
		for range 50 {
			if actual := count(); actual != 8 {
				t.Fatalf("listed %d of 8", actual)
			}
		}
	})
}

func TestSampleReportsArgvMemoryAndStartTime(t *testing.T) {
	t.Parallel()
	spec := newScriptSpec(t, `ln -s "$HELPER" 'a) b'; './a) b' helper listen 127.0.0.1:0 >port; exit`)
	before := time.Now()
	tree := startTree(t, spec)
	var port int
	waitUntil(t, "a port", func() bool {
		text, _ := os.ReadFile(filepath.Join(spec.Dir, "port"))
		_, err := fmt.Sscanln(string(text), &port)
		return err == nil
	})
	all := must(tree.Sample())
	ports := ListPorts(all)
	if len(all) != 2 || all[0].ID != tree.Record().Program || len(ports[all[0].PID]) != 0 {
		t.Fatalf("actual %+v", all)
	}
	p := all[1]
	if p.ParentPID != all[0].PID || p.Argv[0] != "./a) b" || !slices.Equal(ports[p.PID], []int{port}) ||
		p.RSS < 1<<20 || p.PeakRSS < p.RSS || p.StartTime.Before(before.Add(-time.Second)) || p.StartTime.After(time.Now()) {
		t.Errorf("actual %+v, expected port %d", p, port)
	}
}

func TestSampleReportsCPUTime(t *testing.T) {
	t.Parallel()
	tree := startTree(t, newScriptSpec(t, "while :; do :; done"))
	waitUntil(t, "CPU time", func() bool { return must(tree.Sample())[0].CPUTime >= 20*time.Millisecond })
}

func TestSampleExcludesTheCPUTimeOfReapedChildren(t *testing.T) {
	t.Parallel()
	tree := startTree(t, newScriptSpec(t, `(while :; do :; done) & wait; exec sleep 1001`))
	var child Process
	waitUntil(t, "the child to use CPU time", func() bool {
		all := must(tree.Sample())
		child = all[len(all)-1]
		return len(all) == 2 && child.CPUTime >= 200*time.Millisecond
	})
	must(0, child.Signal(syscall.SIGKILL))
	if actual := waitForCommands(t, tree, "sleep 1001")[0].CPUTime; actual >= child.CPUTime {
		t.Errorf("the parent's CPUTime %v includes the child's %v", actual, child.CPUTime)
	}
}

func TestSampleOmitsZombies(t *testing.T) {
	t.Parallel()
	tree := startTree(t, newScriptSpec(t, `sleep 1002 & exec sleep 1001`))
	child := waitForCommands(t, tree, "sleep 1001", "sleep 1002")[1]
	must(0, child.Signal(syscall.SIGKILL))
	waitUntil(t, "a zombie", func() bool { return must(readEntry(child.PID)).isZombie })
	if actual := must(tree.Sample()); len(actual) != 1 || len(SampleProcesses([]ID{child.ID})) != 0 {
		t.Errorf("actual %+v, expected only the parent", actual)
	}
}

func TestUsageDoesNotDecreaseIfAProcessExitsDuringASample(t *testing.T) {
	t.Parallel()
	tree := startTree(t, newScriptSpec(t, "while :; do :; done"))
	var expected Process
	waitUntil(t, "CPU time", func() bool {
		expected = must(tree.Sample())[0]
		return expected.CPUTime > 0
	})
	entry := must(readEntry(expected.PID))
	must(0, tree.Signal(syscall.SIGKILL))
	<-tree.Done()
	if actual := tree.sampleEntries([]processEntry{entry})[0]; actual.CPUTime != expected.CPUTime || actual.PeakRSS != expected.PeakRSS {
		t.Errorf("actual %+v, expected the usage of %+v", actual, expected)
	}
}

func TestSampleIgnoresHostProcVariable(t *testing.T) {
	t.Setenv("HOST_PROC", t.TempDir())
	if actual := SampleProcesses([]ID{must(IdentifySelf())})[0]; actual.RSS == 0 || !slices.Equal(actual.Argv, os.Args) {
		t.Errorf("actual %+v, expected a nonzero RSS and argv %q", actual, os.Args)
	}
}

func BenchmarkSampleFiveProcesses(b *testing.B) {
	tree := startTree(b, newScriptSpec(b, `"$HELPER" helper listen 127.0.0.1:0 & "$HELPER" helper idle & sleep 1001 & sleep 1002; exit`))
	waitForCommands(b, tree, ":0", "idle", "1001", "1002")
	for b.Loop() {
		must(tree.Sample())
	}
}
