package session

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"hop/capture"
	"hop/hook"
	"hop/internal/declaration"
	"hop/internal/proc"
	"hop/internal/usererr"
	"hop/ledger"
)

// driver feeds events to a State, and answers each RecordPrompt as the supervisor would.
type driver struct {
	state       State
	now         time.Time
	harness     string
	promptCount int
	recordErr   error
	effects     []Effect // of the last step
	history     []Effect
}

// step is an Event, or a function that makes one from the driver or changes it.
type step any

func newDriver(harness string, config Config) *driver {
	config.Harness, _ = hook.Lookup(harness)
	config.MaxRepairs, config.WorkspaceNote = 1, "Your workspace is /w."
	return &driver{state: New(config, "", nil), harness: harness, now: time.Unix(1000, 0)}
}

func (d *driver) run(steps ...step) {
	for _, next := range steps {
		d.effects = nil
		switch next := next.(type) {
		case []step:
			d.run(next...)
		case func(*driver):
			next(d)
		case func(*driver) Event:
			d.apply(next(d))
		case hook.Event:
			next.Harness = d.harness
			if next.Conversation == "" {
				next.Conversation = "main"
			}
			d.apply(HookReceived{Event: next, Request: string(next.Kind), IsConnected: true, IsKnownProcessAlive: true})
		default:
			d.apply(next.(Event))
		}
	}
}

func (d *driver) apply(event Event) {
	d.now = d.now.Add(time.Second)
	var effects []Effect
	d.state, effects = ApplyEvent(d.state, event, d.now)
	d.effects, d.history = append(d.effects, effects...), append(d.history, effects...)
	for _, effect := range effects {
		if record, ok := effect.(RecordPrompt); ok {
			d.apply(d.recordPrompt(record))
		}
	}
}

func (d *driver) recordPrompt(record RecordPrompt) PromptRecorded {
	d.promptCount++
	state := ledger.State{ID: ledger.StateID(fmt.Sprint("P_", d.promptCount)), Delivery: &ledger.Delivery{Origin: record.Input.Origin}}
	return PromptRecorded{RecordPrompt: record, Recorded: capture.RecordedPrompt{State: state, Attempt: ledger.Attempt{ID: "AT_1"}}, Err: d.recordErr}
}

// findLast returns the newest effect of type E.
func findLast[E Effect](d *driver) (last E) {
	for _, effect := range d.history {
		if typed, ok := effect.(E); ok {
			last = typed
		}
	}
	return last
}

// describeEffects gives each effect's type, with the details that tell its cases apart.
func describeEffects(effects []Effect) string {
	var descriptions []string
	for _, effect := range effects {
		var details []string
		addIf := func(condition bool, detail any) {
			if condition {
				details = append(details, fmt.Sprint(detail))
			}
		}
		switch effect := effect.(type) {
		case SendReply:
			addIf(true, effect.Request)
			addIf(effect.Err != nil, "error")
			addIf(effect.Continue != "", "continue")
			addIf(effect.Notice != "", "notice")
		case RecordPrompt:
			addIf(effect.Route == ViaGap, "gap")
			addIf(effect.Route != ViaGap, effect.Input.Origin)
		case SetActivity:
			addIf(true, effect.Activity)
		case RecordTurnEnd:
			addIf(effect.Outcome != "", effect.Outcome)
			addIf(effect.Termination != "", effect.Termination)
			addIf(effect.KeepsActivity, "keep")
		case StartLanding:
			addIf(effect.Proposal != "", effect.Proposal)
			addIf(effect.Proposal == "" && effect.Declared.Kind != declaration.Done, map[declaration.Kind]string{declaration.Unfinished: "unfinished", declaration.Question: "question"}[effect.Declared.Kind])
			addIf(effect.IsProvisional, "provisional")
		case StopProcessTree:
			addIf(effect.AbortsWork, "abort")
			addIf(effect.SkipGracePeriod, "kill")
		case StartTimer:
			addIf(true, []string{"session", "idle", "first event", "ack", "verdict"}[effect.Kind])
		}
		description := reflect.TypeOf(effect).Name()
		if details != nil {
			description += "(" + strings.Join(details, ",") + ")"
		}
		descriptions = append(descriptions, description)
	}
	return strings.Join(descriptions, " ")
}

func newPrompt(text string) hook.Event {
	return hook.Event{Kind: hook.PromptSubmit, Prompt: &hook.Prompt{Text: text, Origin: hook.FromUser}}
}

func recordLaunchPrompt(d *driver) Event {
	return d.recordPrompt(RecordPrompt{Route: ViaLaunch, Input: capture.PromptInput{Text: "launch", Origin: ledger.FromUser}})
}

func expireLastTimer(status ledger.Status) func(*driver) Event {
	return func(d *driver) Event { return TimerExpired{StartTimer: findLast[StartTimer](d), Status: status} }
}

func finishCheckpoint(status ledger.Status) func(*driver) Event {
	return func(d *driver) Event {
		return CheckpointRecorded{RecordCheckpoint: findLast[RecordCheckpoint](d), Status: status}
	}
}

func observe(activity hook.Activity, age time.Duration) func(*driver) Event {
	return func(d *driver) Event {
		return ActivityObserved{Sample: hook.ActivitySample{Activity: activity, Since: d.now.Add(time.Second - age)}}
	}
}

// stopBesideOtherHooks sends event as a Stop that other stop hooks also receive.
func stopBesideOtherHooks(event hook.Event) func(*driver) Event {
	return func(d *driver) Event {
		event.Harness, event.Conversation = d.harness, "main"
		return HookReceived{Event: event, Request: "stop", IsConnected: true, IsKnownProcessAlive: true, HasOtherStopHooks: true, ReceiveTime: d.now}
	}
}

func readVerdict(verdict hook.StopVerdict) Event {
	return TimerExpired{Kind: VerdictTimer, Verdict: verdict}
}

func sendPromptWithVerdict(verdict hook.StopVerdict) func(*driver) Event {
	return func(d *driver) Event {
		event := newPrompt("next")
		event.Harness, event.Conversation = d.harness, "main"
		return HookReceived{Event: event, Request: "prompt", IsKnownProcessAlive: true, Verdict: verdict}
	}
}

func advanceClock(duration time.Duration) func(*driver) {
	return func(d *driver) { d.now = d.now.Add(duration) }
}

func finishTyping(d *driver) Event  { return PromptTyped{TypePrompt: findLast[TypePrompt](d)} }
func loseLastReply(d *driver) Event { return ReplyLost{Reply: findLast[SendReply](d)} }
func breakLedger(d *driver)         { d.recordErr = errors.New("the disk is full") }

var (
	started       = AgentStarted{Attempt: "AT_1", HasTerminal: true}
	headless      = AgentStarted{Attempt: "AT_1", IsHeadless: true}
	shellTool     = &hook.Tool{Name: "Bash", ID: "1", Command: "make"}
	toolStart     = hook.Event{Kind: hook.ToolStart, Tool: shellTool}
	toolEnd       = hook.Event{Kind: hook.ToolEnd, Tool: shellTool}
	dialogOpened  = hook.Event{Kind: hook.DialogOpened}
	stop          = hook.Event{Kind: hook.Stop, Message: "Summary: Do it"}
	plainStop     = hook.Event{Kind: hook.Stop, Message: "I added some logging."}
	questionStop  = hook.Event{Kind: hook.Stop, Message: "Stripe or PayPal?"}
	interrupt     = hook.Event{Kind: hook.Interrupt}
	subagentStart = hook.Event{Kind: hook.SubagentStart, Subagent: "a"}
	subagentStop  = hook.Event{Kind: hook.SubagentStop, Subagent: "a"}
	cancel        = StopRequested{Cause: capture.NewCancellation("cancelled")}
	followUp      = FollowUpRequested{Request: "cli", Text: "more"}
	refresh       = RefreshRequested{Request: "cli"}
	failedExit    = AgentExited{Exit: proc.Exit{Code: 1}}

	accepted        = LandingFinished{Result: Accepted, Notices: []string{"landed"}, Proposal: "R_1", IsConnected: true}
	noChanges       = LandingFinished{Result: NoChanges, Notices: []string{"no changes"}, IsConnected: true}
	verified        = LandingFinished{Result: Verified, Notices: []string{"test passed"}, Proposal: "R_1", IsConnected: true}
	undeclared      = LandingFinished{Result: Undeclared, IsConnected: true}
	alreadyProposed = LandingFinished{Result: AlreadyProposed, Notices: []string{"still blocked"}, IsConnected: true}
	held            = LandingFinished{Result: Held, HoldReason: "it was interrupted", IsConnected: true}
	invalidHead     = LandingFinished{Result: InvalidHead, HoldReason: "HEAD is elsewhere", FailureDetails: "Switch back.", IsConnected: true}
	checkFailed     = LandingFinished{Result: Repairable, Err: usererr.New(usererr.CheckFailed, "the check lint failed"), Proposal: "R_1", IsConnected: true}
	conflicted      = LandingFinished{Result: Repairable, Err: usererr.New(usererr.Conflict, "it conflicts"), Proposal: "R_1", IsConnected: true}
	interrupted     = LandingFinished{Err: errors.New("interrupted"), Proposal: "R_1"}
	repairReady     = WorkspaceMoved{RepairPrompt: "Fix it"}

	idle            = []step{started, hook.Event{Kind: hook.SessionStart}}
	running         = []step{idle, newPrompt("first")}
	landing         = []step{running, stop}
	landed          = []step{landing, accepted, WorkspaceMoved{}}
	repairing       = []step{landing, checkFailed, repairReady}
	oneShot         = []step{recordLaunchPrompt, headless, newPrompt("launch")}
	awaitingVerdict = []step{running, stopBesideOtherHooks(stop), verified}
	program         = []step{recordLaunchPrompt, started}
)

func disconnect(result LandingFinished) LandingFinished {
	result.IsConnected = false
	return result
}

func TestTransitions(t *testing.T) {
	t.Parallel()
	const claude, codex, opencode, hookless = "claude", "codex", "opencode", ""
	background, adopted := Config{IsBackground: true}, Config{IsBackground: true, IsAdopted: true}
	for _, testCase := range []struct {
		name    string
		harness string
		config  Config
		steps   []step // the expectations are about the last
		phase   Phase
		effects string
	}{
		{"start with no prompt", claude, Config{}, []step{started}, Idle, ""},
		{"start with a prompt and a timeout", claude, Config{Timeout: time.Hour}, program, Running, "StartTimer(session)"},
		{"set-up fails", claude, Config{}, []step{AgentExited{Err: errors.New("set-up")}}, Stopped, ""},
		{"cancel during set-up", claude, Config{}, []step{cancel, started}, Stopping, ""},

		{"a prompt is recorded before its reply", claude, Config{}, running, Running, "RecordPrompt(user) SendReply(prompt)"},
		{"an unrecorded prompt is blocked", claude, Config{}, []step{idle, breakLedger, newPrompt("x")}, Idle, "RecordPrompt(user) SendReply(prompt,error)"},
		{"a launch prompt is recorded once", claude, Config{}, []step{program, newPrompt("launch")}, Running, "RecordConversation SendReply(prompt)"},
		{"the same text again is a new prompt", claude, Config{}, []step{program, newPrompt("launch"), newPrompt("launch")}, Running, "RecordPrompt(queued) SendReply(prompt)"},
		{"a prompt whose hook gave up starts no turn", claude, Config{}, []step{running, loseLastReply}, Idle, "RecordTurnEnd(interrupted)"},
		{"a queued prompt whose hook gave up ends no turn", claude, Config{}, []step{running, newPrompt("x"), loseLastReply}, Running, ""},
		{"a prompt in mid-turn reveals an interruption", "gemini", Config{}, []step{running, newPrompt("x")}, Running, "RecordTurnEnd(interrupted) RecordPrompt(user) SendReply(prompt)"},
		{"a prompt while stopping is blocked", claude, Config{}, []step{idle, cancel, newPrompt("x")}, Stopping, "SendReply(prompt,error)"},
		{"a line past the hooks starts no turn", claude, Config{}, []step{idle, LineTyped{"tty", "!ls"}}, Idle, "RecordPrompt(user) SetActivity(idle) SendReply(tty)"},
		{"an ordinary line is left to the hook", claude, Config{}, []step{idle, LineTyped{"tty", "hello"}}, Idle, "SendReply(tty)"},
		{"a line before the first hook event", claude, Config{}, []step{started, LineTyped{"tty", "hello"}}, Running, "RecordPrompt(user) StartTimer(first event) SendReply(tty)"},

		{"a tool call costs no write", claude, Config{}, []step{running, toolStart}, Running, "SendReply(tool_start)"},
		{"a tool call with no prompt is a gap", claude, Config{}, []step{idle, toolStart}, Running, "RecordPrompt(gap) SendReply(tool_start)"},
		{"a queued prompt explains a tool call", claude, Config{}, []step{running, newPrompt("x"), stop, noChanges, toolStart}, Running, "SetActivity(running) SendReply(tool_start)"},
		{"a tool's end is checkpointed before its reply", claude, Config{}, []step{running, toolStart, toolEnd}, Running, "RecordCheckpoint"},
		{"a command that outlives its turn starts none", claude, Config{}, []step{running, toolStart, interrupt, toolEnd}, Idle, "RecordCheckpoint"},
		{"work continues past a landing in mid-turn", claude, Config{}, []step{running, toolEnd, finishCheckpoint(ledger.StatusLanded)}, Running, "SetActivity(running) SendReply(tool_end)"},
		{"work continues past a rejection", claude, Config{}, []step{running, toolEnd, finishCheckpoint(ledger.StatusRejected)}, Running, "SetActivity(running) SendReply(tool_end)"},
		{"a checkpoint leaves the user's landing alone", claude, Config{}, []step{running, toolEnd, finishCheckpoint(ledger.StatusChecking)}, Running, "SendReply(tool_end)"},

		{"a dialog opens", claude, Config{}, []step{running, dialogOpened}, AwaitingInput, "SetActivity(awaiting_input) SendReply(waiting)"},
		{"a dialog outside a turn", claude, Config{}, []step{idle, dialogOpened}, Idle, "SendReply(waiting)"},
		{"a tool call closes a dialog", claude, Config{}, []step{running, dialogOpened, toolStart}, Running, "SetActivity(running) SendReply(tool_start)"},
		{"the status file closes a dialog", claude, Config{}, []step{running, dialogOpened, observe(hook.Busy, 0)}, Running, "SetActivity(running)"},
		{"an older status file does not", claude, Config{}, []step{running, dialogOpened, observe(hook.Busy, time.Minute)}, AwaitingInput, ""},
		{"a key closes a dialog", codex, Config{}, []step{running, dialogOpened, DialogKeyPressed{}}, Running, "SetActivity(running)"},
		{"the screen shows a dialog", codex, background, []step{running, ActivityObserved{IsScreenRead: true, ShowsDialog: true}}, AwaitingInput, "SetActivity(awaiting_input)"},

		{"an interruption lands nothing", claude, Config{}, []step{running, interrupt}, Idle, "RecordTurnEnd(interrupted) SendReply(interrupt)"},
		{"an interruption at a dialog", claude, Config{}, []step{running, dialogOpened, interrupt}, Idle, "RecordTurnEnd(interrupted) SendReply(interrupt)"},
		{"an interruption while idle", claude, Config{}, []step{landed, interrupt}, Idle, "SendReply(interrupt)"},
		{"an interruption that only the status file shows", claude, Config{}, []step{running, observe(hook.Idle, 500*time.Millisecond)}, Idle, "RecordTurnEnd(interrupted)"},
		{"the moment between two queued turns", claude, Config{}, []step{running, observe(hook.Idle, 100*time.Millisecond)}, Running, ""},

		{"a stop starts a landing", claude, Config{}, landing, Landing, "StartLanding"},
		{"another conversation's stop does not", claude, Config{}, []step{running, hook.Event{Kind: hook.Stop, Conversation: "child"}}, Running, "SendReply(stop)"},
		{"a stop with no prompt looks for changes", claude, Config{}, []step{idle, stop}, Landing, "DetectChanges"},
		{"and finds none", claude, Config{}, []step{idle, stop, ChangesDetected{}}, Idle, "RecordTurnEnd SendReply(stop)"},
		{"or finds a gap", claude, Config{}, []step{idle, stop, ChangesDetected{HasChanges: true}}, Landing, "RecordPrompt(gap) StartLanding"},
		{"a stop waits for reported subagents", claude, Config{}, []step{running, hook.Event{Kind: hook.Stop, HasRunningSubagents: true}, subagentStop}, AwaitingSubagents, "SendReply(subagent_stop)"},
		{"a stop waits for counted subagents", codex, Config{}, []step{running, subagentStart, stop}, AwaitingSubagents, "SendReply(stop)"},
		{"the last subagent ends the turn", codex, Config{}, []step{running, subagentStart, stop, subagentStop}, Landing, "StartLanding"},
		{"unless the main agent has resumed", codex, Config{}, []step{running, subagentStart, stop, toolStart, subagentStop}, Running, "SendReply(subagent_stop)"},
		{"a subagent's hook hears of the failure", codex, adopted, []step{running, subagentStart, stop, subagentStop, checkFailed}, Idle, "RecordTurnEnd(failed) SendReply(subagent_stop,notice)"},

		{"an acceptance is followed by a catch-up", claude, Config{}, []step{landing, accepted}, MovingWorkspace, "CatchUpWorkspace"},
		{"and then by the reply", claude, Config{}, landed, Idle, "RecordTurnEnd SendReply(stop,notice)"},
		{"no changes", claude, background, []step{landing, noChanges}, Idle, "RecordTurnEnd(no_changes) StartTimer(idle) SendReply(stop,notice)"},
		{"a failed check is refreshed", claude, Config{}, []step{landing, checkFailed}, MovingWorkspace, "RefreshWorkspace"},
		{"and sent back", claude, Config{}, repairing, Running, "RecordPrompt(hop) SendReply(stop,continue,notice)"},
		{"until no retry is left", claude, Config{}, []step{repairing, stop, checkFailed}, Idle, "RecordTurnEnd(failed) SendReply(stop,notice)"},
		{"a user's prompt restores the retries", claude, Config{}, []step{repairing, newPrompt("x"), stop, checkFailed}, MovingWorkspace, "RefreshWorkspace"},
		{"a conflict that cannot be sent back stays blocked", claude, Config{}, []step{landing, disconnect(conflicted)}, Idle, "RecordTurnEnd SendReply(stop,notice)"},
		{"a failed refresh sends nothing back", claude, Config{}, []step{landing, conflicted, WorkspaceMoved{Err: errors.New("x")}}, Idle, "RecordTurnEnd SendReply(stop,notice)"},
		{"a repair that the hook never read starts no turn", claude, Config{}, []step{repairing, loseLastReply}, Idle, "RecordTurnEnd(interrupted)"},
		{"a prompt during the refresh replaces the repair", claude, Config{}, []step{landing, checkFailed, newPrompt("x"), repairReady}, Running, "SendReply(stop,notice)"},
		{"Ctrl-C during the refresh prevents it", claude, Config{}, []step{landing, checkFailed, InterruptKeyPressed{}, repairReady}, Idle, "RecordTurnEnd SendReply(stop,notice)"},
		{"Ctrl-C ends a turn that waits behind a landing", claude, Config{}, []step{landing, newPrompt("x"), stop, InterruptKeyPressed{}}, Idle, "RecordTurnEnd(interrupted) SendReply(stop) CancelLanding"},
		{"a prompt does not wait for a landing", claude, Config{}, []step{landing, newPrompt("x")}, Running, "RecordPrompt(queued) SendReply(prompt)"},
		{"and then no file moves", claude, Config{}, []step{landing, newPrompt("x"), accepted}, Running, "SendReply(stop,notice)"},
		{"nor after a tool call during the landing", claude, Config{}, []step{landing, toolStart, checkFailed}, Running, "SendReply(stop,notice)"},
		{"a second stop waits for the first landing", claude, Config{}, []step{landing, newPrompt("x"), stop}, Running, ""},
		{"and then starts its own", claude, Config{}, []step{landing, newPrompt("x"), stop, accepted}, Landing, "SendReply(stop,notice) StartLanding"},

		{"Ctrl-C stops a landing", claude, Config{}, []step{landing, InterruptKeyPressed{}}, Landing, "CancelLanding"},
		{"as does SIGINT", claude, Config{}, []step{landing, SignalReceived{syscall.SIGINT}}, Landing, "CancelLanding"},
		{"and an agent that dies of SIGINT", claude, Config{}, []step{landing, AgentExited{Exit: proc.Exit{Signal: syscall.SIGINT}}}, Stopping, "CancelLanding"},
		{"a closed terminal does not", claude, Config{}, []step{landing, SignalReceived{syscall.SIGHUP}}, Landing, ""},
		{"nothing is sent back after Ctrl-C", claude, Config{}, []step{landing, InterruptKeyPressed{}, checkFailed}, Idle, "RecordTurnEnd SendReply(stop,notice)"},
		{"Ctrl-C in a turn is the agent's", claude, Config{}, []step{running, InterruptKeyPressed{}}, Running, ""},
		{"a landing outlives the agent", claude, Config{}, []step{landing, failedExit}, Stopping, ""},
		{"and ends the session", claude, Config{}, []step{landing, failedExit, accepted}, Stopped, "Notify SendReply(stop)"},
		{"a cancel stops that landing", claude, background, []step{landing, AgentExited{}, cancel}, Stopping, "StopProcessTree(abort)"},
		{"and waits for it", claude, background, []step{landing, cancel, AgentExited{}, interrupted}, Stopped, "SendReply(stop)"},
		{"a kill", claude, Config{}, []step{running, StopRequested{Cause: cancel.Cause, SkipGracePeriod: true}}, Stopping, "StopProcessTree(abort,kill)"},
		{"a signal to a background supervisor", claude, background, []step{running, SignalReceived{syscall.SIGTERM}}, Stopping, "StopProcessTree(abort)"},

		{"a program's exit 0 ends its turn", hookless, Config{}, []step{program, AgentExited{}}, Landing, "StartLanding"},
		{"its exit 1 does not", hookless, Config{}, []step{program, failedExit}, Stopped, ""},
		{"its last status comes with the session's end", hookless, Config{}, []step{program, AgentExited{}, noChanges}, Stopped, "RecordTurnEnd(no_changes,keep) Notify"},
		{"a signal during its landing cancels", hookless, Config{}, []step{program, AgentExited{}, SignalReceived{syscall.SIGINT}}, Stopping, "StopProcessTree(abort)"},
		{"a harness's exit in mid-turn lands nothing", claude, Config{}, []step{running, AgentExited{}}, Stopped, ""},
		{"a headless run with no stop is resumed for a repair", opencode, Config{}, []step{recordLaunchPrompt, headless, newPrompt("launch"), AgentExited{}, checkFailed, repairReady}, Running, "RecordPrompt(hop) StartAgent Notify"},
		{"a one-shot run whose hooks sent no event", claude, Config{}, []step{recordLaunchPrompt, headless, AgentExited{}}, Landing, "Notify StartLanding"},
		{"the user quits a screen whose hooks sent none", claude, Config{}, []step{program, AgentExited{}}, Stopped, "Notify"},
		{"a program exits 0 after Ctrl-C", hookless, Config{}, []step{program, InterruptKeyPressed{}, AgentExited{}}, Stopped, ""},
		{"unless it had another line since", hookless, Config{}, []step{program, InterruptKeyPressed{}, LineTyped{"tty", "exit"}, AgentExited{}}, Landing, "StartLanding"},

		{"a stop with no summary declares nothing", claude, Config{}, []step{running, plainStop}, Landing, "StartLanding(unfinished)"},
		{"and costs a checkpoint and a notice", claude, Config{}, []step{running, plainStop, undeclared}, Idle, "RecordTurnEnd(unfinished) SendReply(stop,notice)"},
		{"a question needs no notice", claude, Config{}, []step{running, questionStop, undeclared}, Idle, "RecordTurnEnd(question) SendReply(stop)"},
		{"a question with no changes", claude, Config{}, []step{running, questionStop, noChanges}, Idle, "RecordTurnEnd(question) SendReply(stop,notice)"},
		{"a summary does not outlive its turn", claude, Config{}, []step{landing, noChanges, newPrompt("x"), plainStop, undeclared}, Idle, "RecordTurnEnd(unfinished) SendReply(stop,notice)"},
		{"a background agent is asked whether it is done", claude, background, []step{running, plainStop, undeclared}, Running, "RecordPrompt(hop) SendReply(stop,continue,notice)"},
		{"but only once", claude, background, []step{running, plainStop, undeclared, plainStop, undeclared}, Idle, "RecordTurnEnd(unfinished) StartTimer(idle) SendReply(stop,notice)"},
		{"and not after a question", claude, background, []step{running, questionStop, undeclared}, Idle, "RecordTurnEnd(question) StartTimer(idle) SendReply(stop)"},
		{"nor while the user is attached", claude, background, []step{running, AttachmentChanged{+1}, plainStop, undeclared}, Idle, "RecordTurnEnd(unfinished) SendReply(stop,notice)"},
		{"nor about an earlier proposal", claude, background, []step{running, plainStop, alreadyProposed}, Idle, "RecordTurnEnd StartTimer(idle) SendReply(stop,notice)"},
		{"an adopted one-shot run is done without a summary", claude, adopted, []step{running, HookReceived{Harness: claude, Kind: hook.Stop, Conversation: "main", IsOneShot: true}}, Landing, "StartLanding"},
		{"an adopted agent has its user", claude, adopted, []step{running, plainStop, undeclared}, Idle, "RecordTurnEnd(unfinished) SendReply(stop,notice)"},
		{"any agent is asked after a repair", claude, Config{}, []step{repairing, plainStop, undeclared}, Running, "RecordPrompt(hop) SendReply(stop,continue,notice)"},
		{"a one-shot run is done without a summary", claude, Config{}, []step{oneShot, plainStop}, Landing, "StartLanding"},
		{"but not with a question", claude, Config{}, []step{oneShot, questionStop}, Landing, "StartLanding(question)"},
		{"also one that it gives at its end", opencode, Config{}, []step{oneShot, hook.Event{Kind: hook.SessionEnd, Message: "Which?"}, AgentExited{}}, Landing, "StartLanding(question)"},
		{"interrupted edits stay", claude, background, []step{landing, held}, Idle, "RecordTurnEnd(unfinished) StartTimer(idle) SendReply(stop,notice)"},
		{"so does a checkout of other work", claude, Config{}, []step{running, plainStop, invalidHead}, Idle, "RecordTurnEnd(invalid_head) SendReply(stop,notice)"},

		{"beside other stop hooks, a stop only checks", claude, Config{}, []step{running, stopBesideOtherHooks(stop)}, Landing, "StartLanding(provisional)"},
		{"and then awaits their verdict", claude, Config{}, awaitingVerdict, AwaitingStopHooks, "StartTimer(verdict) SendReply(stop,notice)"},
		{"a failed check needs no verdict", claude, Config{}, []step{running, stopBesideOtherHooks(stop), checkFailed, repairReady}, Running, "RecordPrompt(hop) SendReply(stop,continue,notice)"},
		{"a hook that still runs", claude, Config{}, []step{awaitingVerdict, advanceClock(time.Minute), readVerdict(hook.VerdictPending)}, AwaitingStopHooks, "StartTimer(verdict)"},
		{"the turn has ended", claude, Config{}, []step{awaitingVerdict, readVerdict(hook.VerdictEnded)}, Landing, "StartLanding"},
		{"the turn continues", claude, Config{}, []step{awaitingVerdict, readVerdict(hook.VerdictContinued)}, Running, "RecordPrompt(gap)"},
		{"a tool call shows that too", claude, Config{}, []step{awaitingVerdict, toolStart, readVerdict(hook.VerdictEnded)}, Running, ""},
		{"a silent harness with no verdict", claude, Config{}, []step{awaitingVerdict, advanceClock(time.Minute), readVerdict(hook.VerdictUnknown)}, Landing, "StartLanding"},
		{"a successful exit is a verdict", claude, Config{}, []step{awaitingVerdict, AgentExited{}}, Landing, "StartLanding"},
		{"a failed exit is not", claude, Config{}, []step{awaitingVerdict, failedExit}, Stopped, ""},
		{"the next prompt lands what was checked", claude, Config{}, []step{awaitingVerdict, sendPromptWithVerdict(hook.VerdictEnded)}, Running, "StartLanding(R_1) RecordPrompt(user) SendReply(prompt)"},
		{"unless it is the hook's feedback", "copilot", Config{}, []step{awaitingVerdict, sendPromptWithVerdict(hook.VerdictContinued)}, Running, "RecordPrompt(notification) SendReply(prompt)"},
		{"or may be", "gemini", Config{}, []step{awaitingVerdict, sendPromptWithVerdict(hook.VerdictUnknown)}, Running, "RecordPrompt(queued) SendReply(prompt)"},
		{"Esc before the verdict", claude, Config{}, []step{awaitingVerdict, advanceClock(time.Minute), TimerExpired{Kind: VerdictTimer, Sample: hook.ActivitySample{Activity: hook.Idle}}}, Idle, "RecordTurnEnd(interrupted) Notify"},
		{"Ctrl-C before the verdict", claude, Config{}, []step{awaitingVerdict, InterruptKeyPressed{}, readVerdict(hook.VerdictEnded)}, Idle, ""},
		{"a question is recorded at the verdict", claude, Config{}, []step{running, stopBesideOtherHooks(questionStop), undeclared, readVerdict(hook.VerdictEnded)}, Idle, "RecordTurnEnd(question)"},
		{"a late conflict is typed into a background agent", claude, background, []step{awaitingVerdict, readVerdict(hook.VerdictEnded), conflicted, repairReady}, Running, "RecordPrompt(hop) TypePrompt Notify"},
		{"but not into the user's terminal", claude, Config{}, []step{awaitingVerdict, readVerdict(hook.VerdictEnded), conflicted}, Idle, "RecordTurnEnd Notify"},

		{"the time limit fails a turn", claude, Config{}, []step{running, TimerExpired{}}, Stopping, "StopProcessTree(abort)"},
		{"but not an idle agent", claude, Config{}, []step{landed, TimerExpired{}}, Stopping, "StopProcessTree"},
		{"an unused background agent stops", claude, background, []step{landed, expireLastTimer(ledger.StatusLanded)}, Stopping, "StopProcessTree"},
		{"unless it may have asked a question", claude, background, []step{landing, noChanges, expireLastTimer(ledger.StatusWaiting)}, Idle, ""},
		{"or the user is attached", claude, background, []step{landed, AttachmentChanged{+1}, expireLastTimer(ledger.StatusLanded)}, Idle, ""},
		{"or it has a new turn", claude, background, []step{landed, newPrompt("x"), expireLastTimer(ledger.StatusWorking)}, Running, ""},
		{"a detach does not stop a running program", hookless, background, []step{program, AttachmentChanged{+1}, AttachmentChanged{-1}}, Running, ""},
		{"an adopted session ends with its conversation", claude, adopted, []step{landed, hook.Event{Kind: hook.SessionEnd}}, Stopping, "SendReply(session_end) StopProcessTree"},
		{"but after its landing", claude, adopted, []step{landing, ConversationAbandoned{}}, Landing, ""},

		{"a follow-up is recorded, then typed", claude, background, []step{landed, followUp}, Running, "RecordPrompt(user) TypePrompt"},
		{"a follow-up in mid-turn is queued", claude, background, []step{running, followUp}, Running, "RecordPrompt(queued) TypePrompt"},
		{"nothing is typed into a dialog", claude, background, []step{running, dialogOpened, followUp}, AwaitingInput, "SendReply(cli,error)"},
		{"or into a headless agent", claude, background, []step{headless, followUp}, Idle, "SendReply(cli,error)"},
		{"an idle harness must report it", claude, background, []step{landed, followUp, finishTyping}, Running, "StartTimer(ack) SendReply(cli)"},
		{"or gets another Enter", claude, background, []step{landed, followUp, finishTyping, expireLastTimer("")}, Running, "TypePrompt"},
		{"but not once it has", claude, background, []step{landed, followUp, finishTyping, newPrompt("more"), expireLastTimer("")}, Running, ""},
		{"nor for one of its own commands", claude, Config{}, []step{landed, FollowUpRequested{"cli", "/model"}, finishTyping, expireLastTimer("")}, Idle, "RecordTurnEnd(interrupted)"},
		{"a refresh of an idle agent", claude, Config{}, []step{landed, refresh}, MovingWorkspace, "RefreshWorkspace"},
		{"types its repair prompt", claude, Config{}, []step{landed, refresh, repairReady}, Running, "RecordPrompt(hop) TypePrompt"},
		{"or has none", claude, Config{}, []step{landed, refresh, WorkspaceMoved{}}, Idle, "SendReply(cli)"},
		{"no refresh of a working agent", claude, Config{}, []step{running, refresh}, Running, "SendReply(cli,error)"},
		{"nor during a landing", claude, Config{}, []step{landing, refresh}, Landing, "SendReply(cli,error)"},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			d := newDriver(testCase.harness, testCase.config)
			d.run(testCase.steps...)
			if actual := describeEffects(d.effects); d.state.Phase != testCase.phase || actual != testCase.effects {
				t.Errorf("phase %s with effects %q, expected %s with %q", d.state.Phase, actual, testCase.phase, testCase.effects)
			}
		})
	}
}

func TestARetryDeliversEachPromptBeforeItLands(t *testing.T) {
	t.Parallel()
	d := newDriver("claude", Config{})
	d.state.followUps = []string{"second"}
	if d.run(landing); findLast[SendReply](d).Continue != "second" || d.state.Phase != Running {
		t.Fatalf("phase %s after %s", d.state.Phase, describeEffects(d.effects))
	}
	if d.run(hook.Event{Kind: hook.Stop, Message: "Summary: Do both"}); findLast[StartLanding](d).Declared.Summary != "Do both" {
		t.Errorf("the landing has %+v", findLast[StartLanding](d).Declared)
	}
}

func TestTheNextPromptReportsAFailureThatNoReplyDelivered(t *testing.T) {
	t.Parallel()
	d := newDriver("codex", Config{IsAdopted: true})
	d.run(running, subagentStart, stop, subagentStop, disconnect(checkFailed), loseLastReply, newPrompt("Is it finished?"))
	if reply := findLast[SendReply](d); !strings.Contains(reply.Notice, "lint failed") || !strings.Contains(reply.Context, "lint failed") {
		t.Errorf("the reply is %+v", reply)
	}
	if d.run(newPrompt("And now?")); findLast[SendReply](d).Notice+findLast[SendReply](d).Context != "" {
		t.Error("the failure was reported twice")
	}
}

func TestASubagentsCheckpointFollowsItsOwnPrompt(t *testing.T) {
	t.Parallel()
	d := newDriver("claude", Config{})
	delegate := hook.Event{Kind: hook.PromptSubmit, Tool: &hook.Tool{Name: "Agent"}, Prompt: &hook.Prompt{Text: "look", Origin: hook.FromSubagent}}
	d.run(running, delegate, subagentStart, hook.Event{Kind: hook.ToolEnd, Tool: shellTool, Subagent: "a"})
	if cause := findLast[RecordCheckpoint](d).Cause; cause.Prompt != "P_2" || d.state.Turn.Prompt != "P_1" {
		t.Errorf("the checkpoint follows %s, and the main prompt is %s", cause.Prompt, d.state.Turn.Prompt)
	}
}

func TestChooseTermination(t *testing.T) {
	t.Parallel()
	inTurn := ledger.StatusFields{Activity: ledger.StatusField[ledger.Activity]{Value: ledger.ActivityRunning}}
	failed := ledger.StatusFields{Termination: ledger.StatusField[ledger.Termination]{Value: ledger.TerminationFailed, Seq: 1}}
	for name, testCase := range map[string]struct {
		steps       []step
		attempt     ledger.Attempt
		snapshotErr error
		expected    string
	}{
		"cancelled in mid-turn":    {[]step{running, cancel, failedExit}, ledger.Attempt{Status: ledger.StatusWorking}, nil, "cancelled"},
		"cancelled under review":   {[]step{landed, cancel, failedExit}, ledger.Attempt{Status: ledger.StatusNeedsReview}, nil, "cancelled"},
		"cancelled after landing":  {[]step{landed, cancel, failedExit}, ledger.Attempt{Status: ledger.StatusLanded}, nil, "exited"},
		"an earlier failure stays": {[]step{landed, AgentExited{}}, ledger.Attempt{Status: ledger.StatusFailed, Fields: failed}, nil, ""},
		"exit 1 in mid-turn":       {[]step{running, failedExit}, ledger.Attempt{Status: ledger.StatusWorking}, nil, "failed"},
		"exit 1 under review":      {[]step{landed, failedExit}, ledger.Attempt{Status: ledger.StatusNeedsReview}, nil, "exited"},
		"exit 1 when told to stop": {[]step{landed, StopRequested{}, failedExit}, ledger.Attempt{Status: ledger.StatusWaiting}, nil, "exited"},
		"exit 0 in mid-turn":       {[]step{running, AgentExited{}}, ledger.Attempt{Status: ledger.StatusWorking, Fields: inTurn}, nil, "exited interrupted"},
		"a failed last snapshot":   {[]step{idle, AgentExited{}}, ledger.Attempt{Status: ledger.StatusWaiting}, errors.New("unreadable"), "failed"},
	} {
		d := newDriver("claude", Config{})
		d.run(testCase.steps...)
		result := d.state.ChooseTermination(testCase.attempt, testCase.snapshotErr)
		if actual := strings.TrimSpace(string(result.Termination) + " " + string(result.Outcome)); actual != testCase.expected {
			t.Errorf("%s: %q, expected %q", name, actual, testCase.expected)
		}
	}
}

func TestApplyEventDoesNotModifyItsArgument(t *testing.T) {
	t.Parallel()
	d := newDriver("codex", Config{})
	var states []State
	var descriptions []string
	for _, next := range slices.Concat(running, []step{toolStart, subagentStart, followUp, followUp, newPrompt("more"), toolEnd, stop, subagentStop}) {
		states, descriptions = append(states, d.state), append(descriptions, fmt.Sprintf("%+v", d.state))
		d.run(next)
	}
	for i, state := range states {
		if actual := fmt.Sprintf("%+v", state); actual != descriptions[i] {
			t.Errorf("state %d changed from\n%s\nto\n%s", i, descriptions[i], actual)
		}
	}
}
