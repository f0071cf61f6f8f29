package snapshot

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"hop/internal/git"
)

func TestPinnedSnapshotsSurviveGC(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"--object-format=sha1", "--object-format=sha256", "--ref-format=reftable"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			if out, _ := exec.Command("git", "init", "-h").CombinedOutput(); !strings.Contains(string(out), format[2:strings.Index(format, "=")]) {
				t.Skip("this Git is too old")
			}
			f := newFixture(t, map[string]string{"a": "0"}, format)
			f.WriteFile("../home/.gitconfig", "[user]\nuseConfigOnly\n[commit]\ngpgSign\n[gpg]\nprogram = false\n")
			commit := f.ResolveHash("HEAD")
			for _, count := range []int{1, 150, 2} {
				for i := range count {
					f.WriteFile(fmt.Sprint("dir/", i), strings.Repeat(fmt.Sprint(count, i), i))
				}
				tree := f.createVerifiedSnapshot().Tree
				var err error
				commit, err = f.watching.Pin(t.Context(), "attempts/one", tree, commit, commit)
				requireNoError(t, err)
				f.RunGit("reflog", "expire", "--expire=now", "--all")
				f.RunGit("gc", "--quiet", "--prune=now")
				if actual := f.ResolveHash(string(commit) + "^{tree}"); actual != tree {
					t.Fatalf("the commit has tree %s, expected %s", actual, tree)
				}
			}
			f.RunGit("fsck", "--strict", "--full")
			if actual := f.RunGit("log", "--format=%an,%cn,%s,%G?", "main.."+string(commit)); actual != strings.TrimSpace(strings.Repeat("Hop,Hop,hop: snapshot,N\n", 3)) {
				t.Errorf("the commits are\n%s", actual)
			}
		})
	}
}

func TestPinRejectsInvalidArgumentsAndRecovers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "1"})
	tree, head, missing := f.createSnapshot().Tree, f.ResolveHash("HEAD"), git.Hash(strings.Repeat("1", 40))
	for _, testCase := range []struct {
		label        string
		tree, parent git.Hash
	}{
		{"a", missing, head}, {"a", head, head}, {"a", "", head}, {"a", tree, missing},
		{"a", tree, tree}, {"a", tree, head[:10]}, {"two\nlines", tree, head},
	} {
		if commit, err := f.watching.Pin(t.Context(), testCase.label, testCase.tree, testCase.parent); err == nil {
			t.Errorf("Pin accepted %v and returned %s", testCase, commit)
		}
	}
	if refs := f.RunGit("for-each-ref", "--format=%(refname)"); refs != "refs/heads/main" {
		t.Errorf("the refs are %s", refs)
	}
	_, err := f.watching.Pin(t.Context(), "a", tree, head)
	requireNoError(t, err)
}

func TestPinSyncsObjectsWrittenByOtherProcesses(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "1", "other/b": "1"})
	_, err := f.watching.Pin(t.Context(), "a", f.createSnapshot().Tree)
	requireNoError(t, err)
	head := f.CommitFiles("By the agent", map[string]string{"dir/c": "2"})
	tree := f.createSnapshot().Tree
	actual, err := f.watching.listNewObjects(t.Context(), tree, []git.Hash{head})
	if expected := []git.Hash{tree, f.ResolveHash("HEAD:dir"), f.ResolveHash("HEAD:dir/c")}; err != nil || !slices.Equal(actual, expected) {
		t.Errorf("would sync %v (%v), expected %v", actual, err, expected)
	}
}

func TestResolveSeesRefUpdates(t *testing.T) {
	t.Parallel()
	f := newFixture(t, nil)
	for _, step := range []string{"branch topic", "commit --allow-empty -m.", "branch -f topic", "pack-refs --all", "branch -f topic HEAD~", "gc -q", "branch -D topic"} {
		f.RunGit(strings.Fields(step)...)
		expected, err := f.Resolve(t.Context(), "refs/heads/topic")
		requireNoError(t, err)
		if actual, err := f.watching.Resolve(t.Context(), "refs/heads/topic"); actual != expected || err != nil {
			t.Errorf("after %s, Resolve returned %q (%v), expected %q", step, actual, err, expected)
		}
	}
}

func TestListChangesMatchesGitForExactRenames(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"edit": "1", "deleted": "2", "old/one": "same", "old/two": "same", "file": "3", "mode": "4", "link": "5"})
	requireNoError(t, errors.Join(os.Remove(f.path("deleted")), os.Remove(f.path("file")), os.RemoveAll(f.path("old")),
		os.Chmod(f.path("mode"), 0o755), os.Remove(f.path("link")), os.Symlink("2", f.path("link"))))
	for name, content := range map[string]string{"edit": "6", "file/inside": "7", "a/two": "same", "b/one": "same", "file.txt": "8"} {
		f.WriteFile(name, content)
	}
	tree := f.createSnapshot().Tree
	actual, err := f.watching.ListChanges(t.Context(), f.ResolveHash("HEAD"), tree)
	requireNoError(t, err)
	expected, err := f.ListChangesWithRenames(t.Context(), f.ResolveHash("HEAD"), tree)
	requireNoError(t, err)
	if !slices.Equal(actual, expected) {
		t.Errorf("actual:\n%v\nexpected:\n%v", actual, expected)
	}
	if _, err := f.watching.ListChanges(t.Context(), tree, git.Hash(strings.Repeat("1", 40))); err == nil {
		t.Error("a missing tree compared without an error")
	}
}
