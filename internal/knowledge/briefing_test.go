package knowledge

import (
	"fmt"
	"strings"
	"testing"

	"hop/internal/redact"
	"hop/ledger"
)

func TestMarkdownSyntaxIsEscaped(t *testing.T) {
	t.Parallel()
	for text, expected := range map[string]string{
		"# Heading":                 `\# Heading`,
		"- item":                    `\- item`,
		"12. item":                  `12\. item`,
		"<script>&amp;":             `\<script\>\&amp;`,
		"![x](http://example.com)":  `!\[x\](http://example.com)`,
		"*a* _b_ `c` ~d~ \\":        "\\*a\\* \\_b\\_ \\`c\\` \\~d\\~ \\\\",
		"user_id is 1-2 in C#. (x)": "user_id is 1-2 in C#. (x)",
	} {
		if actual := escapeMarkdown(text); actual != expected {
			t.Errorf("escapeMarkdown(%q) = %q, expected %q", text, actual, expected)
		}
	}
}

func TestTruncatedBriefingKeepsEveryTypeAndNewestFacts(t *testing.T) {
	t.Parallel()
	newFact := func(kind ledger.FactType, text string) Fact {
		return newUnflaggedFact(ledger.Fact{ID: ledger.NewFactID(), Type: kind, Text: redact.String(text), Source: ledger.Provenance{By: ledger.ByUser}})
	}
	facts := []Fact{newFact("deprecated", "The oldest fact.")}
	for i := range MaxFacts - 1 {
		facts = append(facts, newFact("invariant", fmt.Sprintf("Rule %d %s", i, strings.Repeat("é", 100))))
	}
	briefing := RenderBriefing(facts)
	if len(briefing) > MaxBriefingBytes || len(briefing) < MaxBriefingBytes*9/10 {
		t.Errorf("the briefing has %d bytes, expected 90-100%% of %d", len(briefing), MaxBriefingBytes)
	}
	for _, expected := range []string{"The oldest fact.", "Rule 498 ", fmt.Sprintf("\n%d more did not fit", len(facts)-strings.Count(briefing, "\n- "))} {
		if !strings.Contains(briefing, expected) {
			t.Errorf("the briefing lacks %q:\n%s", expected, briefing)
		}
	}
}
