package project

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"hop/internal/environ"
	"hop/internal/usererr"
	"hop/ledger"
)

// seedPath returns the symbolic link to a random string whose presence makes a
// repository a Hop project. A link is created atomically. It is created
// after the ledger, so a project without a ledger is damaged, not new.
func (p *Project) seedPath() string { return filepath.Join(p.Dir, "project") }

// computeID derives the project's id from its seed and the inode of its directory.
// A moved repository keeps its id, while a copy gets a new id, and therefore
// its own workspaces and approvals.
func (p *Project) computeID() (string, error) {
	seed, err := os.Readlink(p.seedPath())
	if err != nil {
		return "", err
	}
	info, err := os.Stat(p.Dir)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(fmt.Append(nil, seed, info.Sys().(*syscall.Stat_t).Ino))
	return fmt.Sprintf("%x", sum[:5]), nil
}

func (p *Project) createStorage(ctx context.Context) error {
	if err := p.validateRepository(ctx); err != nil {
		return err
	}
	unlock, err := p.Lock(ctx, "create")
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := os.Lstat(p.seedPath()); err == nil {
		return nil
	}
	if err := ledger.Create(ctx, p.Dir); err != nil {
		return err
	}
	if err := os.Symlink(rand.Text(), p.seedPath()); err != nil {
		return err
	}
	// SQLite syncs the ledger's directory, but not that directory's entry in its parent.
	commonDir, err := os.Open(p.Root.CommonDir)
	if err != nil {
		return err
	}
	return errors.Join(commonDir.Sync(), commonDir.Close())
}

// validateRepository rejects an unsupported repository before anything is written.
func (p *Project) validateRepository(ctx context.Context) error {
	if err := p.Root.CheckVersion(ctx); err != nil {
		return err
	}
	if home, err := filepath.EvalSymlinks(environ.Get(p.Env, "HOME")); err == nil && home == p.Root.Dir {
		return usererr.New(usererr.Unsupported, "the repository here is your home directory, which Hop would have to snapshot entirely").
			WithHint("change to a project's own repository, or create one with `git init`")
	}
	if fileSystem := detectNetworkFileSystem(p.Root.CommonDir); fileSystem != "" {
		return usererr.New(usererr.Unsupported, "%s is on a network file system (%s), where SQLite could corrupt Hop's ledger", p.Root.CommonDir, fileSystem).
			WithHint("clone the repository to a local disk")
	}
	if head, err := p.Root.Resolve(ctx, "HEAD"); err != nil || head != "" {
		return err
	}
	return ErrNoCommits
}

// ErrNoCommits is the error for an unborn branch.
var ErrNoCommits = usererr.New(usererr.Unsupported, "this branch has no commits yet, so there is nothing for an attempt to start from").
	WithHint("create the first commit: git add -A && git commit --allow-empty -m Start")
