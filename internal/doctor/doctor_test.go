package doctor

import (
	"bytes"
	"database/sql"
	"encoding/json/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hop/hook"
	"hop/ledger"
	"hop/sandbox"
	"hop/test/hoptest"
)

func TestMain(m *testing.M) { hoptest.Main(m.Run) }

// doctorFixture is a project with one landed task, and one attempt with a checkpoint.
type doctorFixture struct {
	*hoptest.Fixture
	t                  *testing.T
	landed, unfinished hoptest.JSONOutput
	checkpoint         hoptest.JSONOutput
}

func newDoctorFixture(t *testing.T) *doctorFixture {
	t.Helper()
	f := &doctorFixture{Fixture: hoptest.New(t, map[string]string{"file": "one\n"}), t: t}
	f.landed = hoptest.RunJSON[hoptest.JSONOutput](f.Fixture, "exec", "sh", "-c", "echo two > file")
	f.unfinished = f.BeginAttempt("Write a draft", map[string]string{"draft": "words\n"})
	f.checkpoint = hoptest.RunJSON[hoptest.JSONOutput](f.Fixture, "state", "checkpoint", f.unfinished.Attempt)
	return f
}

func (f *doctorFixture) requireNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *doctorFixture) projectPath(name string) string {
	return filepath.Join(f.CommonDir, "hop", name)
}

// modifyLedger runs SQL on the ledger without Hop.
func (f *doctorFixture) modifyLedger(statements string) {
	f.t.Helper()
	db, err := sql.Open("sqlite", f.projectPath(ledger.FileName))
	f.requireNoError(err)
	defer db.Close()
	_, err = db.Exec("DROP TRIGGER states_stay; DROP TRIGGER states_last; " + statements)
	f.requireNoError(err)
}

func (f *doctorFixture) deleteObject(revision string) {
	hash := f.ResolveHash(revision)
	f.requireNoError(os.Remove(filepath.Join(f.CommonDir, "objects", string(hash[:2]), string(hash[2:]))))
}

// createOrphanWorkspace creates a workspace that belongs to no session, as a crash does.
func (f *doctorFixture) createOrphanWorkspace() string {
	project := f.OpenProject()
	approvedPolicy, err := project.LoadApprovedPolicy()
	f.requireNoError(err)
	acquired, err := project.Pool(approvedPolicy).Acquire(f.t.Context(), sandbox.Request{Owner: string(ledger.NewSessionID()), Commit: f.ResolveHash("HEAD")})
	f.requireNoError(err)
	acquired.Release()
	return acquired.Dir
}

func (f *doctorFixture) enableEncryption() {
	f.WriteFile("hop.toml", "[records]\nencrypt = true\n")
	f.RunHop("trust")
}

// runDoctor returns the codes of the findings that `hop doctor` leaves unrepaired, and its exit code.
func (f *doctorFixture) runDoctor(args ...string) (codes []string, exitCode int) {
	f.t.Helper()
	result := f.RunCommand(f.Command(append([]string{"doctor", "--json"}, args...)...))
	var report Report
	f.requireNoError(json.Unmarshal([]byte(result.Stdout), &report))
	f.t.Log(result.Stdout)
	for _, finding := range report.Findings {
		if finding.Message == "" || finding.Hint == "" {
			f.t.Errorf("%+v lacks a message or a hint", finding)
		}
		if !finding.Repaired && finding.Code != "space" {
			codes = append(codes, finding.Code)
		}
	}
	return codes, result.ExitCode
}

var findingCases = []struct {
	name, code             string
	isDamage, isRepairable bool
	setUp                  func(*doctorFixture)
}{
	{"overwritten ledger", "ledger", true, false, func(f *doctorFixture) {
		f.requireNoError(os.WriteFile(f.projectPath(ledger.FileName), bytes.Repeat([]byte("junk"), 4096), 0o600))
	}},
	{"deleted ledger", "ledger", true, false, func(f *doctorFixture) { f.requireNoError(os.Remove(f.projectPath(ledger.FileName))) }},
	{"index inconsistent with its table", "ledger", true, false, func(f *doctorFixture) {
		f.modifyLedger(`PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, '(kind)', '(task)') WHERE name = 'states_by_kind'`)
	}},
	{"altered state", "records", true, false, func(f *doctorFixture) {
		f.modifyLedger(`UPDATE states SET manifest = replace(manifest, '"user"', '"hop"')`)
	}},
	{"deleted parent", "records", true, false, func(f *doctorFixture) { f.modifyLedger(`DELETE FROM states WHERE kind = 'prompt'`) }},
	{"deleted edge", "records", true, false, func(f *doctorFixture) { f.modifyLedger(`DELETE FROM parents WHERE role = 'caused_by'`) }},
	{"altered prompt", "records", true, false, func(f *doctorFixture) { f.modifyLedger(`UPDATE texts SET body = x'41'`) }},
	{"deleted prompt", "records", true, false, func(f *doctorFixture) { f.modifyLedger(`DELETE FROM texts`) }},
	{"altered root", "records", true, false, func(f *doctorFixture) { f.modifyLedger(`UPDATE roots SET body = '{}'`) }},
	{"dangling head", "records", true, false, func(f *doctorFixture) { f.modifyLedger(`UPDATE heads SET state = 'A_0' WHERE name = 'tip/main'`) }},
	{"wrong and missing views", "views", true, true, func(f *doctorFixture) {
		f.modifyLedger(`UPDATE attempts SET view = json_set(view, '$.status', 'landed'); DELETE FROM sessions`)
	}},
	{"deleted tree", "objects", true, false, func(f *doctorFixture) { f.deleteObject(f.checkpoint.Tree) }},
	{"deleted blob", "objects", true, false, func(f *doctorFixture) { f.deleteObject(f.checkpoint.Tree + ":draft") }},
	{"deleted reflogs", "pins", true, true, func(f *doctorFixture) { f.requireNoError(os.RemoveAll(filepath.Join(f.CommonDir, "logs"))) }},
	{"receipt without an acceptance", "receipt", true, true, func(f *doctorFixture) {
		receipt := f.RunGit("for-each-ref", "--format=%(objectname)", "refs/hop/receipts")
		f.RunGit("update-ref", "refs/hop/receipts/"+string(ledger.NewStateID(ledger.Accepted)), receipt)
	}},
	{"world-readable directory", "modes", true, true, func(f *doctorFixture) { f.requireNoError(os.Chmod(f.projectPath(""), 0o755)) }},
	{"encryption switched off", "unencrypted", true, true, func(f *doctorFixture) {
		f.enableEncryption()
		f.requireNoError(os.Remove(f.projectPath("recipient")))
		f.BeginAttempt("Unencrypted", nil)
	}},
	{"missing key", "key", false, false, func(f *doctorFixture) {
		f.enableEncryption()
		f.requireNoError(os.RemoveAll(filepath.Join(f.Home, ".local/state/hop/keys")))
	}},
	{"unapproved policy", "policy", false, false, func(f *doctorFixture) { f.WriteFile("hop.toml", "[land]\nauto = false\n") }},
	{"accepted and not synced", "undelivered", false, false, func(f *doctorFixture) { f.RunHop("accept", f.unfinished.Attempt); f.RunHop("gc") }},
	{"landing that cannot be finished", "recovery", false, false, func(f *doctorFixture) {
		f.RunHop("accept", f.unfinished.Attempt)
		f.RunHop("gc")
		f.WriteFile("draft", "mine\n")
		f.modifyLedger(`INSERT INTO heads SELECT 'owed/main', state FROM heads WHERE name = 'accepted/main'`)
	}},
	{"deleted workspace", "workspace", false, false, func(f *doctorFixture) { f.requireNoError(os.RemoveAll(f.unfinished.Workspace)) }},
	{"deleted socket", "socket", false, false, func(f *doctorFixture) {
		f.RunHop("run", "--", "sleep", "600")
		project := f.OpenProject()
		f.MustWaitUntil("the agent", func() bool {
			sessions, _ := project.Ledger.ListRecentSessions(1)
			return sessions[0].Supervisor.Tree != nil && os.Remove(sessions[0].Supervisor.Socket) == nil
		})
	}},
	{"workspace of no session", "leftovers", false, true, func(f *doctorFixture) { f.createOrphanWorkspace() }},
	{"edited workspace of no session", "stray", false, false, func(f *doctorFixture) {
		f.requireNoError(os.WriteFile(filepath.Join(f.createOrphanWorkspace(), "only-copy"), []byte("work"), 0o600))
	}},
	{"deleted data directory", "leftovers", false, true, func(f *doctorFixture) {
		f.RunHop("cancel", f.unfinished.Attempt)
		f.requireNoError(os.RemoveAll(filepath.Join(f.Home, ".local/share/hop")))
	}},
	{"finished work", "finished", false, false, func(f *doctorFixture) { f.RunHop("cancel", f.unfinished.Attempt) }},
	{"hooks of a moved Hop", "hooks", false, true, func(f *doctorFixture) {
		claude, _ := hook.Lookup("claude")
		_, err := claude.Install(hook.InstallTarget{Scope: hook.User, Home: f.Home, HookCommand: []string{"/missing/hop-hook"}, WorkspacesDir: filepath.Join(f.Home, ".local/share/hop/workspaces")})
		f.requireNoError(err)
	}},
}

func TestEachProblemIsFoundAndRepairedIfRepairable(t *testing.T) {
	t.Parallel()
	for _, testCase := range findingCases {
		t.Run(testCase.name, func(t *testing.T) {
			t.Parallel()
			f := newDoctorFixture(t)
			testCase.setUp(f)
			if codes, exitCode := f.runDoctor(); len(codes) == 0 || codes[0] != testCase.code || (exitCode != 0) != testCase.isDamage {
				t.Fatalf("found %q with exit code %d, expected %s", codes, exitCode, testCase.code)
			}
			f.runDoctor("--repair")
			if codes, _ := f.runDoctor(); (len(codes) == 0) != testCase.isRepairable {
				t.Errorf("after a repair, found %q", codes)
			}
		})
	}
}

func TestIntactProjectHasNoFindings(t *testing.T) {
	t.Parallel()
	f := newDoctorFixture(t)
	f.RunHop("undo", f.landed.Task)
	f.RunHop("forget", f.landed.Task)
	f.RunGit("commit", "--quiet", "--amend", "--allow-empty", "--message", "Reworded")
	f.RunHop("refresh", f.unfinished.Attempt)
	f.RunGit("reflog", "expire", "--expire=now", "--all")
	f.RunGit("gc", "--quiet", "--prune=now")
	if codes, exitCode := f.runDoctor(); len(codes) > 0 || exitCode != 0 {
		t.Errorf("found %q with exit code %d", codes, exitCode)
	}
}

func TestLowSpaceIsAWarning(t *testing.T) {
	defer func(original int64) { minFreeBytes = original }(minFreeBytes)
	minFreeBytes = 1 << 62
	report, err := RunDiagnostics(t.Context(), Request{Project: newDoctorFixture(t).OpenProject()})
	if err != nil || len(report.Findings) != 1 || report.Findings[0].Code != "space" || report.Disk.Ledger == 0 || report.Disk.Workspaces == 0 {
		t.Errorf("actual %+v, %v", report, err)
	}
}

func TestDamagedLedgerIsArchivedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	f := newDoctorFixture(t)
	if _, exitCode := f.runDoctor("--set-aside"); exitCode != 2 {
		t.Fatalf("an intact ledger: exit code %d", exitCode)
	}
	corruptContent := strings.Repeat("junk", 4096)
	f.WriteFile(".git/hop/"+ledger.FileName, corruptContent)
	for _, args := range [][]string{{"doctor", "--repair"}, {"begin", "Go on"}, {"gc"}} {
		if result := f.RunCommand(f.Command(args...)); result.ExitCode != 1 || f.ReadFile(".git/hop/"+ledger.FileName) != corruptContent {
			t.Fatalf("hop %s: %+v", args[0], result)
		}
	}
	refs := f.RunGit("for-each-ref")
	archiveDir := hoptest.RunJSON[map[string]string](f.Fixture, "doctor", "--set-aside")["set_aside"]
	if archived, _ := os.ReadFile(filepath.Join(archiveDir, ledger.FileName)); string(archived) != corruptContent {
		t.Errorf("%s does not contain the damaged ledger", archiveDir)
	}
	f.RunHop("gc")
	if codes, exitCode := f.runDoctor("--repair"); !slices.Equal(codes, []string{"stray", "set_aside"}) || exitCode != 0 {
		t.Errorf("found %q with exit code %d", codes, exitCode)
	}
	if _, err := os.Stat(filepath.Join(f.unfinished.Workspace, "draft")); err != nil || f.RunGit("for-each-ref") != refs {
		t.Errorf("work was lost: %v", err)
	}
	f.RunHop("exec", "sh", "-c", "echo three > file")
}
