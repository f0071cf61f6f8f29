package main

import (
	"strings"
	"testing"
	"time"
)

func TestTableShrinksItsWidestColumn(t *testing.T) {
	t.Parallel()
	rows := []row{{"one", "", "日本語の長いプロンプトです", red.apply("note")}, {"two\x1b[2J\n", "", "short", 7}}
	for w, expected := range map[printer]string{
		{}:                          "one   日本語の長いプロンプトです  note\ntwo   short                       7\n",
		{width: 26, hasColor: true}: "one   日本語の長い…   \x1b[31mnote\x1b[m\ntwo   short           7\n",
	} {
		var output strings.Builder
		w.output = &output
		if w.printTable("", rows); output.String() != expected {
			t.Errorf("at width %d the table is\n%q, expected\n%q", w.width, output.String(), expected)
		}
	}
}

func TestParseTime(t *testing.T) {
	t.Parallel()
	now := time.Date(2026, 3, 1, 10, 0, 0, 0, time.FixedZone("", 3600))
	for text, expected := range map[string]string{
		"90m": "2026-03-01T08:30:00+01:00", "2d": "2026-02-27T10:00:00+01:00", "yesterday": "2026-02-28T00:00:00+01:00",
		"2026-01-05": "2026-01-05T00:00:00+01:00", "2026-01-05 09:30": "2026-01-05T09:30:00+01:00", "2026-01-05T09:30:00Z": "2026-01-05T09:30:00Z",
	} {
		if actual, err := parseTime(text, now); err != nil || actual.Format(time.RFC3339) != expected {
			t.Errorf("%s is %s, %v; expected %s", text, actual, err, expected)
		}
	}
}
