//go:build !linux

package snapshot

import "errors"

// readWatchLimit disables the watcher, so Git's file system monitor is used instead. Without cgo,
// macOS has only kqueue, which needs a descriptor for every file.
func readWatchLimit(string) int { return 0 }

type eventQueue struct{}

func (*eventQueue) reopen() error             { return errors.ErrUnsupported }
func (*eventQueue) close()                    {}
func (*eventQueue) add(string) (int32, error) { return 0, errors.ErrUnsupported }
func (*eventQueue) remove(int32)              {}
func (*eventQueue) read(func(event)) error    { return errors.ErrUnsupported }
