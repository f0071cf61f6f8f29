package hook

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Harness describes one agent product. Each is defined in its own file.
type Harness struct {
	// Name identifies the harness in hop-hook's arguments and in the ledger.
	Name string
	// Programs are the names of its executable. The names after the first are ambiguous, and match
	// only a symlink to the first.
	Programs []string
	Traits

	events []eventMapping
	tools  toolNames
	// normalizePayload copies harness-specific fields into the common fields.
	normalizePayload func(*payload)
	// refineEvent adjusts the common mapping. Clearing Kind discards the event.
	refineEvent func(*payload, *Event)
	// readFinalMessage is set if the payload lacks the exact last assistant message. It receives
	// Stop, or SessionEnd if HeadlessSupportsContinue is false.
	readFinalMessage func(Event) string
	// hasOtherStopHooks searches the harness's settings. See [Harness.HasOtherStopHooks].
	hasOtherStopHooks func(*stopHookSearch) bool
	// classifyVerdict is set if the transcript records the result of the stop hooks. It returns
	// VerdictPending for any other entry.
	classifyVerdict func(transcriptEntry) StopVerdict
	// locateTranscript is set if payloads lack the transcript path.
	locateTranscript func(user InstallTarget, conversation string) string
	// readActivity reads state that no event reports from the harness's files.
	readActivity func(conversation, transcript string) ActivitySample
	// renderReply returns the output for the event called name, or nil for no output.
	renderReply func(kind Kind, name string, reply Reply) jsonObject

	// buildHandler returns the settings entry that runs the shell command at event.
	buildHandler func(event eventMapping, command string) jsonObject
	cli          cliSyntax
	injectHooks  func(*launchBuilder) error
	preflight    func(context.Context, *launchBuilder) error
	// listStatePaths returns the paths that the harness itself must be able to write.
	listStatePaths func(*launchBuilder) []string
	// listEdits returns one edit for each file that installation changes.
	listEdits func(*Harness, InstallTarget) []fileEdit
	// manualStep is what the user must do after installation. WORKSPACES_DIR stands for that path.
	manualStep string
}

// Traits are the differences between harnesses that a supervisor must handle.
type Traits struct {
	// SessionStartsAtLaunch: SessionStart fires at launch, after any dialog, rather than with the
	// first prompt.
	SessionStartsAtLaunch bool
	// HeadlessSupportsContinue: a headless run waits for the reply to Stop and applies Continue.
	// Otherwise it sends no Stop, so the wrapper lands after exit and sends a repair prompt by
	// resuming; the last message, if any, is then in SessionEnd.
	HeadlessSupportsContinue bool
	// HeadlessReportsPrompt: a headless run fires the prompt hook.
	HeadlessReportsPrompt bool
	// ReportsRunningSubagents: Event.HasRunningSubagents is reliable. Otherwise the supervisor must
	// count SubagentStart and SubagentStop.
	ReportsRunningSubagents bool
	// PromptsOnlyWhenIdle: user prompts are reported only between turns or during Stop, so a prompt
	// during a turn means that the turn was interrupted.
	PromptsOnlyWhenIdle bool
	// ContinuesWithoutPrompt: a stop hook's feedback fires no prompt hook.
	ContinuesWithoutPrompt bool
	// ReportsDialogState: [Harness.ReadActivity] reports whether a dialog is open.
	ReportsDialogState bool
	// ShowsNotice: the interactive UI displays Reply.Notice.
	ShowsNotice bool
	// MidTurnInputBypassesHook: a line typed during a turn fires no prompt hook.
	MidTurnInputBypassesHook bool
	// UnhookedCommands are the slash commands whose text reaches the model with no prompt hook.
	UnhookedCommands []string
	// DialogTexts indicate a trust or permission dialog on the screen. The harness may output their
	// spaces as cursor movements.
	DialogTexts []string
	// LoadingTexts on the screen indicate that typed input would be discarded.
	LoadingTexts []string
}

// eventMapping maps a harness's event name to a Kind.
type eventMapping struct {
	name string
	kind Kind
}

// toolNames classifies a harness's tools by the information that Hop extracts from a call.
type toolNames struct {
	shell    []string // run "command"
	write    []string // write the file at a path argument
	patch    []string // write the files that a patch names
	delegate []string // contain a subagent's prompt that fires no prompt hook
	read     []string // change no file
}

// All returns every supported harness.
func All() []*Harness {
	return []*Harness{newClaudeHarness(), newCodexHarness(), newGeminiHarness(), newCopilotHarness(), newOpencodeHarness(), newCursorHarness()}
}

// Lookup finds a harness by its name, or by the name or path of its program.
func Lookup(program string) (*Harness, bool) {
	name := filepath.Base(program)
	for _, h := range All() {
		if h.Name == name || h.Programs[0] == name || slices.Contains(h.Programs, name) && isSymlinkTo(program, h.Programs[0]) {
			return h, true
		}
	}
	return nil, false
}

// isSymlinkTo reports whether program resolves to an executable called name.
func isSymlinkTo(program, name string) bool {
	path, err := exec.LookPath(program)
	return err == nil && filepath.Base(resolvePhysicalPath(path)) == name
}

// BypassesPromptHook reports whether line, typed into the agent, will fire no prompt hook.
func (h *Harness) BypassesPromptHook(line string, isTurnRunning bool) bool {
	line = strings.TrimSpace(line)
	// A slash command has exactly one slash. A line that starts with a path is a prompt.
	if command, text, _ := strings.Cut(line, " "); strings.LastIndexByte(command, '/') == 0 {
		return text != "" && slices.Contains(h.UnhookedCommands, command)
	}
	if command, isShell := strings.CutPrefix(line, "!"); isShell {
		return command != ""
	}
	return line != "" && isTurnRunning && h.MidTurnInputBypassesHook
}

// lookupKind returns the Kind of the harness's event called name, or "" if it is unknown.
func (h *Harness) lookupKind(name string) Kind {
	for _, event := range h.events {
		if event.name == name {
			return event.kind
		}
	}
	return ""
}

// supervisorReplyTimeout is the time limit for the reply to any event other than Stop.
const supervisorReplyTimeout = 25 * time.Second

// harnessTimeout is the hook timeout that Hop configures in the harness.
func (k Kind) harnessTimeout() time.Duration {
	switch k {
	case Stop:
		return 24 * time.Hour // checks run during this hook
	case PromptSubmit:
		return 10 * time.Minute // the first prompt may wait for a workspace
	case SessionEnd, Interrupt:
		return 3 * time.Second // Codex's maximum
	default:
		return 30 * time.Second
	}
}

// hookTimeout is how long the hook waits. It is shorter than harnessTimeout, because a harness that
// times out delivers the prompt.
func (k Kind) hookTimeout() time.Duration {
	return k.harnessTimeout() - k.harnessTimeout()/6
}
