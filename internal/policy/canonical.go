package policy

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Canonical returns p as a hop.toml that Parse accepts, with only the keys that differ from
// their defaults, in a fixed order and format. It is unaffected by comments, layout, and keys
// that later versions of Hop add.
func (p *Policy) Canonical() []byte {
	var out []byte
	for _, check := range p.Checks {
		out = check.appendTOML(out)
	}
	defaults := Default().listTables()
	for i, t := range p.listTables() {
		out = appendTable(out, t.key, t.field, defaults[i].field)
	}
	if len(p.Components) > 0 {
		out = append(out, "[components]\n"...)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Components)) {
		out = fmt.Appendf(out, "%s = %s\n", formatTOMLValue(name), formatTOMLValue(p.Components[name]))
	}
	return out
}

// Digest returns the SHA-256 of Canonical, in hexadecimal.
func (p *Policy) Digest() string { return fmt.Sprintf("%x", sha256.Sum256(p.Canonical())) }

func (c *Check) appendTOML(out []byte) []byte {
	return appendTable(out, "[check]", reflect.ValueOf(c), reflect.ValueOf(Check{Timeout: defaultCheckTimeout}))
}

func appendTable(out []byte, name string, table, defaults reflect.Value) []byte {
	header := "[" + name + "]\n"
	for _, change := range listChanges(defaults, table) {
		out = fmt.Appendf(out, "%s%s = %s\n", header, change.key, change.newValue)
		header = ""
	}
	return out
}

// settingChange is a key whose value differs between two tables. The values are TOML.
type settingChange struct{ key, oldValue, newValue string }

func listChanges(before, after reflect.Value) (changes []settingChange) {
	oldSettings := listSettings(before)
	for i, s := range listSettings(after) {
		if oldValue, newValue := oldSettings[i].field.Interface(), s.field.Interface(); !reflect.DeepEqual(oldValue, newValue) {
			changes = append(changes, settingChange{s.key, formatTOMLValue(oldValue), formatTOMLValue(newValue)})
		}
	}
	return changes
}

// formatTOMLValue formats value as one line of TOML. The TOML library is not used, because a
// change in its output format would change every digest.
func formatTOMLValue(value any) string {
	switch value := value.(type) {
	case string:
		return `"` + escapeUnprintable(strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value)) + `"`
	case Duration, Size:
		return fmt.Sprintf(`"%s"`, value)
	case []string:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = formatTOMLValue(item)
		}
		return "[" + strings.Join(items, ", ") + "]"
	default:
		return fmt.Sprint(value)
	}
}

// escapeUnprintable replaces invisible and control characters with TOML escapes, so that the
// user sees every character of a command before approving it.
func escapeUnprintable(s string) string {
	var b strings.Builder
	for _, r := range s {
		switch {
		case strconv.IsPrint(r):
			b.WriteRune(r)
		case r == '\n':
			b.WriteString(`\n`)
		case r > 0xffff:
			fmt.Fprintf(&b, `\U%08x`, r)
		default:
			fmt.Fprintf(&b, `\u%04x`, r)
		}
	}
	return b.String()
}
