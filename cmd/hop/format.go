package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"hop/ledger"
)

func mapSlice[S ~[]E, E, R any](elements S, convert func(E) R) []R {
	results := make([]R, len(elements))
	for i, element := range elements {
		results[i] = convert(element)
	}
	return results
}

// formatAge formats the time since t, or t's date after 30 days.
func formatAge(t time.Time) string {
	if age := time.Since(t); age < 30*24*time.Hour {
		return formatDuration(age.Truncate(time.Second)) + " ago"
	}
	return t.Local().Format(time.DateOnly)
}

// formatDuration rounds d down to its largest unit.
func formatDuration(d time.Duration) string {
	switch {
	case d < time.Second:
		return max(d, 0).Truncate(time.Millisecond).String()
	case d < time.Minute:
		return d.Truncate(time.Second / 10).String()
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/(24*time.Hour))
}

func formatSeconds(seconds float64) string {
	return formatDuration(time.Duration(seconds * float64(time.Second)))
}

func formatBytes(byteCount int64) string { return humanize.Bytes(uint64(max(byteCount, 0))) }

func formatPorts(ports []int) string { return strings.Trim(fmt.Sprint(ports), "[]") }

// formatEnum formats a snake_case value as words.
func formatEnum[T ~string](value T) string { return strings.ReplaceAll(string(value), "_", " ") }

// formatCount formats count and noun, with a plural s unless count is 1.
func formatCount[N int | int64](count N, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

// textIf returns text if condition is true, and otherwise "", which tables and joinDetails omit.
func textIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// joinDetails joins the non-empty details with middle dots.
func joinDetails(details ...string) string { return joinNonEmpty(" · ", details...) }

func joinNonEmpty(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func formatStatus(status ledger.Status) span {
	styles := map[ledger.Status]textStyle{
		ledger.StatusLanded: green, ledger.StatusWaiting: yellow, ledger.StatusNeedsReview: yellow, ledger.StatusUnchanged: faint, ledger.StatusCancelled: faint,
		ledger.StatusBlocked: red, ledger.StatusFailed: red, ledger.StatusLost: red, ledger.StatusRejected: red,
	}
	return cmp.Or(styles[status], cyan).apply(formatEnum(status))
}

// formatStateID returns the short form of id, in the color of kind.
func formatStateID(id ledger.StateID, kind ledger.Kind) span {
	styles := map[ledger.Kind]textStyle{
		ledger.Accepted: green, ledger.Prompt: yellow, ledger.Checkpoint: faint, ledger.Proposal: cyan, ledger.Failed: red, ledger.Cancelled: red,
	}
	return cmp.Or(styles[kind], magenta).apply(id.Short())
}
