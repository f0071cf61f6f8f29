package hook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// findProject returns the Git common directory of the event's Hop project, or "". An enclosing
// project matches only if it already has the conversation, whose agent may have changed directory
// into a submodule.
func (r *relay) findProject() string {
	checkoutRoot := findCheckoutRoot(r.event.Cwd)
	for isNearest := true; checkoutRoot != ""; isNearest = false {
		commonDir := findGitCommonDir(checkoutRoot)
		markerPath := ConversationLinkPath(commonDir, r.harness.Name, r.event.Conversation)
		if isNearest {
			markerPath = filepath.Join(commonDir, "hop") + "/."
		}
		if _, err := os.Lstat(markerPath); err == nil {
			return commonDir
		}
		if checkoutRoot == filepath.Dir(checkoutRoot) {
			break
		}
		checkoutRoot = findCheckoutRoot(filepath.Dir(checkoutRoot))
	}
	return ""
}

// FindSupervisor returns the socket of the supervisor that has adopted one of conversations in the
// project that contains dir, or "".
func FindSupervisor(dir string, conversations ...string) string {
	commonDir := findGitCommonDir(findCheckoutRoot(dir))
	for _, h := range All() {
		for _, id := range conversations {
			if socket, err := os.Readlink(ConversationLinkPath(commonDir, h.Name, id)); err == nil {
				return socket
			}
		}
	}
	return ""
}

// findGitCommonDir reads Git's files directly, because running git would take longer than the rest
// of the hook.
func findGitCommonDir(checkoutRoot string) string {
	gitDir := filepath.Join(checkoutRoot, ".git")
	if link, isLink := strings.CutPrefix(readLine(gitDir), "gitdir: "); isLink {
		gitDir = resolvePath(checkoutRoot, link)
	}
	return resolvePath(gitDir, readLine(filepath.Join(gitDir, "commondir")))
}

// findCheckoutRoot returns the root of the checkout that contains dir, or "". Like Git, it resolves
// symlinks before it searches the parent directories.
func findCheckoutRoot(dir string) string {
	for dir = resolvePhysicalPath(dir); ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// readLine returns the content of a one-line file, or "" on error.
func readLine(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimRight(string(data), "\r\n")
}

// dialConversationSupervisor connects to the supervisor of an agent that Hop did not launch. If
// there is none, it starts one for a prompt, and returns nil, nil for any other event.
func (r *relay) dialConversationSupervisor(commonDir string) (*os.File, error) {
	link := ConversationLinkPath(commonDir, r.harness.Name, r.event.Conversation)
	if conn, err := dialLink(link); err == nil || r.event.Kind != PromptSubmit {
		return conn, nil
	}
	if err := r.runHopAdopt(); err != nil {
		return nil, err
	}
	r.startedSupervisor = true
	return dialLink(link)
}

// dialLink resolves link first, because its path may be too long for a socket address.
func dialLink(link string) (*os.File, error) {
	socket, err := os.Readlink(link)
	if err != nil {
		return nil, fmt.Errorf("find the supervisor: %w", err)
	}
	return dialSocket(socket)
}

// runHopAdopt starts a supervisor for the conversation. Two registrations of the hook may call it
// concurrently.
func (r *relay) runHopAdopt() error {
	executable, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find hop: %w", err)
	}
	if filepath.Base(executable) == "hop-hook" { // otherwise this is hop, running as the hook
		executable = filepath.Join(filepath.Dir(executable), "hop")
	}
	ctx, cancel := context.WithDeadline(context.Background(), r.hookDeadline())
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, executable, "adopt", "--agent", r.harness.Name, "--session", r.event.Conversation)
	cmd.Dir, cmd.Env, cmd.Stderr = r.event.Cwd, r.env, &stderr
	cmd.WaitDelay = time.Second // a background child may keep stderr open
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		reason := strings.TrimPrefix(strings.TrimSpace(stderr.String()), "hop: ")
		return errors.New(cmp.Or(reason, "run hop adopt: "+cmp.Or(ctx.Err(), err).Error()))
	}
	return nil
}

// RemoveElectionLinks removes the symlinks that electScope created next to socket.
func RemoveElectionLinks(socket string) {
	entries, _ := os.ReadDir(filepath.Dir(socket))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), filepath.Base(socket)+".") {
			_ = os.Remove(filepath.Join(filepath.Dir(socket), entry.Name()))
		}
	}
}

// electScope reports whether the hook installed in scope should report events, so that a hook in
// both the user and the project settings reports each event once. The settings files do not show
// which of them the harness trusts and runs, so the first scope to connect is elected for the
// lifetime of the socket.
func electScope(socket, harness string, scope Scope) bool {
	info, err := os.Stat(socket)
	if err != nil {
		return true
	}
	electionLink := fmt.Sprintf("%s.%s.%x", socket, harness, info.ModTime().UnixNano())
	if err := os.Symlink(string(scope), electionLink); !errors.Is(err, fs.ErrExist) {
		return true
	}
	elected, err := os.Readlink(electionLink)
	return err != nil || elected == string(scope)
}
