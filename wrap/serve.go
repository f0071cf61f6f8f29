package wrap

import (
	"encoding/gob"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// maxClientBacklogBytes is the backlog above which a client gets a repaint instead.
	maxClientBacklogBytes = 1 << 20
	// disconnectTimeout is how long a client may take to read its final output.
	disconnectTimeout = 2 * time.Second
)

// DetachReason is the reason that Attach returned.
type DetachReason string

// The values of DetachReason.
const (
	Detached DetachReason = "detached" // the user pressed Ctrl-\
	Exited   DetachReason = "exited"   // the program exited
	Replaced DetachReason = "replaced" // another client attached
)

// message is the unit of the attach protocol, encoded with gob. The two ends may be different
// versions, so the field names must not change. A client's first message has Size, and its later
// ones have Size or Data. A server's last message has Ending.
type message struct {
	Data    []byte
	Size    *Size
	Repaint bool // Data is a full repaint, for a terminal in its default modes
	Ending  DetachReason
}

// clientConn is the server side of the attach protocol.
type clientConn struct {
	conn           io.Closer
	encoder        *gob.Encoder
	outputQueue    *byteQueue
	disconnectOnce sync.Once
}

// Serve sends the program's output to the Attach client on the other end of conn, and forwards its
// input and size. It closes conn and returns when the client disconnects, another client attaches
// or the program exits. A slow client never blocks the program. Closing conn must unblock its reads
// and writes.
func (b *Background) Serve(conn io.ReadWriteCloser) error {
	defer conn.Close()
	decoder := gob.NewDecoder(conn)
	var hello message
	if err := decoder.Decode(&hello); err != nil {
		return fmt.Errorf("read the attach client's first message: %w", err)
	}
	client := b.attachClient(conn, hello.Size)
	defer b.detachClient(client)
	for {
		var m message
		if decoder.Decode(&m) != nil {
			return nil //nolint:nilerr // a client detaches by closing the connection
		}
		b.mu.Lock()
		isCurrent := b.client == client
		if isCurrent {
			b.resize(m.Size)
		}
		b.mu.Unlock()
		if isCurrent && len(m.Data) > 0 {
			b.relay.handleInput(m.Data)
		}
	}
}

// attachClient replaces the attached client. Only one is allowed, because two terminals would both
// reply to each query and could have different sizes.
func (b *Background) attachClient(conn io.ReadWriteCloser, size *Size) *clientConn {
	client := &clientConn{conn: conn, encoder: gob.NewEncoder(conn)}
	hasPainted := false
	client.outputQueue = newByteQueue(maxClientBacklogBytes, func(p []byte, droppedBytes int) {
		m := message{Data: p, Repaint: !hasPainted}
		if droppedBytes > 0 {
			b.mu.Lock()
			client.outputQueue.swapBuffer(nil) // the repaint supersedes the queued output
			m = message{Data: b.screen.buildRepaint(&b.modes), Repaint: true}
			b.mu.Unlock()
		}
		hasPainted = true
		if client.encoder.Encode(m) != nil {
			_ = conn.Close()
		}
	})
	b.mu.Lock()
	b.resize(size)
	client.outputQueue.enqueue(b.screen.buildRepaint(&b.modes))
	displaced, reason := client, Exited
	if !b.isFinished {
		displaced, reason = b.swapClient(client), Replaced
	}
	b.mu.Unlock()
	displaced.disconnect(reason)
	return client
}

func (b *Background) detachClient(client *clientConn) {
	b.mu.Lock()
	if b.client == client {
		b.swapClient(nil)
	}
	b.mu.Unlock()
	_ = client.conn.Close()
	client.disconnect(Detached)
}

// swapClient and resize require the caller to hold b.mu.
func (b *Background) swapClient(client *clientConn) (previous *clientConn) {
	previous, b.client = b.client, client
	b.isAttached.Store(client != nil)
	return previous
}

func (b *Background) resize(size *Size) {
	if size != nil && size.Cols > 0 && size.Rows > 0 {
		b.screen.resize(size.clamp())
		b.relay.pty.resize(size.clamp().toWinsize())
	}
}

// disconnect sends the queued output and reason, and closes the connection.
func (client *clientConn) disconnect(reason DetachReason) {
	if client == nil {
		return
	}
	client.disconnectOnce.Do(func() {
		defer client.conn.Close()
		defer time.AfterFunc(disconnectTimeout, func() { _ = client.conn.Close() }).Stop()
		client.outputQueue.close()
		_ = client.encoder.Encode(message{Ending: reason})
	})
}
