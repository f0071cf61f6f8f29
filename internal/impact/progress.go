package impact

import (
	"context"
	"strings"

	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// MaxProgressBytes is the maximum length of a progress summary.
const MaxProgressBytes = 16 << 10

// ReportProgress records summary as the progress of attempt id, and returns the redacted text.
func ReportProgress(ctx context.Context, p *project.Project, id ledger.AttemptID, summary string) (redact.Text, error) {
	switch summary = strings.TrimSpace(summary); {
	case summary == "":
		return redact.Text{}, usererr.New(usererr.Usage, "the summary is empty").WithHint("describe your current work in one or two lines")
	case len(summary) > MaxProgressBytes:
		return redact.Text{}, usererr.New(usererr.OverLimit, "the summary is longer than %d KiB", MaxProgressBytes>>10).WithHint("shorten it to one or two lines")
	}
	text := redact.String(summary)
	return text, p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		if _, err := requireUnfinishedAttempt(tx.Reader, id); err != nil {
			return err
		}
		return tx.RecordEventWithText(ledger.ProgressReported, id, nil, text)
	})
}

// ReadProgress returns the latest progress summary of attempt id, or empty text if it has none.
func ReadProgress(r ledger.Reader, id ledger.AttemptID) (redact.Text, error) {
	event, err := r.FindLatestEvent[any](id, ledger.ProgressReported)
	if err != nil || event.Seq == 0 {
		return redact.Text{}, err
	}
	return r.LoadEventText(event.Seq)
}
