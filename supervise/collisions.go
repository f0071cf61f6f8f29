package supervise

import (
	"cmp"
	"context"
	"sync"
	"time"

	"hop/capture"
	"hop/hook"
	"hop/internal/impact"
	"hop/internal/sessionlog"
	"hop/internal/usererr"
	"hop/supervise/session"
)

const (
	// A hook waits up to overlapTimeout to learn whether any paths or names overlap,
	// and then up to mergeTimeout for the test merge. A late warning goes with the next hook.
	overlapTimeout = 250 * time.Millisecond
	mergeTimeout   = 2 * time.Second

	// How often a program with no hooks is checkpointed: with the watcher, or by a scan.
	watchedCheckpointInterval = 2 * time.Second
	scannedCheckpointInterval = 15 * time.Second
)

// collisionMonitor keeps an attempt's impact up to date on one goroutine, so that a
// hook can stop waiting for it.
type collisionMonitor struct {
	recorder   *capture.Recorder
	log        *sessionlog.Writer
	recipients chan impact.WarningRecipient // hooks that wait for a warning
}

func newCollisionMonitor(r *capture.Recorder, log *sessionlog.Writer) *collisionMonitor {
	return &collisionMonitor{recorder: r, log: log, recipients: make(chan impact.WarningRecipient, 1)}
}

// run analyses the attempt after each tool call or, with no hooks, at intervals.
func (m *collisionMonitor) run(ctx context.Context, readState func() session.State) {
	analyzer := impact.NewAnalyzer(m.recorder.Project)
	defer analyzer.Close()
	ticker, lastCheckpoint := time.NewTicker(watchedCheckpointInterval), time.Now()
	defer ticker.Stop()
	for {
		recipient := impact.WarningRecipient{SendWarning: func(string) bool { return false }}
		select {
		case <-ctx.Done():
			return
		case recipient = <-m.recipients:
			ticker.Stop() // hooks mark the tool boundaries
		case <-ticker.C:
			state := readState()
			isDue := m.recorder.IsWatching() || time.Since(lastCheckpoint) >= scannedCheckpointInterval
			if !isDue || state.Turn.Prompt == "" || state.Conversation.HasSentEvent || state.Agent.Status != session.Alive {
				continue
			}
			lastCheckpoint = time.Now()
			if result, err := m.recorder.RecordCheckpoint(ctx, capture.CheckpointCause{}); err != nil || len(result.Changes) == 0 {
				continue // the turn's end reports a failure
			}
		}
		attempt, err := m.recorder.LoadAttempt()
		if recipient.Attempt = attempt.ID; err == nil {
			err = analyzer.WarnAgent(ctx, recipient)
		}
		if err != nil && ctx.Err() == nil {
			recipient.SendWarning("")
			m.log.WriteNotice("could not look for collisions: " + usererr.Describe(err))
		}
	}
}

// waitForWarning returns what the agent whose tool call has ended should know about
// other attempts, or "".
func (m *collisionMonitor) waitForWarning(ctx context.Context, event hook.Event, isMainAgent bool) string {
	subagent := event.Subagent
	if !isMainAgent {
		subagent = cmp.Or(event.Subagent, event.Conversation)
	}
	if subagent != "" && event.Tool.ReadOnly {
		return "" // a subagent that only reads cannot act on it
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// warnings is unbuffered, so that a warning counts as sent only if this hook takes it.
	warnings, overlapFound := make(chan string), make(chan struct{})
	recipient := impact.WarningRecipient{Subagent: subagent, OnCandidate: sync.OnceFunc(func() { close(overlapFound) }), SendWarning: func(warning string) bool {
		select {
		case warnings <- warning:
			return true
		case <-ctx.Done():
			return false
		}
	}}
	select {
	case m.recipients <- recipient:
	default:
		return "" // an earlier hook's request is still queued, and will see this checkpoint
	}
	timeout := time.NewTimer(overlapTimeout)
	defer timeout.Stop()
	for onOverlap := overlapFound; ; {
		select {
		case warning := <-warnings:
			if warning != "" { // it quotes another task's prompt, which this log must not keep
				m.log.WriteNotice("warned the agent of other work; `hop board` shows it")
			}
			return warning
		case <-onOverlap:
			onOverlap = nil
			timeout.Reset(mergeTimeout)
		case <-timeout.C:
			return ""
		}
	}
}
