package session

import (
	"time"

	"hop/capture"
	"hop/internal/declaration"
	"hop/ledger"
)

// Effect is an output of ApplyEvent: one of the types in this file. The event loop
// performs effects in order. While it writes to the ledger for one, it accepts only
// the events that stop work, so that no decision rests on an unfinished write.
type Effect interface{ isEffect() }

// SendReply answers a Request.
type SendReply struct {
	Request  Request
	Err      error  // blocks a prompt or a typed line, or fails a command
	Continue string // gives the agent another turn
	Notice   string // for the harness to show
	Context  string // for the model

	Prompt        capture.RecordedPrompt // that the request recorded or matched
	NeedsBriefing bool                   // the project's briefing belongs in the context
	IsMainAgent   bool
	startsTurn    bool
}

// Notify shows and logs a message. A progress message is not shown over a screen.
type Notify struct {
	Text       string
	IsProgress bool
}

// PromptRoute is how a prompt reaches the agent.
type PromptRoute int

// The routes.
const (
	ViaHook         PromptRoute = iota // the harness has it, and waits for the reply
	ViaToolCall                        // the same, for a subagent that has not started
	ViaSubagentHook                    // the same, for a subagent that has
	ViaTerminal                        // the user typed it, and Hop withholds the Enter
	ViaLaunch                          // it is on the agent's command line
	ViaTyping                          // Hop types it
	ViaContinuation                    // in the reply to a Stop, or in a relaunch
	ViaGap                             // unknown: only its effects were seen
)

// RecordPrompt commits a prompt.
type RecordPrompt struct {
	Input   capture.PromptInput
	Route   PromptRoute
	Request Request

	id string // of the turn, or of the subagent
}

// RecordCheckpoint records the files after a tool call. It runs on a worker.
type RecordCheckpoint struct {
	Cause capture.CheckpointCause
	reply SendReply
}

// RecordConversation stores the harness's id for the session.
type RecordConversation struct{ ID string }

// SetActivity records the attempt's activity.
type SetActivity struct{ capture.ActivityChange }

// RecordTurnEnd records how a turn ended.
type RecordTurnEnd struct{ capture.TurnResult }

// DetectChanges compares the workspace with the attempt's head.
type DetectChanges struct{}

// StartLanding lands Proposal or, if that is "", what the turn has Declared done. It runs
// on a worker.
type StartLanding struct {
	Declared      declaration.Declaration
	Proposal      ledger.StateID
	IsProvisional bool // it stops before the acceptance
}

// CatchUpWorkspace moves the workspace to an accepted state, on a worker.
type CatchUpWorkspace struct {
	Target         ledger.State
	ExpectedPrompt ledger.StateID
}

// RefreshWorkspace moves the workspace to the accepted head, on a worker. Without
// an ExpectedPrompt, it requires an idle agent.
type RefreshWorkspace struct{ ExpectedPrompt ledger.StateID }

// CancelLanding cancels the worker of StartLanding.
type CancelLanding struct{}

// StartAgent launches the agent again with Prompt, on a worker.
type StartAgent struct{ Prompt string }

// TypePrompt types Text and Enter into the agent, on a worker.
type TypePrompt struct {
	Text        string
	reply       SendReply
	prompt      ledger.StateID
	retriesLeft int
}

// StopProcessTree stops the agent and its descendants.
type StopProcessTree struct {
	SkipGracePeriod bool
	AbortsWork      bool // also cancel the landing, the move or the recording in progress
}

// TimerKind names a timer. Starting a timer replaces any other of its kind.
type TimerKind int

// The timers.
const (
	SessionTimer    TimerKind = iota // --timeout
	IdleTimer                        // ends an unused background session
	FirstEventTimer                  // warns of hooks that send no event
	PromptAckTimer                   // waits for the harness to report a typed prompt
	VerdictTimer                     // polls for the verdict of other stop hooks
)

// StartTimer requests a TimerExpired after Duration.
type StartTimer struct {
	Kind     TimerKind
	Duration time.Duration
	retry    TypePrompt
}

func (SendReply) isEffect()          {}
func (Notify) isEffect()             {}
func (RecordPrompt) isEffect()       {}
func (RecordCheckpoint) isEffect()   {}
func (RecordConversation) isEffect() {}
func (SetActivity) isEffect()        {}
func (RecordTurnEnd) isEffect()      {}
func (DetectChanges) isEffect()      {}
func (StartLanding) isEffect()       {}
func (CatchUpWorkspace) isEffect()   {}
func (RefreshWorkspace) isEffect()   {}
func (CancelLanding) isEffect()      {}
func (StartAgent) isEffect()         {}
func (TypePrompt) isEffect()         {}
func (StopProcessTree) isEffect()    {}
func (StartTimer) isEffect()         {}
