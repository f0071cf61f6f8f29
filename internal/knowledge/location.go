package knowledge

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hop/internal/git"
	"hop/internal/usererr"
	"hop/ledger"
)

// PathContext holds what is needed to resolve the locations in a Statement.
type PathContext struct {
	Tree          git.Hash
	RootDirectory string // the directory in which Tree is checked out
	Subdir        string // the base of relative paths, relative to RootDirectory
}

var lineRangePattern = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9}))?$`)

// resolveLocation parses input as PATH or PATH:SUFFIX, and looks the path up in files.
func (c PathContext) resolveLocation(ctx context.Context, files *git.TreeReader, input string) (ledger.Location, error) {
	// A file name can contain a colon, so the shortest prefix that exists is used as the path.
	for end := 0; end <= len(input); end++ {
		if end < len(input) && input[end] != ':' {
			continue
		}
		path, err := c.resolveTreePath(input[:end])
		if err != nil {
			return ledger.Location{}, err
		}
		entry, err := files.FindEntry(ctx, path)
		if err != nil {
			return ledger.Location{}, err
		}
		if entry.Hash != "" && end > 0 {
			return parseLocationSuffix(ctx, files, ledger.Location{Path: path, Object: entry.Hash}, strings.TrimPrefix(input[end:], ":"))
		}
	}
	return ledger.Location{}, usererr.New(usererr.NotFound, "the location %q is not a file or directory in the recorded tree", input).
		WithHint("check the path; an ignored file cannot be a location, and a file in your checkout must be committed first")
}

func (c PathContext) resolveTreePath(input string) (string, error) {
	path := filepath.Join(c.Subdir, input)
	if filepath.IsAbs(input) {
		path, _ = filepath.Rel(c.RootDirectory, input) // on error path is "", which IsLocal rejects
	}
	if input != "" && !filepath.IsLocal(path) {
		return "", usererr.New(usererr.Invalid, "%s is outside the repository", input).WithHint("name a file or directory in %s", c.RootDirectory)
	}
	return filepath.Clean(path), nil
}

// parseLocationSuffix adds the line range or the symbol in suffix to location.
func parseLocationSuffix(ctx context.Context, files *git.TreeReader, location ledger.Location, suffix string) (ledger.Location, error) {
	if suffix == "" {
		return location, nil
	}
	content, err := files.ReadBlob(ctx, location.Object)
	if err != nil {
		return location, err
	}
	const hint = "use PATH, PATH:LINE, PATH:FIRST-LAST or PATH:SYMBOL"
	match := lineRangePattern.FindStringSubmatch(suffix)
	if match == nil {
		// Only the last part of Type.Name is searched for, because declaration syntax varies.
		name := suffix[strings.LastIndexAny(suffix, ".:#")+1:]
		if name == "" || !strings.Contains(content, name) || strings.ContainsAny(suffix, " \t\n") {
			return location, usererr.New(usererr.NotFound, "%s has no symbol %q", location.Path, suffix).WithHint(hint)
		}
		location.Symbol = suffix
		return location, nil
	}
	location.First, _ = strconv.Atoi(match[1])
	location.Last, _ = strconv.Atoi(cmp.Or(match[2], match[1]))
	if extractLines(content, location) == "" {
		return location, usererr.New(usererr.NotFound, "%s has no line %s", location.Path, suffix).WithHint(hint)
	}
	return location, nil
}

// extractLines returns the lines of content in location's range, or "" if it is out of bounds.
func extractLines(content string, location ledger.Location) string {
	lines := slices.Collect(strings.Lines(content))
	if location.First < 1 || location.First > location.Last || location.Last > len(lines) {
		return ""
	}
	return strings.TrimSuffix(strings.Join(lines[location.First-1:location.Last], ""), "\n") + "\n"
}

// trackLocation returns the current position of location in files, and whether its code is
// unchanged since the fact was stated. Lines that only moved count as unchanged.
func trackLocation(ctx context.Context, files *git.TreeReader, location ledger.Location) (_ ledger.Location, unchanged bool, err error) {
	entry, err := files.FindEntry(ctx, location.Path)
	if err != nil || entry.Hash == "" || entry.Hash == location.Object || location.First == 0 {
		return location, entry.Hash != "" && entry.Hash == location.Object, err
	}
	oldContent, err := files.ReadBlob(ctx, location.Object)
	if err != nil {
		return location, false, err
	}
	newContent, err := files.ReadBlob(ctx, entry.Hash)
	if err != nil {
		return location, false, err
	}
	lines := extractLines(oldContent, location)
	if lines != "" && extractLines(newContent, location) != lines {
		offset := strings.Index("\n"+newContent+"\n", "\n"+lines)
		if offset < 0 || offset > len(newContent) {
			return location, false, nil
		}
		lineShift := strings.Count(newContent[:offset], "\n") + 1 - location.First
		location.First, location.Last = location.First+lineShift, location.Last+lineShift
	}
	location.Object = entry.Hash
	return location, lines != "", nil
}

// updateLocation adjusts location for later edits by the fact's own author. A whole file or
// directory takes its current content. A line range that was rewritten keeps its old content,
// which flags the fact.
func updateLocation(ctx context.Context, files *git.TreeReader, location ledger.Location) (_ ledger.Location, err error) {
	if location.First != 0 {
		location, _, err = trackLocation(ctx, files, location)
		return location, err
	}
	entry, err := files.FindEntry(ctx, location.Path)
	location.Object = cmp.Or(entry.Hash, location.Object)
	return location, err
}
