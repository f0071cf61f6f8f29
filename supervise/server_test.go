package supervise

import (
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"hop/hook"
)

func newSocketPair(t *testing.T) (client, server *net.UnixConn) {
	t.Helper()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	var conns [2]*net.UnixConn
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		conn, err := net.FileConn(file)
		if file.Close(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		conns[i] = conn.(*net.UnixConn)
	}
	return conns[0], conns[1]
}

func TestAnUnknownRequestGetsAnErrorAndNeverReachesTheSession(t *testing.T) {
	t.Parallel()
	for _, request := range []string{`{"future":true}`, `{}`, `{"prompt":""}`, `{"rest":true}`, `{"prompt":"yes","dry_run":true}`, `{"stop":{},"all":true}`, `{"prompt":1}`, `[`} {
		client, conn := newSocketPair(t)
		fmt.Fprintln(client, request)
		(&server{supervisor: &supervisor{}}).serveConnection(conn) // which has no event loop to post to
		if response, err := io.ReadAll(client); err != nil || !strings.Contains(string(response), `"code":"unsupported"`) {
			t.Errorf("%s: %s, %v", request, response, err)
		}
	}
}

func TestAHookThatHasExitedIsDetected(t *testing.T) {
	t.Parallel()
	for _, readsReply := range []bool{true, false} {
		client, conn := newSocketPair(t)
		if request := newPendingRequest(conn); !isConnected(request) || WriteMessage(conn, hook.Reply{}) != nil {
			t.Fatal("a waiting hook counts as gone")
		}
		if readsReply {
			_, _ = client.Read(make([]byte, 100))
		}
		if client.Close(); isConnected(newPendingRequest(conn)) {
			t.Error("a hook that has exited counts as waiting")
		}
		if actual := isReplyUnread(t.Context(), conn); runtime.GOOS == "linux" && actual == readsReply {
			t.Errorf("the reply was read: %t, and isReplyUnread = %t", readsReply, actual)
		}
	}
}

func TestADuplicateEventWaitsForTheFirstAndRepeatsOnlyItsBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache replyCache
		event, release := hook.Event{Kind: hook.PromptSubmit, Key: "1"}, make(chan hook.Reply)
		go cache.loadOrCompute(event, func() hook.Reply { return <-release })
		synctest.Wait()
		go func() { release <- hook.Reply{Block: "blocked", Context: "once"} }()
		if actual := cache.loadOrCompute(event, func() hook.Reply { panic("handled twice") }); actual != (hook.Reply{Block: "blocked"}) {
			t.Errorf("the duplicate got %+v", actual)
		}
	})
}

func TestTheReplyCacheIsBounded(t *testing.T) {
	t.Parallel()
	var cache replyCache
	for i := range 10 * replyCacheSize {
		cache.loadOrCompute(hook.Event{Key: fmt.Sprint(i)}, func() hook.Reply { return hook.Reply{} })
	}
	if len(cache.replies) != replyCacheSize || len(cache.keys) != replyCacheSize {
		t.Errorf("it holds %d replies and %d keys", len(cache.replies), len(cache.keys))
	}
}
