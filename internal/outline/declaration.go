package outline

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// declarationRule matches one form of declaration at the start of a line. pattern may have the
// groups name, owner, result and signature. By default the signature starts after the name.
type declarationRule struct {
	scope   declarationScope
	kind    declarationKind
	pattern func() *regexp.Regexp // compiles on first use
}

// declarationScope restricts where a rule applies.
type declarationScope int

const (
	anyScope declarationScope = iota
	topLevel                  // outside any type
	inType
)

func newRule(scope declarationScope, kind declarationKind, template string) declarationRule {
	return declarationRule{scope, kind, sync.OnceValue(func() *regexp.Regexp {
		pattern := strings.NewReplacer("NAME", `(?P<name>[\w$\x{80}-\x{10FFFF}]+)`, "WORD", `[\w$]+`).Replace(template)
		return regexp.MustCompile(`^(?:` + pattern + `)`)
	})}
}

const (
	jsModifiers       = `(?:(?:export|default|declare|abstract|async) )*`
	jsMemberModifiers = `(?:(?:public|private|protected|static|readonly|abstract|override|declare|async|get|set) )*[*#]?`
	jsFunctionValue   = `(?::[^=]+)? ?= ?(?:async ?)?(?:function\b[ *]*[\w$]*(?P<signature>)|(?P<signature>)(?:<.*>)?\((?:.*=>|[^)]*$))`
	rustVisibility    = `(?:pub(?:\([^)]*\))? )?`
	javaModifiers     = `(?:@[\w.]+(?:\(.*?\))? )*(?:(?:public|protected|private|static|final|abstract|default|sealed|non-sealed|synchronized|native|transient|volatile|strictfp) )*`
)

// rulesByLanguage lists each language's rules. The first matching rule applies.
var rulesByLanguage = map[Language][]declarationRule{
	Go: {
		newRule(topLevel, functionKind, `func (?:\((?:WORD )?\*?(?P<owner>WORD)[^)]*\) ?)?NAME`),
		newRule(topLevel, groupKind, `(?:const|var|type) ?\($`),
		newRule(topLevel, plainKind, `(?:import|package)\b`),
		newRule(topLevel, containerKind, `(?:type )?NAME(?:\[.*\])? +(?:struct|interface) ?\{`),
		newRule(topLevel, plainKind, `(?:(?:type|const|var) )?NAME`),
		newRule(inType, functionKind, `NAME(?P<signature>)\(`),
		newRule(inType, fieldKind, `NAME[ \t,]`),
	},
	JavaScript: {
		newRule(topLevel, functionKind, jsModifiers+`function\b[ *]*NAME`),
		newRule(topLevel, containerKind, jsModifiers+`(?:class|interface|(?:const )?enum) NAME`),
		newRule(topLevel, containerKind, jsModifiers+`type NAME.*= ?\{$`),
		newRule(topLevel, groupKind, jsModifiers+`(?:namespace|module|global) `),
		newRule(topLevel, plainKind, `(?:const|let|var) .*\brequire\(`),
		newRule(topLevel, functionKind, jsModifiers+`(?:const|let|var) NAME`+jsFunctionValue),
		newRule(topLevel, plainKind, jsModifiers+`(?:const|let|var|type) NAME`),
		newRule(topLevel, functionKind, `(?:(?:module\.)?exports|(?P<owner>WORD)(?:\.prototype)?)\.NAME`+jsFunctionValue),
		newRule(inType, functionKind, jsMemberModifiers+`NAME\??(?P<signature>)(?:<.*>)?\(`),
		newRule(inType, functionKind, jsMemberModifiers+`NAME`+jsFunctionValue),
		newRule(inType, fieldKind, jsMemberModifiers+`NAME[?!]? ?(?:[:=,;]|$)`),
	},
	Python: {
		newRule(anyScope, functionKind, `(?:async )?def NAME`),
		newRule(anyScope, containerKind, `class NAME`),
		newRule(topLevel, plainKind, `NAME(?:: [^=]+)? ?=[^=]`),
		newRule(inType, fieldKind, `NAME(?:: .| ?=[^=])`),
	},
	Rust: {
		newRule(anyScope, functionKind, rustVisibility+`(?:(?:default|const|async|unsafe|extern(?: "[^"]*")?) )*fn NAME`),
		newRule(topLevel, containerKind, rustVisibility+`(?:unsafe )?(?:struct|enum|union|trait) NAME`),
		newRule(topLevel, groupKind, `(?:unsafe )?impl(?:<.*>)? .* for [&']*(?:WORD::|WORD )*?NAME(?:[<{]| \{| where|$)`),
		newRule(topLevel, groupKind, `(?:unsafe )?impl(?:<.*?>)? (?:dyn )?(?:WORD::)*NAME`),
		newRule(topLevel, groupKind, rustVisibility+`mod .*\{$|WORD! ?\{$`),
		newRule(anyScope, plainKind, rustVisibility+`(?:const|static(?: mut)?|type|macro_rules!) NAME`),
		newRule(inType, fieldKind, rustVisibility+`NAME(?: ?[:,({=]|$)`),
	},
	Java: {
		newRule(anyScope, containerKind, javaModifiers+`(?:class|@?interface|enum|record) NAME`),
		newRule(inType, fieldKind, `(?P<name>[A-Z][A-Z0-9_]+) ?(?:[,;({]|$)`),
		newRule(inType, functionKind, javaModifiers+`(?P<result>[\w<][^=(]* )?NAME ?(?P<signature>)\(`),
		newRule(inType, fieldKind, javaModifiers+`\w[^=(]* NAME ?[=;]`),
	},
}

// maxLineBytes limits the prefix of a line that is matched, since the name appears early.
const maxLineBytes = 240

// parseDeclaration parses text, a line directly in enclosing. Without a match it returns zero.
func parseDeclaration(language Language, text string, enclosing scope) (declared declaration) {
	text = text[:min(len(text), maxLineBytes)]
	for _, rule := range rulesByLanguage[language] {
		if rule.scope == topLevel && enclosing.name != "" || rule.scope == inType && enclosing.name == "" {
			continue
		}
		match := rule.pattern().FindStringSubmatchIndex(text)
		if match == nil {
			continue
		}
		declared.kind = rule.kind
		for i, name := range rule.pattern().SubexpNames() {
			start, end := match[2*i], match[2*i+1]
			switch {
			case start < 0:
			case name == "name":
				declared.name, declared.signatureOffset = text[start:end], end
				declared.private = isPrivate(language, text[:start], declared.name, enclosing)
			case name == "owner":
				declared.owner = text[start:end]
			case name == "result":
				declared.resultType = text[start:end]
			case name == "signature":
				declared.signatureOffset = start
			}
		}
		return declared
	}
	return declared
}

// isPrivate reports whether name is inaccessible from other files or, in Go, other packages.
func isPrivate(language Language, prefix, name string, enclosing scope) bool {
	switch language {
	case Go:
		initial, _ := utf8.DecodeRuneInString(name)
		return !unicode.IsUpper(initial)
	case Rust:
		// The methods of a trait impl count as private: only a change to the trait breaks callers.
		return (enclosing.name == "" || enclosing.isImpl) && !strings.HasPrefix(prefix, "pub") && !strings.HasPrefix(prefix, "macro_rules")
	case Java, JavaScript:
		return enclosing.name != "" && (strings.Contains(prefix, "private ") || strings.HasSuffix(prefix, "#"))
	}
	return false
}
