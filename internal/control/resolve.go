package control

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// FindCallerSession returns the session that this process acts for, or "". attemptID and
// conversation come from its environment. They go stale, but still identify the session.
func FindCallerSession(p *project.Project, attemptID ledger.AttemptID, conversation string) (ledger.SessionID, error) {
	if p.WorkspaceSession != "" {
		return p.WorkspaceSession, nil
	}
	if attemptID != "" {
		if attempt, err := p.Ledger.LoadAttempt(attemptID); !usererr.Is(err, usererr.NotFound) {
			return attempt.Session, err
		}
	}
	if conversation != "" {
		session, err := p.Ledger.FindSessionByConversation(conversation)
		return session.ID, err
	}
	return "", nil
}

// ResolveRef resolves id. An empty id means the current attempt of session.
func ResolveRef(p *project.Project, id string, session ledger.SessionID) (ledger.Ref, error) {
	if id != "" {
		return p.Ledger.Resolve(id)
	}
	if session != "" {
		attempt, err := p.Ledger.LoadCurrentAttempt(session)
		return ledger.Ref{Attempt: attempt.ID}, err
	}
	unfinished, err := p.Ledger.ListUnfinishedAttempts()
	var labels []string
	for _, attempt := range unfinished {
		labels = append(labels, attempt.ID.Short()+" ("+string(attempt.Status)+")")
	}
	hint := "`hop log` lists the tasks"
	if len(labels) > 0 {
		hint = "pass one of " + strings.Join(labels, ", ")
	}
	return ledger.Ref{}, cmp.Or[error](err, usererr.New(usererr.Usage, "outside a Hop workspace, this command needs an id").WithHint("%s", hint))
}

// resolveBranch returns the current attempt of session and its branch. If session is "",
// it returns the checked-out branch and the zero Attempt.
func resolveBranch(ctx context.Context, p *project.Project, session ledger.SessionID) (name string, attempt ledger.Attempt, err error) {
	if session == "" {
		name, err = p.ReadCurrentTarget(ctx)
		return name, attempt, err
	}
	attempt, err = p.Ledger.LoadCurrentAttempt(session)
	return attempt.Branch, attempt, err
}

// Completion is a candidate for shell completion.
type Completion struct{ Word, Description string }

// ListIDCompletions lists recent tasks, newest first. If prefix is not "", it also lists
// attempts and states. A failed query only shortens the list.
func ListIDCompletions(p *project.Project, prefix string) (completions []Completion) {
	const maxAttempts, maxStates = 20, 300
	attempts, _ := p.Ledger.ListNewestAttempts(maxAttempts)
	isListed := map[ledger.TaskID]bool{}
	for _, attempt := range attempts {
		title, _ := p.Ledger.LoadTitle(attempt.Task)
		description := strings.ReplaceAll(string(attempt.Status), "_", " ") + ": " + title.String()
		if !isListed[attempt.Task] {
			isListed[attempt.Task] = true
			completions = append(completions, Completion{attempt.Task.Short(), description})
		}
		if prefix != "" {
			completions = append(completions, Completion{attempt.ID.Short(), description})
		}
	}
	if prefix == "" {
		return completions
	}
	stateCount, _ := p.Ledger.CountStates()
	states, _ := p.Ledger.ListStatesAfter(stateCount - maxStates)
	for _, state := range slices.Backward(states) {
		if strings.HasPrefix(state.ID.Short(), strings.ToUpper(prefix)) {
			excerpt, _ := p.Ledger.LoadExcerpt(state.ID)
			completions = append(completions, Completion{state.ID.Short(), cmp.Or(excerpt.String(), string(state.Kind))})
		}
	}
	return completions
}

// ListFactCompletions lists the facts of session's branch. A failed query only shortens the list.
func ListFactCompletions(ctx context.Context, p *project.Project, session ledger.SessionID) (completions []Completion) {
	branchName, _, _ := resolveBranch(ctx, p, session)
	head, _ := p.Ledger.LoadHead(ledger.AcceptedHead(branchName))
	facts, _ := p.Ledger.ListFacts(head.Roots.Knowledge)
	for _, fact := range facts {
		completions = append(completions, Completion{fact.ID.Short(), fact.Text.String()})
	}
	return completions
}
