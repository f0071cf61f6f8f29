package main

import (
	"fmt"
	"os"
	"strings"

	"hop/test/hoptest"
)

// benchmarkCommands times the commands that have no Git equivalent, in a project with five
// landed tasks.
func benchmarkCommands(f *benchmarkFixture) {
	f.approvePolicy("[[check]]\nname = \"nothing\"\nrun = \"true\"\n")
	var landed hoptest.JSONOutput
	for range 5 {
		landed = f.runHop("begin", "--session", "history", "Add password reset emails")
		f.editNextFile(landed.Workspace)
		f.runHop("land", landed.Attempt)
	}
	file := f.sourceFiles[f.editCount%len(f.sourceFiles)]
	open := f.runHop("begin", "Redesign account settings")
	f.warmIndexesAndSync(open.Workspace)
	newCase := func(prepare func(), args ...string) benchmarkCase {
		name := strings.NewReplacer(open.Attempt, "ID", landed.Task, "ID", file, "PATH").Replace("hop " + strings.Join(args, " "))
		return benchmarkCase{name, prepare, func() { f.runProgram(f.checkoutDir, "hop", args...) }}
	}
	edit := func() { f.editNextFile(open.Workspace) }
	undo := landed.Task
	compareCases(max(f.roundCount/3, 3), 0,
		newCase(nil, "version"), newCase(nil, "board", "--json"), newCase(nil, "ps"), newCase(nil, "log"), newCase(nil, "graph"), newCase(nil, "stats"),
		newCase(nil, "show", landed.Task), newCase(nil, "diff", landed.Task), newCase(nil, "effects", landed.Task), newCase(nil, "compare", landed.Task),
		newCase(nil, "why", file), newCase(nil, "context", open.Attempt), newCase(nil, "env", open.Attempt), newCase(nil, "sync"),
		newCase(edit, "state", "checkpoint", open.Attempt), newCase(edit, "propose", open.Attempt), newCase(edit, "check", open.Attempt),
		benchmarkCase{name: "hop undo ID", run: func() { undo = f.runHop("undo", undo).Task }},
		newCase(nil, "exec", "true"), newCase(nil, "gc", "--dry-run"), newCase(nil, "doctor"))
}

// benchmarkCancellation times `hop cancel` on a tree of 100 processes.
func benchmarkCancellation(f *benchmarkFixture) {
	var running hoptest.JSONOutput
	startCount := 0
	compareCases(max(f.roundCount/3, 3), 0, benchmarkCase{"hop cancel, 100 processes", func() {
		startCount++
		ready := fmt.Sprint(f.dir, "/ready", startCount)
		running = f.runHop("run", "--", "sh", "-c", `for i in $(seq 99); do sleep 600 & done; touch "$0"; wait`, ready)
		waitUntil(func() bool {
			_, err := os.Stat(ready)
			return err == nil
		})
		f.warmIndexesAndSync()
	}, func() { f.runHop("cancel", running.Attempt) }})
}
