package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/proc"
	"hop/internal/redact"
	"hop/internal/usererr"
)

// generatedDirThreshold is the file count above which a directory that workspace.setup creates is
// provisioned as a whole. In a smaller one, files that an agent adds later are still recorded.
const generatedDirThreshold = 100

// maxSetupOutputBytes limits the output of workspace.setup that is searched for a denied write.
const maxSetupOutputBytes = 24 << 10

// setupRecord describes the last run of workspace.setup in a slot.
type setupRecord struct {
	Command          string            `json:"command"` // empty unless the run succeeded and is still valid
	InputGlobs       []string          `json:"globs"`
	Commit           git.Hash          `json:"commit"`
	InputDigests     map[string]string `json:"inputs"`    // keyed by path
	IgnoredOutputs   []string          `json:"made"`      // ignored paths that it created
	UnignoredOutputs []string          `json:"unignored"` // other paths that it created
	Reads            *setupReads       `json:"reads,omitempty"`
}

// RunSetup runs workspace.setup, unless it has succeeded in this slot with the same command and
// inputs, declared or read, and all of its output still exists. The first call after Acquire or
// AcquireCheck deletes the output of the last run before it starts another. Unignored output is
// added to ProvisionedPaths, even on failure, so no agent may write to the workspace during the call.
func (b *Sandbox) RunSetup(ctx context.Context, output io.Writer) (ran bool, err error) {
	settings := b.slot.pool.policy.Workspace
	isUnused := b.isUnused
	b.isUnused = false
	if settings.SetupCommand == "" || b.isSetupCurrent(ctx) {
		return false, nil
	}
	b.previousSetup = b.slot.Setup
	setup := &setupRecord{InputGlobs: settings.SetupInputs, Commit: b.slot.Commit}
	if last := b.slot.Setup; last != nil {
		setup.IgnoredOutputs, setup.UnignoredOutputs = last.IgnoredOutputs, last.UnignoredOutputs
	}
	b.slot.Setup = setup
	if err := b.slot.save(); err != nil {
		return false, err
	}
	if isUnused && (b.previousSetup != nil || b.slot.isCheck()) {
		if err := b.removeOutput(ctx); err != nil {
			return false, fmt.Errorf("delete the previous output of workspace.setup: %w", err)
		}
	}
	before, err := b.listContents(ctx)
	if err != nil {
		return false, err
	}
	files, err := b.Repo.ListVisibleFiles(ctx)
	if err != nil {
		return false, err
	}
	var runErr error
	setup.Reads = b.recordReads(append(excludePaths(b.slot.provisionedPaths(), files), b.slot.IncludedPaths...), func() { runErr = b.runSetupCommand(ctx, output) })
	setup.Reads.MissingFiles = before.Missing
	if runErr == nil && b.slot.isCheck() {
		runErr = b.saveOutputManifest(ctx)
	}
	// The output of a cancelled run must not be recorded as the agent's changes either.
	if err := b.recordSetup(context.WithoutCancel(ctx), before); err != nil {
		return true, errors.Join(runErr, err)
	}
	if runErr == nil {
		setup.Command = settings.SetupCommand
	}
	b.copyRecordFields()
	return true, errors.Join(runErr, b.slot.save())
}

func (b *Sandbox) runSetupCommand(ctx context.Context, output io.Writer) error {
	settings := b.slot.pool.policy.Workspace
	timeoutCtx, cancel := context.WithTimeout(ctx, settings.SetupTimeout.Duration())
	defer cancel()
	fmt.Fprintln(output, "hop: setting up the workspace:", redact.SanitizeLine(settings.SetupCommand, 0))
	retained := redact.NewOutputBuffer(maxSetupOutputBytes)
	result, err := b.Run(timeoutCtx, settings.SetupCommand, io.MultiWriter(retained, output))
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case timeoutCtx.Err() != nil:
		return usererr.New(usererr.Failed, "workspace.setup %q timed out after %s", settings.SetupCommand, settings.SetupTimeout).
			WithHint("raise workspace.setup_timeout in hop.toml")
	case err != nil:
		return fmt.Errorf("run workspace.setup %q: %w", settings.SetupCommand, err)
	case result.Exit.Status() == 0:
		return nil
	case result.Exit.Status() == proc.NotFoundStatus:
		return usererr.New(usererr.NotFound, "a command in workspace.setup %q was not found", settings.SetupCommand).
			WithHint("install it, or correct workspace.setup in hop.toml and run `hop trust`")
	}
	hint := cmp.Or(b.ExplainDenial(retained.Text().String()),
		"make workspace.setup in hop.toml work in a fresh clone, with the ignored files that it needs in workspace.include; then run `hop trust`")
	return usererr.New(usererr.Failed, "workspace.setup %q failed with status %d in %s", settings.SetupCommand, result.Exit.Status(), b.Dir).WithHint("%s", hint)
}

// workspaceContents is the differences between a workspace and its commit.
type workspaceContents struct {
	git.WorktreeChanges
	untracked, ignored []string
}

func (b *Sandbox) listContents(ctx context.Context) (c workspaceContents, err error) {
	var errs [3]error
	c.WorktreeChanges, errs[0] = b.Repo.ReadWorktreeChanges(ctx)
	c.untracked, errs[1] = b.Repo.ListUntrackedPaths(ctx)
	c.ignored, errs[2] = b.Repo.ListIgnoredPaths(ctx)
	return c, errors.Join(errs[:]...)
}

// recordSetup records the paths that workspace.setup added to before, and its inputs after the run.
func (b *Sandbox) recordSetup(ctx context.Context, before workspaceContents) error {
	after, err := b.listContents(ctx)
	if err != nil {
		return err
	}
	setup := b.slot.Setup
	b.pruneSetupRecord()
	for _, name := range excludePaths(setup.IgnoredOutputs, after.ignored) {
		if !slices.Contains(before.ignored, name) || b.slot.pool.keepPatterns().matches(name) {
			setup.IgnoredOutputs = append(setup.IgnoredOutputs, path.Clean(name))
		}
	}
	created := excludePaths(slices.Concat(setup.UnignoredOutputs, before.Untracked), after.Untracked)
	for _, name := range excludePaths(before.untracked, after.untracked) {
		if rest := excludePaths([]string{name}, created); len(created)-len(rest) > generatedDirThreshold {
			created, setup.UnignoredOutputs = rest, append(setup.UnignoredOutputs, path.Clean(name))
		}
	}
	for _, name := range created {
		setup.UnignoredOutputs = append(setup.UnignoredOutputs, path.Clean(name))
	}
	if modified := excludePaths(before.Modified, after.Modified); len(modified) > 0 {
		b.addNote("workspace.setup modified tracked files (%s); use a command that does not, such as `npm ci` for `npm install`", git.FormatPaths(modified))
	}
	hooksPath, err := b.Repo.ReadConfig(ctx, "core.hooksPath")
	if err != nil {
		return err
	}
	b.warnOfMissingHooks(hooksPath)
	files, err := b.Repo.ListVisibleFiles(ctx)
	setup.InputDigests = b.hashInputs(excludePaths(b.slot.provisionedPaths(), files))
	return err
}

// pruneSetupRecord removes deleted outputs from the setup record and, if there are any, invalidates
// it.
func (b *Sandbox) pruneSetupRecord() {
	if setup := b.slot.Setup; setup != nil && slices.ContainsFunc(slices.Concat(setup.IgnoredOutputs, setup.UnignoredOutputs), b.isMissing) {
		setup.Command, setup.IgnoredOutputs, setup.UnignoredOutputs = "", slices.DeleteFunc(setup.IgnoredOutputs, b.isMissing), slices.DeleteFunc(setup.UnignoredOutputs, b.isMissing)
	}
}

// isSetupCurrent reports whether the last run of workspace.setup is still valid.
func (b *Sandbox) isSetupCurrent(ctx context.Context) bool {
	b.pruneSetupRecord()
	settings, setup := b.slot.pool.policy.Workspace, b.slot.Setup
	return setup != nil && setup.Command == settings.SetupCommand && slices.Equal(setup.InputGlobs, settings.SetupInputs) && b.hasSameSetupInputs(ctx)
}

// hasSameSetupInputs compares the inputs with those of the last run. It reads only that run's
// inputs and the files committed since. On an error it returns false.
func (b *Sandbox) hasSameSetupInputs(ctx context.Context) bool {
	setup := b.slot.Setup
	changes, err := b.slot.pool.repo.ListChanges(ctx, setup.Commit, b.slot.Commit)
	return err == nil && maps.Equal(setup.InputDigests, b.hashInputs(slices.AppendSeq(git.ListChangedPaths(changes), maps.Keys(setup.InputDigests)))) &&
		b.hasSameReads(changes) && !b.hasRelevantEntryChange(ctx, changes)
}

// hasRelevantEntryChange reports whether changes create or delete a path whose existence
// workspace.setup may depend on. On an error it returns true.
func (b *Sandbox) hasRelevantEntryChange(ctx context.Context, changes []git.Change) bool {
	changes = slices.DeleteFunc(changes, func(change git.Change) bool { return change.Old != (git.Entry{}) && change.Kind != git.Deleted })
	if len(changes) == 0 {
		return false
	}
	commit, err := b.Repo.ReadCommit(ctx, b.slot.Setup.Commit)
	if err != nil {
		return true
	}
	oldTree := b.Repo.NewTreeReader(commit.Tree)
	defer oldTree.Close()
	loadScripts := sync.OnceValue(b.loadSetupScripts)
	for _, change := range changes {
		// name becomes the outermost path that was created or deleted with the file.
		name := change.Path
		for dir := path.Dir(name); dir != "."; name, dir = dir, path.Dir(dir) {
			entry, err := oldTree.FindEntry(ctx, dir)
			if err != nil {
				return true
			}
			if entry != (git.Entry{}) && !b.isMissing(dir) {
				break
			}
		}
		if b.mayDependOnEntry(name, name != change.Path, loadScripts) {
			return true
		}
	}
	return false
}

// hashInputs returns the digests of the readable members of files that match
// workspace.setup_inputs.
func (b *Sandbox) hashInputs(files []string) map[string]string {
	globs := b.slot.pool.policy.Workspace.SetupInputs
	digests := map[string]string{}
	// A glob that is a literal path may name an ignored file, which is not in files.
	for _, name := range slices.Concat(files, globs) {
		if !policy.MatchGlobs(globs, name) {
			continue
		}
		if info, err := os.Stat(filepath.Join(b.Dir, name)); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if content, err := os.ReadFile(filepath.Join(b.Dir, name)); err == nil {
			digests[name] = fmt.Sprintf("%x", sha256.Sum256(content))
		}
	}
	return digests
}
