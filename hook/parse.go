package hook

import (
	"cmp"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

// payload holds the fields that Hop reads from a hook's input. Most harnesses use Claude Code's
// field names; harness-specific fields are embedded. It is decoded with encoding/json, because v2
// stops at the first type mismatch.
type payload struct {
	Event       string          `json:"hook_event_name"`
	Session     string          `json:"session_id"`
	Agent       string          `json:"agent_id"`
	AgentType   string          `json:"agent_type"`
	Cwd         string          `json:"cwd"`
	Transcript  string          `json:"transcript_path"`
	Timestamp   json.RawMessage `json:"timestamp"`
	Source      Source          `json:"source"`
	Prompt      *string         `json:"prompt"`
	ToolName    string          `json:"tool_name"`
	ToolID      string          `json:"tool_use_id"`
	ToolInput   json.RawMessage `json:"tool_input"`
	Message     string          `json:"last_assistant_message"`
	Notice      string          `json:"notification_type"`
	Attachments []struct {
		Path string `json:"file_path"`
	} `json:"attachments"`
	Background []struct {
		Type   string `json:"type"`
		Status string `json:"status"`
	} `json:"background_tasks"`
	PromptID       string `json:"prompt_id"`
	TurnID         string `json:"turn_id"`
	Response       string `json:"prompt_response"`
	MessageID      string `json:"message_id"`
	Synthetic      bool   `json:"synthetic"`
	StopHookActive bool   `json:"stop_hook_active"`
	copilotPayload
	cursorPayload
}

// toolInput holds the tool arguments that Hop reads, under every harness's names for them.
type toolInput struct {
	Command   string `json:"command"`
	FilePath  string `json:"file_path"`
	CamelPath string `json:"filePath"`
	Notebook  string `json:"notebook_path"`
	Path      string `json:"path"`
	PatchText string `json:"patchText"`
	Input     string `json:"input"`
	Prompt    string `json:"prompt"`
	Message   string `json:"message"`
	Script    string `json:"script"`
}

// These errors never quote the payload, which may contain a secret.
var (
	errMalformed = errors.New("the hook's input is not the JSON that this agent should send")
	errTooLarge  = errors.New("the hook's input is over the limit of 64 MB")
)

// parseEvent converts data to an Event, and returns the harness's name for the event. name is the
// event name from the command line, or "". An event that Hop ignores has an empty Kind.
func (h *Harness) parseEvent(name string, data []byte) (Event, string, error) {
	if len(data) > MaxPayloadBytes {
		return Event{}, name, errTooLarge
	}
	var p *payload
	err := json.Unmarshal(data, &p)
	if p == nil {
		return Event{}, name, errMalformed
	}
	switch p.Event = cmp.Or(name, p.Event); {
	case p.Event != "" && h.lookupKind(p.Event) == "":
		return Event{}, p.Event, nil
	case p.Event == "" || err != nil:
		return Event{}, p.Event, errMalformed
	}
	if h.normalizePayload != nil {
		h.normalizePayload(p)
	}
	event := Event{
		Harness: h.Name, Kind: h.lookupKind(p.Event), Conversation: p.Session, Subagent: p.Agent,
		Source: p.Source, Cwd: p.Cwd, Transcript: p.Transcript, Message: p.Message,
	}
	event.IsContinuedByStopHook = event.Kind == Stop && p.StopHookActive
	if event.Kind == PromptSubmit && p.Prompt != nil {
		event.Prompt = newPrompt(p)
	}
	if p.ToolName != "" {
		h.tools.addToolCall(p, &event)
	}
	for _, task := range p.Background {
		// Background shells are ignored, because one may be a server that never exits.
		if event.Kind == Stop && task.Status == "running" && (task.Type == "subagent" || task.Type == "workflow") {
			event.HasRunningSubagents = true
		}
	}
	h.refineEvent(p, &event)

	switch {
	case event.Kind == "":
		return Event{}, p.Event, nil
	case event.Conversation == "",
		event.Kind == PromptSubmit && event.Prompt == nil,
		(event.Kind == ToolStart || event.Kind == ToolEnd) && event.Tool == nil:
		return Event{}, p.Event, errMalformed
	}
	return event, p.Event, nil
}

func newPrompt(p *payload) *Prompt {
	prompt := &Prompt{Text: *p.Prompt, Origin: FromUser}
	if p.Agent != "" {
		prompt.Origin = FromSubagent
	}
	for _, attachment := range p.Attachments {
		if attachment.Path != "" {
			prompt.Attachments = append(prompt.Attachments, attachment.Path)
		}
	}
	return prompt
}

// buildTimestampKey identifies a prompt by its agent and its timestamp in milliseconds.
func (p *payload) buildTimestampKey() string {
	if p.Timestamp == nil {
		return ""
	}
	return p.Event + ":" + p.Agent + ":" + string(p.Timestamp)
}

// markNotification sets Origin if the text is enclosed in tag, which is all that distinguishes a
// notification from a user prompt.
func (p *Prompt) markNotification(tag string) {
	if p != nil && strings.HasPrefix(strings.TrimSpace(p.Text), "<"+tag+">") && strings.Contains(p.Text, "</"+tag+">") {
		p.Origin = FromNotification
	}
}

// addToolCall sets event.Tool. It converts the start of a delegating call to the subagent's prompt.
func (names toolNames) addToolCall(p *payload, event *Event) {
	tool := &Tool{Name: p.ToolName, ID: p.ToolID, ReadOnly: slices.Contains(names.read, p.ToolName)}
	event.Tool = tool
	if tool.ID != "" && event.Kind != DialogOpened {
		event.Key = p.Event + ":" + tool.ID
	}
	// Each tool has its own schema. An argument of an unexpected type is skipped and the others are
	// still decoded. A free-form tool's input is a single string.
	var input toolInput
	if json.Unmarshal(p.ToolInput, &input) != nil {
		_ = json.Unmarshal(p.ToolInput, &input.Input)
	}
	var paths []string
	switch {
	case slices.Contains(names.shell, tool.Name):
		tool.Command = input.Command
	case slices.Contains(names.write, tool.Name):
		paths = []string{cmp.Or(input.FilePath, input.CamelPath, input.Notebook, input.Path)}
	case slices.Contains(names.patch, tool.Name):
		paths = parsePatchPaths(cmp.Or(input.Command, input.PatchText, input.Input))
	case slices.Contains(names.delegate, tool.Name) && event.Kind == ToolStart:
		text := cmp.Or(input.Prompt, input.Message)
		event.Kind = PromptSubmit
		event.Prompt = &Prompt{Text: cmp.Or(text, input.Script), Origin: FromSubagent, Hidden: text == ""}
	}
	for _, path := range paths {
		if absolute, err := filepath.Abs(resolvePath(p.Cwd, path)); err == nil && path != "" {
			tool.Writes = append(tool.Writes, absolute)
		}
	}
}

// parsePatchPaths returns the paths that a patch in OpenAI's format modifies.
func parsePatchPaths(patch string) []string {
	var paths []string
	for line := range strings.Lines(patch) {
		for _, header := range [...]string{"*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "} {
			if path, ok := strings.CutPrefix(strings.TrimSpace(line), header); ok {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// resolvePath cleans path, and joins it to dir if it is relative.
func resolvePath(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
