package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"hop/internal/git"
	"hop/internal/shellquote"
)

// renderPaged is render for text that may be long. On a terminal it uses Git's pager and, as
// Git does, prints directly if the pager cannot be started.
func (a *app) renderPaged(repo *git.Repo, value any, err error, printText func()) error {
	return a.render(value, err, func() {
		buffer := bufio.NewWriterSize(a.stdout, 64<<10)
		if pager, input := a.startPager(repo); pager != nil {
			defer pager.Wait() //nolint:errcheck // as in Git, the pager's status is ignored
			defer input.Close()
			buffer.Reset(input)
		}
		a.output = buffer
		printText()
		_ = buffer.Flush() // the user may have quit the pager
	})
}

// startPager returns the running pager and its standard input, or nil if there is none.
func (a *app) startPager(repo *git.Repo) (*exec.Cmd, io.WriteCloser) {
	if a.noPager || !isTerminal(a.stdout) {
		return nil, nil
	}
	command, err := repo.ReadPagerCommand(a.ctx)
	if err != nil || command == "" {
		return nil, nil
	}
	pager := exec.Command(command)
	if shellquote.Quote(command) != command {
		pager = exec.Command("sh", "-c", command)
	}
	// The last entry for a variable takes effect, so these are only defaults.
	pager.Env, pager.Stdout, pager.Stderr = append([]string{"LESS=FRX", "LV=-c"}, a.env...), a.stdout, a.stderr
	input, err := pager.StdinPipe()
	if err != nil || pager.Start() != nil {
		return nil, nil
	}
	// The pager handles Ctrl-C. If Hop exited first, the pager and the shell would both read the terminal.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGQUIT)
	return pager, input
}
