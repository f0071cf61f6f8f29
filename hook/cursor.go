package hook

import (
	"cmp"
	"context"
	"path/filepath"

	"hop/internal/usererr"
)

const cursorName = "cursor"

// newCursorHarness is based on Cursor's documentation. It has never been run against Cursor, which
// requires an account and cannot use a scripted model.
func newCursorHarness() *Harness {
	return &Harness{
		Name:        cursorName,
		Programs:    []string{"cursor-agent", "agent"},
		DialogTexts: []string{"Workspace Trust Required", "Run this command?"},
		events: []eventMapping{
			{"sessionStart", SessionStart}, {"beforeSubmitPrompt", PromptSubmit},
			{"preToolUse", ToolStart}, {"postToolUse", ToolEnd}, {"postToolUseFailure", ToolEnd},
			{"subagentStart", SubagentStart}, {"subagentStop", SubagentStop},
			{"afterAgentResponse", AssistantMessage}, {"stop", Stop}, {"sessionEnd", SessionEnd},
		},
		tools: toolNames{
			shell:    []string{"Shell"},
			write:    []string{"Write", "Delete"},
			delegate: []string{"Task"},
			read:     []string{"Read", "Grep"},
		},
		normalizePayload: normalizeCursorPayload,
		refineEvent: func(p *payload, event *Event) {
			if event.Kind == Stop && p.Status != "completed" {
				event.Kind = Interrupt
			}
		},
		readFinalMessage:  readCursorFinalMessage,
		hasOtherStopHooks: hasCursorStopHooks,
		renderReply:       renderCursorReply,
		buildHandler:      buildCursorHandler,
		cli: cliSyntax{
			valueFlags:         "-m --model --mode --api-key -H --header --output-format --plugin-dir --sandbox",
			optionalValueFlags: "--resume",
			passthrough:        "-v --list-models about create-chat generate-rule help install-shell-integration login logout mcp models status uninstall-shell-integration update whoami",
			headless:           "-p --print",
			resumeSelectors:    "--resume --continue",
			resumeByIDFlags:    "--resume",
			resumeLatestFlags:  "--continue",
			leavesWorkspace:    "--workspace -w --worktree -c --cloud",

			headlessOnlyFlags: "--output-format --stream-partial-output --trust",
		},
		injectHooks: prepareCursorLaunch,
		preflight:   preflightCursor,
		listStatePaths: func(l *launchBuilder) []string {
			user := l.userTarget()
			return []string{filepath.Join(user.Home, ".cursor"), filepath.Join(user.resolveConfigDir("XDG_CONFIG_HOME", ".config"), "cursor")}
		},
		listEdits:  listCursorEdits,
		manualStep: "when Cursor asks to edit files under WORKSPACES_DIR, allow it",
	}
}

type cursorPayload struct {
	CursorVersion string   `json:"cursor_version"`
	Conversation  string   `json:"conversation_id"`
	Parent        string   `json:"parent_conversation_id"`
	Subagent      string   `json:"subagent_id"`
	Roots         []string `json:"workspace_roots"`
	Status        string   `json:"status"`
	Text          string   `json:"text"`
	LoopCount     int      `json:"loop_count"`
}

func normalizeCursorPayload(p *payload) {
	p.Session, p.Agent = cmp.Or(p.Parent, p.Conversation, p.Session), p.Subagent
	p.Message, p.StopHookActive = p.Text, p.LoopCount > 0
	if len(p.Roots) > 0 { // a user's hooks run in ~/.cursor
		p.Cwd = resolvePath(p.Roots[0], p.Cwd)
	}
	if p.Event == "sessionStart" {
		p.Source = Startup
	}
}

// renderCursorReply always returns an object, because Cursor treats empty output as a failure.
func renderCursorReply(kind Kind, _ string, reply Reply) jsonObject {
	out := jsonObject{}
	switch {
	case kind == PromptSubmit:
		out["continue"] = reply.Block == ""
	case reply.Block != "":
		out["permission"], out["agent_message"] = "deny", reply.Block
	case reply.Continue != "":
		out["followup_message"] = reply.Continue
	}
	if reply.Block != "" {
		out["user_message"] = reply.Block
	}
	if reply.Context != "" && kind != SubagentStart {
		out["additional_context"] = reply.Context
	}
	return out
}

func buildCursorHandler(event eventMapping, command string) jsonObject {
	handler := jsonObject{"command": command, "timeout": int(event.kind.harnessTimeout().Seconds())}
	if event.kind == PromptSubmit {
		handler["failClosed"] = true
	}
	if event.kind == Stop {
		handler["loop_limit"] = nil // Hop counts its own retries
	}
	return handler
}

// prepareCursorLaunch injects no hooks. Interactive Cursor ignores per-launch hooks, so the user's
// installed hooks report to this launch's socket.
func prepareCursorLaunch(l *launchBuilder) error {
	l.env.set(injectedVariable, "")
	l.prependOption("--resume", l.Resume)
	l.appendPositional(l.Prompt)
	return nil
}

func preflightCursor(_ context.Context, l *launchBuilder) error {
	const hint = "run hop hooks install cursor --user"
	status, err := l.harness.ReadStatus(l.userTarget())
	switch {
	case err != nil:
		return err
	case status.State == Installed:
	case l.headless: // the wrapper records the prompt and the exit itself
		l.warnings = append(l.warnings, "Cursor's tool calls will not be recorded; "+hint)
	default:
		return usererr.New(usererr.NeedsApproval, "Cursor reads hooks only from its settings, and Hop's are not installed; nothing was started").
			WithHint(hint)
	}
	return nil
}

func listCursorEdits(h *Harness, target InstallTarget) []fileEdit {
	dir := target.selectDir(target.Home, ".")
	return []fileEdit{newJSONEdit(filepath.Join(dir, ".cursor", "hooks.json"), jsonObject{"version": 1, "hooks": h.buildHooks(target.HookCommand, target.Scope)})}
}
