package sandbox

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"hop/internal/environ"
	"hop/internal/git"
	"hop/internal/policy"
)

// Pool manages the slots of one project. Any number of processes may use it concurrently.
type Pool struct {
	home   Home
	repo   *git.Repo // the root
	key    string    // a short digest of the project id, which survives a rename of the root
	policy *policy.Policy
	env    []string
}

// NewPool returns the pool of the project whose root is repo. It does not access the disk. env is
// the base environment of commands in its sandboxes.
func NewPool(home Home, repo *git.Repo, projectID string, approvedPolicy *policy.Policy, env []string) *Pool {
	if approvedPolicy.Workspace.SkipLFS {
		repo = repo.WithEnv(skipLFSVariable)
	}
	sum := sha256.Sum256([]byte(projectID))
	return &Pool{home: home, repo: repo, key: fmt.Sprintf("%x", sum[:5]), policy: approvedPolicy, env: env}
}

// Dir returns the directory in which new workspaces are created.
func (p *Pool) Dir() string {
	if p.policy.Workspace.Dir == "" {
		return p.defaultDir()
	}
	return filepath.Join(p.expandPath(p.policy.Workspace.Dir), p.key)
}

func (p *Pool) defaultDir() string { return filepath.Join(p.home.WorkspacesDir(), p.key) }

// configuredBaseDir returns the BaseDir for the record of a new slot.
func (p *Pool) configuredBaseDir() string {
	if p.policy.Workspace.Dir == "" {
		return ""
	}
	return ResolveSymlinks(p.Dir())
}

// expandPath expands a leading ~ in a path from the policy, and resolves a relative one against the
// root.
func (p *Pool) expandPath(path string) string {
	if isWithin("~", path) {
		return filepath.Join(environ.Get(p.env, "HOME"), path[1:])
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(p.repo.Dir, path)
}

// withPoolLock calls action, which must be brief, while it holds the pool lock. That lock
// serializes selecting a slot with acquiring and testing slot locks.
func (p *Pool) withPoolLock(action func() error) error {
	return withFileLock(filepath.Join(p.defaultDir(), slotsDir, "pool.lock"), action)
}

// withWorktreesLock calls action while no other Hop process adds or removes a working tree.
func (p *Pool) withWorktreesLock(action func() error) error {
	return withFileLock(filepath.Join(p.repo.CommonDir, "hop", "worktrees.lock"), action)
}

// loadSlots loads this repository's slots, most recently used first.
func (p *Pool) loadSlots() ([]*slot, error) {
	entries, err := os.ReadDir(filepath.Join(p.defaultDir(), slotsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var slots []*slot
	for _, entry := range entries {
		if s, err := p.loadSlot(entry.Name()); err == nil && !s.belongsToOtherRepo() {
			slots = append(slots, s)
		}
	}
	slices.SortStableFunc(slots, func(a, b *slot) int { return b.LastUsed.Compare(a.LastUsed) })
	return slots, nil
}

// Slot describes one slot of a pool.
type Slot struct {
	Name     string
	Dir      string
	Owner    string // empty if the slot is free
	IsLocked bool

	dirs []string
}

// MeasureSize returns the bytes in the slot's workspace, cache, build output and temporary
// directory.
func (s Slot) MeasureSize() int64 { return MeasureSize(s.dirs...) }

// describe returns s as a Slot. The caller must hold the pool lock.
func (s *slot) describe() Slot {
	described := Slot{Name: s.name, Dir: s.dir(), IsLocked: s.isLocked(), dirs: s.dirs()}
	if s.isOwned() || described.IsLocked {
		described.Owner = s.Owner
	}
	return described
}

func (s *slot) dirs() []string { return []string{s.dir(), s.dataPath(""), s.TempDir} }

// ListSlots describes every slot, most recently used first.
func (p *Pool) ListSlots() ([]Slot, error) {
	if !exists(p.defaultDir()) {
		return nil, nil
	}
	var list []Slot
	err := p.withPoolLock(func() error {
		slots, err := p.loadSlots()
		for _, s := range slots {
			list = append(list, s.describe())
		}
		return err
	})
	return list, err
}

// FindSlotByPath returns the slot whose workspace contains the absolute path, after resolving
// symbolic links. path need not exist.
func (p *Pool) FindSlotByPath(path string) (Slot, bool) {
	path = ResolveSymlinks(filepath.Clean(path))
	_, relativePath, _ := strings.Cut(path, "/"+p.key+"/")
	name, _, _ := strings.Cut(relativePath, "/")
	s, err := p.loadSlot(name)
	if err != nil || !isWithin(s.dir(), path) {
		return Slot{}, false
	}
	var found Slot
	err = p.withPoolLock(func() error {
		found = s.describe()
		return nil
	})
	return found, err == nil
}

// CreateWorkspacesLink creates .hop/workspaces in the root as a symbolic link to the pool, and
// excludes .hop from Git. It replaces an existing symbolic link, and nothing else.
func (p *Pool) CreateWorkspacesLink() error {
	if err := p.repo.AddExcludePattern("/.hop/"); err != nil {
		return err
	}
	link := filepath.Join(p.repo.OrFallback().Dir, ".hop", "workspaces")
	if err := os.Mkdir(filepath.Dir(link), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	target, err := os.Readlink(link)
	if target == p.Dir() || !isDir(filepath.Dir(link)) || err != nil && exists(link) {
		return nil
	}
	return renameio.Symlink(p.Dir(), link)
}
