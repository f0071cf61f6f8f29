package hook_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hop/hook"
	"hop/internal/usererr"
)

func newInstallTarget(t *testing.T, scope hook.Scope) hook.InstallTarget {
	return hook.InstallTarget{Scope: scope, Root: t.TempDir(), Home: t.TempDir(), HookCommand: []string{"/bin/hop-hook"}, WorkspacesDir: "/data/workspaces"}
}

func assertInstallState(t *testing.T, h *hook.Harness, target hook.InstallTarget, expected hook.InstallState) {
	t.Helper()
	if report, err := h.ReadStatus(target); err != nil || report.State != expected {
		t.Errorf("%s is %q, %v; expected %q", h.Name, report.State, err, expected)
	}
}

func TestInstallIsIdempotentAndUninstallRemovesAllFiles(t *testing.T) {
	t.Parallel()
	for _, h := range hook.All() {
		for _, scope := range []hook.Scope{hook.User, hook.Project} {
			target := newInstallTarget(t, scope)
			assertInstallState(t, h, target, hook.NotInstalled)
			first, err := h.Install(target)
			must(t, err)
			again, err := h.Install(target)
			must(t, err)
			if len(first.Written) == 0 || len(again.Written) > 0 || (scope == hook.Project) != (len(first.Exclude) == len(first.Written)) {
				t.Errorf("%s: %+v, then %+v", h.Name, first, again)
			}
			assertInstallState(t, h, target, hook.Installed)

			target.HookCommand = []string{"/moved/hop", "hook"}
			assertInstallState(t, h, target, hook.Outdated)
			moved, err := h.Install(target)
			must(t, err)
			if slices.ContainsFunc(moved.Files, func(file string) bool { return strings.Contains(readFile(t, file), "/bin/hop-hook") }) {
				t.Errorf("%s still has the old command", h.Name)
			}

			_, err = h.Uninstall(target)
			must(t, err)
			for _, dir := range []string{target.Home, target.Root} {
				if remaining, err := os.ReadDir(dir); err != nil || len(remaining) > 0 {
					t.Errorf("%s left %v, %v", h.Name, remaining, err)
				}
			}
		}
	}
}

func TestUninstallRestoresTheUsersText(t *testing.T) {
	t.Parallel()
	for file, texts := range map[string][]string{
		".claude/settings.json": {
			`{"z":1,"a":{"b":[1,2]}}`,
			"\ufeff{\r\n\t\"z\": 1.50, // why\r\n}\r\n",
			"// top\n{\n  \"hooks\": {\n    \"Stop\": [\n      {\"hooks\": [{\"command\": \"mine\"}]} // last\n    ]\n  },\n  /* allowed */\n  \"permissions\": {\"allow\": []}\n}\n",
			"{\n  // nothing yet\n}\n",
			`{"permissions":{"additionalDirectories":["/mine"]}}`,
			`{"permissions":{"additionalDirectories":["/data/workspaces-2" ]} }`,
		},
		".codex/config.toml": {
			"model = \"m\" # why",
			"[sandbox_workspace_write] # why\nnetwork_access = true\n[other]\n",
			"sandbox_workspace_write.network_access = true\n[other]\n",
			"# writable_roots = [\"/no\"]\n[sandbox_workspace_write]\nwritable_roots = [\n  \"/mine\",\n]\n",
			"sandbox_workspace_write = { writable_roots = [] }\n",
		},
	} {
		for _, text := range texts {
			h, target := lookupHarness(t, filepath.Dir(file)[1:]), newInstallTarget(t, hook.User)
			path := filepath.Join(target.Home, file)
			writeFile(t, path, text)
			_, err := h.Install(target)
			must(t, err)
			assertInstallState(t, h, target, hook.Installed)
			if !strings.Contains(readFile(t, path), `"/data/workspaces"`) {
				t.Errorf("%q did not get the workspaces", text)
			}
			_, err = h.Uninstall(target)
			must(t, err)
			if actual := readFile(t, path); actual != text {
				t.Errorf("%q after uninstall is %q", text, actual)
			}
		}
	}
}

func TestUninstallPreservesLaterUserEdits(t *testing.T) {
	t.Parallel()
	h, target := lookupHarness(t, "claude"), newInstallTarget(t, hook.Project)
	report, err := h.Install(target)
	must(t, err)
	path := report.Written[0]
	writeFile(t, path, strings.Replace(readFile(t, path), `"hooks": [`, "\"hooks\": [ // why\n{\"command\": \"mine\"},", 1))
	_, err = h.Uninstall(target)
	must(t, err)
	if actual := strings.Join(strings.Fields(readFile(t, path)), ""); actual != `{"hooks":{"PermissionRequest":[{"hooks":[//why{"command":"mine"}]}]}}` {
		t.Errorf("actual %s", actual)
	}
}

func TestInstallPreservesSymlinksAndFileModes(t *testing.T) {
	t.Parallel()
	h, target := lookupHarness(t, "claude"), newInstallTarget(t, hook.User)
	target.Env = []string{"CLAUDE_CONFIG_DIR=" + target.Root}
	link, realPath := filepath.Join(target.Root, "settings.json"), filepath.Join(target.Root, "dotfiles", "claude.json")
	writeFile(t, realPath, "{}\n")
	must(t, os.Chmod(realPath, 0o640))
	must(t, os.Symlink("dotfiles/claude.json", link))
	for _, step := range []func(hook.InstallTarget) (hook.InstallReport, error){h.Install, h.Uninstall} {
		report, err := step(target)
		must(t, err)
		_, err = os.Readlink(link)
		must(t, err)
		info, err := os.Stat(realPath)
		must(t, err)
		if info.Mode().Perm() != 0o640 || (readFile(t, realPath) == "{}\n") != (report.State == hook.NotInstalled) {
			t.Errorf("%s: mode %v, text %s", report.State, info.Mode(), readFile(t, realPath))
		}
	}
}

func TestInstallDoesNotModifyInvalidOrForeignFiles(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, file, text string }{
		{"claude", ".claude/settings.json", `{"key": private}`},
		{"claude", ".claude/settings.json", `[]`},
		{"claude", ".claude/settings.json", `{"hooks": {"Stop": "private"}}`},
		{"codex", ".codex/config.toml", `key = private`},
		{"opencode", ".config/opencode/plugins/hop.js", `// private`},
	} {
		target := newInstallTarget(t, hook.User)
		path := filepath.Join(target.Home, c.file)
		writeFile(t, path, c.text)
		_, err := lookupHarness(t, c.name).Install(target)
		if !usererr.Is(err, usererr.Invalid) || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "private") {
			t.Errorf("%s: actual %v", c.text, err)
		}
		if siblings, _ := os.ReadDir(filepath.Dir(path)); readFile(t, path) != c.text || len(siblings) != 1 {
			t.Errorf("%s: something was written", c.text)
		}
	}
}

func TestSkillIsInstalledInBothSkillDirectories(t *testing.T) {
	t.Parallel()
	target := newInstallTarget(t, hook.User)
	for range 2 {
		_, err := hook.InstallSkill(target)
		must(t, err)
	}
	for _, dir := range []string{".agents", ".claude"} {
		if !strings.HasPrefix(readFile(t, filepath.Join(target.Home, dir, "skills", "hop", "SKILL.md")), "---\nname: hop\n") {
			t.Errorf("%s has no skill", dir)
		}
	}
}
