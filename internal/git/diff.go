package git

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ChangeKind is the type of a Change.
type ChangeKind string

// The values of ChangeKind.
const (
	Created ChangeKind = "created"
	Changed ChangeKind = "changed"
	Deleted ChangeKind = "deleted"
	Renamed ChangeKind = "renamed"
)

// Mode is the mode of a tree entry, as Git prints it.
type Mode string

// The modes that a tree entry can have.
const (
	ModeFile       Mode = "100644"
	ModeExecutable Mode = "100755"
	ModeSymlink    Mode = "120000"
	ModeSubmodule  Mode = "160000"
	ModeTree       Mode = "040000"
)

// Entry is the mode and hash at one path of a tree. The zero Entry means that the path is absent.
type Entry struct {
	Mode Mode
	Hash Hash
}

// Change is one path that differs between two trees.
type Change struct {
	Path     string     `json:"path"`
	Kind     ChangeKind `json:"change"`
	From     string     `json:"from,omitempty"` // the old path of a renamed file
	Old, New Entry      `json:"-"`
}

// ListChanges lists the paths that differ between from and to, which are trees or commits. A rename
// is a deletion and a creation.
func (r *Repo) ListChanges(ctx context.Context, from, to Hash) ([]Change, error) {
	reader, release := r.BorrowReader()
	defer release()
	return reader.ListChanges(ctx, from, to)
}

// ListChangesWithRenames is ListChanges with Git's similarity-based rename detection.
func (r *Repo) ListChangesWithRenames(ctx context.Context, from, to Hash) ([]Change, error) {
	changes, err := r.ListChanges(ctx, from, to)
	hasKind := func(kind ChangeKind) bool {
		return slices.ContainsFunc(changes, func(change Change) bool { return change.Kind == kind })
	}
	if !hasKind(Created) || !hasKind(Deleted) {
		return changes, err
	}
	out, err := r.runDiffTree(ctx, from, to, nil, "-z", "--raw")
	if err != nil {
		return nil, err
	}
	return parseRawDiff(splitNUL(out))
}

// missingIndexPath returns the path of an index that does not exist. Commands that compare trees
// load the index without needing it, in time proportional to the repository's size.
func (r *Repo) missingIndexPath() string { return r.GitDir + "/hop-no-index" }

// parseRawDiff parses the records of Git's raw diff format.
func parseRawDiff(records []string) ([]Change, error) {
	var changes []Change
	for len(records) > 0 {
		fields := strings.Fields(strings.TrimPrefix(records[0], ":"))
		if len(fields) != 5 || len(records) < 2 || fields[4][0] == 'R' && len(records) < 3 {
			return nil, fmt.Errorf("unexpected diff record %q", records[0])
		}
		change := Change{
			Path: records[1], Kind: Changed,
			Old: Entry{Mode(fields[0]), Hash(fields[2])}, New: Entry{Mode(fields[1]), Hash(fields[3])},
		}
		records = records[2:]
		switch fields[4][0] {
		case 'A':
			change.Kind, change.Old = Created, Entry{}
		case 'D':
			change.Kind, change.New = Deleted, Entry{}
		case 'R':
			change.Kind, change.From, change.Path = Renamed, change.Path, records[0]
			records = records[1:]
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// ListChangedPaths returns the paths of changes, including the old path of each rename.
func ListChangedPaths(changes []Change) []string {
	paths := make([]string, 0, len(changes))
	for _, change := range changes {
		if change.From != "" {
			paths = append(paths, change.From)
		}
		paths = append(paths, change.Path)
	}
	return paths
}

// FileStat is a Change with its counts of added and removed lines.
type FileStat struct {
	Change
	Added   int  `json:"added"`
	Removed int  `json:"removed"`
	Binary  bool `json:"binary,omitempty"`
}

// EmptyTree returns the hash of the empty tree, which Git can read in every repository.
func (r *Repo) EmptyTree() Hash { return r.HashObject(TreeObject, nil) }

func (r *Repo) runDiffTree(ctx context.Context, from, to Hash, paths []string, format ...string) ([]byte, error) {
	args := append([]string{"diff-tree", "-r", "--find-renames", "--ignore-submodules=none"}, format...)
	args = append(append(args, string(from), string(to), "--"), paths...)
	return r.runOutput(ctx, invocation{args: args, indexPath: r.missingIndexPath(), config: []string{"core.quotePath=false"}})
}

// ReadPatch returns the patch between the trees from and to, limited to paths if there are any.
func (r *Repo) ReadPatch(ctx context.Context, from, to Hash, paths []string) ([]byte, error) {
	return r.runDiffTree(ctx, from, to, paths, "--patch")
}

// ReadDiffStat returns a FileStat for each file in the patch that ReadPatch returns.
func (r *Repo) ReadDiffStat(ctx context.Context, from, to Hash, paths []string) ([]FileStat, error) {
	out, err := r.runDiffTree(ctx, from, to, paths, "-z", "--raw", "--numstat")
	if err != nil {
		return nil, err
	}
	// Git prints all changes, and then their counts in the same order. A rename has one extra
	// record in the first list, and two in the second.
	records, end := splitNUL(out), 0
	for end < len(records) && strings.HasPrefix(records[end], ":") {
		end += 2 + strings.Count(records[end], "R")
	}
	changes, err := parseRawDiff(records[:min(end, len(records))])
	if err != nil {
		return nil, err
	}
	stats := make([]FileStat, len(changes))
	for i, change := range changes {
		if end >= len(records) {
			return nil, fmt.Errorf("git diff-tree printed no line counts for %q", change.Path)
		}
		added, rest, _ := strings.Cut(records[end], "\t")
		removed, _, _ := strings.Cut(rest, "\t")
		stats[i] = FileStat{Change: change, Binary: added == "-"}
		stats[i].Added, _ = strconv.Atoi(added)
		stats[i].Removed, _ = strconv.Atoi(removed)
		if end++; change.Kind == Renamed {
			end += 2
		}
	}
	return stats, nil
}

// FileDelta is the lines that a change adds to and removes from one file.
type FileDelta struct {
	Path             string
	AddedText        string // the added lines, each with its newline
	RemovedLineCount int
}

// VisitDeltas calls visit for each text file that differs between the trees from and to. It keeps
// one delta in memory at a time. A file that was only renamed has no delta.
func (r *Repo) VisitDeltas(ctx context.Context, from, to Hash, visit func(FileDelta)) error {
	// Without a working tree Git reads no .gitattributes, whose -diff would make a text file
	// binary.
	bare := r.AtWorktree(r.OrFallback().GitDir, r.OrFallback().GitDir)
	c := invocation{indexPath: r.missingIndexPath(), args: []string{
		"diff-tree", "-r", "--patch", "--unified=0", "--find-renames", "--no-prefix", "--no-ext-diff", "--no-textconv", string(from), string(to),
	}}
	var delta FileDelta
	var added strings.Builder
	inHunks := false // in a hunk, a line that looks like a header is content
	finishFile := func() {
		if delta.AddedText = added.String(); inHunks {
			visit(delta)
		}
		delta, inHunks = FileDelta{}, false
		added.Reset()
	}
	err := bare.visitRecords(ctx, c, '\n', func(line string) {
		switch {
		case strings.HasPrefix(line, "diff "):
			finishFile()
		case strings.HasPrefix(line, "@@"):
			inHunks = true
		case inHunks && line[0] == '+':
			added.WriteString(line[1:])
		case inHunks && line[0] == '-':
			delta.RemovedLineCount++
		case strings.HasPrefix(line, "--- "), strings.HasPrefix(line, "+++ "):
			if path := parsePatchPath(line[len("+++ "):]); path != "/dev/null" {
				delta.Path = path
			}
		}
	})
	finishFile()
	return err
}

// parsePatchPath parses the path in a patch header. Git C-quotes a path with special characters,
// and appends a tab to a path with a space.
func parsePatchPath(field string) string {
	field = strings.TrimRight(field, "\t\n")
	if path, err := strconv.Unquote(field); err == nil && field[0] == '"' {
		return path
	}
	return field
}

// FormatPaths joins the first 8 of paths with commas, and appends the count of the others.
func FormatPaths(paths []string) string {
	const maxShown = 8
	if len(paths) <= maxShown {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:maxShown], ", "), len(paths)-maxShown)
}

// FormatFileCount formats count as "1 file" or "N files".
func FormatFileCount(count int) string {
	if count == 1 {
		return "1 file"
	}
	return fmt.Sprintf("%d files", count)
}
