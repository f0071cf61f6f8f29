package view

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"hop/internal/git"
	"hop/ledger"
)

// Task is a task with its attempts.
type Task struct {
	ID        ledger.TaskID `json:"id"`
	Title     string        `json:"title"`
	Status    ledger.Status `json:"status"` // landed if any attempt is, else its newest attempt's
	CreatedAt time.Time     `json:"created_at"`
	UndoneBy  ledger.TaskID `json:"undone_by,omitempty"`
	Attempts  []Attempt     `json:"attempts"` // oldest first
}

// Attempt is an attempt with its history.
type Attempt struct {
	ledger.Attempt
	// Steps are its prompts and their results, oldest first.
	Steps []Step       `json:"states"`
	Files []git.Change `json:"files"`
	*AttemptDetails
}

// AttemptDetails has the fields that ReadTask sets and ReadLog does not.
type AttemptDetails struct {
	Workspace        string                  `json:"workspace,omitempty"` // while it has one
	ExecutionContext ledger.ExecutionContext `json:"execution_context"`
	Evidence         []CheckRun              `json:"evidence"` // stale unless it is for the attempt's result
}

// Step is a state of an attempt, other than an intermediate checkpoint.
type Step struct {
	Node
	Matched   bool       `json:"matched,omitzero"` // by the search
	FileCount int        `json:"files,omitzero"`   // changed by a proposal
	Decisions []Decision `json:"decisions,omitempty"`
	seq       int64
}

// Log is a list of tasks, newest first.
type Log struct {
	Tasks   []Task `json:"tasks"`
	HasMore bool   `json:"more"` // older tasks also match
	// UnsearchedCount counts the encrypted prompts whose key is missing.
	UnsearchedCount int `json:"unsearched,omitzero"`
}

// LogQuery selects the tasks of a Log.
type LogQuery struct {
	ledger.TaskFilter
	Search string // words that one prompt must contain
	Limit  int    // 0 for no limit
}

// ReadLog returns the newest tasks that match query.
func ReadLog(ctx context.Context, l *ledger.Ledger, query LogQuery) (log Log, err error) {
	if query.Search != "" {
		result, err := l.Search(ctx, query.Search)
		if err != nil {
			return log, err
		}
		query.StateSeqs, log.UnsearchedCount = result.PromptSeqs, result.UndecryptableCount
	}
	limit := -1
	if query.Limit > 0 {
		limit = query.Limit + 1
	}
	ids, listErr := l.ListTasks(query.TaskFilter, limit)
	if log.HasMore = len(ids) == limit; log.HasMore {
		ids = ids[:query.Limit]
	}
	log.Tasks, err = readEach(l.Reader, ids, readTaskSummary)
	for _, task := range log.Tasks {
		for step := range task.iterateSteps {
			_, step.Matched = slices.BinarySearch(query.StateSeqs, step.seq)
		}
	}
	return log, errors.Join(listErr, err)
}

// ReadTask returns a task with its AttemptDetails and the full text of its prompts.
func ReadTask(r ledger.Reader, id ledger.TaskID) (Task, error) {
	task, err := readTaskSummary(r, id)
	for i := range task.Attempts {
		err = errors.Join(err, task.Attempts[i].readDetails(r))
	}
	return task, errors.Join(err, task.ReadPrompts(r))
}

// ReadPrompts loads the full text of each of the task's prompts.
func (t Task) ReadPrompts(r ledger.Reader) error {
	for step := range t.iterateSteps {
		if err := step.readPrompt(r); err != nil {
			return err
		}
	}
	return nil
}

func (t Task) iterateSteps(yield func(*Step) bool) {
	for _, attempt := range t.Attempts {
		for i := range attempt.Steps {
			if !yield(&attempt.Steps[i]) {
				return
			}
		}
	}
}

func readTaskSummary(r ledger.Reader, id ledger.TaskID) (Task, error) {
	records, listErr := r.ListTaskAttempts(id)
	attempts, attemptsErr := readEach(r, records, readAttempt)
	undoneBy, undoErr := findUndoingTask(r, id)
	if err := errors.Join(listErr, attemptsErr, undoErr); err != nil {
		return Task{}, err
	}
	task := Task{ID: id, CreatedAt: attempts[0].CreatedAt, UndoneBy: undoneBy, Attempts: attempts}
	for _, attempt := range attempts {
		if task.Status != ledger.StatusLanded {
			task.Status = attempt.Status
		}
	}
	for step := range task.iterateSteps {
		if step.Kind == ledger.Prompt {
			task.Title = step.Caption()
			break
		}
	}
	return task, nil
}

func readAttempt(r ledger.Reader, attempt ledger.Attempt) (Attempt, error) {
	states, statesErr := r.ListMilestones(attempt.ID)
	steps, stepsErr := readEach(r, states, readStep)
	changes, changesErr := listAttemptChanges(r, attempt)
	return Attempt{Attempt: attempt, Steps: steps, Files: squashChanges(changes)}, errors.Join(statesErr, stepsErr, changesErr)
}

func readStep(r ledger.Reader, state ledger.State) (Step, error) {
	node, err := readNode(r, state)
	if err != nil || state.Kind == ledger.Accepted || state.Roots.Evidence == "" {
		return Step{Node: node, seq: state.Seq}, err
	}
	findings, findingsErr := r.LoadFindings(state)
	decisions, decisionsErr := listDecisions(r, state)
	return Step{Node: node, FileCount: len(findings.Changes), Decisions: decisions, seq: state.Seq}, errors.Join(findingsErr, decisionsErr)
}

// listAttemptChanges returns the accepted changes of a landed attempt, and otherwise
// the changes recorded in its workspace, oldest first. It does not run Git.
func listAttemptChanges(r ledger.Reader, attempt ledger.Attempt) (changes []git.Change, err error) {
	if attempt.Status != ledger.StatusLanded {
		events, err := r.ListEvents[[]git.Change](attempt.ID, ledger.FilesChanged)
		for _, event := range events {
			changes = append(changes, event.Data...)
		}
		return changes, err
	}
	accepted, listErr := r.ListAcceptances(attempt.ID)
	allFindings, err := readEach(r, accepted, ledger.Reader.LoadFindings)
	for _, findings := range allFindings {
		changes = append(changes, findings.Changes...)
	}
	return changes, errors.Join(listErr, err)
}

// squashChanges returns the net effect of successive changes, sorted by path.
func squashChanges(changes []git.Change) []git.Change {
	byPath := map[string]git.Change{}
	for _, change := range changes {
		switch earlierKind := byPath[change.Path].Kind; {
		case earlierKind == git.Created && change.Kind == git.Deleted:
			delete(byPath, change.Path)
		case earlierKind == git.Deleted:
			byPath[change.Path] = git.Change{Path: change.Path, Kind: git.Changed}
		case earlierKind == "" || change.Kind == git.Deleted:
			byPath[change.Path] = change
		}
	}
	return append([]git.Change{}, slices.SortedFunc(maps.Values(byPath), func(a, b git.Change) int { return cmp.Compare(a.Path, b.Path) })...)
}

// findUndoingTask returns the task that reverted the last acceptance of task and
// was not itself undone, or "".
func findUndoingTask(r ledger.Reader, task ledger.TaskID) (ledger.TaskID, error) {
	accepted, err := r.FindLastAcceptance(task)
	if err != nil || accepted.ID == "" {
		return "", err
	}
	children, err := r.ListChildren(accepted.ID, ledger.Source)
	for _, revert := range slices.Backward(children) {
		if revert.Kind != ledger.Revert {
			continue
		}
		undoAcceptance, acceptanceErr := r.FindLastAcceptance(revert.Task)
		redoTask, redoErr := findUndoingTask(r, revert.Task)
		if err := errors.Join(acceptanceErr, redoErr); err != nil || undoAcceptance.ID != "" && redoTask == "" {
			return revert.Task, err
		}
	}
	return "", err
}

func (a *Attempt) readDetails(r ledger.Reader) error {
	workspace, workspaceErr := findWorkspace(r, a.Attempt)
	head, headErr := r.LoadState(a.Head)
	evidence, evidenceErr := r.ListAttemptEvidence(a.ID)
	resultTree := head.Roots.Tree
	for _, step := range a.Steps {
		for _, decision := range step.Decisions {
			evidence = append(evidence, decision.Evidence...)
		}
		if step.Kind == ledger.Accepted && a.Status == ledger.StatusLanded {
			resultTree = step.Tree
		}
	}
	a.AttemptDetails = &AttemptDetails{Workspace: workspace, Evidence: newCheckRuns(resultTree, evidence)}
	return errors.Join(workspaceErr, headErr, evidenceErr, r.LoadRoot(a.Context, &a.ExecutionContext))
}

// findWorkspace returns the workspace that has attempt's files, or "".
func findWorkspace(r ledger.Reader, attempt ledger.Attempt) (string, error) {
	session, err := r.FindActiveSession(attempt)
	if session.Reclaimed {
		return "", err
	}
	return session.Workspace, err
}
