package supervise

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"hop/internal/poll"
	"hop/supervise/session"
)

// eventLoop applies events to a session's state on one goroutine, and schedules the
// effects. That goroutine never blocks on I/O.
type eventLoop struct {
	// perform does the I/O of an effect, and returns its result or nil.
	perform func(context.Context, session.Effect) session.Event

	state      atomic.Pointer[session.State]
	events     chan session.Event
	stopEvents chan session.Event // accepted even during a blocking effect
	done       chan struct{}      // closed when the session has stopped
	// gracePeriod ends when the process tree must be killed at once.
	gracePeriod     context.Context
	skipGracePeriod context.CancelFunc

	// The goroutine of run owns the rest.
	pendingEffects  []session.Effect
	blockingResult  chan session.Event // not nil while a blocking effect runs
	workContext     context.Context
	agentContext    context.Context
	abortWork       context.CancelFunc
	stopProcessTree context.CancelFunc
	cancelLanding   context.CancelFunc
	cancelTimer     map[session.TimerKind]context.CancelFunc
	workerGroup     sync.WaitGroup
}

func newEventLoop(state session.State, perform func(context.Context, session.Effect) session.Event) *eventLoop {
	l := &eventLoop{
		perform: perform, events: make(chan session.Event), stopEvents: make(chan session.Event), done: make(chan struct{}),
		cancelLanding: func() {}, cancelTimer: map[session.TimerKind]context.CancelFunc{},
	}
	l.gracePeriod, l.skipGracePeriod = context.WithCancel(context.Background())
	l.state.Store(&state)
	return l
}

// State returns the newest state. Any goroutine may call it.
func (l *eventLoop) State() session.State { return *l.state.Load() }

// run performs firstEffect, and returns when the session has stopped and no effect is running.
func (l *eventLoop) run(ctx context.Context, firstEffect session.Effect) session.State {
	l.workContext, l.abortWork = context.WithCancel(ctx)
	l.agentContext, l.stopProcessTree = context.WithCancel(l.workContext)
	defer l.workerGroup.Wait()
	defer l.abortWork()
	defer close(l.done)
	for l.pendingEffects = []session.Effect{firstEffect}; ; {
		for l.blockingResult == nil && len(l.pendingEffects) > 0 {
			l.startEffect(l.pendingEffects[0])
			l.pendingEffects = l.pendingEffects[1:]
		}
		events := l.events
		if l.blockingResult != nil {
			events = nil
		} else if state := l.State(); state.Phase == session.Stopped {
			return state
		}
		select {
		case event := <-events:
			l.applyEvent(event)
		case event := <-l.stopEvents:
			l.applyEvent(event)
		case event := <-l.blockingResult:
			if l.blockingResult = nil; event != nil {
				l.applyEvent(event)
			}
		}
	}
}

// applyEvent makes one transition. Effects that stop work bypass those pending.
func (l *eventLoop) applyEvent(event session.Event) {
	state, effects := session.ApplyEvent(l.State(), event, time.Now())
	l.state.Store(&state)
	for _, effect := range effects {
		switch effect := effect.(type) {
		case session.CancelLanding:
			l.cancelLanding()
		case session.StopProcessTree:
			if effect.SkipGracePeriod {
				l.skipGracePeriod()
			}
			if l.stopProcessTree(); effect.AbortsWork {
				l.abortWork()
			}
		default:
			l.pendingEffects = append(l.pendingEffects, effect)
		}
	}
}

func (l *eventLoop) startEffect(effect session.Effect) {
	ctx := l.workContext
	switch effect := effect.(type) {
	case session.SendReply:
		effect.Request.(*pendingRequest).reply <- effect
		return
	case session.RecordPrompt, session.RecordConversation, session.SetActivity, session.RecordTurnEnd, session.DetectChanges, session.Notify:
		result := make(chan session.Event, 1)
		l.blockingResult = result
		l.workerGroup.Go(func() { result <- l.perform(ctx, effect) })
		return
	case session.StartTimer:
		l.startTimer(effect)
		return
	case session.StartAgent, session.TypePrompt:
		ctx = l.agentContext
	case session.StartLanding:
		l.cancelLanding() // releases the previous context
		if ctx, l.cancelLanding = context.WithCancel(ctx); l.State().Job.IsInterrupted {
			l.cancelLanding()
		}
	}
	l.workerGroup.Go(func() { l.post(l.perform(ctx, effect)) })
}

func (l *eventLoop) startTimer(timer session.StartTimer) {
	if cancel := l.cancelTimer[timer.Kind]; cancel != nil {
		cancel()
	}
	ctx, cancel := context.WithCancel(l.workContext)
	l.cancelTimer[timer.Kind] = cancel
	l.workerGroup.Go(func() {
		if poll.Sleep(ctx, timer.Duration) == nil {
			l.post(l.perform(ctx, timer))
		}
	})
}

// post returns when the loop has taken event, or has stopped.
func (l *eventLoop) post(event session.Event) {
	events := l.events
	switch event.(type) {
	case session.StopRequested, session.SignalReceived, session.InterruptKeyPressed:
		events = l.stopEvents
	}
	select {
	case events <- event:
	case <-l.done:
	}
}

// pendingRequest is the session.Request of a caller that waits for a reply.
type pendingRequest struct {
	reply chan session.SendReply
	conn  *net.UnixConn // nil for a caller in this process
}

func newPendingRequest(conn *net.UnixConn) *pendingRequest {
	return &pendingRequest{reply: make(chan session.SendReply, 1), conn: conn}
}

// isConnected reports whether request is absent, or its caller can still read a reply.
func isConnected(request session.Request) bool {
	pending, ok := request.(*pendingRequest)
	if !ok || pending.conn == nil {
		return true
	}
	_, err := pending.conn.Write(nil)
	return err == nil
}

// call posts event, which carries request, and waits for the reply.
func (l *eventLoop) call(request *pendingRequest, event session.Event) session.SendReply {
	l.post(event)
	select {
	case reply := <-request.reply:
		return reply
	case <-l.done:
	}
	if len(request.reply) > 0 {
		return <-request.reply
	}
	return session.SendReply{Err: session.ErrStopping}
}
