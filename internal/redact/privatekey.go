package redact

import "strings"

const (
	// maxKeyLineGap is the number of other bytes allowed between two lines of a key, such as PEM
	// headers, a log prefix, or string quotes in source code.
	maxKeyLineGap = 200
	// minKeyLineLength is the minimum length of a base64 run that counts as a line of a key.
	minKeyLineLength = 40
)

// scanPrivateKey matches a PEM, OpenSSH, PGP or PuTTY key. It follows base64 runs instead of
// lines, because the lines of a pasted key may be escaped, indented, joined or truncated.
func (sc *scanner) scanPrivateKey(i int) {
	s := sc.text
	headerEnd := i + len("private-lines:")
	if !hasPrefixFold(s[i:], "private") {
		if headerEnd = findArmorEnd(s, i); headerEnd < 0 {
			return
		}
	}
	key := Finding{Kind: kindPrivateKey, Start: i, End: headerEnd}
	for key.Start > max(i-5, sc.keyEnd) && s[key.Start-1] == '-' {
		key.Start--
	}
	if complete := extendKey(s, &key); !complete {
		sc.openKeyStart = min(sc.openKeyStart, key.Start)
	}
	if key.End > headerEnd {
		sc.addKey(key)
	}
}

// extendKey advances key.End from the end of the header to the end of the key. complete is
// false if text appended to s could continue the key.
func extendKey(s string, key *Finding) (complete bool) {
	headerEnd := key.End
	adjacent := true // only whitespace and line breaks since key.End
	for i := key.End; i < len(s); {
		switch end := findBase64End(s, i); {
		case i-key.End > maxKeyLineGap || s[i] == '[' && parseMarkerKind(s[i:]) != "":
			return true
		case end == i && s[i] == '\\' && isOneOfAt(s, i+1, "nr"):
			i += 2
		case end == i:
			adjacent = adjacent && isOneOfAt(s, i, " \t\r\n\\")
			i++
		case (s[i-1] == '-' || s[i-2] == '-') && isAnyFold(s[i:end], "BEGIN", "END", "Lines"):
			if s[i] == 'E' && key.End > headerEnd {
				key.End = max(end, findArmorEnd(s, i))
			}
			return true
		default:
			run := s[i:end]
			isKeyLine := len(run) >= minKeyLineLength && collectClasses(run)&upper != 0
			isPadded := key.HighConfidence && strings.HasSuffix(run, "==") && isLineEnd(s, end)
			if adjacent = isKeyLine || len(run) >= 4 && (isPadded || adjacent && collectClasses(run[1:]) != lower); adjacent {
				key.End, key.HighConfidence = end, key.HighConfidence || isKeyLine
			}
			i = end
		}
	}
	return false
}

// findArmorEnd returns the end of a private key's BEGIN or END line at i, or -1 if there is none.
func findArmorEnd(s string, i int) int {
	if byteAt(s, i-1) != '-' && byteAt(s, i-2) != '-' {
		return -1
	}
	end := skipClass(s[:min(len(s), i+60)], i, upper|digit|blank)
	if !strings.Contains(s[i:end], "PRIVATE KEY") || byteAt(s, end) != '-' {
		return -1
	}
	return skipClass(s[:min(len(s), end+5)], end, hyphenOrUnderscore)
}

func findBase64End(s string, i int) int {
	for {
		switch i = skipClass(s, i, alnum); {
		case isOneOfAt(s, i, "+/="):
			i++
		case strings.HasPrefix(s[i:], `\/`):
			i += 2
		default:
			return i
		}
	}
}
