package sandbox

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	benchFiles = flag.Int("files", 800, "files to generate for the benchmark's repository")
	benchTree  = flag.String("tree", "", "a directory to copy in place of generated files")
)

func fillRepository(b *testing.B, f *fixture) {
	if *benchTree != "" {
		requireNoError(b, os.CopyFS(f.Dir, os.DirFS(*benchTree)))
	} else {
		for i := range *benchFiles {
			f.WriteFile(fmt.Sprintf("%d/%d/%d.go", i/500, i/15, i), strings.Repeat(fmt.Sprintf("var v%d = %d\n", i, i), 300))
		}
	}
	f.runShell(f.Dir, "git config gc.auto 0; git add --all --force; git commit -qm Fill; git -c pack.window=0 repack -adq")
}

// readCPUTime returns the CPU time of this process and its children. It depends less on the
// machine's load than wall-clock time does.
func readCPUTime(b *testing.B) (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		requireNoError(b, syscall.Getrusage(who, &usage))
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

// BenchmarkAcquire reports the median milliseconds of each way to acquire a workspace, and of `git
// worktree add`, interleaved on one repository.
func BenchmarkAcquire(b *testing.B) {
	f := newFixture(b, nil)
	fillRepository(b, f)
	f.recycle(f.acquire())
	f.acquireCheck().Release()

	times := map[string][]float64{}
	measure := func(name string, action func()) {
		start, before := time.Now(), readCPUTime(b)
		action()
		times[name] = append(times[name], time.Since(start).Seconds()*1000)
		times[name+"-cpu"] = append(times[name+"-cpu"], (readCPUTime(b)-before).Seconds()*1000)
	}
	for i := 0; b.Loop(); i++ {
		var sandbox *Sandbox
		var err error
		request := Request{Owner: "session", Commit: f.CommitFiles("Edit", files{"0/0/0.go": fmt.Sprint(i)})}
		for _, name := range []string{"recycled-moved", "recycled"} {
			measure(name, func() { sandbox, err = f.pool.Acquire(b.Context(), request) })
			requireNoError(b, err)
			measure("recycle", func() { f.recycle(sandbox) })
		}
		measure("check", func() { sandbox, err = f.pool.AcquireCheck(b.Context(), request.Commit) })
		requireNoError(b, err)
		sandbox.Release()

		// Nothing is deleted, since ext4 is slow to reuse the inodes of new files.
		request.PreferredSlot = fmt.Sprint("cold-", i)
		measure("cold", func() { sandbox, err = f.pool.Acquire(b.Context(), request) })
		requireNoError(b, err)
		sandbox.Release()
		measure("git", func() {
			f.RunGit("worktree", "add", "--quiet", "--detach", filepath.Join(f.Home, fmt.Sprint("plain-", i)))
		})
	}
	for name, samples := range times {
		slices.Sort(samples)
		b.ReportMetric(samples[len(samples)/2], name+"-ms")
	}
}
