package hook_test

import (
	"path/filepath"
	"testing"
	"time"

	"hop/hook"
)

func TestReadActivityParsesHarnessFiles(t *testing.T) {
	t.Parallel()
	const at = `"timestamp":"2001-09-09T01:46:40Z"`
	for _, c := range []struct {
		name, file, content string
		expected            hook.Activity
	}{
		{"claude", "sessions/2.json", `{"sessionId":"id","status":"waiting","statusUpdatedAt":1000000000000}`, hook.AwaitingInput},
		{"claude", "sessions/2.json", `{"sessionId":"id","status":"idle","statusUpdatedAt":1000000000000}`, hook.Idle},
		{"claude", "sessions/2.json", `{"sessionId":"id","status":"new-word","statusUpdatedAt":1000000000000}`, hook.Unknown},
		{"gemini", "projects/p/t", `{"type":"info","content":"Request cancelled.",` + at + "}\n" + `{"$set":{}}` + "\n{half", hook.Idle},
		{"gemini", "projects/p/t", `{"type":"user","content":[{"text":"Request cancelled."}],` + at + "}", hook.Unknown},
		{"copilot", "projects/p/t", `{"type":"abort"}` + "\n" + `{"type":"assistant.turn_start",` + at + "}", hook.Busy},
		{"copilot", "projects/p/t", `{"type":"session.error","agentId":"helper",` + at + "}", hook.Unknown},
		{"codex", "projects/p/t", `{"payload":{"type":"task_complete","error":null},` + at + "}", hook.Unknown},
		{"codex", "projects/p/t", `{"payload":{"type":"task_complete","error":{}},` + at + "}", hook.Idle},
	} {
		dir := t.TempDir()
		writeFile(t, filepath.Join(dir, "sessions", "1.json"), `{"sessionId":"id","status":"busy","statusUpdatedAt":1}`)
		writeFile(t, filepath.Join(dir, "sessions", "3.json"), `{"sessionId":"other","status":"busy","statusUpdatedAt":2000000000000}`)
		writeFile(t, filepath.Join(dir, c.file), c.content)
		actual := lookupHarness(t, c.name).ReadActivity("id", filepath.Join(dir, "projects", "p", "t"))
		if actual.Activity != c.expected || c.expected != hook.Unknown && !actual.Since.Equal(time.Unix(1e9, 0)) {
			t.Errorf("%s with %s: actual %+v", c.name, c.content, actual)
		}
	}
}
