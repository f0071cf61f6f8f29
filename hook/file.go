package hook

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

// writeFile atomically replaces the file at path, unless its content is already data. It preserves
// symlinks and the file mode, and creates files and directories for the owner only.
func writeFile(path string, data []byte) error {
	path = followSymlinks(path)
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// writeFiles writes files, which maps paths relative to dir to their content.
func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		if err := writeFile(filepath.Join(dir, name), []byte(content)); err != nil {
			return err
		}
	}
	return nil
}

// followSymlinks returns the final target of path, which need not exist.
func followSymlinks(path string) string {
	for range 40 { // the kernel's limit
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		dir, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			break
		}
		path = resolvePath(dir, target)
	}
	return path
}

// removeEmptyParents removes the empty directories between rootDir and path.
func removeEmptyParents(rootDir, path string) {
	prefix := filepath.Clean(rootDir) + string(filepath.Separator)
	for dir := filepath.Dir(path); strings.HasPrefix(dir, prefix) && syscall.Rmdir(dir) == nil; {
		dir = filepath.Dir(dir)
	}
}

// resolvePhysicalPath makes path absolute and resolves its symlinks, skipping a step that fails.
func resolvePhysicalPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
