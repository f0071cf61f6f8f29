// Package knowledge owns the project's facts and the briefing generated from them.
//
// A fact is proposed as an amendment to an attempt's work, and becomes active when that work is
// accepted. Amendments are applied to the accepted head's knowledge in the transaction of the
// acceptance, so they never need a merge. Whether a fact's supporting code has changed is
// computed from file content and not stored, so it is correct however the branch was moved.
package knowledge

import (
	"cmp"
	"strings"
	"time"
	"unicode/utf8"

	"hop/internal/policy"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// These limits keep the briefing short and fast to load.
const (
	MaxFacts      = 500 // active at one time
	MaxTextLength = 500 // characters
	MaxLocations  = 10
)

// DefaultType is the type of a fact whose statement specifies none.
const DefaultType ledger.FactType = "decision"

type factType struct {
	name     ledger.FactType
	longName string // an alias for name
	heading  string
}

// factTypes lists the types in the order of the briefing's sections.
var factTypes = []factType{
	{"purpose", "purpose", "Purpose"},
	{"invariant", "invariant", "Invariants"},
	{"constraint", "operational constraint", "Operational constraints"},
	{"contract", "public contract", "Public contracts"},
	{DefaultType, "architectural decision", "Architectural decisions"},
	{"component", "component responsibility", "Components"},
	{"capability", "capability", "Capabilities"},
	{"issue", "known issue", "Known issues"},
	{"deprecated", "deprecated behavior", "Deprecated behavior"},
}

// ParseType parses the short or long name of a fact type.
func ParseType(input string) (ledger.FactType, error) {
	normalized := strings.NewReplacer("_", " ", "-", " ").Replace(strings.ToLower(strings.TrimSpace(input)))
	names := make([]string, len(factTypes))
	for i, t := range factTypes {
		if names[i] = string(t.name); normalized == names[i] || normalized == t.longName {
			return t.name, nil
		}
	}
	return "", usererr.New(usererr.Invalid, "%q is not a valid fact type", input).WithHint("use one of %s", strings.Join(names, ", "))
}

// Statement is an unvalidated request to change the knowledge. If Supersedes is set, an empty
// Type, Text or Locations defaults to that of the superseded fact. If Invalidates is set, only
// Reason is used.
type Statement struct {
	Type       string
	Text       string
	Locations  []string // PATH, PATH:LINE, PATH:FIRST-LAST or PATH:SYMBOL
	Confidence *float64
	Expires    string // a duration, a date, or a time in RFC 3339
	Supersedes string

	Invalidates string
	Reason      string

	SourcePosition string // the statement's position in a manifest, for error messages
}

// buildFact validates s and returns the proposed fact, which supersedes oldFact if set.
func (s Statement) buildFact(oldFact ledger.Fact, now time.Time) (fact ledger.Fact, err error) {
	fact = ledger.Fact{ID: ledger.NewFactID(), Status: ledger.FactProposed, Supersedes: oldFact.ID}
	if fact.Type, err = ParseType(cmp.Or(s.Type, string(oldFact.Type), string(DefaultType))); err != nil {
		return fact, err
	}
	if fact.Text, err = sanitizeFactText(cmp.Or(s.Text, oldFact.Text.String())); err != nil {
		return fact, err
	}
	if fact.Text.IsZero() {
		return fact, usererr.New(usererr.Invalid, "the fact has no text").WithHint("state the fact in one or two sentences")
	}
	if s.Confidence != nil {
		if fact.Confidence = *s.Confidence; !(fact.Confidence > 0 && fact.Confidence <= 1) {
			return fact, usererr.New(usererr.Invalid, "the confidence %v is out of range", fact.Confidence).WithHint("use a number above 0 and at most 1, such as 0.8")
		}
	}
	fact.Expires, err = parseExpiry(strings.TrimSpace(s.Expires), now)
	return fact, err
}

// sanitizeFactText returns text as one redacted, printable line.
func sanitizeFactText(text string) (redact.Text, error) {
	if length := utf8.RuneCountInString(strings.TrimSpace(text)); length > MaxTextLength {
		return redact.Text{}, usererr.New(usererr.OverLimit, "the text has %d characters, and the limit is %d", length, MaxTextLength).
			WithHint("shorten it, or put the detail in a file and add that file as a location")
	}
	// Some secrets are detected by their line structure, so redact before joining the lines too.
	return redact.String(redact.SanitizeLine(redact.String(text).String(), 0)), nil
}

func parseExpiry(input string, now time.Time) (time.Time, error) {
	if input == "" {
		return time.Time{}, nil
	}
	var duration policy.Duration
	expiresAt, err := time.Parse(time.RFC3339, input)
	if err != nil {
		expiresAt, err = time.Parse(time.DateOnly, input)
	}
	if err != nil {
		err = duration.UnmarshalText([]byte(input))
		expiresAt = now.Add(duration.Duration())
	}
	const hint = "use a duration such as 30d, or a date as YYYY-MM-DD"
	switch {
	case err != nil:
		return expiresAt, usererr.New(usererr.Invalid, "%q is not a valid expiry", input).WithHint(hint)
	case !expiresAt.After(now):
		return expiresAt, usererr.New(usererr.Invalid, "the expiry %q is in the past", input).WithHint(hint)
	}
	return expiresAt.UTC(), nil
}
