package main

import (
	"hop/internal/doctor"
	"hop/internal/git"
	"hop/internal/project"
)

type gcCmd struct {
	DryRun bool `short:"n" help:"Show what would be removed, and remove nothing."`
}

func (gcCmd) Help() string {
	return `Records and reclaims the workspaces of finished attempts, and any that have been
idle for workspace.idle. "hop resume" recreates such a workspace, without its
ignored files. Also removes files left by crashes, logs after 30 days, and text older
than records.retention. It never removes a state, or anything in use or unrecorded.

Example:

	hop gc --dry-run`
}

func (c gcCmd) Run(a *app, p *project.Project) error {
	a.cancelOnSignal()
	result, err := doctor.CollectGarbage(a.ctx, p, c.DryRun)
	a.setResult(result, func() {
		for _, item := range result.Items {
			if item.KeptReason != "" {
				a.printf("%8s  %s", "kept", item.KeptReason)
				continue
			}
			a.printf("%8s  %s (%s)", formatBytes(item.Bytes), item.Path, item.Reason)
			if len(item.Ignored) > 0 {
				a.printf("%8s  with ignored files that no state contains: %s", "", git.FormatPaths(item.Ignored))
			}
		}
		switch {
		case len(result.Items) == 0 && err == nil:
			a.printf("Nothing to free.")
		case c.DryRun:
			a.printf("`hop gc` would free up to %s.", formatBytes(result.Bytes))
		default:
			a.printf("Freed %s.", formatBytes(result.Bytes))
		}
	})
	return err
}
