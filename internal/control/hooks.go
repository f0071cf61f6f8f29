package control

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hop/hook"
	"hop/internal/project"
	"hop/internal/usererr"
)

// HookTarget is the user's or a project's agent settings.
type HookTarget struct {
	hook.InstallTarget
	project *project.Project // nil for the user's
	user    *HookTarget      // set with project
}

// ScopeToProject returns the target for p's settings, given the target for the user's.
func (t HookTarget) ScopeToProject(p *project.Project) (HookTarget, error) {
	approvedPolicy, err := p.LoadApprovedPolicy()
	if err != nil {
		return HookTarget{}, err
	}
	scoped := HookTarget{t.InstallTarget, p, &t}
	scoped.Scope, scoped.Root, scoped.WorkspacesDir = hook.Project, p.Root.Dir, p.Pool(approvedPolicy).Dir()
	return scoped, nil
}

// HookReport is the state of one harness's hooks in one target.
type HookReport struct {
	Agent string     `json:"agent"`
	Scope hook.Scope `json:"scope"`
	hook.InstallReport
}

// HasChanges reports whether any file was written or removed.
func (r HookReport) HasChanges() bool { return len(r.Written)+len(r.Removed) > 0 }

// runForEach runs operation for each of harnesses, and stops at the first error.
func (t HookTarget) runForEach(harnesses []*hook.Harness, operation func(*hook.Harness, hook.InstallTarget) (hook.InstallReport, error)) ([]HookReport, error) {
	reports := []HookReport{}
	for _, harness := range harnesses {
		report, err := operation(harness, t.InstallTarget)
		if err != nil {
			return reports, err
		}
		reports = append(reports, HookReport{harness.Name, t.Scope, report})
	}
	return reports, nil
}

// ReadStatus returns the state of each harness's hooks in t and, after a project's, in the user's settings.
func (t HookTarget) ReadStatus(harnesses []*hook.Harness) ([]HookReport, error) {
	reports, err := t.runForEach(harnesses, (*hook.Harness).ReadStatus)
	if err != nil || t.user == nil {
		return reports, err
	}
	userReports, err := t.user.ReadStatus(harnesses)
	return append(reports, userReports...), err
}

// Install installs each harness's hooks. In a project, it makes Git ignore the files that
// contain only Hop's entries, and skips a harness whose files Git tracks. The reports are valid with an error.
func (t HookTarget) Install(ctx context.Context, harnesses []*hook.Harness, notify func(string)) ([]HookReport, error) {
	// A harness's sandbox cannot grant access to a directory that does not exist.
	if err := os.MkdirAll(t.WorkspacesDir, 0o700); err != nil {
		return []HookReport{}, err
	}
	var trackedErr error
	harnesses = slices.DeleteFunc(slices.Clone(harnesses), func(harness *hook.Harness) bool {
		err := t.requireUntrackedFiles(ctx, harness)
		trackedErr = errors.Join(trackedErr, err)
		return err != nil
	})
	reports, err := t.runForEach(harnesses, (*hook.Harness).Install)
	err = errors.Join(err, trackedErr)
	if t.project == nil {
		notify("the hooks act only in Hop projects; `hop init` makes a repository one")
		return reports, err
	}
	for _, report := range reports {
		for _, path := range report.Written {
			if name, _ := filepath.Rel(t.Root, path); !slices.Contains(report.Exclude, name) {
				notify(name + " now contains paths of this machine, so do not commit that change")
			}
		}
		for _, path := range report.Exclude {
			err = errors.Join(err, t.project.Root.AddExcludePattern("/"+path))
		}
	}
	return reports, err
}

// requireUntrackedFiles fails if installing harness's hooks would change a file that the project tracks.
func (t HookTarget) requireUntrackedFiles(ctx context.Context, harness *hook.Harness) error {
	if t.project == nil {
		return nil
	}
	status, err := harness.ReadStatus(t.InstallTarget)
	if err != nil || status.State == hook.Installed {
		return err
	}
	for _, path := range status.Files {
		physical, _ := filepath.EvalSymlinks(path) // "" for a file that does not exist
		name, isInProject := strings.CutPrefix(cmp.Or(physical, path), t.Root+"/")
		if !isInProject {
			continue
		}
		if tracked, err := t.project.Root.ListTrackedPaths(ctx, name); err != nil {
			return err
		} else if len(tracked) > 0 {
			return usererr.New(usererr.Unsupported, "%s's hooks were not installed, because Git tracks %s, and they contain paths of this machine", harness.Name, name).
				WithHint("install them in your own settings: hop hooks install --user %s", harness.Name)
		}
	}
	return nil
}

// Uninstall reverses Install. The reports are valid with an error.
func (t HookTarget) Uninstall(harnesses []*hook.Harness) ([]HookReport, error) {
	reports, err := t.runForEach(harnesses, (*hook.Harness).Uninstall)
	for _, report := range reports {
		for _, path := range report.Files {
			if name, ok := strings.CutPrefix(path, t.Root); ok && t.project != nil && report.HasChanges() {
				err = errors.Join(err, t.project.Root.RemoveExcludePattern(name))
			}
		}
	}
	return reports, err
}
