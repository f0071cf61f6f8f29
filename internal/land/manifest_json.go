package land

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"hop/internal/knowledge"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

const manifestHint = `write one JSON object, such as {"summary": "Add password reset", "facts": [{"type": "decision", "text": "Mail goes through Resend."}]}`

// manifestJSON is the schema of a manifest file.
type manifestJSON struct {
	Commands    located[[]located[commandJSON]]      `json:"commands"`
	Description string                               `json:"description"`
	Facts       located[[]located[factJSON]]         `json:"facts"`
	Invalidates located[[]located[invalidationJSON]] `json:"invalidates"`
	Summary     string                               `json:"summary"`
}

type factJSON struct {
	Confidence *float64        `json:"confidence"`
	Expires    string          `json:"expires"`
	Locations  []string        `json:"locations"`
	Supersedes string          `json:"supersedes"`
	Text       string          `json:"text"`
	Type       located[string] `json:"type"`
}

type invalidationJSON struct {
	Fact   string `json:"fact"`
	Reason string `json:"reason"`
}

type commandJSON struct {
	Command  string `json:"command"`
	ExitCode *int   `json:"exit_code"`
}

// UnmarshalJSONFrom also accepts a bare command line.
func (c *commandJSON) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() == '"' {
		return json.UnmarshalDecode(decoder, &c.Command)
	}
	return errors.ErrUnsupported // use the default for a struct
}

// location is a value's position in a manifest.
type location struct {
	offset  int64 // at or before the value's first byte
	pointer jsontext.Pointer
}

// located is a value with its location, for errors that are found after decoding.
type located[T any] struct {
	location
	value T
}

func (l *located[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	l.offset = decoder.InputOffset()
	err := json.UnmarshalDecode(decoder, &l.value)
	l.pointer = decoder.StackPointer()
	return err
}

// manifestSource is a manifest as standard JSON, with the byte offsets of the original.
type manifestSource []byte

// ParseManifest parses JSON that may have comments and trailing commas. The error
// for an unknown, duplicate or mistyped field names its line.
func ParseManifest(data []byte) (Manifest, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) {
		return Manifest{}, usererr.New(usererr.Invalid, "the manifest is not UTF-8 text").WithHint("save it as UTF-8")
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return Manifest{}, usererr.New(usererr.Invalid, "the manifest is empty").WithHint("%s", manifestHint)
	}
	if data, err = hujson.Standardize(append(data, '\n')); err != nil { // a comment on the last line needs its newline
		return Manifest{}, usererr.New(usererr.Invalid, "the manifest is not JSON: %s", strings.TrimPrefix(err.Error(), "hujson: ")).WithHint("%s", manifestHint)
	}
	source := manifestSource(data)
	var decoded *manifestJSON
	if err := json.Unmarshal(data, &decoded, json.RejectUnknownMembers(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return Manifest{}, source.describeDecodeError(err)
	} else if decoded == nil {
		return Manifest{}, source.newError(location{}, "it must be an object")
	}
	return source.convertManifest(decoded)
}

func (s manifestSource) convertManifest(decoded *manifestJSON) (Manifest, error) {
	facts, invalidations, commands := decoded.Facts, decoded.Invalidates, decoded.Commands
	if err := cmp.Or(validateLength(s, facts), validateLength(s, invalidations), validateLength(s, commands)); err != nil {
		return Manifest{}, err
	}
	manifest := Manifest{Summary: decoded.Summary, Description: decoded.Description}
	if facts.value != nil || invalidations.value != nil {
		manifest.Statements = []knowledge.Statement{}
	}
	for _, entry := range facts.value {
		fact := entry.value
		if _, err := knowledge.ParseType(fact.Type.value); err != nil && fact.Type.value != "" {
			return Manifest{}, fmt.Errorf("%s: %w", s.describeLocation(fact.Type.location), err)
		}
		manifest.Statements = append(manifest.Statements, knowledge.Statement{
			SourcePosition: s.describeLocation(entry.location), Type: fact.Type.value, Text: fact.Text,
			Locations: fact.Locations, Confidence: fact.Confidence, Expires: fact.Expires, Supersedes: fact.Supersedes,
		})
	}
	for _, entry := range invalidations.value {
		if entry.value.Fact == "" {
			return Manifest{}, s.newError(entry.location, `it has no "fact"`).WithHint("give the id of the fact that no longer holds")
		}
		manifest.Statements = append(manifest.Statements, knowledge.Statement{
			SourcePosition: s.describeLocation(entry.location), Invalidates: entry.value.Fact, Reason: entry.value.Reason,
		})
	}
	for _, entry := range commands.value {
		if entry.value.Command == "" {
			return Manifest{}, s.newError(entry.location, `it has no "command"`).WithHint("give the command line that was run")
		}
		manifest.Commands = append(manifest.Commands, ledger.ReportedCommand{Command: redact.String(entry.value.Command), ExitCode: entry.value.ExitCode})
	}
	return manifest, nil
}

func validateLength[T any](source manifestSource, list located[[]T]) error {
	if len(list.value) <= knowledge.MaxFacts {
		return nil
	}
	return source.newError(list.location, "it has %d entries, and the limit is %d", len(list.value), knowledge.MaxFacts).WithHint("keep the entries that matter")
}

func (s manifestSource) describeDecodeError(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return s.newError(location{syntax.ByteOffset, syntax.JSONPointer.Parent()}, "the field %q is given twice", syntax.JSONPointer.LastToken()).WithHint("keep one of them")
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return usererr.New(usererr.Invalid, "the manifest is not JSON: %w", err).WithHint("%s", manifestHint)
	}
	if errors.Is(err, json.ErrUnknownName) {
		var names []string
		for field := range semantic.GoType.Fields() {
			names = append(names, field.Tag.Get("json"))
		}
		return s.newError(location{semantic.ByteOffset, semantic.JSONPointer.Parent()}, "there is no field %q", semantic.JSONPointer.LastToken()).
			WithHint("the fields here are %s", strings.Join(slices.Sorted(slices.Values(names)), ", "))
	}
	expected := map[reflect.Kind]string{reflect.String: "a string", reflect.Float64: "a number", reflect.Int: "a whole number", reflect.Slice: "a list"}
	return s.newError(location{semantic.ByteOffset, semantic.JSONPointer}, "it must be %s", cmp.Or(expected[semantic.GoType.Kind()], "an object"))
}

func (s manifestSource) newError(at location, format string, args ...any) *usererr.Error {
	return usererr.New(usererr.Invalid, "%s: %s", s.describeLocation(at), fmt.Sprintf(format, args...)).WithHint("%s", manifestHint)
}

// describeLocation returns text such as "manifest line 3, facts[1].type".
func (s manifestSource) describeLocation(at location) string {
	start := len(s) - len(bytes.TrimLeft(s[at.offset:], " \t\r\n,:"))
	var path strings.Builder
	for token := range at.pointer.Tokens() {
		if strings.Trim(token, "0123456789") == "" {
			path.WriteString("[" + token + "]")
		} else {
			path.WriteString("." + token)
		}
	}
	return fmt.Sprintf("manifest line %d", bytes.Count(s[:start], []byte("\n"))+1) + strings.Replace(path.String(), ".", ", ", 1)
}
