package impact

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"hop/internal/git"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/internal/redact"
	"hop/internal/usererr"
	"hop/ledger"
)

// MaxTTL is the maximum lifetime of a claim. Adding the claim again renews it.
const MaxTTL = 24 * time.Hour

// Claim is a ledger claim whose selector has been resolved against the approved policy.
type Claim struct {
	ledger.Claim
	// Exclusive is true if the claim overlaps a resource in the policy's claims.exclusive list.
	Exclusive bool `json:"exclusive"`

	resource           resource
	exclusiveResources []resource // the entries of claims.exclusive that resource overlaps
}

// ListClaims returns the claims that have not expired at now. On success the slice is non-nil.
func ListClaims(p *project.Project, now time.Time) ([]Claim, error) {
	rows, err := p.Ledger.ListClaims(now)
	if err != nil || len(rows) == 0 {
		return []Claim{}, err
	}
	var claims []Claim
	policies := map[ledger.AttemptID]*policy.Policy{}
	for _, row := range rows {
		if policies[row.Attempt] == nil {
			if policies[row.Attempt], err = loadAttemptPolicy(p, row.Attempt); err != nil {
				return nil, err
			}
		}
		claims = append(claims, resolveClaims(policies[row.Attempt], row)...)
	}
	return claims, nil
}

func loadAttemptPolicy(p *project.Project, id ledger.AttemptID) (*policy.Policy, error) {
	attempt, err := p.Ledger.LoadAttempt(id)
	if err != nil {
		return nil, err
	}
	return p.LoadTargetPolicy(attempt.Branch)
}

func resolveClaims(approvedPolicy *policy.Policy, rows ...ledger.Claim) []Claim {
	// The selectors in the ledger and in the policy were validated when they were written.
	parseResource := func(text string) resource {
		selector, _ := policy.ParseSelector(text, "")
		return resolveResource(approvedPolicy, selector)
	}
	claims := make([]Claim, len(rows))
	for i, row := range rows {
		c := Claim{Claim: row, resource: parseResource(row.Selector.String())}
		for _, text := range approvedPolicy.Claims.Exclusive {
			if exclusive := parseResource(text); exclusive.overlaps(c.resource) {
				c.Exclusive, c.exclusiveResources = true, append(c.exclusiveResources, exclusive)
			}
		}
		claims[i] = c
	}
	return claims
}

// ClaimRequest holds the parameters of AddClaims.
type ClaimRequest struct {
	Attempt   ledger.AttemptID
	Selectors []string // paths are relative to the directory in which the project was opened
	Mode      ledger.ClaimMode
	TTL       time.Duration
}

// AddClaims atomically adds or renews a claim for each of request.Selectors. If another task
// holds an overlapping exclusive resource it fails instead of waiting, so it cannot deadlock.
func AddClaims(ctx context.Context, p *project.Project, request ClaimRequest, now time.Time) ([]Claim, error) {
	if request.TTL <= 0 || request.TTL > MaxTTL {
		return nil, usererr.New(usererr.Usage, "the claim TTL %s is out of range", policy.Duration(request.TTL)).
			WithHint("set --ttl to a positive duration of at most 24h, such as 90s, 20m or 1h30m")
	}
	approvedPolicy, err := loadAttemptPolicy(p, request.Attempt)
	if err != nil {
		return nil, err
	}
	var requested []Claim
	for _, text := range request.Selectors {
		selector, err := parseClaimSelector(text, p.Subdir)
		if _, known := approvedPolicy.Components[selector.Name]; err == nil && selector.Kind == policy.ComponentKind && !known {
			err = newUnknownComponentError(approvedPolicy, selector.Name)
		}
		if err != nil {
			return nil, err
		}
		row := ledger.Claim{Attempt: request.Attempt, Selector: redact.String(selector.String()), Mode: request.Mode, ExpiresAt: now.Add(request.TTL).UTC()}
		requested = append(requested, resolveClaims(approvedPolicy, row)...)
	}
	return requested, p.Ledger.Write(ctx, func(tx *ledger.Tx) error {
		attempt, err := requireUnfinishedAttempt(tx.Reader, request.Attempt)
		if err != nil {
			return err
		}
		heldClaims, err := listOtherTasksExclusiveClaims(tx.Reader, approvedPolicy, attempt.Task, now)
		for _, c := range requested {
			err = errors.Join(err, validateNotHeld(c, heldClaims, now), tx.PutClaim(c.Claim))
		}
		return err
	})
}

func parseClaimSelector(text, dir string) (policy.Selector, error) {
	selector, err := policy.ParseSelector(text, dir)
	if err != nil {
		return selector, usererr.New(usererr.Usage, "%q is not a selector: %w", redact.SanitizeLine(text, 80), err).
			WithHint("use a selector such as %s", policy.SelectorExamples)
	}
	return selector, nil
}

func newUnknownComponentError(approvedPolicy *policy.Policy, name string) error {
	known := "it has none"
	if len(approvedPolicy.Components) > 0 {
		known = "it has " + strings.Join(slices.Sorted(maps.Keys(approvedPolicy.Components)), ", ")
	}
	return usererr.New(usererr.NotFound, "%s has no component %q; %s", policy.FileName, name, known).
		WithHint("define it under [components] and run `hop trust`, or use a selector such as %s", policy.SelectorExamples)
}

func requireUnfinishedAttempt(r ledger.Reader, id ledger.AttemptID) (ledger.Attempt, error) {
	attempt, err := r.LoadAttempt(id)
	if err == nil && attempt.Status.IsFinished() {
		err = usererr.New(usererr.Failed, "attempt %s has ended (%s)", id.Short(), attempt.Status).WithHint("`hop board` lists the unfinished attempts")
	}
	return attempt, err
}

// listOtherTasksExclusiveClaims returns the unexpired exclusive claims not owned by task.
func listOtherTasksExclusiveClaims(r ledger.Reader, approvedPolicy *policy.Policy, task ledger.TaskID, now time.Time) (heldClaims []Claim, err error) {
	rows, err := r.ListClaims(now)
	if err != nil {
		return nil, err
	}
	for _, c := range resolveClaims(approvedPolicy, rows...) {
		if !c.Exclusive {
			continue
		}
		holder, err := r.LoadAttempt(c.Attempt)
		if err != nil {
			return nil, err
		}
		if holder.Task != task {
			heldClaims = append(heldClaims, c)
		}
	}
	return heldClaims, nil
}

func validateNotHeld(requested Claim, heldClaims []Claim, now time.Time) error {
	for _, c := range heldClaims {
		for _, r := range c.exclusiveResources {
			if r.overlaps(requested.resource) {
				return usererr.New(usererr.Conflict, "%s is exclusive, and %s holds it for another %s; nothing was claimed",
					r.Selector, c.Attempt.Short(), policy.Duration(c.ExpiresAt.Sub(now).Round(time.Second))).
					WithHint("do other work first and claim it again, or ask the user to run `hop claim release --attempt %s`", c.Attempt.Short())
			}
		}
	}
	return nil
}

// ReleaseClaims deletes the claims of attempt id on selectors, or all of its claims if
// selectors is empty, and returns the deleted claims.
func ReleaseClaims(ctx context.Context, p *project.Project, id ledger.AttemptID, selectors []string, now time.Time) ([]Claim, error) {
	claims, err := ListClaims(p, now)
	if err != nil {
		return nil, err
	}
	attemptClaims := slices.DeleteFunc(claims, func(c Claim) bool { return c.Attempt != id })
	released := attemptClaims
	if len(selectors) > 0 {
		released = nil
	}
	for _, text := range selectors {
		selector, err := parseClaimSelector(text, p.Subdir)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(attemptClaims, func(c Claim) bool { return c.Selector == redact.String(selector.String()) })
		if i < 0 {
			return nil, usererr.New(usererr.NotFound, "%s has no claim on %s; nothing was released", id.Short(), selector).
				WithHint("`hop claim list` shows the active claims")
		}
		released = append(released, attemptClaims[i])
	}
	return released, p.Ledger.Write(ctx, func(tx *ledger.Tx) (err error) {
		for _, c := range released {
			err = errors.Join(err, tx.DeleteClaim(c.Claim))
		}
		return err
	})
}

// FindClaimViolations returns one message for each exclusive resource that another task holds
// and that the change from oldTree to newTree edits.
func FindClaimViolations(ctx context.Context, p *project.Project, approvedPolicy *policy.Policy, task ledger.TaskID, oldTree, newTree git.Hash) ([]string, error) {
	heldClaims, err := listOtherTasksExclusiveClaims(p.Ledger.Reader, approvedPolicy, task, time.Now())
	if err != nil || len(heldClaims) == 0 {
		return nil, err
	}
	analyzer := newTreeAnalyzer(p.Root)
	defer analyzer.Close()
	footprint, err := analyzer.computeFootprint(ctx, oldTree, newTree, Footprint{})
	var violations []string
	for _, c := range heldClaims {
		for _, r := range c.exclusiveResources {
			if paths := r.listEditedPaths(footprint); len(paths) > 0 {
				violations = append(violations, fmt.Sprintf("it changes %s (%s), which %s holds exclusively", r.Selector, git.FormatPaths(paths), c.Attempt.Short()))
			}
		}
	}
	slices.Sort(violations)
	return slices.Compact(violations), err
}

// findClaimCollisions compares each attempt's claims with the other's claims and edits.
func findClaimCollisions(a, b AttemptImpact) []ledger.Collision {
	var subjects []ledger.Subject
	for _, pair := range [][2]AttemptImpact{{a, b}, {b, a}} {
		for _, c := range pair[0].Claims {
			subject := ledger.Subject{Name: c.Selector.String(), By: c.Attempt}
			editedPaths := c.resource.listEditedPaths(pair[1].Footprint)
			for _, subject.Path = range editedPaths {
				subject.Change = "is edited"
				subjects = append(subjects, subject)
			}
			if len(editedPaths) == 0 && slices.ContainsFunc(pair[1].Claims, c.conflictsWith) {
				if c.resource.Kind == policy.FileKind {
					subject.Path = c.resource.Name
				}
				subjects = append(subjects, subject)
			}
		}
	}
	return buildCollisions(ledger.ClaimCollision, a.ID, b.ID, subjects)
}

func (c Claim) conflictsWith(other Claim) bool {
	return (c.Mode == ledger.ClaimWrite || other.Mode == ledger.ClaimWrite) && c.resource.overlaps(other.resource)
}

// listUnclaimedPaths returns the paths in footprint that no write claim covers. The result is
// empty if there are no write claims; name: claims, which cover no files, are ignored.
func listUnclaimedPaths(claims []Claim, footprint Footprint) []string {
	paths := []string{}
	writeClaims := slices.DeleteFunc(slices.Clone(claims), func(c Claim) bool { return c.Mode != ledger.ClaimWrite || c.resource.Kind == policy.NameKind })
	for _, file := range footprint.Files {
		if len(writeClaims) > 0 && !slices.ContainsFunc(writeClaims, func(c Claim) bool { return c.resource.isEditedIn(file) }) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}
