package hook_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"hop/hook"
	"hop/test/clients"
)

// TestMain makes the test binary act as hop-hook or hop adopt, depending on its arguments.
func TestMain(m *testing.M) {
	switch {
	case filepath.Base(os.Args[0]) == "hop-hook" && os.Args[1] != "adopt":
		os.Exit(hook.Main(os.Args[1:], os.Environ(), os.Stdin, os.Stdout, os.Stderr))
	case len(os.Args) > 1 && os.Args[1] == "adopt":
		os.Exit(runFakeAdopt(os.Args[3], os.Args[5]))
	}
	clients.IsolateNetwork()
	m.Run()
}

// runFakeAdopt emulates hop adopt. It links the conversation to the socket path stored in the file
// hop/socket in Git's common directory, and fails if that file is missing.
func runFakeAdopt(harness, id string) int {
	common, err := exec.Command("git", "rev-parse", "--path-format=absolute", "--git-common-dir").Output()
	if err != nil {
		return 1
	}
	dir := strings.TrimSpace(string(common))
	socket, err := os.ReadFile(filepath.Join(dir, "hop", "socket"))
	if err != nil {
		fmt.Fprintln(os.Stderr, "hop: the policy is not approved\nhint: hop trust")
		return 6
	}
	link := hook.ConversationLinkPath(dir, harness, id)
	_ = os.MkdirAll(filepath.Dir(link), 0o700)
	_ = os.Symlink(string(socket), link)
	return 0
}

// createHookProgram creates a hop-hook at a path that requires shell quoting.
func createHookProgram(t *testing.T) string {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	path := filepath.Join(t.TempDir(), `it's $here`, "hop-hook")
	must(t, os.Mkdir(filepath.Dir(path), 0o700))
	must(t, os.Symlink(self, path))
	return path
}

// fakeSupervisor records events and replies to them.
type fakeSupervisor struct {
	socket   string
	mu       sync.Mutex
	received []hook.Event
}

func startSupervisor(t *testing.T, handleEvent func(hook.Event) hook.Reply) *fakeSupervisor {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "hook") // socket paths have a short length limit
	must(t, err)
	s := &fakeSupervisor{socket: filepath.Join(dir, "s")}
	listener, err := net.Listen("unix", s.socket)
	must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() {
				defer conn.Close()
				var request hook.Request
				if line, err := bufio.NewReader(conn).ReadBytes('\n'); err != nil || json.Unmarshal(line, &request) != nil {
					return
				}
				s.mu.Lock()
				s.received = append(s.received, *request.Event)
				s.mu.Unlock()
				_ = json.NewEncoder(conn).Encode(handleEvent(*request.Event))
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
		_ = os.RemoveAll(dir)
	})
	return s
}

func replyEmpty(hook.Event) hook.Reply { return hook.Reply{} }

// listEvents returns the received events of the given kinds, or all events.
func (s *fakeSupervisor) listEvents(kinds ...hook.Kind) []hook.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.received), func(e hook.Event) bool { return kinds != nil && !slices.Contains(kinds, e.Kind) })
}

// listPrompts returns each prompt as "origin: text".
func (s *fakeSupervisor) listPrompts() []string {
	var prompts []string
	for _, e := range s.listEvents(hook.PromptSubmit) {
		prompts = append(prompts, string(e.Prompt.Origin)+": "+e.Prompt.Text)
	}
	return prompts
}

// createCheckout creates a repository, and a linked worktree outside it.
func createCheckout(t *testing.T) (root, workspace string) {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	root, workspace = filepath.Join(base, "root"), filepath.Join(base, "workspaces", "one")
	for _, args := range [][]string{
		{"init", root},
		{"-C", root, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "Start"},
		{"-C", root, "worktree", "add", "--detach", workspace},
	} {
		cmd := exec.Command("git", args...)
		cmd.Env = []string{"HOME=" + base, "GIT_CONFIG_NOSYSTEM=1"}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("git %v: %v\n%s", args, err, out)
		}
	}
	return root, workspace
}

func lookupHarness(t testing.TB, name string) *hook.Harness {
	t.Helper()
	h, ok := hook.Lookup(name)
	if !ok {
		t.Fatalf("no harness %q", name)
	}
	return h
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
