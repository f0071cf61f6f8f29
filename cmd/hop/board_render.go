package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"hop/internal/git"
	"hop/internal/impact"
	"hop/internal/redact"
	"hop/internal/view"
	"hop/ledger"
)

// The terminal widths from which the table of attempts has more columns.
const mediumWidth, largeWidth = 110, 150

// boardRenderer renders the sections of a board as styled lines.
type boardRenderer struct {
	printer
	view.Board
}

var collisionStyles = map[ledger.CollisionKind]textStyle{
	ledger.TextualCollision: red, ledger.BehavioralCollision: magenta, ledger.StructuralCollision: yellow, ledger.ClaimCollision: cyan, ledger.FileCollision: faint,
}

// joinSections joins the non-empty sections, with an empty line between them.
func joinSections(sections ...[]string) (lines []string) {
	for _, section := range sections {
		if len(lines) > 0 && len(section) > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, section...)
	}
	return lines
}

// addTitle returns lines with title above them, or nil if there are none.
func (r boardRenderer) addTitle(title string, lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	return slices.Insert(lines, 0, r.colorize(faint, title))
}

func isLive(attempt view.BoardAttempt) bool { return !attempt.Status.IsFinished() }

func (r boardRenderer) renderSummary() []string {
	var liveCount, waitingCount int
	for _, attempt := range r.Attempts {
		if isLive(attempt) {
			liveCount++
		}
		if attempt.NeedsUser {
			waitingCount++
		}
	}
	if liveCount == 0 {
		return []string{r.colorize(bold, "No live attempts.")}
	}
	collisions := r.colorize(green, "no collisions")
	if len(r.Collisions) > 0 {
		collisions = r.colorize(collisionStyles[r.Collisions[0].Kind], formatCount(len(r.Collisions), "collision"))
	}
	waiting := textIf(waitingCount > 0, fmt.Sprint(waitingCount, " waiting for you"))
	queue := textIf(len(r.Queue) > 0, "queue: "+strings.Join(mapSlice(r.Queue, ledger.AttemptID.Short), " ← "))
	return []string{joinDetails(r.colorize(bold, formatCount(liveCount, "live attempt")), r.colorize(yellow, waiting), collisions, r.colorize(cyan, queue))}
}

// renderAttempts returns the table: a header, then a line for each attempt. It omits the
// columns that are empty or need a wider terminal.
func (r boardRenderer) renderAttempts(selected ledger.AttemptID) []string {
	if len(r.Attempts) == 0 {
		return nil
	}
	attemptCells := mapSlice(r.Attempts, func(a view.BoardAttempt) []boardCell { return r.listCells(a, selected) })
	rows := make([]row, len(r.Attempts)+1)
	for j, column := range attemptCells[0] {
		cells := mapSlice(attemptCells, func(cells []boardCell) any { return cells[j].value })
		if r.width > 0 && r.width < column.minWidth || !slices.ContainsFunc(cells, func(cell any) bool { return r.renderInline(cell) != "" }) {
			continue
		}
		for i, cell := range append(newHeaderRow(column.header), cells...) {
			rows[i] = append(rows[i], cell)
		}
	}
	lines := r.renderTable(textIf(selected != "", "  "), rows)
	if i := slices.IndexFunc(r.Attempts, func(a view.BoardAttempt) bool { return a.ID == selected }); i >= 0 {
		lines[i+1] = r.colorize(bold, "▸") + lines[i+1][1:]
	}
	return lines
}

type boardCell struct {
	header   string
	minWidth int // of the terminal, for the column to be shown
	value    any
}

func (r boardRenderer) listCells(a view.BoardAttempt, selected ledger.AttemptID) []boardCell {
	style := plain
	if a.ID == selected {
		style = bold
	} else if !isLive(a) {
		style = faint
	}
	return []boardCell{
		{"ATTEMPT", 0, style.apply(a.ID.Short())},
		{"TASK", mediumWidth, faint.apply(a.Task.Short())},
		{"AGENT", 0, style.apply(redact.SanitizeLine(a.Agent, 10))},
		{"STATUS", 0, formatStatus(a.Status)},
		{"FILES", 0, style.apply(textIf(len(a.Files) > 0, fmt.Sprintf("%5d", len(a.Files))))},
		{"RISK", 0, r.formatWorstCollision(a.ID)},
		{"BASE", 0, yellow.apply(textIf(a.Stale, "stale"))},
		{"CLAIMS", largeWidth, redact.SanitizeLine(formatClaims(a.Claims), 36)},
		{"PORTS", mediumWidth, formatPorts(a.Ports)},
		{"MEMORY", mediumWidth, formatMemory(a)},
		{"AGE", largeWidth, faint.apply(formatDuration(r.At.Sub(a.CreatedAt).Truncate(time.Second)))},
		{"LAST PROMPT", 0, style.apply(redact.SanitizeLine(a.LastPrompt.String(), 100))},
		{"NOTE", largeWidth, faint.apply(redact.SanitizeLine(cmp.Or(a.Question.String(), a.Reason.String(), a.Progress.String()), 100))},
	}
}

func formatMemory(a view.BoardAttempt) string {
	return textIf(a.MemoryBytes > 0, formatBytes(a.MemoryBytes))
}

func formatClaims(claims []impact.Claim) string {
	return strings.Join(mapSlice(claims, func(claim impact.Claim) string {
		return claim.Selector.String() + textIf(claim.Exclusive || claim.Mode != ledger.ClaimWrite, " ("+formatClaimMode(claim)+")")
	}), ", ")
}

// formatWorstCollision returns the kind of attempt's most severe collision.
func (r boardRenderer) formatWorstCollision(attempt ledger.AttemptID) span {
	for _, c := range r.Collisions {
		if slices.Contains(c.Attempts, attempt) {
			return collisionStyles[c.Kind].apply(c.Kind)
		}
	}
	return span{}
}

// renderCollisions lists the collisions, those of the selected attempt first.
func (r boardRenderer) renderCollisions(selected ledger.AttemptID) []string {
	var selectedLines, otherLines []string
	for _, c := range r.Collisions {
		other := cmp.Or(impact.FindOtherAttempt(c, c.Attempts[0]).Short(), c.Accepted.Short())
		label := r.colorize(collisionStyles[c.Kind], fmt.Sprintf("%-10s", c.Kind)) + fmt.Sprintf("  %-9s × %-9s  ", c.Attempts[0].Short(), other)
		if lines := r.wrapAfterLabel(label, impact.DescribeCollision(c, "")); slices.Contains(c.Attempts, selected) {
			selectedLines = append(selectedLines, lines...)
		} else {
			otherLines = append(otherLines, lines...)
		}
	}
	return r.addTitle("COLLISIONS", append(selectedLines, otherLines...))
}

// wrapAfterLabel wraps text to at most three lines, with a hanging indent after the rendered label.
func (r boardRenderer) wrapAfterLabel(label, text string) []string {
	indent := ansi.StringWidth(label)
	lines := []string{redact.SanitizeLine(text, 0)}
	if textWidth := r.width - indent; textWidth > 10 {
		lines = strings.Split(ansi.Wrap(lines[0], textWidth, ""), "\n")
		if len(lines) > 3 {
			lines = append(lines[:2], redact.SanitizeLine(strings.Join(lines[2:], " "), textWidth))
		}
	}
	for i := range lines {
		lines[i], label = label+lines[i], strings.Repeat(" ", indent)
	}
	return lines
}

type boardField struct {
	name  string
	style textStyle // of the name
	text  string
}

// renderFields returns the non-empty fields, with prefix before the first and spaces of its width before the others.
func (r boardRenderer) renderFields(prefix string, fields []boardField) (lines []string) {
	for _, field := range fields {
		if field.text != "" {
			lines = append(lines, r.wrapAfterLabel(prefix+r.colorize(field.style, fmt.Sprintf("%-9s", field.name))+"  ", field.text)...)
			prefix = strings.Repeat(" ", len(prefix))
		}
	}
	return lines
}

func listFootprintFields(a view.BoardAttempt) []boardField {
	return []boardField{
		{"claims", faint, formatClaims(a.Claims)},
		{"changes", faint, git.FormatPaths(git.ListChangedPaths(a.Files))},
		{"unclaimed", yellow, git.FormatPaths(a.UnclaimedPaths)},
		{"reports", faint, a.Progress.String()},
	}
}

// renderFootprints lists each live attempt's claims and its actual changes.
func (r boardRenderer) renderFootprints() (lines []string) {
	for _, a := range r.Attempts {
		if isLive(a) {
			lines = append(lines, r.renderFields(a.ID.Short()+"  ", listFootprintFields(a))...)
		}
	}
	return r.addTitle("FOOTPRINTS", lines)
}

// renderDetails returns all of the board's data about one attempt.
func (r boardRenderer) renderDetails(a view.BoardAttempt) []string {
	details := joinDetails(a.Task.Short(), "on "+a.Branch, formatMemory(a), textIf(len(a.Ports) > 0, "listens on "+formatPorts(a.Ports)),
		textIf(a.CompetingAttemptCount > 0, "competes with "+formatCount(a.CompetingAttemptCount, "other attempt")))
	fields := append([]boardField{
		{"task", faint, a.Title.String()},
		{"prompt", faint, textIf(a.LastPrompt != a.Title, a.LastPrompt.String())},
		{"status", faint, a.Reason.String()},
		{"question", faint, a.Question.String()},
	}, listFootprintFields(a)...)
	return slices.Insert(r.renderFields("", fields), 0, r.colorize(bold, a.ID.Short())+"  "+r.renderInline(faint.apply(details)))
}
