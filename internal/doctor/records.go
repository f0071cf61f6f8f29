package doctor

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// checkLedger verifies the ledger's internal consistency.
func (d *diagnosticRun) checkLedger(ctx context.Context) error {
	const restoreHint = "restore it from a backup, or start an empty one with `hop doctor --set-aside`, which keeps the damaged ledger and all files"
	p, err := d.Project, d.OpenError
	if err == nil {
		d.audit, err = p.Ledger.Verify(ctx)
	}
	switch {
	case usererr.Is(err, usererr.Damaged):
		d.addFinding(SeverityDamage, "ledger", err.Error(), restoreHint)
	case err != nil:
		d.addError(SeverityDamage, "ledger", err, "fix that error, then run `hop doctor` again")
	case len(d.audit.Inconsistencies) > 0:
		d.addFinding(SeverityDamage, "records", "in the ledger, "+git.FormatPaths(d.audit.Inconsistencies), restoreHint)
	case len(d.audit.StaleViews) > 0:
		d.addRepairable(SeverityDamage, "views", "the ledger's rows for "+git.FormatPaths(d.audit.StaleViews)+" differ from their events",
			"rebuild them from the events", func(ctx context.Context) error { return p.Ledger.Write(ctx, (*ledger.Tx).RebuildViews) })
	}
	d.StateCount = d.audit.StateCount
	return nil
}

// checkObjects verifies that the Git objects of every state exist and are pinned.
func (d *diagnosticRun) checkObjects(ctx context.Context) error {
	const fetchHint = "fetch the objects from a copy of this repository; other states are not affected"
	root, commits := d.Project.Root, d.audit.Commits
	statesByObject := maps.Clone(d.audit.Trees)
	maps.Copy(statesByObject, commits)
	missingObjects, err := root.ListMissingObjects(ctx, slices.Collect(maps.Keys(statesByObject)))
	if err != nil {
		return err
	}
	var affectedStates []string
	for _, hash := range missingObjects {
		affectedStates = append(affectedStates, statesByObject[hash].Short())
	}
	if slices.Sort(affectedStates); len(affectedStates) > 0 {
		d.addFinding(SeverityDamage, "objects", "the Git objects of "+git.FormatPaths(slices.Compact(affectedStates))+" are missing", fetchHint)
		return nil // Git cannot traverse history past a missing object
	}
	if err := root.CheckPinnedObjects(ctx); err != nil {
		d.addError(SeverityDamage, "objects", fmt.Errorf("some states lack Git objects: %w", err), fetchHint)
		return nil
	}
	tips, err := root.ListUnpinnedTips(ctx, slices.Collect(maps.Keys(commits)))
	if len(tips) > 0 {
		message := fmt.Sprintf("no pin protects the files of %s and earlier states from `git gc`", commits[tips[0]].Short())
		d.addRepairable(SeverityDamage, "pins", message, "pin them", func(ctx context.Context) error { return root.PinCommits(ctx, "rescued", tips...) })
	}
	return err
}

// checkReceipts finds receipts for acceptances that were never committed. A receipt
// whose proposal is not in the ledger came from another clone or an earlier ledger.
func (d *diagnosticRun) checkReceipts(ctx context.Context) error {
	p := d.Project
	unlock, err := p.Lock(ctx, "root") // an acceptance writes its receipt before its state
	if err != nil {
		return err
	}
	defer unlock()
	bodies, err := p.Root.ReadCommitBodies(ctx, ledger.ReceiptRefPrefix)
	for _, id := range slices.Sorted(maps.Keys(bodies)) {
		if _, err := p.Ledger.LoadState(ledger.StateID(id)); !usererr.Is(err, usererr.NotFound) {
			continue
		}
		receipt, ok := ledger.ParseReceipt(bodies[id])
		if _, err := p.Ledger.LoadState(receipt.Proposal); ok && err == nil {
			d.addRepairable(SeverityDamage, "receipt", ledger.ReceiptRefPrefix+id+" is the receipt of an acceptance that never happened",
				"delete the ref", func(ctx context.Context) error { return p.Root.DeleteRef(ctx, ledger.ReceiptRefPrefix+id) })
		}
	}
	return err
}

const archivePrefix = "damaged-"

// ArchiveLedger moves a damaged ledger to a new directory, which it returns, and creates
// an empty ledger. Refs, workspaces and logs are not changed. It fails if the ledger
// is intact or an agent is running. openErr is the error from project.Open.
func ArchiveLedger(ctx context.Context, p *project.Project, openErr error) (string, error) {
	err := openErr
	if err == nil {
		var audit ledger.Audit
		if audit, err = p.Ledger.Verify(ctx); err == nil && len(audit.Inconsistencies) == 0 {
			return "", usererr.New(usererr.Usage, "the ledger is not damaged, so it was not moved").WithHint("run `hop doctor --repair`")
		}
	}
	if err != nil && !usererr.Is(err, usererr.Damaged) {
		return "", err
	}
	approvedPolicy, err := p.LoadApprovedPolicy()
	if err != nil {
		return "", err
	}
	slots, err := p.Pool(approvedPolicy).ListSlots()
	if err != nil {
		return "", err
	}
	for _, slot := range slots {
		if slot.IsLocked {
			return "", usererr.New(usererr.Conflict, "a Hop process is still running in %s, so the ledger was not moved", slot.Dir).
				WithHint("stop that agent first")
		}
	}
	if p.Ledger != nil {
		p.Close()
	}
	archiveDir := filepath.Join(p.Dir, archivePrefix+time.Now().UTC().Format("20060102T150405.000Z"))
	return archiveDir, ledger.ArchiveAndRecreate(ctx, p.Dir, archiveDir)
}
