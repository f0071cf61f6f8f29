package supervise

import (
	"bufio"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"hop/hook"
	"hop/internal/fiforpc"
	"hop/internal/poll"
	"hop/internal/usererr"
	"hop/supervise/session"
)

const (
	// requestTimeout bounds how long a caller may take to send its request.
	requestTimeout = 10 * time.Second
	// loadTimeout is how long a follow-up waits for an agent that is still loading.
	loadTimeout = time.Minute
)

// server accepts a session's connections. The socket is in the sandbox's temporary
// directory, which only this user can enter.
type server struct {
	supervisor  *supervisor
	hooks       *hookHandler
	listener    *net.UnixListener
	linkPath    string // a link to the socket, for hooks that are installed in settings
	stopProxies func()
	handlers    sync.WaitGroup
}

// listen starts the server. Every request but a stop waits until the agent runs.
func (s *supervisor) listen() (*server, error) {
	socket := filepath.Join(s.recorder.Sandbox.TempDir, ".hop.sock")
	s.record.Socket = socket
	os.Remove(socket) // a dead supervisor's, since this one has locked the sandbox
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("listen for the agent's hooks: %w", err)
	}
	srv := &server{supervisor: s, hooks: &hookHandler{supervisor: s}, listener: listener}
	if s.spec.isAdopted() {
		srv.linkPath = hook.ConversationLinkPath(s.project.Root.CommonDir, s.spec.Harness, s.spec.Conversation)
		os.Remove(srv.linkPath)
		err = errors.Join(os.MkdirAll(filepath.Dir(srv.linkPath), 0o700), os.Symlink(socket, srv.linkPath))
	}
	if err == nil {
		srv.stopProxies, err = fiforpc.Listen(s.recorder.Sandbox.TempDir, s.runProxiedCommand)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	srv.handlers.Go(srv.acceptConnections)
	return srv, nil
}

func (srv *server) acceptConnections() {
	for {
		if conn, err := srv.listener.AcceptUnix(); err == nil {
			srv.handlers.Go(func() { srv.serveConnection(conn) })
		} else if errors.Is(err, net.ErrClosed) {
			return
		} else {
			time.Sleep(10 * time.Millisecond) // out of file descriptors
		}
	}
}

// stopAccepting closes the socket. It must precede the release of the sandbox, after
// which the socket's path may be another session's.
func (srv *server) stopAccepting() {
	if srv.linkPath != "" {
		os.Remove(srv.linkPath)
	}
	srv.listener.Close()
	srv.stopProxies()
	hook.RemoveElectionLinks(srv.supervisor.record.Socket)
}

var errUnknownRequest = usererr.New(usererr.Unsupported, "this agent's supervisor does not know that request, so it did nothing").
	WithHint("it may run another version of Hop; restart the agent with `hop cancel` and `hop resume`")

func (srv *server) serveConnection(conn *net.UnixConn) {
	defer conn.Close()
	s := srv.supervisor
	_ = conn.SetReadDeadline(time.Now().Add(requestTimeout))
	line, err := bufio.NewReader(io.LimitReader(conn, 2*hook.MaxPayloadBytes)).ReadBytes('\n')
	if err != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	var request Request
	var handle func(*net.UnixConn, Request)
	switch err := json.Unmarshal(line, &request); {
	case err != nil || len(request.Unknown) > 0:
	case request.Stop != nil:
		s.loop.post(session.StopRequested{Cause: request.Stop.Cause(), SkipGracePeriod: request.Stop.Force})
		<-s.ended
		_ = WriteMessage(conn, Response{})
		return
	case request.Event != nil:
		handle = srv.hooks.serveHook
	case request.Attach:
		handle = srv.serveAttach
	case request.Refresh || request.Prompt != "":
		handle = srv.serveTyping
	}
	if handle == nil {
		_ = WriteMessage(conn, Response{Error: errUnknownRequest})
		return
	}
	select {
	case <-s.ready:
		handle(conn, request)
	case <-s.loop.done:
	}
}

// serveTyping serves `hop prompt` and `hop refresh`. A session that is stopping gives
// no response, after which the client waits for its end and resumes the agent.
func (srv *server) serveTyping(conn *net.UnixConn, request Request) {
	s := srv.supervisor
	ctx, cancel := context.WithTimeoutCause(context.Background(), loadTimeout,
		usererr.New(usererr.Failed, "the agent has not started, so nothing was typed").WithHint("`hop attach %s` shows its screen", s.loop.State().Turn.Attempt.Short()))
	defer cancel()
	var reply session.SendReply
	reply.Err = poll.Until(ctx, poll.Interval, func() (bool, error) {
		s.observeActivity()
		return request.Refresh || !s.loop.State().IsAgentLoading(), nil
	})
	if pending := newPendingRequest(conn); reply.Err == nil && request.Refresh {
		reply = s.loop.call(pending, session.RefreshRequested{Request: pending})
	} else if reply.Err == nil {
		reply = s.loop.call(pending, session.FollowUpRequested{Request: pending, Text: request.Prompt})
	}
	receipt := NewPromptReceipt(reply.Prompt.Attempt, s.recorder.Sandbox.Dir)
	if reply.Err == nil && receipt.Attempt == "" { // a refresh that left nothing to fix
		receipt, reply.Err = LoadPromptReceipt(s.recorder)
		receipt.State = ""
	}
	if !errors.Is(reply.Err, session.ErrStopping) {
		_ = WriteMessage(conn, newResponse(receipt, reply.Err)) // the ledger has what a departed caller misses
	}
}

// serveAttach gives the client the screen of a background agent.
func (srv *server) serveAttach(conn *net.UnixConn, _ Request) {
	s := srv.supervisor
	screen := s.backgroundScreen()
	if screen == nil {
		_ = WriteMessage(conn, Response{Error: usererr.New(usererr.Unsupported, "this agent does not run in the background").
			WithHint("go to the terminal or editor that started it; `hop logs -f %s` follows it from here", s.loop.State().Turn.Attempt.Short())})
		return
	}
	s.loop.post(session.AttachmentChanged{Delta: +1})
	defer s.loop.post(session.AttachmentChanged{Delta: -1})
	// With no newline, which the client would take for part of the screen.
	if _, err := io.WriteString(conn, "{}"); err == nil {
		_ = screen.Serve(conn) // however the client leaves, the agent continues
	}
}
