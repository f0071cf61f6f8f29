package snapshot

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"hop/internal/git"
	"hop/test/gittest"
)

// sourcePath returns the path of file i. Each directory has 16 files and is at depth 3.
func sourcePath(i int) string {
	return fmt.Sprintf("area%d/part%d/unit%d/file%d.go", i/4096, i/256%16, i/16%16, i%16)
}

func generateSource(i, revision int) string {
	var text strings.Builder
	for line := range 100 {
		fmt.Fprintf(&text, "func name%d() int { return %d }\n", i*line, revision)
	}
	return text.String()
}

// generateRepo creates a packed repository whose files are too old to be racily clean.
func generateRepo(b *testing.B, files int) *gittest.Repo {
	repo := gittest.New(b, map[string]string{".gitignore": "node_modules/\n"})
	repo.RunGit("config", "gc.auto", "0")
	modTime := time.Now().Add(-time.Hour)
	for i := range files {
		repo.WriteFile(sourcePath(i), fmt.Sprintln("package", i))
		requireNoError(b, os.Chtimes(repo.Dir+"/"+sourcePath(i), modTime, modTime))
	}
	repo.RunGit("-c", "core.bigFileThreshold=1", "add", "--all")
	repo.RunGit("commit", "--quiet", "--message=Generate")
	repo.RunGit("repack", "-adq", "--window=0")
	return repo
}

// measureMedian reports the median duration of step. It calls change, untimed, before each step.
func measureMedian(b *testing.B, name string, change, step func()) {
	b.Run(name, func(b *testing.B) {
		step()
		var times []time.Duration
		for b.Loop() {
			change()
			start := time.Now()
			step()
			times = append(times, time.Since(start))
		}
		slices.Sort(times)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	})
}

// BenchmarkSnapshot compares each way to create a snapshot with Git's own commands:
//
//	go test ./internal/snapshot -run '^$' -bench Snapshot -benchtime 20x
func BenchmarkSnapshot(b *testing.B) {
	for _, files := range []int{800, 15_000, 79_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) { benchmarkRepo(b, generateRepo(b, files), files) })
	}
}

// BenchmarkIgnoredFiles measures the cost of 200,000 ignored files in the smallest repository.
func BenchmarkIgnoredFiles(b *testing.B) {
	repo := generateRepo(b, 800)
	for i := range 200_000 {
		repo.WriteFile("node_modules/"+sourcePath(i), "")
	}
	benchmarkRepo(b, repo, 800)
}

func benchmarkRepo(b *testing.B, repo *gittest.Repo, files int) {
	ctx, revision, head := b.Context(), 0, repo.ResolveHash("HEAD")
	editFiles := func(count int) func() {
		return func() {
			revision++
			for i := range min(count, files) {
				repo.WriteFile(sourcePath(i), generateSource(i, revision))
			}
		}
	}
	createSnapshot := func(snapshotter *Snapshotter) git.Hash {
		snapshot, err := snapshotter.CreateSnapshot(ctx)
		requireNoError(b, err)
		return snapshot.Tree
	}
	recordSnapshot := func(snapshotter *Snapshotter) {
		tree := createSnapshot(snapshotter)
		commit, err := snapshotter.Pin(ctx, "bench", tree, head)
		requireNoError(b, err)
		_, err = snapshotter.ListChanges(ctx, head, tree)
		requireNoError(b, err)
		head = commit
	}
	plain := repo.WithWorktree(repo.Repo)
	plain.Env = append(slices.Clip(repo.Env), "GIT_INDEX_FILE="+repo.Home+"/index")
	plain.RunGit("read-tree", "HEAD")
	gitSnapshot := func() {
		plain.RunGit("add", "--all")
		plain.RunGit("update-ref", "refs/plain", plain.RunGit("commit-tree", "-m.", plain.RunGit("write-tree")))
	}
	watching, scanning := newTestSnapshotter(b, repo, Config{}), newTestSnapshotter(b, repo, Config{})
	watching.StartWatching(ctx)

	measureMedian(b, "one/git", editFiles(1), gitSnapshot)
	measureMedian(b, "one/git-status", editFiles(1), func() { repo.RunGit("--no-optional-locks", "status", "--porcelain") })
	measureMedian(b, "one/watching", editFiles(1), func() { recordSnapshot(watching) })
	measureMedian(b, "one/scanning", editFiles(1), func() { recordSnapshot(scanning) })
	measureMedian(b, "one/new-process", editFiles(1), func() {
		snapshotter := New(Config{Repo: repo.Repo, StateDir: scanning.stateDir})
		defer snapshotter.Close()
		recordSnapshot(snapshotter)
	})
	measureMedian(b, "one/after-staging", func() { editFiles(1)(); repo.RunGit("add", sourcePath(0)) }, func() { recordSnapshot(watching) })
	measureMedian(b, "none/watching", func() {}, func() { createSnapshot(watching) })
	measureMedian(b, "many/git", editFiles(5000), gitSnapshot)
	measureMedian(b, "many/watching", editFiles(5000), func() { recordSnapshot(watching) })
	measureMedian(b, "many/scanning", editFiles(5000), func() { recordSnapshot(scanning) })
	measureMedian(b, "one-after-many/watching", editFiles(1), func() { recordSnapshot(watching) })
	b.Run("heap", func(b *testing.B) {
		var stats runtime.MemStats
		for b.Loop() {
			runtime.GC()
			runtime.ReadMemStats(&stats)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(stats.HeapAlloc)/1e6, "MB-for-two-snapshotters")
	})
}
