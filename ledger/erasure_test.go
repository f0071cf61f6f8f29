package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

// readLedgerFiles returns the bytes of a ledger's files, read while it is open.
func readLedgerFiles(t *testing.T, dir string) (data []byte) {
	for _, path := range ListFiles(dir) {
		content, err := os.ReadFile(path)
		requireNoError(t, err)
		data = append(data, content...)
	}
	return data
}

func TestErasedTextLeavesNoCopyInAnyPage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	l := openLedger(t, dir)
	attempt, random := beginAttempt(t, l), rand.New(rand.NewPCG(1, 1))
	formatWord := func(n int) string { return fmt.Sprintf("quokka%04d ", n) }
	var prompts []State
	var erasedIndexes []int
	for n := range 400 {
		state, err := appendPrompt(t, l, attempt.ID, strings.Repeat(formatWord(n), 1<<random.IntN(11)))
		requireNoError(t, err)
		if prompts = append(prompts, state); n%2 == 1 {
			erasedIndexes = append(erasedIndexes, random.IntN(n))
			_, err := l.Search(t.Context(), "quokka")
			requireNoError(t, err)
			requireNoError(t, l.Write(t.Context(), func(tx *Tx) error {
				return tx.EraseTexts(Erasure{owners: []string{string(prompts[erasedIndexes[len(erasedIndexes)-1]].ID)}})
			}))
		}
	}
	requireNoError(t, l.TruncateWAL(t.Context()))
	fileBytes := readLedgerFiles(t, dir)
	for _, n := range erasedIndexes {
		if bytes.Contains(fileBytes, []byte(strings.TrimSpace(formatWord(n)))) {
			t.Errorf("prompt %d is still on disk", n)
		}
	}
	if !bytes.Contains(fileBytes, []byte(formatWord(399))) {
		t.Error("the files lack a prompt that was not erased, so the test cannot detect copies")
	}
	if audit, err := l.Verify(t.Context()); err != nil || strings.Contains(fmt.Sprint(audit.Inconsistencies), "text") {
		t.Errorf("%v, %v", audit.Inconsistencies, err)
	}
}

func TestSaltIsEncryptedWithItsText(t *testing.T) {
	t.Parallel()
	l := openLedger(t, t.TempDir())
	requireNoError(t, l.Keys().Enable())
	longText := strings.Repeat("é", 100_000)
	state, err := appendPrompt(t, l, beginAttempt(t, l).ID, longText)
	requireNoError(t, err)
	if salt, err := l.queryFirst[string](`SELECT salt FROM texts`); salt != "" || err != nil {
		t.Errorf("the salt %q would let a guess be confirmed: %v", salt, err)
	}
	text, _ := l.LoadText(state.ID)
	excerpt, _ := l.LoadExcerpt(state.ID)
	if text.String() != longText || excerpt.String() != longText[:400] {
		t.Errorf("read %d bytes, and an excerpt of %d", len(text.String()), len(excerpt.String()))
	}
}

func BenchmarkTexts(b *testing.B) {
	for _, form := range []textForm{formClear, formEncrypted} {
		l := openLedger(b, b.TempDir())
		if form == formEncrypted {
			requireNoError(b, l.Keys().Enable())
		}
		attempt := beginAttempt(b, l)
		var state State
		b.Run("write/"+string(form), func(b *testing.B) {
			for b.Loop() {
				var err error
				state, err = appendPrompt(b, l, attempt.ID, strings.Repeat("Add a test. ", 40))
				requireNoError(b, err)
			}
		})
		b.Run("read/"+string(form), func(b *testing.B) {
			for b.Loop() {
				_, err := l.LoadExcerpt(state.ID)
				requireNoError(b, err)
			}
		})
	}
}

func TestTruncateWALDoesNotBlockWritersWhileItWaitsForAReader(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	l, other := openLedger(t, dir), openLedger(t, dir)
	attempt := beginAttempt(t, l)
	reader, err := other.db.Begin()
	requireNoError(t, err)
	requireNoError(t, reader.QueryRow(`SELECT count(*) FROM states`).Scan(new(int)))
	if isBusy, err := l.tryTruncateWAL(t.Context()); !isBusy {
		t.Fatalf("the WAL was truncated during a read transaction: %v", err)
	}
	truncateErr := make(chan error)
	go func() { truncateErr <- l.TruncateWAL(t.Context()) }()
	_, err = appendPrompt(t, other, attempt.ID, "Go on")
	requireNoError(t, errors.Join(err, reader.Rollback(), <-truncateErr))
}
