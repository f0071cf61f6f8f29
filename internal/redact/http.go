package redact

import "strings"

// scanBearerToken checks the token after "Bearer ", with or without a header name before it.
func (sc *scanner) scanBearerToken(i int) {
	if i < sc.contextEnd {
		return
	}
	value := readCandidate(sc.text, i+len("bearer "))
	if !isPlaceholder(sc.text, value) && !isPathOrURL(value.text) && len(value.text) >= 6 && (value.classes&digit != 0 && value.classes&letter != 0 || isRandom(value.text)) {
		sc.addValue(kindToken, value)
	}
}

// scanCookies records the long values of a Cookie or Set-Cookie header.
func (sc *scanner) scanCookies(i int) {
	s := sc.text
	colon := skipClass(s, i+len("cookie"), quote)
	if i < sc.contextEnd || byteAt(s, colon) != ':' {
		return
	}
	for i = colon + 1; ; i++ {
		equals := skipClass(s, skipClass(s, i, blank|quote), nameByte)
		if byteAt(s, equals) != '=' {
			return
		}
		for i = equals + 1; hasClassAt(s, i, wordByte) && !isOneOfAt(s, i, `;\:`); {
			i++
		}
		if value := newCandidate(s, equals+1, i, true); len(value.text) >= 12 && value.classes&digit != 0 && value.classes&letter != 0 && !isPlaceholder(s, value) {
			sc.addValue(kindCookie, value)
		}
		if byteAt(s, i) != ';' {
			return
		}
	}
}

// scanURLCredentials checks the user and password before a URL's host. Passwords are often
// pasted without percent-encoding, so they can contain @, / or #.
func (sc *scanner) scanURLCredentials(i int) {
	s := sc.text
	start := i + len("://")
	if s[i+1] == '\\' {
		start = i + len(`:\/\/`)
	}
	colon, atSign := findUserInfoDelimiters(s, start)
	if colon >= 0 && colon < atSign {
		sc.addPassword(newCandidate(s, colon+1, atSign, true))
	}
	// The user name can itself be a token.
	if user := newCandidate(s, start, skipClass(s, start, nameByte), true); atSign >= 0 && len(user.text) >= 20 && user.classes&dot == 0 && isRandom(user.text) {
		sc.addValue(kindToken, user)
	}
}

// findUserInfoDelimiters returns the offsets of the first colon and the last @ in the URL
// authority that starts at i. Each is -1 if it is absent.
func findUserInfoDelimiters(s string, i int) (colon, atSign int) {
	colon, atSign = -1, -1
	portEnd := -1
	for ; hasClassAt(s, i, wordByte); i++ {
		switch s[i] {
		case ':':
			if strings.HasPrefix(s[i:], "://") || strings.HasPrefix(s[i:], `:\/\/`) {
				return colon, atSign
			}
			if colon < 0 {
				colon, portEnd = i, skipClass(s, i+1, digit)
			}
		case '@':
			atSign = i
		case '/', '?', '#', '\\', ',', '[':
			if colon < 0 || atSign > colon || i == portEnd && i > colon+1 {
				return colon, atSign
			}
		}
	}
	return colon, atSign
}

// scanDataSourceName checks the password in user:password@tcp(host), a Go MySQL driver DSN.
func (sc *scanner) scanDataSourceName(i int) {
	start := i
	for hasClassAt(sc.text, start-1, wordByte) && sc.text[start-1] != ':' && !strings.HasSuffix(sc.text[:start], "@tcp(") {
		start--
	}
	if byteAt(sc.text, start-1) == ':' {
		sc.addPassword(newCandidate(sc.text, start, i, true))
	}
}

// addPassword records value, which is in a password position, unless it is a placeholder.
func (sc *scanner) addPassword(value candidate) {
	if !isPlaceholder(sc.text, value) && !isAnyFold(value.text, "password", "pass", "passwd", "pwd") {
		sc.addValue(kindPassword, value)
	}
}
