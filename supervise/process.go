package supervise

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"hop/capture"
	"hop/internal/proc"
	"hop/internal/redact"
	"hop/supervise/session"
	"hop/wrap"
)

// console is the terminal that an agent runs on: the user's, or an emulated one.
type console interface {
	Files() wrap.Files
	Run(context.Context, wrap.Child) error
	Paste(context.Context, string) error
	ShowNotice(string)
	Close() error
}

// agentProcess is one launch of the session's program.
type agentProcess struct {
	console console
	tree    *proc.Tree
	sampler *sampler
}

// runProcess launches the agent with prompt, and returns when its tree has stopped.
func (s *supervisor) runProcess(ctx context.Context, prompt string) (proc.Exit, error) {
	attempt, err := s.recorder.LoadAttempt()
	if err != nil || ctx.Err() != nil {
		return proc.Exit{}, err
	}
	spec, prepared, err := s.buildProcessSpec(attempt, prompt)
	if err != nil {
		return proc.Exit{}, err
	}
	options := wrap.Options{OnLine: s.handleLine, OnKey: s.handleKey}
	if s.isBackground && s.harness == nil {
		options.OutputLog = s.log
	} else if s.isBackground && prepared.Headless {
		options.OutputLog = s.log.UntilFullScreen()
	}
	process := &agentProcess{}
	if process.console, err = s.openConsole(options); err != nil {
		return proc.Exit{}, err
	}
	defer process.console.Close()
	files := process.console.Files()
	spec.Stdin, spec.Stdout, spec.Stderr, spec.Terminal = files.Stdin, files.Stdout, files.Stderr, files.Terminal

	// The event precedes the start, so that it precedes the agent's first hook.
	s.loop.post(session.AgentStarted{Attempt: attempt.ID, IsHeadless: prepared.Headless, HasTerminal: files.Terminal})
	if process.tree, err = proc.Start(spec); err != nil {
		return proc.Exit{}, err
	}
	process.sampler = newSampler(s, process.tree)
	s.process.Store(process)
	defer s.process.Store(nil)
	s.markReady()
	s.record.Tree, s.record.IsHeadless = new(process.tree.Record()), prepared.Headless
	if err := s.recordSupervisor(context.WithoutCancel(ctx)); err != nil {
		s.loop.post(session.StopRequested{Cause: capture.NewFailure(err)})
	}
	s.onStarted()
	if !prepared.MustTypePrompt && (s.harness != nil || s.spec.Resume == "") {
		prompt = "" // it is on the command line
	}
	err = s.relayProcess(ctx, process, prompt)
	exit := process.tree.WaitForExit()
	if screen, ok := process.console.(*wrap.Background); ok && s.harness != nil && exit.Status() != 0 && ctx.Err() == nil {
		s.log.WriteNotice("its last screen:\n" + strings.TrimSpace(screen.Screen()))
	}
	return exit, err
}

// relayProcess relays the console until the agent exits or ctx ends, and then stops
// the process tree. promptToType, unless empty, is typed once the agent has loaded.
func (s *supervisor) relayProcess(ctx context.Context, process *agentProcess, promptToType string) error {
	workerCtx, cancelWorkers := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancelWorkers()
	workers.Go(func() { process.sampler.run(workerCtx) })
	if promptToType != "" {
		workers.Go(func() {
			if s.waitUntilLoaded(workerCtx) == nil {
				s.loop.post(session.AgentLoaded{Text: promptToType})
			}
		})
	}
	// The relay continues while the tree is being stopped, so that the agent can
	// print its last output and restore the screen.
	relayed := make(chan struct{})
	var relayErr error
	go func() {
		defer close(relayed)
		relayErr = process.console.Run(workerCtx, process.tree)
	}()
	select {
	case <-relayed:
		process.sampler.sampleProcesses() // those that the agent left behind
	case <-ctx.Done():
	}
	excluded, err := process.tree.Terminate(s.loop.gracePeriod, s.recorder.Policy.Processes.GracePeriod.Duration())
	<-relayed
	for _, survivor := range excluded {
		s.recorder.Session.ExcludedProcesses = append(s.recorder.Session.ExcludedProcesses, survivor.ID)
		if survivor.OwnershipUnverified {
			s.log.WriteNotice(fmt.Sprintf("left process %d running, since it may not be the agent's: %s", survivor.PID, redact.Command(survivor.Argv)))
		}
	}
	if ignored, ok := errors.AsType[*wrap.SignalError](relayErr); ok {
		s.loop.post(session.StopRequested{Cause: capture.NewCancellation("stopped by a signal: " + ignored.Signal.String())})
		relayErr = nil
	}
	return errors.Join(relayErr, err)
}
