package view

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// StateRange is the change from one state's tree to another's.
type StateRange struct{ From, To ledger.State }

// Diff is the combined change of some state ranges.
type Diff struct {
	From  ledger.StateID `json:"from"` // "" if the first range starts at the empty tree
	To    ledger.StateID `json:"to"`
	Files []git.FileStat `json:"files"`
	Patch string         `json:"patch"`
}

// ListStateRanges returns the changes of ref, oldest first, without those that other attempts
// landed meanwhile. For a task, it uses the landed attempts, or else the newest attempt.
func ListStateRanges(r ledger.Reader, ref ledger.Ref) (ranges []StateRange, err error) {
	if ref.State != "" {
		state, err := r.LoadState(ref.State)
		if err != nil {
			return nil, err
		}
		if state.Kind == ledger.Prompt {
			return listPromptRanges(r, state)
		}
		return readEach(r, []ledger.State{state}, readStateRange)
	}
	attempts, err := resolveAttempts(r, ref)
	if err != nil {
		return nil, err
	}
	for i, attempt := range attempts {
		if attempt.Status != ledger.StatusLanded && (i < len(attempts)-1 || len(ranges) > 0) {
			continue
		}
		attemptRanges, err := listAttemptRanges(r, attempt)
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, attemptRanges...)
	}
	return ranges, nil
}

// readStateRange returns the change that state itself made.
func readStateRange(r ledger.Reader, state ledger.State) (stateRange StateRange, err error) {
	var from ledger.StateID
	switch state.Kind {
	case ledger.Accepted:
		from = state.Parent(ledger.CanonicalParent)
	case ledger.Checkpoint, ledger.Restore, ledger.Revert:
		from = state.Parent(ledger.RunParent)
	case ledger.Proposal, ledger.Replay:
		from = state.Parent(ledger.MergeBase)
	default:
		from, _, err = r.FindBaseAt(state.ID)
	}
	if stateRange.To = state; err == nil && from != "" {
		stateRange.From, err = r.LoadState(from)
	}
	return stateRange, err
}

// listAttemptRanges returns the changes that attempt landed, and those that it has not landed.
func listAttemptRanges(r ledger.Reader, attempt ledger.Attempt) ([]StateRange, error) {
	accepted, acceptedErr := r.ListAcceptances(attempt.ID)
	ranges, rangesErr := readEach(r, accepted, readStateRange)
	workspace, workspaceErr := findWorkspace(r, attempt)
	// Edits made after a landing belong to the session's next task, once it has one.
	if err := errors.Join(acceptedErr, rangesErr, workspaceErr); err != nil || attempt.Status == ledger.StatusLanded && workspace == "" {
		return ranges, err
	}
	base, baseErr := r.LoadState(attempt.Base)
	head, headErr := r.LoadState(attempt.Head)
	if base.Roots.Tree != head.Roots.Tree || len(ranges) == 0 {
		ranges = append(ranges, StateRange{base, head})
	}
	return ranges, errors.Join(baseErr, headErr)
}

// listPromptRanges returns the changes that prompt and its subagents caused.
func listPromptRanges(r ledger.Reader, prompt ledger.State) (ranges []StateRange, err error) {
	states, err := r.ListStates(prompt.Attempt)
	causes := findPromptSubtree(prompt.ID, states)
	for _, state := range states {
		if !causes[state.Parent(ledger.CausedBy)] || state.Kind != ledger.Checkpoint && state.Kind != ledger.Revert {
			continue
		}
		stateRange, err := readStateRange(r, state)
		if err != nil {
			return nil, err
		}
		if last := len(ranges) - 1; last >= 0 && ranges[last].To.Roots.Tree == stateRange.From.Roots.Tree {
			ranges[last].To = state
		} else {
			ranges = append(ranges, stateRange)
		}
	}
	if len(ranges) == 0 {
		ranges = []StateRange{{prompt, prompt}}
	}
	return ranges, err
}

// findPromptSubtree returns the set of prompt and the subagent prompts in states that descend from it.
func findPromptSubtree(prompt ledger.StateID, states []ledger.State) map[ledger.StateID]bool {
	subtree := map[ledger.StateID]bool{prompt: true}
	for _, state := range states {
		if state.Kind == ledger.Prompt && state.Delivery.Origin == ledger.FromAgent && subtree[state.Parent(ledger.CausedBy)] {
			subtree[state.ID] = true
		}
	}
	return subtree
}

// ReadDiff combines ranges into one patch, limited to paths unless that is empty. A
// range that conflicts with the earlier ones gets a separate patch, appended to theirs.
func ReadDiff(ctx context.Context, p *project.Project, ranges []StateRange, paths []string) (Diff, error) {
	diff := Diff{From: ranges[0].From.ID, To: ranges[len(ranges)-1].To.ID, Files: []git.FileStat{}}
	treePairs, err := mergeRanges(ctx, p.Root, ranges)
	for _, trees := range treePairs {
		files, statErr := p.Root.ReadDiffStat(ctx, trees.from, trees.to, paths)
		patch, patchErr := p.Root.ReadPatch(ctx, trees.from, trees.to, paths)
		if err = cmp.Or(statErr, patchErr); err != nil {
			break
		}
		diff.Files, diff.Patch = append(diff.Files, files...), diff.Patch+string(patch)
	}
	if _, isGitError := errors.AsType[*git.Error](err); isGitError {
		err = cmp.Or(findMissingTreeError(ctx, p.Root, ranges), err)
	}
	return diff, err
}

type treePair struct{ from, to git.Hash }

// mergeRanges returns as few pairs of trees as possible that have the changes of ranges.
func mergeRanges(ctx context.Context, repo *git.Repo, ranges []StateRange) (pairs []treePair, err error) {
	for _, stateRange := range ranges {
		from, to := cmp.Or(stateRange.From.Roots.Tree, repo.EmptyTree()), stateRange.To.Roots.Tree
		if last := len(pairs) - 1; last >= 0 {
			merged, err := repo.Merge(ctx, from, pairs[last].to, to)
			if err != nil {
				return nil, err
			}
			if merged.IsClean() {
				pairs[last].to = merged.Tree
				continue
			}
		}
		pairs = append(pairs, treePair{from, to})
	}
	return pairs, nil
}

// findMissingTreeError returns the error for a state in ranges whose Git objects are missing, or nil.
func findMissingTreeError(ctx context.Context, repo *git.Repo, ranges []StateRange) error {
	for _, stateRange := range slices.Backward(ranges) {
		for _, state := range []ledger.State{stateRange.From, stateRange.To} {
			if state.ID == "" {
				continue
			}
			if err := project.RequireFiles(ctx, repo, state); usererr.Is(err, usererr.Damaged) {
				return err
			}
		}
	}
	return nil
}
