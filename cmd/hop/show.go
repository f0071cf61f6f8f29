package main

import (
	"slices"
	"time"

	"hop/internal/project"
	"hop/internal/view"
	"hop/ledger"
)

type showCmd struct{ target }

func (showCmd) Help() string {
	return `For a task or an attempt, shows its full prompts, the result of each, its files and
its checks. For a state, the same as "hop state show".`
}

func (showCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	if ref.State != "" {
		return stateShowCmd{}.Run(a, p, ref)
	}
	return a.showTask(p, ref, ref.Attempt)
}

type taskCmd struct {
	Inspect taskInspectCmd `cmd:"" help:"Show a task with all of its attempts."`
}

type taskInspectCmd struct{ target }

func (taskInspectCmd) Run(a *app, p *project.Project, ref ledger.Ref) error {
	return a.showTask(p, ref, "")
}

// showTask shows the task that ref belongs to, with onlyAttempt or, if that is "", all of its attempts.
func (a *app) showTask(p *project.Project, ref ledger.Ref, onlyAttempt ledger.AttemptID) error {
	attempt, err := p.Ledger.ResolveAttempt(ref)
	if err != nil {
		return err
	}
	task, err := view.ReadTask(p.Ledger.Reader, attempt.Task)
	task.Attempts = slices.DeleteFunc(task.Attempts, func(other view.Attempt) bool { return onlyAttempt != "" && other.ID != onlyAttempt })
	return a.renderPaged(p.Root, task, err, func() {
		a.printLine("%s  %s", bold.apply(task.ID.Short()), task.Title)
		if task.UndoneBy != "" {
			a.printLine("%s", magenta.apply("undone by "+task.UndoneBy.Short()))
		}
		for _, attempt := range task.Attempts {
			a.printAttempt(attempt)
		}
	})
}

func (w *printer) printAttempt(attempt view.Attempt) {
	details := joinDetails(attempt.Agent, attempt.ExecutionContext.Version.String(), "for "+attempt.Branch, attempt.CreatedAt.Local().Format(time.DateTime))
	w.printLine("\n%s  %s  %s", bold.apply(attempt.ID.Short()), formatStatus(attempt.Status), faint.apply(details))
	w.printIndented("  ", attempt.Reason.String())
	w.printIndented("  ", attempt.Workspace)
	for _, step := range attempt.Steps {
		switch step.Kind {
		case ledger.Prompt:
			w.printLine("\n  %s  %s", formatStateID(step.ID, step.Kind), faint.apply(joinDetails(describeOrigin(step.Node), formatAge(step.CreatedAt))))
			w.printIndented("    ", step.Text())
		case ledger.Accepted:
			w.printLine("    %s", faint.apply("commit "+step.Commit.Short()+" on "+step.Branch))
		default:
			w.printStateLine("  ", step.Node, "")
			w.printDecisions(step.Decisions...)
		}
	}
	w.printSection("Files", mapSlice(attempt.Files, formatChangeRow))
	w.printSection("Checks", mapSlice(attempt.Evidence, formatCheckRow))
}
