package supervise

import (
	"context"
	"errors"
	"os"

	"hop/capture"
	"hop/internal/usererr"
	"hop/supervise/session"
)

// performEffect does the I/O of one effect, and returns its result or nil.
func (s *supervisor) performEffect(ctx context.Context, effect session.Effect) session.Event {
	var err error
	switch effect := effect.(type) {
	case session.StartAgent:
		return s.runAgent(ctx, effect.Prompt)
	case session.RecordPrompt:
		return s.recordPrompt(ctx, effect)
	case session.RecordCheckpoint:
		result, err := s.recorder.RecordCheckpoint(ctx, effect.Cause)
		return session.CheckpointRecorded{RecordCheckpoint: effect, Status: result.Attempt.Status, Err: err}
	case session.DetectChanges:
		hasChanges, err := s.recorder.HasUnrecordedChanges(ctx)
		return session.ChangesDetected{HasChanges: hasChanges, Err: err}
	case session.StartLanding:
		return s.landWorkspace(ctx, effect)
	case session.CatchUpWorkspace:
		_, err := s.recorder.MoveWorkspace(ctx, capture.MoveRequest{Kind: capture.CatchUp, Target: effect.Target, ExpectedPrompt: effect.ExpectedPrompt})
		return session.WorkspaceMoved{Err: err}
	case session.RefreshWorkspace:
		return s.refreshWorkspace(ctx, effect.ExpectedPrompt)
	case session.TypePrompt:
		if process := s.process.Load(); process != nil {
			return session.PromptTyped{TypePrompt: effect, Err: process.console.Paste(ctx, effect.Text)}
		}
		return session.PromptTyped{TypePrompt: effect, Err: os.ErrProcessDone}
	case session.StartTimer:
		if effect.Kind == session.VerdictTimer {
			conversation := s.loop.State().Conversation
			return session.TimerExpired{StartTimer: effect, Sample: s.harness.ReadActivity(conversation.ID, conversation.Transcript), Verdict: s.readStopVerdict()}
		}
		s.observeActivity()                    // so that no Enter is pressed into a new dialog
		attempt, _ := s.recorder.LoadAttempt() // the next prompt reports a failing ledger
		return session.TimerExpired{StartTimer: effect, Status: attempt.Status}
	case session.RecordConversation:
		err = s.recorder.RecordConversation(ctx, effect.ID)
	case session.SetActivity:
		err = s.recorder.SetActivity(ctx, effect.ActivityChange)
	case session.RecordTurnEnd:
		err = s.recorder.EndTurn(ctx, effect.TurnResult)
	case session.Notify:
		if effect.IsProgress {
			s.reportProgress(effect.Text)
		} else {
			s.notifyUser(effect.Text)
		}
	}
	if err != nil && ctx.Err() == nil {
		s.notifyUser(usererr.Describe(err))
	}
	return nil
}

var errCallerGone = errors.New("record the prompt: its sender had stopped waiting")

// recordPrompt commits a prompt, unless its hook has timed out and so blocked it.
func (s *supervisor) recordPrompt(ctx context.Context, effect session.RecordPrompt) session.PromptRecorded {
	result := session.PromptRecorded{RecordPrompt: effect, Err: errCallerGone}
	if isConnected(effect.Request) {
		result.Recorded, result.Err = s.recorder.RecordPrompt(ctx, effect.Input)
	}
	if result.Err != nil {
		s.log.WriteNotice(usererr.Describe(result.Err))
	} else {
		s.log.WritePrompt(result.Recorded.State.ID)
	}
	return result
}
