package layers

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEachStatusFieldHasOneWriter(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", "-f", `{{if .Module}}{{if .Module.Main}}{{$dir := .Dir}}{{range .GoFiles}}{{$dir}}/{{.}}{{"\n"}}{{end}}{{end}}{{end}}`, "hop/cmd/hop").Output()
	if err != nil {
		t.Fatal(err)
	}
	var actual []string
	for path := range strings.Lines(string(output)) {
		file, err := parser.ParseFile(token.NewFileSet(), strings.TrimSpace(path), nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			for node := range ast.Preorder(declaration) {
				selector, ok := node.(*ast.SelectorExpr)
				if !ok || !slices.Contains([]string{"SetActivity", "SetLandingStatus", "SetTermination"}, selector.Sel.Name) {
					continue
				}
				if receiver, ok := selector.X.(*ast.Ident); ok && receiver.Name == "tx" {
					actual = append(actual, filepath.Base(filepath.Dir(path))+"."+declaration.(*ast.FuncDecl).Name.Name+" "+selector.Sel.Name)
				}
			}
		}
	}
	expected := []string{"capture.RecordActivity SetActivity", "capture.RecordTermination SetTermination", "land.recordLandingStatus SetLandingStatus"}
	if slices.Sort(actual); !slices.Equal(actual, expected) {
		t.Errorf("the writers are %q, expected %q", actual, expected)
	}
}
