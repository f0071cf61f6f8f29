package git_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"hop/internal/git"
	"hop/test/gittest"
)

// runForEachFormat runs test in a repository of each ref and object format that Git supports.
func runForEachFormat(t *testing.T, test func(t *testing.T, f *gittest.Repo)) {
	for _, format := range []string{"--object-format=sha1", "--object-format=sha256", "--ref-format=reftable", "--ref-format=reftable --object-format=sha256"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			if usage, _ := exec.Command("git", "init", "-h").CombinedOutput(); !strings.Contains(string(usage), format[2:strings.Index(format, "=")]) {
				t.Skip("this Git is too old")
			}
			test(t, gittest.New(t, map[string]string{"a": "1"}, strings.Fields(format)...))
		})
	}
}

func requireOnlyPinned(t *testing.T, f *gittest.Repo, commits ...git.Hash) {
	t.Helper()
	f.RunGit("worktree", "add", "--quiet", "--detach", "../linked")
	for _, dir := range []string{"../linked", "."} {
		f.RunGit("-C", dir, "reflog", "expire", "--expire=now", "--expire-unreachable=now", "--all")
		f.RunGit("-C", dir, "gc", "--quiet", "--prune=now")
	}
	f.RunGit("fsck", "--strict", "--full")
	reachable := f.RunGit("rev-list", "--all")
	for _, commit := range commits {
		f.RunGit("rev-list", "--objects", "--quiet", string(commit))
		if strings.Contains(reachable, string(commit)) {
			t.Errorf("--all reaches %s", commit)
		}
	}
	if tips, err := f.ListUnpinnedTips(t.Context(), commits); len(tips) > 0 || err != nil {
		t.Errorf("unpinned commits: %v (%v)", tips, err)
	}
}

func TestConcurrentPinsSurviveReflogExpiry(t *testing.T) {
	t.Parallel()
	runForEachFormat(t, func(t *testing.T, f *gittest.Repo) {
		tree, commits := f.ResolveHash("HEAD^{tree}"), make([]git.Hash, 120)
		var group errgroup.Group
		group.SetLimit(3)
		for i := range commits {
			group.Go(func() (err error) {
				commits[i], err = f.PinTree(t.Context(), "test", fmt.Sprint("snapshot ", i), tree, nil, nil)
				return err
			})
			if i%10 == 0 {
				f.RunGit("-c", "reftable.lockTimeout=10000", "reflog", "expire", "--expire=now", "--all")
			}
		}
		if err := group.Wait(); err != nil {
			t.Fatal(err)
		}
		requireOnlyPinned(t, f, commits...)
	})
}

func TestPinAfterPartialEntry(t *testing.T) {
	t.Parallel()
	f := gittest.New(t, map[string]string{"a": "1"})
	f.WriteFile(".git/logs/refs/hop/pins", "0000")
	commit, err := f.PinTree(t.Context(), "test", "snapshot", f.ResolveHash("HEAD^{tree}"), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	requireOnlyPinned(t, f, commit)
}

func TestMigratePinRefs(t *testing.T) {
	t.Parallel()
	runForEachFormat(t, func(t *testing.T, f *gittest.Repo) {
		var commits []git.Hash
		for _, name := range []string{"attempts/one", "adopted/main", "rescued/one", "receipts/A_1"} {
			commits = append(commits, f.CommitFiles("Subject\n\n{\"ref\": \""+name+"\"}", map[string]string{"private": name}))
			f.RunGit("update-ref", "refs/hop/"+name, "HEAD")
			f.RunGit("reset", "--quiet", "--hard", "HEAD~")
		}
		for range 2 {
			if err := f.MigratePinRefs(t.Context(), "refs/hop/receipts/"); err != nil {
				t.Fatal(err)
			}
		}
		expected := fmt.Sprintf("refs/hop/receipts/A_1 %s [] {\"ref\": \"receipts/A_1\"}", f.EmptyTree())
		if actual := strings.TrimSpace(f.RunGit("for-each-ref", "--format=%(refname) %(tree) [%(parent)] %(body)", "refs/hop")); actual != expected {
			t.Errorf("refs: %q, expected %q", actual, expected)
		}
		requireOnlyPinned(t, f, commits...)
		if _, err := os.Stat(filepath.Join(f.CommonDir, "refs/hop/pins")); err == nil {
			t.Error("the pin log has a ref")
		}
	})
}
