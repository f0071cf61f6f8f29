package queue

import (
	"fmt"
	"os"
	"testing"
	"time"

	"hop/internal/project"
	"hop/ledger"
)

func TestTheQueueKeepsArrivalOrderAndSkipsDeadAndStalledEntries(t *testing.T) {
	t.Parallel()
	p := &project.Project{Dir: t.TempDir()}
	var entries []*Entry
	for i := 12; i > 0; i-- { // within one tick of any clock, and against the order of their ids
		entry, err := Enqueue(p, "feature/x", ledger.StateID(fmt.Sprint(i)))
		if err != nil {
			t.Fatal(err)
		}
		defer entry.Remove()
		entries = append(entries, entry)
	}
	entries[0].Remove()
	entries[1].lock.Unlock() // as when its process dies
	entries[2].stopHeartbeat()
	if err := os.Chtimes(entries[2].path, time.Time{}, time.Now().Add(-StallTimeout)); err != nil {
		t.Fatal(err)
	}
	if ahead, err := entries[5].ListAhead(); fmt.Sprint(ahead) != "[9 8]" {
		t.Errorf("ahead of the sixth are %v; %v", ahead, err)
	}
	if all, err := List(p, "feature/x"); fmt.Sprint(all) != "[10 9 8 7 6 5 4 3 2 1]" {
		t.Errorf("the queue is %v; %v", all, err)
	}
}
