package redact

import (
	"regexp"
	"sync"
)

// maxPositionalLength bounds the text that one positional rule reads, so the scan stays linear.
const maxPositionalLength = 300

// positionalRule finds a secret by its position after a keyword. Its pattern starts at the
// keyword, and ends where the value starts. A capture group, if any, must be a secret's name.
type positionalRule struct {
	keyword, kind string
	pattern       func() *regexp.Regexp
}

func newPositionalRule(keyword, kind, suffix string) positionalRule {
	return positionalRule{keyword, kind, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?i)` + regexp.QuoteMeta(keyword) + suffix) })}
}

var positionalRules = []positionalRule{
	newPositionalRule(":5432:", kindPassword, `[\w*-]+:[\w*.-]+:`), // .pgpass
	newPositionalRule(`variable "`, kindSecret, `(\w+)" *\{[^{}]*?\bdefault *= *`),
	newPositionalRule("secret set ", kindSecret, `\w+ +(?:--body|-b)[ =]`),
	newPositionalRule("jwt.sign(", kindSecret, `(?:[\w.]+|\{[^{}\n]*\}), *`),
	newPositionalRule("jwt.verify(", kindSecret, `[\w.]+, *`),
	newPositionalRule("creds", kindPassword, `(?: are| is|:) +[\w.@-]+:`),
	newPositionalRule("credentials", kindPassword, `(?: are| is|:) +[\w.@-]+:`),
}

func (r positionalRule) scan(sc *scanner, i int) {
	if i < sc.positionalEnd {
		return
	}
	s := sc.text
	match := r.pattern().FindStringSubmatchIndex(s[i:min(len(s), i+maxPositionalLength)])
	if match == nil || len(match) > 2 && classifyName(s, i+match[2], i+match[3]).confidence < mediumConfidence {
		return
	}
	value := readCandidate(s, i+match[1])
	sc.positionalEnd = value.end
	isVariable := !value.quoted && (r.kind != kindPassword && !isKeyLike(value) || value.classes&^letter == 0 && !isRandom(value.text))
	if len(value.text) >= 6 && !isVariable && !isPlaceholder(s, value) && !isLabel(value) && (!isPathOrURL(value.text) || isKeyLike(value)) && value.text[0] != ':' {
		sc.addValue(r.kind, value)
	}
}
