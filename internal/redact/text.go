// Package redact removes secrets from text before it is stored, and terminal control sequences
// from text before it is displayed.
package redact

import (
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

const (
	markerPrefix = "[REDACTED:"

	// maxPasses keeps String linear on input crafted so that each marker exposes another secret.
	// Such input is replaced by a single marker.
	maxPasses = 6
)

// Text is free text whose secrets have been replaced by markers such as
// [REDACTED:password]. The zero value is empty. Texts are comparable.
type Text struct {
	text string
}

// String replaces the secrets in s with markers and preserves all other bytes. It is idempotent.
func String(s string) Text {
	// A new marker can create the word boundary that a rule requires for the adjacent word.
	for range maxPasses {
		findings := FindSecrets(s)
		if len(findings) == 0 {
			return Text{s}
		}
		s = replaceFindings(s, findings)
	}
	return Text{markerPrefix + kindSecret + "]"}
}

// WrapStored converts s, which was redacted before it was stored, without rescanning it. Only
// the ledger may call it.
func WrapStored(s string) Text { return Text{s} }

func (t Text) String() string { return t.text }

// IsZero reports whether t is empty.
func (t Text) IsZero() bool { return t.text == "" }

// CountMarkers returns the number of markers of each kind in t.
func (t Text) CountMarkers() map[string]int {
	counts := map[string]int{}
	for marker := findNextMarker(t.text, 0); marker.Kind != ""; marker = findNextMarker(t.text, marker.End) {
		counts[marker.Kind]++
	}
	return counts
}

// MarshalText encodes t as a plain string in JSON.
func (t Text) MarshalText() ([]byte, error) { return []byte(t.text), nil }

// UnmarshalText redacts data, so that decoding cannot bypass String.
func (t *Text) UnmarshalText(data []byte) error {
	*t = String(string(data))
	return nil
}

func replaceFindings(s string, findings []Finding) string {
	var b strings.Builder
	b.Grow(len(s))
	copiedEnd := 0
	for _, f := range findings {
		b.WriteString(s[copiedEnd:f.Start])
		b.WriteString(markerPrefix)
		b.WriteString(f.Kind)
		b.WriteByte(']')
		copiedEnd = f.End
	}
	b.WriteString(s[copiedEnd:])
	return b.String()
}

// SanitizeText makes s safe to write to a terminal. It removes escape sequences, bidirectional
// controls, and control characters except newline and tab. Invalid UTF-8 becomes U+FFFD.
func SanitizeText(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			return -1
		}
		return r
	}, ansi.Strip(strings.ToValidUTF8(s, "\ufffd")))
}

// SanitizeLine returns SanitizeText(s) as one line of at most width columns, ending in an
// ellipsis if it was truncated. If width <= 0 there is no limit.
func SanitizeLine(s string, width int) string {
	line := strings.Join(strings.Fields(SanitizeText(s)), " ")
	if width <= 0 {
		return line
	}
	return ansi.Truncate(line, width, "…")
}
