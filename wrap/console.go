package wrap

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// foregroundPollInterval is how often a background job checks whether it is in the foreground: fg
// sends no signal to a running job.
const foregroundPollInterval = 100 * time.Millisecond

// console is the user's terminal while it displays a program. It starts released: it has the user's
// settings, and its input is not read.
type console struct {
	in, out *os.File
	modes   modeTracker

	mu             sync.Mutex
	stateChanged   *sync.Cond
	savedState     *term.State // non-nil while acquired
	modesSuspended bool        // release has reset the program's modes
	modesActive    bool        // output was written since the modes were last reset
	isClosed       bool
}

func newConsole(t Terminal) *console {
	c := &console{in: t.In, out: t.Out}
	c.stateChanged = sync.NewCond(&c.mu)
	return c
}

// acquire puts the terminal in raw mode and restores the program's modes. If another job is in the
// foreground, it only returns a channel that fires when the caller should retry.
func (c *console) acquire() (retry <-chan time.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		return nil, os.ErrClosed
	}
	if isBackgroundJob(c.in) {
		return time.After(foregroundPollInterval), nil
	}
	// Do this even if already acquired: a shell resets the terminal when its job stops.
	previousState, err := withFD(c.in, term.MakeRaw)
	if err != nil {
		return nil, fmt.Errorf("put the terminal in raw mode: %w", err)
	}
	if c.savedState == nil {
		c.savedState = previousState
	}
	if c.modesSuspended {
		c.modesSuspended, c.modesActive = false, true
		_, _ = c.out.WriteString(c.modes.buildRestoreSequence("", ""))
	}
	c.stateChanged.Broadcast()
	return nil, nil
}

// release restores the terminal. It ignores errors, which mean that the terminal has hung up.
func (c *console) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.modesActive {
		c.modesSuspended, c.modesActive = true, false
		_, _ = c.out.WriteString(c.modes.buildResetSequence())
	}
	if c.savedState != nil && !isBackgroundJob(c.in) {
		_, _ = withFD(c.in, func(fd int) (any, error) { return nil, term.Restore(fd, c.savedState) })
	}
	c.savedState = nil
}

// close releases the terminal permanently.
func (c *console) close() {
	c.mu.Lock()
	c.isClosed = true
	c.stateChanged.Broadcast()
	c.mu.Unlock()
	c.release()
}

// closeOnPanic must be deferred in goroutines, because a panic there skips the caller's Close.
func (c *console) closeOnPanic() {
	if r := recover(); r != nil {
		c.close()
		panic(r)
	}
}

// writeOutput ignores write errors, because the input reader detects a hang-up.
func (c *console) writeOutput(p []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		return
	}
	c.modesActive = true
	c.modes.parseOutput(p)
	_, _ = c.out.Write(p)
}

// resetModes resets the modes that earlier output set, and clears the tracked state.
func (c *console) resetModes() {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = c.out.WriteString(c.modes.buildResetSequence())
	c.modes.clearState()
}

// startReading passes input to handleInput while the console is acquired, and closes hungUp if the
// terminal hangs up. stop closes the console and waits for handleInput to return; it needs no key
// press and consumes no input meant for the shell.
func (c *console) startReading(handleInput func([]byte)) (hungUp <-chan struct{}, stop func(), err error) {
	cancelReader, cancelWriter, err := os.Pipe()
	if err != nil {
		return nil, nil, fmt.Errorf("read the terminal: %w", err)
	}
	disconnected, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		defer c.closeOnPanic()
		buf := make([]byte, 32<<10)
		for c.waitUntilAcquired() {
			n, err := readCancelable(c.in, int(cancelReader.Fd()), buf)
			if err != nil {
				close(disconnected)
				return
			}
			if n > 0 {
				handleInput(buf[:n])
			}
		}
	}()
	return disconnected, func() {
		_ = cancelWriter.Close()
		c.close()
		<-done
		_ = cancelReader.Close()
	}, nil
}

func (c *console) waitUntilAcquired() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.savedState == nil && !c.isClosed {
		c.stateChanged.Wait()
	}
	return !c.isClosed
}

// readCancelable waits until in or cancelReader is readable, and reads only from in. The terminal
// cannot be made non-blocking, because the shell shares that flag.
func readCancelable(in *os.File, cancelReader int, buf []byte) (int, error) {
	return withFD(in, func(fd int) (int, error) {
		readable, canceled, err := waitUntilReadable(fd, cancelReader)
		n := 0
		switch {
		case err != nil || canceled || !readable:
		case isBackgroundJob(in): // Ctrl-Z and bg occurred during the wait, so the input is for the shell
			time.Sleep(foregroundPollInterval)
		default:
			if n, err = unix.Read(fd, buf); n == 0 && err == nil {
				err = unix.EIO
			}
		}
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) {
			return 0, nil
		}
		return n, err
	})
}

// subscribeSignals subscribes to signals, except those ignored at startup, as under nohup.
func subscribeSignals(signals ...os.Signal) chan os.Signal {
	c := make(chan os.Signal, 16)
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(c, sig)
		}
	}
	return c
}

// SignalError reports that this process received a termination signal.
type SignalError struct{ Signal syscall.Signal }

func (e *SignalError) Error() string {
	return fmt.Sprintf("terminated by signal %d (%s)", int(e.Signal), e.Signal)
}
