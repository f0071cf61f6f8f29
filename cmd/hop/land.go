package main

import (
	"hop/internal/control"
	"hop/internal/land"
	"hop/internal/project"
	"hop/ledger"
)

type landCmd struct {
	proposalFlags
	Here bool `help:"Land on what you have checked out, instead of on the task's branch."`
}

func (landCmd) Help() string {
	return `Merges the work onto the branch's tip, runs the checks on exactly that tree, and
fast-forwards the branch, preserving your own edits. It first proposes the workspace's
files, so an edit that you made in review lands too; an attempt's older proposal
lands as it is. When you run it, it also approves work that the policy requires
approval for; when an agent runs it, it does not.

Examples:

	hop land R_7K2
	hop land T_4K9 --summary "Add password reset emails"`
}

func (c landCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	if c.Here {
		if err := control.RetargetToCheckout(a.ctx, p, ref, a.identifyDecider(p)); err != nil {
			return err
		}
	}
	return c.landProposal(a, land.Request{Project: p, UpdatesCheckout: true}, ref)
}

type acceptCmd struct{ proposalFlags }

func (acceptCmd) Help() string {
	return `Like "hop land", but only the accepted head moves. New attempts start from it,
and "hop sync" or the next landing updates your checkout.

Example:

	hop accept R_7K2`
}

func (c acceptCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	return c.landProposal(a, land.Request{Project: p}, ref)
}

func (f proposalFlags) landProposal(a *app, request land.Request, ref ledger.Ref) (err error) {
	if request.Proposal, err = control.Propose(a.ctx, request.Project, ref, f.manifest); err != nil {
		return err
	}
	request.By, request.Observer = a.identifyDecider(request.Project), a.newObserver()
	if ref.State == request.Proposal.State.ID && request.By == ledger.ByUser {
		if request.Proposal, err = control.IncludeReviewEdits(a.ctx, request.Project, request.Proposal, a.printNotice); err != nil {
			return err
		}
	}
	if err := a.offerApproval(request.Project, request.Proposal.State.Attempt); err != nil {
		return err
	}
	a.cancelOnSignal()
	outcome, err := control.Land(a.ctx, request)
	a.setLandingResult(outcome)
	return err
}

// setLandingResult reports the overruled objections of outcome and, if there was one, its acceptance.
func (a *app) setLandingResult(outcome land.Outcome) {
	for _, objection := range outcome.Overruled {
		a.printNotice("you approved this, although " + objection.String())
	}
	if outcome.Accepted.ID != "" {
		result := findingsResult{newStateResult(outcome.Accepted), outcome.Summary, outcome.Findings, outcome.Facts}
		a.setResult(result, func() { a.printf("%s", outcome.DescribeAcceptance()) })
	}
}

type syncCmd struct{}

func (syncCmd) Help() string {
	return `If you have moved the branch since, the accepted work is first replayed on
its new tip, with the same checks.`
}

func (syncCmd) Run(a *app, p *project.Project) error {
	branchName, err := p.ReadCurrentTarget(a.ctx)
	if err != nil {
		return err
	}
	a.cancelOnSignal()
	head, err := land.Sync(a.ctx, p, branchName, a.newObserver())
	return a.render(newStateResult(head), err, func() { a.printf("%s has all accepted work, up to %s.", p.Root.Dir, head.ID.Short()) })
}
