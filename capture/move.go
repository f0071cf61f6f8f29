package capture

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"hop/internal/branch"
	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// MoveKind selects how MoveWorkspace computes the workspace's new tree.
type MoveKind int

// The kinds of move.
const (
	// CatchUp merges the work onto an accepted state. It moves nothing if that
	// conflicts, if the last snapshot omitted a file, or if the agent has left HEAD
	// on a branch or on other work.
	CatchUp MoveKind = iota
	// Refresh merges the work onto an accepted state, with any conflicts marked.
	// The caller first calls FollowHead.
	Refresh
	// Restore replaces the files with those of any state. The base goes back with
	// them, so that work which landed since does not count as deleted.
	Restore
)

// MoveRequest describes a move of a workspace.
type MoveRequest struct {
	Kind   MoveKind
	Target ledger.State
	// ExpectedPrompt is the attempt's newest prompt, as the caller last saw it.
	// The move fails if the agent has had another since.
	ExpectedPrompt ledger.StateID
	// RequireIdle makes the move fail while the agent is in a turn.
	RequireIdle bool
}

// MoveResult is a completed move.
type MoveResult struct {
	IsMoved bool
	Before  ledger.Attempt // its head holds the files as they were
	Head    ledger.State
	Merge   git.MergeResult
	Changes []git.Change // to the workspace's files
}

// MoveWorkspace records the workspace, moves its files as request says, and
// records the result with the attempt's new base. If the process dies midway, the
// next user of the recorder finishes the move from a journal.
func (r *Recorder) MoveWorkspace(ctx context.Context, request MoveRequest) (result MoveResult, err error) {
	err = r.withLock(ctx, func(cursor *attemptCursor) error {
		if err := r.validateMove(cursor.Attempt, request); err != nil {
			return err
		}
		createSnapshot := r.snapshotter.CreateFullSnapshot
		if request.Kind == CatchUp { // it follows a proposal's full scan
			createSnapshot = r.snapshotter.CreateSnapshot
		}
		if _, err := r.recordSnapshot(ctx, cursor, createSnapshot, CheckpointCause{}); err != nil {
			return err
		}
		result, err = r.moveLocked(ctx, cursor, request, (*attemptCursor).recordMove)
		return err
	})
	return result, err
}

// validateMove returns an error if request could change files under attempt's
// working agent.
func (r *Recorder) validateMove(attempt ledger.Attempt, request MoveRequest) error {
	// No supervisor reports the end of an unsupervised turn: a proposal does.
	isInTurn := attempt.Fields.Activity.Value.IsInTurn() && (r.Session.Supervisor != nil || attempt.Status.IsOpen())
	if attempt.Prompt == request.ExpectedPrompt && (!request.RequireIdle || !isInTurn) && (request.Kind != Restore || !attempt.Status.IsLanding()) {
		return nil
	}
	hint := "`hop wait %[1]s` waits for the turn to end, and `hop cancel %[1]s` stops it"
	if r.Session.Supervisor == nil && attempt.Status.IsOpen() {
		hint = "have the agent run the command in its workspace or, if it has stopped, first end its turn with `hop propose %[1]s` or `hop cancel %[1]s`"
	}
	return usererr.New(usererr.Failed, "%s is in the middle of a turn, so its files were not changed", attempt.ID.Short()).WithHint(hint, attempt.ID.Short())
}

// workspaceMove is a planned move. Its JSON is the journal.
type workspaceMove struct {
	Attempt      ledger.AttemptID `json:"Attempt"`
	PreviousBase ledger.StateID   `json:"Base"`
	PreviousTree git.Hash         `json:"From"`
	Merge        git.MergeResult  `json:"Merged"` // has the new tree
	Commit       git.Hash         `json:"Commit"` // pins the new tree
	Anchor       ledger.StateID   `json:"Onto"`   // also the new base, except in a restore

	RestoredState ledger.StateID     `json:"RestoredState,omitzero"`
	RestoredBase  ledger.StateID     `json:"RestoredBase,omitzero"`
	IndexOnly     git.IndexOnlyPaths `json:"IndexOnly,omitzero"`

	anchorState ledger.State
	changes     []git.Change
}

// isEmpty reports whether the new tree adds nothing to the anchor.
func (m *workspaceMove) isEmpty() bool { return m.Merge.Tree == m.anchorState.Roots.Tree }

// moveRecorder commits a move whose files have moved.
type moveRecorder func(*attemptCursor, *ledger.Tx, *workspaceMove) error

// moveLocked moves a workspace whose files are those of the head.
func (r *Recorder) moveLocked(ctx context.Context, cursor *attemptCursor, request MoveRequest, record moveRecorder) (MoveResult, error) {
	result := MoveResult{Before: cursor.Attempt, Head: cursor.head}
	history, isMovable, err := r.findHistoryToSave(ctx, cursor, request)
	if !isMovable || err != nil {
		return result, err
	}
	move, err := r.planMove(ctx, cursor, request)
	if move == nil || err != nil {
		return result, err
	}
	if err := r.loadMoveDetails(ctx, move); err != nil {
		return result, err
	}
	if err := r.validateOverwrites(ctx, cursor, move); err != nil {
		return result, err
	}
	if err := r.saveGitHistory(ctx, cursor, history); err != nil {
		return result, err
	}
	if move.Commit = move.anchorState.Commit; request.Kind == Restore || !move.isEmpty() {
		if move.Commit, err = r.pinTree(ctx, cursor, move.Merge.Tree); err != nil {
			return result, err
		}
	}
	if err := r.writeJournal(move); err != nil {
		return result, err
	}
	err = r.applyMove(ctx, cursor, move, record)
	return MoveResult{IsMoved: err == nil, Before: result.Before, Head: cursor.head, Merge: move.Merge, Changes: move.changes}, err
}

// findHistoryToSave returns the Git history of the files that request gives the workspace.
// isMovable is false if they cannot be merged from the attempt's base.
func (r *Recorder) findHistoryToSave(ctx context.Context, cursor *attemptCursor, request MoveRequest) (_ ledger.GitHistory, isMovable bool, err error) {
	if request.Kind == Restore {
		var findings ledger.Findings
		if request.Target.Kind == ledger.Proposal {
			findings, err = r.Project.Ledger.LoadFindings(request.Target)
		}
		return findings.History, true, err
	}
	work, err := r.inspectHead(ctx, cursor)
	if isMovable = work.HeadProblem == nil && work.branch == ""; err == nil && isMovable && work.IsBaseStale() {
		err = r.recordNewBase(ctx, cursor, work)
	}
	return work.History, isMovable, err
}

// planMove computes the new tree and base. It returns nil if there is no move to make.
func (r *Recorder) planMove(ctx context.Context, cursor *attemptCursor, request MoveRequest) (*workspaceMove, error) {
	target := request.Target
	move := &workspaceMove{Attempt: cursor.ID, PreviousBase: cursor.Base, PreviousTree: cursor.head.Roots.Tree, Anchor: target.ID}
	if request.Kind == Restore {
		err := project.RequireFiles(ctx, r.Project.Root, target)
		if err == nil {
			move.Merge.Tree, move.RestoredState, move.IndexOnly = target.Roots.Tree, target.ID, target.IndexOnly
			move.RestoredBase, move.Anchor, err = r.Project.Ledger.FindBaseAt(target.ID)
		}
		return move, err
	}
	base, err := r.Project.Ledger.LoadMergeBase(cursor.Attempt)
	if err != nil || base.ID == target.ID || request.Kind == CatchUp && len(cursor.head.Omitted) > 0 {
		return nil, err
	}
	if move.IndexOnly, err = branch.ListIndexOnlyPaths(r.Project, cursor.Anchor, target); err != nil {
		return nil, err
	}
	move.Merge, err = r.Project.Root.Merge(ctx, base.Roots.Tree, target.Roots.Tree, move.PreviousTree)
	if request.Kind == CatchUp && !move.Merge.IsClean() {
		return nil, err
	}
	return move, err
}

// loadMoveDetails fills in the fields of move that the journal omits.
func (r *Recorder) loadMoveDetails(ctx context.Context, move *workspaceMove) (err error) {
	if move.anchorState, err = r.Project.Ledger.LoadState(move.Anchor); err == nil && move.PreviousTree != move.Merge.Tree {
		move.changes, err = r.Project.Root.ListChanges(ctx, move.PreviousTree, move.Merge.Tree)
	}
	return err
}

// validateOverwrites returns an error if move would replace a file that the head
// omitted or, in a restore, an ignored file, or would write into a nested repository.
// A merge replaces an ignored file that the branch now tracks, as `git checkout` does.
func (r *Recorder) validateOverwrites(ctx context.Context, cursor *attemptCursor, move *workspaceMove) error {
	isRestore := move.RestoredState != ""
	paths, err := r.Sandbox.ListNestedRepositoryWrites(ctx, move.PreviousTree, move.changes)
	if err != nil {
		return err
	}
	for _, change := range move.changes {
		isOmitted := slices.ContainsFunc(cursor.head.Omitted, func(omission ledger.Omission) bool {
			return strings.HasPrefix(change.Path+"/", strings.TrimSuffix(omission.Path, "/")+"/")
		})
		if !isOmitted && (!isRestore || change.Kind != git.Created) {
			continue
		}
		if info := r.Sandbox.Repo.StatPath(change.Path); info != nil && (isOmitted || !info.IsDir() && !r.Sandbox.Repo.IsChangeApplied(change)) {
			paths = append(paths, change.Path)
		}
	}
	if len(paths) == 0 {
		return nil
	}
	code, operation := usererr.OverLimit, "refreshing"
	if isRestore {
		code, operation = usererr.Failed, "restoring"
	}
	return usererr.New(code, "%s would overwrite %s, which no state holds; nothing was changed", operation, git.FormatPaths(paths)).
		WithHint("move that out of %s, then run the command again", r.Sandbox.Dir)
}

// recordMove records the new base and the state that holds the moved files.
func (c *attemptCursor) recordMove(tx *ledger.Tx, move *workspaceMove) error {
	if move.RestoredState != "" {
		return c.recordRestore(tx, move)
	}
	hasNoStates := c.Head == c.Base // since it began, or was accepted
	if err := tx.SetBase(c.ID, move.Anchor, move.Anchor); err != nil {
		return err
	}
	c.Base, c.Anchor = move.Anchor, move.Anchor
	if hasNoStates && move.isEmpty() {
		previousHead := c.Head
		c.Head, c.head = move.Anchor, move.anchorState
		return tx.MoveAttempt(c.ID, previousHead, c.Head)
	}
	state := ledger.State{
		Kind: ledger.Replay, Parents: []ledger.Parent{move.anchorState.AsParent(ledger.MergeBase)},
		Roots: ledger.Roots{Tree: move.Merge.Tree, Knowledge: move.anchorState.Roots.Knowledge}, Commit: move.Commit, Omitted: c.head.Omitted,
	}
	if !move.isEmpty() {
		state.IndexOnly = c.head.IndexOnly
	}
	if !move.Merge.IsClean() {
		state.Outcome = ledger.Conflicted
	}
	return c.appendState(tx, state, redact.Text{})
}

func (c *attemptCursor) recordRestore(tx *ledger.Tx, move *workspaceMove) error {
	source, err := tx.LoadState(move.RestoredState)
	if err != nil {
		return err
	}
	if err := tx.SetBase(c.ID, move.RestoredBase, move.Anchor); err != nil {
		return err
	}
	err = c.appendState(tx, ledger.State{
		Kind: ledger.Restore, Parents: []ledger.Parent{source.AsParent(ledger.Source), {Role: ledger.MergeBase, State: move.RestoredBase}},
		Roots: ledger.Roots{Tree: source.Roots.Tree, Knowledge: source.Roots.Knowledge}, Commit: move.Commit, Omitted: c.head.Omitted,
		IndexOnly: source.IndexOnly,
	}, redact.Text{})
	if err == nil && len(move.changes) > 0 {
		err = tx.RecordEvent(ledger.FilesChanged, c.ID, c.Head, move.changes)
	}
	// These statuses describe the replaced files. The next prompt to a landed
	// attempt would also catch its workspace up, which would undo the restore.
	if err != nil || !slices.Contains([]ledger.Status{ledger.StatusNeedsReview, ledger.StatusBlocked, ledger.StatusLanded, ledger.StatusUnchanged}, c.Status) {
		return err
	}
	if err := RecordActivity(tx, c.ID, ActivityChange{Activity: ledger.ActivityIdle, Supersedes: true}); err != nil {
		return err
	}
	if c.Fields.Termination.Value == ledger.TerminationExited && c.Fields.Termination.Seq > c.Fields.Activity.Seq { // and no agent has run since
		if err := RecordTermination(tx, c.ID, TurnResult{Termination: ledger.TerminationExited}); err != nil {
			return err
		}
	}
	c.Attempt, err = tx.LoadAttempt(c.ID)
	return err
}

// TakeSetupReminder returns a sentence for the agent, once, if a move changed what
// workspace.setup reads. Hop does not run set-up under a live agent, whose prompt
// must not wait and whose servers may be using what set-up would replace.
func (r *Recorder) TakeSetupReminder() string {
	if !r.isSetupStale.Swap(false) {
		return ""
	}
	return fmt.Sprintf("Work that landed meanwhile changed the dependencies, so first run `%s` in %s. ", r.Policy.Workspace.SetupCommand, r.Sandbox.Dir)
}
