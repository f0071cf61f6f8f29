// Package git is the only package that runs the Git command line.
//
// Every invocation passes its repository explicitly, so neither inherited GIT_* variables nor a
// missing .git file can redirect it. Hooks are disabled unless a function says otherwise, pathspecs
// are literal, and output that contains paths is NUL-separated.
package git

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Hash is the full hexadecimal name of an object, of any hash algorithm.
type Hash string

// Short returns the first 8 digits of h, for display.
func (h Hash) Short() string { return string(h[:min(len(h), 8)]) }

// Error is a Git command that exited with a nonzero status.
type Error struct {
	Command  string
	ExitCode int
	Stderr   string
}

func (e *Error) Error() string {
	if e.Stderr == "" {
		return fmt.Sprintf("git %s: exit status %d", e.Command, e.ExitCode)
	}
	return fmt.Sprintf("git %s: %s", e.Command, e.Stderr)
}

// hasExitCode reports whether err is an *Error with exitCode.
func hasExitCode(err error, exitCode int) bool {
	gitErr, ok := errors.AsType[*Error](err)
	return ok && gitErr.ExitCode == exitCode
}

// ignoreExitCode returns nil if err is an *Error with exitCode, and otherwise err.
func ignoreExitCode(err error, exitCode int) error {
	if hasExitCode(err, exitCode) {
		return nil
	}
	return err
}

// invocation is the arguments and environment of one Git process.
type invocation struct {
	args        []string
	config      []string // key=value pairs, passed with -c
	env         []string
	indexPath   string // replaces the working tree's index
	stdin       io.Reader
	enableHooks bool // run the repository's hooks
}

// disableHooksArgs disables the hooks directory, and the hooks that newer versions of Git read from
// their configuration for the events that Hop's commands trigger.
var disableHooksArgs = []string{
	"-c", "core.hooksPath=/dev/null", "-c", "hook.reference-transaction.enabled=false",
	"-c", "hook.post-index-change.enabled=false", "-c", "hook.post-checkout.enabled=false",
}

// newCommand returns the command for c, without starting it.
func (r *Repo) newCommand(ctx context.Context, c invocation) *exec.Cmd {
	args, worktree := []string{"--no-pager"}, r.OrFallback()
	if r.GitDir != "" {
		args = append(args, "--git-dir="+worktree.GitDir, "--work-tree="+worktree.Dir)
	}
	if !c.enableHooks {
		args = append(args, disableHooksArgs...)
	}
	// Git does not sync loose objects or refs by default, and the ledger must never reference an
	// object that a crash lost.
	for _, setting := range append([]string{"core.fsync=objects,reference", "gc.auto=0", "maintenance.auto=false"}, c.config...) {
		args = append(args, "-c", setting)
	}
	cmd := exec.CommandContext(ctx, r.program, append(args, c.args...)...)
	cmd.Dir = worktree.Dir
	cmd.Stdin = c.stdin
	cmd.Env = slices.Concat(r.env, []string{"GIT_TERMINAL_PROMPT=0"})
	if !c.enableHooks {
		cmd.Env = append(cmd.Env, "GIT_LITERAL_PATHSPECS=1")
	}
	if c.indexPath != "" {
		cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+c.indexPath)
	}
	cmd.Env = append(cmd.Env, c.env...)
	// Git removes its lock files on SIGTERM, and cannot on the default SIGKILL.
	cmd.Cancel = func() error {
		cmd.WaitDelay = 2 * time.Second
		return cmd.Process.Signal(syscall.SIGTERM)
	}
	// WaitDelay also limits the time to read the output of a successful Git process, which a
	// starved or suspended Hop process may read late.
	cmd.WaitDelay = time.Minute
	return cmd
}

// execute runs c and writes its standard output to stdout, which may be nil. If Git
// exits with a nonzero status, the error is an *Error.
func (r *Repo) execute(ctx context.Context, c invocation, stdout io.Writer) (stderr string, err error) {
	var buffer bytes.Buffer
	cmd := r.newCommand(ctx, c)
	cmd.Stdout, cmd.Stderr = stdout, &buffer
	if err = cmd.Run(); err == nil {
		return buffer.String(), nil
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && ctx.Err() == nil {
		return "", &Error{Command: c.args[0], ExitCode: exit.ExitCode(), Stderr: strings.TrimSpace(buffer.String())}
	}
	return "", fmt.Errorf("git %s: %w", c.args[0], cmp.Or(context.Cause(ctx), err))
}

// run runs c and discards its output.
func (r *Repo) run(ctx context.Context, c invocation) error {
	_, err := r.execute(ctx, c, nil)
	return err
}

// runArgs runs Git with args and discards its output.
func (r *Repo) runArgs(ctx context.Context, args ...string) error {
	return r.run(ctx, invocation{args: args})
}

// runOutput returns the standard output of c, also if Git exits with a nonzero status.
func (r *Repo) runOutput(ctx context.Context, c invocation) ([]byte, error) {
	var stdout bytes.Buffer
	_, err := r.execute(ctx, c, &stdout)
	if _, hasExited := errors.AsType[*Error](err); err != nil && !hasExited {
		return nil, err
	}
	return stdout.Bytes(), err
}

// visitRecords runs c and calls visit for each record of its output, including the
// delimiter. It keeps only one record in memory.
func (r *Repo) visitRecords(ctx context.Context, c invocation, delimiter byte, visit func(record string)) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		_, err := r.execute(ctx, c, writer)
		writer.CloseWithError(err)
	}()
	for records := bufio.NewReaderSize(reader, 64<<10); ; {
		record, err := records.ReadString(delimiter)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		visit(record)
	}
}

// runText runs Git with args and returns its output without the final newline.
func (r *Repo) runText(ctx context.Context, args ...string) (string, error) {
	out, err := r.runOutput(ctx, invocation{args: args})
	return strings.TrimSuffix(string(out), "\n"), err
}

// runHash runs c, which must print one object name, and returns that name.
func (r *Repo) runHash(ctx context.Context, c invocation) (Hash, error) {
	out, err := r.runOutput(ctx, c)
	return Hash(bytes.TrimSpace(out)), err
}

// runRecords runs c and returns the NUL-terminated records of its output.
func (r *Repo) runRecords(ctx context.Context, c invocation) ([]string, error) {
	out, err := r.runOutput(ctx, c)
	return splitNUL(out), err
}

// splitNUL splits NUL-terminated output.
func splitNUL(out []byte) []string {
	if len(out) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
}

// joinRecords returns records as input in which each is followed by terminator.
func joinRecords[T ~string](records []T, terminator byte) io.Reader {
	var input bytes.Buffer
	for _, record := range records {
		input.WriteString(string(record))
		input.WriteByte(terminator)
	}
	return &input
}
