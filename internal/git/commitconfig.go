package git

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"hop/internal/environ"
)

// configEntry is one assignment in Git's configuration.
type configEntry struct {
	scope, origin string // as `git config --show-scope --show-origin` prints them
	key, value    string
	hasValue      bool // false for a boolean that is written without "="
}

// configEntries is a configuration in the order in which Git reads it, with includes expanded.
type configEntries []configEntry

// find returns the effective entry of key, or the zero configEntry.
func (entries configEntries) find(key string) configEntry {
	for _, entry := range slices.Backward(entries) {
		if entry.key == key {
			return entry
		}
	}
	return configEntry{}
}

func (e configEntry) isTrue() bool { return e.key != "" && (!e.hasValue || parseBool(e.value)) }

func (e configEntry) isInclude() bool {
	return e.key == "include.path" || strings.HasPrefix(e.key, "includeif.")
}

// listConfig lists the configuration of r, with overrides as the last entries.
func (r *Repo) listConfig(ctx context.Context, overrides ...string) (entries configEntries, err error) {
	// With hooks disabled, Git would report Hop's override as the value of core.hooksPath.
	records, err := r.runRecords(ctx, invocation{enableHooks: true, config: overrides, args: []string{"config", "-z", "--list", "--show-scope", "--show-origin"}})
	for ; len(records) >= 3; records = records[3:] {
		entry := configEntry{scope: records[0], origin: records[1]}
		entry.key, entry.value, entry.hasValue = strings.Cut(records[2], "\n")
		entries = append(entries, entry)
	}
	return entries, err
}

// listIncludedConfig lists what the include directive adds if its condition is true.
func (r *Repo) listIncludedConfig(ctx context.Context, directive configEntry) (configEntries, error) {
	includingFile := r.expandPath(strings.TrimPrefix(directive.origin, "file:"), r.Dir)
	path := r.expandPath(directive.value, filepath.Dir(includingFile))
	entries, err := r.listConfig(ctx, "include.path="+path)
	start := slices.IndexFunc(entries, func(e configEntry) bool { return e.scope == "command" && e.key == "include.path" && e.value == path })
	entries = entries[start+1:]
	for i := range entries {
		entries[i].scope = directive.scope
	}
	return entries, err
}

// maxIncludeDepth is Git's limit on nested includes.
const maxIncludeDepth = 10

// switchConfigBranch converts entries, which Git read with HEAD on the branch from, to those that it
// would read with HEAD on the branch to. Git has no option that evaluates `includeIf "onbranch:…"`
// for another branch, and a temporary Git directory would not match `includeIf "gitdir:…"`.
func (r *Repo) switchConfigBranch(ctx context.Context, entries configEntries, from, to string, depth int) (result configEntries, _ error) {
	if depth > maxIncludeDepth {
		return nil, fmt.Errorf("the Git configuration of branch %s nests more than %d includes", to, maxIncludeDepth)
	}
	for i := 0; i < len(entries); i++ {
		directive := entries[i]
		result = append(result, directive)
		wasIncluded := directive.matchesBranch(from)
		if wasIncluded == directive.matchesBranch(to) {
			continue
		}
		included, err := r.listIncludedConfig(ctx, directive)
		if err != nil {
			return nil, err
		}
		if wasIncluded {
			i += len(included)
			continue
		}
		if included, err = r.switchConfigBranch(ctx, included, from, to, depth+1); err != nil {
			return nil, err
		}
		result = append(result, included...)
	}
	return result, nil
}

// matchesBranch reports whether e is an `includeIf "onbranch:…"` directive that is true on branch.
func (e configEntry) matchesBranch(branch string) bool {
	condition, isConditional := strings.CutPrefix(e.key, "includeif.onbranch:")
	pattern, isPath := strings.CutSuffix(condition, ".path")
	if !isConditional || !isPath || branch == "" {
		return false
	}
	// To Git, a final "/" or "/**" matches only what is below it, and braces are literal.
	if strings.HasSuffix(pattern, "/") || strings.HasSuffix(pattern, "/**") {
		pattern = strings.TrimSuffix(pattern, "**") + "**/*"
	}
	isMatch, _ := doublestar.Match(strings.NewReplacer("{", `\{`, "}", `\}`).Replace(pattern), branch)
	return isMatch
}

// FindLogicalDir returns the working tree's root directory as the variable PWD spells it, if that
// path has a symbolic link, and otherwise "".
func (r *Repo) FindLogicalDir() string {
	for dir := environ.Get(r.env, "PWD"); filepath.IsAbs(dir) && dir != r.Dir && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if resolved, _ := filepath.EvalSymlinks(dir); resolved == r.Dir {
			return dir
		}
	}
	return ""
}

// withLogicalGitDir returns r with its Git directory spelled as the user's shell reaches it. Git
// matches `includeIf "gitdir:…"` against that path as well as the one without symbolic links.
func (r *Repo) withLogicalGitDir() *Repo {
	gitDir := filepath.Join(cmp.Or(r.FindLogicalDir(), r.Dir), ".git")
	if resolved, _ := filepath.EvalSymlinks(gitDir); resolved != r.GitDir {
		return r
	}
	return r.AtWorktree(r.Dir, gitDir)
}

var configEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// format returns e as a section of a configuration file.
func (e configEntry) format() string {
	section, name, _ := strings.Cut(e.key, ".")
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		section, name = section+` "`+configEscaper.Replace(name[:dot])+`"`, name[dot+1:]
	}
	if e.hasValue {
		name += ` = "` + configEscaper.Replace(e.value) + `"`
	}
	return "[" + section + "]\n\t" + name + "\n"
}
