package land

import (
	"context"
	"errors"
	"slices"

	"hop/internal/branch"
	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// maxSearchedBranches is how many recent branches are searched for a task's changes.
const maxSearchedBranches = 20

// landedTask is the accepted work of a task.
type landedTask struct {
	project *project.Project
	target  string
	states  []ledger.State
	// later lists the states that followed on target and changed the same paths.
	later []ledger.State
}

// listRevertibleStates lists the accepted states of task whose changes head has, oldest
// first. If there are none, the error names a branch that has them.
func listRevertibleStates(ctx context.Context, p *project.Project, task ledger.TaskID, head ledger.State) ([]ledger.State, error) {
	states, err := listTaskAcceptances(p.Ledger.Reader, task)
	if err != nil {
		return nil, err
	}
	landed := landedTask{project: p, states: states}
	if landed.target, err = branch.LoadTarget(ctx, p, states[0].Attempt); err != nil || landed.target == head.Branch {
		return states, err
	}
	if err := landed.loadLaterStates(ctx); err != nil {
		return nil, err
	}
	if contained, err := landed.listContainedIn(ctx, head.Commit); err != nil || len(contained) > 0 {
		return contained, err
	}
	other, err := landed.findContainingTarget(ctx)
	switch {
	case err != nil:
		return nil, err
	case other == "":
		return nil, usererr.New(usererr.Failed, "%s does not have the changes of %s, which landed on %s; nothing was changed", head.Branch, task.Short(), landed.target).
			WithHint("check out a branch that has them, then run `hop undo %s` again", task.Short())
	}
	return nil, usererr.New(usererr.Failed, "%s does not have the changes of %s, but %s does; nothing was changed", head.Branch, task.Short(), other).
		WithHint("check out %s, then run `hop undo %s` again", other, task.Short())
}

func (t *landedTask) loadLaterStates(ctx context.Context) error {
	var paths []string
	for _, state := range t.states {
		findings, err := t.project.Ledger.LoadFindings(state)
		if err != nil {
			return err
		}
		paths = append(paths, git.ListChangedPaths(findings.Changes)...)
	}
	head, err := branch.LoadAcceptedHead(ctx, t.project, t.target)
	if errors.Is(err, project.ErrMissingTarget) {
		head, err = t.project.Ledger.LoadHead(ledger.AcceptedHead(t.target))
	}
	if err != nil {
		return err
	}
	later, err := listLaterStates(ctx, t.project, t.states[0], head, paths)
	t.later = slices.Concat(t.states[1:], later)
	return err
}

// listContainedIn lists the task's states whose changes the history of tip has.
func (t *landedTask) listContainedIn(ctx context.Context, tip git.Hash) (contained []ledger.State, err error) {
	for _, state := range t.states {
		later := slices.DeleteFunc(slices.Clone(t.later), func(other ledger.State) bool { return other.Seq <= state.Seq })
		if hasChanges, err := branch.HasChanges(ctx, t.project, tip, state, later); err != nil {
			return nil, err
		} else if hasChanges {
			contained = append(contained, state)
		}
	}
	return contained, nil
}

// findContainingTarget returns a target that has the task's changes, preferably its own, or "".
func (t *landedTask) findContainingTarget(ctx context.Context) (string, error) {
	if undelivered, err := t.project.Ledger.ListUndelivered(t.target); err != nil || slices.ContainsFunc(undelivered, func(state ledger.State) bool { return state.ID == t.states[0].ID }) {
		return t.target, err
	}
	names, err := t.project.Root.ListRecentBranches(ctx, maxSearchedBranches)
	if err != nil {
		return "", err
	}
	for _, name := range append([]string{t.target}, names...) {
		var contained []ledger.State
		tip, err := t.project.ResolveTarget(ctx, name)
		if tip != "" {
			contained, err = t.listContainedIn(ctx, tip)
		}
		if err != nil || len(contained) > 0 {
			return name, err
		}
	}
	return "", nil
}
