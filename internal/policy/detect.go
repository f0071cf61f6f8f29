package policy

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Suggestion holds the policy settings that Detect inferred from a project's files.
type Suggestion struct {
	Languages         []string // such as "Go" and "Node"
	Checks            []Check
	SetupCommand      string
	PreservedPatterns []string
	IncludePatterns   []string // env files, as gitignore patterns
}

// Detect suggests checks and a setup command for the Go, Node, Python and Rust projects in
// root. It only reads files. A manifest that cannot be parsed contributes no checks.
func Detect(root string) (Suggestion, error) {
	if _, err := os.ReadDir(root); err != nil {
		return Suggestion{}, fmt.Errorf("detect the project type: %w", err)
	}
	dir := projectFiles{os.DirFS(root)}
	suggestions := slices.DeleteFunc([]Suggestion{dir.detectGo(), dir.detectNode(), dir.detectPython(), dir.detectRust()},
		func(suggestion Suggestion) bool { return suggestion.Languages == nil })

	merged := Suggestion{IncludePatterns: dir.listEnvFiles(".", 0)}
	var setupCommands []string
	for _, suggestion := range suggestions {
		for _, check := range suggestion.Checks {
			if len(suggestions) > 1 {
				check.Name = strings.ToLower(suggestion.Languages[0]) + "-" + check.Name
			}
			check.Timeout = defaultCheckTimeout
			merged.Checks = append(merged.Checks, check)
		}
		if suggestion.SetupCommand != "" {
			setupCommands = append(setupCommands, suggestion.SetupCommand)
		}
		merged.Languages = append(merged.Languages, suggestion.Languages...)
		merged.PreservedPatterns = append(merged.PreservedPatterns, suggestion.PreservedPatterns...)
	}
	merged.SetupCommand = strings.Join(setupCommands, " && ")
	return merged, nil
}

// Render formats the suggestion as a short, commented hop.toml.
func (suggestion Suggestion) Render() []byte {
	out := []byte("# Work lands only when every check passes on exactly the tree that lands.\n" +
		"# After editing this file, run `hop trust`.\n")
	for _, check := range suggestion.Checks {
		out = check.appendTOML(append(out, '\n'))
	}
	if len(suggestion.Checks) == 0 {
		out = append(out, "\n# [[check]]\n# name = \"test\"\n# run = \"make test\"\n"...)
	}
	header := "\n[workspace]\n"
	appendKey := func(comment, key string, value any) {
		out = fmt.Appendf(out, "%s# %s\n%s = %s\n", header, comment, key, formatTOMLValue(value))
		header = ""
	}
	if suggestion.SetupCommand != "" {
		appendKey("Runs in a new workspace, and again when a manifest or lock file changes.", "setup", suggestion.SetupCommand)
	}
	if len(suggestion.PreservedPatterns) > 0 {
		appendKey("Ignored directories that are preserved when a workspace is reused.", "keep", suggestion.PreservedPatterns)
	}
	if len(suggestion.IncludePatterns) > 0 {
		appendKey("Ignored files that are copied into each workspace and never land.", "include", suggestion.IncludePatterns)
	}
	return out
}

// projectFiles reads files under a repository's root. An unreadable file counts as absent.
type projectFiles struct{ fs.FS }

func (p projectFiles) hasMatch(globs ...string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matches, _ := fs.Glob(p, glob)
		return len(matches) > 0
	})
}

func (p projectFiles) readFile(name string) []byte {
	data, _ := fs.ReadFile(p, name)
	return bytes.TrimPrefix(data, []byte("\ufeff"))
}

func (p projectFiles) detectGo() Suggestion {
	packages := "./..."
	switch {
	case p.hasMatch("go.mod"):
	case p.hasMatch("go.work"):
		// Outside a module, ./... matches nothing.
		packages = "$(go list -m -f '{{.Path}}/...')"
	default:
		return Suggestion{}
	}
	return Suggestion{Languages: []string{"Go"}, Checks: []Check{{Name: "test", Command: "go test " + packages}}}
}

func (p projectFiles) detectRust() Suggestion {
	if !p.hasMatch("Cargo.toml") {
		return Suggestion{}
	}
	return Suggestion{Languages: []string{"Rust"}, Checks: []Check{{Name: "test", Command: "cargo test --workspace"}}, PreservedPatterns: []string{"target"}}
}

func (p projectFiles) detectNode() Suggestion {
	var manifest struct {
		PackageManager string
		Scripts        map[string]any
	}
	if json.Unmarshal(p.readFile("package.json"), &manifest,
		json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) != nil {
		return Suggestion{}
	}
	packageManager, installCommand := p.selectNodePackageManager(manifest.PackageManager)
	suggestion := Suggestion{Languages: []string{"Node"}, SetupCommand: installCommand, PreservedPatterns: []string{"node_modules"}}
	addCheck := func(name string) {
		script, _ := manifest.Scripts[name].(string)
		if isUsableCheckScript(script) {
			suggestion.Checks = append(suggestion.Checks, Check{Name: name, Command: packageManager + " run " + name})
		}
	}
	for _, name := range []string{"typecheck", "type-check", "lint", "test"} {
		addCheck(name)
	}
	if len(suggestion.Checks) == 0 {
		addCheck("build")
	}
	return suggestion
}

// isUsableCheckScript reports whether the package.json script is neither npm's placeholder nor
// a watch command, which would never exit.
func isUsableCheckScript(script string) bool {
	words := strings.Fields(script)
	return len(words) > 0 && !strings.Contains(script, "no test specified") &&
		!slices.Contains(words, "--watch") && !slices.Contains(words, "--watchAll")
}

// selectNodePackageManager returns the package manager, and an install command that writes no
// lock file, because a lock file written during setup would land as the agent's change.
func (p projectFiles) selectNodePackageManager(declared string) (packageManager, installCommand string) {
	declared, version, _ := strings.Cut(declared, "@")
	switch {
	case p.hasMatch("pnpm-lock.yaml"):
		return "pnpm", "pnpm install --frozen-lockfile"
	case p.hasMatch("bun.lock", "bun.lockb"):
		return "bun", "bun install --frozen-lockfile"
	case p.hasMatch("yarn.lock") && (p.hasMatch(".yarnrc.yml") || declared == "yarn" && !strings.HasPrefix(version, "1.")):
		return "yarn", "yarn install --immutable"
	case p.hasMatch("yarn.lock"):
		return "yarn", "yarn install --frozen-lockfile"
	case p.hasMatch("package-lock.json", "npm-shrinkwrap.json"):
		return "npm", "npm ci"
	case declared == "pnpm":
		return "pnpm", "pnpm install --no-lockfile"
	default:
		return "npm", "npm install --no-package-lock"
	}
}

// detectPython always uses a .venv in the workspace. An already active environment may have an
// editable install of the user's checkout, and would test the wrong tree.
func (p projectFiles) detectPython() Suggestion {
	if !p.hasMatch("pyproject.toml", "setup.py", "requirements*.txt", "pytest.ini") {
		return Suggestion{}
	}
	const createVenv = "python3 -m venv .venv"
	suggestion := Suggestion{Languages: []string{"Python"}, PreservedPatterns: []string{".venv"}}
	usesPytest := p.hasMatch("pytest.ini", "conftest.py", "test_*.py", "*_test.py", "test*/test_*.py", "test*/*_test.py", "test*/*/test_*.py", "*/tests/test_*.py") ||
		strings.Contains(string(p.readFile("pyproject.toml")), "[tool.pytest")
	testCommand := ".venv/bin/python -m pytest"
	switch {
	case p.hasMatch("uv.lock"):
		suggestion.SetupCommand, testCommand = "uv sync --locked", "uv run --locked --with pytest python -m pytest"
	case p.hasMatch("poetry.lock"):
		suggestion.SetupCommand = createVenv + ` && VIRTUAL_ENV="$PWD/.venv" poetry install`
		if usesPytest && !strings.Contains(string(p.readFile("poetry.lock")), `name = "pytest"`) {
			suggestion.SetupCommand += " && .venv/bin/python -m pip install pytest"
		}
	default:
		targets := p.listPipTargets()
		if usesPytest {
			targets = append(targets, "pytest")
		}
		if len(targets) == 0 {
			return Suggestion{}
		}
		suggestion.SetupCommand = createVenv + " && .venv/bin/python -m pip install " + strings.Join(targets, " ")
	}
	if usesPytest {
		suggestion.Checks = []Check{{Name: "test", Command: testCommand}}
	}
	return suggestion
}

func (p projectFiles) listPipTargets() (targets []string) {
	for _, name := range []string{"requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "requirements-test.txt"} {
		if p.hasMatch(name) {
			targets = append(targets, "-r "+name)
		}
	}
	var manifest struct {
		Project struct {
			Name   string
			Extras map[string]any `toml:"optional-dependencies"`
		}
	}
	// A pyproject.toml with no [project] only configures tools.
	if toml.Unmarshal(p.readFile("pyproject.toml"), &manifest) == nil && manifest.Project.Name != "" || p.hasMatch("setup.py") {
		var withExtra string
		for _, extra := range []string{"dev", "testing", "tests", "test"} {
			if manifest.Project.Extras[extra] != nil {
				withExtra = "'.[" + extra + "]'"
			}
		}
		targets = append(targets, "-e "+cmp.Or(withExtra, "."))
	}
	return targets
}

// listEnvFiles returns gitignore patterns for the env files up to three directories deep. It
// skips templates, which are already tracked, and production files, which agents must not get.
func (p projectFiles) listEnvFiles(dir string, depth int) (patterns []string) {
	entries, _ := fs.ReadDir(p, dir)
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case validateName(name) != nil || strings.ContainsAny(name, `\*?[`):
		case entry.IsDir():
			if depth < 3 && name[0] != '.' && !slices.Contains([]string{"node_modules", "vendor", "target", "venv", "dist", "build", "testdata"}, name) {
				patterns = append(patterns, p.listEnvFiles(path.Join(dir, name), depth+1)...)
			}
		case name == ".env" || strings.HasPrefix(name, ".env."):
			if !slices.ContainsFunc(strings.Split(name, "."), func(part string) bool {
				return slices.Contains([]string{"example", "sample", "template", "dist", "prod", "production"}, part)
			}) {
				patterns = append(patterns, "/"+path.Join(dir, name))
			}
		}
	}
	return patterns
}
