package hook

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// StopHookQuery describes the agent that sent a Stop.
type StopHookQuery struct {
	// Event is the Stop. Clear its IsContinuedByStopHook if Hop's own reply continued the turn.
	Event Event
	// Args is the command line, with or without Hop's hooks, starting with the program. It is nil
	// for an agent that Hop did not launch.
	Args []string
	// Env is the agent's environment.
	Env []string
	// WorkspaceDir is the agent's workspace, and RootDir is the user's checkout.
	WorkspaceDir, RootDir string
}

// HasOtherStopHooks reports whether a hook other than Hop's may continue the turn that query.Event
// ends. A false negative would land work that such a hook rejects, so hooks that the harness may
// skip as untrusted or disabled also count. It reads the harness's settings at each call.
func (h *Harness) HasOtherStopHooks(query StopHookQuery) bool {
	if query.Event.IsContinuedByStopHook {
		return true
	}
	s := &stopHookSearch{StopHookQuery: query, harness: h, user: InstallTarget{Home: environment(query.Env).get("HOME"), Env: query.Env}}
	if s.user.Home == "" {
		s.user.Home, _ = os.UserHomeDir()
	}
	return h.hasOtherStopHooks(s)
}

// stopHookSearch is the state of one call of HasOtherStopHooks.
type stopHookSearch struct {
	StopHookQuery
	harness *Harness
	user    InstallTarget
}

// getFlagValues returns the values that Args gives to any of flags.
func (s *stopHookSearch) getFlagValues(flags string) []string {
	return s.harness.cli.getFlagValues(s.Args[min(1, len(s.Args)):], flags)
}

// listProjectDirs returns the directories whose project settings the agent may have loaded: the
// checkout, the workspace, and the agent's working directory with its parents in either.
func (s *stopHookSearch) listProjectDirs() []string {
	dirs := []string{s.WorkspaceDir, s.RootDir, s.Event.Cwd}
	for _, base := range [...]string{s.WorkspaceDir, s.RootDir} {
		relative, err := filepath.Rel(base, s.Event.Cwd)
		for ; err == nil && relative != "." && filepath.IsLocal(relative); relative = filepath.Dir(relative) {
			dirs = append(dirs, filepath.Join(base, relative), filepath.Join(s.RootDir, relative))
		}
	}
	slices.Sort(dirs)
	return slices.DeleteFunc(slices.Compact(dirs), func(dir string) bool { return !filepath.IsAbs(dir) })
}

// listProjectPaths returns the existing paths that match patterns in a project directory.
func (s *stopHookSearch) listProjectPaths(patterns ...string) (paths []string) {
	for _, dir := range s.listProjectDirs() {
		paths = append(paths, listMatches(dir, patterns...)...)
	}
	return paths
}

// resolveArgPaths returns each path that an argument in values may refer to.
func (s *stopHookSearch) resolveArgPaths(values []string) (paths []string) {
	for _, value := range values {
		for _, dir := range s.listProjectDirs() {
			paths = append(paths, resolvePath(dir, value))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// listMatches returns the existing paths in dir that match patterns. dir is not a pattern.
func listMatches(dir string, patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(dir), pattern)
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// readSettingsFile decodes a JSON or TOML file. Like a harness, it ignores an invalid one.
func readSettingsFile(path string) (settings jsonObject) {
	data := readTail(path, MaxPayloadBytes)
	if filepath.Ext(path) == ".toml" {
		_ = toml.Unmarshal(data, &settings)
	} else {
		settings, _ = decodeSettings(data)
	}
	return settings
}

// hasStopHookInFiles reports whether hasStopHook is true for one of the settings files in paths.
func hasStopHookInFiles(paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return hasStopHook(readSettingsFile(path)) })
}

// hasStopHook reports whether settings has a stop hook that is not Hop's and can continue a turn.
// Harnesses load each other's formats, so it accepts every harness's name for the event.
func hasStopHook(settings jsonObject) bool {
	if hooks, ok := settings["hooks"].(jsonObject); ok && hasStopHook(hooks) {
		return true
	}
	return slices.ContainsFunc([]string{"Stop", "stop", "agentStop", "AfterAgent"}, func(name string) bool { return hasOtherHandler(settings[name]) })
}

// hasOtherHandler searches value, which is a handler, a group of handlers or a list of either.
func hasOtherHandler(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, hasOtherHandler)
	case jsonObject:
		if handlers, isGroup := value["hooks"]; isGroup {
			return hasOtherHandler(handlers)
		}
		command, ok := value["command"].(string)
		if !ok {
			command, _ = value["bash"].(string)
		}
		// asyncRewake runs in the background too, but can start another turn.
		return !isHopStopCommand(command) && (value["async"] != true || value["asyncRewake"] == true)
	default:
		return false
	}
}

// isHopStopCommand reports whether command is the stop hook of Hop for any harness, scope and
// location of hop-hook.
func isHopStopCommand(command string) bool {
	for _, h := range All() {
		stop := h.events[slices.IndexFunc(h.events, func(event eventMapping) bool { return event.kind == Stop })]
		for _, scope := range [...]Scope{"", User, Project} {
			if strings.HasSuffix(command, " "+h.buildHookCommand(nil, stop, scope)) {
				return true
			}
		}
	}
	return false
}

// hasStopHookInPlugins reports whether one of the plugins or extensions in dirs has a stop hook.
func hasStopHookInPlugins(dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		if isRegularFile(dir) && filepath.Ext(dir) == ".zip" { // its content is not inspected
			return true
		}
		for _, path := range listMatches(dir, "plugin.json", ".*plugin/plugin.json", ".github/plugin/plugin.json") {
			if hasStopHookInManifest(dir, readSettingsFile(path)["hooks"]) {
				return true
			}
		}
		return hasStopHookInFiles(listMatches(dir, "hooks.json", "hooks/hooks.json"))
	})
}

// hasStopHookInManifest searches the "hooks" value of the plugin in dir: a path, hooks, or a list.
func hasStopHookInManifest(dir string, hooks any) bool {
	switch hooks := hooks.(type) {
	case string:
		return hasStopHook(readSettingsFile(resolvePath(dir, hooks)))
	case jsonObject:
		return hasStopHook(hooks)
	case []any:
		return slices.ContainsFunc(hooks, func(item any) bool { return hasStopHookInManifest(dir, item) })
	default:
		return false
	}
}

// hasStopHookInFrontMatter reports whether a Markdown file in paths declares a Stop hook in its YAML
// front matter.
func hasStopHookInFrontMatter(paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		text, hasFrontMatter := strings.CutPrefix(strings.TrimPrefix(string(readTail(path, MaxPayloadBytes)), byteOrderMark), "---")
		frontMatter, _, _ := strings.Cut(text, "\n---")
		_, hooks, _ := strings.Cut(frontMatter, "\nhooks:")
		return hasFrontMatter && slices.Contains(strings.FieldsFunc(hooks, func(r rune) bool { return strings.ContainsRune(" \t\r\n{,:\"'", r) }), "Stop")
	})
}
