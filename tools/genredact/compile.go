package main

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
)

// minAnchorLength is the length of the literal text by which the scanner indexes a pattern.
const minAnchorLength = 3

type byteSet [2]uint64

// patternStep matches literal text, or min to max bytes of set. Its zero value is a word
// boundary.
type patternStep struct {
	text       string
	ignoreCase bool
	set        byteSet
	min, max   int
}

type keyPattern struct {
	anchor               string
	anchorOffset         int
	startsWord, endsWord bool
	steps                []patternStep
}

// compileRegexp compiles expression into one keyPattern for each combination of alternatives.
// Unsupported syntax is an error, so that a new gitleaks rule is never silently dropped.
func compileRegexp(expression string) ([]keyPattern, error) {
	re, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, err
	}
	paths, err := expandRegexp(re)
	if err != nil {
		return nil, err
	}
	var patterns []keyPattern
	for _, path := range paths {
		compiled, err := newKeyPattern(path)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, compiled)
	}
	return patterns, nil
}

func expandRegexp(re *syntax.Regexp) ([][]patternStep, error) {
	switch re.Op {
	case syntax.OpEmptyMatch:
		return [][]patternStep{nil}, nil
	case syntax.OpWordBoundary:
		return [][]patternStep{{{}}}, nil
	case syntax.OpLiteral:
		return [][]patternStep{{{text: string(re.Rune), ignoreCase: re.Flags&syntax.FoldCase != 0}}}, nil
	case syntax.OpCharClass:
		return expandClass(re), nil
	case syntax.OpCapture, syntax.OpConcat:
		return expandSequence(re.Sub)
	case syntax.OpAlternate:
		return expandAlternatives(re.Sub...)
	case syntax.OpQuest:
		return expandAlternatives(re.Sub[0], &syntax.Regexp{Op: syntax.OpEmptyMatch})
	case syntax.OpStar:
		return expandRepeat(re.Sub[0], 0, -1)
	case syntax.OpPlus:
		return expandRepeat(re.Sub[0], 1, -1)
	case syntax.OpRepeat:
		return expandRepeat(re.Sub[0], re.Min, re.Max)
	default:
		return nil, fmt.Errorf("unsupported regular expression %s", re)
	}
}

// expandClass expands a class of up to three characters, as in gh[su]_, into alternatives, so
// that the anchor has enough literal text.
func expandClass(re *syntax.Regexp) [][]patternStep {
	set, members := buildByteSet(re.Rune)
	if len(members) > 3 {
		return [][]patternStep{{{set: set, min: 1, max: 1}}}
	}
	var paths [][]patternStep
	for _, member := range members {
		paths = append(paths, []patternStep{{text: string(member)}})
	}
	return paths
}

func buildByteSet(ranges []rune) (set byteSet, members []rune) {
	for pair := range slices.Chunk(ranges, 2) {
		for r := pair[0]; r <= min(pair[1], 127); r++ {
			set[r/64] |= 1 << (r % 64)
			members = append(members, r)
		}
	}
	return set, members
}

func expandRepeat(re *syntax.Regexp, minCount, maxCount int) ([][]patternStep, error) {
	ranges := re.Rune
	if re.Op == syntax.OpLiteral && len(ranges) == 1 {
		ranges = []rune{ranges[0], ranges[0]}
	} else if re.Op != syntax.OpCharClass {
		return nil, fmt.Errorf("unsupported repetition of %s", re)
	}
	set, _ := buildByteSet(ranges)
	return [][]patternStep{{{set: set, min: minCount, max: maxCount}}}, nil
}

func expandAlternatives(choices ...*syntax.Regexp) ([][]patternStep, error) {
	var all [][]patternStep
	for _, choice := range choices {
		paths, err := expandRegexp(choice)
		if err != nil {
			return nil, err
		}
		all = append(all, paths...)
	}
	return all, nil
}

func expandSequence(parts []*syntax.Regexp) ([][]patternStep, error) {
	prefixes := [][]patternStep{nil}
	for _, part := range parts {
		suffixes, err := expandRegexp(part)
		if err != nil {
			return nil, err
		}
		var joined [][]patternStep
		for _, prefix := range prefixes {
			for _, suffix := range suffixes {
				joined = append(joined, slices.Concat(prefix, suffix))
			}
		}
		prefixes = joined
	}
	return prefixes, nil
}

func newKeyPattern(path []patternStep) (keyPattern, error) {
	var compiled keyPattern
	for _, step := range path {
		last := len(compiled.steps) - 1
		compiled.endsWord = step == patternStep{}
		switch {
		case compiled.endsWord:
			compiled.startsWord = compiled.startsWord || last < 0
		case step.text != "" && last >= 0 && compiled.steps[last].text != "" && compiled.steps[last].ignoreCase == step.ignoreCase:
			compiled.steps[last].text += step.text
		default:
			compiled.steps = append(compiled.steps, step)
		}
	}
	// The anchor is the first literal text at a constant offset from the start.
	for _, step := range compiled.steps {
		if len(step.text) >= minAnchorLength {
			compiled.anchor = strings.ToLower(step.text)
			return compiled, nil
		}
		if step.min != step.max {
			break
		}
		compiled.anchorOffset += len(step.text) + step.min
	}
	return compiled, fmt.Errorf("no literal of at least %d bytes at a constant offset", minAnchorLength)
}
