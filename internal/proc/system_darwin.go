package proc

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// zombieStatus is SZOMB in sys/proc.h.
const zombieStatus = 5

// Without cgo, gopsutil runs ps once per process and metric on macOS, and splits argv at spaces.
var (
	psTool   = &systemTool{path: "/bin/ps", timeout: 2 * time.Second}
	lsofTool = &systemTool{path: "/usr/sbin/lsof", timeout: 2 * time.Second}
)

// CanConfine reports whether Spec.WritablePaths is enforced: on macOS it is not.
func CanConfine() bool { return false }

func restrictWrites(string, []string) error { return nil }

func findExecutable() (string, error) { return os.Executable() }

func becomeSubreaper() bool { return false }

func canListChildren() bool { return false }

func listChildren(int) (children []int, isComplete bool) { return nil, false }

var bootID = sync.OnceValue(func() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
})

func convertStartTime(start uint64) time.Time { return time.UnixMicro(int64(start)) }

func readEntry(pid int) (processEntry, error) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return processEntry{}, err
	}
	return convertKinfoProc(info), nil
}

func readProcessTable() ([]processEntry, error) {
	infos, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	table := make([]processEntry, len(infos))
	for i := range infos {
		table[i] = convertKinfoProc(&infos[i])
	}
	return table, err
}

func convertKinfoProc(info *unix.KinfoProc) processEntry {
	pid := int(info.Proc.P_pid)
	session, _ := unix.Getsid(pid)
	return processEntry{
		Boot:      bootID(),
		PID:       pid,
		Start:     uint64(info.Proc.P_starttime.Nano() / 1000),
		name:      unix.ByteSliceToString(info.Proc.P_comm[:]),
		parentPID: int(info.Eproc.Ppid),
		sessionID: session,
		isZombie:  info.Proc.P_stat == zombieStatus,
	}
}

// readProcArgs decodes kern.procargs2: the argument count, the executable's path,
// NUL padding, the arguments and the environment.
func readProcArgs(pid int) (argv, env []string) {
	raw, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(raw) < 4 {
		return nil, nil
	}
	_, rest, _ := bytes.Cut(raw[4:], []byte{0})
	words := strings.Split(strings.TrimSuffix(string(bytes.TrimLeft(rest, "\x00")), "\x00"), "\x00")
	count := min(int(binary.NativeEndian.Uint32(raw)), len(words))
	return words[:count:count], words[count:]
}

func readArgv(pid int) []string {
	argv, _ := readProcArgs(pid)
	return argv
}

func readEnviron(pid int) []string {
	_, env := readProcArgs(pid)
	return env
}

func readCwd(pid int) string {
	return cmp.Or(listOpenFiles(lsofTool, []int{pid}, "-d", "cwd")[pid]...)
}

func measureUsage(processes []Process) { measureWithPS(psTool, processes) }

func listPortsByPID(pids []int) map[int][]int {
	ports := map[int][]int{}
	for pid, addresses := range listOpenFiles(lsofTool, pids, "-iTCP", "-sTCP:LISTEN") {
		for _, address := range addresses {
			if port, err := strconv.Atoi(address[strings.LastIndexByte(address, ':')+1:]); err == nil {
				ports[pid] = mergePorts(ports[pid], port)
			}
		}
	}
	return ports
}
