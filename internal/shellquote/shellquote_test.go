package shellquote

import (
	"os/exec"
	"testing"
)

func TestTheShellReadsAQuotedWordBackUnchanged(t *testing.T) {
	for _, word := range []string{"", "a/b.go", "two words", "it's", "a$HOME.b", "`id`", "a\nb", "*", "~", `\`, "x=1", "日本語"} {
		output, err := exec.Command("/bin/sh", "-c", `set -- `+Quote(word)+`; printf '%s:%s' $# "$1"`).Output()
		if err != nil || string(output) != "1:"+word {
			t.Errorf("Quote(%q) was read as %q, %v", word, output, err)
		}
	}
	if actual := Quote("a/b.go"); actual != "a/b.go" {
		t.Errorf("Quote added needless quotes: %s", actual)
	}
}
