package main

import (
	"hop/internal/control"
	"hop/internal/knowledge"
	"hop/internal/land"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/ledger"
)

// proposalFlags are shared by the commands that may create a proposal.
type proposalFlags struct {
	target
	Summary  string `xor:"message" placeholder:"TEXT" help:"The commit's subject."`
	Manifest string `xor:"message" placeholder:"FILE" help:"A JSON file with the summary, facts and commands run, or - for standard input."`

	manifest land.Manifest
}

func (f *proposalFlags) readInput(a *app) (err error) {
	if f.manifest.Summary = f.Summary; f.Manifest != "" {
		f.manifest, err = a.readManifest(f.Manifest)
	}
	return err
}

func (a *app) readManifest(name string) (land.Manifest, error) {
	data, err := a.readFile(name)
	if err != nil {
		return land.Manifest{}, err
	}
	return land.ParseManifest(data)
}

// findingsResult is the JSON of a proposal or an accepted state.
type findingsResult struct {
	stateResult
	Summary redact.Text `json:"summary"`
	ledger.Findings
	Facts knowledge.AcceptanceSummary `json:"facts,omitzero"`
}

type proposeCmd struct{ proposalFlags }

func (proposeCmd) Help() string {
	return `Later edits do not change a proposal. Keep a manifest outside the workspace, or it
becomes part of the work.

Examples:

	hop propose --summary "Add password reset emails"
	hop propose --manifest "$TMPDIR/result.json"

A manifest, in which every field is optional:

	{"summary": "Add password reset", "description": "Why and how.",
	 "facts": [{"type": "invariant", "text": "A link works once.",
	            "locations": ["auth/reset.go:40-52"]}],
	 "invalidates": [{"fact": "K_7QD", "reason": "Resets exist now."}],
	 "commands": [{"command": "go test ./auth", "exit_code": 0}]}`
}

func (c proposeCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	proposal, err := control.Propose(a.ctx, p, ref, c.manifest)
	findings := proposal.Findings
	return a.render(findingsResult{stateResult: newStateResult(proposal.State), Summary: proposal.Summary, Findings: findings}, err, func() {
		a.printf("%[1]s: %s (%s, +%d -%d). Land it with `hop land %[1]s`.", proposal.State.ID.Short(), proposal.Summary,
			formatCount(len(findings.Changes), "file"), findings.Risk.AddedLines, findings.Risk.RemovedLines)
		a.printReportedFindings(findings)
	})
}

type rejectCmd struct {
	target
	Reason string `placeholder:"TEXT" help:"The reason to record."`
}

func (rejectCmd) Help() string {
	return `Example:

	hop reject R_7K2 --reason "We are keeping SendGrid"`
}

func (c rejectCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	proposal, err := control.Propose(a.ctx, p, ref, land.Manifest{})
	if err == nil {
		err = land.RejectProposal(a.ctx, p, proposal.State, a.identifyDecider(p), c.Reason)
	}
	return a.render(newStateResult(proposal.State), err, func() {
		a.printf("Rejected %[1]s. It stays recorded, and `hop land %[1]s` can still land it.", proposal.State.ID.Short())
	})
}
