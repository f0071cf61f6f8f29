package redact

import "strings"

// The length limits of a bare token. A longer run of base64 is encoded data.
const (
	minTokenLength = 20
	maxTokenLength = 200
)

func isTokenByte(c byte) bool {
	return byteClasses[c]&(alnum|hyphenOrUnderscore) != 0 || c == '+' || c == '/'
}

// findBareTokens returns the random tokens in s, except those that overlap a vendor key in
// findings, which must be sorted.
func findBareTokens(s string, findings []Finding) (tokens []Finding) {
	// Every run of minTokenLength bytes contains one of the probed indexes.
	for probe := minTokenLength - 1; probe < len(s); probe += minTokenLength {
		if !isTokenByte(s[probe]) {
			continue
		}
		start, end := probe, probe
		for isTokenByte(byteAt(s, start-1)) {
			start--
		}
		for isTokenByte(byteAt(s, end)) {
			end++
		}
		probe = end
		if byteAt(s, start-1) == '\\' && isOneOfAt(s, start, "nrt") {
			start++
		}
		for len(findings) > 0 && (findings[0].End <= start || !findings[0].HighConfidence) {
			findings = findings[1:]
		}
		if len(findings) > 0 && findings[0].Start < end || !isRandomToken(s[start:end]) || hasPathSyntax(s, start, end) || isPublicValue(s, start, end) {
			continue
		}
		if paddedEnd := skipPrefix(s, skipPrefix(s, end, "="), "="); !hasClassAt(s, paddedEnd, alnum) {
			end = paddedEnd
		}
		tokens = append(tokens, Finding{Kind: kindToken, Start: start, End: end})
	}
	return tokens
}

// isRandomToken reports whether s has the statistics of random base62 or base64. Hexadecimal
// hashes, UUIDs and ULIDs have letters of one case, and identifiers consist of words.
func isRandomToken(s string) bool {
	if len(s) < minTokenLength || len(s) > maxTokenLength || strings.Trim(s, "0123456789abcdefABCDEFx-") == "" {
		return false
	}
	var caseChanges, classChanges, separatorCount, wordBytes int
	for i := 0; i < len(s); {
		class := byteClasses[s[i]]
		end := max(i+1, skipClass(s, i, class))
		switch {
		case class&alnum == 0:
			separatorCount += end - i
		case class == lower && end-i >= 3 && isPronounceable(s[i:end]):
			wordBytes += end - i
		}
		if next := byteClasses[byteAt(s, end)]; class&alnum != 0 && next&alnum != 0 {
			if class|next == letter {
				caseChanges++
			}
			if class != upper || skipClass(s, end, lower) < end+3 { // not the initial of a word
				classChanges++
			}
		}
		i = end
	}
	if collectClasses(s)&digit == 0 && wordBytes*6 >= len(s) {
		return false // an identifier with abbreviations
	}
	return caseChanges*8 >= len(s) && classChanges*100 >= len(s)*36 && wordBytes*3 < len(s) && separatorCount <= 2+len(s)/10
}

// isPronounceable reports whether the lowercase word has at least one vowel in four letters.
func isPronounceable(word string) bool {
	vowelCount := 0
	for i := range len(word) {
		if isOneOfAt(word, i, "aeiou") {
			vowelCount++
		}
	}
	return vowelCount*4 >= len(word)
}

// hasPathSyntax reports whether s[start:end] is part of a file name, a path or a URL's path.
func hasPathSyntax(s string, start, end int) bool {
	if extensionEnd := skipClass(s, end+1, lower); byteAt(s, end) == '.' && extensionEnd > end+1 && extensionEnd <= end+6 && !hasClassAt(s, extensionEnd, alnum) {
		return true
	}
	directory, _, hasSlash := strings.Cut(strings.TrimLeft(s[start:end], "/"), "/")
	return hasSlash && len(directory) >= 3 && collectClasses(directory)&(upper|digit) == 0 ||
		strings.Contains(s[start:end], "/") && (isOneOfAt(s, start-1, ".~") || strings.HasPrefix(s[max(0, start-1):], "://"))
}

// isPublicValue reports whether the prefix or the context of the token s[start:end] shows that it
// is a digest, an id, a public key or a line of encoded data.
func isPublicValue(s string, start, end int) bool {
	token := s[start:end]
	if i := strings.IndexAny(token, "_-"); i > 0 && isAnyFold(token[:i], "sha1", "sha256", "sha384", "sha512", "md5",
		"toolu", "srvtoolu", "mcptoolu", "tooluse", "tool", "call", "msg", "req", "resp", "chatcmpl", "ses", "session", "prt", "run", "thread", "asst", "file",
		"cus", "acct", "price", "prod", "sub", "evt") {
		return true
	}
	if size, digest, _ := strings.Cut(token, "-"); len(digest) == 27 && strings.Trim(size, "0123456789abcdef") == "" && byteAt(s, start-1) == '"' {
		return true // an ETag: a size and a SHA-1 digest
	}
	nameEnd := len(strings.TrimRight(s[max(0, start-8):start], " \t:=,\"'`\\")) + max(0, start-8)
	nameStart := skipClassBackward(s[max(0, nameEnd-32):nameEnd], min(nameEnd, 32), nameByte) + max(0, nameEnd-32)
	lastWord, _ := findLastWord(s, nameStart, nameEnd)
	if isAnyFold(lastWord, "id", "sha", "md", "hash", "digest", "checksum", "integrity", "etag", "fingerprint", "nonce") ||
		isAnyFold(s[nameStart:nameEnd], "h1") || strings.HasSuffix(s[:start], "base64,") || strings.HasPrefix(token, "AAAA") {
		return true
	}
	// A line of a certificate or of MIME data follows a header, or another full line.
	before := s[max(0, start-maxTokenLength):start]
	previous := strings.TrimRight(before, " \t\r\n")
	if !strings.Contains(before[len(previous):], "\n") {
		return false
	}
	previous = strings.TrimSpace(previous[strings.LastIndexByte(previous, '\n')+1:])
	return strings.HasSuffix(previous, "-----") && strings.Contains(previous, "BEGIN") ||
		(len(previous) == 64 || len(previous) == 76) && collectClasses(previous)&(blank|quote|dot|hyphenOrUnderscore|letter) == letter
}
