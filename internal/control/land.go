package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"hop/capture"
	"hop/internal/branch"
	"hop/internal/check"
	"hop/internal/git"
	"hop/internal/land"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise"
)

// CheckRun is evidence with its output.
type CheckRun struct {
	ledger.Evidence
	Output redact.Text `json:"output"`
}

// RunChecks runs command, or the policy's checks if that is "", on the current state
// of ref. If a check fails, the error is returned beside the runs.
func RunChecks(ctx context.Context, p *project.Project, ref ledger.Ref, command string, observer check.Observer) (ledger.State, []CheckRun, error) {
	attempt, state, err := capture.RecordCurrentState(ctx, p, ref)
	if err != nil {
		return state, nil, err
	}
	evidence, err := check.RunOnState(ctx, p, attempt, state, command, observer)
	if err != nil {
		return state, nil, err
	}
	runs := make([]CheckRun, len(evidence))
	for i := range runs {
		runs[i].Evidence = evidence[i]
		if runs[i].Output, err = p.Ledger.LoadCheckOutput(evidence[i].ID); err != nil {
			return state, nil, err
		}
	}
	if failure := check.DescribeFailure(evidence); failure != nil {
		return state, runs, failure.WithHint("fix the cause, then run `hop check` again")
	}
	return state, runs, nil
}

// Propose returns the proposal that ref stands for, freezing one if need be.
func Propose(ctx context.Context, p *project.Project, ref ledger.Ref, manifest land.Manifest) (land.Proposal, error) {
	if err := validateSingleAttempt(p, ref); err != nil {
		return land.Proposal{}, err
	}
	return land.ResolveProposal(ctx, p, ref, manifest)
}

// RetargetToCheckout makes what the user has checked out the target of the attempt of ref.
func RetargetToCheckout(ctx context.Context, p *project.Project, ref ledger.Ref, by ledger.Decider) error {
	if by != ledger.ByUser {
		return usererr.New(usererr.NeedsApproval, "only the user can change the branch that work lands on, and an agent ran this command").WithHint(askUserHint)
	}
	if err := validateSingleAttempt(p, ref); err != nil {
		return err
	}
	target, err := p.ReadCurrentTarget(ctx)
	if err != nil {
		return err
	}
	attempt, err := p.Ledger.ResolveAttempt(ref)
	if err != nil {
		return err
	}
	undelivered, undeliveredErr := p.Ledger.ListUndelivered(attempt.Branch)
	displaced, displacedErr := p.Ledger.ListDisplaced(attempt.Branch)
	facts, factsErr := p.Ledger.LoadGraphFacts(attempt)
	if err := cmp.Or(undeliveredErr, displacedErr, factsErr); err != nil {
		return err
	}
	isPending := facts.HasChanges || slices.ContainsFunc(append(undelivered, displaced...), func(state ledger.State) bool { return state.Attempt == attempt.ID })
	if attempt.Status == ledger.StatusLanded && target != attempt.Branch && !isPending {
		return usererr.New(usererr.Failed, "%s has already landed on %s; nothing was changed", attempt.ID.Short(), attempt.Branch).
			WithHint("bring its commits here with `git merge` or `git cherry-pick`")
	}
	return branch.Retarget(ctx, p, attempt, target)
}

// IncludeReviewEdits is land.IncludeReviewEdits, and tells the user of any later change to the files.
func IncludeReviewEdits(ctx context.Context, p *project.Project, named land.Proposal, notify func(string)) (land.Proposal, error) {
	current, err := land.IncludeReviewEdits(ctx, p, named)
	if err != nil {
		return current, err
	}
	id, attempt := named.State.ID.Short(), named.State.Attempt
	head, err := p.Ledger.ResolveState(ledger.Ref{Attempt: attempt})
	switch {
	case current.State.ID != named.State.ID:
		notify("the workspace was edited after " + id + "; landing " + current.State.ID.Short() + ", which includes those edits")
	case head.Kind == ledger.Checkpoint && head.Roots.Tree != named.State.Roots.Tree:
		notify("the workspace has later changes that " + id + " does not include; `hop land " + attempt.Short() + "` lands those")
	}
	return current, err
}

// Land decides a proposal, and returns the outcome's cause as the error.
func Land(ctx context.Context, request land.Request) (land.Outcome, error) {
	outcome, err := land.AcceptProposal(ctx, request)
	if outcome.Kind == land.Accepted {
		_ = catchUpOwnWorkspace(ctx, request, outcome.Accepted) // the next prompt tries again
	}
	return outcome, cmp.Or(err, outcome.Err())
}

// catchUpOwnWorkspace moves the workspace that the command ran in to a state accepted
// from it. Until then Git shows the landed work there as uncommitted, and an agent
// that discarded it would propose its revert.
func catchUpOwnWorkspace(ctx context.Context, request land.Request, accepted ledger.State) error {
	p := request.Project
	attempt, err := p.Ledger.LoadAttempt(accepted.Attempt)
	if err != nil || p.WorkspaceSession == "" || p.WorkspaceSession != attempt.Session {
		return err
	}
	r, err := capture.OpenAttempt(p, attempt)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = r.MoveWorkspace(ctx, capture.MoveRequest{Kind: capture.CatchUp, Target: accepted, ExpectedPrompt: attempt.Prompt, RequireIdle: request.By == ledger.ByUser})
	return err
}

// UndoRequest describes an undo.
type UndoRequest struct {
	Task     ledger.TaskID
	By       ledger.Decider
	Observer check.Observer

	// Agent, if set, is started in the background if later work depends on the task.
	Agent       string
	AgentArgs   []string
	Executables supervise.Executables
}

// Undo lands the revert of a task on what the caller has checked out, or starts an agent
// on it and returns its receipt.
func Undo(ctx context.Context, p *project.Project, request UndoRequest) (outcome land.Outcome, receipt supervise.PromptReceipt, err error) {
	target, _, err := resolveBranch(ctx, p, p.WorkspaceSession)
	if err != nil {
		return outcome, receipt, err
	}
	revert, err := land.RevertTask(ctx, p, request.Task, target)
	if err != nil {
		return outcome, receipt, err
	}
	if outcome, err = revert.Land(ctx, request.By, request.Observer); err != nil || request.Agent == "" || !outcome.IsRepairable() {
		return outcome, receipt, cmp.Or(err, outcome.Err())
	}
	prompt, err := revert.BuildRepairPrompt()
	if err == nil {
		receipt, err = StartBackground(p, supervise.Spec{
			Command: BuildAgentCommand(request.Agent, request.AgentArgs, prompt), Prompt: prompt, Origin: ledger.FromHop,
			Task: revert.Attempt.Task, From: revert.Attempt.Head, Executables: request.Executables,
		})
	}
	return outcome, receipt, err
}

// OfferLanding asks the user whether to land the changes that attempt's agent left when it
// exited, if they can be asked. It returns the zero Outcome unless they agree.
func OfferLanding(ctx context.Context, request land.Request, attempt ledger.Attempt, dialog Dialog) (land.Outcome, error) {
	p := request.Project
	isUndecided := attempt.Status == ledger.StatusNeedsReview && attempt.Fields.CurrentLanding().Value == ledger.LandingNone
	if !isUndecided || attempt.Review || !dialog.CanAsk(p) {
		return land.Outcome{}, nil
	}
	base, baseErr := p.Ledger.LoadState(attempt.Base)
	head, headErr := p.Ledger.LoadState(attempt.Head)
	if err := cmp.Or(baseErr, headErr); err != nil || head.Outcome == ledger.InvalidHead {
		return land.Outcome{}, err
	}
	changes, err := p.Root.ListChanges(ctx, base.Roots.Tree, head.Roots.Tree)
	if err != nil {
		return land.Outcome{}, err
	}
	question := redact.SanitizeLine(fmt.Sprintf("Land its changes to %s on %s now?", git.FormatPaths(git.ListChangedPaths(changes)), attempt.Branch), 0)
	if isConfirmed, _ := dialog.Confirm(question, false); !isConfirmed { // no answer leaves the work for later
		return land.Outcome{}, nil
	}
	if request.Proposal, err = Propose(ctx, p, ledger.Ref{Attempt: attempt.ID}, land.Manifest{}); err != nil {
		return land.Outcome{}, err
	}
	return Land(ctx, request)
}
