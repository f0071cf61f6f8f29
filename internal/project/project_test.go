package project

import (
	"os"
	"path/filepath"
	"testing"

	"hop/internal/usererr"
	"hop/ledger"
	"hop/test/gittest"
)

func TestMissingLedgerIsNotRecreated(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, nil)
	p, err := Create(t.Context(), repo.Dir, repo.Env)
	if err != nil {
		t.Fatal(err)
	}
	p.Close()
	if err := os.Remove(filepath.Join(p.Dir, ledger.FileName)); err != nil {
		t.Fatal(err)
	}
	if _, err := Create(t.Context(), repo.Dir, repo.Env); !usererr.Is(err, usererr.Damaged) {
		t.Errorf("actual %v, expected a Damaged error", err)
	}
}

func TestNetworkFileSystemIsRejectedBeforeAnythingIsWritten(t *testing.T) {
	repo := gittest.New(t, nil)
	original := detectNetworkFileSystem
	defer func() { detectNetworkFileSystem = original }()
	detectNetworkFileSystem = func(string) string { return "NFS" }
	if _, err := Create(t.Context(), repo.Dir, repo.Env); !usererr.Is(err, usererr.Unsupported) {
		t.Errorf("actual %v, expected an Unsupported error", err)
	}
	if _, err := os.Stat(filepath.Join(repo.CommonDir, "hop")); err == nil {
		t.Error("a project was created")
	}
}
