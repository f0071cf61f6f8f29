package project

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"hop/ledger"
)

// migratePins converts the refs of Hop 0.1, which a mirror would publish, to pins. A marker file
// records completion, so the next command repeats an interrupted migration.
func (p *Project) migratePins(ctx context.Context) error {
	markerPath := filepath.Join(p.Dir, "pins-migrated")
	if _, err := os.Lstat(markerPath); err == nil {
		return nil
	}
	unlock, err := p.Lock(ctx, "pins")
	if err != nil {
		return err
	}
	defer unlock()
	// A killed Git would leave its lock files.
	if err := p.Root.MigratePinRefs(context.WithoutCancel(ctx), ledger.ReceiptRefPrefix); err != nil {
		return fmt.Errorf("migrate the refs under refs/hop: %w", err)
	}
	return os.WriteFile(markerPath, nil, 0o600)
}
