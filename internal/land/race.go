package land

import (
	"errors"

	"hop/internal/redact"
	"hop/ledger"
)

// rejectCompetingAttempts rejects the other attempts at winner's task that await a
// decision. It deletes nothing, and the user can still land one. An attempt in
// mid-turn continues, and is rejected when it proposes.
func rejectCompetingAttempts(tx *ledger.Tx, winner ledger.Attempt) error {
	attempts, err := tx.ListTaskAttempts(winner.Task)
	for _, attempt := range attempts {
		awaitsDecision := attempt.Status == ledger.StatusNeedsReview || attempt.Status == ledger.StatusBlocked ||
			attempt.Status == ledger.StatusWaiting && !attempt.Fields.Activity.Value.IsInTurn()
		if attempt.ID != winner.ID && awaitsDecision {
			err = errors.Join(err, recordLandingStatus(tx, attempt.ID, ledger.State{}, newRaceLoss(winner.ID)))
		}
	}
	return err
}

// findRaceWinner returns another attempt at attempt's task that has been accepted
// since attempt's newest prompt, or "".
func findRaceWinner(r ledger.Reader, attempt ledger.Attempt) (ledger.AttemptID, error) {
	if attempt.Prompt == "" {
		return "", nil
	}
	prompt, err := r.LoadState(attempt.Prompt)
	if err != nil {
		return "", err
	}
	competitors, err := r.ListTaskAttempts(attempt.Task)
	for _, competitor := range competitors {
		accepted, err := r.FindLatestState(competitor.ID, ledger.Accepted)
		if err != nil || competitor.ID != attempt.ID && accepted.Seq > prompt.Seq {
			return accepted.Attempt, err
		}
	}
	return "", err
}

func newRaceLoss(winner ledger.AttemptID) landingField {
	return landingField{Value: ledger.LandingRejected, Reason: redact.String(winner.Short() + " was accepted instead")}
}
