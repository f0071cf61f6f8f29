package redact

import "strings"

// measureInvisiblePrefix returns the length of the invisible element at the start of s, or 0:
// an ANSI escape sequence (raw or JSON-escaped), a NUL as in UTF-16, or a zero-width character.
func measureInvisiblePrefix(s string) int {
	switch s[0] {
	case 0:
		return 1
	case 0x1b:
		return measureEscapeSequence(s, 1)
	case '\\':
		if byteAt(s, 1) == 'u' && hasPrefixFold(s, `\u001b`) {
			return measureEscapeSequence(s, len(`\u001b`))
		}
	case 0xe2:
		if r := s[:min(3, len(s))]; len(r) == 3 &&
			("\u200b" <= r && r <= "\u200f" || "\u202a" <= r && r <= "\u202e" || "\u2060" <= r && r <= "\u2069") {
			return 3
		}
	}
	return 0
}

// measureEscapeSequence returns the length of the sequence whose ESC is s[:i], or 0.
func measureEscapeSequence(s string, i int) int {
	if strings.HasPrefix(s[i:], "(B") {
		return i + 2
	}
	if byteAt(s, i) != '[' {
		return 0
	}
	for i++; i < len(s) && '0' <= s[i] && s[i] <= '?'; {
		i++
	}
	if !hasClassAt(s, i, letter) {
		return 0
	}
	return i + 1
}

func canStartInvisible(c byte) bool { return c == 0 || c == 0x1b || c == '\\' || c == 0xe2 }

func stripInvisible(s string) string {
	var visible strings.Builder
	copiedEnd := 0
	for i := 0; i < len(s); i++ {
		if !canStartInvisible(s[i]) {
			continue
		}
		if n := measureInvisiblePrefix(s[i:]); n > 0 {
			visible.Grow(len(s) - copiedEnd)
			visible.WriteString(s[copiedEnd:i])
			copiedEnd = i + n
			i = copiedEnd - 1
		}
	}
	if copiedEnd == 0 {
		return s
	}
	visible.WriteString(s[copiedEnd:])
	return visible.String()
}

// offsetMap maps offsets in stripInvisible(text) to offsets in text.
type offsetMap struct {
	text                          string
	originalOffset, visibleOffset int
}

// findOriginalOffset maps one offset. Successive calls must pass non-decreasing offsets.
func (m *offsetMap) findOriginalOffset(offset int) int {
	for {
		if n := measureInvisiblePrefix(m.text[m.originalOffset:]); n > 0 {
			m.originalOffset += n
			continue
		}
		if m.visibleOffset == offset {
			return m.originalOffset
		}
		m.originalOffset++
		m.visibleOffset++
	}
}
