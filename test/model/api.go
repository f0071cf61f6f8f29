package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// api is a wire format, identified by the suffix of its URL path.
type api string

const (
	messagesAPI  api = "/messages"
	responsesAPI api = "/responses"
	chatAPI      api = "/chat/completions"
	geminiAPI    api = ":streamGenerateContent"
)

func findAPI(path string) (api, bool) {
	for _, a := range []api{messagesAPI, responsesAPI, chatAPI, geminiAPI} {
		if strings.HasSuffix(path, string(a)) {
			return a, true
		}
	}
	return "", false
}

// requestBody has the fields of all four formats.
type requestBody struct {
	Model                     string
	Messages, Input, Contents []message
	Tools                     []tool
	Metadata                  json.RawMessage `json:"client_metadata"`
}

type message struct {
	Role, Type string
	Content    json.RawMessage // a string, or an array of parts
	Parts      []part
	Tools      []tool
}

type part struct {
	Text      string
	Encrypted string `json:"encrypted_content"`
}

type tool struct {
	Name                 string
	Function             struct{ Name string }
	FunctionDeclarations []tool
}

func (b requestBody) listToolNames() []string {
	tools := b.Tools
	for _, m := range b.Input {
		tools = append(tools, m.Tools...)
	}
	var names []string
	for _, t := range tools {
		for _, declared := range append(t.FunctionDeclarations, t) {
			if name := declared.Name + declared.Function.Name; name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}

// listUserTexts returns the text of user and parent agent messages, without tool results.
func (b requestBody) listUserTexts() []string {
	var texts []string
	for _, m := range slices.Concat(b.Messages, b.Input, b.Contents) {
		if m.Role != "user" && m.Type != "agent_message" {
			continue
		}
		var text string
		if json.Unmarshal(m.Content, &text) != nil {
			_ = json.Unmarshal(m.Content, &m.Parts)
		}
		texts = append(texts, text)
		for _, p := range m.Parts {
			texts = append(texts, p.Text+p.Encrypted)
		}
	}
	return texts
}

func joinStrings(data []byte) string {
	var text strings.Builder
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		token, err := decoder.Token()
		if err != nil {
			return text.String()
		}
		if s, ok := token.(string); ok {
			text.WriteString(s + "\n")
		}
	}
}

func encodeJSON(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// encodeEventStream returns the server-sent events that deliver step as response number n.
func (a api) encodeEventStream(n int, model string, step Step) string {
	id := fmt.Sprintf("scripted_%d", n)
	var events []object
	var end string
	switch a {
	case messagesAPI:
		events = buildMessagesEvents(id, model, step)
	case responsesAPI:
		events = buildResponsesEvents(id, step)
	case chatAPI:
		events, end = buildChatEvents(id, model, step), "data: [DONE]\n\n"
	case geminiAPI:
		events = buildGeminiEvents(step)
	}
	var out strings.Builder
	for _, event := range events {
		if name, ok := event["type"]; ok {
			fmt.Fprintf(&out, "event: %s\n", name)
		}
		fmt.Fprintf(&out, "data: %s\n\n", encodeJSON(event))
	}
	return out.String() + end
}

func buildMessagesEvents(id, model string, step Step) []object {
	block, delta, reason := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": step.text}, "end_turn"
	if step.tool != nil {
		block = object{"type": "tool_use", "id": "toolu_" + id, "name": step.tool.name, "input": object{}}
		delta, reason = object{"type": "input_json_delta", "partial_json": encodeJSON(step.tool.input)}, "tool_use"
	}
	usage := object{"input_tokens": 10, "output_tokens": 5}
	events := []object{
		{"type": "message_start", "message": object{"id": "msg_" + id, "type": "message", "role": "assistant", "model": model, "content": []any{}, "usage": usage}},
	}
	index := 0
	appendBlock := func(block, delta object) {
		events = append(events,
			object{"type": "content_block_start", "index": index, "content_block": block},
			object{"type": "content_block_delta", "index": index, "delta": delta},
			object{"type": "content_block_stop", "index": index})
		index++
	}
	if step.leadingText != "" {
		appendBlock(object{"type": "text", "text": ""}, object{"type": "text_delta", "text": step.leadingText})
	}
	appendBlock(block, delta)
	return append(events, object{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": usage}, object{"type": "message_stop"})
}

func buildResponsesMessage(id, text string) object {
	return object{"type": "message", "id": "msg_" + id, "role": "assistant", "content": []object{{"type": "output_text", "text": text}}}
}

func buildResponsesEvents(id string, step Step) []object {
	item := buildResponsesMessage(id, step.text)
	if tool := step.tool; tool != nil {
		item = object{"type": "function_call", "call_id": "call_" + id, "name": tool.name}
		if input, isFreeForm := tool.input.(string); isFreeForm {
			item["type"], item["input"] = "custom_tool_call", input
		} else {
			item["arguments"] = encodeJSON(tool.input)
		}
		if tool.namespace != "" {
			item["namespace"] = tool.namespace
		}
	}
	usage := object{"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
	events := []object{{"type": "response.created", "response": object{"id": id}}}
	if step.leadingText != "" {
		events = append(events, object{"type": "response.output_item.done", "item": buildResponsesMessage(id+"_leading", step.leadingText)})
	}
	return append(events,
		object{"type": "response.output_item.done", "item": item},
		object{"type": "response.completed", "response": object{"id": id, "usage": usage}})
}

func buildChatEvents(id, model string, step Step) []object {
	delta, reason := object{"role": "assistant", "content": step.leadingText + step.text}, "stop"
	if step.tool != nil {
		function := object{"name": step.tool.name, "arguments": encodeJSON(step.tool.input)}
		delta = object{"role": "assistant", "tool_calls": []object{{"index": 0, "id": "call_" + id, "type": "function", "function": function}}}
		reason = "tool_calls"
		if step.leadingText != "" {
			delta["content"] = step.leadingText
		}
	}
	chunk := func(choice object) object {
		return object{"id": id, "object": "chat.completion.chunk", "created": 1, "model": model, "choices": []object{choice}}
	}
	last := chunk(object{"index": 0, "delta": object{}, "finish_reason": reason})
	last["usage"] = object{"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
	return []object{chunk(object{"index": 0, "delta": delta}), last}
}

func buildGeminiEvents(step Step) []object {
	part := object{"text": step.text}
	if step.tool != nil {
		part = object{"functionCall": object{"name": step.tool.name, "args": step.tool.input}}
	}
	parts := []object{part}
	if step.leadingText != "" {
		parts = []object{{"text": step.leadingText}, part}
	}
	return []object{{
		"candidates":    []object{{"content": object{"role": "model", "parts": parts}, "finishReason": "STOP"}},
		"usageMetadata": object{"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15},
	}}
}
