package land

import (
	"fmt"

	"hop/internal/check"
	"hop/internal/git"
	"hop/internal/knowledge"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// OutcomeKind is how a landing ended.
type OutcomeKind string

// The kinds of outcome.
const (
	Accepted        OutcomeKind = "accepted"
	AlreadyAccepted OutcomeKind = "already_accepted"
	Verified        OutcomeKind = "verified"     // a provisional landing would have been accepted
	NeedsReview     OutcomeKind = "needs_review" // the policy requires the user's approval
	Conflict        OutcomeKind = "conflict"
	CheckFailed     OutcomeKind = "check_failed"
	Blocked         OutcomeKind = "blocked"     // by the user's checkout, or by an error that is not in the work
	Rejected        OutcomeKind = "rejected"    // during the landing, or because a competing attempt was accepted
	Cancelled       OutcomeKind = "cancelled"   // the attempt was, during the landing
	Interrupted     OutcomeKind = "interrupted" // the context ended
)

const interruptedReason = "its landing was interrupted"

// Outcome is the result of a landing.
type Outcome struct {
	Kind     OutcomeKind
	Decision ledger.Decision // as recorded
	// Cause is why the proposal was not accepted or, with an acceptance, why the
	// checkout was not updated.
	Cause *usererr.Error

	// The remaining fields are set for Accepted and AlreadyAccepted.
	Accepted  ledger.State
	Summary   redact.Text
	Findings  ledger.Findings // of the accepted tree, against its parent
	Facts     knowledge.AcceptanceSummary
	Overruled []redact.Text // the policy's objections, which the user overruled

	updatesCheckout bool
	targetNotice    string // set if the user's checkout is not on the target
}

func newOutcome(kind OutcomeKind, code usererr.Code, format string, args ...any) Outcome {
	return Outcome{Kind: kind, Cause: usererr.New(code, format, args...)}
}

// Err returns Cause as an error that is nil if there is no cause.
func (o Outcome) Err() error {
	if o.Cause == nil {
		return nil
	}
	return o.Cause
}

// IsRepairable reports whether the cause is in the work, so that its agent can fix it.
func (o Outcome) IsRepairable() bool { return o.Kind == Conflict || o.Kind == CheckFailed }

// DescribeAcceptance returns the line that reports an acceptance to the user.
func (o Outcome) DescribeAcceptance() string {
	if o.Kind == AlreadyAccepted {
		return fmt.Sprintf("%s was accepted before, as %s", o.Accepted.Parent(ledger.ProposalParent).Short(), o.Accepted.ID.Short())
	}
	verb := "accepted"
	if o.updatesCheckout {
		verb = "landed"
	}
	line := fmt.Sprintf("%s %s on %s ", verb, o.Accepted.Task.Short(), o.Accepted.Branch)
	if fileCount := len(o.Findings.Changes); fileCount > 0 {
		line += fmt.Sprintf("as %s: %s (%s, %s)", o.Accepted.Commit.Short(), o.Summary, git.FormatFileCount(fileCount), check.DescribePasses(o.Findings.Evidence))
	} else {
		line += "with no commit: " + o.Summary.String()
	}
	if facts := o.Facts.String(); facts != "" {
		line += "; " + facts
	}
	if o.targetNotice != "" {
		line += "\nnote: " + o.targetNotice
	}
	return line
}
