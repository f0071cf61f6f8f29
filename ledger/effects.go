package ledger

import (
	"slices"
	"strings"
	"time"

	"hop/internal/redact"
)

// The events that record an attempt's effects.
const (
	// FilesChanged has a []git.Change. Its state is the first that contains the changes.
	FilesChanged EventKind = "files.changed"
	// ProcessesSampled has a []Process. A later entry for a process replaces an earlier one.
	ProcessesSampled EventKind = "processes.seen"
	// RootChanged has a []string: the paths that changed in the user's checkout during a turn.
	RootChanged EventKind = "root.changed"
)

// Process is a process of an attempt, as it was last sampled.
type Process struct {
	PID        int         `json:"pid"`
	ParentPID  int         `json:"parent"`
	Command    redact.Text `json:"command"`
	StartedAt  time.Time   `json:"started_at"`
	EndedAt    time.Time   `json:"ended_at,omitzero"`
	CPUSeconds float64     `json:"cpu_seconds"`
	PeakMemory int64       `json:"peak_memory"` // bytes
	Ports      []int       `json:"ports,omitempty"`
	Prompt     StateID     `json:"prompt,omitempty"`
	Tool       *ToolCall   `json:"tool,omitzero"`
}

// RecordProcesses appends a ProcessesSampled event. Arguments may quote a prompt, so
// the event has only the program names, and the command lines are a private text.
func (tx *Tx) RecordProcesses(attempt AttemptID, processes []Process) error {
	processes = slices.Clone(processes)
	commands := make([]redact.Text, len(processes))
	for i, process := range processes {
		program, _, _ := strings.Cut(process.Command.String(), " ")
		commands[i], processes[i].Command = process.Command, redact.WrapStored(program)
	}
	return tx.RecordEventWithText(ProcessesSampled, attempt, processes, joinTexts(commands))
}

// ListProcessEvents returns an attempt's ProcessesSampled events, oldest first, with the
// command lines that can still be read.
func (r Reader) ListProcessEvents(attempt AttemptID) ([]Event[[]Process], error) {
	events, err := r.ListEvents[[]Process](attempt, ProcessesSampled)
	for _, event := range events {
		text, err := r.LoadEventText(event.Seq)
		if err != nil {
			return nil, err
		}
		commands := splitTexts(text)
		for i := range min(len(commands), len(event.Data)) {
			event.Data[i].Command = commands[i]
		}
	}
	return events, err
}
