package sandbox

import (
	"io/fs"
	"strings"
	"testing"
)

func FuzzPatterns(f *testing.F) {
	f.Add(".env\r\n!apps/**/\n/a/[b-c]/{d}\\ ", "apps/api/.env")
	f.Fuzz(func(t *testing.T, file, name string) {
		if !fs.ValidPath(name) || name == "." || len(file)+len(name) > 200 {
			t.Skip()
		}
		parsed := parsePatterns(strings.Split(file, "\n"))
		parsed.mayMatchInside(name + "/")
		if parsed.matches(name+"/") && !parsed.matches(name+"/x") {
			t.Errorf("%q matches the directory %q but not its files", file, name)
		}
	})
}
