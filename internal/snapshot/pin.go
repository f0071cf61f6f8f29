package snapshot

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"hop/internal/git"
)

// Pin writes an unsigned commit of tree with Hop's identity, and pins it with label. When it
// returns, the pin, the commit and the new objects of tree are synced, whichever process wrote them.
// A failure never leaves a pin of an incomplete commit.
func (t *Snapshotter) Pin(ctx context.Context, label string, tree git.Hash, parents ...git.Hash) (git.Hash, error) {
	t.pinMu.Lock()
	defer t.pinMu.Unlock()
	commit, err := t.pin(ctx, label, tree, parents)
	if err != nil {
		return "", fmt.Errorf("pin %s for %s: %w", tree.Short(), label, err)
	}
	t.pinnedTree, t.unsyncedObjects = tree, nil
	return commit, nil
}

func (t *Snapshotter) pin(ctx context.Context, label string, tree git.Hash, parents []git.Hash) (git.Hash, error) {
	if err := t.requireObjectType(ctx, git.TreeObject, tree); err != nil {
		return "", err
	}
	if err := t.requireObjectType(ctx, git.CommitObject, parents...); err != nil {
		return "", err
	}
	objects, err := t.listNewObjects(ctx, tree, parents)
	if err != nil {
		return "", err
	}
	return t.repo.PinTree(ctx, label, "hop: snapshot", tree, parents, slices.AppendSeq(objects, maps.Keys(t.unsyncedObjects)))
}

// requireObjectType fails unless each of hashes has the type kind, to prevent a corrupt commit.
func (t *Snapshotter) requireObjectType(ctx context.Context, kind git.ObjectType, hashes ...git.Hash) error {
	for _, hash := range hashes {
		actual, err := t.reader.ReadType(ctx, hash)
		if err != nil {
			return err
		}
		if actual != kind {
			return fmt.Errorf("%q is not a %s in the repository", hash, kind)
		}
	}
	return nil
}

// listNewObjects lists the objects that tree adds to the nearest synced tree. Comparing trees also
// finds the objects that another process's snapshot or the agent's `git add` wrote without syncing.
func (t *Snapshotter) listNewObjects(ctx context.Context, tree git.Hash, parents []git.Hash) (objects []git.Hash, err error) {
	listAddedSince := func(durable git.Hash) ([]git.Hash, error) {
		objects := []git.Hash{tree}
		err := t.reader.Diff(ctx, "", durable, tree, func(_ string, _, after git.Entry) {
			if after.Hash != "" {
				objects = append(objects, after.Hash)
			}
		})
		return objects, err
	}
	if t.pinnedTree != "" {
		// This fails if pinnedTree has lost its pin and was pruned.
		if objects, err := listAddedSince(t.pinnedTree); err == nil {
			return objects, nil
		}
	}
	if len(parents) > 0 {
		return listAddedSince(parents[0])
	}
	head, err := t.reader.Resolve(ctx, "HEAD")
	if err != nil {
		return nil, err
	}
	return listAddedSince(head)
}

// recordUnsyncedObjects records loose objects for the first Pin, which can only compare with a
// commit that Hop may not have written.
func (t *Snapshotter) recordUnsyncedObjects(objects []git.Hash) {
	t.pinMu.Lock()
	defer t.pinMu.Unlock()
	if t.unsyncedObjects != nil {
		for _, hash := range objects {
			t.unsyncedObjects[hash] = true
		}
	}
}

// freshenTree reports whether the tree hash exists. If so, it restarts the period in which `git gc`
// keeps the objects reachable from it. Git may prune an unpinned snapshot, so call this before
// reusing one.
func (t *Snapshotter) freshenTree(ctx context.Context, hash git.Hash) (bool, error) {
	if t.repo.FreshenObject(hash) {
		return true, nil
	}
	// The tree is packed or pruned, and a running reader may have deleted packs open.
	t.reader.Stop()
	if actual, err := t.reader.Resolve(ctx, string(hash)); actual == "" {
		return false, err
	}
	tree, err := t.reader.ReadTree(ctx, hash)
	if err != nil {
		return false, err
	}
	// A loose copy makes the next call fast. A tree in an old format may not encode to the same
	// bytes.
	if data := tree.Encode(); t.repo.HashObject(git.TreeObject, data) == hash {
		if err := t.repo.WriteLooseObject(hash, git.TreeObject, data); err != nil {
			return false, err
		}
		return true, t.repo.SyncObjects([]git.Hash{hash})
	}
	return true, nil
}
