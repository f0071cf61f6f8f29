// Package model is a scripted language model for tests of real agent clients. One loopback
// server implements the Anthropic Messages, OpenAI Responses, chat completions and Gemini
// APIs, and translates client-independent steps into the tool calls of the requesting
// client:
//
//	server := model.Start(t)
//	server.AddSteps("add a greeting",
//		model.WriteFile("hello.txt", "hi\n"), model.EndTurn("Summary: Add a greeting"),
//		model.RunShell("echo hello > hello.txt"), model.EndTurn("Fixed"), // after a repair prompt
//	)
//
// A script is keyed by a trigger, a string that the test puts in a prompt. Each request gets
// the next step of the script whose trigger occurs last in the user's messages, or "done" if
// no step remains. A repair prompt may contain a trigger. Context that hooks add is not
// searched for triggers, and auxiliary requests, such as for a title, consume no step.
package model

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Server is a running scripted model.
type Server struct {
	// URL is the base URL, with no path.
	URL string

	mu        sync.Mutex
	scripts   map[string][]Step
	requests  []Request
	onRequest func(Request)
	closing   chan struct{}
}

// Request is one request for a completion.
type Request struct {
	// Trigger identifies the script that answers, or is "" if none does.
	Trigger string
	// IsAuxiliary is true for a request outside a turn, such as for a title.
	IsAuxiliary bool
	// Text is every string in the request, in order, with a newline after each.
	Text string
	// Body is the request as it was sent.
	Body []byte

	number int
	api    api
	tools  []string
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{scripts: map[string][]Step{}, closing: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(s.serveRequest))
	s.URL = server.URL
	t.Cleanup(func() {
		close(s.closing)
		server.CloseClientConnections()
		server.Close()
	})
	return s
}

// AddSteps appends steps to the script for trigger.
func (s *Server) AddSteps(trigger string, steps ...Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scripts[trigger] = append(s.scripts[trigger], steps...)
}

// OnRequest sets a callback for every request, including auxiliary ones. It runs before the
// response is sent, and may be called concurrently.
func (s *Server) OnRequest(callback func(Request)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onRequest = callback
}

// Requests returns the requests so far, oldest first.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// HasReceived reports whether text has reached the model, in any request.
func (s *Server) HasReceived(text string) bool {
	return slices.ContainsFunc(s.Requests(), func(r Request) bool { return strings.Contains(r.Text, text) })
}

func (s *Server) serveRequest(w http.ResponseWriter, r *http.Request) {
	data, err := io.ReadAll(r.Body)
	api, isKnownAPI := findAPI(r.URL.Path)
	var body requestBody
	if err != nil || !isKnownAPI || json.Unmarshal(data, &body) != nil {
		http.Error(w, `{"error":{"message":"the scripted model has no such endpoint"}}`, http.StatusNotFound)
		return
	}
	request := Request{Text: joinStrings(data), Body: data, api: api, tools: body.listToolNames()}
	request.IsAuxiliary = len(request.tools) == 0 || strings.Contains(string(body.Metadata), "thread_title")

	s.mu.Lock()
	if !request.IsAuxiliary {
		request.Trigger = s.findLastTrigger(body.listUserTexts())
	}
	request.number = len(s.requests) + 1
	s.requests = append(s.requests, request)
	callback := s.onRequest
	s.mu.Unlock()
	if callback != nil {
		callback(request)
	}

	var leadingText strings.Builder
	for {
		step := s.popStep(request)
		switch {
		case step.leadingText != "":
			leadingText.WriteString(step.leadingText)
		case step.chooseSteps != nil:
			s.prependSteps(request.Trigger, step.chooseSteps(request)...)
		case step.release != nil:
			select {
			case <-step.release:
			case <-r.Context().Done():
				return
			case <-s.closing:
				return
			}
		case step.returnsError:
			s.prependSteps(request.Trigger, step) // clients retry, and each retry must fail too
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"type":"error","error":{"code":400,"type":"invalid_request_error","message":"scripted failure"}}`)
			return
		default:
			step.leadingText = leadingText.String()
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, api.encodeEventStream(request.number, body.Model, step))
			return
		}
	}
}

var hookContextPattern = regexp.MustCompile(`(?s)<(system[-_]reminder|hook_context)>.*?</(system[-_]reminder|hook_context)>`)

func (s *Server) findLastTrigger(texts []string) string {
	text := hookContextPattern.ReplaceAllStringFunc(strings.Join(texts, "\n"), func(context string) string {
		_, repairPrompt, _ := strings.Cut(context, "Stop hook feedback:") // Claude Code puts a repair prompt in the same tags
		return repairPrompt
	})
	last, end := "", -1
	for trigger := range s.scripts {
		i := strings.LastIndex(text, trigger)
		if trigger != "" && i >= 0 && (i+len(trigger) > end || i+len(trigger) == end && len(trigger) > len(last)) {
			last, end = trigger, i+len(trigger)
		}
	}
	return last
}

func (s *Server) popStep(request Request) Step {
	s.mu.Lock()
	defer s.mu.Unlock()
	steps := s.scripts[request.Trigger]
	if request.IsAuxiliary {
		return Step{text: "A title"}
	}
	if len(steps) == 0 {
		return newFinalStep(request, "done")
	}
	s.scripts[request.Trigger] = steps[1:]
	return steps[0]
}

func (s *Server) prependSteps(trigger string, steps ...Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scripts[trigger] = slices.Concat(steps, s.scripts[trigger])
}
