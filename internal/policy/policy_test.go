package policy

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"hop/internal/usererr"
)

const everyKeyTOML = `
[[check]]
name = "test"
run = """
go vet ./...
go test ./..."""
timeout = "1h30m"
paths = ["**/*.go"]

[land]
auto = false
root = "files"
lanes = 2
retries = 0
protected = [".github/**"]
approval = true

[risk]
max_files = 1
max_lines = 2
max_deleted_files = 0

[workspace]
dir = "/srv/hop"
setup = "npm ci"
setup_inputs = []
setup_timeout = "90s"
keep = ["node_modules"]
include = [".env"]
pool = 0
ports = 20
idle = "1d12h"
skip_lfs = true

[snapshot]
max_file_size = "1.5MiB"
max_total_size = "2 GB"
max_files = 7
watch = false

[processes]
spare = ["watchman"]
grace = "0s"

[confine]
enabled = false
write = ["~/.m2"]

[claims]
exclusive = ["schema:main"]

[records]
retention = "30d"
encrypt = true

[components]
auth = ["src/auth/**"]
"web ui" = ["web", "src/auth/*.tsx"]
`

func mustParse(t *testing.T, text string) *Policy {
	t.Helper()
	p, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, text)
	}
	return p
}

func TestEveryKeySetsItsField(t *testing.T) {
	t.Parallel()
	expected := &Policy{
		Exists: true,
		Checks: []Check{{"test", "go vet ./...\ngo test ./...", Duration(90 * time.Minute), []string{"**/*.go"}}},
		Land:   Land{RootMode: RootFiles, MaxParallelChecks: 2, ProtectedGlobs: []string{".github/**"}, RequireApproval: true},
		Risk:   Risk{MaxFiles: 1, MaxLines: 2},
		Workspace: Workspace{
			Dir: "/srv/hop", SetupCommand: "npm ci", SetupTimeout: Duration(90 * time.Second), PreservedPatterns: []string{"node_modules"},
			IncludePatterns: []string{".env"}, PortCount: 20, IdleTimeout: Duration(36 * time.Hour), SkipLFS: true,
		},
		Snapshot:   Snapshot{MaxFileSize: 3 << 19, MaxTotalSize: 2e9, MaxFiles: 7},
		Processes:  Processes{ExcludedPrograms: []string{"watchman"}},
		Confine:    Confine{WritablePaths: []string{"~/.m2"}},
		Claims:     Claims{Exclusive: []string{"schema:main"}},
		Records:    Records{Retention: Duration(30 * day), Encrypt: true},
		Components: map[string][]string{"auth": {"src/auth/**"}, "web ui": {"web", "src/auth/*.tsx"}},
	}
	for _, text := range []string{everyKeyTOML, string(expected.Canonical())} {
		if actual := mustParse(t, text); !reflect.DeepEqual(actual, expected) {
			t.Errorf("actual   %+v\nexpected %+v", actual, expected)
		}
	}
}

func TestDigestIgnoresFormatting(t *testing.T) {
	t.Parallel()
	expected := mustParse(t, everyKeyTOML).Digest()
	for name, text := range map[string]string{
		"byte-order mark": "\ufeff" + everyKeyTOML,
		"CRLF":            strings.ReplaceAll(everyKeyTOML, "\n", "\r\n"),
		"comments":        strings.ReplaceAll(everyKeyTOML, "\n\n", " # why\n"),
		"units":           strings.Replace(everyKeyTOML, "1h30m", "90m", 1),
	} {
		if mustParse(t, text).Digest() != expected {
			t.Errorf("%s changed the digest", name)
		}
	}
	if mustParse(t, strings.Replace(everyKeyTOML, "go vet", "go  vet", 1)).Digest() == expected {
		t.Error("a changed command did not change the digest")
	}
	actual := mustParse(t, "land = {lanes = 4, auto = false}\ncheck = [{run = 'make', name = 'a', timeout = '600s'}]").Canonical()
	if expected := "[[check]]\nname = \"a\"\nrun = \"make\"\n[land]\nauto = false\n"; string(actual) != expected {
		t.Errorf("Canonical() = %q, expected %q", actual, expected)
	}
}

func TestValidationErrorsIncludeLineKeyAndHint(t *testing.T) {
	t.Parallel()
	const check = "[[check]]\nname = 'a'\nrun = 'x'\n"
	for _, testCase := range [][3]string{
		{"[land]\n\nlane = 2", ":3: land.lane: unknown key", "did you mean lanes?"},
		{"[land]\nAuto = true", ":2: land.Auto: unknown key", "did you mean auto?"},
		{"# a\n[[checks]]", ":2: checks: unknown key", "did you mean check?"},
		{check + "[[check]]\nname = 'b'\ntimout = '1s'", ":6: check.timout: unknown key", "did you mean timeout?"},
		{check + "setup = 'x'", ":4: check.setup: unknown key", "belongs under [workspace]"},
		{check + check, `:5: check.name: another check is already named "a"`, "own name"},
		{"\n[check]\nname = 'a'", ":2: check: it must be a list", "[[check]]"},
		{check + "[[check]]\nname = 'b'", `:4: check: "b" has no command`, "run ="},
		{"[[check]]\nrun = 'x'", ":1: check: it has no name", "name ="},
		{check + "timeout = 600", `:4: check.timeout: "600" is not a duration`, "line 4"},
		{check + "timeout = '0s'", ":4: check.timeout: it must be greater than zero", "line 4"},
		{check + "paths = 'src'", ":4: check.paths: expected a list", "line 4"},
		{check + "paths = ['src/[a']", `"src/[a" is not a glob`, "line 4"},
		{check + "paths = ['!docs']", "cannot be negated", "line 4"},
		{check + `paths = ['src\**']`, `separate directories with "/"`, "line 4"},
		{"land.auto = 'no'", ":1: land.auto: expected true or false", "line 1"},
		{"[land]\nlanes = 0", "land.lanes: expected an integer from 1 to 256", "line 2"},
		{"[land]\nroot = 'file'", `"file" is neither "branch" nor "files"`, "line 2"},
		{"[snapshot]\nmax_file_size = '1,5GB'", "is not a size", "line 2"},
		{"[records]\nretention = '-1h'", "is not a duration", "line 2"},
		{"[workspace]\nkeep = ['../x']", "can leave the repository", "line 2"},
		{"[components]\nauth = []", ":2: components.auth: it needs at least one glob", "line 2"},
		{"[land]\nroot = files", "hop.toml:2: ", "root = files"},
		{"[land]\nauto = true\nauto = false", "hop.toml:3: ", "auto = false"},
		{`"a\u001b" = 1`, `a\u001b: unknown key`, "did you mean"},
		{"\xff\xfe[\x00", "not UTF-8", "save it as UTF-8"},
		{strings.Repeat("#", 300<<10), "larger than 256KiB", "scripts"},
	} {
		_, err := Parse([]byte(testCase[0]))
		if err == nil {
			t.Errorf("%.80q was accepted", testCase[0])
		} else if actual := usererr.From(err); !strings.Contains(actual.Message, testCase[1]) || !strings.Contains(actual.Hint, testCase[2]) {
			t.Errorf("%.80q: error %q with the hint %q, expected %q with %q", testCase[0], actual.Message, actual.Hint, testCase[1], testCase[2])
		}
	}
}

func TestLoadDistinguishesMissingFileFromDanglingSymlink(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	if p, err := Load(root); err != nil || !reflect.DeepEqual(p, Default()) {
		t.Errorf("with no file: %+v, %v", p, err)
	}
	if err := os.Symlink("shared.toml", filepath.Join(root, FileName)); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(root); !usererr.Is(err, usererr.Invalid) {
		t.Errorf("with a dangling symlink: %v", err)
	}
	writeFiles(t, root, map[string]string{"shared.toml": "land.lanes = 9"})
	if p, err := Load(root); err != nil || !p.Exists || p.Land.MaxParallelChecks != 9 {
		t.Errorf("with a file: %+v, %v", p, err)
	}
}

func TestGlobsAreRootRelativeAndMatchDirectories(t *testing.T) {
	t.Parallel()
	for testCase, expected := range map[[2]string]bool{
		{"**/*.go", "a.go"}: true, {"**/*.go", "a/b/c.go"}: true, {"*.go", "a/b.go"}: false,
		{"src", "src/a/b"}: true, {"./src/", "src/a"}: true, {"/src", "src"}: true,
		{"src", "src2/a"}: false, {"src", "a/src/b"}: false, {`app/\[id\]`, "app/[id]/page.tsx"}: true,
	} {
		if actual := (Check{Paths: testCase[:1]}).IsRequired([]string{"README", testCase[1]}); actual != expected {
			t.Errorf("%q on %q = %t", testCase[0], testCase[1], actual)
		}
	}
	if !(Check{}).IsRequired(nil) {
		t.Error("a check with no paths is not required")
	}
	p := mustParse(t, everyKeyTOML)
	protected := []string{"hop.toml", "HOP.toml", ".worktreeinclude", ".github/ci.yml"}
	if actual := p.FilterProtectedPaths(append([]string{"a/hop.toml", "main.go"}, protected...)); !slices.Equal(actual, protected) {
		t.Errorf("FilterProtectedPaths = %q, expected %q", actual, protected)
	}
	if actual := p.FindComponents("src/auth/Login.tsx"); !slices.Equal(actual, []string{"auth", "web ui"}) {
		t.Errorf("FindComponents = %q", actual)
	}
}

func TestDocsListEveryKey(t *testing.T) {
	t.Parallel()
	docs, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range append(Default().listTables(), setting{key: "[check]", field: reflect.ValueOf(Check{})}) {
		_, section, _ := strings.Cut(string(docs), "## `["+table.key+"]`")
		section, _, _ = strings.Cut(section, "\n## ")
		for _, s := range listSettings(table.field) {
			if !strings.Contains(section, "| `"+s.key+"` |") {
				t.Errorf("%s.%s is not documented", table.key, s.key)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(everyKeyTOML))
	f.Add([]byte("check = [{name = 'a', run = \"\\u001b\\\\\"}]\nland.lanes = 0"))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := Parse(data)
		if err != nil {
			if actual := usererr.From(err); actual.Hint == "" || strings.Contains(actual.Message+actual.Hint, "\x1b") {
				t.Fatalf("error %q with the hint %q, expected a hint and no escape character", actual.Message, actual.Hint)
			}
			return
		}
		if reparsed := mustParse(t, string(p.Canonical())); !reflect.DeepEqual(reparsed, p) || !bytes.Equal(reparsed.Canonical(), p.Canonical()) {
			t.Fatalf("round trip returned %+v, expected %+v", reparsed, p)
		}
	})
}

// A field without a key would take effect without being part of the approved policy.
func TestEveryFieldHasValidTags(t *testing.T) {
	t.Parallel()
	for _, table := range append(Default().listTables(), setting{field: reflect.ValueOf(Check{})}) {
		for field := range table.field.Fields() {
			isText := field.Type == reflect.TypeFor[string]() || field.Type == reflect.TypeFor[[]string]()
			if hasValidator := validatorsByFormat[field.Tag.Get("format")] != nil; field.Tag.Get("key") == "" || hasValidator != isText {
				t.Errorf("%s.%s has the tags %q, expected a key, and a known format exactly for text", table.field.Type(), field.Name, field.Tag)
			}
		}
	}
}
