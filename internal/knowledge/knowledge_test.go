package knowledge

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hop/internal/branch"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/test/gittest"
)

type fixture struct {
	*gittest.Repo
	t       testing.TB
	project *project.Project
}

func newFixture(t testing.TB, files map[string]string) fixture {
	repo := gittest.New(t, files)
	p, err := project.Create(t.Context(), repo.Dir, repo.Env)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return fixture{repo, t, p}
}

func (f fixture) tryStatement(statement Statement) (StatementResult, error) {
	return AcceptStatement(f.t.Context(), f.project, "main", PathContext{RootDirectory: f.project.Root.Dir}, statement)
}

func (f fixture) acceptStatement(statement Statement) StatementResult {
	f.t.Helper()
	result, err := f.tryStatement(statement)
	if err != nil {
		f.t.Error(err)
	}
	return result
}

func (f fixture) loadHead() ledger.State {
	f.t.Helper()
	head, err := branch.LoadAcceptedHead(f.t.Context(), f.project, "main")
	if err != nil {
		f.t.Fatal(err)
	}
	return head
}

func (f fixture) listFacts(now time.Time) []Fact {
	f.t.Helper()
	facts, err := ListFacts(f.t.Context(), f.project, f.loadHead(), now)
	if err != nil {
		f.t.Fatal(err)
	}
	return facts
}

func (f fixture) commitFiles(files map[string]string) {
	for path, content := range files {
		f.WriteFile(path, content)
	}
	f.RunGit("add", "--all", "--force")
	f.RunGit("commit", "--message", "Change")
}

func TestConcurrentStatementsAreAllAccepted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "a"})
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() { f.acceptStatement(Statement{Text: fmt.Sprint("Fact ", i)}) })
	}
	writers.Wait()
	if facts := f.listFacts(time.Now()); len(facts) != 8 {
		t.Errorf("%d active facts, expected 8", len(facts))
	}
	if tip, _ := f.project.Ledger.LoadHead(ledger.TipHead("main")); tip.ID != f.loadHead().ID {
		t.Error("the tip head did not move with the accepted head")
	}
}

func TestFactIsFlaggedWhileItsCodeDiffers(t *testing.T) {
	t.Parallel()
	const original = "a\nb\nc"
	f := newFixture(t, map[string]string{"src/x:y.go": original, "src/other": "other", "doc": "doc"})
	for _, location := range []string{"src", "src/x:y.go", "src/x:y.go:b", "src/x:y.go:2-3", "src/x:y.go:1", "doc"} {
		f.acceptStatement(Statement{Text: location, Locations: []string{location}})
	}
	for _, step := range []struct{ content, expected string }{
		{"new\na\nb\nc\n", "src src/x:y.go src/x:y.go:b"},
		{"a\nb\ncd", "src src/x:y.go src/x:y.go:b src/x:y.go:2-3"},
		{"", "src src/x:y.go src/x:y.go:b src/x:y.go:2-3 src/x:y.go:1"},
		{original, ""},
	} {
		f.commitFiles(map[string]string{"src/x:y.go": step.content})
		var flagged []string
		for _, fact := range f.listFacts(time.Now()) {
			flagged = append(flagged, fact.ChangedLocations...)
		}
		if actual := strings.Join(flagged, " "); actual != step.expected {
			t.Errorf("with %q, flagged %q, expected %q", step.content, actual, step.expected)
		}
	}
}

func TestFactIsInactiveFromItsExpiryTime(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "a"})
	expires := f.acceptStatement(Statement{Text: "For now.", Expires: "2d"}).Fact.Expires
	if len(f.listFacts(expires.Add(-time.Second))) != 1 || len(f.listFacts(expires)) != 0 {
		t.Error("expected the fact to be active one second before its expiry and inactive at it")
	}
	if history, err := ListFactHistory(t.Context(), f.project, f.loadHead(), expires); err != nil || history[0].Status != ledger.FactExpired {
		t.Errorf("ListFactHistory = %+v, %v; expected an expired fact", history, err)
	}
}

func TestFactTextIsRedactedAndSanitized(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "a"})
	secret := rand.Text()
	fact := f.acceptStatement(Statement{Text: "Use \x1b[31mDB_PASSWORD=" + secret + "\n# to log in"}).Fact
	if actual := fact.Text.String(); strings.ContainsAny(actual, "\x1b\n") || !strings.Contains(actual, "[REDACTED:") {
		t.Errorf("text = %q, expected one redacted line without control sequences", actual)
	}
	f.acceptStatement(Statement{Invalidates: fact.ID.Short(), Reason: "DB_PASSWORD=" + secret + " leaked"})
	// Close first: reading the database files would release this process's locks on them.
	f.project.Close()
	databaseFiles, _ := filepath.Glob(filepath.Join(f.project.Dir, ledger.FileName+"*"))
	if len(databaseFiles) == 0 || slices.ContainsFunc(databaseFiles, func(path string) bool {
		data, _ := os.ReadFile(path)
		return bytes.Contains(data, []byte(secret))
	}) {
		t.Errorf("the secret is in one of %v", databaseFiles)
	}
}

func TestStatementsOverLimitsAreRejected(t *testing.T) {
	t.Parallel()
	f := newFixture(t, map[string]string{"a": "a"})
	for _, statement := range []Statement{{Text: strings.Repeat("é", MaxTextLength+1)}, {Text: "x", Locations: slices.Repeat([]string{"a"}, MaxLocations+1)}} {
		if _, err := f.tryStatement(statement); !usererr.Is(err, usererr.OverLimit) {
			t.Errorf("err = %v, expected an over_limit error", err)
		}
	}
	statements := make([]Statement, MaxFacts+1)
	for i := range statements {
		statements[i].Text = fmt.Sprint("Fact ", i)
	}
	attempt := ledger.Attempt{ID: ledger.NewAttemptID(), Task: ledger.NewTaskID(), Branch: "main"}
	if err := ProposeManifest(t.Context(), f.project, attempt, PathContext{}, statements); !usererr.Is(err, usererr.OverLimit) {
		t.Errorf("err = %v, expected an over_limit error", err)
	}
}

func TestWriteBriefingSkipsUserOwnedFiles(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(fixture){
		"user-written": func(f fixture) { f.WriteFile(BriefingPath, "Mine\n") },
		"committed":    func(f fixture) { f.commitFiles(map[string]string{BriefingPath: addChecksumHeader(emptyBriefing)}) },
		"symlink": func(f fixture) {
			f.WriteFile("notes/page", addChecksumHeader(emptyBriefing))
			f.WriteFile(".hop/other", "")
			if err := os.Symlink("../notes/page", filepath.Join(f.Dir, BriefingPath)); err != nil {
				f.t.Fatal(err)
			}
		},
	} {
		f := newFixture(t, map[string]string{"a": "a"})
		prepare(f)
		before, _ := os.ReadFile(filepath.Join(f.Dir, BriefingPath))
		f.acceptStatement(Statement{Text: "A new fact."})
		skipped, err := WriteBriefing(t.Context(), f.project, f.loadHead(), f.listFacts(time.Now()))
		if after, _ := os.ReadFile(filepath.Join(f.Dir, BriefingPath)); err != nil || !skipped || !bytes.Equal(before, after) {
			t.Errorf("%s: skipped = %t, err = %v, content = %q; expected the file to be unchanged", name, skipped, err, after)
		}
	}
}
