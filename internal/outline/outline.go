// Package outline finds declarations in Go, JavaScript, TypeScript, Python, Rust and Java.
//
// It matches lines and brackets instead of parsing a grammar. It therefore accepts incomplete
// files and takes about a millisecond, but is sometimes wrong: use it only for warnings.
package outline

import (
	"hash/fnv"
	"path"
	"strings"
)

// Language identifies a group of file types whose symbols can refer to each other.
type Language string

// The supported languages.
const (
	Go         Language = "go"
	JavaScript Language = "javascript" // and TypeScript
	Python     Language = "python"
	Rust       Language = "rust"
	Java       Language = "java"
)

// DetectLanguage returns the language for the extension of name, or "" if it is unsupported.
func DetectLanguage(name string) Language {
	switch path.Ext(name) {
	case ".go":
		return Go
	case ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts":
		return JavaScript
	case ".py", ".pyi":
		return Python
	case ".rs":
		return Rust
	case ".java":
		return Java
	}
	return ""
}

// Symbol combines all declarations of one name in a file.
type Symbol struct {
	// Signatures has one element for each overload of a function.
	Signatures []Signature
	// Digest is a hash of the symbol's lines, excluding a type's methods. It is zero for a field,
	// whose line is hashed as part of its type.
	Digest  uint64
	Private bool
}

// Outline is the result of parsing one file.
type Outline struct {
	// Symbols are keyed by name, or for a member by Type.name.
	Symbols map[string]*Symbol
	// CodeLines holds the file's lines, with comments and string contents replaced by spaces.
	CodeLines []string
}

// declarationKind determines how the lines nested in a declaration are interpreted.
type declarationKind int

const (
	plainKind     declarationKind = iota // nested lines are its body
	functionKind                         // like plainKind, with a signature
	containerKind                        // nested lines declare its members
	groupKind                            // nested lines declare sibling names, as in Go's const ( )
	fieldKind                            // its line belongs to the enclosing container
)

type declaration struct {
	name            string
	owner           string // the receiver type of a Go method, or the prototype in JavaScript
	kind            declarationKind
	private         bool
	resultType      string // only for a Java method
	signatureOffset int    // relative to the start of the line
}

// scope is a file, or a declaration that contains other declarations.
type scope struct {
	name          string // "" outside any type
	isImpl        bool   // a Rust impl, whose members are private unless marked pub
	level         int    // nesting level of the opening line
	bodyLevel     int    // nesting level of its direct children, or -1 before the first
	currentSymbol string // the symbol that contains the previous line
}

// isClosedBy reports whether the line text is outside s. A scope's header can span lines.
func (s scope) isClosedBy(level int, text string) bool {
	return level <= s.level && (s.bodyLevel >= 0 || !isContinuation(text))
}

// Parse returns the outline of source, which may be incomplete or invalid.
func Parse(language Language, source string) Outline {
	code := maskCommentsAndLiterals(language, source)
	o := Outline{Symbols: map[string]*Symbol{}, CodeLines: strings.Split(code, "\n")}
	sourceLines := strings.Split(source, "\n")
	scopes := []scope{{level: -1}}
	offset, depth, inWhereClause := 0, 0, false
	for i, line := range o.CodeLines {
		text := strings.TrimSpace(line)
		start := offset + strings.Index(line, text)
		inWhereClause = inWhereClause || language == Rust && (text == "where" || strings.HasPrefix(text, "where "))
		if level, startsStatement := measureLevel(language, line, text, depth); startsStatement && !inWhereClause {
			for len(scopes) > 1 && scopes[len(scopes)-1].isClosedBy(level, text) {
				scopes = scopes[:len(scopes)-1]
			}
			if enclosing := &scopes[len(scopes)-1]; level > enclosing.level && (enclosing.bodyLevel < 0 || level <= enclosing.bodyLevel) && !isContinuation(text) {
				enclosing.bodyLevel = level
				scopes = append(scopes, o.addDeclaration(language, enclosing, text, code[start:], level)...)
			}
		}
		if owner := o.Symbols[scopes[len(scopes)-1].currentSymbol]; owner != nil && text != "" {
			owner.hashLine(sourceLines[i])
		}
		inWhereClause = inWhereClause && !strings.ContainsAny(text, "{;")
		offset, depth = offset+len(line)+1, max(0, depth+countDepthChange(text))
	}
	return o
}

// measureLevel returns the nesting level of line, and whether it can start a statement.
func measureLevel(language Language, line, text string, depth int) (level int, startsStatement bool) {
	if language == Python {
		return len(line) - len(strings.TrimLeft(line, " \t")), text != "" && depth == 0
	}
	return depth, text != ""
}

func countDepthChange(text string) (change int) {
	for i := range len(text) {
		switch text[i] {
		case '(', '[', '{':
			change++
		case ')', ']', '}':
			change--
		}
	}
	return change
}

// isContinuation reports whether the line text continues the previous statement.
func isContinuation(text string) bool {
	switch word, _, _ := strings.Cut(text, " "); word {
	case "throws", "extends", "implements", "permits":
		return true
	}
	return strings.IndexByte("{})].|&?:=+->\"'`", text[0]) >= 0
}

// addDeclaration parses a line directly in enclosing, and returns the scope it opens, if any.
func (o Outline) addDeclaration(language Language, enclosing *scope, text, rest string, level int) []scope {
	declared := parseDeclaration(language, text, *enclosing)
	name := declared.name
	if owner := declared.owner + enclosing.name; owner != "" {
		name = owner + "." + name
	}
	switch enclosing.currentSymbol = enclosing.name; {
	case declared.kind == groupKind:
		return []scope{{name: declared.name, isImpl: declared.name != "", currentSymbol: declared.name, level: level, bodyLevel: -1}}
	case declared.name == "" || declared.name == "_":
		return nil
	case declared.kind == containerKind:
		name = declared.name // a nested type is keyed by its unqualified name
	}
	symbol := o.Symbols[name]
	if symbol == nil {
		symbol = &Symbol{Private: declared.private}
		o.Symbols[name] = symbol
	}
	switch declared.kind {
	case fieldKind:
		return nil
	case containerKind:
		return []scope{{name: name, currentSymbol: name, level: level, bodyLevel: -1}}
	case functionKind:
		symbol.Signatures = append(symbol.Signatures, parseSignature(language, rest[declared.signatureOffset:], declared.resultType))
	}
	enclosing.currentSymbol = name
	return nil
}

// hashLine adds line to s.Digest, unless it contains only closing brackets and separators.
func (s *Symbol) hashLine(line string) {
	if line = strings.Trim(line, " \t\r)]};,"); line != "" {
		hash := fnv.New64a()
		hash.Write([]byte(line))
		s.Digest = s.Digest*1099511628211 + hash.Sum64()
	}
}

// VisitIdentifiers calls visit for each identifier in line, an element of CodeLines. qualified
// is true if . or :: precedes the identifier.
func VisitIdentifiers(line string, visit func(name string, qualified bool)) {
	for i := 0; i < len(line); i++ {
		start := i
		for i < len(line) && isIdentifierByte(line[i]) {
			i++
		}
		if before := line[:start]; i > start && (line[start] < '0' || line[start] > '9') {
			visit(line[start:i], strings.HasSuffix(before, "::") || strings.HasSuffix(before, ".") && !strings.HasSuffix(before, ".."))
		}
	}
}

func isIdentifierByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9'
}
