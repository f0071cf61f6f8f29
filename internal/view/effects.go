package view

import (
	"errors"
	"slices"
	"time"

	"hop/internal/git"
	"hop/ledger"
)

// Effects is the recorded side effects of some work. Each slice is oldest first.
type Effects struct {
	Prompts     []Node           `json:"prompts"`
	Files       []FileEffect     `json:"files"`
	Processes   []ledger.Process `json:"processes"`
	Ports       []PortEffect     `json:"ports"`
	RootChanges []RootEffect     `json:"root_changes"`
}

// FileEffect is one change to one file of a workspace.
type FileEffect struct {
	git.Change
	State   ledger.StateID   `json:"state"` // the first state that contains the change
	Prompt  ledger.StateID   `json:"prompt,omitempty"`
	Tool    *ledger.ToolCall `json:"tool,omitzero"`
	Caption string           `json:"step"` // of State
}

// PortEffect is a TCP port that a process listened on.
type PortEffect struct {
	Port int `json:"port"`
	PID  int `json:"pid"`
}

// RootEffect is a path that changed in the user's checkout during a turn, for any reason.
type RootEffect struct {
	Path   string         `json:"path"`
	Prompt ledger.StateID `json:"prompt,omitempty"`
}

// ReadEffects returns the effects of a task, an attempt, a prompt or a checkpoint's
// tool call. For any other state, it returns those of the state's attempt.
func ReadEffects(r ledger.Reader, ref ledger.Ref) (Effects, error) {
	e := Effects{[]Node{}, []FileEffect{}, []ledger.Process{}, []PortEffect{}, []RootEffect{}}
	attempts, err := resolveAttempts(r, ref)
	if err != nil {
		return e, err
	}
	for _, attempt := range attempts {
		err = errors.Join(err, e.addFiles(r, attempt.ID), e.addProcesses(r, attempt.ID), e.addRootChanges(r, attempt.ID))
	}
	if err == nil && ref.State != "" {
		err = e.filterByState(r, ref.State)
	}
	for _, process := range e.Processes {
		for _, port := range process.Ports {
			e.Ports = append(e.Ports, PortEffect{port, process.PID})
		}
	}
	return e, err
}

// addFiles adds an attempt's prompts and file changes.
func (e *Effects) addFiles(r ledger.Reader, attempt ledger.AttemptID) error {
	states, statesErr := r.ListStates(attempt)
	nodes, nodesErr := readEach(r, states, readNode)
	events, eventsErr := r.ListEvents[[]git.Change](attempt, ledger.FilesChanged)
	changesByState := map[ledger.StateID][]git.Change{}
	for _, event := range events {
		changesByState[event.State] = append(changesByState[event.State], event.Data...)
	}
	for _, node := range nodes {
		if node.Kind == ledger.Prompt {
			e.Prompts = append(e.Prompts, node)
		}
		for _, change := range changesByState[node.ID] {
			e.Files = append(e.Files, FileEffect{change, node.ID, node.Parent(ledger.CausedBy), node.Tool, node.Caption()})
		}
	}
	return errors.Join(statesErr, nodesErr, eventsErr)
}

// addProcesses adds the last sample of each of an attempt's processes.
func (e *Effects) addProcesses(r ledger.Reader, attempt ledger.AttemptID) error {
	type processKey struct {
		pid       int
		startedAt time.Time
	}
	events, err := r.ListProcessEvents(attempt)
	indexes := map[processKey]int{}
	for _, event := range events {
		for _, process := range event.Data {
			key := processKey{process.PID, process.StartedAt}
			if index, ok := indexes[key]; ok {
				e.Processes[index] = process
			} else {
				indexes[key], e.Processes = len(e.Processes), append(e.Processes, process)
			}
		}
	}
	slices.SortStableFunc(e.Processes, func(a, b ledger.Process) int { return a.StartedAt.Compare(b.StartedAt) })
	return err
}

func (e *Effects) addRootChanges(r ledger.Reader, attempt ledger.AttemptID) error {
	events, err := r.ListEvents[[]string](attempt, ledger.RootChanged)
	for _, event := range events {
		for _, path := range event.Data {
			e.RootChanges = append(e.RootChanges, RootEffect{path, event.State})
		}
	}
	return err
}

// filterByState keeps only the effects of a prompt and its subagents, or of a
// checkpoint. For any other state it keeps all.
func (e *Effects) filterByState(r ledger.Reader, id ledger.StateID) error {
	state, err := r.LoadState(id)
	var causes map[ledger.StateID]bool
	switch state.Kind {
	case ledger.Prompt:
		var prompts []ledger.State
		prompts, err = r.ListStatesOfKind(state.Attempt, ledger.Prompt)
		causes = findPromptSubtree(id, prompts)
	case ledger.Checkpoint:
		causes, e.RootChanges = map[ledger.StateID]bool{state.Parent(ledger.CausedBy): true}, e.RootChanges[:0]
		e.Files = slices.DeleteFunc(e.Files, func(f FileEffect) bool { return f.State != id })
		e.Processes = slices.DeleteFunc(e.Processes, func(p ledger.Process) bool {
			return p.Tool == nil || state.Tool == nil || *p.Tool != *state.Tool
		})
	default:
		return err
	}
	e.Prompts = slices.DeleteFunc(e.Prompts, func(n Node) bool { return !causes[n.ID] })
	e.Files = slices.DeleteFunc(e.Files, func(f FileEffect) bool { return !causes[f.Prompt] })
	e.Processes = slices.DeleteFunc(e.Processes, func(p ledger.Process) bool { return !causes[p.Prompt] })
	e.RootChanges = slices.DeleteFunc(e.RootChanges, func(c RootEffect) bool { return !causes[c.Prompt] })
	return err
}
