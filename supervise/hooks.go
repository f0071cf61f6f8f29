package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"hop/hook"
	"hop/internal/proc"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/supervise/session"
)

// hookHandler turns a hook's event into a session event, and the session's reply
// into the hook's. It does the I/O of both on the connection's goroutine.
type hookHandler struct {
	supervisor *supervisor
	replies    replyCache
	messages   hook.MessageTracker
}

func (h *hookHandler) serveHook(conn *net.UnixConn, request Request) {
	event := *request.Event
	h.messages.TrackEvent(&event)
	var reply session.SendReply
	hookReply := h.replies.loadOrCompute(event, func() hook.Reply {
		if event.Kind == hook.ToolStart && event.Tool != nil {
			if denial := h.admitToolCall(event.Tool); denial != "" {
				return hook.Reply{Block: denial}
			}
		}
		pending := newPendingRequest(conn)
		reply = h.supervisor.loop.call(pending, h.newHookEvent(event, pending))
		return h.renderReply(event, reply)
	})
	err := WriteMessage(conn, hookReply)
	if (reply.Prompt.State.ID != "" || reply.Notice != "") && (err != nil || isReplyUnread(h.supervisor.workerContext, conn)) {
		h.supervisor.loop.post(session.ReplyLost{Reply: reply})
	}
}

// isReplyUnread waits for the peer to close conn, and reports whether it left data
// unread. Linux reports that as ECONNRESET; macOS does not report it.
func isReplyUnread(ctx context.Context, conn *net.UnixConn) bool {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.CloseWrite()
	_, err := conn.Read(make([]byte, 1))
	return errors.Is(err, syscall.ECONNRESET)
}

// admitToolCall logs a tool call, and returns why it is denied or "".
func (h *hookHandler) admitToolCall(tool *hook.Tool) (denial string) {
	s := h.supervisor
	if denial = findWriteDenial(s.recorder, tool.Writes); denial != "" {
		s.log.WriteNotice(denial)
		return denial
	}
	s.log.WriteToolCall(tool)
	if process := s.process.Load(); process != nil && tool.Command != "" {
		process.sampler.resetInterval()
	}
	return ""
}

// newHookEvent adds to event what the state machine cannot read for itself.
func (h *hookHandler) newHookEvent(event hook.Event, request *pendingRequest) session.HookReceived {
	s, conversation := h.supervisor, h.supervisor.loop.State().Conversation
	received := session.HookReceived{Event: event, Request: request}
	if !conversation.IsProcessStable || conversation.ID != event.Conversation {
		// The hook's parent is a shell that the harness started for this one event.
		received.Process, received.IsKnownProcessAlive = proc.IdentifyParent(event.Caller.ParentPID), conversation.Process.IsAlive()
	}
	if event.Kind == hook.Stop && event.Subagent == "" && (conversation.ID == event.Conversation || !conversation.HasSentEvent) {
		s.log.WriteLine(event.Message)
	}
	if received.IsConnected = event.Kind == hook.Stop && isConnected(request); event.Kind == hook.Stop && s.harness != nil {
		received.ReceiveTime, received.Sample = time.Now(), s.harness.ReadActivity(event.Conversation, cmp.Or(event.Transcript, conversation.Transcript))
		event.IsContinuedByStopHook = event.IsContinuedByStopHook && !s.loop.State().Turn.IsContinuedByHop
		received.HasOtherStopHooks = event.Subagent == "" && s.harness.HasOtherStopHooks(hook.StopHookQuery{
			Event: event, Args: s.spec.Command, Env: s.project.Env, WorkspaceDir: s.recorder.Sandbox.Dir, RootDir: s.project.Root.Dir,
		})
	}
	if event.Kind == hook.Stop && s.harness != nil && s.loop.State().IsAdopted {
		processes := proc.SampleProcesses([]proc.ID{cmp.Or(received.Process, conversation.Process)})
		received.IsOneShot = len(processes) == 1 && s.harness.IsOneShot(processes[0].Argv)
	}
	if event.Kind == hook.PromptSubmit {
		received.Verdict = s.readStopVerdict()
	}
	return received
}

// readStopVerdict reads whether other stop hooks have let the turn end, if the session awaits that.
func (s *supervisor) readStopVerdict() hook.StopVerdict {
	state := s.loop.State()
	if stopTime, isAwaiting := state.ProvisionalStopTime(); isAwaiting {
		return s.harness.ReadStopVerdict(state.Conversation.ID, state.Conversation.Transcript, stopTime)
	}
	return hook.VerdictPending
}

func (h *hookHandler) renderReply(event hook.Event, reply session.SendReply) hook.Reply {
	s := h.supervisor
	rendered := hook.Reply{Continue: reply.Continue, Context: reply.Context}
	if reply.Notice != "" {
		s.log.WriteNotice(reply.Notice)
		rendered.Notice = "hop: " + redact.SanitizeText(reply.Notice)
	}
	switch {
	case reply.Err != nil && event.Kind == hook.PromptSubmit:
		rendered.Block = "Hop blocked this prompt, because it could not " + usererr.Describe(reply.Err)
	case reply.Err != nil:
	case event.Kind == hook.PromptSubmit && reply.Prompt.State.ID != "":
		rendered.Context = s.buildPromptContext(reply)
	case reply.NeedsBriefing:
		rendered.Context = s.buildBriefing()
	case event.Kind == hook.ToolEnd && event.Tool != nil:
		rendered.Context = s.collisions.waitForWarning(s.workerContext, event, reply.IsMainAgent)
	}
	return rendered
}

// replyCacheSize bounds replyCache. A duplicate follows its original within
// milliseconds, because two registrations of a hook run together.
const replyCacheSize = 256

// replyCache holds the replies to the newest events that have a Key, so that an
// event which arrives twice is handled once.
type replyCache struct {
	mu      sync.Mutex
	keys    []string // oldest first
	replies map[string]func() hook.Reply
}

// loadOrCompute calls compute for the first occurrence of event. A duplicate waits
// for that reply, and gets only its Block.
func (c *replyCache) loadOrCompute(event hook.Event, compute func() hook.Reply) hook.Reply {
	if event.Key == "" {
		return compute()
	}
	key := fmt.Sprint(event.Conversation, "\x00", event.Kind, "\x00", event.Key)
	c.mu.Lock()
	if load, isDuplicate := c.replies[key]; isDuplicate {
		c.mu.Unlock()
		return load()
	}
	if c.replies == nil {
		c.replies = map[string]func() hook.Reply{}
	}
	result := make(chan hook.Reply, 1)
	c.replies[key] = sync.OnceValue(func() hook.Reply { return <-result })
	if c.keys = append(c.keys, key); len(c.keys) > replyCacheSize {
		delete(c.replies, c.keys[0])
		c.keys = c.keys[1:]
	}
	c.mu.Unlock()
	reply := compute()
	result <- hook.Reply{Block: reply.Block}
	return reply
}
