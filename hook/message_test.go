package hook

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func writeTranscript(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "transcript")
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestScanLinesBackwardCrossesChunkBoundaries(t *testing.T) {
	t.Parallel()
	for _, length := range []int{1, 32<<10 - 3, 32<<10 - 2, 32<<10 - 1, 32 << 10, 300 << 10} {
		long := strings.Repeat("b", length)
		var actual []string
		for line := range scanLinesBackward(writeTranscript(t, "a", "", long, "c")) {
			actual = append(actual, string(line))
		}
		if !slices.Equal(actual, []string{"c", long, "a"}) {
			t.Errorf("with a line of %d bytes: actual %.10q", length, actual)
		}
	}
}

func TestFinalMessageIsFromTheEndOfThisTurn(t *testing.T) {
	t.Parallel()
	const (
		copilotMessage = `{"type":"assistant.message","data":{"content":"last"}}`
		copilotStart   = `{"type":"hook.start","data":{"hookType":"agentStop","input":{"timestamp":2}}}`
		copilotEnd     = `{"type":"hook.end","data":{"hookType":"agentStop"}}`
		codexQuestion  = `{"payload":{"item":{"type":"AgentMessage","delivery":"async","content":[{"text":"Which?"}]}}}`
		cursorMessage  = `{"role":"assistant","message":{"content":[{"type":"text","text":"last\n\n[REDACTED]"}]}}`
	)
	for _, c := range []struct {
		harness, expected string
		lines             []string
	}{
		{"copilot", "last", []string{copilotMessage, `{"type":"assistant.message","agentId":"a","data":{"content":"subagent"}}`, copilotStart}},
		{"copilot", "", []string{copilotMessage, copilotStart, copilotEnd}},
		{"copilot", "", []string{copilotMessage}},
		{"copilot", "", []string{copilotMessage, strings.Replace(copilotStart, "2", "1", 1)}},
		{"copilot", "", []string{copilotMessage, `{"type":"assistant.turn_start"}`, copilotStart}},
		{"gemini", "last", []string{`{"type":"gemini","content":"earlier"}`, `{"type":"gemini","content":"last"}`, `{"$set":{}}`}},
		{"gemini", "", []string{`{"type":"gemini","content":"earlier"}`, `{"type":"user","content":[]}`}},
		{"gemini", "payload", nil},
		{"codex", "payload\n\nWhich?", []string{`{"payload":{"type":"task_started"}}`, codexQuestion}},
		{"codex", "payload", []string{codexQuestion, `{"payload":{"item":{"type":"UserMessage"}}}`}},
		{"codex", "payload", []string{codexQuestion, `{"payload":{"type":"task_started"}}`}},
		{"cursor", "last", []string{cursorMessage, `{"type":"turn_ended","status":"success"}`}},
		{"cursor", "", []string{cursorMessage, `{"role":"user","message":{"content":[{"type":"text","text":"next"}]}}`}},
		{"cursor", "", []string{`{"role":"assistant","message":{"content":[{"type":"text","text":"earlier"},{"type":"tool_use"}]}}`}},
	} {
		h, _ := Lookup(c.harness)
		event := Event{Transcript: writeTranscript(t, c.lines...), Message: "payload", payloadTimestamp: "2"}
		synctest.Test(t, func(t *testing.T) {
			if actual := h.readFinalMessage(event); actual != c.expected {
				t.Errorf("%s with %s: actual %q, expected %q", c.harness, c.lines, actual, c.expected)
			}
		})
	}
}

func TestGeminiTurnIsAbortedOnlyIfUnansweredAfterALoopWarning(t *testing.T) {
	t.Parallel()
	const (
		prompt     = `{"type":"user","content":[{"text":"a job"}]}`
		warning    = `{"type":"user","content":[{"text":"System: Potential loop detected. Details"}]}`
		toolResult = `{"type":"user","content":[{"functionResponse":{}}]}`
		response   = `{"type":"gemini","content":""}`
	)
	for _, c := range []struct {
		expected bool
		lines    []string
	}{
		{true, []string{prompt, warning, `{"$set":{}}`}},
		{true, []string{prompt, warning, response, toolResult}},
		{false, []string{prompt, warning, response}},
		{false, []string{warning, prompt, response, toolResult}},
		{false, nil},
	} {
		if actual := isGeminiTurnAborted(writeTranscript(t, c.lines...)); actual != c.expected {
			t.Errorf("%s: actual %v, expected %v", c.lines, actual, c.expected)
		}
	}
}

func TestCopilotFinalMessageWaitsForTheTranscript(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		path := writeTranscript(t)
		time.AfterFunc(2*time.Second, func() {
			_ = os.Rename(writeTranscript(t, `{"type":"assistant.message","data":{"content":"last"}}`,
				`{"type":"hook.start","data":{"hookType":"agentStop"}}`), path)
		})
		if actual := readCopilotFinalMessage(Event{Transcript: path}); actual != "last" {
			t.Errorf("actual %q", actual)
		}
	})
}

func TestMessageTrackerGivesAStopItsOwnMessage(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var tracker MessageTracker
		trackEvent := func(conversation string, kind Kind, message string) string {
			event := Event{Harness: cursorName, Conversation: conversation, Kind: kind, Message: message}
			tracker.TrackEvent(&event)
			return event.Message
		}
		assertStopMessage := func(expected string) {
			t.Helper()
			if actual := trackEvent("main", Stop, ""); actual != expected {
				t.Errorf("actual %q, expected %q", actual, expected)
			}
		}
		trackEvent("main", AssistantMessage, "earlier")
		trackEvent("main", AssistantMessage, "last")
		trackEvent("other", AssistantMessage, "another conversation")
		assertStopMessage("last")
		assertStopMessage("")
		for _, kind := range []Kind{ToolStart, PromptSubmit, Interrupt} {
			trackEvent("main", AssistantMessage, "earlier")
			trackEvent("main", kind, "")
			assertStopMessage("")
		}
		time.AfterFunc(lateMessageTimeout/2, func() { trackEvent("main", AssistantMessage, "late") })
		assertStopMessage("late")
	})
}

func TestReadStopVerdictUsesTheFirstResultAfterTheStop(t *testing.T) {
	t.Parallel()
	const (
		before, after  = `{"timestamp":"2001-09-09T01:46:39Z",`, `{"timestamp":"2001-09-09T01:46:40Z",`
		claudeSummary  = `"type":"system","subtype":"stop_hook_summary"`
		codexComplete  = `"payload":{"type":"task_complete"}}`
		copilotHookEnd = `"type":"hook.end","data":{"hookType":"agentStop"}}`
	)
	longEntry := after + `"content":"` + strings.Repeat("x", 1<<20) + `"}`
	for _, c := range []struct {
		harness  string
		expected StopVerdict
		lines    []string
	}{
		{"claude", VerdictPending, []string{before + claudeSummary + `}`, after + claudeSummary}},
		{"claude", VerdictEnded, []string{after + claudeSummary + `}`, before + `"type":"assistant"}`, `{"type":"mode"}`}},
		{"claude", VerdictEnded, []string{after + claudeSummary + `,"hookErrors":["crashed"],"failedHookErrorIndexes":[0]}`}},
		{"claude", VerdictEnded, []string{after + claudeSummary + `,"hookErrors":["more"],"preventedContinuation":true}`}},
		{"claude", VerdictContinued, []string{after + claudeSummary + `,"hookAdditionalContext":["more"]}`}},
		{"claude", VerdictContinued, []string{after + claudeSummary + `,"hookErrors":["more"]}`, longEntry, after + claudeSummary + `}`}},
		{"codex", VerdictPending, []string{before + codexComplete, after + `"payload":{"type":"turn_aborted"}}`}},
		{"codex", VerdictEnded, []string{after + codexComplete, after + `"payload":{"type":"task_started"}}`}},
		{"codex", VerdictContinued, []string{after + `"payload":{"item":{"type":"HookPrompt"}}}`, after + codexComplete}},
		{"copilot", VerdictPending, []string{before + copilotHookEnd, after + `"agentId":"a",` + copilotHookEnd}},
		{"copilot", VerdictEnded, []string{after + copilotHookEnd}},
		{"copilot", VerdictContinued, []string{after + `"type":"hook.end","data":{"hookType":"agentStop","output":{"decision":"block"}}}`}},
		{"gemini", VerdictUnknown, nil},
		{"opencode", VerdictUnknown, nil},
		{"cursor", VerdictUnknown, nil},
	} {
		h, _ := Lookup(c.harness)
		stopTime := time.Unix(1e9, 500_000) // within the millisecond of the later entries
		if actual := h.ReadStopVerdict("id", writeTranscript(t, c.lines...), stopTime); actual != c.expected {
			t.Errorf("%s with %.200s: actual %d, expected %d", c.harness, c.lines, actual, c.expected)
		}
		if actual := h.ReadStopVerdict("id", filepath.Join(t.TempDir(), "missing"), stopTime); actual != VerdictUnknown {
			t.Errorf("%s with no transcript: actual %d", c.harness, actual)
		}
	}
}
