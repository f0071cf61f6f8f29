package wrap

import (
	"io"
	"strings"

	"charm.land/cvt"
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sys/unix"
)

const (
	// A cell uses over 100 bytes, so the scrollback and the size are limited.
	scrollbackLines  = 200
	maxCols, maxRows = 1000, 500
	// trimIntervalBytes is the amount of output between calls of trimAlternateScrollback.
	trimIntervalBytes = 16 << 10
)

// clamp limits s to the emulator's maximum size, and replaces an invalid s with the default.
func (s Size) clamp() Size {
	if s.Cols <= 0 || s.Rows <= 0 {
		return Size{Cols: 120, Rows: 40}
	}
	return Size{Cols: min(s.Cols, maxCols), Rows: min(s.Rows, maxRows)}
}

func (s Size) toWinsize() unix.Winsize { return unix.Winsize{Col: uint16(s.Cols), Row: uint16(s.Rows)} }

func convertWinsize(w unix.Winsize) Size { return Size{Cols: int(w.Col), Rows: int(w.Row)} }

// screen is a terminal emulator that tolerates arbitrary output. The owner must either read the
// query replies from emulator or call discardReplies.
type screen struct {
	emulator       *cvt.Emulator
	previousByte   byte
	inString       bool // inside a control string, such as an OSC title
	bytesSinceTrim int
}

func newScreen(size Size) *screen {
	e := cvt.NewEmulator(size.Cols, size.Rows)
	e.SetScrollbackSize(scrollbackLines)
	// The emulator does not validate counts and margins. These handlers run before its own.
	clampParameter := func(final byte, index int, maximum func() int) {
		e.RegisterCsiHandler(int(final), func(params ansi.Params) bool {
			if index < len(params) && params[index].Param(0) > maximum() {
				params[index] = ansi.Param(maximum())
			}
			return false
		})
	}
	for _, final := range []byte("bIZX@P") {
		clampParameter(final, 0, func() int { return maxCols })
	}
	clampParameter('r', 1, e.Height)
	clampParameter('s', 1, e.Width)
	return &screen{emulator: e}
}

// discardReplies discards future query replies, and unblocks a pending read.
func (s *screen) discardReplies() {
	if pipe, ok := s.emulator.InputPipe().(io.Closer); ok {
		_ = pipe.Close()
	}
}

func (s *screen) write(p []byte) {
	start := 0
	for i, b := range p {
		switch {
		case s.inString && b == ansi.ST:
			// In UTF-8 this byte is part of a character, such as the ✳ in an agent's title, but the
			// emulator would treat it as the string terminator.
			s.writeToEmulator(p[start:i])
			start = i + 1
		case s.inString:
			s.inString = b != ansi.BEL && b != ansi.ESC && b != ansi.CAN && b != ansi.SUB
		case s.previousByte == ansi.ESC:
			s.inString = strings.IndexByte("]P_^X", b) >= 0
		case s.bytesSinceTrim > trimIntervalBytes && (b == ansi.ESC || b == '\n'):
			s.writeToEmulator(p[start:i])
			start = i
			s.trimAlternateScrollback()
		}
		s.previousByte = b
		s.bytesSinceTrim++
	}
	s.writeToEmulator(p[start:])
}

func (s *screen) writeToEmulator(p []byte) {
	// An incomplete screen is better than an emulator panic that terminates the session.
	defer func() { _ = recover() }()
	_, _ = s.emulator.Write(p)
}

// trimAlternateScrollback clears the scrollback that the emulator keeps for the alternate screen.
// Its limit of 10,000 lines is not configurable, and only a full erase clears it.
func (s *screen) trimAlternateScrollback() {
	s.bytesSinceTrim = 0
	if !s.emulator.IsAltScreen() {
		return
	}
	rows := s.copyRows()
	s.writeToEmulator([]byte(ansi.EraseEntireDisplay))
	for y, row := range rows {
		for x := range row {
			if !row[x].IsZero() { // the second half of a wide character
				s.emulator.SetCell(x, y, &row[x])
			}
		}
	}
}

func (s *screen) copyRows() uv.Lines {
	rows := make(uv.Lines, s.emulator.Height())
	for y := range rows {
		rows[y] = make(uv.Line, s.emulator.Width())
		for x := range rows[y] {
			if cell := s.emulator.CellAt(x, y); cell != nil {
				rows[y][x] = *cell
			}
		}
	}
	return rows
}

// resize scrolls first if necessary, because the emulator would truncate the cursor's line.
func (s *screen) resize(size Size) {
	if excess := s.emulator.CursorPosition().Y + 1 - size.Rows; excess > 0 && !s.emulator.IsAltScreen() {
		s.writeToEmulator([]byte(ansi.ScrollUp(excess)))
	}
	s.emulator.Resize(size.Cols, size.Rows)
}

// listLines returns the scrollback followed by the screen's rows.
func (s *screen) listLines() uv.Lines {
	var lines uv.Lines
	if !s.emulator.IsAltScreen() {
		for _, line := range s.emulator.Scrollback().Lines() {
			lines = append(lines, line[:min(len(line), s.emulator.Width())])
		}
	}
	return append(lines, s.copyRows()...)
}

// buildRepaint returns the output that reproduces this screen and its modes on a terminal of the
// same size. That terminal's previous content moves into its scrollback.
func (s *screen) buildRepaint(m *modeTracker) []byte {
	var content strings.Builder
	if s.emulator.IsAltScreen() {
		content.WriteString(ansi.CursorHomePosition + ansi.EraseEntireScreen)
	}
	for i, line := range s.listLines() {
		if i > 0 {
			content.WriteString("\n")
		}
		content.WriteString("\r" + ansi.EraseLineRight + line.Render())
	}
	cursor := s.emulator.CursorPosition()
	return []byte(m.buildRestoreSequence(content.String(), ansi.CursorPosition(cursor.X+1, cursor.Y+1)))
}
