package upgrade

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hop/test/hoptest"
)

// Exit codes of hop.
const exitFailed, exitConflict, exitCheckFailed, exitCheckoutBlocked = 1, 3, 4, 5

// assertNoDoctorFindings fails the test if `hop doctor` reports damage or a warning.
func (r repository) assertNoDoctorFindings() {
	r.t.Helper()
	type finding struct{ Code, Severity, Message string }
	for _, finding := range runJSON[struct{ Findings []finding }](r, "doctor").Findings {
		if finding.Severity != "clutter" {
			r.t.Errorf("hop doctor reports %+v", finding)
		}
	}
}

// assertTipWasChecked fails the test unless the check ran during this test, and passed,
// on the tree of main.
func (r repository) assertTipWasChecked(acceptedState string) {
	r.t.Helper()
	type evidence struct {
		ID, Tree, Output string
		Passed           bool
	}
	tree := r.runGit("rev-parse", "main^{tree}")
	actual := runJSON[struct{ Evidence []evidence }](r, "state", "inspect", acceptedState).Evidence
	recordedOutputs := r.readFile(r.joinPath("expected.jsonl"))
	if !slices.ContainsFunc(actual, func(e evidence) bool {
		return e.Tree == tree && e.Passed && strings.HasPrefix(e.Output, "checked ") && !strings.Contains(recordedOutputs, e.ID)
	}) {
		r.t.Errorf("the evidence of %s is %+v, expected a new, passing run on tree %s", acceptedState, actual, tree)
	}
}

// runLanding runs a hop command that must land work on main through the check.
func (r repository) runLanding(args ...string) {
	r.t.Helper()
	r.assertTipWasChecked(runJSON[hoptest.JSONOutput](r, args...).State)
}

// readBranchFiles returns the content of each file on main, by path.
func (r repository) readBranchFiles() map[string]string {
	files := map[string]string{}
	for path := range strings.FieldsSeq(r.runGit("ls-tree", "-r", "--name-only", "main")) {
		files[path] = r.runGit("show", "main:"+path)
	}
	return files
}

// assertBranchFiles fails the test unless main and the checkout have exactly the expected files.
func (r repository) assertBranchFiles(expected map[string]string) {
	r.t.Helper()
	if actual := r.readBranchFiles(); !maps.Equal(actual, expected) {
		r.t.Errorf("main has the files\n%q\nexpected\n%q", actual, expected)
	}
	if status := r.runGit("status", "--porcelain"); status != "" {
		r.t.Errorf("the checkout differs from main:\n%s", status)
	}
}

// No step runs `hop trust`, so each landing also shows that the policy is still approved.
func TestOpenWorkLandsAndLandedWorkIsUndone(t *testing.T) {
	t.Parallel()
	shop := extractFixture(t).openRepository("shop")
	expected := shop.readBranchFiles()
	shop.assertNoDoctorFindings()

	shop.requireExitCode(exitConflict, "hop", "land", shop.Attempts["blocked_by_conflict"])
	shop.requireExitCode(exitCheckFailed, "hop", "land", shop.Attempts["check_failed"])
	shop.requireExitCode(exitCheckoutBlocked, "hop", "land", shop.Attempts["blocked_by_checkout"])
	if notes := shop.readFile(filepath.Join(shop.dir, "notes.txt")); notes != "uncommitted\n" {
		t.Errorf("the user's uncommitted notes.txt contains %q", notes)
	}
	shop.runGit("checkout", "notes.txt")

	for _, testCase := range []struct {
		label        string
		changedFiles map[string]string
	}{
		// The interrupted move left its workspace without prices.txt and invoice.txt.
		{"pending_move", map[string]string{"tax.txt": "tax"}},
		{"open", map[string]string{"auth.go": expected["auth.go"] + "\n\nfunc Logout() {}", "unrecorded.txt": "unrecorded"}},
		{"needs_review", map[string]string{"search.txt": "search"}},
		{"blocked_by_checkout", map[string]string{"notes.txt": "agent"}},
		{"restored", map[string]string{"footer.txt": "first"}},
		{"race_second", map[string]string{"font.txt": "sans"}},
		{"landed_then_edited", map[string]string{"invoice.txt": "invoice\ntotal"}},
		{"reclaimed_with_edits", map[string]string{"shipping.txt": "shipping\nexpress"}},
		{"killed_checking", map[string]string{"checking.txt": "checking"}},
		{"killed_queued", map[string]string{"queued.txt": "queued"}},
		{"lost", map[string]string{"wish.txt": "wish"}},
	} {
		shop.runLanding("land", shop.Attempts[testCase.label])
		shop.runHop("wait", shop.Attempts[testCase.label])
		maps.Copy(expected, testCase.changedFiles)
	}
	if output := shop.requireExitCode(exitFailed, "hop", "--json", "wait", shop.Attempts["race_first"]); !strings.Contains(output, `"status":"rejected"`) {
		t.Errorf("hop wait printed %s for the attempt that lost the race, expected the status rejected", output)
	}

	shop.runLanding("undo", shop.Attempts["landed_with_manifest"])
	delete(expected, "coupon.txt")
	shop.runLanding("undo", shop.Attempts["undo"])
	expected["banner.txt"] = "banner"
	shop.assertBranchFiles(expected)

	// The open attempt's proposed fact now holds, and the undone task's fact does not.
	facts := shop.runHop("fact", "list")
	if !strings.Contains(facts, "Users can log out.") || !strings.Contains(facts, "A cart is never empty.") || strings.Contains(facts, "Coupons do not stack.") {
		t.Errorf("hop fact list printed:\n%s", facts)
	}
	shop.assertNoDoctorFindings()
}

func TestFollowUpResumesTheConversation(t *testing.T) {
	t.Parallel()
	f := extractFixture(t)
	shop := f.openRepository("shop")
	shop.runGit("checkout", "notes.txt")
	expected := shop.readBranchFiles()
	f.env = append(f.env, `AGENT_SCRIPT=
		case "$*" in *"--resume $CONVERSATION"* | *"--resume=$CONVERSATION"*) ;; *) exit 9 ;; esac
		send-hook-event start resume
		send-hook-event prompt Continue
		send-hook-event shell "touch $CONVERSATION.txt"
		send-hook-event finish`)

	for _, testCase := range []struct {
		label        string // also the conversation id
		opensNewTask bool
		changedFiles map[string]string
	}{
		{"killed_working", false, map[string]string{"killed_working.txt": "", "review.txt": "review\nunrecorded"}},
		{"reclaimed_failed", false, map[string]string{"reclaimed_failed.txt": "", "refund.txt": "draft"}},
		{"conflict_resolved", true, map[string]string{"conflict_resolved.txt": ""}},
	} {
		f.env = append(f.env, "CONVERSATION="+testCase.label)
		attempt := runJSON[hoptest.JSONOutput](shop, "prompt", f.Attempts[testCase.label], "Continue").Attempt
		if isNew := attempt != f.Attempts[testCase.label]; isNew != testCase.opensNewTask {
			t.Errorf("%s: the follow-up opened a new attempt: %t, expected %t", testCase.label, isNew, testCase.opensNewTask)
		}
		shop.runHop("wait", attempt)
		maps.Copy(expected, testCase.changedFiles)
	}
	shop.assertBranchFiles(expected)
	shop.assertNoDoctorFindings()
}

func TestEncryptedProjectContinuesAndPrivateTextStaysPrivate(t *testing.T) {
	t.Parallel()
	f := extractFixture(t)
	shop, vault := f.openRepository("shop"), f.openRepository("vault")
	expected := vault.readBranchFiles()

	vault.runHop("sync") // replays the displaced accepted state
	vault.runLanding("land", f.Attempts["encrypted_open"])
	vault.runHop("exec", "--prompt", "Encrypt the new-marker", "touch", "five.txt")
	maps.Copy(expected, map[string]string{"three.txt": "three", "four.txt": "four", "five.txt": ""})
	vault.assertBranchFiles(expected)
	vault.assertNoDoctorFindings()

	for _, testCase := range []struct{ actual, expectedText string }{
		{vault.runHop("show", f.Attempts["encrypted"]), "Keep the encrypted-marker private"},
		{vault.runHop("logs", f.Attempts["encrypted"]), "encrypted-marker output"},
		{vault.runHop("log", "marker"), "Encrypt the new-marker"},
		{vault.runHop("show", f.Attempts["encrypted_erased"]), "[forgotten]"},
		{shop.runHop("show", f.Attempts["erased"]), "[forgotten]"},
	} {
		if !strings.Contains(testCase.actual, testCase.expectedText) || strings.Contains(testCase.actual, "erased-marker") {
			t.Errorf("expected %q and no erased text in:\n%s", testCase.expectedText, testCase.actual)
		}
	}
	for _, dir := range []string{shop.dir, vault.dir, f.joinPath("home")} {
		requireNoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			content, _ := os.ReadFile(path) // a directory has no content
			for _, marker := range []string{"encrypted-marker", "erased-marker", "new-marker"} {
				if strings.Contains(string(content), marker) {
					t.Errorf("%s contains the plaintext %q", path, marker)
				}
			}
			return err
		}))
	}
}
