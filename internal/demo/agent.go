package demo

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"hop/internal/environ"
	"hop/internal/poll"
	"hop/supervise"
)

// syncDirVariable names the directory through which the scenario controls the agents. The
// scenario creates a trigger file to start a step, and the agent writes a result file.
const syncDirVariable, resultSuffix = "HOP_DEMO_SYNC_DIR", ".done"

// agentScript replaces a model with a fixed list of steps.
type agentScript struct {
	name   string
	prompt string
	steps  []func(*scriptedAgent)
}

var settingsAgent = agentScript{"prefs-bot", "Let accounts have several emails", []func(*scriptedAgent){
	func(a *scriptedAgent) {
		a.runHop("claim", "add", "component:account")
		a.writeFileSet("settings")
		a.runHop("fact", "add", "--type", "invariant", "--at", "account/profile.js:2", "The first email is the primary one.")
		a.endTurn("Summary: Let accounts have several emails")
	},
}}

var authAgent = agentScript{"auth-bot", "Add password reset emails", []func(*scriptedAgent){
	func(a *scriptedAgent) {
		a.runHop("claim", "add", "component:auth")
		a.writeFileSet("auth")
		a.runHop("fact", "add", "--type", "capability", "--at", "auth/reset.js", "Passwords can be reset by email.")
	},
	func(a *scriptedAgent) { a.endTurn("Summary: Add password reset emails") },
	func(a *scriptedAgent) {
		a.writeFileSet("fixed")
		a.endTurn("It calls primaryEmail now.\nSummary: Add password reset emails")
	},
}}

var agents = []agentScript{authAgent, settingsAgent}

// stepResult is the content of a result file.
type stepResult struct {
	Actions      []string
	RepairPrompt string // Hop's reply to the end of the turn, if the landing failed
	Error        string
}

// scriptedAgent runs an agentScript and sends Claude Code's hook events. Once err is
// set, its methods run no command.
type scriptedAgent struct {
	executables supervise.Executables
	name, dir   string
	result      stepResult
	err         error
}

func findAgentIndex(program string) int {
	return slices.IndexFunc(agents, func(s agentScript) bool { return s.name == filepath.Base(program) })
}

// IsAgent reports whether program, a process's argv[0], names one of the demo's agents.
func IsAgent(program string) bool { return findAgentIndex(program) >= 0 }

// RunAgent runs the script of the agent that program names, in the workspace dir.
func RunAgent(ctx context.Context, program, dir string, env []string, executables supervise.Executables) error {
	script := agents[findAgentIndex(program)]
	a := &scriptedAgent{executables: executables, name: script.name, dir: dir}
	a.sendHookEvent("SessionStart", payload{"source": "startup"})
	a.sendHookEvent("UserPromptSubmit", payload{"prompt": script.prompt})
	for i, runStep := range script.steps {
		trigger := script.triggerPath(environ.Get(env, syncDirVariable), i)
		if err := waitUntil(ctx, "the file "+trigger, func() bool { return pathExists(trigger) }); err != nil {
			return err
		}
		a.result = stepResult{}
		if runStep(a); a.err != nil {
			a.result.Error = a.err.Error()
		}
		encoded, err := json.Marshal(a.result)
		if err := errors.Join(err, renameio.WriteFile(trigger+resultSuffix, encoded, 0o600, renameio.WithTempDir(filepath.Dir(trigger))), a.err); err != nil {
			return err
		}
	}
	a.sendHookEvent("SessionEnd", payload{})
	return a.err
}

func (s agentScript) triggerPath(syncDir string, stepIndex int) string {
	return filepath.Join(syncDir, fmt.Sprint(s.name, "-", stepIndex))
}

type payload map[string]any

// sendHookEvent runs the hook command, and returns the reason if Hop blocked the event.
func (a *scriptedAgent) sendHookEvent(event string, fields payload) (blockReason string) {
	if a.err != nil {
		return ""
	}
	fields["hook_event_name"], fields["session_id"], fields["cwd"] = event, a.name, a.dir
	input, err := json.Marshal(fields)
	cmd := exec.Command(a.executables.HookCommand[0], slices.Concat(a.executables.HookCommand[1:], []string{"claude"})...)
	cmd.Stdin = bytes.NewReader(input)
	output, runErr := cmd.Output()
	var reply struct{ Reason string }
	if err = errors.Join(err, runErr); err == nil && len(output) > 0 {
		err = json.Unmarshal(output, &reply, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		a.err = fmt.Errorf("send the %s hook event: %w", event, err)
	}
	return reply.Reason
}

// callTool calls run between the PreToolUse and PostToolUse events, and records action.
func (a *scriptedAgent) callTool(action, toolName string, input payload, run func() error) {
	call := payload{"tool_name": toolName, "tool_input": input, "tool_use_id": fmt.Sprint(time.Now().UnixNano())}
	if a.sendHookEvent("PreToolUse", call); a.err == nil {
		a.err = run()
	}
	a.sendHookEvent("PostToolUse", call)
	a.result.Actions = append(a.result.Actions, action)
}

func (a *scriptedAgent) runHop(args ...string) {
	line := formatCommandLine(args)
	a.callTool("runs "+line, "Bash", payload{"command": line}, func() error {
		if output, err := exec.Command(a.executables.Hop, args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", line, err, output)
		}
		return nil
	})
}

// writeFileSet copies the embedded directory files/NAME into the workspace.
func (a *scriptedAgent) writeFileSet(name string) {
	files, _ := fs.Glob(openFileSet(name), "*/*") // fails only for a malformed pattern
	for _, file := range files {
		path := filepath.Join(a.dir, file)
		a.callTool("writes "+file, "Write", payload{"file_path": path}, func() error {
			content, err := fs.ReadFile(openFileSet(name), file)
			return errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, content, 0o666))
		})
	}
}

func (a *scriptedAgent) endTurn(message string) {
	a.result.RepairPrompt = a.sendHookEvent("Stop", payload{"last_assistant_message": message})
	a.result.Actions = append(a.result.Actions, "ends its turn")
}

// waitTimeout limits every wait, so that an agent exits even if the demo was killed.
const waitTimeout = 2 * time.Minute

func waitUntil(ctx context.Context, description string, condition func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, waitTimeout, fmt.Errorf("timed out after %s waiting for %s", waitTimeout, description))
	defer cancel()
	return poll.Until(ctx, 10*time.Millisecond, func() (bool, error) { return condition(), nil })
}

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
