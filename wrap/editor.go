package wrap

import (
	"slices"
	"strings"
	"unicode"
)

const (
	// maxLineRunes limits the length of the tracked line.
	maxLineRunes = 4 << 20
	// unknownKeyMarker marks the position in a line where a key had an unknown effect.
	unknownKeyMarker = '\x00'
)

// lineEditor emulates the key bindings that common line editors share.
type lineEditor struct {
	line       []rune
	cursor     int
	killBuffer []rune
	isInexact  bool
}

func (e *lineEditor) insertText(text string) {
	runes := []rune(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
	if capacity := maxLineRunes - len(e.line); len(runes) > capacity {
		runes, e.isInexact = runes[:capacity], true
	}
	e.line = slices.Insert(e.line, e.cursor, runes...)
	e.cursor += len(runes)
}

// applyCanonicalKey applies a key as the kernel does in canonical mode.
func (e *lineEditor) applyCanonicalKey(name string) {
	switch name {
	case "backspace", "ctrl+w", "ctrl+u":
		e.applyKey(name)
	case "tab":
		e.insertText("\t")
	default:
		e.markUnknownKey()
	}
}

// applyKey applies a key as readline and compatible editors do.
func (e *lineEditor) applyKey(name string) {
	before, after := max(e.cursor-1, 0), min(e.cursor+1, len(e.line))
	switch name {
	case "left", "ctrl+b":
		e.cursor = before
	case "right", "ctrl+f":
		e.isInexact = e.isInexact || e.cursor == after // at the end it may accept a suggestion
		e.cursor = after
	case "home", "ctrl+a":
		e.cursor = e.skipBackward(e.cursor, isRowRune)
	case "end", "ctrl+e":
		e.cursor = e.skipForward(e.cursor, isRowRune)
	case "alt+b", "alt+left", "ctrl+left":
		e.cursor = e.findWordStart(isWordRune)
	case "alt+f", "alt+right", "ctrl+right":
		e.cursor = e.findWordEnd()
	case "backspace", "ctrl+h", "shift+backspace":
		e.deleteRange(before, e.cursor)
	case "delete", "ctrl+d":
		e.deleteRange(e.cursor, after)
	case "ctrl+u":
		e.killBuffer = e.deleteRange(e.skipBackward(e.cursor, isRowRune), e.cursor)
	case "ctrl+k":
		e.killBuffer = e.deleteRange(e.cursor, e.skipForward(e.cursor, isRowRune))
	case "ctrl+w":
		e.killBuffer = e.deleteRange(e.findWordStart(isFieldRune), e.cursor)
	case "alt+backspace":
		e.killBuffer = e.deleteRange(e.findWordStart(isWordRune), e.cursor)
	case "alt+d":
		e.killBuffer = e.deleteRange(e.cursor, e.findWordEnd())
	case "ctrl+y":
		e.isInexact = true // the kill buffer differs between editors
		e.insertText(string(e.killBuffer))
	case "shift+enter", "alt+enter":
		e.insertText("\n")
	case "ctrl+l":
	default:
		e.markUnknownKey()
	}
}

func (e *lineEditor) markUnknownKey() {
	e.isInexact = true
	e.insertText(string(unknownKeyMarker))
}

func isRowRune(r rune) bool   { return r != '\n' }
func isFieldRune(r rune) bool { return !unicode.IsSpace(r) }
func isWordRune(r rune) bool  { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func (e *lineEditor) findWordStart(matches func(rune) bool) int {
	return e.skipBackward(e.skipBackward(e.cursor, func(r rune) bool { return !matches(r) }), matches)
}

func (e *lineEditor) findWordEnd() int {
	return e.skipForward(e.skipForward(e.cursor, func(r rune) bool { return !isWordRune(r) }), isWordRune)
}

func (e *lineEditor) skipBackward(index int, matches func(rune) bool) int {
	for index > 0 && matches(e.line[index-1]) {
		index--
	}
	return index
}

func (e *lineEditor) skipForward(index int, matches func(rune) bool) int {
	for index < len(e.line) && matches(e.line[index]) {
		index++
	}
	return index
}

func (e *lineEditor) deleteRange(from, to int) (removed []rune) {
	removed = slices.Clone(e.line[from:to])
	e.line, e.cursor = slices.Delete(e.line, from, to), from
	return removed
}
