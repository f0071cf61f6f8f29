package git_test

import (
	"os"
	"slices"
	"testing"

	"hop/internal/git"
	"hop/internal/usererr"
	"hop/test/gittest"
)

func applyFastForward(t *testing.T, r *gittest.Repo, request git.FastForward) error {
	t.Helper()
	prepared, err := r.PrepareFastForward(t.Context(), request)
	if err != nil {
		return err
	}
	defer prepared.Close()
	return prepared.Apply(t.Context())
}

func TestIndexOnlyPathsNameWholeDirectories(t *testing.T) {
	t.Parallel()
	r := gittest.New(t, map[string]string{"all/a": "1", "all/deep/b": "2", "mixed/deleted": "3", "mixed/kept": "4", "some/kept": "5", "some/tracked": "6", `"quoted`: "7"})
	r.RunGit("rm", "-qr", "--cached", "all", "mixed", "some/kept", `"quoted`)
	requireNoError(t, os.Remove(r.Dir+"/mixed/deleted"))
	reader := r.NewReader()
	defer reader.Stop()
	actual, err := reader.FindIndexOnlyPaths(t.Context(), r.ResolveHash("HEAD"), git.Hash(r.RunGit("write-tree")))
	requireNoError(t, err)
	if expected := (git.IndexOnlyPaths{`"\"quoted"`, "all", "mixed/kept", "some/kept"}); !slices.Equal(actual, expected) {
		t.Errorf("the paths are %q, expected %q", actual, expected)
	}
	if isSelected := actual.NewMatcher(); !isSelected(`"quoted`) || !isSelected("all/deep/b") || isSelected("mixed/deleted") {
		t.Errorf("%q selects the wrong files", actual)
	}
}

func TestResumedFastForwardKeepsIndexOnlyFiles(t *testing.T) {
	t.Parallel()
	r := gittest.New(t, map[string]string{"untracked": "old", "written": "old"})
	from, to := commitAndReset(t, r, func() {
		r.RunGit("rm", "--quiet", "untracked")
		for _, name := range []string{"written", "retracked", "truncated"} {
			r.WriteFile(name, "new")
		}
	})
	for name, content := range map[string]string{"untracked": "mine", "retracked": "mine", "truncated": "", "written": "new"} {
		r.WriteFile(name, content)
	}
	request := git.FastForward{Branch: "main", From: from, To: to, IndexOnly: git.IndexOnlyPaths{"retracked", "truncated", "untracked"}, IsResuming: true}
	for range 2 { // the second time, the index has moved and the branch has not
		r.RunGit("update-ref", "HEAD", string(from))
		requireNoError(t, applyFastForward(t, r, request))
		if actual, expected := r.RunGit("status", "--porcelain"), "M retracked\n?? untracked"; actual != expected {
			t.Errorf("git status prints %q, expected %q", actual, expected)
		}
		if actual := r.ReadFile("untracked") + r.ReadFile("retracked"); actual != "minemine" {
			t.Errorf("the copies contain %q", actual)
		}
	}
}

func TestUntrackingDoesNotDiscardContentThatIsOnlyStaged(t *testing.T) {
	t.Parallel()
	r := gittest.New(t, map[string]string{"file": "old"})
	from, to := commitAndReset(t, r, func() { r.RunGit("rm", "--quiet", "file") })
	r.WriteFile("file", "staged")
	r.RunGit("add", "file")
	r.WriteFile("file", "on disk")
	request := git.FastForward{Branch: "main", From: from, To: to, IndexOnly: git.IndexOnlyPaths{"file"}}
	if err := applyFastForward(t, r, request); !usererr.Is(err, usererr.RootBlocked) {
		t.Fatalf("the fast-forward returned %v, expected a %s error", err, usererr.RootBlocked)
	}
	r.RunGit("add", "file")
	requireNoError(t, applyFastForward(t, r, request))
	if actual := r.ReadFile("file"); actual != "on disk" {
		t.Errorf("the file contains %q", actual)
	}
}
