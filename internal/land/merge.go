package land

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"hop/internal/branch"
	"hop/internal/git"
	"hop/internal/poll"
	"hop/ledger"
)

// queuePollInterval is how often a landing rereads the entries ahead of it.
const queuePollInterval = 15 * time.Millisecond

// queueMerge is the tree that the candidate would be accepted as, if every proposal
// ahead of it in the queue were accepted first.
type queueMerge struct {
	head     ledger.State
	ahead    []ledger.StateID
	rewrites map[git.Hash]git.Hash // what the hooks of those ahead made of their merged trees
	onto     git.Hash              // the head's tree with those ahead merged in
	git.MergeResult
}

// key identifies the merge for the purpose of checking it.
func (m queueMerge) key() [2]git.Hash { return [2]git.Hash{m.onto, m.Tree} }

// mergeQueue merges the queue onto the accepted head. Past land.lanes it merges
// nothing, and the result has no tree. isSuperseded means that the landing must
// leave the queue: another process has accepted the candidate, or displaced work
// needs a replay, which would otherwise wait behind it.
func (l *landing) mergeQueue(ctx context.Context) (merge queueMerge, isSuperseded bool, err error) {
	// The queue is read before the head. A proposal accepted in between is then
	// merged twice, to no effect, instead of being missed.
	if merge.ahead, err = l.entry.ListAhead(); err != nil {
		return merge, false, err
	}
	merge.rewrites = l.readRewrites(merge.ahead)
	if merge.head, err = branch.LoadAcceptedHead(ctx, l.Project, l.attempt.Branch); err != nil {
		return merge, false, err
	}
	accepted, err := findAcceptance(l.Project.Ledger.Reader, l.candidate.ID)
	if err != nil {
		return merge, false, err
	}
	displaced, err := l.Project.Ledger.ListDisplaced(l.attempt.Branch)
	isSuperseded = accepted.ID != "" || len(displaced) > 0 && l.candidate.Kind != ledger.Replay
	if err != nil || isSuperseded || len(merge.ahead) >= l.policy.Land.MaxParallelChecks {
		return merge, isSuperseded, err
	}
	merge.onto = merge.head.Roots.Tree
	for _, proposal := range merge.ahead {
		if len(merge.rewrites) > 0 { // a second merge would undo what its hook changed
			if accepted, err := findAcceptance(l.Project.Ledger.Reader, proposal); err != nil {
				return merge, false, err
			} else if accepted.ID != "" && accepted.Seq <= merge.head.Seq {
				continue
			}
		}
		merged, err := l.mergeProposal(ctx, merge.onto, proposal)
		if err != nil {
			return merge, false, err
		}
		if merged.IsClean() { // a proposal that conflicts is about to leave the queue
			merge.onto = cmp.Or(merge.rewrites[merged.Tree], merged.Tree)
		}
	}
	merge.MergeResult, err = l.mergeProposal(ctx, merge.onto, l.candidate.ID)
	return merge, false, err
}

// readRewrites returns the trees that the pre-commit hooks of the proposals ahead have produced.
func (l *landing) readRewrites(ahead []ledger.StateID) map[git.Hash]git.Hash {
	if len(ahead) == 0 || !slices.Contains(l.commitSettings.ListHooks(), git.PreCommitHook) {
		return nil
	}
	return l.entry.ReadRewritesAhead()
}

// mergeProposal merges the proposal with this id onto a tree, three ways from its base.
func (l *landing) mergeProposal(ctx context.Context, onto git.Hash, id ledger.StateID) (git.MergeResult, error) {
	proposal, err := l.Project.Ledger.LoadState(id)
	if err != nil {
		return git.MergeResult{}, err
	}
	base, err := findMergeBase(l.Project.Ledger.Reader, proposal)
	if committed := proposal.Parent(ledger.Committed); err == nil && committed != "" && base.Kind == ledger.Accepted {
		base, err = l.selectCommittedBase(ctx, base, committed)
	}
	if err != nil {
		return git.MergeResult{}, err
	}
	trees := [3]git.Hash{base.Roots.Tree, onto, proposal.Roots.Tree}
	merged, isCached := l.merges[trees]
	if !isCached {
		if merged, err = l.Project.Root.Merge(ctx, trees[0], trees[1], trees[2]); err != nil {
			return git.MergeResult{}, err
		}
		if merged.IsClean() {
			if merged.Conflicts, err = l.Project.Root.ListPathConflicts(ctx, onto, merged.Tree); err != nil {
				return git.MergeResult{}, err
			}
		}
		l.merges[trees] = merged
	}
	return merged, nil
}

// selectCommittedBase returns the state with the agent's own commits if the target has them, and otherwise base.
func (l *landing) selectCommittedBase(ctx context.Context, base ledger.State, id ledger.StateID) (ledger.State, error) {
	committed, committedErr := l.Project.Ledger.LoadState(id)
	head, headErr := l.Project.Ledger.LoadHead(ledger.AcceptedHead(l.attempt.Branch))
	if err := cmp.Or(committedErr, headErr); err != nil {
		return base, err
	}
	if isOnTarget, err := l.Project.Root.IsAncestor(ctx, committed.Commit, head.Commit); !isOnTarget {
		return base, err
	}
	return committed, nil
}

// findMergeBase returns the state that proposal's changes are measured from: its
// recorded base or, if an earlier proposal from that base has been accepted since
// this one was frozen, that earlier proposal.
func findMergeBase(r ledger.Reader, proposal ledger.State) (ledger.State, error) {
	recorded, err := r.LoadState(proposal.Parent(ledger.MergeBase))
	if err != nil || proposal.Kind != ledger.Proposal {
		return recorded, err
	}
	siblings, err := r.ListStatesOfKind(proposal.Attempt, ledger.Proposal)
	if err != nil {
		return ledger.State{}, err
	}
	for _, earlier := range slices.Backward(siblings) {
		if earlier.Seq >= proposal.Seq || earlier.Parent(ledger.MergeBase) != recorded.ID {
			continue
		}
		// An acceptance before the freeze had moved the base. If a restore or a failed
		// replay has moved it back, the recorded base is the intended one.
		if accepted, err := findAcceptance(r, earlier.ID); err != nil || accepted.Seq > proposal.Seq {
			return earlier, err
		}
	}
	return recorded, nil
}

// waitForQueueChange returns when the entries ahead, their rewrites or the accepted head
// differ from those of merge, or when the user has rejected or cancelled the landing.
func (l *landing) waitForQueueChange(ctx context.Context, merge queueMerge) (isStopped bool, err error) {
	if err := poll.Sleep(ctx, queuePollInterval); err != nil {
		return false, err
	}
	err = poll.Until(ctx, queuePollInterval, func() (bool, error) {
		stopped, err := l.findUserStop(l.Project.Ledger.Reader)
		if isStopped = stopped.Kind != ""; isStopped || err != nil {
			return true, err
		}
		ahead, err := l.entry.ListAhead()
		if err != nil {
			return false, err
		}
		head, err := l.Project.Ledger.LoadHead(ledger.AcceptedHead(l.attempt.Branch))
		return head.ID != merge.head.ID || !slices.Equal(ahead, merge.ahead) || !maps.Equal(l.readRewrites(ahead), merge.rewrites), err
	})
	return isStopped, err
}

// cancelWhenStale returns a context that ends as soon as merge is no longer what
// would be accepted. stop ends the watch, and reports whether that happened.
func (l *landing) cancelWhenStale(ctx context.Context, merge queueMerge) (_ context.Context, stop func() (isStale bool)) {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan bool, 1)
	go func() {
		var err error
		current, isStopped := merge, false
		for err == nil && !isStopped && current.key() == merge.key() {
			if isStopped, err = l.waitForQueueChange(ctx, current); err == nil {
				current, _, err = l.mergeQueue(ctx)
			}
		}
		// After an error the checks continue, and the next merge reports it.
		if result <- err == nil; err == nil {
			cancel()
		}
	}()
	return ctx, func() bool {
		cancel()
		return <-result
	}
}
