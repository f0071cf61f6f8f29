package git_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hop/internal/git"
	"hop/test/gittest"
)

// writeTreeOfPaths writes a tree with an entry of mode at each of paths, without validating them.
func writeTreeOfPaths(t *testing.T, f *gittest.Repo, mode git.Mode, paths []string) git.Hash {
	t.Helper()
	var tree git.Tree
	children := map[string][]string{}
	for _, path := range paths {
		if name, rest, isNested := strings.Cut(path, "/"); isNested {
			children[name] = append(children[name], rest)
		} else {
			tree = append(tree, git.Entry{Mode: mode, Hash: f.HashObject(git.BlobObject, []byte("1"))}.WithName(name))
		}
	}
	for name, paths := range children {
		tree = append(tree, git.Entry{Mode: git.ModeTree, Hash: writeTreeOfPaths(t, f, mode, paths)}.WithName(name))
	}
	slices.SortFunc(tree, git.TreeEntry.Compare)
	hash := f.HashObject(git.TreeObject, tree.Encode())
	if err := f.WriteLooseObject(hash, git.TreeObject, tree.Encode()); err != nil {
		t.Fatal(err)
	}
	return hash
}

func TestListPathConflictsFindsNewCollisions(t *testing.T) {
	t.Parallel()
	f := gittest.New(t, map[string]string{"a": "1"})
	for _, testCase := range []struct{ from, to, expected string }{
		{"Notes", "Notes notes", "notes"},
		{"Notes", "notes", ""},
		{"Docs/a", "Docs/a docs/b", "docs"},
		{"Docs/a", "Docs/a docs", "docs"},
		{"a", "a d/e/X d/e/x", "d/e/X d/e/x"},
		{"d/caf\u00e9", "d/caf\u00e9 d/cafe\u0301", "d/cafe\u0301"},
		{"X x", "X x y", ""},
		{"D/a d/b", "D/a d/b d/c", ""},
		{"D/a d/b", "D/a d/b d/A", "d/A"},
		{"D/e/a d/b", "D/e/a d/b d/e/c d/e/a", "d/e/a"},
	} {
		from, to := writeTreeOfPaths(t, f, git.ModeFile, strings.Fields(testCase.from)), writeTreeOfPaths(t, f, git.ModeFile, strings.Fields(testCase.to))
		conflicts, err := f.ListPathConflicts(t.Context(), from, to)
		if actual := strings.Join(git.MergeResult{Conflicts: conflicts}.ListConflictPaths(), " "); actual != testCase.expected || err != nil {
			t.Errorf("from %q to %q: conflicts in %q (%v), expected %q", testCase.from, testCase.to, actual, err, testCase.expected)
		}
	}
}

func TestListPathConflictsRefusesWhatGitRefuses(t *testing.T) {
	t.Parallel()
	f := gittest.New(t, map[string]string{"a": "1"})
	paths := []string{
		".GIT/a", "d/.g\u200cit/a", "\ufeff.Git", ".git\u200b", "GIT~1/a", "git~2", ".git. ./a", ".git:stream", `d\.git\a`, ".github/a",
		".gitmodules", "d/.GitModules", ".gitmodules .", ".git\u200dmodules", "GITMOD~4", "gitmod~5", "gi7eba~9", "gi7~1234", "gi7~123", ".gitignore",
	}
	for _, settings := range [][]string{nil, {"true", "false"}, {"false", "false"}} {
		if settings != nil {
			f.RunGit("config", "core.protectHFS", settings[0])
			f.RunGit("config", "core.protectNTFS", settings[1])
		}
		for _, mode := range []git.Mode{git.ModeFile, git.ModeSymlink} {
			index, entries := f.NewIndex(fmt.Sprint(t.TempDir(), "/index")), map[string]git.Entry{}
			for _, path := range paths {
				entries[path] = git.Entry{Mode: mode, Hash: f.ResolveHash("HEAD:a")}
			}
			// Git skips the paths that it refuses.
			if err := index.SetEntries(t.Context(), entries); err != nil {
				t.Fatal(err)
			}
			if err := index.VisitEntries(t.Context(), func(entry git.IndexEntry) { delete(entries, entry.Path) }); err != nil {
				t.Fatal(err)
			}
			for _, path := range paths {
				_, isRefused := entries[path]
				conflicts, err := f.ListPathConflicts(t.Context(), "", writeTreeOfPaths(t, f, mode, []string{path}))
				if len(conflicts) > 0 != isRefused || err != nil {
					t.Errorf("settings %v, mode %s, path %+q: conflicts %v (%v), refused by Git: %t", settings, mode, path, conflicts, err, isRefused)
				}
			}
		}
	}
}
