package sandbox

import (
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"hop/internal/environ"
	"hop/internal/usererr"
)

// maxTempBaseLength leaves room for programs' own names in a socket path of at most 103 bytes.
const maxTempBaseLength = 14

// Home is the directories for Hop's per-user data, which belongs to no repository.
type Home struct {
	Data  string // workspaces
	State string // port leases, approvals and keys
	Temp  string // the shared parent of the private temporary directories
}

// ResolveHome reads a Home from env, following the XDG base directory specification on macOS too.
// It creates no directory.
func ResolveHome(env []string) (Home, error) {
	home := Home{
		Data:  filepath.Join(resolveUserDir(env, "XDG_DATA_HOME", ".local/share"), "hop"),
		State: filepath.Join(resolveUserDir(env, "XDG_STATE_HOME", ".local/state"), "hop"),
		Temp:  "/tmp",
	}
	if !filepath.IsAbs(home.Data) || !filepath.IsAbs(home.State) {
		return Home{}, usererr.New(usererr.NotFound, "HOME is not set to an absolute path, so Hop cannot locate its data directory").
			WithHint("set HOME, or both XDG_DATA_HOME and XDG_STATE_HOME")
	}
	// A sandbox's own TMPDIR exceeds maxTempBaseLength, so temporary directories never nest.
	if temp := filepath.Clean(environ.Get(env, "TMPDIR")); filepath.IsAbs(temp) && len(temp) <= maxTempBaseLength {
		home.Temp = temp
	}
	return home, nil
}

// WorkspacesDir returns the directory of the pools of all projects that do not set workspace.dir.
func (h Home) WorkspacesDir() string { return filepath.Join(h.Data, "workspaces") }

// resolveUserDir returns the value of variable if it is an absolute path, and otherwise
// HOME/homePath.
func resolveUserDir(env []string, variable, homePath string) string {
	if dir := environ.Get(env, variable); filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(environ.Get(env, "HOME"), homePath)
}

// Leased ports are above the common default ports, and below Kubernetes' node ports and the
// ephemeral ports of Linux and macOS.
const firstPort, portCount = 20000, 10000

// PortRange is an inclusive range of ports.
type PortRange struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// String returns the format of HOP_PORTS.
func (r PortRange) String() string { return fmt.Sprintf("%d-%d", r.First, r.Last) }

// Contains reports whether port is in the range.
func (r PortRange) Contains(port int) bool { return r.First <= port && port <= r.Last }

func (r PortRange) overlaps(other PortRange) bool {
	return r.First <= other.Last && other.First <= r.Last
}

// lease is a file, named after its ports, that records a slot's resources outside its pool. It is
// written first and removed last, so nothing leaks if a pool is deleted or a process dies.
type lease struct {
	RecordPath string `json:"record"` // the path of the slot's record
	TempDir    string `json:"temp"`

	ports PortRange
	path  string
}

func (h Home) leaseDir() string { return filepath.Join(h.State, "ports") }

// withLeases calls action with all of the user's leases, while it holds their lock.
func (h Home) withLeases(action func([]lease) error) error {
	return withFileLock(filepath.Join(h.leaseDir(), "lock"), func() error {
		entries, err := os.ReadDir(h.leaseDir())
		if err != nil {
			return err
		}
		var leases []lease
		for _, entry := range entries {
			l := lease{path: filepath.Join(h.leaseDir(), entry.Name())}
			if _, err := fmt.Sscanf(entry.Name(), "%d-%d", &l.ports.First, &l.ports.Last); err != nil {
				continue
			}
			text, err := os.ReadFile(l.path)
			if err != nil {
				return err
			}
			_ = json.Unmarshal(text, &l, jsonOptions) // a truncated lease has no RecordPath, so it is stale
			leases = append(leases, l)
		}
		return action(leases)
	})
}

// isStale reports whether the lease's slot was deleted or no longer uses it.
func (l lease) isStale() bool {
	r, err := readRecord(l.RecordPath)
	return errors.Is(err, fs.ErrNotExist) || err == nil && r.Owner == "" && r.Ports != l.ports
}

func (l lease) remove() error {
	if isOwnedDir(l.TempDir) {
		if err := removeAll(l.TempDir); err != nil {
			return err
		}
	}
	return os.Remove(l.path)
}

// isOwnedDir reports whether path is a directory, not a symbolic link, and the current user owns
// it.
func isOwnedDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// allocateResources creates the data directories, port lease and temporary directory of a slot with
// an owner, if they are missing. A reboot deletes the temporary directory.
func (s *slot) allocateResources() error {
	for _, name := range []string{"cache", "state", "build"} {
		if err := os.MkdirAll(s.dataPath(name), 0o700); err != nil {
			return err
		}
	}
	if isOwnedDir(s.TempDir) {
		return nil
	}
	return s.pool.home.withLeases(func(leases []lease) (err error) {
		l := lease{RecordPath: s.metadataPath(recordFile)}
		if i := slices.IndexFunc(leases, func(other lease) bool { return other.RecordPath == l.RecordPath }); i >= 0 {
			l = leases[i]
		} else if l.ports, err = s.findFreePorts(leases); err != nil {
			return err
		}
		l.path = filepath.Join(s.pool.home.leaseDir(), l.ports.String())
		if err := l.createTempDir(s.pool.home.Temp); err != nil {
			return err
		}
		s.TempDir, s.Ports = l.TempDir, l.ports
		if !s.Ready {
			return nil // the caller saves the record
		}
		return s.save()
	})
}

// createTempDir writes the lease and creates its temporary directory under base. It reuses
// l.TempDir, which running programs know, unless something else now has that path.
func (l *lease) createTempDir(base string) error {
	for !isOwnedDir(l.TempDir) {
		if l.TempDir == "" || exists(l.TempDir) {
			l.TempDir = filepath.Join(ResolveSymlinks(base), "hop-"+strings.ToLower(rand.Text()[:10]))
		}
		text, err := json.Marshal(l, jsonOptions)
		if err != nil {
			return err
		}
		if err := os.WriteFile(l.path, text, 0o600); err != nil {
			return err
		}
		if err := os.Mkdir(l.TempDir, 0o700); !errors.Is(err, fs.ErrExist) {
			if err != nil {
				return usererr.New(usererr.Failed, "create a temporary directory: %w", err).
					WithHint("set TMPDIR to a writable directory whose path is at most %d bytes", maxTempBaseLength)
			}
			break
		}
	}
	return nil
}

// findFreePorts returns a range that overlaps none of leases and is not in use. The search starts
// at a hash of the slot's path, so a slot usually keeps its ports and different users rarely
// collide.
func (s *slot) findFreePorts(leases []lease) (PortRange, error) {
	width := s.pool.policy.Workspace.PortCount
	rangeCount := portCount / width
	start := int(crc32.ChecksumIEEE([]byte(s.metadataPath(""))) % portCount)
	for i := range rangeCount {
		first := firstPort + (start+i)%rangeCount*width
		ports := PortRange{First: first, Last: first + width - 1}
		if !slices.ContainsFunc(leases, func(l lease) bool { return l.ports.overlaps(ports) }) && !ports.isInUse() {
			return ports, nil
		}
	}
	return PortRange{}, usererr.New(usererr.OverLimit, "no %d consecutive ports are free from %d to %d", width, firstPort, firstPort+portCount-1).
		WithHint("free idle workspaces with `hop gc`, or lower workspace.ports in hop.toml")
}

func (r PortRange) isInUse() bool {
	for port := r.First; port <= r.Last; port++ {
		if isPortBound(syscall.AF_INET, &syscall.SockaddrInet4{Port: port}) || isPortBound(syscall.AF_INET6, &syscall.SockaddrInet6{Port: port}) {
			return true
		}
	}
	return false
}

// isPortBound reports whether the port of wildcard is bound on any local address. It does not
// listen, which could trigger a firewall prompt. It avoids package net, whose SO_REUSEADDR makes
// macOS ignore sockets bound to other addresses.
func isPortBound(family int, wildcard syscall.Sockaddr) bool {
	// A child forked while the socket is open would keep the port bound until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false // the system does not support family
	}
	defer syscall.Close(socket)
	return errors.Is(syscall.Bind(socket, wildcard), syscall.EADDRINUSE)
}

// releaseOwnership clears the owner of a locked slot. It also removes the temporary directory,
// cache and port lease, unless an excluded process is alive and may need them.
func (s *slot) releaseOwnership() error {
	s.Owner = ""
	if err := removeAll(s.dataPath("state")); err != nil {
		return err
	}
	if s.hasLiveProcesses() {
		return s.save()
	}
	// Do the slow removal before taking the lease lock, which blocks other processes.
	if isOwnedDir(s.TempDir) {
		if err := removeAll(s.TempDir); err != nil {
			return err
		}
	}
	s.TempDir, s.Ports, s.ExcludedProcesses = "", PortRange{}, nil
	if err := errors.Join(removeAll(s.dataPath("cache")), s.save()); err != nil {
		return err
	}
	return s.pool.home.withLeases(func(leases []lease) (err error) {
		for _, l := range leases {
			if l.RecordPath == s.metadataPath(recordFile) {
				err = errors.Join(err, l.remove())
			}
		}
		return err
	})
}
