package git_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"hop/internal/git"
	"hop/internal/usererr"
	"hop/test/fault"
	"hop/test/gittest"
)

func TestMain(m *testing.M) {
	fault.Main()
	m.Run()
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runWithoutHardLinks runs test in a subprocess in which link(2) fails with
// EPERM, as it does on a file system that does not support hard links.
func runWithoutHardLinks(t *testing.T, test func()) {
	const subprocessVariable = "HOP_TEST_NO_HARD_LINKS"
	if os.Getenv(subprocessVariable) != "" {
		test()
		return
	}
	executable, err := os.Executable()
	requireNoError(t, err)
	var output strings.Builder
	cmd := exec.CommandContext(t.Context(), executable, "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Environ(), subprocessVariable+"=1"), &output, &output
	_, err = fault.Start(cmd, func(operation fault.Operation) fault.Action {
		if operation.Syscall == "link" {
			return syscall.EPERM
		}
		return fault.Proceed
	})
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("this system does not support fault injection")
	}
	requireNoError(t, err)
	if err := cmd.Wait(); err != nil {
		t.Fatalf("subprocess failed: %v\n%s", err, &output)
	}
}

func TestFastForwardWorksWithoutHardLinks(t *testing.T) {
	t.Parallel()
	runWithoutHardLinks(t, func() {
		repo := gittest.New(t, map[string]string{"landed": "old", "edited": "old"})
		from := repo.ResolveHash("HEAD")
		to := repo.CommitFiles("Change", map[string]string{"landed": "new"})
		repo.RunGit("reset", "--quiet", "--hard", string(from))

		// The edit keeps the file's size and modification time. Git detects it
		// only while the index has that modification time too.
		repo.RunGit("config", "core.trustCtime", "false")
		modTime := time.Now().Add(-time.Hour)
		setModTime := func(name string) { requireNoError(t, os.Chtimes(filepath.Join(repo.Dir, name), modTime, modTime)) }
		setModTime("edited")
		repo.RunGit("add", "edited")
		repo.WriteFile("edited", "new")
		setModTime("edited")
		setModTime(".git/index")

		prepared, err := repo.PrepareFastForward(t.Context(), git.FastForward{Branch: "main", From: from, To: to})
		requireNoError(t, err)
		err = prepared.Apply(t.Context())
		prepared.Close()
		requireNoError(t, err)
		if head, content := repo.ResolveHash("HEAD"), repo.ReadFile("landed"); head != to || content != "new" {
			t.Errorf("HEAD is %s and the file contains %q, expected %s and %q", head, content, to, "new")
		}
		if actual, expected := repo.RunGit("status", "--porcelain"), "M edited"; actual != expected {
			t.Errorf("git status prints %q, expected %q", actual, expected)
		}
	})
}

func TestRebaseInLinkedWorktreeIsDetectedUnderPathWithGlobCharacters(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, nil)
	repo.RunGit("clone", "--quiet", ".", "../[clone]")
	discovered, err := git.Discover(t.Context(), filepath.Join(repo.Dir, "../[clone]"), repo.Env)
	requireNoError(t, err)
	clone := repo.WithWorktree(discovered)
	clone.RunGit("worktree", "add", "--quiet", "-b", "topic", "../linked")
	clone.RunGit("-C", "../linked", "-c", "sequence.editor=echo break >>", "rebase", "--interactive", "--root")
	if checkout, err := clone.FindBranchCheckout(t.Context(), "topic"); !usererr.Is(err, usererr.RootBlocked) {
		t.Errorf("FindBranchCheckout returned %v, %v; expected a %s error", checkout, err, usererr.RootBlocked)
	}
}

func TestLocalChangeIsFoundInDirectoryWithNonUTF8Name(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("the file system may reject a name that is not UTF-8")
	}
	repo := gittest.New(t, map[string]string{"dir/caf\xe9/x": "x"})
	from, to := commitAndReset(t, repo, func() {
		repo.RunGit("rm", "-rq", "dir")
		repo.WriteFile("dir", "a file")
	})
	request := git.FastForward{Branch: "main", From: from, To: to}
	requireNoError(t, repo.RequireNoLocalChanges(t.Context(), request))
	repo.WriteFile("dir/caf\xe9/untracked", "x")
	if err := repo.RequireNoLocalChanges(t.Context(), request); !usererr.Is(err, usererr.RootBlocked) {
		t.Errorf("RequireNoLocalChanges returned %v, expected a %s error", err, usererr.RootBlocked)
	}
}
