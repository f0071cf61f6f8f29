package supervise

import (
	"context"
	"time"

	"hop/internal/poll"
	"hop/supervise/session"
)

// How long a supervisor waits for an event from an adopted agent, whose process may
// serve many conversations. The agent's next prompt starts another supervisor.
const (
	adoptedIdleTimeout = 30 * time.Minute
	adoptedTurnTimeout = 12 * time.Hour
)

// serveAdoptedAgent observes an agent that Hop did not launch, until ctx ends.
func (s *supervisor) serveAdoptedAgent(ctx context.Context) error {
	attempt, err := s.recorder.LoadAttempt()
	if err != nil {
		return err
	}
	s.loop.post(session.AgentStarted{Attempt: attempt.ID})
	s.markReady()
	s.onStarted()
	for poll.Sleep(ctx, maxSampleInterval) == nil {
		s.observeActivity()
		state := s.loop.State()
		conversation, silence := state.Conversation, time.Since(state.Conversation.LastEventTime)
		if conversation.IsProcessStable && !conversation.Process.IsAlive() || silence > adoptedTurnTimeout || silence > adoptedIdleTimeout && state.Phase == session.Idle {
			s.loop.post(session.ConversationAbandoned{})
		}
	}
	return nil
}
