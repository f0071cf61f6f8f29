package main

import (
	"strings"

	"hop/internal/check"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/internal/view"
	"hop/ledger"
)

type logCmd struct {
	Words  []string `arg:"" optional:"" help:"Words to search the prompts for."`
	Search string   `aliases:"grep" hidden:""`
	Agent  string   `placeholder:"NAME" help:"Only this agent's tasks."`
	Status string   `enum:",working,waiting,checking,queued,needs_review,blocked,landed,unchanged,rejected,failed,cancelled,lost" default:"" placeholder:"STATUS" help:"Only tasks with an attempt that is landed, failed, cancelled, needs_review, and so on."`
	Path   string   `placeholder:"PATH" help:"Only tasks that changed this file or directory."`
	Since  timeFlag `placeholder:"TIME" help:"Only tasks that were active after this time: 3d, 90m, today or a date."`
	Until  timeFlag `placeholder:"TIME" help:"Only tasks that started before this time."`
	Limit  int      `short:"n" default:"20" help:"How many tasks to show."`
	All    bool     `help:"Show every task."`
}

func (logCmd) Help() string {
	return `Newest first. A search is case-insensitive, and finds the prompts that contain all the
words, or longer words that start with them.

Examples:

	hop log password reset
	hop log --agent codex --status failed --since 2d
	hop log --path src/auth`
}

func (c *logCmd) readInput(*app) error {
	if c.Limit < 1 {
		return usererr.New(usererr.Usage, "--limit is %d, and must be at least 1", c.Limit).WithHint("--all shows every task")
	} else if c.All {
		c.Limit = 0
	}
	return nil
}

func (c logCmd) Run(a *app, p *project.Project) (err error) {
	query := view.LogQuery{
		Agent: c.Agent, Status: ledger.Status(c.Status), Since: c.Since.Time, Until: c.Until.Time,
		Search: strings.TrimSpace(strings.Join(append(c.Words, c.Search), " ")), Limit: c.Limit,
	}
	if c.Path != "" {
		if query.Path, err = a.resolveRepoPath(p.Subdir, c.Path); err != nil {
			return err
		}
	}
	log, err := view.ReadLog(a.ctx, p.Ledger, query)
	for i := 0; a.isJSON && err == nil && i < len(log.Tasks); i++ {
		err = log.Tasks[i].ReadPrompts(p.Ledger.Reader)
	}
	if log.UnsearchedCount > 0 {
		a.printNotice(formatCount(log.UnsearchedCount, "encrypted prompt") + " could not be searched: the key is missing")
	}
	return a.renderPaged(p.Root, log, err, func() { a.printLog(log) })
}

func (w *printer) printLog(log view.Log) {
	for i, task := range log.Tasks {
		if i > 0 {
			w.printLine("")
		}
		for _, attempt := range task.Attempts {
			w.printAttemptLine(task, attempt)
			w.printSteps(attempt.Steps)
		}
	}
	if len(log.Tasks) == 0 {
		w.printLine("No tasks found.")
	} else if log.HasMore {
		w.printLine("\n%s", faint.apply("older tasks omitted; `hop log --all` shows every one"))
	}
}

func (w *printer) printAttemptLine(task view.Task, attempt view.Attempt) {
	id, status := task.ID.Short()+textIf(len(task.Attempts) > 1, " "+attempt.ID.Short()), formatStatus(attempt.Status)
	if task.UndoneBy != "" && attempt.Status == ledger.StatusLanded {
		status = magenta.apply("undone by " + task.UndoneBy.Short())
	}
	files := textIf(len(attempt.Files) > 0, formatCount(len(attempt.Files), "file"))
	w.printLine("%s  %s  %s", bold.apply(id), status, faint.apply(joinDetails(attempt.Agent, files, formatAge(attempt.CreatedAt))))
}

// printSteps prints each prompt, with its results below it.
func (w *printer) printSteps(steps []view.Step) {
	for _, step := range steps {
		switch {
		case step.Kind == ledger.Accepted, step.Kind == ledger.Resolution: // shown by a decision's line
		case step.Matched:
			w.printStateLine("> ", step.Node, describeOrigin(step.Node))
		case step.Kind == ledger.Prompt && step.Origin != ledger.FromAgent, step.Kind == ledger.Restore:
			w.printStateLine("  ", step.Node, describeOrigin(step.Node))
		case step.Kind == ledger.Prompt:
			w.printStateLine("  ├─ ", step.Node, describeOrigin(step.Node))
		default:
			w.printStateLine("  └─ ", step.Node, textIf(step.FileCount > 0, formatCount(step.FileCount, "file")))
		}
		if len(step.Decisions) > 0 {
			last := step.Decisions[len(step.Decisions)-1].Decision
			w.printLine("     %s  %s", formatVerdict(last), faint.apply(summarizeReasons(last)))
		}
	}
}

// summarizeReasons returns the passed checks of an acceptance, or the first reason of another decision.
func summarizeReasons(decision ledger.Decision) string {
	if decision.Verdict == ledger.VerdictAccepted || len(decision.Reasons) == 0 {
		return check.DescribePasses(decision.Evidence)
	}
	return decision.Reasons[0].String()
}
