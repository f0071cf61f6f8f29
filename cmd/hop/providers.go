package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/alecthomas/kong"

	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise"
)

// listProviders returns the functions that Kong calls, in parameter order, for the parameters
// of a Run method. A provider calls another directly, because Kong prefixes the error of an
// indirect dependency with its Go type.
func (a *app) listProviders() []any {
	return []any{a.provideProject, a.provideRef, a.provideAttempt, a.provideHookTarget, findExecutables}
}

// provideProject opens the project. It creates a missing one if the command has a project tag.
func (a *app) provideProject(command *kong.Context) (*project.Project, error) {
	switch command.Selected().Tag.Get("project") {
	case "create":
		return a.loadProject(project.Create)
	case "launch":
		p, err := a.loadProject(project.Create)
		if err == nil {
			err = control.OfferChecks(a.ctx, p, a.newDialog())
		}
		if err == nil {
			err = a.offerApproval(p, "")
		}
		return p, err
	}
	return a.loadProject(project.Open)
}

// loadProject opens the project once, with open, and runs crash recovery on it.
func (a *app) loadProject(open func(context.Context, string, []string) (*project.Project, error)) (*project.Project, error) {
	if a.project != nil {
		return a.project, nil
	}
	p, err := open(a.ctx, a.dir, a.env)
	if err != nil {
		return nil, err
	}
	a.project, p.OnLockWait = p, a.printNotice
	if a.proxied != nil {
		a.session = a.proxied.Session
		return p, control.ApplyProxiedContext(p, a.proxied)
	}
	if err := control.Recover(a.ctx, p); err != nil {
		a.printNotice(usererr.Describe(err)) // not fatal, because this command may be the fix
	}
	a.session, err = a.findSession(p)
	return p, err
}

// target is the usual id argument. Any flag or argument can have the target tag.
type target struct {
	ID string `arg:"" optional:"" target:"" help:"A task, attempt or state. In a workspace, defaults to its attempt."`
}

// provideRef resolves the flag or argument that has the target tag. An empty id means the
// caller's attempt or, with target:"filter", the zero Ref.
func (a *app) provideRef(command *kong.Context) (ledger.Ref, error) {
	p, err := a.provideProject(command)
	values := command.Selected().Values()
	value := values[slices.IndexFunc(values, func(value *kong.Value) bool { return value.Tag.Has("target") })]
	id := value.Target.String()
	switch {
	case err != nil, id == "" && value.Tag.Get("target") == "filter":
		return ledger.Ref{}, err
	case id == "" && a.session == "" && value.Flag != nil:
		return ledger.Ref{}, usererr.New(usererr.Usage, "outside a Hop workspace, this command needs --%s ID", value.Name).WithHint("`hop board` lists the live attempts")
	}
	return control.ResolveRef(p, id, a.session)
}

// provideAttempt returns the attempt of provideRef's result, or the zero Attempt for the zero Ref.
func (a *app) provideAttempt(command *kong.Context) (ledger.Attempt, error) {
	ref, err := a.provideRef(command)
	if err != nil || ref == (ledger.Ref{}) {
		return ledger.Attempt{}, err
	}
	return a.project.Ledger.ResolveAttempt(ref)
}

// findExecutables returns the commands that run this installation of Hop. If hop-hook is not
// in hop's directory, the hook command is `hop hook`.
func findExecutables() (supervise.Executables, error) {
	hopPath, err := os.Executable()
	// A package manager's symlink outlives the versioned file that it points to.
	if linkPath, err := exec.LookPath("hop"); err == nil && isSameFile(linkPath, hopPath) {
		hopPath = linkPath
	}
	hookCommand := []string{filepath.Join(filepath.Dir(hopPath), "hop-hook")}
	if _, err := exec.LookPath(hookCommand[0]); err != nil {
		hookCommand = []string{hopPath, "hook"}
	}
	return supervise.Executables{Hop: hopPath, HookCommand: hookCommand}, err
}

func isSameFile(firstPath, secondPath string) bool {
	first, firstErr := os.Stat(firstPath)
	second, secondErr := os.Stat(secondPath)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
