package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"hop/capture"
	"hop/internal/control"
	"hop/internal/git"
	"hop/ledger"
)

// checkRecovery reports a failure of the crash recovery that runs before each command.
func (d *diagnosticRun) checkRecovery(ctx context.Context) error {
	if err := control.Recover(ctx, d.Project); err != nil {
		d.addError(SeverityWarning, "recovery", err, "fix that error; the next command retries the recovery")
	}
	return nil
}

// checkDeliveries finds accepted work that has not reached its branch.
func (d *diagnosticRun) checkDeliveries(context.Context) error {
	branches, err := d.Project.Ledger.ListUndeliveredBranches()
	for _, branch := range branches {
		d.addFinding(SeverityWarning, "undelivered", "work was accepted for "+branch+" and is not in your checkout", "run `hop sync` on that branch")
	}
	return err
}

// checkSessions checks each session's workspace and supervisor. Opening a
// workspace repairs its links to the repository.
func (d *diagnosticRun) checkSessions(context.Context) error {
	sessions, err := d.Project.Ledger.ListSessionsWithSandbox()
	for _, session := range sessions {
		attempt, err := d.Project.Ledger.LoadCurrentAttempt(session.ID)
		if err != nil {
			return err
		}
		id := attempt.ID.Short()
		switch recorder, err := capture.Open(d.Project, session); {
		case err == nil:
			recorder.Close()
		case !errors.Is(err, capture.ErrReclaimed):
			d.addError(SeverityWarning, "workspace", err, "fix that error, or delete the directory and recreate it with `hop resume "+id+"`")
		case !attempt.Status.IsFinished():
			d.addFinding(SeverityWarning, "workspace", fmt.Sprintf("%s, the workspace of %s, is missing", session.Workspace, id),
				"`hop resume "+id+"` recreates it from the last state")
		}
		// A supervisor closes its socket before it records its exit, but never
		// while the agent's process is running.
		if s := session.Supervisor; s != nil && s.Tree != nil {
			if _, err := os.Stat(s.Socket); errors.Is(err, fs.ErrNotExist) && s.Tree.Program.IsAlive() {
				d.addFinding(SeverityWarning, "socket", fmt.Sprintf("%s was deleted, so the agent of %s cannot connect to Hop", s.Socket, id),
					"run `hop cancel "+id+"`, then `hop resume "+id+"`")
			}
		}
	}
	return err
}

// findUnusedFiles reports the orphaned files and what else `hop gc` would free. A repair
// removes only the former, since a finished attempt's workspace may have ignored files.
func (d *diagnosticRun) findUnusedFiles(ctx context.Context) error {
	orphans := newGarbageCollector(d.Project, d.approvedPolicy, true)
	err := orphans.collectOrphans(ctx)
	var descriptions []string
	for _, item := range orphans.Items {
		if item.KeptReason == "" {
			descriptions = append(descriptions, filepath.Base(item.Path)+" ("+item.Reason+")")
		} else {
			d.addFinding(SeverityWarning, "stray", item.KeptReason, "copy the files that you need, then delete the directory")
		}
	}
	if len(descriptions) > 0 {
		message := fmt.Sprintf("nothing uses %s, %s in total", git.FormatPaths(descriptions), humanize.Bytes(uint64(orphans.Bytes)))
		d.addRepairable(SeverityReclaimable, "leftovers", message, "remove them", newGarbageCollector(d.Project, d.approvedPolicy, false).collectOrphans)
	}
	finished := newGarbageCollector(d.Project, d.approvedPolicy, true)
	if err = errors.Join(err, finished.collectWorkspaces(ctx), finished.collectLogs(), finished.collectExpiredRecords(ctx)); finished.Bytes > 0 {
		d.addFinding(SeverityReclaimable, "finished", "finished work uses "+humanize.Bytes(uint64(finished.Bytes)), "`hop gc --dry-run` lists it, and `hop gc` frees it")
	}
	for _, archiveDir := range globInDirectory(d.Project.Dir, archivePrefix+"*") {
		d.addFinding(SeverityReclaimable, "set_aside", filepath.Join(archiveDir, ledger.FileName)+" was set aside, and `hop forget` does not erase its text",
			"delete its directory when you no longer need it")
	}
	return err
}
