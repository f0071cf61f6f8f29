// Package proc manages process trees: it starts a program, tracks its descendants and terminates
// them all.
//
// Each tree runs under a reaper, which is the calling binary re-executed (see [Main]). The reaper
// is a child subreaper and waits for any pid, which would consume other commands' exit statuses in
// a process that also uses os/exec. On Linux the tree is therefore exactly the reaper's
// descendants, even after the process that started it has died.
//
// Other systems have no subreapers. There, and on Linux if the reaper is killed, membership is
// inferred from the ancestry seen across samples and from a marker environment variable. A process
// whose ownership cannot be verified is reported and never signaled.
package proc

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"hop/internal/environ"
	"hop/internal/usererr"
)

// Spec describes a program to start.
type Spec struct {
	Argv []string // Argv[0] is looked up in Env's PATH, or relative to Dir if it has a slash
	Dir  string
	Env  []string // the complete environment; the last value of a name is used

	Stdin, Stdout, Stderr *os.File // nil is the null device

	// Terminal starts a new session on Stdin, a pseudo-terminal, with the program as its foreground
	// job. If false, the program shares the caller's process group and terminal.
	Terminal bool

	// ExcludedPrograms extends the list of shared daemons that Terminate leaves running once they
	// have detached. An entry matches a program name or, if it contains a dot, also a whole
	// argument such as a Java class or a script's file name.
	ExcludedPrograms []string

	// WritablePaths, if not empty, lists the only files and directories that the tree may write,
	// apart from terminals, shared memory and devices such as /dev/null. Paths that do not exist
	// are skipped. It has no effect if CanConfine is false.
	WritablePaths []string

	exitWithCaller bool // run in a new session with no terminal, and terminate if the caller dies
	noSubreaper    bool // infer membership even where a subreaper is available
}

// Start starts a program as the root of a new tree. The caller must call Terminate, even if the
// program has already exited.
func Start(spec Spec) (*Tree, error) {
	req, err := newReaperRequest(spec)
	if err != nil {
		return nil, err
	}
	reaper, err := startReaper(spec)
	if err != nil {
		return nil, fmt.Errorf("start the reaper process for %q: %w", spec.Argv[0], err)
	}
	var first reaperReport
	if err = gob.NewEncoder(reaper.requests).Encode(req); err == nil {
		err = reaper.decoder.Decode(&first)
	}
	if err != nil || first.Failure != "" {
		_ = reaper.requests.Close()
		_ = reaper.cmd.Wait()
		return nil, newStartError(req.Path, first, err)
	}
	t := FindTree(first.Record.decode())
	t.reaper = reaper
	go t.watchReaper()
	return t, nil
}

func newReaperRequest(spec Spec) (reaperRequest, error) {
	if len(spec.Argv) == 0 || spec.Argv[0] == "" {
		return reaperRequest{}, usererr.New(usererr.Usage, "no program to start")
	}
	dir, err := filepath.Abs(spec.Dir)
	if err != nil {
		return reaperRequest{}, err
	}
	realDir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return reaperRequest{}, fmt.Errorf("start %q in %s: %w", spec.Argv[0], dir, err)
	}
	path, err := lookPath(spec.Argv[0], dir, spec.Env)
	if err != nil {
		return reaperRequest{}, err
	}
	return reaperRequest{
		Path: path, Argv: spec.Argv, Env: append(slices.Clip(spec.Env), "PWD="+dir),
		Writable: spec.WritablePaths, Tied: spec.exitWithCaller,
		Record: wireRecord{Dir: realDir, Spare: spec.ExcludedPrograms, Terminal: spec.Terminal, Portable: spec.noSubreaper},
	}, nil
}

// lookPath is exec.LookPath for the given dir and env. It also ignores relative PATH entries.
func lookPath(name, dir string, env []string) (string, error) {
	var candidates []string
	switch {
	case filepath.IsAbs(name):
		candidates = []string{name}
	case strings.Contains(name, "/"):
		candidates = []string{dir + "/" + name}
	default:
		for _, pathDir := range filepath.SplitList(environ.Get(env, "PATH")) {
			if filepath.IsAbs(pathDir) {
				candidates = append(candidates, filepath.Join(pathDir, name))
			}
		}
	}
	var notExecutable string
	for _, path := range candidates {
		if _, err := exec.LookPath(path); err == nil {
			return path, nil
		}
		if _, err := os.Stat(path); err == nil {
			notExecutable = cmp.Or(notExecutable, path)
		}
	}
	if notExecutable != "" {
		return "", usererr.New(usererr.Invalid, "%q cannot be executed", notExecutable).
			WithHint("check that it is a file with execute permission")
	}
	return "", usererr.New(usererr.NotFound, "program not found: %q", name).
		WithHint("install it, add its directory to PATH, or give its full path")
}

func newStartError(path string, r reaperReport, err error) error {
	notExecutable := usererr.New(usererr.Invalid, "%q cannot be executed: %w", path, r.Errno)
	switch {
	case err != nil:
		return fmt.Errorf("start %q: the reaper process did not respond: %w", path, err)
	case r.Errno == syscall.ENOENT: // lookPath found the file, so its interpreter is missing
		return notExecutable.WithHint("check that the interpreter on its #! line is installed, and that the line does not end in CRLF")
	case r.Errno == syscall.ENOEXEC:
		return notExecutable.WithHint("a script needs a #! line, and a binary must be built for this machine")
	case r.Errno == syscall.EACCES:
		return notExecutable.WithHint("check its permissions, and that its file system is not mounted noexec")
	case r.Errno == syscall.E2BIG:
		return usererr.New(usererr.OverLimit, "start %q: %w", path, r.Errno).
			WithHint("pass long text in a file or on standard input")
	default:
		return fmt.Errorf("start %q: %s", path, r.Failure)
	}
}

// reaperConn is the owner's connection to a reaper process.
type reaperConn struct {
	cmd      *exec.Cmd
	requests io.WriteCloser // the reaper sees EOF when the owner closes this or dies
	decoder  *gob.Decoder
}

func startReaper(spec Spec) (*reaperConn, error) {
	executable, err := findExecutable()
	if err != nil {
		return nil, err
	}
	devNull, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer devNull.Close()

	// The program's arguments are sent through the pipe, so that a search for its command line does
	// not also match the reaper.
	cmd := &exec.Cmd{
		Path: executable, Args: []string{reaperName}, Dir: "/", Env: []string{"GOMAXPROCS=1"},
		ExtraFiles:  []*os.File{cmp.Or(spec.Stdin, devNull), cmp.Or(spec.Stdout, devNull), cmp.Or(spec.Stderr, devNull)},
		SysProcAttr: &syscall.SysProcAttr{Setsid: spec.Terminal || spec.exitWithCaller, Setctty: spec.Terminal, Ctty: programStdin},
	}
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	reports, err := cmd.StdoutPipe()
	if err != nil {
		return nil, errors.Join(err, requests.Close())
	}
	return &reaperConn{cmd: cmd, requests: requests, decoder: gob.NewDecoder(reports)}, cmd.Start()
}
