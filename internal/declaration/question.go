package declaration

import (
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxQuestionBytes = 2000
	// maxProseBytes is how much prose, at the end of a message, is searched for a question. Code
	// blocks do not count.
	maxProseBytes = 64 << 10
)

// findQuestion returns what message asks the user, or "".
func findQuestion(message string) string {
	lines := listFinalLines(message)
	var sentences []sentence
	for i, current := range lines {
		sentences = append(sentences, splitSentences(current, i)...)
	}
	var questions []sentence
	var following followingText
	for _, current := range slices.Backward(sentences) {
		kind := lines[current.lineIndex].kind
		if asksUser(current, kind, following) {
			questions = append(questions, current)
		} else {
			following.prepend(current, kind)
		}
	}
	if len(questions) == 0 {
		return ""
	}
	slices.Reverse(questions)
	return extractQuestionText(message, lines, questions)
}

// listFinalLines returns the lines that hold the last maxProseBytes of prose in message.
func listFinalLines(message string) []line {
	var lines []line
	size := 0
	for current := range scanLines(message) {
		if len(current.text) > maxProseBytes {
			current.text, current.start = current.text[len(current.text)-maxProseBytes:], current.end-maxProseBytes
		}
		lines, size = append(lines, current), size+len(current.text)
		for size-len(lines[0].text) >= maxProseBytes {
			lines, size = lines[1:], size-len(lines[0].text)
		}
	}
	return lines
}

// followingText describes the statements after a sentence.
type followingText struct {
	nextWords         string // of the first statement, or "" if there is none
	nextKind          lineKind
	hasProse          bool
	awaitsAnswer      bool
	reportsCompletion bool
}

func (f *followingText) prepend(statement sentence, kind lineKind) {
	f.nextWords, f.nextKind = statement.words, kind
	f.hasProse = f.hasProse || kind == proseLine
	f.awaitsAnswer = f.awaitsAnswer || containsPhrase(statement.words, awaitingPhrases)
	f.reportsCompletion = f.reportsCompletion || containsPhrase(statement.words, completionPhrases)
}

// asksUser reports whether current, in a line of the given kind, expects an answer from the user.
func asksUser(current sentence, kind lineKind, following followingText) bool {
	words := current.words
	isInterrogative := current.hasQuestionMark ||
		containsPhrase(words, unmarkedQuestionPhrases) && !containsPhrase(words, statementEndings)
	switch {
	case kind == quoteLine && following.hasProse && !following.awaitsAnswer: // the message replies to a quotation
		return false
	case kind == tableLine:
		return isInterrogative && containsPhrase(words, addressPhrases)
	case isInterrogative:
		return !containsPhrase(words, courtesyQuestionPhrases) && !isRhetorical(words, kind, following)
	case containsPhrase(words, requestPhrases):
		return true
	default:
		return containsPhrase(words, replyPhrases) && !isCourtesy(words)
	}
}

// isRhetorical reports whether following answers the question words.
func isRhetorical(words string, kind lineKind, following followingText) bool {
	if following.nextWords == "" || following.awaitsAnswer || containsPhrase(words, addressPhrases) {
		return false
	}
	if containsPhrase(words, explanatoryPhrases) {
		return true
	}
	if following.nextKind == listLine && kind != listLine || following.nextKind == tableLine || containsPhrase(words, "or") { // options
		return false
	}
	return kind == headingLine || containsPhrase(following.nextWords, answerPhrases) || kind == proseLine && following.reportsCompletion
}

// isCourtesy reports whether words only offers further help, as "Let me know if you need more" does.
func isCourtesy(words string) bool {
	return containsPhrase(words, courtesyPhrases+"|"+courtesyQuestionPhrases) ||
		containsPhrase(words, replyPhrases) && containsPhrase(words, conditionalPhrases) && !containsPhrase(words, decisionPhrases)
}

// extractQuestionText returns the end of message, from the earliest context that leaves room for
// the last of questions within maxQuestionBytes.
func extractQuestionText(message string, lines []line, questions []sentence) string {
	last := questions[len(questions)-1]
	var starts []int
	for i, question := range questions {
		if i == 0 {
			starts = append(starts, findListStart(lines, question.lineIndex))
		}
		starts = append(starts, lines[question.lineIndex].start, question.start)
	}
	// Options after the question take precedence over context before it.
	end := min(len(message), last.end+maxQuestionBytes/2)
	start := max(last.start, last.end-maxQuestionBytes)
	if index := slices.IndexFunc(starts, func(start int) bool { return end-start <= maxQuestionBytes }); index >= 0 {
		start = starts[index]
	}
	text := strings.ToValidUTF8(message[start:min(len(message), start+2*maxQuestionBytes)], "")
	text = strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n"))
	if len(text) <= maxQuestionBytes {
		return text
	}
	const ellipsis = "…"
	length := maxQuestionBytes - len(ellipsis)
	for !utf8.RuneStart(text[length]) {
		length--
	}
	return text[:length] + ellipsis
}

// findListStart returns the offset of the list or table that contains or precedes lines[index],
// including its introduction. If there is none, it returns the offset of that line.
func findListStart(lines []line, index int) int {
	isOption := func(i int) bool {
		return i >= 0 && i < len(lines) && (lines[i].kind == listLine || lines[i].kind == tableLine)
	}
	if !isOption(index) && isOption(index+1) { // the options follow the question
		return lines[index].start
	}
	for isOption(index - 1) {
		index--
	}
	if isOption(index) && index > 0 && (endsWithColon(lines[index-1].text) || lines[index-1].kind == headingLine) {
		index--
	}
	return lines[index].start
}
