package capture

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"hop/internal/branch"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// MaxPromptBytes is the size of the longest prompt that Hop records.
const MaxPromptBytes = 32 << 20

// snapshotTimeout bounds the file work before a prompt. Harnesses time a hook out
// after 30 seconds, and recording the prompt matters more than the snapshot.
const snapshotTimeout = 15 * time.Second

// PromptInput is a prompt that has not been recorded.
type PromptInput struct {
	Text        string
	Origin      ledger.Origin
	Capture     ledger.Capture
	Hidden      bool
	Attachments []string
	// Cause is the state that led to the prompt: the prompt of the agent that
	// wrote it, or the proposal that needs a repair.
	Cause ledger.StateID
}

// Validate returns an error for a prompt that exceeds MaxPromptBytes.
func (input PromptInput) Validate() error {
	if len(input.Text) > MaxPromptBytes {
		return usererr.New(usererr.OverLimit, "the prompt is longer than %d MiB, the most that Hop records", MaxPromptBytes>>20).
			WithHint("put the material in a file and name that file in the prompt")
	}
	return nil
}

// RecordedPrompt is a prompt that is durable, and so may be delivered.
type RecordedPrompt struct {
	State   ledger.State
	Attempt ledger.Attempt
	// TargetNotice tells the user that a new task is not for their checkout, or not for the
	// previous task's target. It is usually "".
	TargetNotice string
}

// RecordPrompt records earlier edits and commits a prompt state. The user's first
// prompt after an acceptance opens a new task, in a workspace that has caught up
// with the accepted head. If only the snapshot fails, the prompt is recorded with
// that error. After any other error the prompt must not be delivered.
func (r *Recorder) RecordPrompt(ctx context.Context, input PromptInput) (recorded RecordedPrompt, err error) {
	if err = input.Validate(); err == nil {
		text := redact.String(input.Text)
		err = r.withLock(ctx, func(cursor *attemptCursor) error {
			err := r.recordPromptLocked(ctx, cursor, input, text)
			recorded = RecordedPrompt{State: cursor.head, Attempt: cursor.Attempt, TargetNotice: cursor.targetNotice}
			return err
		})
	}
	if err != nil {
		return RecordedPrompt{}, fmt.Errorf("record the prompt: %w", err)
	}
	return recorded, nil
}

func (r *Recorder) recordPromptLocked(ctx context.Context, cursor *attemptCursor, input PromptInput, text redact.Text) (err error) {
	snapshotCtx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	// A gap is detected by its effects, so those must be recorded after it.
	isGap := input.Capture == ledger.ByGap
	skipSnapshot := r.isPristine.Swap(false) || isGap
	isFirstPrompt := cursor.Status == ledger.StatusLanded || cursor.Prompt == "" && cursor.Head == cursor.Base
	if !skipSnapshot && input.Origin == ledger.FromUser && isFirstPrompt {
		if skipSnapshot, err = r.startTask(snapshotCtx, cursor); err != nil {
			return err
		}
	}
	pinned, snapshotErr := newUnchangedSnapshot(cursor.head), error(nil)
	if !skipSnapshot {
		pinned, snapshotErr = r.createPinnedSnapshot(snapshotCtx, cursor, r.snapshotter.CreateSnapshot)
	}
	return r.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		if isGap && cursor.Status == ledger.StatusLanded {
			if err := cursor.openNextTask(tx, cursor.Branch, nil); err != nil {
				return err
			}
		}
		if err := cursor.appendCheckpoint(tx, pinned, CheckpointCause{}); err != nil {
			return err
		}
		return r.appendPrompt(tx, cursor, input, text, snapshotErr)
	})
}

func (r *Recorder) appendPrompt(tx *ledger.Tx, cursor *attemptCursor, input PromptInput, text redact.Text, snapshotErr error) error {
	anchor, err := tx.LoadHead(ledger.AcceptedHead(cursor.Branch))
	if err != nil {
		return err
	}
	delivery := &ledger.Delivery{Origin: input.Origin, Capture: input.Capture, Hidden: input.Hidden, Recipient: cursor.Agent}
	for _, attachment := range input.Attachments {
		delivery.Attachments = append(delivery.Attachments, redact.String(attachment))
	}
	if input.Origin == ledger.FromAgent {
		delivery.Recipient += " subagent"
		input.Cause = cmp.Or(input.Cause, cursor.Prompt)
	}
	state := ledger.State{
		Kind: ledger.Prompt, Delivery: delivery, Omitted: cursor.head.Omitted, SnapshotError: redactError(snapshotErr),
		Parents: []ledger.Parent{anchor.AsParent(ledger.CanonicalAnchor), {Role: ledger.CausedBy, State: input.Cause}},
	}
	if cursor.Prompt == "" {
		if state.Roots.Policy, err = PutPolicyRoot(tx, r.Policy); err != nil {
			return err
		}
	}
	if err := cursor.appendState(tx, state, text); err != nil || input.Origin == ledger.FromAgent {
		return err
	}
	if err := tx.SetPrompt(cursor.ID, cursor.Head); err != nil {
		return err
	}
	if cursor.Prompt = cursor.Head; cursor.Status == ledger.StatusWorking {
		return nil
	}
	cursor.Status = ledger.StatusWorking
	return RecordActivity(tx, cursor.ID, ActivityChange{Activity: ledger.ActivityRunning})
}

// PutPolicyRoot stores approvedPolicy as a root and returns its digest.
func PutPolicyRoot(tx *ledger.Tx, approvedPolicy *policy.Policy) (ledger.Digest, error) {
	return tx.PutRoot(redact.String(string(approvedPolicy.Canonical())))
}

// startTask prepares the session for a task's first prompt, and reports whether
// the head has the workspace's files. Only a ledger failure is an error: a
// workspace that cannot catch up keeps its base, from which its work still merges.
func (r *Recorder) startTask(ctx context.Context, cursor *attemptCursor) (isRecorded bool, err error) {
	// The watcher suffices: a move overwrites an edit that it missed only if the
	// accepted head changed the same file.
	_, err = r.recordSnapshot(ctx, cursor, r.snapshotter.CreateSnapshot, CheckpointCause{})
	isLanded, branchName := cursor.Status == ledger.StatusLanded, cursor.Branch
	recordMove := (*attemptCursor).recordMove
	if isLanded {
		if inherited, notice, err := branch.InheritTarget(ctx, r.Project, cursor.ID); err == nil { // the landing reports a failure
			branchName, cursor.targetNotice = inherited, notice
		}
		if reloaded, err := r.LoadAttempt(); err == nil { // its branch may have a new name
			cursor.Branch = reloaded.Branch
		}
		recordMove = func(c *attemptCursor, tx *ledger.Tx, move *workspaceMove) error {
			return c.openNextTask(tx, branchName, move)
		}
	}
	previous := cursor.ID
	target, headErr := branch.LoadAcceptedHead(ctx, r.Project, branchName)
	if err == nil && headErr == nil && (branchName != cursor.Branch || !r.hasPendingReplay(ctx, branchName)) {
		if _, err = r.moveLocked(ctx, cursor, MoveRequest{Kind: CatchUp, Target: target}, recordMove); err != nil {
			cursor.incompleteMoveError = r.finishInterruptedMove(ctx, cursor)
		}
	}
	if !isLanded || cursor.ID != previous {
		return err == nil, nil
	}
	return err == nil, r.Project.Ledger.Write(context.WithoutCancel(ctx), func(tx *ledger.Tx) error { return cursor.openNextTask(tx, branchName, nil) })
}

// hasPendingReplay reports whether the accepted head of branchName lacks displaced
// work, which catching up with that head would remove from a workspace.
func (r *Recorder) hasPendingReplay(ctx context.Context, branchName string) bool {
	displaced, _ := branch.ListDisplaced(ctx, r.Project, branchName) // the next landing reports a failure
	return len(displaced) > 0
}

// openNextTask replaces a landed attempt with the first attempt of a new task,
// which inherits the edits and facts that followed the landing. move, unless nil,
// is a catch-up whose files have moved.
func (c *attemptCursor) openNextTask(tx *ledger.Tx, branchName string, move *workspaceMove) (err error) {
	// Review comes from the session, since a race sets it for one task only.
	session, err := tx.LoadSession(c.Session)
	if err != nil {
		return err
	}
	next := ledger.Attempt{
		ID: ledger.NewAttemptID(), Task: ledger.NewTaskID(), Session: c.Session, Branch: branchName,
		Agent: c.Agent, Context: c.Context, Review: session.Review, Start: c.Head, Base: c.Base, Anchor: c.Anchor,
	}
	if move != nil && move.isEmpty() {
		next.Start, next.Base, next.Anchor = move.Anchor, move.Anchor, move.Anchor
		c.head, move = move.anchorState, nil
	}
	if err := tx.TransferAmendments(c.ID, next.ID); err != nil {
		return err
	}
	if c.Attempt, err = tx.OpenAttempt(next); err != nil || move == nil {
		return err
	}
	return c.recordMove(tx, move)
}

// RequireFollowUpPolicy returns the approved policy for the next prompt after attempt's last.
func RequireFollowUpPolicy(ctx context.Context, p *project.Project, attempt ledger.Attempt) (*policy.Policy, error) {
	target, err := branch.LoadTarget(ctx, p, attempt.ID)
	if err == nil && attempt.Status == ledger.StatusLanded {
		target, _, err = branch.InheritTarget(ctx, p, attempt.ID)
	}
	if err != nil {
		return nil, err
	}
	return p.RequireApprovedPolicy(ctx, target)
}
