package capture

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"hop/internal/branch"
	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/sandbox"
)

// BeginRequest describes a new session.
type BeginRequest struct {
	Agent        string
	Version      string   // of the harness
	Command      []string // the agent's program and arguments
	Conversation string
	Review       bool
	Confine      bool
	WithChanges  bool // copy the root's uncommitted edits into the workspace

	Task ledger.TaskID  // if set, the existing task that gets another attempt
	From ledger.StateID // if set, the state whose files the attempt begins with
}

// Begin opens a session with its first attempt, in a sandbox that it locks. The
// sandbox's Notes are for the user. After an error nothing of the session remains.
func Begin(ctx context.Context, p *project.Project, request BeginRequest) (*Recorder, error) {
	attempt, notice, err := planFirstAttempt(ctx, p, request)
	if err != nil {
		return nil, err
	}
	approvedPolicy, err := p.RequireApprovedPolicy(ctx, attempt.Branch)
	if err != nil {
		return nil, err
	}
	var acquired *sandbox.Sandbox
	var uncommitted []string
	var group errgroup.Group
	group.Go(func() (err error) {
		acquired, err = acquireSandbox(ctx, p, approvedPolicy, attempt, "")
		return err
	})
	group.Go(func() (err error) {
		if p.IsTargetCheckedOut(ctx, attempt.Branch) {
			uncommitted, err = p.Root.ListUncommittedPaths(ctx)
		}
		return err
	})
	if err = group.Wait(); acquired == nil {
		return nil, err
	}
	r := newRecorder(p, newSession(p, attempt.Session, acquired, request), acquired, approvedPolicy)
	if notice != "" {
		r.addNote("%s", notice)
	}
	if err == nil {
		err = r.recordSession(ctx, attempt, request, uncommitted)
	}
	if err != nil {
		r.snapshotter.Close()
		return nil, errors.Join(err, acquired.Recycle(context.WithoutCancel(ctx), nil))
	}
	r.isPristine.Store(true)
	return r, nil
}

// planFirstAttempt returns the attempt that request begins, and any notice about its target.
func planFirstAttempt(ctx context.Context, p *project.Project, request BeginRequest) (_ ledger.Attempt, notice string, err error) {
	branchName, notice, err := branch.SelectTarget(ctx, p, request.Task)
	if err != nil {
		return ledger.Attempt{}, "", err
	}
	head, err := branch.LoadAcceptedHead(ctx, p, branchName)
	if err != nil {
		return ledger.Attempt{}, "", err
	}
	if request.WithChanges && !p.IsTargetCheckedOut(ctx, branchName) {
		return ledger.Attempt{}, "", usererr.New(usererr.Usage, "--with-changes cannot copy your edits, because the files in your checkout are not those of %s", branchName).
			WithHint("finish any rebase or bisection and check out %s, or omit --with-changes", branchName)
	}
	attempt := ledger.Attempt{
		ID: ledger.NewAttemptID(), Task: cmp.Or(request.Task, ledger.NewTaskID()), Session: ledger.NewSessionID(),
		Branch: branchName, Agent: request.Agent, Review: request.Review,
		Start: cmp.Or(request.From, head.ID), Head: cmp.Or(request.From, head.ID), Base: head.ID, Anchor: head.ID,
	}
	if request.From != "" {
		attempt.Base, attempt.Anchor, err = p.Ledger.FindBaseAt(request.From)
	}
	return attempt, notice, err
}

// acquireSandbox acquires a sandbox with the files of attempt's head. It needs no
// journal: the ledger refers to the sandbox only after the files are complete.
func acquireSandbox(ctx context.Context, p *project.Project, approvedPolicy *policy.Policy, attempt ledger.Attempt, preferredSlot string) (*sandbox.Sandbox, error) {
	anchor, anchorErr := p.Ledger.LoadState(attempt.Anchor)
	head, headErr := p.Ledger.LoadState(attempt.Head)
	history, historyErr := p.Ledger.LoadGitHistory(attempt.ID)
	reservedSlots, slotsErr := p.Ledger.ListResumableSlots()
	if err := cmp.Or(anchorErr, headErr, historyErr, slotsErr); err != nil {
		return nil, err
	}
	var branchNames []string
	var group errgroup.Group
	group.Go(func() (err error) {
		branchNames, err = p.Root.ListBranches(ctx)
		return err
	})
	pool := p.Pool(approvedPolicy)
	acquired, err := pool.Acquire(ctx, sandbox.Request{Owner: string(attempt.Session), Commit: anchor.Commit, PreferredSlot: preferredSlot, ReservedSlots: reservedSlots})
	listErr := group.Wait()
	if err != nil {
		return nil, err
	}
	_ = pool.CreateWorkspacesLink() // optional, and impossible in a read-only checkout
	if head.Roots.Tree != anchor.Roots.Tree || history.InvalidHead != "" {
		err = acquired.Move(ctx, sandbox.MoveRequest{From: anchor.Roots.Tree, To: head.Roots.Tree, Head: cmp.Or(history.InvalidHead, anchor.Commit), IndexOnly: head.IndexOnly})
	}
	if err = cmp.Or(err, listErr, writeBranchList(acquired, branchNames), acquired.Repo.ClearHeadMoves(ctx)); err != nil {
		return nil, errors.Join(err, acquired.Recycle(context.WithoutCancel(ctx), nil))
	}
	return acquired, nil
}

func newSession(p *project.Project, id ledger.SessionID, acquired *sandbox.Sandbox, request BeginRequest) ledger.Session {
	session := ledger.Session{
		ID: id, Agent: request.Agent, Conversation: request.Conversation, Review: request.Review, Confine: request.Confine,
		Root: p.Root.Dir, LogicalRoot: p.Root.FindLogicalDir(), Subdir: p.Subdir, Slot: acquired.Name, Workspace: acquired.Dir,
	}
	// A secret may be recognisable only by the flag before it, so the command line
	// is stored whole or, if it has a secret, not at all.
	if len(redact.Command(request.Command).CountMarkers()) == 0 {
		for _, argument := range request.Command {
			session.Command = append(session.Command, redact.String(argument))
		}
	}
	return session
}

// recordSession records the session and its attempt.
func (r *Recorder) recordSession(ctx context.Context, attempt ledger.Attempt, request BeginRequest, uncommitted []string) error {
	head, err := r.Project.Ledger.LoadState(attempt.Start)
	if err != nil {
		return err
	}
	attempt.Head = ""
	cursor := &attemptCursor{Attempt: attempt, head: head}
	if uncommitted, err = r.filterUserEdits(ctx, attempt.Branch, uncommitted); err != nil {
		return err
	}
	if r.hasPendingReplay(ctx, attempt.Branch) {
		r.addNote("this workspace lacks accepted work that had not reached %s when you moved it; `hop sync` replays that work", attempt.Branch)
	}
	var copied pinnedSnapshot
	switch {
	case len(uncommitted) > 0 && request.WithChanges:
		if copied, err = r.copyUserEdits(ctx, cursor); err != nil {
			return fmt.Errorf("copy your uncommitted edits into the workspace: %w", err)
		}
		cursor.UserEdits = ledger.NewStateID(ledger.Checkpoint)
	case len(uncommitted) > 0:
		r.addNote("the workspace does not have your uncommitted edits (%s); --with-changes copies them", git.FormatPaths(uncommitted))
	}
	return r.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		if err := tx.OpenSession(r.Session); err != nil {
			return err
		}
		if cursor.Context, err = r.putExecutionContext(tx, request.Agent, request.Version); err != nil {
			return err
		}
		if _, err := tx.OpenAttempt(cursor.Attempt); err != nil || cursor.UserEdits == "" {
			return err
		}
		return cursor.appendState(tx, ledger.State{
			ID: cursor.UserEdits, Kind: ledger.Checkpoint, Outcome: ledger.UserEdits, Roots: ledger.Roots{Tree: copied.tree}, Commit: copied.commit,
		}, redact.Text{})
	})
}

func (r *Recorder) addNote(format string, args ...any) {
	r.Sandbox.Notes = append(r.Sandbox.Notes, fmt.Sprintf(format, args...))
}

// filterUserEdits removes from uncommitted the paths that a workspace does not
// need: the policy, which is read from the root, and the files that Hop wrote.
func (r *Recorder) filterUserEdits(ctx context.Context, branchName string, uncommitted []string) ([]string, error) {
	root := r.Project.Root
	tip, files, err := branch.LoadCheckoutStates(r.Project, branchName)
	var written []git.Change
	if err == nil && files.ID != tip.ID {
		written, err = root.ListChanges(ctx, tip.Roots.Tree, files.Roots.Tree)
	}
	isExcluded := map[string]bool{policy.FileName: true}
	for _, change := range written {
		isExcluded[change.Path] = isExcluded[change.Path] || root.IsChangeApplied(change)
	}
	return slices.DeleteFunc(uncommitted, func(path string) bool { return isExcluded[path] || strings.HasPrefix(path, ".hop/") }), err
}

// copyUserEdits copies the root's uncommitted edits into the workspace of a
// session that is not yet in the ledger.
func (r *Recorder) copyUserEdits(ctx context.Context, cursor *attemptCursor) (pinnedSnapshot, error) {
	rootSnapshotter := r.newSnapshotter(r.Project.Root, r.Sandbox.StateDir+"/root", []string{policy.FileName})
	defer rootSnapshotter.Close()
	edits, err := rootSnapshotter.CreateFullSnapshot(ctx)
	if err != nil {
		return pinnedSnapshot{}, err
	}
	for _, omission := range edits.Omitted {
		r.addNote("%s was not copied: %s", omission.Path, omission.Reason)
	}
	commit, err := rootSnapshotter.Pin(ctx, PinLabel(cursor.ID), edits.Tree, cursor.head.Commit)
	if err != nil {
		return pinnedSnapshot{}, err
	}
	// The accepted head may be ahead of the root, so the edits are merged.
	_, files, err := branch.LoadCheckoutStates(r.Project, cursor.Branch)
	if err != nil {
		return pinnedSnapshot{}, err
	}
	merged, err := r.Project.Root.Merge(ctx, files.Roots.Tree, cursor.head.Roots.Tree, edits.Tree)
	if err == nil && merged.Tree != edits.Tree {
		commit, err = r.pinTree(ctx, cursor, merged.Tree)
	}
	if err != nil {
		return pinnedSnapshot{}, err
	}
	anchor, err := r.Project.Ledger.LoadState(cursor.Anchor)
	if err != nil {
		return pinnedSnapshot{}, err
	}
	return pinnedSnapshot{tree: merged.Tree, commit: commit}, r.Sandbox.Move(ctx, sandbox.MoveRequest{From: cursor.head.Roots.Tree, To: merged.Tree, Head: anchor.Commit})
}

// RecordHarnessVersion records a version that was not known when the session
// began. The attempt's later states carry it.
func (r *Recorder) RecordHarnessVersion(ctx context.Context, version string) error {
	return r.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		attempt, err := tx.LoadCurrentAttempt(r.Session.ID)
		if err != nil {
			return err
		}
		root, err := r.putExecutionContext(tx, attempt.Agent, version)
		if err != nil {
			return err
		}
		return tx.SetContext(attempt.ID, root)
	})
}

func (r *Recorder) putExecutionContext(tx *ledger.Tx, agent, version string) (ledger.Digest, error) {
	names := make([]string, len(r.Project.Env))
	for i, entry := range r.Project.Env {
		names[i], _, _ = strings.Cut(entry, "=")
	}
	slices.Sort(names)
	return tx.PutRoot(ledger.ExecutionContext{
		Agent: agent, Version: redact.String(version), Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Fingerprint: ledger.Digest(fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(names, "\n"))))),
	})
}

// RecordConversation records the harness's id for the session.
func (r *Recorder) RecordConversation(ctx context.Context, conversation string) error {
	return r.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error { return tx.SetConversation(r.Session.ID, conversation) })
}
