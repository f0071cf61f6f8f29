package hook_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hop/hook"
	"hop/internal/usererr"
)

func newLaunch(t *testing.T, args ...string) hook.Launch {
	return hook.Launch{
		Args: args, Env: []string{"HOME=" + t.TempDir(), "HOP_SOCKET=/s"}, Dir: t.TempDir(), Root: t.TempDir(), Cwd: t.TempDir(),
		HookCommand: []string{"/bin/sh"}, StateDir: t.TempDir(), TempDir: t.TempDir(),
	}
}

func prepareLaunch(t *testing.T, launch hook.Launch) hook.PreparedLaunch {
	t.Helper()
	prepared, err := lookupHarness(t, launch.Args[0]).Prepare(launch)
	must(t, err)
	return prepared
}

func getVariable(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// joinUserArgs joins args, without the flags that inject Hop's hooks.
func joinUserArgs(args []string) string {
	var userArgs []string
	for i := 0; i < len(args); i++ {
		if slices.Contains([]string{"--settings", "-c", "-C", "--plugin-dir"}, args[i]) {
			i++
		} else {
			userArgs = append(userArgs, args[i])
		}
	}
	return strings.Join(userArgs, " ")
}

func TestPrepareAddsPromptAndConversation(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args, prompt, resume, expected string
		headless                       bool
	}{
		{"claude --add-dir a b", "-x", "", "claude --add-dir a b -- -x", false},
		{"claude --model mcp -- --help", "", "", "claude --model mcp -- --help", false},
		{"claude -p old --verbose -r other", "new", "ID", "claude --resume=ID -p --verbose -- new", true},
		{"claude -p same", "same", "", "claude -p -- same", true},
		{"codex -p exec", "-x", "", "codex -p exec -- -x", false},
		{"codex resume other", "new", "", "codex resume other -- new", false},
		{"codex exec --json resume other old", "new", "ID", "codex exec --json resume -- ID new", true},
		{"codex resume --last -i a.png", "", "ID", "codex resume -- ID", false},
		{"gemini -e none", "-x", "", "gemini --prompt-interactive=-x --extensions=hop", false},
		{"gemini -p old -e a", "new", "ID", "gemini --prompt=new --resume=ID --extensions=a,hop", true},
		{"copilot --continue -i old", "new", "ID", "copilot --interactive=new --resume=ID", false},
		{"opencode .", "-x", "", "opencode . --prompt=-x", false},
		{"opencode run -m m the old one", "new", "ID", "opencode run -m m --session=ID -- new", true},
		{"/opt/bin/cursor-agent -p old", "new", "ID", "/opt/bin/cursor-agent --resume=ID -p -- new", true},
	} {
		launch := newLaunch(t, strings.Fields(c.args)...)
		launch.Prompt, launch.Resume = c.prompt, c.resume
		actual := prepareLaunch(t, launch)
		if joinUserArgs(actual.Args) != c.expected || actual.Headless != c.headless || actual.Prompt != c.prompt && c.prompt != "" {
			t.Errorf("%s became %s, headless %v", c.args, joinUserArgs(actual.Args), actual.Headless)
		}
		if strings.Join(launch.Args, " ") != c.args || len(launch.Env) != 2 {
			t.Errorf("%s: the caller's launch was changed", c.args)
		}
	}
}

func TestCommandsWithNoConversationPassThrough(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"claude --help", "claude --verbose mcp list", "codex -c a=b login", "codex exec -h", "gemini -v", "copilot update", "opencode models"} {
		args := strings.Fields(line)
		if actual := prepareLaunch(t, newLaunch(t, args...)); !actual.Passthrough || !slices.Equal(actual.Args, args) {
			t.Errorf("%s became %+v", line, actual)
		}
	}
}

func TestPrepareRejectsLaunchesThatCannotBeRecorded(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args, prompt string
		expected     usererr.Code
	}{
		{"claude --bare", "", usererr.Unsupported},
		{`claude --settings {"disableAllHooks":true}`, "", usererr.Unsupported},
		{`claude --settings {"hooks":[]}`, "", usererr.Invalid},
		{`claude --settings={"private`, "", usererr.Invalid},
		{"claude --settings missing.json", "", usererr.Invalid},
		{"claude -w", "", usererr.Usage},
		{"claude one", "another", usererr.Usage},
		{"claude", strings.Repeat("x", hook.MaxLaunchPromptBytes+1), usererr.OverLimit},
		{"claude", "a\x00b", usererr.Invalid},
		{"codex --disable hooks", "", usererr.Unsupported},
		{"codex -cfeatures.hooks=false", "", usererr.Unsupported},
		{"codex -c hooks={}", "", usererr.Invalid},
		{"codex --cd=/elsewhere", "", usererr.Usage},
		{"opencode --pure", "", usererr.Unsupported},
	} {
		launch := newLaunch(t, strings.Fields(c.args)...)
		launch.Prompt = c.prompt
		_, err := lookupHarness(t, launch.Args[0]).Prepare(launch)
		if !usererr.Is(err, c.expected) || usererr.From(err).Hint == "" || strings.Contains(err.Error(), "private") {
			t.Errorf("%s: actual %v, expected %s", c.args, err, c.expected)
		}
	}
}

func TestPreflightDetectsHooksDisabledInSettings(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, file, text string }{
		{"claude", ".claude/settings.json", `{"disableAllHooks":true}`},
		{"copilot", ".claude/settings.json", `{"disableAllHooks":true}`},
		{"gemini", ".gemini/settings.json", `{"hooksConfig":{"enabled":false}} // for now` + "\n"},
		{"gemini", ".gemini/settings.json", `{"hooksConfig":{"disabled":[{},"hop"]}}`},
	} {
		launch := newLaunch(t, c.name)
		_, err := lookupHarness(t, c.name).Preflight(t.Context(), launch)
		must(t, err)
		writeFile(t, filepath.Join(launch.Dir, c.file), c.text)
		if _, err := lookupHarness(t, c.name).Preflight(t.Context(), launch); !usererr.Is(err, usererr.Unsupported) || !strings.Contains(err.Error(), c.file) {
			t.Errorf("%s with %s: actual %v", c.name, c.text, err)
		}
	}
}

func TestCursorNeedsInstalledHooks(t *testing.T) {
	t.Parallel()
	cursor, launch := lookupHarness(t, "cursor"), newLaunch(t, "cursor-agent")
	if _, err := cursor.Preflight(t.Context(), launch); !usererr.Is(err, usererr.NeedsApproval) {
		t.Errorf("actual %v", err)
	}
	_, err := cursor.Install(hook.InstallTarget{Scope: hook.User, Home: getVariable(launch.Env, "HOME"), HookCommand: launch.HookCommand})
	must(t, err)
	_, err = cursor.Preflight(t.Context(), launch)
	must(t, err)

	s := startSupervisor(t, replyEmpty)
	launch.Env = append(launch.Env, "HOP_SOCKET="+s.socket)
	runHookWithEnv(t, prepareLaunch(t, launch).Env, strings.NewReader(readFile(t, "testdata/cursor/beforeSubmitPrompt.json")), "cursor", "--installed=user")
	if len(s.listPrompts()) != 1 {
		t.Error("the installed hook did not report to the launch")
	}
}

func TestPreparePreservesUserSettings(t *testing.T) {
	t.Parallel()
	launch := newLaunch(t, "claude", "--settings", `{"model":"overridden"}`, "--settings=mine.json")
	writeFile(t, filepath.Join(launch.Cwd, "mine.json"), "\ufeff"+`{"n":12345678901234567890,"hooks":{"Stop":[{"hooks":[{"command":"mine"}]},]}}`)
	args := prepareLaunch(t, launch).Args
	var settings struct {
		N     json.Number
		Hooks map[string][]struct{ Hooks []struct{ Command string } }
	}
	must(t, json.Unmarshal([]byte(readFile(t, args[2])), &settings))
	if stop := settings.Hooks["Stop"]; len(args) != 3 || settings.N != "12345678901234567890" || len(stop) != 2 || stop[0].Hooks[0].Command != "mine" {
		t.Errorf("%q contains %+v", args, settings)
	}

	launch = newLaunch(t, "opencode")
	launch.Env = append(launch.Env, `OPENCODE_CONFIG_CONTENT={"model":"m","plugin":["mine"]}`)
	if actual := getVariable(prepareLaunch(t, launch).Env, "OPENCODE_CONFIG_CONTENT"); !strings.HasPrefix(actual, `{"model":"m","plugin":["mine","/`) {
		t.Errorf("actual %s", actual)
	}
}

func TestPrepareWritesNeitherThePromptNorUserFiles(t *testing.T) {
	t.Parallel()
	for _, h := range hook.All() {
		launch := newLaunch(t, h.Programs[0])
		launch.Prompt = "confidential"
		prepareLaunch(t, launch)
		must(t, filepath.WalkDir(filepath.Dir(launch.Dir), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && strings.Contains(readFile(t, path), launch.Prompt) {
				t.Errorf("%s wrote the prompt to %s", h.Name, path)
			}
			return err
		}))
		for _, dir := range []string{launch.Dir, launch.Root, getVariable(launch.Env, "HOME")} {
			if entries, _ := os.ReadDir(dir); len(entries) > 0 {
				t.Errorf("%s wrote %v", h.Name, entries)
			}
		}
	}
}

func TestGeminiIsTrustedOnlyWhereTheRootIs(t *testing.T) {
	t.Parallel()
	for rules, trusted := range map[string]bool{
		`{}`:                                         false,
		`{"ROOT":"TRUST_FOLDER"}`:                    true,
		`{"ROOT/sub":"TRUST_FOLDER"}`:                false,
		`{"ROOT/sub":"TRUST_PARENT"}`:                true,
		`{"ROOT-2":"TRUST_FOLDER"}`:                  false,
		`{"/":"TRUST_FOLDER","ROOT":"DO_NOT_TRUST"}`: false,
	} {
		launch := newLaunch(t, "gemini", "-p", "x")
		launch.Cwd = launch.Root
		writeFile(t, filepath.Join(getVariable(launch.Env, "HOME"), ".gemini", "trustedFolders.json"), strings.ReplaceAll(rules, "ROOT", launch.Root))
		_, err := lookupHarness(t, "gemini").Preflight(t.Context(), launch)
		copied := getVariable(prepareLaunch(t, launch).Env, "GEMINI_CLI_TRUSTED_FOLDERS_PATH")
		if passed := copied != "" && strings.Contains(readFile(t, copied), launch.Dir); passed != trusted || (err == nil) != trusted {
			t.Errorf("%s: trust extended %v, preflight %v", rules, passed, err)
		}
	}
}

func TestGeminiMirrorTracksTheUserHome(t *testing.T) {
	t.Parallel()
	launch := newLaunch(t, "gemini")
	userDir := filepath.Join(getVariable(launch.Env, "HOME"), ".gemini")
	writeFile(t, filepath.Join(userDir, "old.json"), "old")
	mirror := filepath.Join(getVariable(prepareLaunch(t, launch).Env, "GEMINI_CLI_HOME"), ".gemini")
	writeFile(t, filepath.Join(mirror, "login.json"), "saved by the agent")
	writeFile(t, filepath.Join(userDir, "extensions", "mine", "file"), "mine")
	must(t, os.Remove(filepath.Join(userDir, "old.json")))

	launch.HookCommand = []string{"/moved/hop-hook"}
	mirror = filepath.Join(getVariable(prepareLaunch(t, launch).Env, "GEMINI_CLI_HOME"), ".gemini")
	if readFile(t, filepath.Join(mirror, "extensions", "mine", "file")) != "mine" || readFile(t, filepath.Join(mirror, "login.json")) != "saved by the agent" {
		t.Error("the mirror lacks the user's extension or the agent's login")
	}
	if _, err := os.Lstat(filepath.Join(mirror, "old.json")); err == nil {
		t.Error("a dangling symlink was not removed")
	}
}

func TestReadVersionCachesPerExecutable(t *testing.T) {
	program := filepath.Join(t.TempDir(), "claude") // not parallel: another test's fork could keep it open for writing
	launch := newLaunch(t, program)
	for _, version := range []string{"1.0", "1.0.1"} {
		must(t, os.WriteFile(program, []byte("#!/bin/sh\nprintf . >>\"$0.runs\"; echo "+version+"; echo more"), 0o700))
		for range 2 {
			if actual, err := lookupHarness(t, "claude").ReadVersion(t.Context(), launch); actual != version || err != nil {
				t.Errorf("actual %q, %v", actual, err)
			}
		}
	}
	if runs := readFile(t, program+".runs"); runs != ".." {
		t.Errorf("it ran %d times", len(runs))
	}
}

func TestBypassesPromptHook(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, line   string
		busy, missed bool
	}{
		{"claude", "!ls", false, true},
		{"claude", " /btw why?", false, true},
		{"claude", "/btwx why?", false, false},
		{"claude", "/goal ship", false, false},
		{"claude", "steer", true, false},
		{"codex", "/goal ship", false, true},
		{"copilot", "steer", true, true},
		{"copilot", "/src/a.go is wrong", true, true},
		{"copilot", "/help", true, false},
		{"copilot", "start", false, false},
		{"copilot", "", true, false},
	} {
		if actual := lookupHarness(t, c.name).BypassesPromptHook(c.line, c.busy); actual != c.missed {
			t.Errorf("%s bypasses the prompt hook for %q: %v", c.name, c.line, actual)
		}
	}
}
