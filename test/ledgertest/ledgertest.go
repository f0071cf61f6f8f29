// Package ledgertest provides a ledger with no repository behind it, for tests that
// start no process. Its tree ids are arbitrary strings.
package ledgertest

import (
	"testing"

	"hop/internal/git"
	"hop/internal/redact"
	"hop/ledger"
)

// Fixture is a ledger whose branch main has one accepted state, with the tree "base".
type Fixture struct {
	*ledger.Ledger
	Base ledger.State
	t    testing.TB
}

// New creates a Fixture in a temporary directory.
func New(t testing.TB) *Fixture {
	t.Helper()
	directory := t.TempDir()
	if err := ledger.Create(t.Context(), directory); err != nil {
		t.Fatal(err)
	}
	l, err := ledger.Open(t.Context(), directory, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	f := &Fixture{Ledger: l, t: t}
	f.MustWrite(func(tx *ledger.Tx) (err error) {
		if f.Base, err = tx.AppendState(ledger.State{Kind: ledger.Accepted, Branch: "main", Commit: "commit", Roots: ledger.Roots{Tree: "base"}}, redact.Text{}); err != nil {
			return err
		}
		return tx.MoveHead(ledger.AcceptedHead("main"), "", f.Base.ID)
	})
	return f
}

// MustWrite runs change in a transaction, which must succeed.
func (f *Fixture) MustWrite(change func(*ledger.Tx) error) {
	f.t.Helper()
	if err := f.Write(f.t.Context(), change); err != nil {
		f.t.Fatal(err)
	}
}

// MustLoadAttempt returns the attempt with this id.
func (f *Fixture) MustLoadAttempt(id ledger.AttemptID) ledger.Attempt {
	f.t.Helper()
	attempt, err := f.LoadAttempt(id)
	if err != nil {
		f.t.Fatal(err)
	}
	return attempt
}

// StartAttempt opens an attempt at task, in a session of its own, and gives it a prompt.
func (f *Fixture) StartAttempt(task ledger.TaskID) ledger.AttemptID {
	f.t.Helper()
	attempt := ledger.Attempt{
		ID: ledger.NewAttemptID(), Task: task, Session: ledger.NewSessionID(), Branch: "main", Start: f.Base.ID, Base: f.Base.ID, Anchor: f.Base.ID,
	}
	f.MustWrite(func(tx *ledger.Tx) error {
		if _, err := tx.OpenAttempt(attempt); err != nil {
			return err
		}
		return tx.OpenSession(ledger.Session{ID: attempt.Session})
	})
	f.AppendPrompt(attempt.ID)
	return attempt.ID
}

// AppendPrompt gives an attempt a prompt, and makes its activity running.
func (f *Fixture) AppendPrompt(id ledger.AttemptID) {
	f.t.Helper()
	prompt := f.Append(id, ledger.Prompt, "")
	f.MustWrite(func(tx *ledger.Tx) error {
		if err := tx.SetPrompt(id, prompt.ID); err != nil {
			return err
		}
		return tx.SetActivity(id, ledger.StatusField[ledger.Activity]{Value: ledger.ActivityRunning}, false)
	})
}

// Append appends a state to an attempt, with tree or, if that is "", the head's tree.
func (f *Fixture) Append(id ledger.AttemptID, kind ledger.Kind, tree git.Hash) (state ledger.State) {
	f.t.Helper()
	attempt := f.MustLoadAttempt(id)
	state = ledger.State{Kind: kind, Roots: ledger.Roots{Tree: tree}, Parents: []ledger.Parent{
		{Role: ledger.MergeBase, State: attempt.Base}, {Role: ledger.CausedBy, State: attempt.Prompt},
	}}
	f.MustWrite(func(tx *ledger.Tx) (err error) {
		state, err = tx.ExtendAttempt(attempt, state, redact.Text{})
		return err
	})
	return state
}

// Accept records the acceptance of proposal, which becomes its attempt's base.
func (f *Fixture) Accept(proposal ledger.State) (accepted ledger.State) {
	f.t.Helper()
	f.MustWrite(func(tx *ledger.Tx) (err error) {
		accepted, err = tx.AppendState(ledger.State{
			Kind: ledger.Accepted, Task: proposal.Task, Attempt: proposal.Attempt, Roots: ledger.Roots{Tree: proposal.Roots.Tree},
			Parents: []ledger.Parent{f.Base.AsParent(ledger.CanonicalParent), proposal.AsParent(ledger.ProposalParent)},
		}, redact.Text{})
		if err == nil {
			err = tx.SetBase(proposal.Attempt, proposal.ID, f.Base.ID)
		}
		if err != nil {
			return err
		}
		return tx.SetLandingStatus(proposal.Attempt, ledger.StatusField[ledger.LandingStatus]{Value: ledger.LandingLanded})
	})
	return accepted
}
