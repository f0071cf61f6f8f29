package supervise

import (
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"sync"
	"time"

	"hop/internal/project"
	"hop/wrap"
)

// startReportDelay is how long after the prompt is recorded RunBackground waits for
// the agent to start before it responds. A quick failure is then the response's
// error, and a long set-up continues afterwards.
const startReportDelay = 2 * time.Second

// RunBackground reads a gob-encoded Spec from input, writes one Response to output,
// and runs the session to its end, on an emulated terminal.
func RunBackground(ctx context.Context, p *project.Project, input io.Reader, output io.Writer) error {
	var spec Spec
	if err := gob.NewDecoder(input).Decode(&spec); err != nil {
		return fmt.Errorf("read the spec: %w", err)
	}
	var s *supervisor
	var mu sync.Mutex
	var notes []string
	var hasResponded bool
	respond := func(err error) {
		mu.Lock()
		defer mu.Unlock()
		if hasResponded {
			return
		}
		var receipt PromptReceipt
		if hasResponded = true; err == nil {
			receipt, err = LoadPromptReceipt(s.recorder)
		}
		receipt.Notes = notes
		_ = WriteMessage(output, newResponse(receipt, err)) // the caller may have exited
	}
	s = newSupervisor(p, spec, launcher{
		isBackground: true,
		openConsole:  func(options wrap.Options) (console, error) { return wrap.NewBackground(wrap.Size{}, options) },
		printNotice: func(message string) {
			mu.Lock()
			defer mu.Unlock()
			if !hasResponded {
				notes = append(notes, message)
			}
		},
		onRecorded: func() { time.AfterFunc(startReportDelay, func() { respond(nil) }) },
		onStarted:  func() { respond(nil) },
	})
	_, err := s.run(ctx)
	respond(err)
	return err
}
