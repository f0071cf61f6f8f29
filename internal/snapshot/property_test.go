package snapshot

import (
	"cmp"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hop/internal/git"
	"hop/test/gittest"
)

// TestMain makes the property test repeatable and brief. For a longer search:
//
//	go test ./internal/snapshot -run RandomEdits -rapid.checks=500 -rapid.seed=0
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "6", "rapid.steps": "30", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// rapidTB reports the failures of one generated case to rapid, which shrinks the case.
type rapidTB struct {
	testing.TB
	rapid *rapid.T
}

func (a rapidTB) Fatal(args ...any)                 { a.rapid.Fatal(args...) }
func (a rapidTB) Fatalf(format string, args ...any) { a.rapid.Fatalf(format, args...) }
func (a rapidTB) Cleanup(f func())                  { a.rapid.Cleanup(f) }

// There are few names, so that operations collide. Git sorts "a" before "a.txt" if it is a file,
// and after if it is a directory.
var (
	names    = rapid.SampledFrom([]string{"a", "a.txt", "a0", "b", "build", "x.log", ":[id] 文\n", "-n.txt"})
	paths    = rapid.Map(rapid.SliceOfN(names, 1, 3), func(parts []string) string { return strings.Join(parts, "/") })
	dirs     = rapid.SampledFrom([]string{"", "", "a", "build"})
	contents = rapid.SampledFrom([]string{"", "one\n", "two\n", "one\r\ntwo\r\n", "\x00\r\n", "$Id: x $\n"})
)

// randomEditor changes a working tree at random.
type randomEditor struct {
	*fixture
	attributes string // the content of all attribute files when last read
	revision   int
	lastTree   git.Hash
}

func TestRandomEditsProduceTheSameTreeAsGit(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		tb := rapidTB{t, rt}
		repo := gittest.New(tb, map[string]string{"a/a.txt": "one\r\n", "a/b": "two\n", "b": "one\n", "build/a0": "kept\n", "x.log": "kept\n"})
		w := &randomEditor{fixture: newFixtureForRepo(tb, repo, Config{}), lastTree: repo.ResolveHash("HEAD")}
		// Several operations may come between two snapshots.
		operations := []func(*rapid.T){
			w.writeFile, w.writeFile, w.writeFile, w.rewriteFile, w.removePath, w.renamePath, w.renamePath, w.createSymlink, w.changeMode, w.createDirectory, w.writeManyFiles,
			w.writeIgnoreFile, w.writeAttributeFile, w.runRandomGit, w.runRandomGit, w.writeAfterOverflow, w.restartScanner,
		}
		rt.Repeat(map[string]func(*rapid.T){
			"work": func(rt *rapid.T) {
				for range rapid.IntRange(1, 3).Draw(rt, "operations") {
					// Rapid favors small numbers, so multiply to spread them over the operations.
					operations[rapid.IntRange(0, 1000).Draw(rt, "operation")*7%len(operations)](rt)
					w.touchFilesWithNewAttributes()
				}
			},
			"": w.verifySnapshot,
		})
	})
}

func (w *randomEditor) verifySnapshot(rt *rapid.T) {
	tree := w.createVerifiedSnapshot().Tree
	actual, err := w.watching.ListChanges(rt.Context(), w.lastTree, tree)
	requireNoError(w.t, err)
	expected, err := w.ListChanges(rt.Context(), w.lastTree, tree)
	requireNoError(w.t, err)
	if a, b := git.ListChangedPaths(actual), git.ListChangedPaths(expected); !slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b))) {
		rt.Fatalf("the changed paths are %q, expected %q", a, b)
	}
	w.lastTree = tree
}

// listPaths lists the paths on disk for which match returns true.
func (w *randomEditor) listPaths(match func(fs.DirEntry) bool) (found []string) {
	requireNoError(w.t, filepath.WalkDir(w.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" {
			return fs.SkipDir
		}
		if err == nil && path != w.Dir && match(entry) {
			found = append(found, strings.TrimPrefix(path, w.Dir+"/"))
		}
		return err
	}))
	return found
}

func matchAny(fs.DirEntry) bool { return true }
func isVisibleRegularFile(entry fs.DirEntry) bool {
	return entry.Type().IsRegular() && entry.Name()[0] != '.'
}

func (w *randomEditor) drawExistingPath(rt *rapid.T, match func(fs.DirEntry) bool) string {
	found := w.listPaths(match)
	if len(found) == 0 {
		w.WriteFile(w.preparePath("b"), "one\n")
		return "b"
	}
	return rapid.SampledFrom(found).Draw(rt, "existing")
}

// preparePath removes path and makes each of its ancestors a directory.
func (w *randomEditor) preparePath(path string) string {
	for i := range len(path) {
		if metadata, _ := lstat(w.path(path[:i])); path[i] == '/' && metadata.Mode != 0 && metadata.Mode&0o170000 != 0o040000 {
			requireNoError(w.t, os.Remove(w.path(path[:i])))
		}
	}
	requireNoError(w.t, os.RemoveAll(w.path(path)))
	requireNoError(w.t, os.MkdirAll(filepath.Dir(w.path(path)), 0o755))
	return path
}

func (w *randomEditor) writeFile(rt *rapid.T) {
	w.WriteFile(w.preparePath(paths.Draw(rt, "write")), contents.Draw(rt, "content"))
}

func (w *randomEditor) rewriteFile(rt *rapid.T) {
	path := w.drawExistingPath(rt, isVisibleRegularFile)
	w.WriteFile(path, strings.NewReplacer("o", "w", "w", "o").Replace(w.ReadFile(path)))
}

func (w *randomEditor) removePath(rt *rapid.T) {
	requireNoError(w.t, os.RemoveAll(w.path(w.drawExistingPath(rt, matchAny))))
}

func (w *randomEditor) renamePath(rt *rapid.T) {
	from, to := w.drawExistingPath(rt, matchAny), paths.Draw(rt, "rename to")
	if strings.HasPrefix(to+"/", from+"/") || strings.HasPrefix(from, to+"/") {
		return
	}
	requireNoError(w.t, os.Rename(w.path(from), w.path(w.preparePath(to))))
}

func (w *randomEditor) createSymlink(rt *rapid.T) {
	// These targets cannot form a loop, under which Git would keep deleted files.
	target := rapid.SampledFrom([]string{".", "..", "nowhere"}).Draw(rt, "target")
	requireNoError(w.t, os.Symlink(target, w.path(w.preparePath(paths.Draw(rt, "link")))))
}

func (w *randomEditor) changeMode(rt *rapid.T) {
	requireNoError(w.t, os.Chmod(w.path(w.drawExistingPath(rt, isVisibleRegularFile)), rapid.SampledFrom([]fs.FileMode{0o755, 0o644, 0o654}).Draw(rt, "mode")))
}

func (w *randomEditor) createDirectory(rt *rapid.T) {
	requireNoError(w.t, os.Mkdir(w.path(w.preparePath(paths.Draw(rt, "mkdir"))), 0o755))
}

// writeManyFiles writes more than git.ObjectWriter stores as loose objects.
func (w *randomEditor) writeManyFiles(rt *rapid.T) {
	dir := w.preparePath(paths.Draw(rt, "flood"))
	for i := range 110 {
		w.WriteFile(fmt.Sprint(dir, "/", i%3, "/", i), fmt.Sprint(i, dir))
	}
}

func (w *randomEditor) writeIgnoreFile(rt *rapid.T) {
	patterns := rapid.SliceOfN(rapid.SampledFrom([]string{"build/", "*.log", "/a", "b", "!b", "a/*", "!a.txt", "*"}), 0, 3).Draw(rt, "patterns")
	file := rapid.SampledFrom([]string{".git/info/exclude", "../home/.config/git/ignore", "", "", ""}).Draw(rt, "file")
	if file == "" {
		file = w.preparePath(joinPath(dirs.Draw(rt, "dir"), ".gitignore"))
	}
	w.WriteFile(file, strings.Join(patterns, "\n"))
}

func (w *randomEditor) writeAttributeFile(rt *rapid.T) {
	rule := rapid.SampledFrom([]string{"", "*.txt text=auto", "*.txt text=auto eol=crlf", "*.txt -text"}).Draw(rt, "rule")
	if rapid.Bool().Draw(rt, "private") {
		w.WriteFile(".git/info/attributes", rule)
	} else {
		w.WriteFile(w.preparePath(joinPath(dirs.Draw(rt, "dir"), ".gitattributes")), rule)
	}
}

// touchFilesWithNewAttributes edits the files that changed attributes apply to. For an unedited
// file, Git's result depends on the second in which the file was written.
func (w *randomEditor) touchFilesWithNewAttributes() {
	private, _ := os.ReadFile(w.GitDir + "/info/attributes")
	all := private
	for _, path := range w.listPaths(func(entry fs.DirEntry) bool { return entry.Name() == ".gitattributes" }) {
		all = fmt.Appendf(all, "%q%q", path, w.ReadFile(path))
	}
	if string(all) == w.attributes {
		return
	}
	w.attributes = string(all)
	// Git reads a deleted attribute file from the index until `git add` reaches that path.
	for path := range strings.SplitSeq(w.RunGit("ls-files", "-z", "--deleted", "*.gitattributes"), "\x00") {
		w.tryGit("update-index", "--force-remove", "--", cmp.Or(path, "none"))
	}
	for _, path := range w.listPaths(func(entry fs.DirEntry) bool {
		return isVisibleRegularFile(entry) && strings.HasSuffix(entry.Name(), ".txt")
	}) {
		w.revision++
		w.WriteFile(path, fmt.Sprint(w.ReadFile(path), w.revision, "\r\n"))
	}
}

// tryGit runs a Git command and ignores its failure, since the working tree may not allow it.
func (w *randomEditor) tryGit(args ...string) {
	cmd := exec.Command("git", append([]string{"--literal-pathspecs"}, args...)...)
	cmd.Dir, cmd.Env = w.Dir, w.Env
	_ = cmd.Run()
}

func (w *randomEditor) runRandomGit(rt *rapid.T) {
	command := rapid.SampledFrom([]string{
		"add --all", "commit --all --message=work", "checkout --force --detach HEAD~", "checkout --force main", "stash", "stash pop",
		"add --force --", "add --force --intent-to-add --", "rm -r --cached --", "checkout --", "status", "gc --prune=now",
	}).Draw(rt, "git")
	args := strings.Fields(command)
	if strings.HasSuffix(command, "--") {
		args = append(args, w.drawExistingPath(rt, matchAny))
	}
	w.tryGit(args...)
	if args[0] == "gc" {
		w.lastTree = w.ResolveHash("HEAD")
	}
}

func (w *randomEditor) writeAfterOverflow(rt *rapid.T) {
	overflowEventQueue(w.t, w.Dir)
	w.writeFile(rt)
}

// restartScanner replaces the scanner with one that has only the saved state directory.
func (w *randomEditor) restartScanner(*rapid.T) {
	w.scanner.Close()
	w.scanner = newTestSnapshotter(w.t, w.Repo, Config{StateDir: w.scanner.stateDir})
}
