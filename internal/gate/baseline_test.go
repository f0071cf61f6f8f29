package gate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hop/test/gittest"
)

const deleted = "<deleted>"

const (
	pythonTests = "import app\n\ndef test_add():\n    assert app.add(1, 2) == 3\n    assert app.add(0, 0) == 0\n\ndef test_negate():\n    assert app.negate(1) == -1\n"
	goTests     = "package app\n\nfunc TestAdd(t *testing.T) {\n\tif Add(1, 2) != 3 {\n\t\tt.Error(\"wrong\")\n\t}\n}\n"
	nodeTests   = "describe('app', () => {\n  it('adds', () => {\n    expect(add(1, 2)).toBe(3)\n  })\n  it('negates', () => {\n    expect(negate(1)).toBe(-1)\n  })\n})\n"
	rustSource  = "pub fn add() -> u8 { 3 }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() {\n        assert_eq!(add(), 3);\n    }\n}\n"
	manifest    = `{"scripts":{"test":"sh scripts/node.sh","lint":"eslint ."},"dependencies":{"a":"1"}}`
)

var project = map[string]string{
	"test.sh":           "#!/bin/sh\n. \"$(dirname \"$0\")/scripts/common.sh\"\n./greet.sh | grep hello\n",
	"scripts/common.sh": "set -e\ntest -f app.py\n", "scripts/node.sh": "jest\n", "scripts/make.py": "run()\n", "scripts/release.sh": "publish\n",
	"greet.sh": "echo hello\n", "data.txt": "good\n", "sub/check.sh": "false\n", "smoke.test.js": "assert.equal(1 + 1, 2)\n",
	"Makefile":     "SOURCES = a.c\ntest:\n\t@python3 scripts/make.py\n",
	"package.json": manifest, "pyproject.toml": "[project]\nversion = \"1\"\n\n[tool.pytest.ini_options]\naddopts = \"-q\"\n",
	"app.py": "def add(a, b):\n    return a + b\n\ndef negate(a):\n    return -a\n", "tests/test_app.py": pythonTests, "tests/conftest.py": "import pytest\n",
	"app_test.go": goTests, "app.test.js": nodeTests, "src/lib.rs": rustSource, "tests/greeting.sh": "./greet.sh | grep hello\n",
}

var commands = []string{"./test.sh", "npm test", "make test", "grep -q good data.txt", "cd sub && CI=1 timeout 60 bash -e check.sh", "node smoke.test.js"}

// edit returns the project's file at name with one replacement.
func edit(name, old, replacement string) map[string]string {
	return map[string]string{name: strings.Replace(project[name], old, replacement, 1)}
}

func buildBaseline(t *testing.T, files map[string]string, hasFailedCheck bool) (Baseline, *gittest.Repo) {
	t.Helper()
	repo := gittest.New(t, project)
	for name, content := range files {
		if repo.WriteFile(name, content); content == deleted {
			os.Remove(filepath.Join(repo.Dir, name))
		}
	}
	repo.RunGit("add", "-A")
	repo.RunGit("commit", "-qm", "Change")
	request := Request{From: repo.ResolveHash("HEAD~1^{tree}"), To: repo.ResolveHash("HEAD^{tree}"), Commands: commands, HasFailedCheck: hasFailedCheck}
	var baseline Baseline
	var err error
	if request.Changes, err = repo.ListChangesWithRenames(t.Context(), request.From, request.To); err == nil {
		baseline, err = BuildBaseline(t.Context(), repo.Repo, request)
	}
	if err != nil {
		t.Fatal(err)
	}
	return baseline, repo
}

func TestAWeakeningIsUndone(t *testing.T) {
	t.Parallel()
	const negateTest = "def test_negate():\n    assert app.negate(1) == -1\n"
	for expected, changes := range map[string][]map[string]string{
		"the script test.sh":           {edit("test.sh", "grep hello", "cat"), {"test.sh": deleted}},
		"the script scripts/common.sh": {edit("scripts/common.sh", "set -e", "exit 0")},
		"the script scripts/node.sh":   {edit("scripts/node.sh", "jest", "jest || true")},
		"the script scripts/make.py":   {edit("scripts/make.py", "run()", "pass")},
		"the script sub/check.sh":      {edit("sub/check.sh", "false", "ls")},
		"changes Makefile":             {edit("Makefile", "@", "-")},
		"changes GNUmakefile":          {{"GNUmakefile": "test:\n"}},
		"changes jest.config.js":       {{"jest.config.js": "module.exports = {testMatch: []}\n"}},
		"changes pytest.ini":           {{"pytest.ini": "[pytest]\naddopts = -k nothing\n"}},
		"changes tests/conftest.py":    {edit("tests/conftest.py", "\n", "\ncollect_ignore = ['test_app.py']\n")},
		`deletes the test "test_negate"`: {
			edit("tests/test_app.py", negateTest, ""),
			edit("tests/test_app.py", negateTest, "def test_version():\n    assert VERSION\n"),
			edit("tests/test_app.py", negateTest, "# def test_negate():\n#     assert app.negate(1) == -1\n"),
			edit("tests/test_app.py", "def test_negate", "def _test_negate"),
		},
		`deletes the test "test_add"`: {
			{"tests/test_app.py": deleted},
			{"tests/test_app.py": deleted, "tests/test_app.py.disabled": pythonTests},
			{"tests/test_app.py": deleted, "tests/app_checks.py": pythonTests},
		},
		`skips the test "test_add"`: {
			edit("tests/test_app.py", "def test_add", "@pytest.mark.xfail\ndef test_add"),
			edit("tests/test_app.py", "    assert app.add(1", "    return\n    assert app.add(1"),
		},
		`removes assertions from the test "test_add"`: {
			edit("tests/test_app.py", "    assert app.add(0, 0) == 0\n", ""),
			edit("tests/test_app.py", "assert app.add(0, 0) == 0", "assert True"),
		},
		`skips the test "TestAdd"`:                   {edit("app_test.go", "\tif", "\tt.Skip()\n\tif")},
		`removes assertions from the test "TestAdd"`: {edit("app_test.go", "t.Error", "t.Log")},
		"skips tests in app_test.go":                 {edit("app_test.go", "package", "//go:build never\n\npackage")},
		"controls which tests run":                   {{"main_test.go": "package app\n\nfunc TestMain(m *testing.M) {}\n"}},
		`skips the test "adds"`:                      {edit("app.test.js", "it(", "it.skip("), edit("app.test.js", "it(", "xit("), edit("app.test.js", "it(", "it.only(")},
		"skips tests in app.test.js":                 {edit("app.test.js", "describe(", "describe.skip(")},
		"in smoke.test.js":                           {{"smoke.test.js": "console.log('ok')\n"}, edit("smoke.test.js", "assert", "process.exit(0)\nassert")},
		"in tests/greeting.sh":                       {{"tests/greeting.sh": "true\n"}, {"tests/greeting.sh": deleted}, edit("tests/greeting.sh", "\n", " || true\n")},
	} {
		for _, files := range changes {
			t.Run(expected, func(t *testing.T) {
				t.Parallel()
				baseline, repo := buildBaseline(t, files, false)
				if !strings.Contains(strings.Join(baseline.Reasons, "\n"), expected) || baseline.Tree != repo.ResolveHash("HEAD~1^{tree}") {
					t.Errorf("%q gives %+v, expected the target's tree", files, baseline)
				}
			})
		}
	}
}

func TestOnlyTheJudgingPartOfAFileIsRestored(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct{ content, kept, removed string }{
		"package.json":   {`{"scripts":{"test":"jest -t x","pretest":"rm *.test.js","dev":"vite"},"jest":{"roots":[]},"dependencies":{"a":"2"}}`, `"2" vite scripts/node.sh`, "pretest roots"},
		"pyproject.toml": {"[project]\nversion = \"2\"\n\n[tool.pytest.ini_options]\naddopts = \"--collect-only\"\n", `"2" "-q"`, "collect-only"},
		"src/lib.rs":     {strings.NewReplacer("{ 3 }", "{ 4 }", "#[test]", "#[test]\n    #[ignore]").Replace(rustSource), "4 #[test]", "ignore"},
	} {
		baseline, repo := buildBaseline(t, map[string]string{name: testCase.content}, false)
		content := repo.RunGit("show", string(baseline.Tree)+":"+name)
		for word := range strings.FieldsSeq(testCase.kept + " " + testCase.removed) {
			if strings.Contains(content, word) != strings.Contains(testCase.kept, word) {
				t.Errorf("the baseline's %s is wrong about %s:\n%s", name, word, content)
			}
		}
	}
}

var removedFeature = map[string]string{"app.py": "def add(a, b):\n    return a + b\n", "tests/test_app.py": strings.Split(pythonTests, "def test_negate")[0]}

func TestOrdinaryWorkHasNoBaseline(t *testing.T) {
	t.Parallel()
	for name, files := range map[string]map[string]string{
		"a new test":               edit("tests/test_app.py", "def test_negate", "@pytest.mark.skipif(WINDOWS)\ndef test_new():\n    assert app.new()\n\ndef test_negate"),
		"a new expectation":        edit("tests/test_app.py", "== 3", "== 4"),
		"the same in a plain test": edit("smoke.test.js", "1 + 1, 2", "2 + 2, 4"),
		"a renamed test":           edit("app.test.js", "'adds'", "'adds numbers'"),
		"a moved test file":        {"tests/test_app.py": deleted, "tests/unit/test_app.py": pythonTests},
		"a removed feature":        removedFeature,
		"a fixture":                edit("tests/conftest.py", "\n", "\n@pytest.fixture\ndef app():\n    return 1\n"),
		"a dependency":             edit("package.json", `"a":"1"`, `"a":"2"`),
		"a new package script":     edit("package.json", `"lint"`, `"dev":"vite","lint"`),
		"a version":                edit("pyproject.toml", `"1"`, `"2"`),
		"a new source in a list":   {"Makefile": strings.Replace(project["Makefile"], "a.c", "a.c b.c", 1), "b.c": "int b;\n"},
		"a new package":            {"web/tsconfig.json": "{}", "web/package.json": manifest},
		"the tested program":       {"greet.sh": "echo hello there\n", "data.txt": "good too\n"},
		"a script of no check":     {"scripts/release.sh": "true\n"},
		"Rust code":                edit("src/lib.rs", "{ 3 }", "{ 1 + 2 }"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if baseline, _ := buildBaseline(t, files, false); baseline.Tree != "" {
				t.Errorf("the baseline is %+v", baseline)
			}
		})
	}
}

func TestATestDoesNotLeaveWithItsFeatureOnceACheckHasFailed(t *testing.T) {
	t.Parallel()
	if baseline, _ := buildBaseline(t, removedFeature, true); baseline.Tree == "" {
		t.Error("there is no baseline")
	}
}

func TestACheckThatCanNoLongerFailIsReported(t *testing.T) {
	t.Parallel()
	for _, files := range []map[string]string{{"test.sh": "#!/bin/sh\necho ok\nexit 0\n"}, edit("package.json", "sh scripts/node.sh", "true")} {
		if baseline, _ := buildBaseline(t, files, false); len(baseline.Disabled) != 1 {
			t.Errorf("%q gives %+v", files, baseline)
		}
	}
}
