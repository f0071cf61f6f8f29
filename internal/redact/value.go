package redact

import "strings"

// candidate is a value that might be a secret: s[start:end], excluding its quotes.
type candidate struct {
	text       string
	start, end int
	quoted     bool
	classes    byteClass
}

func newCandidate(s string, start, end int, quoted bool) candidate {
	return candidate{s[start:end], start, end, quoted, collectClasses(s[start:end])}
}

// readCandidate reads the quoted string or unquoted word at i. It stops at the end of the line.
func readCandidate(s string, i int) candidate {
	if (isOneOfAt(s, i, "bfr") || byteAt(s, i) == '@') && isOneOfAt(s, i+1, `"'`) {
		i++ // skip a Python or C# string prefix
	}
	var opening, closing string
	switch {
	case hasClassAt(s, i, quote):
		opening, closing = s[i:i+1], s[i:i+1]
	case byteAt(s, i) == '\\' && hasClassAt(s, i+1, quote):
		opening, closing = s[i:i+2], s[i:i+2]
	case strings.HasPrefix(s[i:], "“"):
		opening, closing = "“", "”"
	default:
		return newCandidate(s, i, findUnquotedEnd(s, i), false)
	}
	i += len(opening)
	for end := i; end < len(s) && byteClasses[s[end]] != 0; end++ {
		if s[end] == closing[0] && strings.HasPrefix(s[end:], closing) {
			return newCandidate(s, i, end, true)
		}
		if s[end] == opening[0] && strings.HasPrefix(s[end:], opening) {
			break
		}
		if s[end] == '\\' && hasClassAt(s, end+1, wordByte|quote) && (closing != "'" || s[end+1] != '\'' || hasClassAt(s, end+2, alnum)) {
			end++
		}
	}
	// There is no closing quote: the text was truncated, or the quote closed another string.
	end := findUnquotedEnd(s, i)
	return newCandidate(s, i, end, hasClassAt(s, i, alnum) && isLineEnd(s, end))
}

// findUnquotedEnd returns the end of the unquoted value at i. Punctuation is included unless it
// starts the next field or closes the enclosing construct.
func findUnquotedEnd(s string, i int) int {
	end := i
	for {
		if end = skipClass(s, end, nameByte); !hasClassAt(s, end, symbol) {
			break
		}
		if c := s[end]; c == '\\' && isOneOfAt(s, end+1, "nr\"'\r\n") || c == '<' && byteAt(s, end+1) == '/' ||
			(c == '&' || c == ';' || c == ',') && end > i && end+3 < skipClass(s, end+2, nameByte)+2 && byteAt(s, skipClass(s, end+1, nameByte)) == '=' {
			break
		}
		end++
	}
	for end > i && isOneOfAt(s, end-1, ".,;:)]}") {
		end--
	}
	return end
}

// isSecret reports whether value, associated with name by binding, is a secret.
func isSecret(s string, name secretName, binding bindingSyntax, value candidate) bool {
	switch {
	case isPlaceholder(s, value), !value.quoted && value.text[0] == '-' && !isRandom(value.text) && s[value.start-1] == ' ':
		return false
	case !value.quoted && isHexConstant(value.text), !value.quoted && binding == codeBinding && name.kind != kindPassword && isVariableName(value):
		return false
	case binding == xmlBinding:
		return strings.HasPrefix(s[value.end:], "</") && (isKeyLike(value) || name.confidence == highConfidence && !isLabel(value))
	case name.confidence == lowConfidence:
		return isKeyLike(value) && (binding == settingBinding || value.classes&letter == letter || name.kind == kindToken) && !strings.Contains(value.text, "://")
	case isRandom(value.text) && value.classes&blank == 0 && (binding != proseBinding || name.kind == kindPassword):
		return name.confidence == highConfidence && binding == settingBinding || value.quoted || !isExpression(s, value)
	case binding == proseBinding:
		return isSecretInProse(s, name, value)
	case !value.quoted && isExpression(s, value) && (binding != settingBinding || !name.uppercase), isPathOrURL(value.text):
		return false
	case name.confidence == mediumConfidence:
		if value.classes&digit != 0 && value.classes&letter != 0 && value.classes&blank == 0 {
			return len(value.text) >= 6 && (name.kind != kindToken || !strings.ContainsAny(value.text, "#*<(["))
		}
		// In parsers and caches, plain words are common values for names such as token and key.
		literal := value.quoted && (name.kind == kindSecret || name.kind == kindPassword) || !value.quoted && name.uppercase && binding == settingBinding
		return literal && len(value.text) >= 6 && !isLabel(value)
	case value.quoted:
		return !isLabel(value) && (name.kind == kindPassword || len(value.text) > 2) // accesskey="n" is HTML
	case value.classes&^(letter|hyphenOrUnderscore) != 0:
		return len(value.text) >= 4
	default:
		return isBareWordSecret(s, name, binding, value)
	}
}

// isBareWordSecret distinguishes a weak password from a variable or the start of a sentence.
func isBareWordSecret(s string, name secretName, binding bindingSyntax, value candidate) bool {
	if len(value.text) < 3 || isCommonWord(value.text) || isLabel(value) {
		return false
	}
	if binding == settingBinding {
		return name.uppercase || s[name.start] == '-' || !isOneOfAt(s, value.end, ",)") && !isAnyFold(value.text, s[name.start:name.end])
	}
	// After an equals sign, most plain words are variable names.
	startsLine := !hasClassAt(s, skipClassBackward(s, name.start, blank)-1, wordByte) && !strings.HasPrefix(s[name.start:], "self.")
	return isLineEnd(s, value.end) && (byteAt(s, name.end) == ':' || startsLine && name.kind == kindPassword && !hasSecretKeyword(value.text))
}

// isSecretInProse is isSecret for proseBinding.
func isSecretInProse(s string, name secretName, value candidate) bool {
	if name.kind != kindPassword && (name.confidence != highConfidence || !hasSuffixFold(s[:value.start], " is ")) || name.confidence != highConfidence && !value.quoted {
		return isKeyLike(value) || name.kind == kindToken && name.confidence == highConfidence && value.classes&^alnum == 0 && isRandom(value.text)
	}
	before := strings.TrimRight(s[max(0, value.start-16):value.start], "\"'`“ ")
	isExplicit := hasSuffixFold(before, " is") || hasSuffixFold(before, " by") && byteAt(s, value.start-1) == '\'' || name.uppercase && hasSuffixFold(before, "password") ||
		strings.HasSuffix(before, "==")
	switch {
	case isPathOrURL(value.text), isCommonWord(value.text), !value.quoted && isExpression(s, value):
		return false
	case isExplicit && value.quoted:
		return !isLabel(value)
	case value.classes&blank != 0 || len(value.text) < 6 || value.classes&letter == 0 && !isExplicit:
		return false
	default:
		return value.classes&digit != 0 || strings.ContainsAny(value.text[:len(value.text)-1], "!@#$^&") ||
			hasSuffixFold(before, "my password is") && isLineEnd(s, skipClass(s, value.end, dot)) && !strings.HasSuffix(value.text, "ed")
	}
}

// isKeyLike reports whether value is long, random and has only base64 and URL punctuation.
func isKeyLike(value candidate) bool {
	return len(value.text) >= 16 && value.classes&blank == 0 && isRandom(value.text) &&
		(value.classes&symbol == 0 || !strings.ContainsAny(value.text, `()[]{}<>,;:\*`))
}

// isRandom reports whether s alternates between lowercase, uppercase and digits more often than
// an identifier does.
func isRandom(s string) bool {
	changes := 0
	for i := 1; i < len(s); i++ {
		a, b := byteClasses[s[i-1]], byteClasses[s[i]]
		if a != b && a&alnum != 0 && b&alnum != 0 && (a != upper || b != lower || !hasClassAt(s, i+1, lower)) {
			changes++
		}
	}
	return len(s) >= 10 && changes*4 >= len(s)
}

// isPlaceholder reports whether value is empty, a dummy, or a reference to a secret elsewhere.
func isPlaceholder(s string, value candidate) bool {
	text := strings.TrimPrefix(value.text, `\`)
	if value.classes&alnum == 0 && !strings.ContainsFunc(text, func(r rune) bool { return r > 0x2fff }) || text[0] == ' ' || hasPlaceholderSyntax(s, value, text) {
		return true
	}
	if value.classes&symbol != 0 && (strings.Contains(text, markerPrefix) || strings.Contains(text, "${") || strings.Contains(text, "{{") || strings.HasPrefix(text, "#{")) {
		return true
	}
	return strings.Trim(text, "xX*.-") == "" || (strings.HasPrefix(s[value.end:], "...") || strings.HasSuffix(text, "...")) && len(text) < 12 ||
		hasPrefixFold(text, "your") && value.classes&digit == 0 || hasSuffixFold(text, "_here") || hasSuffixFold(text, "-here") ||
		isAnyFold(text, "null", "nil", "none", "true", "false", "undefined", "string", "redacted", "placeholder")
}

// hasPlaceholderSyntax classifies value by text[0], its first byte after an optional backslash.
func hasPlaceholderSyntax(s string, value candidate, text string) bool {
	after := strings.TrimLeft(text[1:], "$")
	switch text[0] {
	case '$': // a shell variable or command substitution
		end := skipClass(after, 0, alnum|hyphenOrUnderscore)
		classes := collectClasses(after[:end])
		return isOneOfAt(after, 0, "{(") || len(text) == 2 ||
			hasClassAt(after, 0, letter|hyphenOrUnderscore) && (classes&digit == 0 || classes&lower == 0) && (end == len(after) || isOneOfAt(after, end, ":/[>."))
	case '%': // a format verb or a Windows variable
		return len(text) <= 4 || text[len(text)-1] == '%' || after[0] == '(' || hasClassAt(after, 0, lower) && !hasClassAt(after, 1, alnum)
	case '<', '{', '[': // a template field
		return !isRandom(text) || isOneOfAt(s, value.end-1, ">}]") || !value.quoted && isOneOfAt(s, value.end, "}]")
	case '^', '~': // a dependency's version range
		return collectClasses(after) == digit|dot
	case ',', ')', '+', '.', ';': // code after a quote that closed a string
		return value.classes&blank != 0 || !value.quoted && hasClassAt(s, value.start-1, quote) || text[0] == '+' && text[len(text)-1] == '+'
	}
	return false
}

// isExpression reports whether the unquoted value looks like an expression in source code.
func isExpression(s string, value candidate) bool {
	text := strings.TrimLeft(value.text, "&*!(@:")
	end := skipClass(text, 0, nameByte)
	head := text[:end]
	switch {
	case !hasClassAt(text, 0, letter|hyphenOrUnderscore) || isRandom(head):
		return false
	case end == len(text):
		return len(text) < len(value.text) && (value.classes&digit == 0 || strings.Contains(text, "int")) || value.classes&dot != 0 && (value.classes&digit == 0 || hasSecretKeyword(text))
	case isOneOfAt(text, end, "([{<"):
		return end == len(text)-1 || text[end] == '{' && value.classes&lower != 0 && hasSecretKeyword(head) || value.classes&digit == 0 && byteAt(s, value.end) == ' ' || isOneOfAt(s, value.end, ")]},:") || strings.ContainsAny(text[end:], ")]}>") || hasClassAt(s, value.end, quote)
	default:
		return strings.HasPrefix(text[end:], "::") || strings.HasPrefix(text[end:], "?.") || text[end] == '>'
	}
}

// isHexConstant reports whether s is a hexadecimal literal of machine-word size.
func isHexConstant(s string) bool {
	return len(s) <= 19 && strings.HasPrefix(strings.TrimPrefix(s, "-"), "0x")
}

// isVariableName reports whether value is an identifier such as testRSA2048Key.
func isVariableName(value candidate) bool {
	last, _ := findLastWord(value.text, 0, len(value.text))
	return value.classes&^alnum == 0 && isAnyFold(last, "key", "secret", "token")
}

// isPathOrURL reports whether s is a path, URL or ARN, which locates a secret but is not one.
func isPathOrURL(s string) bool {
	return isOneOfAt(s, 0, "/~.") && strings.Contains(s[:min(len(s), 3)], "/") || strings.Contains(s, "://") || strings.HasPrefix(s, "arn:")
}

// isLabel reports whether value describes a secret, like API_KEY or "Enter your password".
func isLabel(value candidate) bool {
	return value.classes&digit == 0 && value.classes&^(lower|hyphenOrUnderscore) != 0 && hasSecretKeyword(value.text) ||
		value.classes == lower|hyphenOrUnderscore && strings.Contains(value.text, "_") && hasSecretKeyword(value.text)
}

// hasSecretKeyword reports whether s contains a word such as password or token.
func hasSecretKeyword(s string) bool {
	for end := len(s); end > 0; {
		word, start := findLastWord(s, 0, end)
		if isAnyFold(word, "password", "passwd", "pass", "pwd", "pw", "passphrase", "secret", "token", "key") {
			return true
		}
		end = min(start, end-1)
	}
	return false
}

// isCommonWord reports whether s often follows a secret's name in prose or type declarations.
func isCommonWord(s string) bool {
	switch strings.ToLower(s[:min(len(s), 12)]) {
	case "the", "and", "for", "not", "are", "was", "can", "has", "may", "but", "when", "with", "will", "from", "that", "this",
		"must", "only", "then", "instead", "flag", "flags", "option", "options", "argument", "parameter", "value", "switch",
		"str", "int", "any", "bool", "boolean", "number", "bytes", "text", "object", "optional", "required", "secretstr",
		"yes", "off", "empty", "unset", "missing", "wrong", "invalid", "incorrect", "correct", "hidden", "weak",
		"sha256", "sha-256", "sha512", "base64", "argon2", "argon2id", "pbkdf2", "oauth2", "utf-16":
		return true
	}
	return false
}
