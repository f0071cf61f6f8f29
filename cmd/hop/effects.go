package main

import (
	"cmp"
	"fmt"

	"hop/internal/project"
	"hop/internal/view"
	"hop/ledger"
)

type effectsCmd struct{ target }

func (effectsCmd) Help() string {
	return `Lists the files that changed, the processes that ran and the ports they listened
on, under the prompt that caused each. For a prompt, shows its own and its subagents'
effects, and for a checkpoint, those of one tool call.
Processes are sampled, so a short-lived one can be missed.`
}

func (effectsCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	effects, err := view.ReadEffects(p.Ledger.Reader, ref)
	return a.renderPaged(p.Root, effects, err, func() {
		if rows := listEffectRows(effects, ""); len(rows) > 0 {
			a.printLine("%s", faint.apply("not caused by a prompt"))
			a.printTable("  ", rows)
		}
		for _, prompt := range effects.Prompts {
			a.printStateLine("", prompt, describeOrigin(prompt))
			rows := listEffectRows(effects, prompt.ID)
			if len(rows) == 0 {
				rows = []row{{faint.apply("no effects")}}
			}
			a.printTable("  ", rows)
		}
	})
}

func listEffectRows(effects view.Effects, prompt ledger.StateID) (rows []row) {
	for _, file := range effects.Files {
		if file.Prompt == prompt {
			rows = append(rows, append(formatChangeRow(file.Change), faint.apply(file.State.Short()+" "+file.Caption)))
		}
	}
	for _, change := range effects.RootChanges {
		if change.Prompt == prompt {
			rows = append(rows, row{yellow.apply("outside"), change.Path, faint.apply("changed in your own checkout during the turn")})
		}
	}
	for _, process := range effects.Processes {
		if process.Prompt == prompt {
			tool, ports := cmp.Or(process.Tool, &ledger.ToolCall{}), textIf(len(process.Ports) > 0, "listened on "+formatPorts(process.Ports))
			details := joinDetails(fmt.Sprint("pid ", process.PID), tool.Name, ports, formatBytes(process.PeakMemory), formatSeconds(process.CPUSeconds)+" CPU")
			rows = append(rows, row{cyan.apply("ran"), process.Command, faint.apply(details)})
		}
	}
	return rows
}
