//go:build !linux

package snapshot

import "golang.org/x/sys/unix"

// readBirthTime returns when the file at path was created, in Unix nanoseconds, or 0 if unknown.
func readBirthTime(path string) int64 {
	var st unix.Stat_t
	if unix.Lstat(path, &st) != nil {
		return 0
	}
	return st.Btim.Nano()
}
