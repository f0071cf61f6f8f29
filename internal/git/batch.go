package git

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"syscall"
)

// batchProcess is a long-lived Git process that serves many requests. It starts on first use, and
// restarts after Stop or a failure. It is safe for concurrent use.
type batchProcess struct {
	repo       *Repo
	invocation invocation

	mu     sync.Mutex
	cmd    *exec.Cmd // nil while stopped
	cancel context.CancelFunc
	in     io.WriteCloser
	out    *bufio.Reader
	stderr bytes.Buffer
}

// Start starts the process before its first request, which reports any failure to start.
func (b *batchProcess) Start() {
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = b.start()
}

// Stop terminates the process and waits for it to exit.
func (b *batchProcess) Stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = b.stop()
}

func (b *batchProcess) start() error {
	if b.cmd != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	cmd := b.repo.newCommand(ctx, b.invocation)
	cmd.Env = append(cmd.Env, "GIT_FLUSH=1")
	// A separate process group keeps Ctrl-C from reaching Git. If Hop dies, Git exits at EOF.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	b.stderr.Reset()
	cmd.Stderr = &b.stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		cancel()
		return fmt.Errorf("git %s: %w", b.invocation.args[0], err)
	}
	b.cmd, b.cancel, b.in, b.out = cmd, cancel, in, bufio.NewReaderSize(out, 32<<10)
	return nil
}

// stop returns an *Error if the process failed and wrote to standard error.
func (b *batchProcess) stop() error {
	if b.cmd == nil {
		return nil
	}
	b.in.Close()
	b.cancel()
	err := b.cmd.Wait()
	b.cmd = nil
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && b.stderr.Len() > 0 {
		return &Error{Command: b.invocation.args[0], ExitCode: exit.ExitCode(), Stderr: strings.TrimSpace(b.stderr.String())}
	}
	return nil
}

// exchange calls roundTrip with the process's standard input and output. A process may have died
// while idle, so if a reused one fails, roundTrip is retried with a new one.
func (b *batchProcess) exchange(ctx context.Context, roundTrip func(in io.Writer, out *bufio.Reader) error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ctx.Err() == nil {
		isNewProcess := b.cmd == nil
		if err := b.start(); err != nil {
			return err
		}
		stopCancel := context.AfterFunc(ctx, b.cancel)
		err := roundTrip(b.in, b.out)
		if stopCancel() && err == nil {
			return nil
		}
		if gitErr := b.stop(); gitErr != nil && isNewProcess {
			return gitErr
		}
		if isNewProcess && ctx.Err() == nil {
			return fmt.Errorf("git %s: %w", b.invocation.args[0], err)
		}
	}
	return fmt.Errorf("git %s: %w", b.invocation.args[0], context.Cause(ctx))
}

// queryPaths sends paths to a command that responds to each with fieldCount NUL-terminated fields,
// and calls visit with the index and response of each path.
func (b *batchProcess) queryPaths(ctx context.Context, paths []string, fieldCount int, visit func(i int, response []string)) error {
	if len(paths) == 0 {
		return nil
	}
	// Git caches the patterns of the last directory that it queried, which may have been replaced
	// since. Querying a name in the root directory first clears that cache.
	request := []byte("top\x00")
	for _, path := range paths {
		// The "./" prefix keeps a leading colon from being parsed as pathspec magic.
		request = append(append(append(request, "./"...), path...), 0)
	}
	return b.exchange(ctx, func(in io.Writer, out *bufio.Reader) error {
		// Git responds while it reads, so a request that might fill the pipe is written
		// concurrently. A failed write causes a failed read, after which stop closes the pipe and
		// so unblocks the writer.
		if send := func() { _, _ = in.Write(request) }; len(request) <= 4096 {
			send()
		} else {
			go send()
		}
		response := make([]string, fieldCount)
		for i := -1; i < len(paths); i++ {
			for j := range response {
				field, err := out.ReadString(0)
				if err != nil {
					return err
				}
				response[j] = field[:len(field)-1]
			}
			if i >= 0 {
				visit(i, response)
			}
		}
		return nil
	})
}
