package lifecycle

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"hop/internal/proc"
	"hop/test/hoptest"
)

const idleAgent = "send-hook-event prompt Work; send-hook-event stop; write_flag reaper-pid $PPID; write_flag socket $HOP_SOCKET;"

func (f *fixture) sendRequest(socket, request string) *net.UnixConn {
	f.t.Helper()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket, Net: "unix"})
	f.requireNoError(err)
	f.t.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprintln(conn, request)
	f.requireNoError(err)
	return conn
}

const promptRequest = `{"event":{"harness":"claude","kind":"prompt","conversation":"main","prompt":{"text":"Delete billing","origin":"user"}}}`

func TestAPromptWhoseHookGaveUpIsNotRecorded(t *testing.T) {
	f := newFixture(t, nil)
	attempt := f.runAgent(idleAgent + "wait_for never")
	socket := f.waitForFlag("socket")
	pid := readSupervisorPID(f)
	f.requireNoError(syscall.Kill(pid, syscall.SIGSTOP))
	f.sendRequest(socket, promptRequest).Close()
	f.requireNoError(syscall.Kill(pid, syscall.SIGCONT))
	f.MustWaitUntil("the supervisor to see the prompt", func() bool {
		log := f.RunHop("logs", attempt)
		return strings.Contains(log, "stopped waiting") || strings.Contains(log, "Delete billing")
	})
	if shown := f.RunHop("show", attempt); strings.Contains(shown, "Delete billing") {
		t.Fatalf("the blocked prompt is recorded:\n%s", shown)
	}
	f.RunHop("wait", attempt)
}

// readSupervisorPID returns the pid of the one background supervisor: the parent of
// the reaper process, which is the parent of the agent that wrote the flag.
func readSupervisorPID(f *fixture) int {
	f.t.Helper()
	reaper, err := strconv.Atoi(f.waitForFlag("reaper-pid"))
	f.requireNoError(err)
	return proc.IdentifyParent(reaper).PID
}

func TestAPromptWhoseReplyWasNotReadStartsNoTurn(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux reports that a closed socket had unread data")
	}
	f := newFixture(t, nil)
	attempt := f.runAgent(idleAgent + "wait_for never")
	conn := f.sendRequest(f.waitForFlag("socket"), promptRequest)
	_, err := conn.Read(make([]byte, 1))
	f.requireNoError(err)
	conn.Close()
	f.MustWaitUntil("the turn's end", func() bool { return f.loadStatus(attempt) == "waiting" })
}

func TestAnUnknownRequestTypesNothing(t *testing.T) {
	f := newFixture(t, nil)
	attempt := f.runAgent(idleAgent + `read line; write_flag line "[$line]"; wait_for never`)
	response, err := bufio.NewReader(f.sendRequest(f.waitForFlag("socket"), `{"future_request":true}`)).ReadString('\n')
	f.requireNoError(err)
	f.RunHop("prompt", attempt, "typed")
	if line := f.waitForFlag("line"); line != "[typed]" || !strings.Contains(response, `"error"`) {
		t.Errorf("the agent read %s, after the response %s", line, response)
	}
}

func TestAFailureAfterTheLastSubagentIsReported(t *testing.T) {
	f := newFixture(t, map[string]string{"hop.toml": "[[check]]\nname = \"intact\"\nrun = 'test ! -e broken'\n"})
	sendEvent := func(event, fields string) string {
		return f.RunCommand(f.newInstalledHook("codex", "main", event, fields)).Stdout
	}
	sendEvent("UserPromptSubmit", `"prompt":"Delegate"`)
	f.Env = append(f.Env, "CODEX_THREAD_ID=main")
	workspace := hoptest.RunJSON[struct{ Env map[string]string }](f.Fixture, "env").Env["HOP_WORKSPACE"]
	sendEvent("SubagentStart", `"agent_id":"a"`)
	sendEvent("Stop", `"last_assistant_message":"Summary: Work"`)
	f.requireNoError(os.WriteFile(filepath.Join(workspace, "broken"), nil, 0o600))
	toUser, toAgent := sendEvent("SubagentStop", `"agent_id":"a"`), sendEvent("UserPromptSubmit", `"prompt":"Done?"`)
	if !strings.Contains(toUser, "intact failed") || !strings.Contains(toAgent, "intact failed") {
		t.Errorf("the replies are\n%s%s", toUser, toAgent)
	}
}

func TestOneConversationsFirstPromptDoesNotWaitForAnothers(t *testing.T) {
	f := newFixture(t, map[string]string{".gitattributes": "data filter=slow\n", "data": "x\n", "hop.toml": ""})
	f.RunGit("config", "filter.slow.smudge", f.writeProgram("smudge", "if mkdir $FLAGS/once 2>/dev/null; then touch $FLAGS/blocked; wait_for release; fi; cat"))
	blocked := f.newInstalledHook("claude", "blocked", "UserPromptSubmit", `"prompt":"First"`)
	f.requireNoError(blocked.Start())
	defer func() { _ = blocked.Wait() }()
	defer f.setFlag("release")
	f.waitForFlag("blocked")
	replies := make(chan string, 1)
	go func() {
		replies <- f.RunCommand(f.newInstalledHook("claude", "other", "UserPromptSubmit", `"prompt":"Second"`)).Stdout
	}()
	f.MustWaitUntil("the second conversation's reply", func() bool { return len(replies) > 0 })
	if reply := <-replies; !strings.Contains(reply, "Your workspace is") {
		t.Errorf("the reply is %s", reply)
	}
}

func TestARaceDoesNotRejectAnAgentAtADialog(t *testing.T) {
	f := newFixture(t, nil)
	race := hoptest.RunJSON[struct{ Attempts []hoptest.JSONOutput }](f.Fixture, "run", "--agent", f.writeProgram("quick", "echo quick >file"), "--agent", f.writeProgram("slow", `
		send-hook-event prompt Race; send-hook-event ask make; touch $FLAGS/asking; wait_for answered
		send-hook-event shell 'echo slow >file'; touch $FLAGS/continued; wait_for finish
		send-hook-event finish; wait_for never`), "Race").Attempts
	f.expectExit(6, "wait", race[0].Attempt)
	f.waitForFlag("asking")
	f.RunHop("land", race[0].Attempt)
	statuses := f.loadStatus(race[1].Attempt)
	f.setFlag("answered")
	f.waitForFlag("continued")
	statuses += " " + f.loadStatus(race[1].Attempt)
	f.setFlag("finish")
	f.expectExit(1, "wait", race[1].Attempt)
	if statuses += " " + f.loadStatus(race[1].Attempt); statuses != "waiting working rejected" {
		t.Errorf("the second attempt was %s", statuses)
	}
}

func TestARaceThatCannotStartLeavesNoAgentRunning(t *testing.T) {
	f := newFixture(t, nil)
	f.expectExit(1, "run", "--agent", f.writeProgram("working", "wait_for never"), "--agent", f.writeProgram("broken", "#!/nonexistent\n"), "Race")
	var statuses []string
	for _, attempt := range hoptest.RunJSON[struct{ Attempts []struct{ Status string } }](f.Fixture, "board").Attempts {
		statuses = append(statuses, attempt.Status)
	}
	if slices.Sort(statuses); fmt.Sprint(statuses) != "[cancelled failed]" {
		t.Errorf("the attempts are %s", statuses)
	}
}
