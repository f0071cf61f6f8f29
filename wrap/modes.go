package wrap

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/ansi/parser"
)

// privateModeDefaults maps each DEC private mode that would disrupt a shell to its default value.
var privateModeDefaults = map[int]bool{
	7: true, 25: true, // wrapping, visible cursor
	1: false, 66: false, 9001: false, // key encodings
	5: false, 6: false, 69: false, // reverse video, origin, side margins
	9: false, 1000: false, 1001: false, 1002: false, 1003: false, // mouse reports
	1005: false, 1006: false, 1007: false, 1015: false, 1016: false, // and their encodings
	1004: false, 2031: false, 2048: false, // focus, theme and size reports
	2004: false, 2026: false, 2027: false, // bracketed paste, synchronized output, grapheme widths
}

// resetCommonModes resets the most likely modes of a program whose output was not parsed. It has no
// effect on modes that are already reset.
const resetCommonModes = "\x1b[?2026l\x1b[<u\x1b[?1047l\x1b[<u\x1b[>4m\x1b[?1000;1002;1003;1004;1006;2004;2031l\x1b[?25h\x1b[m"

const (
	maxPendingBytes    = 256 // of an incomplete sequence
	maxStyleBytes      = 512 // of the latest SGR sequences
	maxKittyStackDepth = 32
)

// modeChange holds the sequences that set and reset one non-default terminal mode.
type modeChange struct{ on, off string }

// modeTracker parses terminal output and tracks the modes that it has left set. The zero value is
// ready to use.
type modeTracker struct {
	mu     sync.Mutex
	parser *ansi.Parser
	modeState
}

type modeState struct {
	changes             []modeChange // oldest first
	alternateScreenMode int          // the mode that entered the alternate screen, or 0
	kittyStacks         [2][]int     // the keyboard flags of the main and alternate screens; [0] is the base
	styles              []byte       // the SGR sequences since the last SGR reset
	pending             []byte       // the prefix of an incomplete sequence
}

// parseOutput updates the state from the next chunk of output.
func (m *modeTracker) parseOutput(p []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.parser == nil {
		m.parser = new(ansi.Parser)
		m.parser.SetParamsSize(parser.MaxParamsSize)
		m.parser.SetDataSize(1)
		m.parser.SetHandler(ansi.Handler{HandleCsi: m.handleCSI, HandleEsc: m.handleESC})
	}
	for len(p) > 0 {
		if len(m.pending) == 0 {
			// Text changes no mode, and skipping it keeps bulk output fast.
			next := bytes.IndexByte(p, ansi.ESC)
			if next < 0 {
				return
			}
			p = p[next:]
			if n := measureSGR(p); n > 0 {
				m.recordStyle(p[:n])
				p = p[n:]
				continue
			}
		}
		if p[0] == ansi.ESC {
			m.pending = m.pending[:0]
		}
		if len(m.pending) < maxPendingBytes {
			m.pending = append(m.pending, p[0])
		}
		if p[0] < 0x80 { // higher bytes are UTF-8, which the parser could misread as C1 controls
			m.parser.Advance(p[0])
		}
		if m.parser.State() == parser.GroundState {
			m.pending = m.pending[:0]
		}
		p = p[1:]
	}
}

func (m *modeTracker) handleESC(cmd ansi.Cmd) {
	switch {
	case cmd == 'c':
		m.modeState = modeState{}
	case cmd == '=' || cmd == '>':
		m.recordChange(cmd == '=', "\x1b=", "\x1b>")
	case cmd.Intermediate() == '(':
		m.recordChange(cmd.Final() != 'B', string(m.pending), "\x1b(B")
	}
}

func (m *modeTracker) handleCSI(cmd ansi.Cmd, params ansi.Params) {
	first, _, _ := params.Param(0, 0)
	second, _, _ := params.Param(1, 0)
	switch [3]byte{cmd.Prefix(), cmd.Intermediate(), cmd.Final()} {
	case [3]byte{0, 0, 'm'}:
		m.recordStyle(m.pending)
	case [3]byte{'?', 0, 'h'}, [3]byte{'?', 0, 'l'}:
		for _, param := range params {
			m.recordPrivateMode(param.Param(0), cmd.Final() == 'h')
		}
	case [3]byte{0, 0, 'h'}, [3]byte{0, 0, 'l'}:
		if first == 4 { // insert
			m.recordChange(cmd.Final() == 'h', "\x1b[4h", "\x1b[4l")
		}
	case [3]byte{'>', 0, 'm'}:
		if first == 4 || len(params) == 0 { // modifyOtherKeys
			m.recordChange(second != 0, string(m.pending), "\x1b[>4m")
		}
	case [3]byte{0, ' ', 'q'}: // the cursor's shape
		m.recordChange(first != 0, string(m.pending), "\x1b[0 q")
	case [3]byte{0, 0, 'r'}: // the scrolling region; a change also moves the cursor
		m.recordChange(first > 1 || second != 0, "\x1b7"+string(m.pending)+"\x1b8", "\x1b7\x1b[r\x1b8")
	case [3]byte{'>', 0, 'u'}, [3]byte{'<', 0, 'u'}, [3]byte{'=', 0, 'u'}:
		m.recordKittyFlags(cmd.Prefix(), first, second)
	}
}

func (m *modeTracker) recordChange(isChanged bool, on, off string) {
	m.changes = slices.DeleteFunc(m.changes, func(s modeChange) bool { return s.off == off })
	if isChanged {
		m.changes = append(m.changes, modeChange{on, off})
	}
}

// measureSGR returns the length of the SGR sequence at the start of p, or 0. Most sequences are
// SGR, and this is much faster than the parser.
func measureSGR(p []byte) int {
	if len(p) < 3 || p[1] != '[' {
		return 0
	}
	n := 2
	for n < min(len(p), maxPendingBytes)-1 && p[n] >= '0' && p[n] <= ';' {
		n++
	}
	if p[n] != 'm' {
		return 0
	}
	return n + 1
}

func (m *modeTracker) recordStyle(sequence []byte) {
	if string(sequence) == "\x1b[m" || string(sequence) == "\x1b[0m" {
		m.styles = m.styles[:0]
		return
	}
	if len(m.styles) > maxStyleBytes {
		recent := m.styles[len(m.styles)-maxStyleBytes/2:]
		m.styles = append(m.styles[:0], recent[max(0, bytes.IndexByte(recent, ansi.ESC)):]...)
	}
	m.styles = append(m.styles, sequence...)
}

func (m *modeTracker) recordPrivateMode(mode int, on bool) {
	defaultValue, isTracked := privateModeDefaults[mode]
	switch {
	case isTracked:
		m.recordChange(on != defaultValue, formatPrivateMode(mode, !defaultValue), formatPrivateMode(mode, defaultValue))
	case mode != 47 && mode != 1047 && mode != 1049:
	case on:
		m.alternateScreenMode = mode
	default:
		m.alternateScreenMode = 0
	}
}

func formatPrivateMode(mode int, on bool) string {
	if on {
		return ansi.SetMode(ansi.DECMode(mode))
	}
	return ansi.ResetMode(ansi.DECMode(mode))
}

// recordKittyFlags applies a push, pop or update of the kitty keyboard protocol, which has one
// stack for each screen.
func (m *modeTracker) recordKittyFlags(op byte, value, updateMode int) {
	screen := min(m.alternateScreenMode, 1)
	stack := m.kittyStacks[screen]
	if len(stack) == 0 {
		stack = []int{0}
	}
	switch top := &stack[len(stack)-1]; {
	case op == '<':
		stack = stack[:max(1, len(stack)-max(1, value))]
	case op == '>' && len(stack) < maxKittyStackDepth:
		stack = append(stack, value)
	case updateMode == 2:
		*top |= value
	case updateMode == 3:
		*top &^= value
	default:
		*top = value
	}
	m.kittyStacks[screen] = stack
}

func buildKittyChange(stack []int) (s modeChange) {
	if len(stack) > 0 && stack[0] != 0 {
		s = modeChange{fmt.Sprintf("\x1b[=%du", stack[0]), "\x1b[=0u"}
	}
	for i := 1; i < len(stack); i++ {
		s = modeChange{s.on + fmt.Sprintf("\x1b[>%du", stack[i]), "\x1b[<u" + s.off}
	}
	return s
}

// listScreenChanges returns the screen selection and keyboard flags, in the order to apply them.
func (m *modeTracker) listScreenChanges() []modeChange {
	changes := []modeChange{buildKittyChange(m.kittyStacks[0])}
	if m.alternateScreenMode != 0 {
		changes = append(changes, modeChange{formatPrivateMode(m.alternateScreenMode, true), formatPrivateMode(m.alternateScreenMode, false)}, buildKittyChange(m.kittyStacks[1]))
	}
	return changes
}

// buildResetSequence returns the sequence that resets every tracked mode, or "" if none is set.
func (m *modeTracker) buildResetSequence() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var out strings.Builder
	if len(m.pending) > 0 {
		out.WriteByte(ansi.CAN)
	}
	for _, s := range slices.Backward(append(m.listScreenChanges(), m.changes...)) {
		out.WriteString(s.off)
	}
	if len(m.styles) > 0 {
		out.WriteString(ansi.ResetStyle)
	}
	return out.String()
}

// buildRestoreSequence is the inverse of buildResetSequence. It emits content on the correct screen
// before any mode can distort it, and cursor after every sequence that could move the cursor.
func (m *modeTracker) buildRestoreSequence(content, cursor string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var out strings.Builder
	for _, s := range slices.Concat(m.listScreenChanges(), []modeChange{{on: content}}, m.changes) {
		out.WriteString(s.on)
	}
	return out.String() + cursor + string(m.styles) + string(m.pending)
}

// clearState must be called after the reset sequence has been written to the terminal.
func (m *modeTracker) clearState() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.parser, m.modeState = nil, modeState{}
}

func (m *modeTracker) isBracketedPasteOn() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.changes, func(s modeChange) bool { return s.on == ansi.SetModeBracketedPaste })
}

func (m *modeTracker) isAlternateScreen() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.alternateScreenMode != 0
}
