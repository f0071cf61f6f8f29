package wrap

import (
	"errors"
	"strings"
	"testing"
	"time"
)

// lineRecorder implements OnLine. It blocks until the test sends the result for each line.
type lineRecorder struct {
	t       *testing.T
	lines   chan Line
	results chan error
}

func startRecordedBackground(t *testing.T, argv []string) (backgroundFixture, *testTerminal, lineRecorder) {
	r := lineRecorder{t, make(chan Line, 1), make(chan error)}
	f := startBackground(t, Options{OnLine: func(l Line) error {
		r.lines <- l
		return <-r.results
	}}, argv)
	t.Cleanup(func() { close(r.results) })
	tty, _ := f.attach(f.connect())
	tty.waitForRawMode(true)
	return f, tty, r
}

func (r lineRecorder) assertLine(expected Line) {
	r.t.Helper()
	if actual := <-r.lines; actual != expected {
		r.t.Errorf("actual %+v, expected %+v", actual, expected)
	}
}

func (r lineRecorder) acceptLine(expected Line) {
	r.t.Helper()
	r.assertLine(expected)
	r.results <- nil
}

func TestEnterIsDelayedUntilOnLineSucceeds(t *testing.T) {
	t.Parallel()
	f, tty, r := startRecordedBackground(t, buildShellArgv(`while read line; do echo "<$line>"; done`))
	tty.sendKeys("\rfirsz\x7ft\r")
	r.assertLine(Line{Text: "first", Exact: true})
	r.results <- errors.New("the disk is full\x1b[2J")
	tty.waitForOutput("hop: the disk is full␛[2J")
	tty.sendKeys(" try\rnext\r")
	r.acceptLine(Line{Text: "first try", Exact: true})
	r.acceptLine(Line{Text: "next", Exact: true})
	f.waitForScreenText("<first try>")
	f.waitForScreenText("<next>")
}

func TestInputWithEchoDisabledIsHidden(t *testing.T) {
	t.Parallel()
	f, tty, r := startRecordedBackground(t, buildShellArgv(`stty -echo; echo password; read word; stty echo; echo "length ${#word}"; cat`))
	f.waitForScreenText("password")
	tty.sendKeys("password\r")
	r.acceptLine(Line{Hidden: true})
	f.waitForScreenText("length 8")
	tty.sendKeys("open\r")
	r.acceptLine(Line{Text: "open", Exact: true})
}

func TestRawModeCapturesLinesButNotPasswords(t *testing.T) {
	t.Parallel()
	f, tty, r := startRecordedBackground(t, buildHelperArgv("readline"))
	f.waitForScreenText("prompt>")
	tty.sendKeys("fix bug\x1b[D\x1b[D\x1b[Dthe ")
	f.waitForScreenText("fix the bug")
	tty.sendKeys("\r")
	r.acceptLine(Line{Text: "fix the bug", Exact: true})
	tty.sendKeys("\x1b[A\r")
	r.acceptLine(Line{})
	tty.sendKeys("login")
	f.waitForScreenText("login")
	tty.sendKeys("\r")
	r.acceptLine(Line{Text: "login", Exact: true})
	f.waitForScreenText("password:")
	tty.sendKeys("login\r") // on screen, but not as the echo of these keys
	r.acceptLine(Line{Hidden: true})
}

// typeLine sends chunks to a lineCapture whose program has printed output, and returns the reported
// lines. An empty chunk simulates a pause.
func typeLine(t *testing.T, output string, chunks ...string) (lines []Line) {
	tty := newTestTerminal(t)
	settings := must(getTermios(tty.pty.slave))
	settings.Lflag = 0
	must(0, setTermios(tty.pty.slave, settings))
	c := &lineCapture{pty: tty.pty, onKey: func(string) {}, onLine: func(l Line) error {
		lines = append(lines, l)
		return nil
	}}
	for _, chunk := range chunks {
		if chunk == "" {
			c.lastKeyTime = time.Time{}
		}
		c.echo.beginLine()
		c.echo.recordOutput([]byte(output))
		c.handleInput([]byte(chunk))
	}
	return lines
}

func TestLinesAreRebuiltFromKeys(t *testing.T) {
	t.Parallel()
	for keys, expected := range map[string]string{
		"héllo wörld\x7f\x7f\r":                                  "héllo wör",
		"world\x01hello \x05!\r":                                 "hello world!",
		"junk\x15one two\x17three\r":                             "one three",
		"one two\x1bb\x0bsix\x1b[H\x1b[3~\r":                     "ne six",
		"a-b c\x1b\x7f\x1b\x7fd\x1bOD\x1bOCe\x1b[1;5D\x1bdf\r":   "a-f",
		"junk\x15kept\n":                                         "kept",
		"\x1b[200~one\r\ntwo\rsix\x1b[201~\r":                    "one\ntwo\nsix",
		"one\x1b[13;2utwo\x1b[13u":                               "one\ntwo",
		"\x1b[57441;2u\x1b[104:72;2u\x1b[104;2:3uix\x1b[127u\r":  "Hi",
		"junk\x1b[117;5uok\x1b[57414u":                           "ok",
		"junk\x1b[27;5;117~ok\r":                                 "ok",
		"a\x1b[I\x1b[<35;1;1M\x1b[?5u\x1b]11;rgb:0/0/0\ab\x0c\r": "ab",
	} {
		// The line must be the same wherever the input is split between reads.
		for splitIndex := range len(keys) {
			if splitIndex > 0 && keys[splitIndex-1] == '\x1b' && keys[splitIndex] != '[' || splitIndex > 1 && keys[splitIndex-2] == '\x1b' && keys[splitIndex-1] != '[' {
				continue // alone, these prefixes are Esc or a key with Alt
			}
			actual := typeLine(t, expected, keys[:splitIndex], keys[splitIndex:])
			if len(actual) != 1 || actual[0] != (Line{Text: expected, Exact: true}) {
				t.Errorf("%q split at %d: actual %+v, expected %q", keys, splitIndex, actual, expected)
			}
		}
	}
}

func TestOnlyEchoedTextIsReported(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		output   string
		keys     []string
		expected Line
	}{
		"masked":          {"Password: *******", []string{"hunter2\r"}, Line{Hidden: true}},
		"among noise":     {"hold until the next step 2", []string{"hunter2\r"}, Line{Hidden: true}},
		"partly drawn":    {"user", []string{"user\thunter2\r"}, Line{Hidden: true}},
		"collapsed paste": {"[Pasted text]", []string{"\x1b[200~a long log\x1b[201~\r"}, Line{Hidden: true}},
		"completed":       {"git checkout main", []string{"git ch\tmain\r"}, Line{Text: "git chmain"}},
		"boxed":           {"│ fix the │\r\n│ bug     │", []string{"fix the bug\r"}, Line{Text: "fix the bug", Exact: true}},
		"beside a spinner": {
			"\x1b[5;1Hf\x1b[1;1H/\x1b[5;2Hi\x1b[1;1H-\x1b[5;3Hx", []string{"fix\r"}, Line{Text: "fix", Exact: true},
		},
		"abandoned":        {"kept", []string{"junk\x03", "kept\r"}, Line{Text: "kept", Exact: true}},
		"after a menu key": {"> !ls -l", []string{"1", "", "!ls -l\r"}, Line{Text: "!ls -l"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if actual := typeLine(t, c.output, c.keys...); len(actual) != 1 || actual[0] != c.expected {
				t.Errorf("actual %+v, expected %+v", actual, c.expected)
			}
		})
	}
}

func FuzzKeys(f *testing.F) {
	f.Add("a\x1b[200~b\x1b[20", "1~\x17\x1b[D\x1b]11;x\a\x1b[92;5u")
	f.Fuzz(func(t *testing.T, first, second string) {
		var r keyReader
		var e lineEditor
		for _, input := range []string{first, second} {
			previous := 0
			for k := range r.readKeys([]byte(input)) {
				if k.start < previous || k.end < k.start || k.end > len(input) {
					t.Fatalf("%+v has an invalid byte range for %q", k, input)
				}
				previous = k.end
				e.insertText(k.text)
				e.applyKey(k.name)
			}
		}
	})
}

func BenchmarkEnter(b *testing.B) {
	history := []byte(strings.Repeat("\x1b[32mok\x1b[0m  a line of earlier output, of about the usual length\r\n", 1000))
	for name, output := range map[string]string{"typed": "fix the bug", "edited": "fix bug\b\b\bthe bug\x1b[11D"} {
		b.Run(name, func(b *testing.B) {
			var e echoBuffer
			e.recordOutput(history)
			e.beginLine()
			e.recordOutput([]byte(output))
			for b.Loop() {
				if !e.snapshotOutput(Size{120, 40}).containsText("fix the bug") {
					b.Fatal("not shown")
				}
			}
		})
	}
}
