package wrap

import "golang.org/x/sys/unix"

const (
	ioctlGetTermios  = unix.TCGETS
	ioctlSetTermios  = unix.TCSETS
	ioctlUnreadBytes = unix.TIOCINQ

	// maxCanonicalLineBytes is the kernel's line length limit in canonical mode.
	maxCanonicalLineBytes = 4095
)

// waitUntilReadable blocks until descriptor a or b is readable, and reports which.
func waitUntilReadable(a, b int) (first, second bool, err error) {
	fds := []unix.PollFd{{Fd: int32(a), Events: unix.POLLIN}, {Fd: int32(b), Events: unix.POLLIN}}
	_, err = unix.Poll(fds, -1)
	return fds[0].Revents != 0, fds[1].Revents != 0, err
}
