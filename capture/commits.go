package capture

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hop/internal/git"
	"hop/internal/redact"
	"hop/ledger"
)

// headLog is what HEAD's reflog says about the commits that a workspace has been at. Only
// the reflog tells a commit that the agent made or merged from one that it checked out.
type headLog struct {
	commits  map[git.Hash]git.Commit // those that the agent created or amended
	created  []git.Hash              // oldest first
	amends   map[git.Hash]git.Hash   // has each created commit, with any other's commit that it amends
	isMerged map[git.Hash]bool       // HEAD was fast-forwarded to it
	starts   []git.Hash              // the commits whose content is not the agent's change

	// The origin of a position is the commit that was last checked out on the way to it, through
	// commits, merges and rebases. The files are the agent's change only if that is the task's.
	origins    map[git.Hash]git.Hash // of each created commit
	headOrigin git.Hash
}

// readHeadLog reads the moves of repo's HEAD, which began at first and is now at head.
func readHeadLog(ctx context.Context, repo *git.Repo, starts []git.Hash, first, head git.Hash) (headLog, error) {
	log := headLog{
		commits: map[git.Hash]git.Commit{}, amends: map[git.Hash]git.Hash{}, isMerged: map[git.Hash]bool{}, starts: starts,
		origins: map[git.Hash]git.Hash{}, headOrigin: first,
	}
	moves, err := repo.ListHeadMoves(ctx)
	if err != nil {
		return log, err
	}
	previous, rebaseStart := first, 0
	for _, move := range append(moves, git.HeadMove{Kind: git.HeadCheckedOut, To: head}) {
		switch move.Kind {
		case git.HeadCommitted, git.HeadAmended:
			log.addCommit(move, previous)
		case git.HeadFastForwarded:
			log.isMerged[move.To] = true
		case git.HeadRebased:
			rebaseStart = len(log.created)
		case git.HeadRebasedBranch: // `git rebase UPSTREAM BRANCH` logs no checkout
			for _, commit := range log.created[rebaseStart:] {
				log.origins[commit] = move.To
			}
			log.headOrigin = move.To
		case git.HeadCheckedOut:
			if move.To != previous {
				log.headOrigin = cmp.Or(log.origins[move.To], move.To)
			}
		}
		previous = move.To
	}
	amended := slices.DeleteFunc(slices.Collect(maps.Values(log.amends)), func(commit git.Hash) bool { return commit == "" })
	commits, err := repo.ReadCommits(ctx, slices.Concat(log.created, amended))
	for _, commit := range commits {
		log.commits[commit.Hash] = commit
	}
	return log, err
}

func (l *headLog) addCommit(move git.HeadMove, previous git.Hash) {
	if move.To == previous { // an amendment that changed nothing
		return
	}
	if move.Kind == git.HeadCommitted {
		previous = ""
	} else if l.isOwn(previous) {
		previous = l.amends[previous]
	}
	l.created, l.amends[move.To], l.origins[move.To] = append(l.created, move.To), previous, l.headOrigin
}

// isOwn reports whether commit is part of the agent's change.
func (l headLog) isOwn(commit git.Hash) bool {
	_, isCreated := l.amends[commit]
	return isCreated && !l.isMerged[commit] && !slices.Contains(l.starts, commit)
}

// commitChain is the agent's own commits that lead to a commit, along first parents.
type commitChain struct {
	own  []git.Commit // oldest first
	root git.Hash     // what they are on top of
}

// traceChain returns the chain that ends at tip. An amendment of another's commit counts
// as that commit's child.
func (l headLog) traceChain(tip git.Hash) commitChain {
	chain := commitChain{root: tip}
	for l.isOwn(chain.root) && len(chain.own) < len(l.created) {
		commit := l.commits[chain.root]
		if amended := l.amends[commit.Hash]; amended != "" {
			commit.Parents = []git.Hash{amended}
			if commit.Message == l.commits[amended].Message {
				commit.Message = ""
			}
		}
		if len(commit.Parents) == 0 {
			break
		}
		chain.own, chain.root = append(chain.own, commit), commit.Parents[0]
	}
	slices.Reverse(chain.own)
	return chain
}

// listTips returns the chain's root and the commits that it merges.
func (c commitChain) listTips() []git.Hash {
	tips := []git.Hash{c.root}
	for _, commit := range c.own {
		tips = append(tips, commit.Parents[1:]...)
	}
	return tips
}

// findLastOwnPosition returns the agent's newest commit on top of a start, or the first start.
func (l headLog) findLastOwnPosition() git.Hash {
	for _, commit := range slices.Backward(l.created) {
		if slices.Contains(l.starts, l.origins[commit]) && slices.Contains(l.starts, l.traceChain(commit).root) {
			return commit
		}
	}
	return l.starts[0]
}

// buildHistory describes chain. isForeign has those of its tips that the target lacks.
func (l headLog) buildHistory(ctx context.Context, repo *git.Repo, chain commitChain, isForeign map[git.Hash]bool) (history ledger.GitHistory, err error) {
	refs, err := repo.ListSharedRefsAt(ctx, slices.DeleteFunc(slices.Clone(l.created), func(commit git.Hash) bool { return slices.Contains(l.starts, commit) }))
	if err != nil {
		return history, err
	}
	if isForeign[chain.root] {
		history.Ancestors, history.FirstParent = []git.Hash{chain.root}, chain.root
	}
	tip, preservedCount := chain.root, 0
	for i, commit := range chain.own {
		merged := slices.DeleteFunc(slices.Clone(commit.Parents[1:]), func(parent git.Hash) bool { return !isForeign[parent] })
		history.Ancestors = append(history.Ancestors, merged...)
		// A merge of the target itself says nothing about the change.
		if commit.Message != "" && (len(commit.Parents) == 1 || len(merged) > 0) {
			history.Commits = append(history.Commits, commit.Hash)
		}
		if tip = commit.Hash; len(refs[tip]) > 0 { // others refer to it, so it and its ancestors land as they are
			history.Ancestors, history.FirstParent, preservedCount = append(history.Ancestors, tip), tip, i+1
		}
	}
	if len(chain.own) > 0 || len(history.Ancestors) > 0 {
		history.Head = tip
	}
	secrets, secretsErr := describeSecretCommits(ctx, repo, chain.own[:preservedCount])
	unreachableTags, tagsErr := describeUnreachableTags(ctx, repo, refs, tip)
	history.Objections = slices.Concat(secrets, unreachableTags)
	return history, cmp.Or(secretsErr, tagsErr)
}

// describeSecretCommits describes those of commits that have a secret in their message or add one
// to a file. Neither the redaction of a message nor the scan of the final files covers them.
func describeSecretCommits(ctx context.Context, repo *git.Repo, commits []git.Commit) (objections []redact.Text, err error) {
	for _, commit := range commits {
		hasSecret := len(redact.String(commit.Message).CountMarkers()) > 0
		err := repo.VisitDeltas(ctx, commit.Parents[0], commit.Hash, func(delta git.FileDelta) {
			hasSecret = hasSecret || redact.HasHighConfidenceSecret(delta.AddedText)
		})
		if err != nil {
			return nil, err
		}
		if hasSecret {
			objections = append(objections, redact.String("its commit "+commit.Hash.Short()+", which a tag or a remote needs, has a secret"))
		}
	}
	return objections, nil
}

// describeUnreachableTags describes the tags among refs that tip does not reach.
func describeUnreachableTags(ctx context.Context, repo *git.Repo, refs map[git.Hash][]string, tip git.Hash) (objections []redact.Text, err error) {
	for _, commit := range slices.Sorted(maps.Keys(refs)) {
		isReachable, err := repo.IsAncestor(ctx, commit, tip)
		if err != nil {
			return nil, err
		}
		for _, ref := range refs[commit] {
			if name, isTag := strings.CutPrefix(ref, "refs/tags/"); isTag && !isReachable {
				objections = append(objections, redact.String(fmt.Sprintf("the tag %s is on %s, which is not part of the work", name, commit.Short())))
			}
		}
	}
	return objections, nil
}

// combineHistories returns earlier followed by what later adds to it.
func combineHistories(earlier, later ledger.GitHistory) ledger.GitHistory {
	return ledger.GitHistory{
		Head: cmp.Or(later.Head, earlier.Head), FirstParent: cmp.Or(later.FirstParent, earlier.FirstParent),
		Commits: appendMissing(earlier.Commits, later.Commits), Ancestors: appendMissing(earlier.Ancestors, later.Ancestors),
		Pulled: appendMissing(earlier.Pulled, later.Pulled), Objections: appendMissing(earlier.Objections, later.Objections),
	}
}

func appendMissing[E comparable](items, more []E) []E {
	for _, item := range more {
		if !slices.Contains(items, item) {
			items = append(slices.Clip(items), item)
		}
	}
	return items
}
