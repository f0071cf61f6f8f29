// Command measureimpact replays the merges in each repository's history as pairs of concurrent
// changes, and compares Hop's collisions with the actual outcomes.
//
//	go run ./tools/measureimpact [-n 300] [-v] CLONE...
//
// The ground truth comes from Git, without using Hop's code: whether the two parents conflict,
// and where the recorded merge differs from the automatic merge. Trial merges leave
// unreferenced objects in the clones.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"hop/internal/git"
	"hop/internal/impact"
	"hop/ledger"
)

var advisoryKinds = []ledger.CollisionKind{ledger.FileCollision, ledger.StructuralCollision, ledger.BehavioralCollision}

// pairCounts counts merge pairs by outcome.
type pairCounts struct {
	pairs, unreadable                    int
	conflicts, predicted, falseConflicts int // falseConflicts: reported as textual, but merge cleanly
	clean                                int // no conflict, and the merge commit equals the automatic merge
	// Indexed like advisoryKinds: the pairs that report the kind, those among them in which none of
	// the collision's paths was reworked, and those among them that are clean.
	reported, falseAlarms, reportedClean [3]int
}

func main() {
	limit := flag.Int("n", 300, "pairs to take from each repository, newest first")
	verbose := flag.Bool("v", false, "print each miss and each false alarm")
	flag.Parse()
	fmt.Println("| Repository | Pairs | Unreadable | Conflicts | Predicted | False conflicts | Clean | file | structural | behavioral |")
	var total pairCounts
	for _, dir := range flag.Args() {
		var repoCounts pairCounts
		if err := measureRepository(dir, *limit, *verbose, &repoCounts, &total); err != nil {
			log.Fatal(err)
		}
		repoCounts.printRow(filepath.Base(dir))
	}
	total.printRow("all")
	fmt.Println("Each kind: pairs that report it / false alarms / reported on clean pairs.")
}

func (counts pairCounts) printRow(name string) {
	fmt.Printf("| %s | %d | %d | %d | %d | %d | %d |", name, counts.pairs, counts.unreadable, counts.conflicts, counts.predicted, counts.falseConflicts, counts.clean)
	for i := range advisoryKinds {
		fmt.Printf(" %d / %d / %d |", counts.reported[i], counts.falseAlarms[i], counts.reportedClean[i])
	}
	fmt.Println()
}

func measureRepository(dir string, limit int, verbose bool, repoCounts, total *pairCounts) error {
	ctx := context.Background()
	repo, err := git.Discover(ctx, dir, os.Environ())
	if err != nil {
		return err
	}
	merges, _ := runGit(dir, "rev-list", "--min-parents=2", "--max-parents=2", "HEAD")
	for _, merge := range merges {
		p, concurrent := loadMergePair(dir, merge)
		if !concurrent {
			continue
		}
		collisions, err := impact.FindCollisions(ctx, repo, p.trees[0], p.trees[1], p.trees[2])
		if err != nil || p.unreadable { // a partial clone lacks blobs
			repoCounts.unreadable, total.unreadable = repoCounts.unreadable+1, total.unreadable+1
			continue
		}
		total.addPair(p, collisions)
		for _, misprediction := range repoCounts.addPair(p, collisions) {
			if verbose {
				log.Printf("%s %.10s %s", filepath.Base(dir), merge, misprediction)
			}
		}
		if repoCounts.pairs == limit {
			break
		}
	}
	return nil
}

// mergePair holds the two parents of a merge commit, and the outcome of merging them.
type mergePair struct {
	trees      [3]git.Hash // of the merge base and the two parents
	conflicts  bool
	reworked   []string // paths that conflicted, or that the merge's author changed
	unreadable bool
}

// loadMergePair returns false unless the parents have one merge base and three distinct trees.
func loadMergePair(dir, merge string) (p mergePair, concurrent bool) {
	bases, _ := runGit(dir, "merge-base", "--all", merge+"^1", merge+"^2")
	if len(bases) != 1 {
		return p, false
	}
	trees, _ := runGit(dir, "rev-parse", bases[0]+"^{tree}", merge+"^1^{tree}", merge+"^2^{tree}")
	if len(slices.Compact(slices.Sorted(slices.Values(trees)))) != len(p.trees) {
		return p, false
	}
	for i, tree := range trees {
		p.trees[i] = git.Hash(tree)
	}
	merged, exitCode := runGit(dir, "merge-tree", "--write-tree", "--name-only", "--no-messages", merge+"^1", merge+"^2")
	if p.conflicts, p.unreadable = exitCode == 1, len(merged) == 0; !p.unreadable {
		edited, _ := runGit(dir, "diff-tree", "-r", "--name-only", merged[0], merge+"^{tree}")
		p.reworked = slices.Concat(edited, merged[1:])
	}
	return p, true
}

func runGit(dir string, args ...string) (lines []string, exitCode int) {
	cmd := exec.Command("git", append([]string{"-C", dir, "-c", "core.quotePath=false"}, args...)...)
	out, _ := cmd.Output()
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' }), cmd.ProcessState.ExitCode()
}

func (counts *pairCounts) addPair(p mergePair, collisions []ledger.Collision) (mispredictions []string) {
	incrementIf := func(n *int, condition bool) {
		if condition {
			*n++
		}
	}
	textual := slices.ContainsFunc(collisions, func(c ledger.Collision) bool { return c.Kind == ledger.TextualCollision })
	isClean := !p.conflicts && len(p.reworked) == 0
	counts.pairs++
	incrementIf(&counts.conflicts, p.conflicts)
	incrementIf(&counts.predicted, p.conflicts && textual)
	incrementIf(&counts.falseConflicts, !p.conflicts && textual)
	incrementIf(&counts.clean, isClean)
	if textual != p.conflicts {
		mispredictions = append(mispredictions, fmt.Sprintf("textual: predicted %v, actual %v", textual, p.conflicts))
	}
	for _, c := range collisions {
		i := slices.Index(advisoryKinds, c.Kind)
		if i < 0 {
			continue
		}
		isFalseAlarm := !slices.ContainsFunc(c.Paths, func(path string) bool { return slices.Contains(p.reworked, path) })
		counts.reported[i]++
		incrementIf(&counts.falseAlarms[i], isFalseAlarm)
		incrementIf(&counts.reportedClean[i], isClean)
		if isFalseAlarm && c.Kind != ledger.FileCollision {
			mispredictions = append(mispredictions, fmt.Sprintf("%s: %+v", c.Kind, c.Subjects[:min(len(c.Subjects), 3)]))
		}
	}
	return mispredictions
}
