package ledger

import (
	"errors"
	"maps"
)

// rootsErased is the event of erasing texts inside roots. Its data maps each root's digest, which
// states still reference, to the digest of its new body.
const rootsErased EventKind = "roots.forgotten"

// embeddedText is a fact's text or a reason, which is stored inside a JSON document and not in
// the texts table.
type embeddedText struct {
	table, column string
	rowID         int64
	path          string // in SQLite's JSON path syntax
	text          string
}

func (t *embeddedText) columns() []any { return []any{&t.table, &t.column, &t.rowID, &t.path, &t.text} }

// selectEmbeddedTexts adds to e every copy of the reasons of attempts, and of the facts that they
// stated. If prompts is not nil, it omits the facts that were stated for any other prompt.
func (r Reader) selectEmbeddedTexts(e *Erasure, attempts []Attempt, prompts []string) (err error) {
	const query = `
		WITH selected(id) AS (SELECT value ->> 'id' FROM json_each(?1)),
		documents(source, field, row, kind, body) AS (
			SELECT 'events', 'data', seq, kind, data FROM events WHERE attempt IN selected AND (patches = attempt OR kind IN (?3, ?4))
			UNION ALL SELECT 'attempts', 'view', seq, '', view FROM attempts WHERE id IN selected
			UNION ALL SELECT 'amendments', 'record', seq, '', record FROM amendments
			UNION ALL SELECT 'roots', 'body', rowid, '', body FROM roots WHERE body GLOB '*"K_*'
		),
		leaves AS MATERIALIZED (
			SELECT source, field, row, kind, fullkey, key, path, atom, body ->> (path || '.id') AS id,
				body ->> (path || '.invalidates') AS invalidates,
				body ->> (path || '.source.attempt') AS attempt, body ->> (path || '.source.prompt') AS prompt
			FROM documents, json_tree(body) AS node
			WHERE type = 'text' AND atom NOT IN ('', ?5) AND (key IN ('text', 'reason') OR path = '$.reasons')
		),
		facts(id) AS (
			SELECT id FROM leaves WHERE key = 'text' AND (attempt IN selected OR source = 'events')
				AND (?6 OR prompt IS NULL OR prompt IN (SELECT value FROM json_each(?2)))
		)
		SELECT source, field, row, fullkey, atom FROM leaves WHERE iif(key = 'text', id IN facts,
			source IN ('events', 'attempts') OR EXISTS (
				SELECT 1 FROM leaves AS stated WHERE stated.kind = ?4 AND stated.atom = leaves.atom AND leaves.id IN (stated.id, stated.invalidates)))`
	e.embedded, err = r.queryAll[embeddedText](query, jsonText{attempts}, jsonText{prompts}, Decided, AmendmentProposed, ErasedText.String(), prompts == nil)
	e.needsVacuum = true // even if there are none, because a crash may have followed their erasure
	for _, embedded := range e.embedded {
		e.Bytes += int64(len(embedded.text))
	}
	return err
}

// countEmbeddedTexts counts the copies of one text once.
func (e Erasure) countEmbeddedTexts() int {
	texts := map[string]bool{}
	for _, embedded := range e.embedded {
		texts[embedded.text] = true
	}
	return len(texts)
}

// eraseEmbeddedTexts replaces each text with ErasedText. It is the only update of an event, so it
// drops the trigger that forbids one, and restores it in the same transaction.
func (tx *Tx) eraseEmbeddedTexts(texts []embeddedText) error {
	if len(texts) == 0 {
		return nil
	}
	trigger, err := tx.queryFirst[string](`SELECT sql FROM sqlite_schema WHERE name = 'events_stay'`)
	if err != nil {
		return err
	}
	if err := tx.exec(`DROP TRIGGER events_stay`); err != nil {
		return err
	}
	newDigests := map[Digest]Digest{}
	for _, t := range texts {
		// The row may have changed since it was selected, so the update requires the same text.
		isChanged, err := tx.changeRows(`UPDATE `+t.table+` SET `+t.column+` = json_replace(`+t.column+`, ?1, ?2) WHERE rowid = ?3 AND `+t.column+` ->> ?1 = ?4`,
			t.path, ErasedText.String(), t.rowID, t.text)
		if err != nil {
			return err
		}
		if isChanged && t.table == "roots" {
			var digest Digest
			var body []byte
			if err := tx.scanRows(`SELECT digest, body FROM roots WHERE rowid = ?`, []any{t.rowID}, []any{&digest, &body}, func() error {
				newDigests[digest] = computeDigest(body)
				return nil
			}); err != nil {
				return err
			}
		}
	}
	if len(newDigests) > 0 {
		err = tx.RecordEvent(rootsErased, "", "", newDigests)
	}
	return errors.Join(err, tx.exec(trigger))
}

// loadErasedRoots returns the digest of the current body of each root that had a text erased.
func (r Reader) loadErasedRoots() (map[Digest]Digest, error) {
	events, err := r.ListEventsAfter[map[Digest]Digest](rootsErased, 0)
	newDigests := map[Digest]Digest{}
	for _, event := range events {
		maps.Copy(newDigests, event.Data)
	}
	return newDigests, err
}
