package branch

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// ReceiptRef returns the ref of an accepted state's receipt.
func ReceiptRef(accepted ledger.StateID) string { return ledger.ReceiptRefPrefix + string(accepted) }

// pendingReceiptPath returns a symbolic link whose target is the id of the state
// that may have a receipt but no acceptance. The root lock guards it.
func pendingReceiptPath(p *project.Project) string { return filepath.Join(p.Dir, "accepting") }

func readPendingReceipt(p *project.Project) ledger.StateID {
	id, _ := os.Readlink(pendingReceiptPath(p))
	return ledger.StateID(id)
}

// WriteReceipt pins a state about to be accepted, and writes its receipt. The
// caller holds the root lock, and calls DeleteOrphanReceipt after its transaction.
func WriteReceipt(ctx context.Context, p *project.Project, receipt ledger.Receipt) error {
	body, err := json.Marshal(receipt, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	if err := DeleteOrphanReceipt(ctx, p); err != nil {
		return err
	}
	if err := os.Symlink(string(receipt.Accepted), pendingReceiptPath(p)); err != nil {
		return err
	}
	message := fmt.Sprintf("hop: receipt for %s\n\n%s", receipt.Accepted, body)
	var group errgroup.Group
	group.Go(func() error { return p.Root.PinCommits(ctx, "accepted/"+string(receipt.Accepted), receipt.Commit) })
	group.Go(func() error { return p.Root.WriteMessageRef(ctx, ReceiptRef(receipt.Accepted), message) })
	return group.Wait()
}

// DeleteOrphanReceipt deletes the last receipt written, unless its state was accepted.
func DeleteOrphanReceipt(ctx context.Context, p *project.Project) error {
	id := readPendingReceipt(p)
	if id == "" {
		return nil
	}
	_, err := p.Ledger.LoadState(id)
	if usererr.Is(err, usererr.NotFound) {
		err = p.Root.DeleteRef(ctx, ReceiptRef(id))
	}
	if err != nil {
		return err
	}
	return os.Remove(pendingReceiptPath(p))
}
