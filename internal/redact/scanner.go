package redact

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"
)

// The kinds of secret detected from context. The kind of a vendor key is its rule's id.
const (
	kindPassword   = "password"
	kindSecret     = "secret"
	kindToken      = "token"
	kindAPIKey     = "api-key"
	kindCookie     = "cookie"
	kindPrivateKey = "private-key"
)

// Finding is a secret at s[Start:End] in the scanned string s.
type Finding struct {
	Kind           string
	Start, End     int
	HighConfidence bool // a vendor key or private key, detected by its format
}

// FindSecrets returns the secrets in s, sorted and without overlaps, in linear time.
func FindSecrets(s string) []Finding {
	findings, _ := findSecretsAndOpenKey(s)
	return findings
}

// findSecretsAndOpenKey also returns the offset of a private key that may continue after the
// end of s, or len(s) if there is none.
func findSecretsAndOpenKey(s string) (findings []Finding, openKeyStart int) {
	findings, openKeyStart = scanText(s)
	// Invisible bytes can split a secret, but can also be its only separator from the previous
	// word, so s is scanned both with and without them.
	if visible := stripInvisible(s); len(visible) < len(s) {
		visibleFindings, visibleOpenKeyStart := scanText(visible)
		offsets := offsetMap{text: s}
		for i, f := range visibleFindings {
			visibleFindings[i].Start, visibleFindings[i].End = offsets.findOriginalOffset(f.Start), offsets.findOriginalOffset(f.End-1)+1
		}
		findings = mergeFindings(s, append(findings, visibleFindings...))
		if visibleOpenKeyStart < len(visible) {
			openKeyStart = min(openKeyStart, (&offsetMap{text: s}).findOriginalOffset(visibleOpenKeyStart))
		}
	}
	return findings, openKeyStart
}

// mergeFindings sorts findings and merges overlapping ones under the more specific kind. It
// drops those that overlap an existing marker, so that redaction is idempotent.
func mergeFindings(s string, findings []Finding) []Finding {
	slices.SortStableFunc(findings, func(a, b Finding) int { return a.Start - b.Start })
	merged := findings[:0]
	var marker Finding
	for _, f := range findings {
		for marker.End <= f.Start {
			marker = findNextMarker(s, marker.End)
		}
		if marker.Start < f.End {
			continue
		}
		if len(merged) == 0 || f.Start >= merged[len(merged)-1].End {
			merged = append(merged, f)
			continue
		}
		last := &merged[len(merged)-1]
		last.End = max(last.End, f.End)
		if f.HighConfidence && !last.HighConfidence {
			last.Kind, last.HighConfidence = f.Kind, true
		}
	}
	return merged
}

// scanner makes one pass over text, and runs a rule only where the rule's keyword occurs.
type scanner struct {
	text         string
	findings     []Finding
	openKeyStart int

	// A rule does not restart before the end offset that it has reached, so the scan is linear.
	keyEnd, contextEnd, nameEnd, commandEnd, positionalEnd int
	rejectedEnd, rejectionCount                            int
}

// trigger is either a key pattern, or a contextual rule with its lowercase keyword.
type trigger struct {
	prefix, mask uint64 // packPrefix of its anchor or keyword, and the significant bits
	pattern      *keyPattern
	keyword      string
	scan         func(sc *scanner, i int)
}

// triggerIndex is a hash table of triggers, keyed by their first three bytes.
type triggerIndex struct {
	slots   [1 << 14]uint16 // indexes into buckets; buckets[0] is empty
	buckets [][]trigger
}

func hashTrigram(a, b, c byte) uint32 {
	const lowerCase = 0x202020
	return (uint32(a) | uint32(b)<<8 | uint32(c)<<16 | lowerCase) * 0x9e3779b1 >> 18
}

// packPrefix packs the first eight bytes of s case-insensitively, so that one integer
// comparison rejects most triggers.
func packPrefix(s string) uint64 {
	var prefix [8]byte
	copy(prefix[:], s)
	return binary.LittleEndian.Uint64(prefix[:]) | 0x2020202020202020
}

var loadTriggerIndex = sync.OnceValue(newTriggerIndex)

func newTriggerIndex() *triggerIndex {
	index := &triggerIndex{buckets: make([][]trigger, 1, len(keyPatterns))}
	addTrigger := func(text string, t trigger) {
		t.mask = ^uint64(0) >> (64 - 8*min(len(text), 8))
		t.prefix = packPrefix(text) & t.mask
		bucket := &index.slots[hashTrigram(text[0], text[1], text[2])]
		if *bucket == 0 {
			*bucket = uint16(len(index.buckets))
			index.buckets = append(index.buckets, nil)
		}
		index.buckets[*bucket] = append(index.buckets[*bucket], t)
	}
	addKeywords := func(scan func(*scanner, int), keywords ...string) {
		for _, keyword := range keywords {
			addTrigger(keyword, trigger{keyword: keyword, scan: scan})
		}
	}
	for i := range keyPatterns {
		addTrigger(keyPatterns[i].anchor, trigger{pattern: &keyPatterns[i]})
	}
	addKeywords((*scanner).skipMarker, markerPrefix)
	addKeywords((*scanner).scanPrivateKey, "begin ", "private-lines:")
	addKeywords((*scanner).scanNamedValue, "pass", "pwd", "_pw", "secret", "token", "key", "auth", "credential", "sig", "_pat", "salt", "psk", "identified")
	addKeywords((*scanner).scanBearerToken, "bearer ")
	addKeywords((*scanner).scanCookies, "cookie")
	addKeywords((*scanner).scanURLCredentials, "://", `:\/\/`)
	addKeywords((*scanner).scanDataSourceName, "@tcp(")
	addKeywords((*scanner).scanPipedSecret, "echo ", "printf ")
	for _, rule := range positionalRules {
		addKeywords(rule.scan, rule.keyword)
	}
	for _, p := range passwordPrograms {
		addKeywords((*scanner).scanCommand, p.name)
	}
	return index
}

func scanText(s string) (findings []Finding, openKeyStart int) {
	index := loadTriggerIndex()
	sc := scanner{text: s, openKeyStart: len(s)}
	for i := 0; i+2 < len(s); i++ {
		if bucket := index.slots[hashTrigram(s[i], s[i+1], s[i+2])]; bucket != 0 {
			sc.runTriggers(index.buckets[bucket], i)
			i = max(i, sc.keyEnd-1)
		}
	}
	sc.scanKnownValues()
	findings = mergeFindings(s, sc.findings)
	if tokens := findBareTokens(s, findings); len(tokens) > 0 {
		findings = mergeFindings(s, append(findings, tokens...))
	}
	return findings, sc.openKeyStart
}

func (sc *scanner) runTriggers(bucket []trigger, i int) {
	prefix := packPrefix(sc.text[i:])
	for j := range bucket {
		t := &bucket[j]
		if prefix&t.mask != t.prefix {
			continue
		}
		if t.pattern == nil {
			if hasPrefixFold(sc.text[i:], t.keyword) {
				t.scan(sc, i)
			}
		} else if f, ok := t.pattern.matchKey(sc.text, i); ok && f.End > sc.keyEnd {
			sc.addKey(f)
		}
	}
}

// addKey records a secret detected by its format. The scan resumes after its end.
func (sc *scanner) addKey(f Finding) {
	sc.keyEnd = f.End
	if n := len(sc.findings); n > 0 && sc.findings[n-1].Start == f.Start && sc.findings[n-1].End <= f.End {
		sc.findings = sc.findings[:n-1]
	}
	sc.appendFinding(f)
}

// addValue records a secret detected from context. The scan still looks for a vendor key inside
// value, which then provides the more specific kind.
func (sc *scanner) addValue(kind string, value candidate) {
	sc.contextEnd = max(sc.contextEnd, value.end)
	sc.appendFinding(Finding{Kind: kind, Start: value.start, End: value.end})
}

func (sc *scanner) appendFinding(f Finding) {
	if len(sc.findings) == cap(sc.findings) {
		// When there are very many findings, doubling copies far less than append's growth does.
		sc.findings = slices.Grow(sc.findings, len(sc.findings))
	}
	sc.findings = append(sc.findings, f)
}

// skipMarker skips an existing marker, whose kind would otherwise match as a secret's name.
func (sc *scanner) skipMarker(i int) {
	if kind := parseMarkerKind(sc.text[i:]); kind != "" {
		sc.keyEnd = i + len(markerPrefix) + len(kind)
	}
}

// findNextMarker returns the first marker at or after i, or an empty Finding at len(s).
func findNextMarker(s string, i int) Finding {
	for ; ; i++ {
		n := strings.Index(s[i:], markerPrefix)
		if n < 0 {
			return Finding{Start: len(s), End: len(s)}
		}
		i += n
		if kind := parseMarkerKind(s[i:]); kind != "" {
			return Finding{Kind: kind, Start: i, End: i + len(markerPrefix) + len(kind) + 1}
		}
	}
}

// parseMarkerKind returns the kind of the marker at the start of s, or "".
func parseMarkerKind(s string) string {
	rest, ok := strings.CutPrefix(s, markerPrefix)
	if n := skipClass(rest, 0, lower|digit|hyphenOrUnderscore); ok && byteAt(rest, n) == ']' {
		return rest[:n]
	}
	return ""
}

// HasHighConfidenceSecret reports whether text has a secret that needs the user's approval to land.
func HasHighConfidenceSecret(text string) bool {
	return slices.ContainsFunc(FindSecrets(text), func(secret Finding) bool { return secret.HighConfidence })
}
