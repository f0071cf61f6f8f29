package session

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"hop/capture"
	"hop/hook"
	"hop/internal/declaration"
	"hop/internal/usererr"
	"hop/ledger"
)

// ErrStopping answers a request that arrives when the session is about to end.
var ErrStopping = errors.New("the session is stopping")

// firstEventTimeout is how long after a typed line a harness may still be loading.
const firstEventTimeout = 20 * time.Second

// submitPrompt handles a prompt that a hook reports.
func (m *machine) submitPrompt(e HookReceived, isMain bool) {
	if m.Phase == Stopping {
		m.sendReply(SendReply{Request: e.Request, Err: fmt.Errorf("record the prompt: %w", ErrStopping)})
		return
	}
	record := RecordPrompt{Route: ViaHook, Request: e.Request, id: e.Turn, Input: capture.PromptInput{
		Text: e.Prompt.Text, Origin: ledger.FromUser, Capture: ledger.ByHook, Hidden: e.Prompt.Hidden, Attachments: e.Prompt.Attachments,
	}}
	if !isMain || e.Subagent != "" || e.Prompt.Origin == hook.FromSubagent {
		m.submitSubagentPrompt(e, record, isMain)
		return
	}
	if recorded, isExpected := m.takeExpectedPrompt(e.Prompt.Text); isExpected {
		m.resumeTurn()
		m.releasePrompt(record, recorded)
		return
	}
	isNewTurn := m.Conversation.traits.PromptsOnlyWhenIdle || m.Turn.id != "" && e.Turn != "" && e.Turn != m.Turn.id
	if e.Prompt.Origin == hook.FromUser && isNewTurn && !m.Turn.startTime.IsZero() {
		m.interruptTurn() // the previous turn had no last event
	}
	mayBeFeedback := !m.Conversation.traits.ContinuesWithoutPrompt
	switch isAwaitingVerdict := m.Phase == AwaitingStopHooks; {
	case e.Prompt.Origin == hook.FromNotification, isAwaitingVerdict && mayBeFeedback && e.Verdict == hook.VerdictContinued:
		record.Input.Origin = ledger.FromNotification
	case isAwaitingVerdict && (e.Verdict == hook.VerdictEnded || e.Verdict == hook.VerdictUnknown && !mayBeFeedback):
		m.confirmTurnEndBeforePrompt()
	case m.isInTurn() && m.Conversation.hasHookPrompt:
		record.Input.Origin = ledger.FromQueue
	}
	m.emit(record)
}

func (m *machine) submitSubagentPrompt(e HookReceived, record RecordPrompt, isMain bool) {
	if isMain && e.Subagent == "" {
		m.ensureTurn()
	}
	// Copilot puts the context from the subagent's start before its prompt.
	record.Input.Origin, record.Input.Text = ledger.FromAgent, strings.TrimPrefix(record.Input.Text, m.WorkspaceNote+"\n\n")
	record.Route, record.id = ViaSubagentHook, cmp.Or(e.Subagent, e.Conversation)
	if e.Tool != nil {
		m.trackTool(e.Tool)
		record.Route, record.Input.Cause = ViaToolCall, m.subagents.prompts[e.Subagent]
	} else if recorded, isExpected := m.takeExpectedPrompt(record.Input.Text); isExpected {
		PromptRecorded{RecordPrompt: record, Recorded: recorded}.apply(m) // its tool call reported it first
		return
	}
	m.emit(record)
}

// releasePrompt lets the harness deliver a recorded prompt of the main agent.
func (m *machine) releasePrompt(record RecordPrompt, recorded capture.RecordedPrompt) {
	reply := SendReply{
		Request: record.Request, Prompt: recorded, Context: m.pendingContext,
		NeedsBriefing: !m.Conversation.hasBriefing, startsTurn: m.Turn.startTime.IsZero(),
	}
	notices := m.pendingNotices
	if recorded.TargetNotice != "" {
		notices = appendCopy(notices, recorded.TargetNotice)
	}
	if cause := recorded.State.SnapshotError; !cause.IsZero() {
		notices = appendCopy(notices, fmt.Sprintf("%s is recorded, but without the files as they are now: %s", recorded.State.ID.Short(), cause))
	}
	m.pendingContext, m.pendingNotices = "", nil
	m.Conversation.hasBriefing, m.Conversation.hasHookPrompt, m.Turn.startTime, m.Turn.id = true, true, m.now, record.id
	m.sendReply(reply, notices...)
}

// MustRecordLine reports whether a line that the user typed is a prompt that no hook
// will report.
func (s State) MustRecordLine(text string) bool {
	bypassesHooks := s.IsHookless() || s.isAwaitingFirstEvent() || s.Harness != nil && s.Harness.BypassesPromptHook(text, s.isInTurn())
	return bypassesHooks && !s.dialog.isOpen && strings.TrimSpace(text) != ""
}

// isAwaitingFirstEvent reports whether a harness that sends an event at launch has not.
func (s State) isAwaitingFirstEvent() bool {
	return s.Harness != nil && s.Harness.SessionStartsAtLaunch && !s.Conversation.HasSentEvent
}

func (e LineTyped) apply(m *machine) {
	if !m.MustRecordLine(e.Text) {
		m.sendReply(SendReply{Request: e.Request})
		return
	}
	input := capture.PromptInput{Text: e.Text, Origin: ledger.FromUser, Capture: ledger.ByTerminal}
	if m.isInTurn() && m.Harness != nil {
		input.Origin = ledger.FromQueue
	}
	m.emit(RecordPrompt{Input: input, Route: ViaTerminal, Request: e.Request})
}

func (e PromptRecorded) apply(m *machine) {
	reply := SendReply{Request: e.Request}
	switch {
	case e.Err != nil:
		m.rejectPrompt(e)
	case e.Route == ViaToolCall:
		m.subagents.unmatchedPrompts = appendCopy(m.subagents.unmatchedPrompts, e.Recorded.State.ID)
		m.expectPrompt(e)
		m.sendReply(reply)
	case e.Route == ViaSubagentHook:
		m.subagents.prompts = withEntry(m.subagents.prompts, e.id, e.Recorded.State.ID)
		m.sendReply(reply)
	default:
		m.setMainPrompt(e)
		m.deliverPrompt(e)
	}
}

func (m *machine) rejectPrompt(e PromptRecorded) {
	switch e.Route {
	case ViaContinuation:
		m.Job.landing = LandingFinished{Err: e.Err}
		m.finishJob(capture.TurnResult{})
	case ViaGap:
		m.emit(Notify{Text: usererr.Describe(e.Err)})
	case ViaHook, ViaToolCall, ViaSubagentHook:
		m.Turn.Err = e.Err
		fallthrough
	default:
		m.sendReply(SendReply{Request: e.Request, Err: e.Err})
	}
}

func (m *machine) setMainPrompt(e PromptRecorded) {
	turn, origin := &m.Turn, e.Input.Origin
	turn.Attempt, turn.Prompt, turn.isOpen, turn.Err, turn.checkoutChanges = e.Recorded.Attempt.ID, e.Recorded.State.ID, true, nil, ""
	turn.mayStartUnannounced = origin == ledger.FromQueue || e.Route == ViaTerminal || turn.mayStartUnannounced && origin == ledger.FromHop
	if turn.hasInterruptKey = false; origin.IsUser() {
		turn.summary, turn.repairCount, turn.isAskedIfDone = "", 0, false
	}
	turn.IsContinuedByHop = e.Route == ViaContinuation || turn.IsContinuedByHop && origin != ledger.FromUser
	if e.Route != ViaGap { // which is recorded after the event that revealed it
		turn.LastShellCall, turn.declared = nil, declaration.Declaration{}
	}
	if e.Route != ViaGap && e.Route != ViaHook {
		m.expectPrompt(e)
	}
}

// deliverPrompt sends a recorded prompt of the main agent along its route.
func (m *machine) deliverPrompt(e PromptRecorded) {
	switch e.Route {
	case ViaHook:
		m.enterRunning()
		m.releasePrompt(e.RecordPrompt, e.Recorded)
	case ViaTerminal:
		if m.isInTurn() || m.Harness == nil || m.isAwaitingFirstEvent() {
			m.enterRunning()
		} else { // such a line need not start a turn
			m.emit(SetActivity{capture.ActivityChange{Activity: ledger.ActivityIdle}})
		}
		if m.isAwaitingFirstEvent() {
			m.emit(StartTimer{Kind: FirstEventTimer, Duration: firstEventTimeout})
		}
		m.sendReply(SendReply{Request: e.Request})
	case ViaTyping:
		m.enterRunning()
		m.typePrompt(e.Input.Text, SendReply{Request: e.Request, Prompt: e.Recorded})
	case ViaContinuation:
		m.continueTurn(e)
	}
}

// expectedPrompt is a prompt that is recorded before its hook event.
type expectedPrompt struct {
	fingerprint string
	recorded    capture.RecordedPrompt
}

func (m *machine) expectPrompt(e PromptRecorded) {
	m.expectedPrompts = appendCopy(m.expectedPrompts, expectedPrompt{computeFingerprint(e.Input.Text), e.Recorded})
}

// takeExpectedPrompt finds the expected prompt with this text. Each matches one
// event, so the same text sent again is a new prompt.
func (m *machine) takeExpectedPrompt(text string) (capture.RecordedPrompt, bool) {
	if len(m.expectedPrompts) == 0 {
		return capture.RecordedPrompt{}, false
	}
	fingerprint := computeFingerprint(text)
	i := slices.IndexFunc(m.expectedPrompts, func(expected expectedPrompt) bool { return expected.fingerprint == fingerprint })
	if i < 0 {
		return capture.RecordedPrompt{}, false
	}
	recorded := m.expectedPrompts[i].recorded
	m.expectedPrompts = slices.Concat(m.expectedPrompts[:i], m.expectedPrompts[i+1:])
	return recorded, true
}

// fingerprintLength is how much of a prompt identifies it, since a harness may
// truncate a long one.
const fingerprintLength = 512

var pasteWrapper = regexp.MustCompile(`</?pasted_content id="[^"]*">`)

// computeFingerprint returns the start of text without what a terminal or a harness
// may change: white space, quotes, control characters and the wrapper of a paste.
func computeFingerprint(text string) string {
	text = pasteWrapper.ReplaceAllString(text[:min(len(text), 8*fingerprintLength)], "")
	text = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.IsControl(r) || r == '"' || r == '\\' || r >= '␀' && r <= '␡' {
			return -1
		}
		return r
	}, text)
	return text[:min(len(text), fingerprintLength)]
}
