package hook

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var update = flag.Bool("update", false, "rewrite testdata/events.txt")

type payloadSample struct {
	path, event string
	harness     *Harness
	data        []byte
}

func loadSamples(t testing.TB) []payloadSample {
	paths, _ := filepath.Glob("testdata/*/*.json")
	var all []payloadSample
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		s := payloadSample{path: path, data: data}
		s.harness, _ = Lookup(filepath.Dir(path))
		if name, _, _ := strings.Cut(filepath.Base(path), "."); name == "claude-compat" {
			s.harness = newClaudeHarness()
		} else if s.harness.Name == "copilot" {
			s.event = name
		}
		all = append(all, s)
	}
	return all
}

func TestPayloadsMapToEvents(t *testing.T) {
	t.Parallel()
	var actual strings.Builder
	for _, s := range loadSamples(t) {
		event, _, err := s.harness.parseEvent(s.event, s.data)
		if err != nil {
			t.Errorf("%s: %v", s.path, err)
		}
		fmt.Fprintf(&actual, "%s %s\n", strings.TrimPrefix(s.path, "testdata/"), summarizeEvent(event))
	}
	if *update {
		if err := os.WriteFile("testdata/events.txt", []byte(actual.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expected, _ := os.ReadFile("testdata/events.txt")
	for line := range strings.Lines(actual.String()) {
		if !slices.Contains(slices.Collect(strings.Lines(string(expected))), line) {
			t.Errorf("unexpected mapping: %s", line)
		}
	}
	if actual.Len() != len(expected) {
		t.Error("the samples and testdata/events.txt differ")
	}
}

func summarizeEvent(e Event) string {
	if e.Kind == "" {
		return "ignored"
	}
	words := []string{fmt.Sprintf("%s %.8s", e.Kind, e.Conversation)}
	for _, field := range [][2]string{{"source", string(e.Source)}, {"subagent", e.Subagent}, {"key", e.Key}, {"message", e.Message}} {
		if field[1] != "" {
			words = append(words, fmt.Sprintf("%s=%.40q", field[0], field[1]))
		}
	}
	if e.HasRunningSubagents {
		words = append(words, "busy")
	}
	if e.IsContinuedByStopHook {
		words = append(words, "continued")
	}
	if p := e.Prompt; p != nil {
		words = append(words, fmt.Sprintf("%s=%.30q hidden=%v attachments=%d", p.Origin, p.Text, p.Hidden, len(p.Attachments)))
	}
	if e.Tool != nil {
		words = append(words, encodeJSON(e.Tool))
	}
	return strings.Join(words, " ")
}

func TestToolCalls(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		harness     *Harness
		tool, input string
		expected    string
	}{
		{newCodexHarness(), "apply_patch", `{"command":"*** Update File: a b\r\n*** Move to: ../c\n+*** Add File: no\n*** Delete File: /d\n"}`, `"writes":["/w/a b","/c","/d"]`},
		{newCodexHarness(), "apply_patch", `"*** Add File: a\n"`, `"writes":["/w/a"]`},
		{newCodexHarness(), "collaborationspawn_agent", `{"message":"gAAAAABscrambled=="}`, `subagent="" hidden=true`},
		{newClaudeHarness(), "NotebookEdit", `{"notebook_path":"x/../n.ipynb"}`, `"writes":["/w/n.ipynb"]`},
		{newClaudeHarness(), "Write", `{"command":[1],"file_path":"a"}`, `"writes":["/w/a"]`},
		{newClaudeHarness(), "Read", `{"file_path":"a"}`, `{"name":"Read","read_only":true}`},
		{newClaudeHarness(), "mcp__x", `{"prompt":{},"command":"rm"}`, `tool_start s {"name":"mcp__x"}`},
	} {
		event, _, err := c.harness.parseEvent("PreToolUse", fmt.Appendf(nil, `{"session_id":"s","cwd":"/w","tool_name":%q,"tool_input":%s}`, c.tool, c.input))
		if actual := summarizeEvent(event); err != nil || !strings.Contains(actual, c.expected) {
			t.Errorf("%s %s gave %s, %v; expected %s", c.tool, c.input, actual, err, c.expected)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, s := range loadSamples(f) {
		f.Add(s.event, s.data)
	}
	f.Fuzz(func(t *testing.T, name string, data []byte) {
		for _, h := range All() {
			event, name, err := h.parseEvent(name, data)
			if err != nil || event.Kind == "" {
				continue
			}
			if event.Conversation == "" || (event.Kind == PromptSubmit) != (event.Prompt != nil) {
				t.Errorf("%s gave an incomplete event: %+v", h.Name, event)
			}
			if event.Tool != nil && slices.ContainsFunc(event.Tool.Writes, func(path string) bool { return !filepath.IsAbs(path) }) {
				t.Errorf("%s gave a relative path: %q", h.Name, event.Tool.Writes)
			}
			if event.Kind == PromptSubmit && !strings.Contains(h.encodeReply(name, Reply{Block: "blocked"}), "blocked") {
				t.Errorf("%s cannot block the prompt of %s", h.Name, name)
			}
		}
	})
}

func TestContextIsTruncatedAtARuneBoundary(t *testing.T) {
	t.Parallel()
	for limit := 100; limit < 104; limit++ {
		if actual := truncateContext(strings.Repeat("語", 100), limit); len(actual) > limit || !utf8.ValidString(actual) || !strings.Contains(actual, "truncated") {
			t.Errorf("limit %d gave %q", limit, actual)
		}
	}
}

func TestHookTimesOutBeforeTheHarness(t *testing.T) {
	t.Parallel()
	for _, h := range All() {
		for _, event := range h.events {
			if timeout := event.kind.hookTimeout(); timeout <= 0 || timeout >= event.kind.harnessTimeout() {
				t.Errorf("%s waits %v at %s", h.Name, timeout, event.name)
			}
		}
	}
}
