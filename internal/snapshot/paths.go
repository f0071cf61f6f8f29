package snapshot

import (
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Paths in this package are relative to the root of the working tree, whose own path is "".

func parentDir(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 0)] }

func joinPath(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// pathSet is a set of paths. A member also matches all of its descendants.
type pathSet map[string]bool

func newPathSet(paths []string) pathSet {
	set := pathSet{}
	for _, p := range paths {
		set[path.Clean(p)] = true
	}
	return set
}

// findAncestor returns the shortest member that is path or an ancestor of it, or "".
func (s pathSet) findAncestor(path string) (member string) {
	for ; path != ""; path = parentDir(path) {
		if s[path] {
			member = path
		}
	}
	return member
}

func (s pathSet) matches(path string) bool { return s.findAncestor(path) != "" }

// fileMetadata is the result of stat(2). Once isTimestampStable is true, it changes whenever the
// file does. Its field names are gob keys in cacheFile.
type fileMetadata struct {
	Inode             uint64
	Size              int64
	Modified, Changed int64 // mtime and ctime, in Unix nanoseconds
	Mode              uint32
	Linked            bool // the file has more than one hard link
}

func newFileMetadata(st *unix.Stat_t) fileMetadata {
	return fileMetadata{st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano(), uint32(st.Mode), st.Nlink > 1} //nolint:unconvert // the mode is narrower on macOS
}

func lstat(path string) (fileMetadata, error) {
	var st unix.Stat_t
	if err := unix.Lstat(path, &st); err != nil {
		return fileMetadata{}, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	return newFileMetadata(&st), nil
}

// stat follows symbolic links, and returns the zero value on any error.
func stat(path string) fileMetadata {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return fileMetadata{}
	}
	return newFileMetadata(&st)
}

func (s fileMetadata) hasType(fileType uint32) bool { return s.Mode&unix.S_IFMT == fileType }

// timestampResolution exceeds the lag of the kernel's coarse clock, which sets file timestamps.
const timestampResolution = 20 * time.Millisecond

// isTimestampStable reports whether any write after now will change the file's ctime.
func (s fileMetadata) isTimestampStable(now time.Time) bool {
	resolution := timestampResolution
	if s.Changed%int64(time.Second) == 0 {
		resolution += 2 * time.Second // the file system stores whole seconds
	}
	return s.Changed < now.Add(-resolution).UnixNano()
}

// isNotExist reports whether err means that a path does not exist.
func isNotExist(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)
}

// isMountPoint reports whether an untracked file is a mount point that bubblewrap created. While a
// sandboxed command runs, Claude Code has about two dozen, such as .bashrc and
// .claude/settings.json, so that the command cannot create those files. They are empty, read-only
// and hidden. So may a .gitkeep be, which belongs in the snapshot.
func isMountPoint(path string, metadata fileMetadata) bool {
	return metadata.Size == 0 && metadata.Mode&0o333 == 0 && strings.Contains("/"+path, "/.") && !strings.HasSuffix(path, "keep")
}
