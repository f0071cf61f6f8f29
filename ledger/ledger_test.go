package ledger

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"hop/internal/redact"
	"hop/internal/usererr"
)

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openLedger(t testing.TB, dir string) *Ledger {
	t.Helper()
	requireNoError(t, Create(t.Context(), dir))
	l, err := Open(t.Context(), dir, t.TempDir())
	requireNoError(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

// beginAttempt returns an attempt that starts at a new accepted state.
func beginAttempt(t testing.TB, l *Ledger) (attempt Attempt) {
	t.Helper()
	requireNoError(t, l.Write(t.Context(), func(tx *Tx) error {
		base, err := tx.AppendState(State{Kind: Accepted, Commit: "commit", Roots: Roots{Tree: "tree", Knowledge: "known"}}, redact.Text{})
		if err != nil {
			return err
		}
		attempt, err = tx.OpenAttempt(Attempt{ID: NewAttemptID(), Task: NewTaskID(), Start: base.ID, Base: base.ID, Anchor: base.ID})
		return err
	}))
	return attempt
}

func appendPrompt(t testing.TB, l *Ledger, id AttemptID, text string) (state State, err error) {
	err = l.Write(t.Context(), func(tx *Tx) error {
		attempt, err := tx.LoadAttempt(id)
		if err == nil {
			state, err = tx.ExtendAttempt(attempt, State{Kind: Prompt, Delivery: &Delivery{Origin: FromUser}}, redact.String(text))
		}
		return err
	})
	return state, err
}

func TestLedgerIsPrivateAndFullySyncedWhenItsPathHasURLCharacters(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "a?b#c%41 d")
	requireNoError(t, os.Mkdir(dir, 0o700))
	l := openLedger(t, dir)
	beginAttempt(t, l)
	requireNoError(t, l.Write(t.Context(), func(tx *Tx) error {
		for pragma, expected := range map[string]string{"journal_mode": "wal", "synchronous": "2", "user_version": fmt.Sprint(currentFormat)} {
			if actual, err := tx.queryFirst[string]("PRAGMA " + pragma); actual != expected {
				t.Errorf("%s is %q (%v), expected %q", pragma, actual, err, expected)
			}
		}
		return nil
	}))
	for _, suffix := range []string{"", "-wal", "-shm"} {
		info, err := os.Stat(filepath.Join(dir, FileName+suffix))
		requireNoError(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", info.Name(), info.Mode())
		}
	}
}

func TestStateDigestCoversParentsAndRootsAreInherited(t *testing.T) {
	t.Parallel()
	l := openLedger(t, t.TempDir())
	attempt := beginAttempt(t, l)
	first, err := appendPrompt(t, l, attempt.ID, "continue")
	requireNoError(t, err)
	second, err := appendPrompt(t, l, attempt.ID, "continue")
	requireNoError(t, err)
	if first.ID == second.ID || first.TextDigest == second.TextDigest || first.Roots.Conversation == second.Roots.Conversation {
		t.Errorf("two prompts with the same text share an id or a digest: %+v, %+v", first, second)
	}
	stored, err := l.LoadState(second.ID)
	requireNoError(t, err)
	if stored.Parents[0] != first.AsParent(RunParent) || stored.Roots.Tree != "tree" || stored.Roots.Knowledge != "known" || stored.Commit != "commit" {
		t.Errorf("state is %+v", stored)
	}
	manifest, err := json.Marshal(stored, jsonOptions)
	requireNoError(t, err)
	if computeDigest(manifest) != stored.Digest {
		t.Error("the digest is not that of the manifest")
	}
}

func TestStatesAndEventsAreImmutable(t *testing.T) {
	t.Parallel()
	l := openLedger(t, t.TempDir())
	beginAttempt(t, l)
	for _, statement := range []string{"UPDATE states SET kind = 'x'", "DELETE FROM states", "UPDATE events SET kind = 'x'", "DELETE FROM events"} {
		if err := l.Write(t.Context(), func(tx *Tx) error { return tx.exec(statement) }); err == nil || !strings.Contains(err.Error(), "immutable") {
			t.Errorf("%s: %v", statement, err)
		}
	}
}

func TestWriteWithStaleHeadFailsAndRollsBack(t *testing.T) {
	t.Parallel()
	l := openLedger(t, t.TempDir())
	stale := beginAttempt(t, l)
	_, err := appendPrompt(t, l, stale.ID, "first")
	requireNoError(t, err)
	err = l.Write(t.Context(), func(tx *Tx) error {
		_, err := tx.ExtendAttempt(stale, State{Kind: Checkpoint}, redact.Text{})
		return err
	})
	if states, _ := l.ListStates(stale.ID); !errors.Is(err, ErrHeadMoved) || len(states) != 1 {
		t.Errorf("actual %v and %d states", err, len(states))
	}
}

func TestWritersOnSeparateConnectionsFormOneChain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	l := openLedger(t, dir)
	attempt := beginAttempt(t, l)
	var writers sync.WaitGroup
	for range 10 {
		other := openLedger(t, dir)
		writers.Go(func() {
			for range 10 {
				if _, err := appendPrompt(t, other, attempt.ID, "more"); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	states, err := l.ListStates(attempt.ID)
	requireNoError(t, err)
	previous := attempt.Start
	for _, state := range states {
		if state.Parent(RunParent) != previous {
			t.Fatalf("%s follows %s, expected %s", state.ID, state.Parent(RunParent), previous)
		}
		previous = state.ID
	}
	if len(states) != 100 {
		t.Errorf("%d states", len(states))
	}
}

func TestUnusableLedgerIsRejectedAndNotModified(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct {
		corrupt func(l *Ledger) error
		code    usererr.Code
	}{
		"newer": {func(l *Ledger) error {
			return errors.Join(l.exec(fmt.Sprintf("PRAGMA user_version = %d", currentFormat+1)), l.Close())
		}, usererr.Unsupported},
		"not a database": {func(l *Ledger) error {
			return errors.Join(l.Close(), os.WriteFile(l.path, bytes.Repeat([]byte("garbage "), 1000), 0o600))
		}, usererr.Damaged},
		"empty": {func(l *Ledger) error { return errors.Join(l.Close(), os.Truncate(l.path, 0)) }, usererr.Damaged},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			l := openLedger(t, dir)
			requireNoError(t, testCase.corrupt(l))
			before, err := os.ReadFile(l.path)
			requireNoError(t, err)
			requireNoError(t, Create(t.Context(), dir))
			if _, err := Open(t.Context(), dir, t.TempDir()); !usererr.Is(err, testCase.code) {
				t.Errorf("actual %v, expected %s", err, testCase.code)
			}
			if after, _ := os.ReadFile(l.path); !bytes.Equal(before, after) {
				t.Error("the file was changed")
			}
		})
	}
}

func TestUnambiguousAbbreviationsResolve(t *testing.T) {
	t.Parallel()
	l := openLedger(t, t.TempDir())
	attempt := beginAttempt(t, l)
	const first, second = "P_01AAAAAAAAAAAAAAAAAAAUU7K2", "C_01BBBBBBBBBBBBBBBBBBBBU7K2"
	requireNoError(t, l.Write(t.Context(), func(tx *Tx) error {
		_, err := tx.AppendState(State{ID: first, Kind: Prompt}, redact.Text{})
		_, secondErr := tx.AppendState(State{ID: second, Kind: Checkpoint}, redact.Text{})
		return errors.Join(err, secondErr)
	}))
	for input, expected := range map[string]Ref{
		first: {State: first}, "P_7K2": {State: first}, "c_7k2": {State: second}, "uu7k2": {State: first}, "C_01BB": {State: second},
		attempt.ID.Short(): {Attempt: attempt.ID}, attempt.Task.Short(): {Task: attempt.Task}, string(attempt.Task): {Task: attempt.Task},
	} {
		if actual, err := l.Resolve(input); actual != expected {
			t.Errorf("%s is %+v (%v), expected %+v", input, actual, err, expected)
		}
	}
	if _, err := l.Resolve("U7K2"); !usererr.Is(err, usererr.Ambiguous) || !strings.Contains(err.Error(), first) || !strings.Contains(err.Error(), second) {
		t.Errorf("actual %v, expected both candidates", err)
	}
	for _, input := range []string{"", "K2", "R_7K2", "%%%", "P_'--"} {
		if _, err := l.Resolve(input); !usererr.Is(err, usererr.NotFound) {
			t.Errorf("%q: %v", input, err)
		}
	}
}
