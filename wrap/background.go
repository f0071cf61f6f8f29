package wrap

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxQueuedReplyBytes limits the query replies queued for a program that never reads them.
const maxQueuedReplyBytes = 64 << 10

// Background runs a program on an emulated terminal, which replies to its queries while no client
// is attached. It is safe for concurrent use.
type Background struct {
	relay       *relay
	modes       modeTracker
	replyQueue  *byteQueue
	repliesDone chan struct{} // closed when forwardReplies returns
	isAttached  atomic.Bool   // the attached terminal replies to queries instead of the emulator

	mu         sync.Mutex
	screen     *screen
	client     *clientConn // the attached client, if any
	isFinished bool
}

// NewBackground opens a pseudo-terminal for a program. A zero size means 120 by 40. The caller
// should start the program with TERM=xterm-256color.
func NewBackground(size Size, options Options) (*Background, error) {
	b := &Background{screen: newScreen(size.clamp()), repliesDone: make(chan struct{})}
	var err error
	if b.relay, err = newRelay(options, &b.modes, b.ShowNotice, func() {}); err != nil {
		return nil, err
	}
	b.relay.pty.resize(size.clamp().toWinsize())
	settings, err := getTermios(b.relay.pty.slave)
	if err == nil {
		settings.Iflag |= unix.IUTF8 // so that backspace erases whole characters
		err = setTermios(b.relay.pty.slave, settings)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("set up a pseudo-terminal: %w", err), b.relay.close())
	}
	b.replyQueue = newByteQueue(maxQueuedReplyBytes, func(p []byte, _ int) { _, _ = b.relay.pty.master.Write(p) })
	go b.forwardReplies()
	return b, nil
}

// forwardReplies reads the emulator's query replies. The emulator blocks until each is read.
func (b *Background) forwardReplies() {
	defer close(b.repliesDone)
	buf := make([]byte, 256)
	for {
		n, err := b.screen.emulator.Read(buf)
		if err != nil {
			return
		}
		if n > 0 && !b.isAttached.Load() {
			b.replyQueue.enqueue(buf[:n])
		}
	}
}

// Files returns the standard files for the program.
func (b *Background) Files() Files {
	slave := b.relay.pty.slave
	return Files{Stdin: slave, Stdout: slave, Stderr: slave, Terminal: true}
}

// Run updates the screen until the program has exited and its output is read, or until ctx is done,
// in which case it returns the cause. It may be called once. A program that suspends itself is
// continued, because there is no shell to do so.
func (b *Background) Run(ctx context.Context, child Child) error {
	defer b.finishSession()
	drain := b.relay.pty.startReading(b.handleOutput)
	defer drain()
	for {
		select {
		case <-child.Done():
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-child.Stopped():
			_ = child.Signal(syscall.SIGCONT)
		}
	}
}

func (b *Background) handleOutput(p []byte) {
	b.relay.recordOutput(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.client != nil {
		b.client.outputQueue.enqueue(p)
	}
	b.modes.parseOutput(p)
	b.screen.write(p)
}

// finishSession sends the remaining output to the attached client and disconnects it.
func (b *Background) finishSession() {
	b.relay.closeInput()
	b.mu.Lock()
	b.isFinished = true
	last := b.swapClient(nil)
	b.mu.Unlock()
	last.disconnect(Exited)
}

// Screen returns the current screen as plain text, also after Run.
func (b *Background) Screen() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.screen.emulator.String()
}

// Paste writes text and then Enter to the program's input, without calling OnLine. Control
// characters become visible symbols. If the program enabled bracketed paste, text is bracketed;
// otherwise newlines and tabs become spaces. Paste blocks while the program is not reading. After
// an error, part of text may have been written. After Run returns, the error wraps
// os.ErrProcessDone.
func (b *Background) Paste(ctx context.Context, text string) error {
	return b.relay.pasteText(ctx, text)
}

// ShowNotice shows text to the attached client, if any.
func (b *Background) ShowNotice(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.client != nil {
		b.client.outputQueue.enqueue(formatNotice(text))
	}
}

// Close closes the pseudo-terminal, which hangs up any process that still uses it. It is
// idempotent.
func (b *Background) Close() error {
	b.finishSession()
	b.screen.discardReplies()
	<-b.repliesDone
	defer b.replyQueue.close()
	return b.relay.close()
}
