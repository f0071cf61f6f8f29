package policy

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
)

// ResourceKind is the part of a selector before its colon.
type ResourceKind string

// The kinds of resource.
const (
	ComponentKind ResourceKind = "component"
	FileKind      ResourceKind = "file"
	SymbolKind    ResourceKind = "symbol"
	APIKind       ResourceKind = "api"
	SchemaKind    ResourceKind = "schema"
	PackageKind   ResourceKind = "package"
	NameKind      ResourceKind = "name"
)

// SelectorExamples shows one valid selector of each kind.
const SelectorExamples = "component:auth, file:src/auth/**, symbol:Login, symbol:src/auth.go#Server.Login, " +
	"api:'POST /reset', schema:users, package:react or name:staging-db"

const maxSelectorBytes = 300

var httpMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}

// Selector names a resource that can be claimed.
type Selector struct {
	Kind ResourceKind
	Name string // a glob for a file, a path for an API route
	// Qualifier restricts Name: it is a file glob for a symbol, and an HTTP method for a route.
	Qualifier string
}

// ParseSelector parses text as KIND:NAME, or as a bare path or glob. Paths are relative to dir,
// which is relative to the repository's root.
func ParseSelector(text, dir string) (s Selector, err error) {
	kind, name, ok := strings.Cut(text, ":")
	if !ok && strings.ContainsAny(text, "/.*") {
		kind, name = string(FileKind), text
	}
	s = Selector{Kind: ResourceKind(kind), Name: strings.TrimSpace(name)}
	switch {
	case len(text) > maxSelectorBytes:
		return s, fmt.Errorf("it is longer than %d bytes", maxSelectorBytes)
	case strings.ContainsFunc(text, unicode.IsControl):
		return s, errors.New("it contains a control character")
	case !slices.Contains([]ResourceKind{ComponentKind, FileKind, SymbolKind, APIKind, SchemaKind, PackageKind, NameKind}, s.Kind):
		return s, errors.New("it does not start with a known resource kind")
	case s.Name == "":
		return s, errors.New("it has no name after the resource kind")
	case s.Kind == FileKind:
		s.Name, err = resolveGlob(dir, s.Name)
	case s.Kind == SymbolKind:
		err = s.parseSymbol(dir)
	case s.Kind == APIKind:
		err = s.parseRoute()
	}
	return s, err
}

func resolveGlob(dir, glob string) (string, error) {
	resolved := path.Join(dir, glob)
	switch {
	case path.IsAbs(glob) || resolved == ".." || strings.HasPrefix(resolved, "../"):
		return "", errors.New("the path must be relative and inside the repository")
	case !doublestar.ValidatePattern(resolved):
		return "", errors.New("a bracket or brace in its glob is not closed")
	case resolved == ".":
		return "**", nil
	}
	return resolved, nil
}

func (s *Selector) parseSymbol(dir string) (err error) {
	s.Name = strings.ReplaceAll(s.Name, "::", ".")
	if i := strings.LastIndexAny(s.Name, "#:"); i >= 0 {
		s.Qualifier, err = resolveGlob(dir, s.Name[:i])
		s.Name = s.Name[i+1:]
	}
	if s.Name == "" || strings.ContainsAny(s.Name, " /*") {
		return errors.New("the symbol must be a single name, such as Login or Server.Login")
	}
	return err
}

func (s *Selector) parseRoute() error {
	words := strings.Fields(s.Name)
	if s.Name = words[len(words)-1]; len(words) > 1 {
		s.Qualifier = strings.ToUpper(words[0])
	}
	if len(words) > 2 || s.Name[0] != '/' || s.Qualifier != "" && !slices.Contains(httpMethods, s.Qualifier) {
		return errors.New("the route must be an optional HTTP method followed by a path that starts with /")
	}
	return nil
}

// String returns the canonical form of s.
func (s Selector) String() string {
	switch {
	case s.Qualifier == "":
		return string(s.Kind) + ":" + s.Name
	case s.Kind == APIKind:
		return string(s.Kind) + ":" + s.Qualifier + " " + s.Name
	}
	return string(s.Kind) + ":" + s.Qualifier + "#" + s.Name
}

func validateSelector(text string) error {
	if _, err := ParseSelector(text, ""); err != nil {
		return fmt.Errorf("%w; use a selector such as %s", err, SelectorExamples)
	}
	return nil
}
