package hook

import (
	"path/filepath"
	"slices"
	"strings"
)

// geminiVariablePrefix marks the environment variables that Gemini CLI's sanitizer always keeps. On
// GitHub Actions it removes Hop's unprefixed variables.
const geminiVariablePrefix = "GEMINI_CLI_"

func newGeminiHarness() *Harness {
	return &Harness{
		Name:                     "gemini",
		Programs:                 []string{"gemini"},
		SessionStartsAtLaunch:    true,
		HeadlessSupportsContinue: true,
		HeadlessReportsPrompt:    true,
		ShowsNotice:              true,
		PromptsOnlyWhenIdle:      true,
		ReportsRunningSubagents:  true, // its subagents exit before their tool call returns
		DialogTexts:              []string{"Do you trust the files in this folder", "Allow execution of", "Apply this change"},
		LoadingTexts:             []string{"Resuming session...", "Initializing..."},
		events: []eventMapping{
			{"SessionStart", SessionStart}, {"BeforeAgent", PromptSubmit}, {"BeforeTool", ToolStart}, {"AfterTool", ToolEnd},
			{"Notification", DialogOpened}, {"AfterAgent", Stop}, {"SessionEnd", SessionEnd},
		},
		tools: toolNames{
			shell:    []string{"run_shell_command"},
			write:    []string{"write_file", "replace"},
			delegate: []string{"invoke_agent"},
			read:     []string{"read_file", "read_many_files", "list_directory", "glob", "grep_search", "google_web_search", "web_fetch", "ask_user"},
		},
		refineEvent:       refineGeminiEvent,
		readFinalMessage:  readGeminiFinalMessage,
		readActivity:      readGeminiActivity,
		hasOtherStopHooks: hasGeminiStopHooks,
		renderReply:       renderGeminiReply,
		buildHandler: func(event eventMapping, command string) jsonObject {
			return jsonObject{"hooks": []any{jsonObject{
				"type": "command", "name": "hop", "command": command, "timeout": event.kind.harnessTimeout().Milliseconds(),
			}}}
		},
		cli: cliSyntax{
			valueFlags: "-m --model -p --prompt -i --prompt-interactive --approval-mode --policy --admin-policy --allowed-mcp-server-names " +
				"--allowed-tools -e --extensions --session-file --session-id --include-directories -o --output-format",
			optionalValueFlags: "-r --resume",
			passthrough: "-v -l --list-extensions --list-models --list-sessions --delete-session " +
				"extension extensions gemma hook hooks mcp models skill skills",
			headless:        "-p --prompt --acp --experimental-acp",
			multiTurn:       "--acp --experimental-acp",
			promptFlags:     "-p --prompt -i --prompt-interactive",
			resumeSelectors: "-r --resume --session-id --session-file",
			resumeByIDFlags: "-r --resume",
			leavesWorkspace: "-w --worktree",

			headlessOnlyFlags: "-o --output-format",
			latestAliases:     []string{"", "latest"},
		},
		injectHooks: injectGeminiHooks,
		preflight:   preflightGemini,
		listStatePaths: func(l *launchBuilder) []string {
			return []string{resolveGeminiDir(l.userTarget()), resolveGeminiMirror(l)}
		},
		listEdits: listGeminiEdits,
		// Gemini CLI asks whether to trust an included directory, in a dialog that it may not draw.
		manualStep: `add "WORKSPACES_DIR": "TRUST_FOLDER" to ~/.gemini/trustedFolders.json; until then gemini's screen may ignore your typing`,
	}
}

func refineGeminiEvent(p *payload, event *Event) {
	event.Message = p.Response
	if event.Kind == DialogOpened && p.Notice != "ToolPermission" {
		event.Kind = ""
	}
	if event.Kind == Stop && isGeminiTurnAborted(event.Transcript) {
		event.Kind = Interrupt
	}
	if event.Prompt == nil || event.Tool != nil {
		return
	}
	event.Key = p.buildTimestampKey()
	// A headless run prepends the SessionStart context to the prompt.
	if strings.HasPrefix(event.Prompt.Text, "<hook_context>") {
		if _, text, found := strings.Cut(event.Prompt.Text, "</hook_context>\n\n"); found {
			event.Prompt.Text = text
		}
	}
}

// isGeminiTurnAborted reports whether loop detection ended the turn. Gemini CLI warns the model of
// a first loop, and at the second sends Stop without recording the response.
func isGeminiTurnAborted(transcript string) bool {
	isUnanswered := false
	for entry := range scanEntriesBackward(transcript) {
		if entry.Type == "gemini" && !isUnanswered {
			return false
		}
		if parts, _ := entry.Content.([]any); entry.Type == "user" && len(parts) > 0 {
			part, _ := parts[0].(map[string]any)
			if text, isPrompt := part["text"].(string); isPrompt {
				return strings.HasPrefix(text, "System: Potential loop detected")
			}
			isUnanswered = true // a tool result
		}
	}
	return false
}

func readGeminiActivity(_, transcript string) ActivitySample {
	return findLastActivity(transcript, func(entry transcriptEntry) Activity {
		text, _ := entry.Content.(string)
		switch {
		case entry.Type == "info" && text == "Request cancelled.", entry.Type == "error" && strings.HasPrefix(text, "[API Error"):
			return Idle
		case entry.Type == "gemini":
			return Busy
		}
		return Unknown
	})
}

func renderGeminiReply(_ Kind, name string, reply Reply) jsonObject {
	if reason := reply.Block + reply.Continue; reason != "" { // encodeReply clears at least one of them
		out := jsonObject{"decision": "deny", "reason": reason}
		if reply.Notice != "" {
			out["systemMessage"] = reply.Notice
		}
		return out
	}
	return renderClaudeReply("", name, reply)
}

// buildGeminiExtension returns the files of an extension with Hop's hooks. Unlike hooks in
// settings, an extension's hooks also run in untrusted directories.
func buildGeminiExtension(h *Harness, hookCommand []string, scope Scope) map[string]string {
	hooks := h.buildHooks(hookCommand, scope)
	// Gemini CLI records no result of its stop hooks. With this setting it runs them in order, and an
	// extension's come last, so those in settings have finished when Stop arrives.
	hooks["AfterAgent"].([]any)[0].(jsonObject)["sequential"] = true
	return map[string]string{
		"gemini-extension.json": encodeJSON(jsonObject{"name": "hop", "version": "1.0.0", "description": ownedFileMarker}),
		"hooks/hooks.json":      encodeJSON(jsonObject{"hooks": hooks}),
	}
}

func injectGeminiHooks(l *launchBuilder) error {
	if err := extendGeminiTrust(l); err != nil {
		return err
	}
	home, err := mirrorGeminiHome(l)
	if err != nil {
		return err
	}
	l.env.set("GEMINI_CLI_HOME", home)
	for _, name := range []string{SocketVariable, injectedVariable} {
		l.env.set(geminiVariablePrefix+name, l.env.get(name))
	}
	if extensions := l.getFlagValues("-e --extensions"); len(extensions) > 0 {
		extensions = slices.DeleteFunc(extensions, func(name string) bool { return strings.EqualFold(name, "none") })
		l.args = l.harness.cli.removeFlags(l.args, "-e --extensions")
		l.prependFlags("--extensions=" + strings.Join(append(extensions, "hop"), ","))
	}
	if l.Resume != "" {
		l.prependFlags(buildGeminiResumeFlag(home, l))
	}
	// An interactive resume would send the prompt first, and then replace it with the old history.
	if l.mustTypePrompt = l.Resume != "" && l.Prompt != "" && !l.headless; !l.mustTypePrompt {
		l.addPromptFlag("--prompt", "--prompt-interactive")
	}
	return nil
}

func listGeminiEdits(h *Harness, target InstallTarget) []fileEdit {
	var edits []fileEdit
	dir, hopSettings := filepath.Join(target.Root, ".gemini"), jsonObject{}
	if target.Scope == User {
		dir = resolveGeminiDir(target)
		edits = newOwnedFileEdits(filepath.Join(dir, "extensions", "hop"), buildGeminiExtension(h, target.HookCommand, User))
	} else {
		hopSettings["hooks"] = h.buildHooks(target.HookCommand, Project)
	}
	if target.WorkspacesDir != "" {
		hopSettings["context"] = jsonObject{"includeDirectories": []any{target.WorkspacesDir}}
	}
	return append(edits, newJSONEdit(filepath.Join(dir, "settings.json"), hopSettings))
}

// resolveGeminiDir returns the user's .gemini directory.
func resolveGeminiDir(target InstallTarget) string {
	return filepath.Join(target.resolveConfigDir("GEMINI_CLI_HOME", "."), ".gemini")
}
