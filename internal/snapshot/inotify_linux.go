package snapshot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// zfsMagic is the statfs(2) type of ZFS, which package unix does not define.
const zfsMagic = 0x2fc12fc1

// readWatchLimit returns a quarter of the user's inotify watch limit, or 0 unless root is on a
// known local file system, which only this kernel writes to.
func readWatchLimit(root string) int {
	var fs unix.Statfs_t
	if unix.Statfs(root, &fs) != nil {
		return 0
	}
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, unix.ECRYPTFS_SUPER_MAGIC, zfsMagic:
		limit, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
		watches, _ := strconv.Atoi(string(bytes.TrimSpace(limit)))
		return watches / 4
	}
	return 0
}

// eventQueue is an inotify instance. Its zero value is closed.
type eventQueue struct {
	fd     int
	buffer []byte // nil while closed
}

func (q *eventQueue) reopen() error {
	q.close()
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return fmt.Errorf("%w: %w", errWatchLimit, err)
	}
	q.fd, q.buffer = fd, make([]byte, 64<<10)
	return nil
}

func (q *eventQueue) close() {
	if q.buffer != nil {
		unix.Close(q.fd)
	}
	q.buffer = nil
}

func (q *eventQueue) add(dir string) (int32, error) {
	// A write through a memory mapping causes no event other than IN_CLOSE_WRITE.
	const events = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE |
		unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
	watch, err := unix.InotifyAddWatch(q.fd, dir, events|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW|unix.IN_EXCL_UNLINK)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENOMEM) {
		return 0, errWatchLimit
	}
	return int32(watch), err
}

func (q *eventQueue) remove(watch int32) {
	_, _ = unix.InotifyRmWatch(q.fd, uint32(watch)) // fails if the directory was deleted
}

// read calls visit for the events that are queued when it is called. It does not read later ones,
// because a busy writer could keep it from returning.
func (q *eventQueue) read(visit func(event)) error {
	if q.buffer == nil {
		return unix.EBADF
	}
	queued, err := unix.IoctlGetInt(q.fd, unix.TIOCINQ) // FIONREAD
	for queued > 0 {
		n, err := unix.Read(q.fd, q.buffer)
		if err != nil {
			return err
		}
		queued -= n
		for data := q.buffer[:n]; len(data) > 0; {
			watch, mask, size := binary.NativeEndian.Uint32(data), binary.NativeEndian.Uint32(data[4:]), binary.NativeEndian.Uint32(data[12:])
			name := data[unix.SizeofInotifyEvent:][:size]
			visit(event{int32(watch), string(bytes.TrimRight(name, "\x00")), classifyEvent(mask)})
			data = data[unix.SizeofInotifyEvent+size:]
		}
	}
	return err
}

func classifyEvent(mask uint32) eventKind {
	switch {
	case mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0:
		return eventsLost
	case mask&(unix.IN_DELETE_SELF|unix.IN_MOVE_SELF|unix.IN_IGNORED) != 0:
		return watchEnded
	case mask&unix.IN_ISDIR == 0:
		return fileChanged
	case mask&(unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVE) != 0:
		return dirAddedOrRemoved
	}
	return dirMetadataChanged
}
