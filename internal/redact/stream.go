package redact

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	lookBehind = 1 << 10  // bytes of flushed text retained as context for the rules
	lookAhead  = 16 << 10 // bytes left unflushed when a line exceeds maxPending
	maxPending = 4 * lookAhead
)

// NewWriter returns a writer that redacts text and writes it to w, regardless of how the text
// is split into writes. It flushes complete lines and buffers less than 256 KB. Close flushes
// the remainder and does not close w. The writer is not safe for concurrent use.
func NewWriter(w io.Writer) io.WriteCloser { return &redactingWriter{destination: w} }

type redactingWriter struct {
	destination     io.Writer
	buffer          []byte // unredacted text: the look-behind context, then the pending bytes
	flushedEnd      int    // offset of the pending bytes in buffer
	rescanThreshold int    // pending bytes required before a long private key is rescanned
	err             error
}

func (w *redactingWriter) Write(p []byte) (int, error) {
	for chunk := range slices.Chunk(p, maxPending) {
		w.buffer = append(w.buffer, chunk...)
		if i := bytes.LastIndexAny(chunk, "\r\n"); i >= 0 && w.countPending() >= w.rescanThreshold {
			w.flushLines(len(w.buffer) - len(chunk) + i + 1)
		}
		if w.countPending() > maxPending {
			w.flushOverflow()
		}
		if w.err != nil {
			return 0, w.err
		}
	}
	return len(p), nil
}

func (w *redactingWriter) Close() error {
	w.flushPrefix(FindSecrets(string(w.buffer)), len(w.buffer))
	return w.err
}

func (w *redactingWriter) countPending() int { return len(w.buffer) - w.flushedEnd }

// flushLines flushes the complete lines in w.buffer[:end] that precede any open private key.
func (w *redactingWriter) flushLines(end int) {
	findings, openKeyStart := findSecretsAndOpenKey(string(w.buffer[:end]))
	if openKeyStart < end {
		end = bytes.LastIndexAny(w.buffer[:openKeyStart], "\r\n") + 1
	}
	w.flushPrefix(findings, adjustCutOffset(findings, end))
	if w.rescanThreshold = 0; w.countPending() > lookAhead/2 {
		w.rescanThreshold = w.countPending() + w.countPending()/4
	}
}

// flushOverflow shrinks the buffer when a line or a private key exceeds maxPending.
func (w *redactingWriter) flushOverflow() {
	findings := FindSecrets(string(w.buffer))
	w.rescanThreshold = 0
	w.flushPrefix(findings, adjustCutOffset(findings, len(w.buffer)-lookAhead))
	if w.countPending() <= maxPending {
		return
	}
	// The pending bytes start with one very long secret. Its middle is never written, and its two
	// ends are enough to keep detecting it.
	start, end := w.flushedEnd+lookAhead/2, len(w.buffer)-lookAhead
	if i, j := bytes.IndexByte(w.buffer[start:end], '\n'), bytes.LastIndexByte(w.buffer[start:end], '\n'); j-i > lookAhead {
		start, end = start+i, start+j
	}
	w.buffer = slices.Delete(w.buffer, start, end)
}

// adjustCutOffset moves cut back to the start of any finding that it would split.
func adjustCutOffset(findings []Finding, cut int) int {
	for _, f := range findings {
		if f.Start < cut && cut < f.End {
			return f.Start
		}
	}
	return cut
}

// flushPrefix writes the pending bytes of w.buffer[:end], with findings replaced by markers.
func (w *redactingWriter) flushPrefix(findings []Finding, end int) {
	if end <= w.flushedEnd || w.err != nil {
		return
	}
	var contained []Finding
	for _, f := range findings {
		if f.End > w.flushedEnd && f.Start < end {
			contained = append(contained, Finding{Kind: f.Kind, Start: max(f.Start-w.flushedEnd, 0), End: f.End - w.flushedEnd})
		}
	}
	text := string(w.buffer[w.flushedEnd:end])
	if len(contained) > 0 {
		text = String(replaceFindings(text, contained)).text
	}
	_, w.err = io.WriteString(w.destination, text)
	w.flushedEnd = min(end, lookBehind)
	w.buffer = slices.Delete(w.buffer, 0, end-w.flushedEnd)
}

// OutputBuffer retains the head and tail of a process's output. It redacts before it truncates,
// so truncation cannot expose part of a secret. It is safe for concurrent use.
type OutputBuffer struct {
	mu       sync.Mutex
	stream   redactingWriter
	retained headTailBuffer
}

// NewOutputBuffer returns a buffer that retains limit bytes: a quarter from the start and the
// rest from the end, where error messages usually are.
func NewOutputBuffer(limit int) *OutputBuffer {
	limit = max(limit, 0)
	o := &OutputBuffer{retained: headTailBuffer{headLimit: limit / 4, tailLimit: limit - limit/4}}
	o.stream.destination = &o.retained
	return o
}

// Write never fails.
func (o *OutputBuffer) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stream.Write(p)
}

// Text returns the output so far. If bytes were dropped, a line in their place gives the count.
// Write may still be called afterwards.
func (o *OutputBuffer) Text() Text {
	o.mu.Lock()
	defer o.mu.Unlock()
	// Flush an incomplete line on a copy, because later writes may continue it.
	retained, stream := o.retained, o.stream
	retained.head, retained.tail = slices.Clone(retained.head), slices.Clone(retained.tail)
	stream.destination, stream.buffer = &retained, slices.Clone(stream.buffer)
	_ = stream.Close() // writing to retained cannot fail
	return Text{retained.String()}
}

type headTailBuffer struct {
	headLimit, tailLimit int
	head, tail           []byte
	totalBytes           int64
}

func (h *headTailBuffer) Write(p []byte) (int, error) {
	h.totalBytes += int64(len(p))
	n := min(len(p), h.headLimit-len(h.head))
	h.head, h.tail = append(h.head, p[:n]...), append(h.tail, p[n:]...)
	if len(h.tail) > 2*h.tailLimit {
		h.tail = slices.Delete(h.tail, 0, len(h.tail)-h.tailLimit)
	}
	return len(p), nil
}

func (h *headTailBuffer) String() string {
	head, tail := string(h.head), string(h.tail[max(0, len(h.tail)-h.tailLimit):])
	if int64(len(head)+len(tail)) == h.totalBytes {
		return head + tail
	}
	// Truncate at a nearby line boundary, or else at a rune boundary.
	if i := strings.LastIndexByte(head, '\n'); i >= len(head)/2 {
		head = head[:i]
	} else {
		head = strings.TrimRightFunc(head, isInvalidRune)
	}
	if i := strings.IndexByte(tail, '\n'); i >= 0 && i < len(tail)/2 {
		tail = tail[i+1:]
	} else {
		tail = strings.TrimLeftFunc(tail, isInvalidRune)
	}
	return fmt.Sprintf("%s\n[%d bytes omitted]\n%s", head, h.totalBytes-int64(len(head)+len(tail)), tail)
}

func isInvalidRune(r rune) bool { return r == utf8.RuneError }
