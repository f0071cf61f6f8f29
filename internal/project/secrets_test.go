package project

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hop/internal/redact"
)

func TestEnvFileSyntax(t *testing.T) {
	t.Parallel()
	actual := parseEnvFile("# A=0\r\nexport B = 'x y' # note\r\nC=\"1\\\"2\"\nD=a#b # note\nE=\"l1\nl2\"\nF=\"open\nG=\"z\"\nH=\nnot a name=1")
	expected := []string{"B=x y", `C=1\"2`, `C=1"2`, "D=a#b", "D=a", "E=l1\nl2", `F="open`, "G=z", "H="}
	if !slices.Equal(actual, expected) {
		t.Errorf("parseEnvFile = %q, expected %q", actual, expected)
	}
}

func TestEnvFileValuesAreRedactedAfterEachEdit(t *testing.T) {
	t.Parallel()
	root := filepath.Join(t.TempDir(), "a[1]")
	writeFile := func(name, text string) {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	writeSecret := func(name string) string {
		secret := "plum-" + strings.ToLower(rand.Text())
		writeFile(name, "\ufeffAPP_SECRET="+secret+"\r\n")
		return secret
	}
	writeFile("hop.toml", "[workspace]\ninclude = ['/a/b/c/d/e/settings']\n")
	secrets := []string{writeSecret(".env"), writeSecret("apps/web/.env.local"), writeSecret("a/b/c/d/e/settings")}
	templateValue := writeSecret(".env.example")
	defer redact.AddSource((&envWatcher{roots: []string{root}}).pollVariables)()
	for _, name := range []string{".env", "apps/new/.env", ".env"} {
		for _, secret := range secrets {
			for deadline := time.Now().Add(10 * time.Second); redact.String(secret).String() == secret; time.Sleep(time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatalf("%q is not redacted", secret)
				}
			}
		}
		secrets = append(secrets, writeSecret(name))
	}
	if actual := redact.String(templateValue).String(); actual != templateValue {
		t.Errorf("the value of .env.example became %q", actual)
	}
}
