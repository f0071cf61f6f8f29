package git_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"hop/internal/git"
	"hop/test/gittest"
)

func writeExecutable(t *testing.T, r *gittest.Repo, path, script string) {
	t.Helper()
	r.WriteFile(path, "#!/bin/sh -e\n"+script+"\n")
	if err := os.Chmod(filepath.Join(r.Dir, path), 0o755); err != nil {
		t.Fatal(err)
	}
}

// runPreCommit stages the files of revision on branch in a private repository, runs its pre-commit
// hook, and returns the hook's output and the staged tree.
func runPreCommit(t *testing.T, r *gittest.Repo, branch, revision string) (string, git.Hash) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "workspace")
	r.RunGit("worktree", "add", "--quiet", "--detach", dir, revision)
	worktree, err := git.Discover(t.Context(), dir, r.Env)
	if err != nil {
		t.Fatal(err)
	}
	settings, err := r.ReadCommitSettings(t.Context(), branch)
	if err != nil || len(settings.ListHooks()) == 0 {
		t.Fatalf("ReadCommitSettings found the hooks %v and returned %v, expected pre-commit", settings.ListHooks(), err)
	}
	private, err := worktree.NewPrivateRepo(t.Context(), settings, git.StagedCommit{Tree: r.ResolveHash(revision + "^{tree}"), Parents: []git.Hash{r.ResolveHash(branch)}})
	if err != nil {
		t.Fatal(err)
	}
	hook := exec.CommandContext(t.Context(), "sh", "-c", private.FormatHookCommand(git.PreCommitHook))
	hook.Dir, hook.Env = worktree.Dir, r.Env
	output, err := hook.CombinedOutput()
	if err != nil {
		t.Fatalf("the hook failed: %v\n%s", err, output)
	}
	tree, err := private.ImportStagedTree(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if err := private.Close(); err != nil || git.ReadLinkedGitDir(worktree.Dir) != worktree.GitDir {
		t.Fatalf("Close returned %v, expected a working tree that is linked again", err)
	}
	return strings.TrimSpace(string(output)), tree
}

func TestHookModifiesOnlyThePrivateRepository(t *testing.T) {
	for _, initArg := range []string{"--object-format=sha1", "--object-format=sha256", "--ref-format=reftable"} {
		t.Run(initArg, func(t *testing.T) {
			if exec.CommandContext(t.Context(), "git", "init", initArg, t.TempDir()).Run() != nil {
				t.Skip("this Git lacks the option")
			}
			r := gittest.New(t, map[string]string{"file": "base\n"}, initArg)
			r.RunGit("config", "core.splitIndex", "true")
			r.RunGit("config", `custom.a"b\.c.key`, " quoted \"value\" \\ #\nline")
			r.RunGit("branch", "other")
			r.WriteFile("file", "stashed\n")
			r.RunGit("stash")
			writeExecutable(t, r, ".git/hooks/pre-commit", `cd "$(dirname "$0")/../.."
				git stash list; git config 'custom.a"b\.c.key'
				echo edited > file; git stash -q; git stash clear; git branch -qD other; git tag added
				git config user.name Hook; git config --global user.email hook@example.com
				mkdir new; echo staged > new/file; git add new`)
			describe := func() string {
				return r.RunGit("for-each-ref") + r.RunGit("stash", "list") + r.RunGit("config", "--list") + r.RunGit("status", "--porcelain")
			}
			expected := describe()
			output, tree := runPreCommit(t, r, "main", "main")
			if actual := describe(); actual != expected {
				t.Errorf("the repository is now\n%s\nexpected\n%s", actual, expected)
			}
			if expected := r.RunGit("config", `custom.a"b\.c.key`); output != expected {
				t.Errorf("the hook printed %q, expected %q", output, expected)
			}
			if actual := r.RunGit("show", string(tree)+":new/file"); actual != "staged" {
				t.Errorf("the staged file has %q, expected \"staged\"", actual)
			}
		})
	}
}

func TestTrackedHooksAreThoseOfTheTarget(t *testing.T) {
	r := gittest.New(t, map[string]string{".hooks/pre-commit": "echo main\n", ".gitignore": "_\n"})
	r.RunGit("switch", "--quiet", "--create", "target")
	r.CommitFiles("Target", map[string]string{".hooks/pre-commit": "echo target\n"})
	r.RunGit("switch", "--quiet", "--create", "proposal")
	r.CommitFiles("Proposal", map[string]string{".hooks/pre-commit": "echo proposal\n"})
	r.RunGit("switch", "--quiet", "main")
	r.RunGit("config", "core.hooksPath", ".hooks/_")
	writeExecutable(t, r, ".hooks/_/pre-commit", `sh "$(dirname "$0")/../pre-commit"; git add --all`)
	for _, testCase := range []struct{ branch, revision string }{{"main", "main"}, {"main", "proposal"}, {"target", "target"}, {"target", "proposal"}} {
		output, tree := runPreCommit(t, r, testCase.branch, testCase.revision)
		if expected := r.ResolveHash(testCase.revision + "^{tree}"); output != testCase.branch || tree != expected {
			t.Errorf("%+v: the hook printed %q and staged %s, expected %q and %s", testCase, output, tree, testCase.branch, expected)
		}
	}
}

func TestIdentityMatchesGitOnEachBranch(t *testing.T) {
	r := gittest.New(t, map[string]string{"file": ""})
	for name, content := range map[string]string{
		"main":    "[author]\nemail = main@example.com\n[include]\npath = name\n",
		"name":    "[user]\nname = Included\n",
		"topic":   "[user]\nemail = topic@example.com\n[includeIf \"onbranch:*/b?\"]\npath = name\n",
		"project": "[includeIf \"onbranch:topic/\"]\npath = topic\n",
	} {
		r.WriteFile("../home/"+name, content)
	}
	r.RunGit("config", "--global", "includeIf.gitdir:project/.git.path", "project")
	r.RunGit("config", "includeIf.onbranch:main.path", "~/main")
	branches := []string{"main", "topic/a", "topic/b1", "topic/c/d", "topical"}
	expected := map[string]string{}
	for _, branch := range branches {
		r.RunGit("switch", "--quiet", "--force-create", branch)
		expected[branch], _, _ = strings.Cut(r.RunGit("var", "GIT_AUTHOR_IDENT"), ">")
	}
	for _, current := range branches {
		r.RunGit("switch", "--quiet", current)
		for _, target := range branches {
			settings, err := r.ReadCommitSettings(t.Context(), target)
			if err != nil {
				t.Fatal(err)
			}
			commit, err := r.CommitAsUser(t.Context(), settings, r.EmptyTree(), []git.Hash{r.ResolveHash(target)}, "Test\n")
			if err != nil {
				t.Fatal(err)
			}
			if actual := r.RunGit("log", "-1", "--format=%an <%ae", string(commit)); actual != expected[target] {
				t.Errorf("from %s, a commit on %s has the author %q, expected %q", current, target, actual, expected[target])
			}
		}
	}
}

func TestCleanMessageMatchesGit(t *testing.T) {
	const message = "\n\nSubject \t\r\n\n\n# hash\n; semicolon\n\n  body\n# ------------------------ >8 ------------------------\nrest\n\n"
	r := gittest.New(t, map[string]string{"file": ""})
	for _, setting := range [][2]string{
		{"commit.cleanup", "default"}, {"commit.cleanup", "scissors"}, {"commit.cleanup", "verbatim"}, {"commit.cleanup", "strip"},
		{"commit.verbose", "true"}, {"core.commentChar", ";"},
	} {
		r.RunGit("config", setting[0], setting[1])
		r.RunGit("commit", "--allow-empty", "--message", message)
		_, expected, _ := strings.Cut(r.RunGit("cat-file", "commit", "HEAD"), "\n\n")
		settings, err := r.ReadCommitSettings(t.Context(), "main")
		if actual := strings.TrimRight(settings.CleanMessage(message), "\n"); err != nil || actual != expected {
			t.Errorf("with %v, CleanMessage returned %q (%v), expected %q", setting, actual, err, expected)
		}
	}
}
