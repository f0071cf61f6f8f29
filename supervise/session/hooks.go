package session

import (
	"cmp"
	"slices"

	"hop/capture"
	"hop/hook"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// subagents tracks the main agent's subagents, by the harness's id for each.
type subagents struct {
	prompts          map[string]ledger.StateID
	running          map[string]bool
	unmatchedPrompts []ledger.StateID // that no subagent has started on
	isMainStopped    bool             // the main agent stopped while they ran
}

func (e HookReceived) apply(m *machine) {
	isMain := m.identifyConversation(e)
	reply := SendReply{Request: e.Request, IsMainAgent: isMain}
	switch {
	case e.Kind == hook.PromptSubmit && e.Prompt != nil:
		m.submitPrompt(e, isMain)
		return
	case m.Phase == Stopping:
	case e.Kind == hook.ToolStart && e.Tool != nil:
		m.startTool(e, isMain)
	case e.Kind == hook.ToolEnd && e.Tool != nil:
		m.finishTool(e, reply)
		return
	case !isMain: // an agent that the agent started ends nothing
	case e.Kind == hook.SessionStart:
		reply.NeedsBriefing, m.Conversation.hasBriefing = true, true
	case e.Kind == hook.DialogOpened:
		m.setDialog(true, m.now)
	case e.Kind == hook.SubagentStart:
		m.startSubagent(e.Subagent)
		reply.Context = m.WorkspaceNote
	case e.Kind == hook.SubagentStop:
		m.subagents.running = withoutEntry(m.subagents.running, e.Subagent)
		// A harness that does not report its subagents will not stop again by itself.
		if m.subagents.isMainStopped && len(m.subagents.running) == 0 && !m.Conversation.traits.ReportsRunningSubagents {
			m.endTurn(TurnEnd{Request: e.Request})
			return
		}
	case e.Kind == hook.Stop && e.Subagent == "":
		if isTurnComplete := m.stopMainAgent(e); isTurnComplete {
			end := TurnEnd{Request: e.Request, CanContinue: e.IsConnected}
			if e.HasOtherStopHooks {
				end.StopTime = e.ReceiveTime
			}
			m.endTurn(end)
			return
		}
	case e.Kind == hook.Interrupt:
		m.interruptTurn()
	case e.Kind == hook.SessionEnd:
		if m.Conversation.hasEnded = true; e.Message != "" { // of a headless run that sends no Stop
			m.setLastMessage(e.Message)
		}
		if m.IsAdopted && m.Phase == AwaitingStopHooks {
			m.confirmTurnEnd(false)
		}
	}
	m.sendReply(reply)
}

// identifyConversation reports whether e is the main agent's. That is the first conversation to
// send an event, and whichever replaces it in the same process.
func (m *machine) identifyConversation(e HookReceived) (isMain bool) {
	c := &m.Conversation
	isSameProcess := e.Process == c.Process
	c.IsProcessStable = c.IsProcessStable || c.HasSentEvent && isSameProcess && e.IsKnownProcessAlive
	// Copilot reports a conversation's first prompt before its start.
	isOpening := e.Conversation != c.ID && (e.Kind == hook.SessionStart || e.Kind == hook.PromptSubmit && e.Subagent == "")
	canReplace := c.hasEnded || (isSameProcess || !e.IsKnownProcessAlive) && (!m.isInTurn() || e.Source == hook.Clear)
	if !c.HasSentEvent || isOpening && canReplace {
		if e.Conversation != c.ID {
			m.emit(RecordConversation{e.Conversation})
		}
		*c = Conversation{ID: e.Conversation, Transcript: c.Transcript, Process: e.Process, HasSentEvent: true, hasHookPrompt: c.hasHookPrompt}
		if harness, ok := hook.Lookup(e.Harness); ok {
			c.traits = harness.Traits
		}
	}
	if e.Conversation != c.ID {
		return false
	}
	c.hasEnded, c.LastEventTime = false, m.now
	if e.Subagent == "" {
		c.Transcript = cmp.Or(e.Transcript, c.Transcript)
	}
	return true
}

// stopMainAgent handles a Stop, and reports whether that completes the turn.
func (m *machine) stopMainAgent(e HookReceived) (isTurnComplete bool) {
	if m.isIdleInMidTurn(e.Sample) { // Gemini CLI also sends Stop after an API error
		m.interruptTurn()
		return false
	}
	m.setLastMessage(e.Message)
	m.Conversation.isOneShot = e.IsOneShot
	m.clearTurnStart()
	m.subagents.isMainStopped = e.HasRunningSubagents || !m.Conversation.traits.ReportsRunningSubagents && len(m.subagents.running) > 0
	m.updateWorkingPhase()
	return !m.subagents.isMainStopped
}

// startSubagent pairs a subagent with its prompt. Harnesses do not say which prompt
// that is, so with several candidates its work goes under the main prompt.
func (m *machine) startSubagent(id string) {
	s := &m.subagents
	prompt := cmp.Or(s.prompts[id], m.Turn.Prompt)
	if len(s.unmatchedPrompts) == 1 {
		prompt = s.unmatchedPrompts[0]
	}
	s.prompts, s.running, s.unmatchedPrompts = withEntry(s.prompts, id, prompt), withEntry(s.running, id, true), nil
}

func formatToolKey(tool *hook.Tool) string { return tool.Name + "\x00" + tool.ID }

func newToolCall(tool *hook.Tool) *ledger.ToolCall {
	return &ledger.ToolCall{Name: redact.SanitizeLine(tool.Name, 80), ID: redact.SanitizeLine(tool.ID, 80)}
}

func (m *machine) trackTool(tool *hook.Tool) {
	m.Turn.startedTools = withEntry(m.Turn.startedTools, formatToolKey(tool), true)
	if tool.Command != "" {
		m.Turn.LastShellCall = newToolCall(tool)
	}
}

func (m *machine) startTool(e HookReceived, isMain bool) {
	m.trackTool(e.Tool)
	m.dialog.isOpen = false
	if _, hasStarted := m.subagents.prompts[e.Subagent]; isMain && e.Subagent == "" {
		m.ensureTurn()
		m.resumeTurn()
		if m.Turn.id = cmp.Or(e.Turn, m.Turn.id); m.Turn.startTime.IsZero() {
			m.Turn.startTime = m.now
		}
	} else if isMain && hasStarted { // Codex sends no SubagentStart for a follow-up task
		m.subagents.running = withEntry(m.subagents.running, e.Subagent, true)
	}
	m.updateWorkingPhase()
}

func (m *machine) finishTool(e HookReceived, reply SendReply) {
	wasAnnounced := m.Turn.startedTools[formatToolKey(e.Tool)]
	m.Turn.startedTools = withoutEntry(m.Turn.startedTools, formatToolKey(e.Tool))
	// An announced command may end after its turn has, which starts no new one.
	if reply.IsMainAgent && e.Subagent == "" && !wasAnnounced {
		m.ensureTurn()
	}
	m.setDialog(false, m.now)
	if e.Tool.ReadOnly {
		m.sendReply(reply)
		return
	}
	cause := capture.CheckpointCause{Tool: newToolCall(e.Tool), Command: e.Tool.Command, Prompt: m.subagents.prompts[cmp.Or(e.Subagent, e.Conversation)]}
	m.emit(RecordCheckpoint{Cause: cause, reply: reply})
}

func (e CheckpointRecorded) apply(m *machine) {
	if e.Err != nil && m.StopCause == nil {
		m.sendReply(e.reply, usererr.Describe(e.Err))
		return
	}
	// The agent has continued past a `hop propose` or `hop land` in mid-turn.
	if e.Err == nil && (m.Phase == Running || m.Phase == AwaitingSubagents) && e.Status != ledger.StatusWorking && !e.Status.IsLanding() {
		m.emit(SetActivity{capture.ActivityChange{Activity: ledger.ActivityRunning}})
	}
	m.sendReply(e.reply)
}

func (e ReplyLost) apply(m *machine) {
	if e.Reply.Notice != "" {
		m.pendingNotices = appendCopy(m.pendingNotices, e.Reply.Notice)
	}
	// A hook that gives up blocks its prompt, so the model never started on it.
	if e.Reply.startsTurn && e.Reply.Prompt.State.ID == m.Turn.Prompt {
		m.interruptTurn()
		m.Turn.mayStartUnannounced = true
	}
}

// appendCopy appends without writing to the array of an earlier State's slice.
func appendCopy[E any](items []E, item E) []E { return append(slices.Clip(items), item) }
