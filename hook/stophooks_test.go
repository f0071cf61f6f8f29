package hook_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hop/hook"
)

// newStopHookQuery describes an agent whose directories are all under dir.
func newStopHookQuery(dir string, args ...string) hook.StopHookQuery {
	return hook.StopHookQuery{
		Event: hook.Event{Kind: hook.Stop, Cwd: filepath.Join(dir, "workspace", "app", "src"), Transcript: filepath.Join(dir, "transcript")},
		Args:  append([]string{"agent"}, args...), Env: []string{"HOME=" + filepath.Join(dir, "home")},
		WorkspaceDir: filepath.Join(dir, "workspace"), RootDir: filepath.Join(dir, "root"),
	}
}

func TestHasOtherStopHooksReadsEachSource(t *testing.T) {
	t.Parallel()
	const (
		stop        = `{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"lint"}]}]}}`
		tomlStop    = "[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ncommand = 'lint'"
		afterAgent  = `{"hooks":{"AfterAgent":[{"hooks":[{"command":"lint"}]}]}} // a comment`
		agentStop   = `{"hooks":{"agentStop":[{"bash":"lint"}]}}`
		frontMatter = "---\nname: x\nhooks:\n  Stop:\n    - hooks: []\n---\nText"
		installed   = `{"plugins":{"p@m":[{"installPath":"DIR/plugin"}]}}`
		idlePlugin  = `if (event.type === "session.idle") client.session.prompt()`
	)
	for _, c := range []struct {
		harness, args string
		expected      bool
		files         []string // pairs of a path and its content
	}{
		{"claude", "", true, []string{"home/.claude/settings.json", stop}},
		{"claude", "", true, []string{"home/.claude/remote-settings.json", stop}},
		{"claude", "", true, []string{"workspace/.claude/settings.json", stop}},
		{"claude", "", true, []string{"workspace/app/.claude/settings.json", stop}},
		{"claude", "", true, []string{"root/.claude/settings.local.json", stop}},
		{"claude", "", true, []string{"root/.claude/settings.json", `{"hooks":{"Stop":[{"hooks":[{"type":"prompt","prompt":"Done?"}]}]}}`}},
		{"claude", "", false, []string{"root/.claude/settings.json", strings.Replace(stop, `"type"`, `"async":true,"type"`, 1)}},
		{"claude", "", true, []string{"root/.claude/settings.json", strings.Replace(stop, `"type"`, `"async":true,"asyncRewake":true,"type"`, 1)}},
		{"claude", "", false, []string{"root/.claude/settings.json", strings.Replace(stop, "Stop", "SubagentStop", 1)}},
		{"claude", "", false, []string{"root/.claude/settings.json", `{"hooks":{"Stop":[{"hooks":[]},7]}}`, "home/.claude/settings.json", "{"}},
		{"claude", "--settings " + stop, true, nil},
		{"claude", "--settings extra.json", true, []string{"root/extra.json", stop}},
		{"claude", "--plugin-dir DIR/plugin", true, []string{"plugin/hooks/hooks.json", stop}},
		{"claude", "--plugin-dir DIR/plugin", true, []string{"plugin/.claude-plugin/plugin.json", `{"hooks":["./x.json"]}`, "plugin/x.json", stop}},
		{"claude", "--plugin-dir DIR/plugin", true, []string{"plugin/.claude-plugin/plugin.json", stop}},
		{"claude", "", true, []string{"home/.claude/settings.json", `{"enabledPlugins":{"p@m":true}}`, "home/.claude/plugins/installed_plugins.json", installed, "plugin/hooks/hooks.json", stop}},
		{"claude", "", false, []string{"home/.claude/settings.json", `{"enabledPlugins":{"p@m":false}}`, "home/.claude/plugins/installed_plugins.json", installed, "plugin/hooks/hooks.json", stop}},
		{"claude", "", true, []string{"workspace/.claude/skills/x/SKILL.md", frontMatter}},
		{"claude", "", false, []string{"workspace/.claude/skills/x/SKILL.md", "---\nname: Stop\n---\nhooks:\n  Stop:"}},
		{"claude", "", false, []string{"home/.claude/agents/x.md", frontMatter}},
		{"claude", "--agent x", true, []string{"home/.claude/agents/x.md", frontMatter}},
		{"claude", "", true, []string{"transcript", `{"attachment":{"type":"goal_status","met":false}}`}},
		{"claude", "", true, []string{"transcript", `{"subtype":"stop_hook_summary","hookInfos":[{"promptText":"a goal"}]}`}},
		{"claude", "", false, []string{"transcript", `{"attachment":{"type":"goal_status"}}` + "\n" + `{"subtype":"stop_hook_summary"}`}},
		{"codex", "", true, []string{"home/.codex/hooks.json", stop}},
		{"codex", "", true, []string{"root/.codex/config.toml", tomlStop}},
		{"codex", "", false, []string{"home/.codex/work.config.toml", tomlStop}},
		{"codex", "-p work", true, []string{"home/.codex/work.config.toml", tomlStop}},
		{"codex", `exec -c hooks.Stop=[{hooks=[{command="lint"}]}]`, true, nil},
		{"codex", "", true, []string{"home/.codex/plugins/cache/m/p/1/hooks/hooks.json", stop}},
		{"codex", "", false, []string{"root/.claude/settings.json", stop}},
		{"gemini", "", true, []string{"workspace/.gemini/settings.json", afterAgent}},
		{"gemini", "", true, []string{"home/.gemini/extensions/x/hooks/hooks.json", afterAgent}},
		{"gemini", "", true, []string{"home/.gemini/extensions/x/.gemini-extension-install.json", `{"type":"link","source":"DIR/x"}`, "x/hooks/hooks.json", afterAgent}},
		{"copilot", "", true, []string{"home/.copilot/hooks/x.json", agentStop}},
		{"copilot", "", true, []string{"workspace/.github/hooks/x.json", agentStop}},
		{"copilot", "", true, []string{"home/.copilot/installed-plugins/m/p/hooks.json", agentStop}},
		{"copilot", "", true, []string{"workspace/.claude/settings.json", stop}},
		{"copilot", "", false, []string{"home/.claude/settings.json", stop}},
		{"cursor", "", true, []string{"root/.cursor/hooks.json", `{"hooks":{"stop":[{"command":"lint"}]}}`}},
		{"cursor", "", true, []string{"home/.claude/settings.json", stop}},
		{"opencode", "", true, []string{"workspace/.opencode/plugins/x.ts", idlePlugin}},
		{"opencode", "", false, []string{"workspace/.opencode/plugins/x.ts", `if (event.type === "session.idle") playSound()`}},
		{"opencode", "", true, []string{"home/.config/opencode/opencode.json", `{"plugin":["a-package"]}`}},
		{"opencode", "", false, []string{"root/opencode.json", `{"plugin":["./x.js"]}`, "root/x.js", "export const X = () => ({})"}},
	} {
		dir := filepath.Join(t.TempDir(), "[a]") // not a pattern
		for i := 0; i < len(c.files); i += 2 {
			writeFile(t, filepath.Join(dir, c.files[i]), strings.ReplaceAll(c.files[i+1], "DIR", dir))
		}
		query := newStopHookQuery(dir, strings.Fields(strings.ReplaceAll(c.args, "DIR", dir))...)
		if actual := lookupHarness(t, c.harness).HasOtherStopHooks(query); actual != c.expected {
			t.Errorf("%s %s with %q: actual %v", c.harness, c.args, c.files, actual)
		}
	}
}

func TestHasOtherStopHooksIgnoresHopsOwnHooks(t *testing.T) {
	t.Parallel()
	dir, hookCommand := t.TempDir(), []string{"/it's here/hop-hook"}
	query := newStopHookQuery(dir)
	must(t, os.MkdirAll(query.WorkspaceDir, 0o700))
	for _, h := range hook.All() {
		for _, scope := range []hook.Scope{hook.User, hook.Project} {
			_, err := h.Install(hook.InstallTarget{Scope: scope, Root: query.RootDir, Home: filepath.Join(dir, "home"), HookCommand: hookCommand})
			must(t, err)
		}
	}
	for _, h := range hook.All() {
		prepared, err := h.Prepare(hook.Launch{Args: query.Args, Env: query.Env, Dir: query.WorkspaceDir, HookCommand: hookCommand, StateDir: t.TempDir(), TempDir: t.TempDir()})
		must(t, err)
		launched, adopted, continued := query, query, query
		launched.Args, launched.Env = prepared.Args, prepared.Env
		adopted.Args = nil
		continued.Event.IsContinuedByStopHook = true
		if actual := [...]bool{h.HasOtherStopHooks(launched), h.HasOtherStopHooks(adopted), h.HasOtherStopHooks(continued)}; actual != [...]bool{false, false, true} {
			t.Errorf("%s: launched, adopted and continued give %v", h.Name, actual)
		}
	}
}
