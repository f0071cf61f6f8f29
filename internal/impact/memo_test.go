package impact

import (
	"errors"
	"runtime"
	"testing"

	"hop/internal/project"
	"hop/ledger"
	"hop/test/gittest"
)

func TestConflictOnNonUTF8PathIsFoundAndReportedOnce(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("the file system may reject a name that is not UTF-8")
	}
	const path = "caf\xe9.txt"
	repo := gittest.New(t, files{path: "base"})
	p, err := project.Create(t.Context(), repo.Dir, repo.Env)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	var report Report
	// Each Analyze call starts with an empty cache, and reads the memos of the previous call.
	for _, id := range []ledger.AttemptID{"AT_FIRST", "AT_SECOND"} {
		openAttempt(t, p, repo, id, files{path: string(id)})
		if report, err = Analyze(t.Context(), p); err != nil {
			t.Fatal(err)
		}
	}
	if len(report.Collisions) != 1 || report.Collisions[0].Kind != ledger.TextualCollision {
		t.Errorf("collisions = %+v, expected one textual collision", report.Collisions)
	}

	analyzer := NewAnalyzer(p)
	defer analyzer.Close()
	var warnings []string
	recipient := WarningRecipient{Attempt: "AT_FIRST", SendWarning: func(warning string) bool {
		warnings = append(warnings, warning)
		return true
	}}
	err = errors.Join(analyzer.WarnAgent(t.Context(), recipient), analyzer.WarnAgent(t.Context(), recipient))
	if err != nil || len(warnings) != 2 || warnings[0] == "" || warnings[1] != "" {
		t.Errorf("warnings = %q, err = %v; expected a warning from the first call only", warnings, err)
	}
}
