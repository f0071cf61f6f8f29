package main

import (
	"strings"
	"testing"
)

func TestDevelopmentTemplateRecall(t *testing.T) {
	t.Parallel()
	var misses strings.Builder
	if found, total := measureRecall(developmentTemplates, &misses); found*1000 < total*995 {
		t.Errorf("found %d of %d, expected at least 99.5%%:\n%s", found, total, &misses)
	}
}
