// Package doctor finds and repairs damage, and reclaims disk space.
//
// Damage is a record that is wrong or missing. A reclaimable item only uses space:
// nothing depends on it. Neither a repair nor garbage collection removes anything
// that a running process uses, or changes that no state records.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"hop/hook"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// Severity is the importance of a finding.
type Severity string

// The severities, highest first.
const (
	SeverityDamage      Severity = "damage"  // a record is wrong, missing or exposed
	SeverityWarning     Severity = "warning" // nothing is lost, but the user must act
	SeverityReclaimable Severity = "clutter" // only disk space is affected
)

// Finding is one problem.
type Finding struct {
	Code       string   `json:"code"`
	Severity   Severity `json:"severity"`
	Message    string   `json:"message"`
	Hint       string   `json:"remedy"`
	Repairable bool     `json:"repairable"`
	Repaired   bool     `json:"repaired"`

	repair func(context.Context) error
}

// Report is the result of RunDiagnostics.
type Report struct {
	Findings   []Finding `json:"findings"`
	StateCount int       `json:"states"` // of verified states
	Hooks      []string  `json:"hooks"`  // the harnesses and scopes with installed hooks
	Confined   bool      `json:"confined"`
	Disk       DiskUsage `json:"disk"`
}

// HasDamage reports whether any damage is unrepaired.
func (r Report) HasDamage() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == SeverityDamage && !f.Repaired })
}

// Request is the input of RunDiagnostics.
type Request struct {
	Project     *project.Project
	OpenError   error // set if the project's ledger could not be opened
	HookTargets []hook.InstallTarget
	Repair      bool
}

type diagnosticRun struct {
	Report
	Request
	approvedPolicy *policy.Policy
	audit          ledger.Audit
}

// RunDiagnostics checks everything that Hop stores for a project and, if request.Repair
// is set, repairs what it can without data loss. It is safe while agents run.
func RunDiagnostics(ctx context.Context, request Request) (Report, error) {
	d := &diagnosticRun{Findings: []Finding{}, Hooks: []string{}, Request: request, approvedPolicy: policy.Default()}
	err := d.runChecks(ctx, d.checkPermissions, d.checkPolicy, d.checkLedger)
	// These checks and their repairs rely on the ledger, so it must be intact.
	if err == nil && !slices.ContainsFunc(d.Findings, isLedgerDamage) {
		err = d.runChecks(ctx, d.checkObjects, d.checkReceipts, d.checkRecovery, d.checkDeliveries, d.checkSessions, d.checkEncryption, d.findUnusedFiles)
	}
	err = errors.Join(err, d.runChecks(ctx, d.checkHooks, d.checkDiskSpace))
	return d.Report, err
}

func isLedgerDamage(f Finding) bool {
	return !f.Repaired && slices.Contains([]string{"ledger", "records", "views"}, f.Code)
}

// runChecks runs checks in order, and the repairs of each before the next check.
func (d *diagnosticRun) runChecks(ctx context.Context, checks ...func(context.Context) error) (err error) {
	for _, check := range checks {
		firstNewIndex := len(d.Findings)
		err = errors.Join(err, check(ctx))
		for i := firstNewIndex; i < len(d.Findings) && d.Repair; i++ {
			if finding := &d.Findings[i]; finding.Repairable {
				repairErr := finding.repair(ctx)
				if finding.Repaired = repairErr == nil; repairErr != nil {
					finding.Repairable, finding.Hint = false, "the repair failed: "+usererr.Describe(repairErr)
				}
			}
		}
	}
	return err
}

// addFinding adds a finding that the user must resolve by following hint.
func (d *diagnosticRun) addFinding(severity Severity, code, message, hint string) {
	d.addRepairable(severity, code, message, hint, nil)
}

// addRepairable adds a finding that repair resolves. hint says what repair does.
func (d *diagnosticRun) addRepairable(severity Severity, code, message, hint string, repair func(context.Context) error) {
	d.Findings = append(d.Findings, Finding{Code: code, Severity: severity, Message: message, Hint: hint, Repairable: repair != nil, repair: repair})
}

// addError adds a finding with the message of err, and its hint or else defaultHint.
func (d *diagnosticRun) addError(severity Severity, code string, err error, defaultHint string) {
	d.addFinding(severity, code, err.Error(), cmp.Or(usererr.From(err).Hint, defaultHint))
}
