package knowledge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hop/internal/branch"
	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// amendmentBuilder turns one author's statements into amendments.
type amendmentBuilder struct {
	pathContext PathContext
	files       *git.TreeReader
	source      ledger.Provenance
	knownFacts  []ledger.Fact // the active facts, and those that this author has proposed
	now         time.Time
}

// newAmendmentBuilder loads the active facts of head. The caller must close the files field.
func newAmendmentBuilder(p *project.Project, head ledger.State, pathContext PathContext, source ledger.Provenance) (amendmentBuilder, error) {
	now := time.Now()
	facts, err := listActiveFacts(p.Ledger.Reader, head.Roots.Knowledge, now)
	return amendmentBuilder{pathContext, p.Root.NewTreeReader(pathContext.Tree), source, facts, now}, err
}

func (b *amendmentBuilder) buildAmendment(ctx context.Context, statement Statement) (ledger.Amendment, error) {
	var oldFact ledger.Fact
	var err error
	if id := cmp.Or(statement.Invalidates, statement.Supersedes); id != "" {
		if oldFact, err = findFact(b.knownFacts, id); err != nil {
			return ledger.Amendment{}, err
		}
	} else if len(b.knownFacts) >= MaxFacts {
		return ledger.Amendment{}, usererr.New(usererr.OverLimit, "the project has %d facts, which is the limit", MaxFacts).
			WithHint("remove one with `hop fact invalidate`, or replace one with `hop fact supersede`")
	}
	if statement.Invalidates != "" {
		reason, err := sanitizeFactText(statement.Reason)
		return ledger.Amendment{ID: ledger.NewFactID(), Invalidates: oldFact.ID, Reason: reason}, err
	}
	fact, err := statement.buildFact(oldFact, b.now)
	if err != nil {
		return ledger.Amendment{}, err
	}
	fact.Source = b.source
	fact.Locations, err = b.resolveLocations(ctx, statement.Locations, oldFact)
	return ledger.Amendment{ID: fact.ID, Fact: &fact}, err
}

// resolveLocations resolves the locations of a new fact. If inputs is empty, it uses the
// locations of oldFact at their current positions.
func (b *amendmentBuilder) resolveLocations(ctx context.Context, inputs []string, oldFact ledger.Fact) ([]ledger.Location, error) {
	if len(inputs) > MaxLocations {
		return nil, usererr.New(usererr.OverLimit, "the fact has %d locations, and the limit is %d", len(inputs), MaxLocations).WithHint("use their parent directory as one location")
	}
	pathContext := b.pathContext
	if len(inputs) == 0 {
		pathContext.Subdir = ""
		for _, location := range oldFact.Locations {
			location, _, err := trackLocation(ctx, b.files, location)
			if err != nil {
				return nil, err
			}
			inputs = append(inputs, location.String())
		}
	}
	locations := make([]ledger.Location, len(inputs))
	for i := range inputs {
		var err error
		if locations[i], err = pathContext.resolveLocation(ctx, b.files, inputs[i]); err != nil {
			return nil, err
		}
	}
	return locations, nil
}

// findFact returns the fact whose id equals, starts with or ends with input.
func findFact(facts []ledger.Fact, input string) (ledger.Fact, error) {
	idPart := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(input)), "K_")
	var found ledger.Fact
	var matchingIDs []string
	for _, fact := range facts {
		if id := string(fact.ID); len(idPart) >= 3 && (strings.HasPrefix(id, "K_"+idPart) || strings.HasSuffix(id, idPart)) {
			found, matchingIDs = fact, append(matchingIDs, id)
		}
	}
	switch len(matchingIDs) {
	case 0:
		return found, usererr.New(usererr.NotFound, "no active fact matches %q", input).WithHint("`hop fact list --all` shows every fact and its status")
	case 1:
		return found, nil
	}
	return found, usererr.New(usererr.Ambiguous, "%q matches several facts: %s", input, git.FormatPaths(matchingIDs)).WithHint("use a longer id")
}

// findDuplicate returns the element of facts that has the same type and text as fact, other
// than the one that fact supersedes.
func findDuplicate(facts []ledger.Fact, fact ledger.Fact) (ledger.Fact, bool) {
	for _, other := range facts {
		if other.Type == fact.Type && other.Text == fact.Text && other.ID != fact.Supersedes {
			return other, true
		}
	}
	return ledger.Fact{}, false
}

// StatementResult is the result of proposing or accepting a Statement.
type StatementResult struct {
	Fact        ledger.Fact    `json:"fact"`            // the new or the invalidated fact
	IsDuplicate bool           `json:"repeated"`        // Fact already existed, and nothing changed
	State       ledger.StateID `json:"state,omitempty"` // the accepted state, if already in effect
}

// ProposeStatement adds statement to attempt's work, to take effect when that work is accepted.
// Invalidating or superseding a fact that attempt itself proposed withdraws that fact.
func ProposeStatement(ctx context.Context, p *project.Project, attempt ledger.Attempt, pathContext PathContext, statement Statement) (StatementResult, error) {
	b, err := newAmendmentBatch(p, attempt, pathContext)
	if err != nil {
		return StatementResult{}, err
	}
	defer b.files.Close()
	result, err := b.addStatement(ctx, statement)
	if err != nil {
		return StatementResult{}, err
	}
	return result, p.Ledger.Write(ctx, b.writeChanges)
}

// ProposeManifest adds the statements of a manifest to attempt's work, replacing those of any
// earlier manifest. If a statement is invalid, nothing changes.
func ProposeManifest(ctx context.Context, p *project.Project, attempt ledger.Attempt, pathContext PathContext, statements []Statement) error {
	b, err := newAmendmentBatch(p, attempt, pathContext)
	if err != nil {
		return err
	}
	defer b.files.Close()
	for _, amendment := range b.pending {
		if amendment.InManifest {
			b.withdrawAmendment(amendment.ID)
		}
	}
	for _, statement := range statements {
		if _, err := b.addStatement(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement.SourcePosition, err)
		}
	}
	for i := range b.added {
		b.added[i].InManifest = true
	}
	return p.Ledger.Write(ctx, b.writeChanges)
}

// amendmentBatch accumulates changes to the pending amendments of one attempt.
type amendmentBatch struct {
	amendmentBuilder
	attempt   ledger.Attempt
	pending   []ledger.Amendment
	added     []ledger.Amendment
	withdrawn []ledger.FactID
}

func newAmendmentBatch(p *project.Project, attempt ledger.Attempt, pathContext PathContext) (*amendmentBatch, error) {
	head, err := p.Ledger.LoadHead(ledger.AcceptedHead(attempt.Branch))
	if err != nil {
		return nil, err
	}
	source := ledger.Provenance{By: ledger.ByAgent, Agent: attempt.Agent, Task: attempt.Task, Attempt: attempt.ID, Prompt: attempt.Prompt}
	builder, err := newAmendmentBuilder(p, head, pathContext, source)
	pending, listErr := p.Ledger.ListAmendments(attempt)
	builder.knownFacts = append(builder.knownFacts, extractFacts(pending)...)
	return &amendmentBatch{amendmentBuilder: builder, attempt: attempt, pending: pending}, errors.Join(err, listErr)
}

func extractFacts(amendments []ledger.Amendment) (facts []ledger.Fact) {
	for _, amendment := range amendments {
		if amendment.Fact != nil {
			facts = append(facts, *amendment.Fact)
		}
	}
	return facts
}

func (b *amendmentBatch) addStatement(ctx context.Context, statement Statement) (StatementResult, error) {
	amendment, err := b.buildAmendment(ctx, statement)
	if err != nil {
		return StatementResult{}, err
	}
	if amendment.Fact == nil {
		oldFact, err := findFact(b.knownFacts, string(amendment.Invalidates))
		if oldFact.Status == ledger.FactProposed {
			b.withdrawAmendment(oldFact.ID)
		} else {
			b.added = append(b.added, amendment)
		}
		return StatementResult{Fact: oldFact}, err
	}
	fact := amendment.Fact
	if duplicate, found := findDuplicate(b.knownFacts, *fact); found && fact.Supersedes == "" {
		return StatementResult{Fact: duplicate, IsDuplicate: true}, nil
	}
	if oldFact, err := findFact(b.knownFacts, string(fact.Supersedes)); err == nil && oldFact.Status == ledger.FactProposed {
		b.withdrawAmendment(oldFact.ID)
		fact.Supersedes = oldFact.Supersedes
	}
	b.added, b.knownFacts = append(b.added, amendment), append(b.knownFacts, *fact)
	return StatementResult{Fact: *fact}, nil
}

func (b *amendmentBatch) withdrawAmendment(id ledger.FactID) {
	b.withdrawn = append(b.withdrawn, id)
	b.knownFacts = slices.DeleteFunc(b.knownFacts, func(fact ledger.Fact) bool { return fact.ID == id })
}

func (b *amendmentBatch) writeChanges(tx *ledger.Tx) (err error) {
	for _, id := range b.withdrawn {
		err = errors.Join(err, tx.WithdrawAmendment(b.attempt, id))
	}
	for _, amendment := range b.added {
		err = errors.Join(err, tx.ProposeAmendment(b.attempt, amendment))
	}
	return err
}

// ListPendingAmendments returns the amendments to include in attempt's proposal of tree. It
// updates their locations to tree, because the agent may have edited the files since.
func ListPendingAmendments(ctx context.Context, p *project.Project, attempt ledger.Attempt, tree git.Hash) ([]ledger.Amendment, error) {
	amendments, err := p.Ledger.ListAmendments(attempt)
	if err != nil || len(amendments) == 0 {
		return nil, err
	}
	files := p.Root.NewTreeReader(tree)
	defer files.Close()
	for _, fact := range extractFacts(amendments) {
		for i, location := range fact.Locations {
			if fact.Locations[i], err = updateLocation(ctx, files, location); err != nil {
				return nil, err
			}
		}
	}
	return amendments, nil
}

// AcceptStatement applies the user's statement to branch as a new accepted state without a
// commit. Locations are resolved against the branch's accepted tree, not pathContext.Tree.
func AcceptStatement(ctx context.Context, p *project.Project, branch string, pathContext PathContext, statement Statement) (StatementResult, error) {
	for {
		result, err := tryAcceptStatement(ctx, p, branch, pathContext, statement)
		if !errors.Is(err, ledger.ErrHeadMoved) {
			return result, err
		}
	}
}

func tryAcceptStatement(ctx context.Context, p *project.Project, branchName string, pathContext PathContext, statement Statement) (StatementResult, error) {
	head, err := branch.LoadAcceptedHead(ctx, p, branchName)
	if err != nil {
		return StatementResult{}, err
	}
	pathContext.Tree = head.Roots.Tree
	builder, err := newAmendmentBuilder(p, head, pathContext, ledger.Provenance{By: ledger.ByUser})
	if err != nil {
		return StatementResult{}, err
	}
	defer builder.files.Close()
	amendment, err := builder.buildAmendment(ctx, statement)
	if err != nil {
		return StatementResult{}, err
	}
	subject, resultID := "Invalidate the fact "+amendment.Invalidates.Short(), amendment.Invalidates
	if fact := amendment.Fact; fact != nil {
		duplicate, found := findDuplicate(builder.knownFacts, *fact)
		if found && fact.Supersedes == "" {
			return StatementResult{Fact: duplicate, IsDuplicate: true, State: duplicate.ValidFrom}, nil
		}
		subject, resultID = fmt.Sprintf("Record the fact %s: %s", fact.ID.Short(), fact.Text), cmp.Or(duplicate.ID, fact.ID)
	}
	var result StatementResult
	err = p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		revision, err := acceptAmendment(tx, head, amendment, redact.String(subject))
		if err == nil {
			result = StatementResult{Fact: revision.facts[resultID], State: revision.state}
		}
		return err
	})
	return result, err
}
