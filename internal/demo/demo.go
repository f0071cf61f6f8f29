// Package demo runs `hop demo` in a temporary repository and home directory.
//
// Only the two agents are scripted. Every other action is a real hop command, and
// each step verifies its outcome before it describes it.
package demo

import (
	"context"
	"errors"
	"fmt"

	"hop/supervise"
)

// Options configure one run of the demo.
type Options struct {
	Self       supervise.Executables
	SearchPath string // the user's PATH; no other variable of theirs is passed on
	Keep       bool   // do not delete the repository at the end

	Width  int  // of the terminal that commands write to, in columns
	Color  bool // whether commands may use colour
	OnLine func(Line)
}

// Line is one item of the demo's output. Text may contain newlines.
type Line struct {
	Kind LineKind `json:"kind"`
	Text string   `json:"text"`
}

// LineKind is the type of a Line's content.
type LineKind string

// The kinds of line.
const (
	Title        LineKind = "title"
	Narration    LineKind = "narration"
	Command      LineKind = "command" // a command line, as a user would type it
	Output       LineKind = "output"  // that command's output, possibly with colour
	Action       LineKind = "action"  // an action of an agent
	RepairPrompt LineKind = "packet"  // the prompt that Hop sent after a failed landing
)

// Report lists the steps that completed.
type Report struct {
	Steps []Step          `json:"steps"`
	Kept  *KeptRepository `json:"kept,omitempty"`
}

// KeptRepository has the paths of the repository and the HOME that Options.Keep retains.
type KeptRepository struct {
	Repository string `json:"repository"`
	Home       string `json:"home"`
}

// Step is the result of one step of the scenario.
type Step struct {
	Number  int    `json:"number"`
	Title   string `json:"title"`
	Lines   []Line `json:"lines"`
	Outcome any    `json:"outcome"` // in the JSON form of Hop's own commands
}

// Run runs the scenario. Even after an error, it stops every process that it started
// and, unless options.Keep is set, deletes its files.
func Run(ctx context.Context, options Options) (report Report, err error) {
	report.Steps = []Step{}
	environment, err := newEnvironment(options)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, environment.cleanUp(context.WithoutCancel(ctx))) }()
	if err := environment.createProject(ctx); err != nil {
		return report, err
	}
	if options.Keep {
		report.Kept = &KeptRepository{Repository: environment.repo.Dir, Home: environment.joinPath("home")}
	}
	steps := (&scenario{demoEnvironment: environment}).listSteps()
	for i, step := range steps {
		if ctx.Err() != nil {
			return report, context.Cause(ctx)
		}
		options.OnLine(Line{Title, fmt.Sprintf("%d/%d  %s", i+1, len(steps), step.title)})
		environment.lines = nil
		outcome := step.run(ctx)
		if environment.err != nil {
			return report, fmt.Errorf("step %d of the demo: %w", i+1, environment.err)
		}
		report.Steps = append(report.Steps, Step{Number: i + 1, Title: step.title, Lines: environment.lines, Outcome: outcome})
	}
	return report, nil
}
