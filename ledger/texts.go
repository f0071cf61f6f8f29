package ledger

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"

	"hop/internal/redact"
)

// textForm is how a text is stored. Private texts can be encrypted and erased.
type textForm string

const (
	// formPublic is for commit messages. They are never encrypted, so that
	// landing does not need the secret key.
	formPublic    textForm = "public"
	formClear     textForm = "clear" // private and not encrypted
	formEncrypted textForm = "age"   // the body is an age file of the salt and the text
	formErased    textForm = "forgotten"
)

// The placeholders for a text that cannot be read.
var (
	ErasedText     = redact.WrapStored("[forgotten]")
	MissingKeyText = redact.WrapStored("[unavailable: encrypted, and the key is missing]")
)

// IsUnavailable reports whether text is ErasedText or MissingKeyText.
func IsUnavailable(text string) bool {
	return text == ErasedText.String() || text == MissingKeyText.String()
}

const (
	saltLength = 26 // the length of rand.Text
	// ExcerptLength is the maximum length of an excerpt, in bytes.
	ExcerptLength = 400
	noLengthLimit = math.MaxInt32
)

// storedText is a row of the texts table. The salt is erased and encrypted with the
// text, so that the digest in the graph cannot be used to confirm a guess.
type storedText struct {
	form textForm
	salt string
	body []byte
}

func (t *storedText) columns() []any { return []any{&t.form, &t.salt, &t.body} }

func (t *storedText) digest() Digest { return computeDigest([]byte(t.salt), t.body) }

// insertText stores the text of owner and returns its digest, or "" if text is empty.
func (tx *Tx) insertText(owner string, attempt AttemptID, form textForm, text redact.Text) (Digest, error) {
	if text.IsZero() {
		return "", nil
	}
	plaintext := storedText{form: form, salt: rand.Text()[:saltLength], body: []byte(text.String())}
	row, err := tx.encryptText(plaintext)
	if err != nil {
		return "", err
	}
	return plaintext.digest(), tx.exec(`INSERT INTO texts (owner, attempt, at, form, salt, body) VALUES (?, ?, ?, ?, ?, ?)`,
		owner, attempt, tx.now.UnixNano(), row.form, row.salt, row.body)
}

// encryptText returns plaintext unchanged if it is public or encryption is off.
func (r Reader) encryptText(plaintext storedText) (storedText, error) {
	if plaintext.form != formClear {
		return plaintext, nil
	}
	ciphertext, err := r.keys.Encrypt(append([]byte(plaintext.salt), plaintext.body...))
	if ciphertext == nil {
		return plaintext, err
	}
	return storedText{form: formEncrypted, body: ciphertext}, err
}

// loadStoredText returns up to limit bytes of owner's text, or the zero storedText.
// The form of the result is formEncrypted only if the key is missing.
func (r Reader) loadStoredText(owner string, limit int64) (storedText, error) {
	row, err := r.queryFirst[storedText](`SELECT form, salt, iif(form = 'age', body, substr(body, 1, ?)) FROM texts WHERE owner = ?`, limit, owner)
	if err != nil || row.form != formEncrypted {
		return row, err
	}
	switch plaintext, err := r.keys.Decrypt(row.body, saltLength+limit); {
	case errors.Is(err, ErrNoKey):
		return row, nil
	case err != nil || len(plaintext) < saltLength:
		return row, fmt.Errorf("decrypt the text of %s: %w", owner, cmp.Or(err, errors.New("it has no salt")))
	default:
		return storedText{form: formClear, salt: string(plaintext[:saltLength]), body: plaintext[saltLength:]}, nil
	}
}

// loadText returns up to limit bytes of owner's text, or its placeholder.
func (r Reader) loadText(owner string, limit int64) (redact.Text, error) {
	row, err := r.loadStoredText(owner, limit)
	switch row.form {
	case formErased:
		return ErasedText, err
	case formEncrypted:
		return MissingKeyText, err
	}
	return redact.WrapStored(string(row.body)), err
}

// LoadText returns a state's text, or a placeholder if it cannot be read. The
// Kind constants say what the text is for each kind of state.
func (r Reader) LoadText(id StateID) (redact.Text, error) {
	return r.loadText(string(id), noLengthLimit)
}

// LoadExcerpt returns up to ExcerptLength bytes from the start of a state's text.
func (r Reader) LoadExcerpt(id StateID) (redact.Text, error) {
	prefix, err := r.loadText(string(id), ExcerptLength)
	return redact.WrapStored(strings.TrimSpace(strings.ToValidUTF8(prefix.String(), ""))), err
}

// LoadTitle returns the excerpt of a task's first prompt.
func (r Reader) LoadTitle(task TaskID) (redact.Text, error) {
	id, err := r.FindFirstPrompt(task)
	if err != nil {
		return redact.Text{}, err
	}
	return r.LoadExcerpt(id)
}

// eventOwnerPrefix, followed by an event's Seq, is the owner of that event's text.
const eventOwnerPrefix = "event/"

// RecordEventWithText is RecordEvent for an event with a private text, which
// unlike data can be encrypted and erased.
func (tx *Tx) RecordEventWithText(kind EventKind, attempt AttemptID, data any, text redact.Text) error {
	if err := tx.RecordEvent(kind, attempt, "", data); err != nil {
		return err
	}
	seq, err := tx.queryFirst[int64](`SELECT last_insert_rowid()`)
	if err == nil {
		_, err = tx.insertText(fmt.Sprint(eventOwnerPrefix, seq), attempt, formClear, text)
	}
	return err
}

// LoadEventText returns the text of the event with this Seq.
func (r Reader) LoadEventText(seq int64) (redact.Text, error) {
	return r.loadText(fmt.Sprint(eventOwnerPrefix, seq), noLengthLimit)
}

// joinTexts concatenates texts, which must contain no NUL, with a NUL after each.
func joinTexts(texts []redact.Text) redact.Text {
	var joined strings.Builder
	for _, text := range texts {
		joined.WriteString(text.String() + "\x00")
	}
	return redact.WrapStored(joined.String())
}

// splitTexts reverses joinTexts. For a placeholder it returns nil.
func splitTexts(joined redact.Text) (texts []redact.Text) {
	parts := strings.Split(joined.String(), "\x00")
	for _, part := range parts[:len(parts)-1] {
		texts = append(texts, redact.WrapStored(part))
	}
	return texts
}
