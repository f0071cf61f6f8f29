// Package wrap relays terminal input and output between a user and a program.
//
// A [Foreground] puts a transparent pseudo-terminal between the program and the user's terminal. A
// [Background] gives the program an emulated terminal, to which a user can connect with [Attach].
// Both are used the same way:
//
//	w, err := wrap.NewForeground(terminal, options)
//	defer w.Close()
//	child := start(w.Files())
//	err = w.Run(ctx, child)
//
// Neither starts the program itself.
package wrap

import (
	"io"
	"os"
	"syscall"
)

// Terminal is a user's standard files. Any of them may be redirected.
type Terminal struct{ In, Out, Err *os.File }

// Files holds the standard files for the program. The wrapper closes them.
type Files struct {
	Stdin, Stdout, Stderr *os.File
	// Terminal is true if Stdin is a pseudo-terminal, which must become the controlling terminal of
	// a new session.
	Terminal bool
}

// Child is the running program.
type Child interface {
	Signal(syscall.Signal) error
	// Stopped receives when the program has been suspended.
	Stopped() <-chan struct{}
	// Done is closed when it has exited.
	Done() <-chan struct{}
	// WasSignaled reports, after Done, whether a signal terminated it.
	WasSignaled() bool
}

// Options configures output logging and input capture. Only OutputLog may be nil.
type Options struct {
	// OutputLog receives a copy of the program's raw output, from a separate goroutine. If its
	// backlog exceeds 4 MiB, the backlog is replaced by a line that counts the dropped bytes. Close
	// waits for the last write.
	OutputLog io.Writer

	// OnLine is called when the user presses Enter on a line not known to be blank. The program has
	// already received the text, but receives Enter only if OnLine returns nil; an error is shown
	// to the user. OnLine must not call Paste or Close.
	OnLine func(Line) error

	// OnKey is called with the name, such as "enter", or the text of each key press. It must not
	// block.
	OnKey func(key string)
}

// Line is a line of input, reconstructed from keystrokes.
type Line struct {
	Text string
	// Exact is false if history, completion or an unknown key may have made the program's line
	// differ from Text, which then contains only the typed text.
	Exact bool
	// Hidden is true, and Text is empty, if the input was not echoed.
	Hidden bool
}

// Size is a terminal's size in cells.
type Size struct{ Cols, Rows int }
