package check

import (
	"testing"
	"time"

	"hop/internal/project"
	"hop/internal/queue"
)

func TestASuspendedCheckDoesNotBlockOthersForEver(t *testing.T) {
	t.Parallel()
	for _, isSuspendedExclusive := range []bool{false, true} {
		p := &project.Project{Dir: t.TempDir()}
		suspended, err := acquireCheckLock(t.Context(), p, isSuspendedExclusive, queue.StallTimeout)
		if err != nil {
			t.Fatal(err)
		}
		suspended.stopHeartbeat() // it keeps its lock
		next, err := acquireCheckLock(t.Context(), p, !isSuspendedExclusive, 20*time.Millisecond)
		if err != nil {
			t.Fatal(err)
		}
		if !suspended.hasRunConcurrently() {
			t.Error("after resuming, the check would report that it ran alone")
		}
		next.release()
		suspended.release()
	}
}
