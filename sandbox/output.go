package sandbox

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/proc"
)

// outputManifestFile, in a check's slot, maps each path that workspace.setup left to its metadata.
const outputManifestFile = "setup-output.json"

// checkRecord describes the output that checks have left in a slot.
type checkRecord struct {
	Commit     git.Hash `json:"commit"`   // the last one that was checked out
	IsReusable bool     `json:"reusable"` // every command since the last cleanup passed
}

// RunCheck is Run for a sandbox from AcquireCheck. Unless command exits with 0, the next
// AcquireCheck of the slot deletes what checks wrote to workspace.keep.
func (b *Sandbox) RunCheck(ctx context.Context, command string, output io.Writer) (proc.Result, error) {
	wasReusable := b.slot.LastCheck.IsReusable
	if err := b.InvalidateOutput(); err != nil {
		return proc.Result{}, err
	}
	result, err := b.Run(ctx, command, output)
	if err != nil || result.Exit.Status() != 0 {
		return result, err
	}
	b.slot.LastCheck.IsReusable = wasReusable
	return result, b.slot.save()
}

// InvalidateOutput makes the next AcquireCheck of the slot delete what checks wrote to workspace.keep.
func (b *Sandbox) InvalidateOutput() error {
	b.slot.LastCheck.IsReusable = false
	return b.slot.save()
}

var buildConfigPattern = regexp.MustCompile(`(?i)^((gnu)?makefile|hop\.toml|justfile|rakefile|cmakelists\.txt|meson\.build|pom\.xml|` +
	`(build|gulpfile|gruntfile|taskfile|turbo|nx)(\..*)?|[jt]sconfig.*\.json|.*\.config\.\w+|\.\w+rc(\.\w+)?|.*\.(mk|cmake|gyp|gradle|kts|\w\wproj|sh))$`)

// isBuildConfig reports whether name conventionally determines which files a build writes.
func isBuildConfig(name string) bool { return buildConfigPattern.MatchString(path.Base(name)) }

// isOutputReusable reports whether an incremental build of the slot's commit can start from the
// output of earlier checks. Build tools rebuild the output of a modified source, but do not delete
// an output that they no longer produce.
func (b *Sandbox) isOutputReusable(ctx context.Context) bool {
	// The root reads objects through a process that is already running.
	last, approvedPolicy, root := b.slot.LastCheck, b.slot.pool.policy, b.slot.pool.repo
	if !last.IsReusable {
		return false
	}
	changes, err := root.ListChanges(ctx, last.Commit, b.slot.Commit)
	if err != nil || len(changes) == 0 {
		return err == nil
	}
	parent, err := root.Resolve(ctx, string(last.Commit)+"^")
	var checkedChanges []git.Change
	if err == nil && parent != "" {
		if grandparent, _ := root.Resolve(ctx, string(b.slot.Commit)+"~2"); grandparent != parent { // they are equal after one landing
			if isForward, _ := root.IsAncestor(ctx, parent, b.slot.Commit); !isForward {
				return false
			}
		}
		checkedChanges, err = root.ListChanges(ctx, parent, last.Commit)
	}
	oldEntries := map[string]git.Entry{}
	for _, change := range checkedChanges {
		oldEntries[change.Path] = change.Old
	}
	return err == nil && !slices.ContainsFunc(changes, func(change git.Change) bool {
		isReverted := oldEntries[change.Path] == change.New
		isInvoked := func(check policy.Check) bool { return containsFileName([]byte(check.Command), path.Base(change.Path)) }
		return change.Kind == git.Deleted || isReverted || change.Old.Mode == git.ModeSubmodule || change.Old.Mode == git.ModeSymlink ||
			isBuildConfig(change.Path) || policy.MatchGlobs(approvedPolicy.Workspace.SetupInputs, change.Path) || slices.ContainsFunc(approvedPolicy.Checks, isInvoked)
	})
}

// removeStaleOutput returns the untracked files of a check's slot to their state after
// workspace.setup, unless isOutputReusable. If that needs a file that a check changed or deleted,
// it invalidates the setup record.
func (b *Sandbox) removeStaleOutput(ctx context.Context) error {
	s := b.slot
	if !b.isOutputReusable(ctx) {
		manifest := map[string]string{}
		if s.Setup != nil && s.Setup.Command != "" && s.Setup.Command == s.pool.policy.Workspace.SetupCommand {
			text, err := os.ReadFile(s.metadataPath(outputManifestFile))
			if err != nil || json.Unmarshal(text, &manifest, jsonOptions) != nil {
				s.Setup.Command = ""
			}
		}
		err := b.walkOutput(ctx, func(name, metadata string) error {
			if manifest[name] == metadata {
				delete(manifest, name)
				return nil
			}
			if err := removeAll(name); err != nil || metadata != directoryMetadata {
				return err
			}
			return fs.SkipDir
		})
		if err != nil {
			return fmt.Errorf("delete the output of earlier checks: %w", err)
		}
		if len(manifest) > 0 {
			s.Setup.Command = ""
		}
	}
	s.LastCheck = checkRecord{Commit: s.Commit, IsReusable: true}
	return nil
}

// saveOutputManifest records the current untracked files as the output of workspace.setup.
func (b *Sandbox) saveOutputManifest(ctx context.Context) error {
	manifest := map[string]string{}
	walkErr := b.walkOutput(ctx, func(name, metadata string) error {
		manifest[name] = metadata
		return nil
	})
	text, err := json.Marshal(manifest, jsonOptions)
	return errors.Join(walkErr, err, os.WriteFile(b.slot.metadataPath(outputManifestFile), text, 0o600))
}

const directoryMetadata = "directory"

// walkOutput calls visit with the absolute path and the metadata of everything at or under
// listOutputPaths. It follows no link.
func (b *Sandbox) walkOutput(ctx context.Context, visit func(name, metadata string) error) error {
	roots, err := b.listOutputPaths(ctx)
	for _, root := range roots {
		err = errors.Join(err, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			if entry.IsDir() {
				return visit(name, directoryMetadata)
			}
			info, err := entry.Info()
			if err != nil {
				return err
			}
			return visit(name, fmt.Sprint(info.Size(), info.ModTime().UnixNano(), uint32(info.Mode())))
		}))
	}
	return err
}

// listOutputPaths returns the absolute paths of the private build output, and of the untracked
// paths of the workspace and its submodules other than included ones.
func (b *Sandbox) listOutputPaths(ctx context.Context) ([]string, error) {
	untracked, err := b.listUntrackedRecursively(ctx, b.Repo)
	if err != nil {
		return nil, err
	}
	var included patterns
	for _, name := range b.slot.IncludedPaths {
		included = append(included, pattern{glob: globEscaper.Replace(name)})
	}
	var paths []string
	for _, name := range untracked {
		parts, err := b.listPathsToDelete(included, name)
		if err != nil {
			return nil, err
		}
		for _, part := range parts {
			paths = append(paths, filepath.Join(b.Dir, part))
		}
	}
	entries, _ := os.ReadDir(b.slot.dataPath("build")) // the directory may not exist yet
	for _, entry := range entries {
		paths = append(paths, b.slot.dataPath(filepath.Join("build", entry.Name())))
	}
	return paths, nil
}

// listUntrackedRecursively lists the untracked paths of repo and its submodules, relative to the
// workspace.
func (b *Sandbox) listUntrackedRecursively(ctx context.Context, repo *git.Repo) ([]string, error) {
	paths, err := repo.ListUntrackedPaths(ctx)
	for i, name := range paths {
		paths[i] = b.workspacePath(repo, name)
	}
	if err != nil || repo.StatPath(".gitmodules") == nil {
		return paths, err
	}
	submodules, err := repo.ListSubmodules(ctx)
	for _, submodule := range submodules {
		if nested, _ := repo.OpenNestedRepo(ctx, submodule.Path); nested != nil { // an empty submodule has no output
			nestedPaths, nestedErr := b.listUntrackedRecursively(ctx, nested)
			paths, err = append(paths, nestedPaths...), errors.Join(err, nestedErr)
		}
	}
	return paths, err
}

// removeOutput deletes listOutputPaths, so that workspace.setup starts as in a fresh clone. In an
// attempt's workspace, which may have restored work, it deletes only the output of the last run.
func (b *Sandbox) removeOutput(ctx context.Context) error {
	paths, err := b.listOutputPaths(ctx)
	setupOutputs := slices.Concat(b.slot.Setup.IgnoredOutputs, b.slot.Setup.UnignoredOutputs)
	for _, name := range paths {
		if b.slot.isCheck() || !isWithin(b.Dir, name) {
			err = errors.Join(err, removeAll(name))
			continue
		}
		for _, output := range setupOutputs {
			if output = filepath.Join(b.Dir, output); isWithin(output, name) {
				err = errors.Join(err, removeAll(name))
			} else if parent := filepath.Dir(output); isWithin(name, output) && ResolveSymlinks(parent) == parent {
				err = errors.Join(err, removeAll(output))
			}
		}
	}
	b.pruneSetupRecord()
	return err
}
