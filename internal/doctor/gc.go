package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hop/capture"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/sandbox"
)

const (
	// logRetention is how long a log is kept after its last write.
	logRetention = 30 * 24 * time.Hour
	// tempFileRetention is far longer than any step that writes a temporary file.
	tempFileRetention = time.Hour
)

// ReclaimableItem is something that garbage collection removed, or would remove.
type ReclaimableItem struct {
	Kind       string           `json:"kind"` // workspace, pool, log, text or temp
	Path       string           `json:"path"`
	Bytes      int64            `json:"bytes"`
	Reason     string           `json:"reason"`
	Attempt    ledger.AttemptID `json:"attempt,omitempty"`
	Ignored    []string         `json:"ignored"`        // files that no state records, which are removed with it
	KeptReason string           `json:"kept,omitempty"` // why it is not removed
}

// GCResult is what CollectGarbage removed, or would remove.
type GCResult struct {
	DryRun bool              `json:"dry_run"`
	Items  []ReclaimableItem `json:"garbage"`
	Bytes  int64             `json:"bytes"`
}

type garbageCollector struct {
	GCResult
	project        *project.Project
	approvedPolicy *policy.Policy
}

func newGarbageCollector(p *project.Project, approvedPolicy *policy.Policy, dryRun bool) *garbageCollector {
	return &garbageCollector{GCResult{DryRun: dryRun, Items: []ReclaimableItem{}}, p, approvedPolicy}
}

// CollectGarbage frees the space that no unfinished attempt needs. A step that
// fails does not stop the others, so the result is valid even with an error.
func CollectGarbage(ctx context.Context, p *project.Project, dryRun bool) (GCResult, error) {
	approvedPolicy, err := p.LoadApprovedPolicy()
	c := newGarbageCollector(p, approvedPolicy, dryRun)
	if err == nil {
		err = errors.Join(c.collectWorkspaces(ctx), c.collectOrphans(ctx), c.collectLogs(), c.collectExpiredRecords(ctx))
	}
	return c.GCResult, err
}

func (c *garbageCollector) addItem(item ReclaimableItem) {
	item.Ignored = append([]string{}, item.Ignored...)
	if c.Items = append(c.Items, item); item.KeptReason == "" {
		c.Bytes += item.Bytes
	}
}

func (c *garbageCollector) collectWorkspaces(ctx context.Context) error {
	workspaces, err := capture.Sweep{IncludeTerminated: true, DryRun: c.DryRun}.Run(ctx, c.project)
	for _, w := range workspaces {
		// A workspace that was returned to the pool keeps its checkout.
		if !c.DryRun && w.KeptReason == "" {
			w.Bytes = max(0, w.Bytes-sandbox.MeasureSize(w.Workspace))
		}
		c.addItem(ReclaimableItem{
			Kind: "workspace", Path: w.Workspace, Bytes: w.Bytes, Reason: w.Attempt.Short() + " no longer needs it",
			Attempt: w.Attempt, Ignored: w.Ignored, KeptReason: w.KeptReason,
		})
	}
	return err
}

// collectOrphans collects the files that crashes left, and the pool's surplus slots.
func (c *garbageCollector) collectOrphans(ctx context.Context) error {
	pool := c.project.Pool(c.approvedPolicy)
	orphans, orphansErr := pool.TrimOrphans(ctx, c.isSlotAssigned, c.DryRun)
	surplus, surplusErr := pool.Trim(ctx, c.DryRun)
	records, recordsErr := pool.TrimWorktreeRecords(c.DryRun)
	for _, slot := range slices.Concat(orphans, surplus, records) {
		c.addItem(ReclaimableItem{Kind: "pool", Path: slot.Path, Bytes: slot.Bytes, Reason: slot.Reason, KeptReason: slot.KeptReason})
	}
	return errors.Join(orphansErr, surplusErr, recordsErr, c.collectSocketLinks(ctx), c.collectTempFiles())
}

// isSlotAssigned reports whether the ledger records slot as that of the session owner.
func (c *garbageCollector) isSlotAssigned(slot, owner string) (bool, error) {
	session, err := c.project.Ledger.LoadSession(ledger.SessionID(owner))
	if usererr.Is(err, usererr.NotFound) {
		return false, nil
	}
	return session.Slot == slot && !session.Reclaimed, err
}

// collectSocketLinks collects the symbolic links to sockets that no longer exist.
func (c *garbageCollector) collectSocketLinks(ctx context.Context) error {
	unlock, err := c.project.Lock(ctx, "conversations") // a new link reuses the name of the old one
	if err != nil {
		return err
	}
	defer unlock()
	for _, link := range globInDirectory(c.project.Dir, "conversations/*") {
		if _, statErr := os.Stat(link); errors.Is(statErr, fs.ErrNotExist) {
			err = errors.Join(err, c.removePath("temp", link, "its supervisor has exited"))
		}
	}
	return err
}

func (c *garbageCollector) collectTempFiles() (err error) {
	for _, path := range append(c.project.Root.ListTempFiles(), globInDirectory(c.project.Dir, "queue/*/.*")...) {
		if isOlderThan(path, tempFileRetention) {
			err = errors.Join(err, c.removePath("temp", path, "left by a crash"))
		}
	}
	return err
}

func (c *garbageCollector) collectLogs() (err error) {
	for _, path := range globInDirectory(c.project.Dir, "logs/*.log*") {
		id, _, _ := strings.Cut(filepath.Base(path), ".")
		session, loadErr := c.project.Ledger.LoadSession(ledger.SessionID(id))
		if (session.Reclaimed || usererr.Is(loadErr, usererr.NotFound)) && isOlderThan(path, logRetention) {
			err = errors.Join(err, c.removePath("log", path, "its session ended over 30 days ago"))
		}
	}
	return err
}

// collectExpiredRecords collects the texts and logs that are older than records.retention.
func (c *garbageCollector) collectExpiredRecords(ctx context.Context) error {
	expired, err := c.project.SelectExpiredRecords(c.approvedPolicy)
	if err != nil {
		return err
	}
	reason := "past records.retention = " + c.approvedPolicy.Records.Retention.String()
	for _, session := range expired.Sessions {
		path := c.project.LogPath(session)
		c.addItem(ReclaimableItem{Kind: "log", Path: path, Bytes: sandbox.MeasureSize(path, path+".1"), Reason: reason})
	}
	if expired.Count() > 0 {
		c.addItem(ReclaimableItem{
			Kind: "text", Path: filepath.Join(c.project.Dir, ledger.FileName), Bytes: expired.Bytes,
			Reason: fmt.Sprintf("%d of its texts are %s", expired.Count(), reason),
		})
	}
	if c.DryRun {
		return nil
	}
	return c.project.EraseExpiredRecords(ctx, expired)
}

func (c *garbageCollector) removePath(kind, path, reason string) error {
	item := ReclaimableItem{Kind: kind, Path: path, Bytes: sandbox.MeasureSize(path), Reason: reason}
	if !c.DryRun {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	c.addItem(item)
	return nil
}

// globInDirectory matches pattern below dir. Glob characters in dir are literal.
func globInDirectory(dir, pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(dir), pattern) // fails only for a malformed pattern
	for i, name := range paths {
		paths[i] = filepath.Join(dir, name)
	}
	return paths
}

func isOlderThan(path string, age time.Duration) bool {
	info, err := os.Lstat(path)
	return err == nil && time.Since(info.ModTime()) > age
}
