package doctor

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"hop/ledger"
)

// Run with these arguments, the test binary is another process that tries to write.
func init() {
	if len(os.Args) != 3 || os.Args[1] != "try-to-write" {
		return
	}
	db, err := sql.Open("sqlite", os.Args[2])
	if err == nil {
		_, err = db.Exec("BEGIN IMMEDIATE")
	}
	fmt.Print(err)
	os.Exit(0)
}

// Closing any descriptor of a file releases all of a process's POSIX locks on it.
func TestDiagnosticsDoNotReleaseTheWriteLockOfTheSameProcess(t *testing.T) {
	t.Parallel()
	f := newDoctorFixture(t)
	self, err := os.Executable()
	f.requireNoError(err)
	tryToWrite := func() string {
		out, err := exec.Command(self, "try-to-write", f.projectPath(ledger.FileName)).Output()
		f.requireNoError(err)
		return string(out)
	}
	writer, diagnosed := f.OpenProject(), f.OpenProject()
	f.requireNoError(writer.Ledger.Write(t.Context(), func(*ledger.Tx) error {
		_, err := RunDiagnostics(t.Context(), Request{Project: diagnosed})
		if output := tryToWrite(); !strings.Contains(output, "locked") {
			t.Errorf("during the write, another process printed %s", output)
		}
		return err
	}))
	if output := tryToWrite(); output != "<nil>" {
		t.Errorf("after the write, another process printed %s", output)
	}
}
