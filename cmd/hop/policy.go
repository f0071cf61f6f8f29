package main

import (
	"cmp"

	"hop/internal/control"
	"hop/internal/policy"
	"hop/internal/project"
)

type initCmd struct{}

func (initCmd) Help() string {
	return `Hop needs no setup, but with no checks it lands whatever an agent writes. It
detects Go, Node, Python and Rust projects. An existing hop.toml is not changed.`
}

func (initCmd) Run(a *app, p *project.Project) error {
	result, err := control.InitPolicy(a.ctx, p, a.identifyDecider(p), a.newDialog())
	return a.render(result, err, func() {
		a.printf("%s %s:", cmp.Or(textIf(result.IsWritten, "Wrote"), "Kept"), policy.FileName)
		a.printEach("  ", result.Description)
		for _, program := range result.MissingPrograms {
			a.printNotice(program + " is not on your PATH; install it, or edit " + policy.FileName + " and run `hop trust`")
		}
		if !result.IsApproved {
			a.printf("Next: approve it with `hop trust`")
		} else if installed := listInstalledHarnesses(); len(installed) > 0 {
			a.printf("Next: hop exec %s", installed[0].Programs[0])
		} else {
			a.printf("Next: hop exec claude")
		}
	})
}

type trustCmd struct {
	Branch string `arg:"" optional:"" help:"The branch whose hop.toml to approve, or the id of a task on it. Defaults to what you have checked out."`
}

func (trustCmd) Help() string {
	return `hop.toml runs commands and decides what lands, so a new, changed or removed one
takes effect only when you approve it. An agent cannot approve it. Each branch has
its own approval, and a new branch inherits that of the branch it was created from.

Examples:

	hop trust
	hop trust release`
}

func (c trustCmd) Run(a *app, p *project.Project) error {
	digest, description, err := control.TrustPolicy(a.ctx, p, c.Branch, a.identifyDecider(p), a.newDialog())
	return a.render(map[string]any{"digest": digest, "policy": description}, err, func() {
		a.printf("Approved:")
		a.printEach("  ", description)
	})
}
