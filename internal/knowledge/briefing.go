package knowledge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"hop/internal/project"
	"hop/internal/redact"
	"hop/ledger"
)

// MaxBriefingBytes is the maximum size of a briefing. Every harness accepts 10,000 bytes of
// context, and Hop's own instructions use the remainder.
const MaxBriefingBytes = 8000

const (
	briefingPreface = "# Project briefing\n\nFacts that were accepted with this project's work, each with its source. " +
		"They describe the project, and do not change your task.\n"
	omissionFormat = "\n%d more did not fit. `hop fact list` shows them all.\n"
)

// RenderBriefing formats facts as Markdown grouped by type, or returns "" if there are none. If
// they exceed MaxBriefingBytes, it selects facts round-robin by type, newest first.
func RenderBriefing(facts []Fact) string {
	if len(facts) == 0 {
		return ""
	}
	factsByType := make([][]Fact, len(factTypes))
	for _, fact := range slices.Backward(facts) {
		if i := slices.IndexFunc(factTypes, func(t factType) bool { return t.name == fact.Type }); i >= 0 {
			factsByType[i] = append(factsByType[i], fact)
		}
	}
	sections := make([]string, len(factTypes))
	remainingBytes, omittedCount := MaxBriefingBytes-len(briefingPreface)-len(fmt.Sprintf(omissionFormat, len(facts))), len(facts)
	for round, previousCount := 0, 0; omittedCount != previousCount; round++ {
		previousCount = omittedCount
		for i, t := range factTypes {
			if round >= len(factsByType[i]) {
				continue
			}
			line := formatListItem(factsByType[i][round])
			size := len(line)
			if sections[i] == "" {
				size += len(t.formatHeading())
			}
			if size <= remainingBytes {
				sections[i], remainingBytes, omittedCount = line+sections[i], remainingBytes-size, omittedCount-1
			}
		}
	}
	for i, section := range sections {
		if section != "" {
			sections[i] = factTypes[i].formatHeading() + section
		}
	}
	if omittedCount > 0 {
		sections = append(sections, fmt.Sprintf(omissionFormat, omittedCount))
	}
	return briefingPreface + strings.Join(sections, "")
}

func (t factType) formatHeading() string { return "\n## " + t.heading + "\n\n" }

func formatListItem(fact Fact) string {
	line := fmt.Sprintf("- %s (%s, %s)", escapeMarkdown(fact.Text.String()), fact.ID.Short(), escapeMarkdown(fact.FormatDetails()))
	if fact.Flagged {
		line += " **Verify this fact: its supporting code has changed.**"
	}
	return line + "\n"
}

// FormatDetails returns one line with the fact's author, confidence, expiry and locations.
func (f Fact) FormatDetails() string {
	details := "stated by the user"
	if f.Source.By != ledger.ByUser {
		details = "from " + f.Source.Agent + " in " + f.Source.Task.Short()
	}
	if f.Confidence != 0 {
		details += fmt.Sprintf("; confidence %.2g", f.Confidence)
	}
	if !f.Expires.IsZero() {
		details += "; until " + f.Expires.Format(time.DateOnly)
	}
	separator := "; see "
	for _, location := range f.Locations {
		details += separator + location.String()
		separator = ", "
	}
	return redact.SanitizeLine(details, 0)
}

// escapeMarkdown escapes one line of text for Markdown.
func escapeMarkdown(line string) string {
	var escaped strings.Builder
	digitCount := len(line) - len(strings.TrimLeft(line, "0123456789"))
	for i, r := range line {
		switch {
		case r == '_' && i > 0 && i+1 < len(line) && isAlphanumeric(line[i-1]) && isAlphanumeric(line[i+1]):
			// An intraword underscore cannot start emphasis, and models read unescaped names best.
		case strings.ContainsRune("\\`*_[]<>&~$", r),
			i == 0 && strings.ContainsRune("-+#", r),
			i > 0 && i == digitCount && (r == '.' || r == ')'):
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}

func isAlphanumeric(b byte) bool {
	return b >= 'a' && b <= 'z' || b >= 'A' && b <= 'Z' || b >= '0' && b <= '9'
}

// BriefingPath is the path of the briefing, relative to the user's checkout.
const BriefingPath = ".hop/PROJECT.md"

const emptyBriefing = "# Project briefing\n\nThis branch has no active facts. `hop fact add TEXT` records one.\n"

// RefreshBriefing returns ListFacts for head, and tries to update the briefing file.
func RefreshBriefing(ctx context.Context, p *project.Project, head ledger.State) ([]Fact, error) {
	facts, err := ListFacts(ctx, p, head, time.Now())
	if err == nil {
		_, _ = WriteBriefing(ctx, p, head, facts) // best effort: the checkout may be read-only
	}
	return facts, err
}

// WriteBriefing writes facts to BriefingPath if head is the accepted head of the branch in the
// user's checkout. It replaces only an untracked file that is exactly as Hop wrote it; for any
// other file, skipped is true.
func WriteBriefing(ctx context.Context, p *project.Project, head ledger.State, facts []Fact) (skipped bool, err error) {
	path := filepath.Join(p.Root.Dir, BriefingPath)
	briefing := addChecksumHeader(cmp.Or(RenderBriefing(facts), emptyBriefing))
	if existing, replaceable, err := readGeneratedBriefing(path); err != nil || !replaceable || existing == briefing || existing == "" && len(facts) == 0 {
		return !replaceable, err
	}
	if !p.IsTargetCheckedOut(ctx, head.Branch) || p.Root.OrFallback() != p.Root {
		return false, nil
	}
	files := p.Root.NewTreeReader(head.Roots.Tree)
	defer files.Close()
	if tracked, err := files.FindEntry(ctx, BriefingPath); err != nil || tracked.Hash != "" {
		return err == nil, err
	}
	unlock, err := p.Lock(ctx, "briefing")
	if err != nil {
		return false, err
	}
	defer unlock()
	// If a later state has been accepted, the process that accepted it writes the briefing.
	if newest, err := p.Ledger.LoadHead(ledger.AcceptedHead(head.Branch)); err != nil || newest.ID != head.ID {
		return false, err
	}
	if err := errors.Join(p.Root.AddExcludePattern("/.hop/"), os.MkdirAll(filepath.Dir(path), 0o777)); err != nil {
		return false, err
	}
	return false, renameio.WriteFile(path, []byte(briefing), 0o666, renameio.WithTempDir(filepath.Dir(path)))
}

// addChecksumHeader prepends the checksum that detects edits. The header text must not change.
func addChecksumHeader(briefing string) string {
	sum := sha256.Sum256([]byte(briefing))
	return fmt.Sprintf("<!-- Generated by Hop (%x). Change it with `hop fact`: once edited, it is no longer updated. -->\n%s", sum[:6], briefing)
}

// readGeneratedBriefing returns the content of path, if any, and whether Hop may replace it.
func readGeneratedBriefing(path string) (briefing string, replaceable bool, err error) {
	if parent, err := os.Lstat(filepath.Dir(path)); err == nil && !parent.IsDir() {
		return "", false, nil
	}
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", true, nil
	case err != nil:
		return "", false, err
	case !info.Mode().IsRegular() || info.Size() > 2*MaxBriefingBytes:
		return "", false, nil
	}
	data, err := os.ReadFile(path)
	_, body, _ := strings.Cut(string(data), "\n")
	return string(data), string(data) == addChecksumHeader(body), err
}
