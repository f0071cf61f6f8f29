package main

import (
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"hop/internal/check"
	"hop/internal/control"
	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// setResult sets the command's result. With --json, value is printed when the command ends,
// together with any error. Otherwise printText, if not nil, runs now.
func (a *app) setResult(value any, printText func()) {
	if a.jsonObjects = []any{value}; !a.isJSON && printText != nil {
		printText()
	}
}

// render calls setResult if err is nil, and returns err.
func (a *app) render(value any, err error, printText func()) error {
	if err == nil {
		a.setResult(value, printText)
	}
	return err
}

// renderWithWarning is render, followed by any new collision warning for attempt. For an agent
// with no hooks, a command is the only tool boundary at which to deliver one. The command has
// already succeeded, so a failed collision analysis is only a notice.
func (a *app) renderWithWarning(p *project.Project, attempt ledger.AttemptID, value any, err error, printText func()) error {
	if a.render(value, err, printText) != nil {
		return err
	}
	warning, err := control.TakeCollisionWarning(a.ctx, p, attempt, a.session)
	if err != nil {
		a.printNotice("cannot check for collisions: " + usererr.Describe(err))
	}
	if a.jsonObjects = append(a.jsonObjects, map[string]any{"news": warning}); !a.isJSON {
		a.printIndented("", warning)
	}
	return nil
}

// printJSON prints the members of a.jsonObjects as one object. The released format depends on
// the defaults of encoding/json v1, such as sorted map keys and replacement of invalid UTF-8.
func (a *app) printJSON() {
	var members []string
	for _, value := range a.jsonObjects {
		object, err := json.Marshal(value)
		if err != nil {
			object, _ = json.Marshal(map[string]any{"error": usererr.From(err)})
		}
		if len(object) > len("{}") {
			members = append(members, string(object[1:len(object)-1]))
		}
	}
	merged := jsontext.Value("{" + strings.Join(members, ",") + "}")
	if isTerminal(a.stdout) && merged.Indent(jsontext.WithIndent("  ")) == nil {
		a.printf("%s", merged) // sanitized, because JSON does not escape bidirectional controls
	} else {
		fmt.Fprintf(a.stdout, "%s\n", merged)
	}
}

// printNotice prints a message that is not part of the result to standard error.
func (a *app) printNotice(message string) {
	fmt.Fprintln(a.stderr, "hop:", redact.SanitizeText(message))
}

func (a *app) printNotices(messages []string) {
	for _, message := range messages {
		a.printNotice(message)
	}
}

// scheduleProgressNotice prints message to a terminal after one second, unless cancel is called first.
func (a *app) scheduleProgressNotice(message string) (cancel func()) {
	timer := time.AfterFunc(time.Second, func() {
		if !a.isJSON && isTerminal(a.stderr) {
			a.printNotice(message)
		}
	})
	return func() { timer.Stop() }
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// newObserver returns an observer that streams a landing's steps and check output.
func (a *app) newObserver() check.Observer {
	if a.isJSON {
		return check.Observer{}
	}
	return check.Observer{OnStep: a.printNotice, Output: sanitizingWriter{a.stderr}}
}

// sanitizingWriter removes control sequences. Each write must consist of whole lines.
type sanitizingWriter struct{ io.Writer }

func (w sanitizingWriter) Write(p []byte) (int, error) {
	_, err := io.WriteString(w.Writer, redact.SanitizeText(string(p)))
	return len(p), err
}

// stateResult is the JSON of a command whose result is a state.
type stateResult struct {
	State   ledger.StateID   `json:"state"`
	Tree    git.Hash         `json:"tree"`
	Commit  git.Hash         `json:"commit"`
	Task    ledger.TaskID    `json:"task,omitempty"`
	Attempt ledger.AttemptID `json:"attempt,omitempty"`
}

func newStateResult(state ledger.State) stateResult {
	return stateResult{State: state.ID, Tree: state.Roots.Tree, Commit: state.Commit, Task: state.Task, Attempt: state.Attempt}
}

// attemptResult is the JSON of an attempt that has reached an outcome.
type attemptResult struct {
	Attempt ledger.AttemptID `json:"attempt"`
	Task    ledger.TaskID    `json:"task"`
	State   ledger.StateID   `json:"state"`
	Status  ledger.Status    `json:"status"`
}

func newAttemptResult(attempt ledger.Attempt) attemptResult {
	return attemptResult{Attempt: attempt.ID, Task: attempt.Task, State: attempt.Head, Status: attempt.Status}
}
