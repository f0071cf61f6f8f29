package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hop/internal/redact"
)

func findCachedModule(t *testing.T) string {
	t.Helper()
	dir, err := downloadModule("GOPROXY=off", "GOSUMDB=off")
	if err != nil {
		t.Skipf("go generate ./internal/redact fetches the rules: %v", err)
	}
	return dir
}

func TestTableIsCurrent(t *testing.T) {
	t.Parallel()
	expected, err := generateSource(findCachedModule(t))
	if err != nil {
		t.Fatal(err)
	}
	if actual, err := os.ReadFile("../../internal/redact/patterns_gen.go"); err != nil || !bytes.Equal(actual, expected) {
		t.Errorf("patterns_gen.go is stale: run go generate ./internal/redact (%v)", err)
	}
}

func TestPatternsMatchSameKeysAsRegexps(t *testing.T) {
	t.Parallel()
	rules, err := readRules(findCachedModule(t))
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range rules {
		keys := rapid.StringMatching(r.Regex)
		for seed := range 20 {
			// Unicode case folding also generates the Kelvin sign and the long s.
			key := strings.NewReplacer("\u212a", "K", "\u017f", "s").Replace(keys.Example(seed))
			if findings := redact.FindSecrets("(" + key + ")"); len(findings) != 1 || findings[0].Start != 1 || findings[0].End != 1+len(key) {
				t.Errorf("%s: FindSecrets(%q) = %+v, expected one finding that covers the key", r.ID, key, findings)
				break
			}
		}
	}
}

func TestUnsupportedRegexpsAreRejected(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{`[a-f0-9]{40}`, `key_.+`, `\w+_key`, `key_(ab)+`} {
		if _, err := compileRegexp(pattern); err == nil {
			t.Errorf("compileRegexp(%q) succeeded, expected an error", pattern)
		}
	}
}
