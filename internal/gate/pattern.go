package gate

import (
	"regexp"
	"strings"
	"sync"
)

// newPattern returns a regular expression that matches any of alternatives. It is compiled on
// first use, since every start of the program would otherwise pay for it.
func newPattern(alternatives ...string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(strings.Join(alternatives, "|")) })
}

func countMatches(pattern func() *regexp.Regexp, text string) int {
	return len(pattern().FindAllStringIndex(text, -1))
}
