package declaration

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	summaryLabel = "summary"
	// maxSeparateSubjectRunes limits a subject on the line after its label. A longer line is a report.
	maxSeparateSubjectRunes = 120
)

// findSummary returns the subject of the last summary line in message, or "".
func findSummary(message string) string {
	var (
		summary string
		// tentative is a subject in a block quote or on the line after its label. Both forms also
		// occur in reports, so it counts only if nothing but a closing courtesy follows.
		tentative  string
		previous   line
		afterLabel bool
	)
	for current := range scanLines(message) {
		if tentative != "" && !isCourtesy(normalizeWords(current.text)) {
			tentative = ""
		}
		subject, hasLabel := cutSummaryLabel(current.text)
		if hasLabel && (current.kind == tableLine || introducesExample(previous.text)) {
			hasLabel = false
		}
		switch {
		case hasLabel && current.kind == quoteLine:
			if previous.kind != quoteLine && !endsWithColon(previous.text) && isSubject(subject) {
				tentative = subject
			}
		case hasLabel && isSubject(subject):
			summary, tentative = subject, ""
		case afterLabel && current.kind == proseLine:
			if subject := trimDecoration(current.text); isSeparateSubject(subject) {
				tentative = subject
			}
		}
		previous, afterLabel = current, hasLabel && subject == "" && current.kind != quoteLine
	}
	if tentative != "" {
		summary = tentative
	}
	return strings.ToValidUTF8(summary, "\uFFFD")
}

// cutSummaryLabel returns what follows "Summary:", if that starts the line text or a sentence in it.
func cutSummaryLabel(text string) (subject string, found bool) {
	if subject, found = cutLeadingLabel(text); found {
		return subject, true
	}
	index := max(strings.LastIndex(text, "Summary:"), strings.LastIndex(text, "Summary："), strings.LastIndex(text, "Summary**:"))
	if index <= 0 {
		return "", false
	}
	before := strings.TrimRight(text[:index], "*_`")
	lastRune, _ := utf8.DecodeLastRuneInString(strings.TrimRight(before, " *_\uFE0F"))
	startsSentence := strings.ContainsRune("。！？", lastRune) ||
		strings.HasSuffix(before, " ") && (strings.ContainsRune(".!?—", lastRune) || unicode.Is(unicode.So, lastRune))
	isInLiteral := strings.Count(before, "`")%2 == 1 || strings.Count(before, `"`)%2 == 1
	if !startsSentence || isInLiteral || strings.HasSuffix(before, "e.g. ") || strings.HasSuffix(before, "i.e. ") {
		return "", false
	}
	return cutLeadingLabel(text[len(before):])
}

// cutLeadingLabel returns the undecorated subject, if text starts with a "Summary:" label.
func cutLeadingLabel(text string) (subject string, found bool) {
	text = strings.TrimLeftFunc(text, func(r rune) bool { return r == ' ' || r == '\uFE0F' || r == '\uFEFF' || unicode.Is(unicode.So, r) })
	rest := strings.TrimLeft(text, "*_`")
	opener := text[:len(text)-len(rest)]
	if len(rest) < len(summaryLabel) || !strings.EqualFold(rest[:len(summaryLabel)], summaryLabel) {
		return "", false
	}
	rest = rest[len(summaryLabel):]
	afterColon := strings.TrimLeft(rest, "*_ \u00A0")
	isClosed := strings.ContainsAny(rest[:len(rest)-len(afterColon)], "*_")
	colon, size := utf8.DecodeRuneInString(afterColon)
	if rest = afterColon[size:]; colon != ':' && colon != '：' || strings.HasPrefix(rest, ":") {
		return "", false
	}
	switch {
	case opener == "" || isClosed:
	case strings.Contains(opener, "`"):
		// The code span must enclose the subject. A span with only the label mentions the convention.
		rest = strings.TrimRight(rest, "*_.")
		if strings.HasPrefix(rest, "`") || !strings.HasSuffix(rest, "`") {
			return "", false
		}
		rest = strings.TrimSuffix(rest, strings.Trim(opener, "*_"))
	case strings.HasPrefix(strings.TrimSpace(rest), opener[len(opener)-1:]):
		rest = strings.TrimLeft(strings.TrimSpace(rest), opener)
	default:
		rest = strings.TrimRight(rest, opener)
	}
	return trimDecoration(rest), true
}

// trimDecoration removes the emphasis, quotation marks or code span that enclose all of text.
func trimDecoration(text string) string {
	text = strings.TrimSpace(text)
	for _, pair := range [...][2]string{{"***", "***"}, {"**", "**"}, {"*", "*"}, {"__", "__"}, {"_", "_"}, {`"`, `"`}, {"“", "”"}, {"`", "`"}} {
		inner, hasOpener := strings.CutPrefix(text, pair[0])
		inner, hasCloser := strings.CutSuffix(inner, pair[1])
		isIdentifier := pair[0][0] == '_' && !strings.Contains(inner, " ")
		if hasOpener && hasCloser && !isIdentifier && !strings.Contains(inner, pair[1]) {
			text = strings.TrimSpace(inner)
		}
	}
	return text
}

// isSubject reports whether text can be a commit subject: it is no placeholder, and introduces no list.
func isSubject(text string) bool {
	if !strings.ContainsFunc(text, isWordRune) || endsWithColon(text) {
		return false
	}
	text = strings.TrimRight(text, ".")
	for _, pair := range [...]string{"<>", "[]", "{}", "()"} {
		if text[0] == pair[0] && strings.IndexByte(text, pair[1]) >= len(strings.TrimRight(text, pair[1:])) {
			return false
		}
	}
	return !containsPhrase(normalizeWords(text), placeholderPhrases)
}

// isSeparateSubject reports whether text, the line after a bare label, is one short statement.
func isSeparateSubject(text string) bool {
	return utf8.RuneCountInString(text) <= maxSeparateSubjectRunes && isSubject(text) && !strings.Contains(text, ". ") && findQuestion(text) == ""
}

// introducesExample reports whether the line text announces a sample of a summary line.
func introducesExample(text string) bool {
	return endsWithColon(text) && containsPhrase(normalizeWords(text), examplePhrases)
}

func endsWithColon(text string) bool {
	text = strings.TrimRight(text, "*_")
	return strings.HasSuffix(text, ":") || strings.HasSuffix(text, "：")
}
