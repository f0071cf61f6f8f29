package project

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/url"
	"path/filepath"
	"reflect"
	"slices"

	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/shellquote"
	"hop/internal/usererr"
)

func (p *Project) approvalsPath() string {
	return filepath.Join(p.Home.State, "approvals", url.PathEscape(p.ID)+".json")
}

// loadApprovals reads the approvals. The single approval that version 0.1.0 stored applies to every
// target that it could have been given for.
func (p *Project) loadApprovals(ctx context.Context) (*policy.Approvals, error) {
	approvals, err := policy.LoadApprovals(p.approvalsPath())
	if err != nil || approvals.Latest.IsZero() || approvals.Latest.Seq > 0 {
		return approvals, err
	}
	approvals.Latest.Seq = 1
	names, err := p.Root.ListRecentBranches(ctx, math.MaxInt32)
	for _, name := range names {
		approval := approvals.Latest
		approval.CommittedBlob = unknownBlob
		approvals.Targets[name] = approval
	}
	return approvals, err
}

// unknownBlob is a CommittedBlob that equals no blob.
const unknownBlob = "unknown"

// updateApprovals applies change under a lock, and saves the result if it differs. It replaces
// approvals that cannot be parsed.
func (p *Project) updateApprovals(ctx context.Context, change func(*policy.Approvals)) error {
	unlock, err := p.Lock(ctx, "approvals")
	if err != nil {
		return err
	}
	defer unlock()
	stored, _ := policy.LoadApprovals(p.approvalsPath())
	approvals, err := p.loadApprovals(ctx)
	if err != nil && !usererr.Is(err, usererr.NeedsApproval) {
		return err
	}
	if change(approvals); reflect.DeepEqual(stored, approvals) {
		return nil
	}
	return approvals.Save(p.approvalsPath())
}

// LoadApprovedPolicy returns the policy that was last approved on any target, or the defaults. It is
// for the operations that concern no task, such as cleanup.
func (p *Project) LoadApprovedPolicy() (*policy.Policy, error) { return p.LoadTargetPolicy("") }

// LoadTargetPolicy returns the policy that was last in effect for target, or else that of
// LoadApprovedPolicy. It runs no process, and is for the operations that must work while hop.toml is
// edited, such as recording and stopping.
func (p *Project) LoadTargetPolicy(target string) (*policy.Policy, error) {
	approvals, err := policy.LoadApprovals(p.approvalsPath())
	if err != nil {
		return nil, err
	}
	return cmp.Or(approvals.Targets[target], approvals.Latest).Policy(), nil
}

// HasApprovedPolicy reports whether the user has ever approved a policy, or the lack of one.
func (p *Project) HasApprovedPolicy() (bool, error) {
	approvals, err := policy.LoadApprovals(p.approvalsPath())
	return !approvals.Latest.IsZero(), err
}

// RequireApprovedPolicy returns the policy for starting or landing work on target. It fails while
// target's hop.toml differs from the one approved for it.
func (p *Project) RequireApprovedPolicy(ctx context.Context, target string) (*policy.Policy, error) {
	file, err := p.LoadPolicyFile(ctx, target)
	if err != nil {
		return nil, err
	}
	approvals, err := p.loadApprovals(ctx)
	if err != nil {
		return nil, err
	}
	approval, err := p.selectApproval(ctx, approvals, file)
	if err != nil {
		return nil, err
	}
	// While the target's files are in no worktree, nothing supersedes an uncommitted file that the
	// user approved for it, unless the committed one has changed.
	own := approvals.Targets[target]
	if file.source == nil && !own.IsZero() && approval == own && (own.CommittedBlob == string(file.committedBlob) || file.tip == "") {
		return own.Policy(), nil
	}
	if mismatch := approval.DescribeMismatch(file.Policy); mismatch != "" {
		if p.IsTargetCheckedOut(ctx, target) {
			return nil, usererr.New(usererr.NeedsApproval, "%s %s", policy.FileName, mismatch).WithHint("hop trust")
		}
		return nil, usererr.New(usererr.NeedsApproval, "the %s of %s %s", policy.FileName, target, mismatch).WithHint("hop trust %s", shellquote.Quote(target))
	}
	// The target gets its own record, so that a later approval elsewhere does not affect it.
	if current := file.newApproval(approval.Seq); own.IsZero() || own.Seq != current.Seq || own.CommittedBlob != current.CommittedBlob {
		_ = p.updateApprovals(ctx, func(latest *policy.Approvals) { // otherwise it is inherited again
			if latest.Targets[target] == own {
				latest.Targets[target] = current
			}
		})
	}
	return file.Policy, nil
}

func (f PolicyFile) newApproval(seq int) policy.Approval {
	approval := policy.NewApproval(f.Policy)
	approval.Seq, approval.Target, approval.Commit, approval.CommittedBlob = seq, f.Target, string(f.tip), string(f.committedBlob)
	return approval
}

// FindPreviousPolicy returns the approved policy that file would replace, or nil.
func (p *Project) FindPreviousPolicy(ctx context.Context, file PolicyFile) *policy.Policy {
	approvals, _ := p.loadApprovals(ctx) // an unreadable approval is replaced
	if approval, _ := p.selectApproval(ctx, approvals, file); approval.Seq > 0 {
		return approval.Policy()
	}
	return nil
}

// selectApproval returns the approval that file must match: the target's own, a newer one of an
// untracked file, or that of the target which this one was created from.
func (p *Project) selectApproval(ctx context.Context, approvals *policy.Approvals, file PolicyFile) (policy.Approval, error) {
	own := approvals.Targets[file.Target]
	untracked := approvals.Untracked[cmp.Or(file.source, p.Root.OrFallback()).WorktreeID()]
	if untracked.Seq > own.Seq {
		if untracked.DescribeMismatch(file.Policy) == "" {
			return untracked, nil
		}
		// It applies to every target without a committed file, until it is itself committed.
		if isCommitted, err := p.hasCommittedPolicy(ctx, untracked.Target); err != nil || file.committedBlob == "" && !isCommitted {
			return untracked, err
		}
	}
	if !own.IsZero() && (own.DescribeMismatch(file.Policy) == "" || !p.isRecreated(ctx, file.Target, own)) {
		return own, nil
	}
	return p.findInheritedApproval(ctx, approvals, file)
}

// isRecreated reports whether approval is that of a deleted branch whose name target has reused.
func (p *Project) isRecreated(ctx context.Context, target string, approval policy.Approval) bool {
	if approval.Commit == "" || IsDetachedTarget(target) {
		return false
	}
	history, _ := p.Root.ListCommitsSinceCreation(ctx, target) // the approval then stays in effect
	return len(history) > 0 && !slices.Contains(history, git.Hash(approval.Commit))
}

func (p *Project) hasCommittedPolicy(ctx context.Context, target string) (bool, error) {
	tip, err := p.ResolveTarget(ctx, target)
	if err != nil {
		return false, err
	}
	blob, err := p.findCommittedPolicy(ctx, tip)
	return blob != "", err
}

// findInheritedApproval returns the approval of the target that lacks the fewest of the commits of
// file's target. Among equally near ones it prefers a match for file, except that the lack of a
// file is inherited only if all agree.
func (p *Project) findInheritedApproval(ctx context.Context, approvals *policy.Approvals, file PolicyFile) (policy.Approval, error) {
	isMatch := func(approval policy.Approval) bool { return approval.DescribeMismatch(file.Policy) == "" }
	names := slices.Sorted(maps.Keys(approvals.Targets))
	if file.tip == "" || isMatch(approvals.Latest) && !slices.ContainsFunc(names, func(name string) bool { return !isMatch(approvals.Targets[name]) }) {
		return approvals.Latest, nil
	}
	nearest, minDistance := approvals.Latest, math.MaxInt
	for _, name := range names {
		approval := approvals.Targets[name]
		tip, err := p.Root.Resolve(ctx, git.BranchRef(name))
		if tip = cmp.Or(tip, git.Hash(approval.Commit)); err != nil {
			return nearest, err
		} else if tip == "" || name == file.Target {
			continue
		}
		distance, err := p.Root.CountCommits(ctx, tip, file.tip)
		if err != nil {
			return nearest, err
		}
		if distance < minDistance || distance == minDistance && isMatch(approval) == file.Policy.Exists {
			nearest, minDistance = approval, distance
		}
	}
	return nearest, nil
}

// ApprovePolicy approves file for its target, and applies its records.encrypt setting. Encryption
// stays on while the committed and approved hop.toml of another target requires it.
func (p *Project) ApprovePolicy(ctx context.Context, file PolicyFile) error {
	// In this order, a crash may leave encryption on without approval, but never off with it.
	isEncrypted := file.Policy.Records.Encrypt
	if isEncrypted {
		if err := p.EncryptRecords(ctx); err != nil {
			return err
		}
	}
	err := p.updateApprovals(ctx, func(approvals *policy.Approvals) {
		approval := file.newApproval(approvals.Latest.Seq + 1)
		approvals.Latest, approvals.Targets[file.Target] = approval, approval
		if file.committedBlob == "" && file.source != nil {
			id := file.source.WorktreeID()
			// The lack of a file applies to other targets only in place of an untracked one.
			if file.Policy.Exists || !approvals.Untracked[id].IsZero() {
				approvals.Untracked[id] = approval
			}
		}
		for name, other := range approvals.Targets {
			if !isEncrypted && other.Policy().Records.Encrypt {
				isEncrypted, _ = p.hasCommittedPolicy(ctx, name)
			}
		}
	})
	if err != nil || isEncrypted {
		return err
	}
	return p.Ledger.Keys().Disable()
}
