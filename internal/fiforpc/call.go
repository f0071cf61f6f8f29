package fiforpc

import (
	"crypto/rand"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// handshakeTimeout limits how long each side waits for the other until the request is read.
const handshakeTimeout = 20 * time.Second

// Call sends request to the listener in dir, streams the output to stdout and stderr, and returns
// the exit status.
func Call(dir string, request Request, stdout, stderr io.Writer) (int, error) {
	requests, responses, err := connect(dir)
	if err != nil {
		return 0, err
	}
	defer requests.Close()
	defer responses.Close()
	if err := writeMessage(requests, request); err != nil {
		return 0, fmt.Errorf("send the request: %w", err)
	}
	for decoder := jsontext.NewDecoder(responses); ; {
		var response frame
		if err := json.UnmarshalDecode(decoder, &response); err != nil {
			return 0, fmt.Errorf("read the response: %w", err)
		}
		if response.Status != nil {
			return *response.Status, nil
		}
		_, outErr := stdout.Write(response.Stdout)
		if _, err := stderr.Write(response.Stderr); err != nil || outErr != nil {
			return 0, errors.Join(outErr, err)
		}
	}
}

func connect(dir string) (requests, responses *os.File, err error) {
	listenerPipe, err := openPipe(listenerPath(dir), unix.O_WRONLY)
	if err != nil {
		return nil, nil, err
	}
	defer listenerPipe.Close()
	callID := rand.Text()
	if _, err := listenerPipe.WriteString(callID + "\n"); err != nil { // shorter than PIPE_BUF, so atomic
		return nil, nil, err
	}
	requestPath, responsePath := pipePaths(dir, callID)
	for deadline := time.Now().Add(handshakeTimeout); ; time.Sleep(time.Millisecond) {
		requests, err = openPipe(requestPath, unix.O_WRONLY)
		if isNotReady := errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENXIO); !isNotReady || time.Now().After(deadline) {
			break
		}
	}
	if err != nil {
		return nil, nil, err
	}
	// Reads must block, because kqueue does not report that a named pipe's writer has closed it.
	fd, err := openDescriptor(responsePath, unix.O_RDONLY)
	if err == nil {
		err = unix.SetNonblock(fd, false)
	}
	if err != nil {
		return nil, nil, errors.Join(err, requests.Close())
	}
	return requests, os.NewFile(uintptr(fd), responsePath), nil
}
