package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
)

// isDir reports whether path is a directory, and not a symbolic link to one.
func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// ResolveSymlinks resolves the symbolic links in the longest existing prefix of the absolute path.
func ResolveSymlinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(ResolveSymlinks(parent), filepath.Base(path))
	}
	return path
}

// isWithin reports whether path is lexically dir or a descendant of it.
func isWithin(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// removeAll is os.RemoveAll that also removes the content of read-only directories.
func removeAll(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	restoreDirPermissions(path)
	return os.RemoveAll(path)
}

// restoreDirPermissions gives the owner full permissions on the directories at and under path. It
// ignores errors, which the caller's next operation reports.
func restoreDirPermissions(path string) {
	_ = filepath.WalkDir(path, func(dir string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o700 != 0o700 {
				_ = os.Chmod(dir, info.Mode()|0o700)
			}
		}
		return nil
	})
}

// MeasureSize returns the total size of the regular files at and under paths. It ignores errors.
func MeasureSize(paths ...string) (bytes int64) {
	for _, path := range paths {
		_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if info, err := entry.Info(); err == nil {
					bytes += info.Size()
				}
			}
			return nil
		})
	}
	return bytes
}

// withFileLock calls action while it holds an exclusive lock on the file path.
func withFileLock(path string, action func() error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock := flock.New(path)
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	defer lock.Close()
	return action()
}

// listChildren lists dir in Git's format: relative to rootDir, with a slash after each directory.
func listChildren(rootDir, dir string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(rootDir, dir))
	names := make([]string, len(entries))
	for i, entry := range entries {
		if names[i] = path.Join(dir, entry.Name()); entry.IsDir() {
			names[i] += "/"
		}
	}
	return names, err
}

// excludePaths returns the members of names that are not at or under a member of paths.
func excludePaths(paths, names []string) []string {
	set := make(map[string]bool, len(paths))
	for _, name := range paths {
		set[path.Clean(name)] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		for name = path.Clean(name); name != "." && !set[name]; {
			name = path.Dir(name)
		}
		return name != "."
	})
}
