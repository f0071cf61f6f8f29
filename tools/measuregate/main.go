// Measuregate replays a repository's commits as proposals, and counts those that Hop would hold
// for weakening their check.
//
//	go run ./tools/measuregate -commits 100 -check 'go test ./...' PATH
//
// It runs the check, in a temporary clone, only for the commits that have a baseline. Ignored files stay
// between runs. Real commits passed their maintainers' review, so it counts every hold as needless.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"

	"hop/internal/gate"
	"hop/internal/git"
)

func main() {
	log.SetFlags(0)
	commitCount := flag.Int("commits", 100, "number of first-parent commits to replay, newest first")
	command := flag.String("check", "", "the check's shell command")
	isDryRun := flag.Bool("dry-run", false, "run no check, and only count the commits that have a baseline")
	flag.Parse()
	if flag.NArg() != 1 || *command == "" {
		log.Fatal("usage: measuregate -check COMMAND [-commits N] [-dry-run] PATH")
	}
	if err := replayCommits(context.Background(), flag.Arg(0), *command, *commitCount, *isDryRun); err != nil {
		log.Fatal(err)
	}
}

func replayCommits(ctx context.Context, source, command string, commitCount int, isDryRun bool) error {
	dir, err := os.MkdirTemp("", "hop-gate-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if output, err := exec.Command("git", "clone", "--quiet", "--shared", source, dir).CombinedOutput(); err != nil {
		return fmt.Errorf("clone %s: %w: %s", source, err, output)
	}
	repo, err := git.Discover(ctx, dir, os.Environ())
	if err != nil {
		return err
	}
	hashes, err := repo.ListFirstParents(ctx, "HEAD", commitCount+1)
	if err != nil {
		return err
	}
	commits, err := repo.ReadCommits(ctx, hashes)
	if err != nil {
		return err
	}
	counts := map[string]int{}
	for i, commit := range commits[:len(commits)-1] {
		request := gate.Request{From: commits[i+1].Tree, To: commit.Tree, Commands: []string{command}}
		if request.Changes, err = repo.ListChangesWithRenames(ctx, request.From, request.To); err != nil {
			return err
		}
		baseline, err := gate.BuildBaseline(ctx, repo, request)
		if err != nil {
			return err
		}
		result := "checked once"
		if baseline.Tree != "" {
			result = judgeBaseline(dir, command, commit.Tree, baseline, isDryRun)
			fmt.Printf("%s %s: %s: %s\n", commit.Hash.Short(), result, commit.Subject(), strings.Join(baseline.Reasons, "; "))
		}
		counts[result]++
	}
	fmt.Println(counts)
	return nil
}

func judgeBaseline(dir, command string, tree git.Hash, baseline gate.Baseline, isDryRun bool) string {
	passesCheck := func(tree git.Hash) bool {
		cmd := exec.Command("sh", "-c", "git read-tree --reset -u "+string(tree)+" && git clean -qfd && "+command)
		cmd.Dir = dir
		return cmd.Run() == nil
	}
	switch {
	case len(baseline.Disabled) > 0:
		return "held"
	case isDryRun, passesCheck(baseline.Tree):
		return "checked twice"
	case passesCheck(tree):
		return "held"
	}
	return "fails by itself"
}
