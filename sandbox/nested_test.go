package sandbox

import (
	"errors"
	"testing"
)

func TestWorkInANestedRepositoryPreventsRecycle(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{".gitignore": "ignored/\n", "file": "1"})
	sandbox := f.acquire()
	for _, step := range []struct{ action, path, undo string }{
		{"git worktree add -q --detach ignored/w; echo 2 >ignored/w/file", "ignored/w", "git -C ignored/w checkout -q ."},
		{"git worktree add -q --detach w; git -C w commit -q --allow-empty -m Mine", "w", "git -C w switch -qc saved"},
		{"git clone -q " + f.Dir + " ignored/deep/c; touch ignored/deep/c/new", "ignored/deep/c", "rm ignored/deep/c/new"},
		{"git init -q --bare b; git --git-dir=b branch x $(git --git-dir=b commit-tree -m Mine $(git --git-dir=b mktree </dev/null))", "b", "git --git-dir=b branch -qD x"},
	} {
		f.runShell(sandbox.Dir, step.action)
		err := sandbox.Recycle(t.Context(), nil)
		requireEqual(t, errors.Is(err, ErrUnpushedWork), true)
		requireContains(t, err.Error(), step.path+" in "+sandbox.Dir)
		f.runShell(sandbox.Dir, step.undo)
	}
	f.RunGit("tag", "v1")
	f.runShell(sandbox.Dir, "git clone -q --depth 1 --branch v1 file://"+f.Dir+" ignored/dependency 2>/dev/null")
	f.recycle(sandbox)
	requireExistence(t, false, sandbox.Dir, "ignored", "w", "b")
	f.RunGit("switch", "--quiet", "saved") // fails while a worktree has the branch
}

func TestReplacingASubmoduleWithFilesIsNotANestedRepositoryWrite(t *testing.T) {
	t.Parallel()
	f := newSubmoduleFixture(t)
	sandbox, from := f.acquire(), f.ResolveHash("HEAD")
	f.runShell(sandbox.Dir, "git worktree add -q --detach nested")
	f.runShell(f.Dir, "git rm -q lib")
	changes, err := f.ListChanges(t.Context(), from, f.CommitFiles("Vendor", files{"lib/file": "1", "nested/file": "1"}))
	requireNoError(t, err)
	paths, err := sandbox.ListNestedRepositoryWrites(t.Context(), from, changes)
	requireNoError(t, err)
	requireElements(t, paths, "nested/file")
}
