package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hop/internal/usererr"
)

// TextsErased is the event of an erasure. Its data is the texts' owners, a []string.
const TextsErased EventKind = "texts.forgotten"

// Erasure is a selection of private texts to erase.
type Erasure struct {
	Sessions []SessionID // their logs may contain copies of the texts
	Prompts  []StateID
	Bytes    int64

	owners   []string
	embedded []embeddedText
	// needsVacuum is set for embedded texts, whose rows grow and move, which leaves copies.
	needsVacuum bool
}

// Count returns the number of texts.
func (e Erasure) Count() int { return len(e.owners) + e.countEmbeddedTexts() }

// isPrivate matches the texts that can be erased. It must equal the condition of their partial indexes.
const isPrivate = `form IN ('clear', 'age')`

// selectTexts selects the private texts of owners, and the logs and agent
// commands of the sessions of attempts.
func (r Reader) selectTexts(owners []string, attempts ...Attempt) (Erasure, error) {
	erasure := Erasure{Prompts: []StateID{}}
	for _, attempt := range attempts {
		if attempt.Session != "" && !slices.Contains(erasure.Sessions, attempt.Session) {
			owners, erasure.Sessions = append(owners, string(attempt.Session)), append(erasure.Sessions, attempt.Session)
		}
	}
	slices.Sort(erasure.Sessions)
	const query = `SELECT owner, length(body) FROM texts WHERE owner IN (SELECT value FROM json_each(?)) AND +` + isPrivate + ` ORDER BY seq`
	var owner StateID
	var length int64
	err := r.scanRows(query, []any{jsonText{owners}}, []any{&owner, &length}, func() error {
		erasure.owners, erasure.Bytes = append(erasure.owners, string(owner)), erasure.Bytes+length
		if owner.Is(Prompt) {
			erasure.Prompts = append(erasure.Prompts, owner)
		}
		return nil
	})
	return erasure, err
}

// SelectAttemptTexts selects all private texts of attempts, their facts and reasons, and their
// agents' commands.
func (r Reader) SelectAttemptTexts(attempts ...Attempt) (Erasure, error) {
	owners, err := r.queryAll[string](`SELECT owner FROM texts WHERE attempt IN (SELECT value ->> 'id' FROM json_each(?)) AND `+isPrivate, jsonText{attempts})
	if err != nil {
		return Erasure{}, err
	}
	erasure, err := r.selectTexts(owners, attempts...)
	err = errors.Join(err, r.selectEmbeddedTexts(&erasure, attempts, nil))
	return erasure, err
}

// SelectPromptTexts selects a prompt's text and all that may contain a copy: the
// prompts of its task that quote it, the states and processes that any of these
// caused, and their attempts' check output, progress, reasons and agent commands. It
// also selects the facts that were stated for those prompts.
func (r Reader) SelectPromptTexts(prompt State) (Erasure, error) {
	quotingPrompts, err := r.listQuotingPrompts(prompt)
	if err != nil {
		return Erasure{}, err
	}
	var owners []string
	var attempts []Attempt
	for _, source := range append(quotingPrompts, prompt) {
		sourceOwners, ownersErr := r.queryAll[string](`
			WITH RECURSIVE caused(id) AS (
				SELECT ?1 UNION SELECT state FROM caused JOIN parents ON parent = caused.id AND role = 'caused_by'
			)
			SELECT id FROM caused UNION ALL
			SELECT id FROM evidence WHERE attempt = ?2 UNION ALL
			SELECT ?3 || seq FROM events INDEXED BY events_by_attempt WHERE attempt = ?2
				AND (kind != ?4 OR EXISTS (SELECT 1 FROM json_each(data) WHERE coalesce(value ->> 'prompt', ?1) IN caused))`,
			source.ID, source.Attempt, eventOwnerPrefix, ProcessesSampled)
		attempt, attemptErr := r.LoadAttempt(source.Attempt)
		if err := errors.Join(ownersErr, attemptErr); err != nil {
			return Erasure{}, err
		}
		owners, attempts = append(owners, sourceOwners...), append(attempts, attempt)
	}
	erasure, err := r.selectTexts(owners, attempts...)
	err = errors.Join(err, r.selectEmbeddedTexts(&erasure, attempts, owners))
	return erasure, err
}

// listQuotingPrompts returns the later prompts of prompt's task that may quote
// it: those that Hop wrote, and those of a retry.
func (r Reader) listQuotingPrompts(prompt State) (quoting []State, err error) {
	text, err := r.LoadText(prompt.ID)
	if err != nil {
		return nil, err
	}
	laterPrompts, err := r.queryAll[State](selectStates+ofTask+`AND kind = 'prompt' AND seq > ?`, prompt.Task, prompt.Seq)
	for _, later := range laterPrompts {
		laterText, err := r.LoadText(later.ID)
		if err != nil {
			return nil, err
		}
		// Without the key the texts cannot be compared, so any retry may be a copy.
		mayBeCopy := laterText == MissingKeyText || !text.IsZero() && strings.Contains(laterText.String(), text.String())
		if mayBeCopy && later.Attempt != prompt.Attempt || later.Delivery.Origin == FromHop {
			quoting = append(quoting, later)
		}
	}
	return quoting, err
}

// SelectTextsBefore selects the private texts that are older than cutoff, except
// those of unfinished attempts and of sessions that still have a sandbox.
func (r Reader) SelectTextsBefore(cutoff time.Time) (Erasure, error) {
	owners, err := r.queryAll[string](`
		SELECT owner FROM texts INDEXED BY private_texts_by_age WHERE `+isPrivate+` AND at < ?
		AND NOT EXISTS (SELECT 1 FROM attempts WHERE id = attempt AND view ->> 'status' IN (SELECT value FROM json_each(?)))
		AND NOT EXISTS (SELECT 1 FROM sessions WHERE id = owner AND NOT view ->> 'reclaimed')`,
		cutoff.UnixNano(), jsonText{unfinishedStatuses})
	if err != nil {
		return Erasure{}, err
	}
	return r.selectTexts(owners)
}

// EraseTexts erases the selected texts and their salts. Their digests remain, so
// the graph still verifies. Older copies of the pages remain until TruncateWAL.
func (tx *Tx) EraseTexts(e Erasure) error {
	if err := tx.eraseEmbeddedTexts(e.embedded); err != nil || len(e.owners) == 0 {
		return err
	}
	// A row that only shrinks stays on its page, where secure_delete zeroes the
	// freed bytes. Deleting rows would move adjacent rows and leave copies of them.
	for _, owner := range e.owners {
		if err := tx.exec(`UPDATE texts SET form = 'forgotten', salt = '', body = x'' WHERE owner = ?`, owner); err != nil {
			return err
		}
	}
	return errors.Join(tx.dropSearchIndex(), tx.RecordEvent(TextsErased, "", "", e.owners))
}

// CountUnencryptedTexts counts the private texts that are not encrypted.
func (r Reader) CountUnencryptedTexts() (int, error) {
	return r.queryFirst[int](`SELECT count(*) FROM texts WHERE form = 'clear'`)
}

// EncryptAll encrypts the private texts that were written before encryption was
// enabled. It uses small transactions, so that recording a prompt is not delayed.
func (l *Ledger) EncryptAll(ctx context.Context) error {
	owners, err := l.queryAll[string](`SELECT owner FROM texts WHERE form = 'clear'`)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(owners, 64) {
		rows := make([]storedText, len(batch))
		for i, owner := range batch {
			if rows[i], err = l.loadStoredText(owner, noLengthLimit); err == nil {
				rows[i], err = l.encryptText(rows[i])
			}
			if err != nil {
				return err
			}
		}
		err := l.Write(ctx, func(tx *Tx) (err error) {
			for i, row := range rows {
				err = errors.Join(err, tx.exec(`UPDATE texts SET form = ?, salt = ?, body = ? WHERE owner = ? AND form = 'clear'`,
					row.form, row.salt, row.body, batch[i]))
			}
			return errors.Join(err, tx.dropSearchIndex())
		})
		if err != nil {
			return err
		}
	}
	// A row that grows moves adjacent rows, which leaves plaintext copies of them.
	return l.vacuum(ctx)
}

// RemoveOldCopies removes the copies of e's texts that remain in the ledger's files after EraseTexts.
func (l *Ledger) RemoveOldCopies(ctx context.Context, e Erasure) error {
	if e.needsVacuum {
		return l.vacuum(ctx)
	}
	return l.TruncateWAL(ctx)
}

// vacuum rewrites the database with only the live rows, and blocks writers meanwhile.
func (l *Ledger) vacuum(ctx context.Context) error {
	if _, err := l.db.ExecContext(ctx, "VACUUM"); err != nil {
		return fmt.Errorf("rewrite the ledger: %w", l.translateError(err))
	}
	return l.TruncateWAL(ctx)
}

// TruncateWAL checkpoints the write-ahead log and empties it. It polls until there
// is no reader, because SQLite would block writers while it waited.
func (l *Ledger) TruncateWAL(ctx context.Context) error {
	for deadline := time.Now().Add(busyTimeout); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if isBusy, err := l.tryTruncateWAL(ctx); err != nil || !isBusy {
			return l.translateError(err)
		}
	}
	return usererr.New(usererr.Failed, "another process is reading the ledger, so older copies of its pages remain in %s-wal", l.path).
		WithHint("close any program that has it open, and run the command again")
}

func (l *Ledger) tryTruncateWAL(ctx context.Context) (isBusy bool, err error) {
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	if err := l.connectWriter(ctx); err != nil {
		return false, err
	}
	err = l.writeConn.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&isBusy, new(int), new(int))
	return isBusy, err
}
