package view

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"time"

	"hop/internal/git"
	"hop/internal/redact"
	"hop/ledger"
)

// rewriteSearchDepth is how many accepted states before a commit are searched for
// changes that the commit includes without their trailers.
const rewriteSearchDepth = 100

// origin is an acceptance that a commit's lines may have come from.
type origin struct {
	source     Source
	receipt    ledger.Receipt // complete only if source is FromReceipt
	state      ledger.State   // set if source is FromLedger
	isInferred bool           // no trailer names it, so only matching lines link it to the commit
}

func newLedgerOrigin(accepted ledger.State) origin {
	return origin{source: FromLedger, receipt: ledger.Receipt{Accepted: accepted.ID, Commit: accepted.Commit}, state: accepted}
}

// commitLines is a commit with the queried lines that Git blames on it.
type commitLines struct {
	git.BlamedCommit
	lines   []lineMapping
	origins []origin // newest first
}

// findOrigins sets the origins of each commit. A commit that Hop made has one. Any
// other may be a rewrite of the acceptances that its trailers name, and of those
// shortly before it that are missing from the branch.
func (b *blamer) findOrigins(ctx context.Context, commits []*commitLines) (err error) {
	external := map[git.Hash]*commitLines{}
	for _, commit := range commits {
		if commit.Commit == "" {
			continue
		}
		var accepted ledger.State
		if b.ledger != nil {
			if accepted, err = b.ledger.FindFirstAcceptedByCommit(commit.Commit); err != nil {
				return err
			}
		}
		if accepted.Attempt != "" {
			commit.addOrigin(newLedgerOrigin(accepted))
		} else {
			external[commit.Commit] = commit
		}
	}
	if err := b.addTrailerOrigins(ctx, external); err != nil || b.ledger == nil {
		return err
	}
	return b.addInferredOrigins(ctx, external)
}

// A squash may leave trailers anywhere in its message, and indented.
var trailerPattern = regexp.MustCompile(`(?m)^[ \t]*Hop-(State|Proposal|Task|Attempt): ([A-Z]+_[0-9A-Z]{26})\r?$`)

// parseTrailers returns a receipt with only ids for each acceptance that message names.
func parseTrailers(message string) (receipts []ledger.Receipt) {
	for _, match := range trailerPattern.FindAllStringSubmatch(message, -1) {
		switch last := len(receipts) - 1; {
		case match[1] == "State":
			receipts = append(receipts, ledger.Receipt{Accepted: ledger.StateID(match[2])})
		case last < 0:
		case match[1] == "Proposal":
			receipts[last].Proposal = ledger.StateID(match[2])
		case match[1] == "Task":
			receipts[last].Task = ledger.TaskID(match[2])
		default:
			receipts[last].Attempt = ledger.AttemptID(match[2])
		}
	}
	return receipts
}

// objectNamePattern validates a receipt's commit, which is untrusted input that is passed to Git.
var objectNamePattern = regexp.MustCompile(`^[0-9a-f]{40}([0-9a-f]{24})?$`)

// addTrailerOrigins adds the acceptances that the trailers of commits name, from
// the ledger if it has them and otherwise from their receipts.
func (b *blamer) addTrailerOrigins(ctx context.Context, commits map[git.Hash]*commitLines) error {
	objects, err := b.repo.ReadCommits(ctx, slices.Collect(maps.Keys(commits)))
	var unknownIDs []string
	for _, object := range objects {
		for _, receipt := range parseTrailers(object.Message) {
			if accepted, ok := b.findAcceptance(receipt.Accepted); ok {
				commits[object.Hash].addOrigin(newLedgerOrigin(accepted))
			} else {
				commits[object.Hash].addOrigin(origin{source: FromTrailers, receipt: receipt})
				unknownIDs = append(unknownIDs, string(receipt.Accepted))
			}
		}
	}
	if err != nil || len(unknownIDs) == 0 {
		return err
	}
	bodies, err := b.repo.ReadCommitBodies(ctx, ledger.ReceiptRefPrefix, unknownIDs...)
	for _, commit := range commits {
		for i, o := range commit.origins {
			receipt, ok := ledger.ParseReceipt(bodies[string(o.receipt.Accepted)])
			if ok && receipt.Accepted == o.receipt.Accepted && objectNamePattern.MatchString(string(receipt.Commit)) {
				commit.origins[i] = origin{source: FromReceipt, receipt: receipt}
			}
		}
	}
	return err
}

// findAcceptance returns the state id, and reports whether the ledger has it as an accepted proposal.
func (b *blamer) findAcceptance(id ledger.StateID) (ledger.State, bool) {
	if b.ledger == nil {
		return ledger.State{}, false
	}
	state, err := b.ledger.LoadState(id)
	return state, err == nil && state.Parent(ledger.ProposalParent) != ""
}

// addInferredOrigins adds the acceptances shortly before each commit that changed its
// file, and that the branch has neither as a commit nor as a trailer.
func (b *blamer) addInferredOrigins(ctx context.Context, commits map[git.Hash]*commitLines) error {
	candidates := map[*commitLines][]ledger.State{}
	var oldestTime time.Time
	for _, commit := range commits {
		// A commit's time is rounded down to the second.
		states, err := b.ledger.ListAcceptedBefore(commit.Committed.Add(time.Second), rewriteSearchDepth, commit.lines[0].path)
		if err != nil {
			return err
		}
		if len(states) > 0 {
			candidates[commit], oldestTime = states, minNonZeroTime(oldestTime, states[len(states)-1].CreatedAt)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	// A commit is older than its state by the time that signing it took.
	history, err := b.repo.ListCommitsSince(ctx, oldestTime.Add(-time.Hour))
	isOnBranch, hasTrailer := map[git.Hash]bool{}, map[ledger.StateID]bool{}
	for _, commit := range history {
		isOnBranch[commit.Hash] = true
		for _, receipt := range parseTrailers(commit.Message) {
			hasTrailer[receipt.Accepted] = true
		}
	}
	for commit, states := range candidates {
		for _, state := range states {
			if !isOnBranch[state.Commit] && !hasTrailer[state.ID] && state.Parent(ledger.ProposalParent) != "" {
				inferred := newLedgerOrigin(state)
				inferred.isInferred = true
				commit.addOrigin(inferred)
			}
		}
	}
	return err
}

// addOrigin inserts o unless it is present. Sorting by id sorts by time.
func (c *commitLines) addOrigin(o origin) {
	i, isPresent := slices.BinarySearchFunc(c.origins, o, func(a, b origin) int { return cmp.Compare(b.receipt.Accepted, a.receipt.Accepted) })
	if !isPresent {
		c.origins = slices.Insert(c.origins, i, o)
	}
}

// newAttribution attributes lines to the commit itself.
func (c *commitLines) newAttribution(lines []lineMapping) Attribution {
	a := Attribution{Source: Uncommitted, Lines: listCurrentRanges(lines), Path: lines[0].path, Prompts: []PromptLines{}, Evidence: []CheckRun{}}
	if c.Commit != "" {
		a.Source, a.Commit, a.Author, a.Summary, a.At = FromGit, c.Commit, c.Author, c.Subject, c.Committed
	}
	return a
}

// attributeToOrigin attributes lines of commit to o, with everything that is known of o.
func (b *blamer) attributeToOrigin(commit *commitLines, lines []lineMapping, o origin) (Attribution, error) {
	a, receipt := commit.newAttribution(lines), o.receipt
	a.Source, a.Rewritten = o.source, o.source != FromTrailers && receipt.Commit != a.Commit
	a.Task, a.Attempt, a.Accepted, a.Proposal = receipt.Task, receipt.Attempt, receipt.Accepted, receipt.Proposal
	var err error
	switch o.source {
	case FromLedger:
		err = a.readAcceptance(b.ledger.Reader, o.state)
	case FromReceipt:
		a.Agent, a.Summary, a.At, a.Evidence = receipt.Agent, receipt.Summary.String(), receipt.At, newCheckRuns(receipt.Tree, receipt.Evidence)
		a.Decision = &Decision{
			Proposal: receipt.Proposal, At: receipt.At,
			Verdict: ledger.VerdictAccepted, By: receipt.DecidedBy, Accepted: receipt.Accepted, Reasons: []redact.Text{redact.String(receipt.Verdict)},
		}
	}
	return a, err
}

func (a *Attribution) readAcceptance(r ledger.Reader, accepted ledger.State) error {
	attempt, attemptErr := r.LoadAttempt(accepted.Attempt)
	firstPrompt, promptErr := r.FindFirstPrompt(accepted.Task)
	decisions, decisionsErr := listDecisions(r, accepted)
	a.Task, a.Attempt, a.Agent, a.Proposal, a.At = accepted.Task, accepted.Attempt, attempt.Agent, accepted.Parent(ledger.ProposalParent), accepted.CreatedAt
	if i := slices.IndexFunc(decisions, func(d Decision) bool { return d.Accepted == accepted.ID }); i >= 0 {
		a.Decision, a.Evidence = &decisions[i], newCheckRuns(accepted.Roots.Tree, decisions[i].Evidence)
	}
	if firstPrompt != "" {
		a.FirstPrompt = &Node{}
		*a.FirstPrompt, promptErr = readPromptNode(r, firstPrompt)
	}
	if err := errors.Join(attemptErr, promptErr, decisionsErr); err != nil || !a.Rewritten {
		return err
	}
	summary, err := r.LoadExcerpt(accepted.ID)
	a.Summary = cmp.Or(summary.String(), a.Summary)
	return err
}
