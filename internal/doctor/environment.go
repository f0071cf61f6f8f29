package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v3/disk"

	"hop/hook"
	"hop/internal/control"
	"hop/internal/git"
	"hop/internal/proc"
	"hop/ledger"
	"hop/sandbox"
)

// checkPermissions finds private directories and files that other users can access.
func (d *diagnosticRun) checkPermissions(context.Context) error {
	p := d.Project
	privatePaths := append(ledger.ListFiles(p.Dir), p.Dir, p.Home.Data, p.Home.State)
	correctModes := map[string]fs.FileMode{}
	var exposedPaths []string
	for _, path := range append(privatePaths, globInDirectory(p.Home.State, "keys/*")...) {
		if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o077 != 0 {
			correctModes[path], exposedPaths = info.Mode()&^0o077, append(exposedPaths, path)
		}
	}
	if len(exposedPaths) > 0 {
		message := "other users can access " + git.FormatPaths(exposedPaths)
		d.addRepairable(SeverityDamage, "modes", message, "remove the permissions for group and others", func(context.Context) (err error) {
			for path, mode := range correctModes {
				err = errors.Join(err, os.Chmod(path, mode))
			}
			return err
		})
	}
	return nil
}

func (d *diagnosticRun) checkPolicy(ctx context.Context) error {
	if d.Project.Ledger != nil { // the checkout's target cannot be found without it
		if err := control.VerifyPolicy(ctx, d.Project, ""); err != nil {
			d.addError(SeverityWarning, "policy", err, "correct hop.toml, then run `hop trust`")
		}
	}
	if approvedPolicy, err := d.Project.LoadApprovedPolicy(); err == nil { // the finding above reports any error
		d.approvedPolicy = approvedPolicy
	}
	d.Confined = d.approvedPolicy.Confine.Enabled && proc.CanConfine()
	return nil
}

func (d *diagnosticRun) checkEncryption(context.Context) error {
	keys := d.Project.Ledger.Keys()
	recipient, err := keys.Recipient()
	if recipient != "" && !keys.CanRead(recipient) {
		d.addFinding(SeverityWarning, "key", "text is encrypted to "+recipient+", whose key is missing, so it shows as unavailable", "put its .key file in "+keys.Dir())
	}
	if err != nil || !d.approvedPolicy.Records.Encrypt {
		return err
	}
	count, err := d.Project.Ledger.CountUnencryptedTexts()
	if count > 0 || recipient == "" {
		d.addRepairable(SeverityDamage, "unencrypted", "records.encrypt is on, but text is being stored unencrypted", "encrypt it", d.Project.EncryptRecords)
	}
	return err
}

// checkHooks checks the hooks that are installed in harnesses' settings.
func (d *diagnosticRun) checkHooks(context.Context) error {
	for _, target := range d.HookTargets {
		for _, harness := range hook.All() {
			label := fmt.Sprintf("%s (%s)", harness.Name, target.Scope)
			switch status, err := harness.ReadStatus(target); {
			case err != nil:
				d.addError(SeverityWarning, "hooks", err, "correct that file")
			case status.State == hook.Installed:
				d.Hooks = append(d.Hooks, label)
			case status.State == hook.Outdated:
				message := "the hooks for " + label + " are incomplete or run another Hop executable, so prompts may not be recorded"
				d.addRepairable(SeverityWarning, "hooks", message, "install them again", func(context.Context) error {
					_, err := harness.Install(target)
					return err
				})
			}
		}
	}
	return nil
}

// DiskUsage is the disk space that Hop uses and the free space, in bytes.
type DiskUsage struct {
	Ledger     int64 `json:"ledger"`
	Logs       int64 `json:"logs"`
	Workspaces int64 `json:"workspaces"`
	Free       int64 `json:"free"` // on the ledger's file system
}

// minFreeBytes is the free space below which a large prompt or snapshot may not fit.
var minFreeBytes int64 = 100e6

func (d *diagnosticRun) checkDiskSpace(context.Context) error {
	p := d.Project
	d.Disk.Ledger, d.Disk.Logs = sandbox.MeasureSize(ledger.ListFiles(p.Dir)...), sandbox.MeasureSize(filepath.Dir(p.LogPath("")))
	slots, slotsErr := p.Pool(d.approvedPolicy).ListSlots()
	for _, slot := range slots {
		d.Disk.Workspaces += slot.MeasureSize()
	}
	usage, usageErr := disk.Usage(p.Dir)
	if err := errors.Join(slotsErr, usageErr); err != nil {
		return err
	}
	if d.Disk.Free = int64(usage.Free); d.Disk.Free < minFreeBytes {
		d.addFinding(SeverityWarning, "space", "the ledger's disk has "+humanize.Bytes(usage.Free)+" left, and a prompt that cannot be recorded is blocked",
			"free some disk space, for example with `hop gc`")
	}
	return nil
}
