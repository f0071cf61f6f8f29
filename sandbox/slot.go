package sandbox

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"hop/internal/git"
	"hop/internal/proc"
	"hop/internal/usererr"
)

// Owners that the pool assigns itself.
const (
	// OwnerCheck is the owner of a slot in which a check runs.
	OwnerCheck = "check"
	// OwnerUnknown is the owner of a slot that was edited while idle, or whose record is
	// unreadable. The slot is kept until it is recycled or its directory is deleted.
	OwnerUnknown = "unknown"
)

const (
	slotsDir   = ".slots"
	recordFile = "slot.json"
	checkInfix = "check"
)

// slotNamePattern matches "shop-1" and "shop-check1".
var slotNamePattern = regexp.MustCompile(`^\w[\w-]*-(` + checkInfix + `)?[0-9]+$`)

// slotRecord is the persistent state of a slot. Its file is replaced atomically, by a rename.
type slotRecord struct {
	Owner             string       `json:"owner,omitempty"`
	Ready             bool         `json:"ready"`          // false while the slot is being created, reset or removed
	BaseDir           string       `json:"base,omitempty"` // the workspace's parent directory, if workspace.dir is set
	LastUsed          time.Time    `json:"used"`
	Commit            git.Hash     `json:"commit"` // the last commit that Hop set HEAD to
	ConfigDigest      string       `json:"layout"`
	TempDir           string       `json:"temp,omitempty"`
	Ports             PortRange    `json:"ports,omitzero"`
	IncludedPaths     []string     `json:"included,omitempty"`
	Setup             *setupRecord `json:"setup,omitempty"`
	LastCheck         checkRecord  `json:"last_check,omitzero"`
	ExcludedProcesses []proc.ID    `json:"spared,omitempty"`

	// DirtyAfterCheckout has the modification times of files that Git reports as modified right
	// after a checkout, such as text that was committed with CRLF despite its attributes.
	DirtyAfterCheckout map[string]int64 `json:"unsettled,omitempty"`
}

// jsonOptions is the encoding of slot records and leases. They contain paths, which need not be
// valid UTF-8, and two of which may be equal after their invalid bytes are replaced.
var jsonOptions = json.JoinOptions(
	jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true),
	json.Deterministic(true), json.FormatNilSliceAsNull(true), json.FormatNilMapAsNull(true),
)

// slot is a slotRecord as of the time it was loaded. Records and locks are always in the user's
// data directory, so slots are still found after workspace.dir changes.
type slot struct {
	slotRecord
	pool *Pool
	name string
	lock *flock.Flock // nil unless this value holds the slot lock
}

func (p *Pool) loadSlot(name string) (*slot, error) {
	s := &slot{pool: p, name: name}
	if !slotNamePattern.MatchString(name) {
		return nil, s.newMissingError()
	}
	var err error
	s.slotRecord, err = readRecord(s.metadataPath(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, s.newMissingError()
	}
	if err != nil {
		s.slotRecord = slotRecord{Owner: OwnerUnknown, Ready: true}
	}
	return s, nil
}

func readRecord(path string) (r slotRecord, err error) {
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &r, jsonOptions)
	}
	return r, err
}

func (s *slot) save() error {
	text, err := json.Marshal(s.slotRecord, jsonOptions)
	if err != nil {
		return err
	}
	tempPath := s.metadataPath(recordFile + rand.Text())
	if err := os.WriteFile(tempPath, text, 0o600); err != nil {
		return errors.Join(err, os.RemoveAll(tempPath))
	}
	return os.Rename(tempPath, s.metadataPath(recordFile))
}

func (s *slot) baseDir() string {
	if s.BaseDir != "" {
		return s.BaseDir
	}
	return ResolveSymlinks(s.pool.defaultDir())
}

func (s *slot) dir() string { return filepath.Join(s.baseDir(), s.name) }

// metadataPath returns the path of name in the directory of the slot's record.
func (s *slot) metadataPath(name string) string {
	return filepath.Join(s.pool.defaultDir(), slotsDir, s.name, name)
}

// dataPath returns the path of name in the slot's data directory, which is on the workspace's disk.
func (s *slot) dataPath(name string) string {
	return filepath.Join(s.baseDir(), slotsDir, s.name, name)
}

func (s *slot) isCheck() bool { return slotNamePattern.FindStringSubmatch(s.name)[1] != "" }

// isOwned reports whether the slot has an owner and so may contain unrecorded work. A slot that is
// not Ready was never returned to its owner, or is being recycled.
func (s *slot) isOwned() bool { return s.Ready && s.Owner != "" && !s.isCheck() }

// hasLiveProcesses reports whether an excluded process of an earlier command or owner is alive.
func (s *slot) hasLiveProcesses() bool {
	return slices.ContainsFunc(s.ExcludedProcesses, proc.ID.IsAlive)
}

// addExcludedProcesses adds ids to s.ExcludedProcesses, and removes the processes that have exited.
func (s *slot) addExcludedProcesses(ids ...proc.ID) {
	s.ExcludedProcesses = slices.DeleteFunc(append(s.ExcludedProcesses, ids...), func(id proc.ID) bool { return !id.IsAlive() })
}

// belongsToOtherRepo reports whether the slot belongs to a copy of this repository, which has the
// same project id.
func (s *slot) belongsToOtherRepo() bool {
	gitDir := git.ReadLinkedGitDir(s.dir())
	return gitDir != "" && !isWithin(s.pool.repo.CommonDir, gitDir) && isDir(gitDir)
}

func (s *slot) provisionedPaths() []string {
	paths := slices.Clone(s.IncludedPaths)
	if s.Setup != nil {
		paths = append(paths, s.Setup.UnignoredOutputs...)
	}
	return paths
}

func (s *slot) newMissingError() error {
	return usererr.New(usererr.NotFound, "workspace %q %w", s.name, ErrWorkspaceMissing).
		WithHint("run `hop resume` to create a new one from the last recorded state")
}

// WorktreeLabelPrefix starts the Git lock reason of every workspace.
const WorktreeLabelPrefix = "Hop workspace "

// worktreeLabel returns the Git lock reason that identifies the slot's working tree.
func (s *slot) worktreeLabel() string { return WorktreeLabelPrefix + s.pool.key + "/" + s.name }

// findWorktree returns the slot's working tree, or nil if it is not registered with Git.
func (s *slot) findWorktree() (*git.Repo, error) {
	return s.pool.repo.FindWorktree(s.dir(), s.worktreeLabel())
}

// registerWorktree registers the slot's working tree with Git, at the empty directory dir.
func (s *slot) registerWorktree(ctx context.Context, dir string) (*git.Repo, error) {
	err := s.pool.withWorktreesLock(func() error { return s.pool.repo.AddWorktree(ctx, dir, s.worktreeLabel(), s.Commit) })
	if err != nil {
		return nil, err
	}
	repo, err := s.findWorktree()
	if repo == nil && err == nil {
		err = fmt.Errorf("git did not register the working tree %s", dir)
	}
	return repo, err
}

// repairWorktree repairs the links between the workspace and the repository, and returns its Repo.
func (s *slot) repairWorktree(ctx context.Context) (*git.Repo, error) {
	repo, err := s.findWorktree()
	if err != nil {
		return nil, err
	}
	if repo != nil {
		if git.ReadLinkedGitDir(repo.Dir) != repo.GitDir {
			if err := repairAlternates(ctx, s.pool.repo, repo); err != nil {
				return nil, err
			}
		}
		return repo, repo.RepairWorktreeLinks(s.worktreeLabel())
	}
	// `git worktree add` needs an empty directory, so register a placeholder and then relink it.
	placeholderDir := s.metadataPath(s.name)
	defer os.RemoveAll(placeholderDir)
	if repo, err = s.registerWorktree(ctx, placeholderDir); err != nil {
		return nil, err
	}
	if err := repo.RepairWorktreeLinks(s.worktreeLabel()); err != nil {
		return nil, err
	}
	return repo, repo.DetachHead(ctx, s.Commit)
}

// computeConfigDigest hashes the configuration that determines which files a checkout writes: the
// root's and that of repo, the workspace. A slot is reused only while the digest is unchanged.
func (s *slot) computeConfigDigest(repo *git.Repo) (string, error) {
	rootConfig, err := s.pool.repo.ReadWorktreeConfig()
	if err != nil {
		return "", err
	}
	workspaceConfig, err := repo.ReadWorktreeConfig()
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, rootConfig, 0, workspaceConfig, s.pool.policy.Workspace.SkipLFS))), err
}

// removeContents deletes a locked slot's files, except its record. It first saves Ready as false,
// so that files left by a crash are never used.
func (s *slot) removeContents() error {
	s.Ready, s.IncludedPaths, s.Setup, s.LastCheck = false, nil, nil, checkRecord{}
	if err := s.save(); err != nil {
		return err
	}
	err := s.pool.withWorktreesLock(func() error {
		repo, err := s.findWorktree()
		if repo == nil {
			return err
		}
		return removeAll(repo.GitDir)
	})
	return errors.Join(err, removeAll(s.dir()), removeAll(s.dataPath("state")), removeAll(s.dataPath("build")))
}

// remove deletes a locked slot, including its record, and unlocks it.
func (s *slot) remove() error {
	defer s.unlock()
	s.ExcludedProcesses = nil
	if err := s.removeContents(); err != nil {
		return err
	}
	if err := s.releaseOwnership(); err != nil {
		return err
	}
	return s.pool.withPoolLock(func() error {
		return errors.Join(removeAll(s.dataPath("")), removeAll(s.metadataPath("")))
	})
}
