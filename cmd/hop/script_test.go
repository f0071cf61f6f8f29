package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"hop/internal/proc"
	"hop/test/hoptest"
)

func TestMain(m *testing.M) { hoptest.Main(m.Run) }

// TestScripts runs the transcripts in testdata/script. Each starts in $WORK/repo,
// whose files are committed to main, with its hop.toml approved. `send-hook-event` simulates a
// harness (see hoptest), and programs in $WORK/bin are on the PATH.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", Setup: setUpScript, RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"hop": runHopCommand, "git": newProgramCommand("git"), "sh": runShellCommand,
			"status": runStatusCommand, "pick": runPickCommand, "json": runJSONCommand, "await": runAwaitCommand,
		},
		Condition: evaluateCondition,
	})
}

func evaluateCondition(name string) (bool, error) {
	switch name {
	case "landlock":
		return proc.CanConfine(), nil
	case "configured-hooks":
		usage, _ := exec.Command("git", "hook", "-h").CombinedOutput() // help exits with 129
		return strings.Contains(string(usage), "git hook list"), nil
	}
	return false, fmt.Errorf("unknown condition %q", name)
}

func setUpScript(env *testscript.Env) error {
	home, bin := filepath.Join(env.WorkDir, "home"), filepath.Join(env.WorkDir, "bin")
	env.Cd = filepath.Join(env.WorkDir, "repo")
	env.Vars = append(env.Vars, hoptest.NewEnv(home)...)
	env.Setenv("PATH", bin+":"+env.Getenv("PATH"))
	env.Defer(func() { hoptest.CleanUpProject(env.Cd, env.Vars) })
	if err := errors.Join(os.MkdirAll(home, 0o700), os.MkdirAll(env.Cd, 0o755), os.MkdirAll(bin, 0o755)); err != nil {
		return err
	}
	if jj, err := exec.LookPath("jj"); err == nil { // the script's PATH has only the system's directories
		if err := os.Symlink(jj, filepath.Join(bin, "jj")); err != nil {
			return err
		}
	}
	cmd := exec.Command("sh", "-ec", `
		chmod -R +x "$WORK/bin"
		printf '[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n' >"$HOME/.gitconfig"
		git init -q && git add -A && git commit -q --allow-empty -m Start
		if [ -f hop.toml ]; then hop trust; fi`)
	cmd.Dir, cmd.Env = env.Cd, env.Vars
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

// newProgramCommand makes `NAME ARG...` short for `exec NAME ARG...`.
func newProgramCommand(name string) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, isNegated bool, args []string) {
		if err := ts.Exec(name, args...); (err != nil) != isNegated {
			ts.Fatalf("%s: unexpected result: %v", name, err)
		}
	}
}

var runHopCommand = newProgramCommand("hop")

// sh COMMAND runs a shell command.
func runShellCommand(ts *testscript.TestScript, isNegated bool, args []string) {
	newProgramCommand("sh")(ts, isNegated, append([]string{"-ec"}, args...))
}

// status N PROGRAM ARG... runs a program that must exit with N.
func runStatusCommand(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, expected %s", status, args[0])
	}
}

// readJSONField returns a part of the last command's JSON as text. In a path, a number
// indexes a list (from the end if negative), # is its length, and * takes the
// rest of the path from every element.
func readJSONField(ts *testscript.TestScript, path string) string {
	var value any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &value))
	return selectJSONPath(value, strings.Split(path, "."))
}

func selectJSONPath(value any, path []string) string {
	if len(path) == 0 {
		if text, ok := value.(string); ok {
			return text
		}
		encoded, _ := json.Marshal(value)
		return string(encoded)
	}
	switch value := value.(type) {
	case map[string]any:
		return selectJSONPath(value[path[0]], path[1:])
	case []any:
		if path[0] == "#" {
			return strconv.Itoa(len(value))
		}
		var matches []string
		index, _ := strconv.Atoi(path[0])
		for i, element := range value {
			if path[0] == "*" || i == index || i-len(value) == index {
				matches = append(matches, selectJSONPath(element, path[1:]))
			}
		}
		return strings.Join(matches, " ")
	}
	return "null"
}

// pick NAME=PATH... sets variables from the last command's JSON.
func runPickCommand(ts *testscript.TestScript, _ bool, args []string) {
	for _, arg := range args {
		name, path, _ := strings.Cut(arg, "=")
		value := readJSONField(ts, path)
		if value == "null" || value == "" {
			ts.Fatalf("the JSON has no %s", path)
		}
		ts.Setenv(name, value)
	}
}

// json PATH PATTERN requires PATTERN to match all of the value at PATH in the last command's JSON.
func runJSONCommand(ts *testscript.TestScript, isNegated bool, args []string) {
	if value := readJSONField(ts, args[0]); regexp.MustCompile(`(?s)^(?:`+args[1]+`)$`).MatchString(value) == isNegated {
		ts.Fatalf("%s is %q", args[0], value)
	}
}

// await COMMAND runs a shell command until it succeeds.
func runAwaitCommand(ts *testscript.TestScript, _ bool, args []string) {
	if !hoptest.WaitUntil(func() bool { return ts.Exec("sh", "-ec", args[0]) == nil }) {
		ts.Fatalf("timed out waiting for the command to succeed")
	}
}
