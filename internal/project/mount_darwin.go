package project

import "golang.org/x/sys/unix"

// detectNetworkFileSystem returns the type of the network file system that contains dir, or "".
var detectNetworkFileSystem = func(dir string) string {
	var mount unix.Statfs_t
	if unix.Statfs(dir, &mount) != nil || mount.Flags&unix.MNT_LOCAL != 0 {
		return ""
	}
	return unix.ByteSliceToString(mount.Fstypename[:])
}
