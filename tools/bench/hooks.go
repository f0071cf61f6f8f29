package main

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"hop/internal/branch"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/ledger"
	"hop/test/hoptest"
)

// session is a supervised agent that only sleeps. The benchmark sends its hook events.
type session struct {
	*benchmarkFixture
	hoptest.JSONOutput
	socket        string
	toolCallCount atomic.Int64
}

func (f *benchmarkFixture) startSession() *session {
	socketFile := filepath.Join(requireValue(os.MkdirTemp(f.dir, "")), "socket")
	s := &session{benchmarkFixture: f, JSONOutput: f.runHop("run", "--", "sh", "-c", `printf %s "$HOP_SOCKET" > "$0.new"; mv "$0.new" "$0"; exec sleep 86400`, socketFile)}
	waitUntil(func() bool {
		socket, err := os.ReadFile(socketFile)
		s.socket = string(socket)
		return err == nil
	})
	s.sendPrompt("Begin")
	f.warmIndexesAndSync(s.Workspace)
	return s
}

// sendHookEvent runs hop-hook, and returns its reply.
func (s *session) sendHookEvent(fields map[string]any) string {
	fields["session_id"], fields["cwd"] = "bench", s.Workspace
	cmd := s.newCommand(s.Workspace, "hop-hook", "claude")
	cmd.Stdin = strings.NewReader(string(requireValue(json.Marshal(fields))))
	if s.socket != "" {
		cmd.Env = append([]string{"HOP_SOCKET=" + s.socket}, cmd.Env...)
	}
	return readOutput(cmd)
}

func (s *session) sendPrompt(text string) {
	if reply := s.sendHookEvent(map[string]any{"hook_event_name": "UserPromptSubmit", "prompt": text}); s.socket != "" && !strings.Contains(reply, "Hop recorded") {
		panic("the prompt was not recorded: " + reply)
	}
}

func (s *session) sendSamplePrompt() {
	s.sendPrompt("Now add a test for the case where the token has expired.")
}

func (s *session) finishToolCall() { s.sendPostToolUse() }

func (s *session) sendPostToolUse() string {
	return s.sendHookEvent(map[string]any{
		"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_input": map[string]string{"command": "gofmt -w ."},
		"tool_use_id": fmt.Sprint(s.toolCallCount.Add(1)),
	})
}

func (s *session) editOneFile() { s.editNextFile(s.Workspace) }

// verifySnapshot panics unless the tree of the session's head matches its workspace.
func (s *session) verifySnapshot() {
	p := requireValue(project.Open(context.Background(), s.checkoutDir, s.env))
	defer p.Close()
	head := requireValue(p.Ledger.ResolveState(ledger.Ref{Attempt: ledger.AttemptID(s.Attempt)}))
	if diff := s.runProgram(s.Workspace, "git", "diff", "--stat", string(head.Roots.Tree)); diff != "" {
		panic("the snapshot differs from the workspace:\n" + diff)
	}
}

func (f *benchmarkFixture) createGitSnapshot(dir string) {
	f.runProgram(dir, "git", "add", "-A")
	commit := f.runProgram(dir, "git", "commit-tree", "-m", "snapshot", f.runProgram(dir, "git", "write-tree"))
	f.runProgram(dir, "git", "update-ref", "refs/snapshot", commit)
}

// benchmarkHooks times the hop-hook process, with the file watcher and with scanning.
func benchmarkHooks(f *benchmarkFixture) {
	watching := f.startSession()
	unwatched := *f
	unwatched.checkoutDir = f.cloneSource("unwatched")
	defer hoptest.CleanUpProject(unwatched.checkoutDir, f.env)
	unwatched.approvePolicy("[snapshot]\nwatch = false\n")
	scanning := unwatched.startSession()
	gitDir := f.cloneSource("git")
	baselineCount := []benchmarkCase{{"git add -A, write-tree, commit-tree, update-ref", func() { f.editNextFile(gitDir) }, func() { f.createGitSnapshot(gitDir) }}}
	if _, err := exec.LookPath("jj"); err == nil {
		dir := f.cloneSource("jj")
		f.runProgram(dir, "jj", "git", "init", "--colocate")
		baselineCount = append(baselineCount, benchmarkCase{"jj new", func() { f.editNextFile(dir) }, func() { f.runProgram(dir, "jj", "new") }})
	}
	compareCases(f.roundCount, len(baselineCount), append(baselineCount,
		benchmarkCase{"hop-hook: a prompt after an edit", watching.editOneFile, watching.sendSamplePrompt},
		benchmarkCase{"hop-hook: a tool call after an edit", watching.editOneFile, watching.finishToolCall},
		benchmarkCase{"hop-hook, scanning: a prompt after an edit", scanning.editOneFile, scanning.sendSamplePrompt},
		benchmarkCase{"hop-hook, scanning: a tool call after an edit", scanning.editOneFile, scanning.finishToolCall})...)

	outside := &session{benchmarkFixture: f, Workspace: gitDir}
	compareCases(3*f.roundCount, 1,
		benchmarkCase{name: "an empty Go program", run: func() { f.runProgram(gitDir, "empty") }},
		benchmarkCase{name: "hop-hook: a prompt, nothing changed", run: watching.sendSamplePrompt},
		benchmarkCase{name: "hop-hook: a tool call, nothing changed", run: watching.finishToolCall},
		benchmarkCase{name: "hop-hook: outside a project", run: outside.sendSamplePrompt})
	watching.printIdleUsage()

	if len(f.sourceFiles) >= 5000 {
		newBulkEdit := func(dir string) func() {
			return func() {
				for range 5000 {
					f.editNextFile(dir)
				}
			}
		}
		compareCases(3, 1,
			benchmarkCase{"Git's snapshot of 5,000 edits", newBulkEdit(gitDir), func() { f.createGitSnapshot(gitDir) }},
			benchmarkCase{"hop-hook: a tool call after 5,000 edits", newBulkEdit(watching.Workspace), watching.finishToolCall},
			benchmarkCase{"hop-hook, scanning: the same", newBulkEdit(scanning.Workspace), scanning.finishToolCall})
	}
	watching.verifySnapshot()
	scanning.verifySnapshot()
}

// printIdleUsage prints an idle supervisor's CPU and memory use, on systems with /proc.
func (s *session) printIdleUsage() {
	p := requireValue(project.Open(context.Background(), s.checkoutDir, s.env))
	defer p.Close()
	attempt := requireValue(p.Ledger.LoadAttempt(ledger.AttemptID(s.Attempt)))
	process := fmt.Sprint("/proc/", requireValue(p.Ledger.LoadSession(attempt.Session)).Supervisor.Process.PID)
	readCPUTime := func() (total time.Duration) {
		for _, thread := range requireValue(filepath.Glob(process + "/task/*/schedstat")) {
			var running time.Duration
			stat, _ := os.ReadFile(thread)
			_, _ = fmt.Sscan(string(stat), &running)
			total += running
		}
		return total
	}
	const sampleDuration = 10 * time.Second
	time.Sleep(2 * time.Second)
	before := readCPUTime()
	time.Sleep(sampleDuration)
	status, err := os.ReadFile(process + "/status")
	if err != nil {
		return
	}
	readKilobytes := func(field string) (size int) {
		_, rest, _ := strings.Cut(string(status), field)
		_, _ = fmt.Sscan(rest, &size)
		return size
	}
	fmt.Printf("  idle supervisor: %.2f%% of a core, %d MB resident, %d MB at its peak\n\n",
		100*float64(readCPUTime()-before)/float64(sampleDuration), readKilobytes("VmRSS:")/1000, readKilobytes("VmHWM:")/1000)
}

// benchmarkHooksUnderLoad times the hook with many ignored files, a large ledger, concurrent
// writers and a 10 MB prompt. Only the last should affect its latency.
func benchmarkHooksUnderLoad(f *benchmarkFixture) {
	plain := f.startSession()
	startSessionInClone := func(name string) *session {
		other := *f
		other.checkoutDir = f.cloneSource(name)
		writeFile(other.checkoutDir+"/.git/info/exclude", "node_modules/\n")
		return other.startSession()
	}
	ignored, long, shared := startSessionInClone("ignored"), startSessionInClone("long"), startSessionInClone("shared")
	for _, s := range []*session{ignored, long, shared} {
		defer hoptest.CleanUpProject(s.checkoutDir, s.env)
	}
	for i := range 200_000 {
		writeFile(fmt.Sprintf("%s/node_modules/%d/%d.js", ignored.Workspace, i/50, i), "")
	}
	appendStates(context.Background(), long.benchmarkFixture, 100_000, 1000, 0)
	f.warmIndexesAndSync()
	// Nine agents each record 50 times a second, far more often than a real agent.
	ctx, stop := context.WithCancel(context.Background())
	var others sync.WaitGroup
	defer others.Wait()
	defer stop()
	for range 9 {
		others.Go(func() { appendStates(ctx, shared.benchmarkFixture, 1<<30, 1, 20*time.Millisecond) })
	}
	compareCases(3*f.roundCount, 1,
		benchmarkCase{"hop-hook: a prompt after an edit", plain.editOneFile, plain.sendSamplePrompt},
		benchmarkCase{"the same, with 200,000 ignored files", ignored.editOneFile, ignored.sendSamplePrompt},
		benchmarkCase{"the same, with 100,000 states", long.editOneFile, long.sendSamplePrompt},
		benchmarkCase{"the same, with nine other writers", shared.editOneFile, shared.sendSamplePrompt})
	stop()
	source := string(requireValue(os.ReadFile(filepath.Join(f.checkoutDir, f.sourceFiles[0]))))
	hugePrompt := strings.Repeat(source, 10_000_000/len(source)+1)
	compareCases(3, 0, benchmarkCase{name: "hop-hook: a prompt of 10 MB", run: func() { plain.sendPrompt(hugePrompt) }})
}

// appendStates writes count prompts directly to the ledger, in new attempts, with interval
// between transactions of batchSize prompts.
func appendStates(ctx context.Context, f *benchmarkFixture, count, batchSize int, interval time.Duration) {
	p := requireValue(project.Open(ctx, f.checkoutDir, f.env))
	defer p.Close()
	head := requireValue(branch.LoadAcceptedHead(ctx, p, "main"))
	var attempt ledger.Attempt
	for i := 0; i < count && ctx.Err() == nil; time.Sleep(interval) {
		requireNoError(p.Ledger.Write(context.Background(), func(tx *ledger.Tx) error {
			for end := i + batchSize; i < end; i++ {
				if i%50 == 0 {
					attempt = requireValue(tx.OpenAttempt(ledger.Attempt{
						ID: ledger.NewAttemptID(), Task: ledger.NewTaskID(), Branch: "main", Start: head.ID, Base: head.ID, Anchor: head.ID,
					}))
					requireNoError(tx.SetTermination(attempt.ID, ledger.StatusField[ledger.Termination]{Value: ledger.TerminationExited}))
				}
				state := ledger.State{Kind: ledger.Prompt, Delivery: &ledger.Delivery{Origin: ledger.FromUser, Capture: ledger.ByHook}}
				attempt.Head = requireValue(tx.ExtendAttempt(attempt, state, redact.String(fmt.Sprint("Earlier prompt ", i)))).ID
			}
			return nil
		}))
	}
}
