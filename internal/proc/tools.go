package proc

import (
	"context"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// systemTool runs ps or lsof, which macOS needs because libproc requires cgo. This file has no
// build constraint, so that its tests also run on Linux.
type systemTool struct {
	path       string
	timeout    time.Duration
	stuckCount atomic.Int32 // runs that timed out and have not exited
}

// readOutput returns the tool's standard output, or "" after t.timeout. It ignores the exit
// status: both tools fail if any pid has exited, but still list the others.
//
// A tool that is blocked on a network mount survives SIGKILL, so readOutput does not wait for it,
// and starts no further run until it has exited.
func (t *systemTool) readOutput(args ...string) string {
	if t.stuckCount.Load() > 0 {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), t.timeout)
	defer cancel()
	result := make(chan []byte)
	go func() {
		output, _ := exec.CommandContext(ctx, t.path, args...).Output()
		select {
		case result <- output:
		case <-ctx.Done():
			t.stuckCount.Add(-1)
		}
	}()
	select {
	case output := <-result:
		return string(output)
	case <-ctx.Done():
		t.stuckCount.Add(1)
		return ""
	}
}

// measureWithPS sets RSS and CPUTime from one run of ps.
func measureWithPS(ps *systemTool, processes []Process) {
	if len(processes) == 0 {
		return
	}
	rows := map[string][]string{}
	for line := range strings.Lines(ps.readOutput("-o", "pid=", "-o", "rss=", "-o", "time=", "-p", joinPIDs(listPIDs(processes)))) {
		if fields := strings.Fields(line); len(fields) == 3 {
			rows[fields[0]] = fields
		}
	}
	for i := range processes {
		p := &processes[i]
		if row, ok := rows[strconv.Itoa(p.PID)]; ok {
			kilobytes, _ := strconv.ParseInt(row[1], 10, 64)
			p.RSS = kilobytes << 10
			p.CPUTime, _ = time.ParseDuration(strings.NewReplacer(":", "m", ",", ".").Replace(row[2]) + "s")
		}
	}
}

// listOpenFiles returns the names of the open files that match filter, by pid, from one run of lsof.
func listOpenFiles(lsof *systemTool, pids []int, filter ...string) map[int][]string {
	if len(pids) == 0 {
		return nil
	}
	names := map[int][]string{}
	var pid int
	for line := range strings.Lines(lsof.readOutput(append([]string{"-nPw", "-Fpn", "-a", "-p", joinPIDs(pids)}, filter...)...)) {
		switch value := strings.TrimSuffix(line[1:], "\n"); line[0] {
		case 'p':
			pid, _ = strconv.Atoi(value)
		case 'n':
			names[pid] = append(names[pid], value)
		}
	}
	return names
}

func joinPIDs(pids []int) string {
	words := make([]string, len(pids))
	for i, pid := range pids {
		words[i] = strconv.Itoa(pid)
	}
	return strings.Join(words, ",")
}
