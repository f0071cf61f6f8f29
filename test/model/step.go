package model

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Step is one action of the model.
type Step struct {
	text         string
	leadingText  string
	tool         *toolCall
	returnsError bool
	release      <-chan struct{}
	chooseSteps  func(Request) []Step
}

// toolCall is a call of a client-specific tool. A free-form tool's input is a string.
type toolCall struct {
	namespace, name string
	input           any
}

type object = map[string]any

// ChooseSteps calls chooseSteps when the request for this step arrives, and continues with
// the steps that it returns. Use it for a step that depends on the request, or to run code
// at that point of the turn.
func ChooseSteps(chooseSteps func(Request) []Step) Step {
	return Step{chooseSteps: chooseSteps}
}

// EndTurn ends the turn with a message.
func EndTurn(text string) Step {
	return ChooseSteps(func(r Request) []Step { return []Step{newFinalStep(r, text)} })
}

// PrependText adds text to the start of the next step's response, as a separate block if the API
// has blocks. It does not end the turn.
func PrependText(text string) Step {
	return Step{leadingText: text}
}

// AskUser asks question with the client's own tool for that, which waits for an answer in an
// interactive run. Codex's tool returns immediately.
func AskUser(question string) Step {
	return ChooseSteps(func(r Request) []Step {
		options := []object{{"label": "Redis", "description": "A server"}, {"label": "SQLite", "description": "A file"}}
		entry := object{"question": question, "header": "Choice", "options": options}
		name := "question"
		switch r.detectClient() {
		case claude:
			name, entry["multiSelect"] = "AskUserQuestion", false
		case codex:
			name, entry = "request_user_input_async", object{"title": question, "options": []string{"Redis", "SQLite"}}
		case gemini:
			name, entry["type"] = "ask_user", "choice"
		case copilot:
			return []Step{CallTool("ask_user", object{"message": question, "requestedSchema": object{"properties": object{"choice": object{"type": "string"}}}})}
		case opencode:
		}
		return []Step{CallTool(name, object{"questions": []object{entry}})}
	})
}

// FailRequests answers this and every later request of the script with an API error.
func FailRequests() Step {
	return Step{returnsError: true}
}

// WaitForChannel blocks the request until release is closed or yields a value, and then
// continues with the next step. The wait also ends if the client disconnects.
func WaitForChannel(release <-chan struct{}) Step {
	return Step{release: release}
}

// CallTool calls one of a client's tools by its own name.
func CallTool(name string, input any) Step {
	return Step{tool: &toolCall{name: name, input: input}}
}

// WriteFile creates a file with the client's file tool. A relative path is relative to the
// agent's working directory, and Codex appends a missing final newline. Clients treat an
// existing file differently, so modify one with RunShell.
func WriteFile(path, content string) Step {
	return ChooseSteps(func(r Request) []Step {
		path := r.resolvePath(path)
		switch r.detectClient() {
		case codex:
			lines := "+" + strings.ReplaceAll(strings.TrimSuffix(content, "\n"), "\n", "\n+")
			return newCodexExecSteps("apply_patch", "*** Begin Patch\n*** Add File: "+path+"\n"+lines+"\n*** End Patch\n")
		case claude:
			return []Step{CallTool("Write", object{"file_path": path, "content": content})}
		case gemini:
			return []Step{CallTool("write_file", object{"file_path": path, "content": content})}
		case copilot:
			return []Step{CallTool("create", object{"path": path, "file_text": content})}
		default:
			return []Step{CallTool("write", object{"filePath": path, "content": content})}
		}
	})
}

// RunShell runs a command with the client's shell tool.
func RunShell(command string) Step {
	return ChooseSteps(func(r Request) []Step {
		switch r.detectClient() {
		case codex:
			return newCodexExecSteps("exec_command", object{"cmd": command})
		case claude:
			return []Step{CallTool("Bash", object{"command": command})}
		case gemini:
			return []Step{CallTool("run_shell_command", object{"command": command})}
		default:
			return []Step{CallTool("bash", object{"command": command, "description": "Run a command"})}
		}
	})
}

// StartSubagent starts a subagent and waits for it. Put another script's trigger in prompt.
// Interactive Claude Code cannot wait: it requests the next step immediately, and a
// notification starts another turn when the subagent finishes.
func StartSubagent(prompt string) Step {
	return ChooseSteps(func(r Request) []Step {
		switch r.detectClient() {
		case codex:
			name := fmt.Sprintf("helper_%d", r.number)
			return []Step{
				{tool: &toolCall{"collaboration", "spawn_agent", object{"task_name": name, "message": prompt, "fork_turns": "none"}}},
				{tool: &toolCall{"collaboration", "wait_agent", object{"timeout_ms": 120_000}}},
			}
		case claude:
			return []Step{CallTool("Agent", object{"description": "Help", "prompt": prompt, "subagent_type": "general-purpose", "run_in_background": false})}
		case gemini:
			return []Step{CallTool("invoke_agent", object{"agent_name": "generalist", "prompt": prompt})}
		case copilot:
			return []Step{CallTool("task", object{"name": "helper", "description": "Help", "agent_type": "general-purpose", "prompt": prompt, "mode": "sync"})}
		default:
			return []Step{CallTool("task", object{"description": "Help", "subagent_type": "general", "prompt": prompt})}
		}
	})
}

// newFinalStep returns the step that ends a turn. A Gemini CLI subagent must call a tool for
// that.
func newFinalStep(r Request, text string) Step {
	if slices.Contains(r.tools, "complete_task") {
		return CallTool("complete_task", object{"result": object{"response": text}})
	}
	return Step{text: text}
}

// newCodexExecSteps calls tool from JavaScript, as Codex's current models do.
func newCodexExecSteps(tool string, input any) []Step {
	return []Step{CallTool("exec", fmt.Sprintf("text(await tools.%s(%s))", tool, encodeJSON(input)))}
}

type client int

const (
	claude client = iota
	codex
	gemini
	copilot
	opencode
)

func (r Request) detectClient() client {
	switch {
	case r.api == messagesAPI:
		return claude
	case r.api == responsesAPI:
		return codex
	case r.api == geminiAPI:
		return gemini
	case slices.Contains(r.tools, "view"):
		return copilot
	default:
		return opencode
	}
}

var workingDirectoryPattern = regexp.MustCompile(`Current working directory: (/.*)`)

// resolvePath makes path absolute for Copilot CLI, the only client that rejects relative
// paths.
func (r Request) resolvePath(path string) string {
	if match := workingDirectoryPattern.FindStringSubmatch(r.Text); match != nil && r.detectClient() == copilot && !filepath.IsAbs(path) {
		return filepath.Join(match[1], path)
	}
	return path
}
