package policy

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"hop/internal/usererr"
)

func TestStoredApprovalMatchesOnlyItsPolicy(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "approvals", "one.json")
	policies := map[string]*Policy{"absent": Default(), "empty": mustParse(t, ""), "full": mustParse(t, everyKeyTOML), "small": mustParse(t, "land.lanes = 1")}
	assertApproved := func(approval Approval, approved string) {
		t.Helper()
		for name, p := range policies {
			if mismatch := approval.DescribeMismatch(p); (name == approved) != (mismatch == "") {
				t.Errorf("with %s approved, DescribeMismatch(%s) = %q", approved, name, mismatch)
			}
		}
		if p := approval.Policy(); p.Exists != policies[approved].Exists || p.Digest() != policies[approved].Digest() {
			t.Errorf("Policy = %+v, expected %s", p, approved)
		}
	}
	for _, name := range []string{"full", "small", "empty", "absent", "full"} {
		approvals, err := LoadApprovals(path)
		if approvals.Targets["main"] = NewApproval(policies[name]); err == nil {
			err = approvals.Save(path)
		}
		if err == nil {
			approvals, err = LoadApprovals(path)
		}
		if err != nil {
			t.Fatal(err)
		}
		assertApproved(approvals.Targets["main"], name)
		assertApproved(approvals.Targets["another"], "absent")
	}
	files, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*"))
	for _, path := range append(files, filepath.Dir(path)) {
		if info, err := os.Stat(path); len(files) != 1 || err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s, of %q, is not private: %v", path, files, err)
		}
	}
}

func TestCorruptApprovalRequiresNewApproval(t *testing.T) {
	t.Parallel()
	for _, content := range []string{`{"exists": tr`, `{"targets": null}`, `{"targets": {"main": {"policy": "unknown = 1"}}}`} {
		dir := t.TempDir()
		writeFiles(t, dir, map[string]string{"one.json": content})
		if _, err := LoadApprovals(filepath.Join(dir, "one.json")); !usererr.Is(err, usererr.NeedsApproval) {
			t.Errorf("LoadApprovals(%s) = %v, expected a needs_approval error", content, err)
		}
	}
}

func TestDescribeShowsCommandsAndChanges(t *testing.T) {
	t.Parallel()
	first := mustParse(t, `check = [{name = "a", run = "make"}, {name = "b", run = "lint"}]
workspace.setup = "npm ci"`)
	second := mustParse(t, `check = [{name = "a", run = "rm x\r\u202emake"}, {name = "c", run = "vet", paths = ["*.go"]}]
confine.enabled = false
components.web = ["web"]`)
	for _, testCase := range []struct {
		approved, proposed *Policy
		expected           []string
	}{
		{nil, first, []string{"setup runs: npm ci", `check "a" runs: make`, `check "b" runs: lint`}},
		{first, second, []string{
			`check "a" runs: rm x\u000d\u202emake`,
			`check "c" runs: vet  (only for changes to ["*.go"])`,
			`check "a": run = "rm x\u000d\u202emake" (was "make")`,
			`check "c" is new`,
			`check "b" was removed; it ran: lint`,
			`workspace.setup = "" (was "npm ci")`,
			`confine.enabled = false (was true)`,
			`components.web = ["web"] (was [])`,
		}},
		{mustParse(t, "land.approval = true"), Default(), []string{
			"hop.toml was removed, so the defaults apply", "no checks: work lands unchecked", "land.approval = false (was true)",
		}},
	} {
		if actual := Describe(testCase.approved, testCase.proposed); !slices.Equal(actual, testCase.expected) {
			t.Errorf("actual   %q\nexpected %q", actual, testCase.expected)
		}
	}
}
