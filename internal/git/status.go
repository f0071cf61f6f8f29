package git

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
)

// ListModifiedPaths lists the paths whose files differ from the index, including untracked files
// and excluding submodules. A nested repository is one path. An unreadable directory is an error.
// If useMonitor is true, Git queries its file system monitor, and starts it if necessary.
func (x Index) ListModifiedPaths(ctx context.Context, config *AddConfig, useMonitor bool) ([]string, error) {
	c := x.newInvocation("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all")
	// Git uses the untracked cache only for the mode in status.showUntrackedFiles.
	c.config = slices.Concat(c.config, []string{"core.untrackedCache=true", "status.showUntrackedFiles=all", fmt.Sprint("core.fsmonitor=", useMonitor)})
	// Optional locks let Git save the refreshed index for the next run. In a sparse checkout, that
	// would make an excluded file that existed briefly count as deleted.
	c.env = []string{"LANGUAGE=C", fmt.Sprint("GIT_OPTIONAL_LOCKS=", !config.Sparse)}
	var stdout bytes.Buffer
	stderr, err := x.repo.execute(ctx, c, &stdout)
	if err != nil {
		return nil, err
	}
	var paths []string
	for warning := range strings.SplitSeq(stderr, "\n") {
		if isReadFailure(warning) {
			return nil, fmt.Errorf("git status: %s", warning)
		}
		// Git reports a file as unchanged if a symbolic link loop has replaced its directory.
		if path, ok := strings.CutSuffix(warning, ": Too many levels of symbolic links"); ok && !strings.HasPrefix(path, "warning: ") {
			paths = append(paths, path)
		}
	}
	for _, record := range splitNUL(stdout.Bytes()) {
		if record[1] != ' ' {
			paths = append(paths, strings.Clone(strings.TrimSuffix(record[3:], "/")))
		}
	}
	return paths, nil
}

// isReadFailure reports whether warning means that Git skipped an unreadable part of the working
// tree. Warnings about Git's own files outside the working tree have absolute paths.
func isReadFailure(warning string) bool {
	if strings.Contains(warning, "could not open directory") {
		return !strings.HasSuffix(warning, "No such file or directory") && !strings.HasSuffix(warning, "Not a directory")
	}
	unreadable := strings.HasSuffix(warning, "Permission denied") || strings.HasSuffix(warning, "Input/output error")
	return unreadable && !strings.Contains(warning, "unable to access '/")
}

// ReadMonitorStatus reports whether Git supports a file system monitor, and whether one is running
// for this working tree.
func (r *Repo) ReadMonitorStatus(ctx context.Context) (available, running bool) {
	err := r.runArgs(ctx, "fsmonitor--daemon", "status")
	return err == nil || hasExitCode(err, 1), err == nil
}

// StopMonitor stops the working tree's file system monitor.
func (r *Repo) StopMonitor(ctx context.Context) error {
	return r.runArgs(ctx, "fsmonitor--daemon", "stop")
}

// maxPathspecs is the most paths that are passed on one command line.
const maxPathspecs = 200

// ListUntrackedPaths lists the untracked paths, including ignored ones. A directory with no tracked
// file is one entry that ends in a slash. If paths is not empty, the result may omit others.
func (r *Repo) ListUntrackedPaths(ctx context.Context, paths ...string) ([]string, error) {
	if len(paths) > maxPathspecs {
		paths = nil
	}
	return r.listFiles(ctx, append([]string{"--others", "--directory", "--"}, paths...)...)
}

// ListTrackedPaths lists those of paths, which must not be empty, that the index has.
func (r *Repo) ListTrackedPaths(ctx context.Context, paths ...string) ([]string, error) {
	return r.listFiles(ctx, append([]string{"--cached", "--"}, paths...)...)
}

// ListUnignoredPaths lists the untracked files that are not ignored. A nested repository is one
// entry that ends in a slash.
func (r *Repo) ListUnignoredPaths(ctx context.Context) ([]string, error) {
	return r.listFiles(ctx, "--others", "--exclude-standard")
}

// ListIgnoredPaths lists the ignored paths. An ignored directory is one entry that ends in a slash.
func (r *Repo) ListIgnoredPaths(ctx context.Context) ([]string, error) {
	listed, err := r.listFiles(ctx, "--others", "--ignored", "--exclude-standard", "--directory")
	// Git also lists a directory that matches no pattern if all of its content is ignored. That
	// entry directly precedes the content.
	var paths []string
	for i, path := range listed {
		if i+1 == len(listed) || !strings.HasSuffix(path, "/") || !strings.HasPrefix(listed[i+1], path) {
			paths = append(paths, path)
		}
	}
	return paths, err
}

// ListVisibleFiles lists the tracked files and the untracked files that are not ignored.
func (r *Repo) ListVisibleFiles(ctx context.Context) ([]string, error) {
	return r.listFiles(ctx, "--cached", "--others", "--exclude-standard")
}

// WorktreeChanges is the differences between a working tree and its HEAD.
type WorktreeChanges struct {
	Head       Hash     // "" on an unborn branch
	IsOnBranch bool     // HEAD is not detached
	Modified   []string // tracked, and staged or modified on disk
	Missing    []string // tracked and deleted on disk, with nothing staged
	Untracked  []string // in the format of ListUnignoredPaths
}

// ListPaths returns all changed paths: the tracked ones in sorted order, then the untracked ones.
func (c WorktreeChanges) ListPaths() []string {
	tracked := slices.Concat(c.Modified, c.Missing)
	slices.Sort(tracked)
	return append(tracked, c.Untracked...)
}

// ReadWorktreeChanges compares the index and the files with HEAD, excluding submodules. Git may
// refresh the index, so that it need not read the same files again.
func (r *Repo) ReadWorktreeChanges(ctx context.Context) (WorktreeChanges, error) {
	return r.readStatus(ctx, checkoutConfig, "--untracked-files=all", "--ignore-submodules=all")
}

// ReadWorktreeStatus returns the commit at HEAD ("" on an unborn branch), and whether the working
// tree or a submodule has uncommitted changes. It writes nothing.
func (r *Repo) ReadWorktreeStatus(ctx context.Context) (head Hash, dirty bool, err error) {
	changes, err := r.WithEnv("GIT_OPTIONAL_LOCKS=0").readStatus(ctx, []string{"core.fsmonitor=false"}, "--untracked-files=normal", "--ignore-submodules=none")
	return changes.Head, len(changes.ListPaths()) > 0, err
}

// ListUncommittedPaths lists the modified, staged and untracked paths. It does not write the index.
func (r *Repo) ListUncommittedPaths(ctx context.Context) ([]string, error) {
	changes, err := r.WithEnv("GIT_OPTIONAL_LOCKS=0").readStatus(ctx, nil, "--untracked-files=all", "--ignore-submodules=dirty")
	return changes.ListPaths(), err
}

func (r *Repo) readStatus(ctx context.Context, config []string, options ...string) (changes WorktreeChanges, err error) {
	args := append([]string{"status", "-z", "--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames"}, options...)
	records, err := r.runRecords(ctx, invocation{args: args, config: config})
	for _, record := range records {
		switch {
		case strings.HasPrefix(record, "# branch.oid ") && !strings.HasSuffix(record, "(initial)"):
			changes.Head = Hash(skipFields(record, 2))
		case strings.HasPrefix(record, "# branch.head "):
			changes.IsOnBranch = skipFields(record, 2) != "(detached)"
		case strings.HasPrefix(record, "? "):
			changes.Untracked = append(changes.Untracked, skipFields(record, 1))
		case strings.HasPrefix(record, "1 .D "):
			changes.Missing = append(changes.Missing, skipFields(record, 8))
		case strings.HasPrefix(record, "1 "):
			changes.Modified = append(changes.Modified, skipFields(record, 8))
		case strings.HasPrefix(record, "u "):
			changes.Modified = append(changes.Modified, skipFields(record, 10))
		}
	}
	return changes, err
}

// skipFields returns record without its first n space-separated fields.
func skipFields(record string, n int) string {
	fields := strings.SplitN(record, " ", n+1)
	return fields[len(fields)-1]
}

func (r *Repo) listFiles(ctx context.Context, args ...string) ([]string, error) {
	return r.runRecords(ctx, invocation{args: append([]string{"ls-files", "-z"}, args...), config: checkoutConfig})
}
