package project

import "golang.org/x/sys/unix"

// networkFileSystems are the file systems on which processes may not share the memory
// and locks that SQLite's WAL mode needs.
var networkFileSystems = map[uint32]string{
	unix.NFS_SUPER_MAGIC: "NFS", unix.SMB_SUPER_MAGIC: "SMB", unix.SMB2_SUPER_MAGIC: "SMB", unix.CIFS_SUPER_MAGIC: "SMB",
	unix.V9FS_MAGIC: "9P", unix.AFS_SUPER_MAGIC: "AFS", unix.CEPH_SUPER_MAGIC: "Ceph", 0x786f4256: "VirtualBox",
}

// detectNetworkFileSystem returns the type of the network file system that contains dir, or "".
var detectNetworkFileSystem = func(dir string) string {
	var mount unix.Statfs_t
	if unix.Statfs(dir, &mount) != nil {
		return ""
	}
	return networkFileSystems[uint32(mount.Type)]
}
