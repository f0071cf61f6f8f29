package redact

import "strings"

// bindingSyntax is the syntax that associates a value with a name. The more ambiguous the
// syntax, the more the value itself must resemble a secret.
type bindingSyntax int

const (
	proseBinding   bindingSyntax = iota // prose, or adjacent list items: the password is x
	xmlBinding                          // XML: <password>x</password>
	codeBinding                         // an unquoted value may be a variable: password = x
	settingBinding                      // an unquoted value is literal: PASSWORD=x, --password x
)

// scanNamedValue checks the value assigned to the name that contains the keyword at i.
func (sc *scanner) scanNamedValue(i int) {
	if i < max(sc.nameEnd, sc.contextEnd) {
		return
	}
	s := sc.text
	start, end := skipClassBackward(s, i, nameByte), skipClass(s, i, nameByte)
	sc.nameEnd = end
	if byteAt(s, start-1) == '\\' && start < i {
		start++ // skip the n of an escaped \n
	}
	if !isOneOfAt(s, end, " \t\r\n=:\"'`\\>(%]*") || s[end-1] == '.' {
		return
	}
	name := classifyName(s, start, end)
	if name.confidence == noConfidence {
		return
	}
	valueStart, binding := findValueStart(s, name)
	if valueStart < 0 {
		return
	}
	value := readCandidate(s, valueStart)
	if end := skipClass(s, value.start, letter); name.kind == kindToken && byteAt(s, end) == ' ' &&
		isAnyFold(s[value.start:end], "bearer", "basic", "token", "bot", "apikey", "negotiate", "ntlm") {
		// The credential follows the HTTP authentication scheme. Its length alone can qualify it.
		if value = readCandidate(s, end+1); len(value.text) >= 16 && binding != proseBinding {
			name.confidence, name.uppercase, binding = highConfidence, true, settingBinding
		}
	}
	if argument, ok := readCallArgument(s, valueStart); ok && binding == codeBinding {
		value = argument
	}
	if isSecret(s, name, binding, value) {
		sc.addValue(name.kind, value)
		return
	}
	// A rejected value can contain another name, as in token=x?password=y. Only two nested names
	// are tried, because key=key=key=... would otherwise take quadratic time.
	if value.end != sc.rejectedEnd {
		sc.rejectedEnd, sc.rejectionCount = value.end, 0
	}
	if sc.rejectionCount++; sc.rejectionCount > 2 {
		sc.nameEnd = value.end
	}
}

// findValueStart parses the operator after name, and returns the offset of the value or -1.
func findValueStart(s string, name secretName) (int, bindingSyntax) {
	i := name.end
	for i < name.end+3 && isOneOfAt(s, i, "\\\"'`]*") {
		i++
	}
	hasClosingDelimiter := i > name.end
	if valueStart := findPairedValue(s, i); valueStart >= 0 {
		return valueStart, settingBinding
	}
	operator := skipClass(s, i, blank)
	switch rest := s[operator:]; {
	case strings.HasPrefix(rest, "=="):
		return findQuotedValue(s, skipPrefix(s, operator+2, "=")), proseBinding
	case strings.HasPrefix(rest, ":="), strings.HasPrefix(rest, "=>"):
		return findQuotedValue(s, operator+2), codeBinding
	case strings.HasPrefix(rest, "?="):
		return skipClass(s, operator+2, blank), codeBinding
	case hasPrefixFold(rest, "%3d"):
		return operator + 3, settingBinding
	case byteAt(s, operator) == '=' && operator == name.end:
		return operator + 1, settingBinding
	case byteAt(s, operator) == '=':
		return skipClass(s, operator+1, blank), codeBinding
	case byteAt(s, operator) == ':':
		return findValueAfterColon(s, name, operator+1)
	case byteAt(s, i) == '>' && (hasClosingDelimiter || byteAt(s, name.start-1) == '<'):
		return i + 1, xmlBinding
	case strings.HasPrefix(rest, "|| "), strings.HasPrefix(rest, "?? "): // a default value
		return findQuotedValue(s, operator+2), codeBinding
	case byteAt(s, name.end) == '(', hasClosingDelimiter && byteAt(s, operator) == ',':
		return findQuotedValue(s, operator+1), proseBinding
	case operator == i, byteAt(s, name.start-1) == '/': // /etc/passwd is a file
		return -1, proseBinding
	case s[name.start] == '-' && !hasClosingDelimiter:
		return operator, settingBinding
	default:
		return findValueInProse(s, operator), proseBinding
	}
}

// readCallArgument reads the literal in a call such as String::from("x"). It accepts only a
// key-like value, because most such literals are the name of a secret and not its value.
func readCallArgument(s string, i int) (candidate, bool) {
	for limit := i + 40; i < limit && (hasClassAt(s, i, nameByte) || isOneOfAt(s, i, ":[]")); {
		i++
	}
	if byteAt(s, i) != '(' || !hasClassAt(s, i+1, quote) {
		return candidate{}, false
	}
	value := readCandidate(s, i+1)
	return value, isKeyLike(value)
}

func findQuotedValue(s string, i int) int {
	if i = skipClass(s, i, blank); hasClassAt(s, i, quote) || byteAt(s, i) == '\\' && hasClassAt(s, i+1, quote) {
		return i
	}
	return -1
}

// findPairedValue returns the offset of x in a name/value pair such as "name: DB_PASSWORD,
// value: x" (Kubernetes, ECS and .NET settings), or -1.
func findPairedValue(s string, i int) int {
	valueStart := i
	for i < valueStart+64 && isOneOfAt(s, i, " \t\r\n,\"") {
		i++
	}
	if i == valueStart || !hasPrefixFold(s[i:], "value") {
		return -1
	}
	if i = skipClass(s, i+len("value"), quote); !isOneOfAt(s, i, ":=") {
		return -1
	}
	return skipClass(s, i+1, blank)
}

func findValueAfterColon(s string, name secretName, i int) (int, bindingSyntax) {
	if strings.HasPrefix(s[i:], "** ") {
		i += len("**") // the end of a bold Markdown label
	}
	valueStart := skipClass(s, i, blank)
	switch {
	case s[name.start:name.end] == "PASS", byteAt(s, i) == ':': // a test's result, or a path in Rust or C++
		return -1, proseBinding
	case s[name.start:name.end] == "pass" && valueStart == i && byteAt(s, name.start-1) == ' ': // OpenSSL's -passin pass:x
		return i, settingBinding
	case valueStart == i && findQuotedValue(s, i) < 0:
		return i, proseBinding
	case isOneOfAt(s, valueStart, "|>") && isLineEnd(s, skipClass(s, valueStart+1, hyphenOrUnderscore)): // a YAML block
		for valueStart++; isOneOfAt(s, valueStart, "- \t\r\n"); {
			valueStart++
		}
		return valueStart, proseBinding
	}
	// A type annotation can come between the name and its value.
	typeEnd := skipClass(s, skipPrefix(s, valueStart, "&"), letter)
	if strings.HasPrefix(s[typeEnd:], " = ") {
		return findQuotedValue(s, typeEnd+3), codeBinding
	}
	return valueStart, codeBinding
}

// findValueInProse skips the words between a name and its value, as in "password for the
// staging database is x", and returns the value's offset. It returns i if there are none.
func findValueInProse(s string, i int) int {
	valueStart, remainingWords := i, 1
	if end := skipClass(s, i, letter); isAnyFold(s[i:end], "for", "of", "on", "to", "has", "should", "will", "i") {
		remainingWords = 6
	}
	for ; remainingWords > 0; remainingWords-- {
		end := skipClass(s[:min(len(s), i+40)], i, nameByte)
		word := s[i:end]
		if i = skipClass(s, skipPrefix(s, end, ":"), blank); i == end || word == "" {
			break
		}
		if word == "to" || word == "with" {
			valueStart = i // used unless a later word such as "is" introduces the value
		} else if s[end] == ':' || isAnyFold(word, "is", "was", "be", "by", "now", "as") {
			return skipPrefix(s, i, "now ")
		}
	}
	return valueStart
}
