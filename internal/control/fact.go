package control

import (
	"context"
	"slices"
	"time"

	"hop/capture"
	"hop/internal/branch"
	"hop/internal/knowledge"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// RecordStatement accepts the user's statement at once. It adds an agent's statement to the
// work of that agent's task, which it returns.
func RecordStatement(ctx context.Context, p *project.Project, statement knowledge.Statement, caller Caller, notify func(string)) (result knowledge.StatementResult, task ledger.TaskID, err error) {
	branchName, attempt, err := resolveBranch(ctx, p, caller.Session)
	if err != nil {
		return result, "", err
	}
	paths := knowledge.PathContext{RootDirectory: p.Root.Dir, Subdir: p.Subdir}
	if attempt.ID != "" {
		session, err := p.Ledger.LoadSession(attempt.Session)
		if err != nil {
			return result, "", err
		}
		paths.RootDirectory = session.Workspace
	}
	switch {
	case caller.Decider == ledger.ByUser:
		if result, err = knowledge.AcceptStatement(ctx, p, branchName, paths, statement); err == nil {
			writeBriefing(ctx, p, branchName, notify)
		}
	case attempt.ID == "":
		err = usererr.New(usererr.NeedsApproval, "an agent's fact is accepted with its work, but this agent has no attempt").
			WithHint("run `hop begin`, then run this command in the workspace that it prints")
	default:
		var head ledger.State
		if attempt, head, err = capture.RecordCurrentState(ctx, p, ledger.Ref{Attempt: attempt.ID}); err == nil {
			paths.Tree = head.Roots.Tree
			result, err = knowledge.ProposeStatement(ctx, p, attempt, paths, statement)
		}
	}
	return result, attempt.Task, err
}

// writeBriefing rewrites the briefing file. The fact is already accepted, so a failure only goes to notify.
func writeBriefing(ctx context.Context, p *project.Project, branchName string, notify func(string)) {
	var facts []knowledge.Fact
	var isSkipped bool
	head, err := p.Ledger.LoadHead(ledger.AcceptedHead(branchName))
	if err == nil {
		facts, err = knowledge.ListFacts(ctx, p, head, time.Now())
	}
	if err == nil {
		isSkipped, err = knowledge.WriteBriefing(ctx, p, head, facts)
	}
	if err != nil {
		notify("cannot write " + knowledge.BriefingPath + ": " + err.Error())
	} else if isSkipped {
		notify(knowledge.BriefingPath + " has your own content, so it was not overwritten; `hop context` prints the briefing")
	}
}

// FactQuery selects facts.
type FactQuery struct {
	All         bool   // include inactive facts, and those proposed by other unfinished attempts
	FlaggedOnly bool   // only facts whose supporting code has changed
	Type        string // if set, only facts of this type
}

// ListFacts returns the facts of session's branch that match query, then the proposed ones.
func ListFacts(ctx context.Context, p *project.Project, session ledger.SessionID, query FactQuery) (facts []knowledge.Fact, err error) {
	var factType ledger.FactType
	if query.Type != "" {
		if factType, err = knowledge.ParseType(query.Type); err != nil {
			return nil, err
		}
	}
	branchName, current, err := resolveBranch(ctx, p, session)
	if err != nil {
		return nil, err
	}
	head, err := branch.LoadAcceptedHead(ctx, p, branchName)
	if err != nil {
		return nil, err
	}
	var attempts []ledger.Attempt
	if !query.All {
		facts, err = knowledge.RefreshBriefing(ctx, p, head)
	} else if attempts, err = p.Ledger.ListUnfinishedAttempts(); err == nil {
		facts, err = knowledge.ListFactHistory(ctx, p, head, time.Now())
	}
	if err != nil {
		return nil, err
	}
	attempts = slices.DeleteFunc(attempts, func(other ledger.Attempt) bool { return other.Branch != branchName || other.ID == current.ID })
	for _, attempt := range append(attempts, current) {
		proposed, err := knowledge.ListProposedFacts(p.Ledger.Reader, attempt)
		if err != nil {
			return nil, err
		}
		for _, fact := range proposed { // a formerly active fact that is proposed again is listed once
			facts = append(slices.DeleteFunc(facts, func(f knowledge.Fact) bool { return f.ID == fact.ID }), fact)
		}
	}
	return slices.DeleteFunc(facts, func(f knowledge.Fact) bool {
		return query.FlaggedOnly && !f.Flagged || factType != "" && f.Type != factType
	}), nil
}
