package proc

import (
	"os"
	"path/filepath"
	"strconv"

	"github.com/landlock-lsm/go-landlock/landlock"
	llsyscall "github.com/landlock-lsm/go-landlock/landlock/syscall"
)

// alwaysWritablePaths are the devices that programs commonly open for writing, and that hold no
// user files.
var alwaysWritablePaths = []string{
	"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom",
	"/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm", "/dev/mqueue",
}

// CanConfine reports whether Spec.WritablePaths is enforced. That requires Landlock ABI 2 (Linux
// 5.19), because ABI 1 forbids every rename across directories. Truncation is restricted from Linux
// 6.2; changes of mode, owner and timestamps never are.
func CanConfine() bool {
	version, err := llsyscall.LandlockGetABIVersion()
	return err == nil && version >= 2
}

// restrictWrites applies Landlock to the reaper, whose children inherit it.
func restrictWrites(dir string, writablePaths []string) error {
	if !CanConfine() {
		return nil
	}
	rules := []landlock.Rule{landlock.RODirs("/")}
	for _, path := range append(writablePaths, alwaysWritablePaths...) {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		switch info, err := os.Stat(path); {
		case err != nil:
		case info.IsDir():
			rules = append(rules, landlock.RWDirs(path).WithRefer())
		default:
			rules = append(rules, landlock.RWFiles(path))
		}
	}
	// Opening /dev/stdout reopens the underlying file, so that file needs a rule.
	for _, fd := range []int{programStdout, programStderr} {
		path := "/proc/self/fd/" + strconv.Itoa(fd)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			rules = append(rules, landlock.RWFiles(path))
		}
	}
	// Later ABI versions also restrict ioctls and sockets, which must stay usable.
	return landlock.V3.BestEffort().RestrictPaths(rules...)
}
