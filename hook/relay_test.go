package hook_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"hop/hook"
)

// runHook runs hop-hook in this process. The test fails unless it exits 0 with empty stderr.
func runHook(t *testing.T, socket, payload string, args ...string) string {
	t.Helper()
	return runHookWithEnv(t, []string{hook.SocketVariable + "=" + socket, "PATH=" + os.Getenv("PATH")}, strings.NewReader(payload), args...)
}

func runHookWithEnv(t *testing.T, env []string, stdin io.Reader, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if status := hook.Main(args, env, stdin, &stdout, &stderr); status != 0 || stderr.Len() > 0 {
		t.Errorf("hop-hook %v exited %d: %s", args, status, &stderr)
	}
	return strings.TrimSpace(stdout.String())
}

func encodeClaudeEvent(name, cwd string) string {
	payload, _ := json.Marshal(map[string]string{"hook_event_name": name, "session_id": "../a b", "cwd": cwd, "prompt": "continue"})
	return string(payload)
}

func TestRepliesUseEachHarnessFormat(t *testing.T) {
	t.Parallel()
	const payload = `{"session_id":"s","sessionId":"s","prompt":"p","tool_name":"x","toolName":"x","status":"completed"}`
	blocking, informational := hook.Reply{Block: "B", Context: "C", Continue: "H"}, hook.Reply{Context: "C", Notice: "N"}
	for _, c := range []struct {
		args     string
		reply    hook.Reply
		expected string
	}{
		{"claude UserPromptSubmit", blocking, `{"decision":"block","reason":"B"}`},
		{"claude UserPromptSubmit", informational, `{"hookSpecificOutput":{"additionalContext":"C","hookEventName":"UserPromptSubmit"},"systemMessage":"N"}`},
		{"claude PreToolUse", blocking, `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny","permissionDecisionReason":"B"}}`},
		{"claude Stop", blocking, `{"decision":"block","reason":"H"}`},
		{"claude SessionEnd", blocking, ``},
		{"codex Stop", informational, `{"systemMessage":"N"}`},
		{"codex Stop", hook.Reply{Block: "B"}, ``},
		{"gemini BeforeAgent", blocking, `{"decision":"deny","reason":"B"}`},
		{"gemini AfterAgent", blocking, `{"decision":"deny","reason":"H"}`},
		{"copilot preToolUse", informational, ``},
		{"copilot postToolUse", blocking, `{"additionalContext":"C"}`},
		{"opencode session.idle", blocking, `{"reply":{"continue":"H"}}`},
		{"cursor beforeSubmitPrompt", blocking, `{"continue":false,"user_message":"B"}`},
		{"cursor beforeSubmitPrompt", informational, `{"additional_context":"C","continue":true}`},
		{"cursor preToolUse", blocking, `{"agent_message":"B","permission":"deny","user_message":"B"}`},
		{"cursor preToolUse", informational, `{}`},
		{"cursor stop", blocking, `{"followup_message":"H"}`},
	} {
		s := startSupervisor(t, func(hook.Event) hook.Reply { return c.reply })
		if actual := runHook(t, s.socket, payload, strings.Fields(c.args)...); actual != c.expected || len(s.listEvents()) != 1 {
			t.Errorf("%s replied %s\nexpected %s", c.args, actual, c.expected)
		}
	}
}

func TestTheSamePromptTwiceIsTwoEvents(t *testing.T) {
	t.Parallel()
	s := startSupervisor(t, replyEmpty)
	for range 2 {
		runHook(t, s.socket, readFile(t, "testdata/claude/UserPromptSubmit-queued.json"), "claude")
	}
	events := s.listEvents()
	if len(events) != 2 || events[0].Key != "" || events[0].Caller != (hook.Caller{PID: os.Getpid(), ParentPID: os.Getppid()}) {
		t.Errorf("actual %+v", events)
	}
}

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic("private") }

func TestOnlyAPromptFailsClosed(t *testing.T) {
	t.Parallel()
	const valid = `{"session_id":"s","prompt":"private","tool_name":"Bash"}`
	s := startSupervisor(t, replyEmpty)
	for _, c := range []struct {
		name, socket, cause string
		stdin               func() io.Reader
	}{
		{"no supervisor", s.socket + "-missing", "connect to the supervisor", func() io.Reader { return strings.NewReader(valid) }},
		{"truncated", s.socket, "not the JSON", func() io.Reader { return strings.NewReader(valid[:30]) }},
		{"empty", s.socket, "not the JSON", func() io.Reader { return strings.NewReader("") }},
		{"wrong type", s.socket, "not the JSON", func() io.Reader { return strings.NewReader(`{"session_id":"s","prompt":["private"]}`) }},
		{"too large", s.socket, "64 MB", func() io.Reader { return bytes.NewReader(make([]byte, hook.MaxPayloadBytes+1)) }},
		{"panic", s.socket, "unexpectedly", func() io.Reader { return panickingReader{} }},
	} {
		env := []string{hook.SocketVariable + "=" + c.socket}
		actual := runHookWithEnv(t, env, c.stdin(), "claude", "UserPromptSubmit")
		if !strings.Contains(actual, `"block"`) || !strings.Contains(actual, c.cause) || !strings.Contains(actual, "hint:") || strings.Contains(actual, "private") {
			t.Errorf("%s: a prompt returned %s", c.name, actual)
		}
		if actual := runHookWithEnv(t, env, c.stdin(), "claude", "Stop"); !strings.HasPrefix(actual, `{"systemMessage"`) {
			t.Errorf("%s: a stop returned %s", c.name, actual)
		}
		if actual := runHookWithEnv(t, env, c.stdin(), "claude", "PreToolUse"); actual != "" {
			t.Errorf("%s: a tool returned %s", c.name, actual)
		}
	}
	if actual := runHook(t, s.socket+"-missing", readFile(t, "testdata/claude/PreToolUse-Agent.json"), "claude"); !strings.Contains(actual, `"deny"`) {
		t.Errorf("a subagent's prompt actual %s", actual)
	}
	if actual := runHook(t, s.socket, `{"hook_event_name":"UserPromptSubmit","pro`, "claude"); !strings.Contains(actual, `"block"`) {
		t.Errorf("a broken prompt with no event argument returned %s", actual)
	}
	if actual := runHook(t, s.socket, `{"hook_event_name":"Future","source":{}}`, "claude"); actual != "" || len(s.listEvents()) > 0 {
		t.Errorf("an unknown event returned %q; the supervisor saw %+v", actual, s.listEvents())
	}
}

func TestUsageErrorsExitWithStatusOne(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{nil, {"emacs"}, {"claude"}} {
		var stderr bytes.Buffer
		status := hook.Main(args, []string{"HOP_SOCKET=unused"}, strings.NewReader("{"), io.Discard, &stderr)
		if status != 1 || !strings.Contains(stderr.String(), "hint:") {
			t.Errorf("%v exited %d: %s", args, status, &stderr)
		}
	}
}

func TestUnresponsiveSupervisorTimesOut(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	defer close(release)
	s := startSupervisor(t, func(hook.Event) hook.Reply { <-release; return hook.Reply{Notice: "late"} })
	if actual := runHook(t, s.socket, encodeClaudeEvent("SessionEnd", "/"), "claude"); actual != "" {
		t.Errorf("actual %s", actual)
	}
}

func TestInstalledHookFindsOrStartsItsSupervisor(t *testing.T) {
	t.Parallel()
	root, workspace := createCheckout(t)
	s := startSupervisor(t, replyEmpty)
	send := func(name, cwd string) string {
		return runHook(t, "", encodeClaudeEvent(name, cwd), "claude", name, "--installed=user")
	}
	if actual := send("UserPromptSubmit", root) + send("UserPromptSubmit", "/"); actual != "" {
		t.Errorf("outside a Hop project: %s", actual)
	}
	must(t, os.Mkdir(filepath.Join(root, ".git", "hop"), 0o700))
	if actual := send("UserPromptSubmit", root); !strings.Contains(actual, `not sent: the policy is not approved\nhint: hop trust"`) {
		t.Errorf("when adoption fails: %s", actual)
	}

	writeFile(t, filepath.Join(root, ".git", "hop", "socket"), s.socket)
	nested := filepath.Join(workspace, "vendored")
	writeFile(t, filepath.Join(nested, ".git", "HEAD"), "")
	if actual := send("Stop", root) + send("UserPromptSubmit", nested); actual != "" || len(s.listEvents()) > 0 {
		t.Errorf("a supervisor was started without cause: %s", actual)
	}
	if actual := send("UserPromptSubmit", root) + send("Stop", workspace) + send("UserPromptSubmit", nested); actual != "" || len(s.listEvents()) != 3 {
		t.Errorf("actual %q and %+v", actual, s.listEvents())
	}
}

func TestDuplicateRegistrationsReportAnEventOnce(t *testing.T) {
	t.Parallel()
	registrations := [][]string{{"claude", "--installed=user"}, {"claude", "--installed=project"}, {"claude"}}
	for injected, registrations := range map[string][][]string{"claude": registrations, "": registrations[:2]} {
		s := startSupervisor(t, replyEmpty)
		env := []string{"GEMINI_CLI_HOP_SOCKET=" + s.socket, "HOP_HOOKS=" + injected}
		for round := range 20 {
			var hooks sync.WaitGroup
			for _, args := range registrations {
				hooks.Go(func() { runHookWithEnv(t, env, strings.NewReader(encodeClaudeEvent("UserPromptSubmit", "/")), args...) })
			}
			hooks.Wait()
			if n := len(s.listEvents()); n != round+1 {
				t.Fatalf("%d prompts made %d events", round+1, n)
			}
		}
	}
}

func TestOtherHarnessesRunningClaudesHooksAreIgnored(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"copilot/claude-compat.UserPromptSubmit.json", "cursor/beforeSubmitPrompt.json"} {
		if actual := runHook(t, "missing", readFile(t, "testdata/"+file), "claude", "UserPromptSubmit"); actual != "" {
			t.Errorf("%s returned %s", file, actual)
		}
	}
}

func TestAMissingInstalledHookBlocksOnlyPromptsInHopProjects(t *testing.T) {
	t.Parallel()
	root, _ := createCheckout(t)
	home, program := t.TempDir(), filepath.Join(t.TempDir(), "hop-hook")
	report, err := lookupHarness(t, "cursor").Install(hook.InstallTarget{Scope: hook.User, Home: home, HookCommand: []string{program}})
	must(t, err)
	var settings struct {
		Hooks map[string][]struct{ Command string }
	}
	must(t, json.Unmarshal([]byte(readFile(t, report.Files[0])), &settings))
	run := func(event string) string {
		cmd := exec.Command("/bin/sh", "-c", settings.Hooks[event][0].Command)
		cmd.Dir, cmd.Env = root, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
		out, err := cmd.Output()
		must(t, err)
		return strings.TrimSpace(string(out))
	}
	if actual := run("beforeSubmitPrompt"); actual != `{"continue":true}` {
		t.Errorf("outside a project: %s", actual)
	}
	must(t, os.Mkdir(filepath.Join(root, ".git", "hop"), 0o700))
	if prompt, stop := run("beforeSubmitPrompt"), run("stop"); !strings.Contains(prompt, `"continue":false`) || stop != "{}" {
		t.Errorf("in a project: %s and %s", prompt, stop)
	}
	echo, err := exec.LookPath("echo")
	must(t, err)
	must(t, os.Symlink(echo, program))
	if actual := run("beforeSubmitPrompt"); strings.Contains(actual, "continue") {
		t.Errorf("with hop-hook present: %s", actual)
	}
}

func TestHopHookLinksNothingSlowToStart(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("go", "list", "-buildvcs=false", "-deps", "hop/cmd/hop-hook")
	cmd.Env = append(os.Environ(), "GOOS=darwin", "GOARCH=arm64", "CGO_ENABLED=1")
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	must(t, err)
	for name := range strings.FieldsSeq(string(out)) {
		if slices.Contains([]string{"net", "os/user", "runtime/cgo", "regexp", "crypto"}, name) || strings.Contains(name, "gopsutil") {
			t.Errorf("hop-hook imports %s", name)
		}
	}
}
