package wrap

import (
	"runtime"
	"strings"
	"testing"
)

func TestResetSequenceRevertsExactlyTheActiveModes(t *testing.T) {
	t.Parallel()
	for output, expected := range map[string]string{
		"plain \x1b[1mtext\x1b[0m \x1b]0;✳ [?25l\a": "",
		"\x1b[?25l\x1b[?2004h\x1b[?25h\x1b[?2004l":  "",
		agentModes + "\x1bc":                        "",
		"\x1b[>1u\x1b[>3u\x1b[<5u":                  "",
		agentModes:                                  "\x1b[>4m\x1b[?25h\x1b[?1006l\x1b[?1000l\x1b[?2004l\x1b[<u\x1b[?1049l\x1b[<u",
		"\x1b[=5u\x1b[=1;3u\x1b[>1u\x1b[>3u":        "\x1b[<u\x1b[<u\x1b[=0u",
		"\x1b[?7l\x1b=\x1b(0\x1b[4h\x1b[5 q":        "\x1b[0 q\x1b[4l\x1b(B\x1b>\x1b[?7h",
		"\x1b[2;9r\x1b[0;31m":                       "\x1b7\x1b[r\x1b8\x1b[m",
		"\x1b]0;unfinished":                         "\x18",
	} {
		var whole, bytewise modeTracker
		whole.parseOutput([]byte(output))
		for i := range len(output) {
			bytewise.parseOutput([]byte{output[i]})
		}
		if whole.buildResetSequence() != expected || bytewise.buildResetSequence() != expected {
			t.Errorf("%q: actual %q and %q, expected %q", output, whole.buildResetSequence(), bytewise.buildResetSequence(), expected)
		}
	}
}

func newTestScreen(size Size, output ...string) *screen {
	s := newScreen(size)
	s.discardReplies()
	for _, chunk := range output {
		s.write([]byte(chunk))
	}
	return s
}

func TestARepaintedTerminalContinuesLikeTheOriginal(t *testing.T) {
	t.Parallel()
	size := Size{10, 5}
	for _, c := range [][2]string{
		{"one\r\ntwo", "!"},
		{strings.Repeat("0123456789", 7) + "\x1b[2;3H", "x"},
		{"\x1b[?1049h\x1b[2;2H日本\x1b[1;3", "1mred"},
		{"top\x1b[2;3r\x1b[3;1H\x1b[4mlow", "\r\nnext\r\nlast"},
	} {
		var m modeTracker
		m.parseOutput([]byte(c[0]))
		original := newTestScreen(size, c[0])
		attached := newTestScreen(size, "$ old\r\n$ attach\r\n", string(original.buildRepaint(&m)), c[1])
		original.write([]byte(c[1]))
		if actual, expected := attached.emulator.Render(), original.emulator.Render(); actual != expected {
			t.Errorf("%q: actual %q, expected %q", c, actual, expected)
		}
	}
}

func TestAlternateScreenKeepsContentButNoScrollback(t *testing.T) {
	measureHeap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	s := newTestScreen(Size{100, 3}, "\x1b[?1049h\x1b[3;1H\x1b[31m日本\x1b[m\x1b[1;2r")
	before := measureHeap()
	s.write([]byte(strings.Repeat(strings.Repeat("x", 99)+"\r\n", 3000)))
	if growth := measureHeap() - before; growth > 8<<20 {
		t.Errorf("the heap grew by %d MB", growth>>20)
	}
	if actual := s.copyRows()[2].Render(); !strings.HasPrefix(actual, "\x1b[31m日本\x1b[m") {
		t.Errorf("actual %q", actual)
	}
}

func FuzzScreen(f *testing.F) {
	f.Add(agentModes+"x\x1b[999999999999b\x1b[999999999999I", uint8(3))
	f.Add("\x1b[2;99r\x1b[99;1H\n\n\x1b[L\x1b[?69h\x1b[2;99s\x1b[9@", uint8(200))
	f.Fuzz(func(t *testing.T, output string, side uint8) {
		var m modeTracker
		m.parseOutput([]byte(output))
		s := newTestScreen(Size{20, 5}, output)
		s.resize(Size{int(side%30) + 1, int(side%7) + 1})
		s.write([]byte(output))
		s.buildRepaint(&m)
		m.parseOutput([]byte(m.buildResetSequence()))
		if remaining := m.buildResetSequence(); remaining != "" {
			t.Errorf("the reset sequence left %q to reset", remaining)
		}
	})
}

func BenchmarkEmulation(b *testing.B) {
	output := []byte(strings.Repeat("\x1b[32mok\x1b[0m  a line of a build's log, of about the usual length for one\r\n", 100))
	s := newTestScreen(Size{120, 40})
	b.SetBytes(int64(len(output)))
	for b.Loop() {
		s.write(output)
	}
}

func BenchmarkModes(b *testing.B) {
	output := []byte(strings.Repeat("\x1b[32mok\x1b[0m  a line of a build's log, of about the usual length for one\r\n", 100))
	var m modeTracker
	b.SetBytes(int64(len(output)))
	for b.Loop() {
		m.parseOutput(output)
	}
}
