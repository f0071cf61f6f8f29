package branch

import (
	"sync"
	"testing"

	"hop/internal/project"
	"hop/ledger"
	"hop/test/gittest"
)

func TestConcurrentFirstOpensCreateOneProjectAndOneAcceptedState(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, nil)
	var heads sync.Map
	var openers sync.WaitGroup
	for range 20 {
		openers.Go(func() {
			p, err := project.Create(t.Context(), repo.Dir, repo.Env)
			if err != nil {
				t.Error(err)
				return
			}
			defer p.Close()
			head, err := LoadAcceptedHead(t.Context(), p, "main")
			if err != nil {
				t.Error(err)
			}
			heads.Store(p.ID+string(head.ID), true)
		})
	}
	openers.Wait()
	count := 0
	for range heads.Range {
		count++
	}
	if count != 1 {
		t.Errorf("%d different projects or first states", count)
	}
}

func TestAnAdoptedCommitOutlivesItsBranch(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, nil)
	p, err := project.Create(t.Context(), repo.Dir, repo.Env)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	var heads []ledger.State
	for _, content := range []string{"first", "second", "third"} {
		repo.WriteFile("file", content)
		repo.RunGit("add", "file")
		repo.RunGit("commit", "--amend", "--message", content)
		head, err := LoadAcceptedHead(t.Context(), p, "main")
		if err != nil || head.Commit != repo.ResolveHash("HEAD") || len(heads) > 0 && head.Parent(ledger.CanonicalParent) != heads[len(heads)-1].ID {
			t.Fatalf("adopted %+v (%v)", head, err)
		}
		heads = append(heads, head)
	}
	repo.RunGit("reflog", "expire", "--expire=now", "--all")
	repo.RunGit("gc", "--quiet", "--prune=now")
	if actual := repo.RunGit("show", string(heads[0].Commit)+":file"); actual != "first" {
		t.Errorf("the first state has %q", actual)
	}
}
