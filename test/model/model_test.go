package model_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"hop/test/model"
)

// sendMessage sends one user message, as Claude Code would, and returns the response body.
func sendMessage(t *testing.T, server *model.Server, tools, text string) string {
	body := `{"tools":[` + tools + `],"messages":[{"role":"user","content":"` + text + `"}]}`
	response, err := http.Post(server.URL+"/v1/messages", "application/json", strings.NewReader(body))
	if err != nil {
		t.Error(err)
		return ""
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	return string(reply)
}

const bashTool = `{"name":"Bash"}`

func TestLastTriggerSelectsTheScript(t *testing.T) {
	t.Parallel()
	server := model.Start(t)
	server.AddSteps("one", model.RunShell("ls"), model.EndTurn("first"))
	server.AddSteps("two", model.FailRequests())
	for _, testCase := range []struct{ tools, text, expected string }{
		{"", "one", "A title"},
		{bashTool, "two one", `"name":"Bash"`},
		{bashTool, "one <system-reminder>two</system-reminder>", "first"},
		{bashTool, "one", "done"},
		{bashTool, "one two", "scripted failure"},
		{bashTool, "one two", "scripted failure"},
	} {
		if actual := sendMessage(t, server, testCase.tools, testCase.text); !strings.Contains(actual, testCase.expected) {
			t.Errorf("the response to %q is %s, expected %s", testCase.text, actual, testCase.expected)
		}
	}
	if len(server.Requests()) != 6 || !server.HasReceived("two one") || server.HasReceived("three") {
		t.Errorf("unexpected request log: %+v", server.Requests())
	}
}

func TestWaitForChannelBlocksOnlyItsOwnRequest(t *testing.T) {
	t.Parallel()
	server, release, reply := model.Start(t), make(chan struct{}), make(chan string)
	arrived := make(chan string, 2)
	server.OnRequest(func(r model.Request) { arrived <- r.Trigger })
	server.AddSteps("slow", model.WaitForChannel(release), model.EndTurn("at last"))
	go func() { reply <- sendMessage(t, server, bashTool, "slow") }()
	if trigger := <-arrived; trigger != "slow" || !strings.Contains(sendMessage(t, server, bashTool, "other"), "done") {
		t.Errorf("the first request was for %q, or the second was not answered", trigger)
	}
	release <- struct{}{}
	if actual := <-reply; !strings.Contains(actual, "at last") {
		t.Errorf("the response is %s, expected the step after the wait", actual)
	}
}
