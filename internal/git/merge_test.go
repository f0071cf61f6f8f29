package git_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"hop/internal/git"
	"hop/test/gittest"
)

// mergeFiles commits base, and merges a commit of ours with a commit of theirs.
func mergeFiles(t *testing.T, r *gittest.Repo, base, ours, theirs map[string]string) git.MergeResult {
	t.Helper()
	baseCommit := r.CommitFiles("Base", base)
	var trees []git.Hash
	for _, files := range []map[string]string{ours, theirs} {
		r.RunGit("reset", "--quiet", "--hard", string(baseCommit))
		for path, content := range files {
			if content == "" {
				r.RunGit("rm", "--quiet", path)
			} else {
				r.WriteFile(path, content)
			}
		}
		trees = append(trees, r.ResolveHash(string(r.CommitFiles("Side", nil))+"^{tree}"))
	}
	merged, err := r.Merge(t.Context(), r.ResolveHash(string(baseCommit)+"^{tree}"), trees[0], trees[1])
	requireNoError(t, err)
	if leftovers := r.ListTempFiles(); len(leftovers) > 0 {
		t.Errorf("Merge left %q", leftovers)
	}
	return merged
}

func TestDriverThatDiscardsAChangeIsReplacedWithTheTextMerge(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct{ file, attributes, key, value string }{
		"ours":         {".gitattributes", "* merge=x", "merge.x.driver", "true"},
		"theirs":       {".git/info/attributes", "* merge=x", "merge.x.driver", "cp %B %A"},
		"base":         {"../home/.config/git/attributes", "* merge=x", "merge.x.driver", "cp %O %A"},
		"default":      {".gitattributes", "", "merge.default", "binary"},
		"regenerating": {".gitattributes", "* merge=x", "merge.x.driver", "echo installing; echo generated >>%A"},
		"failing":      {".gitattributes", "* merge=x", "merge.x.driver", "no-such-program"},
		"crashing":     {".gitattributes", "* merge=x", "merge.x.driver", "rm %A; exit 137"},
		"no command":   {".gitattributes", "* merge=x", "merge.x.name", "X"},
		"unconfigured": {".gitattributes", "* merge=x", "merge.y.driver", "true"},
		"binary":       {".git/info/attributes", "* binary", "merge.y.driver", "true"},
		"unset":        {".gitattributes", "* -merge", "merge.y.driver", "true"},
		"own union":    {".gitattributes", "* merge=union", "merge.union.driver", "true"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := gittest.New(t, nil)
			r.WriteFile(testCase.file, testCase.attributes)
			r.RunGit("config", testCase.key, testCase.value)
			merged := mergeFiles(t, r,
				map[string]string{"old": "v1\na\nb\nc\nv1\n", "overlap": "base\n"},
				map[string]string{"old": "", "renamed": "v2\na\nb\nc\nv1\n", "overlap": "ours\n"},
				map[string]string{"old": "v1\na\nb\nc\nv2\n", "overlap": "theirs\n"})
			if actual, expected := r.RunGit("show", string(merged.Tree)+":renamed"), "v2\na\nb\nc\nv2"; actual != expected {
				t.Errorf("renamed contains %q, expected %q", actual, expected)
			}
			overlap := r.RunGit("show", string(merged.Tree)+":overlap")
			if !slices.Equal(merged.ListConflictPaths(), []string{"overlap"}) || !strings.Contains(overlap, "ours\n=======\ntheirs\n>>>>>>> ") {
				t.Errorf("the conflicts are %v and overlap contains %q, expected markers in overlap only", merged.Conflicts, overlap)
			}
		})
	}
}

func TestDriverResultIsUsedOnlyIfItHasBothChanges(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct {
		base, ours, theirs, result string // a result of "" selects the union driver
		expected                   string // "" for a conflict
	}{
		"union of additions":    {"a\n", "a\nb\n", "a\nc\n", "", "a\nb\nc"},
		"union with a subset":   {"a\n", "a\nb\nc\n", "a\nb\n", "", "a\nb\nc"},
		"union with a deletion": {"a\nb\n", "a\nb\nc\n", "a\n", "", ""},
		"reformatted JSON":      {`{"a":1}`, `{"a":1,"c":1}`, `{"a":2,"b":1}`, "{\n  \"a\": 2,\n  \"b\": 1,\n  \"c\": 1\n}", "{\n  \"a\": 2,\n  \"b\": 1,\n  \"c\": 1\n}"},
		"JSON without a value":  {`{"a":1,"b":1}`, `{"a":2,"b":1}`, `{"a":1,"b":2}`, `{"a": 2, "b": 1}`, ""},
		"words of one line":     {"a b c", "x b c", "a b y", "x b y", "x b y"},
		"lost indentation":      {"a\nb\n", "x\nb\n", "a\n b\n", "x\nb\n\n", ""},
		"binary content":        {"\x00a", "\x00b", "\x00c", "\x00b", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := gittest.New(t, map[string]string{".gitattributes": "file merge=union"})
			if testCase.result != "" {
				r.WriteFile(".git/info/attributes", "file merge=x")
				r.WriteFile(".git/result", testCase.result)
				r.RunGit("config", "merge.x.driver", "echo merging; cp .git/result %A")
			}
			merged := mergeFiles(t, r, map[string]string{"file": testCase.base}, map[string]string{"file": testCase.ours}, map[string]string{"file": testCase.theirs})
			actual := r.RunGit("show", string(merged.Tree)+":file")
			if merged.IsClean() != (testCase.expected != "") || merged.IsClean() && actual != testCase.expected {
				t.Errorf("file contains %q with the conflicts %v, expected %q", actual, merged.Conflicts, testCase.expected)
			}
		})
	}
}

func TestConflictThatADriverMarksIsKept(t *testing.T) {
	t.Parallel()
	r := gittest.New(t, map[string]string{".gitattributes": "file merge=x"})
	r.RunGit("config", "merge.x.driver", "echo '<<<<<<< duplicate key' >>%A; false")
	merged := mergeFiles(t, r, map[string]string{"file": "a\nb\n"}, map[string]string{"file": "x\na\nb\n"}, map[string]string{"file": "a\nb\nx\n"})
	if !slices.Equal(merged.ListConflictPaths(), []string{"file"}) {
		t.Errorf("the conflicts are %v, expected one in file", merged.Conflicts)
	}
}

func TestMergeWithoutADriverRunsOneProcess(t *testing.T) {
	t.Parallel()
	r := gittest.New(t, map[string]string{".gitattributes": "other merge=union"})
	trace := r.Home + "/trace"
	mergeFiles(t, r.WithWorktree(r.WithEnv("GIT_TRACE2="+trace)),
		map[string]string{"clean": "a\nb\n", "overlap": "base\n"}, map[string]string{"clean": "x\na\nb\n", "overlap": "ours\n"}, map[string]string{"clean": "a\nb\ny\n", "overlap": "theirs\n"})
	events, err := os.ReadFile(trace)
	requireNoError(t, err)
	if count := strings.Count(string(events), " cmd_name "); count != 1 {
		t.Errorf("Merge ran %d processes, expected 1:\n%s", count, events)
	}
}
