package project

import (
	"encoding/json/v2"
	"os"
	"path/filepath"
	"testing"

	"hop/internal/policy"
	"hop/internal/usererr"
	"hop/sandbox"
	"hop/test/gittest"
)

type policyFixture struct {
	*gittest.Repo
	t       *testing.T
	project *Project
}

func newPolicyFixture(t *testing.T) policyFixture {
	t.Parallel()
	repo := gittest.New(t, nil)
	p, err := Create(t.Context(), repo.Dir, repo.Env)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	f := policyFixture{repo, t, p}
	f.readCurrentTarget()
	return f
}

func formatPolicy(checkName string) string {
	return "[[check]]\nname = \"" + checkName + "\"\nrun = \"true\"\n"
}

func (f policyFixture) commitPolicy(checkName string) {
	f.CommitFiles("Check "+checkName, map[string]string{policy.FileName: formatPolicy(checkName)})
}

func (f policyFixture) readCurrentTarget() string {
	f.t.Helper()
	target, err := f.project.ReadCurrentTarget(f.t.Context())
	if err != nil {
		f.t.Fatal(err)
	}
	return target
}

func (f policyFixture) approveCheckout() {
	f.t.Helper()
	file, err := f.project.LoadPolicyFile(f.t.Context(), f.readCurrentTarget())
	if err == nil {
		err = f.project.ApprovePolicy(f.t.Context(), file)
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

const (
	unapproved = "(unapproved)"
	noChecks   = "(no checks)"
)

// assertCheck asserts the name of the check that applies to target.
func (f policyFixture) assertCheck(target, expected string) {
	f.t.Helper()
	f.readCurrentTarget()
	actual := noChecks
	switch approved, err := f.project.RequireApprovedPolicy(f.t.Context(), target); {
	case usererr.Is(err, usererr.NeedsApproval):
		actual = unapproved
	case err != nil:
		f.t.Fatal(err)
	case len(approved.Checks) > 0:
		actual = approved.Checks[0].Name
	}
	if actual != expected {
		f.t.Errorf("the check of %s is %s, expected %s", target, actual, expected)
	}
}

func TestNewBranchInheritsOnlyFromTheNearestBranch(t *testing.T) {
	f := newPolicyFixture(t)
	f.RunGit("switch", "-c", "release")
	f.commitPolicy("lax")
	f.approveCheckout()
	f.RunGit("switch", "-C", "main")
	f.commitPolicy("strict")
	f.approveCheckout()
	f.RunGit("branch", "hotfix", "release")
	f.RunGit("branch", "feature")
	f.assertCheck("hotfix", "lax")
	f.assertCheck("feature", "strict")

	f.RunGit("switch", "-c", "weakened")
	f.commitPolicy("lax")
	f.assertCheck("weakened", unapproved)
	f.RunGit("switch", "-c", "removed", "main")
	f.RunGit("rm", policy.FileName)
	f.RunGit("commit", "--message", "Remove")
	f.RunGit("switch", "main")
	f.assertCheck("removed", unapproved)

	f.commitPolicy("newer")
	f.approveCheckout()
	f.assertCheck("feature", "strict")
	f.RunGit("branch", "-D", "hotfix")
	f.RunGit("branch", "hotfix")
	f.assertCheck("hotfix", "newer")
}

func TestUntrackedPolicyAppliesToEveryBranch(t *testing.T) {
	f := newPolicyFixture(t)
	f.RunGit("branch", "feature")
	f.assertCheck("feature", noChecks)
	f.WriteFile(policy.FileName, formatPolicy("first"))
	f.assertCheck("feature", unapproved)
	f.approveCheckout()
	f.assertCheck("feature", "first")
	f.WriteFile(policy.FileName, formatPolicy("second"))
	f.approveCheckout()
	f.WriteFile(policy.FileName, formatPolicy("first"))
	f.assertCheck("feature", unapproved)
	f.WriteFile(policy.FileName, formatPolicy("second"))
	f.RunGit("switch", "feature")
	f.assertCheck("feature", "second")
	f.RunGit("stash", "--include-untracked")
	f.assertCheck("feature", unapproved)
	f.assertCheck("main", "second")
}

func TestApprovedUncommittedPolicySurvivesASwitch(t *testing.T) {
	f := newPolicyFixture(t)
	f.commitPolicy("committed")
	f.approveCheckout()
	f.WriteFile(policy.FileName, formatPolicy("edited"))
	f.approveCheckout()
	f.RunGit("stash")
	f.assertCheck("main", unapproved)
	f.RunGit("switch", "-c", "other")
	f.assertCheck("main", "edited")
}

func TestPolicyIsReadFromTheUsersWorktreeButNotFromAWorkspace(t *testing.T) {
	f := newPolicyFixture(t)
	f.commitPolicy("committed")
	f.approveCheckout()
	dir := filepath.Join(t.TempDir(), "linked")
	f.RunGit("worktree", "add", "-b", "side", dir)
	if err := os.WriteFile(filepath.Join(dir, policy.FileName), []byte(formatPolicy("edited")), 0o666); err != nil {
		t.Fatal(err)
	}
	f.assertCheck("side", unapproved)
	f.RunGit("worktree", "lock", "--reason", sandbox.WorktreeLabelPrefix+"1", dir)
	f.assertCheck("side", "committed")
}

func TestApprovalFollowsARenameButNotACopy(t *testing.T) {
	f := newPolicyFixture(t)
	f.commitPolicy("old")
	f.approveCheckout()
	f.RunGit("switch", "-c", "feature")
	f.commitPolicy("new")
	f.approveCheckout()
	f.RunGit("branch", "-m", "main", "temp")
	f.RunGit("branch", "-c", "temp", "copy")
	f.RunGit("branch", "-m", "feature", "main")
	f.RunGit("branch", "-m", "temp", "feature")
	newNames, err := f.project.FollowRenames(t.Context())
	if err != nil || len(newNames) != 2 || newNames["main"] != "feature" || newNames["feature"] != "main" {
		t.Errorf("FollowRenames = %v, %v; expected a swap", newNames, err)
	}
	f.assertCheck("main", "new")
	f.assertCheck("feature", "old")
}

func TestReleasedApprovalAppliesToEveryBranch(t *testing.T) {
	f := newPolicyFixture(t)
	f.commitPolicy("released")
	f.RunGit("branch", "feature")
	released, _ := policy.Load(f.Dir)
	data, _ := json.Marshal(map[string]any{"exists": true, "policy": string(released.Canonical())})
	_ = os.MkdirAll(filepath.Dir(f.project.approvalsPath()), 0o700)
	if err := os.WriteFile(f.project.approvalsPath(), data, 0o600); err != nil {
		t.Fatal(err)
	}
	f.commitPolicy("newer")
	f.assertCheck("main", unapproved)
	f.approveCheckout()
	f.assertCheck("feature", "released")
	f.commitPolicy("released")
	f.assertCheck("main", unapproved)
}

func TestEncryptionStaysOnWhileAnotherBranchRequiresIt(t *testing.T) {
	f := newPolicyFixture(t)
	f.commitPolicy("plain")
	f.RunGit("branch", "release")
	f.CommitFiles("Encrypt", map[string]string{policy.FileName: "records.encrypt = true\n"})
	f.approveCheckout()
	f.RunGit("switch", "release")
	f.approveCheckout()
	if recipient, err := f.project.Ledger.Keys().Recipient(); recipient == "" {
		t.Errorf("encryption is off (%v)", err)
	}
}
