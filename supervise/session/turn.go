package session

import (
	"time"

	"hop/capture"
	"hop/hook"
	"hop/internal/declaration"
	"hop/ledger"
)

// minIdleDuration keeps the moment between two queued turns from being taken for
// an interruption.
const minIdleDuration = 300 * time.Millisecond

// ensureTurn opens a turn for an agent that works although no prompt event announced
// it. Unless a recorded prompt explains the work, it records a gap.
func (m *machine) ensureTurn() {
	switch {
	case m.isInTurn() && m.Phase != AwaitingStopHooks:
		return
	case m.Turn.mayStartUnannounced:
		m.resumeTurn()
	case m.Phase == AwaitingStopHooks:
		m.resumeAfterStopHook()
	default:
		m.enterRunning()
		m.recordGap(ledger.FromUser)
	}
	m.Turn.mayStartUnannounced = false
}

func (m *machine) recordGap(origin ledger.Origin) {
	m.emit(RecordPrompt{Route: ViaGap, Input: capture.PromptInput{Origin: origin, Capture: ledger.ByGap, Hidden: true}})
}

// enterRunning starts a turn whose activity the ledger has already. A job in
// progress continues, but no longer decides the turn.
func (m *machine) enterRunning() {
	m.Job.isSuperseded = m.Job.Kind != NoJob
	m.Turn.isOpen, m.dialog.isOpen, m.subagents.isMainStopped = true, false, false
	m.dropDeferredEnd()
	m.setPhase(Running)
}

// resumeTurn is enterRunning for a turn whose prompt was recorded earlier.
func (m *machine) resumeTurn() {
	if m.Phase != Running && m.Phase != AwaitingSubagents {
		m.emit(SetActivity{capture.ActivityChange{Activity: ledger.ActivityRunning}})
	}
	m.enterRunning()
}

// updateWorkingPhase chooses among the phases of a working agent.
func (m *machine) updateWorkingPhase() {
	if !m.IsAgentWorking() {
		return
	}
	wasAwaitingInput := m.Phase == AwaitingInput
	change := capture.ActivityChange{Activity: ledger.ActivityRunning}
	switch {
	case m.dialog.isOpen:
		m.Phase, change = AwaitingInput, capture.ActivityChange{Activity: ledger.ActivityAwaitingInput, Reason: "it asks for your permission"}
	case m.subagents.isMainStopped:
		m.Phase = AwaitingSubagents
	default:
		m.Phase = Running
	}
	if wasAwaitingInput != m.dialog.isOpen {
		m.emit(SetActivity{change})
	}
}

func (m *machine) setDialog(isOpen bool, changeTime time.Time) {
	if m.dialog.isOpen != isOpen {
		m.dialog.isOpen, m.dialog.changeTime = isOpen, changeTime
		m.updateWorkingPhase()
	}
}

func (m *machine) clearTurnStart() { m.Turn.startTime, m.Turn.id = time.Time{}, "" }

// recordTurnEnd ends the turn with result.
func (m *machine) recordTurnEnd(result capture.TurnResult) {
	// A session that is about to end becomes idle with its final status, so that
	// `hop wait` returns that status.
	result.KeepsActivity = m.Agent.Status == Exited || m.Phase == Stopping
	if result != (capture.TurnResult{KeepsActivity: true}) {
		m.emit(RecordTurnEnd{result})
	}
	m.closeTurn()
}

// closeTurn makes the session idle.
func (m *machine) closeTurn() {
	m.Turn.isOpen, m.dialog.isOpen, m.subagents.isMainStopped = false, false, false
	m.Turn.declared = declaration.Declaration{}
	m.clearTurnStart()
	m.setPhase(Idle)
	m.startIdleTimer()
}

// interruptTurn ends a turn that did not finish. It records the files and lands nothing.
func (m *machine) interruptTurn() {
	if m.IsAgentWorking() || m.Phase == AwaitingStopHooks {
		m.emit(RecordTurnEnd{capture.TurnResult{Outcome: ledger.Interrupted, Reason: ledger.InterruptedTurnReason}})
		m.dropDeferredEnd()
	} else if m.Phase != Idle {
		return
	}
	m.subagents.running = nil
	m.closeTurn()
}

// isIdleInMidTurn reports whether sample shows that the agent stopped after its turn began.
func (m *machine) isIdleInMidTurn(sample hook.ActivitySample) bool {
	return sample.Activity == hook.Idle && !m.Turn.startTime.IsZero() && sample.Since.After(m.Turn.startTime)
}

// apply covers what no hook reports: a trust question, the answer to a dialog and,
// in some harnesses, Esc.
func (e ActivityObserved) apply(m *machine) {
	sample := e.Sample
	switch {
	case m.isIdleInMidTurn(sample) && m.now.Sub(sample.Since) > minIdleDuration:
		m.interruptTurn()
	case sample.Activity == hook.AwaitingInput:
		m.setDialog(true, sample.Since)
	case m.dialog.isOpen && sample.Activity != hook.Unknown && (sample.Since.After(m.dialog.changeTime) || !m.isInTurn()):
		m.setDialog(false, m.now)
	case e.IsScreenRead && e.ShowsDialog != m.dialog.isOnScreen:
		m.dialog.isOnScreen = e.ShowsDialog
		m.setDialog(e.ShowsDialog, m.now)
	}
}

// apply takes the key for the answer, where Hop can read neither the screen nor the
// harness's own record of its dialogs.
func (DialogKeyPressed) apply(m *machine) {
	if m.Harness != nil && !m.Harness.ReportsDialogState && !m.IsBackground {
		m.setDialog(false, m.now)
	}
}
