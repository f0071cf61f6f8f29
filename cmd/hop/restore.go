package main

import (
	"hop/internal/control"
	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

type restoreCmd struct {
	State string `arg:"" target:"" help:"The state whose files to restore."`
	Into  string `complete:"id" placeholder:"ID" help:"The attempt whose workspace receives them. Defaults to the workspace you are in, or else the state's own."`
}

func (restoreCmd) Help() string {
	return `Records the workspace, then replaces its files with the state's, regardless of what
changed them. A restore can therefore be reverted. A prompt's state is the moment
before the prompt took effect. Ignored files, the agent's conversation and landed
work are not changed.

Examples:

	hop graph T_4K9
	hop restore P_7QD`
}

func (c restoreCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	if ref.State == "" {
		return usererr.New(usererr.Usage, "%q is not a state", c.State).WithHint("`hop graph %s` lists its states", c.State)
	}
	source, err := p.Ledger.LoadState(ref.State)
	if err != nil {
		return err
	}
	result, err := control.Restore(a.ctx, p, source, c.Into, a.identifyCaller(p))
	a.printNotices(result.Notes)
	return a.render(struct {
		stateResult
		Before    ledger.StateID `json:"before"`
		Workspace string         `json:"workspace"`
		Files     []git.Change   `json:"files"`
	}{newStateResult(result.Head), result.Before.Head, result.Workspace, append([]git.Change{}, result.Changes...)}, err, func() {
		a.printf("Restored %s as %s in %s (%s changed).", source.ID.Short(), result.Head.ID.Short(), result.Workspace, formatCount(len(result.Changes), "file"))
		a.printf("To revert that: hop restore %s --into %s", result.Before.Head.Short(), result.Before.ID.Short())
	})
}
