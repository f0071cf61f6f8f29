package ledger

import (
	"context"
	"database/sql"
	"slices"
	"strings"
)

// The search table is a full-text index of the prompts. Search updates it, so
// recording a prompt never has that cost.
//
// It stores no copy of a prompt, but the words and their order can be recovered
// from it. It therefore indexes only unencrypted texts, and a transaction that
// erases or encrypts one calls dropSearchIndex.

const (
	// maxIndexedBytes is the length of the indexed prefix of a prompt. It also
	// limits one indexing transaction, which may delay the recording of a prompt.
	maxIndexedBytes = 128 << 10
	indexBatchSize  = 200
)

// SearchResult is the result of Search.
type SearchResult struct {
	PromptSeqs         []int64 // ascending
	UndecryptableCount int     // prompts that were not searched because the key is missing
}

// Search finds the prompts in which every word of query is the prefix of some
// word. Nothing in query is an operator.
func (l *Ledger) Search(ctx context.Context, query string) (SearchResult, error) {
	if err := l.updateSearchIndex(ctx); err != nil {
		return SearchResult{}, err
	}
	indexedSeqs, err := l.matchPrompts(query)
	if err != nil {
		return SearchResult{}, err
	}
	result, err := l.searchEncryptedPrompts(query)
	result.PromptSeqs = append(indexedSeqs, result.PromptSeqs...)
	slices.Sort(result.PromptSeqs)
	return result, err
}

func (r Reader) matchPrompts(query string) ([]int64, error) {
	terms := []string{`""`} // alone it matches nothing, and with other terms it is ignored
	for term := range strings.FieldsSeq(query) {
		terms = append(terms, `"`+strings.ReplaceAll(term, `"`, `""`)+`"*`)
	}
	return r.queryAll[int64](`SELECT rowid FROM search WHERE search MATCH ?`, strings.Join(terms, " "))
}

// promptKey identifies a prompt that has a text.
type promptKey struct {
	seq int64
	id  string
}

func (k *promptKey) columns() []any { return []any{&k.seq, &k.id} }

const insertSearchRow = `INSERT INTO search (rowid, prompt) VALUES (?, ?)`

// updateSearchIndex indexes the unencrypted prompts that the index lacks, in batches.
func (l *Ledger) updateSearchIndex(ctx context.Context) error {
	const selectUnindexed = `
		SELECT states.seq, id FROM states INDEXED BY states_by_kind CROSS JOIN texts ON owner = id WHERE kind = 'prompt' AND form = 'clear'
		AND states.seq > coalesce((SELECT rowid FROM search ORDER BY rowid DESC LIMIT 1), 0) ORDER BY states.seq LIMIT ?`
	for {
		// This query takes no lock, which lets other writers run between batches.
		if prompts, err := l.queryAll[promptKey](selectUnindexed, indexBatchSize); err != nil || len(prompts) == 0 {
			return err
		}
		err := l.Write(ctx, func(tx *Tx) error {
			prompts, err := tx.queryAll[promptKey](selectUnindexed, indexBatchSize)
			for byteCount := 0; err == nil && len(prompts) > 0 && byteCount < maxIndexedBytes; prompts = prompts[1:] {
				var text storedText
				if text, err = tx.loadStoredText(prompts[0].id, maxIndexedBytes); err == nil {
					byteCount += len(text.body)
					err = tx.exec(insertSearchRow, prompts[0].seq, string(text.body))
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

// dropSearchIndex frees every page of the index, which secure_delete zeroes. The
// next search rebuilds it.
func (tx *Tx) dropSearchIndex() error {
	return tx.exec(`INSERT INTO search (search) VALUES ('delete-all')`)
}

// searchEncryptedPrompts builds a temporary in-memory index of the encrypted prompts and searches it.
func (r Reader) searchEncryptedPrompts(query string) (result SearchResult, err error) {
	prompts, err := r.queryAll[promptKey](`
		SELECT states.seq, id FROM texts INDEXED BY encrypted_texts CROSS JOIN states ON id = owner
		WHERE owner > 'P_' AND owner < 'P_~' AND form = 'age' ORDER BY states.seq`)
	if err != nil || len(prompts) == 0 {
		return result, err
	}
	schema, err := r.queryFirst[string](`SELECT sql FROM sqlite_schema WHERE name = 'search'`)
	if err != nil {
		return result, err
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return result, err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have its own database
	if _, err := db.Exec(schema + "; BEGIN"); err != nil {
		return result, err
	}
	index := Reader{statementCache: &statementCache{preparer: db}}
	for _, prompt := range prompts {
		if text, err := r.loadStoredText(prompt.id, maxIndexedBytes); err != nil {
			return result, err
		} else if text.form == formEncrypted {
			result.UndecryptableCount++
		} else if err := index.exec(insertSearchRow, prompt.seq, string(text.body)); err != nil {
			return result, err
		}
	}
	result.PromptSeqs, err = index.matchPrompts(query)
	return result, err
}
