package branch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

const rootLockName = "root"

// LockRoot acquires the lock that guards acceptances and the user's checkout.
func LockRoot(ctx context.Context, p *project.Project) (unlock func(), err error) {
	return p.Lock(ctx, rootLockName)
}

// IsMoved reports whether err is a lost compare-and-swap on a head or on the
// branch, after which the caller reloads the accepted head and tries again.
func IsMoved(err error) bool {
	return errors.Is(err, ledger.ErrHeadMoved) || errors.Is(err, git.ErrBranchMoved)
}

// Delivery is a verified move of a branch, and of its checkout if it has one, to
// an accepted state.
type Delivery struct {
	project     *project.Project
	target      ledger.State
	source      ledger.StateID
	move        git.FastForward
	checkout    *git.Repo                // nil if the branch is not checked out
	isFilesOnly bool                     // land.root = "files"
	prepared    *git.PreparedFastForward // holds the index's lock
}

// PrepareDelivery verifies that moving to target overwrites nothing of the user's,
// and changes nothing. The caller holds the root lock until it has closed the result.
func PrepareDelivery(ctx context.Context, p *project.Project, approvedPolicy *policy.Policy, target ledger.State) (*Delivery, error) {
	if _, err := p.FollowRenames(ctx); err != nil { // planMove then finds that the head has moved
		return nil, err
	}
	checkout, err := p.FindTargetCheckout(ctx, target.Branch)
	if err != nil {
		return nil, err
	}
	pending, err := p.Ledger.LoadHead(ledger.PendingDeliveryHead(target.Branch))
	if err != nil {
		return nil, err
	}
	// Any of Hop's Git locks that exists now belongs to a process that died.
	repo := cmp.Or(checkout, p.Root)
	repo.UnlockIndex()
	if pending.ID != "" {
		repo.ClearFastForwardLocks(pending.Branch, pending.Commit)
	}
	d := &Delivery{project: p, target: target, checkout: checkout, isFilesOnly: checkout != nil && approvedPolicy.Land.RootMode == policy.RootFiles}
	if err := d.planMove(); err != nil {
		return nil, err
	}
	if project.IsDetachedTarget(target.Branch) {
		d.move.Branch = ""
	}
	d.move.IsResuming = pending.ID != ""
	switch {
	case d.move.From == d.move.To || checkout == nil:
	case d.isFilesOnly:
		err = cmp.Or(checkout.RequireNoOperationInProgress(), checkout.RequireNoLocalChanges(ctx, d.move))
	default:
		d.prepared, err = checkout.PrepareFastForward(ctx, d.move)
	}
	return d, err
}

// planMove finds the state that the checkout is at, and the move from there.
func (d *Delivery) planMove() error {
	l, name := d.project.Ledger, d.target.Branch
	source, tipErr := l.LoadHead(ledger.TipHead(name))
	head, headErr := l.LoadHead(ledger.AcceptedHead(name))
	files, filesErr := l.LoadHead(ledger.FilesHead(name))
	formerFiles, formerErr := l.LoadHead(ledger.FormerFilesHead(name))
	carried, carriedErr := d.loadCarriedEdits()
	if err := cmp.Or(tipErr, headErr, filesErr, formerErr, carriedErr); err != nil {
		return err
	}
	// The tip is never past the accepted head. If that head is neither the target
	// nor the parent of a target still to be accepted, the branch could move backwards.
	if head.ID != d.target.ID && (d.target.Seq != 0 || head.ID != d.target.Parent(ledger.CanonicalParent)) {
		return ledger.ErrHeadMoved
	}
	if d.isFilesOnly && files.ID != "" {
		source = files
	}
	recordedTrees := slices.DeleteFunc([]git.Hash{files.Roots.Tree, formerFiles.Roots.Tree, carried.Roots.Tree}, func(tree git.Hash) bool { return tree == "" })
	d.source, d.move = source.ID, git.FastForward{Branch: name, From: source.Commit, To: d.target.Commit, RecordedTrees: recordedTrees}
	indexOnly, err := ListIndexOnlyPaths(d.project, source.ID, head)
	d.move.IndexOnly = slices.Concat(indexOnly, d.target.IndexOnly)
	return err
}

// ListIndexOnlyPaths returns the index-only paths of the accepted states after since, up to head.
func ListIndexOnlyPaths(p *project.Project, since ledger.StateID, head ledger.State) (paths git.IndexOnlyPaths, err error) {
	lineage, err := p.Ledger.ListLineage(since, head)
	for _, state := range lineage {
		paths = append(paths, state.IndexOnly...)
	}
	return paths, err
}

// loadCarriedEdits returns the state with the user's edits that the target builds
// on, or the zero State.
func (d *Delivery) loadCarriedEdits() (ledger.State, error) {
	if d.target.Attempt == "" {
		return ledger.State{}, nil
	}
	attempt, err := d.project.Ledger.LoadAttempt(d.target.Attempt)
	if err != nil || attempt.UserEdits == "" {
		return ledger.State{}, err
	}
	return d.project.Ledger.LoadState(attempt.UserEdits)
}

// Apply moves the files, the index and the branch, and ignores the cancellation of
// ctx. The caller has set the branch's PendingDeliveryHead, which Apply clears.
func (d *Delivery) Apply(ctx context.Context) (err error) {
	ctx = context.WithoutCancel(ctx)
	switch {
	case d.move.From == d.move.To:
	case d.checkout == nil:
		err = d.project.Root.MoveBranch(ctx, d.move)
	case d.isFilesOnly:
		err = d.checkout.WriteFiles(ctx, d.move)
	default:
		err = d.applyFastForward(ctx)
	}
	if err != nil {
		return err
	}
	name := d.target.Branch
	return d.project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		if err := errors.Join(tx.SetHead(ledger.PendingDeliveryHead(name), ""), tx.SetHead(ledger.FormerFilesHead(name), "")); err != nil {
			return err
		}
		if d.isFilesOnly {
			return tx.SetHead(ledger.FilesHead(name), d.target.ID)
		}
		// Another process may have seen the branch move, and recorded that first.
		if err := tx.MoveHead(ledger.TipHead(name), d.source, d.target.ID); err != nil && !errors.Is(err, ledger.ErrHeadMoved) {
			return err
		}
		return tx.SetHead(ledger.FilesHead(name), "")
	})
}

// applyFastForward moves the checkout, and rebases Jujutsu's working-copy commit if there is one.
func (d *Delivery) applyFastForward(ctx context.Context) error {
	change := d.checkout.FindJujutsuChange(ctx, d.move.From)
	if err := d.prepared.Apply(ctx); err != nil || change == nil {
		return err
	}
	d.prepared.Close()
	_ = change.RebaseOnto(ctx, d.move.To) // otherwise the next jj command starts a new commit with the same edits
	return nil
}

// Close releases the index's lock.
func (d *Delivery) Close() {
	if d.prepared != nil {
		d.prepared.Close()
	}
}

// DeliverAcceptedHead moves the branch and its checkout to the accepted head, and
// returns that head.
func DeliverAcceptedHead(ctx context.Context, p *project.Project, name string) (ledger.State, error) {
	head, err := LoadAcceptedHead(ctx, p, name)
	if err != nil {
		return head, err
	}
	approvedPolicy, err := p.LoadTargetPolicy(head.Branch)
	if err != nil {
		return head, err
	}
	unlock, err := LockRoot(ctx, p)
	if err != nil {
		return head, err
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx) // a killed Git would leave its lock files
	delivery, err := PrepareDelivery(ctx, p, approvedPolicy, head)
	if err != nil {
		return head, err
	}
	defer delivery.Close()
	if err := p.Ledger.Write(ctx, func(tx *ledger.Tx) error { return tx.SetHead(ledger.PendingDeliveryHead(head.Branch), head.ID) }); err != nil {
		return head, err
	}
	return head, delivery.Apply(ctx)
}

// NewDeliveryError describes an accepted state whose delivery failed with cause.
func NewDeliveryError(accepted ledger.State, cause error) *usererr.Error {
	return usererr.New(usererr.RootBlocked, "%s is accepted, but updating the checkout of branch %s failed: %w", accepted.ID.Short(), accepted.Branch, cause).
		WithHint("fix that error, then run `hop sync`")
}
