package session

import (
	"slices"
	"strings"
	"time"

	"hop/capture"
	"hop/internal/usererr"
	"hop/ledger"
)

// A screen that is drawing may take a typed Enter for part of the text, and an open
// completion consumes it. So an idle harness has promptAckTimeout to report a typed
// prompt, and gets up to maxEnterRetries more presses of Enter.
const (
	promptAckTimeout = 3 * time.Second
	maxEnterRetries  = 5
)

// IsAgentLoading reports whether a harness has its launch prompt but has yet to send
// an event or show a dialog, so that typed text could be lost.
func (s State) IsAgentLoading() bool {
	return s.Harness != nil && s.Phase == Running && !s.Conversation.HasSentEvent && s.Agent.HasTerminal && !s.Agent.IsHeadless
}

// validateTyping returns an error unless text can be typed into the agent safely.
func (m *machine) validateTyping() error {
	id := m.Turn.Attempt.Short()
	switch {
	case m.Phase == Stopping:
		return ErrStopping
	case m.Agent.Status != Alive:
		return usererr.New(usererr.Failed, "the agent has exited and its work is being landed").WithHint("try again after `hop wait %s`", id)
	case m.Agent.IsHeadless || !m.Agent.HasTerminal:
		return usererr.New(usererr.Unsupported, "this agent has no terminal for Hop to type into").
			WithHint("send the prompt where the agent was started, or try again after `hop wait %s`", id)
	case m.dialog.isOpen: // Enter would answer it
		return usererr.New(usererr.NeedsApproval, "the agent is showing a dialog, so nothing was typed").WithHint("answer it first: `hop attach %s` shows it", id)
	}
	return nil
}

func (e FollowUpRequested) apply(m *machine) {
	origin := ledger.FromUser
	if m.isInTurn() {
		origin = ledger.FromQueue
	}
	m.recordAndType(e.Request, e.Text, origin)
}

func (m *machine) recordAndType(request Request, text string, origin ledger.Origin) {
	if err := m.validateTyping(); err != nil {
		m.sendReply(SendReply{Request: request, Err: err})
		return
	}
	m.emit(RecordPrompt{Route: ViaTyping, Request: request, Input: capture.PromptInput{Text: text, Origin: origin, Capture: ledger.ByLaunch}})
}

func (e AgentLoaded) apply(m *machine) { m.typePrompt(e.Text, SendReply{}) }

func (m *machine) typePrompt(text string, reply SendReply) {
	effect := TypePrompt{Text: text, reply: reply, prompt: m.Turn.Prompt, retriesLeft: maxEnterRetries}
	// A harness never reports one of its own commands, which may have opened a menu.
	if strings.HasPrefix(text, "/") || strings.HasPrefix(text, "!") {
		effect.retriesLeft = 0
	}
	m.emit(effect)
}

func (e PromptTyped) apply(m *machine) {
	if e.Err == nil && m.Harness != nil && m.Conversation.HasSentEvent && m.isUnacknowledged(e.prompt) {
		m.emit(StartTimer{Kind: PromptAckTimer, Duration: promptAckTimeout, retry: TypePrompt{prompt: e.prompt, retriesLeft: e.retriesLeft}})
	}
	e.reply.Err = e.Err
	m.sendReply(e.reply)
}

// isUnacknowledged reports whether an otherwise idle harness has yet to report prompt.
func (m *machine) isUnacknowledged(prompt ledger.StateID) bool {
	return m.Phase == Running && m.Turn.Prompt == prompt && m.Turn.startTime.IsZero() &&
		slices.ContainsFunc(m.expectedPrompts, func(expected expectedPrompt) bool { return expected.recorded.State.ID == prompt })
}

func (m *machine) retryEnter(timer StartTimer) {
	switch retry := timer.retry; {
	case !m.isUnacknowledged(retry.prompt):
	case m.Job.Kind != NoJob: // the harness may be waiting for its Stop hook
		m.emit(timer)
	case retry.retriesLeft == 0:
		m.interruptTurn()
	default:
		retry.retriesLeft--
		m.emit(retry)
	}
}
