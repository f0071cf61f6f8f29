package view

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"hop/internal/git"
	"hop/ledger"
)

// attributeLines returns the attributions of the lines in lineRange, given Git's blame.
func (b *blamer) attributeLines(ctx context.Context, blamed []git.BlamedCommit, lineRange git.LineRange) ([]Attribution, error) {
	var commits []*commitLines
	for _, commit := range blamed {
		if lines := listLineMappings(commit.Hunks, lineRange); len(lines) > 0 {
			commits = append(commits, &commitLines{BlamedCommit: commit, lines: lines})
		}
	}
	if err := b.findOrigins(ctx, commits); err != nil {
		return nil, err
	}
	attributions := make([][]Attribution, len(commits))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4)) // each goroutine may need a connection to the ledger
	for i, commit := range commits {
		group.Go(func() (err error) {
			attributions[i], err = b.attributeCommit(ctx, commit)
			return err
		})
	}
	err := group.Wait()
	return append([]Attribution{}, slices.Concat(attributions...)...), err
}

// lineCauses maps each line to the prompt that caused it, causeUnknown or causeUserEdit.
type lineCauses map[lineMapping]ledger.StateID

const (
	causeUnknown  ledger.StateID = ""
	causeUserEdit ledger.StateID = "user_edit"
)

// attributeCommit divides a commit's lines among its origins. The lines that no
// origin wrote are attributed to the commit's author.
func (b *blamer) attributeCommit(ctx context.Context, commit *commitLines) (attributions []Attribution, err error) {
	remaining := slices.Clone(commit.lines)
	var untraceable []origin
	for _, o := range commit.origins {
		causes, err := b.findLineCauses(ctx, commit.Commit, remaining, o)
		if errors.Is(err, errUntraceable) {
			if !o.isInferred {
				untraceable = append(untraceable, o)
			}
			continue
		}
		originAttributions, attributionErr := b.attributeCauses(commit, o, causes)
		attributions = append(attributions, originAttributions...)
		remaining = slices.DeleteFunc(remaining, func(line lineMapping) bool { _, ok := causes[line]; return ok })
		if err := cmp.Or(err, attributionErr); err != nil || len(remaining) == 0 {
			return attributions, err
		}
	}
	if len(untraceable) == 0 {
		return slices.Insert(attributions, 0, commit.newAttribution(remaining)), nil
	}
	for _, o := range untraceable { // any of them may have written any remaining line
		attribution, err := b.attributeToOrigin(commit, remaining, o)
		if err != nil {
			return nil, err
		}
		attributions = append(attributions, attribution)
	}
	return attributions, nil
}

// attributeCauses returns up to two attributions for o: one for its agent's lines,
// and one for those that the user had written before the attempt began.
func (b *blamer) attributeCauses(commit *commitLines, o origin, causes lineCauses) (attributions []Attribution, err error) {
	linesByCause := map[ledger.StateID][]lineMapping{}
	var agentLines []lineMapping
	for line, cause := range causes {
		if linesByCause[cause] = append(linesByCause[cause], line); cause != causeUserEdit {
			agentLines = append(agentLines, line)
		}
	}
	if len(agentLines) > 0 {
		var a Attribution
		a, err = b.attributeToOrigin(commit, agentLines, o)
		for _, cause := range slices.Sorted(maps.Keys(linesByCause)) { // sorting by id sorts by time
			if cause != causeUnknown && cause != causeUserEdit {
				node, promptErr := readPromptNode(b.ledger.Reader, cause)
				a.Prompts, err = append(a.Prompts, PromptLines{node, listCurrentRanges(linesByCause[cause])}), errors.Join(err, promptErr)
			}
		}
		attributions = append(attributions, a)
	}
	if userLines := linesByCause[causeUserEdit]; len(userLines) > 0 {
		a := commit.newAttribution(userLines)
		a.IsUserEdit, a.Task, a.Attempt, a.Accepted = true, o.state.Task, o.state.Attempt, o.state.ID
		attributions = append(attributions, a)
	}
	return attributions, err
}

// errUntraceable means that the Git objects of an acceptance are not available.
var errUntraceable = errors.New("untraceable")

// findLineCauses returns the causes of those lines of commit that o wrote.
func (b *blamer) findLineCauses(ctx context.Context, commit git.Hash, lines []lineMapping, o origin) (causes lineCauses, err error) {
	isLandedCommit := o.receipt.Commit == commit // then o wrote all the lines
	defaultCause := causeUnknown
	if isLandedCommit && o.source == FromLedger {
		if defaultCause, err = findSoleCause(b.ledger.Reader, o.state, lines); err != nil {
			return nil, err
		}
	}
	switch {
	case o.source == FromTrailers:
		return nil, errUntraceable
	case o.source == FromLedger && defaultCause == causeUnknown:
		var history snapshotHistory
		if history, err = readSnapshotHistory(b.ledger.Reader, o.state); err == nil {
			causes, err = b.blameSnapshots(ctx, commit, lines, history)
		}
	case !isLandedCommit:
		causes, err = b.blameSnapshots(ctx, commit, lines, snapshotHistory{tip: o.receipt.Commit, causes: map[git.Hash]ledger.StateID{o.receipt.Commit: causeUnknown}})
	}
	if !isLandedCommit || err != nil && !errors.Is(err, errUntraceable) {
		return causes, err
	}
	allCauses := lineCauses{}
	for _, line := range lines {
		allCauses[line] = cmp.Or(causes[line], defaultCause)
	}
	return allCauses, nil
}

// findSoleCause returns the only prompt that can have caused the lines of accepted,
// if the ledger alone determines it. That saves most queries a second blame.
func findSoleCause(r ledger.Reader, accepted ledger.State, lines []lineMapping) (ledger.StateID, error) {
	attempt, err := r.LoadAttempt(accepted.Attempt)
	if err != nil || attempt.UserEdits != "" || !attempt.Start.Is(ledger.Accepted) {
		return causeUnknown, err
	}
	prompts, err := r.ListCausingPrompts(attempt.ID, lines[0].path)
	if len(prompts) != 1 || slices.ContainsFunc(lines, func(line lineMapping) bool { return line.path != lines[0].path }) {
		return causeUnknown, err
	}
	return prompts[0], err
}

// snapshotHistory is the snapshot commits that led to a proposal, as a history for Git to blame.
type snapshotHistory struct {
	tip     git.Hash
	parents map[git.Hash][]git.Hash
	causes  map[git.Hash]ledger.StateID // of the commits that are the attempt's own changes
}

// readSnapshotHistory walks from accepted back to the base of its proposal. It
// skips the states that a restore discarded.
func readSnapshotHistory(r ledger.Reader, accepted ledger.State) (snapshotHistory, error) {
	state, err := r.LoadState(accepted.Parent(ledger.ProposalParent))
	for err == nil && state.Kind != ledger.Proposal { // the proposal was replayed
		state, err = r.LoadState(cmp.Or(state.Parent(ledger.ProposalParent), state.Parent(ledger.Source)))
	}
	history := snapshotHistory{tip: state.Commit, parents: map[git.Hash][]git.Hash{}, causes: map[git.Hash]ledger.StateID{}}
	for base := state.Parent(ledger.MergeBase); err == nil && state.Kind != ledger.Accepted && state.ID != base; {
		role := ledger.RunParent
		if state.Kind == ledger.Restore {
			role = ledger.Source
		}
		var parent ledger.State
		if parent, err = r.LoadState(state.Parent(role)); parent.Commit != state.Commit {
			history.parents[state.Commit] = []git.Hash{parent.Commit}
			switch {
			case state.Outcome == ledger.UserEdits:
				history.causes[state.Commit] = causeUserEdit
			case state.Kind == ledger.Checkpoint, state.Kind == ledger.Revert:
				history.causes[state.Commit] = state.Parent(ledger.CausedBy)
			}
		}
		state = parent
	}
	history.parents[state.Commit] = nil
	return history, err
}

// blameSnapshots blames lines as if the parent of commit were history.tip, and
// returns the causes of the lines that history added.
func (b *blamer) blameSnapshots(ctx context.Context, commit git.Hash, lines []lineMapping, history snapshotHistory) (lineCauses, error) {
	parents := map[git.Hash][]git.Hash{commit: {history.tip}}
	maps.Copy(parents, history.parents)
	linesByPath := map[string]map[int]lineMapping{}
	for _, line := range lines {
		if linesByPath[line.path] == nil {
			linesByPath[line.path] = map[int]lineMapping{}
		}
		linesByPath[line.path][line.commitNumber] = line
	}
	causes := lineCauses{}
	for path, linesByNumber := range linesByPath {
		blamed, err := b.repo.Blame(ctx, git.BlameRequest{Path: path, Commit: commit, Ranges: groupIntoRanges(slices.Collect(maps.Keys(linesByNumber))), Parents: parents})
		if _, isGitError := errors.AsType[*git.Error](err); isGitError {
			return nil, errUntraceable
		} else if err != nil {
			return nil, err
		}
		for _, snapshot := range blamed {
			cause, isOwnChange := history.causes[snapshot.Commit]
			for _, hunk := range snapshot.Hunks {
				for number := hunk.First; isOwnChange && number <= hunk.Last; number++ {
					causes[linesByNumber[number]] = cause
				}
			}
		}
	}
	// Git treats a missing parent commit as one that has none of the lines.
	if len(causes) == 0 {
		if hasTip, err := b.repo.HasObjects(ctx, history.tip); err != nil || !hasTip {
			return nil, cmp.Or(err, errUntraceable)
		}
	}
	return causes, nil
}
