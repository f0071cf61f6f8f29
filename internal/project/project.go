// Package project opens one repository's ledger, policy and sandbox pool.
package project

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hop/internal/environ"
	"hop/internal/git"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/sandbox"
)

// Project is an open Hop project.
type Project struct {
	ID     string    // the same for every path and worktree of the repository
	Dir    string    // Hop's private directory in Git's common directory
	Root   *git.Repo // the user's checkout
	Ledger *ledger.Ledger
	Home   sandbox.Home
	Env    []string

	// Subdir is where the project was opened, relative to the root of its working tree.
	Subdir string
	// WorkspaceSession is the session in whose workspace the project was opened, or "".
	WorkspaceSession ledger.SessionID

	// OnLockWait, unless nil, receives a message about each long wait for a lock.
	OnLockWait func(message string)

	stopReader, stopWatchingSecrets func()
}

// ErrNoProject is wrapped by Open's error in a repository that Hop has never
// been used in.
var ErrNoProject = errors.New("no Hop history")

// Open opens the project of the repository that contains dir. If only the ledger
// fails to open, it returns a project with a nil Ledger together with the error.
func Open(ctx context.Context, dir string, env []string) (*Project, error) {
	p, err := locateProject(ctx, dir, env)
	if err != nil {
		return nil, err
	}
	return p, p.openLedger(ctx)
}

// Create creates the project if there is none, and opens it.
func Create(ctx context.Context, dir string, env []string) (*Project, error) {
	p, err := locateProject(ctx, dir, env)
	if err != nil {
		return nil, err
	}
	if _, err := os.Lstat(p.seedPath()); errors.Is(err, fs.ErrNotExist) {
		if err := p.createStorage(ctx); err != nil {
			return nil, err
		}
	}
	return p, p.openLedger(ctx)
}

// Close closes the ledger, and stops the Git process that reads objects.
func (p *Project) Close() error {
	p.stopReader()
	p.stopWatchingSecrets()
	return p.Ledger.Close()
}

// MainCheckout returns the repository's main working tree, if Root is a linked one.
func (p *Project) MainCheckout() (dir string, isLinked bool) {
	return filepath.Dir(p.Root.CommonDir), p.Root.GitDir != p.Root.CommonDir && filepath.Base(p.Root.CommonDir) == ".git"
}

func locateProject(ctx context.Context, dir string, env []string) (*Project, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	// An agent's working directory may be in a submodule or a nested repository of its workspace.
	searchDir := dir
	if workspace := environ.Get(env, "HOP_WORKSPACE"); workspace != "" && strings.HasPrefix(dir, workspace+"/") {
		searchDir = workspace
	}
	repo, err := git.Discover(ctx, searchDir, env)
	if err != nil {
		return nil, err
	}
	home, err := sandbox.ResolveHome(env)
	if err != nil {
		return nil, err
	}
	subdir, isBelowRoot := strings.CutPrefix(dir, repo.Dir+"/")
	if !isBelowRoot {
		subdir = ""
	}
	return &Project{Dir: filepath.Join(repo.CommonDir, "hop"), Root: repo, Home: home, Env: env, Subdir: subdir}, nil
}

func (p *Project) openLedger(ctx context.Context) (err error) {
	if p.ID, err = p.computeID(); errors.Is(err, fs.ErrNotExist) {
		return usererr.New(usererr.NotFound, "%s has %w yet", p.Root.Dir, ErrNoProject).
			WithHint("start an agent with `hop exec claude`")
	} else if err != nil {
		return err
	}
	if p.Ledger, err = ledger.Open(ctx, p.Dir, filepath.Join(p.Home.State, "keys")); err != nil {
		return err
	}
	if err = p.resolveUserCheckout(ctx); err == nil {
		p.Root.ClearStalePinLock(ctx)
		err = p.migratePins(ctx)
	}
	if err != nil {
		return errors.Join(err, p.Ledger.Close())
	}
	p.Root.EnableFallback()
	p.stopReader = p.Root.EnableSharedReader()
	p.stopWatchingSecrets = p.watchSecrets()
	return nil
}

// resolveUserCheckout replaces Root with the user's checkout, if it is one of Hop's workspaces.
func (p *Project) resolveUserCheckout(ctx context.Context) error {
	if p.Root.GitDir == p.Root.CommonDir {
		return nil
	}
	sessions, err := p.Ledger.ListSessionsWithSandbox()
	i := slices.IndexFunc(sessions, func(s ledger.Session) bool { return s.Workspace == p.Root.Dir })
	if err != nil || i < 0 {
		return err
	}
	root, err := git.Discover(ctx, sessions[i].Root, p.Env)
	if err != nil || root.CommonDir != p.Root.CommonDir {
		// That checkout was moved or removed, so use the main one.
		root, err = git.Discover(ctx, filepath.Dir(p.Root.CommonDir), p.Env)
	}
	p.Root, p.WorkspaceSession = root, sessions[i].ID
	return err
}

// LogPath returns the path of a session's log. Its rotated part has the suffix ".1".
func (p *Project) LogPath(session ledger.SessionID) string {
	return filepath.Join(p.Dir, "logs", string(session)+".log")
}
