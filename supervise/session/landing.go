package session

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hop/capture"
	"hop/internal/declaration"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// endTurn starts the job that decides a turn, or defers it behind the job in progress.
func (m *machine) endTurn(end TurnEnd) {
	if m.Job.Kind != NoJob {
		m.dropDeferredEnd()
		m.deferredEnd = &end
		return
	}
	m.Job, m.dialog.isOpen, m.subagents.isMainStopped = Job{Kind: EndTurnJob, TurnEnd: end}, false, false
	m.setPhase(Landing)
	if m.Turn.isOpen {
		m.startLanding()
	} else {
		m.emit(DetectChanges{}) // an end with no prompt before it counts only if files changed
	}
}

func (m *machine) dropDeferredEnd() {
	if m.deferredEnd != nil {
		m.sendReply(SendReply{Request: m.deferredEnd.Request})
		m.deferredEnd = nil
	}
}

func (e ChangesDetected) apply(m *machine) {
	if !e.HasChanges || e.Err != nil || m.IsAborted() {
		m.Job.landing.Err = e.Err
		m.finishJob(capture.TurnResult{})
		return
	}
	if m.Turn.mayStartUnannounced {
		m.emit(SetActivity{capture.ActivityChange{Activity: ledger.ActivityRunning}})
	} else {
		m.recordGap(ledger.FromUser)
	}
	m.Turn.mayStartUnannounced = false
	m.startLanding()
}

// startLanding lands the turn's work, unless a retry has another prompt to deliver.
func (m *machine) startLanding() {
	if len(m.followUps) > 0 && m.Job.CanContinue {
		input := capture.PromptInput{Text: m.followUps[0], Origin: ledger.FromUser, Capture: ledger.ByLaunch}
		m.followUps, m.Job.landing.Notices = m.followUps[1:], []string{"replaying the task's next prompt"}
		m.emit(RecordPrompt{Input: input, Route: ViaContinuation})
		return
	}
	if len(m.followUps) > 0 {
		m.emit(Notify{Text: "the agent could not be given the task's later prompts; `hop prompt` sends them"})
	}
	m.emit(StartLanding{Declared: m.readDeclaration(), IsProvisional: !m.Job.StopTime.IsZero()})
	m.followUps, m.subagents.unmatchedPrompts = nil, nil
	// Only a queued prompt can still be reported after its turn has ended.
	m.expectedPrompts = slices.DeleteFunc(slices.Clone(m.expectedPrompts), func(expected expectedPrompt) bool {
		return expected.recorded.State.Delivery.Origin != ledger.FromQueue
	})
}

// interruptLanding stops a landing in progress from moving the branch, or from starting a repair.
func (m *machine) interruptLanding() {
	if m.deferredEnd != nil { // that turn has ended too, and nothing else would record it
		m.interruptTurn()
		m.dropDeferredEnd()
	}
	if m.Phase == AwaitingStopHooks {
		m.interruptProvisionalEnd()
	}
	if m.Job.Kind == EndTurnJob {
		m.Job.IsInterrupted = true
		m.emit(CancelLanding{})
	}
}

func (e LandingFinished) apply(m *machine) {
	m.Job.landing = e
	m.Job.CanContinue = m.Job.CanContinue && e.IsConnected && m.Phase != Stopping
	switch {
	case m.Job.isSuperseded || m.IsAborted(): // the next turn's end tries again
		m.finishJob(capture.TurnResult{})
	case e.Result == Accepted && m.Agent.Status == Alive && m.Phase != Stopping:
		m.Phase = MovingWorkspace
		m.emit(CatchUpWorkspace{Target: e.Accepted, ExpectedPrompt: e.Prompt})
	case e.Result == NoChanges:
		result := capture.TurnResult{Outcome: ledger.NoChanges, Reason: e.CheckoutChanges}
		if m.Turn.checkoutChanges = e.CheckoutChanges; m.Turn.declared.Kind == declaration.Question {
			result = m.newQuestionResult()
		}
		m.finishJob(result)
	case (e.Result == Undeclared || e.Result == AlreadyProposed) && m.mustAskIfDone(e.Result):
		m.askIfDone()
	case e.Result == Undeclared || e.Result == Held || e.Result == InvalidHead:
		m.pendingContext = e.FailureDetails
		m.holdChanges(cmp.Or(e.HoldReason, ledger.UndeclaredReason))
	case m.Job.IsInterrupted && (e.Proposal == "" && e.Result != AlreadyProposed || e.Result == Verified):
		m.finishJob(capture.TurnResult{Outcome: ledger.Interrupted, Reason: ledger.InterruptedTurnReason})
	case e.Result == Repairable && !m.Job.IsInterrupted:
		m.repairOrFail(e)
	default:
		m.finishJob(capture.TurnResult{})
	}
}

// repairOrFail returns a conflict or a failed check to the agent, if it has retries
// left and can be reached.
func (m *machine) repairOrFail(e LandingFinished) {
	if m.Job.CanContinue && m.Turn.repairCount < m.MaxRepairs {
		if m.Phase = MovingWorkspace; e.Proposal == "" {
			WorkspaceMoved{RepairPrompt: e.RepairPrompt}.apply(m)
		} else {
			m.emit(RefreshWorkspace{ExpectedPrompt: e.Prompt})
		}
		return
	}
	cause, result := usererr.From(e.Err), capture.TurnResult{}
	if m.Job.CanContinue || cause.Code == usererr.CheckFailed {
		result = capture.NewFailure(cause)
		result.Code = cause.Code
	}
	if e.CheckOutput != "" {
		m.emit(Notify{Text: "the check printed:\n" + e.CheckOutput, IsProgress: true})
	}
	m.pendingContext = fmt.Sprintf("Hop could not land your previous turn: %s. %s", redact.SanitizeText(cause.Message), e.FailureDetails)
	m.finishJob(result)
}

func (e RefreshRequested) apply(m *machine) {
	err := m.validateTyping()
	if m.Phase != Stopping && (m.Phase != Idle || m.Job.Kind != NoJob || m.IsHookless()) {
		err = usererr.New(usererr.Failed, "the agent is working, so its files were not changed").
			WithHint("Hop merges them when its turn ends; `hop wait %s` waits for that", m.Turn.Attempt.Short())
	}
	if err != nil {
		m.sendReply(SendReply{Request: e.Request, Err: err})
		return
	}
	m.Phase, m.Job = MovingWorkspace, Job{Kind: RefreshJob, Request: e.Request}
	m.emit(RefreshWorkspace{})
}

func (e WorkspaceMoved) apply(m *machine) {
	landing := &m.Job.landing
	switch {
	case m.Job.Kind == RefreshJob:
		m.finishRefresh(e)
	case landing.Result == Accepted: // after an error, the next prompt catches up
		m.finishJob(capture.TurnResult{})
	case e.Err != nil || m.Phase == Stopping || m.Job.isSuperseded || m.Job.IsInterrupted:
		landing.Err, m.pendingContext = errors.Join(landing.Err, e.Err), e.RepairPrompt
		m.finishJob(capture.TurnResult{})
	default:
		m.Turn.repairCount++
		message := usererr.From(landing.Err).Message
		landing.Notices = slices.Concat([]string{fmt.Sprintf("%s; sent back to the agent (%d of %d)", message, m.Turn.repairCount, m.MaxRepairs)}, landing.Notices)
		text := cmp.Or(e.RepairPrompt, "Hop could not land your work yet: "+redact.SanitizeText(message)+". Fix that, then end with the `Summary:` line again.")
		m.emit(RecordPrompt{Route: ViaContinuation, Input: capture.PromptInput{Text: text, Origin: ledger.FromHop, Capture: ledger.ByHook, Cause: landing.Proposal}})
	}
}

func (m *machine) finishRefresh(e WorkspaceMoved) {
	request := m.Job.Request
	if !m.Job.isSuperseded {
		m.setPhase(Idle)
		m.startIdleTimer()
	}
	if e.Err != nil || e.RepairPrompt == "" {
		m.sendReply(SendReply{Request: request, Err: e.Err})
	} else {
		if m.Turn.repairCount = 0; m.validateTyping() == nil {
			m.dropDeferredEnd() // the repair's own turn will land the work
		}
		m.recordAndType(request, e.RepairPrompt, ledger.FromHop)
	}
	m.startNextJob()
}

// continueTurn ends the job by giving the agent a recorded prompt: in the reply to its
// Stop, by typing it or, if the agent has exited, by resuming it.
func (m *machine) continueTurn(e PromptRecorded) {
	job := m.Job
	m.Job = Job{}
	m.enterRunning()
	switch {
	case m.Agent.Status == Alive && job.Request != nil:
		m.Turn.startTime = m.now
	case m.Phase == Stopping:
	case m.Agent.Status == Alive:
		m.typePrompt(e.Input.Text, SendReply{})
	default:
		m.Agent.Status = Launching
		m.emit(StartAgent{Prompt: e.Input.Text})
	}
	m.sendReply(SendReply{Request: job.Request, Continue: e.Input.Text, Prompt: e.Recorded, startsTurn: true}, job.landing.Notices...)
}

// finishJob ends the turn with result, and reports how its landing went.
func (m *machine) finishJob(result capture.TurnResult) {
	notices, err := m.Job.landing.Notices, m.Job.landing.Err
	if m.IsAborted() {
		m.sendReply(SendReply{Request: m.Job.Request})
		m.dropDeferredEnd()
		m.Job = Job{}
		return
	}
	if !m.Job.isSuperseded {
		if m.Turn.Err = err; !m.Job.StopTime.IsZero() && !m.Job.IsInterrupted && m.Phase != Stopping && m.Turn.isOpen {
			m.awaitVerdict(result)
		} else {
			m.recordTurnEnd(result)
		}
	}
	// In the foreground, an agent with no screen exits now and Hop's own error follows.
	if err != nil && (m.IsBackground || m.Agent.Status == Alive && !m.Agent.IsHeadless) {
		notices = appendCopy(notices, usererr.Describe(err))
	}
	if m.Job.Request == nil && m.hasNoticeArea() && len(notices) > 0 {
		// Writing over the agent's screen is worth it only for an error.
		m.pendingNotices = slices.Concat(m.pendingNotices, notices)
		m.emit(Notify{Text: strings.Join(notices, "; "), IsProgress: err == nil})
	} else {
		m.sendReply(SendReply{Request: m.Job.Request}, notices...)
	}
	m.startNextJob()
}

// startNextJob clears the job, and ends a turn that ended during it.
func (m *machine) startNextJob() {
	deferred := m.deferredEnd
	m.Job, m.deferredEnd = Job{}, nil
	if deferred != nil {
		m.endTurn(*deferred)
	}
}
