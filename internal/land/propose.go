package land

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"hop/capture"
	"hop/internal/git"
	"hop/internal/knowledge"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/sandbox"
)

// Proposal is a frozen result.
type Proposal struct {
	State    ledger.State
	Summary  redact.Text
	Findings ledger.Findings
}

// hasAmendments reports whether the proposal has every one of amendments.
func (p Proposal) hasAmendments(amendments []ledger.Amendment) bool {
	return !slices.ContainsFunc(amendments, func(required ledger.Amendment) bool {
		return !slices.ContainsFunc(p.Findings.Amendments, func(present ledger.Amendment) bool { return present.ID == required.ID })
	})
}

// ProposeChanges freezes the workspace's files. The same work gives the same proposal again.
// It returns the zero Proposal if the workspace equals its base and no fact is proposed.
func ProposeChanges(ctx context.Context, r *capture.Recorder, manifest Manifest) (Proposal, error) {
	work, err := r.RecordWork(ctx)
	if err != nil {
		return Proposal{}, err
	}
	return proposeWork(ctx, r, work, manifest, "")
}

// proposeWork is ProposeChanges for work that has just been recorded. summaryLine is the
// one in the agent's last message, or "".
func proposeWork(ctx context.Context, r *capture.Recorder, work capture.Work, manifest Manifest, summaryLine string) (proposal Proposal, err error) {
	for err == nil {
		switch {
		case work.HeadProblem != nil:
			return Proposal{}, work.HeadProblem
		case len(work.Unmerged) > 0:
			return Proposal{}, usererr.New(usererr.Conflict, "%s has unresolved conflicts in %s", work.Attempt.ID.Short(), git.FormatPaths(work.Unmerged)).
				WithHint("resolve them in %s, and mark them with `git add`", r.Sandbox.Dir)
		case work.IsBaseStale() && !work.IsEmptyBranch:
			work, err = r.FollowHead(ctx)
			continue
		}
		input := proposalInput{project: r.Project, attempt: work.Attempt, head: work.Head, history: work.History, manifest: manifest, summaryLine: summaryLine, sandbox: r.Sandbox}
		if proposal, err = input.createProposal(ctx); !errors.Is(err, ledger.ErrHeadMoved) {
			return proposal, err
		}
		work, err = r.RecordWork(ctx)
	}
	return Proposal{}, err
}

// ResolveProposal returns the proposal that ref stands for. For a task, an attempt
// or any other of its states, it proposes the workspace's files, or the last state
// if the workspace was reclaimed. For work that has landed it returns the last proposal.
func ResolveProposal(ctx context.Context, p *project.Project, ref ledger.Ref, manifest Manifest) (Proposal, error) {
	if ref.State != "" {
		state, err := p.Ledger.LoadState(ref.State)
		if err == nil && state.Kind == ledger.Accepted && state.Parent(ledger.ProposalParent) != "" {
			state, err = p.Ledger.LoadState(state.Parent(ledger.ProposalParent))
		}
		if err != nil {
			return Proposal{}, err
		}
		if state.Kind == ledger.Proposal && manifest.isEmpty() {
			return LoadProposal(p, state)
		}
	}
	attempt, err := p.Ledger.ResolveAttempt(ref)
	if err != nil {
		return Proposal{}, err
	}
	if proposal, err := proposeAttempt(ctx, p, attempt, manifest); err != nil || proposal.State.ID != "" {
		return proposal, err
	}
	last, err := p.Ledger.FindLatestState(attempt.ID, ledger.Proposal)
	if accepted, _ := findAcceptance(p.Ledger.Reader, last.ID); err == nil && (accepted.ID != "" || attempt.Status == ledger.StatusLanded) {
		return LoadProposal(p, last)
	}
	return Proposal{}, cmp.Or[error](err, usererr.New(usererr.Failed, "%s has no changes to propose", attempt.ID.Short()).
		WithHint("`hop show %s` shows its status", attempt.Task.Short()))
}

// proposeAttempt returns the zero Proposal if attempt has no changes.
func proposeAttempt(ctx context.Context, p *project.Project, attempt ledger.Attempt, manifest Manifest) (proposal Proposal, err error) {
	r, err := capture.OpenAttempt(p, attempt)
	if err == nil {
		defer r.Close()
		proposal, err = ProposeChanges(ctx, r, manifest)
	}
	if !errors.Is(err, capture.ErrReclaimed) {
		return proposal, err
	}
	if attempt, err = p.Ledger.LoadAttempt(attempt.ID); err != nil { // reclaiming may have moved its head
		return Proposal{}, err
	}
	if attempt.Status == ledger.StatusLanded && attempt.Session != "" {
		if session, err := p.Ledger.FindActiveSession(attempt); session.ID == "" {
			return Proposal{}, err // the session's next attempt has any later edits
		}
	}
	head, err := p.Ledger.LoadState(attempt.Head)
	if err != nil {
		return Proposal{}, err
	}
	history, err := p.Ledger.LoadGitHistory(attempt.ID)
	if err == nil && history.InvalidHead != "" {
		err = usererr.New(usererr.Conflict, "the agent of %s left an unfinished Git operation, or HEAD on other work, so its files are not its change", attempt.ID.Short()).
			WithHint("`hop resume %s` continues it", attempt.ID.Short())
	}
	if err != nil {
		return Proposal{}, err
	}
	return proposalInput{project: p, attempt: attempt, head: head, history: history, manifest: manifest}.createProposal(ctx)
}

// proposalInput is what a proposal is created from.
type proposalInput struct {
	project     *project.Project
	attempt     ledger.Attempt
	head        ledger.State
	manifest    Manifest
	history     ledger.GitHistory
	summaryLine string
	sandbox     *sandbox.Sandbox // nil if the attempt has no workspace
}

// createProposal returns the zero Proposal if there are no changes.
func (in proposalInput) createProposal(ctx context.Context) (proposal Proposal, err error) {
	p := in.project
	base, err := p.Ledger.LoadState(in.attempt.Base)
	if err != nil {
		return Proposal{}, err
	}
	if err := in.manifest.proposeFacts(ctx, p, in.attempt, in.head); err != nil {
		return Proposal{}, err
	}
	amendments, err := knowledge.ListPendingAmendments(ctx, p, in.attempt, in.head.Roots.Tree)
	if err != nil || in.head.Roots.Tree == base.Roots.Tree && len(amendments) == 0 && len(in.history.Ancestors) == 0 {
		return Proposal{}, err
	}
	if in.head.Kind == ledger.Proposal && in.head.Parent(ledger.MergeBase) == base.ID && in.head.Branch == in.attempt.Branch && in.manifest.isEmpty() {
		if existing, err := LoadProposal(p, in.head); err != nil || existing.hasAmendments(amendments) && reflect.DeepEqual(existing.Findings.History, in.history) {
			return existing, err
		}
	}
	if proposal.Findings, err = analyzeChanges(ctx, p, in.attempt.Branch, base.Roots.Tree, in.head.Roots.Tree); err != nil {
		return Proposal{}, err
	}
	if err := in.validateSubmodules(ctx, proposal.Findings.Changes); err != nil {
		return Proposal{}, err
	}
	proposal.Findings.Amendments, proposal.Findings.Commands, proposal.Findings.History = amendments, in.manifest.Commands, in.history
	message, err := in.buildMessage(ctx)
	if err != nil {
		return Proposal{}, err
	}
	proposal.Summary, proposal.Findings.Body = splitMessage(cmp.Or(message, describeChanges(proposal.Findings.Changes)))
	err = p.Ledger.Write(ctx, func(tx *ledger.Tx) error { return in.appendProposal(tx, &proposal) })
	return proposal, err
}

// validateSubmodules returns an error if changes point a submodule at a commit that
// exists only in the workspace.
func (in proposalInput) validateSubmodules(ctx context.Context, changes []git.Change) error {
	if in.sandbox == nil || !slices.ContainsFunc(changes, func(change git.Change) bool { return change.New.Mode == git.ModeSubmodule }) {
		return nil
	}
	unpushed, err := in.sandbox.ListUnpushedRepositories(ctx)
	unpushed = slices.DeleteFunc(unpushed, func(path string) bool { return !slices.Contains(git.ListChangedPaths(changes), path) })
	if err != nil || len(unpushed) == 0 {
		return err
	}
	return usererr.New(usererr.Failed, "the submodule %s holds work that exists only in %s", git.FormatPaths(unpushed), in.sandbox.Dir).
		WithHint("commit and push it there, then run `hop land %s`", in.attempt.ID.Short())
}

// appendProposal appends the state of proposal. It returns ledger.ErrHeadMoved if the
// attempt's head or base has moved.
func (in proposalInput) appendProposal(tx *ledger.Tx, proposal *Proposal) error {
	attempt := in.attempt
	if current, err := tx.LoadAttempt(attempt.ID); err != nil || current.Base != attempt.Base {
		return cmp.Or(err, ledger.ErrHeadMoved)
	}
	if err := appendResolution(tx, &attempt); err != nil {
		return err
	}
	runs, err := tx.ListAttemptEvidence(attempt.ID)
	if err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(run ledger.Evidence) bool { return run.Tree != in.head.Roots.Tree })
	proposal.Findings.Evidence = append(proposal.Findings.Evidence, runs...)
	findings, err := tx.PutRoot(proposal.Findings)
	if err != nil {
		return err
	}
	parents := []ledger.Parent{{Role: ledger.MergeBase, State: attempt.Base}, {Role: ledger.CausedBy, State: attempt.Prompt}}
	if mergeBase, err := tx.LoadMergeBase(attempt); err != nil {
		return err
	} else if mergeBase.ID != attempt.Base {
		parents = append(parents, mergeBase.AsParent(ledger.Committed))
	}
	proposal.State, err = tx.ExtendAttempt(attempt, ledger.State{
		Kind: ledger.Proposal, Branch: attempt.Branch, Roots: ledger.Roots{Evidence: findings}, Omitted: in.head.Omitted, Parents: parents,
	}, proposal.Summary)
	if err != nil {
		return err
	}
	return recordLandingStatus(tx, attempt.ID, ledger.State{}, landingField{Value: ledger.LandingNeedsReview})
}

// appendResolution appends a resolution state if attempt's last refresh has none.
func appendResolution(tx *ledger.Tx, attempt *ledger.Attempt) error {
	refresh, err := tx.FindLatestEvent[refreshEvent](attempt.ID, ledger.AttemptRefreshed)
	if err != nil || refresh.State == "" {
		return err
	}
	if resolutions, err := tx.ListChildren(refresh.State, ledger.Source); err != nil || len(resolutions) > 0 {
		return err
	}
	resolution, err := tx.ExtendAttempt(*attempt, ledger.State{
		Kind:    ledger.Resolution,
		Parents: []ledger.Parent{{Role: ledger.Source, State: refresh.State}, {Role: ledger.CausedBy, State: attempt.Prompt}},
	}, redact.Text{})
	attempt.Head = resolution.ID
	return err
}

// LoadProposal returns a proposal or an accepted state with its summary and findings.
func LoadProposal(p *project.Project, state ledger.State) (proposal Proposal, err error) {
	proposal.State = state
	if proposal.Summary, err = p.Ledger.LoadText(state.ID); err == nil {
		proposal.Findings, err = p.Ledger.LoadFindings(state)
	}
	return proposal, err
}

// findAcceptance returns the state that accepted proposal, or the zero State.
func findAcceptance(r ledger.Reader, proposal ledger.StateID) (ledger.State, error) {
	accepted, err := r.ListChildren(proposal, ledger.ProposalParent)
	if len(accepted) == 0 {
		return ledger.State{}, err
	}
	return accepted[0], err
}
