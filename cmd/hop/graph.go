package main

import (
	"fmt"

	"hop/internal/project"
	"hop/internal/view"
	"hop/ledger"
)

type graphCmd struct {
	ID     string `arg:"" optional:"" target:"filter" help:"Show only this task or attempt."`
	All    bool   `help:"Show every state, not only those of recent tasks."`
	Format string `enum:"tree,mermaid,dot" default:"tree" help:"One of ${enum}."`
}

func (graphCmd) Help() string {
	return `Accepted states are in the left column, oldest first, and each attempt branches from
the state that it started at. With --json, a ledger of up to 10,000 states is listed in full.

Examples:

	hop graph
	hop graph T_4K9 --format dot | dot -Tsvg > task.svg`
}

func (c graphCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	graph, err := c.readGraph(a, p.Ledger.Reader, ref)
	if err == nil && a.isJSON {
		err = graph.ReadPrompts(p.Ledger.Reader)
	}
	omittedNote := formatCount(graph.OmittedCount, "earlier state") + " omitted; `hop graph --all` shows every one"
	if c.Format == "tree" {
		return a.renderPaged(p.Root, graph, err, func() {
			if graph.OmittedCount > 0 {
				a.printLine("%s", faint.apply(omittedNote))
			}
			a.printTree(graph)
		})
	}
	return a.render(graph, err, func() {
		if graph.OmittedCount > 0 {
			a.printNotice(omittedNote)
		}
		renderGraph := map[string]func() string{"mermaid": graph.RenderMermaid, "dot": graph.RenderDOT}[c.Format]
		fmt.Fprint(a.output, renderGraph())
	})
}

func (c graphCmd) readGraph(a *app, r ledger.Reader, ref ledger.Ref) (view.Graph, error) {
	const maxJSONStates = 10_000 // without --all
	if c.ID != "" {
		return view.ReadSubgraph(r, ref)
	}
	stateCount, err := r.CountStates()
	if err != nil {
		return view.Graph{}, err
	}
	if c.All || a.isJSON && stateCount <= maxJSONStates {
		return view.ReadFullGraph(r)
	}
	return view.ReadRecentGraph(r)
}

func (w *printer) printTree(graph view.Graph) {
	isLabeled := map[ledger.AttemptID]bool{}
	for prefix, node := range graph.IterateTree() {
		var note string
		switch {
		case node.Kind == ledger.Accepted && node.Attempt == "":
			note = node.Commit.Short() + " on " + node.Branch
		case node.Kind == ledger.Accepted:
			note = node.Commit.Short() + " from " + node.Parent(ledger.ProposalParent).Short()
		case node.Kind == ledger.Prompt && !isLabeled[node.Attempt]:
			note, isLabeled[node.Attempt] = joinDetails(node.Task.Short(), node.Recipient, describeOrigin(node)), true
		case node.Kind == ledger.Prompt:
			note = describeOrigin(node)
		}
		w.printStateLine(prefix, node, note)
	}
}

// printStateLine prints node's id, its caption and note. The caption is truncated to keep note visible.
func (w *printer) printStateLine(prefix string, node view.Node, note string) {
	w.printTable(w.colorize(faint, prefix), []row{{formatStateID(node.ID, node.Kind), node.Caption(), faint.apply(note)}})
}

// describeOrigin returns where prompt came from, or "" for a direct prompt from the user.
func describeOrigin(prompt view.Node) string {
	if prompt.Delivery == nil { // not a prompt
		return ""
	}
	return map[ledger.Origin]string{
		ledger.FromQueue: "queued", ledger.FromAgent: "to a subagent", ledger.FromNotification: "a notification", ledger.FromHop: "from Hop",
	}[prompt.Origin]
}
