package session

import (
	"os"
	"time"

	"hop/capture"
	"hop/hook"
	"hop/internal/proc"
	"hop/ledger"
)

// Event is an input of ApplyEvent: one of the types in this file.
type Event interface{ apply(*machine) }

// Request identifies a caller that waits for one SendReply. The machine never
// looks inside it.
type Request any

// AgentStarted comes just before the agent's process starts, or when an adopted
// agent can be served.
type AgentStarted struct {
	Attempt     ledger.AttemptID
	IsHeadless  bool
	HasTerminal bool
}

// AgentExited is the result of StartAgent, once the whole process tree has stopped.
type AgentExited struct {
	Exit proc.Exit
	Err  error
}

// AgentLoaded means that the agent takes typing, and that its launch prompt Text,
// which was not on its command line, is due.
type AgentLoaded struct{ Text string }

// ConversationAbandoned means that an adopted agent has exited, or has sent no event for too long.
type ConversationAbandoned struct{}

// HookReceived is a harness's event.
type HookReceived struct {
	hook.Event
	Request     Request
	IsConnected bool // the hook still waits for its reply
	// Process is the harness that ran the hook, and IsKnownProcessAlive is about
	// Conversation.Process. Both may be unset for a known and stable conversation.
	Process             proc.ID
	IsKnownProcessAlive bool

	// For a Stop.
	Sample            hook.ActivitySample
	HasOtherStopHooks bool
	IsOneShot         bool // an adopted agent exits after this turn
	ReceiveTime       time.Time

	Verdict hook.StopVerdict // for a prompt in the phase AwaitingStopHooks
}

// ReplyLost means that a hook exited without reading Reply.
type ReplyLost struct{ Reply SendReply }

// ActivityObserved is what the harness's own files, and its screen, show.
type ActivityObserved struct {
	Sample       hook.ActivitySample
	IsScreenRead bool
	ShowsDialog  bool
}

// DialogKeyPressed means that the user pressed a key that answers a dialog.
type DialogKeyPressed struct{}

// LineTyped is a line whose Enter the terminal withholds until the reply.
type LineTyped struct {
	Request Request
	Text    string
}

// FollowUpRequested is `hop prompt`.
type FollowUpRequested struct {
	Request Request
	Text    string
}

// RefreshRequested is `hop refresh`.
type RefreshRequested struct{ Request Request }

// AttachmentChanged means that a client has attached (+1) or detached (-1).
type AttachmentChanged struct{ Delta int }

// StopRequested is `hop cancel`, `hop kill` or an exceeded limit.
type StopRequested struct {
	Cause           capture.TurnResult
	SkipGracePeriod bool
}

// SignalReceived is SIGINT, SIGTERM or SIGHUP to the supervisor.
type SignalReceived struct{ Signal os.Signal }

// InterruptKeyPressed means that the user pressed Ctrl-C in the agent's terminal.
type InterruptKeyPressed struct{}

// TimerExpired is the result of StartTimer.
type TimerExpired struct {
	StartTimer
	Status ledger.Status // of the attempt

	// For a VerdictTimer.
	Verdict hook.StopVerdict
	Sample  hook.ActivitySample
}

// PromptRecorded is the result of RecordPrompt.
type PromptRecorded struct {
	RecordPrompt
	Recorded capture.RecordedPrompt
	Err      error
}

// PromptTyped is the result of TypePrompt.
type PromptTyped struct {
	TypePrompt
	Err error
}

// CheckpointRecorded is the result of RecordCheckpoint.
type CheckpointRecorded struct {
	RecordCheckpoint
	Status ledger.Status // of the attempt
	Err    error
}

// ChangesDetected is the result of DetectChanges.
type ChangesDetected struct {
	HasChanges bool
	Err        error
}

// LandingResult classifies a LandingFinished.
type LandingResult int

// The landing results.
const (
	NotAccepted LandingResult = iota // for a reason that the agent cannot fix
	NoChanges
	Accepted
	Verified        // a provisional landing would have been accepted
	Repairable      // a conflict, a failed check, or files that are not the agent's change
	Undeclared      // the turn has changes that it did not declare done
	AlreadyProposed // the same, but they are an earlier proposal's, whose status stands
	Held            // the turn's changes do not land, for HoldReason
	InvalidHead     // the same, and `hop land` cannot land them either
)

// LandingFinished is the result of StartLanding.
type LandingFinished struct {
	Result      LandingResult
	Notices     []string
	Err         error
	IsConnected bool // the job's Request, if any, still waits for its reply

	Prompt   ledger.StateID // the attempt's newest, when the landing began
	Proposal ledger.StateID // "" if there is none
	Accepted ledger.State

	CheckoutChanges string // with NoChanges: what changed in the user's checkout instead
	HoldReason      string // with Held or InvalidHead
	CheckOutput     string // with Repairable: for the user
	FailureDetails  string // for the agent, if the work did not land
	RepairPrompt    string // with Repairable and no Proposal
}

// WorkspaceMoved is the result of CatchUpWorkspace and RefreshWorkspace.
type WorkspaceMoved struct {
	RepairPrompt string
	Err          error
}
