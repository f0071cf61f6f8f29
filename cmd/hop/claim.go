package main

import (
	"slices"
	"time"

	"hop/internal/impact"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/ledger"
)

type claimCmd struct {
	Add     claimAddCmd     `cmd:"" help:"Declare what an attempt is going to read or change."`
	List    claimListCmd    `cmd:"" help:"List the active claims."`
	Release claimReleaseCmd `cmd:"" help:"Release claims before they expire."`
}

// attemptFlag is target for a command that has other positional arguments.
type attemptFlag struct {
	Attempt string `target:"" placeholder:"ID" help:"The attempt, or its task. In a workspace, defaults to its attempt."`
}

type claimAddCmd struct {
	attemptFlag
	Mode      ledger.ClaimMode `enum:"read,write" default:"write" help:"Two reads do not collide."`
	TTL       policy.Duration  `name:"ttl" default:"20m" help:"How long the claim lasts, up to 24h. Adding it again renews it."`
	Selectors []string         `arg:"" name:"selector" help:"What to claim."`
}

func (claimAddCmd) Help() string {
	return `A claim warns other agents, and does not block them. Only a resource that hop.toml lists
under claims.exclusive is denied to a second task, with exit status 3.

Selectors:

	component:auth           a component of hop.toml
	file:src/auth/**         a file, directory or glob
	symbol:Login             or symbol:src/auth.go#Server.Login
	api:'POST /reset'        a route, with or without its method
	schema:users             a table, model or schema file
	package:react            a dependency, or a directory of that name
	name:staging-db          anything else`
}

func (c claimAddCmd) Run(a *app, p *project.Project, attempt ledger.Attempt) error {
	claims, err := impact.AddClaims(a.ctx, p, impact.ClaimRequest{Attempt: attempt.ID, Selectors: c.Selectors, Mode: c.Mode, TTL: c.TTL.Duration()}, time.Now())
	return a.renderWithWarning(p, attempt.ID, map[string]any{"claims": claims}, err, func() {
		for _, claim := range claims {
			a.printf("%s claims %s (%s) for %s.", attempt.ID.Short(), claim.Selector, formatClaimMode(claim), c.TTL)
		}
	})
}

func formatClaimMode(claim impact.Claim) string {
	return string(claim.Mode) + textIf(claim.Exclusive, ", exclusive")
}

type claimListCmd struct {
	Attempt string `target:"filter" placeholder:"ID" help:"Only this attempt's claims."`
}

func (claimListCmd) Run(a *app, p *project.Project, attempt ledger.Attempt) error {
	now := time.Now()
	claims, err := impact.ListClaims(p, now)
	claims = slices.DeleteFunc(claims, func(claim impact.Claim) bool { return attempt.ID != "" && claim.Attempt != attempt.ID })
	return a.render(map[string]any{"claims": claims}, err, func() {
		if len(claims) == 0 {
			a.printf("No claims are active.")
			return
		}
		rows := []row{newHeaderRow("ATTEMPT", "SELECTOR", "MODE", "EXPIRES IN")}
		for _, claim := range claims {
			rows = append(rows, row{claim.Attempt.Short(), claim.Selector, formatClaimMode(claim), formatDuration(claim.ExpiresAt.Sub(now))})
		}
		a.printTable("", rows)
	})
}

type claimReleaseCmd struct {
	attemptFlag
	Selectors []string `arg:"" optional:"" name:"selector" help:"What to release. Defaults to all of the attempt's claims."`
}

func (c claimReleaseCmd) Run(a *app, p *project.Project, attempt ledger.Attempt) error {
	released, err := impact.ReleaseClaims(a.ctx, p, attempt.ID, c.Selectors, time.Now())
	return a.render(map[string]any{"claims": released}, err, func() { a.printf("%s released %s.", attempt.ID.Short(), formatCount(len(released), "claim")) })
}
