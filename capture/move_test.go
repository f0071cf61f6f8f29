package capture

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"hop/internal/branch"
	"hop/internal/project"
	"hop/ledger"
	"hop/test/gittest"
)

func requireValue[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// crashes are the points at which a move can die once its journal exists. Each
// receives a workspace whose files have moved, and undoes what would not have happened.
var crashes = map[string]func(workspace *gittest.Repo) error{
	"before any file moved": func(workspace *gittest.Repo) error {
		workspace.WriteFile("a", "agent")
		workspace.WriteFile("b", "base")
		return nil
	},
	"between a file's deletion and its write": func(workspace *gittest.Repo) error { return os.Remove(filepath.Join(workspace.Dir, "b")) },
	"with a file empty":                       func(workspace *gittest.Repo) error { return os.Truncate(filepath.Join(workspace.Dir, "b"), 0) },
	"before the transaction":                  func(*gittest.Repo) error { return nil },
	"before the journal's deletion":           nil,
}

func TestAMoveThatDiesAtAnyStepIsFinishedByTheNextRecording(t *testing.T) {
	t.Parallel()
	for kindName, kind := range map[string]MoveKind{"catch-up": CatchUp, "refresh": Refresh, "restore": Restore} {
		for crashName, rewindFiles := range crashes {
			t.Run(kindName+" "+crashName, func(t *testing.T) {
				t.Parallel()
				ctx, repo := t.Context(), gittest.New(t, map[string]string{"a": "base", "b": "base"})
				p := requireValue(project.Create(ctx, repo.Dir, repo.Env))
				defer p.Close()
				r := requireValue(Begin(ctx, p, BeginRequest{}))
				defer os.RemoveAll(r.Sandbox.TempDir)
				defer r.Close()
				workspace := repo.WithWorktree(r.Sandbox.Repo)
				workspace.WriteFile("a", "agent")
				repo.CommitFiles("Change b", map[string]string{"b": "user"})
				target := requireValue(branch.LoadAcceptedHead(ctx, p, "main"))
				requireValue(r.RecordFullCheckpoint(ctx))

				var journal []byte
				errCrash := errors.New("crash")
				err := r.withLock(ctx, func(cursor *attemptCursor) error {
					_, err := r.moveLocked(ctx, cursor, MoveRequest{Kind: kind, Target: target}, func(c *attemptCursor, tx *ledger.Tx, move *workspaceMove) error {
						if journal = requireValue(os.ReadFile(r.journalPath())); rewindFiles != nil {
							return errors.Join(errCrash, rewindFiles(workspace))
						}
						return c.recordMove(tx, move)
					})
					return err
				})
				if err := os.WriteFile(r.journalPath(), journal, 0o600); err != nil {
					t.Fatal(err)
				}
				if errors.Is(err, errCrash) == (rewindFiles == nil) {
					t.Fatalf("the move ended with %v", err)
				}

				result := requireValue(r.RecordFullCheckpoint(ctx))
				expectedFiles, expectedKind := "agent user", ledger.Replay
				if kind == Restore {
					expectedFiles, expectedKind = "base user", ledger.Restore
				}
				actualFiles, moves := workspace.ReadFile("a")+" "+workspace.ReadFile("b"), requireValue(p.Ledger.ListStatesOfKind(result.Attempt.ID, expectedKind))
				if actualFiles != expectedFiles || len(result.Changes) > 0 || len(moves) != 1 || result.Attempt.Base != target.ID {
					t.Errorf("the files are %q, with %v recorded as work, after %d moves to the base %s", actualFiles, result.Changes, len(moves), result.Attempt.Base)
				}
				if _, err := os.Stat(r.journalPath()); err == nil {
					t.Error("the journal remains")
				}
			})
		}
	}
}
