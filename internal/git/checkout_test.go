package git_test

import (
	"os"
	"path/filepath"
	"testing"

	"hop/internal/git"
	"hop/internal/usererr"
	"hop/test/gittest"
)

// commitAndReset commits the edits that change makes, and then resets the repository to from.
func commitAndReset(t *testing.T, r *gittest.Repo, change func()) (from, to git.Hash) {
	t.Helper()
	from = r.ResolveHash("HEAD")
	change()
	to = r.CommitFiles("Change", nil)
	r.RunGit("reset", "--quiet", "--hard", string(from))
	return from, to
}

func TestWriteFilesHandlesUnusualNamesAndTypeChanges(t *testing.T) {
	t.Parallel()
	unusualNames := []string{"日本語", "new\nline", "-dash", ":colon", "[id]", "*"}
	committed := map[string]string{"i": "neighbour", "Case": "c", "file": "f", "dir/deep/x": "x", "tool": "t"}
	for _, name := range unusualNames {
		committed[name] = "old"
	}
	r := gittest.New(t, committed)
	from, to := commitAndReset(t, r, func() {
		r.RunGit("rm", "-rq", "Case", "file", "dir")
		for _, name := range append(unusualNames, "case", "file/x", "dir", "text.crlf") {
			r.WriteFile(name, "new\n")
		}
		r.WriteFile(".gitattributes", "*.crlf eol=crlf\n")
		r.WriteFile("binary", "\x00\n")
		if os.Chmod(filepath.Join(r.Dir, "tool"), 0o755) != nil || os.Symlink("i", filepath.Join(r.Dir, "link")) != nil {
			t.Fatal("cannot create the test files")
		}
	})
	r.WriteFile("i", "the user's edit")
	index := r.ReadFile(".git/index")
	for range 2 {
		if err := r.WriteFiles(t.Context(), git.FastForward{From: from, To: to}); err != nil {
			t.Fatal(err)
		}
	}
	if r.ReadFile(".git/index") != index || r.ResolveHash("HEAD") != from {
		t.Error("the index or HEAD changed")
	}
	if actual := r.ReadFile("text.crlf"); actual != "new\r\n" {
		t.Errorf("text.crlf contains %q", actual)
	}
	r.RunGit("add", "--all")
	if actual := r.RunGit("diff", "--cached", "--name-only", string(to)); actual != "i" {
		t.Errorf("the paths that differ from the tree are %q, expected only i", actual)
	}
}

func TestWriteFilesDoesNotFollowSymlinks(t *testing.T) {
	t.Parallel()
	r := gittest.New(t, map[string]string{"a/deleted": "1", "b/changed": "1", "changed": "1"})
	from, to := commitAndReset(t, r, func() {
		r.RunGit("rm", "--quiet", "a/deleted")
		r.WriteFile("b/changed", "2")
		r.WriteFile("changed", "2")
	})
	r.WriteFile("../outside/deleted", "mine")
	r.WriteFile("../outside/changed", "mine")
	for name, target := range map[string]string{"a": "../outside", "b": "../outside", "changed": "../outside/changed"} {
		if path := filepath.Join(r.Dir, name); os.RemoveAll(path) != nil || os.Symlink(target, path) != nil {
			t.Fatal("cannot create the test files")
		}
	}
	if err := r.WriteFiles(t.Context(), git.FastForward{From: from, To: to}); err != nil {
		t.Fatal(err)
	}
	if actual := r.ReadFile("../outside/deleted") + r.ReadFile("../outside/changed") + r.ReadFile("b/changed") + r.ReadFile("changed"); actual != "minemine22" {
		t.Errorf("the files contain %q", actual)
	}
}

func TestWriteFilesDoesNotReplaceDirectoryWithUntrackedFiles(t *testing.T) {
	t.Parallel()
	r := gittest.New(t, map[string]string{"dir/x": "x"})
	from, to := commitAndReset(t, r, func() {
		r.RunGit("rm", "-rq", "dir")
		r.WriteFile("dir", "a file")
	})
	r.WriteFile("dir/mine", "mine")
	if err := r.WriteFiles(t.Context(), git.FastForward{From: from, To: to}); !usererr.Is(err, usererr.RootBlocked) {
		t.Fatalf("WriteFiles returned %v, expected a %s error", err, usererr.RootBlocked)
	}
	if actual := r.ReadFile("dir/x") + r.ReadFile("dir/mine"); actual != "xmine" {
		t.Errorf("the files contain %q", actual)
	}
}
