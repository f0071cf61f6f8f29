package redact

import (
	"slices"
	"strings"
)

// confidence is how strongly a name implies that its value is a secret.
type confidence int

const (
	noConfidence     confidence = iota
	lowConfidence               // key and other ambiguous names: the value must look random
	mediumConfidence            // token, secret: the value must not be a plain word
	highConfidence              // password, client_secret: any literal value
)

// secretName is an identifier, flag or word of prose that suggests a secret value.
type secretName struct {
	start, end int
	kind       string
	confidence confidence
	uppercase  bool // has no lowercase letters, like an environment variable
}

// classifyName classifies s[start:end] by its last words: DB_PASSWORD and dbPassword name a
// password, but password_file and token_count do not.
func classifyName(s string, start, end int) secretName {
	name := secretName{start: start, end: end, uppercase: collectClasses(s[start:end])&lower == 0}
	lastWord, wordStart := findLastWord(s, start, end)
	if isQualifier(lastWord) {
		lastWord, wordStart = findLastWord(s, start, wordStart)
	}
	previousWord, _ := findLastWord(s, start, wordStart)
	isCompound := previousWord != ""
	if !isCompound && byteAt(s, start-1) == ' ' {
		previousWord = s[skipClassBackward(s, start-1, letter) : start-1] // as in "API key"
	}
	name.kind, name.confidence = classifyWords(previousWord, lastWord)
	if isCompound && name.uppercase && (name.confidence == mediumConfidence || name.confidence == lowConfidence && name.kind != kindSecret) {
		name.confidence++
	}
	return name
}

func classifyWords(previousWord, lastWord string) (string, confidence) {
	classify := func(kind string, fallback confidence, highConfidenceWords ...string) (string, confidence) {
		if isAnyFold(previousWord, highConfidenceWords...) {
			return kind, highConfidence
		}
		return kind, fallback
	}
	hasAnySuffix := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return hasSuffixFold(lastWord, suffix) })
	}
	switch lastWord[max(0, len(lastWord)-1):] { // the last letter rules out most comparisons
	case "d", "D", "e", "E", "s", "S", "w", "W":
		switch {
		case hasAnySuffix("password", "passwd", "passphrase", "passcode", "requirepass", "storepass", "keypass", "sshpass", "dbpass"):
			return kindPassword, highConfidence
		case isAnyFold(lastWord, "pass", "pwd", "pw"):
			return classify(kindPassword, mediumConfidence, "db", "admin", "root", "user", "smtp", "mail", "redis", "mysql")
		case isAnyFold(lastWord, "identified"):
			return kindPassword, mediumConfidence
		case isAnyFold(lastWord, "credentials", "signature"):
			return kindSecret, lowConfidence
		}
	case "y", "Y":
		switch {
		case hasAnySuffix("apikey", "accesskey", "secretkey", "authkey"):
			return kindAPIKey, highConfidence
		case !isAnyFold(lastWord, "key") || isAnyFold(previousWord, "public", "pub", "publishable", "cache", "primary", "foreign", "sort", "partition", "idempotency", "gpg", "host"):
		case isAnyFold(previousWord, "private", "signing", "encryption", "master", "account", "license", "licence", "app", "subscription", "shared"):
			return kindSecret, mediumConfidence
		default:
			return classify(kindAPIKey, lowConfidence, "api", "access", "secret", "auth")
		}
	default:
		switch {
		case isAnyFold(lastWord, "psk"):
			return kindPassword, mediumConfidence
		case hasAnySuffix("secret"):
			return classify(kindSecret, mediumConfidence, "client", "app", "api", "jwt", "session", "webhook", "signing", "consumer", "cookie")
		case hasAnySuffix("token") && !isAnyFold(previousWord, "page", "next", "continuation"):
			return classify(kindToken, mediumConfidence, "access", "auth", "api", "refresh", "bearer", "bot", "secret")
		case isAnyFold(lastWord, "authorization"):
			return kindToken, mediumConfidence
		case isAnyFold(lastWord, "auth"):
			return kindToken, lowConfidence
		case isAnyFold(lastWord, "credential", "sig", "salt", "pat"):
			return kindSecret, lowConfidence
		}
	}
	return "", noConfidence
}

// isQualifier reports whether word is a suffix that only distinguishes secrets, such as prod.
func isQualifier(word string) bool {
	return isAnyFold(word, "prod", "production", "staging", "dev", "live", "old", "new", "value", "base", "hex", "confirmation")
}

// findLastWord returns the last word of the snake_case or camelCase name s[start:end], without
// trailing digits, and the word's offset in s.
func findLastWord(s string, start, end int) (string, int) {
	s = s[start:end]
	s = s[:skipClassBackward(s, len(s), digit|hyphenOrUnderscore|dot)]
	i := skipClassBackward(s, len(s), lower)
	if i == len(s) {
		i = skipClassBackward(s, i, upper)
	} else if hasClassAt(s, i-1, upper) {
		i--
	}
	return s[i:], start + i
}

// isAnyFold reports whether word equals one of words, ignoring case.
func isAnyFold(word string, words ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return len(w) == len(word) && strings.EqualFold(w, word) })
}
