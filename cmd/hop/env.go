package main

import (
	"fmt"
	"maps"
	"slices"

	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/shellquote"
	"hop/ledger"
	"hop/supervise"
)

type envCmd struct{ target }

func (envCmd) Help() string {
	return `The variables that an agent was launched with become stale as tasks land. This
command prints their current values.

Example:

	eval "$(hop env)"`
}

func (envCmd) Run(a *app, p *project.Project, attempt ledger.Attempt, executables supervise.Executables) error {
	variables, err := control.BuildAttemptEnv(p, attempt, executables.Hop)
	return a.render(map[string]any{"env": variables}, err, func() {
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			fmt.Fprintf(a.output, "export %s=%s\n", name, shellquote.Quote(variables[name]))
		}
	})
}
