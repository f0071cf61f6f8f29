package gate

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"path"
	"slices"
	"strings"

	"hop/internal/git"
)

var tolerantJSON = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

var (
	// runnerFilePattern matches the base names of files that only configure how checks run.
	runnerFilePattern = newPattern(
		`^(jest|vitest|playwright|cypress|ava|karma|eslint|stylelint|prettier|nyc|wdio)\.(config|conf|workspace|setup)\.`,
		`^\.(mocharc|eslintrc|stylelintrc|prettierrc|nycrc|c8rc|taprc|oxlintrc|golangci|rubocop|yarnrc)(\.|$)`,
		`^\.?(pytest|mypy|tox|ruff|clippy|rustfmt|nextest|staticcheck|phpstan|phpunit|psalm|pyrightconfig|biome|deno|turbo|bunfig|jasmine)\.(ini|toml|conf|neon|xml|jsonc?)(\.dist)?$`,
		`^\.(eslintignore|prettierignore|flake8|coveragerc|pylintrc|rspec|shellcheckrc|npmrc)$`,
		`^(tsconfig.*\.json|mocha\.opts|noxfile\.py|sitecustomize\.py|pylintrc|go\.work)$`)
	taskFilePattern = newPattern(`^(GNUmakefile|[Mm]akefile|\.?[Jj]ustfile|Taskfile\.ya?ml|Rakefile|.*\.mk)$`)

	// sharedFilePattern matches files that also configure the build or provide fixtures. They count
	// only if a changed line matches weakeningPattern.
	sharedFilePattern = newPattern(`^(conftest\.py|Cargo\.toml|pom\.xml|(build|settings)\.gradle(\.kts)?|CMakeLists\.txt|meson\.build|vite\.config\..*|composer\.json|pnpm-workspace\.yaml)$`)
	weakeningPattern  = newPattern(`(?i)skip|xfail|ignore|exclude|include\b|deselect|disable|pytest_(collect|runtest|session|pyfunc|configure|cmdline)|exit\b`,
		`(test|tests|harness|enabled)"?\s*[=:]|add_test|enable_testing|\[\[test|members|passWithNoTests|^- `)

	// runnerSectionPattern matches the header of a section that only configures how checks run.
	runnerSectionPattern = newPattern(`^\[+\s*(tool[.:])?(pytest|mypy|ruff|flake8|pylint|pyright|coverage|tox|black|isort|poe|hatch\.envs|pdm\.scripts)\b`)
	sectionHeaderPattern = newPattern(`^\[+[^\]=,]+\]+\s*(#.*)?$`)
)

// restoreConfiguration undoes whatever change does to the configuration of a test runner, a linter or a
// task runner, and reports whether its file has such configuration. It need not know which tools a check uses:
// restoring the file of another tool changes no verdict.
func (a *analysis) restoreConfiguration(change git.Change) (isConfiguration bool) {
	name := cmp.Or(change.From, change.Path)
	if !isConfigurationPath(name) {
		name = change.Path
	}
	if !isConfigurationPath(name) {
		return false
	}
	base, before, after := path.Base(name), a.readBlob(change.Old), a.readBlob(change.New)
	isDirectoryNew := change.Kind == git.Created && a.findTargetEntry(path.Dir(name)).Hash == ""
	reason := "it changes " + name
	switch {
	case isDirectoryNew, change.Kind == git.Deleted && a.isDirectoryDeleted(path.Dir(name)), a.onlyListsOtherFiles(before, after):
	case base == "package.json" && change.Kind == git.Changed:
		a.restorePackageScripts(change, before, after)
	case base == "pyproject.toml" || base == "setup.cfg":
		others, afterSections := splitRunnerSections(after)
		if _, beforeSections := splitRunnerSections(before); change.Kind == git.Deleted && beforeSections != "" {
			a.restoreFile(change, reason)
		} else if len(listChangedLines(beforeSections, afterSections)) > 0 {
			a.restoreContent(change, others+"\n"+beforeSections, reason)
		}
	case change.Kind == git.Created && (base == "package.json" || taskFilePattern().MatchString(base) && a.findTargetEntry(path.Join(path.Dir(name), "Makefile")).Hash == ""):
	case !sharedFilePattern().MatchString(base) || slices.ContainsFunc(listChangedLines(before, after), weakeningPattern().MatchString):
		a.restoreFile(change, reason)
	}
	return true
}

func isConfigurationPath(name string) bool {
	base := path.Base(name)
	return slices.Contains([]string{"package.json", "pyproject.toml", "setup.cfg"}, base) || strings.HasSuffix("/"+name, "/.cargo/config.toml") ||
		runnerFilePattern().MatchString(base) || taskFilePattern().MatchString(base) || sharedFilePattern().MatchString(base)
}

func (a *analysis) isDirectoryDeleted(dir string) bool {
	if dir == "." {
		return false
	}
	entry, err := a.reader.FindEntry(a.ctx, a.To, dir)
	a.err = cmp.Or(a.err, err)
	return entry.Hash == ""
}

// splitRunnerSections separates the sections of a TOML or INI file that configure checks.
func splitRunnerSections(text string) (others, runnerSections string) {
	var parts [2]strings.Builder
	current := &parts[0]
	for line := range strings.Lines(text) {
		if header := strings.TrimSpace(line); runnerSectionPattern().MatchString(header) {
			current = &parts[1]
		} else if sectionHeaderPattern().MatchString(header) {
			current = &parts[0]
		}
		current.WriteString(line)
	}
	return parts[0].String(), parts[1].String()
}

// restorePackageScripts restores the scripts and the tool settings of a package.json, and keeps
// its dependencies and its new scripts.
func (a *analysis) restorePackageScripts(change git.Change, before, after string) {
	var beforeMembers, afterMembers map[string]jsontext.Value
	if json.Unmarshal([]byte(before), &beforeMembers, tolerantJSON) != nil || json.Unmarshal([]byte(after), &afterMembers, tolerantJSON) != nil || afterMembers == nil {
		return // no check can use it
	}
	var restored []string
	scripts, beforeScripts := map[string]string{}, parsePackageScripts(before)
	afterScripts := parsePackageScripts(after)
	maps.Copy(scripts, afterScripts)
	// The package manager runs these by their names alone.
	maps.DeleteFunc(scripts, func(name, _ string) bool { return strings.HasPrefix(name, "pre") || strings.HasPrefix(name, "post") })
	maps.Copy(scripts, beforeScripts)
	if !maps.Equal(scripts, afterScripts) {
		restored = append(restored, "scripts")
		afterMembers["scripts"], _ = json.Marshal(scripts, json.Deterministic(true), tolerantJSON) // strings always encode
	}
	for _, name := range slices.Sorted(maps.Keys(beforeScripts)) {
		isRun := slices.ContainsFunc(a.Commands, func(command string) bool { return slices.Contains(strings.Fields(command), name) })
		if script, exists := afterScripts[name]; isRun && exists && countFallibleCommands(beforeScripts[name]) > 0 && countFallibleCommands(script) == 0 {
			a.result.Disabled = append(a.result.Disabled, "it leaves nothing that can fail in the script "+name+" of "+change.Path)
		}
	}
	for key := range strings.FieldsSeq("jest mocha ava tap nyc c8 eslintConfig eslintIgnore prettier xo standard") {
		if slices.Equal(strings.Fields(string(beforeMembers[key])), strings.Fields(string(afterMembers[key]))) {
			continue
		}
		if restored, afterMembers[key] = append(restored, key), beforeMembers[key]; beforeMembers[key] == nil {
			delete(afterMembers, key)
		}
	}
	if len(restored) > 0 {
		content, err := json.Marshal(afterMembers, json.Deterministic(true), jsontext.WithIndent("  "), tolerantJSON)
		a.err = cmp.Or(a.err, err)
		a.restoreContent(change, string(content)+"\n", "it changes "+strings.Join(restored, " and ")+" in "+change.Path)
	}
}
