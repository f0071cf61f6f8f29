package policy

import (
	"os"
	"path/filepath"
	"testing"
)

// Approvals store the canonical bytes, and states store their digest. If either
// changes, policies that users have approved need approval again.
func TestCanonicalBytesAndDigestAreStable(t *testing.T) {
	t.Parallel()
	golden, err := os.ReadFile("testdata/every_key.canonical.toml")
	if err != nil {
		t.Fatal(err)
	}
	for name, testCase := range map[string]struct {
		policy            *Policy
		canonical, digest string
	}{
		"default":   {Default(), "", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
		"every key": {mustParse(t, everyKeyTOML), string(golden), "82f0c5fcbe70e5e46601d85bbff47f49c07b82f595b1ea048dac2a2382e97a70"},
		"escapes": {
			mustParse(t, `workspace.setup = "é\t\"\\\u202e\U000e0001\n"`),
			"[workspace]\n" + `setup = "é\u0009\"\\\u202e\U000e0001\n"` + "\n", "32c28da6ebfeac94894a2e50d87968a0afea1e6ee3d8f7abcc171aa8231297f8",
		},
	} {
		if actual := string(testCase.policy.Canonical()); actual != testCase.canonical {
			t.Errorf("%s: Canonical() = %q, expected %q", name, actual, testCase.canonical)
		}
		if actual := testCase.policy.Digest(); actual != testCase.digest {
			t.Errorf("%s: Digest() = %s, expected %s", name, actual, testCase.digest)
		}
	}
}

func TestStoredApprovalRemainsValid(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const stored = `{"exists":true,"policy":"[workspace]\nsetup = \"make \u0026\u0026 make install\"\n"}`
	writeFiles(t, dir, map[string]string{"old.json": stored})
	policy := mustParse(t, "workspace.setup = 'make && make install'")
	approvals, err := LoadApprovals(filepath.Join(dir, "old.json"))
	if err != nil || approvals.Latest != NewApproval(policy) {
		t.Errorf("LoadApprovals = %+v, %v; expected an approval of %s", approvals, err, policy.Canonical())
	}
	if err := approvals.Save(filepath.Join(dir, "new.json")); err != nil {
		t.Fatal(err)
	}
	if actual, err := os.ReadFile(filepath.Join(dir, "new.json")); err != nil || string(actual) != stored {
		t.Errorf("approval file = %s, %v; expected %s", actual, err, stored)
	}
}
