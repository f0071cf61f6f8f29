package view

import (
	"strings"
	"testing"

	"hop/ledger"
)

func newTestNode(id string, kind ledger.Kind, attempt, parent string) Node {
	n := Node{ID: ledger.StateID(id), Kind: kind, Attempt: ledger.AttemptID(attempt), Title: id}
	if parent != "" {
		n.Parents = []ledger.Parent{{Role: ledger.RunParent, State: ledger.StateID(parent)}}
	}
	return n
}

func TestTreeIndentsOnlyForks(t *testing.T) {
	t.Parallel()
	graph := Graph{States: []Node{
		newTestNode("A_1", ledger.Accepted, "", "A_0"),
		newTestNode("P_1", ledger.Prompt, "one", "A_1"), newTestNode("P_2", ledger.Prompt, "two", "A_1"),
		newTestNode("C_1", ledger.Checkpoint, "one", "P_1"), newTestNode("P_3", ledger.Prompt, "three", "C_1"), newTestNode("R_1", ledger.Proposal, "one", "C_1"),
		newTestNode("A_2", ledger.Accepted, "one", "A_1"),
		newTestNode("P_4", ledger.Prompt, "four", "A_2"), newTestNode("F_4", ledger.Failed, "four", "P_4"),
	}}
	var actual strings.Builder
	for prefix, state := range graph.IterateTree() {
		actual.WriteString(prefix + string(state.ID) + "\n")
	}
	const expected = `A_1
├─ P_1
│  C_1
│  ├─ P_3
│  R_1
├─ P_2
A_2
└─ P_4
   F_4
`
	if actual.String() != expected {
		t.Errorf("actual:\n%sexpected:\n%s", &actual, expected)
	}
}

func TestPromptsAreEscapedInDiagrams(t *testing.T) {
	t.Parallel()
	prompt := newTestNode("P_1", ledger.Prompt, "one", "")
	prompt.Title = "\"]) --> B\n<b>`é`</b> %%{ &lt; \\N\x1b[2J\\"
	graph := Graph{States: []Node{prompt}}
	for actual, expected := range map[string]string{
		graph.RenderMermaid(): `  P_1(["P_1 #34;#93;#41; --#62; B #60;b#62;#96;é#96;#60;/b#62; #37;#37;#123; #38;lt#59; #92;N#92;"])`,
		graph.RenderDOT():     `  P_1 [label="P_1 \"]) --> B <b>` + "`é`" + `</b> %%{ &amp;lt; \\N\\", style=rounded];`,
	} {
		if !strings.Contains(actual, "\n"+expected+"\n") {
			t.Errorf("actual:\n%sexpected the line\n%s", actual, expected)
		}
	}
}
