package hook

import (
	"cmp"
	_ "embed"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hop/internal/usererr"
)

// Scope selects the user's or the project's settings.
type Scope string

// The values of Scope.
const (
	User    Scope = "user"
	Project Scope = "project"
)

// InstallTarget describes where hooks are installed, and the command that they run.
type InstallTarget struct {
	Scope Scope
	// Root is the user's checkout. Only the Project scope needs it.
	Root string
	Home string
	// Env contains any variables that override a harness's configuration directory.
	Env []string
	// HookCommand runs hop-hook by an absolute path.
	HookCommand []string
	// WorkspacesDir is the directory that the agent must be allowed to write. It must exist, and
	// Uninstall needs the same value as Install.
	WorkspacesDir string
}

// resolveConfigDir returns the value of variable in Env, or else defaultDir relative to Home.
func (t InstallTarget) resolveConfigDir(variable, defaultDir string) string {
	return cmp.Or(environment(t.Env).get(variable), resolvePath(t.Home, defaultDir))
}

// selectDir returns userDir in the User scope, and otherwise projectDir relative to Root.
func (t InstallTarget) selectDir(userDir, projectDir string) string {
	if t.Scope == User {
		return userDir
	}
	return filepath.Join(t.Root, projectDir)
}

// InstallState is the state of Hop's hooks in a harness's settings.
type InstallState string

// The values of InstallState.
const (
	NotInstalled InstallState = "not installed"
	Installed    InstallState = "installed"
	// Outdated hooks are incomplete or run a different command. Install updates them.
	Outdated InstallState = "outdated"
)

// InstallReport is the result of Install, Uninstall or ReadStatus.
type InstallReport struct {
	// State is the state after the call.
	State InstallState `json:"state"`
	// Files are the paths that contain, or would contain, Hop's entries.
	Files []string `json:"files"`
	// Written and Removed are the files that the call changed.
	Written []string `json:"written"`
	Removed []string `json:"removed"`
	// Exclude lists the project files, relative to Root, that contain only Hop's entries. They
	// contain machine-specific paths, so Git should ignore them.
	Exclude []string `json:"exclude"`
	// Steps are the manual steps that remain for the user.
	Steps []string `json:"steps"`
}

// fileEdit adds Hop's entries to one file, or removes them. apply takes the file's content, which
// is "" for a missing file, and returns it with the entries and without them.
type fileEdit struct {
	path  string
	apply func(text string) (installed, uninstalled string, err error)
}

// editPlan holds a file's current content, and its content after Install and after Uninstall.
type editPlan struct {
	path                            string
	current, installed, uninstalled string
}

// Install adds Hop's hooks to the harness's settings and preserves all other content. If any file
// is malformed, it modifies none. It is idempotent.
func (h *Harness) Install(target InstallTarget) (InstallReport, error) {
	report, plans, err := h.planInstallation(target)
	if err != nil {
		return report, err
	}
	report.State = Installed
	if h.manualStep != "" {
		report.Steps = []string{strings.ReplaceAll(h.manualStep, "WORKSPACES_DIR", target.WorkspacesDir)}
	}
	return report, report.applyPlans(plans, func(p editPlan) string { return p.installed })
}

// Uninstall removes Hop's entries, and any file or directory that this leaves empty. If any file is
// malformed, it modifies none.
func (h *Harness) Uninstall(target InstallTarget) (InstallReport, error) {
	report, plans, err := h.planInstallation(target)
	if err != nil {
		return report, err
	}
	report.State = NotInstalled
	err = report.applyPlans(plans, func(p editPlan) string { return p.uninstalled })
	for _, path := range report.Removed {
		removeEmptyParents(target.selectDir(target.Home, "."), path)
	}
	return report, err
}

// ReadStatus reports the installation state without modifying any file.
func (h *Harness) ReadStatus(target InstallTarget) (InstallReport, error) {
	report, _, err := h.planInstallation(target)
	return report, err
}

func (h *Harness) planInstallation(target InstallTarget) (InstallReport, []editPlan, error) {
	report := InstallReport{Files: []string{}, Written: []string{}, Removed: []string{}, Exclude: []string{}, Steps: []string{}}
	plans, err := planEdits(h.listEdits(h, target))
	if err != nil {
		return report, nil, err
	}
	hasHooks, isComplete := false, true
	for _, p := range plans {
		hasHooks = hasHooks || strings.Contains(p.current, installedFlag) && p.current != p.uninstalled
		isComplete = isComplete && p.current == p.installed
		if p.installed == "" {
			continue
		}
		report.Files = append(report.Files, p.path)
		if rel, err := filepath.Rel(target.Root, p.path); err == nil && target.Scope == Project && p.uninstalled == "" {
			report.Exclude = append(report.Exclude, filepath.ToSlash(rel))
		}
	}
	switch {
	case isComplete:
		report.State = Installed
	case hasHooks:
		report.State = Outdated
	default:
		report.State = NotInstalled
	}
	return report, plans, nil
}

func planEdits(edits []fileEdit) ([]editPlan, error) {
	var plans []editPlan
	for _, e := range edits {
		data, err := os.ReadFile(e.path)
		p := editPlan{path: e.path, current: string(data)}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			p.installed, p.uninstalled, err = e.apply(p.current)
		}
		if err != nil {
			return nil, usererr.New(usererr.Invalid, "cannot change %s: %w; nothing was written", e.path, err).
				WithHint("correct that file, then run this again")
		}
		plans = append(plans, p)
	}
	return plans, nil
}

// applyPlans writes the content that selectContent returns to each file. "" deletes the file.
func (r *InstallReport) applyPlans(plans []editPlan, selectContent func(editPlan) string) error {
	for _, p := range plans {
		text := selectContent(p)
		if text == p.current {
			continue
		}
		if text == "" && followSymlinks(p.path) == p.path {
			if err := os.Remove(p.path); err != nil {
				return err
			}
			r.Removed = append(r.Removed, p.path)
			continue
		}
		if text == "" && filepath.Ext(p.path) == ".json" { // a symlink is preserved, so its target must stay valid JSON
			text = "{}\n"
		}
		if err := writeFile(p.path, []byte(text)); err != nil {
			return err
		}
		r.Written = append(r.Written, p.path)
	}
	return nil
}

// ownedFileMarker identifies a file that Hop generated and that contains no installedFlag.
const ownedFileMarker = "Written by Hop, which replaces or removes this file as a whole."

// newOwnedFileEdits returns the edits for files under dir that Hop generates entirely. An edit
// fails if the existing file was not generated by Hop.
func newOwnedFileEdits(dir string, files map[string]string) []fileEdit {
	var edits []fileEdit
	for _, name := range slices.Sorted(maps.Keys(files)) {
		edits = append(edits, fileEdit{filepath.Join(dir, name), func(text string) (installed, uninstalled string, err error) {
			if text != "" && !strings.Contains(text, ownedFileMarker) && !strings.Contains(text, installedFlag) {
				err = errors.New("the existing file was not generated by Hop")
			}
			return files[name], "", err
		}})
	}
	return edits
}

// skill is the instructions for an agent that has no hooks on how to use Hop's commands.
//
//go:embed SKILL.md
var skill string

// InstallSkill writes the skill for target.Scope, and returns the paths written. Claude Code reads
// only its own directory; every other harness reads .agents. It fails if a skill of the same name
// was not generated by Hop.
func InstallSkill(target InstallTarget) ([]string, error) {
	agentsDir := target.selectDir(filepath.Join(target.Home, ".agents"), ".agents")
	claudeDir := target.selectDir(target.resolveConfigDir("CLAUDE_CONFIG_DIR", ".claude"), ".claude")
	files := map[string]string{"skills/hop/SKILL.md": skill + "\n<!-- " + ownedFileMarker + " -->\n"}
	plans, err := planEdits(append(newOwnedFileEdits(agentsDir, files), newOwnedFileEdits(claudeDir, files)...))
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, p := range plans {
		if err := writeFile(p.path, []byte(p.installed)); err != nil {
			return paths, err
		}
		paths = append(paths, p.path)
	}
	return paths, nil
}
