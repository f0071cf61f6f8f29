package sandbox

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hop/internal/policy"
	"hop/internal/usererr"
)

func TestPatternsAgreeWithGit(t *testing.T) {
	t.Parallel()
	lines := []string{"# note", "", "*.env\r", "!skip.env", "/top", "dir/", "a/**/z", "in/**", "!in/out", "{x}", `\#hash`, "[0-9].n", "spaced  "}
	f := newFixture(t, files{".gitignore": strings.Join(lines, "\n")})
	names := []string{
		"a.env", "deep/.env", "skip.env", "top", "deep/top", "dir/x", "deep/dir", "other/dir/skip.env", "a/z", "a/b/c/z",
		"in/x", "in/out", "{x}", "x", "#hash", "# note", "1.n", "n.n", "spaced",
	}
	var matched []string
	for _, name := range names {
		f.WriteFile(name, "")
		if parsePatterns(lines).matches(name) {
			matched = append(matched, name)
		}
	}
	requireElements(t, matched, strings.Split(f.RunGit("ls-files", "--others", "--ignored", "--exclude-standard"), "\n")...)
}

func TestIncludedFilesAreCopiedFromTheRoot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{".gitignore": ".env*\nnode_modules\n.agent/\ncerts/\nshared\n", "apps/api/main": ""})
	f.runShell(f.Dir, `mkdir -p node_modules/pkg .agent certs; echo key >.env; chmod 640 .env; echo linked >"$HOME/env"
		touch apps/api/.env.local node_modules/pkg/.env .agent/local.json .agent/history certs/a untracked
		ln -s a certs/relative; ln -s "$PWD/certs/a" certs/absolute; ln -s "$HOME/env" .env.link; ln -s "$HOME" shared`)
	sandbox := f.acquire()
	requireNote(t, sandbox, "the workspace does not have .env, .env.link, apps/api/.env.local;", includeFile)
	f.recycle(sandbox)

	f.WriteFile(includeFile, "\ufeff.env*\r\n# settings\r\n.agent/local.json\r\nuntracked\r\nshared\r\n")
	f.policy.Workspace.IncludePatterns = []string{"certs"}
	attempt := f.acquire()
	for _, sandbox := range []*Sandbox{attempt, f.acquireCheck()} {
		requireElements(t, sandbox.ProvisionedPaths, ".agent/local.json", ".env", ".env.link", "apps/api/.env.local", "certs")
		requireExistence(t, false, sandbox.Dir, "node_modules", ".agent/history", "untracked", "shared")
		requireNote(t, sandbox, `"shared" was not copied`)
		requireEqual(t, sandbox.Repo.StatPath(".env").Mode(), 0o640)
		requireEqual(t, sandbox.Repo.StatPath(".env.link").Mode().IsRegular(), true)
		requireEqual(t, f.runShell(sandbox.Dir, "readlink certs/relative; readlink certs/absolute"), "a\n"+sandbox.Dir+"/certs/a")
	}

	f.repoOf(attempt).WriteFile(".env", "the agent's")
	disposable, err := attempt.ListDisposablePaths(t.Context())
	requireNoError(t, err)
	requireElements(t, disposable, ".env")
	f.recycle(attempt)
	f.WriteFile(".env", "rotated")
	requireEqual(t, f.repoOf(f.acquire()).ReadFile(".env"), "rotated")
}

func (f *fixture) requireSetupRuns(sandbox *Sandbox, expected bool) {
	f.t.Helper()
	ran, err := sandbox.RunSetup(f.t.Context(), io.Discard)
	requireNoError(f.t, err)
	requireEqual(f.t, ran, expected)
}

func TestSetupRunsOnlyWhenNeeded(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{".gitignore": "node_modules/\n", "package.json": "1"})
	f.policy.Workspace.SetupCommand, f.policy.Workspace.PreservedPatterns = "mkdir -p node_modules; cp package.json node_modules", []string{"node_modules"}
	sandbox := f.acquire()
	f.requireSetupRuns(sandbox, true)
	for _, step := range []struct {
		change func()
		runs   bool
	}{
		{func() { f.CommitFiles("Unrelated", files{"a": "a"}) }, false},
		{func() { f.CommitFiles("Input", files{"package.json": "2"}) }, true},
		{func() { f.CommitFiles("New input", files{"web/package.json": "1"}) }, true},
		{func() { f.runShell(sandbox.Dir, "rm -r node_modules") }, true},
		{func() { f.runShell(sandbox.Dir, "echo unlanded | tee package.json >node_modules/package.json") }, true},
		{func() { f.policy.Workspace.SetupCommand += "; true" }, true},
		{func() { f.policy.Workspace.PreservedPatterns = nil }, true},
	} {
		step.change()
		f.recycle(sandbox)
		sandbox = f.acquire()
		f.requireSetupRuns(sandbox, step.runs)
		f.requireSetupRuns(sandbox, false)
		requireEqual(t, f.repoOf(sandbox).ReadFile("node_modules/package.json"), f.ReadFile("package.json"))
	}
}

func TestSetupOutputIsProvisioned(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	f.WriteFile("node_modules/pkg", "the user's")
	f.policy.Workspace.SetupCommand = `ln -s "$HOP_ROOT/node_modules" .; mkdir gen many; touch gen/code; (cd many; touch $(seq 200)); echo >>a`
	sandbox := f.acquire()
	f.repoOf(sandbox).WriteFile("mine", "work")
	f.requireSetupRuns(sandbox, true)
	requireNote(t, sandbox, "modified tracked files (a)")
	opened, err := f.pool.Open(sandbox.Name)
	requireNoError(t, err)
	requireElements(t, opened.ProvisionedPaths, "gen/code", "many", "node_modules")
	f.recycle(sandbox)
	requireEqual(t, f.ReadFile("node_modules/pkg"), "the user's")
	requireElements(t, f.acquire().ProvisionedPaths)
}

func TestFailedSetupIsAnErrorAndRunsAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	f.policy.Workspace.SetupCommand = "touch half; echo no such package; exit 7"
	sandbox := f.acquire()
	for range 2 {
		var output strings.Builder
		_, err := sandbox.RunSetup(t.Context(), &output)
		requireContains(t, requireError(t, err)+usererr.From(err).Hint+output.String(), "status 7", "workspace.setup", "no such package")
		requireElements(t, sandbox.ProvisionedPaths, "half")
	}
	f.policy.Workspace.SetupCommand, f.policy.Workspace.SetupTimeout = "sleep 600", policy.Duration(time.Millisecond)
	_, err := sandbox.RunSetup(t.Context(), io.Discard)
	requireContains(t, requireError(t, err), "timed out")
}

func TestPythonEnvironmentThatImportsTheRootIsReported(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	venv := filepath.Join(f.Home, "venv")
	f.Env = append(f.Env, "VIRTUAL_ENV="+venv)
	f.reopenPool()
	link := filepath.Join(venv, "lib/python3.12/site-packages/project.pth")
	requireNoError(t, os.MkdirAll(filepath.Dir(link), 0o755))
	requireNoError(t, os.WriteFile(link, []byte(f.Dir+"-other\n"), 0o600))
	requireElements(t, f.acquire().Notes)
	requireNoError(t, os.WriteFile(link, []byte(f.Dir), 0o600))
	requireNote(t, f.acquire(), venv, "imports code from your checkout")
	requireNote(t, f.acquireCheck(), venv, "imports code from your checkout")
}
