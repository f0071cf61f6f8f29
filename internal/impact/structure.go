package impact

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"hop/internal/git"
	"hop/internal/outline"
	"hop/internal/policy"
	"hop/internal/redact"
	"hop/ledger"
)

const maxMatchedLineBytes = 300

// analyzeContent sets the fields of f that depend on the file's content before and after.
func (f *FileChange) analyzeContent(before, after string) {
	f.ChangedResources = map[string]string{}
	f.Generated = isGenerated(f.Path, cmp.Or(after, before))
	if f.Generated {
		return // its declarations are derived from its source file
	}
	if language := outline.DetectLanguage(f.Path); language != "" {
		f.analyzeSymbols(language, before, after)
	}
	extractSelector := selectExtractor(f.Path)
	if extractSelector == nil {
		return
	}
	oldLines, newLines := strings.Split(before, "\n"), strings.Split(after, "\n")
	// Removed lines come first, so that the digest of an added line overwrites their "".
	for i, lines := range [][]string{listAddedLines(newLines, oldLines), listAddedLines(oldLines, newLines)} {
		for _, line := range lines {
			// A selector comes from a string literal, which can contain a secret.
			if selector := extractSelector(line[:min(len(line), maxMatchedLineBytes)]); selector != "" {
				f.ChangedResources[redact.String(selector).String()] = []string{"", hashLine(line)}[i]
			}
		}
	}
}

func hashLine(line string) string {
	sum := sha256.Sum256([]byte(strings.TrimSuffix(line, ",")))
	return fmt.Sprintf("%x", sum[:4])
}

// listAddedLines returns the trimmed lines that occur more often in newLines than in oldLines.
// A line that only moved or gained a trailing comma does not count as added.
func listAddedLines(oldLines, newLines []string) (lines []string) {
	trimLine := func(line string) string { return strings.TrimSuffix(strings.TrimSpace(line), ",") }
	lineCounts := make(map[string]int, len(oldLines))
	for _, line := range oldLines {
		lineCounts[trimLine(line)]++
	}
	for _, line := range newLines {
		line = trimLine(line)
		if lineCounts[line]--; lineCounts[line] < 0 && line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

func compileLazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	generatedNamePattern   = compileLazily(`^(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum|bun\.lockb)$|\.(lock|pb\.go|min\.js|min\.css)$|_pb2\.py$|_gen\.go$|(\.gen|[._]generated)\.\w+$`)
	generatedHeaderPattern = compileLazily(`(?im)^\W*(@generated|code generated .*do not edit|(this (file|code) (is|was) )?(auto-?|automatically )generated\b|generated (by|from|code)\b.*do not (edit|modify))`)
	migrationPathPattern   = compileLazily(`(?i)(?:^|/)[\w-]*migrat\w*/(?:[^/]+/)*?v?(\d+(?:\.\d+)*)[_.-]`)
)

func isGenerated(name, content string) bool {
	header := content[:min(len(content), 600)]
	return generatedNamePattern().MatchString(path.Base(name)) || strings.Contains(strings.ToLower(header), "generated") && generatedHeaderPattern().MatchString(header)
}

// selectorExtractor returns the selector of the resource that line declares, or "".
type selectorExtractor func(line string) string

// newExtractor returns an extractor that takes the name from pattern's first non-empty group.
func newExtractor(kind policy.ResourceKind, pattern string) selectorExtractor {
	compiled := compileLazily(pattern)
	return func(line string) string {
		match := compiled().FindStringSubmatch(line)
		if match == nil || cmp.Or(match[1:]...) == "" {
			return ""
		}
		return formatSelector(kind, cmp.Or(match[1:]...))
	}
}

// An alternative without a capture group excludes a manifest's own settings, such as "version",
// which would otherwise match as dependencies.
var (
	extractGoModule    = newExtractor(policy.PackageKind, `^(?:require |replace )?(\S+[./]\S+) (?:v\d|=>)`)
	extractNPMPackage  = newExtractor(policy.PackageKind, `^"(?:version|node|npm)"|^"([^"]+)": *"(?:[~^<>=]*\d|\*"|latest"|workspace:|catalog:|npm:|file:|git)`)
	extractTOMLPackage = newExtractor(policy.PackageKind, `^(?:version|edition|rust-version|resolver|(?:requires-)?python\w*) *=|^\[.*dependencies\.([\w-]+)\]|`+
		`^([\w-]+)(?:\.workspace| *= *(?:"[~^<>=]*[\d*]|\{.*(?:version|path|git|workspace) *=))|^(?:\w+ *= *\[)?["']([\w.-]+)(?:\[.*\])? *[~<>=!]=? *\d`)
	extractPipPackage   = newExtractor(policy.PackageKind, `^(\w[\w.-]*) *(?:$|[\[~<>=!;@#])`)
	extractMavenPackage = newExtractor(policy.PackageKind, `^<artifactId>([^<]+)<|^<([\w.-]+)\.version>|["'][\w.-]+:([\w.-]+):[^"']+["']`)
	extractRubyGem      = newExtractor(policy.PackageKind, `^gem ["']([^"']+)`)
	extractSQLTable     = newExtractor(policy.SchemaKind, `(?i)\b(?:create|alter|drop) table (?:if (?:not )?exists |only )*["\x60]?(?:\w+["\x60]?\.["\x60]?)?(\w+)|^model (\w+) \{`)
	routeCallPattern    = compileLazily(`(?i)(?:[.@\[]|^)(get|post|put|patch|delete|route|request|handle)(?:func|mapping)?\((?:\w+ ?= ?)?["'\x60](?:([A-Z]+) )?(/[^"'\x60 ?]*)`)
)

func extractAPIRoute(line string) string {
	if !strings.Contains(line, "/") {
		return ""
	}
	match := routeCallPattern().FindStringSubmatch(line)
	if match == nil {
		return ""
	}
	selector, err := policy.ParseSelector(formatSelector(policy.APIKind, cmp.Or(match[2], match[1])+" "+match[3]), "")
	if err != nil { // the function's name is not an HTTP method
		return formatSelector(policy.APIKind, match[3])
	}
	return selector.String()
}

func selectExtractor(name string) selectorExtractor {
	switch base, ext := path.Base(name), path.Ext(name); {
	case base == "go.mod":
		return extractGoModule
	case base == "package.json", base == "composer.json":
		return extractNPMPackage
	case base == "Cargo.toml", base == "pyproject.toml", base == "Pipfile", base == "setup.py":
		return extractTOMLPackage
	case ext == ".txt" && strings.Contains(name, "requirements"):
		return extractPipPackage
	case base == "pom.xml", strings.Contains(base, ".gradle"):
		return extractMavenPackage
	case base == "Gemfile":
		return extractRubyGem
	case ext == ".sql", ext == ".prisma", migrationPathPattern().MatchString(name):
		return extractSQLTable
	case outline.DetectLanguage(name) != "":
		return extractAPIRoute
	}
	return nil
}

// findStructuralSubjects returns the resources that a and b change with different results.
func findStructuralSubjects(a, b changeSet) (subjects []ledger.Subject) {
	ours, theirs := indexResourceChanges(a.Footprint), indexResourceChanges(b.Footprint)
	for _, key := range slices.Sorted(maps.Keys(ours)) {
		ourChange := ours[key]
		if theirChange, ok := theirs[key]; ok && theirChange.result != ourChange.result {
			subjects = append(subjects, ledger.Subject{Name: ourChange.name, Path: ourChange.path})
			if theirChange.path != ourChange.path {
				subjects = append(subjects, ledger.Subject{Name: ourChange.name, Path: theirChange.path})
			}
		}
	}
	return subjects
}

// resourceChange is a changed resource. result identifies its new definition.
type resourceChange struct{ name, path, result string }

// indexResourceChanges keys each changed resource by its name and its namespace.
func indexResourceChanges(footprint Footprint) map[string]resourceChange {
	changes := map[string]resourceChange{}
	for _, file := range footprint.Files {
		if file.Generated {
			changes[file.Path] = resourceChange{"generated:" + file.Path, file.Path, string(file.After.Hash)}
		}
		if file.Kind != git.Changed && file.Kind != git.Deleted {
			// The up and down files of a migration share a number, and only the first is recorded.
			if match := migrationPathPattern().FindStringSubmatchIndex(file.Path); match != nil && changes[file.Path[:match[3]]].name == "" {
				changes[file.Path[:match[3]]] = resourceChange{"migration:" + file.Path[match[2]:match[3]], file.Path, file.Path}
			}
		}
		for name, result := range file.ChangedResources {
			scope := file.oldPath()
			switch kind, symbol, _ := strings.Cut(name, ":"); policy.ResourceKind(kind) {
			case policy.APIKind: // a client call is indistinguishable from a route definition
				continue
			case policy.SchemaKind:
				scope, result = path.Dir(scope), string(file.After.Hash)
			case policy.SymbolKind:
				// Go names are unique per package, except for init and main.
				if outline.DetectLanguage(scope) == outline.Go && symbol != "init" && symbol != "main" {
					scope = path.Dir(scope)
				}
			}
			// If a symbol moved within its scope, its new definition takes precedence over its removal.
			if key := scope + "\x00" + name; changes[key].result == "" {
				changes[key] = resourceChange{name, file.oldPath(), result}
			}
		}
	}
	return changes
}
