// Package fault pauses a command and its descendants before each write to a file system, so
// that a test can kill them or make the write fail.
//
// It uses seccomp user notification (Linux 5.19), so the program under test needs no
// instrumentation.
package fault

import (
	"fmt"
	"syscall"
)

// Operation is a file system write that a process is about to make.
type Operation struct {
	Syscall string
	Path    string // of the open file; "" for a system call that takes path names
	// AllocatesSpace is true if the system call may allocate disk space.
	AllocatesSpace bool
}

func (o Operation) String() string { return fmt.Sprint(o.Syscall, " ", o.Path) }

// Action is the response to an Operation: Proceed, Kill, or an errno that the system call
// returns without running.
type Action = syscall.Errno

// The actions that are not an errno.
const (
	Proceed Action = 0
	Kill    Action = 1 << 16 // kills the process before the system call has any effect
)
