package git

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// Above either limit, an ObjectWriter writes a pack, so that it writes and syncs only one file.
const maxLooseObjects, maxLooseBytes = 100, 8 << 20

func (r *Repo) newHash() hash.Hash {
	if r.ObjectFormat == "sha256" {
		return sha256.New()
	}
	return sha1.New()
}

func formatObjectHeader(kind ObjectType, data []byte) []byte {
	return fmt.Appendf(nil, "%s %d\x00", kind, len(data))
}

// HashObject returns the hash of the object with kind and data, without writing it.
func (r *Repo) HashObject(kind ObjectType, data []byte) Hash {
	sum := r.newHash()
	sum.Write(formatObjectHeader(kind, data))
	sum.Write(data)
	return Hash(hex.EncodeToString(sum.Sum(nil)))
}

func (r *Repo) looseObjectPath(hash Hash) string {
	return r.CommonDir + "/objects/" + string(hash[:2]) + "/" + string(hash[2:])
}

// FreshenObject reports whether hash is a loose object. If so, it updates the modification time,
// which restarts the period in which `git gc` keeps the object and those reachable from it.
func (r *Repo) FreshenObject(hash Hash) bool {
	path, now := r.looseObjectPath(hash), time.Now()
	info, err := os.Lstat(path)
	// A power failure can leave an empty file for an object that was never synced.
	return err == nil && info.Size() > 0 && os.Chtimes(path, now, now) == nil
}

// WriteLooseObject writes a loose object, where hash is HashObject(kind, data). Like `git add`, it
// does not sync the file.
func (r *Repo) WriteLooseObject(hash Hash, kind ObjectType, data []byte) error {
	if r.FreshenObject(hash) {
		return nil
	}
	if err := writeObjectFile(r.looseObjectPath(hash), deflate(nil, formatObjectHeader(kind, data), data)); err != nil {
		return fmt.Errorf("write %s %s: %w", kind, hash.Short(), err)
	}
	return nil
}

func writeObjectFile(path string, content []byte) error {
	// Copying the permissions of the object directory honors core.sharedRepository.
	dir := filepath.Dir(path)
	store, err := os.Stat(filepath.Dir(dir))
	if err != nil {
		return err
	}
	// `git gc` removes files with this prefix that a crash leaves behind.
	file, err := os.CreateTemp(dir, tempObjectPrefix)
	if errors.Is(err, fs.ErrNotExist) {
		if os.Mkdir(dir, store.Mode()) == nil {
			_ = os.Chmod(dir, store.Mode()) // some file systems do not support permissions
		}
		file, err = os.CreateTemp(dir, tempObjectPrefix)
	}
	if err != nil {
		return err
	}
	_ = file.Chmod(store.Mode() & 0o444)
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		os.Remove(file.Name())
	}
	return err
}

// compressorPool reuses zlib writers, which are expensive to allocate.
var compressorPool = sync.Pool{New: func() any {
	w, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed)
	return w
}}

// deflate appends one zlib stream of parts to prefix.
func deflate(prefix []byte, parts ...[]byte) []byte {
	out := bytes.NewBuffer(prefix)
	w := compressorPool.Get().(*zlib.Writer)
	defer compressorPool.Put(w)
	w.Reset(out)
	for _, part := range parts {
		_, _ = w.Write(part) // a bytes.Buffer does not fail
	}
	w.Close()
	return out.Bytes()
}

// ObjectWriter writes a group of objects: as loose objects up to maxLooseObjects and maxLooseBytes,
// and otherwise as one pack. Add is safe for concurrent use.
type ObjectWriter struct {
	repo    *Repo
	tempDir string

	mu           sync.Mutex
	seen         map[Hash]bool
	looseObjects map[Hash]object // the objects added before a limit was exceeded
	totalBytes   int
	pack         *packWriter
}

type object struct {
	kind ObjectType
	data []byte
}

// NewObjectWriter returns an empty ObjectWriter, which may create an unlinked file in tempDir.
func (r *Repo) NewObjectWriter(tempDir string) *ObjectWriter {
	return &ObjectWriter{repo: r, tempDir: tempDir, seen: map[Hash]bool{}, looseObjects: map[Hash]object{}}
}

// Add adds an object, where hash is HashObject(kind, data). Git can read it after Flush.
func (w *ObjectWriter) Add(hash Hash, kind ObjectType, data []byte) error {
	pack, err := w.selectPack(hash, object{kind, data})
	if pack == nil {
		return err
	}
	return pack.add(object{kind, data})
}

// selectPack returns the pack to write o to, or nil if o is a duplicate or was added to
// looseObjects.
func (w *ObjectWriter) selectPack(hash Hash, o object) (_ *packWriter, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen[hash] {
		return nil, nil
	}
	w.seen[hash] = true
	if w.totalBytes += len(o.data); len(w.seen) <= maxLooseObjects && w.totalBytes <= maxLooseBytes {
		w.looseObjects[hash] = o
		return nil, nil
	}
	if w.pack == nil {
		w.pack, err = newPackWriter(w.tempDir)
	}
	return w.pack, err
}

// Flush writes the objects and returns the loose ones, which are not yet synced. A pack is synced.
func (w *ObjectWriter) Flush(ctx context.Context) ([]Hash, error) {
	if w.pack != nil {
		for _, o := range w.looseObjects {
			if err := w.pack.add(o); err != nil {
				return nil, err
			}
		}
		return nil, w.pack.store(ctx, w.repo)
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for hash, o := range w.looseObjects {
		group.Go(func() error { return w.repo.WriteLooseObject(hash, o.kind, o.data) })
	}
	return slices.Collect(maps.Keys(w.looseObjects)), group.Wait()
}

// Close discards the objects that were not flushed.
func (w *ObjectWriter) Close() {
	if w.pack != nil {
		w.pack.file.Close()
	}
}

// packWriter writes a pack without deltas, as gitformat-pack(5) specifies. Git verifies and indexes
// it.
type packWriter struct {
	mu          sync.Mutex
	file        *os.File // the entries only, because the header contains their count
	out         *bufio.Writer
	objectCount uint32
}

var packTypes = map[ObjectType]byte{CommitObject: 1, TreeObject: 2, BlobObject: 3}

func newPackWriter(dir string) (*packWriter, error) {
	file, err := os.CreateTemp(dir, "pack")
	if err != nil {
		return nil, err
	}
	os.Remove(file.Name()) // an unlinked file is freed when the process exits
	return &packWriter{file: file, out: bufio.NewWriterSize(file, 256<<10)}, nil
}

func (p *packWriter) add(o object) error {
	header := []byte{packTypes[o.kind]<<4 | byte(len(o.data)&0x0f)}
	if rest := uint64(len(o.data) >> 4); rest > 0 {
		header[0] |= 0x80
		header = binary.AppendUvarint(header, rest)
	}
	entry := deflate(header, o.data)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.objectCount++
	_, err := p.out.Write(entry)
	return err
}

func (p *packWriter) store(ctx context.Context, r *Repo) error {
	if err := p.out.Flush(); err != nil {
		return err
	}
	reader, writer := io.Pipe()
	var group sync.WaitGroup
	group.Go(func() { writer.CloseWithError(p.writeTo(writer, r)) })
	err := r.run(ctx, invocation{args: []string{"index-pack", "--stdin"}, stdin: reader})
	reader.Close()
	group.Wait()
	if err != nil {
		return fmt.Errorf("store %d objects: %w", p.objectCount, err)
	}
	return syncPaths([]string{r.CommonDir + "/objects/pack"})
}

func (p *packWriter) writeTo(w io.Writer, r *Repo) error {
	checksum := r.newHash()
	header := binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), p.objectCount)
	content := io.MultiReader(bytes.NewReader(header), io.NewSectionReader(p.file, 0, math.MaxInt64))
	if _, err := io.Copy(io.MultiWriter(w, checksum), content); err != nil {
		return err
	}
	_, err := w.Write(checksum.Sum(nil))
	return err
}
