package sandbox

import (
	"io"
	"runtime"
	"testing"
)

func TestCheckRunsAsInCI(t *testing.T) {
	t.Parallel()
	f := newFixture(t, projectFiles)
	const command = `echo "CI=$CI"; cat; if (: </dev/tty) 2>/dev/null; then echo terminal; fi`
	for _, testCase := range []struct {
		env      []string
		expected string
	}{{nil, "CI=true"}, {[]string{"CI=false"}, "CI=false"}} {
		f.Env = append(f.Env, testCase.env...)
		f.reopenPool()
		actual, _ := f.runInSandbox(f.acquireCheck(), command)
		requireEqual(t, actual, testCase.expected)
	}
}

func TestSetupRunsAgainAfterItsReadsChange(t *testing.T) {
	t.Parallel()
	for _, isCheck := range []bool{false, true} {
		f := newFixture(t, files{".gitignore": "deps/\n", "package.json": "{}", "schemas/a": "1", "src/main": "1"})
		f.policy.Workspace.SetupCommand, f.policy.Workspace.PreservedPatterns = "mkdir -p deps; cp package.json schemas/* deps", []string{"deps"}
		for _, step := range []struct {
			script   string
			runs     bool
			expected string
		}{
			{"true", true, "1"},
			{"echo 2 >src/main; touch src/new NOTES.md", runtime.GOOS != "linux", "1"},
			{"printf 2 >schemas/a", true, "2"},
			{"printf 3 >schemas/b", true, "23"},
			{"rm schemas/a", true, "3"},
			{"mkdir patches; touch patches/new", true, "3"},
		} {
			f.runShell(f.Dir, step.script+"; git add --all; git commit --quiet --allow-empty --message Change")
			acquire := f.acquire
			if isCheck {
				acquire = f.acquireCheck
			}
			sandbox := acquire()
			f.requireSetupRuns(sandbox, step.runs)
			requireEqual(t, f.runShell(sandbox.Dir, "cat deps/?"), step.expected)
			f.recycle(sandbox)
		}
	}
}

func TestStaleCheckOutputIsDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{".gitignore": "deps/\ndist/\n", "src/a": "1", "src/b": "1", "Makefile": ""})
	f.policy.Workspace.SetupCommand, f.policy.Workspace.PreservedPatterns = "mkdir deps; echo installed >deps/library", []string{"deps", "dist"}
	sandbox := f.acquireCheck()
	f.requireSetupRuns(sandbox, true)
	for _, step := range []struct {
		check, script     string
		isKept, setupRuns bool
	}{
		{"true", "echo 2 >src/a", true, false},
		{"true", "printf 1 >src/a", false, false},
		{"true", "mv src/b src/c", false, false},
		{"true", "echo all: >Makefile", false, false},
		{"false", "true", false, false},
		{"echo patched >deps/library; false", "true", false, true},
	} {
		if runtime.GOOS != "linux" && step.script != "true" {
			step.isKept, step.setupRuns = false, true
		}
		_, err := sandbox.RunCheck(t.Context(), "mkdir -p dist deps/.cache; touch dist/out deps/.cache/out; "+step.check, io.Discard)
		requireNoError(t, err)
		sandbox.Release()
		f.runShell(f.Dir, step.script+"; git add --all; git commit --quiet --allow-empty --message Change")
		sandbox = f.acquireCheck()
		f.requireSetupRuns(sandbox, step.setupRuns)
		requireExistence(t, step.isKept, sandbox.Dir, "dist/out", "deps/.cache/out")
		requireEqual(t, f.repoOf(sandbox).ReadFile("deps/library"), "installed\n")
	}
}
