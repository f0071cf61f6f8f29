package wrap

import (
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"

	"hop/internal/usererr"
)

const (
	detachKey = `ctrl+\`
	// maxQueuedInputBytes limits the input queued for a program that is not reading. Queuing keeps
	// the detach key working in that case.
	maxQueuedInputBytes = 64 << 20
)

// Attach connects t to the program that Serve exposes on the other end of conn, until the user
// presses Ctrl-\ or the server disconnects. It always closes conn and restores the terminal. The
// error is the cause of ctx, a *SignalError, or a connection failure.
func Attach(ctx context.Context, conn io.ReadWriteCloser, t Terminal) (DetachReason, error) {
	defer conn.Close()
	if !isTerminal(t.In) || !isTerminal(t.Out) {
		return "", usererr.New(usererr.Usage, "attaching needs a terminal for both input and output").
			WithHint("hop logs -f follows the output without one")
	}
	signals := subscribeSignals(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGWINCH, syscall.SIGCONT)
	defer signal.Stop(signals)
	c := &attachClient{console: newConsole(t), encoder: gob.NewEncoder(conn), detached: make(chan struct{})}
	c.inputQueue = newByteQueue(maxQueuedInputBytes, func(p []byte, _ int) { _ = c.encoder.Encode(message{Data: p}) })
	hungUp, stopInput, err := c.console.startReading(c.handleInput)
	if err != nil {
		c.inputQueue.close()
		return "", err
	}
	retry, err := c.console.acquire()
	c.sendSize()

	var reason DetachReason
	var receiveErr error
	received := make(chan struct{})
	go func() {
		defer close(received)
		reason, receiveErr = c.receiveOutput(conn)
	}()
	defer func() {
		c.disconnect(conn)
		<-received
		c.moveCursorToBottom()
		stopInput()
	}()
	for err == nil {
		select {
		case <-received:
			return reason, receiveErr
		case <-c.detached:
			return Detached, nil
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-hungUp:
			err = &SignalError{syscall.SIGHUP}
		case <-retry:
			retry, err = c.console.acquire()
		case s := <-signals:
			if sig, _ := s.(syscall.Signal); sig != syscall.SIGWINCH && sig != syscall.SIGCONT {
				return "", &SignalError{sig}
			}
			retry, err = c.console.acquire()
			c.resizeGroup.Go(c.sendSize)
		}
	}
	return "", err
}

// attachClient is the client side of the attach protocol.
type attachClient struct {
	console     *console
	keys        keyReader
	inputQueue  *byteQueue
	resizeGroup sync.WaitGroup
	resizeMu    sync.Mutex // makes the last size read the last size sent
	detached    chan struct{}
	encoder     *gob.Encoder // its errors are ignored, because receiveOutput reports a broken connection
}

func (c *attachClient) sendSize() {
	c.resizeMu.Lock()
	defer c.resizeMu.Unlock()
	_ = c.encoder.Encode(message{Size: new(convertWinsize(getWinsize(c.console.out)))})
}

func (c *attachClient) handleInput(p []byte) {
	select {
	case <-c.detached:
		return
	default:
	}
	for k := range c.keys.readKeys(p) {
		if k.name == detachKey {
			c.inputQueue.enqueue(p[:k.start])
			close(c.detached)
			return
		}
	}
	c.inputQueue.enqueue(p)
}

func (c *attachClient) receiveOutput(conn io.Reader) (DetachReason, error) {
	defer c.console.closeOnPanic()
	decoder := gob.NewDecoder(conn)
	for {
		var m message
		if err := decoder.Decode(&m); err != nil {
			return "", fmt.Errorf("lost the connection to the program: %w", err)
		}
		if m.Ending != "" {
			return m.Ending, nil
		}
		if m.Repaint {
			c.console.resetModes()
		}
		c.console.writeOutput(m.Data)
	}
}

// disconnect flushes the queued input, with a timeout, and closes conn.
func (c *attachClient) disconnect(conn io.Closer) {
	defer time.AfterFunc(disconnectTimeout/4, func() { _ = conn.Close() }).Stop()
	c.inputQueue.close()
	_ = conn.Close()
	c.resizeGroup.Wait()
}

// moveCursorToBottom prevents the shell prompt from overwriting the content left on the screen.
func (c *attachClient) moveCursorToBottom() {
	isMainScreen := !c.console.modes.isAlternateScreen()
	c.console.resetModes()
	if isMainScreen {
		c.console.writeOutput([]byte(ansi.CursorDown(maxRows) + "\r\n"))
	}
}
