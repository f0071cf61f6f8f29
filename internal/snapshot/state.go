package snapshot

import (
	"bytes"
	"context"
	"encoding/gob"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"hop/internal/git"
)

// The state directory contains a lock, the cache of the last scan, the private index and temporary
// indexes. All but the lock can be rebuilt.
const lockFile, cacheFile, indexPrefix = "lock", "memo", "index-"

// state is the last snapshot and its inputs. Its exported fields, and those of their types, are
// stored by name in cacheFile, so that the next process need not hash the same files.
type state struct {
	Base  baseline
	Rules string // the AddConfig.Digest that Files were hashed with
	Tree  git.Hash
	Files map[string]fileRecord // the files in Tree that may differ from Base

	submodules         pathSet // gitlinks in the index, and paths in .gitmodules
	declaredSubmodules pathSet // only the paths in .gitmodules
	omitted            map[string]Reason
	untracking         untracking
	isOverLimit        bool // the untracked files exceed a total limit
}

// fileRecord is one hashed file.
type fileRecord struct {
	Stamp      fileMetadata
	Settled    bool      // Stamp was stable, so equal metadata implies equal content
	Attributes string    // the conversion attributes that it was hashed with
	Indexed    git.Entry // its entry in the index; zero for an untracked file
	Entry      git.Entry
}

// lockStateDir locks the state directory and returns the function that unlocks it.
func (t *Snapshotter) lockStateDir(ctx context.Context) (func(), error) {
	if err := os.MkdirAll(t.stateDir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(t.stateDir, lockFile))
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return nil, err
	}
	return func() { lock.Unlock() }, nil
}

func (t *Snapshotter) indexPath(name string) string {
	return filepath.Join(t.stateDir, indexPrefix+name)
}

// removeStaleIndexes removes all index files and their Git locks, except the private index for key.
func (t *Snapshotter) removeStaleIndexes(key string) {
	entries, _ := os.ReadDir(t.stateDir)
	for _, entry := range entries {
		if name, ok := strings.CutPrefix(entry.Name(), indexPrefix); ok && name != key {
			os.Remove(t.indexPath(name))
		}
	}
}

// loadCache returns the state in cacheFile, or an empty state if that is missing or corrupt.
func (t *Snapshotter) loadCache() *state {
	data, _ := os.ReadFile(filepath.Join(t.stateDir, cacheFile))
	sum, data, _ := bytes.Cut(data, []byte("\n"))
	var cached state
	if git.Hash(sum) != t.repo.HashObject(git.BlobObject, data) || gob.NewDecoder(bytes.NewReader(data)).Decode(&cached) != nil {
		return &state{}
	}
	return &cached
}

// saveCache writes t.state to cacheFile. The checksum detects a torn write, so it needs no sync or
// rename.
func (t *Snapshotter) saveCache() error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(t.state); err != nil {
		return err
	}
	sum := t.repo.HashObject(git.BlobObject, data.Bytes())
	path := filepath.Join(t.stateDir, cacheFile)
	os.Remove(path) // ext4 flushes a file that is truncated and rewritten
	return os.WriteFile(path, slices.Concat([]byte(sum+"\n"), data.Bytes()), 0o600)
}

// loadAddConfig reads t.addConfig, unless none of its source files has changed.
func (t *Snapshotter) loadAddConfig(ctx context.Context) error {
	if t.addConfig != nil && slices.EqualFunc(t.addConfig.SourceFiles, t.addConfigMetadata, func(path string, previous fileMetadata) bool { return stat(path) == previous }) {
		return nil
	}
	started := time.Now()
	config, err := t.repo.ReadAddConfig(ctx)
	if err != nil {
		return err
	}
	if t.addConfig != nil && t.addConfig.Digest != config.Digest {
		t.watcher.invalidate()
	}
	t.addConfig, t.addConfigMetadata = config, nil
	for _, path := range config.SourceFiles {
		// Omitting unstable metadata forces the next call to read the configuration again.
		if metadata := stat(path); metadata.isTimestampStable(started) {
			t.addConfigMetadata = append(t.addConfigMetadata, metadata)
		}
	}
	return nil
}
