package hook

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// isCodexSandboxed reports whether Codex will sandbox its commands, which requires mounts that
// Landlock forbids. A profile may disable the sandbox, and is assumed to.
func isCodexSandboxed(l *launchBuilder) bool {
	var config struct {
		Mode string `toml:"sandbox_mode"`
	}
	file, _ := os.ReadFile(filepath.Join(resolveCodexDir(l.userTarget()), "config.toml"))
	_ = toml.Unmarshal(file, &config) // Codex reports an invalid file itself
	for _, override := range l.getFlagValues("-c --config") {
		if mode, ok := strings.CutPrefix(override, "sandbox_mode="); ok {
			config.Mode = strings.Trim(mode, `"'`)
		}
	}
	for _, mode := range l.getFlagValues("-s --sandbox") {
		config.Mode = mode
	}
	return !l.hasWord("--dangerously-bypass-approvals-and-sandbox --yolo -p --profile") && config.Mode != "danger-full-access"
}

// newWritableRootEdit adds dir to the writable roots of Codex's sandbox. No TOML library preserves
// comments, so it inserts text at each candidate position and keeps the first result that parses
// with dir in the list. Removal deletes the same text.
func newWritableRootEdit(path, dir string) fileEdit {
	const table, key, marker = "sandbox_workspace_write", "writable_roots", " # added by hop\n"
	list := key + " = [" + encodeJSON(dir) + "]" + marker
	newTable, dottedKey, item := "\n["+table+"]\n"+list, table+"."+list, encodeJSON(dir)+","+marker
	containsDir := func(text string) (bool, error) {
		var config struct {
			Sandbox struct {
				Roots []string `toml:"writable_roots"`
			} `toml:"sandbox_workspace_write"`
		}
		if toml.Unmarshal([]byte(text), &config) != nil {
			return false, errors.New("the content is not valid TOML")
		}
		return slices.Contains(config.Sandbox.Roots, dir), nil
	}
	return fileEdit{path, func(text string) (installed, uninstalled string, err error) {
		uninstalled = strings.NewReplacer(dottedKey, "", list, "", item, "").Replace(text)
		before, after, found := strings.Cut(text, newTable)
		// The table header stays if other keys have been added under it.
		if rest := strings.TrimSpace(after); found && (rest == "" || rest[0] == '[') {
			uninstalled = before + after
		}
		if allowed, err := containsDir(text); allowed || err != nil {
			return text, uninstalled, err
		}
		candidates := append(listInsertions(text, key, "[", item), listInsertions(text, "["+table+"]", "\n", list)...)
		if !strings.Contains(text, table+".") {
			candidates = append(candidates, text+newTable)
		}
		for _, candidate := range append(candidates, dottedKey+text, text+newTable) {
			if allowed, _ := containsDir(candidate); allowed {
				return candidate, uninstalled, nil
			}
		}
		return "", "", errors.New("found no position at which to insert " + table + "." + key + "; add " + dir + " to that list manually")
	}}
}

// listInsertions returns, for each occurrence of anchor, a copy of text with addition inserted
// after the next delimiter.
func listInsertions(text, anchor, delimiter, addition string) []string {
	var candidates []string
	for rest := text; ; {
		var found bool
		if _, rest, found = strings.Cut(rest, anchor); !found {
			return candidates
		}
		if _, tail, found := strings.Cut(rest, delimiter); found {
			candidates = append(candidates, text[:len(text)-len(tail)]+addition+tail)
		}
	}
}
