package land

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"hop/internal/usererr"
)

const sampleManifest = `{
  "summary": "Réinitialiser",
  "facts": [{"type": "Known issue", "text": "Slow.", "locations": ["a.go:1"], "confidence": 0.5}],
  "commands": ["make", {"command": "make test", "exit_code": 0}]
}`

func TestManifestsReadTheSameHoweverTheyWereSaved(t *testing.T) {
	t.Parallel()
	expected, err := ParseManifest([]byte(sampleManifest))
	if err != nil || expected.Summary != "Réinitialiser" || *expected.Statements[0].Confidence != 0.5 || *expected.Commands[1].ExitCode != 0 {
		t.Fatalf("actual %+v, %v", expected, err)
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sampleManifest)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"byte order mark": "\ufeff" + sampleManifest,
		"UTF-16":          utf16,
		"CRLF":            strings.ReplaceAll(sampleManifest, "\n", "\r\n"),
		"comment":         sampleManifest + " // done",
		"trailing comma":  strings.Replace(sampleManifest, `"a.go:1"`, `"a.go:1",`, 1),
		"null":            strings.Replace(sampleManifest, "{", `{"description": null,`, 1),
	} {
		if actual, err := ParseManifest([]byte(text)); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: actual %+v, %v", name, actual, err)
		}
	}
}

func TestAManifestsMistakeIsNamedWithItsLine(t *testing.T) {
	t.Parallel()
	for text, expected := range map[string]string{
		"{\n\"subject\": \"x\"}":                          `line 2: there is no field "subject"`,
		"{\"facts\": [{},\n\n{\"txt\": 1}]}":              `line 3, facts[1]: there is no field "txt"`,
		"{\"facts\": [{\n\"confidence\": \"high\"}]}":     "line 2, facts[0].confidence: it must be a number",
		"{\"facts\": [{\n\"type\": \"rumour\"}]}":         `line 2, facts[0].type: "rumour" is not a valid fact type`,
		`{"facts": {}}`:                                   "line 1, facts: it must be a list",
		`{"summary": "a", "summary": "b"}`:                `"summary" is given twice`,
		`{"invalidates": [{"reason": "old"}]}`:            `invalidates[0]: it has no "fact"`,
		`{"commands": [{"exit_code": 1}]}`:                `commands[0]: it has no "command"`,
		"{\"summary\": \"a\"}\n{}":                        "line 2",
		"[]":                                              "it must be an object",
		"":                                                "is empty",
		"{\"summary\": \"caf\xe9\"}":                      "not UTF-8",
		`{"facts": [` + strings.Repeat("{},", 501) + `]}`: "the limit is 500",
	} {
		_, err := ParseManifest([]byte(text))
		if !usererr.Is(err, usererr.Invalid) || !strings.Contains(err.Error(), expected) || usererr.From(err).Hint == "" {
			t.Errorf("%.40q: actual %v, expected %q", text, err, expected)
		}
	}
}

func FuzzManifest(f *testing.F) {
	f.Add([]byte("\ufeff{\"summary\": \"Add it\", // why\r\n}"))
	f.Add([]byte(`{"summery": 1, "description": [null]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := ParseManifest(data); err != nil && usererr.From(err).Hint == "" {
			t.Errorf("%q: %v has no hint", data, err)
		}
	})
}
