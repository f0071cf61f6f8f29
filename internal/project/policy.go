package project

import (
	"context"
	"fmt"
	"strings"

	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/usererr"
	"hop/sandbox"
)

// PolicyFile is the hop.toml of a target, approved or not.
type PolicyFile struct {
	Policy *policy.Policy
	Target string

	tip           git.Hash  // "" if the target is missing
	committedBlob git.Hash  // "" if tip has no hop.toml
	source        *git.Repo // the worktree in which the file is, or would be; nil if it is the committed one
}

// LoadPolicyFile returns the hop.toml of target: the file in the worktree that has target checked
// out, or else the committed one. A target with neither uses an untracked one in the user's
// checkout or in the main worktree.
func (p *Project) LoadPolicyFile(ctx context.Context, target string) (file PolicyFile, err error) {
	file.Target = target
	if file.tip, err = p.ResolveTarget(ctx, target); err != nil {
		return file, err
	}
	if file.committedBlob, err = p.findCommittedPolicy(ctx, file.tip); err != nil {
		return file, err
	}
	if file.source, err = p.findUserCheckout(ctx, target); err != nil {
		return file, err
	}
	switch {
	case file.source != nil:
		file.Policy, err = policy.Load(file.source.Dir)
	case file.committedBlob != "":
		file.Policy, err = p.readCommittedPolicy(ctx, file)
	default:
		file.Policy = policy.Default()
	}
	if err != nil || file.Policy.Exists || file.committedBlob != "" {
		return file, err
	}
	return file, p.loadUntrackedPolicy(ctx, &file)
}

// findUserCheckout returns the worktree whose files are the user's version of target, or nil. An
// agent controls the files in its workspace, and a rebase or a bisection shows those of other commits.
func (p *Project) findUserCheckout(ctx context.Context, target string) (*git.Repo, error) {
	checkout, err := p.FindTargetCheckout(ctx, target)
	if usererr.Is(err, usererr.RootBlocked) || checkout != nil && strings.HasPrefix(checkout.ReadLockReason(), sandbox.WorktreeLabelPrefix) {
		return nil, nil
	}
	return checkout, err
}

func (p *Project) findCommittedPolicy(ctx context.Context, commit git.Hash) (git.Hash, error) {
	if commit == "" {
		return "", nil
	}
	return p.Root.Resolve(ctx, string(commit)+":"+policy.FileName)
}

func (p *Project) readCommittedPolicy(ctx context.Context, file PolicyFile) (*policy.Policy, error) {
	content, err := p.Root.ReadCommittedFile(ctx, file.tip, policy.FileName)
	if err != nil {
		return nil, usererr.New(usererr.Invalid, "read the %s of %s: %w", policy.FileName, file.Target, err).WithHint("check out %s, then run the command again", file.Target)
	}
	parsed, err := policy.Parse(content)
	if err != nil {
		return nil, fmt.Errorf("on %s: %w", file.Target, err)
	}
	return parsed, nil
}

// loadUntrackedPolicy gives file the first hop.toml that its worktree's HEAD does not track.
func (p *Project) loadUntrackedPolicy(ctx context.Context, file *PolicyFile) error {
	for _, checkout := range []*git.Repo{p.Root.OrFallback(), p.Root.FindWorktreeByID("")} {
		if checkout == nil || checkout.StatPath(policy.FileName) == nil {
			continue
		}
		blob, err := checkout.Resolve(ctx, "HEAD:"+policy.FileName)
		if err == nil && blob == "" {
			file.source = checkout
			file.Policy, err = policy.Load(checkout.Dir)
		}
		if err != nil || blob == "" {
			return err
		}
	}
	return nil
}

// Pool returns the project's sandbox pool, configured by approvedPolicy.
func (p *Project) Pool(approvedPolicy *policy.Policy) *sandbox.Pool {
	return sandbox.NewPool(p.Home, p.Root, p.ID, approvedPolicy, p.Env)
}
