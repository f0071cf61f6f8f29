package capture

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hop/ledger"
	"hop/sandbox"
)

// branchListPath returns the file that lists the branches which existed when a sandbox was acquired.
func branchListPath(acquired *sandbox.Sandbox) string {
	return filepath.Join(acquired.StateDir, "branches")
}

func writeBranchList(acquired *sandbox.Sandbox, names []string) error {
	return os.WriteFile(branchListPath(acquired), []byte(strings.Join(names, "\n")), 0o600)
}

// isCreatedByAgent reports whether the branch called name is newer than the session's sandbox, and
// neither the user's checkout nor another task has been on it since.
func (r *Recorder) isCreatedByAgent(ctx context.Context, name string) (bool, error) {
	list, readErr := os.ReadFile(branchListPath(r.Sandbox))
	info, statErr := os.Stat(branchListPath(r.Sandbox))
	if err := cmp.Or(readErr, statErr); errors.Is(err, fs.ErrNotExist) { // version 0.1.0 wrote no list
		return false, nil
	} else if err != nil || slices.Contains(strings.Split(string(list), "\n"), name) {
		return false, err
	}
	if head, err := r.Project.Ledger.LoadHead(ledger.AcceptedHead(name)); err != nil || head.CreatedAt.After(info.ModTime()) {
		return false, err
	}
	isUsers, err := r.Project.Root.OrFallback().HasCheckedOutSince(ctx, name, info.ModTime())
	return !isUsers, err
}
