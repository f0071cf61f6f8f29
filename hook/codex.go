package hook

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"hop/internal/usererr"
)

func newCodexHarness() *Harness {
	return &Harness{
		Name:                     "codex",
		Programs:                 []string{"codex"},
		HeadlessSupportsContinue: true,
		ContinuesWithoutPrompt:   true,
		HeadlessReportsPrompt:    true,
		ShowsNotice:              true,
		UnhookedCommands:         []string{"/goal"},
		DialogTexts:              []string{"Trust this folder", "Hooks need review", "Would you like to run", "Would you like to make"},
		events: []eventMapping{
			{"SessionStart", SessionStart}, {"UserPromptSubmit", PromptSubmit},
			{"PreToolUse", ToolStart}, {"PostToolUse", ToolEnd}, {"PermissionRequest", DialogOpened},
			{"SubagentStart", SubagentStart}, {"SubagentStop", SubagentStop},
			{"Stop", Stop}, {"Interrupt", Interrupt}, {"SessionEnd", SessionEnd},
		},
		tools: toolNames{
			shell: []string{"Bash"},
			patch: []string{"apply_patch"},
			// The older spawn_agent is omitted, because its subagent fires the prompt hook.
			delegate: []string{"collaborationspawn_agent", "collaborationfollowup_task", "collaborationsend_message"},
			read:     []string{"update_plan", "view_image", "collaborationlist_agents", "request_user_input", "request_user_input_async"},
		},
		refineEvent:       refineCodexEvent,
		readFinalMessage:  readCodexFinalMessage,
		readActivity:      readCodexActivity,
		hasOtherStopHooks: hasCodexStopHooks,
		classifyVerdict:   classifyCodexVerdict,
		renderReply:       renderClaudeReply,
		buildHandler:      buildClaudeHandler,
		cli: cliSyntax{
			valueFlags: "-a --ask-for-approval --add-dir --base -c --config --color --commit --cyber-access-program --disable --enable --env " +
				"--local-provider -m --model -o --output-last-message --output-schema -p --profile --remote-auth-token-env " +
				"-s --sandbox --thread-source --title",
			listFlags:   "-i --image",
			subcommands: "exec e review resume fork",
			passthrough: "-V a agents app-server apply archive cloud completion debug delete doctor exec-server features help login logout " +
				"mcp mcp-server migrate-nfs-db migrate-rollouts plugin queue remote-control sandbox unarchive update",
			headless:          "exec e review",
			multiTurn:         "--experimental-json", // the SDK, which starts a process for each turn
			resumeSelectors:   "resume fork --last --all",
			resumeLatestFlags: "--last",
			leavesWorkspace:   "-C --cd --worktree --cloud --remote",

			headlessOnlyFlags: "--json --color -o --output-last-message --output-schema --skip-git-repo-check",
		},
		injectHooks: injectCodexHooks,
		preflight:   preflightCodex,
		listStatePaths: func(l *launchBuilder) []string {
			return []string{resolveCodexDir(l.userTarget())}
		},
		listEdits:  listCodexEdits,
		manualStep: "start codex once and approve Hop's hooks when it asks you to review them",
	}
}

// refineCodexEvent sets no Key for prompts: one typed during a turn has that turn's id.
func refineCodexEvent(p *payload, event *Event) {
	event.Turn = p.TurnID
	// OpenAI's service encrypts a subagent's prompt as a Fernet token.
	prompt := event.Prompt
	if prompt != nil && event.Tool != nil && strings.HasPrefix(prompt.Text, "gAAAA") && !strings.ContainsAny(prompt.Text, " \n") {
		prompt.Text, prompt.Hidden = "", true
	}
}

// readCodexActivity detects a turn that ended in an API error, which no event reports.
func readCodexActivity(_, transcript string) ActivitySample {
	return findLastActivity(transcript, func(entry transcriptEntry) Activity {
		if entry.Payload.Type == "task_complete" && entry.Payload.Error != nil {
			return Idle
		}
		return Unknown
	})
}

func injectCodexHooks(l *launchBuilder) error {
	cli := l.harness.cli
	if slices.Contains(l.getFlagValues("--disable"), "hooks") {
		return l.newHooksDisabledError("--disable hooks", "remove that flag")
	}
	overrides, err := buildCodexOverrides(l)
	if err != nil {
		return err
	}
	l.args = cli.removeFlags(l.args, "-c --config")
	// Without -C, a resumed conversation returns to its original directory.
	l.prependFlags(append(overrides, "-C", l.Dir)...)
	if l.Resume != "" {
		// The subcommand goes last, because it accepts fewer flags. The image list is removed: it
		// belongs to the first prompt, and would consume "resume" as a value.
		l.args = append(cli.removeFlags(l.args, cli.listFlags), "resume")
	}
	l.appendPositional(l.Resume, l.Prompt)
	return nil
}

// buildCodexOverrides returns the user's -c flags followed by Hop's. Codex uses the last value of a
// key, so the user's hooks for an event are repeated in Hop's list. Hop's entry is first in that
// list, because an approval is tied to the entry's index.
func buildCodexOverrides(l *launchBuilder) ([]string, error) {
	var flags []string
	userOverrides := map[string]string{}
	for _, override := range l.getFlagValues("-c --config") {
		key, value, _ := strings.Cut(override, "=")
		userOverrides[strings.TrimSpace(key)] = strings.TrimSpace(value)
		flags = append(flags, "-c", override)
	}
	if userOverrides["features.hooks"] == "false" {
		return nil, l.newHooksDisabledError("-c features.hooks=false", "remove that flag")
	}
	for _, event := range l.harness.events {
		key := "hooks." + event.name
		entry := encodeInlineTOML(buildClaudeHandler(event, l.harness.buildHookCommand(l.HookCommand, event, "")))
		userHooks, isList := strings.CutPrefix(userOverrides[key], "[")
		if userOverrides["hooks"] != "" || !isList && userHooks != "" {
			return nil, usererr.New(usererr.Invalid, "cannot add Hop's hooks to those given with -c").
				WithHint("give each event a separate list, as in -c '%s=[...]'", key)
		}
		if !isList {
			userHooks = "]"
		}
		flags = append(flags, "-c", key+"=["+entry+","+userHooks)
	}
	return flags, nil
}

// encodeInlineTOML encodes table on one line. It contains no value that TOML cannot encode.
func encodeInlineTOML(table jsonObject) string {
	var line strings.Builder
	_ = toml.NewEncoder(&line).SetTablesInline(true).Encode(jsonObject{"table": table})
	return strings.TrimSpace(strings.TrimPrefix(line.String(), "table ="))
}

func listCodexEdits(h *Harness, target InstallTarget) []fileEdit {
	dir := target.selectDir(resolveCodexDir(target), ".codex")
	edits := []fileEdit{newJSONEdit(filepath.Join(dir, "hooks.json"), jsonObject{"hooks": h.buildHooks(target.HookCommand, target.Scope)})}
	if target.WorkspacesDir != "" {
		edits = append(edits, newWritableRootEdit(filepath.Join(dir, "config.toml"), target.WorkspacesDir))
	}
	return edits
}

func resolveCodexDir(t InstallTarget) string { return t.resolveConfigDir("CODEX_HOME", ".codex") }
