package hook

import (
	"cmp"
	_ "embed"
	"path/filepath"
	"strings"

	"hop/internal/usererr"
)

// opencodeSource is a plugin that emulates command hooks, which opencode lacks. Its payloads use
// Claude Code's field names.
//
//go:embed opencode.js
var opencodeSource string

func newOpencodeHarness() *Harness {
	return &Harness{
		Name:                    "opencode",
		Programs:                []string{"opencode"},
		HeadlessReportsPrompt:   true,
		ReportsRunningSubagents: true,
		ShowsNotice:             true,
		DialogTexts:             []string{"Permission required"},
		events: []eventMapping{
			{"session.start", SessionStart}, {"chat.message", PromptSubmit},
			{"tool.execute.before", ToolStart}, {"tool.execute.after", ToolEnd}, {"permission.asked", DialogOpened},
			{"subagent.start", SubagentStart}, {"subagent.stop", SubagentStop},
			{"session.idle", Stop}, {"session.error", Interrupt}, {"dispose", SessionEnd},
		},
		tools: toolNames{ // a subagent fires the prompt hook itself
			shell: []string{"bash"},
			write: []string{"write", "edit", "multiedit"},
			patch: []string{"apply_patch"},
			read:  []string{"read", "glob", "grep", "list", "webfetch", "websearch", "todowrite", "question", "skill"},
		},
		refineEvent: func(p *payload, event *Event) {
			if event.Prompt != nil {
				event.Key = p.MessageID
				if p.Synthetic {
					event.Prompt.Origin = FromNotification
				}
			}
		},
		renderReply: func(_ Kind, _ string, reply Reply) jsonObject {
			if reply == (Reply{}) {
				return nil
			}
			return jsonObject{"reply": reply}
		},
		buildHandler: func(event eventMapping, command string) jsonObject {
			return jsonObject{"command": command, "timeout": event.kind.harnessTimeout().Milliseconds()}
		},
		cli: cliSyntax{
			valueFlags: "--log-level --port --hostname --mdns-domain --cors -m --model -s --session --prompt --agent --replay-limit " +
				"--command --format -f --file --title -p --password -u --username --variant",
			subcommands:       "run",
			passthrough:       "-v agent auth completion db debug export github import mcp models plug plugin providers session stats uninstall upgrade",
			headless:          "run serve web acp",
			multiTurn:         "serve web acp -i --interactive",
			promptFlags:       "--prompt",
			promptSubcommand:  "run",
			resumeSelectors:   "-c --continue -s --session --fork --command",
			resumeByIDFlags:   "-s --session",
			resumeLatestFlags: "-c --continue",
			disableHooksFlags: "--pure",
			leavesWorkspace:   "attach --attach --dir",

			headlessOnlyFlags: "--format --title -f --file --share --thinking --variant",
		},
		hasOtherStopHooks: hasOpencodeStopHooks,
		injectHooks:       injectOpencodePlugin,
		listStatePaths:    listOpencodeStatePaths,
		listEdits:         listOpencodeEdits,
	}
}

// buildOpencodePlugin returns the plugin file with settings embedded.
func buildOpencodePlugin(settings jsonObject) map[string]string {
	return map[string]string{"hop.js": "// " + ownedFileMarker + "\n" + strings.Replace(opencodeSource, "{ hooks: {} }", encodeJSON(settings), 1)}
}

func injectOpencodePlugin(l *launchBuilder) error {
	const variable = "OPENCODE_CONFIG_CONTENT"
	if l.env.isEnabled("OPENCODE_PURE") {
		return l.newHooksDisabledError("OPENCODE_PURE", "unset it")
	}
	oneTurn := l.hasWord("run")
	dir, err := l.writeGeneratedFiles(buildOpencodePlugin(jsonObject{"hooks": l.harness.buildHooks(l.HookCommand, ""), "oneTurn": oneTurn}))
	if err != nil {
		return err
	}
	config, err := decodeSettings([]byte(cmp.Or(l.env.get(variable), "{}")))
	if err == nil {
		err = mergeSettings(config, jsonObject{"plugin": []any{filepath.Join(dir, "hop.js")}})
	}
	if err != nil {
		return usererr.New(usererr.Invalid, "cannot add Hop's plugin to %s: %w", variable, err).WithHint("correct or unset that variable")
	}
	l.env.set(variable, encodeJSON(config))
	l.env.set("PWD", l.Dir) // opencode prefers PWD to its real working directory

	if l.Resume != "" {
		l.args = append(l.args, "--session="+l.Resume)
	}
	switch {
	case l.Prompt == "":
	case oneTurn: // opencode run joins its arguments with spaces, and quotes any that contains one
		l.args = append(append(l.args, "--"), strings.Split(l.Prompt, " ")...)
	case l.Resume != "": // interactive opencode ignores --prompt on resume, so the plugin sends it
		l.env.set("HOP_OPENCODE_SESSION", l.Resume)
		l.env.set("HOP_OPENCODE_PROMPT", l.Prompt)
	default:
		l.args = append(l.args, "--prompt="+l.Prompt)
	}
	return nil
}

func listOpencodeStatePaths(l *launchBuilder) []string {
	user := l.userTarget()
	return []string{
		filepath.Join(user.resolveConfigDir("XDG_CONFIG_HOME", ".config"), "opencode"),
		filepath.Join(user.resolveConfigDir("XDG_DATA_HOME", ".local/share"), "opencode"),
		filepath.Join(user.resolveConfigDir("XDG_STATE_HOME", ".local/state"), "opencode"),
		filepath.Join(user.resolveConfigDir("XDG_CACHE_HOME", ".cache"), "opencode"),
	}
}

func listOpencodeEdits(h *Harness, target InstallTarget) []fileEdit {
	dir := target.selectDir(filepath.Join(target.resolveConfigDir("XDG_CONFIG_HOME", ".config"), "opencode"), ".opencode")
	settings := jsonObject{"hooks": h.buildHooks(target.HookCommand, target.Scope), "workspaces": target.WorkspacesDir}
	return newOwnedFileEdits(filepath.Join(dir, "plugins"), buildOpencodePlugin(settings))
}
