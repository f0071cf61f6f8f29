package proc

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"hop/internal/poll"
	"hop/internal/usererr"
)

// killTimeout limits the wait for processes that survive SIGKILL: those of another user, and those
// in uninterruptible sleep.
const killTimeout = 5 * time.Second

// sharedDaemons serve the whole login session, whichever process started them.
var sharedDaemons = []string{
	"tmux", "screen", "SCREEN", "zellij",
	"ssh-agent", "gpg-agent", "dirmngr", "keyboxd", "gnome-keyring-daemon", "dbus-daemon",
	"git-credential-cache--daemon", "watchman", "sccache", "adb", "ollama",
	"org.gradle.launcher.daemon.bootstrap.GradleDaemon",
	"org.jetbrains.kotlin.daemon.KotlinCompileDaemon",
	"org.mvndaemon.mvnd.common.MavenDaemon",
}

// Terminate sends SIGTERM to the tree, waits up to gracePeriod, and then sends SIGKILL until no
// process remains. If gracePeriod is 0 or ctx is done, it sends SIGKILL immediately.
//
// It returns the processes that it excluded, which may still use the tree's directories: detached
// shared daemons and their descendants, processes with unverified ownership, and the caller if it
// is in the tree. The error names any process that survived. Terminate may be called again.
func (t *Tree) Terminate(ctx context.Context, gracePeriod time.Duration) (excluded []Process, err error) {
	if t.reaper != nil {
		defer t.reaper.requests.Close()
	}
	_ = t.record.Reaper.Signal(syscall.SIGCONT) // a stopped reaper cannot reap
	state := termination{tree: t, signalTargets: map[ID]bool{}, sentSIGTERM: map[ID]bool{}}
	allExited, err := state.signalUntilEmpty(ctx, gracePeriod, state.sendSIGTERM)
	if err == nil && !allExited {
		allExited, err = state.signalUntilEmpty(context.WithoutCancel(ctx), killTimeout, state.sendSIGKILL)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("terminate the process tree of pid %d: %w", t.record.Program.PID, err)
	case !allExited && len(state.targets) > 0:
		return t.sampleEntries(state.excluded), state.newSurvivorsError()
	case t.reaper != nil:
		<-t.done
	}
	return t.sampleEntries(state.excluded), nil
}

// termination is the state of one Terminate call.
type termination struct {
	tree          *Tree
	members       memberSet
	targets       []processEntry
	excluded      []processEntry
	signalTargets map[ID]bool // stay targets, although killing the parent makes them look detached
	sentSIGTERM   map[ID]bool
}

// signalUntilEmpty lists the tree and calls sendSignals until no target remains or timeout expires.
// With a timeout of 0 it does neither.
func (t *termination) signalUntilEmpty(ctx context.Context, timeout time.Duration, sendSignals func()) (allExited bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for interval := 500 * time.Microsecond; ctx.Err() == nil; interval = min(2*interval, 20*time.Millisecond) {
		var isComplete bool
		if t.members, isComplete, err = t.tree.listMembers(); err != nil {
			return false, err
		}
		t.partitionMembers()
		if isComplete && len(t.targets) == 0 {
			return true, nil
		}
		sendSignals()
		_ = poll.Sleep(ctx, interval) // the loop condition checks ctx
	}
	return false, nil
}

// sendSIGTERM signals each target once. A process that appears after the first pass is skipped
// while its parent is alive, because the parent may have started it for cleanup.
func (t *termination) sendSIGTERM() {
	isFirstPass := len(t.sentSIGTERM) == 0
	for _, p := range t.targets {
		if _, hasParent := t.members[p.parentPID]; !t.sentSIGTERM[p.ID] && (isFirstPass || !hasParent) {
			t.sentSIGTERM[p.ID] = true
			_ = p.Signal(syscall.SIGTERM) // after a failure, the next scan still lists the process
			_ = p.Signal(syscall.SIGCONT)
		}
	}
}

func (t *termination) sendSIGKILL() {
	for _, p := range t.targets {
		_ = p.Signal(syscall.SIGKILL)
	}
}

// partitionMembers splits the members into targets and excluded processes.
func (t *termination) partitionMembers() {
	t.targets, t.excluded = nil, nil
	excludedByPID := map[int]bool{}
	for _, p := range t.members.sortByStartTime() {
		if t.isExcluded(p, excludedByPID) {
			t.excluded = append(t.excluded, p)
		} else {
			t.signalTargets[p.ID] = true
			t.targets = append(t.targets, p)
		}
	}
}

func (t *termination) isExcluded(p processEntry, excludedByPID map[int]bool) bool {
	record := t.tree.record
	if t.signalTargets[p.ID] || p.ID == record.Program {
		return false
	}
	if isExcluded, ok := excludedByPID[p.PID]; ok {
		return isExcluded
	}
	excludedByPID[p.PID] = false // pid reuse during a scan can create a cycle of parents
	parent, hasParent := t.members[p.parentPID]
	isDetached := !hasParent || p.sessionID != record.Session
	excludedByPID[p.PID] = p.ownershipUnverified || p.PID == os.Getpid() ||
		hasParent && t.isExcluded(parent, excludedByPID) ||
		isDetached && isSharedDaemon(p.name, readArgv(p.PID), record.ExcludedPrograms)
	return excludedByPID[p.PID]
}

func isSharedDaemon(name string, argv, excludedPrograms []string) bool {
	if name == "tmux: client" { // its command line is the same as the server's
		return false
	}
	return slices.ContainsFunc(slices.Concat(sharedDaemons, excludedPrograms), func(daemon string) bool {
		args := argv
		if !strings.Contains(daemon, ".") {
			args = argv[:min(1, len(argv))]
		}
		return name == daemon || slices.ContainsFunc(args, func(arg string) bool { return filepath.Base(arg) == daemon })
	})
}

func (t *termination) newSurvivorsError() error {
	var names []string
	for _, p := range t.targets {
		names = append(names, fmt.Sprintf("%d %q", p.PID, p.name))
	}
	return usererr.New(usererr.Failed, "these processes survived SIGKILL: %s", strings.Join(names, ", ")).
		WithHint("they run as another user or are blocked on a device; kill them manually")
}
