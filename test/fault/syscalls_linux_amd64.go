package fault

import "golang.org/x/sys/unix"

// On amd64, the C library uses legacy system calls that newer architectures lack.
func init() {
	syscalls[unix.SYS_RENAME] = syscallInfo{name: "rename"}
	syscalls[unix.SYS_UNLINK] = syscallInfo{name: "unlink"}
	syscalls[unix.SYS_RMDIR] = syscallInfo{name: "rmdir"}
	syscalls[unix.SYS_MKDIR] = syscallInfo{name: "mkdir", allocatesSpace: true}
	syscalls[unix.SYS_LINK] = syscallInfo{name: "link", allocatesSpace: true}
	syscalls[unix.SYS_SYMLINK] = syscallInfo{name: "symlink", allocatesSpace: true}
}
