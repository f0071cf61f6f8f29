package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"hop/internal/git"
	"hop/internal/usererr"
	"hop/test/gittest"
)

func TestSnapshotOfNewWorktreeEqualsItsCommit(t *testing.T) {
	t.Parallel()
	root := gittest.New(t, map[string]string{"a": "1", "dir/empty": ""})
	dir := filepath.Join(root.Home, "linked")
	root.RunGit("worktree", "add", "--detach", dir)
	linked, err := git.Discover(t.Context(), dir, root.Env)
	requireNoError(t, err)
	f := newFixtureForRepo(t, root.WithWorktree(linked), Config{})
	if actual := f.createSnapshot().Tree; actual != f.ResolveHash("HEAD^{tree}") {
		t.Fatalf("the tree is %s, expected that of HEAD", actual)
	}
	requireNoError(t, errors.Join(os.Remove(f.path("a")), os.RemoveAll(f.path("dir"))))
	f.requireFiles(f.createVerifiedSnapshot())
}

func TestSnapshotDoesNotModifyTheIndexOrItsLock(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "1\n", "b": "1\n"})
	f.RunGit("config", "core.splitIndex", "true")
	f.WriteFile("a", "staged\n")
	f.RunGit("add", "a")
	f.WriteFile("a", "staged\nand not\n")
	f.WriteFile("b", "1\n")
	f.WriteFile(".git/index.lock", "another process's lock")
	describeGitDir := func() (all string) {
		items, err := os.ReadDir(f.GitDir)
		requireNoError(t, err)
		for _, entry := range items {
			if !entry.IsDir() {
				all += fmt.Sprintf("%s %q\n", entry.Name(), f.ReadFile(".git/"+entry.Name()))
			}
		}
		return all
	}
	before := describeGitDir()
	f.requireContent(f.createSnapshot(), "a", "staged\nand not\n")
	if after := describeGitDir(); after != before {
		t.Fatalf("the Git directory changed from\n%s\nto\n%s", before, after)
	}
}

func TestGitCommandsSucceedDuringSnapshots(t *testing.T) {
	t.Parallel()
	shared := Config{StateDir: t.TempDir()}
	f := newFixtureForRepo(t, gittest.New(t, map[string]string{"a": "0"}), shared)
	ctx, stop := context.WithCancel(t.Context())
	var pollers sync.WaitGroup
	for _, snapshotter := range []*Snapshotter{f.watching, f.watching, f.scanner} {
		pollers.Go(func() {
			for ctx.Err() == nil {
				snapshot, err := snapshotter.CreateSnapshot(t.Context())
				if err == nil {
					_, err = snapshotter.Pin(t.Context(), "poll", snapshot.Tree)
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for i := range 15 {
		f.CommitFiles("Work", map[string]string{"a": fmt.Sprint(i), fmt.Sprint("dir", i, "/new"): "new"})
	}
	stop()
	pollers.Wait()
	f.createVerifiedSnapshot()
}

func TestRewriteWithSameSizeAndModTimeIsDetected(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, nil)
	repo.RunGit("config", "core.trustCtime", "false")
	modTime := time.Now().Add(-time.Hour)
	write := func(content string) {
		repo.WriteFile("a", content)
		requireNoError(t, os.Chtimes(repo.Dir+"/a", modTime, modTime))
	}
	write("old")
	repo.RunGit("add", "a")
	write("new")
	requireNoError(t, os.Chtimes(repo.GitDir+"/index", modTime, modTime))
	f := newFixtureForRepo(t, repo, Config{})
	f.requireContent(f.createSnapshot(), "a", "new")
	f.waitForStableTimestamp("a")
	f.createSnapshot()
	write("yet")
	f.requireContent(f.createSnapshot(), "a", "yet")
}

func TestAssumeUnchangedAndIgnoreStatHaveNoEffect(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "old", "deleted": "old"})
	f.RunGit("update-index", "--assume-unchanged", "a", "deleted")
	f.RunGit("config", "core.ignoreStat", "true")
	f.CommitFiles("More", map[string]string{"b": "old"})
	f.createSnapshot()
	f.WriteFile("a", "new")
	f.WriteFile("b", "new")
	requireNoError(t, os.Remove(f.path("deleted")))
	snapshot := f.createSnapshot()
	f.requireFiles(snapshot, "a", "b")
	f.requireContent(snapshot, "a", "new")
	f.requireContent(snapshot, "b", "new")
}

func TestIgnoredFilesAreIncludedOnlyIfTracked(t *testing.T) {
	t.Parallel()
	f := newFixture(t, nil)
	for _, name := range []string{"out/forced", "out/deep/intended", "out/other"} {
		f.WriteFile(name, "1")
	}
	f.requireFiles(f.createVerifiedSnapshot(), "out/deep/intended", "out/forced", "out/other")
	f.WriteFile(".gitignore", "out/\n")
	f.requireFiles(f.createVerifiedSnapshot(), ".gitignore")
	f.RunGit("add", "--force", "out/forced")
	f.RunGit("add", "--force", "--intent-to-add", "out/deep/intended")
	f.createSnapshot()
	f.WriteFile("out/forced", "2")
	f.WriteFile("out/deep/intended", "2")
	f.requireFiles(f.createVerifiedSnapshot(), ".gitignore", "out/deep/intended", "out/forced")
}

func TestSparseCheckoutKeepsExcludedFiles(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"--sparse-index", "--no-sparse-index", "--no-cone"} {
		f := newFixture(t, map[string]string{"a/one": "1", "b/two": "2", "b/.gitattributes": "new text\n"})
		f.RunGit("sparse-checkout", "set", kind, "a")
		f.WriteFile("a/one", "edited")
		f.WriteFile("b/new", "new\r\n")
		snapshot := f.createSnapshot()
		f.requireFiles(snapshot, "a/one", "b/.gitattributes", "b/new", "b/two")
		f.requireContent(snapshot, "a/one", "edited")
		if kind == "--no-cone" { // older versions of Git read no attributes from outside a cone
			f.requireContent(snapshot, "b/new", "new\n")
		}
		if f.watching.IsWatching() {
			t.Error("a sparse checkout is watched")
		}
	}
}

func TestUnusualFileNamesRoundTrip(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"i": "1", "readme": "1", "file": "1", ".gitignore": ":ignored\n"})
	for _, name := range []string{"文档", "new\nline", "-dash", ":(glob)colon", ":!not", ":ignored", "[id]/page", `"quoted"`, "*", " space "} {
		f.WriteFile(name, name)
	}
	requireNoError(t, errors.Join(os.Rename(f.path("readme"), f.path("README")), os.Remove(f.path("file")), syscall.Mkfifo(f.path("pipe"), 0o600)))
	f.WriteFile("file/inside", "1")
	f.createVerifiedSnapshot()
	f.WriteFile("git~1/config", "1")
	f.requireOmitted(f.createSnapshot(), Omission{"git~1/config", InvalidName})
}

func TestFileUnderSymlinkIsRecordedAsDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{".gitignore": "link\nloop\n", "real/a": "1"})
	f.WriteFile("link/a", "1")
	f.WriteFile("loop/a", "1")
	f.RunGit("add", "--force", "link", "loop")
	f.createSnapshot()
	requireNoError(t, errors.Join(os.RemoveAll(f.path("link")), os.Symlink("real", f.path("link")),
		os.RemoveAll(f.path("loop")), os.Symlink("loop", f.path("loop"))))
	f.requireFiles(f.createSnapshot(), ".gitignore", "real/a")
}

func TestConversionsAndModesMatchGit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"crlf-in-index": "a\r\n", "lf-in-index": "a\n", "tool": "1"})
	f.RunGit("config", "core.autocrlf", "true")
	f.RunGit("config", "filter.upper.clean", "tr a-z A-Z")
	f.WriteFile(".gitattributes", "*.up filter=upper\n*.id ident\n*.u16 working-tree-encoding=UTF-16LE\n*.other filter=unknown\n")
	f.createSnapshot()
	for name, content := range map[string]string{
		"crlf-in-index": "a\r\nb\r\n", "lf-in-index": "a\r\nb\r\n", "binary": "\x00\r\n", "a.up": "loud\n", "a.id": "$Id: 1 $\n",
		"a.u16": "a\x00", "a.other": "as it is", "large": strings.Repeat("x", maxInMemorySize+1),
	} {
		f.WriteFile(name, content)
	}
	requireNoError(t, errors.Join(os.Chmod(f.path("tool"), 0o755), os.Symlink("nowhere\r", f.path("link.up"))))
	snapshot := f.createVerifiedSnapshot()
	f.requireContent(snapshot, "crlf-in-index", "a\r\nb\r\n")
	f.requireContent(snapshot, "lf-in-index", "a\nb\n")
	f.requireContent(snapshot, "a.up", "LOUD\n")

	f.RunGit("add", "tool", "link.up")
	f.RunGit("config", "core.fileMode", "false")
	f.RunGit("config", "core.symlinks", "false")
	requireNoError(t, errors.Join(os.Chmod(f.path("tool"), 0o644), os.Chmod(f.path("binary"), 0o755), os.Remove(f.path("link.up"))))
	f.WriteFile("tool", "edited")
	f.WriteFile("link.up", "elsewhere")
	f.createVerifiedSnapshot()
}

func TestMissingFilterIsAnError(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{".gitattributes": "*.bin filter=big\n"})
	f.RunGit("config", "filter.big.clean", "no-such-program")
	f.createSnapshot()
	f.WriteFile("a.bin", "content")
	f.requireSnapshotError("no-such-program")
	f.RunGit("config", "filter.big.clean", "echo pointer")
	f.requireContent(f.createSnapshot(), "a.bin", "pointer\n")
}

func TestUnresolvedConflictsAreListed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "base\n", "b": "base\n"})
	f.RunGit("checkout", "-b", "other")
	f.CommitFiles("Theirs", map[string]string{"a": "theirs\n", "b": "theirs\n"})
	f.RunGit("checkout", "main")
	f.RunGit("rm", "b")
	f.CommitFiles("Ours", map[string]string{"a": "ours\n"})
	f.createSnapshot()
	merge := exec.Command("git", "merge", "other")
	merge.Dir, merge.Env = f.Dir, f.Env
	if merge.Run() == nil {
		t.Fatal("the merge was clean")
	}
	if actual := f.createVerifiedSnapshot().Unmerged; !slices.Equal(actual, []string{"a", "b"}) {
		t.Fatalf("the unmerged paths are %q", actual)
	}
	f.RunGit("add", "a", "b")
	if actual := f.createVerifiedSnapshot().Unmerged; len(actual) > 0 {
		t.Fatalf("the unmerged paths are %q", actual)
	}
}

func TestNestedRepositoryIsRecordedAsFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{".gitignore": "*.log\n"})
	f.RunGit("init", "web")
	for name, content := range map[string]string{"web/.gitignore": "dist/\n", "web/src/app": "1", "web/dist/app": "1", "web/a.log": "1"} {
		f.WriteFile(name, content)
	}
	expected := []string{".gitignore", "web/.gitignore", "web/src/app"}
	f.requireFiles(f.createSnapshot(), expected...)
	f.RunGit("-C", "web", "add", "--all")
	f.RunGit("-C", "web", "commit", "--message=Inner")
	f.requireFiles(f.createSnapshot(), expected...)
	f.RunGit("add", "--all") // stages a gitlink
	f.requireFiles(f.createSnapshot(), expected...)
	f.WriteFile("web/src/app", "2")
	f.requireContent(f.createSnapshot(), "web/src/app", "2")
}

func TestSubmoduleIsRecordedAsGitlink(t *testing.T) {
	t.Parallel()
	f := newFixture(t, nil)
	f.RunGit("submodule", "add", gittest.New(t, map[string]string{"src/a": "1"}).Dir, "deps/lib")
	f.CommitFiles("Add lib", nil)
	clean := f.createVerifiedSnapshot()
	f.requireOmitted(clean)

	index := stat(f.GitDir + "/modules/deps/lib/index")
	f.WriteFile("deps/lib/src/a", "2")
	f.requireOmitted(f.createSnapshot(), Omission{"deps/lib", InSubmodule})
	if stat(f.GitDir+"/modules/deps/lib/index") != index {
		t.Error("the submodule's index was rewritten")
	}
	f.RunGit("-C", "deps/lib", "commit", "--all", "--message=Inner")
	moved := f.createVerifiedSnapshot()
	f.requireOmitted(moved)
	if moved.Tree == clean.Tree {
		t.Error("the new commit was missed")
	}
	f.RunGit("submodule", "deinit", "--force", "deps/lib")
	if actual := f.createVerifiedSnapshot(); actual.Tree != clean.Tree {
		t.Error("an empty submodule lost its commit")
	}
	requireNoError(t, os.Remove(f.path("deps/lib")))
	f.requireFiles(f.createVerifiedSnapshot(), ".gitmodules")
}

func TestExcludedPathsAreIncludedOnlyIfTracked(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, map[string]string{".gitignore": "node_modules/\n", "cache/tracked": "1"})
	f := newFixtureForRepo(t, repo, Config{ExcludedPaths: []string{"node_modules", "cache/", "./.env"}})
	requireNoError(t, os.Symlink(f.Home, f.path("node_modules")))
	for _, name := range []string{".env", ".env.example", "cache/new", "cache/tracked"} {
		f.WriteFile(name, "2")
	}
	snapshot := f.createSnapshot()
	f.requireFiles(snapshot, ".env.example", ".gitignore", "cache/tracked")
	f.requireContent(snapshot, "cache/tracked", "2")
	f.requireOmitted(snapshot)
}

func TestLimitsOmitTheLargestPathsAndReportThem(t *testing.T) {
	t.Parallel()
	f := newFixtureForRepo(t, gittest.New(t, map[string]string{"tracked": "1"}), Config{Limits: Limits{FileSize: 100, TotalSize: 250, FileCount: 10}})
	f.WriteFile("tracked", strings.Repeat("t", 500))
	f.WriteFile("dump", strings.Repeat("d", 101))
	f.WriteFile("web/src/app", "1")
	f.requireOmitted(f.createSnapshot(), Omission{"dump", OverFileSizeLimit})
	if f.FreshenObject(f.HashObject(git.BlobObject, []byte(f.ReadFile("dump")))) {
		t.Error("an omitted file was stored")
	}

	f.WriteFile("dump", strings.Repeat("d", 100))
	for i := range 12 {
		f.WriteFile(fmt.Sprint("web/modules/", i, "/index"), "1")
	}
	snapshot := f.createSnapshot()
	f.requireFiles(snapshot, "dump", "tracked", "web/src/app")
	f.requireOmitted(snapshot, Omission{"web/modules/", OverTotalLimit})
	f.WriteFile("tracked", "2")
	f.requireOmitted(f.createSnapshot(), Omission{"web/modules/", OverTotalLimit})

	requireNoError(t, os.RemoveAll(f.path("web/modules")))
	f.requireOmitted(f.createVerifiedSnapshot())
	f.WriteFile("second", strings.Repeat("2", 99))
	f.WriteFile("third", strings.Repeat("3", 98))
	f.requireOmitted(f.createSnapshot(), Omission{"dump", OverTotalLimit})
}

func TestUnreadablePathIsAnError(t *testing.T) {
	t.Parallel()
	if os.Getuid() == 0 {
		t.Skip("permissions do not apply to root")
	}
	for _, name := range []string{"tracked/a", "tracked", "new/a", "new", ".gitignore"} {
		f := newFixture(t, map[string]string{"tracked/a": "1", ".gitignore": "secret\n"})
		f.WriteFile("new/a", "1")
		f.WriteFile("tracked/a", "22")
		f.createSnapshot()
		requireNoError(t, os.Chmod(f.path(name), 0))
		f.requireSnapshotError(name)
		requireNoError(t, os.Chmod(f.path(name), 0o755))
		f.createVerifiedSnapshot()
	}
}

func TestDamagedWorktreeIsAnError(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(f *fixture) error{
		"removed":          func(f *fixture) error { return os.RemoveAll(f.Dir) },
		"emptied":          func(f *fixture) error { return errors.Join(os.RemoveAll(f.Dir), os.Mkdir(f.Dir, 0o755)) },
		".git removed":     func(f *fixture) error { return os.Remove(f.path(".git")) },
		"Git directory":    func(f *fixture) error { return os.RemoveAll(f.GitDir) },
		"partial checkout": func(f *fixture) error { return errors.Join(os.Remove(f.GitDir+"/index"), os.Remove(f.path("a"))) },
	} {
		root := gittest.New(t, map[string]string{"a": "1"})
		root.RunGit("worktree", "add", "--detach", "inner")
		linked, err := git.Discover(t.Context(), root.Dir+"/inner", root.Env)
		requireNoError(t, err)
		f := newFixtureForRepo(t, root.WithWorktree(linked), Config{})
		f.createSnapshot()
		requireNoError(t, damage(f))
		for _, snapshotter := range []*Snapshotter{f.watching, f.scanner} {
			if snapshot, err := snapshotter.CreateSnapshot(t.Context()); !usererr.Is(err, usererr.Damaged) {
				t.Errorf("%s: CreateSnapshot returned %v, %v; expected a damaged error", name, snapshot, err)
			}
		}
	}
}

func TestSnapshotOfUnbornBranch(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, nil)
	repo.RunGit("checkout", "--orphan", "unborn")
	requireNoError(t, os.RemoveAll(repo.GitDir+"/index"))
	f := newFixtureForRepo(t, repo, Config{})
	f.requireFiles(f.createSnapshot())
	f.WriteFile("a", "1")
	f.requireFiles(f.createSnapshot(), "a")
}

func TestGitFailureIsAnError(t *testing.T) {
	repo := gittest.New(t, map[string]string{"a": "1", ".gitattributes": "* text\n"})
	program, err := exec.LookPath("git")
	requireNoError(t, err)
	repo.WriteFile("../home/bin/git", fmt.Sprintf("#!/bin/sh\nfor a; do [ \"$a\" = \"$BREAK\" ] && echo broken >&2 && exit 128; done\nexec %q \"$@\"\n", program))
	requireNoError(t, os.Chmod(repo.Home+"/bin/git", 0o755))
	t.Setenv("PATH", repo.Home+"/bin:"+os.Getenv("PATH"))
	repo.WriteFile("a", "2\r\n")
	repo.RunGit("init", "nested")
	for i := range 110 {
		repo.WriteFile(fmt.Sprint("nested/", i), fmt.Sprint(i))
	}
	for _, command := range []string{"config", "ls-files", "write-tree", "status", "cat-file", "check-ignore", "check-attr", "update-index", "index-pack"} {
		broken, err := git.Discover(t.Context(), repo.Dir, append(slices.Clip(repo.Env), "BREAK="+command))
		requireNoError(t, err)
		if snapshot, err := newTestSnapshotter(t, repo.WithWorktree(broken), Config{}).CreateSnapshot(t.Context()); err == nil || !strings.Contains(err.Error(), "broken") {
			t.Errorf("with %s failing, CreateSnapshot returned %v, %v; expected Git's error", command, snapshot, err)
		}
	}
}

func TestCorruptStateFilesAreRebuilt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "1"})
	f.WriteFile("b", "2")
	expected := f.createSnapshot().Tree
	dir, index := f.scanner.stateDir, f.scanner.indexPath(f.scanner.state.Base.Key)
	blob := f.ResolveHash(string(expected) + ":b")
	for _, path := range []string{index, index + ".lock", f.scanner.indexPath("temp"), dir + "/" + cacheFile} {
		requireNoError(t, os.WriteFile(path, []byte("corrupt"), 0o600))
		if actual, err := newTestSnapshotter(t, f.Repo, Config{StateDir: dir}).CreateFullSnapshot(t.Context()); err != nil || actual.Tree != expected {
			t.Fatalf("after corrupting %s, CreateFullSnapshot returned %v, %v", path, actual, err)
		}
	}
	if remaining, _ := filepath.Glob(dir + "/*"); len(remaining) != 3 {
		t.Errorf("the state directory contains %q", remaining)
	}
	object := fmt.Sprintf("%s/objects/%s/%s", f.CommonDir, blob[:2], blob[2:])
	requireNoError(t, errors.Join(os.Remove(object), os.WriteFile(object, nil, 0o444)))
	f.WriteFile("c", "2")
	f.createSnapshot()
	f.RunGit("fsck", "--strict")
}

func TestPrunedSnapshotIsWrittenAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "1"})
	for _, count := range []int{1, 150} {
		for i := range count {
			f.WriteFile(fmt.Sprint("new/", i), fmt.Sprint(i))
		}
		f.waitForStableTimestamp("new/0")
		f.createSnapshot()
		f.RunGit("gc", "--quiet", "--prune=now")
		f.WriteFile("a", fmt.Sprint(count))
		f.createVerifiedSnapshot()
	}
}

func TestCacheAvoidsRehashingInAnotherProcess(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{".gitattributes": "*.bin filter=count\n"})
	f.RunGit("config", "filter.count.clean", "echo >>../runs; cat")
	f.WriteFile("a.bin", "1")
	f.waitForStableTimestamp("a.bin")
	f.createSnapshot()
	runs := f.ReadFile("../runs")
	_, err := newTestSnapshotter(t, f.Repo, Config{StateDir: f.scanner.stateDir}).CreateFullSnapshot(t.Context())
	requireNoError(t, err)
	if f.ReadFile("../runs") != runs {
		t.Error("the filter ran again")
	}
}

func TestCancelledSnapshotFailsAndLosesNoChanges(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "1"})
	f.WriteFile("a", "2")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 8 {
		if _, err := f.watching.CreateSnapshot(ctx); !errors.Is(err, context.Canceled) {
			t.Fatalf("CreateSnapshot returned %v, expected context.Canceled", err)
		}
	}
	f.requireContent(f.createSnapshot(), "a", "2")
}

func TestBubblewrapMountPointsAreExcluded(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{".tracked": ""})
	for path, content := range map[string]string{".tracked": "", ".bashrc": "", ".claude/skills": "", ".npmrc": "x", "a/.gitkeep": "", "empty": ""} {
		f.WriteFile(path, content)
		requireNoError(t, os.Chmod(f.path(path), 0o444))
	}
	f.WriteFile(".nojekyll", "")
	f.requireFiles(f.createSnapshot(), ".nojekyll", ".npmrc", ".tracked", "a/.gitkeep", "empty")
}
