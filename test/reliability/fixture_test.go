package reliability

import (
	"flag"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hop/internal/doctor"
	"hop/ledger"
	"hop/test/fault"
	"hop/test/hoptest"
)

var seed = flag.Uint64("seed", 1, "random seed for the steps and times at which faults are injected")

func TestMain(m *testing.M) {
	fault.Main()
	runServerIfRequested()
	hoptest.Main(m.Run)
}

// fixture is a repository whose user has uncommitted work of every kind.
type fixture struct {
	*hoptest.Fixture
	t          *testing.T
	outputPath string // receives the output of the command under test
}

var (
	committedFiles = map[string]string{
		".gitignore": ".env\n", "lines": "1\n2\n3\n4\n5\n6\n7\n8\n9\n", "obsolete": "obsolete\n", "grows": "a file\n",
		"theirs": "old\n", "edited": "old\n", "staged": "old\n",
	}
	uncommittedFiles = map[string]string{"edited": "mine\n", "staged": "mine\n", "untracked": "mine\n", ".env": "mine\n"}
)

// newFixture creates a fixture whose hop.toml contains policy. If policy is "", it has none.
func newFixture(t *testing.T, policy string) *fixture {
	t.Helper()
	files := maps.Clone(committedFiles)
	if policy != "" {
		files["hop.toml"] = policy
	}
	f := &fixture{Fixture: hoptest.New(t, files), t: t}
	f.outputPath = filepath.Join(f.Home, "output")
	for path, content := range uncommittedFiles {
		f.WriteFile(path, content)
	}
	f.RunGit("add", "staged")
	return f
}

func (f *fixture) requireNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// runShell runs a shell command in dir.
func (f *fixture) runShell(dir, command string) {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", command)
	cmd.Dir, cmd.Env = dir, f.Env
	if result := f.RunCommand(cmd); result.ExitCode != 0 {
		f.t.Fatalf("%s: %+v", command, result)
	}
}

// newCommandUnderTest returns the command into which faults are injected. Its output goes to
// a file, because its orphaned children would keep a pipe open.
func (f *fixture) newCommandUnderTest(args []string) *exec.Cmd {
	output, err := os.Create(f.outputPath)
	f.requireNoError(err)
	f.t.Cleanup(func() {
		if output.Close(); f.t.Failed() {
			f.t.Logf("hop %s printed:\n%s", args[0], f.readOutput())
		}
	})
	cmd := f.Command(args...)
	cmd.Stdout, cmd.Stderr = output, output
	return cmd
}

func (f *fixture) readOutput() string {
	output, err := os.ReadFile(f.outputPath)
	f.requireNoError(err)
	return string(output)
}

// assertFiles verifies the content of files in the checkout. "" means that the file must not
// exist.
func (f *fixture) assertFiles(files map[string]string) {
	f.t.Helper()
	for path, expected := range files {
		actual, err := os.ReadFile(filepath.Join(f.Dir, path))
		if string(actual) != expected || expected == "" && err == nil {
			f.t.Errorf("%s contains %q (%v), expected %q", path, actual, err, expected)
		}
	}
}

// expectedGitStatus is `git status` of a checkout in which only the user's work is uncommitted.
const expectedGitStatus = "M edited\nM  staged\n?? untracked"

func (f *fixture) assertGitStatusUnchanged() {
	f.t.Helper()
	if actual := f.RunGit("status", "--porcelain"); actual != expectedGitStatus {
		f.t.Errorf("git status printed:\n%s\nexpected:\n%s", actual, expectedGitStatus)
	}
}

var recordedPromptPattern = regexp.MustCompile(`(?:"state":"|recorded this prompt as )(P_\w{26})`)

// assertPromptsRecorded verifies that the ledger has each prompt that output acknowledges,
// and returns their number.
func (f *fixture) assertPromptsRecorded(output string) (count int) {
	f.t.Helper()
	matches := recordedPromptPattern.FindAllStringSubmatch(output, -1)
	if len(matches) == 0 {
		return 0
	}
	l := f.OpenProject().Ledger
	for _, match := range matches {
		if text, err := l.LoadText(ledger.StateID(match[1])); text.IsZero() {
			f.t.Errorf("the acknowledged prompt %s is not in the ledger: %v", match[1], err)
		}
	}
	return len(matches)
}

// assertInvariants verifies the conditions that must be true after any fault.
func (f *fixture) assertInvariants() {
	f.t.Helper()
	f.assertFiles(uncommittedFiles)
	if staged := f.RunGit("show", ":staged"); staged != "mine" {
		f.t.Errorf("the staged file contains %q, expected the user's edit", staged)
	}
	keptCount := strings.Count(f.RunHop("gc", "--json"), `"kept"`)
	for _, finding := range hoptest.RunJSON[doctor.Report](f.Fixture, "doctor").Findings {
		// Hop cannot distinguish an incomplete workspace checkout from an agent's edits.
		if !slices.Contains([]string{"stray", "space"}, finding.Code) {
			f.t.Errorf("hop doctor: %+v", finding)
		}
	}
	f.RunGit("fsck", "--strict", "--no-dangling")
	f.requireNoError(fs.WalkDir(os.DirFS(f.CommonDir), ".", func(path string, _ fs.DirEntry, err error) error {
		if path == "hop" || path == "refs/hop" || path == "worktrees" {
			return fs.SkipDir
		}
		// Newer versions of Git create packed-refs.lock in every reset, and the file does not
		// identify its owner.
		if strings.HasSuffix(path, ".lock") && !strings.HasPrefix(path, "hop-") && path != "packed-refs.lock" {
			f.t.Errorf("the stale lock %s would block the user's Git commands", path)
		}
		return err
	}))
	sessions, err := f.OpenProject().Ledger.ListSessionsWithSandbox()
	f.requireNoError(err)
	leases, _ := filepath.Glob(filepath.Join(f.Home, ".local/state/hop/ports/*-*"))
	workspaceCount := len(sessions) + keptCount
	if len(leases) > workspaceCount {
		f.t.Errorf("%d port leases for %d workspaces", len(leases), workspaceCount)
	}
}
