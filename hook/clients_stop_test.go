package hook_test

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hop/hook"
	"hop/internal/declaration"
	"hop/test/model"
)

// forEachClientAndMode runs test for each client, one-shot and in a terminal. Its startAgent
// returns when a one-shot run has exited, or when an interactive one has started.
func forEachClientAndMode(t *testing.T, test func(f *clientFixture, startAgent func(socket, prompt string), isOneShot bool)) {
	t.Parallel()
	t.Run("one-shot", func(t *testing.T) {
		forEachClient(t, func(f *clientFixture) {
			test(f, func(socket, prompt string) { f.prepareAndRun(f.newLaunch(socket, prompt)) }, true)
		})
	})
	t.Run("interactive", func(t *testing.T) {
		forEachClient(t, func(f *clientFixture) {
			test(f, func(socket, prompt string) {
				f.client.ApproveHooks(f.root, f.hookProgram)
				f.startInTerminal(socket, prompt)
			}, false)
		})
	})
}

// waitForEvents returns the events of kind, once there are count of them.
func (f *clientFixture) waitForEvents(s *fakeSupervisor, kind hook.Kind, count int) []hook.Event {
	f.Helper()
	if !waitUntil(func() bool { return len(s.listEvents(kind)) >= count }) {
		f.Fatalf("expected %d %s events, actual events %+v", count, kind, s.listEvents())
	}
	return s.listEvents(kind)
}

func (f *clientFixture) newStopHookQuery(stop hook.Event) hook.StopHookQuery {
	stop.IsContinuedByStopHook = false
	return hook.StopHookQuery{Event: stop, Args: []string{f.client.Program}, Env: f.client.Env, WorkspaceDir: f.workspace, RootDir: f.root}
}

// addStopHook adds command as a stop hook. Copilot CLI gets it in Claude Code's settings.
func (f *clientFixture) addStopHook(command string) {
	path, event := filepath.Join(f.workspace, ".claude", "settings.json"), "Stop"
	switch f.harness.Name {
	case "codex":
		path = filepath.Join(f.client.Home, ".codex", "hooks.json")
	case "gemini":
		path, event = filepath.Join(f.workspace, ".gemini", "settings.json"), "AfterAgent"
	case "opencode":
		f.Skip("it has no stop hooks")
	}
	writeFile(f.T, path, `{"hooks":{"`+event+`":[{"hooks":[{"type":"command","command":"`+command+`"}]}]}}`)
}

func TestRealClientReportsExactlyTheLastMessage(t *testing.T) {
	forEachClientAndMode(t, func(f *clientFixture, startAgent func(string, string), isOneShot bool) {
		// The first message spans several reads of a transcript. Gemini CLI would abort a repetitive one.
		var report strings.Builder
		for range 1500 {
			report.WriteString(rand.Text() + "\n")
		}
		expected := []string{report.String() + "Summary: Add a test", "Which name do you prefer?"}
		f.model.AddSteps("first job", model.PrependText("Shall I look?"), model.RunShell("true"), model.EndTurn(expected[0]))
		f.model.AddSteps("a check failed", model.PrependText("Summary: Too early"), model.RunShell("true"), model.EndTurn(expected[1]))
		s := startSupervisor(f.T, func(e hook.Event) hook.Reply {
			if e.Kind == hook.Stop && f.harness.HasOtherStopHooks(f.newStopHookQuery(e)) {
				f.Error("HasOtherStopHooks is true with only Hop's hooks")
			}
			if e.Kind == hook.Stop && !f.model.HasReceived("a check failed") {
				return hook.Reply{Continue: "a check failed"}
			}
			return hook.Reply{}
		})
		startAgent(s.socket, "first job")
		kind := hook.Stop
		if isOneShot && !f.harness.HeadlessSupportsContinue {
			kind, expected = hook.SessionEnd, expected[:1]
		}
		for i, event := range f.waitForEvents(s, kind, len(expected)) {
			if event.Message != expected[i] {
				f.Errorf("message %d has %d bytes, expected %d: %.100q", i, len(event.Message), len(expected[i]), event.Message)
			}
		}
	})
}

func TestRealClientReportsNoEarlierMessageAfterAnEmptyResponseOrAnError(t *testing.T) {
	t.Parallel()
	for name, lastStep := range map[string]model.Step{"empty": model.EndTurn(""), "error": model.FailRequests()} {
		t.Run(name, func(t *testing.T) {
			forEachClient(t, func(f *clientFixture) {
				s := startSupervisor(f.T, replyEmpty)
				f.model.AddSteps("a job", model.PrependText("Summary: Too early"), model.RunShell("true"), lastStep, lastStep)
				f.prepareAndRun(f.newLaunch(s.socket, "a job"))
				f.assertModelReceived("Summary: Too early")
				for _, event := range s.listEvents(hook.Stop, hook.SessionEnd) {
					if strings.Contains(event.Message, "Too early") || name == "error" && event.Kind == hook.Stop {
						f.Errorf("actual %+v", event)
					}
				}
			})
		})
	}
}

func TestRealScreenReportsNoFinishedTurnForAQuestionTool(t *testing.T) {
	forEachClient(t, func(f *clientFixture) {
		const question = "Which database fits?"
		s := startSupervisor(f.T, replyEmpty)
		f.model.AddSteps("a job", model.PrependText("Summary: Too early"), model.AskUser(question), model.EndTurn("I wrote a stub."))
		f.client.ApproveHooks(f.root, f.hookProgram)
		screen := f.startInTerminal(s.socket, "a job")
		if f.harness.Name == "codex" { // whose tool does not wait
			if message := f.waitForEvents(s, hook.Stop, 1)[0].Message; declaration.Parse(message).Question != question+"\n- Redis\n- SQLite" {
				f.Errorf("the open question is missing from %q", message)
			}
			return
		}
		screen.waitForText(question)
		f.waitForEvents(s, hook.DialogOpened, 1)
		if stops := s.listEvents(hook.Stop); len(stops) > 0 {
			f.Errorf("while the question is open: %+v", stops)
		}

		// A dismissed question interrupts the turn, or the model replies to the dismissal. Esc is
		// repeated, because a dialog is drawn before it accepts keys.
		var lastKeyTime time.Time
		if !waitUntil(func() bool {
			last := s.listEvents(hook.DialogOpened)[0]
			if len(s.listEvents(hook.Stop, hook.Interrupt)) > 0 || f.harness.ReadActivity(last.Conversation, last.Transcript).Activity == hook.Idle {
				return true
			}
			if time.Since(lastKeyTime) > 10*time.Second {
				_, _ = io.WriteString(screen.keyboard, "\x1b")
				lastKeyTime = time.Now()
			}
			return false
		}) {
			f.Fatalf("the turn did not end:\n%s", screen)
		}
		for _, stop := range s.listEvents(hook.Stop) {
			if stop.Message != "I wrote a stub." {
				f.Errorf("after the question was dismissed: %+v", stop)
			}
		}
	})
}

func TestRealClientGivesTheVerdictOfOtherStopHooks(t *testing.T) {
	forEachClientAndMode(t, func(f *clientFixture, startAgent func(string, string), _ bool) {
		// The hook takes 2 s, and continues the turn at its first run. It appends a byte to the
		// file "finished" at the end of each run.
		dir := f.TempDir()
		writeFile(f.T, filepath.Join(dir, "stop.sh"), `cd "${0%/*}"; cat >/dev/null; sleep 2
test -e finished || echo '{"decision":"block","reason":"the draft remains"}'
printf x >>finished`)
		f.addStopHook("sh " + filepath.Join(dir, "stop.sh"))
		countFinishedRuns := func() int {
			data, _ := os.ReadFile(filepath.Join(dir, "finished"))
			return len(data)
		}
		f.model.AddSteps("the draft remains", model.RunShell("true"), model.EndTurn("Summary: Finish the draft"))

		var stopCount int
		var verdicts [2]hook.StopVerdict
		var pollers sync.WaitGroup
		pollers.Add(len(verdicts))
		var mu sync.Mutex
		s := startSupervisor(f.T, func(e hook.Event) hook.Reply {
			mu.Lock()
			defer mu.Unlock()
			if e.Kind != hook.Stop || stopCount == len(verdicts) {
				return hook.Reply{}
			}
			stopTime, index := time.Now(), stopCount
			stopCount++
			if !f.harness.HasOtherStopHooks(f.newStopHookQuery(e)) {
				f.Error("HasOtherStopHooks is false")
			}
			go func() {
				defer pollers.Done()
				waitUntil(func() bool {
					verdicts[index] = f.harness.ReadStopVerdict(e.Conversation, e.Transcript, stopTime)
					return verdicts[index] != hook.VerdictPending
				})
				// This holds for Gemini CLI too, because it runs Hop's hook last.
				if countFinishedRuns() <= index {
					f.Errorf("verdict %d came while the other hook ran", verdicts[index])
				}
			}()
			return hook.Reply{}
		})
		startAgent(s.socket, "a job")
		stops := f.waitForEvents(s, hook.Stop, len(verdicts))
		pollers.Wait()

		expected := []hook.StopVerdict{hook.VerdictContinued, hook.VerdictEnded}
		if f.harness.Name == "gemini" {
			expected = []hook.StopVerdict{hook.VerdictUnknown, hook.VerdictUnknown}
		} else if stops[0].IsContinuedByStopHook || !stops[1].IsContinuedByStopHook {
			f.Errorf("actual stops %+v", stops)
		}
		if !slices.Equal(verdicts[:], expected) {
			f.Errorf("actual verdicts %v, expected %v", verdicts, expected)
		}
	})
}

// Clients differ in which results of a hook continue the turn, so the expected verdict is derived
// from whether the client did.
func TestRealClientVerdictMatchesEachKindOfHookResult(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"exit 1":             `echo failed >&2; exit 1`,
		"exit 2":             `echo rejected >&2; exit 2`,
		"additional context": `echo '{"hookSpecificOutput":{"hookEventName":"Stop","additionalContext":"more"}}'`,
		"block and halt":     `echo '{"decision":"block","reason":"more","continue":false}'`,
	} {
		for _, client := range []string{"claude", "codex", "copilot"} {
			t.Run(name+"/"+client, func(t *testing.T) {
				f, path := newClientFixture(t, client), filepath.Join(t.TempDir(), "stop.sh")
				writeFile(t, path, `cat >/dev/null; rm "$0.first" || exit 0; `+script)
				writeFile(t, path+".first", "")
				f.addStopHook("sh " + path)
				stopTimes := make(chan time.Time, 10)
				s := startSupervisor(t, func(e hook.Event) hook.Reply {
					if e.Kind == hook.Stop {
						stopTimes <- time.Now()
					}
					return hook.Reply{}
				})
				f.prepareAndRun(f.newLaunch(s.socket, "a job"))
				stops, expected := f.waitForEvents(s, hook.Stop, 1), hook.VerdictEnded
				if len(stops) > 1 {
					expected = hook.VerdictContinued
				}
				if _, err := os.Stat(path + ".first"); err == nil {
					t.Error("the other hook did not run")
				}
				if actual := f.harness.ReadStopVerdict(stops[0].Conversation, stops[0].Transcript, <-stopTimes); actual != expected {
					t.Errorf("actual verdict %d, expected %d", actual, expected)
				}
			})
		}
	}
}

func TestRealScreenGivesNoEndedVerdictAfterEscDuringAStopHook(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"claude", "codex"} { // Copilot CLI runs Hop's hook after the others
		t.Run(name, func(t *testing.T) {
			f, s := newClientFixture(t, name), startSupervisor(t, replyEmpty)
			f.addStopHook("sleep 100")
			f.client.ApproveHooks(f.root, f.hookProgram)
			screen := f.startInTerminal(s.socket, "a job")
			stop, stopTime := f.waitForEvents(s, hook.Stop, 1)[0], time.Now()
			_, _ = io.WriteString(screen.keyboard, "\x1b")
			screen.waitForText("Interrupted", "interrupted")
			if !waitUntil(func() bool { return strings.Contains(readFile(t, stop.Transcript), "interrupted") }) {
				t.Fatal("the transcript does not record the interruption")
			}
			if actual := f.harness.ReadStopVerdict(stop.Conversation, stop.Transcript, stopTime); actual == hook.VerdictEnded {
				t.Errorf("the verdict is VerdictEnded:\n%s", readFile(t, stop.Transcript))
			}
		})
	}
}
