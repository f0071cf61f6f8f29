package redact

import (
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// minKnownLength is the length below which a value is too likely to occur in unrelated text.
const minKnownLength = 8

// knownSecrets holds the exact values that this process removes. They exist only in memory, and
// are never dropped, because a value that was replaced in its file may still be valid.
var knownSecrets struct {
	sync.Mutex
	values  []string // append-only
	sources []*Source
}

// Source returns variables as NAME=value. It is called before each scan, never concurrently, so
// it must be fast, and need return only what changed. It must not call this package's scanners.
type Source func() []string

// AddSource makes every later redaction in this process remove the values of source's
// secret-looking variables. The returned function stops the calls to source.
func AddSource(source Source) (remove func()) {
	knownSecrets.Lock()
	defer knownSecrets.Unlock()
	knownSecrets.sources = append(knownSecrets.sources, &source)
	return func() {
		knownSecrets.Lock()
		defer knownSecrets.Unlock()
		knownSecrets.sources = slices.DeleteFunc(knownSecrets.sources, func(s *Source) bool { return s == &source })
	}
}

func loadKnownValues() []string {
	knownSecrets.Lock()
	defer knownSecrets.Unlock()
	for _, source := range knownSecrets.sources {
		for _, variable := range (*source)() {
			name, value, _ := strings.Cut(variable, "=")
			for _, secret := range extractSecrets(name, value) {
				quoted := strconv.Quote(secret)
				for _, encoding := range []string{secret, quoted[1 : len(quoted)-1], url.QueryEscape(secret)} {
					if !slices.Contains(knownSecrets.values, encoding) {
						knownSecrets.values = append(knownSecrets.values, encoding)
					}
				}
			}
		}
	}
	return knownSecrets.values
}

// scanKnownValues records each occurrence of a known value.
func (sc *scanner) scanKnownValues() {
	if len(sc.text) < minKnownLength {
		return
	}
	for _, value := range loadKnownValues() {
		for end := 0; ; {
			i := strings.Index(sc.text[end:], value)
			if i < 0 {
				break
			}
			end += i + len(value)
			sc.appendFinding(Finding{Kind: kindSecret, Start: end - len(value), End: end})
		}
	}
}

// extractSecrets returns the secrets in one variable. Each line of a multi-line value is a
// separate secret, because a stream is redacted line by line.
func extractSecrets(name, value string) (secrets []string) {
	if _, address, isURL := strings.Cut(value, "://"); isURL {
		userInfo := address[:max(0, strings.LastIndexByte(address, '@'))]
		user, password, _ := strings.Cut(userInfo, ":")
		if strings.Contains(user, "/") || password == user || strings.HasPrefix(password[skipClass(password, 0, digit):], "/") {
			return nil // the @ is in the path, or the password is the public user name
		}
		decoded, _ := url.PathUnescape(password)
		return slices.DeleteFunc([]string{password, decoded}, func(s string) bool { return !isDistinctive(s, highConfidence) })
	}
	if name == "" {
		return nil
	}
	classified := classifyName(name, 0, len(name))
	if classified.confidence == noConfidence || strings.Contains(strings.ToUpper(name), "PUBLIC_") {
		return nil
	}
	if classified.kind == kindAPIKey && classified.confidence < highConfidence {
		classified.confidence = lowConfidence // as in GIT_CONFIG_KEY_0
	}
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, "-----") && isDistinctive(line, classified.confidence) {
			secrets = append(secrets, line)
		}
	}
	return secrets
}

// isDistinctive reports whether text is unlikely to occur except as the secret: it is not short,
// a single word, a path, a reference or a placeholder.
func isDistinctive(text string, nameConfidence confidence) bool {
	if len(text) < minKnownLength {
		return false
	}
	value := newCandidate(text, 0, len(text), true)
	switch {
	case isRandomToken(text) && !hasPathSyntax(text, 0, len(text)):
		return true
	case isPlaceholder(text, value), isPathOrURL(text), strings.HasPrefix(text[1:], `:\`), isDummyValue(text),
		isAnyFold(path.Ext(text), ".pem", ".key", ".json", ".txt", ".p12", ".pub", ".crt", ".yml", ".yaml"):
		return false
	case nameConfidence == lowConfidence:
		return len(text) >= 12 && (isRandom(text) || value.classes&digit != 0 && value.classes&letter != 0 && value.classes&dot == 0)
	case value.classes&^(letter|hyphenOrUnderscore|dot) == 0 || value.classes&letter == 0:
		return len(text) >= 12 || isRandom(text)
	}
	return true
}

var dummyWords = strings.Fields(`a access admin api app auth change changeit default dev development do for here in insecure is it jwt key
	local localhost me my mysql not only pass passwd password please postgres postgresql prod production redis replace root secret
	secure session set some super test testing the this to todo token unsafe use user value very`)

// isDummyValue reports whether text is a conventional default such as dev-secret or password123.
func isDummyValue(text string) bool {
	const ascendingDigits = "1234567890"
	text = strings.ToLower(text)
	if slices.ContainsFunc([]string{"changeme", "example", "placeholder", "dummy", "xxxxx"}, func(word string) bool { return strings.Contains(text, word) }) {
		return true
	}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r < 0x80 && byteClasses[r]&alnum == 0 }) {
		digitsStart := skipClassBackward(word, len(word), digit)
		isCounter := len(word)-digitsStart <= 1 || strings.HasPrefix(ascendingDigits, word[digitsStart:]) || word == "127"
		if word = word[:digitsStart]; !isCounter || word != "" && !isDummyCompound(word) {
			return false
		}
	}
	return true
}

// isDummyCompound reports whether word is a concatenation of dummyWords, such as mysecretpassword.
func isDummyCompound(word string) bool {
	return len(word) <= 32 && slices.ContainsFunc(dummyWords, func(prefix string) bool {
		rest, ok := strings.CutPrefix(word, prefix)
		return ok && (rest == "" || isDummyCompound(rest))
	})
}
