package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"hop/internal/branch"
	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/ledger"
)

// The generated history. Each task has ten states and one commit.
const (
	generatedTaskCount    = 10_000
	frequentlyChangedFile = "history/busy.go"  // every tenth task adds a line to it
	rarelyChangedFile     = "history/quiet.go" // every thousandth task adds a line to it
)

// benchmarkHistory times the read-only commands on a ledger of 100,000 states. The last task
// is run through hop, and the others are written directly to Git and the ledger.
func benchmarkHistory(f *benchmarkFixture) {
	f.approvePolicy("[[check]]\nname = \"nothing\"\nrun = \"true\"\n")
	f.generateHistory()
	var task string
	for _, prompt := range []string{"Add password reset emails", "Use Resend, not SendGrid"} {
		attempts := f.runHop("begin", "--session", "history", prompt)
		writeFile(attempts.Workspace+"/"+rarelyChangedFile, f.runProgram(attempts.Workspace, "cat", rarelyChangedFile)+"\n// "+prompt+"\n")
		task = attempts.Task
	}
	f.runHop("land", task)
	open := f.runHop("begin", "Redesign account settings")
	f.runProgram(f.checkoutDir, "git", "gc", "--quiet")
	f.warmIndexesAndSync(f.checkoutDir)
	newCase := func(program string, args ...string) benchmarkCase {
		name := strings.NewReplacer(open.Attempt, "ID", task[len(task)-6:], "ID", "history/", "").Replace(program + " " + strings.Join(args, " "))
		return benchmarkCase{name: name, run: func() { f.runProgram(f.checkoutDir, program, args...) }}
	}
	start := time.Now()
	f.runProgram(f.checkoutDir, "hop", "log", "password")
	fmt.Printf("  %-52s %9.1f ms\n", "the first search, which builds the index", time.Since(start).Seconds()*1000)
	compareCases(f.roundCount, 0, newCase("hop", "version"), newCase("hop", "log"), newCase("hop", "show", task[len(task)-6:]), newCase("hop", "context", open.Attempt),
		newCase("hop", "graph"), newCase("hop", "graph", "--json"), newCase("hop", "ps"), newCase("hop", "log", "password"), newCase("hop", "log", "cache"))
	compareCases(3, 0, newCase("hop", "log", "--path", rarelyChangedFile), newCase("hop", "stats"), newCase("hop", "graph", "--all"))
	for _, location := range [][2]string{{rarelyChangedFile, "12"}, {rarelyChangedFile, "1"}, {rarelyChangedFile, ""}, {frequentlyChangedFile, "500"}, {frequentlyChangedFile, ""}} {
		blame, why := []string{"blame", location[0]}, location[0]
		if location[1] != "" {
			blame, why = append(blame, "-L"+location[1]+","+location[1]), why+":"+location[1]
		}
		compareCases(max(f.roundCount/3, 3), 1, newCase("git", blame...), newCase("hop", "why", why))
	}
}

// selectChangedFile returns the file to which the generated task adds a line.
func selectChangedFile(task int) string {
	switch {
	case task%1000 == 1:
		return rarelyChangedFile
	case task%10 == 0:
		return frequentlyChangedFile
	}
	return fmt.Sprintf("history/part%d/file%d.go", task%16, task%251)
}

func (f *benchmarkFixture) generateHistory() {
	ctx := context.Background()
	p := requireValue(project.Open(ctx, f.checkoutDir, f.env))
	defer p.Close()
	head := requireValue(branch.LoadAcceptedHead(ctx, p, "main"))
	var stream strings.Builder
	contents := map[string]string{}
	for task := range generatedTaskCount {
		file := selectChangedFile(task)
		contents[file] += fmt.Sprintf("func task%d() {}\n", task)
		fmt.Fprintf(&stream, "commit refs/heads/past\ncommitter Bench <bench@example.com> %d +0000\ndata <<END\nAdd task%d\nEND\n", time.Now().Unix()-generatedTaskCount+int64(task), task)
		if task == 0 {
			fmt.Fprintf(&stream, "from %s\n", head.Commit)
		}
		fmt.Fprintf(&stream, "M 100644 inline %s\ndata %d\n%s\n", file, len(contents[file]), contents[file])
	}
	importer := f.newCommand(f.checkoutDir, "git", "fast-import", "--quiet")
	importer.Stdin = strings.NewReader(stream.String())
	readOutput(importer)
	commits := strings.Fields(f.runProgram(f.checkoutDir, "git", "log", "--reverse", "--format=%H %T", "main..past"))
	f.runProgram(f.checkoutDir, "git", "merge", "--quiet", "--ff-only", "past")
	random := rand.New(rand.NewPCG(3, 3))
	requireNoError(p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		for task := range generatedTaskCount {
			head = generateTask(tx, random, head, git.Commit{Hash: git.Hash(commits[2*task]), Tree: git.Hash(commits[2*task+1])}, selectChangedFile(task))
		}
		requireNoError(tx.SetHead(ledger.TipHead("main"), head.ID))
		return tx.SetHead(ledger.AcceptedHead("main"), head.ID)
	}))
}

var sampleWords = strings.Fields("add fix rename the a cache queue parser session token retry test handler so that it never when after index page error limit")

func generateSentence(random *rand.Rand, length int) redact.Text {
	words := make([]string, length)
	for i := range words {
		words[i] = sampleWords[random.IntN(len(sampleWords))]
	}
	return redact.String(fmt.Sprint(strings.Join(words, " "), " name", random.Uint32()))
}

// generateTask records two prompts with three checkpoints each, a proposal and its acceptance.
func generateTask(tx *ledger.Tx, random *rand.Rand, head ledger.State, commit git.Commit, file string) ledger.State {
	session := ledger.Session{ID: ledger.NewSessionID(), Agent: "claude", Reclaimed: true}
	requireNoError(tx.OpenSession(session))
	attempt := requireValue(tx.OpenAttempt(ledger.Attempt{
		ID: ledger.NewAttemptID(), Task: ledger.NewTaskID(), Session: session.ID, Branch: "main", Agent: session.Agent, Start: head.ID, Base: head.ID, Anchor: head.ID,
	}))
	appendState := func(state ledger.State, words int) ledger.State {
		state = requireValue(tx.ExtendAttempt(attempt, state, generateSentence(random, words)))
		attempt.Head = state.ID
		return state
	}
	var prompt ledger.State
	for _, changed := range []string{file, "history/notes.md"} {
		prompt = appendState(ledger.State{Kind: ledger.Prompt, Delivery: &ledger.Delivery{Origin: ledger.FromUser, Capture: ledger.ByHook, Recipient: attempt.Agent}}, 40)
		requireNoError(tx.SetPrompt(attempt.ID, prompt.ID))
		for range 3 {
			appendState(ledger.State{
				Kind: ledger.Checkpoint, Parents: []ledger.Parent{prompt.AsParent(ledger.CausedBy)}, Tool: &ledger.ToolCall{Name: "Bash"},
				Commit: commit.Hash, Roots: ledger.Roots{Tree: commit.Tree},
			}, 6)
			requireNoError(tx.RecordEvent(ledger.FilesChanged, attempt.ID, attempt.Head, []git.Change{{Path: changed, Kind: git.Changed}}))
		}
	}
	runs := []ledger.Evidence{requireValue(tx.AddEvidence(ledger.Evidence{Attempt: attempt.ID, Name: "test", Command: redact.String("go test ./..."), Tree: commit.Tree}, generateSentence(random, 60)))}
	roots := ledger.Roots{Tree: commit.Tree, Evidence: requireValue(tx.PutRoot(ledger.Findings{Changes: []git.Change{{Path: file, Kind: git.Changed}}, Evidence: runs}))}
	proposal := appendState(ledger.State{Kind: ledger.Proposal, Roots: roots, Parents: []ledger.Parent{head.AsParent(ledger.MergeBase), prompt.AsParent(ledger.CausedBy)}}, 6)
	accepted := requireValue(tx.AppendState(ledger.State{
		Kind: ledger.Accepted, Branch: "main", Task: attempt.Task, Attempt: attempt.ID, Commit: commit.Hash, Roots: roots,
		Parents: []ledger.Parent{head.AsParent(ledger.CanonicalParent), proposal.AsParent(ledger.ProposalParent)},
	}, generateSentence(random, 6)))
	requireNoError(tx.RecordEvent(ledger.Decided, attempt.ID, proposal.ID, ledger.Decision{
		Verdict: ledger.VerdictAccepted, By: ledger.ByPolicy, Accepted: accepted.ID, Evidence: runs, Reasons: []redact.Text{redact.String("it merges cleanly; test passed")},
	}))
	requireNoError(tx.SetLandingStatus(attempt.ID, ledger.StatusField[ledger.LandingStatus]{Value: ledger.LandingLanded}))
	return accepted
}
