package hook

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

const macOSSystemSettingsDir = "/Library/Application Support"

func hasClaudeStopHooks(s *stopHookSearch) bool {
	configDir := s.user.resolveConfigDir("CLAUDE_CONFIG_DIR", ".claude")
	// In a worktree, Claude Code reads the checkout's local settings too.
	files := slices.Concat(
		listMatches(configDir, "settings.json", "remote-settings.json"),
		s.listProjectPaths(".claude/settings.json", ".claude/settings.local.json"),
		listMatches("/etc/claude-code", "managed-settings.json", "managed-settings.d/*.json"),
		listMatches(macOSSystemSettingsDir+"/ClaudeCode", "managed-settings.json", "managed-settings.d/*.json"),
		s.resolveArgPaths(s.getFlagValues("--settings")))
	var sources []jsonObject
	for _, path := range files {
		sources = append(sources, readSettingsFile(path))
	}
	for _, value := range s.getFlagValues("--settings") {
		inline, _ := decodeSettings([]byte(value))
		sources = append(sources, inline)
	}
	if slices.ContainsFunc(sources, hasStopHook) || len(s.getFlagValues("--plugin-url")) > 0 {
		return true
	}

	plugins := slices.Concat(listClaudePlugins(s.user, configDir, sources), s.resolveArgPaths(s.getFlagValues("--plugin-dir")),
		filepath.SplitList(environment(s.Env).get("CLAUDE_CODE_PLUGIN_DIRS")))
	patterns := []string{"skills/*/SKILL.md", "commands/*.md", "commands/*/*.md"}
	// An agent definition's Stop hook is a SubagentStop hook, unless it is the main agent.
	if s.Args == nil || len(s.getFlagValues("--agent")) > 0 || slices.ContainsFunc(sources, func(settings jsonObject) bool { return settings["agent"] != nil }) {
		patterns = append(patterns, "agents/*.md", "agents/*/*.md")
		if slices.ContainsFunc(s.getFlagValues("--agents"), func(agents string) bool { return strings.Contains(agents, `"Stop"`) }) {
			return true
		}
	}
	var definitions []string
	for _, dir := range slices.Concat(plugins, s.listProjectPaths(".claude"), []string{configDir}) {
		definitions = append(definitions, listMatches(dir, patterns...)...)
	}
	return hasStopHookInPlugins(plugins) || hasStopHookInFrontMatter(definitions) || hasClaudeSessionStopHooks(s.Event.Transcript)
}

// listClaudePlugins returns the directories of the installed plugins that one of sources enables.
func listClaudePlugins(user InstallTarget, configDir string, sources []jsonObject) (dirs []string) {
	pluginsDir := user.resolveConfigDir("CLAUDE_CODE_PLUGIN_CACHE_DIR", filepath.Join(configDir, "plugins"))
	installed, _ := readSettingsFile(filepath.Join(pluginsDir, "installed_plugins.json"))["plugins"].(jsonObject)
	for _, settings := range sources {
		enabled, _ := settings["enabledPlugins"].(jsonObject)
		for id, isEnabled := range enabled {
			installations, _ := installed[id].([]any)
			for _, installation := range installations {
				fields, _ := installation.(jsonObject)
				if dir, ok := fields["installPath"].(string); ok && isEnabled != false {
					dirs = append(dirs, dir)
				}
			}
		}
	}
	return dirs
}

// hasClaudeSessionStopHooks finds the stop hooks that are in no settings file, such as that of
// /goal: one has been added since the previous Stop, or ran at it.
func hasClaudeSessionStopHooks(transcript string) bool {
	for entry := range scanEntriesBackward(transcript, `"stop_hook_summary"`, `"goal_status"`) {
		if entry.Attachment.Type == "goal_status" && !entry.Attachment.Met {
			return true
		}
		if entry.Subtype == "stop_hook_summary" {
			return slices.ContainsFunc(entry.HookInfos, func(info claudeHookInfo) bool { return info.PromptText != "" })
		}
	}
	return false
}

func hasCodexStopHooks(s *stopHookSearch) bool {
	for _, override := range s.getFlagValues("-c --config") {
		var settings jsonObject
		if toml.Unmarshal([]byte(override), &settings) == nil && hasStopHook(settings) {
			return true
		}
	}
	configDir := resolveCodexDir(s.user)
	files := slices.Concat(listMatches(configDir, "hooks.json", "config.toml"), listMatches("/etc/codex", "hooks.json", "*.toml"),
		s.listProjectPaths(".codex/hooks.json", ".codex/config.toml"))
	for _, profile := range s.getFlagValues("-p --profile") {
		files = append(files, filepath.Join(configDir, profile+".config.toml"))
	}
	if s.Args == nil {
		files = append(files, listMatches(configDir, "*.config.toml")...)
	}
	return hasStopHookInFiles(files) || hasStopHookInPlugins(listMatches(configDir, "plugins/cache/*/*/*"))
}

func hasGeminiStopHooks(s *stopHookSearch) bool {
	configDir, env := resolveGeminiDir(s.user), environment(s.Env)
	extensions := listMatches(configDir, "extensions/*")
	for _, path := range listMatches(configDir, "extensions/*/.gemini-extension-install.json") {
		metadata := readSettingsFile(path)
		if source, ok := metadata["source"].(string); ok && metadata["type"] == "link" {
			extensions = append(extensions, source)
		}
	}
	return hasStopHookInPlugins(extensions) || hasStopHookInFiles(slices.Concat(
		listMatches(configDir, "settings.json"), s.listProjectPaths(".gemini/settings.json"),
		listMatches("/etc/gemini-cli", "*.json"), listMatches(macOSSystemSettingsDir+"/GeminiCli", "*.json"),
		[]string{env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH")}))
}

// hasCopilotStopHooks includes Claude Code's project settings, but not its user settings, as
// Copilot CLI does.
func hasCopilotStopHooks(s *stopHookSearch) bool {
	configDir := s.user.resolveConfigDir("COPILOT_HOME", ".copilot")
	plugins := append(listMatches(configDir, "installed-plugins/*/*"), s.resolveArgPaths(s.getFlagValues("--plugin-dir"))...)
	return hasStopHookInPlugins(plugins) || hasStopHookInFiles(slices.Concat(
		listMatches(configDir, "hooks/*.json", "settings.json"),
		listMatches("/etc/github-copilot", "managed-settings.json", "policy.d/*.json"),
		s.listProjectPaths(".github/hooks/*.json", ".github/copilot/settings*.json", ".claude/settings.json", ".claude/settings.local.json")))
}

// hasCursorStopHooks includes Claude Code's settings, which Cursor imports. A team's hooks come from
// Cursor's service, and are not found.
func hasCursorStopHooks(s *stopHookSearch) bool {
	plugins := append(listMatches(s.user.Home, ".cursor/plugins/local/*", ".cursor/plugins/cache/*/*/*"), s.resolveArgPaths(s.getFlagValues("--plugin-dir"))...)
	return hasStopHookInPlugins(plugins) || hasStopHookInFiles(slices.Concat(
		listMatches(s.user.Home, ".cursor/hooks.json", ".claude/settings.json"),
		s.listProjectPaths(".cursor/hooks.json", ".claude/settings.json", ".claude/settings.local.json"),
		[]string{"/etc/cursor/hooks.json", macOSSystemSettingsDir + "/Cursor/hooks.json"}))
}

// hasOpencodeStopHooks looks for another plugin that may send a prompt when a session becomes idle,
// which is the equivalent of a stop hook. A package's source is not inspected, so any package counts.
func hasOpencodeStopHooks(s *stopHookSearch) bool {
	env := environment(s.Env)
	configDirs := append(s.listProjectPaths(".opencode"), filepath.Join(s.user.resolveConfigDir("XDG_CONFIG_HOME", ".config"), "opencode"),
		filepath.Join(s.user.Home, ".opencode"), cmp.Or(env.get("OPENCODE_CONFIG_DIR"), "/etc/opencode"))
	files := append(s.listProjectPaths("opencode.json", "opencode.jsonc"), env.get("OPENCODE_CONFIG"))
	for _, dir := range configDirs {
		if slices.ContainsFunc(listMatches(dir, "plugin/*.[jt]s", "plugins/*.[jt]s"), canPromptWhenIdle) {
			return true
		}
		files = append(files, listMatches(dir, "opencode.json", "opencode.jsonc", "config.json")...)
	}
	hasPlugin := func(dir string, settings jsonObject) bool {
		plugins, _ := settings["plugin"].([]any)
		return slices.ContainsFunc(plugins, func(plugin any) bool {
			name, _ := plugin.(string)
			path := resolvePath(dir, strings.TrimPrefix(name, "file://"))
			return !isRegularFile(path) || canPromptWhenIdle(path)
		})
	}
	inline, _ := decodeSettings([]byte(env.get("OPENCODE_CONFIG_CONTENT")))
	return hasPlugin(s.Event.Cwd, inline) ||
		slices.ContainsFunc(files, func(path string) bool { return hasPlugin(filepath.Dir(path), readSettingsFile(path)) })
}

// canPromptWhenIdle reports whether the opencode plugin at path is not Hop's, and may continue a turn.
func canPromptWhenIdle(path string) bool {
	source := readTail(path, MaxPayloadBytes)
	containsAny := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(source, []byte(text)) })
	}
	return !containsAny(ownedFileMarker) &&
		(containsAny(`from ".`, `from '.`) || containsAny("session.idle", "session.status") && containsAny("prompt", "Prompt", ".command("))
}
