package proc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestRunMergesOutputAndProvidesNoInput(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noSubreaper bool) {
		spec := newScriptSpec(t, `echo a; echo b >&2; cat; (: </dev/tty) 2>/dev/null && echo terminal; echo c; kill 0`)
		spec.noSubreaper = noSubreaper
		var out strings.Builder
		if result := must(Run(t.Context(), spec, &out)); out.String() != "a\nb\nc\n" || result.Exit.Signal != syscall.SIGTERM {
			t.Errorf("%v: %q", result.Exit, &out)
		}
	})
}

func TestRunCopiesAllOutputWhileADaemonHoldsThePipe(t *testing.T) {
	t.Parallel()
	spec := newScriptSpec(t, `ln -s "$HELPER" tmux; "$HELPER" helper detach ./tmux helper idle; sleep 1001 & head -c 1000000 /dev/zero; exit 7`)
	total := 0
	result := must(Run(t.Context(), spec, writerFunc(func(p []byte) (int, error) {
		time.Sleep(5 * time.Millisecond)
		total += len(p)
		return len(p), nil
	})))
	killAll(result.ExcludedProcesses)
	if total != 1000000 || result.Exit.Code != 7 || len(result.ExcludedProcesses) != 1 {
		t.Errorf("%d bytes, %+v", total, result)
	}
}

func TestRunTerminatesTheTreeOnCancellation(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("timed out")
	var child ID
	result, err := Run(ctx, newScriptSpec(t, `sleep 1001 & echo $!; wait`), writerFunc(func(p []byte) (int, error) {
		var pid int
		must(fmt.Sscan(string(p), &pid))
		child = must(Identify(pid))
		cancel(cause)
		return len(p), nil
	}))
	if !errors.Is(err, cause) || result.Exit.Signal != syscall.SIGTERM || child.IsAlive() {
		t.Errorf("%+v, %v, child alive: %v", result, err, child.IsAlive())
	}
}

func TestRunTerminatesTheTreeWhenTheCallerIsKilled(t *testing.T) {
	t.Parallel()
	caller, out := startHelperProgram(t, newScriptSpec(t, ""), "run", `"$HELPER" helper detach sh -c 'echo $$; exec sleep 1001'; sleep 1002`)
	var pid int
	must(0, out.Decode(&pid))
	orphan := must(Identify(pid))
	must(0, caller.Process.Kill())
	waitUntil(t, "the orphan to exit", func() bool { return !orphan.IsAlive() })
}

func TestRunReportsPorts(t *testing.T) {
	t.Parallel()
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		probe, err := net.Listen("tcp", address)
		if err != nil {
			continue // the address family is unavailable
		}
		defer probe.Close() // a port outside the tree, which must not be reported
		spec := newScriptSpec(t, `"$HELPER" helper listen '`+address+`' >port & until [ -s port ]; do sleep 0.01; done; cat port`)
		var out bytes.Buffer
		result := must(Run(t.Context(), spec, &out))
		var port int
		must(fmt.Fscan(&out, &port))
		if !slices.Equal(result.Ports, []int{port}) {
			t.Errorf("%s: actual %v, expected %d", address, result.Ports, port)
		}
	}
}

func TestRunReportsAFailedWriteAndStillFinishes(t *testing.T) {
	t.Parallel()
	result, err := Run(t.Context(), newScriptSpec(t, `head -c 1000000 /dev/zero`),
		writerFunc(func([]byte) (int, error) { return 0, syscall.ENOSPC }))
	if !errors.Is(err, syscall.ENOSPC) || result.Exit.Code != 0 {
		t.Errorf("%+v, %v", result, err)
	}
}

func BenchmarkRun(b *testing.B) {
	spec := newScriptSpec(b, ":")
	b.Run("exec", func(b *testing.B) {
		for b.Loop() {
			must(exec.Command("/bin/sh", "-c", ":").CombinedOutput())
		}
	})
	for name, writablePaths := range map[string][]string{"reaper": nil, "confined": {spec.Dir}} {
		spec.WritablePaths = writablePaths
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(Run(b.Context(), spec, io.Discard))
			}
		})
	}
}
