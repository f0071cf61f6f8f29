package sandbox

import "golang.org/x/sys/unix"

// cloneFile tries to create target as a copy-on-write clone of source, which APFS supports.
func cloneFile(source, target string) bool { return unix.Clonefile(source, target, 0) == nil }
