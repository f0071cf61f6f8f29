package hook

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
)

func newCopilotHarness() *Harness {
	return &Harness{
		Name:                     "copilot",
		Programs:                 []string{"copilot"},
		HeadlessSupportsContinue: true,
		HeadlessReportsPrompt:    true,
		ShowsNotice:              true,
		MidTurnInputBypassesHook: true,
		PromptsOnlyWhenIdle:      true,
		DialogTexts:              []string{"Confirm folder trust", "Do you want to run this command", "Allow directory access"},
		events: []eventMapping{
			{"sessionStart", SessionStart}, {"userPromptSubmitted", PromptSubmit},
			{"preToolUse", ToolStart}, {"postToolUse", ToolEnd}, {"postToolUseFailure", ToolEnd}, {"notification", DialogOpened},
			{"subagentStart", SubagentStart}, {"subagentStop", SubagentStop},
			{"agentStop", Stop}, {"sessionEnd", SessionEnd},
		},
		tools: toolNames{ // a subagent fires the prompt hook itself
			shell: []string{"bash", "powershell"},
			write: []string{"create", "edit"},
			patch: []string{"apply_patch"},
			read:  []string{"view", "glob", "grep", "rg", "web_fetch", "ask_user", "report_intent"},
		},
		normalizePayload: normalizeCopilotPayload,
		refineEvent:      refineCopilotEvent,
		readFinalMessage: readCopilotFinalMessage,
		locateTranscript: func(user InstallTarget, conversation string) string {
			return filepath.Join(user.resolveConfigDir("COPILOT_HOME", ".copilot"), "session-state", conversation, "events.jsonl")
		},
		readActivity:      readCopilotActivity,
		hasOtherStopHooks: hasCopilotStopHooks,
		classifyVerdict:   classifyCopilotVerdict,
		renderReply:       renderCopilotReply,
		buildHandler: func(event eventMapping, command string) jsonObject {
			return jsonObject{"type": "command", "bash": command, "timeoutSec": int(event.kind.harnessTimeout().Seconds())}
		},
		cli: cliSyntax{
			valueFlags: "-i --interactive -p --prompt --model --reasoning-effort --context --auto-tier --agent -n --name --session-id " +
				"--log-dir --extension-sdk-path --log-level --stream --output-format --add-dir --attachment --disable-mcp-server " +
				"--add-github-mcp-toolset --add-github-mcp-tool --plugin-dir --additional-mcp-config --mcp-github-auth " +
				"--max-autopilot-continues --mode --dynamic-retrieval --enable-mcp-server --max-ai-credits --usage-output-file",
			optionalValueFlags: "-r --resume --share --bash-env --mouse",
			listFlags:          "--allow-tool --deny-tool --available-tools --excluded-tools --secret-env-vars --allow-url --deny-url",
			passthrough: "-v app completion config help init instruction login lsp mcp memories plugin sandbox sessions skill " +
				"update version workflow",
			headless:          "-p --prompt --acp",
			multiTurn:         "--acp",
			promptFlags:       "-p --prompt -i --interactive",
			resumeSelectors:   "-r --resume --continue --session-id -n --name",
			resumeByIDFlags:   "-r --resume",
			resumeLatestFlags: "--continue",
			leavesWorkspace:   "-C --connect",

			headlessOnlyFlags: "-s --silent --output-format --share --share-gist --attachment",
		},
		injectHooks: injectCopilotHooks,
		preflight:   preflightCopilot,
		listStatePaths: func(l *launchBuilder) []string {
			user := l.userTarget()
			return []string{
				user.resolveConfigDir("COPILOT_HOME", ".copilot"),
				user.resolveConfigDir("COPILOT_CACHE_HOME", filepath.Join(user.resolveConfigDir("XDG_CACHE_HOME", ".cache"), "copilot")),
			}
		},
		listEdits:  listCopilotEdits,
		manualStep: "when copilot asks for access to WORKSPACES_DIR, allow it",
	}
}

// copilotPayload has no event name, so the hook's command line supplies it.
type copilotPayload struct {
	CopilotSession    string          `json:"sessionId"`
	CopilotAgent      string          `json:"agentId"`
	CopilotParent     string          `json:"parentAgentId"`
	CopilotTranscript string          `json:"transcriptPath"`
	CopilotTool       string          `json:"toolName"`
	CopilotArgs       json.RawMessage `json:"toolArgs"`
	CopilotResponse   string          `json:"response"`
}

func normalizeCopilotPayload(p *payload) {
	p.Session, p.Agent = cmp.Or(p.CopilotParent, p.CopilotSession), p.CopilotAgent
	p.ToolName, p.ToolInput = p.CopilotTool, p.CopilotArgs
	p.Transcript, p.Message = p.CopilotTranscript, p.CopilotResponse
	if p.Source == "new" {
		p.Source = Startup
	}
}

func refineCopilotEvent(p *payload, event *Event) {
	event.Prompt.markNotification("system_notification")
	switch {
	case event.Kind == PromptSubmit:
		event.Key = p.buildTimestampKey()
	case event.Kind == Stop && p.Agent != "", // subagentStop follows
		event.Kind == DialogOpened && p.Notice != "permission_prompt" && p.Notice != "elicitation_dialog":
		event.Kind = ""
	case event.Kind == Stop:
		event.payloadTimestamp = string(p.Timestamp)
	}
}

// readCopilotActivity also replaces the errorOccurred event, which does not report whether the
// request will be retried.
func readCopilotActivity(_, transcript string) ActivitySample {
	return findLastActivity(transcript, func(entry transcriptEntry) Activity {
		switch {
		case entry.AgentID != "":
		case entry.Type == "abort", entry.Type == "session.error":
			return Idle
		case entry.Type == "assistant.turn_start":
			return Busy
		}
		return Unknown
	})
}

// renderCopilotReply never returns "allow", which would skip the user's approval.
func renderCopilotReply(kind Kind, _ string, reply Reply) jsonObject {
	switch {
	case reply.Block != "" && kind == ToolStart:
		return jsonObject{"permissionDecision": "deny", "permissionDecisionReason": reply.Block}
	case reply.Block != "" && kind == PromptSubmit:
		return jsonObject{"decision": "block", "reason": reply.Block}
	case reply.Continue != "":
		return jsonObject{"decision": "block", "reason": reply.Continue}
	case reply.Context != "":
		return jsonObject{"additionalContext": reply.Context}
	case reply.Notice != "" && kind == Stop:
		return jsonObject{"type": "progress", "message": reply.Notice}
	default:
		return nil
	}
}

func injectCopilotHooks(l *launchBuilder) error {
	plugin, err := l.writeGeneratedFiles(map[string]string{
		"plugin.json": encodeJSON(jsonObject{"name": "hop", "version": "1.0.0", "hooks": "hooks.json"}),
		"hooks.json":  encodeJSON(jsonObject{"version": 1, "hooks": l.harness.buildHooks(l.HookCommand, "")}),
	})
	if err != nil {
		return err
	}
	l.prependFlags("--plugin-dir", plugin)
	l.prependOption("--resume", l.Resume)
	l.addPromptFlag("--prompt", "--interactive")
	return nil
}

// preflightCopilot reads Claude Code's project settings too, as Copilot CLI does.
func preflightCopilot(_ context.Context, l *launchBuilder) error {
	for _, file := range []string{
		filepath.Join(l.findWorkspaceRoot(), ".github", "copilot", "settings.local.json"),
		filepath.Join(l.findWorkspaceRoot(), ".github", "copilot", "settings.json"),
		filepath.Join(l.findWorkspaceRoot(), ".claude", "settings.local.json"),
		filepath.Join(l.findWorkspaceRoot(), ".claude", "settings.json"),
		filepath.Join(l.userTarget().resolveConfigDir("COPILOT_HOME", ".copilot"), "settings.json"),
	} {
		if isDisabled, _ := findSetting([]string{file}, "disableAllHooks"); isDisabled == true {
			return l.newHooksDisabledError("disableAllHooks in "+file, "remove that setting")
		}
	}
	return nil
}

func listCopilotEdits(h *Harness, target InstallTarget) []fileEdit {
	dir := target.selectDir(target.resolveConfigDir("COPILOT_HOME", ".copilot"), ".github")
	return []fileEdit{newJSONEdit(filepath.Join(dir, "hooks", "hop.json"), jsonObject{"version": 1, "hooks": h.buildHooks(target.HookCommand, target.Scope)})}
}
