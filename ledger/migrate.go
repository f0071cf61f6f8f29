package ledger

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"hop/internal/usererr"
)

// currentFormat is the ledger format that this version writes, stored in SQLite's
// user_version. The files in migrations/N convert format N-1 to format N. A
// released format's files never change.
const currentFormat = 2

//go:embed migrations
var migrations embed.FS

// Create creates an empty ledger in dir unless one exists. The caller must exclude
// concurrent calls. Creation is atomic, so a ledger with format 0 is damaged, not new.
func Create(ctx context.Context, dir string) error {
	path := filepath.Join(dir, FileName)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	tempPath := path + ".new"
	// SQLite gives the WAL and its index the mode of the database file, and
	// discards those of an interrupted call once that file is empty.
	if err := os.WriteFile(tempPath, nil, 0o600); err != nil {
		return err
	}
	l, err := openDatabase(tempPath, "")
	if err != nil {
		return err
	}
	if err := errors.Join(l.initializeSchema(ctx), l.Close()); err != nil {
		return fmt.Errorf("create ledger %s: %w", path, l.translateError(err))
	}
	return os.Rename(tempPath, path)
}

func (l *Ledger) initializeSchema(ctx context.Context) error {
	mode, err := l.queryFirst[string]("PRAGMA journal_mode = WAL")
	if err != nil {
		return err
	}
	if mode != "wal" {
		return usererr.New(usererr.Unsupported, "its file system does not support SQLite's WAL mode").
			WithHint("clone the repository to a local disk")
	}
	return l.migrateTo(ctx, currentFormat)
}

func (l *Ledger) upgradeFormat(ctx context.Context) error {
	format, err := l.queryFirst[int]("PRAGMA user_version")
	switch {
	case err != nil || format == currentFormat:
		return err
	case format == 0:
		return newDamagedError(l.path, errors.New("it is empty"))
	case format > currentFormat:
		return usererr.New(usererr.Unsupported, "the ledger %s has format %d and this Hop supports formats up to %d; it was not modified", l.path, format, currentFormat).
			WithHint("upgrade Hop")
	}
	return l.migrateTo(ctx, currentFormat)
}

// migrateTo applies, in one transaction, the migrations up to targetFormat that no
// other process has applied meanwhile.
func (l *Ledger) migrateTo(ctx context.Context, targetFormat int) error {
	return l.Write(ctx, func(tx *Tx) error {
		format, err := tx.queryFirst[int]("PRAGMA user_version")
		for next := format + 1; err == nil && next <= targetFormat; next++ {
			names, _ := fs.Glob(migrations, fmt.Sprintf("migrations/%d/*.sql", next)) // fails only for a malformed pattern
			for _, name := range names {
				script, _ := migrations.ReadFile(name) // an embedded file is always readable
				if err := tx.exec(string(script)); err != nil {
					return fmt.Errorf("apply %s: %w", name, err)
				}
			}
			err = tx.exec(fmt.Sprintf("PRAGMA user_version = %d", next))
		}
		return err
	})
}

// ListFiles returns the paths that a ledger in dir may consist of. The database
// is first, to be moved first: without its WAL it would appear to be complete.
func ListFiles(dir string) []string {
	path := filepath.Join(dir, FileName)
	return []string{path, path + "-wal", path + "-shm"}
}

// ArchiveAndRecreate moves the ledger in dir, which no process may have open, to
// the new directory archiveDir, and creates an empty ledger in dir.
func ArchiveAndRecreate(ctx context.Context, dir, archiveDir string) error {
	if err := os.Mkdir(archiveDir, 0o700); err != nil {
		return err
	}
	for _, path := range ListFiles(dir) {
		if err := os.Rename(path, filepath.Join(archiveDir, filepath.Base(path))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return Create(ctx, dir)
}
