package git

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"hop/internal/usererr"
)

// This file adds pins to a repository with reftable storage, as a table that has only log records.
// Git's Documentation/technical/reftable specifies the format and the locking protocol.

const (
	reftableBlockSize = 4096
	// maxReftableCount is the number of tables above which a pin asks Git to compact them.
	maxReftableCount = 32
	// reftableLockTimeout allows for the fsync of another process that holds the lock.
	reftableLockTimeout = 3 * time.Second
)

func (r *Repo) reftableListPath() string {
	return filepath.Join(r.CommonDir, "reftable", "tables.list")
}

func (r *Repo) usesReftable() bool {
	_, err := os.Lstat(r.reftableListPath())
	return err == nil
}

func (r *Repo) appendReftablePins(ctx context.Context, pins []pin) error {
	tableCount, err := r.addPinTable(ctx, pins)
	if err == nil && tableCount > maxReftableCount {
		_ = r.runArgs(ctx, "pack-refs", "--auto") // the pins are durable, and the next one retries
	}
	return err
}

// addPinTable appends a table of pins to the stack, and returns the stack's new table count.
func (r *Repo) addPinTable(ctx context.Context, pins []pin) (tableCount int, err error) {
	unlock, err := r.lockReftable(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()
	listPath := r.reftableListPath()
	newListPath := listPath + ".hop"
	list, err := os.ReadFile(listPath)
	if err != nil {
		return 0, err
	}
	dir, names, firstIndex := filepath.Dir(listPath), strings.Fields(string(list)), uint64(1)
	if len(names) > 0 {
		lastIndex, err := readMaxUpdateIndex(filepath.Join(dir, names[len(names)-1]))
		if err != nil {
			return 0, err
		}
		firstIndex += lastIndex
	}
	name := fmt.Sprintf("0x%012x-0x%012x-%08x.ref", firstIndex, firstIndex+uint64(len(pins))-1, rand.Uint32())
	tablePath, names := filepath.Join(dir, name), append(names, name)
	err = errors.Join(
		os.WriteFile(tablePath, encodePinTable(r.ObjectFormat, firstIndex, pins), 0o666),
		os.WriteFile(newListPath, []byte(strings.Join(names, "\n")+"\n"), 0o666))
	if err == nil {
		err = syncPaths([]string{tablePath, newListPath, dir})
	}
	if err == nil {
		err = os.Rename(newListPath, listPath)
	}
	if err != nil {
		os.Remove(tablePath)
		return 0, err
	}
	return len(names), syncPaths([]string{dir})
}

// lockReftable creates Git's lock on the stack, as a symbolic link like Hop's index lock. Its owner
// also holds a kernel lock on the directory, so a link without that lock is stale.
func (r *Repo) lockReftable(ctx context.Context) (unlock func(), err error) {
	lockPath := r.reftableListPath() + ".lock"
	dir, err := os.Open(filepath.Dir(lockPath))
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(reftableLockTimeout); ; time.Sleep(2 * time.Millisecond) {
		if err = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil && !r.isReftableLockedByHop() {
			err = os.Symlink(indexLockTarget, lockPath)
		}
		switch {
		case err == nil:
			return func() {
				os.Remove(lockPath)
				dir.Close()
			}, nil
		case !errors.Is(err, fs.ErrExist) && !errors.Is(err, syscall.EWOULDBLOCK):
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case time.Now().After(deadline):
			err = usererr.New(usererr.Failed, "another process holds %s", lockPath).
				WithHint("let it finish or, if no Git process is running, remove that file")
		default:
			continue
		}
		dir.Close()
		return nil, err
	}
}

func (r *Repo) isReftableLockedByHop() bool {
	target, _ := os.Readlink(r.reftableListPath() + ".lock")
	return target == indexLockTarget
}

// ClearStalePinLock removes the lock on reftable storage, if a killed Hop process left it.
func (r *Repo) ClearStalePinLock(ctx context.Context) {
	if !r.isReftableLockedByHop() {
		return
	}
	if unlock, err := r.lockReftable(ctx); err == nil {
		unlock()
	}
}

func readMaxUpdateIndex(tablePath string) (uint64, error) {
	table, err := os.Open(tablePath)
	if err != nil {
		return 0, err
	}
	defer table.Close()
	header := make([]byte, 24)
	if _, err := io.ReadFull(table, header); err != nil {
		return 0, fmt.Errorf("read the header of %s: %w", tablePath, err)
	}
	if string(header[:4]) != "REFT" || header[4] != 1 && header[4] != 2 {
		return 0, fmt.Errorf("%s is not a reftable of version 1 or 2", tablePath)
	}
	return binary.BigEndian.Uint64(header[16:]), nil
}

// encodePinTable returns a table with one log block for each of pins, whose update indexes start at
// firstIndex.
func encodePinTable(objectFormat string, firstIndex uint64, pins []pin) []byte {
	version, hashID := byte(1), ""
	if objectFormat == "sha256" {
		version, hashID = 2, "s256"
	}
	header := appendUint24(append([]byte("REFT"), version), reftableBlockSize)
	header = binary.BigEndian.AppendUint64(header, firstIndex)
	header = append(binary.BigEndian.AppendUint64(header, firstIndex+uint64(len(pins))-1), hashID...)

	table := bytes.NewBuffer(slices.Clone(header))
	compressor := zlib.NewWriter(table)
	recordOffset := len(header) + 4           // the first block includes the file's header
	for i, p := range slices.Backward(pins) { // keys sort by descending update index
		block := appendUint24(encodePinRecord(p, firstIndex+uint64(i)), recordOffset) // the one restart point
		block = binary.BigEndian.AppendUint16(block, 1)
		table.Write(appendUint24([]byte{'g'}, recordOffset+len(block)))
		compressor.Reset(table)
		_, _ = compressor.Write(block) // writing to a bytes.Buffer cannot fail
		_ = compressor.Close()
		recordOffset = 4
	}
	// All five section offsets are zero: the logs start the file, and there is no index.
	footer := slices.Concat(header, make([]byte, 5*8))
	table.Write(binary.BigEndian.AppendUint32(footer, crc32.ChecksumIEEE(footer)))
	return table.Bytes()
}

func encodePinRecord(p pin, updateIndex uint64) []byte {
	const updateRecordType = 1
	key := binary.BigEndian.AppendUint64([]byte(pinLogRef+"\x00"), ^updateIndex)
	commit, _ := hex.DecodeString(string(p.commit)) // appendPins has validated it
	record := appendVarint([]byte{0}, uint64(len(key))<<3|updateRecordType)
	record = slices.Concat(record, key, make([]byte, len(commit)), commit)
	record = appendSizedString(appendSizedString(record, "Hop"), "hop@localhost")
	record = append(appendVarint(record, pinTimestamp), 0, 0) // the time zone offset
	return appendSizedString(record, p.formatMessage())
}

func appendUint24(data []byte, value int) []byte {
	return append(data, byte(value>>16), byte(value>>8), byte(value))
}

func appendSizedString(data []byte, value string) []byte {
	return append(appendVarint(data, uint64(len(value))), value...)
}

// appendVarint appends value in Git's offset encoding, which differs from that of encoding/binary.
func appendVarint(data []byte, value uint64) []byte {
	encoded := []byte{byte(value & 0x7f)}
	for value >>= 7; value > 0; value >>= 7 {
		value--
		encoded = append(encoded, 0x80|byte(value&0x7f))
	}
	slices.Reverse(encoded)
	return append(data, encoded...)
}
