package main

import (
	"io"
	"regexp"
	"testing"

	"github.com/creack/pty"

	"hop/test/hoptest"
)

func TestTerminalOutputUsesColorAndGitPager(t *testing.T) {
	t.Parallel()
	f := hoptest.New(t, nil)
	f.BeginAttempt("A prompt that is far too long for so narrow a terminal", nil)
	f.RunGit("config", "core.pager", `sed "s/^/$LESS:/"`)
	for _, testCase := range []struct{ variable, flag, expected string }{
		{"TERM=xterm", "--all", `^FRX:\x1b\[1mT_`},
		{"NO_COLOR=1", "--all", `^FRX:T_[^\x1b]*\nFRX:  P_\w{6}  A prompt that is far too lo…\r\n$`},
		{"NO_COLOR=1", "--no-pager", `^T_`},
		{"GIT_PAGER=absent", "--all", `^\x1b\[1mT_`},
	} {
		cmd := f.Command("log", testCase.flag)
		cmd.Env = append(cmd.Env, "TERM=xterm", testCase.variable)
		terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 40})
		if err != nil {
			t.Fatal(err)
		}
		output, _ := io.ReadAll(terminal) // on Linux, reading a closed terminal returns EIO
		terminal.Close()
		if err := cmd.Wait(); err != nil || !regexp.MustCompile(testCase.expected).Match(output) {
			t.Errorf("%s hop log %s: %v\n%q", testCase.variable, testCase.flag, err, output)
		}
	}
}
