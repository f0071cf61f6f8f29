package land

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"hop/internal/check"
	"hop/internal/git"
	"hop/internal/redact"
	"hop/ledger"
)

// maxSubjectWidth is where a subject is truncated. The body then has the whole line.
const maxSubjectWidth = 120

var (
	trailerPattern     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9-]*[ \t]*:(\s|$)`)
	toolTrailerPattern = regexp.MustCompile(`(?im)^([a-z-]+-by: |Change-Id: |\(cherry picked from commit )`)
	autosquashPattern  = regexp.MustCompile(`^(fixup|squash|amend)! `)
	paragraphSeparator = regexp.MustCompile(`\n(?:[ \t\r]*\n)+`)
	hopTrailerPattern  = regexp.MustCompile(`(?i)^\s*Hop-[\w-]+\s*:`)
)

// buildMessage returns the proposal's message, or "" if nothing describes the work. Its subject
// comes from the first of: the manifest, an earlier proposal that still describes the work, the
// agent's one commit if that is all of the work, the summary line, and the agent's first commit.
func (in proposalInput) buildMessage(ctx context.Context) (string, error) {
	previous, isMessageRejected, err := in.findPreviousProposal()
	if err != nil {
		return "", err
	}
	headline, hashes := in.manifest.formatMessage(), in.history.Commits
	if headline == "" && previous.State.ID != "" {
		headline = previous.Summary.String() + "\n\n" + previous.Findings.Body.String()
		hashes = slices.DeleteFunc(slices.Clone(hashes), func(hash git.Hash) bool { return slices.Contains(previous.Findings.History.Commits, hash) })
	}
	commits, err := in.project.Root.ReadCommits(ctx, hashes)
	if commits = removeRevertedCommits(commits); err != nil || len(commits) == 0 {
		return cmp.Or(headline, in.summaryLine), err
	}
	prompts, err := in.project.Ledger.ListStatesOfKind(in.attempt.ID, ledger.Prompt)
	if err != nil {
		return "", err
	}
	// An amendment keeps both the date and, often, a message that a later prompt has outdated.
	prompts = slices.DeleteFunc(prompts, func(prompt ledger.State) bool { return !prompt.Delivery.Origin.IsUser() })
	isOutdated := len(prompts) > 1 && !commits[0].AuthorTime.After(prompts[len(prompts)-1].CreatedAt)
	if len(commits) > 1 || commits[0].Tree != in.head.Roots.Tree || isOutdated || isMessageRejected {
		headline = cmp.Or(headline, in.summaryLine)
	}
	userEmail, _ := in.project.Root.ReadAuthorEmail(ctx) // committing reports a missing identity
	return combineMessages(headline, commits, userEmail), nil
}

// removeRevertedCommits removes each of commits that a later one reverts, and that one.
func removeRevertedCommits(commits []git.Commit) (kept []git.Commit) {
	for _, commit := range commits {
		if i := slices.IndexFunc(kept, func(earlier git.Commit) bool {
			return strings.Contains(commit.Message, "This reverts commit "+string(earlier.Hash))
		}); i >= 0 {
			kept = slices.Delete(kept, i, i+1)
		} else {
			kept = append(kept, commit)
		}
	}
	return kept
}

// findPreviousProposal returns the attempt's last proposal if its message still describes the work.
// It does after a repair, when the agent's summary may describe only the repair, and after an edit
// in review. It does not once the user has asked for something else.
func (in proposalInput) findPreviousProposal() (_ Proposal, isMessageRejected bool, err error) {
	l := in.project.Ledger
	last, err := l.FindLatestState(in.attempt.ID, ledger.Proposal)
	if err != nil || last.ID == "" {
		return Proposal{}, false, err
	}
	decided, decisionErr := l.FindLatestEvent[ledger.Decision](in.attempt.ID, ledger.Decided)
	prompts, promptsErr := l.ListStatesOfKind(in.attempt.ID, ledger.Prompt)
	previous, loadErr := LoadProposal(in.project, last)
	hasAgentChanged, changeErr := hasLaterTurnChangedFiles(l.Reader, in.attempt, last)
	if err := cmp.Or(decisionErr, promptsErr, loadErr, changeErr); err != nil {
		return Proposal{}, false, err
	}
	isDecided := decided.State == last.ID
	isMessageRejected = isDecided && isMessageHook(check.FindFailure(decided.Data.Evidence).Name)
	// Another stop hook's feedback may change the work as much as the user's prompt does.
	isRedirected := slices.ContainsFunc(prompts, func(prompt ledger.State) bool {
		return prompt.Seq > last.Seq && prompt.Delivery.Origin != ledger.FromHop && prompt.Delivery.Origin != ledger.FromAgent
	})
	isChanged := last.Roots.Tree != in.head.Roots.Tree
	switch {
	case isMessageRejected, isDecided && decided.Data.Verdict == ledger.VerdictAccepted:
	case isRedirected && (in.summaryLine != "" || isChanged && hasAgentChanged):
	case !isDecided && in.summaryLine != "" && isChanged: // the turn continued past the proposal
	case previous.Summary != redact.String(describeChanges(previous.Findings.Changes)):
		return previous, false, nil
	}
	return Proposal{}, isMessageRejected, nil
}

// combineMessages returns headline, which may be empty, followed by the messages of commits without
// repetition. Git reads trailers from the last paragraph only, so all of them move there, and each
// author other than the user becomes a co-author.
func combineMessages(headline string, commits []git.Commit, userEmail string) string {
	paragraphs, trailers := splitTrailers(headline)
	for _, commit := range commits {
		message := commit.Message
		if subject := commit.Subject(); len(commit.Parents) > 1 { // a workspace's HEAD is detached
			message = strings.TrimSuffix(subject, " into HEAD") + message[len(subject):]
		}
		prose, commitTrailers := splitTrailers(message)
		if len(paragraphs) > 0 && autosquashPattern.MatchString(message) {
			prose = prose[1:]
		}
		if !strings.EqualFold(git.ParseEmail(commit.Author), userEmail) {
			commitTrailers = append(commitTrailers, "Co-authored-by: "+commit.Author)
		}
		paragraphs, trailers = appendNewText(paragraphs, prose), appendNewText(trailers, commitTrailers)
	}
	// Those of a cherry-picked commit would attribute this one to another task.
	trailers = slices.DeleteFunc(trailers, hopTrailerPattern.MatchString)
	return strings.TrimSpace(strings.Join(append(paragraphs, strings.Join(trailers, "\n")), "\n\n"))
}

func appendNewText(texts, more []string) []string {
	for _, text := range more {
		if !slices.ContainsFunc(texts, func(existing string) bool { return strings.EqualFold(existing, text) }) {
			texts = append(texts, text)
		}
	}
	return texts
}

// splitTrailers splits message into its paragraphs of prose and its trailers, each with its
// continuation lines. Like Git, it accepts prose in the last paragraph beside a trailer that a
// tool wrote, such as Signed-off-by.
func splitTrailers(message string) (paragraphs, trailers []string) {
	if message = strings.TrimSpace(message); message == "" {
		return nil, nil
	}
	paragraphs = paragraphSeparator.Split(message, -1)
	last := len(paragraphs) - 1
	var prose []string
	isInTrailer := false
	for line := range strings.SplitSeq(paragraphs[last], "\n") {
		if isInTrailer && strings.TrimLeft(line, " \t") != line {
			trailers[len(trailers)-1] += "\n" + line
		} else if isInTrailer = trailerPattern.MatchString(line); isInTrailer {
			trailers = append(trailers, line)
		} else {
			prose = append(prose, line)
		}
	}
	switch {
	case last > 0 && len(prose) == 0:
		return paragraphs[:last], trailers
	case last > 0 && toolTrailerPattern.MatchString(paragraphs[last]):
		return append(paragraphs[:last], strings.Join(prose, "\n")), trailers
	}
	return paragraphs, nil
}

// describeChanges returns the subject for a proposal that has no other.
func describeChanges(changes []git.Change) string {
	if len(changes) == 0 {
		return "Update the project's facts"
	}
	verb := map[git.ChangeKind]string{git.Created: "Add", git.Changed: "Update", git.Deleted: "Remove", git.Renamed: "Move"}[changes[0].Kind]
	commonDirectory := path.Dir(changes[0].Path)
	var paths []string
	for _, change := range changes {
		if change.Kind != changes[0].Kind {
			verb = "Update"
		}
		for commonDirectory != "." && !strings.HasPrefix(change.Path, commonDirectory+"/") {
			commonDirectory = path.Dir(commonDirectory)
		}
		paths = append(paths, change.Path)
	}
	subject := verb + " " + strings.Join(paths, ", ")
	switch {
	case len(paths) == 1 || len(subject) <= 72:
	case commonDirectory != ".":
		subject = fmt.Sprintf("%s %d files in %s", verb, len(paths), commonDirectory)
	default:
		subject = fmt.Sprintf("%s %s and %d more", verb, paths[0], len(paths)-1)
	}
	return redact.SanitizeLine(subject, 0)
}

// splitMessage splits free text into a subject and a body. It quotes lines that look
// like Hop's own trailers, so that they stay text.
func splitMessage(message string) (subject, body redact.Text) {
	lines := strings.Split(strings.TrimSpace(redact.String(redact.SanitizeText(message)).String()), "\n")
	firstLine := redact.SanitizeLine(lines[0], maxSubjectWidth)
	if firstLine == redact.SanitizeLine(lines[0], 0) {
		lines = lines[1:]
	}
	for i, line := range lines {
		if hopTrailerPattern.MatchString(line) {
			lines[i] = "> " + line
		}
	}
	return redact.String(firstLine), redact.String(strings.TrimSpace(strings.Join(lines, "\n")))
}

// formatCommitMessage returns the message of the commit that accepts proposal.
func formatCommitMessage(accepted ledger.StateID, proposal Proposal) string {
	paragraphs, trailers := splitTrailers(proposal.Summary.String() + "\n\n" + proposal.Findings.Body.String())
	trailers = append(trailers, fmt.Sprintf("Hop-State: %s\nHop-Proposal: %s\nHop-Task: %s\nHop-Attempt: %s\n",
		accepted, proposal.State.ID, proposal.State.Task, proposal.State.Attempt))
	return strings.Join(append(paragraphs, strings.Join(trailers, "\n")), "\n\n")
}
