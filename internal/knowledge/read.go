package knowledge

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"hop/internal/git"
	"hop/internal/project"
	"hop/ledger"
)

// Fact is a ledger fact whose locations have been compared with the tree of a state.
type Fact struct {
	ledger.Fact
	// Flagged is true if the fact is active but its supporting code has changed since it was
	// stated. ChangedLocations lists the locations that changed.
	Flagged          bool     `json:"flagged"`
	ChangedLocations []string `json:"changed"`
}

func newUnflaggedFact(fact ledger.Fact) Fact { return Fact{Fact: fact, ChangedLocations: []string{}} }

func isExpired(fact ledger.Fact, now time.Time) bool {
	return fact.Status == ledger.FactAccepted && !fact.Expires.IsZero() && !now.Before(fact.Expires)
}

// listActiveFacts returns the facts of the knowledge root that have not expired at now.
func listActiveFacts(r ledger.Reader, root ledger.Digest, now time.Time) ([]ledger.Fact, error) {
	facts, err := r.ListFacts(root)
	return slices.DeleteFunc(facts, func(fact ledger.Fact) bool { return isExpired(fact, now) || fact.Text == ledger.ErasedText }), err
}

// ListFacts returns the active facts of the state accepted, oldest first. It starts Git only if
// a fact has a location.
func ListFacts(ctx context.Context, p *project.Project, accepted ledger.State, now time.Time) ([]Fact, error) {
	facts, err := listActiveFacts(p.Ledger.Reader, accepted.Roots.Knowledge, now)
	if err != nil {
		return nil, err
	}
	return flagChangedFacts(ctx, p.Root, accepted.Roots.Tree, facts)
}

// flagChangedFacts compares the locations of each accepted fact with tree.
func flagChangedFacts(ctx context.Context, repo *git.Repo, tree git.Hash, facts []ledger.Fact) ([]Fact, error) {
	files := repo.NewTreeReader(tree)
	defer files.Close()
	results := make([]Fact, len(facts))
	for i, storedFact := range facts {
		fact := &results[i]
		if *fact = newUnflaggedFact(storedFact); fact.Status != ledger.FactAccepted {
			continue
		}
		fact.Locations = slices.Clone(storedFact.Locations)
		for j, location := range storedFact.Locations {
			current, unchanged, err := trackLocation(ctx, files, location)
			if err != nil {
				return nil, err
			}
			if fact.Locations[j] = current; !unchanged {
				fact.Flagged, fact.ChangedLocations = true, append(fact.ChangedLocations, current.String())
			}
		}
	}
	return results, nil
}

// ListFactHistory is like ListFacts, but also returns the facts that have been retired.
func ListFactHistory(ctx context.Context, p *project.Project, accepted ledger.State, now time.Time) ([]Fact, error) {
	_, latest, err := loadChangesSince(p.Ledger.Reader, accepted.Roots.Knowledge, "")
	if err != nil {
		return nil, err
	}
	facts := slices.SortedFunc(maps.Values(latest), func(a, b ledger.Fact) int { return cmp.Compare(a.ID, b.ID) })
	for i, fact := range facts {
		if isExpired(fact, now) {
			facts[i].Status = ledger.FactExpired
		}
	}
	return flagChangedFacts(ctx, p.Root, accepted.Roots.Tree, facts)
}

// ListProposedFacts returns the facts that become active when attempt's work is accepted.
func ListProposedFacts(r ledger.Reader, attempt ledger.Attempt) ([]Fact, error) {
	amendments, err := r.ListAmendments(attempt)
	proposed := []Fact{}
	for _, fact := range extractFacts(amendments) {
		proposed = append(proposed, newUnflaggedFact(fact))
	}
	return proposed, err
}
