package proc

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v3/common"
	"github.com/shirou/gopsutil/v3/process"
	"golang.org/x/sys/unix"
)

// clockTick is the period of USER_HZ, the unit of times in /proc.
const clockTick = 10 * time.Millisecond

// findExecutable returns a path to the running binary that stays valid if an upgrade replaces it.
func findExecutable() (string, error) { return "/proc/self/exe", nil }

func becomeSubreaper() bool { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil }

var bootID = sync.OnceValue(func() string {
	id, _ := readProcFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
})

var bootTime = sync.OnceValue(func() time.Time {
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up)
	return time.Now().Round(0).Add(-time.Duration(up.Nano()))
})

func convertStartTime(start uint64) time.Time {
	return bootTime().Add(time.Duration(start) * clockTick)
}

// canListChildren reports whether the kernel was built with CONFIG_PROC_CHILDREN.
var canListChildren = sync.OnceValue(func() bool {
	return unix.Access(formatProcPath(os.Getpid(), "task/"+strconv.Itoa(os.Getpid())+"/children"), unix.R_OK) == nil
})

func formatProcPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// readProcFile is os.ReadFile with half the system calls, which dominate the cost of a scan.
func readProcFile(path string) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	var data []byte
	var chunk [4096]byte
	for {
		n, err := unix.Read(fd, chunk[:])
		if n <= 0 {
			return data, err
		}
		data = append(data, chunk[:n]...)
	}
}

func listProcDir(path string) ([]string, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

func readEntry(pid int) (processEntry, error) {
	stat, err := readProcFile(formatProcPath(pid, "stat"))
	if err != nil {
		return processEntry{}, err
	}
	// The name may contain spaces and parentheses.
	nameStart, nameEnd := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[nameEnd+1:]))
	if nameStart < 0 || nameEnd < nameStart || len(fields) < 20 {
		return processEntry{}, fmt.Errorf("parse /proc/%d/stat: unexpected content %q", pid, stat)
	}
	field := func(n int) int64 { // numbered as in proc_pid_stat(5)
		value, _ := strconv.ParseInt(fields[n-3], 10, 64)
		return value
	}
	return processEntry{
		Boot:      bootID(),
		PID:       pid,
		Start:     uint64(field(22)),
		name:      string(stat[nameStart+1 : nameEnd]),
		parentPID: int(field(4)),
		sessionID: int(field(6)),
		// The state is also Z when only the main thread has exited; field 20 is the thread count.
		isZombie: (fields[0] == "Z" || fields[0] == "X") && field(20) <= 1,
	}, nil
}

func readProcessTable() ([]processEntry, error) {
	names, err := listProcDir("/proc")
	var table []processEntry
	for _, pid := range parsePIDs(names) {
		if e, err := readEntry(pid); err == nil {
			table = append(table, e)
		}
	}
	return table, err
}

// listChildren returns the children of all threads of pid. isComplete is false if the process or a
// thread exited during the read.
func listChildren(pid int) (children []int, isComplete bool) {
	threads, err := listProcDir(formatProcPath(pid, "task"))
	isComplete = err == nil
	for _, thread := range threads {
		list, err := readProcFile(formatProcPath(pid, "task/"+thread+"/children"))
		isComplete = isComplete && err == nil
		children = append(children, parsePIDs(strings.Fields(string(list)))...)
	}
	return children, isComplete
}

func parsePIDs(words []string) []int {
	var members []int
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			members = append(members, n)
		}
	}
	return members
}

// procContext makes gopsutil ignore HOST_PROC, which can name the /proc of another pid namespace.
var procContext = context.WithValue(context.Background(), common.EnvKey, common.EnvMap{common.HostProcEnvKey: "/proc"})

// Without the cache, every Times call also reads /proc/stat or /proc/uptime.
func init() { process.EnableBootTimeCache(true) }

// newHandle avoids process.NewProcess, which also checks that pid exists and reads its creation time.
func newHandle(pid int) *process.Process { return &process.Process{Pid: int32(pid)} }

// The functions below return zero values for a process that has exited or is inaccessible.

func readArgv(pid int) []string {
	argv, _ := newHandle(pid).CmdlineSliceWithContext(procContext)
	return argv
}

func readEnviron(pid int) []string {
	env, _ := newHandle(pid).EnvironWithContext(procContext)
	return slices.DeleteFunc(env, func(entry string) bool { return entry == "" })
}

func readCwd(pid int) string {
	dir, _ := newHandle(pid).CwdWithContext(procContext)
	return dir
}

// measureUsage sets RSS, PeakRSS and CPUTime.
func measureUsage(processes []Process) {
	for i := range processes {
		p, handle := &processes[i], newHandle(processes[i].PID)
		if memory, err := handle.MemoryInfoWithContext(procContext); err == nil {
			p.RSS, p.PeakRSS = int64(memory.RSS), readPeakRSS(p.PID)
		}
		if times, err := handle.TimesWithContext(procContext); err == nil {
			p.CPUTime = time.Duration((times.User + times.System) * float64(time.Second)).Round(clockTick)
		}
	}
}

// readPeakRSS returns VmHWM in bytes, which gopsutil parses but never returns.
func readPeakRSS(pid int) int64 {
	status, _ := readProcFile(formatProcPath(pid, "status"))
	_, value, _ := strings.Cut(string(status), "\nVmHWM:")
	var kilobytes int64
	_, _ = fmt.Sscan(value, &kilobytes)
	return kilobytes << 10
}
