package capture

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"hop/internal/branch"
	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// Work is a workspace's recorded files, with what its HEAD says about them.
type Work struct {
	Attempt  ledger.Attempt
	Head     ledger.State
	Unmerged []string // paths that the workspace's index lists as conflicted
	History  ledger.GitHistory
	// HeadProblem, unless nil, is why the files' difference from the base is not the
	// agent's change. Its hint is for the agent.
	HeadProblem *usererr.Error
	// IsEmptyBranch means that the agent has created a branch, and has done nothing there yet.
	IsEmptyBranch bool

	commit  git.Hash // of HEAD, if it has moved
	branch  string   // that the agent has checked out and works on
	newBase git.Hash // what the agent's change is on top of, if not the anchor
}

// IsBaseStale reports whether FollowHead must update the attempt before the work is proposed.
func (w Work) IsBaseStale() bool { return w.HeadProblem == nil && (w.branch != "" || w.newBase != "") }

// RecordWork is RecordFullCheckpoint, and also inspects the workspace's HEAD.
func (r *Recorder) RecordWork(ctx context.Context) (work Work, err error) {
	err = r.withLock(ctx, func(cursor *attemptCursor) error {
		pinned, err := r.recordSnapshot(ctx, cursor, r.snapshotter.CreateFullSnapshot, CheckpointCause{})
		if err == nil {
			work, err = r.inspectHead(ctx, cursor)
		}
		work.Unmerged = pinned.unmerged
		return err
	})
	return work, err
}

// FollowHead records the workspace and makes the attempt agree with its HEAD. The base moves
// to the newest commit of the target that HEAD includes. A branch that the agent created
// and works on becomes the target, and HEAD is detached from it, so that it next moves by a
// landing and the user can check it out.
func (r *Recorder) FollowHead(ctx context.Context) (work Work, err error) {
	err = r.withLock(ctx, func(cursor *attemptCursor) error {
		if _, err = r.recordSnapshot(ctx, cursor, r.snapshotter.CreateSnapshot, CheckpointCause{}); err == nil {
			work, err = r.followHead(ctx, cursor)
		}
		return err
	})
	return work, err
}

func (r *Recorder) followHead(ctx context.Context, cursor *attemptCursor) (Work, error) {
	work, err := r.inspectHead(ctx, cursor)
	if err != nil || !work.IsBaseStale() {
		return work, err
	}
	if err := r.recordNewBase(ctx, cursor, work); err != nil {
		return work, err
	}
	if work.branch != "" {
		err = r.Sandbox.Repo.SetRef(ctx, "HEAD", work.commit)
	}
	work.Attempt, work.branch, work.newBase = cursor.Attempt, "", ""
	return work, err
}

// inspectHead tells how the workspace's HEAD got where it is. It changes nothing of the attempt.
func (r *Recorder) inspectHead(ctx context.Context, cursor *attemptCursor) (work Work, err error) {
	repo := r.Sandbox.Repo
	work = Work{Attempt: cursor.Attempt, Head: cursor.head}
	starts, err := r.listStartCommits(cursor)
	if err == nil {
		work.History, err = r.loadGitHistory(ctx, cursor, starts[0])
	}
	resumedHead := work.History.InvalidHead
	work.History.InvalidHead = ""
	// `git revert --no-commit` leaves a revert in progress, and is a way to edit files.
	operation := repo.FindOperation(git.Revert)
	if err != nil || operation.Name == "" && repo.HasHeadStayedAt(starts[0]) {
		return work, err
	}
	if work.commit, err = repo.Resolve(ctx, "HEAD"); err != nil {
		return work, err
	}
	if operation.Name != "" {
		work.HeadProblem = usererr.New(usererr.Conflict, "the workspace is in the middle of a %s", operation.Name).
			WithHint("in %s, finish it or run `%s`", repo.Dir, operation.AbortCommand)
		return work, nil
	}
	checkedOut, err := repo.ReadCurrentBranch(ctx)
	if err != nil {
		return work, err
	}
	log := headLog{starts: starts}
	if work.commit != "" {
		if log, err = readHeadLog(ctx, repo, starts, cmp.Or(resumedHead, starts[0]), work.commit); err != nil {
			return work, err
		}
	}
	position := "at " + work.commit.Short() + ", which was only checked out"
	var isOnTrack bool
	if checkedOut == "" {
		isOnTrack, err = r.inspectDetachedHead(ctx, &work, log)
	} else if position = "on " + checkedOut + ", which is not the task's branch"; work.commit != "" {
		isOnTrack, err = r.inspectBranch(ctx, &work, log, checkedOut)
	}
	if !isOnTrack {
		work.HeadProblem = usererr.New(usererr.Conflict, "the workspace's HEAD is %s", position).
			WithHint("in %s, run `git switch --detach %s` to return to the task's work for %s, and then make or merge any change that should land",
				repo.Dir, log.findLastOwnPosition().Short(), cursor.Branch)
	}
	return work, err
}

// listStartCommits lists the commit of the anchor and, if the base is a proposal that has
// been accepted, that proposal's HEAD.
func (r *Recorder) listStartCommits(cursor *attemptCursor) ([]git.Hash, error) {
	l := r.Project.Ledger
	anchor, err := l.LoadState(cursor.Anchor)
	if err != nil || cursor.Base == cursor.Anchor {
		return []git.Hash{anchor.Commit}, err
	}
	base, err := l.LoadState(cursor.Base)
	if err != nil || base.Kind != ledger.Proposal {
		return []git.Hash{anchor.Commit}, err
	}
	findings, err := l.LoadFindings(base)
	return []git.Hash{anchor.Commit, findings.History.Head}, err
}

// inspectBranch completes work for a HEAD that is on the branch called name, and reports
// whether that is the task's branch or one that the agent created to work on.
func (r *Recorder) inspectBranch(ctx context.Context, work *Work, log headLog, name string) (isOnTrack bool, err error) {
	log.starts = log.starts[:1] // the branch has the commits that landed elsewhere
	chain := log.traceChain(work.commit)
	if name != work.Attempt.Branch {
		head, err := r.Sandbox.Repo.ReadCommit(ctx, work.commit)
		hasCommits := len(chain.own) > 0 || log.isMerged[work.commit]
		isOnlyReading := work.commit != log.starts[0] && head.Tree == work.Head.Roots.Tree
		leavesCommitsBehind := log.findLastOwnPosition() != log.starts[0]
		if err != nil || !hasCommits && (isOnlyReading || leavesCommitsBehind) {
			return false, err
		}
		if isCreated, err := r.isCreatedByAgent(ctx, name); !isCreated {
			return false, err
		}
		work.IsEmptyBranch = work.commit == log.starts[0] && head.Tree == work.Head.Roots.Tree
	}
	if work.branch = name; chain.root != log.starts[0] {
		work.newBase = chain.root
	}
	return true, nil
}

// inspectDetachedHead completes work, and reports whether HEAD includes the anchor and
// otherwise only commits of the target, and those that the agent made or merged.
func (r *Recorder) inspectDetachedHead(ctx context.Context, work *Work, log headLog) (isOnTrack bool, err error) {
	repo, chain, anchor := r.Sandbox.Repo, log.traceChain(work.commit), log.starts[0]
	isForeign, origin := map[git.Hash]bool{}, log.headOrigin
	if tips := chain.listTips(); len(tips) > 1 || !slices.Contains(log.starts, chain.root) || !slices.Contains(log.starts, origin) {
		target, err := r.loadTargetHead(ctx, work.Attempt.ID)
		if err != nil {
			return false, err
		}
		for _, tip := range append(tips, origin) {
			isKnown, err := repo.IsAncestor(ctx, tip, target.Commit, anchor)
			if err != nil {
				return false, err
			}
			isForeign[tip] = !isKnown && !slices.Contains(log.starts, tip)
		}
		if isForeign[origin] && (isForeign[chain.root] || len(chain.own) > 0) {
			// HEAD stays at an acceptance that could not be replayed, while the anchor goes back.
			accepted, err := r.Project.Ledger.FindLastAcceptedByCommit(origin)
			if isForeign[origin] = false; err != nil || accepted.Attempt != work.Attempt.ID {
				return false, err
			}
		}
		if hasAnchor, err := repo.IsAncestor(ctx, anchor, tips...); !hasAnchor {
			return false, err
		}
		newest, err := repo.FindMergeBase(ctx, target.Commit, tips...)
		if err != nil {
			return false, err
		}
		if newest != "" && newest != anchor {
			if isNewer, err := repo.IsAncestor(ctx, anchor, newest); err != nil {
				return false, err
			} else if isNewer {
				work.newBase = newest
			}
		}
	}
	history, err := log.buildHistory(ctx, repo, chain, isForeign)
	if err == nil && len(history.Ancestors) > 0 {
		history.Pulled, err = r.selectPulledCommits(ctx, work.Attempt.Branch, slices.DeleteFunc(slices.Clone(history.Ancestors), log.isOwn))
	}
	work.History = combineHistories(work.History, history)
	return true, err
}

// selectPulledCommits returns those of commits that the upstream of target has.
func (r *Recorder) selectPulledCommits(ctx context.Context, target string, commits []git.Hash) (pulled []git.Hash, err error) {
	upstream, err := r.Project.Root.ResolveUpstream(ctx, target)
	if err != nil || upstream == "" {
		return nil, err
	}
	for _, commit := range commits {
		if isUpstream, err := r.Project.Root.IsAncestor(ctx, commit, upstream); err != nil {
			return nil, err
		} else if isUpstream {
			pulled = append(pulled, commit)
		}
	}
	return pulled, nil
}

// loadTargetHead returns the accepted head of attempt's target or, if that is deleted, its last one.
func (r *Recorder) loadTargetHead(ctx context.Context, attempt ledger.AttemptID) (head ledger.State, err error) {
	name, err := branch.LoadTarget(ctx, r.Project, attempt)
	if err == nil {
		head, err = branch.LoadAcceptedHead(ctx, r.Project, name)
	}
	if errors.Is(err, project.ErrMissingTarget) {
		return r.Project.Ledger.LoadHead(ledger.AcceptedHead(name))
	}
	return head, err
}

// recordNewBase records the target, base and anchor that work has found.
func (r *Recorder) recordNewBase(ctx context.Context, cursor *attemptCursor, work Work) (err error) {
	var newBase git.Commit
	if work.newBase != "" {
		if newBase, err = r.Project.Root.ReadCommit(ctx, work.newBase); err != nil {
			return err
		}
	}
	if work.branch != "" {
		if _, err := branch.LoadAcceptedHead(ctx, r.Project, work.branch); err != nil {
			return err
		}
	}
	moved := *cursor
	err = r.Project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		base, err := tx.LoadState(cursor.Base)
		if err == nil && work.newBase != "" {
			base, err = findOrAdoptCommit(tx, cursor.Attempt, newBase)
		} else if err == nil && base.Kind != ledger.Accepted {
			base.ID = cursor.Anchor
		}
		anchor := base
		if err == nil && work.branch != "" {
			if anchor, err = tx.LoadHead(ledger.TipHead(work.branch)); err == nil && anchor.Commit != work.commit {
				err = usererr.New(usererr.Failed, "the branch %s moved while its work was being recorded", work.branch).WithHint("try again")
			}
			err = errors.Join(err, tx.SetBranch(cursor.ID, work.branch))
		}
		if err = errors.Join(err, tx.SetBase(cursor.ID, base.ID, anchor.ID)); err == nil {
			moved.Attempt, err = tx.LoadAttempt(cursor.ID)
		}
		return err
	})
	if err == nil {
		*cursor = moved
	}
	return err
}

// findOrAdoptCommit returns an accepted state for a commit that attempt builds on. Hop
// records only the tips that it sees, so it may have to add one, which no head points to.
func findOrAdoptCommit(tx *ledger.Tx, attempt ledger.Attempt, commit git.Commit) (ledger.State, error) {
	if known, err := tx.FindLastAcceptedByCommit(commit.Hash); err != nil || known.ID != "" {
		return known, err
	}
	return tx.AppendState(ledger.State{
		Kind: ledger.Accepted, Outcome: ledger.Adopted, Branch: attempt.Branch, Commit: commit.Hash, Roots: ledger.Roots{Tree: commit.Tree},
		Parents: []ledger.Parent{{Role: ledger.CanonicalParent, State: attempt.Anchor}},
	}, redact.String(commit.Subject()))
}
