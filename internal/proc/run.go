package proc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"
)

// NotFoundStatus is the exit status of sh when a command does not exist.
const NotFoundStatus = 127

const (
	// runGracePeriod is the delay between SIGTERM and SIGKILL when Run terminates a tree.
	runGracePeriod = 2 * time.Second
	// pipeCapacity is the largest pipe buffer that an unprivileged process can request.
	pipeCapacity = 1 << 20
)

// Result is what Run observed.
type Result struct {
	Exit              Exit
	Ports             []int     // listening TCP ports, ascending; polling can miss short-lived ones
	ExcludedProcesses []Process // as returned by Terminate
}

// Run runs a program to completion with no terminal and no input, and copies its standard output
// and standard error to output. It ignores the files in spec.
//
// The tree is terminated when the program exits, when ctx is done and when the caller is killed. A
// nonzero exit status is not an error. If ctx is done first, the error is its cause and the result
// is still valid.
func Run(ctx context.Context, spec Spec, output io.Writer) (Result, error) {
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	r, w, err := os.Pipe()
	if err != nil {
		return Result{}, fmt.Errorf("open a pipe for output: %w", err)
	}
	defer r.Close()
	spec.Stdin, spec.Stdout, spec.Stderr, spec.Terminal, spec.exitWithCaller = nil, w, w, false, true
	tree, err := Start(spec)
	_ = w.Close()
	if err != nil {
		return Result{}, err
	}
	copied := make(chan error, 1)
	go func() { copied <- copyOutput(output, r) }()

	var result Result
	result.Ports, err = tree.watchPorts(ctx)
	excluded, terminateErr := tree.Terminate(context.WithoutCancel(ctx), runGracePeriod)
	result.ExcludedProcesses = excluded
	select {
	case <-tree.Done():
		result.Exit = tree.WaitForExit()
	default: // terminateErr has the cause
		result.Exit = Exit{Code: -1}
	}
	_ = r.SetReadDeadline(time.Now())
	return result, errors.Join(err, terminateErr, <-copied)
}

// watchPorts polls for listening ports until the program exits or ctx is done. The interval starts
// short, because most servers start early, and then grows.
func (t *Tree) watchPorts(ctx context.Context) (ports []int, err error) {
	for interval := 10 * time.Millisecond; ; interval = min(interval*3/2, 250*time.Millisecond) {
		exited := false
		select {
		case <-ctx.Done():
			return ports, context.Cause(ctx)
		case <-t.done:
			exited = true
		case <-time.After(interval):
		}
		members, _, _ := t.listMembers() // Terminate reports an unreadable process table
		for _, processPorts := range listPortsByPID(slices.Collect(maps.Keys(members))) {
			ports = mergePorts(ports, processPorts...)
		}
		if exited {
			return ports, nil
		}
	}
}

func mergePorts(ports []int, more ...int) []int {
	ports = append(ports, more...)
	slices.Sort(ports)
	return slices.Compact(ports)
}

// copyOutput copies pipe to output until EOF or the read deadline, and then copies the bytes that
// are still buffered: an excluded daemon may keep the pipe open indefinitely.
func copyOutput(output io.Writer, pipe *os.File) error {
	_, err := io.Copy(output, pipe)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_, err = io.Copy(output, io.LimitReader(nonBlockingReader{pipe}, pipeCapacity))
	} else if err != nil {
		_, _ = io.Copy(io.Discard, pipe) // otherwise the program would block
	}
	if err != nil {
		return fmt.Errorf("copy output: %w", err)
	}
	return nil
}

// nonBlockingReader reads a non-blocking file, and returns io.EOF when no data is available.
type nonBlockingReader struct{ file *os.File }

func (r nonBlockingReader) Read(p []byte) (n int, err error) {
	conn, err := r.file.SyscallConn()
	if err == nil {
		err = conn.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	}
	if err == nil && n <= 0 {
		return 0, io.EOF
	}
	return n, err
}
