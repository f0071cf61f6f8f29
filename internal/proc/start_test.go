package proc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"hop/internal/usererr"
)

func TestExitStatusFollowsShellConvention(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noSubreaper bool) {
		for text, expected := range map[string]int{"exit 0": 0, "exit 7": 7, "kill -TERM $$": 143, "kill -KILL $$": 137} {
			spec := newScriptSpec(t, text)
			spec.noSubreaper = noSubreaper
			tree := startTree(t, spec)
			if actual := tree.WaitForExit(); actual.Status() != expected || tree.WasSignaled() != (expected > 128) {
				t.Errorf("%s: actual %v, expected status %d", text, actual, expected)
			}
		}
	})
}

func TestArgumentsAndEnvironmentArePassedUnchanged(t *testing.T) {
	t.Parallel()
	spec := newScriptSpec(t, `printf '%s|' "$@" "$V" "$PWD" "${GOMAXPROCS-unset}"`)
	spec.Argv = append(spec.Argv, "sh", "--help", "", "a\xff\nb")
	spec.Env = append(spec.Env, "V=first", "V=\xfe")
	var out bytes.Buffer
	must(Run(t.Context(), spec, &out))
	if expected := "--help||a\xff\nb|\xfe|" + spec.Dir + "|unset|"; out.String() != expected {
		t.Errorf("actual %q, expected %q", &out, expected)
	}
}

func TestProgramInheritsOnlyStdioAndTheProcessGroup(t *testing.T) {
	t.Parallel()
	spec := newScriptSpec(t, `for fd in 3 4 5 6 7; do (: >&$fd) 2>/dev/null && echo leaked $fd; done; cat; exec sleep 1001 >&-`)
	in, inputWriter, _ := os.Pipe()
	result, out, _ := os.Pipe()
	spec.Stdin, spec.Stdout = in, out
	tree := startTree(t, spec)
	must(inputWriter.WriteString("a\n"))
	must(0, errors.Join(in.Close(), out.Close(), inputWriter.Close()))
	// EOF arrives while the reaper is alive, which proves that it closed its copy of the pipe.
	if actual := must(io.ReadAll(result)); string(actual) != "a\n" {
		t.Errorf("actual %q", actual)
	}
	if group := must(syscall.Getpgid(tree.Record().Program.PID)); group != syscall.Getpgrp() {
		t.Errorf("the program is in group %d, not the caller's", group)
	}
}

func TestStartErrorsHaveACauseAndAHint(t *testing.T) {
	t.Parallel()
	spec := newScriptSpec(t, "")
	for name, text := range map[string]string{"no-interpreter": "#!/no/such/shell\n", "garbage": "\x00\x01"} {
		// cp writes the file, because a concurrent fork here could inherit it and cause ETXTBSY.
		must(0, os.WriteFile(filepath.Join(spec.Dir, name+".in"), []byte(text), 0o700))
		must(0, exec.Command("/bin/cp", filepath.Join(spec.Dir, name+".in"), filepath.Join(spec.Dir, name)).Run())
	}
	must(0, os.WriteFile(filepath.Join(spec.Dir, "plain"), nil, 0o600))
	spec.Env = []string{"PATH=.:" + spec.Dir}
	const notFound, notExecutable = "program not found", "cannot be executed"
	for name, expected := range map[string]string{
		"missing": notFound, "./missing": notFound, "sh": notFound,
		"plain": notExecutable, "./no-interpreter": notExecutable, "garbage": notExecutable, spec.Dir: notExecutable,
	} {
		spec.Argv = []string{name}
		_, err := Start(spec)
		if err == nil || !strings.Contains(err.Error(), expected) || usererr.From(err).Hint == "" {
			t.Errorf("%s: actual %v, expected %v with a hint", name, err, expected)
		}
	}
	if _, err := Start(Spec{Argv: []string{"/bin/sh"}, Dir: spec.Dir + "/missing"}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("in a missing directory: actual %v", err)
	}
	if _, err := Start(Spec{}); !usererr.Is(err, usererr.Usage) {
		t.Errorf("with no program: actual %v", err)
	}
}

func startOnTerminal(t *testing.T, text string) (tree *Tree, master *os.File) {
	master, slave, err := pty.Open()
	must(0, err)
	defer slave.Close()
	spec := newScriptSpec(t, text)
	spec.Stdin, spec.Stdout, spec.Stderr, spec.Terminal = slave, slave, slave, true
	tree = startTree(t, spec)
	t.Cleanup(func() { _ = master.Close() })
	return tree, master
}

func TestKeyboardSignalsWorkOnATerminal(t *testing.T) {
	t.Parallel()
	tree, master := startOnTerminal(t, "exec sleep 1001")
	waitForCommands(t, tree, "sleep 1001")
	must(master.WriteString("\x1a"))
	<-tree.Stopped()
	must(0, tree.Signal(syscall.SIGCONT))
	must(master.WriteString("\x03"))
	if actual := tree.WaitForExit(); actual.Signal != syscall.SIGINT {
		t.Errorf("actual %v", actual)
	}
}

func TestClosingTheTerminalSendsSIGHUP(t *testing.T) {
	t.Parallel()
	tree, master := startOnTerminal(t, "exec sleep 1001")
	must(0, master.Close())
	if actual := tree.WaitForExit(); actual.Signal != syscall.SIGHUP {
		t.Errorf("actual %v", actual)
	}
}

func TestReapingOrphansPreservesOtherExitStatuses(t *testing.T) {
	t.Parallel()
	spec := newScriptSpec(t, `until [ -e stop ]; do (true &); done; exec sleep 1001`)
	tree := startTree(t, spec)
	for i := range 200 {
		cmd := exec.Command("/bin/sh", "-c", fmt.Sprint("exit ", i))
		if err := cmd.Run(); cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != i {
			t.Fatalf("command %d: %v", i, err)
		}
	}
	must(0, os.WriteFile(filepath.Join(spec.Dir, "stop"), nil, 0o600))
	waitForCommands(t, tree, "sleep 1001")
	waitUntil(t, "no zombies", func() bool {
		return !slices.ContainsFunc(must(readProcessTable()), func(e processEntry) bool { return e.isZombie && e.parentPID == tree.Record().Reaper.PID })
	})
}

func TestIdentityIsStable(t *testing.T) {
	t.Parallel()
	first := must(IdentifySelf())
	for range 10_000 {
		if repeated := must(IdentifySelf()); repeated != first || first.Boot == "" {
			t.Fatalf("%v became %v", first, repeated)
		}
	}
}

func TestReusedPIDIsNeverSignaled(t *testing.T) {
	t.Parallel()
	tree := startTree(t, newScriptSpec(t, "exec sleep 1001"))
	program := tree.Record().Program
	earlier, otherBoot := program, program
	earlier.Start--
	otherBoot.Boot = "another"
	for _, id := range []ID{earlier, otherBoot, {}, {Boot: program.Boot, PID: -1}} {
		if err := id.Signal(syscall.SIGKILL); id.IsAlive() || !errors.Is(err, os.ErrProcessDone) {
			t.Errorf("%v: alive %v, signal %v", id, id.IsAlive(), err)
		}
		must(FindTree(Record{Reaper: id, Program: id}).Terminate(t.Context(), 0))
	}
	must(0, program.Signal(syscall.SIGUSR1))
	if actual := tree.WaitForExit(); actual.Signal != syscall.SIGUSR1 || program.IsAlive() {
		t.Errorf("actual %v", actual)
	}
}

func TestConfinementAllowsOnlyTheListedPaths(t *testing.T) {
	t.Parallel()
	if !CanConfine() {
		t.Skip("this system has no Landlock")
	}
	outside := t.TempDir()
	must(0, os.WriteFile(outside+"/protected", []byte("protected\n"), 0o600))
	must(0, os.WriteFile(outside+"/allowed", nil, 0o600))
	spec := newScriptSpec(t, `set -e; mkdir a b; echo x >a/f; "$HELPER" helper rename a/f b/f; echo x >/dev/null; echo x >"$OUT/allowed"
		ln -s "$OUT" link; set +e; exec 2>/dev/null
		for try in 'echo >"$OUT/new"' 'echo >"$OUT/protected"' 'rm "$OUT/protected"' 'mkdir "$OUT/d"' 'echo >link/new' 'ln "$OUT/protected" hard'
		do sh -c "$try" && echo "allowed: $try"; done
		cat "$OUT/protected" b/f >/dev/stdout`)
	spec.Env = append(spec.Env, "OUT="+outside)
	spec.WritablePaths = []string{spec.Dir, outside + "/allowed", outside + "/missing"}
	var out strings.Builder
	if result := must(Run(t.Context(), spec, &out)); result.Exit.Code != 0 || out.String() != "protected\nx\n" {
		t.Errorf("%v: %s", result.Exit, &out)
	}
	must(0, os.WriteFile(outside+"/new", nil, 0o600)) // the caller is not confined
}
