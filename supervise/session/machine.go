package session

import (
	"fmt"
	"maps"
	"strings"
	"syscall"
	"time"

	"hop/capture"
	"hop/ledger"
)

// idleTimeout is how long a background agent stays after its work is decided, in
// case the user attaches or follows up. After that, a follow-up resumes it.
const idleTimeout = 2 * time.Minute

// machine is one transition in progress.
type machine struct {
	State
	now     time.Time
	effects []Effect
}

// ApplyEvent returns the state after event, which arrived at now, and the effects
// of the transition. An event that does not apply to the phase keeps the state, and
// its Request gets a reply.
func ApplyEvent(state State, event Event, now time.Time) (State, []Effect) {
	m := &machine{State: state, now: now}
	event.apply(m)
	if m.Job.Kind == NoJob {
		if m.Agent.Status == Exited {
			m.Phase = Stopped
		} else if m.IsAdopted && m.Conversation.hasEnded && m.StopCause == nil {
			StopRequested{}.apply(m)
		}
	}
	return m.State, m.effects
}

func (m *machine) emit(effects ...Effect) { m.effects = append(m.effects, effects...) }

// setPhase changes the phase, unless the session is stopping.
func (m *machine) setPhase(phase Phase) {
	if m.Phase != Stopping {
		m.Phase = phase
	}
}

// sendReply emits reply, if it has a Request, and shows notices: through the reply
// if the harness has a place for them on its own screen.
func (m *machine) sendReply(reply SendReply, notices ...string) {
	if text := strings.Join(notices, "; "); m.hasNoticeArea() && reply.Request != nil {
		reply.Notice = text
	} else if text != "" {
		m.emit(Notify{Text: text})
	}
	if reply.Request != nil {
		m.emit(reply)
	}
}

// hasNoticeArea reports whether the agent's screen shows the notices in hook replies.
func (m *machine) hasNoticeArea() bool {
	return m.Harness != nil && m.Harness.ShowsNotice && m.Agent.Status == Alive && !m.Agent.IsHeadless
}

// withEntry returns a copy of entries in which key has value.
func withEntry[V any](entries map[string]V, key string, value V) map[string]V {
	changed := map[string]V{}
	maps.Copy(changed, entries)
	changed[key] = value
	return changed
}

// withoutEntry returns a copy of entries that lacks key.
func withoutEntry[V any](entries map[string]V, key string) map[string]V {
	changed := maps.Clone(entries)
	delete(changed, key)
	return changed
}

func (e AgentStarted) apply(m *machine) {
	m.Agent = Agent{Status: Alive, IsHeadless: e.IsHeadless, HasTerminal: e.HasTerminal}
	m.Turn.Attempt, m.Conversation.LastEventTime = e.Attempt, m.now
	if m.Phase != Starting {
		return
	}
	if m.Phase = Idle; m.Turn.isOpen {
		m.Phase = Running
	}
	if m.Timeout > 0 {
		m.emit(StartTimer{Kind: SessionTimer, Duration: m.Timeout})
	}
}

func (e AgentExited) apply(m *machine) {
	hasRun := m.Agent.Status == Alive && e.Err == nil && m.StopCause == nil
	m.Agent.Status, m.Agent.Exit, m.Agent.Err = Exited, e.Exit, e.Err
	if hasRun && m.Harness != nil && !m.Conversation.HasSentEvent {
		m.warnOfMissingHooks()
	}
	if e.Exit.Status() == 128+int(syscall.SIGINT) {
		m.interruptLanding()
	}
	hasSucceeded, canResume := hasRun && e.Exit.Status() == 0, m.Harness != nil && m.Conversation.ID != ""
	switch {
	case hasSucceeded && m.Phase == AwaitingStopHooks:
		m.confirmTurnEnd(canResume && m.Agent.IsHeadless)
	case hasSucceeded && m.Agent.IsHeadless && m.Phase == Landing && m.Job.Request == nil:
		m.Job.CanContinue = canResume // the verdict of its stop hooks came before its exit
	case hasSucceeded && m.Job.Kind == NoJob && !m.Turn.hasEnded() && m.isExitATurnEnd():
		m.endTurn(TurnEnd{CanContinue: canResume})
	default:
		m.Phase = Stopping // a landing in progress outlives the agent
	}
}

// isExitATurnEnd reports whether a successful exit finishes a turn, because no Stop event would.
func (m *machine) isExitATurnEnd() bool {
	if m.Turn.hasInterruptKey {
		return false
	} else if m.Conversation.hasHookPrompt {
		return m.Harness != nil && m.Agent.IsHeadless && !m.Harness.HeadlessSupportsContinue
	}
	// Leaving a harness's screen declares nothing, and Hop can ask the user who is there.
	hasUserQuit := m.Harness != nil && !m.Agent.IsHeadless && m.Agent.HasTerminal && !m.IsBackground
	isPromptBlocked := m.Turn.Err != nil
	return !hasUserQuit && !isPromptBlocked
}

func (m *machine) warnOfMissingHooks() {
	m.emit(Notify{Text: m.Harness.Name + "'s hooks have sent no event, so Hop may miss its prompts and cannot land its work before it exits; see whether its settings disable hooks"})
}

func (ConversationAbandoned) apply(m *machine) { m.Conversation.hasEnded = true }

func (e StopRequested) apply(m *machine) {
	if !m.IsAborted() {
		m.StopCause = &e.Cause
	}
	m.Phase = Stopping
	m.emit(StopProcessTree{SkipGracePeriod: e.SkipGracePeriod, AbortsWork: m.IsAborted()})
}

func (e SignalReceived) apply(m *machine) {
	switch {
	case m.IsBackground || m.Agent.Status != Alive:
		StopRequested{Cause: capture.NewCancellation("stopped by a signal: " + e.Signal.String())}.apply(m)
	case e.Signal != syscall.SIGHUP: // the terminal wrapper passes every signal to the agent
		InterruptKeyPressed{}.apply(m)
	}
}

func (InterruptKeyPressed) apply(m *machine) {
	m.Turn.hasInterruptKey = true
	m.interruptLanding()
}

func (e AttachmentChanged) apply(m *machine) {
	m.attachedCount += e.Delta
	m.startIdleTimer()
}

func (m *machine) startIdleTimer() {
	if m.Phase == Idle && m.IsBackground && !m.IsAdopted && m.attachedCount == 0 {
		m.emit(StartTimer{Kind: IdleTimer, Duration: idleTimeout})
	}
}

func (e TimerExpired) apply(m *machine) {
	isUnused := m.Phase == Idle && m.Job.Kind == NoJob
	switch {
	case m.StopCause != nil:
	case e.Kind == SessionTimer && isUnused && m.Turn.hasEnded():
		StopRequested{}.apply(m) // an agent that only waits has not failed
	case e.Kind == SessionTimer:
		StopRequested{Cause: capture.NewFailure(fmt.Errorf("it reached its time limit, --timeout %s", m.Timeout))}.apply(m)
	case e.Kind == IdleTimer && isUnused && m.attachedCount == 0 && e.Status != ledger.StatusWaiting: // which may be a question
		StopRequested{}.apply(m)
	case e.Kind == FirstEventTimer && !m.Conversation.HasSentEvent:
		m.warnOfMissingHooks()
	case e.Kind == PromptAckTimer:
		m.retryEnter(e.StartTimer)
	case e.Kind == VerdictTimer:
		m.applyVerdict(e.Verdict, e.Sample)
	}
}

// ChooseTermination returns what to record when a Stopped session ends. attempt
// follows a last snapshot, which failed with snapshotErr unless that is nil.
func (s State) ChooseTermination(attempt ledger.Attempt, snapshotErr error) capture.TurnResult {
	exited := capture.TurnResult{Termination: ledger.TerminationExited}
	switch {
	case s.IsAborted() && !attempt.Status.IsFinished():
		return *s.StopCause
	case attempt.Fields.CurrentTermination().Value.IsAbnormal():
		return capture.TurnResult{}
	case !attempt.Status.IsOpen():
		return exited
	case s.Agent.Err != nil:
		return capture.NewFailure(s.Agent.Err)
	case s.Agent.Exit.Status() != 0 && s.StopCause == nil:
		return capture.NewFailure(fmt.Errorf("the agent ended with %s", s.Agent.Exit))
	case snapshotErr != nil:
		return capture.NewFailure(snapshotErr)
	case s.Turn.isOpen && attempt.Fields.Activity.Value.IsInTurn():
		exited.Outcome = ledger.Interrupted
	default:
		exited.Reason = s.Turn.checkoutChanges
	}
	return exited
}
