package hook

import (
	"strings"

	"hop/internal/shellquote"
)

// maxContextBytes is the most context that every harness passes to the model untruncated.
const maxContextBytes = 10_000

// encodeReply returns the hook's output for the event called name.
func (h *Harness) encodeReply(name string, reply Reply) string {
	kind := h.lookupKind(name)
	if kind != PromptSubmit && kind != ToolStart && kind != SubagentStart {
		reply.Block = ""
	}
	if kind != Stop {
		reply.Continue = ""
	}
	if kind != SessionStart && kind != PromptSubmit && kind != ToolEnd && kind != SubagentStart || reply.Block != "" {
		reply.Context = ""
	}
	reply.Context = truncateContext(reply.Context, maxContextBytes)
	if out := h.renderReply(kind, name, reply); out != nil {
		return encodeJSON(out)
	}
	return ""
}

// truncateContext truncates text at a rune boundary and appends a notice, within limit bytes.
func truncateContext(text string, limit int) string {
	const suffix = "\n[truncated; run hop context for the rest]"
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(suffix)], "") + suffix
}

// renderClaudeReply returns the reply in Claude Code's format, which Codex also uses. Codex treats
// an unknown field as a failure, so no other field may be added.
func renderClaudeReply(kind Kind, name string, reply Reply) jsonObject {
	out := jsonObject{}
	switch {
	case reply.Block != "" && kind == ToolStart:
		out["hookSpecificOutput"] = jsonObject{
			"hookEventName": name, "permissionDecision": "deny", "permissionDecisionReason": reply.Block,
		}
	case reply.Block != "" && kind == PromptSubmit:
		out["decision"], out["reason"] = "block", reply.Block
	case reply.Continue != "":
		out["decision"], out["reason"] = "block", reply.Continue
	case reply.Context != "":
		out["hookSpecificOutput"] = jsonObject{"hookEventName": name, "additionalContext": reply.Context}
	}
	if reply.Notice != "" {
		out["systemMessage"] = reply.Notice
	}
	if len(out) == 0 {
		return nil
	}
	return out
}

// buildHookCommand returns the shell command that the harness runs for event. If hop-hook is
// missing or crashes, the command blocks a prompt and succeeds for any other event: harnesses
// interpret exit statuses differently, and some would send the shell's error to the model in a
// loop. Any change to its text invalidates users' approvals in Codex.
func (h *Harness) buildHookCommand(hookCommand []string, event eventMapping, scope Scope) string {
	var words []string
	for _, word := range hookCommand {
		words = append(words, shellquote.Quote(word))
	}
	words = append(words, h.Name, event.name)
	if scope != "" {
		words = append(words, installedFlag+string(scope))
	}
	emptyReply := h.encodeReply(event.name, Reply{})
	blockReply := shellquote.Quote(h.encodeReply(event.name, Reply{Block: hookMissingMessage}))
	switch {
	case event.kind == PromptSubmit && scope != "":
		// An installed hook also runs outside Hop projects. The harness may pass the command to any
		// login shell, so the test runs in sh.
		words = append(words, "|| sh -c", shellquote.Quote(blockInProjectScript), blockReply, shellquote.Quote(emptyReply))
	case event.kind == PromptSubmit:
		words = append(words, "|| echo", blockReply)
	case emptyReply != "":
		words = append(words, "|| echo", shellquote.Quote(emptyReply))
	default:
		words = append(words, "|| true")
	}
	return strings.Join(words, " ")
}

const (
	hookMissingMessage   = "hop: this prompt was not sent, because hop-hook did not run. Reinstall Hop, then run hop hooks status."
	blockInProjectScript = `dir=$(git rev-parse --git-common-dir 2>/dev/null) && test -d "$dir/hop" && echo "$0" || echo "$1"`
)

// buildHooks returns the harness's "hooks" object, with one entry for each event.
func (h *Harness) buildHooks(hookCommand []string, scope Scope) jsonObject {
	hooks := jsonObject{}
	for _, event := range h.events {
		hooks[event.name] = []any{h.buildHandler(event, h.buildHookCommand(hookCommand, event, scope))}
	}
	return hooks
}

// buildClaudeHandler returns a hook entry for Claude Code or Codex.
func buildClaudeHandler(event eventMapping, command string) jsonObject {
	handler := jsonObject{"type": "command", "command": command, "timeout": int(event.kind.harnessTimeout().Seconds())}
	if event.kind == PromptSubmit {
		handler["onFailure"] = "block"
	}
	if event.kind == Stop {
		handler["statusMessage"] = "Hop is checking the work"
	}
	return jsonObject{"hooks": []any{handler}}
}
