package impact

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"hop/internal/policy"
)

// resource is a selector together with the file globs that it resolves to.
type resource struct {
	policy.Selector
	globs []string // match the files that belong to the resource entirely
}

func resolveResource(approvedPolicy *policy.Policy, selector policy.Selector) resource {
	r := resource{Selector: selector}
	switch selector.Kind {
	case policy.FileKind:
		r.globs = []string{selector.Name}
		if strings.Contains(selector.Name, "[") { // may be a literal path, such as app/[id]/page.tsx
			r.globs = append(r.globs, strings.NewReplacer("[", `\[`, "]", `\]`).Replace(selector.Name))
		}
	case policy.ComponentKind:
		r.globs = approvedPolicy.Components[selector.Name]
	}
	return r
}

// overlaps reports whether a single edit could change both r and other.
func (r resource) overlaps(other resource) bool {
	switch {
	case r.Selector == other.Selector:
		return true
	case r.Kind == policy.SymbolKind && other.Kind == policy.SymbolKind:
		return isSameSymbol(r.Name, other.Name) && (r.Qualifier == "" || other.Qualifier == "" || canGlobsOverlap(r.Qualifier, other.Qualifier))
	case r.Kind == policy.APIKind && other.Kind == policy.APIKind:
		return isSameRoute(r.Name, other.Name) && (r.Qualifier == "" || other.Qualifier == "" || r.Qualifier == other.Qualifier)
	}
	return slices.ContainsFunc(r.containingGlobs(), func(a string) bool {
		return slices.ContainsFunc(other.containingGlobs(), func(b string) bool { return canGlobsOverlap(a, b) })
	})
}

// containingGlobs returns globs for the files that contain r, or nil if they are unknown.
func (r resource) containingGlobs() []string {
	if r.Kind == policy.SymbolKind && r.Qualifier != "" {
		return []string{r.Qualifier}
	}
	return r.globs
}

// isEditedIn reports whether the change to file modifies r.
func (r resource) isEditedIn(file FileChange) bool {
	stem, _, _ := strings.Cut(path.Base(file.Path), ".")
	switch {
	case slices.ContainsFunc(file.listPaths(), func(name string) bool { return policy.MatchGlobs(r.globs, name) }):
		return true
	case r.Kind == policy.PackageKind && strings.Contains("/"+file.Path, "/"+r.Name+"/"):
		return true
	case r.Kind == policy.SchemaKind && stem == r.Name && slices.Contains(schemaExtensions, path.Ext(file.Path)):
		return true
	case r.Kind == policy.SymbolKind && r.Qualifier != "" && !policy.MatchGlobs([]string{r.Qualifier}, file.Path):
		return false
	}
	for changed := range file.ChangedResources {
		if strings.HasPrefix(changed, string(r.Kind)) {
			if selector, err := policy.ParseSelector(changed, ""); err == nil && r.overlaps(resource{Selector: selector}) {
				return true
			}
		}
	}
	return false
}

var schemaExtensions = []string{".sql", ".prisma", ".proto", ".graphql"}

// listEditedPaths returns the paths of the files in footprint whose change modifies r.
func (r resource) listEditedPaths(footprint Footprint) (paths []string) {
	for _, file := range footprint.Files {
		if r.isEditedIn(file) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// isSameSymbol reports whether a and b overlap: Server.Login matches both Server and Login.
func isSameSymbol(a, b string) bool {
	if len(a) < len(b) {
		a, b = b, a
	}
	return a == b || strings.HasPrefix(a, b+".") || strings.HasSuffix(a, "."+b)
}

// isSameRoute ignores parameter syntax: /users/:id, /users/{id} and /users/<int:id>/ are equal.
func isSameRoute(a, b string) bool {
	splitRoute := func(route string) []string { return strings.Split(strings.Trim(route, "/"), "/") }
	isParameter := func(segment string) bool { return strings.IndexAny(segment, ":{<[*") == 0 }
	return slices.EqualFunc(splitRoute(a), splitRoute(b), func(x, y string) bool { return x == y || isParameter(x) && isParameter(y) })
}

// canGlobsOverlap reports whether a path could match both globs. It allows false positives.
func canGlobsOverlap(a, b string) bool {
	return policy.MatchGlobs([]string{a}, b) || policy.MatchGlobs([]string{b}, a) || canPathsOverlap(splitGlob(a), splitGlob(b))
}

const wildcards = `*?[]{}\`

func splitGlob(glob string) []string {
	parts := strings.Split(strings.Trim(path.Clean(glob), "/"), "/")
	for i, part := range parts {
		if strings.Count(part, "{") != strings.Count(part, "}") { // the alternatives contain a slash
			return append(parts[:i], "**")
		}
	}
	// A directory matches everything inside it. A name with an extension is assumed to be a file.
	if !strings.Contains(strings.TrimPrefix(parts[len(parts)-1], "."), ".") {
		parts = append(parts, "**")
	}
	return parts
}

func canPathsOverlap(a, b []string) bool {
	failed := map[[2]int]bool{} // memoized, so that repeated ** does not take exponential time
	var canOverlapFrom func(i, j int) bool
	canOverlapFrom = func(i, j int) (overlaps bool) {
		aRecursive, bRecursive := i < len(a) && a[i] == "**", j < len(b) && b[j] == "**"
		switch {
		case failed[[2]int{i, j}]:
		case aRecursive || bRecursive:
			overlaps = i < len(a) && canOverlapFrom(i+1, j) || j < len(b) && canOverlapFrom(i, j+1)
		case i == len(a) || j == len(b):
			overlaps = i == len(a) && j == len(b)
		default:
			overlaps = canSegmentsOverlap(a[i], b[j]) && canOverlapFrom(i+1, j+1)
		}
		failed[[2]int{i, j}] = !overlaps
		return overlaps
	}
	return canOverlapFrom(0, 0)
}

func canSegmentsOverlap(a, b string) bool {
	if !strings.ContainsAny(a, wildcards) || !strings.ContainsAny(b, wildcards) {
		return doublestar.MatchUnvalidated(a, b) || doublestar.MatchUnvalidated(b, a)
	}
	splitAffixes := func(glob string) (string, string) {
		return glob[:strings.IndexAny(glob, wildcards)], glob[strings.LastIndexAny(glob, wildcards)+1:]
	}
	aPrefix, aSuffix := splitAffixes(a)
	bPrefix, bSuffix := splitAffixes(b)
	return (strings.HasPrefix(aPrefix, bPrefix) || strings.HasPrefix(bPrefix, aPrefix)) &&
		(strings.HasSuffix(aSuffix, bSuffix) || strings.HasSuffix(bSuffix, aSuffix))
}
