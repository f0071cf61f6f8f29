// Package poll waits, cancellably, for a change that no notification reports.
package poll

import (
	"context"
	"time"
)

// Interval is the default delay between two reads of another process's state.
const Interval = 25 * time.Millisecond

// Sleep waits for duration. It returns the cause of ctx if that ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}

// Until calls isDone at once and then after each interval, until it returns
// true or an error, or ctx ends.
func Until(ctx context.Context, interval time.Duration, isDone func() (bool, error)) error {
	for {
		if done, err := isDone(); done || err != nil {
			return err
		}
		if err := Sleep(ctx, interval); err != nil {
			return err
		}
	}
}
