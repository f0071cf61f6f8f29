package conformance

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hop/internal/environ"
	"hop/internal/project"
	"hop/ledger"
	"hop/test/clients"
	"hop/test/hoptest"
	"hop/test/model"
)

func TestMain(m *testing.M) {
	clients.IsolateNetwork()
	hoptest.Main(m.Run)
}

// The check in policyWithCheck fails, and prints checkFailureTrigger, after
// breakBuildCommand has run.
const (
	policyWithCheck     = "[[check]]\nname = \"sound\"\nrun = \"if test -e broken; then echo the build is $(cat broken); exit 1; fi\"\n"
	checkFailureTrigger = "the build is invalid"
	breakBuildCommand   = "echo invalid > broken"
)

// fixture is one user with a project, a real client and the scripted model.
type fixture struct {
	*testing.T
	*hoptest.Fixture
	clientName string
	client     *clients.Client
	model      *model.Server
	project    *project.Project
}

func newFixture(t *testing.T, name string) *fixture {
	t.Parallel()
	f := newFixtureWithoutClient(t, map[string]string{"hop.toml": policyWithCheck, "README": "A project.\n"})
	return f.withClient(name, f.Dir)
}

// newFixtureWithoutClient returns a fixture that needs withClient before it can run an
// agent.
func newFixtureWithoutClient(t *testing.T, files map[string]string) *fixture {
	clients.RequireInstalled(t)
	f := &fixture{T: t, model: model.Start(t), Fixture: hoptest.New(t, files)}
	f.project = f.OpenProject()
	return f
}

// withClient returns a copy of the fixture that uses the client name, which trusts
// trustedDirs.
func (f *fixture) withClient(name string, trustedDirs ...string) *fixture {
	other, baseFixture, repo := *f, *f.Fixture, *f.Repo
	other.clientName, other.Fixture, baseFixture.Repo = name, &baseFixture, &repo
	other.client = clients.NewInHome(f.T, f.Home, name, f.model, trustedDirs...)
	other.client.ApproveHooks(f.Dir, hopHookPath())
	other.Env = slices.Concat(f.Env, other.client.Env, []string{"LC_ALL=C.UTF-8", "PATH=" + hoptest.BinDir + ":" + environ.Get(other.client.Env, "PATH")})
	return &other
}

func hopPath() string     { return filepath.Join(hoptest.BinDir, "hop") }
func hopHookPath() string { return filepath.Join(hoptest.BinDir, "hop-hook") }

func runForEachClient(t *testing.T, names []string, test func(*fixture)) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) { test(newFixture(t, name)) })
	}
}

// buildHeadlessArgs returns the client's non-interactive command line for prompt.
func (f *fixture) buildHeadlessArgs(prompt string) []string {
	return slices.Concat([]string{f.clientName}, f.client.HeadlessArgs, []string{prompt})
}

// buildInteractiveArgs returns the client's interactive command line.
func (f *fixture) buildInteractiveArgs() []string {
	return slices.Concat([]string{f.clientName}, f.client.InteractiveArgs)
}

// newExecCommand returns a `hop exec` command.
func (f *fixture) newExecCommand(args ...string) *exec.Cmd {
	return f.Command(append([]string{"exec"}, args...)...)
}

// newUnwrappedCommand returns a command that runs the client without Hop, in the user's
// checkout.
func (f *fixture) newUnwrappedCommand(args ...string) *exec.Cmd {
	cmd := exec.Command(f.client.Program, args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = f.Dir, f.Env, time.Second
	return cmd
}

// requireSuccess runs cmd, which must exit with 0, and returns its stdout and stderr.
func (f *fixture) requireSuccess(cmd *exec.Cmd) string {
	f.Helper()
	result := f.RunCommand(cmd)
	if result.ExitCode != 0 {
		f.Fatalf("%s: exit code %d\n%s%s\nprompts: %q", cmd, result.ExitCode, result.Stdout, result.Stderr, f.listPrompts())
	}
	return result.Stdout + result.Stderr
}

// startInBackground starts the interactive client with `hop run`.
func (f *fixture) startInBackground(prompt string) hoptest.JSONOutput {
	f.Helper()
	return hoptest.RunJSON[hoptest.JSONOutput](f.Fixture, append([]string{"run", "--agent", f.clientName, prompt, "--"}, f.client.InteractiveArgs...)...)
}

// listStates returns the ledger's states of one kind, oldest first.
func (f *fixture) listStates(kind ledger.Kind) (states []ledger.State) {
	events, err := f.project.Ledger.ListEventsAfter[ledger.Attempt](ledger.AttemptOpened, 0)
	f.assertNoError(err)
	for _, opened := range events {
		found, err := f.project.Ledger.ListStatesOfKind(opened.Data.ID, kind)
		f.assertNoError(err)
		states = append(states, found...)
	}
	return states
}

// listPrompts describes each prompt state as "origin by capture: text". It omits the text of
// a prompt that Hop or a harness wrote.
func (f *fixture) listPrompts() (prompts []string) {
	for _, state := range f.listStates(ledger.Prompt) {
		text, err := f.project.Ledger.LoadText(state.ID)
		f.assertNoError(err)
		line := fmt.Sprintf("%s by %s", state.Delivery.Origin, state.Delivery.Capture)
		if origin := state.Delivery.Origin; origin != ledger.FromHop && origin != ledger.FromNotification {
			line += ": " + strings.TrimSpace(text.String())
		}
		prompts = append(prompts, line)
	}
	return prompts
}

func (f *fixture) assertPrompts(expected ...string) {
	f.Helper()
	if actual := f.listPrompts(); !slices.Equal(actual, expected) {
		f.Errorf("the prompts are %q, expected %q", actual, expected)
	}
}

// assertRecordedBeforeDelivery fails the test if the model receives one of texts before the
// ledger has it.
func (f *fixture) assertRecordedBeforeDelivery(texts ...string) {
	f.model.OnRequest(func(r model.Request) {
		recorded := strings.Join(f.listPrompts(), "\n")
		for _, text := range texts {
			if strings.Contains(r.Text, text) && !strings.Contains(recorded, text) {
				f.Errorf("%q reached the model before the ledger", text)
			}
		}
	})
}

// loadNewestSession returns the newest session, or the zero Session.
func (f *fixture) loadNewestSession() ledger.Session {
	sessions, err := f.project.Ledger.ListRecentSessions(1)
	if f.assertNoError(err); len(sessions) == 0 {
		return ledger.Session{}
	}
	return sessions[0]
}

// loadCurrentAttempt returns the current attempt of the newest session.
func (f *fixture) loadCurrentAttempt() ledger.Attempt {
	session := f.loadNewestSession()
	if session.ID == "" {
		return ledger.Attempt{}
	}
	attempt, err := f.project.Ledger.LoadCurrentAttempt(session.ID)
	f.assertNoError(err)
	return attempt
}

func (f *fixture) waitForStatus(expected ledger.Status) {
	f.Helper()
	if !hoptest.WaitUntil(func() bool { return f.loadCurrentAttempt().Status == expected }) {
		attempt := f.loadCurrentAttempt()
		f.Fatalf("the status is %s (%s), expected %s\n%s", attempt.Status, attempt.Reason, expected, f.RunHop("logs", string(attempt.ID)))
	}
}

// waitForOutcome waits until the current attempt's newest state ends a turn with expected.
func (f *fixture) waitForOutcome(expected ledger.Outcome) {
	f.Helper()
	var head ledger.State
	if !hoptest.WaitUntil(func() bool {
		head, _ = f.project.Ledger.LoadState(f.loadCurrentAttempt().Head)
		return head.Outcome == expected
	}) {
		f.Fatalf("the outcome is %q, expected %s\n%s", head.Outcome, expected, f.RunHop("logs", string(f.loadCurrentAttempt().ID)))
	}
}

// waitForClose waits for a script to reach the step that closes a channel.
func (f *fixture) waitForClose(reached <-chan struct{}) {
	f.Helper()
	select {
	case <-reached:
	case <-time.After(hoptest.WaitTimeout):
		f.Fatal("timed out waiting for the model's script to reach its callback step")
	}
}

// waitForLanding waits until the branch's newest commit has subject and `hop wait` reports
// the attempt's outcome.
func (f *fixture) waitForLanding(subject string) {
	f.Helper()
	if !hoptest.WaitUntil(func() bool { return f.RunGit("log", "-1", "--format=%s") == subject }) {
		f.Fatalf("%q did not land:\n%s\n%s", subject, f.RunGit("log", "--oneline"), f.RunHop("logs", string(f.loadCurrentAttempt().ID)))
	}
	f.RunHop("wait", string(f.loadCurrentAttempt().ID))
}

// assertSubjects verifies the subjects of the commits that Hop has landed, oldest first.
func (f *fixture) assertSubjects(expected ...string) {
	f.Helper()
	if actual := f.RunGit("log", "--reverse", "--format=%s", "--grep=^Hop-State:"); actual != strings.Join(expected, "\n") {
		f.Errorf("the landed commits are %q, expected %q", actual, expected)
	}
}

// assertBranchFiles verifies that exactly files differ from the branch's first commit, and
// that the checkout is clean.
func (f *fixture) assertBranchFiles(files ...string) {
	f.Helper()
	first := f.RunGit("rev-list", "--max-parents=0", "HEAD")
	if actual := strings.Fields(f.RunGit("diff", "--name-only", first, "HEAD")); !slices.Equal(actual, files) {
		f.Errorf("the branch changed %q, expected %q", actual, files)
	}
	if status := f.RunGit("status", "--porcelain"); status != "" {
		f.Errorf("the checkout is not clean:\n%s", status)
	}
}

func (f *fixture) assertNoError(err error) {
	f.Helper()
	if err != nil {
		f.Error(err)
	}
}
