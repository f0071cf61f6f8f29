package proc

import (
	"fmt"
	"os"
	"syscall"
)

// ID identifies a process uniquely: a later process with the same pid, in this boot or another, has
// a different ID. The zero ID matches no process.
type ID struct {
	Boot  string `json:"boot"`
	PID   int    `json:"pid"`
	Start uint64 `json:"start"` // the kernel's raw start time, unaffected by clock changes
}

// IdentifySelf returns the ID of the calling process.
func IdentifySelf() (ID, error) { return Identify(os.Getpid()) }

// Identify returns the ID of the process that currently has pid.
func Identify(pid int) (ID, error) {
	e, err := readEntry(pid)
	if err != nil {
		return ID{}, fmt.Errorf("identify process %d: %w", pid, err)
	}
	return e.ID, nil
}

// IdentifyParent returns the ID of the parent of pid, or the zero ID.
func IdentifyParent(pid int) ID {
	child, err := readEntry(pid)
	if err != nil {
		return ID{}
	}
	parent, _ := Identify(child.parentPID)
	return parent
}

// IsAlive reports whether the process exists and has not exited.
func (id ID) IsAlive() bool {
	_, alive := id.readLiveEntry()
	return alive
}

// Signal sends sig to the process, or returns os.ErrProcessDone if it has exited. It never signals
// another process that reused the pid.
func (id ID) Signal(sig syscall.Signal) error {
	if id.PID <= 0 {
		return os.ErrProcessDone
	}
	// On Linux the handle is a pidfd. Opening it before the identity check guarantees that the
	// checked process is the one signaled.
	handle, err := os.FindProcess(id.PID)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	if !id.IsAlive() {
		return os.ErrProcessDone
	}
	return handle.Signal(sig)
}

func (id ID) readLiveEntry() (e processEntry, alive bool) {
	e, err := readEntry(id.PID)
	return e, err == nil && e.ID == id && !e.isZombie
}
