package session

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"hop/hook"
)

// simulation plays the event loop, with workers that finish in any order.
type simulation struct {
	*driver
	t               *rapid.T
	workers         []Effect
	openRequests    map[Request]bool
	requestCount    int
	isAgentRunning  bool
	isLedgerRunning bool // the activity that the ledger would have is in a turn
}

func (s *simulation) newRequest() Request {
	s.requestCount++
	s.openRequests[s.requestCount] = true
	return s.requestCount
}

// dispatch applies event, and performs the blocking effects before any other event.
func (s *simulation) dispatch(event Event) {
	for events := []Event{event}; len(events) > 0; events = events[1:] {
		var effects []Effect
		wasAborted := s.state.IsAborted()
		s.state, effects = ApplyEvent(s.state, events[0], s.now)
		for _, effect := range effects {
			switch effect := effect.(type) {
			case SendReply:
				if !s.openRequests[effect.Request] {
					s.t.Fatalf("request %v was answered twice", effect.Request)
				}
				delete(s.openRequests, effect.Request)
			case RecordPrompt:
				if s.recordErr = nil; rapid.IntRange(0, 9).Draw(s.t, "ledger") == 0 && effect.Route != ViaGap {
					s.recordErr = errors.New("the disk is full")
				} else if effect.Route != ViaToolCall && effect.Route != ViaSubagentHook {
					s.isLedgerRunning = true
				}
				events = append(events, s.recordPrompt(effect))
			case SetActivity:
				s.isLedgerRunning = effect.Activity.IsInTurn()
			case RecordTurnEnd:
				s.isLedgerRunning = s.isLedgerRunning && effect.KeepsActivity
			case DetectChanges:
				events = append(events, ChangesDetected{HasChanges: rapid.Bool().Draw(s.t, "has changes")})
			case StartLanding, CatchUpWorkspace, RefreshWorkspace:
				if wasAborted || s.state.IsAgentWorking() || slices.ContainsFunc(s.workers, isJobWorker) {
					s.t.Fatalf("%T in phase %s, aborted: %t, beside %s", effect, s.state.Phase, wasAborted, describeEffects(s.workers))
				}
				s.workers = append(s.workers, effect)
			case StartAgent, TypePrompt, RecordCheckpoint, StartTimer:
				s.workers = append(s.workers, effect)
			}
		}
	}
	// `hop wait` relies on the recorded activity, for as long as the session runs.
	if phase := s.state.Phase; s.state.IsAgentWorking() && !s.isLedgerRunning || phase == Idle && s.isLedgerRunning {
		s.t.Fatalf("in phase %s the ledger is in a turn: %t", phase, s.isLedgerRunning)
	}
}

func isJobWorker(effect Effect) bool {
	switch effect.(type) {
	case StartLanding, CatchUpWorkspace, RefreshWorkspace:
		return true
	}
	return false
}

func (s *simulation) finishWorker(i int) {
	effect := s.workers[i]
	s.workers = slices.Delete(s.workers, i, i+1)
	switch effect := effect.(type) {
	case StartAgent:
		s.isAgentRunning = true
		s.dispatch(rapid.SampledFrom([]AgentStarted{started, headless}).Draw(s.t, "start"))
	case StartLanding:
		results := []LandingFinished{accepted, noChanges, checkFailed, conflicted, disconnect(checkFailed), interrupted, undeclared, alreadyProposed, held}
		if effect.IsProvisional {
			results[0] = verified
		}
		s.dispatch(rapid.SampledFrom(results).Draw(s.t, "landing"))
	case CatchUpWorkspace, RefreshWorkspace:
		s.dispatch(rapid.SampledFrom([]WorkspaceMoved{{}, repairReady, {Err: errors.New("busy")}}).Draw(s.t, "move"))
	case TypePrompt:
		s.dispatch(PromptTyped{TypePrompt: effect})
	case RecordCheckpoint:
		s.dispatch(CheckpointRecorded{RecordCheckpoint: effect})
	case StartTimer:
		s.dispatch(TimerExpired{StartTimer: effect, Verdict: s.drawVerdict()})
	}
}

func (s *simulation) drawVerdict() hook.StopVerdict {
	return rapid.SampledFrom([]hook.StopVerdict{hook.VerdictPending, hook.VerdictEnded, hook.VerdictContinued, hook.VerdictUnknown}).Draw(s.t, "verdict")
}

func (s *simulation) exitAgent(exit AgentExited) {
	s.isAgentRunning = false
	s.dispatch(exit)
}

func (s *simulation) sendRandomEvent() {
	switch choice := rapid.IntRange(0, 24).Draw(s.t, "event"); {
	case choice < 8 && len(s.workers) > 0:
		s.finishWorker(rapid.IntRange(0, len(s.workers)-1).Draw(s.t, "worker"))
	case choice < 19:
		event := rapid.SampledFrom([]hook.Event{
			newPrompt("first"), newPrompt("more"), toolStart, toolEnd, dialogOpened, stop, stop, plainStop, questionStop, interrupt, subagentStart, subagentStop, {Kind: hook.SessionEnd},
		}).Draw(s.t, "hook")
		if event.Harness, event.Conversation = s.harness, "main"; s.isAgentRunning {
			s.dispatch(HookReceived{
				Event: event, Request: s.newRequest(), IsConnected: true,
				HasOtherStopHooks: rapid.Bool().Draw(s.t, "other stop hooks"), ReceiveTime: s.now, Verdict: s.drawVerdict(),
			})
		}
	case choice == 19:
		s.dispatch(FollowUpRequested{Request: s.newRequest(), Text: "more"})
	case choice == 20:
		s.dispatch(RefreshRequested{Request: s.newRequest()})
	case choice == 21 && s.isAgentRunning:
		s.dispatch(LineTyped{Request: s.newRequest(), Text: "!ls"})
	case choice == 22:
		s.dispatch(rapid.SampledFrom([]Event{InterruptKeyPressed{}, DialogKeyPressed{}, AttachmentChanged{}, SignalReceived{syscall.SIGINT}, cancel}).Draw(s.t, "user"))
	case choice == 23 && s.isAgentRunning:
		s.exitAgent(rapid.SampledFrom([]AgentExited{{}, failedExit}).Draw(s.t, "exit"))
	}
}

func TestEveryRequestIsAnsweredOnceAndEverySessionStops(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		harness := rapid.SampledFrom([]string{"claude", "codex", "gemini", "opencode", ""}).Draw(t, "harness")
		s := &simulation{driver: newDriver(harness, Config{IsBackground: rapid.Bool().Draw(t, "background")}), t: t, openRequests: map[Request]bool{}}
		s.state.followUps = rapid.SliceOfN(rapid.Just("next"), 0, 1).Draw(t, "follow-ups")
		if rapid.Bool().Draw(t, "launch prompt") {
			s.isLedgerRunning = true
			s.dispatch(recordLaunchPrompt(s.driver))
		}
		s.workers = []Effect{StartAgent{}}
		s.finishWorker(0)
		for i := 0; i < 60 && s.state.Phase != Stopped; i++ {
			s.sendRandomEvent()
		}
		// The event loop itself answers what is open when the session stops.
		s.workers = slices.DeleteFunc(s.workers, func(effect Effect) bool { _, isTimer := effect.(StartTimer); return isTimer })
		for i := 0; s.state.Phase != Stopped; i++ {
			switch {
			case len(s.workers) > 0 && i < 100:
				s.finishWorker(0)
			case s.isAgentRunning && len(s.openRequests) == 0:
				s.exitAgent(failedExit)
			default:
				t.Fatalf("phase %s, with open requests %v and no worker", s.state.Phase, s.openRequests)
			}
		}
		if slices.ContainsFunc(s.workers, isJobWorker) || s.isAgentRunning {
			t.Fatalf("stopped beside %s, agent running: %t", describeEffects(s.workers), s.isAgentRunning)
		}
	})
}
