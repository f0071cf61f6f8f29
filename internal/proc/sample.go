package proc

import (
	"fmt"
	"time"
)

// Process is a sample of one member of a tree.
type Process struct {
	ID
	ParentPID int
	Argv      []string // not redacted
	StartTime time.Time
	CPUTime   time.Duration // user plus system time, excluding children
	RSS       int64         // bytes
	PeakRSS   int64

	// OwnershipUnverified marks a process that inherited the tree's environment but cannot be
	// proven to belong to the tree. Terminate excludes it.
	OwnershipUnverified bool
}

// Sample returns the tree's live processes, oldest first, without the reaper. After Terminate it
// returns the excluded processes that are still alive.
func (t *Tree) Sample() ([]Process, error) {
	members, _, err := t.listMembers()
	if err != nil {
		return nil, fmt.Errorf("list the process tree of pid %d: %w", t.record.Program.PID, err)
	}
	return t.sampleEntries(members.sortByStartTime()), nil
}

// SampleProcesses samples those of ids that are still alive.
func SampleProcesses(ids []ID) []Process {
	var entries []processEntry
	for _, id := range ids {
		if e, alive := id.readLiveEntry(); alive {
			entries = append(entries, e)
		}
	}
	return new(Tree).sampleEntries(entries)
}

// ListPorts returns the listening TCP ports of processes, ascending, by pid. On macOS it runs
// lsof, which is much slower than Sample, and returns no ports if that times out.
func ListPorts(processes []Process) map[int][]int { return listPortsByPID(listPIDs(processes)) }

func listPIDs(processes []Process) (pids []int) {
	for _, p := range processes {
		pids = append(pids, p.PID)
	}
	return pids
}

func (t *Tree) sampleEntries(entries []processEntry) (processes []Process) {
	for _, e := range entries {
		argv := readArgv(e.PID)
		if len(argv) == 0 {
			argv = []string{e.name}
		}
		processes = append(processes, Process{
			ID: e.ID, ParentPID: e.parentPID, Argv: argv, StartTime: convertStartTime(e.Start), OwnershipUnverified: e.ownershipUnverified,
		})
	}
	measureUsage(processes)

	// CPUTime and PeakRSS must not decrease. They measure as 0 if the process has just exited or
	// ps timed out, and macOS reports no peak.
	t.mu.Lock()
	defer t.mu.Unlock()
	sample := make(map[ID]Process, len(processes))
	for i := range processes {
		p, previous := &processes[i], t.previousSample[processes[i].ID]
		p.CPUTime, p.PeakRSS = max(p.CPUTime, previous.CPUTime), max(p.PeakRSS, p.RSS, previous.PeakRSS)
		sample[p.ID] = *p
	}
	t.previousSample = sample
	return processes
}
