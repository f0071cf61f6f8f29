package hook

import "time"

// StopVerdict is the combined result of all the stop hooks that a harness ran for one Stop.
type StopVerdict int

// The values of StopVerdict.
const (
	// VerdictPending: a stop hook still runs. It is also the result if the user interrupted the
	// hooks, which Interrupt or [Harness.ReadActivity] reports.
	VerdictPending   StopVerdict = iota
	VerdictEnded                 // every stop hook has finished, and none continued the turn
	VerdictContinued             // a stop hook, which may be Hop's, continued the turn
	VerdictUnknown               // the harness records no verdict, or writes no transcript
)

// ReadStopVerdict returns the verdict for the Stop that arrived at stopTime, in the conversation
// whose events named the file transcript. It reads only the end of that file, so it can be polled.
func (h *Harness) ReadStopVerdict(_, transcript string, stopTime time.Time) StopVerdict {
	if h.classifyVerdict == nil || !isRegularFile(transcript) {
		return VerdictUnknown
	}
	// Entries are not strictly in time order, so the scan ends only after this many older ones.
	const maxOlderEntries = 3
	stopTime = stopTime.Truncate(time.Millisecond) // the resolution of every transcript
	verdict, olderCount := VerdictPending, 0
	for entry := range scanEntriesBackward(transcript) {
		switch {
		case entry.Timestamp.IsZero():
		case entry.Timestamp.Before(stopTime):
			if olderCount++; olderCount == maxOlderEntries {
				return verdict
			}
		case h.classifyVerdict(entry) != VerdictPending:
			verdict = h.classifyVerdict(entry) // the earliest belongs to this Stop
		}
	}
	return verdict
}

// claudeEntry holds the fields of Claude Code's stop_hook_summary and goal_status entries.
type claudeEntry struct {
	Subtype   string
	HookInfos []claudeHookInfo
	// HookErrors has the reasons of the hooks that blocked, and the errors of those that failed.
	HookErrors, FailedHookErrorIndexes, HookAdditionalContext []any
	PreventedContinuation                                     bool
	Attachment                                                struct {
		Type string
		Met  bool
	}
}

// claudeHookInfo describes a hook that ran. PromptText is set if a model evaluated it.
type claudeHookInfo struct{ PromptText string }

// classifyClaudeVerdict does not use the status file, which also reports idle after Esc.
func classifyClaudeVerdict(entry transcriptEntry) StopVerdict {
	hasFeedback := len(entry.HookErrors) > len(entry.FailedHookErrorIndexes) || len(entry.HookAdditionalContext) > 0
	switch {
	case entry.Subtype != "stop_hook_summary" || entry.AgentID != "":
		return VerdictPending
	case hasFeedback && !entry.PreventedContinuation:
		return VerdictContinued
	default:
		return VerdictEnded
	}
}

func classifyCodexVerdict(entry transcriptEntry) StopVerdict {
	switch payload := entry.Payload; {
	case payload.Item.Type == "HookPrompt", payload.Item.Type == "UserMessage", payload.Type == "task_started":
		return VerdictContinued
	case payload.Type == "task_complete" && payload.Error == nil:
		return VerdictEnded
	default:
		return VerdictPending
	}
}

// classifyCopilotVerdict reads the one hook.end entry that has the merged output of all stop hooks.
func classifyCopilotVerdict(entry transcriptEntry) StopVerdict {
	switch {
	case entry.Type != "hook.end" || entry.Data.HookType != "agentStop" || entry.AgentID != "":
		return VerdictPending
	case entry.Data.Output.Decision == "block":
		return VerdictContinued
	default:
		return VerdictEnded
	}
}
