// Package fiforpc forwards a command out of a sandbox over named pipes, and returns its output.
//
// Sandboxes forbid sockets and most file creation, but allow opening a named pipe. A caller writes
// a random call id to the listener's pipe, and the listener creates a request pipe and a response
// pipe named after that id. The caller may be able to modify the directory, so the listener opens
// only named pipes there.
package fiforpc

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// MaxRequestBytes is the maximum size of a JSON-encoded request.
const MaxRequestBytes = 8 << 20

// Request is a command line for the listener to run.
type Request struct {
	Args  []string `json:"args"`
	Dir   string   `json:"dir"`
	Stdin []byte   `json:"stdin,omitempty"`
}

// frame is one message of a response. An empty frame is a keep-alive that detects a closed caller.
type frame struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	Status *int   `json:"status,omitempty"`
}

// writeMessage encodes message in one Write, which os.File serializes with concurrent writes.
func writeMessage(pipe *os.File, message any) error {
	data, err := json.Marshal(message, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = pipe.Write(append(data, '\n'))
	}
	return err
}

func listenerPath(dir string) string { return filepath.Join(dir, ".hop.bell") }

func pipePaths(dir, callID string) (request, response string) {
	return filepath.Join(dir, ".hop."+callID+".request"), filepath.Join(dir, ".hop."+callID+".answer")
}

// openPipe opens a named pipe without waiting for the other end. The file supports deadlines.
func openPipe(path string, mode int) (*os.File, error) {
	fd, err := openDescriptor(path, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

func openDescriptor(path string, mode int) (int, error) {
	fd, err := unix.Open(path, mode|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, &os.PathError{Op: "open", Path: path, Err: err}
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFIFO {
		_ = unix.Close(fd)
		return 0, fmt.Errorf("%s is not a named pipe", path)
	}
	return fd, nil
}
