// Package branch keeps each branch's accepted head in step with the branch, and
// delivers accepted states to the branch and the user's checkout.
package branch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/ledger"
)

// LoadAcceptedHead returns the accepted head of the target with this name, whose Branch
// is the target's current name. If the target has moved without Hop, its tip is first
// adopted as a new accepted state. It never waits for a landing.
func LoadAcceptedHead(ctx context.Context, p *project.Project, name string) (ledger.State, error) {
	newNames, err := p.FollowRenames(ctx)
	if err != nil {
		return ledger.State{}, err
	}
	name = cmp.Or(newNames[name], name)
	for {
		// The ledger is read before the ref. A landing in between then fails the
		// compare-and-swap; in the other order it would look like a reset.
		recordedTip, err := p.Ledger.LoadHead(ledger.TipHead(name))
		if err != nil {
			return ledger.State{}, err
		}
		head, err := p.Ledger.LoadHead(ledger.AcceptedHead(name))
		if err != nil {
			return ledger.State{}, err
		}
		tip, err := p.ResolveTarget(ctx, name)
		switch {
		case err != nil:
			return ledger.State{}, err
		case tip == "" && head.ID == "" && p.IsTargetCheckedOut(ctx, name):
			return ledger.State{}, project.ErrNoCommits
		case tip == "":
			return ledger.State{}, project.NewMissingTargetError(name)
		case tip == recordedTip.Commit:
			return head, nil
		}
		if head, err = (tipMove{p, name, head, recordedTip, tip}).record(ctx); !errors.Is(err, ledger.ErrHeadMoved) {
			return head, err
		}
	}
}

// tipMove is a move of a branch that the ledger does not have yet.
type tipMove struct {
	project *project.Project
	branch  string
	head    ledger.State // the accepted head
	from    ledger.State
	to      git.Hash
}

// record records the move and returns the new accepted head.
func (m tipMove) record(ctx context.Context) (ledger.State, error) {
	undelivered, err := m.project.Ledger.ListLineage(m.from.ID, m.head)
	if err != nil {
		return ledger.State{}, err
	}
	for _, state := range slices.Backward(undelivered) {
		if state.Commit == m.to { // a landing moved the branch, and has yet to record that
			return m.head, m.project.Ledger.Write(ctx, func(tx *ledger.Tx) error { return tx.MoveHead(ledger.TipHead(m.branch), m.from.ID, state.ID) })
		}
	}
	var displaced []ledger.State
	for i, state := range undelivered {
		if i == 0 && state.Commit == m.from.Commit || i > 0 && state.Commit == undelivered[i-1].Commit {
			continue // it changed no file
		}
		isOnBranch, err := m.project.Root.IsAncestor(ctx, state.Commit, m.to)
		if err != nil {
			return ledger.State{}, err
		}
		if !isOnBranch {
			displaced = append(displaced, state)
		}
	}
	return m.adoptTip(ctx, displaced)
}

func (m tipMove) adoptTip(ctx context.Context, displaced []ledger.State) (adopted ledger.State, err error) {
	commit, err := m.project.Root.ReadCommit(ctx, m.to)
	if err != nil {
		return ledger.State{}, err
	}
	// An amend or a reset may later leave the commit on no branch.
	if err := m.project.Root.PinCommits(ctx, "adopted", commit.Hash); err != nil {
		return ledger.State{}, fmt.Errorf("pin %s: %w", m.to.Short(), err)
	}
	roots := ledger.Roots{Tree: commit.Tree}
	if m.head.ID == "" {
		if roots.Knowledge, err = findForkKnowledge(ctx, m.project, m.to); err != nil {
			return ledger.State{}, err
		}
	}
	err = m.project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		adopted, err = tx.AppendState(ledger.State{
			Kind: ledger.Accepted, Outcome: ledger.Adopted, Branch: m.branch,
			Parents: []ledger.Parent{m.head.AsParent(ledger.CanonicalParent)}, Commit: m.to, Roots: roots,
		}, redact.String(commit.Subject()))
		if err != nil {
			return err
		}
		for _, state := range displaced {
			state.Branch = m.branch
			if err := tx.MarkDisplaced(state); err != nil {
				return err
			}
		}
		files, err := tx.LoadHead(ledger.FilesHead(m.branch))
		if err == nil && files.ID != "" {
			err = tx.SetHead(ledger.FormerFilesHead(m.branch), files.ID)
		}
		return errors.Join(err,
			tx.MoveHead(ledger.AcceptedHead(m.branch), m.head.ID, adopted.ID),
			tx.MoveHead(ledger.TipHead(m.branch), m.from.ID, adopted.ID),
			tx.SetHead(ledger.FilesHead(m.branch), ""))
	})
	return adopted, err
}

// maxForkDepth is how many commits findForkKnowledge searches.
const maxForkDepth = 1000

// findForkKnowledge returns the knowledge root for a branch that Hop first sees at
// tip: that of the nearest accepted state in its first-parent history.
func findForkKnowledge(ctx context.Context, p *project.Project, tip git.Hash) (ledger.Digest, error) {
	if hasKnowledge, err := p.Ledger.HasKnowledge(); !hasKnowledge {
		return "", err
	}
	commits, err := p.Root.ListFirstParents(ctx, tip, maxForkDepth)
	if err != nil {
		return "", err
	}
	for _, commit := range commits {
		if fork, err := p.Ledger.FindLastAcceptedByCommit(commit); err != nil || fork.ID != "" {
			return fork.Roots.Knowledge, err
		}
	}
	return "", nil
}

// LoadCheckoutStates returns the accepted states that the branch's tip and, apart
// from the user's edits, the checkout's files are at.
func LoadCheckoutStates(p *project.Project, name string) (tip, files ledger.State, err error) {
	if tip, err = p.Ledger.LoadHead(ledger.TipHead(name)); err != nil {
		return tip, tip, err
	}
	if files, err = p.Ledger.LoadHead(ledger.FilesHead(name)); files.ID == "" {
		files = tip
	}
	return tip, files, err
}

// ListDisplaced returns the accepted states that a move of the branch left out of
// it, oldest first. It first clears those whose changes the user has committed.
func ListDisplaced(ctx context.Context, p *project.Project, name string) ([]ledger.State, error) {
	displaced, err := p.Ledger.ListDisplaced(name)
	if err != nil || len(displaced) == 0 {
		return nil, err
	}
	count, err := countCommitted(ctx, p, displaced)
	if err != nil || count == 0 {
		return displaced, err
	}
	return displaced[count:], p.Ledger.Write(ctx, func(tx *ledger.Tx) (err error) {
		for _, state := range displaced[:count] {
			err = errors.Join(err, tx.ClearDisplaced(state.ID))
		}
		return err
	})
}

// countCommitted returns the length of the longest prefix of displaced whose changes
// the accepted head has. A prefix is merged as a whole, because a later state may
// have rewritten an earlier one's lines.
func countCommitted(ctx context.Context, p *project.Project, displaced []ledger.State) (int, error) {
	head, err := LoadAcceptedHead(ctx, p, displaced[0].Branch)
	if err != nil {
		return 0, err
	}
	base, err := p.Ledger.LoadState(displaced[0].Parent(ledger.CanonicalParent))
	if err != nil {
		return 0, err
	}
	for count := len(displaced); count > 0; count-- {
		merged, err := p.Root.Merge(ctx, base.Roots.Tree, head.Roots.Tree, displaced[count-1].Roots.Tree)
		if err != nil || merged.IsClean() && merged.Tree == head.Roots.Tree {
			return count, err
		}
	}
	return 0, nil
}
