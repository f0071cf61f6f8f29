// Package session is the state machine of one supervised agent.
//
// ApplyEvent is a pure function: it does no I/O, takes no lock and reads no clock.
// It returns the effects that the supervisor's event loop must perform, and the
// results of those effects come back as further events.
package session

import (
	"time"

	"hop/capture"
	"hop/hook"
	"hop/internal/declaration"
	"hop/internal/proc"
	"hop/ledger"
)

// Phase is the session's position in its life cycle.
type Phase string

// The phases.
const (
	Starting          Phase = "starting"
	Idle              Phase = "idle"
	Running           Phase = "running"
	AwaitingInput     Phase = "awaiting_input"      // a dialog is open during a turn
	AwaitingSubagents Phase = "awaiting_subagents"  // the main agent has stopped, but a subagent has not
	AwaitingStopHooks Phase = "awaiting_stop_hooks" // Hop's stop hook has returned, but another may continue the turn
	Landing           Phase = "landing"
	MovingWorkspace   Phase = "moving_workspace"
	Stopping          Phase = "stopping"
	Stopped           Phase = "stopped"
)

// Config is the part of a State that no event changes.
type Config struct {
	Harness       *hook.Harness // nil for a program that Hop has no hooks for
	IsAdopted     bool          // Hop did not launch the agent
	IsBackground  bool
	Timeout       time.Duration
	MaxRepairs    int    // land.retries
	WorkspaceNote string // tells a model which directory is its own
}

// State is everything that a supervisor knows about its session. None of it needs
// to survive the supervisor. ApplyEvent copies what it changes, so a State may be
// read from any goroutine.
type State struct {
	Config
	Phase        Phase
	Agent        Agent
	Conversation Conversation
	Turn         Turn
	Job          Job
	// StopCause is why the session was told to stop, or nil. It has no Termination
	// if the session is merely no longer needed.
	StopCause *capture.TurnResult

	dialog          dialog
	subagents       subagents
	expectedPrompts []expectedPrompt
	followUps       []string       // of a retry; one is delivered at each end of a turn
	deferredEnd     *TurnEnd       // arrived during a Job
	provisional     provisionalEnd // in the phase AwaitingStopHooks
	attachedCount   int

	// Results that no hook reply delivered. The next prompt's reply has them.
	pendingNotices []string
	pendingContext string
}

// New returns the state of a session that has not launched its agent. conversation
// is the harness's id from an earlier run, or "".
func New(config Config, conversation string, followUps []string) State {
	return State{Config: config, Phase: Starting, Conversation: Conversation{ID: conversation}, followUps: followUps}
}

// AgentStatus says whether the agent's process exists.
type AgentStatus int

// The agent statuses.
const (
	Launching AgentStatus = iota
	Alive
	Exited // and its process tree has stopped
)

// Agent is the newest launch of the session's program.
type Agent struct {
	Status      AgentStatus
	IsHeadless  bool // it shows no screen, and exits after its turn
	HasTerminal bool
	Exit        proc.Exit
	Err         error // prevented the launch, or ended the relay
}

// Conversation is the main agent's conversation, as its hooks report it.
type Conversation struct {
	ID              string
	Transcript      string
	Process         proc.ID // of the harness
	IsProcessStable bool    // Process has sent two events, so it is not a shell that was started for one
	HasSentEvent    bool
	LastEventTime   time.Time

	traits        hook.Traits
	hasHookPrompt bool // a hook has reported a prompt of the main agent
	hasBriefing   bool
	isOneShot     bool // an adopted agent that exits after its turn
	hasEnded      bool
}

// Turn is the main agent's newest turn.
type Turn struct {
	Attempt       ledger.AttemptID
	Prompt        ledger.StateID // "" before the first prompt under this supervisor
	LastShellCall *ledger.ToolCall
	Err           error // why the prompt was blocked or the work did not land
	// IsContinuedByHop means that a reply to Stop has prolonged the user's turn.
	IsContinuedByHop bool

	isOpen bool // Prompt has had no end
	// startTime is since when the model has been working with no event that ended or
	// paused it, and id is the harness's name for that turn.
	startTime time.Time
	id        string
	// mayStartUnannounced means that a recorded prompt, queued or typed past the
	// hooks, may yet start a turn with no prompt event.
	mayStartUnannounced bool

	startedTools    map[string]bool
	checkoutChanges string                  // reported by a turn that changed no file in its workspace
	declared        declaration.Declaration // by the last message
	hasInterruptKey bool                    // the user has pressed Ctrl-C since Prompt

	// Since the user's last prompt.
	summary       string // the newest that the agent gave
	repairCount   int
	isAskedIfDone bool
}

// hasEnded reports whether there has been a prompt, and its turn is decided.
func (t Turn) hasEnded() bool { return t.Prompt != "" && !t.isOpen }

type dialog struct {
	isOpen     bool
	changeTime time.Time
	isOnScreen bool // at the last read of the screen
}

// JobKind is the purpose of a Job.
type JobKind int

// The kinds of job.
const (
	NoJob      JobKind = iota
	EndTurnJob         // a landing, and the move or repair that follows it
	RefreshJob         // `hop refresh`
)

// Job is the one landing or workspace move that may be in progress. A prompt never
// waits for it: the phase returns to Running, and the job continues as superseded.
type Job struct {
	Kind JobKind
	TurnEnd
	IsInterrupted bool // by Ctrl-C

	isSuperseded bool
	landing      LandingFinished
}

// TurnEnd is the end of a turn: a hook's event or, with no Request, the agent's exit.
type TurnEnd struct {
	Request     Request
	CanContinue bool // a prompt would reach the agent: in the reply, by typing or in a relaunch
	// StopTime is set for a Stop that other stop hooks also receive.
	StopTime time.Time
}

// IsAgentWorking reports whether the agent may be using its files.
func (s State) IsAgentWorking() bool {
	return s.Phase == Running || s.Phase == AwaitingInput || s.Phase == AwaitingSubagents
}

// isInTurn is IsAgentWorking, but also true until the turn's work is decided.
func (s State) isInTurn() bool {
	return s.IsAgentWorking() || s.Phase == AwaitingStopHooks || s.Job.Kind == EndTurnJob && !s.Job.isSuperseded
}

// IsDialogOpen reports whether a dialog waits for the user.
func (s State) IsDialogOpen() bool { return s.dialog.isOpen }

// IsAborted reports whether the session was cancelled, or exceeded a limit.
func (s State) IsAborted() bool { return s.StopCause != nil && s.StopCause.Termination.IsAbnormal() }

// IsHookless reports whether no hook reports the agent's turns.
func (s State) IsHookless() bool { return s.Harness == nil && !s.Conversation.HasSentEvent }
