package declaration

import (
	"bytes"
	"iter"
	"strings"
	"unicode"
)

type lineKind int

const (
	proseLine lineKind = iota
	headingLine
	listLine // a list item, or an indented line that continues one
	tableLine
	quoteLine
)

// line is a line of a message that is neither blank nor in a code block.
type line struct {
	kind lineKind
	// text has no indentation, block marker or trailing space.
	text string
	// start and end are the offsets in the message of the block marker and of the end of text.
	start, end int
}

// scanLines yields the lines of message. An unclosed code fence extends to the end of message.
func scanLines(message string) iter.Seq[line] {
	return func(yield func(line) bool) {
		var openFence string
		offset, isInList, isInParagraph := 0, false, false
		for raw := range strings.Lines(message) {
			content := strings.TrimRightFunc(raw, unicode.IsSpace)
			end := offset + len(content)
			offset += len(raw)
			isIndented := strings.HasPrefix(content, "    ") || strings.HasPrefix(content, "\t")
			trimmed := strings.TrimLeftFunc(content, unicode.IsSpace)
			kind, text := cutBlockMarker(trimmed)
			fence := findFence(text)
			switch {
			case openFence != "":
				if fence == text && strings.HasPrefix(fence, openFence) && (kind == proseLine || kind == quoteLine) {
					openFence = ""
				}
			case fence != "":
				openFence, isInParagraph = fence, false
			case strings.Trim(text, "-*_= ") == "": // blank, or a thematic break
				isInParagraph = false
			case isIndented && !isInList && !isInParagraph && kind != listLine: // an indented code block
			default:
				if kind == proseLine && isInList && len(trimmed) < len(content) {
					kind = listLine
				}
				isInList, isInParagraph = kind == listLine, true
				if !yield(line{kind, text, end - len(trimmed), end}) {
					return
				}
			}
		}
	}
}

// cutBlockMarker returns the kind of the line text, and text without the marker of that kind.
func cutBlockMarker(text string) (lineKind, string) {
	if strings.HasPrefix(text, ">") {
		return quoteLine, strings.TrimLeft(text, "> \t")
	}
	if strings.HasPrefix(text, "|") {
		return tableLine, text
	}
	marker, rest, hasSpace := strings.Cut(text, " ")
	if !hasSpace {
		return proseLine, text
	}
	rest = strings.TrimSpace(rest)
	label := strings.Trim(marker, "*(")
	suffix := strings.TrimLeft(label, "0123456789")
	switch {
	case strings.Trim(marker, "#") == "":
		return headingLine, strings.TrimSuffix(rest, " "+marker)
	case marker == "-", marker == "*", marker == "+", marker == "•",
		suffix != label && (suffix == "." || suffix == ")"),
		len(label) == 2 && (label[1] == ')' || label[1] == '.' && label[0] >= 'A' && label[0] <= 'F'):
		return listLine, rest
	}
	return proseLine, text
}

// findFence returns the code fence that text starts with, or "".
func findFence(text string) string {
	if !strings.HasPrefix(text, "```") && !strings.HasPrefix(text, "~~~") {
		return ""
	}
	info := strings.TrimLeft(text, text[:1])
	if strings.Contains(info, "```") { // a code span
		return ""
	}
	return text[:len(text)-len(info)]
}

// maskCodeSpans replaces each byte of the code spans in text with "X", so offsets stay valid.
func maskCodeSpans(text string) string {
	if !strings.Contains(text, "`") {
		return text
	}
	// A run of backticks opens a span only if a run of the same length follows it.
	lastStartByLength := map[int]int{}
	for start, length := range scanBacktickRuns(text) {
		lastStartByLength[length] = start
	}
	masked := []byte(text)
	openStart, openLength := 0, 0
	for start, length := range scanBacktickRuns(text) {
		switch {
		case length == openLength:
			copy(masked[openStart:], bytes.Repeat([]byte("X"), start+length-openStart))
			openLength = 0
		case openLength == 0 && lastStartByLength[length] > start:
			openStart, openLength = start, length
		}
	}
	return string(masked)
}

// scanBacktickRuns yields the offset and length of each run of backticks in text.
func scanBacktickRuns(text string) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for rest := text; ; {
			index := strings.IndexByte(rest, '`')
			if index < 0 {
				return
			}
			run := rest[index:]
			rest = strings.TrimLeft(run, "`")
			if !yield(len(text)-len(run), len(run)-len(rest)) {
				return
			}
		}
	}
}
