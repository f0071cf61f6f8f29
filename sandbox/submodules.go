package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"hop/internal/git"
)

// listDeclaredSubmodules lists the submodules of repo. Without a .gitmodules, it skips reading the
// index.
func listDeclaredSubmodules(ctx context.Context, repo *git.Repo) ([]git.Submodule, error) {
	if repo.StatPath(".gitmodules") == nil {
		return nil, nil
	}
	return repo.ListSubmodules(ctx)
}

// openSubmodule returns the submodule name of source, or nil if source is nil or has no usable
// copy.
func openSubmodule(ctx context.Context, source *git.Repo, name string) *git.Repo {
	if source == nil {
		return nil
	}
	nested, _ := source.OpenNestedRepo(ctx, name)
	return nested
}

// populateSubmodules recursively resets the submodules of repo to their pinned commits, using the
// objects of the same submodules in source.
func (b *Sandbox) populateSubmodules(ctx context.Context, source, repo *git.Repo) error {
	submodules, err := listDeclaredSubmodules(ctx, repo)
	if err != nil {
		return err
	}
	for _, submodule := range submodules {
		if err := b.populateSubmodule(ctx, openSubmodule(ctx, source, submodule.Path), repo, submodule); err != nil {
			return fmt.Errorf("populate submodule %q: %w", submodule.Path, err)
		}
	}
	return nil
}

// populateSubmodule resets submodule to its commit, discarding any changes. If the commit is not
// available locally, it leaves the directory empty and adds a note.
func (b *Sandbox) populateSubmodule(ctx context.Context, source, parent *git.Repo, submodule git.Submodule) error {
	repo, err := b.prepareSubmoduleRepo(ctx, source, parent, submodule)
	if err != nil {
		return err
	}
	if repo == nil {
		b.addNote("submodule %q is empty, because your checkout does not have its commit %s; run `git submodule update --init --recursive` there to fetch it",
			b.workspacePath(parent, submodule.Path), submodule.Commit.Short())
		return nil
	}
	if _, err := repo.Checkout(ctx, submodule.Commit); err != nil {
		return err
	}
	if err := b.removeUntracked(ctx, repo); err != nil {
		return err
	}
	return b.populateSubmodules(ctx, source, repo)
}

// prepareSubmoduleRepo returns a repository at submodule.Path that has submodule.Commit. If that is
// not possible, it empties the directory and returns nil.
func (b *Sandbox) prepareSubmoduleRepo(ctx context.Context, source, parent *git.Repo, submodule git.Submodule) (*git.Repo, error) {
	sourceHasCommit, err := hasCommits(ctx, source, submodule.Commit)
	if err != nil {
		return nil, err
	}
	if repo := openSubmodule(ctx, parent, submodule.Path); repo != nil {
		if sourceHasCommit {
			return repo, repo.SetAlternate(source)
		}
		// workspace.setup may have fetched the commit. If not, it must run again to fetch it.
		if fetched, err := hasCommits(ctx, repo, submodule.Commit); fetched || err != nil {
			return repo, err
		}
		if b.slot.Setup != nil {
			b.slot.Setup.Command = ""
		}
	}
	dir := filepath.Join(parent.Dir, submodule.Path)
	if err := errors.Join(removeAll(dir), os.Mkdir(dir, 0o777)); err != nil || !sourceHasCommit {
		return nil, err
	}
	repo, err := parent.CloneShared(ctx, source, submodule.Path)
	if err != nil {
		return nil, err
	}
	return repo, repo.SetAlternate(source) // Git sets no alternate if source is shallow
}

// hasCommits reports whether repo, which may be nil, has all of commits.
func hasCommits(ctx context.Context, repo *git.Repo, commits ...git.Hash) (bool, error) {
	if repo == nil || len(commits) == 0 {
		return len(commits) == 0, nil
	}
	return repo.HasObjects(ctx, commits...)
}

// updateSubmodule applies a change of Move to a submodule, unless that would lose unpushed work.
func (b *Sandbox) updateSubmodule(ctx context.Context, change git.Change) error {
	source := openSubmodule(ctx, b.slot.pool.repo, change.Path)
	repo, err := b.Repo.OpenNestedRepo(ctx, change.Path)
	if err != nil {
		return err
	}
	isUnpushed := false
	if repo != nil {
		if head, err := repo.Resolve(ctx, "HEAD"); err != nil || head == change.New.Hash {
			return err
		}
		if isUnpushed, err = hasUnpushedWork(ctx, source, repo); err != nil {
			return err
		}
	} else if children, _ := listChildren(b.Dir, change.Path); len(children) > 0 {
		isUnpushed = true
	}
	switch {
	case isUnpushed:
		b.addNote("submodule %q was not updated, because it contains uncommitted or unpushed work", change.Path)
		return nil
	case change.New.Mode != git.ModeSubmodule:
		if repo == nil {
			return nil
		}
		return removeAll(repo.Dir)
	case b.Repo.StatPath(change.Path) == nil:
		return nil // the sparse checkout excludes it
	default:
		return b.populateSubmodule(ctx, source, b.Repo, git.Submodule{Path: change.Path, Commit: change.New.Hash})
	}
}

// repairAlternates points the alternates of repo's submodules at those of source, after the root
// has moved.
func repairAlternates(ctx context.Context, source, repo *git.Repo) error {
	submodules, err := listDeclaredSubmodules(ctx, repo)
	if err != nil {
		return err
	}
	for _, submodule := range submodules {
		sourceRepo, workspaceRepo := openSubmodule(ctx, source, submodule.Path), openSubmodule(ctx, repo, submodule.Path)
		if sourceRepo == nil || workspaceRepo == nil {
			continue
		}
		if err := workspaceRepo.SetAlternate(sourceRepo); err != nil {
			return err
		}
		if err := repairAlternates(ctx, sourceRepo, workspaceRepo); err != nil {
			return err
		}
	}
	return nil
}

// ListUnpushedRepositories lists the submodules and nested repositories that have uncommitted
// changes, or commits that are in neither the root's copy nor a remote. A snapshot contains
// neither, and a gitlink to such a commit must not land.
func (b *Sandbox) ListUnpushedRepositories(ctx context.Context) ([]string, error) {
	// An agent can stage a gitlink without a .gitmodules.
	submodules, err := b.Repo.ListSubmodules(ctx)
	if err != nil {
		return nil, err
	}
	nested, err := b.listNestedRepositories(ctx)
	if err != nil {
		return nil, err
	}
	return filterUnpushedRepositories(ctx, b.slot.pool.repo, b.Repo, submodules, nested...)
}

// listUnpushedSubmodules is filterUnpushedRepositories for the declared submodules of repo.
func listUnpushedSubmodules(ctx context.Context, source, repo *git.Repo) ([]string, error) {
	submodules, err := listDeclaredSubmodules(ctx, repo)
	if err != nil {
		return nil, err
	}
	return filterUnpushedRepositories(ctx, source, repo, submodules)
}

// filterUnpushedRepositories returns the paths among submodules and dirs that have unpushed work.
func filterUnpushedRepositories(ctx context.Context, source, repo *git.Repo, submodules []git.Submodule, dirs ...string) ([]string, error) {
	for _, submodule := range submodules {
		dirs = append(dirs, submodule.Path)
	}
	slices.Sort(dirs)
	var found []string
	for _, name := range slices.Compact(dirs) {
		isUnpushed, err := hasUnpushedWorkAt(ctx, source, repo, name)
		if err != nil {
			return nil, fmt.Errorf("check %q for unpushed work: %w", name, err)
		}
		if isUnpushed {
			found = append(found, name)
		}
	}
	return found, nil
}

// hasUnpushedWorkAt reports whether deleting the repository at name in repo would lose work.
func hasUnpushedWorkAt(ctx context.Context, source, repo *git.Repo, name string) (bool, error) {
	nested, err := repo.OpenNestedRepo(ctx, name)
	switch {
	case err != nil:
		return false, err
	case nested != nil && nested.CommonDir == repo.CommonDir:
		return nested.HasUnsharedWork(ctx)
	case nested != nil:
		return hasUnpushedWork(ctx, openSubmodule(ctx, source, name), nested)
	case repo.IsBareRepository(name):
		tips, err := repo.ListBareRepositoryTips(ctx, name)
		if err != nil {
			return false, err
		}
		hasTips, err := hasCommits(ctx, repo, tips...)
		return !hasTips, err
	}
	// Git does not report files in an uninitialized submodule.
	info := repo.StatPath(name)
	children, _ := listChildren(repo.Dir, name)
	return info != nil && info.IsDir() && len(children) > 0, nil
}

// hasUnpushedWork reports whether repo has changes or commits that are in neither a remote nor
// source, which may be nil.
func hasUnpushedWork(ctx context.Context, source, repo *git.Repo) (bool, error) {
	if status, err := repo.ReadWorktreeChanges(ctx); err != nil || len(status.ListPaths()) > 0 {
		return true, err
	}
	commits, err := repo.ListUnpushedCommits(ctx)
	if err != nil {
		return false, err
	}
	if sourceHasCommits, err := hasCommits(ctx, source, commits...); !sourceHasCommits {
		return true, err
	}
	nested, err := listUnpushedSubmodules(ctx, source, repo)
	return len(nested) > 0, err
}
