package demo

import (
	"context"
	"embed"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"hop/internal/control"
	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/shellquote"
	"hop/supervise"
	"hop/wrap"
)

// embeddedFiles holds the project's initial files and the files that the agents write.
//
//go:embed files
var embeddedFiles embed.FS

func openFileSet(name string) fs.FS {
	fileSet, _ := fs.Sub(embeddedFiles, "files/"+name) // fails only for a malformed name
	return fileSet
}

const gitConfig = "[user]\n\tname = Hop demo\n\temail = demo@example.com\n"

// demoEnvironment is the temporary directory that holds the demo's repository and HOME. Once err
// is set, its methods run no command and emit no line.
type demoEnvironment struct {
	Options
	dir     string
	env     []string
	repo    *git.Repo
	project *project.Project // nil until createProject succeeds
	lines   []Line           // of the current step
	err     error            // the first failure
}

func newEnvironment(options Options) (*demoEnvironment, error) {
	dir, err := os.MkdirTemp("", "hop-demo-")
	if err != nil {
		return nil, fmt.Errorf("create the demo's directory: %w", err)
	}
	e := &demoEnvironment{Options: options, dir: dir}
	e.env = []string{
		"HOME=" + e.joinPath("home"), "PATH=" + e.joinPath("bin") + ":" + options.SearchPath, "TMPDIR=" + filepath.Dir(dir),
		"GIT_CONFIG_NOSYSTEM=1", "GIT_PAGER=cat", "TERM=xterm-256color", syncDirVariable + "=" + e.joinPath("sync"),
	}
	if !options.Color {
		e.env = append(e.env, "NO_COLOR=1")
	}
	return e, nil
}

func (e *demoEnvironment) joinPath(names ...string) string {
	return filepath.Join(e.dir, filepath.Join(names...))
}

// createProject creates the repository and an executable for each agent, approves the
// policy and opens the project.
func (e *demoEnvironment) createProject(ctx context.Context) (err error) {
	for _, name := range []string{"home", "bin", "sync"} {
		err = errors.Join(err, os.Mkdir(e.joinPath(name), 0o700))
	}
	for _, name := range []string{"hop", authAgent.name, settingsAgent.name} {
		err = errors.Join(err, os.Symlink(e.Self.Hop, e.joinPath("bin", name)))
	}
	if hookCommand := e.Self.HookCommand; len(hookCommand) == 1 {
		err = errors.Join(err, os.Symlink(hookCommand[0], e.joinPath("bin", "hop-hook")))
	}
	err = errors.Join(err, os.WriteFile(e.joinPath("home", ".gitconfig"), []byte(gitConfig), 0o600), os.CopyFS(e.joinPath("app"), openFileSet("start")))
	if err != nil {
		return fmt.Errorf("set up the demo: %w", err)
	}
	if e.repo, err = git.Init(ctx, e.joinPath("app"), e.env, "Start the app"); err != nil {
		return err
	}
	if e.runJSON(&struct{}{}, "trust"); e.err != nil {
		return e.err
	}
	p, err := project.Open(ctx, e.repo.Dir, e.env)
	if err == nil { // Open can return a project without a ledger beside its error
		e.project = p
	}
	return err
}

// cleanUp stops the agents and, unless Keep is set, deletes the environment.
func (e *demoEnvironment) cleanUp(ctx context.Context) (err error) {
	if e.project != nil {
		err = errors.Join(e.stopAgents(ctx), e.project.Close())
	}
	if e.Keep && e.repo != nil {
		return err
	}
	return errors.Join(err, os.RemoveAll(e.dir))
}

// stopAgents kills the agents and deletes their temp dirs, which are outside e.dir.
func (e *demoEnvironment) stopAgents(ctx context.Context) error {
	sessions, err := e.project.Ledger.ListRecentSessions(len(agents))
	for _, session := range sessions {
		if attempt, loadErr := e.project.Ledger.LoadCurrentAttempt(session.ID); loadErr == nil {
			_, _ = control.Stop(ctx, e.project, attempt, supervise.StopRequest{Force: true}) // fails for an agent that has exited
		}
		if session.Supervisor != nil {
			err = errors.Join(err, waitUntil(ctx, "a supervisor to exit", func() bool { return !session.Supervisor.Process.IsAlive() }))
		}
	}
	approvedPolicy, policyErr := e.project.LoadApprovedPolicy()
	if err := errors.Join(err, policyErr); err != nil {
		return err
	}
	pool := e.project.Pool(approvedPolicy)
	slots, err := pool.ListSlots()
	for _, slot := range slots {
		if sandbox, openErr := pool.Open(slot.Name); openErr == nil && sandbox.TempDir != "" {
			err = errors.Join(err, os.RemoveAll(sandbox.TempDir))
		}
	}
	return err
}

func (e *demoEnvironment) emitLine(kind LineKind, text string) {
	if e.err == nil {
		e.lines = append(e.lines, Line{kind, text})
		e.OnLine(Line{kind, text})
	}
}

// newCommand prepares hop in its own session, so that Ctrl-C does not interrupt it. Each
// command is short, and an interrupted one could start an agent that cleanUp would miss.
func (e *demoEnvironment) newCommand(args ...string) *exec.Cmd {
	cmd := exec.Command(e.Self.Hop, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = e.repo.Dir, e.env, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// runAndShow runs hop on a terminal, and emits its command line and its output.
func (e *demoEnvironment) runAndShow(args ...string) {
	if e.err != nil {
		return
	}
	e.emitLine(Command, formatCommandLine(args))
	output, err := wrap.CaptureOutput(e.newCommand(args...), wrap.Size{Cols: e.Width, Rows: 100})
	e.emitLine(Output, strings.TrimRight(output, "\n"))
	if err != nil {
		e.err = fmt.Errorf("%s: %w", formatCommandLine(args), err)
	}
}

// runJSON runs hop with --json and decodes its output into value. It emits no line.
func (e *demoEnvironment) runJSON(value any, args ...string) {
	if e.err != nil {
		return
	}
	if output, err := e.newCommand(append([]string{"--json"}, args...)...).Output(); err != nil {
		e.err = fmt.Errorf("%s: %w: %s", formatCommandLine(args), err, output)
	} else {
		e.err = json.Unmarshal(output, value)
	}
}

func formatCommandLine(args []string) string {
	words := []string{"hop"}
	for _, arg := range args {
		words = append(words, shellquote.Quote(arg))
	}
	return strings.Join(words, " ")
}
