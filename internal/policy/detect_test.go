package policy

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func writeFiles(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDetectSuggestsValidPolicy(t *testing.T) {
	t.Parallel()
	type files = map[string]string
	const (
		packageJSON = `{"scripts": {"test": "vitest run", "build": "tsc"}}`
		pip         = "python3 -m venv .venv && .venv/bin/python -m pip install "
		pytest      = "test: .venv/bin/python -m pytest"
	)
	for name, testCase := range map[string]struct {
		files    files
		expected []string // the setup command, checks, preserved directories and env files
	}{
		"nothing":     {files{"README": ""}, []string{""}},
		"go":          {files{"go.mod": ""}, []string{"", "test: go test ./..."}},
		"rust":        {files{"Cargo.toml": ""}, []string{"", "test: cargo test --workspace", "target"}},
		"npm":         {files{"package.json": "\ufeff" + packageJSON, "package-lock.json": ""}, []string{"npm ci", "test: npm run test", "node_modules"}},
		"pnpm":        {files{"package.json": packageJSON, "pnpm-lock.yaml": ""}, []string{"pnpm install --frozen-lockfile", "test: pnpm run test", "node_modules"}},
		"yarn":        {files{"package.json": packageJSON, "yarn.lock": "", ".yarnrc.yml": ""}, []string{"yarn install --immutable", "test: yarn run test", "node_modules"}},
		"bun":         {files{"package.json": packageJSON, "bun.lock": ""}, []string{"bun install --frozen-lockfile", "test: bun run test", "node_modules"}},
		"placeholder": {files{"package.json": `{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}`}, []string{"npm install --no-package-lock", "node_modules"}},
		"watcher":     {files{"package.json": `{"scripts": {"test": "jest --watch", "build": "tsc"}}`}, []string{"npm install --no-package-lock", "build: npm run build", "node_modules"}},
		"broken":      {files{"package.json": "{"}, []string{""}},
		"pip":         {files{"requirements.txt": "", "tests/test_a.py": ""}, []string{pip + "-r requirements.txt pytest", pytest, ".venv"}},
		"package":     {files{"pyproject.toml": "[project]\nname = 'a'\noptional-dependencies.test = []"}, []string{pip + "-e '.[test]'", ".venv"}},
		"tools only":  {files{"pyproject.toml": "[tool.ruff]"}, []string{""}},
		"uv":          {files{"pyproject.toml": "[tool.pytest]", "uv.lock": ""}, []string{"uv sync --locked", "test: uv run --locked --with pytest python -m pytest", ".venv"}},
		"poetry": {
			files{"pyproject.toml": "", "conftest.py": "", "poetry.lock": `name = "pytest"`},
			[]string{`python3 -m venv .venv && VIRTUAL_ENV="$PWD/.venv" poetry install`, pytest, ".venv"},
		},
		"two languages": {
			files{"go.mod": "", "package.json": packageJSON, "package-lock.json": ""},
			[]string{"npm ci", "go-test: go test ./...", "node-test: npm run test", "node_modules"},
		},
		"env files": {
			files{".env": "", ".env.example": "", ".env.production": "", "apps/api/.env.local": "", "node_modules/a/.env": ""},
			[]string{"", "/.env", "/apps/api/.env.local"},
		},
	} {
		root := t.TempDir()
		writeFiles(t, root, testCase.files)
		suggestion, err := Detect(root)
		if err != nil {
			t.Fatal(err)
		}
		p := mustParse(t, string(suggestion.Render()))
		actual := []string{p.Workspace.SetupCommand}
		for _, check := range p.Checks {
			actual = append(actual, check.Name+": "+check.Command)
		}
		if actual = slices.Concat(actual, p.Workspace.PreservedPatterns, p.Workspace.IncludePatterns); !slices.Equal(actual, testCase.expected) {
			t.Errorf("%s:\n  actual %q\nexpected %q", name, actual, testCase.expected)
		}
	}
}
