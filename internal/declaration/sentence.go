package declaration

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// asciiTerminators end a sentence only before a space. wideTerminators always do.
	asciiTerminators = ".!?"
	wideTerminators  = "。！？؟፧።։।\u037E⁇⁈⁉‽❓❔﹖"
	// questionMarks make a sentence a question wherever they occur in it.
	questionMarks  = "？؟፧՞¿\u037E⁇⁈⁉‽❓❔﹖"
	quotationMarks = `"'“”‘’«»「」『』`
)

// sentence is a sentence of a line.
type sentence struct {
	lineIndex int
	// start and end are offsets in the message.
	start, end int
	// words is the result of normalizeWords, without code, URLs and quotations.
	words           string
	hasQuestionMark bool
}

// splitSentences returns the sentences of source, which has the index lineIndex.
func splitSentences(source line, lineIndex int) []sentence {
	text := maskQuotations(maskTokens(maskCodeSpans(source.text)))
	if source.kind == tableLine {
		text = strings.ReplaceAll(text, "|", " ")
	}
	var sentences []sentence
	offset, isGreek := source.end-len(text), isMostlyGreek(text)
	for text != "" {
		length, hasQuestionMark := measureSentence(text, isGreek)
		if strings.ContainsFunc(text[:length], isWordRune) {
			hasQuestionMark = hasQuestionMark || strings.ContainsAny(text[:length], questionMarks)
			sentences = append(sentences, sentence{lineIndex, offset, offset + length, normalizeWords(text[:length]), hasQuestionMark})
		}
		text, offset = text[length:], offset+length
	}
	return sentences
}

// measureSentence returns the length of the first sentence of text, and whether it ends with an
// ASCII question mark. In Greek that is the semicolon.
func measureSentence(text string, isGreek bool) (length int, hasQuestionMark bool) {
	skipUntil := 0
	for i, r := range text {
		isGreekMark := isGreek && r == ';'
		if i < skipUntil || !isGreekMark && !strings.ContainsRune(asciiTerminators+wideTerminators, r) {
			continue
		}
		rest := strings.TrimLeftFunc(text[i+utf8.RuneLen(r):], isTrailingRune)
		skipUntil = len(text) - len(rest)
		hasQuestionMark = isGreekMark || strings.Contains(text[i:skipUntil], "?")
		next, _ := utf8.DecodeRuneInString(rest)
		isBeforeBoundary := rest == "" || unicode.IsSpace(next) || isUnspacedScript(next)
		if r >= utf8.RuneSelf || isBeforeBoundary && (r != '?' || !isOperator(text[:i], rest)) {
			return skipUntil, hasQuestionMark
		}
	}
	return len(text), false
}

// isTrailingRune reports whether r can follow a terminator in the same sentence.
func isTrailingRune(r rune) bool {
	return strings.ContainsRune(asciiTerminators+quotationMarks+"*_~)]）】\uFE0F\u200D\u200E\u200F", r) || r >= utf8.RuneSelf && unicode.IsSymbol(r)
}

// isOperator reports whether the "?" between before and after is code that has no backticks, as
// in "a ? b : c", "id = ?" or "empty? returns true".
func isOperator(before, after string) bool {
	const contextBytes = 80 // bounds the work for each question mark
	if containsPhrase(normalizeWords(before[:min(len(before), contextBytes)]), interrogativePhrases) {
		return false
	}
	after = strings.TrimSpace(after[:min(len(after), contextBytes)])
	next, _ := utf8.DecodeRuneInString(after)
	previous, _ := utf8.DecodeLastRuneInString(strings.TrimRight(before, " "))
	hasSpaceBefore := strings.HasSuffix(before, " ") // also French typography
	return next >= 'a' && next <= 'z' && !strings.HasPrefix(after, "or ") && !strings.HasPrefix(after, "y/n") ||
		strings.ContainsRune("=(,$", previous) || hasSpaceBefore && strings.Contains(after, " : ") && !unicode.IsUpper(next)
}

// maskTokens replaces the URLs and regular expressions in text with "X". Punctuation at the end of
// a URL belongs to the sentence.
func maskTokens(text string) string {
	var masked strings.Builder
	for text != "" {
		length := strings.IndexFunc(text, func(r rune) bool { return r <= ' ' || r >= utf8.RuneSelf })
		if length < 0 {
			length = len(text)
		}
		token, maskLength := text[:max(length, 1)], 0
		switch {
		case strings.Contains(token, ".*?"), strings.Contains(token, ".+?"), strings.Contains(token, "(?"),
			strings.Contains(token, `\`) && strings.ContainsAny(token, "+*(["), token[0] == '^':
			maskLength = len(token)
		case strings.Contains(token, "://"):
			maskLength = len(strings.TrimRight(token, asciiTerminators+`*_)"'`))
		}
		masked.WriteString(strings.Repeat("X", maskLength))
		masked.WriteString(token[maskLength:])
		text = text[len(token):]
	}
	return masked.String()
}

// maskQuotations replaces the quotations inside a statement with "X", as in: The dialog shows
// "Are you sure?". It keeps a quotation that starts text, or that ends a question.
func maskQuotations(text string) string {
	const contextBytes = 80 // bounds the work for each quotation
	masked := []byte(text)
	for _, pair := range [...][2]string{{`"`, `"`}, {"“", "”"}, {"«", "»"}, {"「", "」"}} {
		for rest := text; ; {
			before, quoted, _ := strings.Cut(rest, pair[0])
			quoted, after, isClosed := strings.Cut(quoted, pair[1])
			if !isClosed {
				break
			}
			rest = after
			if index := strings.LastIndex(before, ". "); index >= 0 {
				before = before[index+1:]
			}
			introduction := normalizeWords(before[:min(len(before), contextBytes)])
			isWholeSentence := !strings.ContainsFunc(before, isWordRune) && !strings.ContainsFunc(after[:min(len(after), contextBytes)], isWordRune)
			if !isWholeSentence && !containsPhrase(introduction, interrogativePhrases+"|question") {
				copy(masked[len(text)-len(after)-len(pair[1])-len(quoted):], strings.Repeat("X", len(quoted)))
			}
		}
	}
	return string(masked)
}

func isMostlyGreek(text string) bool {
	greekCount, otherCount := 0, 0
	for _, r := range text {
		if unicode.Is(unicode.Greek, r) {
			greekCount++
		} else if unicode.IsLower(r) {
			otherCount++
		}
	}
	return greekCount*2 > otherCount
}

func isWordRune(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r)
}

// isUnspacedScript reports whether r is from a script in which a phrase needs no space around it.
func isUnspacedScript(r rune) bool {
	return r >= 0x0E00 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)
}

// normalizeWords returns the words of text in lower case, separated by one space, in the form
// " ^ first second $ ". It reads only the first 4 KiB of text.
func normalizeWords(text string) string {
	words := strings.FieldsFunc(strings.ToLower(text[:min(len(text), 4<<10)]), func(r rune) bool {
		return !isWordRune(r) && (!unicode.IsMark(r) || r == '\uFE0F')
	})
	return " ^ " + strings.Join(words, " ") + " $ "
}

// containsPhrase reports whether words, a result of normalizeWords, contains one of phrases, which
// are separated by "|". In a phrase, "^" and "$" match the start and the end.
func containsPhrase(words, phrases string) bool {
	for phrase := range strings.SplitSeq(phrases, "|") {
		if !strings.Contains(words, phrase) {
			continue
		}
		if first, _ := utf8.DecodeRuneInString(strings.TrimPrefix(phrase, "^ ")); isUnspacedScript(first) || strings.Contains(words, " "+phrase+" ") {
			return true
		}
	}
	return false
}
