package main

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"hop/ledger"
	"hop/test/hoptest"
)

// replScript has no hooks. It prints whether each line was recorded before it arrived.
const replScript = `printf 'Password: '; stty -echo; echo hidden; read secret; stty echo; echo "took ${#secret}"
while read line; do echo "$line: recorded $(hop graph --json | grep -c "$line") times"; done; touch done.txt`

func TestInputLinesAreRecordedBeforeDeliveryAndPasswordsAreNot(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, map[string]string{"repl": replScript})
	password := rand.Text()[:9]
	s := openShell(t, f)
	s.sendKeys("hop exec sh repl\n", "hidden")
	s.sendKeys(password+"\n", "took 9")
	s.sendKeys("add a parsre\x7f\x7fer\n", "add a parser: recorded 1 times")
	s.sendKeys("\x04", "hop: landed", "ready$ ")

	p := f.OpenProject()
	sessions, _ := p.Ledger.ListRecentSessions(1)
	attempt, _ := p.Ledger.LoadCurrentAttempt(sessions[0].ID)
	prompts, err := p.Ledger.ListStatesOfKind(attempt.ID, ledger.Prompt)
	var captures []ledger.Capture
	for _, prompt := range prompts {
		captures = append(captures, prompt.Delivery.Capture)
	}
	if err != nil || !slices.Equal(captures, []ledger.Capture{ledger.ByLaunch, ledger.ByTerminal}) {
		t.Errorf("the prompts were captured by %v, %v", captures, err)
	}
	_ = p.Close() // only SQLite may have its files open
	_ = filepath.WalkDir(p.Dir, func(path string, _ fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(password)) {
			t.Errorf("the password is in %s", path)
		}
		return nil
	})
}
