package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Conflict is one conflict that a merge reports.
type Conflict struct {
	Kind    string   `json:"kind"` // Git's stable name, such as "contents", "binary" or "modify/delete"
	Paths   []string `json:"paths"`
	Message string   `json:"message"`
}

// MergeResult is the result of Merge. If there are conflicts, Tree contains conflict markers.
type MergeResult struct {
	Tree       Hash
	Conflicted []string // paths; empty after a clean merge
	Conflicts  []Conflict
}

// IsClean reports whether the merge had no conflicts.
func (m MergeResult) IsClean() bool { return len(m.Conflicts) == 0 && len(m.Conflicted) == 0 }

// ListConflictPaths returns the sorted paths of all conflicts.
func (m MergeResult) ListConflictPaths() []string {
	paths := slices.Clone(m.Conflicted)
	for _, conflict := range m.Conflicts {
		paths = append(paths, conflict.Paths...)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// mergeCommits is the base, ours and theirs of a merge.
type mergeCommits [3]Hash

// unionProbe replaces the built-in union driver with a command, so that Git's trace shows its use.
const unionProbe = "false hop-union-probe"

// Merge does a three-way merge of the trees base, ours and theirs. It modifies no file or index.
// If a merge driver fails, or its result for a file lacks a change of either side, that file gets
// Git's text merge.
func (r *Repo) Merge(ctx context.Context, base, ours, theirs Hash) (MergeResult, error) {
	switch {
	case base == ours:
		return MergeResult{Tree: theirs}, nil
	case base == theirs, ours == theirs:
		return MergeResult{Tree: ours}, nil
	}
	// Before Git 2.40, merge-tree has no --merge-base, so create commits whose only merge base is
	// base.
	var commits mergeCommits
	for i, tree := range []Hash{base, ours, theirs} {
		var err error
		if commits[i], err = r.WriteTempCommit(tree, commits[:min(i, 1)]...); err != nil {
			return MergeResult{}, err
		}
	}
	// The trace shows whether a driver ran, whichever attributes or configuration selected it.
	merged, err := r.runMergeTree(ctx, commits, invocation{config: []string{"merge.union.driver=" + unionProbe}, env: []string{"GIT_TRACE=2"}})
	isBinary := func(conflict Conflict) bool { return conflict.Kind == "binary" }
	switch {
	case strings.Contains(merged.stderr, unionProbe):
		merged, _ = r.runMergeTree(ctx, commits, invocation{})
	case err == nil && !strings.Contains(merged.stderr, "run_command:") && !slices.ContainsFunc(merged.Conflicts, isBinary):
		return merged.MergeResult, nil
	}
	// An error that no driver caused occurs again in the text merge.
	return r.verifyDriverMerge(ctx, commits, merged.MergeResult)
}

// mergeOutput is the output of `git merge-tree`.
type mergeOutput struct {
	MergeResult
	stages map[string][3]Hash // the blobs of base, ours and theirs for each conflicted path
	stderr string
}

// runMergeTree merges commits with the configuration and environment of c.
func (r *Repo) runMergeTree(ctx context.Context, commits mergeCommits, c invocation) (merged mergeOutput, err error) {
	c.args = []string{"merge-tree", "--write-tree", "-z", string(commits[1]), string(commits[2])}
	var stdout bytes.Buffer
	stderr, err := r.execute(ctx, c, &stdout)
	if gitErr, ok := errors.AsType[*Error](err); ok {
		stderr = gitErr.Stderr
	}
	// A driver shares Git's standard output, and what it prints precedes the tree.
	records, hashLength := splitNUL(stdout.Bytes()), len(commits[0])
	if len(records) == 0 || len(records[0]) < hashLength || ignoreExitCode(err, 1) != nil {
		return mergeOutput{stderr: stderr}, cmp.Or(err, errors.New("git merge-tree printed no tree"))
	}
	merged.Tree, merged.stderr = Hash(records[0][len(records[0])-hashLength:]), stderr
	if err == nil {
		return merged, nil
	}
	merged.parseConflicts(records[1:], strings.NewReplacer(string(commits[1]), "the branch", string(commits[2]), "this work"))
	if merged.IsClean() {
		return mergeOutput{}, fmt.Errorf("git merge-tree reported a conflict in %s but listed no conflicted path", merged.Tree)
	}
	return merged, nil
}

// parseConflicts parses the records of `git merge-tree -z` after the tree: "MODE HASH STAGE\tPATH"
// for each conflicted entry, an empty record, and messages. Each message is a path count, that many
// paths, a kind and a description.
func (m *mergeOutput) parseConflicts(records []string, sideNames *strings.Replacer) {
	m.stages = map[string][3]Hash{}
	for ; len(records) > 0 && records[0] != ""; records = records[1:] {
		header, path, _ := strings.Cut(records[0], "\t")
		blobs, isListed := m.stages[path]
		if !isListed {
			m.Conflicted = append(m.Conflicted, path)
		}
		if fields := strings.Fields(header); len(fields) == 3 && slices.Contains([]string{"1", "2", "3"}, fields[2]) {
			blobs[fields[2][0]-'1'] = Hash(fields[1])
		}
		m.stages[path] = blobs
	}
	for records = records[min(1, len(records)):]; len(records) > 0; {
		count, err := strconv.Atoi(records[0])
		if err != nil || len(records) < count+3 {
			break // free-text advice on submodules follows the messages
		}
		if kind, ok := strings.CutPrefix(records[count+1], "CONFLICT"); ok {
			m.Conflicts = append(m.Conflicts, Conflict{
				Kind:    strings.Trim(kind, " ()"),
				Paths:   records[1 : count+1],
				Message: sideNames.Replace(strings.TrimSpace(records[count+2])),
			})
		}
		records = records[count+3:]
	}
}
