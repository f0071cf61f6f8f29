package land

import (
	"context"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"hop/internal/git"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/ledger"
)

// hopConflictMarker opens a conflict from one of Hop's merges, which label each
// side with its commit id.
var hopConflictMarker = regexp.MustCompile(`\n<{7} [0-9a-f]{40}`)

// analyzeChanges finds the changed paths, components and risks between two trees.
func analyzeChanges(ctx context.Context, p *project.Project, target string, from, to git.Hash) (ledger.Findings, error) {
	findings := ledger.Findings{Evidence: []ledger.Evidence{}}
	approvedPolicy, err := p.LoadTargetPolicy(target)
	if err != nil {
		return findings, err
	}
	var group errgroup.Group
	group.Go(func() error {
		return p.Root.VisitDeltas(ctx, from, to, func(delta git.FileDelta) { addDeltaRisk(&findings.Risk, delta) })
	})
	group.Go(func() (err error) {
		if findings.Changes, err = p.Root.ListChangesWithRenames(ctx, from, to); err == nil {
			findings.Risk.EscapingLinks, err = listEscapingLinks(ctx, p.Root, findings.Changes)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return findings, err
	}
	for _, path := range git.ListChangedPaths(findings.Changes) {
		findings.Components = append(findings.Components, approvedPolicy.FindComponents(path)...)
	}
	slices.Sort(findings.Components)
	findings.Components = slices.Compact(findings.Components)
	return findings, nil
}

func addDeltaRisk(risk *ledger.Risk, delta git.FileDelta) {
	risk.AddedLines += strings.Count(delta.AddedText, "\n")
	risk.RemovedLines += delta.RemovedLineCount
	if redact.HasHighConfidenceSecret(delta.AddedText) {
		risk.Secrets = append(risk.Secrets, delta.Path)
	}
	if lines := "\n" + delta.AddedText; strings.Contains(lines, "\n<<<<<<< ") || strings.Contains(lines, "\n>>>>>>> ") {
		risk.Markers = append(risk.Markers, delta.Path)
		if hopConflictMarker.MatchString(lines) {
			risk.Unresolved = append(risk.Unresolved, delta.Path)
		}
	}
}

// listEscapingLinks lists the symbolic links among changes that point outside the
// tree, or into .git.
func listEscapingLinks(ctx context.Context, repo *git.Repo, changes []git.Change) (links []string, err error) {
	for _, change := range changes {
		if change.New.Mode != git.ModeSymlink {
			continue
		}
		target, err := repo.ReadBlob(ctx, change.New.Hash)
		if err != nil {
			return nil, err
		}
		resolved := path.Join(path.Dir(change.Path), string(target))
		if path.IsAbs(string(target)) || !filepath.IsLocal(resolved) || strings.HasPrefix(resolved+"/", ".git/") {
			links = append(links, change.Path)
		}
	}
	return links, nil
}
