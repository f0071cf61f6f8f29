package sandbox

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"strings"

	"hop/internal/environ"
	"hop/internal/git"

	"github.com/bmatcuk/doublestar/v4"
)

// Env files are near the root directory, so these limits make the search independent of project
// size.
const envSearchMaxDepth, envSearchMaxDirs = 3, 150

// warnOfMissingEnvFiles adds a note that lists the root's env files that are not in the workspace.
func (b *Sandbox) warnOfMissingEnvFiles() {
	var missing []string
	dirs := []string{""}
	for i := 0; i < len(dirs) && i < envSearchMaxDirs; i++ {
		if !isDir(filepath.Join(b.Dir, dirs[i])) {
			continue // the directory is not tracked
		}
		children, _ := listChildren(b.slot.pool.repo.Dir, dirs[i]) // an error only shortens the note
		for _, name := range children {
			switch base := path.Base(name); {
			case strings.HasSuffix(name, "/"):
				if name != ".git/" && strings.Count(name, "/") <= envSearchMaxDepth {
					dirs = append(dirs, name)
				}
			case (strings.HasPrefix(base, ".env") || strings.HasSuffix(base, ".env") || base == ".dev.vars") && b.isMissing(name):
				missing = append(missing, name)
			}
		}
	}
	if len(missing) > 0 {
		b.addNote("the workspace does not have %s; list ignored files in %s to copy them into it", git.FormatPaths(missing), includeFile)
	}
}

// warnOfMissingHooks adds a note if hooksPath exists only in the root, as when a package manager
// generates it. Commits in the workspace would then skip the user's hooks.
func (b *Sandbox) warnOfMissingHooks(hooksPath string) {
	if filepath.IsLocal(hooksPath) && exists(filepath.Join(b.slot.pool.repo.Dir, hooksPath)) && !exists(filepath.Join(b.Dir, hooksPath)) {
		b.addNote("the Git hooks in %q are missing from the workspace; create them in workspace.setup, or list them in %s", hooksPath, includeFile)
	}
}

// editableInstallGlob matches the files that point Python to the source of an editable install.
const editableInstallGlob = "lib/python*/site-packages/{*.pth,*.egg-link,__editable__*.py}"

// warnOfPythonEnvironments adds a note for each Python environment that is unavailable in the
// workspace, or would import the root's code instead of the workspace's.
func (b *Sandbox) warnOfPythonEnvironments() {
	pool := b.slot.pool
	active := environ.Get(pool.env, "VIRTUAL_ENV")
	if mapped := b.mapRootPath(active); mapped != active && !exists(mapped) && pool.policy.Workspace.SetupCommand == "" {
		b.addNote("the Python environment %s belongs to your checkout and is not used; create one for the workspace in workspace.setup", active)
	}
	seen := map[string]bool{"": true}
	for _, prefix := range []string{
		b.mapRootPath(active), b.mapRootPath(environ.Get(pool.env, "CONDA_PREFIX")),
		filepath.Join(b.Dir, ".venv"), filepath.Join(b.Dir, "venv"), resolveUserDir(pool.env, "PYTHONUSERBASE", ".local"),
	} {
		if !seen[prefix] && hasEditableInstall(prefix, pool.repo.Dir) {
			b.addNote("the Python environment %s imports code from your checkout, so tests may miss changes in the workspace; create one for the workspace in workspace.setup", prefix)
		}
		seen[prefix] = true
	}
}

func hasEditableInstall(prefix, root string) bool {
	names, _ := doublestar.Glob(os.DirFS(prefix), editableInstallGlob) // fails only for a malformed pattern
	for _, name := range names {
		text, _ := os.ReadFile(filepath.Join(prefix, name)) // Python also ignores an unreadable file
		for _, end := range []string{"/", "\n", "'", `"`} {
			if bytes.Contains(append(text, '\n'), []byte(root+end)) {
				return true
			}
		}
	}
	return false
}
