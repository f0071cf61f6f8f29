package proc

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// newFakeTool returns a tool that prints output and fails, as ps and lsof do for an exited pid.
func newFakeTool(t *testing.T, output string) *systemTool {
	path := filepath.Join(t.TempDir(), "tool")
	// cp writes the file, because a concurrent fork here could inherit it and cause ETXTBSY.
	must(0, os.WriteFile(path+".in", []byte("#!/bin/sh\nprintf '"+output+"'; exit 1"), 0o700))
	must(0, exec.Command("/bin/cp", path+".in", path).Run())
	return &systemTool{path: path, timeout: time.Minute}
}

func TestToolOutputIsParsedDespiteAFailureStatus(t *testing.T) {
	t.Parallel()
	actual := []Process{{PID: 7}, {PID: 8}}
	measureWithPS(newFakeTool(t, `    7  2048  61:02,50\n`), actual)
	expected := []Process{{PID: 7, RSS: 2 << 20, CPUTime: 61*time.Minute + 2500*time.Millisecond}, {PID: 8}}
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("ps: actual %+v, expected %+v", actual, expected)
	}
	files := listOpenFiles(newFakeTool(t, `p7\nf3\nn*:80\nf4\nn[::1]:81\n`), []int{7, 8})
	if expected := map[int][]string{7: {"*:80", "[::1]:81"}}; !reflect.DeepEqual(files, expected) {
		t.Errorf("lsof: actual %v, expected %v", files, expected)
	}
}

func TestToolIsKilledAtItsTimeout(t *testing.T) {
	t.Parallel()
	tool := &systemTool{path: "/bin/sh", timeout: 10 * time.Millisecond}
	if actual := tool.readOutput("-c", "exec sleep 1001"); actual != "" {
		t.Errorf("actual %q, expected no output", actual)
	}
	waitUntil(t, "the tool to exit", func() bool { return tool.stuckCount.Load() == 0 })
}

func TestStuckToolNeitherBlocksNorRunsAgain(t *testing.T) {
	t.Parallel()
	// A child that holds the output pipe blocks the run as an unkillable process would.
	pidPath := filepath.Join(t.TempDir(), "pid")
	tool := &systemTool{path: "/bin/sh", timeout: time.Second}
	tool.readOutput("-c", `sleep 1001 & echo $! >"$0"; wait`, pidPath)
	child := must(Identify(must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile(pidPath))))))))

	if actual := tool.readOutput("-c", "echo started"); actual != "" {
		t.Errorf("actual %q, expected no second run while the first is stuck", actual)
	}
	must(0, child.Signal(syscall.SIGKILL))
	waitUntil(t, "the tool to run again", func() bool { return tool.readOutput("-c", "echo started") == "started\n" })
}
