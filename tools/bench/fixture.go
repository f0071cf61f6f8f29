package main

import (
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"hop/test/hoptest"
)

// buildBinaries builds the binaries as a release does, and an empty Go program.
func buildBinaries(tempDir string) (binDir string) {
	binDir = filepath.Join(tempDir, "bin")
	writeFile(filepath.Join(tempDir, "empty.go"), "package main\n\nfunc main() {}\n")
	for _, target := range [][]string{{binDir + "/", "hop/cmd/hop", "hop/cmd/hop-hook"}, {binDir + "/empty", tempDir + "/empty.go"}} {
		cmd := exec.Command("go", append([]string{"build", "-o"}, target...)...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		requireNoError(cmd.Run())
	}
	return binDir
}

// generateRepository creates a repository of Go-like files, 16 in each directory, unless it
// exists.
func generateRepository(tempDir string, files int) string {
	dir := filepath.Join(tempDir, fmt.Sprint(files, " generated files"))
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	f := &benchmarkFixture{env: []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}}
	f.runProgram(tempDir, "git", "init", "--quiet", "--bare", "--initial-branch=main", dir)
	random := rand.New(rand.NewPCG(1, 1))
	var stream strings.Builder
	stream.WriteString("commit refs/heads/main\ncommitter Bench <bench@example.com> 0 +0000\ndata 0\n")
	for i := range files {
		var content strings.Builder
		for range 20 + random.IntN(80) {
			fmt.Fprintf(&content, "func f%d() int { return %d }\n", random.Uint32(), random.IntN(100))
		}
		fmt.Fprintf(&stream, "M 100644 inline area%d/part%d/unit%d/file%d.go\ndata %d\n%s\n", i/4096, i/256%16, i/16%16, i%16, content.Len(), &content)
	}
	cmd := f.newCommand(dir, "git", "fast-import", "--quiet")
	cmd.Stdin = strings.NewReader(stream.String())
	requireNoError(cmd.Run())
	return dir
}

// benchmarkFixture is one suite's home directory, with a clone in which to run Hop.
type benchmarkFixture struct {
	dir, binDir, source, checkoutDir string
	env                              []string
	roundCount                       int
	sourceFiles                      []string // ordinary source files, in a random order
	editCount                        int
}

func runSuite(tempDir, binDir, source string, rounds int, suite func(*benchmarkFixture)) {
	f := &benchmarkFixture{dir: requireValue(os.MkdirTemp(tempDir, "")), binDir: binDir, source: requireValue(filepath.Abs(source)), roundCount: rounds}
	f.env = []string{"HOME=" + f.dir, "PATH=" + binDir + ":" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "JJ_USER=Bench", "JJ_EMAIL=bench@example.com"}
	writeFile(f.dir+"/.gitconfig", "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n[maintenance]\nauto = false\n")
	f.checkoutDir = f.cloneSource("hop")
	defer hoptest.CleanUpProject(f.checkoutDir, f.env)
	tracked := strings.Split(f.runProgram(f.checkoutDir, "git", "ls-files", "-z"), "\x00")
	fmt.Printf("\n%s (%d files)\n\n", filepath.Base(source), len(tracked)-1)
	f.sourceFiles = slices.DeleteFunc(tracked, func(name string) bool {
		info, err := os.Lstat(filepath.Join(f.checkoutDir, name))
		return err != nil || !info.Mode().IsRegular() || info.Size() > 64<<10 || !slices.Contains([]string{".go", ".c", ".h", ".js", ".ts", ".py", ".rs", ".java"}, filepath.Ext(name))
	})
	rand.New(rand.NewPCG(2, 2)).Shuffle(len(f.sourceFiles), func(i, j int) { f.sourceFiles[i], f.sourceFiles[j] = f.sourceFiles[j], f.sourceFiles[i] })
	suite(f)
}

// cloneSource returns a new checkout of the source, on the branch main.
func (f *benchmarkFixture) cloneSource(name string) string {
	dir := filepath.Join(f.dir, name)
	f.runProgram(f.dir, "git", "clone", "--quiet", f.source, dir)
	f.runProgram(dir, "git", "checkout", "--quiet", "-B", "main")
	f.warmIndexesAndSync(dir)
	return dir
}

// warmIndexesAndSync refreshes the index of each of dirs and flushes pending writes. It
// sleeps first, because Git rehashes any file that is as new as the index.
func (f *benchmarkFixture) warmIndexesAndSync(dirs ...string) {
	time.Sleep(1100 * time.Millisecond)
	for _, dir := range dirs {
		f.runProgram(dir, "git", "status", "--porcelain")
	}
	syscall.Sync()
}

func (f *benchmarkFixture) approvePolicy(text string) {
	writeFile(f.checkoutDir+"/hop.toml", text)
	f.runHop("trust")
}

func (f *benchmarkFixture) newCommand(dir, program string, args ...string) *exec.Cmd {
	if own := filepath.Join(f.binDir, program); strings.HasPrefix(program, "hop") || program == "empty" {
		program = own
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, f.env
	return cmd
}

func (f *benchmarkFixture) runProgram(dir, program string, args ...string) string {
	return readOutput(f.newCommand(dir, program, args...))
}

func readOutput(cmd *exec.Cmd) string {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		panic(fmt.Sprintf("%s: %v\n%s%s", cmd, err, out, &stderr))
	}
	return strings.TrimSuffix(string(out), "\n")
}

func (f *benchmarkFixture) runHop(args ...string) (reply hoptest.JSONOutput) {
	requireNoError(json.Unmarshal([]byte(f.runProgram(f.checkoutDir, "hop", append([]string{"--json"}, args...)...)), &reply, json.MatchCaseInsensitiveNames(true)))
	return reply
}

func writeFile(path, content string) {
	requireNoError(os.MkdirAll(filepath.Dir(path), 0o755))
	requireNoError(os.WriteFile(path, []byte(content), 0o644))
}

// editNextFile appends a line to the next of sourceFiles in dir.
func (f *benchmarkFixture) editNextFile(dir string) {
	f.editCount++
	path := filepath.Join(dir, f.sourceFiles[f.editCount%len(f.sourceFiles)])
	writeFile(path, fmt.Sprintf("%s// edit %d\n", requireValue(os.ReadFile(path)), f.editCount))
}

func waitUntil(condition func() bool) {
	if !hoptest.WaitUntil(condition) {
		panic("timed out waiting for a condition")
	}
}

// benchmarkCase is an operation to measure. Only run is timed.
type benchmarkCase struct {
	name         string
	prepare, run func()
}

// compareCases times cases in interleaved rounds, after one warm-up round, and prints their
// medians. Each is compared with the fastest of the first baselineCount cases.
func compareCases(rounds, baselineCount int, cases ...benchmarkCase) {
	durations := make([][]time.Duration, len(cases))
	for round := range rounds + 1 {
		for i, c := range cases {
			if c.prepare != nil {
				c.prepare()
			}
			// Let the previous case's background work finish, so that this case is not charged for it.
			time.Sleep(20 * time.Millisecond)
			start := time.Now()
			if c.run(); round > 0 {
				durations[i] = append(durations[i], time.Since(start))
			}
		}
	}
	best := time.Hour
	for i, c := range cases {
		slices.Sort(durations[i])
		median, ratio := durations[i][rounds/2], ""
		switch {
		case i < baselineCount:
			best = min(best, median)
		case baselineCount == 0:
		case median <= best:
			ratio = fmt.Sprintf("%.1fx faster", float64(best)/float64(median))
		default:
			ratio = fmt.Sprintf("%.2fx its time", float64(median)/float64(best))
		}
		fmt.Printf("  %-52s %9.1f ms  %s\n", c.name, median.Seconds()*1000, ratio)
	}
	fmt.Println()
}
