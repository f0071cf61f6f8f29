package supervise

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"hop/capture"
	"hop/hook"
	"hop/ledger"
	"hop/supervise/session"
)

const (
	checkDuration = time.Hour
	stopDuration  = 5 * time.Second
)

// loopFixture runs an event loop whose effects only take simulated time.
type loopFixture struct {
	*eventLoop
	recordDuration time.Duration
	exitAgent      chan struct{}
	stopped        chan session.State

	mu     sync.Mutex
	writes []string // to the ledger and the branch, in order
}

func startLoop(t *testing.T, config session.Config) *loopFixture {
	config.Harness, _ = hook.Lookup("claude")
	f := &loopFixture{exitAgent: make(chan struct{}), stopped: make(chan session.State, 1)}
	f.eventLoop = newEventLoop(session.New(config, "main", nil), f.performEffect)
	go func() { f.stopped <- f.run(context.Background(), session.StartAgent{}) }()
	t.Cleanup(func() {
		f.post(session.StopRequested{Cause: capture.NewCancellation("the test ended"), SkipGracePeriod: true})
		<-f.done
	})
	synctest.Wait()
	return f
}

// writeAfter records write after duration, unless ctx ends first.
func (f *loopFixture) writeAfter(ctx context.Context, duration time.Duration, write string) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writes = append(f.writes, write)
	return nil
}

func (f *loopFixture) listWrites() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return fmt.Sprint(f.writes)
}

func (f *loopFixture) performEffect(ctx context.Context, effect session.Effect) session.Event {
	switch effect := effect.(type) {
	case session.StartAgent:
		f.post(session.AgentStarted{HasTerminal: true})
		select {
		case <-f.exitAgent:
		case <-ctx.Done():
			_ = f.writeAfter(f.gracePeriod, stopDuration, "graceful stop")
		}
		return session.AgentExited{}
	case session.RecordPrompt:
		state := ledger.State{ID: ledger.StateID("P_" + effect.Input.Text), Delivery: &ledger.Delivery{}}
		return session.PromptRecorded{RecordPrompt: effect, Recorded: capture.RecordedPrompt{State: state}, Err: f.writeAfter(ctx, f.recordDuration, effect.Input.Text)}
	case session.RecordTurnEnd:
		_ = f.writeAfter(ctx, time.Millisecond, "idle")
	case session.StartLanding:
		if err := f.writeAfter(ctx, checkDuration, "branch"); err != nil {
			return session.LandingFinished{Proposal: "R_1", Err: err}
		}
		return session.LandingFinished{Result: session.Accepted}
	case session.CatchUpWorkspace:
		return session.WorkspaceMoved{}
	case session.StartTimer:
		return session.TimerExpired{StartTimer: effect, Status: ledger.StatusLanded}
	}
	return nil
}

func (f *loopFixture) sendHook(kind hook.Kind, text string) session.SendReply {
	request := newPendingRequest(nil)
	event := hook.Event{Kind: kind, Conversation: "main", Prompt: &hook.Prompt{Text: text}}
	return f.call(request, session.HookReceived{Event: event, Request: request, IsConnected: true})
}

// startLanding sends a prompt and its Stop, and returns when the landing is checking.
func (f *loopFixture) startLanding() {
	f.sendHook(hook.PromptSubmit, "first")
	go f.sendHook(hook.Stop, "")
	synctest.Wait()
}

func TestAPromptNeverWaitsForALanding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startLoop(t, session.Config{})
		f.startLanding()
		start := time.Now()
		if reply := f.sendHook(hook.PromptSubmit, "second"); reply.Err != nil || time.Since(start) != 0 {
			t.Errorf("the reply %+v took %s", reply, time.Since(start))
		}
		time.Sleep(2 * checkDuration)
		if actual := f.listWrites(); actual != "[first second branch]" || f.State().Phase != session.Running {
			t.Errorf("the writes are %s, in phase %s", actual, f.State().Phase)
		}
	})
}

func TestAReplyFollowsItsWriteAndNoEventOvertakesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startLoop(t, session.Config{})
		f.recordDuration = time.Second
		go func() {
			if f.sendHook(hook.PromptSubmit, "first"); f.listWrites() != "[first]" {
				t.Errorf("at the prompt's reply the writes are %s", f.listWrites())
			}
		}()
		synctest.Wait()
		if f.sendHook(hook.Interrupt, ""); f.listWrites() != "[first idle]" {
			t.Errorf("at the interruption's reply the writes are %s", f.listWrites())
		}
	})
}

func TestStoppingALandingKeepsTheBranchWhereItIs(t *testing.T) {
	cancel := session.StopRequested{Cause: capture.NewCancellation("cancelled")}
	for name, stopLanding := range map[string]func(*loopFixture){
		"Ctrl-C": func(f *loopFixture) { f.post(session.InterruptKeyPressed{}) },
		"cancel": func(f *loopFixture) { f.post(cancel) },
		"cancel after the agent's exit": func(f *loopFixture) {
			close(f.exitAgent)
			time.Sleep(time.Minute)
			f.post(cancel)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := startLoop(t, session.Config{})
			f.startLanding()
			stopLanding(f)
			time.Sleep(2 * checkDuration)
			if actual := f.listWrites(); actual != "[first]" && actual != "[first idle]" && actual != "[first graceful stop]" {
				t.Errorf("%s: the writes are %s", name, actual)
			}
		})
	}
}

func TestALandingOutlivesTheAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startLoop(t, session.Config{})
		f.startLanding()
		close(f.exitAgent)
		if state := <-f.stopped; state.IsAborted() || f.listWrites() != "[first branch]" {
			t.Errorf("the writes are %s", f.listWrites())
		}
	})
}

func TestAKillInterruptsAStuckWriteAndAGracePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startLoop(t, session.Config{})
		f.recordDuration = time.Hour
		replies := make(chan session.SendReply)
		go func() { replies <- f.sendHook(hook.PromptSubmit, "stuck") }()
		synctest.Wait()
		start := time.Now()
		f.post(session.StopRequested{Cause: capture.NewCancellation("cancelled")})
		if reply := <-replies; reply.Err == nil {
			t.Error("the unrecorded prompt was not blocked")
		}
		time.Sleep(time.Second)
		f.post(session.StopRequested{Cause: capture.NewCancellation("killed"), SkipGracePeriod: true})
		if state := <-f.stopped; time.Since(start) != time.Second || state.StopCause.Reason != "cancelled" {
			t.Errorf("it stopped after %s, because %q", time.Since(start), state.StopCause.Reason)
		}
		if reply := f.sendHook(hook.PromptSubmit, "late"); reply.Err == nil || f.listWrites() != "[]" {
			t.Errorf("a prompt after the end got %+v, with the writes %s", reply, f.listWrites())
		}
	})
}

func TestTheIdleTimerRestartsAtADetachAndSparesAWorkingAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startLoop(t, session.Config{IsBackground: true})
		attachBriefly := func() {
			f.post(session.AttachmentChanged{Delta: +1})
			f.post(session.AttachmentChanged{Delta: -1})
		}
		f.sendHook(hook.PromptSubmit, "first")
		attachBriefly()
		time.Sleep(time.Hour)
		if phase := f.State().Phase; phase != session.Running {
			t.Fatalf("an hour after the detach the phase is %s", phase)
		}
		f.sendHook(hook.Stop, "")
		time.Sleep(time.Minute)
		attachBriefly()
		start := time.Now()
		if state := <-f.stopped; state.IsAborted() || time.Since(start) != 2*time.Minute+stopDuration {
			t.Errorf("it stopped %s after the detach, because of %+v", time.Since(start), state.StopCause)
		}
	})
}

func TestTheTimeLimitCoversTheLanding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startLoop(t, session.Config{Timeout: time.Minute})
		f.startLanding()
		if state := <-f.stopped; state.StopCause.Termination != ledger.TerminationFailed || f.listWrites() != "[first graceful stop]" {
			t.Errorf("it stopped because of %+v, with the writes %s", state.StopCause, f.listWrites())
		}
	})
}
