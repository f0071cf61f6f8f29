package session

import (
	"time"

	"hop/capture"
	"hop/hook"
	"hop/internal/declaration"
	"hop/ledger"
)

// A harness runs the project's and the user's stop hooks beside Hop's, and one of them may
// continue the turn. So Hop's own hook only checks the work, while it can still ask for a
// repair. The branch moves once the harness shows that the turn has really ended.
const (
	verdictPollInterval = 50 * time.Millisecond
	// unknownVerdictDelay is how long a harness that shows no verdict must stay silent.
	unknownVerdictDelay = 5 * time.Second
	// pendingVerdictTimeout is the longest default timeout of any harness's stop hooks.
	pendingVerdictTimeout = 10 * time.Minute
)

// provisionalEnd is a turn's end that another stop hook may yet overrule.
type provisionalEnd struct {
	stopTime  time.Time
	replyTime time.Time
	proposal  ledger.StateID     // that has passed its checks, or ""
	result    capture.TurnResult // to record if there is no such proposal
}

func (m *machine) awaitVerdict(result capture.TurnResult) {
	m.Phase, m.provisional = AwaitingStopHooks, provisionalEnd{stopTime: m.Job.StopTime, replyTime: m.now, result: result}
	if m.Job.landing.Result == Verified {
		m.provisional.proposal = m.Job.landing.Proposal
	}
	m.emit(StartTimer{Kind: VerdictTimer, Duration: verdictPollInterval})
}

// ProvisionalStopTime returns the time of the Stop whose verdict the session awaits, if any.
func (s State) ProvisionalStopTime() (stopTime time.Time, isAwaiting bool) {
	return s.provisional.stopTime, s.Phase == AwaitingStopHooks
}

func (m *machine) applyVerdict(verdict hook.StopVerdict, sample hook.ActivitySample) {
	switch silence := m.now.Sub(m.provisional.replyTime); {
	case m.Phase != AwaitingStopHooks:
	case verdict == hook.VerdictContinued && m.Conversation.traits.ContinuesWithoutPrompt:
		m.resumeAfterStopHook()
	case verdict == hook.VerdictPending && sample.Activity == hook.Idle && min(silence, m.now.Sub(sample.Since)) > unknownVerdictDelay:
		m.interruptProvisionalEnd() // Esc has killed the other hooks
	case verdict == hook.VerdictEnded, verdict == hook.VerdictUnknown && silence > unknownVerdictDelay, silence > pendingVerdictTimeout:
		// Typing a repair into the user's own terminal would submit whatever they have drafted.
		m.confirmTurnEnd(m.IsBackground && m.attachedCount == 0 && m.validateTyping() == nil)
	default:
		m.emit(StartTimer{Kind: VerdictTimer, Duration: verdictPollInterval})
	}
}

// interruptProvisionalEnd ends the turn without its verdict, and so without a landing.
func (m *machine) interruptProvisionalEnd() {
	if m.provisional.proposal == "" {
		m.recordTurnEnd(m.provisional.result)
		return
	}
	m.interruptTurn()
	m.emit(Notify{Text: "the landing was interrupted; `hop land " + m.Turn.Attempt.Short() + "` lands the work"})
}

// resumeAfterStopHook continues a turn with another hook's feedback, which Hop does not see.
func (m *machine) resumeAfterStopHook() {
	m.enterRunning()
	m.recordGap(ledger.FromNotification)
}

// confirmTurnEnd ends a turn that no other stop hook has continued. It proposes the workspace
// again, because such a hook may have formatted its files.
func (m *machine) confirmTurnEnd(canContinue bool) {
	if m.provisional.proposal != "" {
		m.Turn.declared = declaration.Declaration{Kind: declaration.Done} // with that proposal's message
		m.endTurn(TurnEnd{CanContinue: canContinue})
	} else {
		m.recordTurnEnd(m.provisional.result)
	}
}

// confirmTurnEndBeforePrompt is confirmTurnEnd for when the next turn is about to change the
// files, so it lands the proposal that was checked.
func (m *machine) confirmTurnEndBeforePrompt() {
	if m.provisional.proposal == "" {
		m.recordTurnEnd(m.provisional.result)
		return
	}
	m.Phase, m.Job = Landing, Job{Kind: EndTurnJob}
	m.emit(StartLanding{Proposal: m.provisional.proposal})
}
