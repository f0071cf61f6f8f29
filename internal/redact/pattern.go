package redact

import "strings"

//go:generate go run hop/tools/genredact

// keyPattern is the format of a vendor key: a regular expression that genredact has compiled
// into static data, which needs no initialization and matches without backtracking.
type keyPattern struct {
	kind                 string
	anchor               string // literal text that every matching key contains
	anchorOffset         int    // offset of anchor in the key
	startsWord, endsWord bool
	steps                []patternStep
}

// patternStep matches text, or min to max bytes of byteSets[set]. If max < 0 there is no limit.
type patternStep struct {
	text          string
	ignoreCase    bool
	set, min, max int
}

// byteSet has one bit for each ASCII character.
type byteSet [2]uint64

func (set *byteSet) contains(c byte) bool { return c < 128 && set[c>>6&1]>>(c&63)&1 != 0 }

// matchKey matches a key whose anchor starts at s[anchorIndex].
func (p *keyPattern) matchKey(s string, anchorIndex int) (Finding, bool) {
	start := anchorIndex - p.anchorOffset
	if start < 0 || p.startsWord && !isWordStart(s, start) {
		return Finding{}, false
	}
	end := start
	for i := range p.steps {
		n, ok := p.steps[i].matchPrefix(s[end:])
		if !ok {
			return Finding{}, false
		}
		end += n
	}
	// If the last step allows punctuation, the key can end anywhere in a longer run, so the word
	// boundary is not checked.
	last := &p.steps[len(p.steps)-1]
	allowsPunctuation := last.text == "" && (byteSets[last.set].contains('_') || byteSets[last.set].contains('='))
	if p.endsWord && !allowsPunctuation && hasClassAt(s, end, alnum) {
		return Finding{}, false
	}
	// Extend the match, so that no suffix remains of a key that is longer than its rule expects.
	end = skipClass(s, end, alnum|hyphenOrUnderscore)
	key := s[start:end]
	isExample := strings.Contains(key, "EXAMPLE") || strings.Contains(key, "xxxxxxxx") || strings.Contains(key, "XXXXXXXX")
	return Finding{Kind: p.kind, Start: start, End: end, HighConfidence: !isExample && p.kind != "jwt"}, true
}

func (step *patternStep) matchPrefix(s string) (n int, ok bool) {
	if step.text != "" {
		return len(step.text), strings.HasPrefix(s, step.text) || step.ignoreCase && hasPrefixFold(s, step.text)
	}
	if step.max >= 0 && len(s) > step.max {
		s = s[:step.max]
	}
	set := &byteSets[step.set]
	for n < len(s) && set.contains(s[n]) {
		n++
	}
	return n, n >= step.min
}
