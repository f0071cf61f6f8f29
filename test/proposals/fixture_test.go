// Package proposals tests that a proposal is the change that its agent made, whatever
// Git commands the agent ran in its workspace.
package proposals

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"hop/capture"
	"hop/internal/declaration"
	"hop/internal/land"
	"hop/internal/project"
	"hop/ledger"
	"hop/test/gittest"
)

// fixture is a repository with one session. Each file but "shared" has one line, which no other has.
//
//	main~3 adds m1, main~2 adds m2 and gone, main~1 adds m3, and main deletes gone
//	old forks at main~2, adds o1 and changes shared
//	feature forks at main, adds f1, then adds f2 and deletes m1
type fixture struct {
	*gittest.Repo
	t        *testing.T
	project  *project.Project
	recorder *capture.Recorder
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{Repo: gittest.New(t, map[string]string{"m1": "line m1\n", "shared": "line shared\n"}), t: t}
	f.mustRun(f.Dir, `
		add m2; add gone; git commit -qm "Add m2"
		git switch -qc old; add o1; echo "line o2" >>shared; git commit -qam "Add o1"
		git switch -q main; add m3; git commit -qm "Add m3"; git rm -q gone; git commit -qm "Delete gone"
		git switch -qc feature; add f1; git commit -qm "Add f1"; add f2; git rm -q m1; git commit -qm "Add f2"
		git switch -q main`)
	var err error
	f.project, err = project.Create(t.Context(), f.Dir, f.Env)
	f.requireNoError(err)
	t.Cleanup(func() { f.project.Close() })
	f.beginSession()
	return f
}

func (f *fixture) requireNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) setRecorder(r *capture.Recorder, err error) {
	f.t.Helper()
	f.requireNoError(err)
	f.recorder = r
	f.t.Cleanup(func() {
		r.Close()
		os.RemoveAll(r.Sandbox.TempDir)
	})
}

func (f *fixture) beginSession() {
	f.t.Helper()
	f.setRecorder(capture.Begin(f.t.Context(), f.project, capture.BeginRequest{Agent: "script"}))
	f.recordPrompt()
}

func (f *fixture) recordPrompt() {
	f.t.Helper()
	_, err := f.recorder.RecordPrompt(f.t.Context(), capture.PromptInput{Text: "Work", Origin: ledger.FromUser, Capture: ledger.BySkill})
	f.requireNoError(err)
}

func (f *fixture) loadAttempt() ledger.Attempt {
	f.t.Helper()
	attempt, err := f.recorder.LoadAttempt()
	f.requireNoError(err)
	return attempt
}

// runScript runs a shell script in dir until a command fails. `add NAME` creates and stages a file.
func (f *fixture) runScript(dir, script string) (output string, err error) {
	cmd := exec.Command("sh", "-ec", `add() { echo "line $1" >"$1" && git add "$1"; }`+"\n"+script)
	cmd.Dir, cmd.Env = dir, append([]string{"GIT_EDITOR=true", "ROOT=" + f.Dir}, f.Env...)
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (f *fixture) mustRun(dir, script string) string {
	f.t.Helper()
	output, err := f.runScript(dir, script)
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

func (f *fixture) runInWorkspace(script string) {
	f.t.Helper()
	f.mustRun(f.recorder.Sandbox.Dir, script)
}

func (f *fixture) isAncestor(commit, tip string) bool {
	_, err := f.runScript(f.Dir, "git merge-base --is-ancestor "+commit+" "+tip)
	return err == nil
}

// landTurn ends a turn that is declared done, as a supervisor does. err is why nothing was proposed.
func (f *fixture) landTurn(summary string) (outcome land.Outcome, err error) {
	f.t.Helper()
	turn, err := land.ProposeTurn(f.t.Context(), f.recorder, declaration.Declaration{Kind: declaration.Done, Summary: summary})
	if err != nil || turn.State.ID == "" {
		return outcome, err
	}
	outcome, err = land.AcceptProposal(f.t.Context(), land.Request{Project: f.project, Proposal: turn.Proposal, By: ledger.ByPolicy, UpdatesCheckout: true})
	f.requireNoError(err)
	if outcome.Kind == land.Accepted {
		_, err = f.recorder.MoveWorkspace(f.t.Context(), capture.MoveRequest{Kind: capture.CatchUp, Target: outcome.Accepted, ExpectedPrompt: f.loadAttempt().Prompt})
		f.requireNoError(errors.Join(err, outcome.Err()))
	}
	return outcome, nil
}

func (f *fixture) refreshWorkspace() (repairPrompt string) {
	f.t.Helper()
	repairPrompt, err := land.RefreshWorkspace(f.t.Context(), f.recorder, land.RefreshRequest{ExpectedPrompt: f.loadAttempt().Prompt})
	f.requireNoError(err)
	return repairPrompt
}

func (f *fixture) reclaimWorkspace() {
	f.t.Helper()
	_, err := f.recorder.ReclaimSandbox(f.t.Context())
	f.requireNoError(err)
	f.recorder.Close()
}

func (f *fixture) reopenSession() {
	f.t.Helper()
	f.setRecorder(capture.Reopen(f.t.Context(), f.project, f.recorder.Session.ID))
}
