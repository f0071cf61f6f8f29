package land

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hop/capture"
	"hop/internal/branch"
	"hop/internal/check"
	"hop/internal/git"
	"hop/internal/knowledge"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// Revert is the accepted head without one task's changes. It is a task of its own,
// so it can be undone in turn.
type Revert struct {
	Attempt ledger.Attempt

	project *project.Project
	undone  ledger.TaskID
	merge   git.MergeResult
	// laterStates is the accepted work that followed the task and, if the revert
	// conflicts, changed the same paths.
	laterStates []ledger.State
	state       ledger.State
	facts       ledger.Amendment
	message     string
}

// RevertTask records the reverse of what task landed, on target, with any conflicts marked.
// It fails, recording nothing, if target does not have the task's changes.
func RevertTask(ctx context.Context, p *project.Project, task ledger.TaskID, target string) (*Revert, error) {
	if _, err := listTaskAcceptances(p.Ledger.Reader, task); err != nil {
		return nil, err
	}
	if _, err := replayDisplaced(ctx, p, target, check.Observer{}); err != nil {
		return nil, err
	}
	head, err := branch.LoadAcceptedHead(ctx, p, target)
	if err != nil {
		return nil, err
	}
	landed, err := listRevertibleStates(ctx, p, task, head) // a replay replaces its source
	if err != nil {
		return nil, err
	}
	r := &Revert{project: p, undone: task, merge: git.MergeResult{Tree: head.Roots.Tree}}
	for _, accepted := range slices.Backward(landed) {
		if err := r.revertAcceptance(ctx, accepted); err != nil {
			return nil, err
		}
	}
	if r.facts, err = knowledge.BuildRevertAmendment(p.Ledger.Reader, head, landed, task.Short()+" was undone"); err != nil {
		return nil, err
	}
	if r.merge.IsClean() && r.merge.Tree == head.Roots.Tree && len(r.facts.Reverts) == 0 {
		return nil, usererr.New(usererr.Failed, "%s has nothing of %s left to undo", head.Branch, task.Short()).WithHint("`hop log` shows what reverted it")
	}
	if r.laterStates, err = listLaterStates(ctx, p, landed[0], head, r.merge.ListConflictPaths()); err != nil {
		return nil, err
	}
	return r, r.recordTask(ctx, head, landed)
}

// listTaskAcceptances lists the states that accepted task's work, oldest first,
// without those that a replay has replaced.
func listTaskAcceptances(r ledger.Reader, task ledger.TaskID) (landed []ledger.State, err error) {
	attempts, err := r.ListTaskAttempts(task)
	if err != nil {
		return nil, err
	}
	for _, attempt := range attempts {
		states, err := r.ListAcceptances(attempt.ID)
		if err != nil {
			return nil, err
		}
		landed = append(landed, states...)
	}
	if len(landed) == 0 {
		return nil, usererr.New(usererr.Failed, "%s has not landed, so there is nothing to undo", task.Short()).
			WithHint("`hop cancel` stops an attempt, and `hop reject` rejects its proposal")
	}
	slices.SortFunc(landed, func(a, b ledger.State) int { return cmp.Compare(a.Seq, b.Seq) })
	return landed, nil
}

// revertAcceptance removes the changes of accepted from the revert's tree, and those that its agent
// had committed on the branch itself. It keeps the commits that the agent only pulled from upstream.
func (r *Revert) revertAcceptance(ctx context.Context, accepted ledger.State) error {
	l, root := r.project.Ledger, r.project.Root
	proposal, proposalErr := l.LoadState(accepted.Parent(ledger.ProposalParent))
	before, beforeErr := l.LoadState(accepted.Parent(ledger.CanonicalParent))
	findings, findingsErr := l.LoadFindings(accepted)
	if err := cmp.Or(proposalErr, beforeErr, findingsErr); err != nil {
		return err
	}
	for _, pulled := range findings.History.Pulled {
		fork, err := root.FindMergeBase(ctx, before.Commit, pulled)
		if err != nil {
			return err
		}
		trees, err := root.ReadCommits(ctx, []git.Hash{pulled, cmp.Or(fork, before.Commit)})
		if err != nil {
			return err
		}
		merged, err := root.Merge(ctx, trees[len(trees)-1].Tree, before.Roots.Tree, trees[0].Tree)
		if err != nil {
			return err
		}
		before.Roots.Tree = merged.Tree
		r.addConflicts(merged)
	}
	if err := r.revertChange(ctx, before, accepted); err != nil || proposal.Parent(ledger.Committed) == "" {
		return err
	}
	base, baseErr := l.LoadState(proposal.Parent(ledger.MergeBase))
	committed, committedErr := l.LoadState(proposal.Parent(ledger.Committed))
	if err := cmp.Or(baseErr, committedErr); err != nil || committed.Branch != accepted.Branch {
		return err
	}
	return r.revertChange(ctx, base, committed)
}

func (r *Revert) addConflicts(merged git.MergeResult) {
	r.merge.Conflicted, r.merge.Conflicts = append(r.merge.Conflicted, merged.Conflicted...), append(r.merge.Conflicts, merged.Conflicts...)
}

// revertChange removes the difference between two accepted states from the revert's tree.
func (r *Revert) revertChange(ctx context.Context, before, after ledger.State) error {
	if before.Commit != after.Commit {
		r.message = fmt.Sprintf("\nThis reverts commit %s.", after.Commit) + r.message
	}
	merged, err := r.project.Root.Merge(ctx, after.Roots.Tree, r.merge.Tree, before.Roots.Tree)
	r.merge.Tree = merged.Tree
	r.addConflicts(merged)
	return err
}

// listLaterStates lists other tasks' accepted states between first and head. Given
// paths, it lists only those that changed one of them.
func listLaterStates(ctx context.Context, p *project.Project, first, head ledger.State, paths []string) (later []ledger.State, err error) {
	lineage, err := p.Ledger.ListLineage(first.ID, head)
	if err != nil {
		return nil, err
	}
	parent := first
	for _, state := range lineage {
		isRelevant := state.Task != first.Task && state.Seq > first.Seq // on another branch, the lineage is the whole history
		if isRelevant && len(paths) > 0 {
			changes, err := p.Root.ListChanges(ctx, parent.Roots.Tree, state.Roots.Tree)
			if err != nil {
				return nil, err
			}
			isRelevant = slices.ContainsFunc(changes, func(change git.Change) bool { return slices.Contains(paths, change.Path) })
		}
		if isRelevant {
			later = append(later, state)
		}
		parent = state
	}
	return later, nil
}

// recordTask opens the revert's own task, with a prompt and a revert state.
func (r *Revert) recordTask(ctx context.Context, head ledger.State, landed []ledger.State) error {
	subject, err := r.project.Ledger.LoadText(landed[0].ID)
	if err != nil {
		return err
	}
	r.message = fmt.Sprintf("Revert \"%s\"\n", subject) + r.message
	state := ledger.State{Kind: ledger.Revert, Roots: ledger.Roots{Tree: r.merge.Tree}}
	for _, accepted := range landed {
		state.Parents = append(state.Parents, accepted.AsParent(ledger.Source))
		state.IndexOnly = append(state.IndexOnly, accepted.IndexOnly...)
	}
	if !r.merge.IsClean() {
		state.Outcome = ledger.Conflicted
	}
	attempt := ledger.Attempt{ID: ledger.NewAttemptID(), Task: ledger.NewTaskID(), Branch: head.Branch, Agent: "hop", Start: head.ID, Base: head.ID, Anchor: head.ID}
	if state.Commit, err = r.project.Root.PinTree(ctx, capture.PinLabel(attempt.ID), "hop: revert", r.merge.Tree, []git.Hash{head.Commit}, nil); err != nil {
		return err
	}
	return r.project.Ledger.Write(ctx, func(tx *ledger.Tx) (err error) {
		if attempt, err = tx.OpenAttempt(attempt); err != nil {
			return err
		}
		prompt, err := tx.ExtendAttempt(attempt, ledger.State{
			Kind: ledger.Prompt, Parents: []ledger.Parent{head.AsParent(ledger.CanonicalAnchor)},
			Delivery: &ledger.Delivery{Origin: ledger.FromUser, Capture: ledger.ByLaunch, Recipient: attempt.Agent},
		}, redact.String(fmt.Sprintf("Undo %s: %s", r.undone.Short(), subject)))
		if err != nil {
			return err
		}
		attempt.Head, attempt.Prompt = prompt.ID, prompt.ID
		state.Parents = append(state.Parents, prompt.AsParent(ledger.CausedBy))
		if r.state, err = tx.ExtendAttempt(attempt, state, redact.Text{}); err != nil {
			return err
		}
		attempt.Head = r.state.ID
		if r.Attempt = attempt; len(r.facts.Reverts) > 0 {
			err = tx.ProposeAmendment(attempt, r.facts)
		}
		// No supervisor runs this attempt, so after a crash it must already be finished.
		return errors.Join(err, tx.SetPrompt(attempt.ID, prompt.ID), capture.RecordTermination(tx, attempt.ID, capture.NewFailure(errors.New("the undo did not land"))))
	})
}

// Land lands the revert through the same checks as any work. A repairable outcome
// fails the revert's attempt, and its Cause names the later work.
func (r *Revert) Land(ctx context.Context, by ledger.Decider, observer check.Observer) (Outcome, error) {
	outcome := newOutcome(Conflict, usererr.Conflict, "undoing %s conflicts in %s; nothing was landed", r.undone.Short(), git.FormatPaths(r.merge.ListConflictPaths()))
	if r.merge.IsClean() {
		proposal, err := proposalInput{project: r.project, attempt: r.Attempt, head: r.state, manifest: Manifest{Summary: r.message}}.createProposal(ctx)
		if err != nil {
			return Outcome{}, err
		}
		outcome, err = AcceptProposal(ctx, Request{Project: r.project, Proposal: proposal, By: by, Observer: observer, UpdatesCheckout: true})
		if !outcome.IsRepairable() {
			return outcome, err
		}
		outcome.Cause = usererr.New(outcome.Cause.Code, "cannot undo %s: %w", r.undone.Short(), outcome.Cause)
	}
	var names []string
	for _, state := range r.laterStates[max(0, len(r.laterStates)-maxListLength):] {
		subject, err := r.project.Ledger.LoadExcerpt(state.ID)
		if err != nil {
			return Outcome{}, err
		}
		names = append(names, fmt.Sprintf("%q (%s)", redact.SanitizeLine(subject.String(), 60), describeAuthor(state)))
	}
	if len(names) > 0 {
		outcome.Cause.Message += ". Later work may depend on it: " + strings.Join(names, ", ")
	}
	outcome.Cause = outcome.Cause.WithHint("let an agent resolve it: hop undo %s --agent claude", r.undone.Short())
	return outcome, r.project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		return capture.RecordTermination(tx, r.Attempt.ID, capture.NewFailure(outcome.Cause))
	})
}

// BuildRepairPrompt returns the prompt for an agent that starts from the revert's
// head, after Land returned a repairable outcome.
func (r *Revert) BuildRepairPrompt() (string, error) {
	var prompt strings.Builder
	fmt.Fprintf(&prompt, "Finish undoing the task %s. Your workspace has its changes reverted, but this later work must keep working:\n", r.undone.Short())
	if err := writeAcceptedList(&prompt, r.project, r.laterStates); err != nil {
		return "", err
	}
	problem, err := DescribeLastFailure(r.project, r.Attempt.ID)
	if !r.merge.IsClean() {
		problem = describeConflicts(r.merge, r.state.Commit)
	}
	subject, _, _ := strings.Cut(r.message, "\n")
	return prompt.String() + problem + "Do not bring the undone change back. End with the line `Summary: " + subject + "`.", err
}
