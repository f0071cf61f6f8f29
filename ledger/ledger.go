// Package ledger owns the state graph, the events and all SQL.
//
// The ledger is one SQLite database in WAL mode with full sync: when Write
// returns, its changes survive a power failure. States and events are
// append-only, and heads move by compare-and-swap. Free text is accepted only
// as redact.Text.
//
// Only SQLite may open the database's files. Closing any other descriptor for
// them would release this process's POSIX locks.
package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"hop/internal/usererr"
)

// FileName is the database's name within the ledger's directory.
const FileName = "ledger.db"

// busyTimeout limits the wait for another writer. A transaction lasts about a
// millisecond, so only a suspended process or another program exceeds it.
const busyTimeout = 10 * time.Second

// Ledger is an open ledger. It is safe for concurrent use.
type Ledger struct {
	Reader
	path string
	db   *sql.DB

	writeMutex sync.Mutex
	writeConn  *sql.Conn       // opened at the first write
	writer     *statementCache // runs on writeConn
}

// Reader runs queries. Within Write it sees the transaction's own changes.
type Reader struct {
	*statementCache
	keys *Keys
}

// Tx is a write transaction. It never spans a Git call or a check.
type Tx struct {
	Reader
	now time.Time
}

// Open opens the ledger in dir and migrates an older format. For a newer or
// damaged ledger it fails and changes nothing. keyDir holds the user's keys.
func Open(ctx context.Context, dir, keyDir string) (*Ledger, error) {
	path := filepath.Join(dir, FileName)
	if _, err := os.Stat(path); err != nil {
		return nil, newDamagedError(path, err)
	}
	l, err := openDatabase(path, keyDir)
	if err != nil {
		return nil, err
	}
	if err := l.upgradeFormat(ctx); err != nil {
		return nil, errors.Join(l.translateError(err), l.Close())
	}
	return l, nil
}

func openDatabase(path, keyDir string) (*Ledger, error) {
	options := url.Values{"mode": {"rw"}, "_pragma": {
		fmt.Sprintf("busy_timeout(%d)", busyTimeout.Milliseconds()),
		"synchronous(FULL)",
		"fullfsync(ON)", // on macOS, a plain fsync leaves data in the drive's cache
		"secure_delete(ON)",
	}}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}).String())
	if err != nil {
		return nil, fmt.Errorf("open ledger %s: %w", path, err)
	}
	keys := &Keys{recipientLink: filepath.Join(filepath.Dir(path), "recipient"), dir: keyDir}
	keys.cachedIdentities = sync.OnceValue(keys.loadIdentities)
	return &Ledger{Reader: Reader{&statementCache{preparer: db}, keys}, path: path, db: db}, nil
}

// Close releases the database.
func (l *Ledger) Close() error {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	if l.writeConn != nil {
		for _, stmt := range l.writer.statements.Range {
			stmt.(*sql.Stmt).Close()
		}
		l.writeConn.Close()
	}
	return l.db.Close()
}

// Write runs change in one transaction, which is durable when Write returns
// nil and is rolled back otherwise.
func (l *Ledger) Write(ctx context.Context, change func(*Tx) error) error {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	if err := l.beginTransaction(ctx); err != nil {
		return l.translateError(err)
	}
	isCommitted := false
	defer func() {
		if !isCommitted {
			_ = l.writer.exec("ROLLBACK") // after some errors SQLite has already rolled back
		}
	}()
	err := change(&Tx{Reader: Reader{l.writer, l.keys}, now: time.Now().UTC()})
	if err == nil {
		err = l.writer.exec("COMMIT")
	}
	isCommitted = err == nil
	return l.translateError(err)
}

// beginTransaction acquires the write lock. It polls because SQLite's busy
// handler soon sleeps for tens of milliseconds, far longer than a transaction lasts.
func (l *Ledger) beginTransaction(ctx context.Context) error {
	if err := l.connectWriter(ctx); err != nil {
		return err
	}
	for deadline := time.Now().Add(busyTimeout); ; {
		err := l.writer.exec("BEGIN IMMEDIATE")
		if getResultCode(err) != sqlite3.SQLITE_BUSY || time.Now().After(deadline) || ctx.Err() != nil {
			return err
		}
		time.Sleep(100*time.Microsecond + rand.N(300*time.Microsecond))
	}
}

// connectWriter opens writeConn, on which SQLite never waits for a lock.
func (l *Ledger) connectWriter(ctx context.Context) error {
	if l.writeConn != nil {
		return nil
	}
	conn, err := l.db.Conn(ctx)
	if err != nil {
		return err
	}
	if _, err := conn.ExecContext(ctx, "PRAGMA busy_timeout = 0"); err != nil {
		return errors.Join(err, conn.Close())
	}
	l.writeConn, l.writer = conn, &statementCache{preparer: conn}
	return nil
}

// getResultCode returns SQLite's primary result code for err, or 0.
func getResultCode(err error) int {
	if sqliteErr, ok := errors.AsType[*sqlite.Error](err); ok {
		return sqliteErr.Code() & 0xff
	}
	return 0
}

// translateError adds a hint to the SQLite errors that the user can fix.
func (l *Ledger) translateError(err error) error {
	switch getResultCode(err) {
	case sqlite3.SQLITE_BUSY:
		return usererr.New(usererr.Failed, "another process keeps the ledger %s locked: %w", l.path, err).
			WithHint("close any program that has it open, or resume a suspended hop with `fg`")
	case sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR:
		return usererr.New(usererr.Failed, "cannot write the ledger %s: %w", l.path, err).
			WithHint("free some disk space, for example with `hop gc`, and try again")
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM:
		return usererr.New(usererr.Failed, "cannot write the ledger %s: %w", l.path, err).
			WithHint("make %s and its files writable by your user", filepath.Dir(l.path))
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		return newDamagedError(l.path, err)
	}
	return err
}

func newDamagedError(path string, cause error) error {
	return usererr.New(usererr.Damaged, "the ledger %s is damaged and was not modified: %w", path, cause).
		WithHint("run `hop doctor`")
}
