package snapshot

import (
	"os/exec"
	"strings"
	"testing"

	"hop/internal/git"
)

// runShell runs each of commands in the working tree, and returns the snapshot after the last. The
// watcher and the scan must agree after each.
func (f *fixture) runShell(commands ...string) (snapshot Snapshot) {
	f.t.Helper()
	for _, command := range commands {
		cmd := exec.CommandContext(f.t.Context(), "sh", "-ec", command)
		cmd.Dir, cmd.Env = f.Dir, f.Env
		if output, err := cmd.CombinedOutput(); err != nil {
			f.t.Fatalf("%s: %v\n%s", command, err, output)
		}
		snapshot = f.createSnapshot()
	}
	return snapshot
}

// testWorkspaceCommands maps commands, separated by "; ", to the files of the expected snapshot.
func testWorkspaceCommands(t *testing.T, testCases map[string]string) {
	for commands, expected := range testCases {
		t.Run(commands, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, map[string]string{"a": "1\n"})
			requireNoError(t, f.WriteAnchor(git.Anchor{Commit: f.CommitFiles("Add", map[string]string{"d/b": "2\n"})}))
			f.waitForStableTimestamp(".git/hop-anchor")
			f.createSnapshot()
			snapshot := f.runShell(strings.Split(commands, "; ")...)
			f.requireFiles(snapshot, strings.Fields(expected)...)
			f.requireOmitted(snapshot)
		})
	}
}

func TestUntrackedFileIsNotAddedAgain(t *testing.T) {
	t.Parallel()
	testWorkspaceCommands(t, map[string]string{
		"git rm --cached a": "d/b",
		"git rm -r --cached d; git commit -m Untrack; touch d/c": "a d/c",
		"git rm --cached a; git add a":                           "a d/b",
		"git rm --cached a; git reset":                           "a d/b",
		"git rm -r --cached .":                                   "a d/b",
		"git rm a; echo new >a":                                  "a d/b",
		"git mv a c; cp c a":                                     "a c d/b",
		"git mv a c; mv c a":                                     "a d/b",
		"git reset HEAD~":                                        "a d/b",
		"git rm -r --cached d; git reset --soft HEAD~":           "a d/b",
		"echo c >.gitignore; touch c; git add -f c":              ".gitignore a c d/b",
	})
}

func TestEditedOrCopiedFileCanBeUntracked(t *testing.T) {
	t.Parallel()
	if readBirthTime(t.TempDir()) == 0 {
		t.Skip("the file system has no birth times")
	}
	testWorkspaceCommands(t, map[string]string{
		"echo more >>a; git rm --cached a; echo more >>a":    "d/b",
		"cp a a.sample; git rm --cached a; git add a.sample": "a.sample d/b",
	})
}

func TestSeparateRepositoryIsExcluded(t *testing.T) {
	t.Parallel()
	const commitTwice = "git -C r commit --allow-empty -m One; git -C r commit --allow-empty -m Two"
	testWorkspaceCommands(t, map[string]string{
		"git worktree add --detach x/w; echo 3 >x/w/a; echo 3 >x/w/d/b; mkdir x/w/e; touch x/w/e/f x/c": "a d/b x/c",
		"git worktree add d/w; git add -A; git commit -m Add; touch d/w/c":                              "a d/b",
		"git clone . r; git add -A; touch r/c":                                                          "a d/b",
		"git clone . r; rm -rf r/.git; touch r/d/c":                                                     "a d/b r/a r/d/b r/d/c",
		"mkdir r; touch r/c; git init r; " + commitTwice:                                                "a d/b",
		"git init r; touch r/c; git -C r remote add origin ..":                                          "a d/b",
		"mkdir r; touch r/c; git init --bare r; git push ./r main":                                      "a d/b",
		"git init --bare --template= r; git add r/HEAD; touch r/refs/c":                                 "a d/b r/HEAD r/config r/refs/c",
		"git init d; git -C d remote add origin ..; touch d/c":                                          "a d/b d/c",
		"git submodule add \"$PWD\" r":                                                                  ".gitmodules a d/b r",
	})
}

func TestCommittedGitlinkSurvivesACloneAtItsPath(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "1"})
	snapshot := f.runShell("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),r; git commit -m Link; mkdir r", "git clone . r")
	if expected := f.ResolveHash("HEAD^{tree}"); snapshot.Tree != expected {
		t.Errorf("the tree is %s, expected %s", snapshot.Tree, expected)
	}
}
