package main

import (
	"cmp"

	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

type forgetCmd struct {
	ID     string `arg:"" target:"" help:"A prompt, an attempt or a task."`
	DryRun bool   `short:"n" help:"Show what would be erased, and erase nothing."`
	Yes    bool   `short:"y" help:"Do not ask for confirmation."`
}

func (forgetCmd) Help() string {
	return `Erases prompt text, the commands that resulted from it, check output, facts, status
reasons and the session's log, including from the ledger's write-ahead log and search index.
It cannot be undone. The states, their files and commit messages remain, and the graph still
verifies. Hop does not erase the agent's own transcript.

Examples:

	hop forget P_7QX
	hop forget T_4K9`
}

func (c forgetCmd) Run(a *app, p *project.Project, ref ledger.Ref) (err error) {
	var erasure ledger.Erasure
	verb := "Erased"
	if c.DryRun {
		verb = "Would erase"
		erasure, err = control.SelectErasure(p, ref)
	} else {
		erasure, err = control.Forget(a.ctx, p, ref, a.identifyDecider(p), func(erasure ledger.Erasure) error { return c.confirmErasure(a, p, erasure) })
	}
	result := map[string]any{"dry_run": c.DryRun, "prompts": erasure.Prompts, "texts": erasure.Count(), "logs": len(erasure.Sessions)}
	return a.render(result, err, func() { a.printf("%s %s.", verb, describeErasure(erasure)) })
}

func (c forgetCmd) confirmErasure(a *app, p *project.Project, erasure ledger.Erasure) error {
	if c.Yes || !a.canAsk(p) {
		return nil
	}
	if isConfirmed, err := a.askYesNo("Permanently erase "+describeErasure(erasure)+"?", false); !isConfirmed {
		return cmp.Or[error](err, usererr.New(usererr.NeedsApproval, "nothing was erased").WithHint("`hop show %s` shows what is recorded", c.ID))
	}
	return nil
}

func describeErasure(erasure ledger.Erasure) string {
	return formatCount(len(erasure.Prompts), "prompt") + ", " + formatCount(erasure.Count()-len(erasure.Prompts), "other text") +
		" and " + formatCount(len(erasure.Sessions), "session log")
}
