package redact

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

// redactInChunks writes text to a redactingWriter in chunks of chunkSize bytes.
func redactInChunks(t *testing.T, text string, chunkSize int) string {
	t.Helper()
	var out strings.Builder
	w := &redactingWriter{destination: &out}
	for chunk := range slices.Chunk([]byte(text), chunkSize) {
		if n, err := w.Write(chunk); n != len(chunk) || err != nil {
			t.Fatalf("Write = %d, %v", n, err)
		}
		if len(w.buffer) > lookBehind+maxPending {
			t.Fatalf("the writer buffers %d bytes, more than lookBehind+maxPending", len(w.buffer))
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestWriterOutputIsIndependentOfChunkSize(t *testing.T) {
	t.Parallel()
	texts := slices.Clone(nonSecretCases)
	for text := range secretCases {
		texts = append(texts, text)
	}
	for _, text := range texts {
		text = "first line\n" + text + "\nlast line"
		expected := String(text).String()
		for chunkSize := 1; chunkSize <= len(text); chunkSize++ {
			if actual := redactInChunks(t, text, chunkSize); actual != expected {
				t.Errorf("in chunks of %d bytes:\n  actual %q\nexpected %q", chunkSize, actual, expected)
				break
			}
		}
	}
}

func TestWriterRedactsUnterminatedLongLine(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("word "+githubKey+` password="two words" `, 5000)
	for _, chunkSize := range []int{997, 4096, len(text)} {
		if redactInChunks(t, text, chunkSize) != String(text).String() {
			t.Errorf("in chunks of %d bytes, the text differs from String's", chunkSize)
		}
	}
}

func TestWriterRedactsSecretLargerThanBuffer(t *testing.T) {
	t.Parallel()
	for kind, secret := range map[string]string{
		"lines":   privateKeyHeader + "\n" + generateKeyBody(5000, "\n") + "\n" + privateKeyFooter,
		"escaped": privateKeyHeader + `\n` + generateKeyBody(5000, `\n`) + `\n` + privateKeyFooter,
		"token":   "TOKEN=" + generateAlphanumeric(300_000),
	} {
		text := "before\n" + secret + "\nafter\n"
		for _, chunkSize := range []int{65, 4096, len(text)} {
			if actual, expected := redactInChunks(t, text, chunkSize), String(text).String(); actual != expected || len(actual) > 50 {
				t.Errorf("%s in chunks of %d bytes: actual %.200q, expected %q", kind, chunkSize, actual, expected)
			}
		}
	}
}

func TestWriterFlushesCompleteLinesImmediately(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	fmt.Fprint(NewWriter(&out), "one\n50%\r"+githubKey[:12])
	if actual := out.String(); actual != "one\n50%\r" {
		t.Errorf("output before Close = %q, expected only the complete lines", actual)
	}
}

func TestWriterReturnsDestinationError(t *testing.T) {
	t.Parallel()
	r, pipe := io.Pipe()
	r.Close()
	w := NewWriter(pipe)
	_, err := w.Write([]byte("line\n"))
	if !errors.Is(err, io.ErrClosedPipe) || !errors.Is(w.Close(), io.ErrClosedPipe) {
		t.Errorf("err = %v, expected io.ErrClosedPipe from Write and Close", err)
	}
}

func TestOutputBufferRetainsHeadAndTail(t *testing.T) {
	t.Parallel()
	buffer := NewOutputBuffer(40)
	for i := range 1000 {
		fmt.Fprintf(buffer, "line %03d\n", i)
	}
	if actual, expected := buffer.Text().String(), "line 000\n[8965 bytes omitted]\nline 997\nline 998\nline 999\n"; actual != expected {
		t.Errorf("actual %q, expected %q", actual, expected)
	}
}

func TestOutputBufferNeverSplitsSecretOrRune(t *testing.T) {
	t.Parallel()
	for limit := range 200 {
		buffer := NewOutputBuffer(limit)
		fmt.Fprint(buffer, strings.Repeat("日本 "+githubKey+" ", 20))
		if actual := buffer.Text().String(); strings.Contains(actual, githubKey[:6]) || strings.Contains(actual, githubKey[34:]) || !utf8.ValidString(actual) {
			t.Fatalf("with a limit of %d: %q", limit, actual)
		}
	}
}

func TestOutputBufferRedactsPartiallyWrittenSecret(t *testing.T) {
	t.Parallel()
	buffer := NewOutputBuffer(1000)
	fmt.Fprint(buffer, "key ", githubKey[:30])
	first := buffer.Text()
	fmt.Fprint(buffer, githubKey[30:])
	if expected := WrapStored("key [REDACTED:github-pat]"); first != expected || buffer.Text() != expected {
		t.Errorf("Text() = %q, then %q; expected %q both times", first, buffer.Text(), expected)
	}
}

func TestOutputBufferSupportsConcurrentWrites(t *testing.T) {
	t.Parallel()
	buffer := NewOutputBuffer(1 << 20)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 50 {
				fmt.Fprintln(buffer, githubKey)
				buffer.Text()
			}
		})
	}
	writers.Wait()
	if actual := buffer.Text().CountMarkers()["github-pat"]; actual != 400 {
		t.Errorf("found %d markers, expected 400", actual)
	}
}
