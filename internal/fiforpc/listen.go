package fiforpc

import (
	"bufio"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"hop/internal/poll"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// maxConcurrentCalls limits the calls in progress. Further calls wait.
const maxConcurrentCalls = 16

// Handler runs request and returns its exit status. ctx is canceled if the caller disconnects.
type Handler func(ctx context.Context, request Request, stdout, stderr io.Writer) int

// Listen serves the calls made in dir. stop cancels the calls in progress, waits for them and
// removes the pipes.
func Listen(dir string, handle Handler) (stop func(), err error) {
	listenerPipe, err := createPipe(listenerPath(dir))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var calls errgroup.Group
	calls.SetLimit(1 + maxConcurrentCalls)
	calls.Go(func() error {
		for callNames := bufio.NewReader(listenerPipe); ctx.Err() == nil; {
			line, _, err := callNames.ReadLine()
			if err != nil {
				break
			}
			if callID := string(line); callID != "" && !strings.Contains(callID, "/") {
				calls.Go(func() error { return serveCall(ctx, dir, callID, handle) })
			}
		}
		return nil
	})
	return sync.OnceFunc(func() {
		cancel()
		os.Remove(listenerPath(dir))
		listenerPipe.Close()
		_ = calls.Wait() // a failed call is reported by its caller
	}), nil
}

// createPipe opens the new pipe read-write, so that no read sees EOF before the peer opens it.
func createPipe(path string) (*os.File, error) {
	os.Remove(path)
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, fmt.Errorf("create named pipe %s: %w", path, err)
	}
	return openPipe(path, unix.O_RDWR)
}

func serveCall(ctx context.Context, dir, callID string, handle Handler) error {
	request, responses, err := acceptCall(ctx, dir, callID)
	if err != nil {
		return err
	}
	defer responses.Close()
	defer context.AfterFunc(ctx, func() { responses.Close() })() // the caller may have stopped reading
	ctx, cancel := context.WithCancel(ctx)
	send := func(response frame) error {
		err := writeMessage(responses, response)
		if err != nil {
			cancel()
		}
		return err
	}
	var keepAlive sync.WaitGroup
	keepAlive.Go(func() {
		for poll.Sleep(ctx, time.Second/4) == nil {
			_ = send(frame{})
		}
	})
	status := handle(ctx, request,
		writerFunc(func(p []byte) error { return send(frame{Stdout: p}) }),
		writerFunc(func(p []byte) error { return send(frame{Stderr: p}) }))
	cancel()
	keepAlive.Wait()
	return send(frame{Status: &status})
}

// acceptCall reads the request and returns the response pipe. Writes to that pipe fail once the
// caller has disconnected.
func acceptCall(ctx context.Context, dir, callID string) (request Request, responses *os.File, err error) {
	requestPath, responsePath := pipePaths(dir, callID)
	defer os.Remove(requestPath)
	defer os.Remove(responsePath)
	responsePlaceholder, err := createPipe(responsePath)
	if err != nil {
		return request, nil, err
	}
	defer responsePlaceholder.Close()
	requests, err := createPipe(requestPath)
	if err != nil {
		return request, nil, err
	}
	defer requests.Close()
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { requests.Close() })()
	if err := json.UnmarshalDecode(jsontext.NewDecoder(io.LimitReader(requests, MaxRequestBytes)), &request); err != nil {
		return request, nil, err
	}
	responses, err = openPipe(responsePath, unix.O_WRONLY)
	return request, responses, err
}

type writerFunc func([]byte) error

func (w writerFunc) Write(p []byte) (int, error) { return len(p), w(p) }
