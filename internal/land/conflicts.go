package land

import (
	"fmt"
	"strings"

	"hop/internal/git"
	"hop/internal/redact"
	"hop/internal/usererr"
)

// newConflictOutcome returns the outcome of a merge that is not clean.
func (l *landing) newConflictOutcome(merge queueMerge) Outcome {
	id, paths := l.candidate.ID.Short(), git.FormatPaths(merge.ListConflictPaths())
	if hasPathConflicts(merge.Conflicts) {
		return newOutcome(Conflict, usererr.Conflict, "%s cannot add %s: %s", id, paths, merge.Conflicts[0].Message)
	}
	return newOutcome(Conflict, usererr.Conflict, "%s conflicts with %s in %s", id, merge.head.ID.Short(), paths)
}

// hasPathConflicts reports whether conflicts are path conflicts, which never occur with other kinds.
func hasPathConflicts(conflicts []git.Conflict) bool {
	return len(conflicts) > 0 && conflicts[0].IsPathConflict()
}

// describePathConflicts tells an agent which of its paths cannot land.
func describePathConflicts(conflicts []git.Conflict) string {
	var text strings.Builder
	text.WriteString("These paths cannot be committed:\n")
	for _, conflict := range conflicts[:min(len(conflicts), maxListLength)] {
		fmt.Fprintf(&text, "- %s\n", redact.SanitizeLine(conflict.Message, 400))
	}
	text.WriteString("\nUse the existing spelling, choose another name, or remove the path. ")
	return text.String()
}
