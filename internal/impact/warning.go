package impact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"hop/internal/redact"
	"hop/ledger"
)

// These limits keep a warning short, because it is added to a model's context.
const (
	maxWarningSections = 4
	maxListedSubjects  = 3
	maxSummaryWidth    = 140
)

// WarningRecipient is an agent that can receive a warning between tool calls.
type WarningRecipient struct {
	Attempt  ledger.AttemptID
	Subagent string // "" for the attempt's main agent
	// OnCandidate, if not nil, is called when paths or names overlap, before the slower
	// confirmation of the collision.
	OnCandidate func()
	// SendWarning receives the warning, or "" as soon as it is known that there is none. It reports
	// whether the agent received it; if not, the next call repeats the warning.
	SendWarning func(warning string) bool
}

// WarnAgent notifies recipient of each collision of its attempt, and of a stale base, once. It
// writes to the ledger only after recipient.SendWarning has returned.
func (analyzer *Analyzer) WarnAgent(ctx context.Context, recipient WarningRecipient) error {
	report, err := analyzer.loadAttempts(ctx)
	if err != nil {
		return err
	}
	current := report.FindAttempt(recipient.Attempt)
	isIsolated := current.ID == "" || !current.Stale && !slices.ContainsFunc(report.Attempts, current.canCollideWith)
	if isIsolated {
		recipient.SendWarning("")
		runtime.Gosched() // let the hook reply be sent before the analysis below
	}
	analyzer.onCandidate = recipient.OnCandidate
	defer func() { analyzer.onCandidate = nil }()
	if err := analyzer.analyzeImpact(ctx, &report, recipient.Attempt); err != nil {
		return err
	}
	if !isIsolated {
		err = analyzer.sendWarning(ctx, recipient, report)
	}
	return errors.Join(err, analyzer.saveResults(ctx, report))
}

func (a AttemptImpact) canCollideWith(other AttemptImpact) bool {
	return a.Task != other.Task && (other.baseTree != other.headTree || len(other.Claims) > 0)
}

func (analyzer *Analyzer) sendWarning(ctx context.Context, recipient WarningRecipient, report Report) error {
	sentKeys, err := loadSentWarningKeys(analyzer.project.Ledger.Reader, recipient.Attempt)
	if err != nil {
		return err
	}
	var keys []string
	// markSent reports whether key is new. Keys are stored as JSON, and their format must not change.
	markSent := func(key ...any) bool {
		joined := strings.ToValidUTF8(strings.TrimSpace(fmt.Sprintln(append(key, recipient.Subagent)...)), "\ufffd")
		if sentKeys[joined] {
			return false
		}
		keys, sentKeys[joined] = append(keys, joined), true
		return true
	}
	current := report.FindAttempt(recipient.Attempt)
	isNewlyStale := current.Stale && markSent("stale", current.Anchor)
	warning, err := formatWarning(analyzer.project.Ledger.Reader, report, current, isNewlyStale, filterUnsentCollisions(report, current.ID, markSent))
	if err != nil || !recipient.SendWarning(warning) || len(keys) == 0 {
		return err
	}
	return analyzer.project.Ledger.Write(ctx, func(tx *ledger.Tx) error { return tx.RecordEvent(ledger.AgentWarned, current.ID, current.Head, keys) })
}

// loadSentWarningKeys is not cached, because both the agent's supervisor and the hop commands
// that the agent runs send warnings.
func loadSentWarningKeys(r ledger.Reader, id ledger.AttemptID) (map[string]bool, error) {
	events, err := r.ListEvents[[]string](id, ledger.AgentWarned)
	sentKeys := map[string]bool{}
	for _, event := range events {
		for _, key := range event.Data {
			sentKeys[key] = true
		}
	}
	return sentKeys, err
}

// filterUnsentCollisions returns the collisions of attempt id with only their unsent subjects.
func filterUnsentCollisions(report Report, id ledger.AttemptID, markSent func(key ...any) bool) (unsent []ledger.Collision) {
	for _, c := range report.ListCollisions(id) {
		other := FindOtherAttempt(c, id)
		var subjects []ledger.Subject
		for _, subject := range c.Subjects {
			// A claim is reported in one warning, even if it later covers more files.
			isSameSubject := len(subjects) > 0 && subjects[len(subjects)-1].Name == subject.Name
			if markSent(c.Kind, other, subject.Name) || isSameSubject {
				subjects = append(subjects, subject)
			}
			// A textual or structural collision implies the file collision, which is then not reported.
			if c.Kind == ledger.TextualCollision || c.Kind == ledger.StructuralCollision {
				markSent(ledger.FileCollision, other, cmp.Or(subject.Path, subject.Name))
			}
		}
		if c.Subjects = subjects; len(subjects) > 0 {
			unsent = append(unsent, c)
		}
	}
	return unsent
}

// FindOtherAttempt returns the attempt in c that is not id, or "" for accepted work.
func FindOtherAttempt(c ledger.Collision, id ledger.AttemptID) ledger.AttemptID {
	for _, side := range c.Attempts {
		if side != id {
			return side
		}
	}
	return ""
}

// formatWarning returns a section for each other side: its task, progress and collisions.
func formatWarning(r ledger.Reader, report Report, current AttemptImpact, stale bool, unsent []ledger.Collision) (string, error) {
	var sides []ledger.AttemptID
	if stale {
		sides = append(sides, "")
	}
	for _, c := range unsent {
		if other := FindOtherAttempt(c, current.ID); !slices.Contains(sides, other) {
			sides = append(sides, other)
		}
	}
	var lines []string
	for _, other := range sides[:min(len(sides), maxWarningSections)] {
		header, err := formatAttemptHeader(r, current, report.FindAttempt(other))
		if err != nil {
			return "", err
		}
		lines = append(lines, header)
		for _, c := range unsent {
			if FindOtherAttempt(c, current.ID) == other {
				lines = append(lines, fmt.Sprintf("- %s: %s", c.Kind, redact.SanitizeLine(DescribeCollision(c, current.ID), 400)))
			}
		}
	}
	if len(sides) > maxWarningSections {
		lines = append(lines, fmt.Sprintf("`hop board --once` shows %d more.", len(sides)-maxWarningSections))
	}
	if len(unsent) > 0 {
		lines = append(lines, "Continue your own task, and avoid the overlap where you can. Hop returns any conflict to you when your turn ends.")
	}
	return strings.Join(lines, "\n"), nil
}

func formatAttemptHeader(r ledger.Reader, current, other AttemptImpact) (string, error) {
	if other.ID == "" {
		return formatStaleBaseHeader(r, current)
	}
	title, err := r.LoadTitle(other.Task)
	if err != nil {
		return "", err
	}
	line := fmt.Sprintf("Hop: collision with %s (%s), whose task is %q.", other.ID.Short(), redact.SanitizeLine(other.Agent, 40), redact.SanitizeLine(title.String(), maxSummaryWidth))
	progress, err := ReadProgress(r, other.ID)
	if !progress.IsZero() {
		line += fmt.Sprintf(" It last reported %q.", redact.SanitizeLine(progress.String(), maxSummaryWidth))
	}
	return line, err
}

func formatStaleBaseHeader(r ledger.Reader, current AttemptImpact) (string, error) {
	landed, err := r.ListLineage(current.Anchor, current.Accepted)
	var subjects []string
	for _, state := range landed[max(0, len(landed)-maxListedSubjects):] {
		subject, excerptErr := r.LoadExcerpt(state.ID)
		subjects, err = append(subjects, fmt.Sprintf("%q", redact.SanitizeLine(subject.String(), maxSummaryWidth/2))), errors.Join(err, excerptErr)
	}
	if omittedCount := len(landed) - len(subjects); omittedCount > 0 {
		subjects = append(subjects, fmt.Sprintf("and %d more", omittedCount))
	}
	return fmt.Sprintf("Hop: your base is stale: %s has gained %s. Hop merges that in when you land.", current.Branch, strings.Join(subjects, ", ")), err
}

// DescribeCollision returns a one-phrase description of c in which the attempt reader, if not
// empty, is "you". The phrase contains untrusted names from files, and is not sanitized.
func DescribeCollision(c ledger.Collision, reader ledger.AttemptID) string {
	formatActor := func(id ledger.AttemptID) string {
		switch id {
		case "":
			return "accepted work"
		case reader:
			return "you"
		}
		return id.Short()
	}
	var parts []string
	for rest := c.Subjects; len(rest) > 0; {
		first, paths := rest[0], []string{}
		for ; len(rest) > 0 && rest[0].Name == first.Name && rest[0].By == first.By; rest = rest[1:] {
			paths = append(paths, cmp.Or(rest[0].UsedIn, rest[0].Path))
		}
		name, location := strings.TrimPrefix(first.Name, "symbol:"), paths[0]
		if len(paths) > 1 {
			location += fmt.Sprintf(" and %d more", len(paths)-1)
		}
		switch {
		case c.Kind == ledger.BehavioralCollision:
			name = fmt.Sprintf("%s %s by %s, and newly used in %s", name, first.Change, formatActor(first.By), location)
		case c.Kind == ledger.ClaimCollision && first.Change != "":
			name = fmt.Sprintf("%s is claimed by %s, and edited in %s", first.Name, formatActor(first.By), location)
		case c.Kind == ledger.ClaimCollision:
			name = fmt.Sprintf("%s is claimed by %s", first.Name, formatActor(first.By))
		case location != "" && !strings.HasSuffix(name, location):
			name += " in " + location
		}
		parts = append(parts, name)
	}
	if len(parts) > maxListedSubjects {
		parts = append(parts[:maxListedSubjects], fmt.Sprintf("%d more", len(parts)-maxListedSubjects))
	}
	switch list := strings.Join(parts, ", "); c.Kind {
	case ledger.TextualCollision:
		return "the edits to " + list + " do not merge"
	case ledger.FileCollision:
		return "both change " + list + "; the edits still merge"
	case ledger.StructuralCollision:
		return "both change " + list
	}
	return strings.Join(parts, "; ")
}
