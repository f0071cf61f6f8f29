package main

import (
	"fmt"
	"path/filepath"
	"sync"
	"syscall"

	"hop/test/hoptest"
)

// benchmarkNewAttempts times a new attempt, on a cold workspace and on a recycled one.
func benchmarkNewAttempts(f *benchmarkFixture) {
	gitDir := f.cloneSource("git")
	f.approvePolicy("[workspace]\npool = 1\n")
	var attempts []hoptest.JSONOutput
	worktrees := 0
	add := benchmarkCase{"git worktree add", func() { syscall.Sync() }, func() {
		worktrees++
		f.runProgram(gitDir, "git", "worktree", "add", "--quiet", "--detach", filepath.Join(f.dir, fmt.Sprint("worktree", worktrees)))
	}}
	begin := func() { attempts = append(attempts, f.runHop("begin", "Add password reset emails")) }
	recycle := func() {
		last := attempts[len(attempts)-1]
		f.editNextFile(last.Workspace)
		f.warmIndexesAndSync()
		f.runHop("land", last.Attempt)
		f.runHop("gc")
		syscall.Sync()
	}
	compareCases(max(f.roundCount/4, 3), 1, add, benchmarkCase{"hop begin, cold", func() { syscall.Sync() }, begin}, benchmarkCase{"hop begin, recycled", recycle, begin})
}

// benchmarkLandings times work that must be merged onto a branch that has moved.
func benchmarkLandings(f *benchmarkFixture) {
	f.approvePolicy("[[check]]\nname = \"nothing\"\nrun = \"true\"\n")
	gitDir := f.cloneSource("git")
	// Two attempts alternate, so each lands on a branch that the other has moved.
	var worktrees [2]string
	var attempts [2]hoptest.JSONOutput
	for i := range 2 {
		worktrees[i] = filepath.Join(f.dir, fmt.Sprint("worktree", i))
		f.runProgram(gitDir, "git", "worktree", "add", "--quiet", "-b", fmt.Sprint("work", i), worktrees[i])
		attempts[i] = f.runHop("begin", "--session", fmt.Sprint(i), "Work")
	}
	f.runHop("check", attempts[0].Attempt, "--", "true")
	supervised := f.startSession()
	f.warmIndexesAndSync(worktrees[0], worktrees[1], attempts[0].Workspace, attempts[1].Workspace)
	turn := 0
	compareCases(f.roundCount, 1,
		benchmarkCase{"git commit, rebase, merge --ff-only", func() { turn = 1 - turn; f.editNextFile(worktrees[turn]) }, func() {
			f.runProgram(worktrees[turn], "git", "commit", "--quiet", "--all", "--message", "Work")
			f.runProgram(worktrees[turn], "git", "rebase", "--quiet", "main")
			f.runProgram(gitDir, "git", "merge", "--quiet", "--ff-only", fmt.Sprint("work", turn))
		}},
		benchmarkCase{"hop land, with a check that does nothing", func() {
			attempts[1-turn] = f.runHop("begin", "--session", fmt.Sprint(1-turn), "Work")
			f.editNextFile(attempts[turn].Workspace)
			supervised.sendSamplePrompt()
		}, func() { f.runHop("land", attempts[turn].Attempt) }},
		benchmarkCase{"hop-hook: the end of a turn, the same", func() { supervised.editOneFile(); supervised.finishToolCall() }, func() {
			supervised.sendHookEvent(map[string]any{"hook_event_name": "Stop", "last_assistant_message": "Summary: Edit a file"})
		}})
	if commits := f.runProgram(f.checkoutDir, "git", "rev-list", "--count", "--grep=^Hop-State:", "origin/HEAD..main"); commits != fmt.Sprint(2*(f.roundCount+1)) {
		panic("unexpected number of landed commits: " + commits)
	}
}

// benchmarkParallelChecks times eight independent proposals with a check of three seconds.
func benchmarkParallelChecks(f *benchmarkFixture) {
	var attempts [8]hoptest.JSONOutput
	f.approvePolicy("[land]\nlanes = 4\n[[check]]\nname = \"slow\"\nrun = \"sleep 3\"\n")
	propose := func() {
		for i := range attempts {
			attempts[i] = f.runHop("begin", "--session", fmt.Sprint(i), "Work")
			f.editNextFile(attempts[i].Workspace)
			attempts[i] = f.runHop("propose", attempts[i].Attempt)
		}
	}
	compareCases(1, 1,
		benchmarkCase{"eight landings, one after another", propose, func() {
			for _, proposal := range attempts {
				f.runHop("land", proposal.State)
			}
		}},
		benchmarkCase{"eight landings at once, on four lanes", propose, func() {
			var all sync.WaitGroup
			for _, proposal := range attempts {
				all.Go(func() { f.runHop("land", proposal.State) })
			}
			all.Wait()
		}})
}
