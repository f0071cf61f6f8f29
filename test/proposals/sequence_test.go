package proposals

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"hop/internal/land"
	"hop/internal/usererr"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first random sequence")
	seedCount = flag.Uint64("seeds", 40, "the number of random sequences")
)

// sequence runs random commands in a workspace, and tracks which lines they may change.
type sequence struct {
	*fixture
	random    *rand.Rand
	nameCount int
	history   []string

	mayAdd, mayRemove map[string]bool // the lines that the agent has edited or merged
	mergedCommits     []string
	landingCount      int
}

func (s *sequence) choose(choices ...string) string { return choices[s.random.IntN(len(choices))] }

func (s *sequence) newName(prefix string) string {
	s.nameCount++
	return fmt.Sprint(prefix, s.nameCount)
}

// tryCommand runs script in the workspace, where Git may refuse it.
func (s *sequence) tryCommand(script string) (hasSucceeded bool) {
	_, err := s.runScript(s.recorder.Sandbox.Dir, script)
	s.history = append(s.history, fmt.Sprintf("%s  # succeeded: %t", script, err == nil))
	return err == nil
}

func (s *sequence) query(script string) string {
	output, err := s.runScript(s.recorder.Sandbox.Dir, script)
	if err != nil {
		return ""
	}
	return output
}

// allowCommits lets the lines that the selected commits change reach or leave the target.
func (s *sequence) allowCommits(selection string) {
	for line := range strings.SplitSeq(s.query("git log -p --format= "+selection+" --"), "\n") {
		if text, ok := strings.CutPrefix(line, "+line "); ok {
			s.mayAdd[text] = true
		} else if text, ok := strings.CutPrefix(line, "-line "); ok {
			s.mayRemove[text] = true
		}
	}
}

// readLines returns the lines at revision or, if that is "", in the workspace's files.
func (s *sequence) readLines(revision string) map[string]bool {
	if revision == "" {
		revision = "--untracked"
	}
	lines := map[string]bool{}
	for line := range strings.SplitSeq(s.query("git grep -h '^line ' "+revision), "\n") {
		if text, ok := strings.CutPrefix(line, "line "); ok {
			lines[text] = true
		}
	}
	return lines
}

func (s *sequence) editFiles() {
	name := s.newName("a")
	switch s.random.IntN(5) {
	case 0:
		name = s.choose("m1", "m2", "m3", "f1", "a1")
		s.mayRemove[name] = s.tryCommand("git rm -qf "+name) || s.mayRemove[name]
	case 1:
		s.mayAdd[name] = s.tryCommand("echo 'line " + name + "' >>shared")
	default:
		s.mayAdd[name] = s.tryCommand("add " + name)
	}
}

func (s *sequence) runGitCommand() {
	start := s.query("git rev-parse --short " + s.readAnchorCommit())
	revision := s.choose("main", "main~1", "main~2", "feature", "feature~1", "old", start, start, "HEAD~1")
	// Committing an unresolved conflict would be an edit of both sides.
	const requireResolved = `test -z "$(git ls-files -u)"; `
	switch s.random.IntN(22) {
	case 0, 1, 2, 3:
		s.tryCommand(requireResolved + "git commit -qam " + s.newName("Commit-"))
	case 4:
		s.tryCommand(requireResolved + "git commit -qa --amend --no-edit")
	case 5, 6:
		s.tryCommand("git checkout -q --detach " + revision)
	case 7:
		s.tryCommand("git switch -q " + s.choose("feature", "old", "--detach -", "--detach"))
	case 8, 9:
		s.tryCommand("git switch -q --detach " + start)
	case 10:
		s.tryCommand("git switch -qc " + s.newName("topic") + " " + s.choose("", "", revision))
	case 11:
		s.tryCommand("! git symbolic-ref -q HEAD || exit 1; git reset -q --hard " + revision)
	case 12:
		s.allowCommits("-1 HEAD") // whose changes become uncommitted edits
		s.tryCommand("! git symbolic-ref -q HEAD || exit 1; ! git rev-parse -q --verify HEAD^2 || exit 1; git reset -q --soft HEAD~1")
	case 13, 14, 15:
		commit := s.query("git rev-parse " + revision)
		s.allowCommits(revision + " --not HEAD main")
		if s.tryCommand("git merge -q " + s.choose("", "--no-ff ", "--no-commit --no-ff ") + revision) {
			s.mergedCommits = append(s.mergedCommits, commit)
		}
	case 16:
		s.allowCommits(revision + " --not HEAD main")
		s.tryCommand("! git symbolic-ref -q HEAD || exit 1; git rebase -q " + revision)
	case 17:
		s.allowCommits("-1 " + revision)
		s.tryCommand("git cherry-pick " + revision)
	case 18:
		s.tryCommand("git bisect start HEAD HEAD~2")
	case 19:
		s.tryCommand("git tag " + s.choose("", "-am Release ") + s.newName("v"))
	default:
		s.tryCommand("git merge --abort || git rebase --abort || git cherry-pick --abort || git bisect reset")
	}
}

func (s *sequence) readAnchorCommit() string {
	anchor, err := s.project.Ledger.LoadState(s.loadAttempt().Anchor)
	s.requireNoError(err)
	return string(anchor.Commit)
}

// commitAsUser adds a line to main, or removes the last one that it added.
func (s *sequence) commitAsUser() {
	script := `if test -e user; then git rm -q user; else echo "line ` + s.newName("u") + `" >user; git add user; fi; git commit -qm User`
	s.history = append(s.history, "# the user: "+script)
	s.mustRun(s.Dir, script)
}

func (s *sequence) failf(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("%s, after:\n%s", fmt.Sprintf(format, args...), strings.Join(s.history, "\n"))
}

// landAndVerify ends a turn, and applies the oracle to each branch that existed before it.
func (s *sequence) landAndVerify() {
	tips := map[string]string{}
	for line := range strings.SplitSeq(s.RunGit("for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads"), "\n") {
		name, tip, _ := strings.Cut(line, " ")
		tips[name] = tip
	}
	head, checkedOut, files := s.query("git rev-parse HEAD"), s.query("git symbolic-ref -q --short HEAD"), s.readLines("")
	tags, linesAtStart := strings.Fields(s.query("git tag --merged HEAD")), s.readLines(s.readAnchorCommit())
	outcome, err := s.landTurn("Do the work")
	s.history = append(s.history, fmt.Sprintf("# landing: %s %v %v", outcome.Kind, outcome.Err(), err))
	if err != nil && !usererr.Is(err, usererr.Conflict) || outcome.Kind == land.Blocked {
		s.failf("the landing failed")
	}
	target := outcome.Accepted.Branch
	for name, tip := range tips {
		if name != target && string(s.ResolveHash(name)) != tip {
			s.failf("%s moved, and the target is %q", name, target)
		}
	}
	if outcome.Kind != land.Accepted {
		return
	}
	if s.landingCount++; checkedOut != "" && checkedOut != target || target == "feature" || target == "old" {
		s.failf("work on %q landed on %s", checkedOut, target)
	}
	before, after := s.readLines(tips[target]), s.readLines(target)
	for _, line := range slices.Sorted(maps.Keys(after)) {
		if !before[line] && !s.mayAdd[line] {
			s.failf("line %s reached %s", line, target)
		}
	}
	for _, line := range slices.Sorted(maps.Keys(before)) {
		if !after[line] && !s.mayRemove[line] {
			s.failf("line %s left %s", line, target)
		}
	}
	for _, line := range slices.Sorted(maps.Keys(files)) {
		if line[0] == 'a' && !linesAtStart[line] && !after[line] {
			s.failf("the agent's line %s did not reach %s", line, target)
		}
	}
	for _, revision := range slices.Concat(tags, s.mergedCommits) {
		// Merging a commit that HEAD already has does nothing, and it may be one of the agent's own.
		isOwn := !strings.HasPrefix(revision, "v") && !s.isAncestor(revision, "feature") && !s.isAncestor(revision, "old")
		if !isOwn && s.isAncestor(revision, head) && !s.isAncestor(revision, target) {
			s.failf("%s is not an ancestor of %s", revision, target)
		}
	}
	s.mergedCommits = nil
}

func (s *sequence) runStep() {
	switch choice := s.random.IntN(20); {
	case choice < 5:
		s.editFiles()
	case choice < 15:
		s.runGitCommand()
	case choice == 15:
		s.commitAsUser()
	case choice == 16:
		s.history = append(s.history, "# refresh: "+strings.ReplaceAll(s.refreshWorkspace(), "\n", " "))
	case choice == 17:
		s.history = append(s.history, "# reclaim and reopen")
		s.reclaimWorkspace()
		s.reopenSession()
	default:
		s.landAndVerify()
		s.recordPrompt()
	}
}

func TestNoLineReachesOrLeavesTheTargetUnlessTheAgentEditedOrMergedIt(t *testing.T) {
	t.Parallel()
	var sequenceCount, landingCount atomic.Int64
	t.Cleanup(func() {
		t.Logf("%d landings in %d sequences", landingCount.Load(), sequenceCount.Load())
		if sequenceCount.Load() >= 30 && landingCount.Load() < sequenceCount.Load()/2 {
			t.Error("too few sequences landed anything to test the oracle")
		}
	})
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s := &sequence{fixture: newFixture(t), random: rand.New(rand.NewPCG(seed, 0)), mayAdd: map[string]bool{}, mayRemove: map[string]bool{}}
			for range 16 {
				s.runStep()
			}
			s.landAndVerify()
			sequenceCount.Add(1)
			landingCount.Add(int64(s.landingCount))
		})
	}
}
