package main

import (
	"errors"
	"testing"

	"hop/capture"
	"hop/ledger"
	"hop/test/hoptest"
)

func TestRecorderDoesNotSnapshotAWorkspaceThatWasReassigned(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, nil)
	first := f.BeginAttempt("One", map[string]string{"mine": ""})
	p := f.OpenProject()
	attempt, err := p.Ledger.LoadAttempt(ledger.AttemptID(first.Attempt))
	if err != nil {
		t.Fatal(err)
	}
	r, err := capture.OpenAttempt(p, attempt)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	f.RunHop("cancel", first.Attempt)
	f.RunHop("gc")
	if second := f.BeginAttempt("Two", map[string]string{"theirs": ""}); second.Workspace != first.Workspace {
		t.Fatalf("the workspace was not reused: %s", second.Workspace)
	}
	if checkpoint, err := r.RecordFullCheckpoint(t.Context()); !errors.Is(err, capture.ErrReclaimed) {
		t.Errorf("the checkpoint recorded %v with error %v, expected ErrReclaimed", checkpoint.Changes, err)
	}
}
