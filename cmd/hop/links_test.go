package main

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestManualLinksResolve(t *testing.T) {
	t.Parallel()
	pages := readManualPages(t)
	linkPattern, headingPattern := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuationPattern := regexp.MustCompile(`[^\w -]`)
	for name, page := range pages {
		for _, link := range linkPattern.FindAllStringSubmatch(page, -1) {
			target := filepath.Join(filepath.Dir(name), cmp.Or(link[1], filepath.Base(name)))
			_, statErr := os.Stat("../../" + target)
			hasAnchor := slices.ContainsFunc(headingPattern.FindAllStringSubmatch(pages[target], -1), func(heading []string) bool {
				return strings.ReplaceAll(punctuationPattern.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == link[2]
			})
			if statErr != nil || link[2] != "" && !hasAnchor {
				t.Errorf("%s: %s does not resolve", name, link[0])
			}
		}
	}
}
