package sandbox

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// patterns is a list of .gitignore patterns. They match paths relative to the root of a working
// tree, in which a directory ends in a slash.
type patterns []pattern

type pattern struct {
	glob             string
	negated, dirOnly bool
}

// Braces are literal to Git, but not to doublestar.
var braceEscaper = strings.NewReplacer(`\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

// globEscaper escapes a path so that, as a glob, it matches only itself.
var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)

func parsePatterns(lines []string) patterns {
	var parsed patterns
	for _, line := range lines {
		line = strings.TrimSuffix(line, "\r")
		if trimmed := strings.TrimRight(line, " "); strings.HasSuffix(trimmed, `\`) && trimmed != line {
			line = trimmed + " "
		} else {
			line = trimmed
		}
		if line == "" || line[0] == '#' {
			continue
		}
		var p pattern
		line, p.negated = strings.CutPrefix(line, "!")
		line, p.dirOnly = strings.CutSuffix(line, "/")
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		if strings.HasSuffix(line, "/**") {
			line += "/*" // match the content of the directory, and not the directory itself
		}
		p.glob = braceEscaper.Replace(strings.TrimPrefix(strings.TrimPrefix(line, "./"), "/"))
		parsed = append(parsed, p)
	}
	return parsed
}

func (p *Pool) keepPatterns() patterns { return parsePatterns(p.policy.Workspace.PreservedPatterns) }

// matches reports whether the patterns match name or one of its ancestors.
func (ps patterns) matches(name string) bool {
	name, isDirectory := strings.CutSuffix(name, "/")
	if parent := path.Dir(name); parent != "." && ps.matches(parent+"/") {
		return true
	}
	for _, p := range slices.Backward(ps) {
		if (isDirectory || !p.dirOnly) && doublestar.MatchUnvalidated(p.glob, name) {
			return !p.negated
		}
	}
	return false
}

// mayMatchInside reports whether the directory name matches a leading part of a pattern. A bare
// name or a leading ** does not count, because ".env" would then require a search of all
// node_modules.
func (ps patterns) mayMatchInside(name string) bool {
	name, isDirectory := strings.CutSuffix(name, "/")
	return isDirectory && slices.ContainsFunc(ps, func(p pattern) bool {
		for prefix := path.Dir(p.glob); !p.negated && prefix != "." && prefix != "**" && prefix != "/"; prefix = path.Dir(prefix) {
			if doublestar.MatchUnvalidated(prefix, name) {
				return true
			}
		}
		return false
	})
}
