package redact

import "strings"

// byteClass is a bit set of character classes.
type byteClass uint8

const (
	lower              byteClass = 1 << iota
	upper                        // A to Z
	digit                        // 0 to 9
	hyphenOrUnderscore           // - and _
	dot                          // .
	symbol                       // other punctuation, and all non-ASCII bytes
	quote                        // " ' `
	blank                        // space and tab; control characters have no class

	letter   = lower | upper
	alnum    = letter | digit
	nameByte = alnum | hyphenOrUnderscore | dot
	wordByte = nameByte | symbol
)

var byteClasses = func() (table [256]byteClass) {
	for c := '!'; c < 256; c++ {
		table[c] = symbol
	}
	for class, members := range map[byteClass]string{
		lower: "abcdefghijklmnopqrstuvwxyz", upper: "ABCDEFGHIJKLMNOPQRSTUVWXYZ", digit: "0123456789",
		hyphenOrUnderscore: "-_", dot: ".", quote: "\"'`", blank: " \t", 0: "\x7f",
	} {
		for _, c := range members {
			table[c] = class
		}
	}
	return table
}()

// byteAt returns s[i], or 0 if i is out of range.
func byteAt(s string, i int) byte {
	if i < 0 || i >= len(s) {
		return 0
	}
	return s[i]
}

func hasClassAt(s string, i int, c byteClass) bool { return byteClasses[byteAt(s, i)]&c != 0 }

func isOneOfAt(s string, i int, members string) bool {
	return strings.IndexByte(members, byteAt(s, i)) >= 0
}

// skipClass returns the first index at or after i whose byte is not in c.
func skipClass(s string, i int, c byteClass) int {
	for i < len(s) && byteClasses[s[i]]&c != 0 {
		i++
	}
	return i
}

// skipPrefix returns the index after prefix if s[i:] starts with it, and i otherwise.
func skipPrefix(s string, i int, prefix string) int {
	return len(s) - len(strings.TrimPrefix(s[i:], prefix))
}

// skipClassBackward returns the start of the run of bytes in c that ends at i.
func skipClassBackward(s string, i int, c byteClass) int {
	for i > 0 && byteClasses[s[i-1]]&c != 0 {
		i--
	}
	return i
}

func collectClasses(s string) (classes byteClass) {
	for i := range len(s) {
		classes |= byteClasses[s[i]]
	}
	return classes
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func hasSuffixFold(s, suffix string) bool {
	return len(s) >= len(suffix) && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}

// isWordStart reports whether a word can start at i. The last letter of \n, %3D or an ANSI
// color sequence is not part of the following word.
func isWordStart(s string, i int) bool {
	if !hasClassAt(s, i-1, alnum) || byteAt(s, i-2) == '\\' || byteAt(s, i-3) == '%' {
		return true
	}
	i = skipClassBackward(s, i-1, digit)
	return isOneOfAt(s, i-1, "[;")
}

// isLineEnd reports whether only whitespace or a comment follows i on its line.
func isLineEnd(s string, i int) bool {
	next := skipClass(s, i, blank)
	return next == len(s) || isOneOfAt(s, next, "\r\n") || next > i && s[next] == '#' || strings.HasPrefix(s[next:], `\n`)
}
