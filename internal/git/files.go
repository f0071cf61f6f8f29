package git

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The name prefixes of Hop's temporary files in a Git directory.
const (
	tempObjectPrefix   = "tmp_obj_hop_"
	tempCheckoutPrefix = "hop-write-"
	tempIndexPrefix    = "hop-draft-index-"
)

// ListTempFiles lists Hop's temporary files and directories in the Git directory, including those
// that a process still uses. It never lists Git's own.
func (r *Repo) ListTempFiles() []string {
	return globPaths(r.CommonDir, "objects/??/"+tempObjectPrefix+"*", tempCheckoutPrefix+"*", tempIndexPrefix+"*", "worktrees/*/"+tempCheckoutPrefix+"*", "worktrees/*/"+tempIndexPrefix+"*")
}

// globPaths returns the absolute paths under dir that match patterns. Unlike
// filepath.Glob, it treats glob characters in dir literally.
func globPaths(dir string, patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // fails only for a malformed pattern
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// RemoveExcludePattern removes from info/exclude only the lines that AddExcludePattern added.
func (r *Repo) RemoveExcludePattern(pattern string) error {
	path := filepath.Join(r.CommonDir, "info", "exclude")
	patterns, err := os.ReadFile(path)
	if os.IsNotExist(err) {
		return nil
	}
	// The added newline makes the pattern match in a file that was empty before.
	before, after, found := strings.Cut("\n"+string(patterns), "\n\n"+pattern+"\n")
	if err != nil || !found {
		return err
	}
	return os.WriteFile(path, []byte(before + "\n" + after)[1:], 0o666)
}

// AddExcludePattern appends pattern to info/exclude, unless the file already contains it.
func (r *Repo) AddExcludePattern(pattern string) error {
	path := filepath.Join(r.CommonDir, "info", "exclude")
	if patterns, err := readLine(path); err != nil || slices.Contains(strings.Fields(patterns), pattern) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = fmt.Fprintf(file, "\n%s\n", pattern)
	return err
}

// CopyFile creates target with the content, permissions and modification time of source. It fails
// if target exists.
//
// A copy of an index needs the modification time: Git compares it with each
// entry's to find the racily clean entries, whose metadata it cannot trust.
func CopyFile(source, target string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	return CopyOpenFile(file, target)
}

// CopyOpenFile is CopyFile for an open file, which must be at offset 0.
func CopyOpenFile(source *os.File, target string) error {
	info, err := source.Stat()
	if err != nil {
		return err
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_ = file.Chmod(info.Mode().Perm()) // some file systems do not support permissions
	_, err = io.Copy(file, source)
	return errors.Join(err, file.Close(), os.Chtimes(target, time.Time{}, info.ModTime()))
}

// readLine returns the content of path without its final newline, or "" if it does not exist.
func readLine(path string) (string, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(bytes.TrimSuffix(text, []byte("\n"))), err
}

// writeLine writes line and a newline to path, unless that is already its content.
func writeLine(path, line string) error {
	if actual, err := readLine(path); err != nil || actual == line {
		return err
	}
	return os.WriteFile(path, []byte(line+"\n"), 0o666)
}
