package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"hop/internal/control"
	"hop/internal/fiforpc"
	"hop/internal/proc"
	"hop/test/hoptest"
)

func TestProxyableCommandsNameExistingParameters(t *testing.T) {
	t.Parallel()
	parameters := map[string][]*kong.Value{}
	for _, command := range newParser(new(cli)).Model.Leaves(true) {
		parameters[command.Path()] = command.Values()
	}
	for command, words := range control.ProxyableCommands {
		for word := range strings.FieldsSeq(words) {
			name := strings.TrimLeft(word, control.OwnIDPrefix+control.InputPrefix)
			i := slices.IndexFunc(parameters[command], func(value *kong.Value) bool { return value.Name == name })
			if i < 0 {
				t.Errorf("hop %s has no parameter %s", command, name)
			} else if strings.HasPrefix(word, control.OwnIDPrefix) && !parameters[command][i].Tag.Has("target") {
				t.Errorf("parameter %s of hop %s has no target tag, so validateProxiedCommand would not check it", name, command)
			}
		}
	}
}

func TestConfinedAgentCanUseHopAndGit(t *testing.T) {
	t.Parallel()
	if !proc.CanConfine() {
		t.Skip("this system has no Landlock")
	}
	f := hoptest.New(t, map[string]string{"hop.toml": "[[check]]\nname = 'ok'\nrun = 'test -e sub/new.txt'\n", "sub/old.txt": "old\n"})
	output := f.RunHop("exec", "--confine", "--", "sh", "-exc", `
		if touch "$HOP_ROOT/outside"; then exit 1; fi
		hop check || test $? = 4
		cd sub && echo new >new.txt && git add new.txt && git commit -q -m "Add a file" 2>"$TMPDIR/stderr" || exit 1
		if grep -v packed-refs.lock "$TMPDIR/stderr"; then exit 1; fi # newer Git versions try to take that lock, and continue without it
		hop check && hop context && hop env && hop state checkpoint && hop state inspect --json && hop claim add file:sub && hop claim list
		echo halfway >"$TMPDIR/status" && hop progress --summary-file "$TMPDIR/status"
		hop fact add --at new.txt "It is new." && hop fact
		hop gc || test $? = 6
		echo '{"summary": "Land from inside"}' | hop land --manifest -`)
	if subject := f.RunGit("log", "-1", "--format=%s"); subject != "Land from inside" || !strings.Contains(output, "sub/new.txt") {
		t.Errorf("the branch is at %q after:\n%s", subject, output)
	}
}

func TestSupervisorRunsOnlyAllowedCommandsOfItsOwnAgent(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, map[string]string{"hop.toml": "[land]\nprotected = ['guarded']\n"})
	other := f.BeginAttempt("another task", map[string]string{"theirs": "x\n"})
	own := hoptest.RunJSON[hoptest.JSONOutput](f, "run", "--", "sh", "-c", "touch guarded; exec sleep 600")
	f.MustWaitUntil("the agent's edit", func() bool { _, err := os.Stat(filepath.Join(own.Workspace, "guarded")); return err == nil })
	tempDirectory := hoptest.RunJSON[struct{ Env map[string]string }](f, "env", own.Attempt).Env["TMPDIR"]
	outside, marker := filepath.Join(f.Home, "outside.json"), filepath.Join(f.Home, "ran")
	if err := os.WriteFile(outside, []byte(`{"summary": "read from outside"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, testCase := range []struct {
		args     []string
		status   int
		expected string
	}{
		{[]string{"state", "show", own.Task}, 0, ""},
		{[]string{"check", "--", "touch", marker}, 6, "only the checks of hop.toml"},
		{[]string{"check", own.Attempt, "touch"}, 6, "does not take"},
		{[]string{"trust"}, 6, "is not forwarded"},
		{[]string{"run-proxied"}, 6, "is not forwarded"},
		{[]string{"land", other.Attempt}, 6, "belongs to another session"},
		{[]string{"progress", "--attempt", other.Task, "done"}, 6, "belongs to another session"},
		{[]string{"propose", "--manifest", outside}, 0, "sent with the request"},
		{[]string{"land"}, 6, "guarded"},
		{[]string{"--json", "nonsense"}, 2, `"usage"`},
	} {
		var output bytes.Buffer
		request := fiforpc.Request{Args: testCase.args, Dir: other.Workspace, Stdin: []byte(`{"summary": "sent with the request"}`)}
		if status, err := fiforpc.Call(tempDirectory, request, &output, &output); err != nil || status != testCase.status || !strings.Contains(output.String(), testCase.expected) {
			t.Errorf("hop %s: status %d, %v\n%s", testCase.args, status, err, &output)
		}
	}
	if _, err := os.Stat(marker); err == nil || f.RunGit("log", "--format=%s") != "Start" {
		t.Error("a rejected command had an effect")
	}
}
