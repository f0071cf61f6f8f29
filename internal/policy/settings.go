package policy

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
)

// setting binds one key of hop.toml to its field. Parse, Canonical and Describe all use the
// same settings, so every key that takes effect is part of what the user approves.
//
// The field's tags declare it: key is its name, format names the validator of a string or of each
// list element, and min and max limit an int. A Duration or a Size with min:"1" must be positive.
// Canonical writes the fields in declaration order, so reordering them changes digests.
type setting struct {
	key   string
	tag   reflect.StructTag
	field reflect.Value
}

const defaultMaximum = 1_000_000_000

var validatorsByFormat = map[string]func(string) error{
	"root": validateRootMode, "command": validateCommand, "line": validateSingleLine, "name": validateName,
	"pattern": validatePattern, "glob": validateGlob, "selector": validateSelector,
}

// listSettings returns the settings of table, which is a struct or a pointer to one.
func listSettings(table reflect.Value) (settings []setting) {
	for declaration, field := range reflect.Indirect(table).Fields() {
		if key := declaration.Tag.Get("key"); key != "" {
			settings = append(settings, setting{key, declaration.Tag, field})
		}
	}
	return settings
}

// listTables returns the tables that have fixed keys: all except check and components.
func (p *Policy) listTables() []setting {
	return slices.DeleteFunc(listSettings(reflect.ValueOf(p)), func(s setting) bool { return s.field.Kind() != reflect.Struct })
}

// setValue validates value, which is decoded TOML, and stores it. s must not be a table.
func (s setting) setValue(value any) (err error) {
	validate := validatorsByFormat[s.tag.Get("format")]
	minimum, _ := strconv.ParseInt(s.tag.Get("min"), 10, 64) // 0 without the tag
	maximum, _ := strconv.ParseInt(s.tag.Get("max"), 10, 64)
	var ok bool
	switch field := s.field.Addr().Interface().(type) {
	case *bool:
		if *field, ok = value.(bool); !ok {
			return errors.New("expected true or false, without quotes")
		}
	case *int:
		n, ok := value.(int64)
		if maximum = cmp.Or(maximum, defaultMaximum); !ok || n < minimum || n > maximum {
			return fmt.Errorf("expected an integer from %d to %d, without quotes", minimum, maximum)
		}
		*field = int(n)
	case *string:
		if *field, ok = value.(string); !ok {
			return errors.New("expected a quoted string")
		}
		err = validate(*field)
	case *[]string:
		*field, err = parseStringList(value, validate)
	case encoding.TextUnmarshaler: // *Duration or *Size
		if err = field.UnmarshalText(fmt.Append(nil, value)); err == nil && s.field.Int() < minimum {
			return errors.New("it must be greater than zero")
		}
	}
	return err
}

func parseStringList(value any, validate func(string) error) (list []string, err error) {
	errNotStringList := errors.New(`expected a list of strings, such as ["a", "b"]`)
	items, ok := value.([]any)
	if !ok {
		return nil, errNotStringList
	}
	for _, item := range items {
		s, ok := item.(string)
		if !ok {
			return nil, errNotStringList
		}
		if err := validate(s); err != nil {
			return nil, err
		}
		list = append(list, s)
	}
	return list, nil
}

func validateRootMode(s string) error {
	if s != RootBranch && s != RootFiles {
		return fmt.Errorf("%q is neither %q nor %q", s, RootBranch, RootFiles)
	}
	return nil
}

func validateCommand(s string) error {
	if strings.Contains(s, "\x00") {
		return errors.New("a command cannot contain a NUL character")
	}
	return nil
}

func validateSingleLine(s string) error {
	if strings.ContainsFunc(s, unicode.IsControl) {
		return fmt.Errorf("%q contains a line break or a control character", s)
	}
	return nil
}

func validateName(s string) error {
	if strings.TrimSpace(s) == "" {
		return errors.New("it cannot be empty")
	}
	return validateSingleLine(s)
}

func validatePattern(s string) error {
	if slices.Contains(strings.Split(s, "/"), "..") {
		return fmt.Errorf("%q contains a .. component, which can leave the repository", s)
	}
	return validateName(s)
}

// validateGlob also rejects well-formed globs that cannot match any path, because they would
// silently disable a check or a protected path.
func validateGlob(s string) error {
	switch {
	case !doublestar.ValidatePattern(s):
		return fmt.Errorf(`%q is not a glob such as "src/**/*.go"; check its brackets and braces`, s)
	case strings.HasPrefix(s, "!"):
		return fmt.Errorf("%q: a glob cannot be negated; list the paths to include", s)
	case s != "" && strings.Trim(s, "./") == "":
		return fmt.Errorf(`%q matches no file; use "**" to match all files`, s)
	case s != strings.TrimSpace(s):
		return fmt.Errorf("%q starts or ends with a space", s)
	}
	for _, escaped := range strings.Split(s, `\`)[1:] {
		if strings.IndexAny(escaped, "?[]{}!") != 0 {
			return fmt.Errorf(`%q: separate directories with "/", not "\"`, s)
		}
	}
	return validatePattern(s)
}
