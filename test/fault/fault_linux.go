package fault

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

type syscallInfo struct {
	name            string
	takesDescriptor bool // its first argument is a file descriptor
	allocatesSpace  bool
}

var syscalls = map[int32]syscallInfo{
	unix.SYS_WRITE:     {"write", true, true},
	unix.SYS_PWRITE64:  {"write", true, true},
	unix.SYS_FSYNC:     {"sync", true, false},
	unix.SYS_FDATASYNC: {"sync", true, false},
	unix.SYS_FTRUNCATE: {"truncate", true, false},
	unix.SYS_OPENAT:    {"create", false, true},
	unix.SYS_MKDIRAT:   {"mkdir", false, true},
	unix.SYS_LINKAT:    {"link", false, true},
	unix.SYS_SYMLINKAT: {"symlink", false, true},
	unix.SYS_RENAMEAT:  {"rename", false, false},
	unix.SYS_RENAMEAT2: {"rename", false, false},
	unix.SYS_UNLINKAT:  {"unlink", false, false},
}

// launcherName is the argv[0] with which a test binary installs the seccomp filter and
// executes the command. It sends the filter's listener to the test on descriptor 3.
const launcherName = "fault-launcher"

// Main must be the first call in TestMain. In a launcher process it does not return.
func Main() {
	if os.Args[0] != launcherName {
		return
	}
	runtime.LockOSThread() // a seccomp filter applies to one thread
	listener, err := installFilter()
	if err == nil {
		err = errors.Join(unix.Sendmsg(3, []byte{0}, unix.UnixRights(listener), nil, 0), unix.Close(3))
	}
	if err == nil {
		err = syscall.Exec(os.Args[1], os.Args[1:], os.Environ())
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(127)
}

func installFilter() (listener int, err error) {
	const (
		load, equal, anyBit = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JSET
		number, thirdArg    = 0, 32 // offsets in struct seccomp_data, little-endian
	)
	allow, notify := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF}
	filter := []unix.SockFilter{
		{Code: load, K: number}, {Code: equal, K: unix.SYS_OPENAT, Jf: 4},
		{Code: load, K: thirdArg}, {Code: anyBit, K: unix.O_EXCL | unix.O_TRUNC, Jf: 1}, notify, allow,
	}
	for number := range syscalls {
		filter = append(filter, unix.SockFilter{Code: equal, K: uint32(number), Jf: 1}, notify)
	}
	filter = append(filter, allow)
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

// Start starts cmd and calls chooseAction for each Operation, one at a time. exited is
// closed when cmd and all its descendants have exited. If the kernel lacks seccomp user
// notification, the error wraps errors.ErrUnsupported.
func Start(cmd *exec.Cmd, chooseAction func(Operation) Action) (exited <-chan struct{}, err error) {
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(sockets[0])
	childSocket := os.NewFile(uintptr(sockets[1]), launcherName)
	cmd.Path, cmd.Args, cmd.ExtraFiles = "/proc/self/exe", append([]string{launcherName}, cmd.Args...), []*os.File{childSocket}
	if err := errors.Join(cmd.Start(), childSocket.Close()); err != nil {
		return nil, err
	}
	controlMessage := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := unix.Recvmsg(sockets[0], make([]byte, 1), controlMessage, unix.MSG_CMSG_CLOEXEC)
	messages, _ := unix.ParseSocketControlMessage(controlMessage[:size])
	if len(messages) == 0 {
		return nil, errors.Join(errors.ErrUnsupported, err, cmd.Wait())
	}
	listener, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer unix.Close(listener[0])
		serveNotifications(listener[0], chooseAction)
	}()
	return done, nil
}

// notification and notificationResponse are struct seccomp_notif and struct seccomp_notif_resp.
type (
	notification struct {
		id        uint64
		thread, _ uint32
		number, _ int32
		_         uint64
		args      [6]uint64
	}
	notificationResponse struct {
		id    uint64
		_     int64
		errno int32
		flags uint32
	}
)

func serveNotifications(listener int, chooseAction func(Operation) Action) {
	ioctl := func(request uintptr, argument unsafe.Pointer) bool {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), request, uintptr(argument))
		return errno == 0
	}
	for {
		events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(events, -1); err != nil {
			continue // interrupted by a signal
		}
		if events[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var n notification
		if events[0].Revents&unix.POLLIN == 0 || !ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) {
			continue // the notifying process has exited
		}
		action := Proceed
		if operation, ok := n.describeOperation(); ok {
			action = chooseAction(operation)
		}
		r := notificationResponse{id: n.id, errno: -int32(action)}
		switch action {
		case Proceed:
			r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		case Kill:
			if ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&n.id)) { // the thread id has not been reused
				_ = unix.Kill(int(n.thread), unix.SIGKILL)
			}
			continue
		}
		ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
	}
}

// describeOperation describes the system call. ok is false if its descriptor is a pipe, a
// socket or a terminal.
func (n notification) describeOperation() (operation Operation, ok bool) {
	c := syscalls[n.number]
	operation = Operation{Syscall: c.name, AllocatesSpace: c.allocatesSpace}
	if !c.takesDescriptor {
		return operation, true
	}
	descriptor := fmt.Sprintf("/proc/%d/fd/%d", n.thread, n.args[0])
	operation.Path, _ = os.Readlink(descriptor)
	info, err := os.Stat(descriptor)
	return operation, err == nil && filepath.IsAbs(operation.Path) && (info.Mode().IsRegular() || info.IsDir())
}
