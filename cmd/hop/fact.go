package main

import (
	"strings"

	"hop/internal/control"
	"hop/internal/knowledge"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

type factCmd struct {
	Add        factAddCmd        `cmd:"" project:"create" help:"Record something that later agents should know."`
	List       factListCmd       `cmd:"" default:"withargs" help:"List the active facts, with their sources."`
	Supersede  factSupersedeCmd  `cmd:"" project:"create" help:"Replace a fact, or confirm one whose code has changed."`
	Invalidate factInvalidateCmd `cmd:"" project:"create" help:"Mark a fact as no longer true."`
}

func (factCmd) Help() string {
	return `A fact that you state is active immediately. An agent's fact becomes active when its work
is accepted. Agents receive the facts when they start, and ` + knowledge.BriefingPath + ` also lists them.`
}

// factFlags are shared by the commands that state a fact.
type factFlags struct {
	Type       string   `placeholder:"TYPE" help:"purpose, invariant, constraint, contract, decision (the default), component, capability, issue or deprecated."`
	At         []string `sep:"none" placeholder:"LOCATION" help:"Code that supports it: PATH, PATH:LINE, PATH:FIRST-LAST or PATH:SYMBOL. May be repeated."`
	Confidence *float64 `placeholder:"0.8" help:"Your confidence, above 0 and at most 1."`
	Expires    string   `placeholder:"WHEN" help:"When it expires: a duration such as 30d, or a date."`
}

func (f factFlags) buildStatement(words []string, supersedes string) knowledge.Statement {
	return knowledge.Statement{Type: f.Type, Text: strings.Join(words, " "), Locations: f.At, Confidence: f.Confidence, Expires: f.Expires, Supersedes: supersedes}
}

type factAddCmd struct {
	factFlags
	Text []string `arg:"" help:"What is true, in a sentence or two."`
}

func (factAddCmd) Help() string {
	return `When the code at a location changes, the fact is flagged.

Examples:

	hop fact add --type purpose "A booking service for small clinics."
	hop fact add --type invariant --at auth/reset.go:40-52 "A link works once."
	hop fact add --type issue --expires 30d "The mail sandbox drops attachments."`
}

func (c factAddCmd) Run(a *app, p *project.Project) error {
	return a.recordStatement(p, c.buildStatement(c.Text, ""))
}

// factArgument is the id of an existing fact.
type factArgument struct {
	ID string `arg:"" name:"fact" help:"The fact's id."`
}

func (f factArgument) readInput(*app) error {
	if f.ID == "" {
		return usererr.New(usererr.Usage, "the fact's id is empty").WithHint("`hop fact list` shows the ids")
	}
	return nil
}

type factSupersedeCmd struct {
	factFlags
	factArgument
	Text []string `arg:"" optional:"" help:"What is true instead."`
}

func (factSupersedeCmd) Help() string {
	return `The new fact inherits the type, text and locations that you omit. If you omit all
of them, it confirms the fact for the current code, and clears its flag.

Examples:

	hop fact supersede K_7QD "Mail goes through Resend."
	hop fact supersede K_7QD`
}

func (c factSupersedeCmd) Run(a *app, p *project.Project) error {
	return a.recordStatement(p, c.buildStatement(c.Text, c.ID))
}

type factInvalidateCmd struct {
	factArgument
	Reason []string `arg:"" optional:"" help:"Why it is no longer true."`
}

func (c factInvalidateCmd) Run(a *app, p *project.Project) error {
	return a.recordStatement(p, knowledge.Statement{Invalidates: c.ID, Reason: strings.Join(c.Reason, " ")})
}

func (a *app) recordStatement(p *project.Project, statement knowledge.Statement) error {
	result, task, err := control.RecordStatement(a.ctx, p, statement, a.identifyCaller(p), a.printNotice)
	return a.render(result, err, func() {
		fact, when := result.Fact, "as of "+result.State.Short()
		if result.State == "" {
			when = "once " + task.Short() + " is accepted"
		}
		switch id := fact.ID.Short(); {
		case result.IsDuplicate:
			a.printf("%s already states that.", id)
		case statement.Invalidates != "" && fact.Status == ledger.FactProposed:
			a.printf("%s is withdrawn.", id)
		case statement.Invalidates != "":
			a.printf("%s is invalidated %s.", id, when)
		case fact.Supersedes != "":
			a.printf("%s (%s) supersedes %s %s.", id, fact.Type, fact.Supersedes.Short(), when)
		default:
			a.printf("%s (%s) is active %s.", id, fact.Type, when)
		}
	})
}

type factListCmd struct {
	All     bool   `help:"Include facts that are superseded, invalidated, expired, or proposed by unfinished attempts."`
	Flagged bool   `help:"Only facts whose supporting code has changed."`
	Type    string `placeholder:"TYPE" help:"Only facts of this type."`
}

func (c factListCmd) Run(a *app, p *project.Project) error {
	facts, err := control.ListFacts(a.ctx, p, a.session, control.FactQuery{All: c.All, FlaggedOnly: c.Flagged, Type: c.Type})
	return a.render(map[string]any{"facts": facts}, err, func() {
		if len(facts) == 0 {
			a.printNotice("no matching facts; `hop fact add TEXT` records one")
		}
		for _, fact := range facts {
			a.printf("%s  %-10s  %s", fact.ID.Short(), fact.Type, fact.Text)
			a.printf("%22s%s; %s", "", fact.FormatDetails(), describeFactStatus(fact))
		}
	})
}

func describeFactStatus(fact knowledge.Fact) string {
	switch {
	case fact.Flagged:
		return "FLAGGED: " + strings.Join(fact.ChangedLocations, ", ") + " changed since " + fact.ValidFrom.Short()
	case fact.Status == ledger.FactAccepted:
		return "since " + fact.ValidFrom.Short()
	case fact.Status == ledger.FactSuperseded:
		return "superseded by " + fact.SupersededBy.Short()
	case fact.Status == ledger.FactInvalidated:
		return joinNonEmpty(": ", "invalidated at "+fact.ValidUntil.Short(), fact.Reason.String())
	}
	return string(fact.Status)
}
