package impact

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"hop/internal/branch"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/ledger"
	"hop/test/gittest"
)

// openAttempt records an attempt whose head is the accepted tree with changes applied.
func openAttempt(t *testing.T, p *project.Project, repo *gittest.Repo, id ledger.AttemptID, changes files) {
	t.Helper()
	base, err := branch.LoadAcceptedHead(t.Context(), p, "main")
	if err != nil {
		t.Fatal(err)
	}
	checkpoint := ledger.State{Kind: ledger.Checkpoint, Roots: ledger.Roots{Tree: writeTree(repo, changes)}, Parents: []ledger.Parent{base.AsParent(ledger.CanonicalParent)}}
	if err := p.Ledger.Write(t.Context(), func(tx *ledger.Tx) error {
		head, err := tx.AppendState(checkpoint, redact.Text{})
		if err == nil {
			_, err = tx.OpenAttempt(ledger.Attempt{ID: id, Task: ledger.NewTaskID(), Branch: "main", Start: head.ID, Base: base.ID, Anchor: base.ID, Status: ledger.StatusWorking})
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
}

// The ledger stores memos and the keys of sent warnings, and processes of
// different Hop versions read each other's.
func TestStoredMemosAndWarningKeysAreStable(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, files{
		"old/tax.py":   "def tax(): pass\n",
		"auth.go":      "package p\n\nfunc Login(a string) {}\nfunc logout() {}\n",
		"send.rs":      "pub fn send() {}\n",
		"package.json": formatPackageJSON("1", "1"),
	})
	p, err := project.Create(t.Context(), repo.Dir, repo.Env)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	const first, second = "AT_FIRST", "AT_SECOND"
	openAttempt(t, p, repo, first, files{
		"old/tax.py": deleted, "new/rate.py": "def tax(): pass\n", "auth.go": "package p\n\nfunc Login(a, b string) {}\n",
		"send.rs": "pub fn send(a: &str) -> Vec<u8> {}\npub fn recv(a: &str) -> Vec<u8> {}\n", "package.json": formatPackageJSON("2", "1"), "go.sum": "x",
	})
	openAttempt(t, p, repo, second, files{
		"shop.py": "from old.tax import tax\n", "main.go": "package p\n\nvar x = Login(logout())\n", "package.json": formatPackageJSON("3", "1"),
	})
	analyzer := NewAnalyzer(p)
	defer analyzer.Close()
	if err := analyzer.WarnAgent(t.Context(), WarningRecipient{Attempt: first, Subagent: "reviewer", SendWarning: func(string) bool { return true }}); err != nil {
		t.Fatal(err)
	}

	var actual strings.Builder
	for _, name := range []string{"footprint", "against " + second} {
		key := analyzer.memos.entries[memoTopic{first, name, true}].key
		value, err := p.Ledger.FindMemo(key)
		fmt.Fprintf(&actual, "%s\n%s\n%s\n%v\n", name, key, value, err)
	}
	warnings, err := p.Ledger.ListEvents[[]string](first, ledger.AgentWarned)
	for _, warning := range warnings {
		fmt.Fprintln(&actual, strings.Join(warning.Data, "\n"), err)
	}
	if expected, err := os.ReadFile("testdata/stored.golden"); err != nil || actual.String() != string(expected) {
		t.Errorf("stored data differs from testdata/stored.golden (%v):\n%s", err, &actual)
	}
}
