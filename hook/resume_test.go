package hook_test

import (
	"strings"
	"testing"

	"hop/hook"
)

func TestStrippedCommandLineResumesInteractively(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ commandLine, stripped, resumed string }{
		{"claude -p words --model m --output-format json --continue", "claude -p --model m --output-format json", "--model m"},
		{"codex exec --json -m m words", "codex exec --json -m m", "-m m resume -- id"},
		{"gemini -m m -p words", "gemini -m m -p=", "-m m"},
		{"copilot -i words --allow-all-tools", "copilot --allow-all-tools", "--allow-all-tools"},
		{"opencode run --format json some words", "opencode run --format json", "--session=id"},
	} {
		commandLine := strings.Fields(c.commandLine)
		h := lookupHarness(t, commandLine[0])
		stripped := h.StripConversationArgs(commandLine)
		if actual := strings.Join(stripped, " "); actual != c.stripped {
			t.Errorf("%s is stripped to %s", c.commandLine, actual)
		}
		prepared, err := h.Prepare(hook.Launch{
			Args: stripped, Env: []string{"HOME=" + t.TempDir()}, HookCommand: []string{"hop-hook"}, StateDir: t.TempDir(), Resume: "id",
		})
		if actual := strings.Join(prepared.Args, " "); err != nil || prepared.Headless || !strings.HasSuffix(actual, " "+c.resumed) {
			t.Errorf("%s is resumed as %s, %v", c.commandLine, actual, err)
		}
	}
}

func TestParseResumeRequest(t *testing.T) {
	t.Parallel()
	for commandLine, expected := range map[string]*hook.ResumeRequest{
		"claude words":                      nil,
		"claude --resume":                   nil,
		"claude -c --fork-session":          nil,
		"claude -c":                         {},
		"claude -p --resume id words":       {Conversation: "id", Prompt: "words"},
		"codex resume":                      nil,
		"codex fork --last":                 nil,
		"codex resume --last":               {},
		"codex exec resume --last words":    {Prompt: "words"},
		"codex exec resume words --last":    {Prompt: "words"},
		"codex resume id":                   {Conversation: "id"},
		"gemini --resume":                   {},
		"gemini -r latest -p words":         {Prompt: "words"},
		"copilot --resume=id":               {Conversation: "id"},
		"opencode run -s id more words":     {Conversation: "id", Prompt: "more words"},
		"opencode run please fork the repo": nil,
	} {
		args := strings.Fields(commandLine)
		if actual, ok := lookupHarness(t, args[0]).ParseResumeRequest(args); ok != (expected != nil) || ok && actual != *expected {
			t.Errorf("%s: actual %+v, %v", commandLine, actual, ok)
		}
	}
}

func TestOnlyACommandLineThatTakesOneTurnIsOneShot(t *testing.T) {
	t.Parallel()
	for commandLine, expected := range map[string]bool{
		"claude: claude -p job":                                true,
		"claude: claude --output-format stream-json --print":   true,
		"claude: claude job":                                   false,
		"claude: claude --append-system-prompt -p":             false,
		"claude: claude -p --input-format stream-json":         false,
		"claude: claude --print --sdk-url ws://localhost":      false,
		"codex: codex -p work exec job":                        true,
		"codex: codex -p work":                                 false,
		"codex: codex app-server":                              false,
		"codex: codex exec --experimental-json":                false,
		"gemini: node --max-old-space-size=1 gemini.js -p job": true,
		"gemini: node gemini.js -i job":                        false,
		"gemini: node gemini.js --acp":                         false,
		"copilot: copilot --prompt=job":                        true,
		"copilot: copilot --acp":                               false,
		"copilot: copilot --headless --stdio":                  false,
		"opencode: opencode run serve":                         true,
		"opencode: opencode run -i":                            false,
		"opencode: opencode serve":                             false,
		"opencode: ":                                           false,
	} {
		name, args, _ := strings.Cut(commandLine, ": ")
		if actual := lookupHarness(t, name).IsOneShot(strings.Fields(args)); actual != expected {
			t.Errorf("%s: actual %v, expected %v", commandLine, actual, expected)
		}
	}
}
