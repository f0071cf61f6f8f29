package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"hop/internal/usererr"
)

const maxFileSize Size = 256 << 10

// Load parses the hop.toml in root. If there is none it returns Default, whose Exists is false.
func Load(root string) (*Policy, error) {
	path := filepath.Join(root, FileName)
	// Lstat, because a dangling symlink is an error and must not select the defaults.
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return Default(), nil
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, usererr.New(usererr.Invalid, "%s is not a regular file or a symlink to one", path).WithHint("replace it with a file, or remove it")
	}
	if info.Size() > maxFileSize.Bytes() {
		return nil, newTooLargeError()
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the policy: %w", err)
	}
	return Parse(data)
}

// Parse parses a hop.toml. The error for an unknown key or invalid value names its line and key.
func Parse(data []byte) (*Policy, error) {
	if len(data) > int(maxFileSize) {
		return nil, newTooLargeError()
	}
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, usererr.New(usererr.Invalid, "%s is not UTF-8 text", FileName).WithHint("save it as UTF-8")
	}
	// Line endings must not affect the digest, even inside a multi-line command.
	data = bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))

	var document map[string]any
	if err := toml.Unmarshal(data, &document); err != nil {
		return nil, newSyntaxError(data, err)
	}
	p := Default()
	p.Exists = true
	if invalid := p.readTable(nil, document, reflect.ValueOf(p)); invalid != nil {
		return nil, invalid.toUserError(data)
	}
	return p, nil
}

func newTooLargeError() error {
	return usererr.New(usererr.OverLimit, "%s is larger than %s", FileName, maxFileSize).WithHint("move long commands into scripts")
}

// readTable stores value, the decoded TOML at path, in table, which is p or a part of it.
func (p *Policy) readTable(path []string, value any, table reflect.Value) (invalid *validationError) {
	values, ok := value.(map[string]any)
	if !ok {
		return newNotTableError(path)
	}
	settings := listSettings(table)
	var keys []string
	for _, s := range settings {
		keys = append(keys, s.key)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		keyPath := append(slices.Clone(path), key)
		switch i := slices.Index(keys, key); {
		case i < 0:
			invalid = newUnknownKeyError(keyPath, keys)
		case key == "check":
			invalid = p.readChecks(values[key])
		case key == "components":
			invalid = p.readComponents(values[key])
		case settings[i].field.Kind() == reflect.Struct:
			invalid = p.readTable(keyPath, values[key], settings[i].field)
		default:
			if err := settings[i].setValue(values[key]); err != nil {
				invalid = &validationError{keyPath: keyPath, message: err.Error()}
			}
		}
		if invalid != nil {
			return invalid
		}
	}
	return nil
}

func (p *Policy) readChecks(value any) *validationError {
	items, ok := value.([]any)
	if !ok {
		return newNotTableError([]string{"check"})
	}
	usedNames := map[string]bool{}
	for i, item := range items {
		keyPath := []string{"check", strconv.Itoa(i)}
		check := Check{Timeout: defaultCheckTimeout}
		if invalid := p.readTable(keyPath, item, reflect.ValueOf(&check)); invalid != nil {
			return invalid
		}
		switch {
		case check.Name == "":
			return &validationError{keyPath, "it has no name", `add a line such as name = "test"`}
		case strings.TrimSpace(check.Command) == "":
			return &validationError{keyPath, fmt.Sprintf("%q has no command", check.Name), `add a line such as run = "make test"`}
		case usedNames[check.Name]:
			return &validationError{append(keyPath, "name"), fmt.Sprintf("another check is already named %q", check.Name), "give each check its own name"}
		}
		usedNames[check.Name] = true
		p.Checks = append(p.Checks, check)
	}
	return nil
}

func (p *Policy) readComponents(value any) *validationError {
	values, ok := value.(map[string]any)
	if !ok {
		return newNotTableError([]string{"components"})
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		globs, err := parseStringList(values[name], validateGlob)
		if err = errors.Join(validateName(name), err); err == nil && len(globs) == 0 {
			err = errors.New("it needs at least one glob")
		}
		if err != nil {
			return &validationError{keyPath: []string{"components", name}, message: err.Error()}
		}
		if p.Components == nil {
			p.Components = map[string][]string{}
		}
		p.Components[name] = globs
	}
	return nil
}
