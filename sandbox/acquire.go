package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"hop/internal/git"
	"hop/internal/usererr"
)

// Request is the parameters of Acquire.
type Request struct {
	Owner         string
	Commit        git.Hash
	PreferredSlot string   // the slot to reuse or recreate, unless it has another owner
	ReservedSlots []string // slots not to use, because their conversations may resume
}

// errUnownedEdits means that a slot without an owner was modified.
var errUnownedEdits = errors.New("may contain edits made after its attempt ended")

// Acquire returns a locked sandbox that request.Owner owns. It contains the files of
// request.Commit, plus those of workspace.keep and workspace.include. If Acquire fails, the owner
// has no slot.
func (p *Pool) Acquire(ctx context.Context, request Request) (*Sandbox, error) {
	if request.Owner == "" {
		return nil, errors.New("acquire a workspace: Request.Owner is empty")
	}
	var notes []string
	for {
		sandbox, err := p.acquire(ctx, request, "")
		if errors.Is(err, errUnownedEdits) {
			notes = append(notes, fmt.Sprintf("%v; it is kept until you delete it", err))
			continue
		}
		if err != nil {
			return nil, err
		}
		sandbox.Notes = append(notes, sandbox.Notes...)
		if request.PreferredSlot != "" && sandbox.Name != request.PreferredSlot {
			sandbox.addNote("workspace %q is unavailable, so this one is at a new path, where an agent may not find its earlier conversation", request.PreferredSlot)
		}
		return sandbox, nil
	}
}

// AcquireCheck returns a locked sandbox in which to check commit. The changes of earlier checks are
// removed, except for output in workspace.keep that cannot be stale. Release returns it to the pool.
func (p *Pool) AcquireCheck(ctx context.Context, commit git.Hash) (*Sandbox, error) {
	return p.acquire(ctx, Request{Owner: OwnerCheck, Commit: commit}, checkInfix)
}

// acquire selects and provisions a slot whose name has infix, which is checkInfix or "".
func (p *Pool) acquire(ctx context.Context, request Request, infix string) (*Sandbox, error) {
	if isWithin(p.repo.Dir, ResolveSymlinks(p.Dir())) {
		return nil, usererr.New(usererr.Invalid, "workspaces would be in %s, inside the checkout, where tools would scan them", p.Dir()).
			WithHint("set workspace.dir in hop.toml to a directory outside %s", p.repo.Dir)
	}
	var s *slot
	if err := p.withPoolLock(func() (err error) {
		s, err = p.selectSlot(request, infix)
		return err
	}); err != nil {
		return nil, err
	}
	sandbox, err := s.provision(ctx, request)
	if err == nil && !s.isCheck() {
		err = sandbox.Repo.WriteAnchor(git.Anchor{Commit: request.Commit})
	}
	switch {
	case err == nil:
		return sandbox, nil
	case s.Ready || s.hasLiveProcesses():
		s.unlock()
		return nil, err
	default:
		return nil, errors.Join(fmt.Errorf("create workspace %s: %w", s.name, err), s.remove())
	}
}

// selectSlot locks the best free slot, or a new one. The caller must hold the pool lock.
func (p *Pool) selectSlot(request Request, infix string) (*slot, error) {
	slots, err := p.loadSlots()
	if err != nil {
		return nil, err
	}
	if match := slotNamePattern.FindStringSubmatch(request.PreferredSlot); match != nil && match[1] == infix {
		i := slices.IndexFunc(slots, func(s *slot) bool { return s.name == request.PreferredSlot })
		if i >= 0 && slots[i].isAvailableTo(request.Owner) && slots[i].tryLock() == nil {
			return slots[i], nil
		}
		if s := (&slot{pool: p, name: request.PreferredSlot, BaseDir: p.configuredBaseDir()}); s.isNameUnused() {
			return s, s.create()
		}
	}
	for _, s := range slots {
		isSuitable := s.isCheck() == (infix != "") && s.BaseDir == p.configuredBaseDir() && !slices.Contains(request.ReservedSlots, s.name)
		if isSuitable && !s.isOwned() && (s.isCheck() || !s.hasLiveProcesses()) && s.tryLock() == nil {
			return s, nil
		}
	}
	for n := 1; ; n++ {
		s := &slot{pool: p, name: fmt.Sprintf("%s-%s%d", p.slotNamePrefix(), infix, n), BaseDir: p.configuredBaseDir()}
		if s.isNameUnused() && !slices.Contains(request.ReservedSlots, s.name) {
			return s, s.create()
		}
	}
}

// isAvailableTo reports whether owner may request the slot by name: it has no owner, or it belongs
// to owner and its workspace was deleted.
func (s *slot) isAvailableTo(owner string) bool {
	return !s.isOwned() || s.Owner == owner && s.isDeleted()
}

func (s *slot) isNameUnused() bool { return !exists(s.metadataPath(recordFile)) && !exists(s.dir()) }

// create locks a new slot and saves its record, with Ready false.
func (s *slot) create() error {
	if err := os.MkdirAll(s.metadataPath(""), 0o700); err != nil {
		return err
	}
	if err := s.tryLock(); err != nil {
		return err
	}
	err := s.save()
	if err != nil {
		s.unlock()
	}
	return err
}

var nonWordCharacters = regexp.MustCompile(`\W+`)

// slotNamePrefix returns the prefix of slot names. Tools derive names from their working directory,
// so the prefix should differ between projects.
func (p *Pool) slotNamePrefix() string {
	prefix := strings.Trim(nonWordCharacters.ReplaceAllString(filepath.Base(p.repo.Dir), "-"), "-")
	return cmp.Or(prefix[:min(len(prefix), 24)], "work")
}

// provision prepares a locked slot for request.Owner. After a failure, Ready is true only if the
// slot's files must be kept.
func (s *slot) provision(ctx context.Context, request Request) (*Sandbox, error) {
	includePatterns, err := s.pool.loadIncludePatterns()
	if err != nil {
		return nil, err
	}
	// Reading the root takes as long as updating a reused slot, so do both concurrently.
	var included []string
	var hooksPath string
	var readRoot errgroup.Group
	readRoot.Go(func() (err error) {
		if included, err = s.pool.findIncludedPaths(ctx, includePatterns); err == nil && !s.isCheck() && s.pool.policy.Workspace.SetupCommand == "" {
			hooksPath, err = s.pool.repo.ReadConfig(ctx, "core.hooksPath")
		}
		return err
	})
	sandbox, err := s.assignAndCheckOut(ctx, request)
	if err = cmp.Or(err, readRoot.Wait()); err != nil {
		return nil, err
	}
	if err := sandbox.populateSubmodules(ctx, s.pool.repo, sandbox.Repo); err != nil {
		return nil, err
	}
	if err := sandbox.copyIncludedPaths(included); err != nil {
		return nil, err
	}
	if sandbox.isUnused = true; s.isCheck() {
		if err := sandbox.removeStaleOutput(ctx); err != nil {
			return nil, err
		}
	}
	sandbox.warnOfPythonEnvironments()
	sandbox.warnOfMissingHooks(hooksPath)
	if includePatterns == nil && !s.isCheck() {
		sandbox.warnOfMissingEnvFiles()
	}
	if err := s.allocateResources(); err != nil {
		return nil, err
	}
	s.Ready = true
	if err := s.save(); err != nil {
		s.Ready = false
		return nil, err
	}
	sandbox.copyRecordFields()
	return sandbox, nil
}

// assignAndCheckOut sets the slot's owner and checks out request.Commit. It rebuilds the workspace
// if the existing files cannot be reused.
func (s *slot) assignAndCheckOut(ctx context.Context, request Request) (*Sandbox, error) {
	repo, matchesCommit, err := s.inspectForReuse(ctx)
	if errors.Is(err, errUnownedEdits) {
		s.Owner = OwnerUnknown
		return nil, cmp.Or(s.save(), err)
	}
	if err != nil {
		return nil, err
	}
	if s.Owner != "" && !s.hasLiveProcesses() {
		if err := s.releaseOwnership(); err != nil { // the previous owner crashed
			return nil, err
		}
	}
	from := s.Commit
	s.Ready, s.Owner, s.Commit, s.LastUsed = false, request.Owner, request.Commit, time.Now()
	if err := s.save(); err != nil {
		return nil, err
	}
	if repo != nil {
		// If this fails, rebuild either succeeds or reports the cause.
		sandbox := s.newSandbox(repo)
		if err := sandbox.switchCommit(ctx, from, matchesCommit); err == nil || ctx.Err() != nil {
			return sandbox, err
		}
	}
	return s.rebuild(ctx)
}

// rebuild deletes the workspace and creates it again.
func (s *slot) rebuild(ctx context.Context) (*Sandbox, error) {
	if err := s.removeContents(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.baseDir(), 0o700); err != nil {
		return nil, err
	}
	repo, err := s.registerWorktree(ctx, s.dir())
	if err != nil {
		return nil, err
	}
	if s.ConfigDigest, err = s.computeConfigDigest(repo); err != nil {
		return nil, err
	}
	if s.isCheck() {
		s.LastCheck = checkRecord{Commit: s.Commit, IsReusable: true}
	}
	sandbox := s.newSandbox(repo)
	return sandbox, sandbox.checkOutFiles(ctx)
}
