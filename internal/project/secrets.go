package project

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hop/internal/policy"
	"hop/internal/redact"
)

const (
	envPollInterval = 10 * time.Millisecond // the minimum time between two checks for changed env files
	maxEnvFileBytes = 1 << 20

	// The search for env files is bounded, so that a large repository does not delay a prompt.
	maxEnvDepth       = 3
	maxEnvDirectories = 128
)

// watchSecrets makes redaction remove the secrets of p.Env and of the checkout's env files, until
// the returned function is called. The files are first read when a text is redacted.
func (p *Project) watchSecrets() (stop func()) {
	watcher := &envWatcher{roots: []string{p.Root.Dir}, environment: p.Env}
	if dir, isLinked := p.MainCheckout(); isLinked {
		watcher.roots = append(watcher.roots, dir)
	}
	return redact.AddSource(watcher.pollVariables)
}

// envWatcher reads env files again when they change. It starts no process, so it does not ask Git
// whether a file is ignored.
type envWatcher struct {
	roots       []string
	environment []string
	polledAt    time.Time
	versions    map[string]fileVersion // of every file and directory that was read
}

type fileVersion struct{ modTime, size int64 }

func readFileVersion(name string) fileVersion {
	info, err := os.Stat(name)
	if err != nil {
		return fileVersion{}
	}
	return fileVersion{info.ModTime().UnixNano(), info.Size()}
}

// pollVariables returns all variables as NAME=value, or nil if no file changed since the last call.
func (w *envWatcher) pollVariables() []string {
	if time.Since(w.polledAt) < envPollInterval {
		return nil
	}
	defer func() { w.polledAt = time.Now() }()
	if w.versions != nil && !w.hasChanges() {
		return nil
	}
	w.versions = map[string]fileVersion{}
	variables := slices.Clone(w.environment)
	for _, root := range w.roots {
		for _, name := range w.findEnvFiles(root) {
			variables = append(variables, parseEnvFile(w.readFile(name))...)
		}
	}
	return variables
}

func (w *envWatcher) hasChanges() bool {
	for name, version := range w.versions {
		if readFileVersion(name) != version {
			return true
		}
	}
	return false
}

// recordVersion must precede the read of name. A file that was just written can change again
// with the same timestamp, so it gets a version that matches none.
func (w *envWatcher) recordVersion(name string) {
	version := readFileVersion(name)
	if time.Since(time.Unix(0, version.modTime)).Abs() < envPollInterval {
		version.size = -1
	}
	w.versions[name] = version
}

// readFile returns "" unless name is a readable regular file. Opening a FIFO would block.
func (w *envWatcher) readFile(name string) string {
	w.recordVersion(name)
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > maxEnvFileBytes {
		return ""
	}
	data, _ := os.ReadFile(name)
	return strings.TrimPrefix(string(data), "\ufeff")
}

// findEnvFiles returns the files that an include pattern names by path, and those that a
// breadth-first search of root finds by name.
func (w *envWatcher) findEnvFiles(root string) (files []string) {
	includePatterns := strings.Split(w.readFile(filepath.Join(root, ".worktreeinclude")), "\n")
	if text := w.readFile(filepath.Join(root, policy.FileName)); strings.Contains(text, "include") {
		if parsed, err := policy.Parse([]byte(text)); err == nil {
			includePatterns = append(includePatterns, parsed.Workspace.IncludePatterns...)
		}
	}
	namePatterns := []string{".env", ".env.*", "*.env", ".envrc", ".dev.vars"}
	for _, pattern := range includePatterns {
		switch pattern = strings.TrimSpace(pattern); {
		case pattern == "" || pattern[0] == '#' || pattern[0] == '!':
		case !strings.Contains(strings.TrimPrefix(pattern, "**/"), "/"):
			namePatterns = append(namePatterns, path.Base(pattern))
		default:
			matches, _ := filepath.Glob(globEscaper.Replace(root) + path.Clean("/"+pattern))
			files = append(files, matches...)
		}
	}
	directories := []string{root}
	for i := 0; i < len(directories); i++ {
		dir := directories[i]
		w.recordVersion(dir)
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			name := entry.Name()
			if !entry.IsDir() {
				if slices.ContainsFunc(namePatterns, func(pattern string) bool { isMatch, _ := path.Match(pattern, name); return isMatch }) {
					files = append(files, filepath.Join(dir, name))
				}
			} else if len(directories) < maxEnvDirectories && strings.Count(dir[len(root):], "/") < maxEnvDepth && name[0] != '.' &&
				!slices.Contains([]string{"node_modules", "vendor", "target", "venv", "dist", "build", "testdata"}, name) {
				directories = append(directories, filepath.Join(dir, name))
			}
		}
	}
	return slices.DeleteFunc(files, isEnvTemplate)
}

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func isEnvTemplate(name string) bool {
	return slices.ContainsFunc(strings.Split(filepath.Base(name), "."), func(part string) bool {
		return slices.Contains([]string{"example", "sample", "template", "dist"}, part)
	})
}

// parseEnvFile returns the assignments in text as NAME=value. Dotenv parsers disagree about
// escapes and about a # in an unquoted value, so such a variable is returned in each reading.
func parseEnvFile(text string) (variables []string) {
	for text != "" {
		line, remainder, _ := strings.Cut(text, "\n")
		name, value, isAssignment := strings.Cut(line, "=")
		value = strings.TrimLeft(value, " \t")
		valueAndRemainder := text[len(line)-len(value):]
		text = remainder
		words := strings.Fields(name)
		if len(words) == 2 && words[0] == "export" {
			words = words[1:]
		}
		if !isAssignment || len(words) != 1 || words[0][0] == '#' {
			continue
		}
		var readings []string
		if end := findClosingQuote(valueAndRemainder); end > 0 {
			quoted := valueAndRemainder[1:end]
			readings = []string{quoted, envUnescaper.Replace(quoted)}
			_, text, _ = strings.Cut(valueAndRemainder[end:], "\n")
		} else {
			value, _, _ = strings.Cut(strings.ReplaceAll(value, "\t#", " #"), " #")
			beforeHash, _, _ := strings.Cut(value, "#")
			readings = []string{strings.TrimSpace(value), strings.TrimSpace(beforeHash)}
		}
		for _, reading := range slices.Compact(readings) {
			variables = append(variables, words[0]+"="+reading)
		}
	}
	return variables
}

var envUnescaper = strings.NewReplacer(`\n`, "\n", `\"`, `"`, `\\`, `\`, `\$`, "$")

// findClosingQuote returns the index of the quote that closes s[0], or 0. A quote on a later line
// counts only at the end of that line, so an unterminated value does not hide the next variable.
func findClosingQuote(s string) int {
	if s == "" || !strings.ContainsAny(s[:1], "\"'`") {
		return 0
	}
	for i := 1; i < len(s); i++ {
		if s[i] == '\\' && s[0] == '"' {
			i++
		} else if s[i] == s[0] {
			rest, _, _ := strings.Cut(s[i+1:], "\n")
			if rest = strings.TrimSpace(rest); strings.Contains(s[:i], "\n") && rest != "" && rest[0] != '#' {
				return 0
			}
			return i
		}
	}
	return 0
}
