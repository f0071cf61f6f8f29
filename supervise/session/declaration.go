package session

import (
	"cmp"

	"hop/capture"
	"hop/internal/declaration"
	"hop/internal/usererr"
	"hop/ledger"
)

// isDonePrompt asks an agent that nobody is watching whether its work should land.
const isDonePrompt = "Hop has not committed your changes, because your last message has no summary line. " +
	"If the task is finished, reply with one line: `Summary: ` and a commit subject for the whole change. " +
	"If you need an answer from the user, ask your question. Otherwise continue the task."

// setLastMessage records what the main agent's newest message declares.
func (m *machine) setLastMessage(message string) {
	m.Turn.declared = declaration.Parse(message)
	m.Turn.summary = cmp.Or(m.Turn.declared.Summary, m.Turn.summary)
}

// readDeclaration returns how the turn that is ending declares its work. An agent that
// cannot be given another turn is done unless it asks a question.
func (m *machine) readDeclaration() declaration.Declaration {
	isLastTurn := m.Agent.Status == Exited || m.Agent.IsHeadless || m.Conversation.isOneShot
	if m.Turn.declared.Kind == declaration.Unfinished && isLastTurn {
		return declaration.Declaration{Kind: declaration.Done, Summary: m.Turn.summary}
	}
	return m.Turn.declared
}

// mustAskIfDone reports whether a turn that held its changes because it had no summary line gets
// another. The user is not watching a background agent, and expects work to land that was
// declared done before a repair, a subagent or another stop hook prolonged its turn.
func (m *machine) mustAskIfDone(result LandingResult) bool {
	isUnattended := m.IsBackground && !m.IsAdopted && m.attachedCount == 0
	return m.Turn.declared.Kind == declaration.Unfinished && m.Job.CanContinue && !m.Job.IsInterrupted && !m.Turn.isAskedIfDone &&
		(result == Undeclared && isUnattended || m.Turn.summary != "")
}

func (m *machine) askIfDone() {
	m.Turn.isAskedIfDone = true
	m.Job.landing.Notices = appendCopy(m.Job.landing.Notices, "asking the agent whether it is done")
	m.emit(RecordPrompt{Route: ViaContinuation, Input: capture.PromptInput{Text: isDonePrompt, Origin: ledger.FromHop, Capture: ledger.ByHook}})
}

// holdChanges ends a turn whose changes stay in the workspace, for reason.
func (m *machine) holdChanges(reason string) {
	id, landing := m.Turn.Attempt.Short(), &m.Job.landing
	result := capture.TurnResult{Outcome: ledger.Unfinished, Reason: reason}
	hint := "; `hop land " + id + "` lands it as it is"
	if landing.Result == InvalidHead {
		result.Outcome, hint = ledger.InvalidHead, ""
	}
	if m.Turn.declared.Kind == declaration.Question {
		result = m.newQuestionResult()
	}
	switch {
	case m.Agent.IsHeadless || m.Agent.Status == Exited:
		landing.Err = usererr.New(usererr.NeedsApproval, "%s was not landed, because %s", id, result.Reason).
			WithHint("`hop prompt %[1]s TEXT` replies to it, and `hop land %[1]s` lands its work as it is", id)
	case result.Outcome != ledger.Question: // which the agent's own screen shows
		landing.Notices = appendCopy(landing.Notices, "the work is recorded but not landed, because "+reason+hint)
	}
	m.finishJob(result)
}

func (m *machine) newQuestionResult() capture.TurnResult {
	return capture.TurnResult{Outcome: ledger.Question, Reason: ledger.QuestionReason, Question: m.Turn.declared.Question}
}
