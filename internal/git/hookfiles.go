package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// maxHookFiles is the size above which a directory of hooks is used in place, and not copied.
const maxHookFiles = 200

// findHookFilesDir returns the directory, relative to a working tree, that has the hooks and their
// scripts. It returns "" if core.hooksPath is unset or is the same for every working tree.
func (s CommitSettings) findHookFilesDir() string {
	dir := s.config.find("core.hookspath").value
	if !filepath.IsLocal(dir) || strings.HasPrefix(dir, "~") {
		return ""
	}
	// husky generates the directory "_", whose files run the scripts in its parent.
	if dir = filepath.Clean(dir); filepath.Base(dir) == "_" {
		return filepath.Dir(dir)
	}
	return dir
}

// listBranchHookFiles computes branchHookFiles, for a branch that is not checked out.
func (s CommitSettings) listBranchHookFiles(ctx context.Context) (map[string]Entry, error) {
	dir := s.findHookFilesDir()
	if dir == "" {
		return nil, nil
	}
	head, headErr := s.checkout.Resolve(ctx, "HEAD")
	tip, tipErr := s.checkout.Resolve(ctx, BranchRef(s.branch))
	if head == "" || tip == "" {
		return nil, cmp.Or(headErr, tipErr)
	}
	changes, err := s.checkout.ListChanges(ctx, head, tip)
	files := map[string]Entry{}
	for _, change := range changes {
		if strings.HasPrefix(change.Path, dir+"/") {
			files[change.Path] = change.New
		}
	}
	return files, err
}

// writeBranchHookFiles writes to stagingDir the directory dir as switching the checkout to the branch
// would leave it.
func (s CommitSettings) writeBranchHookFiles(ctx context.Context, stagingDir, dir string) error {
	if err := os.MkdirAll(filepath.Join(stagingDir, dir), 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(stagingDir)
	if err != nil {
		return err
	}
	defer root.Close()
	names, _ := listMissingHookFiles(filepath.Join(s.checkout.Dir, dir), root, dir) // the checkout may lack dir
	for _, name := range names {
		path := filepath.Join(dir, name)
		if _, isOverridden := s.branchHookFiles[path]; !isOverridden {
			err = errors.Join(err, copyHookFile(filepath.Join(s.checkout.Dir, path), root, path))
		}
	}
	for path, entry := range s.branchHookFiles {
		if entry.Hash == "" || entry.Mode == ModeSubmodule {
			continue
		}
		content, readErr := s.checkout.ReadBlob(ctx, entry.Hash)
		err = errors.Join(err, readErr, root.MkdirAll(filepath.Dir(path), 0o700))
		switch entry.Mode {
		case ModeSymlink:
			err = errors.Join(err, root.Symlink(s.checkout.expandPath(string(content), filepath.Join(s.checkout.Dir, filepath.Dir(path))), path))
		case ModeExecutable:
			err = errors.Join(err, root.WriteFile(path, content, 0o700))
		default:
			err = errors.Join(err, root.WriteFile(path, content, 0o600))
		}
	}
	return err
}

// installHooks makes the user's hooks available in worktree, and returns core.hooksPath for it, or ""
// for the default. copiedPaths are the untracked files that it added.
//
// Hooks find the repository from their own path, so they should run from worktree. They run from
// their source if worktree has another version of them, so that no change replaces its own hooks.
func (s CommitSettings) installHooks(ctx context.Context, worktree *Repo) (hooksPath string, copiedPaths []string, err error) {
	configured := s.config.find("core.hookspath")
	dir, sourceHooksDir := s.findHookFilesDir(), s.hooksDir()
	hooksPath = configured.value
	source := filepath.Join(s.checkout.Dir, dir)
	switch {
	case configured.key == "":
		dir, source = ".git/hooks", sourceHooksDir
	case dir == "":
		return sourceHooksDir, nil, nil
	case len(s.branchHookFiles) > 0:
		stagingDir := filepath.Join(worktree.Dir, ".git", "branch-hooks")
		source, sourceHooksDir = filepath.Join(stagingDir, dir), filepath.Join(stagingDir, hooksPath)
		if err := s.writeBranchHookFiles(ctx, stagingDir, dir); err != nil {
			return "", nil, err
		}
	}
	root, err := os.OpenRoot(worktree.Dir) // the tree may have a link in place of a directory
	if err != nil {
		return "", nil, err
	}
	defer root.Close()
	missing, isCompatible := listMissingHookFiles(source, root, dir)
	if !isCompatible {
		return sourceHooksDir, nil, nil
	}
	for _, name := range missing {
		path := filepath.Join(dir, name)
		if err := copyHookFile(filepath.Join(source, name), root, path); err != nil {
			return "", nil, err
		}
		copiedPaths = append(copiedPaths, path)
	}
	return hooksPath, copiedPaths, nil
}

// listMissingHookFiles lists the files under source that root lacks under dir. isCompatible is false
// if a file differs, cannot be read, or is beyond maxHookFiles.
func listMissingHookFiles(source string, root *os.Root, dir string) (missing []string, isCompatible bool) {
	fileCount, errIncompatible := 0, errors.New("incompatible")
	err := fs.WalkDir(os.DirFS(source), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, ".sample") {
			return err
		}
		if fileCount++; fileCount > maxHookFiles {
			return errIncompatible
		}
		if _, err := root.Lstat(filepath.Join(dir, name)); errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, name)
		} else if !isSameFile(os.DirFS(source), name, root.FS(), filepath.Join(dir, name)) {
			return errIncompatible
		}
		return nil
	})
	return missing, err == nil
}

// isSameFile reports whether two regular files have the same content and executable bit.
func isSameFile(leftFS fs.FS, left string, rightFS fs.FS, right string) bool {
	leftInfo, leftErr := fs.Stat(leftFS, left)
	rightInfo, rightErr := fs.Stat(rightFS, right)
	if leftErr != nil || rightErr != nil || !leftInfo.Mode().IsRegular() || leftInfo.Mode()&(fs.ModeType|0o100) != rightInfo.Mode()&(fs.ModeType|0o100) {
		return false
	}
	leftContent, leftErr := fs.ReadFile(leftFS, left)
	rightContent, rightErr := fs.ReadFile(rightFS, right)
	return leftErr == nil && rightErr == nil && bytes.Equal(leftContent, rightContent)
}

// copyHookFile copies source to path in root. Anything but a regular file is linked instead, so that
// a hook that resolves its own link finds the files beside its target.
func copyHookFile(source string, root *os.Root, path string) error {
	info, err := os.Lstat(source)
	if err != nil {
		return err
	}
	if err := root.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return root.Symlink(source, path)
	}
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return root.WriteFile(path, content, info.Mode().Perm())
}

var patternSpecialCharacters = regexp.MustCompile(`[\\*?\[ ]`)

// formatExcludeFile returns an info/exclude file that has patterns and also matches exactly paths.
func formatExcludeFile(patterns string, paths []string) string {
	for _, path := range paths {
		patterns += "\n/" + patternSpecialCharacters.ReplaceAllString(path, `\$0`)
	}
	return patterns + "\n"
}
