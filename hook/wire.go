package hook

import (
	"bufio"
	"encoding/json/v2"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// SocketVariable is the environment variable that names a supervisor's socket.
const SocketVariable = "HOP_SOCKET"

// MaxPayloadBytes limits the hook input of one event. The encoded [Request] can be somewhat larger.
const MaxPayloadBytes = 64 << 20

// Request is the message that hop-hook sends: one JSON line per connection. The response is one
// JSON line with a [Reply]. A supervisor that accepts other requests on the socket embeds this
// type.
type Request struct {
	Event *Event `json:"event,omitempty"`
}

// ConversationKey returns a file name for a conversation, whatever characters id contains.
func ConversationKey(harness, id string) string {
	sum := fnv.New128a()
	_, _ = sum.Write([]byte(id)) // hash writes never fail
	return fmt.Sprintf("%s-%x", harness, sum.Sum(nil))
}

// ConversationLinkPath returns the path of the symlink through which installed hooks find the
// socket of a conversation's supervisor. The link's target must be absolute.
func ConversationLinkPath(commonDir, harness, id string) string {
	return filepath.Join(commonDir, "hop", "conversations", ConversationKey(harness, id))
}

// dialSocket connects to a Unix socket. It avoids package net, which links the C resolver if cgo is
// available and so adds dynamic loading to every start.
func dialSocket(socket string) (*os.File, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, fmt.Errorf("open a socket: %w", err)
	}
	syscall.CloseOnExec(fd)
	// Deadlines require a non-blocking file. A Unix socket's connect still completes immediately.
	if err = syscall.SetNonblock(fd, true); err == nil {
		err = syscall.Connect(fd, &syscall.SockaddrUnix{Name: socket})
	}
	if err != nil {
		_ = syscall.Close(fd)
		return nil, fmt.Errorf("connect to the supervisor at %s: %w", socket, err)
	}
	return os.NewFile(uintptr(fd), socket), nil
}

// sendEvent sends event and waits until deadline for the reply.
func sendEvent(conn *os.File, event *Event, deadline time.Time) (Reply, error) {
	if err := conn.SetDeadline(deadline); err != nil {
		return Reply{}, err
	}
	if err := writeJSONLine(conn, Request{Event: event}); err != nil {
		return Reply{}, fmt.Errorf("send to the supervisor: %w", err)
	}
	line, err := bufio.NewReader(conn).ReadBytes('\n')
	if err != nil {
		return Reply{}, fmt.Errorf("the supervisor did not reply: %w", err)
	}
	var reply Reply
	if err := json.Unmarshal(line, &reply); err != nil {
		return Reply{}, fmt.Errorf("decode the supervisor's reply: %w", err)
	}
	return reply, nil
}
