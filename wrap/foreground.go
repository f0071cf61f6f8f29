package wrap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hop/internal/usererr"
)

const (
	// exitGracePeriod is how long Run keeps relaying after it forwards SIGTERM or SIGHUP.
	exitGracePeriod = 3 * time.Second
	// suspendTimeout is how long to wait for this process's own SIGTSTP to take effect.
	suspendTimeout = 200 * time.Millisecond
)

// Foreground runs a program on the user's terminal.
//
// It relays only if both input and output are terminals. Otherwise other programs in a pipeline may
// need the terminal unchanged, so the program inherits the user's files and Options is ignored.
type Foreground struct {
	terminal     Terminal
	signals      chan os.Signal
	gracePeriod  time.Duration
	stopSignal   syscall.Signal // the SIGTERM or SIGHUP that started the grace period
	graceExpired <-chan time.Time

	console         *console // nil, like relay, if not relaying
	relay           *relay
	restoreTerminal func() // set if not relaying
}

// NewForeground prepares the standard files for a program. Until Close, the signals that Run
// forwards do not terminate this process.
func NewForeground(t Terminal, options Options) (*Foreground, error) {
	f := &Foreground{terminal: t, gracePeriod: exitGracePeriod}
	if isTerminal(t.In) && isTerminal(t.Out) {
		if err := f.openRelay(options); err != nil {
			return nil, err
		}
	} else {
		f.restoreTerminal = saveTerminalState(t)
	}
	f.signals = subscribeSignals(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGCONT)
	return f, nil
}

func (f *Foreground) openRelay(options Options) (err error) {
	f.console = newConsole(f.terminal)
	if f.relay, err = newRelay(options, &f.console.modes, f.ShowNotice, f.console.closeOnPanic); err != nil {
		return err
	}
	f.resize()
	if isBackgroundJob(f.terminal.In) {
		return nil // the current settings belong to the shell's line editor
	}
	settings, err := getTermios(f.terminal.In)
	if err == nil {
		err = setTermios(f.relay.pty.slave, settings)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("copy the terminal's settings: %w", err), f.relay.close())
	}
	return nil
}

// Files returns the standard files for the program.
func (f *Foreground) Files() Files {
	if f.relay == nil {
		return Files{Stdin: f.terminal.In, Stdout: f.terminal.Out, Stderr: f.terminal.Err}
	}
	slave := f.relay.pty.slave
	files := Files{Stdin: slave, Stdout: slave, Stderr: f.terminal.Err, Terminal: true}
	if isTerminal(f.terminal.Err) {
		files.Stderr = slave
	}
	return files
}

// Run relays until the program exits, and returns with its output written and the terminal
// restored. It may be called once.
//
// Signals sent to this process are forwarded to the program. If the program is still running 3
// seconds after SIGTERM, SIGHUP or a terminal hang-up, Run returns a *SignalError. If ctx is done,
// it returns the cause. In both cases the caller must terminate the program.
func (f *Foreground) Run(ctx context.Context, child Child) error {
	if f.relay == nil {
		return f.runDirect(ctx, child)
	}
	hungUp, stopInput, err := f.console.startReading(f.relay.handleInput)
	if err != nil {
		return err
	}
	defer stopInput()
	defer f.relay.closeInput()
	retry, err := f.console.acquire()
	if errors.Is(err, syscall.EIO) {
		err = &SignalError{syscall.SIGHUP} // the terminal has already hung up
	}
	drain := f.relay.pty.startReading(f.handleOutput)
	defer func() { drain() }()

	for err == nil {
		select {
		case <-child.Done():
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-f.graceExpired:
			return &SignalError{f.stopSignal}
		case <-hungUp:
			hungUp = nil
			f.forwardSignal(child, syscall.SIGHUP)
		case <-retry:
			retry = f.resume()
		case <-child.Stopped():
			drain()
			f.suspend()
			retry = f.resume()
			drain = f.relay.pty.startReading(f.handleOutput)
			f.continueChild(child)
		case sig := <-f.signals:
			switch sig {
			case syscall.SIGWINCH:
				f.resize()
			case syscall.SIGCONT:
				retry = f.resume()
			default:
				f.forwardSignal(child, sig)
			}
		}
	}
	return err
}

func (f *Foreground) handleOutput(p []byte) {
	defer f.console.closeOnPanic()
	f.console.writeOutput(p)
	f.relay.recordOutput(p)
}

func (f *Foreground) resize() { f.relay.pty.resize(getWinsize(f.terminal.Out)) }

// suspend stops this process's job as Ctrl-Z would, and returns when it is continued. In an
// orphaned process group the kernel discards SIGTSTP, and the program continues as it would without
// a wrapper.
func (f *Foreground) suspend() {
	f.console.release()
	continued := subscribeSignals(syscall.SIGCONT)
	defer signal.Stop(continued)
	_ = syscall.Kill(0, syscall.SIGTSTP)
	select {
	case <-continued:
	case <-time.After(suspendTimeout):
	}
}

// resume reacquires the terminal, or returns a channel that fires when the caller should retry.
func (f *Foreground) resume() (retry <-chan time.Time) {
	retry, _ = f.console.acquire() // fails only after a hang-up, which the input reader reports
	f.resize()
	return retry
}

func (f *Foreground) continueChild(child Child) {
	_ = child.Signal(syscall.SIGCONT)
	if f.console.modes.isAlternateScreen() {
		_ = child.Signal(syscall.SIGWINCH) // leaving the alternate screen erased it, so request a redraw
	}
}

// runDirect waits for a program that shares this process's files and process group, and therefore
// receives keyboard signals directly.
func (f *Foreground) runDirect(ctx context.Context, child Child) error {
	for {
		select {
		case <-child.Done():
			if child.WasSignaled() {
				f.restoreTerminal()
			}
			return nil
		case <-ctx.Done():
			f.restoreTerminal()
			return context.Cause(ctx)
		case <-f.graceExpired:
			f.restoreTerminal()
			return &SignalError{f.stopSignal}
		case sig := <-f.signals:
			isFromKeyboard := (sig == syscall.SIGINT || sig == syscall.SIGQUIT) && isForegroundJob()
			if !isFromKeyboard && sig != syscall.SIGWINCH && sig != syscall.SIGCONT {
				f.forwardSignal(child, sig)
			}
		}
	}
}

// saveTerminalState saves the terminal's settings, for a program that may be killed before it can
// restore them. If they have changed, the returned function restores them and resets common modes.
func saveTerminalState(t Terminal) func() {
	for _, tty := range []*os.File{t.Out, t.Err, t.In} {
		before, err := getTermios(tty)
		if err != nil {
			continue
		}
		return func() {
			after, err := getTermios(tty)
			if err == nil && *after != *before && !isBackgroundJob(tty) {
				_, _ = tty.WriteString(resetCommonModes)
				_ = setTermios(tty, before)
			}
		}
	}
	return func() {}
}

// isForegroundJob reports whether this process is in its terminal's foreground process group.
func isForegroundJob() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	group, err := getForegroundGroup(tty)
	return err == nil && group == unix.Getpgrp()
}

// forwardSignal sends received to child, and starts the grace period at SIGTERM or SIGHUP.
func (f *Foreground) forwardSignal(child Child, received os.Signal) {
	sig, _ := received.(syscall.Signal)
	if sig == syscall.SIGHUP && f.stopSignal == sig {
		return // a hang-up arrives both as a signal and as end of input
	}
	_ = child.Signal(sig) // fails only if it has exited, which Done reports
	if f.graceExpired == nil && (sig == syscall.SIGTERM || sig == syscall.SIGHUP) {
		f.stopSignal, f.graceExpired = sig, time.After(f.gracePeriod)
	}
}

// Paste writes text and Enter to the program's input; see [Background.Paste].
func (f *Foreground) Paste(ctx context.Context, text string) error {
	if f.relay == nil {
		return usererr.New(usererr.Unsupported, "the program's input or output is redirected, so nothing can be typed into it").
			WithHint("send the follow-up when it has exited")
	}
	return f.relay.pasteText(ctx, text)
}

// ShowNotice shows text while the terminal is in raw mode, where a plain write to standard error
// would be garbled.
func (f *Foreground) ShowNotice(text string) {
	if f.relay != nil && isTerminal(f.terminal.Err) {
		_, _ = f.terminal.Err.Write(formatNotice(text))
	} else {
		_, _ = fmt.Fprintln(f.terminal.Err, escapeControls(text))
	}
}

// Close restores the terminal if Run has not, and closes the pseudo-terminal, which hangs up any
// process that still uses it. It is idempotent, and may be called from a panicking goroutine.
func (f *Foreground) Close() error {
	defer signal.Stop(f.signals)
	if f.relay == nil {
		return nil
	}
	f.console.close()
	return f.relay.close()
}
