package branch

import (
	"context"
	"errors"

	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// FinishInterruptedLandings delivers the landings that were interrupted after their
// acceptance, and rolls back those interrupted before it. With none, it costs one query.
func FinishInterruptedLandings(ctx context.Context, p *project.Project) error {
	pending, err := p.Ledger.ListPendingDeliveries()
	if err != nil || len(pending) == 0 && !p.Root.IsIndexLockedByHop() && readPendingReceipt(p) == "" {
		return err
	}
	lock, err := p.NewFlock(rootLockName)
	if err != nil {
		return err
	}
	if isLocked, err := lock.TryLock(); !isLocked {
		return err // that landing is still running
	}
	p.Root.UnlockIndex()
	err = DeleteOrphanReceipt(ctx, p)
	lock.Unlock()
	for _, state := range pending {
		err = errors.Join(err, finishDelivery(ctx, p, state))
	}
	return err
}

// finishDelivery retries a pending delivery. If the user's own changes block it, it
// is cleared and waits for `hop sync` like any accepted work, because from then on
// a missing file may be the user's deletion.
func finishDelivery(ctx context.Context, p *project.Project, pending ledger.State) error {
	_, err := DeliverAcceptedHead(ctx, p, pending.Branch)
	switch {
	case err == nil, IsMoved(err): // another process has advanced the branch
		return nil
	case usererr.Is(err, usererr.RootBlocked):
		err = errors.Join(err, clearPendingDelivery(ctx, p, pending))
	}
	return NewDeliveryError(pending, err)
}

func clearPendingDelivery(ctx context.Context, p *project.Project, pending ledger.State) error {
	unlock, err := LockRoot(ctx, p)
	if err != nil {
		return err
	}
	defer unlock()
	return p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		head := ledger.PendingDeliveryHead(pending.Branch)
		if current, err := tx.LoadHead(head); err != nil || current.ID != pending.ID {
			return err
		}
		return tx.SetHead(head, "")
	})
}
