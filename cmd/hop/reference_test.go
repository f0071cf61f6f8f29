package main

import (
	"bytes"
	"flag"
	"fmt"
	"go/doc/comment"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

//go:generate go test -run ^TestReferenceIsCurrent$ -update

var update = flag.Bool("update", false, "rewrite docs/commands.md")

// TestReferenceIsCurrent keeps docs/commands.md, and so the man page, in step with
// `hop --help`.
func TestReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	const path = "../../docs/commands.md"
	want := reference(newParser(&cli{}).Model.Node)
	if *update {
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("docs/commands.md is stale: run go generate ./cmd/hop (%v)", err)
	}
}

func reference(root *kong.Node) []byte {
	var page bytes.Buffer
	page.WriteString("<!-- Written by `go generate ./cmd/hop`, from the help texts in cmd/hop. -->\n\n# Commands\n\n")
	page.WriteString("An id is a task, an attempt or a state, whole or by at least its last three characters.\nEvery command takes these flags:\n\n")
	writeValues(&page, root)
	for _, group := range groups {
		fmt.Fprintf(&page, "## %s\n\n", strings.TrimSuffix(group.Title, ":"))
		for _, command := range root.Leaves(true) {
			if in := command.ClosestGroup(); in != nil && in.Key == group.Key {
				writeCommand(&page, command)
			}
		}
	}
	return append(bytes.TrimSpace(page.Bytes()), '\n')
}

func writeCommand(page *bytes.Buffer, command *kong.Node) {
	fmt.Fprintf(page, "### %s\n\n\thop %s\n\n", command.FullPath(), command.Summary())
	page.Write(markdown(command.Help + "\n\n" + command.Detail))
	page.WriteString("\n")
	writeValues(page, command)
}

func writeValues(page *bytes.Buffer, node *kong.Node) {
	values := slices.Clone(node.Positional)
	for _, flag := range node.Flags {
		if !flag.Hidden {
			values = append(values, flag.Value)
		}
	}
	for _, value := range values {
		name := "<" + value.Name + ">"
		if value.Flag != nil {
			name = value.Flag.String()
		}
		fmt.Fprintf(page, "- `%s`: %s", name, markdown(value.Help))
	}
	if len(values) > 0 {
		page.WriteString("\n")
	}
}

// markdown converts a help text, which kong reads as a doc comment.
func markdown(help string) []byte {
	return new(comment.Printer).Markdown(new(comment.Parser).Parse(help))
}
