package project

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestALongWaitForALockNamesItsHolderOnceAndCanBeCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var messages []string
		p := &Project{Dir: t.TempDir(), OnLockWait: func(message string) { messages = append(messages, message) }}
		unlock, err := p.Lock(t.Context(), "root")
		if err != nil {
			t.Fatal(err)
		}
		defer unlock()
		for timeout, expectedCount := range map[time.Duration]int{lockNoticeDelay / 2: 0, 3 * lockNoticeDelay: 1} {
			messages = nil
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			_, err := p.Lock(ctx, "root")
			if cancel(); !errors.Is(err, context.DeadlineExceeded) || strings.Count(fmt.Sprint(messages), fmt.Sprintf("process %d,", os.Getpid())) != expectedCount {
				t.Errorf("after %s: %v, with the messages %q", timeout, err, messages)
			}
		}
	})
}

func TestATransientLockExcludesItsWaitersAndLeavesNoFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &Project{Dir: t.TempDir()}
		var holderCount atomic.Int32
		var workers sync.WaitGroup
		for i := range 8 {
			workers.Go(func() {
				time.Sleep(time.Duration(i) * 3 * time.Millisecond)
				unlock, err := p.LockTransient(t.Context(), "conversation")
				if err != nil {
					t.Error(err)
					return
				}
				defer unlock()
				if holderCount.Add(1) != 1 {
					t.Error("two holders at once")
				}
				time.Sleep(5 * time.Millisecond)
				holderCount.Add(-1)
			})
		}
		workers.Wait()
		if files, err := os.ReadDir(filepath.Join(p.Dir, "locks")); len(files) > 0 || err != nil {
			t.Errorf("%v remain; %v", files, err)
		}
	})
}
