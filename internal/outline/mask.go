package outline

import (
	"strings"
	"unicode/utf8"
)

// maskCommentsAndLiterals replaces comments and the contents of literals with spaces. All other
// bytes, and all newlines, keep their offsets.
func maskCommentsAndLiterals(language Language, source string) string {
	code := []byte(source)
	for i := 0; i < len(source); i++ {
		if strings.IndexByte("/#\"'`", source[i]) < 0 {
			continue
		}
		length, delimiterLength := measureCommentOrLiteral(language, source[:i], source[i:])
		for j := i + delimiterLength; j < i+length-delimiterLength; j++ {
			if code[j] != '\n' {
				code[j] = ' '
			}
		}
		i += max(length-1, 0)
	}
	return string(code)
}

// measureCommentOrLiteral returns the length of the comment or literal at the start of rest, or
// 0. delimiterLength is the number of bytes at each end to leave unmasked.
func measureCommentOrLiteral(language Language, before, rest string) (length, delimiterLength int) {
	switch c := rest[0]; {
	case language == Python && c == '#', language != Python && strings.HasPrefix(rest, "//"):
		line, _, _ := strings.Cut(rest, "\n")
		return len(line), 0
	case language != Python && strings.HasPrefix(rest, "/*"):
		return measureThrough(rest, 2, "*/"), 0
	case (language == Python || language == Java) && (strings.HasPrefix(rest, `"""`) || strings.HasPrefix(rest, "'''")):
		return measureQuotedLiteral(rest, rest[:3], len(rest)), 1
	case c == '`' && language == Go:
		return measureThrough(rest, 1, "`"), 1
	case c == '`' && language == JavaScript:
		return measureTemplateLiteral(rest), 1
	case c == '"' && language == Rust:
		if prefix := strings.TrimRight(before, "#"); strings.HasSuffix(prefix, "r") {
			return measureThrough(rest, 1, `"`+before[len(prefix):]), 1
		}
		return measureQuotedLiteral(rest, `"`, len(rest)), 1
	case c == '\'' && language == Rust && !isCharLiteral(rest): // a lifetime
	case c == '"', c == '\'', c == '/' && language == JavaScript && isOperandPosition(before):
		line, _, _ := strings.Cut(rest, "\n")
		return measureQuotedLiteral(rest, rest[:1], len(line)), 1
	}
	return 0, 0
}

// measureThrough returns the offset after the first terminator in text[start:], or len(text).
func measureThrough(text string, start int, terminator string) int {
	if i := strings.Index(text[start:], terminator); i >= 0 {
		return start + i + len(terminator)
	}
	return len(text)
}

// measureQuotedLiteral returns the length of a literal with backslash escapes, or 0 if it does
// not close within limit bytes, as with an apostrophe in JSX text or a division operator.
func measureQuotedLiteral(text, quote string, limit int) int {
	inClass := false // in a regular expression's character class, a slash is not the terminator
	for i := len(quote); i < limit; i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case quote == "/" && (c == '[' || c == ']'):
			inClass = c == '['
		case c == quote[0] && !inClass && strings.HasPrefix(text[i:], quote):
			return i + len(quote)
		}
	}
	return 0
}

// measureTemplateLiteral returns the length of a JavaScript template literal, which may nest.
func measureTemplateLiteral(text string) int {
	openDelimiters := []byte{'`'}
	for i := 1; i < len(text); i++ {
		switch c, innermost := text[i], openDelimiters[len(openDelimiters)-1]; {
		case c == '\\':
			i++
		case c == '`' && innermost == '`', c == '}' && innermost == '{':
			if openDelimiters = openDelimiters[:len(openDelimiters)-1]; len(openDelimiters) == 0 {
				return i + 1
			}
		case c == '`', c == '{' && (innermost == '{' || text[i-1] == '$'):
			openDelimiters = append(openDelimiters, c)
		}
	}
	return len(text)
}

func isCharLiteral(text string) bool {
	_, size := utf8.DecodeRuneInString(text[1:])
	return strings.HasPrefix(text, `'\`) || strings.HasPrefix(text[1+size:], "'")
}

// isOperandPosition reports whether a slash that follows before starts a regular expression.
func isOperandPosition(before string) bool {
	before = strings.TrimRight(before, " \t\r\n")
	return before == "" || strings.IndexByte("(,=:[!&|?;", before[len(before)-1]) >= 0 || strings.HasSuffix(before, "return") || strings.HasSuffix(before, "=>")
}
