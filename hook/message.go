package hook

import (
	"bytes"
	"encoding/json"
	"strings"
	"sync"
	"time"
)

// readCodexFinalMessage appends the turn's unanswered questions to the last message. Codex's
// request_user_input_async tool does not wait for an answer, so a turn can end with one open.
func readCodexFinalMessage(stop Event) string {
	var questions string
	for entry := range scanEntriesBackward(stop.Transcript, `"async"`, `"UserMessage"`, `"task_started"`) {
		item := entry.Payload.Item
		if entry.Payload.Type == "task_started" || item.Type == "UserMessage" {
			break
		}
		if item.Type == "AgentMessage" && item.Delivery == "async" && len(item.Content) > 0 && item.Content[0].Text != stop.Message {
			questions = "\n\n" + item.Content[0].Text + questions
		}
	}
	return stop.Message + questions
}

// readGeminiFinalMessage reads the transcript, which Gemini CLI writes before it runs the hook. The
// payload joins every message since the user's prompt, so it is only the fallback.
func readGeminiFinalMessage(stop Event) string {
	for entry := range scanEntriesBackward(stop.Transcript) {
		switch entry.Type {
		case "gemini":
			text, _ := entry.Content.(string)
			return text
		case "user": // a prompt or a tool result that got an empty response
			return ""
		}
	}
	return stop.Message
}

// readCopilotFinalMessage reads the turn's last message from the transcript. Copilot CLI writes that
// file in batches, so this polls for up to 5 s for the entry of this agentStop hook.
func readCopilotFinalMessage(stop Event) string {
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if message, isCurrent := findLastCopilotMessage(stop); isCurrent || time.Now().After(deadline) {
			return message
		}
	}
}

// findLastCopilotMessage reports in isCurrent whether the transcript has reached stop.
func findLastCopilotMessage(stop Event) (message string, isCurrent bool) {
	for entry := range scanEntriesBackward(stop.Transcript) {
		switch {
		case entry.AgentID != "":
		case !isCurrent && entry.Data.HookType == "agentStop":
			if isCurrent = entry.Type == "hook.start" && string(entry.Data.Input.Timestamp) == stop.payloadTimestamp; !isCurrent {
				return "", false
			}
		case entry.Type == "assistant.message" && isCurrent:
			return entry.Data.Content, true
		case entry.Type == "assistant.turn_start", entry.Type == "user.message" && isCurrent:
			return "", isCurrent
		}
	}
	return "", isCurrent
}

// readCursorFinalMessage reads the last message of a headless run, which fires neither stop nor
// afterAgentResponse.
func readCursorFinalMessage(sessionEnd Event) string {
	for line := range scanLinesBackward(sessionEnd.Transcript) {
		var entry struct {
			Role    string
			Message struct{ Content []contentBlock }
		}
		if !bytes.Contains(line, []byte(`"role"`)) || json.Unmarshal(line, &entry) != nil || entry.Role == "" {
			continue
		}
		var texts []string
		for _, block := range entry.Message.Content {
			if entry.Role != "assistant" || block.Type == "tool_use" {
				return ""
			}
			// Cursor replaces the model's reasoning with this marker.
			texts = append(texts, strings.TrimSuffix(strings.TrimSpace(block.Text), "[REDACTED]"))
		}
		return strings.TrimSpace(strings.Join(texts, "\n"))
	}
	return ""
}

// lateMessageTimeout is how long a Stop waits for its AssistantMessage. Cursor does not document
// the order of the two hooks.
const lateMessageTimeout = time.Second

// MessageTracker sets Message on the Stop of a harness that sends its messages as separate events.
// hop-hook cannot do that, because it must not store unredacted text. The zero value is ready to
// use, and is safe for concurrent use.
type MessageTracker struct {
	mu sync.Mutex
	// mailboxes holds, for each conversation, the message that no prompt, tool or Stop has followed.
	mailboxes map[string]chan string
}

// TrackEvent must be called with every event as it arrives. For a Stop it sets event.Message, and
// may block for up to one second.
func (t *MessageTracker) TrackEvent(event *Event) {
	if event.Harness != cursorName || event.Subagent != "" {
		return
	}
	mailbox := t.updateMailbox(event)
	if event.Kind == Stop && event.Message == "" {
		select {
		case event.Message = <-mailbox:
		case <-time.After(lateMessageTimeout):
		}
	}
}

func (t *MessageTracker) updateMailbox(event *Event) <-chan string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.mailboxes == nil {
		t.mailboxes = map[string]chan string{}
	}
	mailbox := t.mailboxes[event.Conversation]
	if mailbox == nil {
		mailbox = make(chan string, 1)
		t.mailboxes[event.Conversation] = mailbox
	}
	if kind := event.Kind; kind == AssistantMessage || kind == PromptSubmit || kind == ToolStart || kind == Interrupt {
		select {
		case <-mailbox:
		default:
		}
	}
	if event.Kind == AssistantMessage {
		mailbox <- event.Message
	}
	return mailbox
}
