package supervise

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hop/hook"
	"hop/internal/poll"
	"hop/internal/usererr"
	"hop/supervise/session"
	"hop/wrap"
)

// handleLine records a typed line that no hook will report. The agent receives the
// Enter only if it returns nil.
func (s *supervisor) handleLine(line wrap.Line) error {
	if line.Hidden || !s.loop.State().MustRecordLine(line.Text) {
		return nil
	}
	request := newPendingRequest(nil)
	if err := s.loop.call(request, session.LineTyped{Request: request, Text: line.Text}).Err; err != nil {
		return fmt.Errorf("hop withheld this line, because it could not %s", usererr.Describe(err))
	}
	return nil
}

// handleKey runs at every key press, so it posts only the keys that can matter.
func (s *supervisor) handleKey(key string) {
	answersDialog := key == "enter" || key == "esc" || len(key) == 1 && strings.ContainsAny(key, "123456789yanp")
	if key == "ctrl+c" {
		s.loop.post(session.InterruptKeyPressed{})
	} else if answersDialog && s.loop.State().IsDialogOpen() {
		s.loop.post(session.DialogKeyPressed{})
	}
}

// observeActivity posts what the harness's own files say of the main agent and,
// where they say nothing of dialogs, whether a background screen shows one.
func (s *supervisor) observeActivity() {
	if s.harness == nil {
		return
	}
	conversation := s.loop.State().Conversation
	event := session.ActivityObserved{Sample: s.harness.ReadActivity(conversation.ID, conversation.Transcript)}
	if event.IsScreenRead = event.Sample.Activity == hook.Unknown || !s.harness.ReportsDialogState; event.IsScreenRead {
		event.ShowsDialog = s.isAnyOnScreen(s.harness.DialogTexts)
	}
	s.loop.post(event)
}

// backgroundScreen returns the running agent's emulated terminal, or nil.
func (s *supervisor) backgroundScreen() (screen *wrap.Background) {
	if process := s.process.Load(); process != nil {
		screen, _ = process.console.(*wrap.Background)
	}
	return screen
}

// isAnyOnScreen reports whether a background agent's screen shows one of texts.
func (s *supervisor) isAnyOnScreen(texts []string) bool {
	screen := s.backgroundScreen()
	if screen == nil {
		return false
	}
	content := strings.Join(strings.Fields(screen.Screen()), " ")
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(content, text) })
}

// minLoadedDuration is how long a harness must have shown no sign of loading.
const minLoadedDuration = time.Second

// waitUntilLoaded returns when a harness that has just been launched takes typing.
func (s *supervisor) waitUntilLoaded(ctx context.Context) error {
	if s.harness == nil {
		return nil
	}
	lastLoading := time.Now()
	return poll.Until(ctx, poll.Interval, func() (bool, error) {
		if state := s.loop.State(); !state.Conversation.HasSentEvent || state.IsDialogOpen() || s.isAnyOnScreen(s.harness.LoadingTexts) {
			lastLoading = time.Now()
		}
		return time.Since(lastLoading) >= minLoadedDuration, nil
	})
}
