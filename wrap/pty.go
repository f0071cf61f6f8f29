package wrap

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// maxDrainBytes is well above the kernel's pseudo-terminal buffer size. It ends the drain if a
// surviving process keeps writing.
const maxDrainBytes = 256 << 10

// pseudoTerminal is both ends of a PTY. The slave stays open until close, because macOS discards
// unread output when its last descriptor closes.
type pseudoTerminal struct {
	master, slave *os.File
	close         func() error // idempotent
}

func openPTY() (pseudoTerminal, error) {
	original, slave, err := pty.Open()
	if err != nil {
		return pseudoTerminal{}, fmt.Errorf("open a pseudo-terminal: %w", err)
	}
	defer original.Close()
	// Deadlines work only on a file that is non-blocking when created and whose Fd method is never
	// called, which the pty package does not guarantee.
	fd, err := unix.FcntlInt(original.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	if err != nil {
		return pseudoTerminal{}, errors.Join(fmt.Errorf("prepare a pseudo-terminal: %w", err), slave.Close())
	}
	master := os.NewFile(uintptr(fd), original.Name())
	return pseudoTerminal{master, slave, sync.OnceValue(func() error { return errors.Join(master.Close(), slave.Close()) })}, nil
}

// startReading passes output to sink until drain is called. drain returns when sink has received
// everything written so far, however slow sink is.
func (p pseudoTerminal) startReading(sink func([]byte)) (drain func()) {
	_ = p.master.SetReadDeadline(time.Time{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		buf := make([]byte, 32<<10)
		for {
			n, err := p.master.Read(buf)
			if err != nil { // the deadline, or EIO after a hang-up
				break
			}
			sink(buf[:n])
		}
		for remaining := maxDrainBytes; remaining > 0; {
			n, _ := withFD(p.master, func(fd int) (int, error) { return unix.Read(fd, buf) })
			if n <= 0 {
				break
			}
			sink(buf[:n])
			remaining -= n
		}
	}()
	return func() {
		_ = p.master.SetReadDeadline(time.Now())
		<-done
	}
}

// CaptureOutput runs cmd with its output on a pseudo-terminal of the given size, and returns that
// output, even if cmd fails.
func CaptureOutput(cmd *exec.Cmd, size Size) (string, error) {
	terminal, err := openPTY()
	if err != nil {
		return "", err
	}
	defer func() { _ = terminal.close() }()
	terminal.resize(size.clamp().toWinsize())
	var output []byte
	drain := terminal.startReading(func(p []byte) { output = append(output, p...) })
	cmd.Stdout, cmd.Stderr = terminal.slave, terminal.slave
	err = cmd.Run()
	drain()
	return string(bytes.ReplaceAll(output, []byte("\r\n"), []byte("\n"))), err
}

// lineDiscipline describes how the kernel processes the program's input.
type lineDiscipline struct {
	canonical bool // the kernel buffers and edits whole lines
	echo      bool
}

func (p pseudoTerminal) readLineDiscipline() lineDiscipline {
	// Both ends report the same settings, but only the master works after a hang-up.
	t, err := getTermios(p.master)
	if err != nil {
		return lineDiscipline{canonical: true}
	}
	return lineDiscipline{canonical: t.Lflag&unix.ICANON != 0, echo: t.Lflag&unix.ECHO != 0}
}

// hasUnreadInput reports whether input is queued for the program.
func (p pseudoTerminal) hasUnreadInput() bool {
	n, _ := withFD(p.slave, func(fd int) (int, error) { return unix.IoctlGetInt(fd, ioctlUnreadBytes) })
	return n > 0
}

// withFD calls use with the descriptor of f, without changing its blocking mode.
func withFD[T any](f *os.File, use func(fd int) (T, error)) (value T, err error) {
	conn, err := f.SyscallConn()
	if err != nil {
		return value, err
	}
	if controlErr := conn.Control(func(fd uintptr) { value, err = use(int(fd)) }); controlErr != nil {
		return value, controlErr
	}
	return value, err
}

func getTermios(f *os.File) (*unix.Termios, error) {
	return withFD(f, func(fd int) (*unix.Termios, error) { return unix.IoctlGetTermios(fd, ioctlGetTermios) })
}

func setTermios(f *os.File, t *unix.Termios) error {
	_, err := withFD(f, func(fd int) (any, error) { return nil, unix.IoctlSetTermios(fd, ioctlSetTermios, t) })
	return err
}

func isTerminal(f *os.File) bool {
	_, err := getTermios(f)
	return err == nil
}

// getWinsize returns the zero value if the size is unknown.
func getWinsize(f *os.File) unix.Winsize {
	size, err := withFD(f, func(fd int) (*unix.Winsize, error) { return unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ) })
	if err != nil {
		return unix.Winsize{}
	}
	return *size
}

// resize sets the window size. The kernel sends SIGWINCH if it changed.
func (p pseudoTerminal) resize(size unix.Winsize) {
	_, _ = withFD(p.master, func(fd int) (any, error) { return nil, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &size) })
}

// isBackgroundJob reports whether f is the controlling terminal and another job is in the
// foreground.
func isBackgroundJob(f *os.File) bool {
	group, err := getForegroundGroup(f)
	return err == nil && group != 0 && group != unix.Getpgrp()
}

func getForegroundGroup(f *os.File) (int, error) {
	return withFD(f, func(fd int) (int, error) { return unix.IoctlGetInt(fd, unix.TIOCGPGRP) })
}
