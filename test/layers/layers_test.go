// Package layers tests the import rules between Hop's packages.
package layers

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers lists the product's packages from layer 0 up. A package may import
// only from the layers below its own.
var layers = [][]string{
	{"environ", "pathname", "poll", "shellquote", "usererr"},
	{"declaration", "fiforpc", "git", "hook", "outline", "policy", "proc", "redact", "wrap"},
	{"gate", "ledger", "sandbox", "snapshot"},
	{"project"},
	{"branch", "queue", "sessionlog"},
	{"capture", "check", "impact", "knowledge"},
	{"land", "supervise/session"},
	{"supervise", "view"},
	{"control"},
	{"demo", "doctor"},
	{"cmd/hop", "cmd/hop-hook"},
}

// exclusiveImporters maps a library to the one package that may import it.
var exclusiveImporters = map[string]string{"database/sql": "ledger", "modernc.org/sqlite": "ledger", "github.com/creack/pty": "wrap"}

func trimImportPath(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, "hop/"), "internal/")
}

// findLayer returns the layer of a product package, or -1.
func findLayer(path string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, trimImportPath(path)) })
}

// listImports returns the imports of each package that is linked into binaries.
func listImports(t *testing.T, goos string, binaries ...string) map[string][]string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`}, binaries...)...)
	cmd.Env = append(cmd.Environ(), "GOOS="+goos, "GOARCH=arm64", "CGO_ENABLED=1")
	output, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		fields := strings.Fields(line)
		packages[fields[0]] = fields[1:]
	}
	return packages
}

func TestPackagesImportOnlyFromLowerLayers(t *testing.T) {
	for _, goos := range []string{"linux", "darwin"} {
		for path, imports := range listImports(t, goos, "hop/cmd/hop", "hop/cmd/hop-hook") {
			if !strings.HasPrefix(path, "hop/") {
				continue
			}
			if findLayer(path) < 0 {
				t.Errorf("%s is in no layer", path)
			}
			for _, imported := range imports {
				if strings.HasPrefix(imported, "hop/") && findLayer(imported) >= findLayer(path) {
					t.Errorf("%s imports %s, which is not in a lower layer", path, imported)
				}
				if importer, ok := exclusiveImporters[imported]; ok && importer != trimImportPath(path) {
					t.Errorf("%s imports %s, which only %s may import", path, imported, importer)
				}
			}
		}
	}
}

// A harness starts hop-hook at every tool call, so each linked package adds latency.
func TestHopHookLinksOnlyHookAndLayerZero(t *testing.T) {
	for path := range listImports(t, "darwin", "hop/cmd/hop-hook") {
		isAllowed := path == "hop/cmd/hop-hook" || path == "hop/hook" || findLayer(path) == 0
		if path == "net" || strings.Contains(path, "gopsutil") || strings.HasPrefix(path, "hop/") && !isAllowed {
			t.Errorf("hop-hook links %s", path)
		}
	}
}

// gopsutil requires go-m1cpu v0.1.6. Versions before v0.2.1 can crash during package
// initialization in a darwin/arm64 build with cgo.
func TestGoM1CPUIsAtLeastTheFixedVersion(t *testing.T) {
	output, err := exec.Command("go", "list", "-m", "-f", "{{.Version}}", "github.com/shoenig/go-m1cpu").Output()
	if err != nil {
		t.Fatal(err)
	}
	actual := make([]int, 3)
	if _, err := fmt.Sscanf(string(output), "v%d.%d.%d", &actual[0], &actual[1], &actual[2]); err != nil {
		t.Fatal(err)
	}
	if slices.Compare(actual, []int{0, 2, 1}) < 0 {
		t.Errorf("go-m1cpu is %s, expected v0.2.1 or newer", strings.TrimSpace(string(output)))
	}
}
