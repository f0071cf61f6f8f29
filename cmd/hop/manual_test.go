package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"hop/internal/policy"
	"hop/test/hoptest"
)

// TestManual runs each page's `console` blocks, in order and in one shell, in the
// repository of testdata/manual.txtar. An HTML comment that starts with `$ ` is a
// step that readers need not see, and its output is not compared.
//
// In expected output, … matches any text, and alone on a line any lines. Ids and hashes
// are placeholders for those that the run creates, also in later commands.
func TestManual(t *testing.T) {
	t.Parallel()
	for name, page := range readManualPages(t) {
		if examples := parseExamples(page); len(examples) > 0 {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				newManualShell(t).runExamples(examples)
			})
		}
	}
}

func TestManualPoliciesParse(t *testing.T) {
	t.Parallel()
	blockPattern := regexp.MustCompile("(?ms)^```toml\n(.*?)^```")
	for name, page := range readManualPages(t) {
		for _, block := range blockPattern.FindAllStringSubmatch(page, -1) {
			if _, err := policy.Parse([]byte(block[1])); err != nil {
				t.Errorf("%s: %v in\n%s", name, err, block[1])
			}
		}
	}
}

// readManualPages returns each page's text, by its path relative to the module root.
func readManualPages(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"../../*.md", "../../docs/*.md"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			pages[strings.TrimPrefix(path, "../../")] = string(text)
		}
	}
	return pages
}

type example struct {
	command, output string
	isHidden        bool
}

var transcriptPattern = regexp.MustCompile("(?ms)^```console\n(.*?)^```|^<!-- \\$ (.*?) -->")

func parseExamples(page string) (examples []example) {
	for _, match := range transcriptPattern.FindAllStringSubmatch(page, -1) {
		if match[2] != "" {
			examples = append(examples, example{command: match[2], isHidden: true})
			continue
		}
		for _, step := range strings.Split("\n"+match[1], "\n$ ")[1:] {
			command, output, _ := strings.Cut(step, "\n")
			if document, rest, found := strings.Cut(output+"\n", "\nEOF\n"); found && strings.HasSuffix(command, "<<'EOF'") {
				command, output = command+"\n"+document+"\nEOF", rest
			}
			examples = append(examples, example{command: command, output: output})
		}
	}
	return examples
}

// manualShell is a shell that runs a page's examples.
type manualShell struct {
	t         *testing.T
	home      string
	stdin     io.Writer
	stdout    *bufio.Reader
	actualIDs map[string]string // maps each of the page's ids and hashes to its value in this run
}

func newManualShell(t *testing.T) *manualShell {
	home, err := filepath.EvalSymlinks(t.TempDir())
	requireNoError := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	requireNoError(err)
	files, err := txtar.ParseFile("testdata/manual.txtar")
	requireNoError(err)
	requireNoError(txtar.Write(files, home))
	shell := exec.Command("sh")
	shell.Dir, shell.Env = home, hoptest.NewEnv(home)
	stdin, err := shell.StdinPipe()
	requireNoError(err)
	stdout, err := shell.StdoutPipe()
	requireNoError(err)
	requireNoError(shell.Start())
	t.Cleanup(func() {
		stdin.Close()
		_ = shell.Wait() // its status is the last example's
		hoptest.CleanUpProject(filepath.Join(home, "shop"), shell.Env)
	})
	s := &manualShell{t: t, home: home, stdin: stdin, stdout: bufio.NewReader(stdout), actualIDs: map[string]string{}}
	s.runExamples([]example{{command: string(files.Comment), isHidden: true}})
	return s
}

func (s *manualShell) runExamples(examples []example) {
	for _, e := range examples {
		output, failed := s.runCommand(e.command)
		if failed && !strings.Contains(e.output, "hint") || !e.isHidden && !s.matchOutput(e.output, output) {
			s.t.Fatalf("$ %s\n%s\nfailed: %t; the page has:\n%s", e.command, output, failed, e.output)
		}
	}
}

var (
	idPattern           = regexp.MustCompile(`\b[A-Z]{1,2}_[0-9A-Z]{6,26}\b|\b[0-9a-f]{7,64}\b`)
	timePattern         = regexp.MustCompile(`\b\d+(\.\d+)?(ms|s|m)\b|\b\d{4}-\d\d-\d\d([T ][\d:.]+Z?)?`)
	spacePattern        = regexp.MustCompile(`[ \t]+`)
	lineEndPattern      = regexp.MustCompile(` ?\n`)
	ellipsisLinePattern = regexp.MustCompile(`(?m)^ ?…\n`)
)

func (s *manualShell) runCommand(command string) (output string, failed bool) {
	const delimiter = "\x00"
	command = idPattern.ReplaceAllStringFunc(command, func(name string) string {
		if value, ok := s.actualIDs[name]; ok {
			return value
		}
		return name
	})
	// The final subshell restores $? to the command's status.
	fmt.Fprintf(s.stdin, "{ %s\n} 2>&1 </dev/null; status=$?; printf '\\0%%s\\0' $status; (exit $status)\n", command)
	output, _ = s.stdout.ReadString(delimiter[0])
	status, err := s.stdout.ReadString(delimiter[0])
	if err != nil {
		s.t.Fatalf("$ %s\n%s\nthe shell ended: %v", command, output, err)
	}
	return strings.ReplaceAll(strings.TrimSuffix(output, delimiter), s.home, "/home/you"), status != "0"+delimiter
}

// matchOutput compares actual with the page's expected output, and records the values of new ids.
func (s *manualShell) matchOutput(expected, actual string) bool {
	pattern := regexp.QuoteMeta(normalizeOutput(expected))
	pattern = strings.ReplaceAll(ellipsisLinePattern.ReplaceAllLiteralString(pattern, `(?:.*\n)*?`), "…", ".*")
	pageIDs := idPattern.FindAllString(pattern, -1)
	pattern = idPattern.ReplaceAllStringFunc(pattern, func(name string) string {
		prefix := name[:strings.Index(name, "_")+1]
		return fmt.Sprintf(`(%s[[:alnum:]]{%d})`, prefix, len(name)-len(prefix))
	})
	match := regexp.MustCompile(`\A` + pattern + `\z`).FindStringSubmatch(normalizeOutput(actual))
	if match == nil {
		return false
	}
	for i, name := range pageIDs {
		if value, ok := s.actualIDs[name]; ok && value != match[i+1] {
			return false
		}
		s.actualIDs[name] = match[i+1]
	}
	return true
}

// normalizeOutput removes what differs between runs: times, and the column widths that depend on them.
func normalizeOutput(output string) string {
	output = timePattern.ReplaceAllString(strings.TrimRight(output, "\n")+"\n", "TIME")
	return lineEndPattern.ReplaceAllString(spacePattern.ReplaceAllString(output, " "), "\n")
}
