package wrap

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

const (
	// maxReplayBytes limits the recent output that is replayed to reconstruct the screen.
	maxReplayBytes = 32 << 10
	// maxEchoBytes limits the output kept since the current line began.
	maxEchoBytes = 2 << 20
)

// echoBuffer keeps a program's recent output, to determine whether it echoed the typed text.
// Recording is only a copy; the analysis runs when Enter is pressed.
type echoBuffer struct {
	mu         sync.Mutex
	recent     []byte
	lineBytes  int // the length of the suffix of recent that was written since the line began
	inLine     bool
	totalBytes int64
}

func (e *echoBuffer) recordOutput(p []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.totalBytes += int64(len(p))
	e.recent = append(e.recent, p...)
	if e.inLine {
		e.lineBytes = min(e.lineBytes+len(p), maxEchoBytes)
	}
	if keepBytes := max(e.lineBytes, maxReplayBytes); len(e.recent) > 2*keepBytes {
		e.recent = append(e.recent[:0], e.recent[len(e.recent)-keepBytes:]...)
	}
}

// beginLine marks the start of a line, unless one is in progress.
func (e *echoBuffer) beginLine() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.inLine = true
}

func (e *echoBuffer) endLine() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.inLine, e.lineBytes = false, 0
	if cap(e.recent) > 8*maxReplayBytes {
		e.recent = slices.Clone(e.recent[max(0, len(e.recent)-maxReplayBytes):])
	}
}

// countBytes returns the total number of bytes recorded.
func (e *echoBuffer) countBytes() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.totalBytes
}

// outputSnapshot is a program's output, normalized with stripLayout.
type outputSnapshot struct {
	printed      string        // the output since the line began
	renderScreen func() string // the emulated screen, which is expensive to compute
}

func (e *echoBuffer) snapshotOutput(size Size) outputSnapshot {
	e.mu.Lock()
	lineOutput := string(e.recent[len(e.recent)-e.lineBytes:])
	replay := slices.Clone(e.recent[max(0, len(e.recent)-maxReplayBytes):])
	e.mu.Unlock()
	return outputSnapshot{
		printed: stripLayout(ansi.Strip(lineOutput)),
		renderScreen: sync.OnceValue(func() string {
			s := newScreen(size.clamp())
			s.discardReplies()
			s.write(replay)
			return stripLayout(s.listLines().String())
		}),
	}
}

// containsText reports whether every row of text was echoed. A row that was edited, or interleaved
// with other output, is contiguous only on the rendered screen. It then counts only if most of its
// characters are in the new output, because a password may equal a word displayed earlier.
func (e outputSnapshot) containsText(text string) bool {
	rest := e.printed
	for row := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == unknownKeyMarker }) {
		row = stripLayout(row)
		// Searching from the previous match keeps a long paste linear.
		if _, after, found := strings.Cut(rest, row); found {
			rest = after
			continue
		}
		isEchoed := strings.Contains(e.printed, row) || e.isMostlyPrinted(row) && strings.Contains(e.renderScreen(), row)
		if !isEchoed {
			return false
		}
	}
	return true
}

func (e outputSnapshot) isMostlyPrinted(row string) bool {
	printed := map[rune]int{}
	for _, r := range e.printed {
		printed[r]++
	}
	matchSurplus := 0
	for _, r := range row {
		if printed[r]--; printed[r] >= 0 {
			matchSurplus++
		} else {
			matchSurplus--
		}
	}
	return matchSurplus > 0
}

// stripLayout removes the whitespace, control and box-drawing characters that line wrapping and
// borders add or remove.
func stripLayout(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.IsControl(r) || r >= '─' && r <= '▟' {
			return -1
		}
		return r
	}, text)
}
