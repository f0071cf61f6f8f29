package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"sync"
	"time"

	"hop/internal/usererr"
)

// statementCache runs SQL and prepares each query only once: while a prompt is
// recorded, parsing a statement would take longer than running it.
type statementCache struct {
	preparer interface {
		PrepareContext(context.Context, string) (*sql.Stmt, error)
	}
	statements sync.Map // query → *sql.Stmt
}

func (c *statementCache) prepareStatement(query string) (*sql.Stmt, error) {
	if stmt, ok := c.statements.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := c.preparer.PrepareContext(context.Background(), query)
	if err != nil {
		return nil, err
	}
	if cached, isDuplicate := c.statements.LoadOrStore(query, stmt); isDuplicate {
		return cached.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

func (c *statementCache) exec(query string, args ...any) error {
	_, err := c.changeRows(query, args...)
	return err
}

// changeRows runs a statement and reports whether it changed any row.
func (c *statementCache) changeRows(query string, args ...any) (bool, error) {
	stmt, err := c.prepareStatement(query)
	if err != nil {
		return false, err
	}
	result, err := stmt.Exec(args...)
	if err != nil {
		return false, err
	}
	rowCount, err := result.RowsAffected()
	return rowCount > 0, err
}

// scanRows scans each row of query into the pointers in columns, and then calls visit.
func (c *statementCache) scanRows(query string, args, columns []any, visit func() error) error {
	stmt, err := c.prepareStatement(query)
	if err != nil {
		return err
	}
	rows, err := stmt.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for err == nil && rows.Next() {
		if err = rows.Scan(columns...); err == nil {
			err = visit()
		}
	}
	return errors.Join(err, rows.Err(), rows.Close())
}

// queryAll returns a non-nil slice of the rows of query. If *T has a columns
// method, that gives the scan destinations; otherwise each row is one column.
func (c *statementCache) queryAll[T any](query string, args ...any) ([]T, error) {
	var value, zero T
	values, columns := []T{}, []any{&value}
	if row, ok := columns[0].(interface{ columns() []any }); ok {
		columns = row.columns()
	}
	err := c.scanRows(query, args, columns, func() error {
		values, value = append(values, value), zero
		return nil
	})
	return values, err
}

// queryFirst returns the first row of query, or the zero T if there is none.
func (c *statementCache) queryFirst[T any](query string, args ...any) (value T, err error) {
	values, err := c.queryAll[T](query, args...)
	if len(values) > 0 {
		value = values[0]
	}
	return value, err
}

// queryByID returns the row that query selects for id, or a NotFound error that names noun.
func (c *statementCache) queryByID[T any](noun string, id any, query string) (value T, err error) {
	values, err := c.queryAll[T](query, id)
	if err != nil || len(values) == 0 {
		return value, cmp.Or(err, newNotFoundError(noun, id))
	}
	return values[0], nil
}

func newNotFoundError(noun string, id any) error {
	return usererr.New(usererr.NotFound, "the ledger has no %s %s", noun, id).WithHint("`hop log` lists the recorded tasks")
}

// jsonOptions fixes the stored encoding, which must never change: digests cover
// its bytes, and queries match its text. A nil slice or map is null, which makes
// json_patch delete the member.
var jsonOptions = json.JoinOptions(
	json.Deterministic(true), json.FormatNilSliceAsNull(true), json.FormatNilMapAsNull(true),
	jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true),
)

// jsonText is a value that SQLite holds as JSON text: a query argument or, if
// value is a pointer, a scan destination.
type jsonText struct{ value any }

// Value implements driver.Valuer.
func (j jsonText) Value() (driver.Value, error) {
	encoded, err := json.Marshal(j.value, jsonOptions)
	return string(encoded), err
}

// Scan implements sql.Scanner.
func (j jsonText) Scan(source any) error {
	encoded, _ := source.(string) // any other type fails to decode
	return json.Unmarshal([]byte(encoded), j.value, jsonOptions)
}

// unixNanoTime is the scan destination for a time in nanoseconds since the epoch.
type unixNanoTime struct{ target *time.Time }

// Scan implements sql.Scanner.
func (u unixNanoTime) Scan(source any) error {
	var nanoseconds sql.NullInt64
	err := nanoseconds.Scan(source)
	*u.target = time.Unix(0, nanoseconds.Int64).UTC()
	return err
}
