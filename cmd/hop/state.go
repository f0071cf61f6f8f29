package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"hop/internal/control"
	"hop/internal/git"
	"hop/internal/land"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/view"
	"hop/ledger"
)

type stateCmd struct {
	Show       stateShowCmd       `cmd:"" help:"Show a state, with its files, checks and decisions."`
	Inspect    stateInspectCmd    `cmd:"" help:"Show a state with its manifest and its checks' output."`
	Checkpoint stateCheckpointCmd `cmd:"" help:"Record the workspace's current files."`
}

type stateCheckpointCmd struct {
	target
	Manifest string `placeholder:"FILE" help:"A manifest as for hop propose, stored as a note. Its facts apply to the next proposal."`

	manifest *land.Manifest
}

func (c *stateCheckpointCmd) readInput(a *app) (err error) {
	if c.Manifest != "" {
		c.manifest = new(land.Manifest)
		*c.manifest, err = a.readManifest(c.Manifest)
	}
	return err
}

func (c stateCheckpointCmd) Run(a *app, p *project.Project, attempt ledger.Attempt) error {
	state, err := control.RecordCheckpoint(a.ctx, p, attempt, c.manifest)
	for _, omission := range state.Omitted {
		a.printNotice("omitted " + omission.Path + ": " + omission.Reason)
	}
	return a.renderWithWarning(p, attempt.ID, newStateResult(state), err, func() {
		a.printf("%s has the workspace's current files (tree %s).", state.ID.Short(), state.Roots.Tree.Short())
	})
}

type stateShowCmd struct{ target }

func (stateShowCmd) Help() string { return `For a task or an attempt, shows its newest state.` }

func (stateShowCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	inspection, err := inspectState(p, ref)
	return a.renderPaged(p.Root, inspection, err, func() { a.printState(inspection) })
}

type stateInspectCmd struct{ target }

func (stateInspectCmd) Help() string {
	return `Like "hop state show", with each check's output, and the manifest that the
state's digest covers. Evidence for another tree is marked stale.`
}

func (stateInspectCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	inspection, err := inspectState(p, ref)
	return a.renderPaged(p.Root, inspection, err, func() {
		a.printState(inspection)
		for _, run := range inspection.Evidence {
			if !run.Output.IsZero() {
				a.printHeading("Output of " + joinDetails(run.Name, formatCheckOutcome(run).text))
				a.printIndented("  ", "$ "+run.Command.String()+"\n"+run.Output.String())
			}
		}
		manifest, _ := json.MarshalIndent(inspection.Manifest, "", "  ") // it was decoded from JSON
		a.printHeading("Manifest")
		a.printIndented("  ", "digest "+string(inspection.Digest)+"\n"+string(manifest))
	})
}

func inspectState(p *project.Project, ref ledger.Ref) (view.Inspection, error) {
	state, err := p.Ledger.ResolveState(ref)
	if err != nil {
		return view.Inspection{}, err
	}
	return view.InspectState(p.Ledger.Reader, state)
}

func (w *printer) printState(state view.Inspection) {
	w.printLine("%s  %s", formatStateID(state.ID, state.Kind), joinDetails(string(state.Kind), formatEnum(state.Outcome), state.CreatedAt.Local().Format(time.DateTime)))
	w.printTable("  ", listStateFields(state))
	findings := *cmp.Or(state.Findings, &ledger.Findings{})
	for _, text := range []redact.Text{state.Text, findings.Body} {
		if !text.IsZero() {
			w.printIndented("    ", "\n"+text.String())
		}
	}
	w.printSection("Files", mapSlice(state.Files, formatChangeRow))
	w.printReportedFindings(findings)
	w.printSection("Checks", mapSlice(state.Evidence, formatCheckRow))
	if len(state.Decisions) > 0 {
		w.printHeading("Decisions")
		w.printDecisions(state.Decisions...)
	}
}

func listStateFields(state view.Inspection) (rows []row) {
	addField := func(name, value string) {
		if value != "" {
			rows = append(rows, row{faint.apply(name), value})
		}
	}
	addField("task", joinDetails(state.Task.Short(), state.Attempt.Short()))
	addField("tree", state.Tree.Short())
	addField("commit", textIf(state.Kind == ledger.Accepted, state.Commit.Short()+" on "+state.Branch))
	for _, edge := range state.Parents {
		addField(formatEnum(edge.Role), edge.State.Short())
	}
	if state.Delivery != nil {
		addField("delivery", joinDetails("origin "+string(state.Origin), "to "+state.Recipient, "captured by "+string(state.Capture)))
		for _, attachment := range state.Attachments {
			addField("attachment", attachment.String())
		}
	}
	if state.Tool != nil {
		addField("tool", state.Tool.Name)
	}
	if findings := state.Findings; findings != nil {
		addField("lines", fmt.Sprintf("+%d -%d", findings.Risk.AddedLines, findings.Risk.RemovedLines))
		addField("components", strings.Join(findings.Components, ", "))
		addField("secrets in", git.FormatPaths(findings.Risk.Secrets))
		addField("conflict markers in", git.FormatPaths(findings.Risk.Markers))
		addField("links that leave the tree", git.FormatPaths(findings.Risk.EscapingLinks))
	}
	for _, omission := range state.Manifest.Omitted {
		addField("omitted", omission.Path+": "+omission.Reason)
	}
	addField("snapshot failed", state.Manifest.SnapshotError.String())
	return rows
}

// printReportedFindings prints what a proposal's agent reported, as opposed to what Hop observed.
// Later agents receive its facts, so a reviewer sees each one untruncated.
func (w *printer) printReportedFindings(findings ledger.Findings) {
	if len(findings.Amendments) > 0 {
		w.printHeading("Facts")
	}
	for _, amendment := range findings.Amendments {
		line := "reverts the facts of the undone task"
		if fact := amendment.Fact; fact != nil {
			line = fmt.Sprintf("%s (%s)%s: %s", fact.ID.Short(), fact.Type, textIf(fact.Supersedes != "", ", supersedes "+fact.Supersedes.Short()), fact.Text)
		} else if amendment.Invalidates != "" {
			line = joinNonEmpty(": ", "invalidates "+amendment.Invalidates.Short(), amendment.Reason.String())
		}
		w.printIndented("  ", line)
	}
	if len(findings.Commands) > 0 {
		w.printHeading("Commands that the agent reported running (not evidence)")
	}
	for _, command := range findings.Commands {
		if command.ExitCode == nil {
			w.printLine("  %s", command.Command)
		} else {
			w.printLine("  %s  %s", command.Command, faint.apply(fmt.Sprint("status ", *command.ExitCode)))
		}
	}
}

func formatChangeRow(change git.Change) row {
	style := map[git.ChangeKind]textStyle{git.Created: green, git.Deleted: red}[change.Kind]
	return row{style.apply(change.Kind), joinNonEmpty(" → ", change.From, change.Path)}
}

func formatCheckRow(run view.CheckRun) row {
	return row{run.Name, formatCheckOutcome(run), faint.apply(formatSeconds(run.Seconds)), faint.apply(run.Command)}
}

func formatCheckOutcome(run view.CheckRun) span {
	outcome := green.apply("passed")
	if run.TimedOut {
		outcome = red.apply("timed out")
	} else if !run.Passed {
		outcome = red.apply(fmt.Sprint("failed with status ", run.ExitCode))
	}
	if run.Stale {
		return faint.apply("stale: " + outcome.text + " on tree " + run.Tree.Short())
	}
	return outcome
}

func (w *printer) printDecisions(decisions ...view.Decision) {
	deciders := map[ledger.Decider]string{ledger.ByPolicy: "by the policy", ledger.ByAgent: "at the agent's request", ledger.ByUser: "by the user"}
	for _, decision := range decisions {
		w.printLine("  %s  %s", formatVerdict(decision.Decision), faint.apply(joinDetails(deciders[decision.By], formatAge(decision.At))))
		for _, reason := range decision.Reasons {
			w.printIndented("    ", reason.String())
		}
	}
}

func formatVerdict(decision ledger.Decision) span {
	switch decision.Verdict {
	case ledger.VerdictAccepted:
		return green.apply("✓ accepted as " + decision.Accepted.Short())
	case ledger.VerdictNeedsApproval:
		return yellow.apply("! needs approval")
	}
	return red.apply("✗ " + formatEnum(decision.Verdict))
}
