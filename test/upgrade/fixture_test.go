package upgrade

import (
	"compress/bzip2"
	"crypto/sha256"
	"database/sql"
	"encoding/json/v2"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"hop/test/hoptest"
)

const archivePath = "testdata/v0.1.0.tar.bz2"

func TestMain(m *testing.M) { hoptest.Main(m.Run) }

// fixture is an extracted copy of the archive that no Hop binary has opened yet. Its
// exported fields are read from fixture.json.
type fixture struct {
	Prefix     string            `json:"prefix"` // the directory in which the archive was generated
	CreatedAt  time.Time         `json:"created_at"`
	ProjectIDs map[string]string `json:"project_ids"` // by repository name
	Attempts   map[string]string `json:"attempts"`    // attempt ids by label

	t   *testing.T
	dir string
	env []string
	// toCurrent replaces Prefix and the archived pool keys with those of this copy, and
	// toArchived does the reverse.
	toCurrent, toArchived *strings.Replacer
}

// repository is one of the fixture's two projects, "shop" or "vault".
type repository struct {
	*fixture
	dir string
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func extractFixture(t *testing.T) *fixture {
	t.Helper()
	// The directory will contain sockets, and a path from t.TempDir is too long for them.
	dir, err := os.MkdirTemp("/tmp", "hop-upgrade-")
	requireNoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	f := &fixture{t: t}
	f.dir, err = filepath.EvalSymlinks(dir)
	requireNoError(t, err)

	archive, err := os.Open(archivePath)
	requireNoError(t, err)
	defer archive.Close()
	tar := exec.Command("tar", "-C", f.dir, "--no-same-owner", "-xpf", "-")
	tar.Stdin = bzip2.NewReader(archive)
	if output, err := tar.CombinedOutput(); err != nil {
		t.Fatalf("extract %s: %v\n%s", archivePath, err, output)
	}
	requireNoError(t, json.Unmarshal([]byte(f.readFile(f.joinPath("fixture.json"))), f))

	f.env = append(hoptest.NewEnv(f.joinPath("home")), "PATH="+f.joinPath("bin")+":"+hoptest.BinDir+":/usr/bin:/bin", "TZ=UTC")
	f.relocateFiles()
	for name := range f.ProjectIDs {
		r := f.openRepository(name)
		r.relocateLedger()
		t.Cleanup(func() { hoptest.CleanUpProject(r.dir, f.env) })
	}
	return f
}

func (f *fixture) joinPath(names ...string) string {
	return filepath.Join(f.dir, filepath.Join(names...))
}

func (f *fixture) readFile(path string) string {
	f.t.Helper()
	content, err := os.ReadFile(path)
	requireNoError(f.t, err)
	return string(content)
}

func (f *fixture) openRepository(name string) repository { return repository{f, f.joinPath(name)} }

// computeKey is the hash from which 0.1.0 derives a project id and a pool key. It is
// repeated here so that a change to either derivation fails the tests: it would detach
// every user's approvals and workspaces.
func computeKey(input string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(input)))[:10] }

// relocateFiles updates what depends on the fixture's location. A project id derives from
// the inode of .git/hop, so extraction changes it. The id names the approval file, and
// its hash, the pool key, names the directory of the workspaces.
func (f *fixture) relocateFiles() {
	const approvalsDir, workspacesDir = "home/.local/state/hop/approvals", "home/.local/share/hop/workspaces"
	toCurrent, toArchived := []string{f.Prefix, f.dir}, []string{f.dir, f.Prefix}
	for name, archivedID := range f.ProjectIDs {
		seed, err := os.Readlink(f.joinPath(name, ".git/hop/project"))
		requireNoError(f.t, err)
		info, err := os.Stat(f.joinPath(name, ".git/hop"))
		requireNoError(f.t, err)
		id := computeKey(fmt.Sprint(seed, info.Sys().(*syscall.Stat_t).Ino))
		archivedKey, key := computeKey(archivedID), computeKey(id)
		toCurrent, toArchived = append(toCurrent, archivedKey, key), append(toArchived, key, archivedKey)

		requireNoError(f.t, os.Rename(f.joinPath(approvalsDir, archivedID+".json"), f.joinPath(approvalsDir, id+".json")))
		requireNoError(f.t, os.Rename(f.joinPath(workspacesDir, archivedKey), f.joinPath(workspacesDir, key)))
		link := f.joinPath(name, ".hop/workspaces")
		requireNoError(f.t, os.Remove(link))
		requireNoError(f.t, os.Symlink(f.joinPath(workspacesDir, key), link))
	}
	f.toCurrent, f.toArchived = strings.NewReplacer(toCurrent...), strings.NewReplacer(toArchived...)

	for _, pattern := range []string{
		"*/.git/worktrees/*/gitdir", "*/.git/worktrees/*/locked", "home/.local/state/hop/ports/*",
		workspacesDir + "/*/*/.git", workspacesDir + "/*/.slots/*/slot.json",
	} {
		paths, err := filepath.Glob(f.joinPath(pattern))
		requireNoError(f.t, err)
		for _, path := range paths {
			requireNoError(f.t, os.WriteFile(path, []byte(f.toCurrent.Replace(f.readFile(path))), 0o600))
		}
	}
}

// relocateLedger updates the paths in the sessions and their events, which no digest
// covers. It also delays the expiry of each claim by the age of the archive, because a
// claim lasts at most 24 hours.
func (r repository) relocateLedger() {
	db := r.openLedger()
	defer db.Close()
	execute := func(statement string, args ...any) {
		_, err := db.Exec(statement, args...)
		requireNoError(r.t, err)
	}
	trigger := r.queryRows(db, `SELECT sql FROM sqlite_schema WHERE name = 'events_stay'`)[0]["sql"]
	execute(`DROP TRIGGER events_stay`)
	for _, event := range r.queryRows(db, `SELECT seq, data FROM events WHERE kind LIKE 'session.%'`) {
		execute(`UPDATE events SET data = ? WHERE seq = ?`, r.toCurrent.Replace(event["data"]), event["seq"])
	}
	execute(trigger)
	for _, session := range r.queryRows(db, `SELECT id, view FROM sessions`) {
		execute(`UPDATE sessions SET view = ? WHERE id = ?`, r.toCurrent.Replace(session["view"]), session["id"])
	}
	execute(`UPDATE claims SET expires = expires + ?`, time.Since(r.CreatedAt).Nanoseconds())
}

func (r repository) openLedger() *sql.DB {
	db, err := sql.Open("sqlite", filepath.Join(r.dir, ".git/hop/ledger.db")+"?_pragma=synchronous(OFF)")
	requireNoError(r.t, err)
	return db
}

// row maps column names to values.
type row map[string]string

func (r repository) queryRows(db *sql.DB, query string, args ...any) (result []row) {
	r.t.Helper()
	rows, err := db.Query(query, args...)
	requireNoError(r.t, err)
	defer rows.Close()
	columns, err := rows.Columns()
	requireNoError(r.t, err)
	for rows.Next() {
		values := make([]any, len(columns))
		for i := range values {
			values[i] = new(sql.NullString)
		}
		requireNoError(r.t, rows.Scan(values...))
		next := row{}
		for i, column := range columns {
			next[column] = values[i].(*sql.NullString).String
		}
		result = append(result, next)
	}
	requireNoError(r.t, rows.Err())
	return result
}

func (r repository) runProgram(program string, args ...string) hoptest.CommandResult {
	r.t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(r.t.Context(), filepath.Join(hoptest.BinDir, program), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.dir, r.env, &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		r.t.Fatalf("%s: %v", cmd, err)
	}
	return hoptest.CommandResult{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

// requireExitCode runs program and returns its standard output.
func (r repository) requireExitCode(expected int, program string, args ...string) string {
	r.t.Helper()
	result := r.runProgram(program, args...)
	if result.ExitCode != expected {
		r.t.Fatalf("%s %q: exit code %d, expected %d\n%s%s", program, args, result.ExitCode, expected, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func (r repository) runHop(args ...string) string {
	r.t.Helper()
	return r.requireExitCode(0, "hop", args...)
}

func (r repository) runGit(args ...string) string {
	r.t.Helper()
	return strings.TrimSpace(r.requireExitCode(0, "git", args...))
}

// runJSON runs hop with --json and decodes its output.
func runJSON[T any](r repository, args ...string) (value T) {
	r.t.Helper()
	output := r.runHop(append([]string{"--json"}, args...)...)
	requireNoError(r.t, json.Unmarshal([]byte(output), &value, json.MatchCaseInsensitiveNames(true)))
	return value
}
