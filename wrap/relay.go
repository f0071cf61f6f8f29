package wrap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"hop/internal/poll"
	"hop/internal/usererr"
)

const (
	maxQueuedLogBytes = 4 << 20
	// logBatchInterval batches output, so that the log goroutine is woken less often.
	logBatchInterval = 2 * time.Millisecond
	// enterDelay separates pasted text from its Enter. Agents treat an Enter within about 120 ms of
	// a burst of text as part of the paste.
	enterDelay = 200 * time.Millisecond
)

// relay is the program's side of a wrapper: its pseudo-terminal, output log and line capture.
type relay struct {
	pty           pseudoTerminal
	modes         *modeTracker
	logQueue      *byteQueue // nil without Options.OutputLog
	capture       *lineCapture
	inputLock     chan struct{} // a mutex that can be acquired in a select
	isInputClosed atomic.Bool
}

// newRelay opens a pseudo-terminal. The caller keeps m up to date. onPanic is deferred in the
// goroutine that writes to options.OutputLog.
func newRelay(options Options, m *modeTracker, showNotice func(string), onPanic func()) (*relay, error) {
	p, err := openPTY()
	if err != nil {
		return nil, err
	}
	r := &relay{pty: p, modes: m, inputLock: make(chan struct{}, 1)}
	r.capture = &lineCapture{pty: p, onLine: options.OnLine, onKey: options.OnKey, showNotice: showNotice}
	if options.OutputLog != nil {
		r.logQueue = newByteQueue(maxQueuedLogBytes, func(p []byte, droppedBytes int) {
			defer onPanic()
			// The owner of OutputLog detects its write errors.
			if droppedBytes > 0 {
				_, _ = fmt.Fprintf(options.OutputLog, "\r\n[%d bytes of output were not logged]\r\n", droppedBytes)
			}
			_, _ = options.OutputLog.Write(p)
			time.Sleep(logBatchInterval)
		})
	}
	return r, nil
}

// recordOutput passes p to the output log and the line capture.
func (r *relay) recordOutput(p []byte) {
	if r.logQueue != nil {
		r.logQueue.enqueue(p)
	}
	r.capture.echo.recordOutput(p)
}

// handleInput forwards the user's keystrokes. It blocks while the program is not reading.
func (r *relay) handleInput(p []byte) {
	r.inputLock <- struct{}{}
	defer func() { <-r.inputLock }()
	r.capture.handleInput(p)
}

// closeInput makes all current and future writes to the program fail.
func (r *relay) closeInput() {
	r.isInputClosed.Store(true)
	_ = r.pty.master.SetWriteDeadline(time.Now())
}

func (r *relay) pasteText(ctx context.Context, text string) error {
	select {
	case r.inputLock <- struct{}{}:
		defer func() { <-r.inputLock }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	bracketed, canonical := r.modes.isBracketedPasteOn(), r.pty.readLineDiscipline().canonical
	if bracketed && !canonical && text != "" { // agents treat an empty paste as an image paste
		text = ansi.BracketedPasteStart + escapeControls(text) + ansi.BracketedPasteEnd
	} else {
		text = strings.NewReplacer("\n", " ", "\t", " ").Replace(escapeControls(text)) // a newline would submit, and a tab complete
	}
	if canonical && len(text) > maxCanonicalLineBytes {
		return usererr.New(usererr.OverLimit, "the text is %d bytes, but the program reads lines of at most %d; nothing was typed",
			len(text), maxCanonicalLineBytes).WithHint("put the text in a file and send its path")
	}
	r.capture.resetLine()
	if err := r.writeInput(ctx, text); err != nil {
		return err
	}
	if !canonical {
		if err := r.waitUntilInputRead(ctx); err != nil {
			return err
		}
	}
	return r.writeInput(ctx, "\r")
}

// waitUntilInputRead returns when the program has had no unread input for enterDelay, or has
// exited.
func (r *relay) waitUntilInputRead(ctx context.Context) error {
	const pollInterval = 20 * time.Millisecond
	for idleTime := time.Duration(0); idleTime < enterDelay && !r.isInputClosed.Load(); idleTime += pollInterval {
		if err := poll.Sleep(ctx, pollInterval); err != nil {
			return err
		}
		if r.pty.hasUnreadInput() {
			idleTime = -pollInterval
		}
	}
	return nil
}

func (r *relay) writeInput(ctx context.Context, text string) error {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = r.pty.master.SetWriteDeadline(time.Now())
		close(interrupted)
	})
	_, err := r.pty.master.WriteString(text)
	if !stop() {
		<-interrupted
		_ = r.pty.master.SetWriteDeadline(time.Time{})
		if r.isInputClosed.Load() {
			r.closeInput()
		}
		err = context.Cause(ctx)
	} else if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, os.ErrClosed) {
		err = os.ErrProcessDone
	}
	if err != nil {
		return fmt.Errorf("write to the program's input: %w", err)
	}
	return nil
}

func (r *relay) close() error {
	if r.logQueue != nil {
		r.logQueue.close()
	}
	return r.pty.close()
}

// escapeControls makes text safe to write to a terminal or to a program's input: control characters
// other than newline and tab become visible symbols.
func escapeControls(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return '\n'
		case r == '\n' || r == '\t' || !unicode.IsControl(r):
			return r
		case r < ' ':
			return '␀' + r
		default:
			return unicode.ReplacementChar
		}
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

// formatNotice puts text on separate lines, for a terminal in raw mode.
func formatNotice(text string) []byte {
	return []byte("\r\n" + strings.ReplaceAll(escapeControls(text), "\n", "\r\n") + "\r\n")
}
