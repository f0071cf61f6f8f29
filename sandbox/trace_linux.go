package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// traceReads calls action, and returns the files that any process opened meanwhile in dirs, and the
// members of dirs that any process listed. Paths are relative to rootDir. The result is nil if the
// trace is incomplete.
func traceReads(rootDir string, dirs map[string]bool, action func()) *readTrace {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		action()
		return nil
	}
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	watchedDirs, isComplete := map[uint32]string{}, true
	for dir := range dirs {
		watch, err := unix.InotifyAddWatch(fd, filepath.Join(rootDir, dir), unix.IN_OPEN|unix.IN_ACCESS|unix.IN_ONLYDIR)
		if err == nil {
			watchedDirs[uint32(watch)] = dir
		} else if !errors.Is(err, unix.ENOENT) { // a sparse checkout omits directories
			isComplete = false
		}
	}
	trace := &readTrace{openedFiles: map[string]bool{}, listedDirs: map[string]bool{}}
	buffer := make([]byte, 64<<10)
	parseEvents := func(data []byte) {
		for len(data) >= unix.SizeofInotifyEvent {
			dir, mask := watchedDirs[binary.NativeEndian.Uint32(data)], binary.NativeEndian.Uint32(data[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(data[12:]))
			name := string(bytes.TrimRight(data[unix.SizeofInotifyEvent:end], "\x00"))
			switch data = data[end:]; {
			case mask&unix.IN_Q_OVERFLOW != 0:
				isComplete = false
			case name != "" && mask&unix.IN_ISDIR == 0:
				trace.openedFiles[path.Join(dir, name)] = true
			case name == "" && mask&unix.IN_ACCESS != 0:
				trace.listedDirs[dir] = true
			}
		}
	}
	// The kernel's queue is bounded, so it is read while action runs.
	readErr := make(chan error)
	go func() {
		for {
			byteCount, err := events.Read(buffer)
			if err != nil {
				readErr <- err
				return
			}
			parseEvents(buffer[:byteCount])
		}
	}()
	action()
	if events.SetReadDeadline(time.Now()) != nil {
		events.Close()
	}
	if !errors.Is(<-readErr, os.ErrDeadlineExceeded) {
		return nil
	}
	for {
		byteCount, err := unix.Read(fd, buffer)
		switch {
		case err == nil:
			parseEvents(buffer[:byteCount])
		case errors.Is(err, unix.EAGAIN) && isComplete:
			return trace
		default:
			return nil
		}
	}
}
