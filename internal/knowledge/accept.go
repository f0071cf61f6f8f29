package knowledge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/ledger"
)

// ApplyAmendments applies amendments to the knowledge of accepted's canonical parent, and
// returns the knowledge root for accepted, which the caller then appends. It skips amendments
// that were withdrawn or already accepted, so accepting the same work twice is idempotent.
func ApplyAmendments(tx *ledger.Tx, accepted ledger.State, amendments []ledger.Amendment) (ledger.Digest, error) {
	if len(amendments) == 0 {
		return "", nil // accepted inherits its parent's knowledge root
	}
	head, err := tx.LoadState(accepted.Parent(ledger.CanonicalParent))
	if err != nil {
		return "", err
	}
	builder, err := newRevisionBuilder(tx, head, accepted.ID)
	if err != nil {
		return "", err
	}
	builder.proposal = accepted.Parent(ledger.ProposalParent)
	for _, amendment := range amendments {
		wasPending, err := tx.ConsumeAmendment(amendment.ID)
		if err == nil && wasPending {
			err = builder.applyAmendment(amendment)
		}
		if err != nil {
			return "", err
		}
	}
	return builder.storeRevision()
}

// acceptAmendment applies amendment in a new accepted state after head that changes no files.
// It returns ledger.ErrHeadMoved if head is no longer the accepted head.
func acceptAmendment(tx *ledger.Tx, head ledger.State, amendment ledger.Amendment, subject redact.Text) (*revisionBuilder, error) {
	builder, err := newRevisionBuilder(tx, head, ledger.NewStateID(ledger.Accepted))
	if err != nil {
		return nil, err
	}
	if err := builder.applyAmendment(amendment); err != nil {
		return nil, err
	}
	state := ledger.State{ID: builder.state, Kind: ledger.Accepted, Outcome: ledger.Noted, Branch: head.Branch, Parents: []ledger.Parent{head.AsParent(ledger.CanonicalParent)}}
	if state.Roots.Knowledge, err = builder.storeRevision(); err != nil {
		return nil, err
	}
	if _, err := tx.AppendState(state, subject); err != nil {
		return nil, err
	}
	// state has the same commit as head, so a branch that was up to date with head still is.
	if err := tx.MoveHead(ledger.TipHead(head.Branch), head.ID, state.ID); err != nil && !errors.Is(err, ledger.ErrHeadMoved) {
		return nil, err
	}
	return builder, tx.MoveHead(ledger.AcceptedHead(head.Branch), head.ID, state.ID)
}

// revisionBuilder accumulates the fact changes of one accepted state.
type revisionBuilder struct {
	tx       *ledger.Tx
	root     ledger.Digest
	state    ledger.StateID
	proposal ledger.StateID
	// facts has the latest version of every active fact, and of those loaded for a revert.
	facts   map[ledger.FactID]ledger.Fact
	changes []ledger.FactChange
}

// newRevisionBuilder starts from head's knowledge. It retires the facts that have expired, so
// that later reads do not load them.
func newRevisionBuilder(tx *ledger.Tx, head ledger.State, state ledger.StateID) (*revisionBuilder, error) {
	builder := &revisionBuilder{tx: tx, root: head.Roots.Knowledge, state: state, facts: map[ledger.FactID]ledger.Fact{}}
	facts, err := tx.ListFacts(builder.root)
	for _, fact := range facts {
		if builder.facts[fact.ID] = fact; isExpired(fact, time.Now()) {
			builder.retireFact(fact, ledger.FactExpired, redact.Text{})
		}
	}
	return builder, err
}

func (builder *revisionBuilder) storeRevision() (ledger.Digest, error) {
	return builder.tx.AppendRevision(builder.root, builder.state, builder.changes)
}

func (builder *revisionBuilder) setFact(fact ledger.Fact) {
	builder.changes = append(builder.changes, ledger.FactChange{Before: builder.facts[fact.ID], After: fact})
	builder.facts[fact.ID] = fact
}

func (builder *revisionBuilder) retireFact(fact ledger.Fact, status ledger.FactStatus, reason redact.Text) {
	fact.Status, fact.ValidUntil, fact.Reason = status, builder.state, reason
	builder.setFact(fact)
}

// applyAmendment does not validate amendment. If other work has already retired a fact that it
// refers to, that part of the amendment has no effect.
func (builder *revisionBuilder) applyAmendment(amendment ledger.Amendment) error {
	switch oldFact := builder.facts[amendment.Invalidates]; {
	case amendment.Fact != nil:
		builder.addFact(*amendment.Fact)
	case oldFact.Status == ledger.FactAccepted:
		builder.retireFact(oldFact, ledger.FactInvalidated, amendment.Reason)
	}
	for _, accepted := range slices.Backward(amendment.Reverts) {
		if err := builder.revertAcceptance(accepted, amendment.Reason); err != nil {
			return fmt.Errorf("revert the facts of %s: %w", accepted, err)
		}
	}
	return nil
}

func (builder *revisionBuilder) addFact(fact ledger.Fact) {
	activeFacts := slices.DeleteFunc(slices.Collect(maps.Values(builder.facts)), func(f ledger.Fact) bool { return f.Status != ledger.FactAccepted })
	successor, isDuplicate := findDuplicate(activeFacts, fact)
	if !isDuplicate {
		fact.Status, fact.ValidFrom, fact.Source.Proposal = ledger.FactAccepted, builder.state, builder.proposal
		successor = fact
		builder.setFact(fact)
	}
	if oldFact := builder.facts[fact.Supersedes]; oldFact.Status == ledger.FactAccepted {
		oldFact.SupersededBy = successor.ID
		builder.retireFact(oldFact, ledger.FactSuperseded, redact.Text{})
	}
}

// AcceptanceSummary lists the facts that an acceptance affected.
type AcceptanceSummary struct {
	Added   []ledger.FactID `json:"added"`
	Retired []ledger.FactID `json:"retired"`
	Flagged []ledger.FactID `json:"flagged"` // the acceptance changed their supporting code
}

// String returns a short description, or "" if no fact was affected.
func (s AcceptanceSummary) String() string {
	var parts []string
	for _, category := range []struct {
		verb string
		ids  []ledger.FactID
	}{{"added", s.Added}, {"retired", s.Retired}, {"changed the supporting code of", s.Flagged}} {
		shortIDs := make([]string, len(category.ids))
		for i, id := range category.ids {
			shortIDs[i] = id.Short()
		}
		switch len(shortIDs) {
		case 0:
		case 1:
			parts = append(parts, category.verb+" fact "+shortIDs[0])
		default:
			parts = append(parts, category.verb+" facts "+git.FormatPaths(shortIDs))
		}
	}
	return strings.Join(parts, "; ")
}

// ApplyAcceptance rewrites the briefing after accepted has changed paths, and returns the facts
// that were affected. It does nothing in a project without facts.
func ApplyAcceptance(ctx context.Context, p *project.Project, accepted ledger.State, paths []string) (AcceptanceSummary, error) {
	summary := AcceptanceSummary{Added: []ledger.FactID{}, Retired: []ledger.FactID{}, Flagged: []ledger.FactID{}}
	if accepted.Roots.Knowledge == "" {
		return summary, nil
	}
	changes, err := p.Ledger.ListFactChanges(accepted)
	if err != nil {
		return summary, err
	}
	for _, change := range changes {
		switch {
		case change.After.Status == ledger.FactAccepted:
			summary.Added = append(summary.Added, change.After.ID)
		case change.Before.Status == ledger.FactAccepted:
			summary.Retired = append(summary.Retired, change.After.ID)
		}
	}
	facts, err := ListFacts(ctx, p, accepted, time.Now())
	if err != nil {
		return summary, err
	}
	for _, fact := range facts {
		if slices.ContainsFunc(fact.Locations, func(l ledger.Location) bool {
			return slices.Contains(fact.ChangedLocations, l.String()) && containsAnyPath(paths, l.Path)
		}) {
			summary.Flagged = append(summary.Flagged, fact.ID)
		}
	}
	_, err = WriteBriefing(ctx, p, accepted, facts)
	return summary, err
}

// containsAnyPath reports whether any of paths equals location or is inside it.
func containsAnyPath(paths []string, location string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return location == "." || strings.HasPrefix(path+"/", location+"/") })
}
