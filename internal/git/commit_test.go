package git

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestCommitAsUserTimesOutWhenSignerHangs(t *testing.T) {
	dir := t.TempDir()
	env := []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	signer := "#!/bin/sh\nwhile test -e \"$0\" && kill -0 $PPID; do sleep 0.02; done\n"
	if err := os.WriteFile(filepath.Join(dir, "signer"), []byte(signer), 0o700); err != nil {
		t.Fatal(err)
	}
	setup := exec.Command("sh", "-ec", `git init -q; git config user.name Test; git config user.email test@example.com
		git commit -q --allow-empty -m Start; git config gpg.program "$PWD/signer"`)
	setup.Dir, setup.Env = dir, env
	if out, err := setup.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	repo, err := Discover(t.Context(), dir, env)
	if err != nil {
		t.Fatal(err)
	}
	defer func(original time.Duration) { signingTimeout = original }(signingTimeout)
	signingTimeout = 200 * time.Millisecond
	_, err = repo.CommitAsUser(t.Context(), CommitSettings{checkout: repo, config: configEntries{{key: "commit.gpgsign"}}}, "HEAD^{tree}", []Hash{"HEAD"}, "Signed")
	if err == nil || !strings.Contains(err.Error(), "the signing program timed out") {
		t.Errorf("CommitAsUser returned %v, expected a timeout", err)
	}
}
