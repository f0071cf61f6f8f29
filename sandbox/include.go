package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"hop/internal/git"
)

const includeFile = ".worktreeinclude"

// loadIncludePatterns returns the patterns of the root's ignored files to copy into a workspace.
// The result is nil if the project configures none, and empty if includeFile exists but has none.
func (p *Pool) loadIncludePatterns() (patterns, error) {
	text, err := os.ReadFile(filepath.Join(p.repo.OrFallback().Dir, includeFile))
	if errors.Is(err, fs.ErrNotExist) {
		return parsePatterns(p.policy.Workspace.IncludePatterns), nil
	}
	lines := strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n")
	return append(patterns{}, parsePatterns(append(lines, p.policy.Workspace.IncludePatterns...))...), err
}

// findIncludedPaths lists the root's ignored files and directories that match includePatterns.
func (p *Pool) findIncludedPaths(ctx context.Context, includePatterns patterns) (found []string, err error) {
	if len(includePatterns) == 0 {
		return nil, nil
	}
	ignored, err := p.repo.ListIgnoredPaths(ctx)
	if err != nil {
		return nil, err
	}
	for ; len(ignored) > 0; ignored = ignored[1:] {
		switch name := ignored[0]; {
		case isWithin(".hop", name):
		case includePatterns.matches(name):
			found = append(found, path.Clean(name))
		case includePatterns.mayMatchInside(name):
			children, err := listChildren(p.repo.OrFallback().Dir, name)
			if err != nil {
				return nil, err
			}
			ignored = append(ignored, children...)
		}
	}
	return found, nil
}

// copyIncludedPaths copies names from the root. It does not overwrite tracked files or kept copies.
func (b *Sandbox) copyIncludedPaths(names []string) error {
	for _, name := range names {
		target := filepath.Join(b.Dir, name)
		if exists(target) || ResolveSymlinks(filepath.Dir(target)) != filepath.Dir(target) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
			return err
		}
		if err := b.copyFromRoot(name); err != nil {
			return fmt.Errorf("copy %q into the workspace: %w", name, err)
		}
		if exists(target) && !slices.Contains(b.slot.IncludedPaths, name) {
			b.slot.IncludedPaths = append(b.slot.IncludedPaths, name)
		}
	}
	return nil
}

// copyFromRoot copies the file or directory name, so that no symbolic link in the copy points into
// the root.
func (b *Sandbox) copyFromRoot(name string) error {
	root := b.slot.pool.repo.OrFallback().Dir
	sourceRoot := filepath.Join(root, name)
	return filepath.WalkDir(sourceRoot, func(source string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		relativePath := strings.TrimPrefix(source, root+"/")
		target := filepath.Join(b.Dir, relativePath)
		if link, err := os.Readlink(source); err == nil && source != sourceRoot {
			if filepath.IsAbs(link) {
				return os.Symlink(b.mapRootPath(link), target)
			}
			if filepath.IsLocal(filepath.Join(filepath.Dir(relativePath), link)) {
				return os.Symlink(link, target)
			}
		}
		info, err := os.Stat(source)
		switch {
		case err == nil && entry.IsDir():
			return os.Mkdir(target, info.Mode().Perm()|0o700)
		case err == nil && info.Mode().IsRegular():
			if cloneFile(source, target) {
				return nil
			}
			return git.CopyFile(source, target)
		case entry.Type() == fs.ModeSymlink:
			b.addNote("%q was not copied into the workspace, because it is a symbolic link whose target is not a regular file", relativePath)
			return nil
		default:
			return err // sockets and FIFOs are skipped
		}
	})
}
