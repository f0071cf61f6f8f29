package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hop/internal/policy"
	"hop/internal/usererr"
	"hop/sandbox"
)

// splitAtSeparator returns a command's positional arguments before and after --, which the
// parser does not distinguish.
func (a *app) splitAtSeparator(first string, rest []string) (before, after []string) {
	if i := slices.Index(a.args, "--"); i >= 0 {
		after = a.args[i+1:]
	}
	all := append([]string{first}, rest...)
	return slices.DeleteFunc(all[:max(0, len(all)-len(after))], func(word string) bool { return word == "" }), after
}

// splitID is splitAtSeparator for a command that takes at most one id before --.
func (a *app) splitID(command, first string, rest []string) (id string, args []string, err error) {
	ids, args := a.splitAtSeparator(first, rest)
	if len(ids) > 1 {
		err = usererr.New(usererr.Usage, "`hop %s` takes one id but was given %d, so nothing was done", command, len(ids)).
			WithHint("run it once for each id; an agent's own arguments go after --")
	}
	return strings.Join(ids, ""), args, err
}

// timeFlag is a flag whose value is a duration before now, a day's name or a date.
type timeFlag struct{ time.Time }

func (f *timeFlag) UnmarshalText(text []byte) (err error) {
	f.Time, err = parseTime(string(text), time.Now())
	return err
}

func parseTime(text string, now time.Time) (time.Time, error) {
	var age policy.Duration
	if age.UnmarshalText([]byte(text)) == nil {
		return now.Add(-age.Duration()), nil
	}
	if daysAgo, ok := map[string]int{"today": 0, "yesterday": 1}[text]; ok {
		return time.Date(now.Year(), now.Month(), now.Day()-daysAgo, 0, 0, 0, 0, now.Location()), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if parsed, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time such as 90m, 3d, yesterday or %s", text, now.Format(time.DateOnly))
}

// resolveRepoPath converts argument, a path given in the directory subdir of a working tree,
// to a path relative to the tree's root, where "" is the root itself. It need not exist.
func (a *app) resolveRepoPath(subdir, argument string) (string, error) {
	workingDirectory := sandbox.ResolveSymlinks(a.dir)
	rootDirectory := strings.TrimSuffix(workingDirectory, "/"+subdir)
	absolute := filepath.Join(workingDirectory, argument)
	if filepath.IsAbs(argument) {
		absolute = filepath.Clean(argument)
	}
	// Git tracks a symlink and not its target, so the last component is not resolved.
	path, err := filepath.Rel(rootDirectory, filepath.Join(sandbox.ResolveSymlinks(filepath.Dir(absolute)), filepath.Base(absolute)))
	switch {
	case err != nil || !filepath.IsLocal(path):
		return "", usererr.New(usererr.NotFound, "%s is outside the repository", argument).WithHint("pass a path in %s", rootDirectory)
	case path == ".":
		return "", nil
	}
	return path, nil
}

// readFile reads the file that a flag names, or standard input if name is "-".
func (a *app) readFile(name string) ([]byte, error) {
	const maxBytes = 4 << 20
	input := a.input
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, usererr.New(usererr.NotFound, "%w", err).WithHint("pass a file, or - for standard input")
		}
		defer file.Close()
		input = file
	}
	data, err := io.ReadAll(io.LimitReader(input, maxBytes+1))
	if len(data) > maxBytes {
		return nil, usererr.New(usererr.OverLimit, "%s is larger than %d MiB", name, maxBytes>>20).WithHint("shorten it")
	}
	return data, err
}
