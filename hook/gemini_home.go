package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hop/internal/usererr"
)

// mirrorGeminiHome creates a Gemini CLI home directory that contains symlinks to the user's files,
// plus Hop's extension. Gemini CLI has no flag that adds hooks to one launch.
func mirrorGeminiHome(l *launchBuilder) (string, error) {
	userDir := resolveGeminiDir(l.userTarget())
	home := resolveGeminiMirror(l)
	mirrorDir := filepath.Join(home, ".gemini")
	if err := writeFiles(filepath.Join(mirrorDir, "extensions", "hop"), buildGeminiExtension(l.harness, l.HookCommand, "")); err != nil {
		return "", err
	}
	err := errors.Join(
		linkEntries(userDir, mirrorDir, func(name string) bool { return name != "extensions" }),
		linkEntries(filepath.Join(userDir, "extensions"), filepath.Join(mirrorDir, "extensions"), func(name string) bool { return name != "hop" }),
		linkEntries(filepath.Dir(userDir), home, func(name string) bool { return name == ".agents" || name == ".env" }),
	)
	if err != nil {
		return "", fmt.Errorf("mirror %s: %w", userDir, err)
	}
	return home, nil
}

// resolveGeminiMirror returns a path that is stable across Hop versions, because Gemini CLI may
// save a login there.
func resolveGeminiMirror(l *launchBuilder) string {
	return filepath.Join(l.StateDir, "homes", ConversationKey(l.harness.Name, resolveGeminiDir(l.userTarget())))
}

// buildGeminiResumeFlag returns the flag that resumes l.Resume. Gemini CLI finds a conversation
// only in its original directory, so in any other the session file is imported.
func buildGeminiResumeFlag(home string, l *launchBuilder) string {
	const idPrefixLength = 8
	chats, _ := fs.Glob(os.DirFS(home), ".gemini/tmp/*/chats/session-*-"+l.Resume[:min(len(l.Resume), idPrefixLength)]+".json*")
	isInLaunchDir := func(chat string) bool {
		return readLine(filepath.Join(home, chat, "..", "..", ".project_root")) == l.Dir
	}
	if len(chats) == 0 || slices.ContainsFunc(chats, isInLaunchDir) {
		return "--resume=" + l.Resume
	}
	return "--session-file=" + filepath.Join(home, chats[0])
}

// linkEntries creates a symlink in mirror for each entry of source that shouldLink accepts. An
// entry that the agent saved in mirror is kept, unless it is a regular file and the one in source
// is newer. Two launches may call it concurrently.
func linkEntries(source, mirror string, shouldLink func(string) bool) error {
	linked, _ := os.ReadDir(mirror)
	for _, entry := range linked {
		path := filepath.Join(mirror, entry.Name())
		_, targetErr := os.Stat(path)
		mirrorInfo, mirrorErr := entry.Info()
		sourceInfo, sourceErr := os.Stat(filepath.Join(source, entry.Name()))
		isOutdated := mirrorErr == nil && sourceErr == nil && mirrorInfo.Mode().IsRegular() && sourceInfo.ModTime().After(mirrorInfo.ModTime())
		if targetErr != nil || isOutdated && shouldLink(entry.Name()) {
			_ = os.Remove(path)
		}
	}
	entries, err := os.ReadDir(source)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if !shouldLink(entry.Name()) {
			continue
		}
		err := os.Symlink(filepath.Join(source, entry.Name()), filepath.Join(mirror, entry.Name()))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

const geminiTrustVariable = "GEMINI_CLI_TRUSTED_FOLDERS_PATH"

// readGeminiTrustRules returns the user's trust rules, by directory.
func readGeminiTrustRules(l *launchBuilder) jsonObject {
	path := cmp.Or(l.env.get(geminiTrustVariable), filepath.Join(resolveGeminiDir(l.userTarget()), "trustedFolders.json"))
	data, _ := os.ReadFile(path)
	rules, _ := decodeSettings(data) // Gemini CLI reports an invalid file itself
	return rules
}

// isTrustedByGemini applies rules as Gemini CLI does: the longest path that contains dir decides.
func isTrustedByGemini(rules jsonObject, dir string) bool {
	longestLength, isTrusted := -1, false
	for path, rule := range rules {
		ruleDir := resolvePhysicalPath(path)
		if rule == "TRUST_PARENT" {
			ruleDir = resolvePhysicalPath(filepath.Dir(path))
		}
		rel, err := filepath.Rel(ruleDir, resolvePhysicalPath(dir))
		grantsTrust := rule == "TRUST_FOLDER" || rule == "TRUST_PARENT"
		if err == nil && filepath.IsLocal(rel) && (len(path) > longestLength || len(path) == longestLength && !grantsTrust) {
			longestLength, isTrusted = len(path), grantsTrust
		}
	}
	return isTrusted
}

// isProjectTrustedByGemini reports whether rules trust both l.Root and l.Cwd.
func isProjectTrustedByGemini(rules jsonObject, l *launchBuilder) bool {
	return isTrustedByGemini(rules, l.Root) && isTrustedByGemini(rules, cmp.Or(l.Cwd, l.Root))
}

// extendGeminiTrust writes a copy of the user's rules that also trusts the workspace, if they trust
// the project. Gemini CLI trusts by path, so it cannot tell that both belong to one project.
func extendGeminiTrust(l *launchBuilder) error {
	rules := readGeminiTrustRules(l)
	if !isProjectTrustedByGemini(rules, l) {
		return nil
	}
	rules[l.Dir] = "TRUST_FOLDER"
	path := filepath.Join(l.TempDir, "gemini-trust.json")
	l.env.set(geminiTrustVariable, path)
	return writeFile(path, []byte(encodeJSON(rules)))
}

func preflightGemini(_ context.Context, l *launchBuilder) error {
	files := []string{filepath.Join(l.Dir, ".gemini", "settings.json"), filepath.Join(resolveGeminiDir(l.userTarget()), "settings.json")}
	if enabled, file := findSetting(files, "hooksConfig", "enabled"); enabled == false {
		return l.newHooksDisabledError("hooksConfig.enabled in "+file, "remove that setting")
	}
	for _, file := range files {
		disabled, _ := findSetting([]string{file}, "hooksConfig", "disabled")
		if names, _ := disabled.([]any); slices.Contains(names, "hop") {
			return l.newHooksDisabledError("hooksConfig.disabled in "+file, `remove "hop" from that list`)
		}
	}
	if l.hasWord("-s --sandbox") {
		l.warnings = append(l.warnings, "gemini runs hooks inside its sandbox; if they cannot reach Hop from there, prompts are blocked")
	}

	trustEnabled, _ := findSetting(files[1:], "security", "folderTrust", "enabled")
	if trustEnabled == false || l.hasWord("--skip-trust") || strings.EqualFold(l.env.get("GEMINI_CLI_TRUST_WORKSPACE"), "true") ||
		isProjectTrustedByGemini(readGeminiTrustRules(l), l) {
		return nil
	}
	hint := "run gemini in " + l.Root + " and trust the directory; Hop then extends that trust to its workspaces"
	if l.headless {
		return usererr.New(usererr.NeedsApproval, "gemini does not trust this project; nothing was started").WithHint("%s", hint)
	}
	l.warnings = append(l.warnings, "gemini will ask whether to trust the workspace; to avoid that question, "+hint)
	return nil
}
