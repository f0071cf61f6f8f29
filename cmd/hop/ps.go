package main

import (
	"slices"
	"strings"

	"hop/internal/project"
	"hop/internal/view"
	"hop/ledger"
)

type psCmd struct {
	ID string `arg:"" optional:"" target:"filter" help:"Show only this task's processes."`
}

func (psCmd) Help() string {
	return `Secrets in command lines are redacted. A shared daemon that Hop did not terminate when
its agent exited is marked "left running".`
}

func (psCmd) Run(a *app, p *project.Project, attempt ledger.Attempt) error {
	processes, err := view.ListLiveProcesses(p.Ledger.Reader)
	processes = slices.DeleteFunc(processes, func(process view.LiveProcess) bool { return attempt.Task != "" && process.Task != attempt.Task })
	return a.render(map[string]any{"processes": processes}, err, func() { a.printProcesses(processes) })
}

func (w *printer) printProcesses(processes []view.LiveProcess) {
	if len(processes) == 0 {
		w.printLine("Nothing is running.")
		return
	}
	rows := []row{newHeaderRow("ATTEMPT", "AGENT", "PID", "MEMORY", "CPU", "PORTS", "COMMAND")}
	for i, process := range processes {
		attempt, agent, command := process.Attempt.Short(), process.Agent, plain.apply(process.Command)
		if i > 0 && processes[i-1].Attempt == process.Attempt {
			attempt, agent = "", ""
		}
		if process.IsExcluded {
			command = yellow.apply("(left running) " + process.Command)
		} else if process.OwnershipUnverified {
			command = faint.apply("(possibly not the agent's) " + process.Command)
		}
		command.text = strings.Repeat("  ", process.Depth) + command.text
		rows = append(rows, row{bold.apply(attempt), agent, process.PID, formatBytes(process.MemoryBytes), formatSeconds(process.CPUSeconds), formatPorts(process.Ports), command})
	}
	w.printTable("", rows)
}
