package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"hop/internal/usererr"
)

// validationError describes a key that is valid TOML but is not valid in a policy.
type validationError struct {
	keyPath []string // such as {"land", "lanes"} or {"check", "0", "run"}
	message string
	hint    string
}

func (e *validationError) toUserError(data []byte) error {
	key := e.keyPath
	if key[0] == "check" && len(key) > 1 {
		key = slices.Delete(slices.Clone(key), 1, 2)
	}
	line := findKeyLine(data, e.keyPath)
	return usererr.New(usererr.Invalid, "%s:%d: %s: %s", FileName, line, escapeUnprintable(strings.Join(key, ".")), e.message).
		WithHint("%s", cmp.Or(e.hint, fmt.Sprintf("correct line %d of %s", line, FileName)))
}

func newSyntaxError(data []byte, err error) error {
	problem := escapeUnprintable(strings.TrimPrefix(err.Error(), "toml: "))
	decodeErr, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return usererr.New(usererr.Invalid, "%s: %s", FileName, problem).WithHint("correct %s", FileName)
	}
	line, _ := decodeErr.Position()
	lines := strings.Split(string(data), "\n")
	return usererr.New(usererr.Invalid, "%s:%d: %s", FileName, line, problem).
		WithHint("correct the TOML in line %d: %.120s", line, escapeUnprintable(strings.TrimSpace(lines[min(line, len(lines))-1])))
}

func newNotTableError(path []string) *validationError {
	if path[0] == "check" {
		return &validationError{path, "it must be a list of tables", "start each check with a line [[check]]"}
	}
	return &validationError{path, "it must be a table", fmt.Sprintf("start it with a line [%s]", path[0])}
}

// newUnknownKeyError suggests the table in which the key belongs, or else the element of
// validKeys with the smallest edit distance.
func newUnknownKeyError(path, validKeys []string) *validationError {
	key := path[len(path)-1]
	measureDistance := func(candidate string) int { return levenshtein.ComputeDistance(strings.ToLower(key), candidate) }
	nearest := slices.MinFunc(validKeys, func(a, b string) int { return measureDistance(a) - measureDistance(b) })
	hint := fmt.Sprintf("did you mean %s? The valid keys are %s", nearest, strings.Join(validKeys, ", "))
	for _, t := range append(Default().listTables(), setting{key: "[check]", field: reflect.ValueOf(Check{})}) {
		if slices.ContainsFunc(listSettings(t.field), func(s setting) bool { return s.key == key }) {
			hint = fmt.Sprintf("%s belongs under [%s]", key, t.key)
		}
	}
	return &validationError{path, "unknown key", hint}
}

// findKeyLine returns the number of the first line that matches the longest prefix of path.
// toml.Unmarshal does not keep positions, so this parses data again.
func findKeyLine(data []byte, path []string) int {
	var (
		parser               unstable.Parser
		table                []string
		checkCount           int
		longestMatch, offset int
	)
	parser.Reset(data)
	for parser.NextExpression() {
		node := parser.Expression()
		var key []string
		var start int
		for parts := node.Key(); parts.Next(); {
			key, start = append(key, string(parts.Node().Data)), int(parts.Node().Raw.Offset)
		}
		if node.Kind == unstable.KeyValue {
			key = slices.Concat(table, key)
		} else {
			if node.Kind == unstable.ArrayTable && slices.Equal(key, []string{"check"}) {
				key = append(key, strconv.Itoa(checkCount))
				checkCount++
			}
			table = key
		}
		matchLength := 0
		for matchLength < min(len(key), len(path)) && key[matchLength] == path[matchLength] {
			matchLength++
		}
		if matchLength > longestMatch {
			longestMatch, offset = matchLength, start
		}
	}
	return 1 + bytes.Count(data[:offset], []byte("\n"))
}
