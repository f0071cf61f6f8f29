package proc

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// Record holds the data that FindTree needs to locate a tree from another process.
type Record struct {
	Reaper           ID       `json:"keeper"`
	Program          ID       `json:"program"`
	Session          int      `json:"session"` // the session that the program started in
	Dir              string   `json:"dir"`
	ExcludedPrograms []string `json:"spare,omitempty"`
	Terminal         bool     `json:"terminal,omitzero"`
	NoSubreaper      bool     `json:"portable,omitzero"`
}

// formatMarker returns the environment entry that the tree's processes inherit.
func (r Record) formatMarker() string {
	return fmt.Sprintf("HOP_TREE=%d.%d", r.Reaper.PID, r.Reaper.Start)
}

// Exit describes how a program exited.
type Exit struct {
	Code   int            `json:"code"`             // -1 after a signal
	Signal syscall.Signal `json:"signal,omitempty"` // 0 unless a signal terminated it
}

// Status returns the exit status as a shell reports it: Code, or 128 plus Signal.
func (e Exit) Status() int {
	if e.Signal != 0 {
		return 128 + int(e.Signal)
	}
	return e.Code
}

func (e Exit) String() string {
	if e.Signal != 0 {
		return fmt.Sprintf("signal %d (%s)", int(e.Signal), e.Signal)
	}
	return fmt.Sprintf("exit status %d", e.Code)
}

// Tree is a program and all its descendants. It is safe for concurrent use.
type Tree struct {
	record  Record
	reaper  *reaperConn // nil in a tree returned by FindTree
	stopped chan struct{}
	done    chan struct{}
	exit    Exit        // set before done is closed
	isEmpty atomic.Bool // the reaper has reaped the last process

	mu             sync.Mutex
	knownMembers   map[ID]bool // the verified members at the last scan
	hasMarker      map[ID]bool // caches whether each non-member has the marker
	previousSample map[ID]Process
}

// FindTree returns the tree that record describes, which is empty if its processes have exited.
// Only the process that called Start is notified of stops and the exit, so the Stopped and Done
// channels of the result never fire.
func FindTree(record Record) *Tree {
	return &Tree{
		record:       record,
		stopped:      make(chan struct{}, 1),
		done:         make(chan struct{}),
		knownMembers: map[ID]bool{record.Program: true},
	}
}

// Record returns the argument for FindTree.
func (t *Tree) Record() Record { return t.record }

// Stopped receives when the program has been suspended.
func (t *Tree) Stopped() <-chan struct{} { return t.stopped }

// Done is closed when the program has exited. Its descendants may still be running.
func (t *Tree) Done() <-chan struct{} { return t.done }

// WaitForExit waits for Done and returns how the program exited.
func (t *Tree) WaitForExit() Exit {
	<-t.done
	return t.exit
}

// WasSignaled waits for Done and reports whether a signal terminated the program.
func (t *Tree) WasSignaled() bool { return t.WaitForExit().Signal != 0 }

// Signal sends sig to the program, or returns os.ErrProcessDone. If the program has its own
// terminal, SIGTSTP and SIGCONT go to its whole process group, as they would from a shell.
func (t *Tree) Signal(sig syscall.Signal) error {
	if t.record.Terminal && (sig == syscall.SIGTSTP || sig == syscall.SIGCONT) {
		return signalGroup(t.record.Program, sig)
	}
	return t.record.Program.Signal(sig)
}

func signalGroup(leader ID, sig syscall.Signal) error {
	if !leader.IsAlive() {
		return os.ErrProcessDone
	}
	return syscall.Kill(-leader.PID, sig)
}

// watchReaper reads the reaper's reports and then waits for it to exit, which an excluded daemon
// can delay indefinitely.
func (t *Tree) watchReaper() {
	t.exit = t.readUntilExit()
	close(t.done)
	if t.reaper.cmd.Wait() == nil && !t.record.NoSubreaper {
		t.isEmpty.Store(true)
	}
}

func (t *Tree) readUntilExit() Exit {
	for {
		var r reaperReport
		if t.reaper.decoder.Decode(&r) != nil {
			// The reaper was killed, so the program's exit status is unobtainable. Kill the program
			// too, so that the reported status is accurate.
			_ = t.record.Program.Signal(syscall.SIGKILL)
			return Exit{Code: -1, Signal: syscall.SIGKILL}
		}
		if !r.Stopped {
			t.isEmpty.Store(r.Empty)
			return r.Exit
		}
		select {
		case t.stopped <- struct{}{}:
		default:
		}
	}
}
