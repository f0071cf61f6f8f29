package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"hop/internal/environ"
	"hop/internal/redact"
)

// printer writes a command's text result. Values are untrusted, so it removes their control sequences.
type printer struct {
	output   io.Writer
	width    int // of the terminal, even through a pager; 0 for no limit
	hasColor bool
}

func newPrinter(output *os.File, env []string) printer {
	width, _, err := term.GetSize(int(output.Fd()))
	return printer{output, width, err == nil && environ.Get(env, "NO_COLOR") == "" && environ.Get(env, "TERM") != "dumb"}
}

// textStyle is a list of SGR parameters. The colors are from the terminal's palette, so they match its theme.
type textStyle string

const (
	plain   textStyle = ""
	bold    textStyle = "1"
	faint   textStyle = "2"
	red     textStyle = "31"
	green   textStyle = "32"
	yellow  textStyle = "33"
	magenta textStyle = "35"
	cyan    textStyle = "36"
)

// span is unsanitized text with a style.
type span struct {
	style textStyle
	text  string
}

func (s textStyle) apply(value any) span { return span{s, fmt.Sprint(value)} }

var newlineAndTabReplacer = strings.NewReplacer("\n", " ", "\t", " ")

// renderInline returns a span, or any other value, as sanitized and styled text on one line.
func (w *printer) renderInline(value any) string {
	s, ok := value.(span)
	if !ok {
		s = plain.apply(value)
	}
	return w.colorize(s.style, newlineAndTabReplacer.Replace(redact.SanitizeText(s.text)))
}

// colorize adds the escape sequences of style to sanitized, if color is enabled.
func (w *printer) colorize(style textStyle, sanitized string) string {
	if style == plain || sanitized == "" || !w.hasColor {
		return sanitized
	}
	return "\x1b[" + string(style) + "m" + sanitized + ansi.ResetStyle
}

// printf prints unstyled text and a newline, without truncation.
func (w *printer) printf(format string, args ...any) {
	fmt.Fprintln(w.output, redact.SanitizeText(fmt.Sprintf(format, args...)))
}

// printEach prints each of lines after prefix, as printf does.
func (w *printer) printEach(prefix string, lines []string) {
	for _, line := range lines {
		w.printf("%s%s", prefix, line)
	}
}

// printLine prints one truncated line. Each %s in format takes a span or any other value.
func (w *printer) printLine(format string, values ...any) {
	w.printTruncated(fmt.Sprintf(format, mapSlice(values, func(value any) any { return w.renderInline(value) })...))
}

// printTruncated prints lines that are already rendered, truncated to w.width.
func (w *printer) printTruncated(lines ...string) {
	for _, line := range lines {
		if line = strings.TrimRight(line, " "); w.width > 0 {
			line = ansi.Truncate(line, w.width, "…")
		}
		fmt.Fprintln(w.output, line)
	}
}

// printIndented prints all of text, with indent before each line.
func (w *printer) printIndented(indent, text string) {
	for line := range strings.Lines(strings.TrimRight(redact.SanitizeText(text), "\n")) {
		fmt.Fprintln(w.output, strings.TrimRight(indent+line, " \n"))
	}
}

func (w *printer) printHeading(title string) { w.printLine("\n%s", bold.apply(title)) }

// printSection prints title and a table of rows, if there are any.
func (w *printer) printSection(title string, rows []row) {
	if len(rows) > 0 {
		w.printHeading(title)
		w.printTable("  ", rows)
	}
}

// row is the cells of a table row: spans, or any other values.
type row []any

func newHeaderRow(names ...string) row {
	return mapSlice(names, func(name string) any { return faint.apply(name) })
}

func (w *printer) printTable(indent string, rows []row) {
	w.printTruncated(w.renderTable(indent, rows)...)
}

// renderTable aligns rows in columns, and omits empty columns. If the table exceeds w.width,
// the widest column shrinks.
func (w *printer) renderTable(indent string, rows []row) []string {
	const gap, minColumnWidth = "  ", 12
	cells, widths := make([][]string, len(rows)), []int{}
	for i, row := range rows {
		cells[i] = mapSlice(row, w.renderInline)
		for j, cell := range cells[i] {
			if j == len(widths) {
				widths = append(widths, 0)
			}
			widths[j] = max(widths[j], ansi.StringWidth(cell))
		}
	}
	totalWidth := ansi.StringWidth(indent) - len(gap)
	for _, width := range widths {
		totalWidth += width + min(width, 1)*len(gap)
	}
	for ; w.width > 0 && totalWidth > w.width && slices.Max(widths) > minColumnWidth; totalWidth-- {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	return mapSlice(cells, func(row []string) string {
		var line strings.Builder
		for j, cell := range row {
			if widths[j] > 0 {
				line.WriteString(fitToWidth(cell, widths[j]) + gap)
			}
		}
		return strings.TrimRight(indent+line.String(), " ")
	})
}

// fitToWidth truncates or pads rendered text to width columns.
func fitToWidth(text string, width int) string {
	text = ansi.Truncate(text, width, "…")
	return text + strings.Repeat(" ", width-ansi.StringWidth(text))
}
