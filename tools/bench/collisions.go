package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// benchmarkCollisions times the hook and the board among ten live attempts, each with
// thirty changed files.
func benchmarkCollisions(f *benchmarkFixture) {
	separateFixture := *f
	separateFixture.checkoutDir = f.cloneSource("alone")
	alone := separateFixture.startSession()
	defer separateFixture.runHop("kill", alone.Attempt)
	sessions := make([]*session, 10)
	for i := range sessions {
		sessions[i] = f.startSession()
	}
	// Each session edits a separate set of files, so that a hook without a collision can be
	// timed.
	editCount := 0
	newExclusiveEdit := func(s *session, sessionIndex int) func() {
		return func() {
			editCount++
			name := filepath.Join(s.Workspace, f.sourceFiles[(sessionIndex*30+editCount%30)*(len(f.sourceFiles)/300)])
			writeFile(name, fmt.Sprintf("%s\nfunc edit%d() {}\n", requireValue(os.ReadFile(name)), editCount))
		}
	}
	for i, s := range append(sessions, alone) {
		for range 30 {
			newExclusiveEdit(s, i%10)()
		}
		s.finishToolCall()
	}
	own, other, gitDir := sessions[0], sessions[1], f.cloneSource("git")
	compareCases(3*f.roundCount, 1,
		benchmarkCase{"git add -A, write-tree, commit-tree, update-ref", func() { f.editNextFile(gitDir) }, func() { f.createGitSnapshot(gitDir) }},
		benchmarkCase{"hop-hook after an edit, alone", newExclusiveEdit(alone, 0), alone.finishToolCall},
		benchmarkCase{"the same, among ten", newExclusiveEdit(own, 0), own.finishToolCall},
		benchmarkCase{"the same, when another has just edited", func() { newExclusiveEdit(other, 1)(); other.finishToolCall(); newExclusiveEdit(own, 0)() }, own.finishToolCall})
	compareCases(3*f.roundCount, 1,
		benchmarkCase{name: "an empty Go program", run: func() { f.runProgram(gitDir, "empty") }},
		benchmarkCase{name: "hop-hook with nothing changed, alone", run: alone.finishToolCall},
		benchmarkCase{name: "the same, among ten", run: own.finishToolCall},
		benchmarkCase{name: "hop board --json", run: func() { f.runProgram(f.checkoutDir, "hop", "board", "--json") }})
	var cpuTimes []time.Duration
	for range f.roundCount {
		cmd := f.newCommand(f.checkoutDir, "hop", "board", "--json")
		readOutput(cmd)
		cpuTimes = append(cpuTimes, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
	}
	slices.Sort(cpuTimes)
	fmt.Printf("  hop board --json uses %s of processor time, Git's included\n\n", cpuTimes[len(cpuTimes)/2].Round(time.Millisecond/10))
	var name string
	createCollision := func() {
		editCount++
		name = fmt.Sprint("shared", editCount, ".txt")
		writeFile(filepath.Join(other.Workspace, name), "theirs\n")
		other.finishToolCall()
		writeFile(filepath.Join(own.Workspace, name), "ours\n")
	}
	compareCases(f.roundCount, 0,
		benchmarkCase{"a colliding edit's hook, with its warning", createCollision, func() {
			if reply := own.sendPostToolUse(); !strings.Contains(reply, name) {
				panic("the reply has no warning: " + reply)
			}
		}},
		benchmarkCase{"the same, until hop board --json shows it", createCollision, func() {
			own.finishToolCall()
			if board := f.runProgram(f.checkoutDir, "hop", "board", "--json"); !strings.Contains(board, `{"name":"`+name) {
				panic("the board has no collision: " + board)
			}
		}})
}
