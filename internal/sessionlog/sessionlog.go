// Package sessionlog writes and reads a session's redacted, size-limited log: what
// a program printed, or a full-screen agent's prompts, tool calls and messages.
package sessionlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"hop/hook"
	"hop/internal/poll"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/ledger"
)

// rotationSize is the size at which a log starts a new file. One older file is kept.
const rotationSize = 4 << 20

// Writer appends to a session's log. It drops what it cannot write, and never
// returns an error. It is safe for concurrent use.
type Writer struct {
	project *project.Project
	file    *rotatingFile

	mu       sync.Mutex
	redactor io.WriteCloser // writes to file; guarded by mu
}

// Open returns the writer for session's log. The first write creates the file.
func Open(p *project.Project, session ledger.SessionID) *Writer {
	file := &rotatingFile{path: p.LogPath(session), encode: p.EncodeLog}
	return &Writer{project: p, redactor: redact.NewWriter(file), file: file}
}

// Write appends a program's output.
func (w *Writer) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _ = w.redactor.Write(data)
	return len(data), nil
}

// Close flushes the program's output and closes the file.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.redactor.Close()
	w.file.mu.Lock()
	defer w.file.mu.Unlock()
	w.file.closeLocked()
}

// WriteLine appends text as a line, unless it is empty.
func (w *Writer) WriteLine(text string) {
	if text != "" {
		_, _ = fmt.Fprintln(w.file, redact.String(text))
	}
}

// WriteNotice appends a message from Hop.
func (w *Writer) WriteNotice(text string) { w.WriteLine("hop: " + text) }

// WritePrompt appends the id and the start of a prompt.
func (w *Writer) WritePrompt(prompt ledger.StateID) {
	excerpt, _ := w.project.Ledger.LoadExcerpt(prompt)
	w.WriteLine(fmt.Sprintf("> %s %s", prompt.Short(), redact.SanitizeLine(excerpt.String(), 200)))
}

// WriteToolCall appends a tool's name with its command or paths.
func (w *Writer) WriteToolCall(tool *hook.Tool) {
	arguments := redact.String(cmp.Or(tool.Command, strings.Join(tool.Writes, " ")))
	w.WriteLine(fmt.Sprintf("  %s %s", tool.Name, redact.SanitizeLine(arguments.String(), 200)))
}

// UntilFullScreen returns a writer that appends a harness's output until it starts
// to draw a screen. Read as a stream, a screen is unreadable, and may split a secret
// so that redaction misses it.
func (w *Writer) UntilFullScreen() io.Writer { return &fullScreenFilter{output: w} }

// fullScreenModes matches a hidden cursor, the alternate screen and bracketed paste.
var fullScreenModes = regexp.MustCompile(`\x1b\[\?(25l|1049h|2004h)`)

type fullScreenFilter struct {
	output       io.Writer
	isFullScreen bool
}

func (f *fullScreenFilter) Write(data []byte) (int, error) {
	if f.isFullScreen = f.isFullScreen || fullScreenModes.Match(data); f.isFullScreen {
		return len(data), nil
	}
	return f.output.Write(data)
}

// rotatingFile appends to a file, which it renames at rotationSize.
type rotatingFile struct {
	path   string
	encode func([]byte) ([]byte, error)
	mu     sync.Mutex
	file   *os.File
	size   int64
}

func (f *rotatingFile) Write(data []byte) (int, error) {
	encoded, err := f.encode(data)
	if err != nil {
		return len(data), nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file != nil && f.size >= rotationSize {
		f.closeLocked()
		_ = os.Rename(f.path, f.path+".1")
	}
	if f.file == nil {
		_ = os.MkdirAll(filepath.Dir(f.path), 0o700)
		if f.file, err = os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
			return len(data), nil
		}
		f.size, _ = f.file.Seek(0, io.SeekEnd)
	}
	n, _ := f.file.Write(encoded)
	f.size += int64(n)
	return len(data), nil
}

func (f *rotatingFile) closeLocked() {
	if f.file != nil {
		f.file.Close()
		f.file = nil
	}
}

// Read writes session's log to output, in whole lines that are safe to print. It
// waits for more for as long as shouldFollow returns true.
func Read(ctx context.Context, p *project.Project, session ledger.SessionID, shouldFollow func() bool, output io.Writer) error {
	writeLines := func(lines []byte) { _, _ = io.WriteString(output, redact.SanitizeText(string(p.DecodeLog(lines)))) }
	path := p.LogPath(session)
	if rotated, err := os.ReadFile(path + ".1"); err == nil {
		writeLines(rotated)
	}
	var file *os.File
	var partialLine []byte
	defer func() {
		writeLines(partialLine)
		file.Close() // a nil file returns an error
	}()
	return poll.Until(ctx, poll.Interval, func() (isDone bool, err error) {
		isDone = !shouldFollow()
		if file == nil {
			if file, err = os.Open(path); errors.Is(err, fs.ErrNotExist) {
				return isDone, nil
			} else if err != nil {
				return false, err
			}
		}
		isRotated := !hasPath(file, path)
		appended, err := io.ReadAll(file)
		partialLine = append(partialLine, appended...)
		end := bytes.LastIndexByte(partialLine, '\n') + 1
		writeLines(partialLine[:end])
		if partialLine = partialLine[end:]; isRotated {
			file.Close()
			file = nil
		}
		return isDone && !isRotated, err
	})
}

// hasPath reports whether path still names the open file.
func hasPath(file *os.File, path string) bool {
	openInfo, openErr := file.Stat()
	pathInfo, pathErr := os.Stat(path)
	return openErr == nil && pathErr == nil && os.SameFile(openInfo, pathInfo)
}
