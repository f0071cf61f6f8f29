package sandbox

import (
	"os"
	"testing"
)

func TestMoveWritesOnlyChangedPaths(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	sandbox := f.acquire()
	f.runShell(sandbox.Dir, `git switch -qc topic; echo 1 >a; git commit -qam One; git switch -qc side HEAD~; echo 2 >a; git commit -qam Two
		git merge -q topic >/dev/null || true; echo mine >mine; echo >gone; echo >dir/x.log; echo >kept.log`)
	side, before := f.ResolveHash("side"), sandbox.Repo.StatPath("mine")
	from := f.writeTree(sandbox)

	f.RunGit("rm", "-rq", "dir")
	head := f.CommitFiles("Next", files{"dir": "now a file"})
	to := f.CommitFiles("Target", files{"mine": "mine\n", "a": "<<<<<<< markers\n"})
	for range 2 {
		requireNoError(t, sandbox.Move(t.Context(), MoveRequest{From: from, To: to, Head: head}))
		requireEqual(t, f.writeTree(sandbox), f.ResolveHash("HEAD^{tree}"))
		requireEqual(t, f.repoOf(sandbox).RunGit("status", "--porcelain", "--branch", "--ignored"), "## HEAD (no branch)\n M a\n?? mine\n!! kept.log")
	}
	requireEqual(t, f.repoOf(sandbox).ResolveHash("HEAD"), head)
	requireEqual(t, f.ResolveHash("side"), side)
	requireEqual(t, os.SameFile(before, sandbox.Repo.StatPath("mine")), true)
	requireExistence(t, false, sandbox.Repo.GitDir, "MERGE_HEAD")
}

func TestMoveRemovesSubmoduleUnlessItHasUnpushedWork(t *testing.T) {
	t.Parallel()
	f := newSubmoduleFixture(t)
	clean, edited, with := f.acquire(), f.acquire(), f.ResolveHash("HEAD")
	f.repoOf(edited).WriteFile("lib/file", "work")
	f.runShell(f.Dir, "git rm -q --cached lib; git commit -qm Drop")
	without := f.ResolveHash("HEAD")
	for _, sandbox := range []*Sandbox{clean, edited} {
		requireNoError(t, sandbox.Move(t.Context(), MoveRequest{From: with, To: without, Head: without}))
	}
	requireExistence(t, false, clean.Dir, "lib")
	requireEqual(t, f.repoOf(edited).ReadFile("lib/file"), "work")
	requireNote(t, edited, `"lib" was not updated`)

	requireNoError(t, clean.Move(t.Context(), MoveRequest{From: without, To: with, Head: with}))
	requireEqual(t, f.repoOf(clean).ReadFile("lib/inner/file"), "inner\n")
}

func TestMoveInASparseCheckout(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--no-sparse-index", "--sparse-index"} {
		f := newFixture(t, files{"a/one": "1", "b/landed": "1", "b/edited": "1", "b/deleted": "1", "b/same": "1"})
		start := f.ResolveHash("HEAD")
		head := f.CommitFiles("Landed", files{"a/one": "2", "b/landed": "2", "c/landed": "2"})
		f.RunGit("rm", "--quiet", "b/deleted")
		action := f.CommitFiles("Work", files{"b/edited": "2", "b/new": "2"})
		f.RunGit("reset", "--quiet", "--hard", string(start))
		f.RunGit("sparse-checkout", "set", mode, "a")

		sandbox := f.acquire()
		requireNoError(t, sandbox.Move(t.Context(), MoveRequest{From: start, To: action, Head: head}))
		requireEqual(t, f.runShell(sandbox.Dir, "echo */*"), "a/one b/edited b/new")
		requireEqual(t, f.repoOf(sandbox).RunGit("status", "--porcelain"), "D b/deleted\n M b/edited\n?? b/new")
		requireEqual(t, f.writeTree(sandbox), f.ResolveHash(string(action)+"^{tree}"))

		requireNoError(t, sandbox.Move(t.Context(), MoveRequest{From: action, To: head, Head: head}))
		requireEqual(t, f.writeTree(sandbox), f.ResolveHash(string(head)+"^{tree}"))
	}
}
