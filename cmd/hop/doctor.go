package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"hop/hook"
	"hop/internal/control"
	"hop/internal/doctor"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

type doctorCmd struct {
	Repair   bool `help:"Repair what can be repaired without data loss."`
	SetAside bool `help:"Archive a damaged ledger, and start an empty one."`
}

func (doctorCmd) Help() string {
	return `Verifies every state against its digest, its parents and Git's objects, then inspects
landings, workspaces, leases, permissions, installed hooks and disk usage. It is
safe to run while agents run, and exits with 1 if damage remains. Findings with the
severity warning or clutter (reclaimable space) are not damage.

Examples:

	hop doctor
	hop doctor --repair`
}

// Run takes no project parameter, because it must work when the ledger does not open.
func (c doctorCmd) Run(a *app) error {
	p, openErr := project.Open(a.ctx, a.dir, a.env)
	switch {
	case p == nil || errors.Is(openErr, project.ErrNoProject):
		return openErr
	case c.SetAside:
		return a.archiveLedger(p, openErr)
	case openErr == nil:
		defer p.Close()
	}
	userTarget, err := a.findUserHookTarget()
	if err != nil {
		return err
	}
	targets := []hook.InstallTarget{userTarget.InstallTarget}
	if projectTarget, err := userTarget.ScopeToProject(p); err == nil { // an unreadable approval is a separate finding
		targets = append(targets, projectTarget.InstallTarget)
	}
	a.cancelOnSignal()
	report, err := doctor.RunDiagnostics(a.ctx, doctor.Request{Project: p, OpenError: openErr, HookTargets: targets, Repair: c.Repair})
	a.setResult(report, func() { a.printDoctorReport(report) })
	if err == nil && report.HasDamage() {
		return usererr.New(usererr.Damaged, "Hop's records are damaged").WithHint("each finding says how to fix it")
	}
	return err
}

func (a *app) archiveLedger(p *project.Project, openErr error) error {
	if a.hasAgentEnv() || openErr == nil && a.identifyDecider(p) != ledger.ByUser {
		return control.ErrAgentCannotErase
	}
	directory, err := doctor.ArchiveLedger(a.ctx, p, openErr)
	return a.render(map[string]any{"set_aside": directory}, err, func() {
		a.printf("Moved the damaged ledger to %s, and started an empty one.", directory)
		a.printf("Branches, workspaces and snapshots are unchanged.")
	})
}

func (w *printer) printDoctorReport(report doctor.Report) {
	styles := map[doctor.Severity]textStyle{doctor.SeverityDamage: red, doctor.SeverityWarning: yellow, doctor.SeverityReclaimable: faint}
	for _, finding := range report.Findings {
		label := styles[finding.Severity].apply(finding.Severity)
		if finding.Repaired {
			label = green.apply("repaired")
		}
		fmt.Fprintf(w.output, "%s: %s\n", w.renderInline(label), w.renderInline(finding.Message))
		if !finding.Repaired {
			w.printf("  %s%s", textIf(finding.Repairable, "`hop doctor --repair` will "), finding.Hint)
		}
	}
	verdict := "Nothing is wrong"
	if len(report.Findings) > 0 {
		verdict = "No damage"
		w.printf("")
	}
	if !report.HasDamage() {
		w.printf("%s: %s verified.", verdict, formatCount(report.StateCount, "state"))
	}
	disk := report.Disk
	w.printf("Disk: ledger %s, logs %s, workspaces %s; %s free.", formatBytes(disk.Ledger), formatBytes(disk.Logs), formatBytes(disk.Workspaces), formatBytes(disk.Free))
	w.printf("Installed hooks: %s.", cmp.Or(strings.Join(report.Hooks, ", "), "none; `hop exec` and `hop run` need none"))
	w.printf("Checks and setup are %s.", cmp.Or(textIf(report.Confined, "confined by Landlock"), "not confined"))
}
