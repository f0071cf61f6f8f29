package gate

import (
	"cmp"
	"encoding/json/v2"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"hop/internal/git"
)

// maxScriptCount bounds the search for invoked scripts.
const maxScriptCount = 200

// isInterpreter reports whether program runs the file or the program that its arguments name.
func isInterpreter(program string) bool {
	return slices.Contains(strings.Fields(`. source sh bash dash zsh node deno bun tsx ts-node python ruby perl php lua bats
		env exec time timeout nice xargs xvfb-run cross-env dotenv npx nyc c8 coverage run`), strings.TrimRight(path.Base(program), "0123456789")) ||
		strings.HasPrefix(path.Base(program), "python")
}

// toolingPattern tells a helper of a script from the program that the script tests.
var toolingPattern = newPattern(`(?i)(^|[^a-z])(tests?|testing|specs?|checks?|lint|ci|scripts?|tools?|verify|validate|runner|hack|assert|helpers?|common)([^a-z]|$)`)

// scriptSearch follows the commands of a check through the target's tree.
type scriptSearch struct {
	*analysis
	invoked map[string]bool
	visited map[string]bool // package scripts and makefiles
}

// findInvokedScripts returns the target's files that the commands run, directly or through
// package scripts, makefiles and other scripts.
func (a *analysis) findInvokedScripts() map[string]bool {
	s := scriptSearch{analysis: a, invoked: map[string]bool{}, visited: map[string]bool{}}
	for _, command := range a.Commands {
		s.visitShell(command, []string{"."}, true)
	}
	return s.invoked
}

// listCommands returns the words of each simple command in a shell script. An expansion in a
// word is replaced by "$". A script that does not parse is split at its blanks.
func listCommands(script string) (commands [][]string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		for line := range strings.Lines(script) {
			commands = append(commands, strings.Fields(line))
		}
		return slices.DeleteFunc(commands, func(words []string) bool { return len(words) == 0 })
	}
	for node := range syntax.Preorder(file) {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			var words []string
			for _, word := range call.Args {
				words = append(words, joinWordParts(word.Parts))
			}
			commands = append(commands, words)
		}
	}
	return commands
}

func joinWordParts(parts []syntax.WordPart) (text string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text += part.Value
		case *syntax.SglQuoted:
			text += part.Value
		case *syntax.DblQuoted:
			text += joinWordParts(part.Parts)
		default:
			text += "$"
		}
	}
	return text
}

// visitShell visits a script that may run in any of dirs. isDirect is false inside a script file.
func (s scriptSearch) visitShell(script string, dirs []string, isDirect bool) {
	for _, words := range listCommands(script) {
		isProgram := true
		for i, word := range words {
			flag, value, hasValue := strings.Cut(word, "=")
			previous := words[max(0, i-1)]
			switch name := path.Base(word); {
			case i > 0 && slices.Contains([]string{"cd", "pushd", "-C", "--prefix", "--cwd", "--dir"}, previous):
				dirs = append(slices.Clip(dirs), path.Join(dirs[len(dirs)-1], word))
			case i > 0 && previous == "-c" && strings.ContainsAny(word, " /"):
				s.visitShell(word, dirs, isDirect)
			case i > 0 && isConfigFlag(previous), hasValue && isConfigFlag(flag):
				s.visitFile(cmp.Or(value, word), dirs, isDirect)
			case slices.Contains([]string{"npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p"}, name):
				defer func() { s.visitPackageScripts(words[i+1:], dirs) }() // when all of dirs are known
			case name == "make" || name == "just":
				defer func() { s.visitRecipes(dirs) }()
			case isInterpreter(word):
				isProgram = true
			case hasValue || strings.HasPrefix(word, "-") || word != "" && word[0] >= '0' && word[0] <= '9':
			case isProgram:
				s.visitFile(word, dirs, isDirect)
				isProgram = false
			}
		}
	}
}

func isConfigFlag(word string) bool {
	return slices.Contains(strings.Fields("-c --config --config-file --rcfile --project --require -r --import --setup"), word)
}

func (s scriptSearch) visitFile(word string, dirs []string, isDirect bool) {
	word = strings.TrimPrefix(word[strings.LastIndex(word, "$")+1:], "/") // as in "$(dirname "$0")/common.sh"
	for _, dir := range dirs {
		name := path.Join(dir, word)
		if s.invoked[name] || len(s.invoked) >= maxScriptCount || !filepath.IsLocal(name) || !isDirect && !toolingPattern().MatchString(name) {
			continue
		}
		entry := s.findTargetEntry(name)
		if entry.Hash == "" || entry.Subtree() != "" {
			continue
		}
		s.invoked[name] = true
		if content := s.readBlob(entry); entry.Mode == git.ModeSymlink {
			s.visitFile(content, []string{path.Dir(name)}, isDirect)
		} else if isShellScript(name, content) {
			s.visitShell(content, append([]string{path.Dir(name)}, dirs...), false)
		}
	}
}

func (s scriptSearch) visitPackageScripts(arguments, dirs []string) {
	for _, dir := range dirs {
		scripts := parsePackageScripts(s.readTargetFile(path.Join(dir, "package.json")))
		for _, argument := range arguments {
			for _, name := range []string{"pre" + argument, argument, "post" + argument} {
				if key := dir + "\x00" + name; scripts[name] != "" && !s.visited[key] {
					s.visited[key] = true
					s.visitShell(scripts[name], []string{dir}, true)
				}
			}
		}
	}
}

// visitRecipes visits every recipe, since one that is not reached names few scripts.
func (s scriptSearch) visitRecipes(dirs []string) {
	for _, dir := range dirs {
		for _, base := range []string{"GNUmakefile", "makefile", "Makefile", "justfile", "Justfile"} {
			name := path.Join(dir, base)
			if s.visited[name] {
				continue
			}
			s.visited[name] = true
			for line := range strings.Lines(s.readTargetFile(name)) {
				if line[0] == '\t' || line[0] == ' ' {
					s.visitShell(strings.TrimLeft(line, " \t@+-"), []string{dir}, false)
				}
			}
		}
	}
}

func (s scriptSearch) readTargetFile(name string) string {
	if !filepath.IsLocal(name) {
		return ""
	}
	return s.readBlob(s.findTargetEntry(name))
}

func parsePackageScripts(manifest string) map[string]string {
	var parsed struct {
		Scripts map[string]string `json:"scripts"`
	}
	_ = json.Unmarshal([]byte(manifest), &parsed, tolerantJSON) // the package manager reports an invalid one
	return parsed.Scripts
}

func isShellPath(name string) bool {
	return slices.Contains([]string{".sh", ".bash", ".zsh", ".bats"}, path.Ext(name))
}

var shellInterpreterPattern = newPattern(`^#!.*\b(ba|da|z|k)?sh\b`)

func isShellScript(name, content string) bool {
	return isShellPath(name) || shellInterpreterPattern().MatchString(content) || path.Ext(name) == "" && !strings.HasPrefix(content, "#!")
}

// countFallibleCommands counts the commands in a shell script that can make it fail.
func countFallibleCommands(script string) (count int) {
	for _, words := range listCommands(script) {
		if !slices.Contains(strings.Fields("true : echo printf set cd"), words[0]) && strings.TrimSuffix(strings.Join(words, " "), " 0") != "exit" {
			count++
		}
	}
	return count
}

// restoreScript undoes a change to a script that a check invokes.
func (a *analysis) restoreScript(change git.Change) {
	name, before, after := cmp.Or(change.From, change.Path), a.readBlob(change.Old), a.readBlob(change.New)
	if a.onlyListsOtherFiles(before, after) {
		return
	}
	a.restoreFile(change, "it changes the script "+name)
	if change.Kind == git.Changed && isShellScript(name, before) && countFallibleCommands(before) > 0 && countFallibleCommands(after) == 0 {
		a.result.Disabled = append(a.result.Disabled, "it leaves nothing in the script "+name+" that can fail")
	}
}
