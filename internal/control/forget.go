package control

import (
	"context"

	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

// ErrAgentCannotErase is the error for an agent's attempt to discard records.
var ErrAgentCannotErase = usererr.New(usererr.NeedsApproval, "only the user can discard records, and an agent ran this command").WithHint(askUserHint)

// Forget erases the texts of a task, an attempt or a prompt, unless confirm returns an error.
func Forget(ctx context.Context, p *project.Project, ref ledger.Ref, by ledger.Decider, confirm func(ledger.Erasure) error) (ledger.Erasure, error) {
	erasure, err := SelectErasure(p, ref)
	if err != nil {
		return erasure, err
	} else if by != ledger.ByUser {
		return erasure, ErrAgentCannotErase
	} else if err := confirm(erasure); err != nil {
		return erasure, err
	}
	if err := p.EraseRecords(ctx, erasure); err != nil {
		return erasure, err
	}
	if hasFacts, err := p.Ledger.HasKnowledge(); !hasFacts {
		return erasure, err
	}
	_, err = ListFacts(ctx, p, "", FactQuery{}) // rewrites the briefing file, which has a copy of each fact
	return erasure, err
}

// SelectErasure returns what Forget would erase.
func SelectErasure(p *project.Project, ref ledger.Ref) (_ ledger.Erasure, err error) {
	if ref.State != "" {
		state, err := p.Ledger.LoadState(ref.State)
		if err != nil {
			return ledger.Erasure{}, err
		} else if state.Kind != ledger.Prompt {
			return ledger.Erasure{}, usererr.New(usererr.Usage, "%s is not a prompt, so nothing was erased", state.ID.Short()).
				WithHint("pass a prompt, an attempt or a task; `hop log` lists them")
		}
		return p.Ledger.SelectPromptTexts(state)
	}
	attempts := make([]ledger.Attempt, 1)
	if ref.Task != "" {
		attempts, err = p.Ledger.ListTaskAttempts(ref.Task)
	} else {
		attempts[0], err = p.Ledger.LoadAttempt(ref.Attempt)
	}
	if err != nil {
		return ledger.Erasure{}, err
	}
	return p.Ledger.SelectAttemptTexts(attempts...)
}
