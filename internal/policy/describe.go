package policy

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// Describe returns the lines to show before the user approves proposed: every command that it
// would run, then its differences from approved, or from the defaults if approved is nil.
// Unprintable characters are escaped.
func Describe(approved, proposed *Policy) []string {
	approved = cmp.Or(approved, Default())
	var lines []string
	if approved.Exists && !proposed.Exists {
		lines = append(lines, FileName+" was removed, so the defaults apply")
	}
	if proposed.Workspace.SetupCommand != "" {
		lines = append(lines, "setup runs: "+escapeUnprintable(proposed.Workspace.SetupCommand))
	}
	for _, check := range proposed.Checks {
		line := fmt.Sprintf("check %s runs: %s", formatTOMLValue(check.Name), escapeUnprintable(check.Command))
		if len(check.Paths) > 0 {
			line += fmt.Sprintf("  (only for changes to %s)", formatTOMLValue(check.Paths))
		}
		lines = append(lines, line)
	}
	if len(proposed.Checks) == 0 {
		lines = append(lines, "no checks: work lands unchecked")
	}
	if approved.Exists {
		lines = append(lines, describeCheckChanges(approved.Checks, proposed.Checks)...)
	} else {
		// The whole policy is new, so the commands listed above are not repeated as changes.
		approved = Default()
		approved.Workspace.SetupCommand = proposed.Workspace.SetupCommand
	}
	before := approved.listTables()
	for i, t := range proposed.listTables() {
		lines = append(lines, describeSettingChanges(t.key+".", before[i].field, t.field)...)
	}
	return append(lines, describeComponentChanges(approved.Components, proposed.Components)...)
}

func describeSettingChanges(prefix string, before, after reflect.Value) (lines []string) {
	for _, change := range listChanges(before, after) {
		line := prefix + change.key + " = " + change.newValue
		if change.oldValue != "[]" && change.oldValue != `""` {
			line += " (was " + change.oldValue + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

func describeCheckChanges(before, after []Check) (lines []string) {
	findCheck := func(checks []Check, name string) int {
		return slices.IndexFunc(checks, func(c Check) bool { return c.Name == name })
	}
	var oldIndexes []int
	for _, check := range after {
		i := findCheck(before, check.Name)
		if i < 0 {
			lines = append(lines, fmt.Sprintf("check %s is new", formatTOMLValue(check.Name)))
			continue
		}
		oldIndexes = append(oldIndexes, i)
		lines = append(lines, describeSettingChanges("check "+formatTOMLValue(check.Name)+": ", reflect.ValueOf(before[i]), reflect.ValueOf(check))...)
	}
	for _, check := range before {
		if findCheck(after, check.Name) < 0 {
			lines = append(lines, fmt.Sprintf("check %s was removed; it ran: %s", formatTOMLValue(check.Name), escapeUnprintable(check.Command)))
		}
	}
	if !slices.IsSorted(oldIndexes) {
		lines = append(lines, "the checks were reordered")
	}
	return lines
}

func describeComponentChanges(before, after map[string][]string) (lines []string) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !slices.Equal(before[name], after[name]) {
			lines = append(lines, fmt.Sprintf("components.%s = %s (was %s)", escapeUnprintable(name), formatTOMLValue(after[name]), formatTOMLValue(before[name])))
		}
	}
	return lines
}
