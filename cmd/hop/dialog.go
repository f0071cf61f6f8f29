package main

import (
	"bufio"
	"fmt"
	"strings"

	"hop/internal/control"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
)

func (a *app) newDialog() control.Dialog {
	return control.Dialog{CanAsk: a.canAsk, Confirm: a.askYesNo, Notify: a.printNotice}
}

// offerApproval offers to approve the policy of attempt's target or, for "", of the checkout.
func (a *app) offerApproval(p *project.Project, attempt ledger.AttemptID) error {
	return control.OfferApproval(a.ctx, p, attempt, a.newDialog())
}

func (a *app) offerRefApproval(p *project.Project, ref ledger.Ref) error {
	attempt, _ := p.Ledger.ResolveAttempt(ref) // the command reports a failure
	return a.offerApproval(p, attempt.ID)
}

// canAsk reports whether the user is at a terminal to answer a question.
func (a *app) canAsk(p *project.Project) bool {
	return !a.isJSON && isTerminal(a.stdin) && isTerminal(a.stderr) && a.identifyDecider(p) == ledger.ByUser
}

// askYesNo asks question. An empty line means defaultAnswer.
func (a *app) askYesNo(question string, defaultAnswer bool) (bool, error) {
	choices := "[y/N]"
	if defaultAnswer {
		choices = "[Y/n]"
	}
	fmt.Fprintf(a.stderr, "%s %s ", question, choices)
	answer, err := bufio.NewReader(a.stdin).ReadString('\n')
	if err != nil {
		fmt.Fprintln(a.stderr)
		return false, usererr.New(usererr.NeedsApproval, "no answer was given").WithHint("run the command again")
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes" || answer == "" && defaultAnswer, nil
}
