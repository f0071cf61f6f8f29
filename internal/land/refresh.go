package land

import (
	"context"
	"fmt"
	"strings"

	"hop/capture"
	"hop/internal/branch"
	"hop/internal/check"
	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// refreshEvent is the data of a ledger.AttemptRefreshed event, whose state is the
// replay that holds the result.
type refreshEvent struct {
	Onto      ledger.StateID `json:"onto"`
	Conflicts []git.Conflict `json:"conflicts,omitempty"`
}

// Harnesses pass on about 10,000 characters, which the parts of a repair prompt share.
const (
	maxTaskTextBytes    = 1500
	maxCheckOutputBytes = 5000
	maxListLength       = 12
)

// RefreshRequest describes a refresh. ExpectedPrompt and RequireIdle are as in
// capture.MoveRequest.
type RefreshRequest struct {
	ExpectedPrompt ledger.StateID
	RequireIdle    bool
	IsUnsupervised bool // no supervisor will land the work, so the agent must
}

// RefreshWorkspace moves a workspace to the accepted head. It returns the prompt that
// tells the agent what to fix, or "" if nothing. The caller records and delivers it.
func RefreshWorkspace(ctx context.Context, r *capture.Recorder, request RefreshRequest) (repairPrompt string, err error) {
	p := r.Project
	move := capture.MoveRequest{Kind: capture.Refresh, ExpectedPrompt: request.ExpectedPrompt, RequireIdle: request.RequireIdle}
	work, err := r.FollowHead(ctx)
	if err != nil {
		return "", err
	}
	attempt, nextStep := work.Attempt, RepairNextStep
	if request.IsUnsupervised {
		nextStep = "Then run `hop land` in the workspace. "
	}
	if work.HeadProblem != nil {
		return DescribeUnproposedWork(work.HeadProblem) + nextStep, nil
	}
	// Without this the head could lack accepted work that the workspace builds on.
	if _, err := replayDisplaced(ctx, p, attempt.Branch, check.Observer{}); err != nil {
		return "", err
	}
	if move.Target, err = branch.LoadAcceptedHead(ctx, p, attempt.Branch); err != nil {
		return "", err
	}
	moved, err := r.MoveWorkspace(ctx, move)
	if err != nil {
		return "", err
	}
	var prompt strings.Builder
	if moved.IsMoved {
		event := refreshEvent{Onto: move.Target.ID, Conflicts: moved.Merge.Conflicts}
		if err := p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
			return tx.RecordEvent(ledger.AttemptRefreshed, attempt.ID, moved.Head.ID, event)
		}); err != nil {
			return "", err
		}
		if err := writeTaskAndLandings(&prompt, p, moved.Before, move.Target); err != nil {
			return "", err
		}
	}
	problem, err := describeProblem(ctx, p, moved, move.Target)
	if problem == "" || err != nil {
		return "", err
	}
	return "Hop could not land your work yet.\n\n" + prompt.String() + problem + r.TakeSetupReminder() + nextStep + "Do not commit, stash or switch branches for this.", nil
}

// RepairNextStep ends a repair prompt for an agent whose turns Hop observes.
const RepairNextStep = "Then end with the `Summary:` line for the whole change again, and Hop will check and land it. "

// DescribeUnproposedWork tells an agent why its work could not be proposed, and what to do.
func DescribeUnproposedWork(cause *usererr.Error) string {
	return redact.SanitizeText(fmt.Sprintf("Hop could not land your work yet: %s. To fix that: %s. ", cause.Message, cause.Hint))
}

// writeTaskAndLandings writes attempt's prompts, and what was accepted between its
// anchor and head.
func writeTaskAndLandings(prompt *strings.Builder, p *project.Project, attempt ledger.Attempt, head ledger.State) error {
	states, err := p.Ledger.ListStatesOfKind(attempt.ID, ledger.Prompt)
	if err != nil {
		return err
	}
	var userPrompts []string
	for _, state := range states {
		if state.Delivery.Origin.IsUser() {
			text, err := p.Ledger.LoadText(state.ID)
			if err != nil {
				return err
			}
			userPrompts = append(userPrompts, text.String())
		}
	}
	task := truncateEnd(strings.Join(userPrompts, "\n"), maxTaskTextBytes)
	fmt.Fprintf(prompt, "Your task, as it was given:\n> %s\n\n", strings.ReplaceAll(task, "\n", "\n> "))
	landed, err := p.Ledger.ListLineage(attempt.Anchor, head)
	if err != nil {
		return err
	}
	fmt.Fprintf(prompt, "The branch %s has moved. Your workspace now has your changes on top of these:\n", attempt.Branch)
	return writeAcceptedList(prompt, p, landed)
}

// writeAcceptedList writes the newest of states, one to a line.
func writeAcceptedList(prompt *strings.Builder, p *project.Project, states []ledger.State) error {
	if omittedCount := len(states) - maxListLength; omittedCount > 0 {
		fmt.Fprintf(prompt, "- %d earlier changes\n", omittedCount)
		states = states[omittedCount:]
	}
	for _, state := range states {
		subject, err := p.Ledger.LoadExcerpt(state.ID)
		if err != nil {
			return err
		}
		fmt.Fprintf(prompt, "- %s %s (%s)\n", state.Commit.Short(), redact.SanitizeLine(subject.String(), 80), describeAuthor(state))
	}
	prompt.WriteString("\n")
	return nil
}

// describeAuthor returns the task of an accepted state, or says that it has none.
func describeAuthor(accepted ledger.State) string {
	switch {
	case accepted.Outcome == ledger.Noted:
		return "no commit"
	case accepted.Task == "":
		return "committed outside Hop"
	}
	return accepted.Task.Short()
}

const resolveMarkersInstruction = "Resolve those conflicts and remove the markers. "

// describeProblem describes the first of: this move's conflicts, an earlier refresh's
// conflict markers, and the last landing's failure. It returns "" if there is none.
func describeProblem(ctx context.Context, p *project.Project, moved capture.MoveResult, base ledger.State) (string, error) {
	if !moved.Merge.IsClean() {
		previous, err := p.Ledger.LoadState(moved.Before.Head)
		return describeConflicts(moved.Merge, previous.Commit), err
	}
	findings, err := analyzeChanges(ctx, p, moved.Before.Branch, base.Roots.Tree, moved.Head.Roots.Tree)
	if paths := findings.Risk.Unresolved; err != nil || len(paths) > 0 {
		return fmt.Sprintf("It still has conflict markers in %s. %s", git.FormatPaths(paths), resolveMarkersInstruction), err
	}
	return DescribeLastFailure(p, moved.Before.ID)
}

// describeConflicts describes merge's conflicts. agentCommit has the agent's side.
func describeConflicts(merge git.MergeResult, agentCommit git.Hash) string {
	var text strings.Builder
	text.WriteString("These conflict:\n")
	for _, conflict := range merge.Conflicts[:min(len(merge.Conflicts), maxListLength)] {
		fmt.Fprintf(&text, "- %s\n", redact.SanitizeLine(conflict.Message, 200))
	}
	if len(merge.Conflicts) > maxListLength {
		fmt.Fprintf(&text, "- and %d more; `git grep -l '^<<<<<<< '` finds those in text\n", len(merge.Conflicts)-maxListLength)
	}
	fmt.Fprintf(&text, "\nText conflicts are marked in the files, the branch's side first and yours second. A binary file has the branch's version; "+
		"yours is `git show %s:PATH`. Resolve every conflict so that both intents survive, and remove the markers. ", agentCommit.Short())
	return text.String()
}

// DescribeLastFailure describes, for its agent, the check that attempt's last proposal
// failed, or its conflict markers or path conflicts. It returns "" if there was none.
func DescribeLastFailure(p *project.Project, attempt ledger.AttemptID) (string, error) {
	decided, err := p.Ledger.FindLatestEvent[ledger.Decision](attempt, ledger.Decided)
	decision := decided.Data
	if decision.Verdict == ledger.VerdictConflict && len(decision.Conflicts) == 0 {
		return fmt.Sprintf("%s. %s", decision.Reasons[0], resolveMarkersInstruction), err
	}
	if hasPathConflicts(decision.Conflicts) {
		return describePathConflicts(decision.Conflicts), err
	}
	failed := check.FindFailure(decision.Evidence)
	if failed.ID == "" {
		return "", err
	}
	instruction := "Fix the cause. "
	if isMessageHook(failed.Name) {
		instruction = "The commit's subject is the `Summary:` line of your last message, so give one that the hook accepts. "
	}
	output, err := LoadOutputExcerpt(p, failed)
	return fmt.Sprintf("On a clean checkout of your work, %s.\n\n$ %s\n%s\n\n%s", check.DescribeFailure(decision.Evidence).Message, failed.Command, output, instruction), err
}

// LoadOutputExcerpt returns what run printed. Of long output it keeps mostly the end,
// where tools report their errors.
func LoadOutputExcerpt(p *project.Project, run ledger.Evidence) (string, error) {
	output, err := p.Ledger.LoadCheckOutput(run.ID)
	text := strings.TrimSpace(redact.SanitizeText(output.String()))
	if len(text) > maxCheckOutputBytes {
		text = truncateEnd(text, maxCheckOutputBytes/4) + "\n" + strings.ToValidUTF8(text[len(text)-maxCheckOutputBytes*3/4:], "")
	}
	return text, err
}

func truncateEnd(text string, maxBytes int) string {
	if len(text) <= maxBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxBytes], "") + " […]"
}
