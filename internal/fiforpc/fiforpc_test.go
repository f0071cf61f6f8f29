package fiforpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func startListener(t *testing.T, handle Handler) (dir string, stop func()) {
	t.Parallel()
	dir = t.TempDir()
	stop, err := Listen(dir, handle)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return dir, stop
}

func echoRequest(_ context.Context, request Request, stdout, stderr io.Writer) int {
	_, _ = stdout.Write(request.Stdin)
	fmt.Fprint(stderr, request.Dir)
	return len(request.Args)
}

func TestConcurrentCallsGetTheirOwnResponses(t *testing.T) {
	dir, stop := startListener(t, echoRequest)
	var calls sync.WaitGroup
	for i := range 2 * maxConcurrentCalls {
		calls.Go(func() {
			request := Request{Args: make([]string, i), Dir: fmt.Sprint(i), Stdin: bytes.Repeat([]byte{byte(i), 0xff}, 100_000)}
			var stdout, stderr bytes.Buffer
			status, err := Call(dir, request, &stdout, &stderr)
			if err != nil || status != i || stderr.String() != request.Dir || !bytes.Equal(stdout.Bytes(), request.Stdin) {
				t.Errorf("call %d returned status %d, %d bytes, %q and %v", i, status, stdout.Len(), &stderr, err)
			}
		})
	}
	calls.Wait()
	stop()
	if remaining, _ := os.ReadDir(dir); len(remaining) > 0 {
		t.Errorf("stop did not remove %v", remaining)
	}
	if _, err := Call(dir, Request{}, io.Discard, io.Discard); err == nil {
		t.Error("a call with no listener succeeded")
	}
}

func TestCallerDisconnectCancelsTheHandler(t *testing.T) {
	canceled := make(chan struct{})
	dir, _ := startListener(t, func(ctx context.Context, _ Request, stdout, _ io.Writer) int {
		fmt.Fprint(stdout, "started")
		<-ctx.Done()
		close(canceled)
		return 0
	})
	failingWriter := writerFunc(func(p []byte) error {
		if len(p) > 0 {
			return io.ErrClosedPipe
		}
		return nil
	})
	if _, err := Call(dir, Request{}, failingWriter, io.Discard); !errors.Is(err, io.ErrClosedPipe) {
		t.Fatal(err)
	}
	<-canceled
}

func TestStoppingTheListenerFailsTheCall(t *testing.T) {
	var stop func()
	dir, stop := startListener(t, func(ctx context.Context, _ Request, stdout, _ io.Writer) int {
		go stop()
		for err := error(nil); err == nil; <-ctx.Done() {
			_, err = io.WriteString(stdout, "more")
		}
		return 0
	})
	if _, err := Call(dir, Request{}, io.Discard, io.Discard); err == nil {
		t.Error("the call succeeded")
	}
}

func TestListenerSurvivesInvalidCalls(t *testing.T) {
	dir, _ := startListener(t, echoRequest)
	if err := os.WriteFile(listenerPath(dir), []byte("\n../x\n"+strings.Repeat("x", 9000)+"\n"), 0); err != nil {
		t.Fatal(err)
	}
	if _, err := Call(dir, Request{Stdin: make([]byte, MaxRequestBytes)}, io.Discard, io.Discard); err == nil {
		t.Error("a request over MaxRequestBytes was accepted")
	}
	if _, err := Call(dir, Request{}, io.Discard, io.Discard); err != nil {
		t.Error(err)
	}
}

func TestOpenPipeRejectsFilesAndSymlinks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file, pipe, link := filepath.Join(dir, "file"), filepath.Join(dir, "pipe"), filepath.Join(dir, "link")
	if err := errors.Join(os.WriteFile(file, nil, 0o600), unix.Mkfifo(pipe, 0o600), os.Symlink(pipe, link)); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{file, link} {
		if _, err := openPipe(path, unix.O_RDWR); err == nil {
			t.Errorf("%s was opened", path)
		}
	}
}
