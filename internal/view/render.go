package view

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"

	"hop/internal/redact"
	"hop/ledger"
)

// labelWidth is the maximum width of a caption in a diagram.
const labelWidth = 60

// Caption describes a state in one line.
func (n Node) Caption() string {
	switch {
	case n.Kind == ledger.Prompt && n.Title == "" && n.Capture == ledger.ByGap:
		return "(input that Hop did not see)"
	case n.Kind == ledger.Prompt && n.Title == "":
		return "(its text is not on record)"
	case n.Outcome == ledger.NoChanges:
		return "no changes"
	case n.Outcome == ledger.UserEdits:
		return "your uncommitted edits"
	case n.Outcome == ledger.Question:
		return strings.TrimSuffix("asked: "+n.Title, ": ")
	case n.Outcome == ledger.Unfinished, n.Outcome == ledger.InvalidHead:
		return strings.TrimSuffix("not landed: "+n.Title, ": ")
	case n.Outcome == ledger.Interrupted:
		return "interrupted"
	case n.Tool != nil:
		return strings.TrimSuffix(n.Tool.Name+": "+n.Title, ": ")
	case n.Kind == ledger.Failed, n.Kind == ledger.Cancelled:
		return strings.TrimSuffix(string(n.Kind)+": "+n.Title, ": ")
	case n.Kind == ledger.Replay && n.Outcome == ledger.Conflicted:
		return "replayed on " + n.Parent(ledger.MergeBase).Short() + ", with conflicts"
	case n.Kind == ledger.Replay && n.Parent(ledger.Source) == "":
		return "replayed on " + n.Parent(ledger.MergeBase).Short()
	case n.Parent(ledger.Source) != "":
		return string(n.Kind) + " of " + n.Parent(ledger.Source).Short()
	}
	return cmp.Or(n.Title, string(n.Kind))
}

// Text returns a prompt's full text if it has been loaded, and otherwise the caption.
func (n Node) Text() string {
	return cmp.Or(*cmp.Or(n.Prompt, new("")), n.Caption())
}

// IterateTree traverses the graph as a tree of first parents, and yields each node
// with its line prefix. The states of a lineage or an attempt have the same
// indentation, and only forks are indented further.
func (g Graph) IterateTree() iter.Seq2[string, Node] {
	children := map[ledger.StateID][]Node{}
	isIncluded := map[ledger.StateID]bool{}
	for _, node := range g.States {
		var parent ledger.StateID
		if len(node.Parents) > 0 && isIncluded[node.Parents[0].State] {
			parent = node.Parents[0].State
		}
		children[parent], isIncluded[node.ID] = append(children[parent], node), true
	}
	return func(yield func(string, Node) bool) {
		for _, root := range children[""] {
			if !walkSubtree(children, root, "", "", yield) {
				return
			}
		}
	}
}

// walkSubtree yields node with prefix, and its descendants with indent.
func walkSubtree(children map[ledger.StateID][]Node, node Node, prefix, indent string, yield func(string, Node) bool) bool {
	for yield(prefix, node) {
		forks := children[node.ID]
		next := slices.IndexFunc(forks, node.isContinuedBy)
		for i, fork := range forks {
			forkPrefix, forkIndent := "├─ ", "│  "
			if next < 0 && i == len(forks)-1 {
				forkPrefix, forkIndent = "└─ ", "   "
			}
			if i != next && !walkSubtree(children, fork, indent+forkPrefix, indent+forkIndent, yield) {
				return false
			}
		}
		if next < 0 {
			return true
		}
		node, prefix = forks[next], indent
	}
	return false
}

func (n Node) isContinuedBy(child Node) bool {
	if n.Kind == ledger.Accepted {
		return child.Kind == ledger.Accepted
	}
	return child.Attempt == n.Attempt
}

// diagramSyntax has the formats of a diagram language. A node's format takes its
// id and its label, and an edge's format takes the ids of the parent and the child.
type diagramSyntax struct {
	nodesByKind                 map[ledger.Kind]string
	node, solidEdge, dashedEdge string
	escapeLabel                 func(string) string
}

// renderDiagram returns a line for each node, and then for each edge: a solid one from
// a node's first parent, and a dashed one from the state that it accepts or derives from.
func (g Graph) renderDiagram(syntax diagramSyntax) string {
	var nodes, edges strings.Builder
	isIncluded := map[ledger.StateID]bool{}
	for _, node := range g.States {
		isIncluded[node.ID] = true
		label := node.ID.Short() + " " + syntax.escapeLabel(redact.SanitizeLine(node.Caption(), labelWidth))
		fmt.Fprintf(&nodes, "  "+cmp.Or(syntax.nodesByKind[node.Kind], syntax.node)+"\n", node.ID, label)
		for i, parent := range node.Parents {
			switch {
			case !isIncluded[parent.State]:
			case i == 0:
				fmt.Fprintf(&edges, "  "+syntax.solidEdge+"\n", parent.State, node.ID)
			case parent.Role == ledger.ProposalParent || parent.Role == ledger.Source:
				fmt.Fprintf(&edges, "  "+syntax.dashedEdge+"\n", parent.State, node.ID)
			}
		}
	}
	return nodes.String() + edges.String()
}

// RenderMermaid returns the graph as a Mermaid flowchart.
func (g Graph) RenderMermaid() string {
	return "flowchart TD\n" + g.renderDiagram(diagramSyntax{
		nodesByKind: map[ledger.Kind]string{ledger.Accepted: `%s[["%s"]]`, ledger.Prompt: `%s(["%s"])`},
		node:        `%s["%s"]`, solidEdge: "%s --> %s", dashedEdge: "%s -.-> %s", escapeLabel: escapeMermaid,
	})
}

// escapeMermaid replaces most ASCII punctuation with entity codes. Even between
// quotes, Mermaid interprets HTML, Markdown, icons, formulas and directives.
func escapeMermaid(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" ,-/'?", r) {
			escaped.WriteRune(r)
		} else {
			fmt.Fprintf(&escaped, "#%d;", r)
		}
	}
	return escaped.String()
}

// RenderDOT returns the graph in Graphviz's DOT language.
func (g Graph) RenderDOT() string {
	return "digraph hop {\n  node [shape=box];\n" + g.renderDiagram(diagramSyntax{
		nodesByKind: map[ledger.Kind]string{ledger.Accepted: `%s [label="%s", style=bold];`, ledger.Prompt: `%s [label="%s", style=rounded];`},
		node:        `%s [label="%s"];`, solidEdge: "%s -> %s;", dashedEdge: "%s -> %s [style=dashed];",
		escapeLabel: strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`).Replace,
	}) + "}\n"
}
