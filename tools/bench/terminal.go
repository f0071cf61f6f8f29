package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/creack/pty"
)

// terminalProcess is a shell on a pseudo-terminal, directly or through a wrapper.
type terminalProcess struct {
	name string
	tty  *os.File
	out  *bufio.Reader
}

// startTerminalProcesses runs a shell command without a wrapper, under script and under `hop
// exec`. The command must print "!" when it is ready.
func (f *benchmarkFixture) startTerminalProcesses(command string) (processes []terminalProcess, stop func()) {
	script := []string{"-q", "-c", command, "/dev/null"}
	if runtime.GOOS == "darwin" {
		script = []string{"-q", "/dev/null", "sh", "-c", command}
	}
	cmds := []*exec.Cmd{f.newCommand(f.checkoutDir, "sh", "-c", command), f.newCommand(f.checkoutDir, "script", script...), f.newCommand(f.checkoutDir, "hop", "exec", "sh", "-c", command)}
	for i, name := range []string{"no wrapper", "script", "hop exec"} {
		tty := requireValue(pty.StartWithSize(cmds[i], &pty.Winsize{Rows: 40, Cols: 120}))
		processes = append(processes, terminalProcess{name, tty, bufio.NewReaderSize(tty, 1<<16)})
		requireValue(processes[i].out.ReadString('!'))
	}
	return processes, func() {
		for i, process := range processes {
			process.tty.Close()
			_ = cmds[i].Process.Signal(syscall.SIGTERM) // script keeps running after its terminal closes
			_ = cmds[i].Wait()
		}
	}
}

// benchmarkTerminal times a keystroke's echo and bulk output.
func benchmarkTerminal(f *benchmarkFixture) {
	processes, stop := f.startTerminalProcesses("stty raw -echo; printf !; cat")
	const keystrokeCount = 3000
	latencies := make([][]time.Duration, len(processes))
	for range keystrokeCount {
		for i, process := range processes {
			time.Sleep(time.Millisecond)
			start := time.Now()
			requireValue(process.tty.WriteString("k"))
			requireValue(process.out.ReadByte())
			latencies[i] = append(latencies[i], time.Since(start))
		}
	}
	stop()
	for i, process := range processes {
		slices.Sort(latencies[i])
		fmt.Printf("  echo, %-12s median %.3f ms, p99 %.3f ms\n", process.name, latencies[i][keystrokeCount/2].Seconds()*1000, latencies[i][keystrokeCount*99/100].Seconds()*1000)
	}
	fmt.Println()

	const size = 30_000_000
	processes, stop = f.startTerminalProcesses(fmt.Sprintf("stty raw -echo; yes 'ok  example/package 0.123s, and some more text' | head -c %d > %s/bulk$$; printf !; while read line; do cat %[2]s/bulk$$; done", size, f.dir))
	defer stop()
	var cases []benchmarkCase
	for _, process := range processes[1:] {
		cases = append(cases, benchmarkCase{name: "30 MB of output through " + process.name, run: func() {
			requireValue(process.tty.WriteString("\n"))
			requireValue(io.CopyN(io.Discard, process.out, size))
		}})
	}
	compareCases(max(f.roundCount/2, 3), 1, cases...)
}
