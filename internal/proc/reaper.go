package proc

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// Main runs the reaper and never returns if Start launched this process as one. Every binary that
// uses Start or Run must call it first in main or TestMain.
func Main() {
	if len(os.Args) != 1 || os.Args[0] != reaperName {
		return
	}
	runReaper()
	// os.Exit would run exit hooks, which sleep for a second in a -race build.
	syscall.Exit(0)
}

func runReaper() {
	// The reaper must survive signals sent to its tree or its owner. It catches them, because the
	// program would inherit an ignored disposition.
	catchSignals(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGPIPE)
	hangups := make(chan os.Signal, 1)
	catchSignals(hangups, syscall.SIGHUP)

	var req reaperRequest
	if gob.NewDecoder(os.Stdin).Decode(&req) != nil {
		return
	}
	encoder := gob.NewEncoder(os.Stdout)
	send := func(r reaperReport) { _ = encoder.Encode(r) } // the owner may have exited
	record, first := startProgram(req)
	send(first)
	if first.Failure != "" {
		return
	}
	if record.Terminal {
		go forwardHangup(hangups, record.Program)
	}
	ownerExited := make(chan struct{})
	go func() {
		defer close(ownerExited)
		_, _ = io.Copy(io.Discard, os.Stdin)
		if req.Tied {
			_, _ = FindTree(record).Terminate(context.Background(), runGracePeriod)
		}
	}()
	reapChildren(record, send)
	if record.NoSubreaper {
		// While the reaper is alive, its session id identifies the tree's members.
		<-ownerExited
	}
}

// catchSignals relays signals to c, except those ignored at startup, as under nohup.
func catchSignals(c chan<- os.Signal, signals ...os.Signal) {
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(c, sig)
		}
	}
}

// forwardHangup sends SIGHUP to the program's process group, as a shell does, because the kernel
// sends it only to the session leader.
func forwardHangup(hangups <-chan os.Signal, program ID) {
	<-hangups
	_ = signalGroup(program, syscall.SIGHUP)
	_ = signalGroup(program, syscall.SIGCONT)
}

func startProgram(req reaperRequest) (Record, reaperReport) {
	record, err := prepareReaper(req)
	if err != nil {
		return record, reaperReport{Failure: err.Error()}
	}
	files := []uintptr{programStdin, programStdout, programStderr}
	for _, fd := range files {
		syscall.CloseOnExec(int(fd))
	}
	withMarker := exec.Cmd{Env: append(req.Env, record.formatMarker())}
	pid, err := syscall.ForkExec(req.Path, req.Argv, &syscall.ProcAttr{
		Dir: record.Dir, Env: withMarker.Environ(), Files: files,
		Sys: &syscall.SysProcAttr{Setpgid: req.Tied, Foreground: record.Terminal, Ctty: programStdin},
	})
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		return record, reaperReport{Failure: err.Error(), Errno: errno}
	}
	for _, fd := range files {
		_ = syscall.Close(int(fd))
	}
	// Leave the caller's process group, so that stopping or killing that job does not affect the
	// reaper. This fails, harmlessly, if the reaper is already a session leader.
	_, _ = syscall.Setsid()
	// Identify fails only if the program is already exiting.
	record.Program, _ = Identify(pid)
	record.Program.PID = pid
	return record, reaperReport{Record: encodeRecord(record)}
}

// prepareReaper sets the process attributes that must precede the fork, and completes the record.
func prepareReaper(req reaperRequest) (record Record, err error) {
	record = req.Record.decode()
	if record.Reaper, err = IdentifySelf(); err != nil {
		return record, err
	}
	if record.Session, err = unix.Getsid(0); err != nil {
		return record, err
	}
	record.NoSubreaper = record.NoSubreaper || !becomeSubreaper()
	if len(req.Writable) > 0 {
		if err := restrictWrites(record.Dir, req.Writable); err != nil {
			return record, fmt.Errorf("confine writes: %w", err)
		}
	}
	return record, nil
}

// reapChildren waits for children until none remain, and reports the program's stops and exit.
func reapChildren(record Record, send func(reaperReport)) {
	program := record.Program.PID
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return
		case pid != program:
		case status.Exited() || status.Signaled():
			program = 0 // an orphan may later reuse the pid
			_, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
			exit := Exit{Code: status.ExitStatus(), Signal: max(status.Signal(), 0)} // each method returns -1 if inapplicable
			send(reaperReport{Exit: exit, Empty: !record.NoSubreaper && errors.Is(err, syscall.ECHILD)})
		default:
			send(reaperReport{Stopped: true})
		}
	}
}
