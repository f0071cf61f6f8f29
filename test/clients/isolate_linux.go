package clients

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// phaseVariable records which steps of IsolateNetwork a test binary has completed.
const phaseVariable = "HOP_TEST_NAMESPACE"

// IsolateNetwork re-executes the test binary in a network namespace that has only loopback.
// Call it first in TestMain. It does nothing unless HOP_TEST_AGENTS is set, and needs
// unprivileged user namespaces.
func IsolateNetwork() {
	phase := os.Getenv(phaseVariable)
	if os.Getenv(agentsDirVariable) == "" || phase == "ready" {
		return
	}
	runtime.LockOSThread() // capabilities and the parent-death signal are per thread
	step := enterNamespaces
	if phase == "entered" {
		step = enableLoopback
	}
	self, err := os.Executable()
	if err == nil {
		err = step(self)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(max(exit.ExitCode(), 1))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "isolate the tests from the network:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// enterNamespaces runs the tests in new namespaces, as the same user.
func enterNamespaces(self string) error {
	cmd := exec.Command(self, os.Args[1:]...) //nolint:noctx // this process only waits for cmd
	cmd.Env = append(os.Environ(), phaseVariable+"=entered")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_NET_ADMIN},
		Pdeathsig:   syscall.SIGKILL,
	}
	return cmd.Run()
}

// enableLoopback brings the loopback interface up, then re-executes self without
// CAP_NET_ADMIN, because Codex's sandbox does not run with capabilities.
func enableLoopback(self string) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	if err := errors.Join(
		unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request),
		unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0),
		os.Setenv(phaseVariable, "ready"),
	); err != nil {
		return err
	}
	return syscall.Exec(self, os.Args, os.Environ())
}
