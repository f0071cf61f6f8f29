package supervise

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"syscall"
	"time"

	"hop/internal/fiforpc"
	"hop/ledger"
)

// ProxiedCommand is a hop command that an agent could not run in its sandbox. The
// supervisor sets Session; the rest comes from the agent, and is untrusted.
type ProxiedCommand struct {
	fiforpc.Request
	Session ledger.SessionID `json:"session"`
}

// proxyGracePeriod is how long a command has to stop its checks once its caller has exited.
const proxyGracePeriod = 10 * time.Second

// runProxiedCommand passes request to `hop run-proxied`, which decides whether it is
// allowed. That runs with the supervisor's environment and in the user's checkout,
// because the agent can change its own environment and the workspace's link to Git.
func (s *supervisor) runProxiedCommand(ctx context.Context, request fiforpc.Request, stdout, stderr io.Writer) int {
	var input bytes.Buffer
	_ = WriteMessage(&input, ProxiedCommand{request, s.recorder.Session.ID}) // it has just been decoded
	cmd := exec.CommandContext(ctx, s.spec.Executables.Hop, "run-proxied")
	cmd.Dir, cmd.Env = s.project.Root.OrFallback().Dir, s.project.Env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = &input, stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // the agent must not ask questions on the user's terminal
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, proxyGracePeriod
	if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		fmt.Fprintf(stderr, "hop: the command could not be run outside the sandbox: %v\nhint: try again\n", err)
		return 1
	}
	return cmd.ProcessState.ExitCode()
}
