//go:build !linux

package sandbox

// traceReads calls action and returns nil, because this system does not report reads.
func traceReads(_ string, _ map[string]bool, action func()) *readTrace {
	action()
	return nil
}
