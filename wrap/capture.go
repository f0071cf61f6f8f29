package wrap

import (
	"cmp"
	"strings"
	"time"

	"hop/internal/usererr"
)

const (
	// echoTimeout is how long after the last key the program may take to echo it. Only a line that
	// is never echoed waits that long.
	echoTimeout = 500 * time.Millisecond
	// After a pause of menuPauseThreshold, the earlier keys may have been a menu selection.
	menuPauseThreshold = 500 * time.Millisecond
	maxLineStarts      = 8
	// minPartialMatchLength prevents the last few keys of a password from matching by chance.
	minPartialMatchLength = 3
)

// lineCapture forwards keystrokes to a program, and delays each Enter until onLine has accepted the
// line.
type lineCapture struct {
	pty        pseudoTerminal
	onLine     func(Line) error
	onKey      func(string)
	showNotice func(string)
	keys       keyReader
	echo       echoBuffer
	pendingLine
}

// pendingLine is the line being typed.
type pendingLine struct {
	editor            lineEditor
	isSecret          bool // part of it was typed in canonical mode with ECHO off
	needsEchoCheck    bool // part of it was typed with ECHO off, so only the program can have echoed it
	lastKeyTime       time.Time
	alternativeStarts []int // the line indexes at which typing resumed after a pause
}

func (c *lineCapture) handleInput(p []byte) {
	sentCount := 0
	sendUpTo := func(end int) {
		if end > sentCount {
			_, _ = c.pty.master.Write(p[sentCount:end]) // fails only during shutdown
		}
		sentCount = end
	}
	mode := c.pty.readLineDiscipline()
	for k := range c.keys.readKeys(p) {
		if !isSubmitKey(k.name, mode) {
			c.applyKey(k, mode)
			c.onKey(cmp.Or(k.name, k.text))
			continue
		}
		sendUpTo(k.start)
		if c.submitLine() {
			c.onKey(k.name)
			sendUpTo(k.end)
		}
		sentCount, mode = k.end, c.pty.readLineDiscipline()
	}
	sendUpTo(len(p))
}

// isSubmitKey includes Ctrl-J, although some programs treat it as a line break: reporting a line in
// two parts is better than missing it.
func isSubmitKey(name string, mode lineDiscipline) bool {
	return name == "enter" || name == "ctrl+m" || name == "ctrl+j" || name == "ctrl+d" && mode.canonical
}

func (c *lineCapture) applyKey(k key, mode lineDiscipline) {
	if k.name == "ctrl+c" || mode.canonical && (k.name == "ctrl+z" || k.name == `ctrl+\`) {
		c.resetLine()
		return
	}
	c.echo.beginLine()
	c.isSecret = c.isSecret || mode.canonical && !mode.echo
	c.needsEchoCheck = c.needsEchoCheck || !mode.echo
	if index := len(c.editor.line); !mode.canonical && index > 0 && c.editor.cursor == index && time.Since(c.lastKeyTime) > menuPauseThreshold {
		c.alternativeStarts = append(c.alternativeStarts[:min(len(c.alternativeStarts), maxLineStarts-1)], index)
	}
	c.lastKeyTime = time.Now()
	switch {
	case k.name == "":
		c.editor.insertText(k.text)
	case mode.canonical:
		c.editor.applyCanonicalKey(k.name)
	default:
		c.editor.applyKey(k.name)
	}
}

// submitLine calls onLine and reports whether Enter may be forwarded. If not, the pending line is
// kept, because the program keeps it too.
func (c *lineCapture) submitLine() bool {
	if stripLayout(string(c.editor.line)) != "" || c.editor.isInexact {
		if err := c.onLine(c.buildLine()); err != nil {
			userErr := usererr.From(err)
			text := "hop: " + userErr.Message
			if userErr.Hint != "" {
				text += "\nhint: " + userErr.Hint
			}
			c.showNotice(text)
			return false
		}
	}
	c.resetLine()
	return true
}

func (c *lineCapture) resetLine() {
	c.pendingLine = pendingLine{}
	c.echo.endLine()
}

func (c *lineCapture) buildLine() Line {
	start, isEchoed := 0, !c.isSecret
	if isEchoed && c.needsEchoCheck {
		start, isEchoed = c.waitForEcho()
	}
	if !isEchoed {
		return Line{Hidden: true}
	}
	text := strings.ReplaceAll(string(c.editor.line[start:]), string(unknownKeyMarker), "")
	return Line{Text: text, Exact: !c.editor.isInexact && start == 0}
}

// waitForEcho waits for the program to echo the line, and returns the index at which the echoed
// text starts.
func (c *lineCapture) waitForEcho() (start int, isEchoed bool) {
	var output outputSnapshot
	for checkedBytes := int64(-1); ; time.Sleep(time.Millisecond) {
		timedOut := time.Since(c.lastKeyTime) > echoTimeout
		if totalBytes := c.echo.countBytes(); totalBytes != checkedBytes {
			checkedBytes, output = totalBytes, c.echo.snapshotOutput(convertWinsize(getWinsize(c.pty.master)))
			// A leading ! may switch the program to a shell mode without being echoed.
			command, hasShellPrefix := strings.CutPrefix(string(c.editor.line), "!")
			if output.containsText(string(c.editor.line)) || hasShellPrefix && len(stripLayout(command)) >= minPartialMatchLength && output.containsText(command) {
				return 0, true
			}
		}
		if timedOut {
			break
		}
	}
	// Keys that the program consumed individually are in the pending line but were not echoed.
	for _, index := range c.alternativeStarts {
		suffix := string(c.editor.line[min(index, len(c.editor.line)):])
		if len(stripLayout(suffix)) >= minPartialMatchLength && output.containsText(suffix) {
			return index, true
		}
	}
	return 0, false
}
