package wrap

import (
	"bytes"
	"iter"
	"slices"
	"time"
	"unicode/utf8"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
)

// escapeSequenceTimeout is the maximum delay between two parts of one key's escape sequence.
const escapeSequenceTimeout = 500 * time.Millisecond

// key is a key press, or a chunk of pasted text.
type key struct {
	name       string // such as "ctrl+a", independent of the encoding; empty for text
	text       string
	start, end int // its byte range in the latest input
}

// keyReader decodes the keys in terminal input, and skips reports and query replies. The zero value
// is ready to use.
type keyReader struct {
	decoder     uv.EventDecoder
	inPaste     bool
	partial     []byte // the incomplete sequence at the end of the previous input
	partialTime time.Time
}

func (r *keyReader) readKeys(input []byte) iter.Seq[key] {
	return func(yield func(key) bool) {
		data := slices.Concat(r.takePartial(input), input)
		partialLength := len(data) - len(input)
		for offset := 0; offset < len(data); {
			k, n := r.decodeKey(data[offset:])
			if n == 0 {
				r.partial, r.partialTime = data[offset:], time.Now()
				return
			}
			k.start, k.end = max(0, offset-partialLength), max(0, offset+n-partialLength)
			if (k.name != "" || k.text != "") && !yield(k) {
				return
			}
			offset += n
		}
	}
}

// takePartial returns the incomplete sequence if input continues it. Otherwise those bytes were a
// separate key, such as Esc.
func (r *keyReader) takePartial(input []byte) []byte {
	partial := r.partial
	r.partial = nil
	isContinuation := time.Since(r.partialTime) < escapeSequenceTimeout && !bytes.HasPrefix(input, []byte("\r"))
	if string(partial) == "\x1b" {
		isContinuation = isContinuation && bytes.HasPrefix(input, []byte("["))
	}
	if r.inPaste || isContinuation {
		return partial
	}
	return nil
}

// decodeKey returns the first key in data and its length, which is 0 if the key is incomplete.
func (r *keyReader) decodeKey(data []byte) (key, int) {
	if r.inPaste {
		return r.decodePastedText(data)
	}
	if !utf8.FullRune(data) || string(data) == "\x1b" || string(data) == "\x1b[" {
		return key{}, 0
	}
	n, event := r.decoder.Decode(data)
	switch event := event.(type) {
	case uv.UnknownEvent:
		if n == len(data) && data[0] == ansi.ESC {
			return key{}, 0
		}
	case uv.PasteStartEvent:
		r.inPaste = true
	case uv.KeyPressEvent:
		return convertKeyPress(event), n
	}
	return key{}, max(n, 1)
}

func convertKeyPress(press uv.KeyPressEvent) key {
	switch {
	case press.Code >= uv.KeyLeftShift && press.Code <= uv.KeyIsoLevel5Shift,
		press.Code == uv.KeyCapsLock, press.Code == uv.KeyNumLock:
		return key{} // the kitty protocol can report modifiers by themselves
	case press.Code == uv.KeyKpEnter:
		press.Code = uv.KeyEnter
	case press.Text != "" && press.Mod&(uv.ModCtrl|uv.ModAlt|uv.ModSuper) == 0:
		return key{text: press.Text}
	}
	return key{name: press.Keystroke()}
}

func (r *keyReader) decodePastedText(data []byte) (key, int) {
	end := []byte(ansi.BracketedPasteEnd)
	if text, _, found := bytes.Cut(data, end); found {
		r.inPaste = false
		return key{text: string(text)}, len(text) + len(end)
	}
	// Defer a suffix that may be the start of the end marker, of a UTF-8 sequence or of CRLF.
	n := len(data)
	for i := max(0, n-len(end)); i < n; i++ {
		if tail := data[i:]; bytes.HasPrefix(end, tail) || !utf8.FullRune(tail) || string(tail) == "\r" {
			n = i
		}
	}
	return key{text: string(data[:n])}, n
}
