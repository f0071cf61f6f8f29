package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hop/ledger"
	"hop/test/hoptest"
)

// scenario is a random sequence of edits, commits, landings and undos, with the model
// that the invariants are checked against.
type scenario struct {
	*hoptest.Fixture
	t            *testing.T
	random       *rand.Rand
	logDirectory string
	lineCount    int

	unfinished   []hoptest.JSONOutput
	landedTasks  []string
	promptByLine map[string]string // maps an agent's line to the prompt that caused it
	dirtyFiles   map[string]string // the user's uncommitted files
}

func TestRandomOperationsPreserveTheInvariants(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			f, logDirectory := newQueueFixture(t, "if grep -qs broken file*; then exit 1; fi")
			s := &scenario{
				Fixture: f, t: t, logDirectory: logDirectory, random: rand.New(rand.NewPCG(seed, 0)),
				promptByLine: map[string]string{}, dirtyFiles: map[string]string{},
			}
			steps := []func(){s.beginAttempt, s.beginAttempt, s.sendFollowUp, s.landAttempt, s.landAttempt, s.landAttempt, s.undoTask, s.editAsUser, s.commitAsUser}
			for range 45 {
				steps[s.random.IntN(len(steps))]()
				s.requireUserFilesIntact()
			}
			s.requireEffectsFollowTheirPrompts()
			s.requireLandedTreesWereChecked()
		})
	}
}

// insertUniqueLine adds a unique line to one of nine files in dir, and returns the file's name and the line.
func (s *scenario) insertUniqueLine(dir string) (name, line string) {
	s.lineCount++
	name, line = fmt.Sprint("file", s.random.IntN(9)), fmt.Sprintf("line %d.", s.lineCount)
	if dir != s.Dir && s.random.IntN(8) == 0 {
		line += " broken"
	}
	old, _ := os.ReadFile(filepath.Join(dir, name))
	lines := slices.Collect(strings.Lines(string(old)))
	s.WithWorktree(s.AtWorktree(dir, "")).WriteFile(name, strings.Join(slices.Insert(lines, s.random.IntN(len(lines)+1), line+"\n"), ""))
	return name, line
}

func (s *scenario) editAsAgent(attempt hoptest.JSONOutput) {
	_, line := s.insertUniqueLine(attempt.Workspace)
	s.promptByLine[line] = attempt.State
}

func (s *scenario) beginAttempt() {
	s.unfinished = append(s.unfinished, s.BeginAttempt("Work", nil))
	s.editAsAgent(s.unfinished[len(s.unfinished)-1])
}

func (s *scenario) sendFollowUp() {
	if len(s.unfinished) > 0 {
		s.editAsAgent(hoptest.RunJSON[hoptest.JSONOutput](s.Fixture, "prompt", s.unfinished[s.random.IntN(len(s.unfinished))].Attempt, "More"))
	}
}

// tryCommand runs a command that may fail with one of allowedExitCodes, in which case the branch must not move.
func (s *scenario) tryCommand(allowedExitCodes []int, args ...string) bool {
	before := s.ResolveHash("HEAD")
	result := s.RunCommand(s.Command(args...))
	if result.ExitCode != 0 && (!slices.Contains(allowedExitCodes, result.ExitCode) || s.ResolveHash("HEAD") != before) {
		s.t.Fatalf("hop %v: %+v", args, result)
	}
	s.RunGit("merge-base", "--is-ancestor", string(before), "HEAD")
	return result.ExitCode == 0
}

func (s *scenario) landAttempt() {
	if len(s.unfinished) == 0 {
		return
	}
	i := s.random.IntN(len(s.unfinished))
	attempt := s.unfinished[i]
	s.unfinished = slices.Delete(s.unfinished, i, i+1)
	if !s.tryCommand([]int{3, 4, 5}, "land", attempt.Attempt) {
		return
	}
	s.landedTasks = append(s.landedTasks, attempt.Task)
	for line := range strings.SplitSeq(s.WithWorktree(s.AtWorktree(attempt.Workspace, "")).RunGit("diff", "HEAD"), "\n") {
		if added, ok := strings.CutPrefix(line, "+line"); ok {
			s.RunGit("grep", "--fixed-strings", "line"+added, "HEAD")
		}
	}
}

func (s *scenario) undoTask() {
	if len(s.landedTasks) > 0 {
		i := s.random.IntN(len(s.landedTasks))
		s.tryCommand([]int{3, 5}, "undo", s.landedTasks[i])
		s.landedTasks = slices.Delete(s.landedTasks, i, i+1)
	}
}

func (s *scenario) editAsUser() {
	name, _ := s.insertUniqueLine(s.Dir)
	s.dirtyFiles[name] = s.ReadFile(name)
	if s.random.IntN(2) == 0 {
		s.RunGit("add", name)
	}
}

func (s *scenario) commitAsUser() {
	s.CommitFiles("Manual commit", nil)
	clear(s.dirtyFiles)
}

// Hop never overwrites, deletes or commits the user's uncommitted changes.
func (s *scenario) requireUserFilesIntact() {
	for name, content := range s.dirtyFiles {
		if actual := s.ReadFile(name); actual != content {
			s.t.Fatalf("%s contains %q, expected the user's %q", name, actual, content)
		}
	}
	if changed := strings.Fields(s.RunGit("status", "--porcelain")); len(changed) != 2*len(s.dirtyFiles) {
		s.t.Fatalf("the uncommitted files are %v, expected %v", changed, s.dirtyFiles)
	}
}

// Effects appear only in descendants of the prompt that caused them, and no
// agent's work is lost.
func (s *scenario) requireEffectsFollowTheirPrompts() {
	for _, attempt := range s.unfinished {
		s.RunHop("state", "checkpoint", attempt.Attempt)
	}
	l := s.OpenProject().Ledger
	recorded := map[string]bool{}
	ancestors := map[ledger.StateID][]ledger.StateID{}
	for _, listed := range hoptest.RunJSON[struct{ States []struct{ ID ledger.StateID } }](s.Fixture, "graph", "--all").States {
		state, err := l.LoadState(listed.ID)
		if err != nil {
			s.t.Fatal(err)
		}
		for _, parent := range state.Parents {
			ancestors[state.ID] = slices.Concat(ancestors[state.ID], ancestors[parent.State], []ledger.StateID{parent.State})
		}
		slices.Sort(ancestors[state.ID])
		ancestors[state.ID] = slices.Compact(ancestors[state.ID])
		for line := range strings.SplitSeq(s.RunGit("grep", "-h", "", string(state.Roots.Tree)), "\n") {
			if prompt, ok := s.promptByLine[line]; ok && !slices.Contains(ancestors[state.ID], ledger.StateID(prompt)) {
				s.t.Errorf("%s contains %q without descending from %s", state.ID, line, prompt)
			}
			recorded[line] = true
		}
	}
	for line := range s.promptByLine {
		if !recorded[line] {
			s.t.Errorf("no state contains %q", line)
		}
	}
}

// Every tree that Hop committed passed its checks.
func (s *scenario) requireLandedTreesWereChecked() {
	passed, _ := os.ReadFile(filepath.Join(s.logDirectory, "passed"))
	trees := strings.Fields(s.RunGit("log", "--format=%T", "--grep=^Hop-State: "))
	for _, tree := range trees {
		if !strings.Contains(string(passed), tree) {
			s.t.Errorf("the tree %s landed unchecked", tree)
		}
	}
	if len(trees) < 3 {
		s.t.Errorf("only %d landings, too few for the scenario to test the invariants", len(trees))
	}
}
