package wrap

import "golang.org/x/sys/unix"

const (
	ioctlGetTermios  = unix.TIOCGETA
	ioctlSetTermios  = unix.TIOCSETA
	ioctlUnreadBytes = 0x4004667f // FIONREAD

	// maxCanonicalLineBytes is the kernel's line length limit in canonical mode.
	maxCanonicalLineBytes = 1023
)

// waitUntilReadable blocks until descriptor a or b is readable, and reports which. It uses select,
// because poll does not support devices on macOS.
func waitUntilReadable(a, b int) (first, second bool, err error) {
	var set unix.FdSet
	if max(a, b) >= 32*len(set.Bits) {
		return false, false, unix.EMFILE
	}
	set.Set(a)
	set.Set(b)
	_, err = unix.Select(max(a, b)+1, &set, nil, nil, nil)
	return set.IsSet(a), set.IsSet(b), err
}
