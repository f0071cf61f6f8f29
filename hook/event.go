// Package hook implements everything that differs between agent harnesses: their hook payloads and
// replies, command lines and settings files. The rest of Hop receives a harness-independent [Event]
// and returns a [Reply].
//
// A supervisor calls [Lookup], [Harness.Preflight] and [Harness.Prepare], starts the agent, and
// replies to each [Request] on its socket. The harness runs [Main], as hop-hook, at every event.
//
// This package's imports and initialization add latency to every tool call, so it has no
// package-level tables and imports neither net nor regexp.
package hook

// Kind is the type of an event.
type Kind string

// The values of Kind.
const (
	SessionStart  Kind = "session_start"
	PromptSubmit  Kind = "prompt"     // before delivery; includes subagent prompts
	ToolStart     Kind = "tool_start" // a denied or cancelled call has no ToolEnd
	ToolEnd       Kind = "tool_end"
	DialogOpened  Kind = "waiting" // a permission dialog is open
	SubagentStart Kind = "subagent_start"
	SubagentStop  Kind = "subagent_stop"
	Stop          Kind = "stop"      // the main agent ended its turn
	Interrupt     Kind = "interrupt" // Esc or an API error aborted the turn
	SessionEnd    Kind = "session_end"

	AssistantMessage Kind = "assistant_message" // only Cursor sends it; see [MessageTracker]
)

// Source is the reason that a session started.
type Source string

// The values of Source that Hop distinguishes. Harnesses also send "resume" and "compact".
const (
	Startup Source = "startup"
	Clear   Source = "clear" // the same agent continues with a new conversation id
)

// Origin is the author of a prompt.
type Origin string

// The values of Origin.
const (
	FromUser         Origin = "user"
	FromSubagent     Origin = "subagent"     // an agent wrote it for a subagent
	FromNotification Origin = "notification" // the harness reports on background work
)

// Event is one hook event from a harness. Its text is not redacted.
type Event struct {
	Harness string `json:"harness"`
	Kind    Kind   `json:"kind"`
	// Conversation is the harness's id for the main agent's session.
	Conversation string `json:"conversation"`
	// Source is set on SessionStart.
	Source Source `json:"source,omitempty"`
	// Subagent is the subagent's id, or "" for the main agent.
	Subagent string `json:"subagent,omitempty"`
	// Turn is the harness's turn id, if any. A prompt typed during a turn has that turn's id.
	Turn string `json:"turn,omitempty"`
	// Key is a deduplication key: two events of a conversation have the same Key only if they
	// report the same occurrence. It is "" if the harness provides no such identifier.
	Key        string `json:"key,omitempty"`
	Cwd        string `json:"cwd,omitempty"`
	Transcript string `json:"transcript,omitempty"`
	// Prompt is set on PromptSubmit.
	Prompt *Prompt `json:"prompt,omitempty"`
	// Tool is set on ToolStart and ToolEnd, on DialogOpened if the harness names the tool, and on a
	// PromptSubmit that was derived from a tool call.
	Tool *Tool `json:"tool,omitempty"`
	// Message is the last assistant message of the turn, on Stop, or on SessionEnd if a headless run
	// sends no Stop. Questions that the agent asked with a tool, and that are still open, follow it.
	Message string `json:"message,omitempty"`
	// IsContinuedByStopHook is set on Stop if the harness reports that a stop hook, which may be
	// Hop's, has continued this turn. Gemini CLI omits that if the continuation called a tool.
	IsContinuedByStopHook bool `json:"continued,omitzero"`
	// HasRunningSubagents is set on Stop. See [Traits.ReportsRunningSubagents].
	HasRunningSubagents bool   `json:"busy,omitzero"`
	Caller              Caller `json:"caller"`

	// payloadTimestamp identifies a Stop in Copilot CLI's transcript.
	payloadTimestamp string
}

// Prompt is text that is about to be sent to a model.
type Prompt struct {
	Text   string `json:"text"`
	Origin Origin `json:"origin"`
	// Hidden is true if the harness withholds the prompt from hooks. Text then contains any visible
	// substitute, and may be empty.
	Hidden bool `json:"hidden,omitzero"`
	// Attachments are the paths of attached files.
	Attachments []string `json:"attachments,omitempty"`
}

// Tool is one tool call.
type Tool struct {
	Name string `json:"name"`
	// ID pairs a ToolStart with its ToolEnd. Not every harness provides one.
	ID string `json:"id,omitempty"`
	// Command is a shell tool's command line.
	Command string `json:"command,omitempty"`
	// Writes are the absolute, clean paths that a file tool will write.
	Writes []string `json:"writes,omitempty"`
	// ReadOnly is true if the tool is known to modify no file.
	ReadOnly bool `json:"read_only,omitzero"`
}

// Caller identifies the hook process. Its parent is the harness, or a shell that the harness
// started for this event.
type Caller struct {
	PID       int `json:"pid"`
	ParentPID int `json:"parent_pid"`
}

// Reply is the response to an Event. The zero Reply lets the harness continue with no output.
// Fields that do not apply to the event or the harness are ignored.
type Reply struct {
	// Block, if set, is the reason for rejecting a prompt or denying a tool call.
	Block string `json:"block,omitempty"`
	// Context is shown to the model at SessionStart, PromptSubmit, ToolEnd and SubagentStart,
	// truncated to 10,000 bytes.
	Context string `json:"context,omitempty"`
	// Continue, at Stop, makes the model continue its turn with this text as the prompt. Some
	// harnesses then report it as an ordinary user prompt.
	Continue string `json:"continue,omitempty"`
	// Notice is one line for the user. See [Traits.ShowsNotice].
	Notice string `json:"notice,omitempty"`
}
