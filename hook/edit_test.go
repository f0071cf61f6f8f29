package hook

import (
	"strings"
	"testing"
)

// FuzzEdit checks, for any accepted text, that installing is idempotent and that uninstalling
// restores every setting and comment.
func FuzzEdit(f *testing.F) {
	for _, seed := range []string{
		``, `{}`, "{\n\r\"a\":1}", `{"a":1,}`, "{\"hooks\":{\"Stop\":[1 /*kept*/ ,2 //kept\n]} //kept\n}", `{"hooks":{"Stop":[{"hooks":[]},],},}`,
		"[sandbox_workspace_write]\nwritable_roots=['kept']", "a='''\n[sandbox_workspace_write]\n''' #kept\n",
	} {
		f.Add(seed)
	}
	settings := listCodexEdits(newCodexHarness(), InstallTarget{Scope: User, HookCommand: []string{"/hop-hook"}, WorkspacesDir: "/hop-workspaces"})
	f.Fuzz(func(t *testing.T, text string) {
		for _, e := range settings {
			installed, _, err := e.apply(text)
			if err != nil || strings.Contains(text, "hop") || strings.Contains(text, installedFlag) {
				continue
			}
			if again, _, err := e.apply(installed); again != installed || err != nil {
				t.Fatalf("a second install changed %q to %q: %v", installed, again, err)
			}
			_, removed, err := e.apply(installed)
			if err != nil || strings.Contains(removed, "/hop-") || strings.Count(removed, "kept") != strings.Count(text, "kept") {
				t.Fatalf("%q after uninstall is %q: %v", text, removed, err)
			}
			if again, _, err := e.apply(removed); err != nil || !areSettingsEqual(again, installed) {
				t.Fatalf("%q after uninstall is %q, with other settings: %v", text, removed, err)
			}
		}
	})
}

func FuzzCommandLine(f *testing.F) {
	f.Add("exec --json resume --last -c a=b -i x y -- z")
	f.Add("-p --settings")
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		for _, h := range All() {
			var rebuilt []string
			for _, arg := range h.cli.parseArgs(args) {
				rebuilt = append(rebuilt, args[arg.start:arg.end]...)
			}
			_, rest := h.cli.cutPrompt(args)
			if !strings.HasPrefix(line, strings.Join(rebuilt, " ")) || len(h.cli.removeResumeArgs(rest)) > len(args) {
				t.Errorf("%s read %q as %q", h.Name, args, rebuilt)
			}
		}
	})
}
