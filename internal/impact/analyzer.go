// Package impact owns claims, footprints and collisions: the resources that each unfinished
// attempt intends to change, those that it has changed, and their overlap with other work.
//
// Every result is derived from trees and claims, and is memoized in the ledger under a key
// computed from its inputs, so any process can query it and computes only what is missing.
// Collisions are advisory: only merges and checks decide whether work lands.
package impact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hop/internal/branch"
	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// Report holds the impact of all unfinished attempts at one point in time.
type Report struct {
	Attempts   []AttemptImpact    // oldest first
	Collisions []ledger.Collision // most severe first
}

// AttemptImpact holds the claims and footprint of one attempt.
type AttemptImpact struct {
	ledger.Attempt
	Accepted  ledger.State // the accepted head of the attempt's branch
	Stale     bool         // Accepted has file changes that the workspace lacks
	Claims    []Claim
	Footprint Footprint
	// UnclaimedPaths lists the changed paths outside the attempt's write claims, if it has any.
	UnclaimedPaths []string

	baseTree, headTree git.Hash
}

// ListCollisions returns the collisions that involve attempt id. The slice is never nil.
func (r Report) ListCollisions(id ledger.AttemptID) []ledger.Collision {
	return slices.DeleteFunc(append([]ledger.Collision{}, r.Collisions...), func(c ledger.Collision) bool { return !slices.Contains(c.Attempts, id) })
}

// FindAttempt returns the impact of attempt id, or the zero value if it has finished.
func (r Report) FindAttempt(id ledger.AttemptID) AttemptImpact {
	if i := slices.IndexFunc(r.Attempts, func(a AttemptImpact) bool { return a.ID == id }); i >= 0 {
		return r.Attempts[i]
	}
	return AttemptImpact{}
}

// Analyzer computes reports and caches results between calls. It is not safe for concurrent use.
type Analyzer struct {
	project            *project.Project
	repo               *git.Repo
	objects            *git.Reader
	memos              memoCache
	recordedCollisions map[string]bool // keys of collisions known to have a CollisionFound event
	onCandidate        func()          // the recipient's OnCandidate, during WarnAgent
}

// NewAnalyzer returns an Analyzer for p. The caller must close it.
func NewAnalyzer(p *project.Project) *Analyzer {
	analyzer := newTreeAnalyzer(p.Root)
	analyzer.project, analyzer.recordedCollisions = p, map[string]bool{}
	analyzer.memos = memoCache{ledger: p.Ledger.Reader, entries: map[memoTopic]*memoEntry{}}
	return analyzer
}

// newTreeAnalyzer returns an Analyzer without a ledger, which can only compare trees.
func newTreeAnalyzer(repo *git.Repo) *Analyzer {
	return &Analyzer{repo: repo, objects: repo.NewReader()}
}

// Close stops the Git process that the Analyzer uses to read objects.
func (analyzer *Analyzer) Close() { analyzer.objects.Stop() }

// Analyze returns the impact of every unfinished attempt at its latest checkpoint.
func Analyze(ctx context.Context, p *project.Project) (Report, error) {
	analyzer := NewAnalyzer(p)
	defer analyzer.Close()
	return analyzer.Analyze(ctx)
}

// Analyze is like the package-level Analyze, but reuses the results of earlier calls.
func (analyzer *Analyzer) Analyze(ctx context.Context) (Report, error) {
	report, err := analyzer.loadAttempts(ctx)
	if err == nil {
		err = analyzer.analyzeImpact(ctx, &report, "")
	}
	if err != nil {
		return report, err
	}
	return report, analyzer.saveResults(ctx, report)
}

// analyzeImpact adds footprints and collisions to report without saving them. If onlyAttempt is
// not empty, it finds only the collisions that involve that attempt.
func (analyzer *Analyzer) analyzeImpact(ctx context.Context, report *Report, onlyAttempt ledger.AttemptID) (err error) {
	for i := range report.Attempts {
		a := &report.Attempts[i]
		if a.Footprint, err = analyzer.loadFootprint(ctx, memoTopic{a.ID, "footprint", persistent}, a.baseTree, a.headTree); err != nil {
			return err
		}
		a.UnclaimedPaths = listUnclaimedPaths(a.Claims, a.Footprint)
	}
	for i, a := range report.Attempts {
		if a.Stale && a.baseTree != a.headTree && (onlyAttempt == "" || onlyAttempt == a.ID) {
			collisions, err := analyzer.compareWithAccepted(ctx, a)
			if err != nil {
				return err
			}
			report.Collisions = append(report.Collisions, collisions...)
		}
		for _, b := range report.Attempts[i+1:] {
			// Attempts of the same task are alternatives, and only one of them lands.
			if a.Task == b.Task || onlyAttempt != "" && onlyAttempt != a.ID && onlyAttempt != b.ID {
				continue
			}
			collisions, err := analyzer.compareAttempts(ctx, a, b)
			if err != nil {
				return err
			}
			report.Collisions = append(report.Collisions, collisions...)
		}
	}
	slices.SortStableFunc(report.Collisions, func(a, b ledger.Collision) int {
		return cmp.Compare(slices.Index(severityOrder, a.Kind), slices.Index(severityOrder, b.Kind))
	})
	return nil
}

// severityOrder lists the collision kinds, most severe first.
var severityOrder = []ledger.CollisionKind{ledger.TextualCollision, ledger.BehavioralCollision, ledger.StructuralCollision, ledger.ClaimCollision, ledger.FileCollision}

// loadAttempts returns a report that has no footprints or collisions yet.
func (analyzer *Analyzer) loadAttempts(ctx context.Context) (Report, error) {
	attempts, err := analyzer.project.Ledger.ListUnfinishedAttempts()
	if err != nil {
		return Report{}, err
	}
	claims, err := ListClaims(analyzer.project, time.Now())
	if err != nil {
		return Report{}, err
	}
	analyzer.memos.retainAttempts(attempts)
	acceptedHeads := map[string]ledger.State{}
	impacts := make([]AttemptImpact, len(attempts))
	for i, attempt := range attempts {
		if acceptedHeads[attempt.Branch].ID == "" {
			if acceptedHeads[attempt.Branch], err = analyzer.loadAcceptedHead(ctx, attempt.Branch); err != nil {
				return Report{}, err
			}
		}
		a := &impacts[i]
		a.Attempt, a.Accepted = attempt, acceptedHeads[attempt.Branch]
		a.Claims = slices.DeleteFunc(slices.Clone(claims), func(c Claim) bool { return c.Attempt != a.ID })
		if err := analyzer.loadTrees(a); err != nil {
			return Report{}, err
		}
	}
	return Report{Attempts: impacts, Collisions: []ledger.Collision{}}, nil
}

func (analyzer *Analyzer) loadAcceptedHead(ctx context.Context, branchName string) (ledger.State, error) {
	head, err := branch.LoadAcceptedHead(ctx, analyzer.project, branchName)
	if usererr.Is(err, usererr.RootBlocked) { // the branch was deleted; landing reports that error
		return analyzer.project.Ledger.LoadHead(ledger.AcceptedHead(branchName))
	}
	return head, err
}

// loadTrees sets a.baseTree, a.headTree and a.Stale.
func (analyzer *Analyzer) loadTrees(a *AttemptImpact) error {
	trees, err := analyzer.memos.memoize(memoTopic{a.ID, "trees", transient}, string(a.Base+a.Head+a.Anchor), func([3]git.Hash) (trees [3]git.Hash, err error) {
		for i, id := range []ledger.StateID{a.Base, a.Head, a.Anchor} {
			state, stateErr := analyzer.project.Ledger.LoadState(id)
			trees[i], err = state.Roots.Tree, errors.Join(err, stateErr)
		}
		return trees, err
	})
	if err != nil {
		return err
	}
	a.baseTree, a.headTree = trees[0], trees[1]
	a.Stale = a.Accepted.Roots.Tree != trees[2] && a.Accepted.Roots.Tree != a.baseTree
	return nil
}

func (analyzer *Analyzer) loadFootprint(ctx context.Context, topic memoTopic, oldTree, newTree git.Hash) (Footprint, error) {
	if oldTree == newTree {
		return Footprint{}, nil
	}
	return analyzer.memos.memoize(topic, string(oldTree+".."+newTree), func(previous Footprint) (Footprint, error) {
		return analyzer.computeFootprint(ctx, oldTree, newTree, previous)
	})
}

func (analyzer *Analyzer) compareWithAccepted(ctx context.Context, a AttemptImpact) ([]ledger.Collision, error) {
	acceptedTree := a.Accepted.Roots.Tree
	acceptedFootprint, err := analyzer.loadFootprint(ctx, memoTopic{a.ID, "accepted", persistent}, a.baseTree, acceptedTree)
	if err != nil {
		return nil, err
	}
	collisions, err := analyzer.findPairCollisions(ctx, acceptedTree, a.toChangeSet(), changeSet{base: a.baseTree, head: acceptedTree, Footprint: acceptedFootprint})
	for i := range collisions {
		collisions[i].Accepted = a.Accepted.ID
	}
	return collisions, err
}

func (analyzer *Analyzer) compareAttempts(ctx context.Context, a, b AttemptImpact) ([]ledger.Collision, error) {
	if a.Branch != b.Branch {
		// Edits on different branches cannot collide, but claims on resources other than files can.
		a.Footprint, b.Footprint = Footprint{}, Footprint{}
	}
	collisions, err := analyzer.findPairCollisions(ctx, a.Accepted.Roots.Tree, a.toChangeSet(), b.toChangeSet())
	return append(collisions, findClaimCollisions(a, b)...), err
}

func (a AttemptImpact) toChangeSet() changeSet {
	return changeSet{id: a.ID, base: a.baseTree, head: a.headTree, Footprint: a.Footprint}
}

// saveResults writes the new memos, and a CollisionFound event for each new collision.
func (analyzer *Analyzer) saveResults(ctx context.Context, report Report) error {
	unrecorded, err := analyzer.filterUnrecorded(analyzer.project.Ledger.Reader, report.Collisions)
	if err != nil || len(unrecorded) == 0 && !analyzer.memos.isDirty() {
		return err
	}
	return analyzer.project.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		unrecorded, err := analyzer.filterUnrecorded(tx.Reader, unrecorded) // another process may have recorded them since
		for _, c := range unrecorded {
			err = errors.Join(err, tx.RecordEvent(ledger.CollisionFound, c.Attempts[0], c.Accepted, c))
		}
		return errors.Join(err, analyzer.memos.flush(tx))
	})
}

func (analyzer *Analyzer) filterUnrecorded(r ledger.Reader, collisions []ledger.Collision) (unrecorded []ledger.Collision, err error) {
	for _, c := range collisions {
		if analyzer.recordedCollisions[formatCollisionKey(c)] {
			continue
		}
		events, err := r.ListEvents[ledger.Collision](c.Attempts[0], ledger.CollisionFound)
		if err != nil {
			return nil, err
		}
		for _, event := range events {
			analyzer.recordedCollisions[formatCollisionKey(event.Data)] = true
		}
		if !analyzer.recordedCollisions[formatCollisionKey(c)] {
			unrecorded = append(unrecorded, c)
		}
	}
	return unrecorded, nil
}

// formatCollisionKey identifies c regardless of its subjects and of the accepted head.
func formatCollisionKey(c ledger.Collision) string { return fmt.Sprint(c.Kind, c.Attempts) }

// formatSelector returns the KIND:NAME selector that a claim on the resource would use.
func formatSelector(kind policy.ResourceKind, name string) string { return string(kind) + ":" + name }
