package outline

import (
	"slices"
	"strings"
)

// Signature holds the parts of a function declaration that its callers depend on.
type Signature struct {
	Parameters []string // an optional parameter ends in "?"
	Result     string
}

func (s Signature) String() string { return "(" + strings.Join(s.Parameters, ",") + ")" + s.Result }

// IsCompatibleWith reports whether calls written for old remain valid, that is, whether s only
// adds optional parameters or makes existing ones optional.
func (s Signature) IsCompatibleWith(old Signature) bool {
	oldCount := len(old.Parameters)
	if s.Result != old.Result || len(s.Parameters) < oldCount {
		return false
	}
	isCompatible := func(current, previous string) bool { return current == previous || current == previous+"?" }
	isRequired := func(parameter string) bool { return !strings.HasSuffix(parameter, "?") }
	return slices.EqualFunc(s.Parameters[:oldCount], old.Parameters, isCompatible) && !slices.ContainsFunc(s.Parameters[oldCount:], isRequired)
}

// maxSignatureBytes limits the scan of a parameter list that is never closed.
const maxSignatureBytes = 4000

// parseSignature parses code, which follows a function's name. result is used only for Java,
// where the result type precedes the name.
func parseSignature(language Language, code, result string) (s Signature) {
	_, code, _ = strings.Cut(code[:min(len(code), maxSignatureBytes)], "(")
	parameters, after := splitParameters(code)
	for _, parameter := range parameters {
		s.Parameters = append(s.Parameters, normalizeParameter(language, parameter))
	}
	switch language {
	case Go:
		s.Parameters = extractGoTypes(parameters)
		line, _, _ := strings.Cut(after, "\n")
		if result, _, _ = strings.Cut(line, " {"); strings.HasPrefix(result, " (") {
			results, _ := splitParameters(after[2:])
			result = strings.Join(extractGoTypes(results), ",")
		}
	case Rust:
		result = after[:strings.IndexAny(after+";", "{;")]
		result, _, _ = strings.Cut(result, "where")
	case Python:
		// *args, **kwargs, * and / are dropped, because new parameters are inserted before them.
		s.Parameters = slices.DeleteFunc(s.Parameters, func(p string) bool { return p == "/" || strings.HasPrefix(p, "*") })
	}
	s.Result = removeWhitespace(result)
	return s
}

// splitParameters splits code at the top-level commas before the closing parenthesis, and also
// returns the text after that parenthesis.
func splitParameters(code string) (items []string, after string) {
	start, depth, angleDepth := 0, 0, 0
	for i := range len(code) {
		switch c := code[i]; {
		case c == '(' || c == '[' || c == '{':
			depth++
		case (c == ')' || c == ']' || c == '}') && depth > 0:
			depth--
		case c == '<' && i > 0 && isIdentifierByte(code[i-1]):
			angleDepth++
		case c == '>' && angleDepth > 0 && code[i-1] != '=' && code[i-1] != '-':
			angleDepth--
		case c == ')' || c == ',' && depth == 0 && angleDepth == 0:
			if item := strings.Join(strings.Fields(code[start:i]), " "); item != "" {
				items = append(items, item)
			}
			if start = i + 1; c == ')' {
				return items, code[start:]
			}
		}
	}
	return items, ""
}

// normalizeParameter returns the part of parameter that callers depend on.
func normalizeParameter(language Language, parameter string) string {
	declared, _, optional := strings.Cut(strings.ReplaceAll(parameter, "=>", "→"), "=")
	name, typeName, hasType := strings.Cut(declared, ":")
	switch language {
	case Python:
		typeName = name // callers may pass it by name, and nothing enforces its type
	case JavaScript:
		optional = optional || strings.HasSuffix(name, "?") || strings.HasPrefix(name, "...")
		if strings.HasPrefix(name, "{") { // a destructured options object, whose keys can change compatibly
			typeName, optional = "", strings.HasSuffix(removeWhitespace(parameter), "={}")
		}
	case Rust:
		if optional = false; !hasType {
			typeName = strings.TrimPrefix(name, "mut ")
		}
	case Java:
		words := strings.Fields(parameter)
		words = slices.DeleteFunc(words[:len(words)-1], func(word string) bool { return word == "final" || word[0] == '@' })
		typeName = strings.Join(words, "")
		optional = strings.HasSuffix(typeName, "...")
	}
	if optional {
		typeName += "?"
	}
	return removeWhitespace(typeName)
}

// extractGoTypes returns the type of each Go parameter: `a, b int` gives int, int.
func extractGoTypes(parameters []string) []string {
	types := slices.Clone(parameters)
	groupType := ""
	for i, parameter := range slices.Backward(parameters) {
		name, typeName, hasName := strings.Cut(parameter, " ")
		if hasName && name != "chan" && !strings.ContainsAny(name, "([<*") {
			groupType = typeName
		}
		if groupType != "" {
			types[i] = groupType
		}
		if types[i] = removeWhitespace(types[i]); strings.HasPrefix(types[i], "...") {
			types[i] += "?"
		}
	}
	return types
}

func removeWhitespace(text string) string { return strings.Join(strings.Fields(text), "") }
