package hook

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"hop/internal/usererr"
)

func newClaudeHarness() *Harness {
	return &Harness{
		Name:                     "claude",
		Programs:                 []string{"claude"},
		SessionStartsAtLaunch:    true,
		HeadlessSupportsContinue: true,
		ContinuesWithoutPrompt:   true,
		HeadlessReportsPrompt:    true,
		ReportsRunningSubagents:  true,
		ShowsNotice:              true,
		ReportsDialogState:       true,
		UnhookedCommands:         []string{"/btw"},
		DialogTexts:              []string{"Trust this repository", "trust this folder", "Do you want to use this API key", "Do you want to proceed"},
		events: []eventMapping{
			{"SessionStart", SessionStart}, {"UserPromptSubmit", PromptSubmit},
			{"PreToolUse", ToolStart}, {"PostToolUse", ToolEnd}, {"PostToolUseFailure", ToolEnd},
			{"PermissionRequest", DialogOpened}, {"SubagentStart", SubagentStart}, {"SubagentStop", SubagentStop},
			{"Stop", Stop}, {"StopFailure", Interrupt}, {"SessionEnd", SessionEnd},
		},
		tools: toolNames{
			shell:    []string{"Bash", "PowerShell", "Monitor"},
			write:    []string{"Write", "Edit", "MultiEdit", "NotebookEdit"},
			delegate: []string{"Agent", "Task", "SendMessage", "Workflow"},
			read:     []string{"Read", "Glob", "Grep", "WebFetch", "WebSearch", "TodoWrite", "AskUserQuestion", "ToolSearch"},
		},
		refineEvent:       refineClaudeEvent,
		readActivity:      readClaudeActivity,
		hasOtherStopHooks: hasClaudeStopHooks,
		classifyVerdict:   classifyClaudeVerdict,
		renderReply:       renderClaudeReply,
		buildHandler:      buildClaudeHandler,
		cli: cliSyntax{
			valueFlags: "--agent --agents --append-system-prompt --append-system-prompt-file --autocompact --debug-file --effort " +
				"--fallback-model --input-format --json-schema --max-budget-usd --max-thinking-tokens --max-turns --model -n --name " +
				"--output-format --permission-mode --permission-prompt-tool --permission-prompts --plugin-dir --plugin-url " +
				"--remote-control-session-name-prefix --session-id --setting-sources --settings --system-prompt " +
				"--system-prompt-file --system-prompt-snapshot",
			optionalValueFlags: "-d --debug --from-pr --prompt-suggestions --remote-control -r --resume --teleport",
			listFlags:          "--add-dir --allowedTools --allowed-tools --betas --disallowedTools --disallowed-tools --file --mcp-config --tools",
			passthrough: "-v accept-program agents attach auth auto-mode doctor gateway import install kill logs mcp plugin plugins " +
				"purge respawn rm setup-token stop ultrareview update upgrade",
			headless:          "-p --print",
			multiTurn:         "--sdk-url",
			resumeSelectors:   "-c --continue -r --resume --session-id --fork-session --from-pr --teleport",
			resumeByIDFlags:   "-r --resume",
			resumeLatestFlags: "-c --continue",
			disableHooksFlags: "--bare --safe-mode",
			leavesWorkspace:   "-w --worktree --bg --background --cloud --desktop --environment",

			headlessOnlyFlags: "--output-format --input-format --include-partial-messages --replay-user-messages --json-schema --max-turns " +
				"--max-budget-usd --permission-prompt-tool",
		},
		injectHooks:    injectClaudeHooks,
		preflight:      preflightClaude,
		listStatePaths: listClaudeStatePaths,
		listEdits:      listClaudeEdits,
	}
}

// refineClaudeEvent sets no Key for prompts: one typed during a turn has that turn's prompt_id.
func refineClaudeEvent(p *payload, event *Event) {
	event.Turn = p.PromptID
	event.Prompt.markNotification("task-notification")
	// Copilot and Cursor run the hooks in Claude Code's settings as well as their own.
	isOtherHarness := p.CursorVersion != "" || p.Timestamp != nil && p.PromptID == ""
	// /compact and /btw send SubagentStop with no SubagentStart.
	if isOtherHarness || event.Kind == SubagentStop && p.AgentType == "" {
		event.Kind = ""
	}
}

// readClaudeActivity reads the status file that each running Claude Code writes for its peers. The
// transcript is insufficient: Esc before the first response adds no entry.
func readClaudeActivity(conversation, transcript string) (latest ActivitySample) {
	dir := filepath.Join(transcript, "..", "..", "..", "sessions")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		var session struct {
			SessionID, Status string
			StatusUpdatedAt   int64
		}
		if filepath.Ext(entry.Name()) != ".json" || json.Unmarshal(readTail(filepath.Join(dir, entry.Name()), 32<<10), &session) != nil {
			continue
		}
		// A killed process leaves a stale file, so the latest status is used.
		if since := time.UnixMilli(session.StatusUpdatedAt); session.SessionID == conversation && since.After(latest.Since) {
			// "shell" means idle, with a command still running in the background.
			latest = ActivitySample{map[string]Activity{"idle": Idle, "shell": Idle, "busy": Busy, "waiting": AwaitingInput}[session.Status], since}
		}
	}
	return latest
}

func listClaudeStatePaths(l *launchBuilder) []string {
	user := l.userTarget()
	return []string{
		user.resolveConfigDir("CLAUDE_CONFIG_DIR", ".claude"), filepath.Join(user.Home, ".claude.json"),
		filepath.Join(user.resolveConfigDir("XDG_CACHE_HOME", ".cache"), "claude-cli-nodejs"),
	}
}

// injectClaudeHooks merges the hooks into the user's --settings, because Claude Code uses only the
// last such flag.
func injectClaudeHooks(l *launchBuilder) error {
	settings, fromFile, err := readClaudeFlagSettings(l)
	if err == nil {
		err = mergeSettings(settings, jsonObject{"hooks": l.harness.buildHooks(l.HookCommand, "")})
	}
	if err != nil {
		return usererr.New(usererr.Invalid, "cannot add Hop's hooks to --settings: %w", err).
			WithHint("give --settings a JSON object, or the path of a file that contains one")
	}
	if settings["disableAllHooks"] == true {
		return l.newHooksDisabledError("disableAllHooks in --settings", "remove disableAllHooks")
	}
	value := encodeJSON(settings)
	if fromFile { // settings from a file may be secret, so they stay off the command line
		path := filepath.Join(l.TempDir, "claude-settings.json")
		if err := writeFile(path, []byte(value)); err != nil {
			return err
		}
		value = path
	}
	l.args = l.harness.cli.removeFlags(l.args, "--settings")
	l.prependFlags("--settings", value)
	if l.Confined {
		l.env.set("CLAUDE_CODE_TMPDIR", l.TempDir)
	}
	l.prependOption("--resume", l.Resume)
	l.appendPositional(l.Prompt)
	return nil
}

// readClaudeFlagSettings reads the user's last --settings value, if any.
func readClaudeFlagSettings(l *launchBuilder) (settings jsonObject, fromFile bool, err error) {
	values := l.getFlagValues("--settings")
	if len(values) == 0 {
		return jsonObject{}, false, nil
	}
	value := values[len(values)-1]
	data := []byte(value)
	if fromFile = !strings.HasPrefix(strings.TrimLeft(value, byteOrderMark+" \t\r\n"), "{"); fromFile {
		if data, err = os.ReadFile(resolvePath(cmp.Or(l.Cwd, l.Dir), value)); err != nil {
			return nil, true, err
		}
	}
	settings, err = decodeSettings(data)
	return settings, fromFile, err
}

// preflightClaude fails rather than override disableAllHooks, which would also enable the user's
// other hooks.
func preflightClaude(_ context.Context, l *launchBuilder) error {
	if l.env.isEnabled("CLAUDE_CODE_SIMPLE") { // set by --bare
		return l.newHooksDisabledError("CLAUDE_CODE_SIMPLE", "unset it")
	}
	if settings, _, _ := readClaudeFlagSettings(l); settings["disableAllHooks"] == false {
		return nil
	}
	isDisabled, file := findSetting([]string{
		filepath.Join(l.Root, ".claude", "settings.local.json"),
		filepath.Join(l.findWorkspaceRoot(), ".claude", "settings.json"),
		filepath.Join(l.userTarget().resolveConfigDir("CLAUDE_CONFIG_DIR", ".claude"), "settings.json"),
	}, "disableAllHooks")
	if isDisabled == true {
		return l.newHooksDisabledError("disableAllHooks in "+file, `remove it, or add --settings '{"disableAllHooks":false}' for this launch`)
	}
	return nil
}

// listClaudeEdits uses settings.local.json for a project, because that file is not committed.
func listClaudeEdits(h *Harness, target InstallTarget) []fileEdit {
	path := filepath.Join(target.Root, ".claude", "settings.local.json")
	if target.Scope == User {
		path = filepath.Join(target.resolveConfigDir("CLAUDE_CONFIG_DIR", ".claude"), "settings.json")
	}
	hopSettings := jsonObject{"hooks": h.buildHooks(target.HookCommand, target.Scope)}
	if target.WorkspacesDir != "" {
		hopSettings["permissions"] = jsonObject{"additionalDirectories": []any{target.WorkspacesDir}}
	}
	return []fileEdit{newJSONEdit(path, hopSettings)}
}
