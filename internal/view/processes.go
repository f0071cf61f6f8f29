package view

import (
	"time"

	"hop/internal/proc"
	"hop/internal/redact"
	"hop/ledger"
)

// maxCommandWidth truncates a command line, which may contain a whole script.
const maxCommandWidth = 2000

// LiveProcess is a running process of a session.
type LiveProcess struct {
	Attempt             ledger.AttemptID `json:"attempt"`
	Task                ledger.TaskID    `json:"task"`
	Agent               string           `json:"agent"`
	PID                 int              `json:"pid"`
	ParentPID           int              `json:"parent"`
	Depth               int              `json:"depth"` // in the process tree
	Command             string           `json:"command"`
	StartedAt           time.Time        `json:"started_at"`
	CPUSeconds          float64          `json:"cpu_seconds"`
	MemoryBytes         int64            `json:"memory"`
	Ports               []int            `json:"ports"`
	IsExcluded          bool             `json:"spared"`            // a shared daemon that outlived its session
	OwnershipUnverified bool             `json:"doubtful,omitzero"` // it may not belong to the session, so Hop will not terminate it
}

// ListLiveProcesses samples every session's processes. Each is followed by its descendants.
func ListLiveProcesses(r ledger.Reader) ([]LiveProcess, error) {
	sessions, err := r.ListSessionsWithProcesses()
	if err != nil {
		return nil, err
	}
	live := []LiveProcess{}
	for _, session := range sessions {
		attempt, err := r.LoadCurrentAttempt(session.ID)
		if err != nil {
			return nil, err
		}
		owner := LiveProcess{Attempt: attempt.ID, Task: attempt.Task, Agent: session.Agent}
		if session.Supervisor != nil && session.Supervisor.Tree != nil {
			sample, err := proc.FindTree(*session.Supervisor.Tree).Sample()
			if err != nil {
				return nil, err
			}
			live = append(live, flattenProcessTree(owner, sample)...)
		}
		owner.IsExcluded = true
		live = append(live, flattenProcessTree(owner, proc.SampleProcesses(session.ExcludedProcesses))...)
	}
	return live, nil
}

// flattenProcessTree returns the processes of sample in depth-first order, with the other fields of owner.
func flattenProcessTree(owner LiveProcess, sample []proc.Process) (processes []LiveProcess) {
	children, isSampled := map[int][]proc.Process{}, map[int]bool{}
	for _, p := range sample {
		children[p.ParentPID], isSampled[p.PID] = append(children[p.ParentPID], p), true
	}
	ports := proc.ListPorts(sample)
	var addSubtree func(proc.Process, int)
	addSubtree = func(p proc.Process, depth int) {
		live := owner
		live.PID, live.ParentPID, live.Depth, live.StartedAt, live.OwnershipUnverified = p.PID, p.ParentPID, depth, p.StartTime.UTC(), p.OwnershipUnverified
		live.CPUSeconds, live.MemoryBytes, live.Ports = p.CPUTime.Seconds(), p.RSS, append([]int{}, ports[p.PID]...)
		live.Command = redact.SanitizeLine(redact.Command(p.Argv).String(), maxCommandWidth)
		processes = append(processes, live)
		for _, child := range children[p.PID] {
			addSubtree(child, depth+1)
		}
	}
	for _, p := range sample {
		if !isSampled[p.ParentPID] {
			addSubtree(p, 0)
		}
	}
	return processes
}
