package supervise

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"

	"hop/capture"
	"hop/hook"
	"hop/internal/usererr"
	"hop/ledger"
)

// Request is one line of JSON on a connection of its own. Exactly one field is set.
type Request struct {
	hook.Request
	Stop    *StopRequest `json:"stop,omitzero"`
	Prompt  string       `json:"prompt,omitzero"`
	Refresh bool         `json:"refresh,omitzero"`
	Attach  bool         `json:"attach,omitzero"`

	// Unknown receives the members that only another version of Hop knows.
	Unknown map[string]jsontext.Value `json:",embed"`
}

// StopRequest is `hop cancel` or, with Force, `hop kill`.
type StopRequest struct {
	Force bool `json:"force"`
}

// Cause returns the termination that the request gives an attempt.
func (r StopRequest) Cause() capture.TurnResult {
	if r.Force {
		return capture.NewCancellation("killed by `hop kill`")
	}
	return capture.NewCancellation("cancelled by `hop cancel`")
}

// Response answers any request but a hook's.
type Response struct {
	Error *usererr.Error `json:"error,omitzero"`
	PromptReceipt
}

func newResponse(receipt PromptReceipt, err error) Response {
	if err != nil {
		return Response{Error: usererr.From(err)}
	}
	return Response{PromptReceipt: receipt}
}

// PromptReceipt identifies a prompt that was recorded for an agent.
type PromptReceipt struct {
	State     ledger.StateID   `json:"state"`
	Task      ledger.TaskID    `json:"task"`
	Attempt   ledger.AttemptID `json:"attempt"`
	Workspace string           `json:"workspace"`
	Notes     []string         `json:"notes,omitempty"`
}

// NewPromptReceipt returns the receipt for attempt's newest prompt.
func NewPromptReceipt(attempt ledger.Attempt, workspace string) PromptReceipt {
	return PromptReceipt{State: attempt.Prompt, Task: attempt.Task, Attempt: attempt.ID, Workspace: workspace}
}

// LoadPromptReceipt returns the receipt for the newest prompt of r's session.
func LoadPromptReceipt(r *capture.Recorder) (PromptReceipt, error) {
	attempt, err := r.LoadAttempt()
	return NewPromptReceipt(attempt, r.Sandbox.Dir), err
}

// WriteMessage writes message as one line of JSON.
func WriteMessage(w io.Writer, message any) error {
	return json.MarshalEncode(jsontext.NewEncoder(w, jsontext.AllowInvalidUTF8(true)), message)
}
