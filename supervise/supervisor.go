// Package supervise runs one agent's session: it launches the agent, turns what
// happens into events for the state machine in package session, and performs that
// machine's effects.
//
// Each session has a supervisor process of its own. RunForeground is one in the
// user's terminal. RunBackground is one that `hop run` starts, or that serves an
// agent which Hop did not launch. Other commands reach it through its socket.
package supervise

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"hop/capture"
	"hop/hook"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/sessionlog"
	"hop/ledger"
	"hop/supervise/session"
	"hop/wrap"
)

// Spec describes an agent to run.
type Spec struct {
	Command []string // the program and its arguments; empty for an adopted agent
	Prompt  string
	Origin  ledger.Origin // of Prompt, if not the user
	// FollowUps are delivered one at each end of a turn, before anything is proposed.
	FollowUps []string

	Review      bool
	WithChanges bool
	Confine     bool
	Timeout     time.Duration
	MemoryLimit int64 // bytes, for all of the agent's processes

	Task   ledger.TaskID    // if set, the existing task that gets another attempt
	From   ledger.StateID   // if set, the state whose files the attempt begins with
	Resume ledger.SessionID // if set, the session to continue instead of a new one

	// Harness and Conversation identify an adopted agent.
	Harness      string
	Conversation string

	Executables Executables
}

func (s Spec) isAdopted() bool { return len(s.Command) == 0 }

// Executables says how to run this installation of Hop.
type Executables struct {
	Hop         string
	HookCommand []string
}

// launcher is what differs between a foreground and a background supervisor.
type launcher struct {
	isBackground bool
	openConsole  func(wrap.Options) (console, error)
	printNotice  func(string) // shows a message while no agent has the console
	setupOutput  io.Writer    // nil for the session's log
	checkOutput  io.Writer    // nil unless standard error is a terminal
	onRecorded   func()       // the session, and its first prompt if any, are durable
	onStarted    func()       // the agent runs
}

// supervisor connects one session's event loop to the outside. The loop owns the
// session's state, so the fields here are set before it starts, except as noted.
type supervisor struct {
	launcher
	project    *project.Project
	spec       Spec
	harness    *hook.Harness // nil for a program that Hop has no hooks for
	recorder   *capture.Recorder
	log        *sessionlog.Writer
	loop       *eventLoop
	collisions *collisionMonitor
	checkout   *checkoutWatcher

	record  ledger.Supervisor            // written only by the StartAgent effect
	process atomic.Pointer[agentProcess] // nil before launch, after exit and for an adopted agent
	ready   chan struct{}                // closed when the agent first runs
	ended   chan struct{}                // closed when the session's end is recorded

	workerGroup   sync.WaitGroup
	workerContext context.Context // ends with the event loop
}

func newSupervisor(p *project.Project, spec Spec, launcher launcher) *supervisor {
	s := &supervisor{launcher: launcher, spec: spec, ready: make(chan struct{}), ended: make(chan struct{})}
	s.project, s.record.Background = p.WithLockObserver(s.notifyUser), launcher.isBackground
	return s
}

var stopSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}

// run opens the session, runs its event loop, and records its end.
func (s *supervisor) run(ctx context.Context) (SessionResult, error) {
	signals := make(chan os.Signal, len(stopSignals))
	signal.Notify(signals, stopSignals...)
	workerContext, cancelWorkers := context.WithCancel(context.WithoutCancel(ctx))
	s.workerContext = workerContext
	stopWorkers := func() {
		signal.Stop(signals)
		cancelWorkers()
		s.workerGroup.Wait()
	}
	defer stopWorkers()

	openCtx, stopNotifying := signal.NotifyContext(ctx, stopSignals...)
	err := s.openSession(openCtx)
	stopNotifying()
	if err != nil {
		return SessionResult{}, err
	}
	defer s.recorder.Close()
	defer s.log.Close()

	server, err := s.listen()
	if err != nil {
		state, _ := session.ApplyEvent(s.loop.State(), session.AgentExited{Err: err}, time.Now())
		return s.finishSession(context.WithoutCancel(ctx), state)
	}
	defer server.handlers.Wait()
	defer close(s.ended)
	s.workerGroup.Go(func() { s.forwardSignals(ctx, signals) })
	state := s.loop.run(context.WithoutCancel(ctx), session.StartAgent{Prompt: s.spec.Prompt})
	stopWorkers()
	server.stopAccepting()
	return s.finishSession(context.WithoutCancel(ctx), state)
}

// openSession creates or reopens the session, with its sandbox locked.
func (s *supervisor) openSession(ctx context.Context) (err error) {
	if err := s.validateLaunch(ctx); err != nil {
		return err
	}
	if s.spec.Resume == "" {
		s.recorder, err = capture.Begin(ctx, s.project, s.buildBeginRequest())
	} else {
		s.recorder, err = s.reopenSession(ctx)
	}
	if err != nil {
		return err
	}
	r := s.recorder
	r.Session.Supervisor = &s.record
	s.log = sessionlog.Open(s.project, r.Session.ID)
	s.collisions = newCollisionMonitor(r, s.log)
	s.checkout = &checkoutWatcher{recorder: r}
	config := session.Config{
		Harness: s.harness, IsAdopted: s.spec.isAdopted(), IsBackground: s.isBackground,
		Timeout: s.spec.Timeout, MaxRepairs: r.Policy.Land.MaxRetries, WorkspaceNote: s.describeWorkspace(),
	}
	s.loop = newEventLoop(session.New(config, r.Session.Conversation, s.spec.FollowUps), s.performEffect)
	return nil
}

func (s *supervisor) reopenSession(ctx context.Context) (*capture.Recorder, error) {
	resumed, err := s.project.Ledger.LoadCurrentAttempt(s.spec.Resume)
	if err == nil {
		_, err = capture.RequireFollowUpPolicy(ctx, s.project, resumed)
	}
	if err != nil {
		return nil, err
	}
	r, err := capture.Reopen(ctx, s.project, s.spec.Resume)
	if err != nil {
		return nil, err
	}
	if s.spec.Confine = s.spec.Confine || r.Session.Confine; !s.spec.Review {
		return r, nil
	}
	err = s.project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		attempt, err := tx.LoadCurrentAttempt(r.Session.ID)
		return errors.Join(err, tx.RequireReview(attempt.ID))
	})
	if err != nil {
		r.Close()
	}
	return r, err
}

// forwardSignals posts each signal, and the end of ctx, to the event loop.
func (s *supervisor) forwardSignals(ctx context.Context, signals <-chan os.Signal) {
	for {
		select {
		case received := <-signals:
			s.loop.post(session.SignalReceived{Signal: received})
		case <-ctx.Done():
			s.loop.post(session.StopRequested{Cause: capture.NewCancellation("interrupted")})
			return
		case <-s.workerContext.Done():
			return
		}
	}
}

// notifyUser shows a message from Hop, and logs it.
func (s *supervisor) notifyUser(message string) {
	if s.log != nil {
		s.log.WriteNotice(message)
	}
	if process := s.process.Load(); process != nil {
		process.console.ShowNotice("hop: " + redact.SanitizeText(message))
	} else {
		s.printNotice(message)
	}
}

// reportProgress is notifyUser, but only logs while an agent's screen is showing.
func (s *supervisor) reportProgress(message string) {
	if s.process.Load() == nil || s.loop.State().Agent.IsHeadless {
		s.notifyUser(message)
	} else {
		s.log.WriteNotice(message)
	}
}
