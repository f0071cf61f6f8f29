// Package environ reads and edits a list of NAME=value entries, in the form
// that os.Environ returns and exec.Cmd takes.
package environ

import (
	"slices"
	"strings"
)

// Get returns the last value of name in env, which is the one that a child
// process receives, or "" if name is not set.
func Get(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value
		}
	}
	return ""
}

// Set returns a copy of env in which name has exactly one entry, with value.
func Set(env []string, name, value string) []string {
	hasName := func(entry string) bool { return strings.HasPrefix(entry, name+"=") }
	return append(slices.DeleteFunc(slices.Clone(env), hasName), name+"="+value)
}
