package sandbox

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"hop/internal/git"
	"hop/internal/policy"
)

// readTrace is the result of traceReads.
type readTrace struct{ openedFiles, listedDirs map[string]bool }

// setupReads describes what a run of workspace.setup read from the workspace's sources.
type setupReads struct {
	FileDigests map[string]string `json:"files"` // keyed by path
	// SourceDirs are the directories in which any new or deleted file invalidates the run.
	SourceDirs []string `json:"source_dirs"`
	// ManifestDirs are the root and the directories in which it opened workspace.setup_inputs.
	// Package managers list these, but use few of the other files.
	ManifestDirs []string `json:"manifest_dirs"`
	// MissingFiles were tracked, but deleted from the workspace.
	MissingFiles []string `json:"missing"`
}

// listAncestorDirs returns the set of directories that contain files, at any depth.
func listAncestorDirs(files []string) map[string]bool {
	dirs := map[string]bool{".": true}
	for _, name := range files {
		for dir := path.Dir(path.Clean(name)); !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	return dirs
}

// recordReads calls action and returns what it read among sources. Without a complete trace, it
// assumes that action read all of them.
func (b *Sandbox) recordReads(sources []string, action func()) *setupReads {
	dirs := listAncestorDirs(sources)
	trace := traceReads(b.Dir, dirs, action)
	reads := &setupReads{FileDigests: map[string]string{}}
	sourceDirs, manifestDirs := map[string]bool{}, map[string]bool{}
	for _, name := range sources {
		if trace != nil && !trace.openedFiles[name] {
			continue
		}
		reads.FileDigests[name] = b.hashFile(name)
		if dir := path.Dir(name); policy.MatchGlobs(b.slot.pool.policy.Workspace.SetupInputs, name) {
			manifestDirs[dir] = true
		} else if dir != "." || trace == nil || trace.listedDirs[dir] {
			sourceDirs[dir] = true
		}
	}
	for dir := range dirs {
		if trace == nil || trace.listedDirs[dir] && !manifestDirs[dir] {
			sourceDirs[dir] = true
		}
	}
	manifestDirs["."] = true // the command may test for a file there without opening any
	reads.SourceDirs, reads.ManifestDirs = slices.Sorted(maps.Keys(sourceDirs)), slices.Sorted(maps.Keys(manifestDirs))
	return reads
}

// hashFile returns the digest of name's content and executable bit, or "" if name is not a
// readable regular file.
func (b *Sandbox) hashFile(name string) string {
	info, err := os.Stat(filepath.Join(b.Dir, name))
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(filepath.Join(b.Dir, name))
	if err != nil {
		return ""
	}
	defer file.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err != nil {
		return ""
	}
	return fmt.Sprintf("%x %o", digest.Sum(nil), info.Mode()&0o100)
}

// hasSameReads reports whether workspace.setup would read the same data as in its last run, after
// which changes were committed.
func (b *Sandbox) hasSameReads(changes []git.Change) bool {
	reads := b.slot.Setup.Reads
	if reads == nil || slices.ContainsFunc(reads.MissingFiles, func(name string) bool { return !b.isMissing(name) }) {
		return false
	}
	for _, change := range changes {
		// The trace has neither the links that were followed nor the files of submodules.
		if change.Old.Mode == git.ModeSymlink || change.Old.Mode == git.ModeSubmodule || change.New.Mode == git.ModeSubmodule {
			return false
		}
	}
	for name, digest := range reads.FileDigests {
		if b.hashFile(name) != digest {
			return false
		}
	}
	return true
}

// mayDependOnEntry reports whether workspace.setup may depend on the existence of name, a file or a
// directory that was created or deleted. loadScripts returns the result of loadSetupScripts.
func (b *Sandbox) mayDependOnEntry(name string, isDirectory bool, loadScripts func() [][]byte) bool {
	reads, dir, base := b.slot.Setup.Reads, path.Dir(name), path.Base(name)
	if slices.Contains(reads.SourceDirs, dir) {
		return true
	}
	// A failed lookup causes no event. Tools look for directories such as patches/, for their
	// configuration, and for the files that the command, a script or a manifest names.
	isManifestDir := slices.Contains(reads.ManifestDirs, dir)
	if isManifestDir && (isDirectory || strings.HasPrefix(base, ".") || isBuildConfig(base)) {
		return true
	}
	hasReference := func(text []byte) bool {
		if !isManifestDir {
			return bytes.Contains(text, []byte(name))
		}
		return containsFileName(text, base) || path.Ext(base) != "" && containsFileName(text, "*"+path.Ext(base))
	}
	return slices.ContainsFunc(loadScripts(), hasReference)
}

// maxScriptBytes is the size above which a file is assumed to be data, which names no other file.
const maxScriptBytes = 64 << 10

// loadSetupScripts returns the command of workspace.setup, and the content of the files that it
// read, other than lock files.
func (b *Sandbox) loadSetupScripts() [][]byte {
	scripts := [][]byte{[]byte(b.slot.pool.policy.Workspace.SetupCommand)}
	for name, digest := range b.slot.Setup.Reads.FileDigests {
		if info := b.Repo.StatPath(name); digest != "" && info != nil && info.Size() <= maxScriptBytes && !strings.Contains(path.Base(name), "lock") {
			text, _ := os.ReadFile(filepath.Join(b.Dir, name)) // hasSameReads has just read it
			scripts = append(scripts, text)
		}
	}
	return scripts
}

// containsFileName reports whether text has name as a whole word or path component.
func containsFileName(text []byte, name string) bool {
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"'`/\\;&|<>()[]{}=,:", r) }) {
		if string(word) == name {
			return true
		}
	}
	return false
}

// IsSetupInput reports whether name matches workspace.setup_inputs, or was read by the last run of
// workspace.setup or by the one that RunSetup replaced.
func (b *Sandbox) IsSetupInput(name string) bool {
	hasRead := func(setup *setupRecord) bool {
		return setup != nil && setup.Reads != nil && setup.Reads.FileDigests[name] != ""
	}
	return policy.MatchGlobs(b.slot.pool.policy.Workspace.SetupInputs, name) || hasRead(b.slot.Setup) || hasRead(b.previousSetup)
}
